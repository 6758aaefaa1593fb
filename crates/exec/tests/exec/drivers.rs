//! Observers, the stepping driver, and the thread that launches run on.

use std::sync::Mutex;

use sass::Op;
use warpsmith_exec::*;

use crate::harness::*;

const GUARDED_STORE: &str = "ISETP.LT.AND P0, PT, R4, 0x22, PT\n@P0 STG.E desc[UR4][R2.64], R0\nEXIT";

#[derive(Default)]
struct Recorder(Mutex<Vec<(u32, u64, usize)>>);

impl Observer for Recorder {
    fn issue(&self, issue: &Issue<'_>) {
        self.0.lock().unwrap().push((issue.warp(), issue.pc(), issue.accesses().count()));
    }
}

#[test]
fn an_observer_sees_every_instruction_that_is_counted() {
    let recorder = Recorder::default();
    let body = format!("LDS R8, [RZ]\nSTS [RZ], R8\n{GUARDED_STORE}");
    let (_, counts) = Kernel::new(1, 96, &body)
        .launch(SimdLevel::Scalar, |launch| Executor::new(1).run_observed(launch, &recorder))
        .unwrap();
    let mut seen = recorder.0.into_inner().unwrap();
    assert_eq!((seen.len(), counts.warp_instructions), (3 * 13, 3 * 13));
    seen.retain(|&(_, pc, _)| pc == BODY_ADDRESS + 0x30);
    assert!(seen.iter().map(|&(warp, _, accesses)| (warp, accesses)).eq([(0, 32), (1, 2), (2, 0)]));
}

#[test]
fn a_stepped_store_shows_its_addresses_before_it_happens() {
    let outcome = Kernel::new(1, 64, GUARDED_STORE).launch(SimdLevel::Scalar, |launch| {
        let stepped = SteppedLaunch::new(launch)?;
        let mut block = stepped.start(0);
        while block.next(1).unwrap().instruction().unwrap().op != Op::StoreGlobal {
            block.step(1)?;
        }
        let issue = block.next(1).unwrap();
        assert_eq!((issue.lanes(), issue.active_lanes(), block.next(0).unwrap().pc()), (!0, 3, KERNEL_ADDRESS));
        let access = issue.accesses().last().unwrap();
        assert_eq!((access.lane, access.kind, access.space, access.size), (1, AccessKind::Store, Space::Global, 4));
        let mut word = [0; 4];
        for expected in [0, 33] {
            launch.memory.read(access.address, &mut word).unwrap();
            assert_eq!(u32::from_le_bytes(word), expected);
            block.step(1)?;
        }
        assert!(block.next(1).is_none() && !block.has_finished());
        Ok(block.counts())
    });
    assert_eq!(outcome.unwrap().1.warp_instructions, 11);
}

#[test]
fn threads_can_share_an_executor() {
    let (executor, kernel) = (Executor::new(3), Kernel::new(4200, 32, "STG.E desc[UR4][R2.64], R0\nEXIT"));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let (words, _) = kernel.launch(SimdLevel::Scalar, |launch| executor.run(launch)).unwrap();
                assert!(words.into_iter().eq(0..4200 * 32));
            });
        }
    });
}

#[cfg(target_arch = "x86_64")]
#[test]
fn arithmetic_ignores_and_keeps_the_callers_floating_point_mode() {
    fn swap_mode(new: u32) -> u32 {
        let mut old = 0u32;
        // SAFETY: the test itself does no arithmetic on floats.
        unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new) };
        old
    }
    const FLUSH_AND_TRUNCATE: u32 = 0xffc0;
    let kernel = Kernel::new(1, 32, "FMUL R8, R0, 0.75\nSTG.E desc[UR4][R2.64], R8\nEXIT");
    let usual = swap_mode(FLUSH_AND_TRUNCATE);
    let outcome = kernel.run(1);
    assert_eq!(swap_mode(usual), FLUSH_AND_TRUNCATE);
    assert_eq!(outcome.unwrap().0[..6], [0, 1, 2, 2, 3, 4]);
}
