//! Observers, the stepping driver, and the thread that launches run on.

use std::sync::Mutex;

use warpsmith_exec::*;

use crate::harness::*;

const GUARDED_STORE: &str = "ISETP.LT.AND P0, PT, R4, 0x22, PT\n@P0 STG.E desc[UR4][R2.64], R0\nEXIT";

#[derive(Default)]
struct Recorder(Mutex<Vec<(u32, u64, usize)>>);

impl Observer for Recorder {
    fn watcher(&self) -> Box<dyn Watcher + '_> {
        Box::new(self)
    }
}

impl Watcher for &Recorder {
    fn before(&mut self, dispatch: &Dispatch<'_>) -> Attention {
        let seen = dispatch.issues().map(|issue| (issue.warp(), issue.pc(), issue.accesses().count()));
        self.0.lock().unwrap().extend(seen);
        Attention::default()
    }
}

#[test]
fn an_observer_sees_every_instruction_that_is_counted() {
    let recorder = Recorder::default();
    let body = format!("LDS R8, [RZ]\nSTS [RZ], R8\n{GUARDED_STORE}");
    let (_, counts) = Kernel::new(1, 96, &body)
        .launch(SimdLevel::Scalar, |launch| Executor::new(1).run_observed(launch, &[&recorder]))
        .unwrap();
    let mut seen = recorder.0.into_inner().unwrap();
    assert_eq!((seen.len(), counts.warp_instructions), (3 * 13, 3 * 13));
    seen.retain(|&(_, pc, _)| pc == BODY_ADDRESS + 0x30);
    assert!(seen.iter().map(|&(warp, _, accesses)| (warp, accesses)).eq([(0, 32), (1, 2), (2, 0)]));
}

#[test]
fn a_stepper_sees_its_own_writes_and_memory_gets_them_when_they_are_committed() {
    let body = "ISETP.LT.AND P0, PT, R4, 0x22, PT
        @P0 STG.E desc[UR4][R2.64], R0
        REDG.E.ADD.STRONG.GPU desc[UR4][R2.64], R0
        LDG.E R5, desc[UR4][R2.64]
        IADD3 R5, R5, 0x1, RZ
        STG.E desc[UR4][R2.64], R5
        EXIT";
    let outcome = Kernel::new(1, 64, body).launch(SimdLevel::Scalar, |launch| {
        let stepped = SteppedLaunch::new(launch, None)?;
        let (mut stepper, mut block, mut seen) = (Stepper::new(&stepped), stepped.start(0, None), Trace::default());
        stepper.run_ahead(&mut block, (0, 3), 100, &mut seen)?;
        assert_eq!(seen.accesses, [(!0, Some(4)), (3, None)]);
        for warp in 0..2 {
            assert_eq!(stepper.next(&block, warp), Next::Timed { index: 10, lanes: !0 });
            assert_eq!(stepper.step(&mut block, warp, Moment::default(), &mut seen)?, Stepped::Done);
        }
        stepper.run_ahead(&mut block, (0, 3), 100, &mut seen)?;
        let mut bytes = [1; 256];
        launch.memory.read(bytemuck::pod_read_unaligned(&launch.parameters[..8]), &mut bytes).unwrap();
        assert!(block.has_finished() && bytes == [0; 256]);
        stepper.commit(0..stepper.held_writes());
        Ok(Counts::default())
    });
    assert!(outcome.unwrap().0.into_iter().eq((0..64).map(|thread| thread * (1 + u32::from(thread < 34)) + 1)));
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
