//! The device through its public API.

mod graphs;
mod kernels;
mod memory;
mod streams;
mod timing;

use std::sync::{Arc, Mutex};

use warpsmith_device::{Config, Context, Device, Result, Status, Work};

fn context() -> Context {
    Device::new(Config::default()).unwrap().create_context()
}

#[track_caller]
fn status<T>(result: Result<T>) -> Status {
    result.err().expect("it should have failed").status
}

/// Notes the order in which pieces of work run.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u32>>>);

impl Log {
    fn work(&self, number: u32) -> Work {
        let log = self.clone();
        Work::Host(Arc::new(move |_| log.0.lock().unwrap().push(number)))
    }

    fn entries(&self) -> Vec<u32> {
        self.0.lock().unwrap().clone()
    }
}
