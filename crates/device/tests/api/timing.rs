use std::sync::{Arc, Mutex};

use report::Statistics;
use warpsmith_device::{Config, Device, Event, Shape};

const SLEEP: &str =
    ".version 8.0\n.target sm_70\n.address_size 64\n.visible .entry nap() { nanosleep.u32 500000; ret; }";

#[test]
fn events_give_simulated_time() {
    let records = Arc::new(Mutex::new(Vec::new()));
    let config = Config { timing: Some(Default::default()), recorder: Some(records.clone()), ..Config::default() };
    let device = Device::new(config).unwrap();
    let (kernel, context) =
        (device.load_module(SLEEP.as_bytes()).unwrap().kernel("nap").unwrap(), device.create_context());
    let (stream, start, end) = (context.create_stream(true), Event::default(), Event::default());
    stream.record(&start).unwrap();
    context.launch(&kernel, Shape::new([1; 3], [1; 3]), &[]).unwrap();
    stream.record(&end).unwrap();
    end.synchronize().unwrap();

    let cycles = Statistics::new(device.profile(), records.lock().unwrap().drain(..)).launches[0].cycles.unwrap();
    let seconds = end.seconds_since(&start).unwrap();
    assert!((seconds - cycles as f64 / 1e6 / f64::from(device.profile().core.clock_mhz)).abs() < 2e-9);
    assert!((500e-6..510e-6).contains(&seconds), "{seconds}");
}
