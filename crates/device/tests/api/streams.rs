use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warpsmith_device::{Event, Status, Work};

use crate::{Log, context, status};

const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn work_starts_although_nobody_waits() {
    let (sender, receiver) = mpsc::channel();
    context().create_stream(false).submit(Work::Host(Arc::new(move |_| sender.send(()).unwrap()))).unwrap();
    receiver.recv_timeout(PATIENCE).unwrap();
}

#[test]
fn streams_that_wait_for_each_other_all_run() {
    let (context, barrier) = (context(), Arc::new(Barrier::new(3)));
    for _ in 0..3 {
        let barrier = barrier.clone();
        context.create_stream(true).submit(Work::Host(Arc::new(move |_| _ = barrier.wait()))).unwrap();
    }
    context.synchronize().unwrap();
}

#[test]
fn a_wait_covers_only_what_it_depends_on() {
    let (context, gate, log, event) = (context(), Arc::new(Barrier::new(2)), Log::default(), Event::default());
    let (held, free) = (context.create_stream(false), context.default_stream());
    let inner = gate.clone();
    held.submit(Work::Host(Arc::new(move |_| _ = inner.wait()))).unwrap();
    held.submit(log.work(1)).unwrap();
    held.record(&event).unwrap();
    free.submit(log.work(2)).unwrap();
    free.synchronize().unwrap();
    assert_eq!((log.entries(), held.is_done(), event.is_done()), (vec![2], Ok(false), Ok(false)));
    assert_eq!(status(event.seconds_since(&event)), Status::NotReady);
    gate.wait();
    event.synchronize().unwrap();
    assert_eq!((log.entries(), event.seconds_since(&event)), (vec![2, 1], Ok(0.0)));
}

#[test]
fn a_panic_in_work_ends_only_its_own_context() {
    let (context, log) = (context(), Log::default());
    let other = context.device().create_context();
    context.default_stream().submit(Work::Host(Arc::new(|_| panic!("planted")))).unwrap();
    assert!(context.synchronize().unwrap_err().message.contains("planted"));
    assert_eq!(status(context.default_stream().submit(log.work(1))), Status::Unknown);
    other.default_stream().submit(log.work(2)).and_then(|()| other.synchronize()).unwrap();
    assert_eq!(log.entries(), [2]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    /// Stream 0 is the default one, 1 and 2 are blocking, and 3 is not. A model tracks what each step must follow.
    #[test]
    fn any_program_runs_in_an_order_that_cuda_allows(
        steps in prop::collection::vec((0..4_u8, 0..4_usize, 0..2_usize), 1..60),
    ) {
        let (context, log, events) = (context(), Log::default(), [Event::default(), Event::default()]);
        let created = [true, true, false].map(|blocking| context.create_stream(blocking));
        let streams: Vec<_> = [context.default_stream()].into_iter().chain(created).collect();
        let (mut before, mut recorded, mut required) = ([0_u64; 4], [0_u64; 2], Vec::new());
        let done = || log.entries().into_iter().fold(0_u64, |set, number| set | 1 << number);
        for (action, stream, event) in steps {
            let implicit = [before[1] | before[2], before[0], before[0], 0][stream];
            match action {
                0 => {
                    streams[stream].submit(log.work(required.len() as u32)).unwrap();
                    required.push(before[stream] | implicit);
                    before[stream] |= implicit | 1 << (required.len() - 1);
                }
                1 => {
                    streams[stream].record(&events[event]).unwrap();
                    before[stream] |= implicit;
                    recorded[event] = before[stream];
                }
                2 => {
                    streams[stream].wait(&events[event]).unwrap();
                    before[stream] |= recorded[event];
                }
                _ => {
                    streams[stream].synchronize().unwrap();
                    prop_assert_eq!(before[stream] & !done(), 0);
                }
            }
        }
        context.synchronize().unwrap();
        let mut seen = 0_u64;
        for number in log.entries() {
            prop_assert_eq!(required[number as usize] & !seen, 0);
            seen |= 1 << number;
        }
        prop_assert_eq!(log.entries().len(), required.len());
    }
}
