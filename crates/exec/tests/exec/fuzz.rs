//! Any code that decodes either runs or faults. Nothing in it can crash the host.

use sass::{Arch, OperandKind, Target};
use warpsmith_exec::*;

use crate::harness::*;

const LENGTH: u32 = 6;

#[test]
fn random_instructions_never_crash_the_host() {
    [Arch::SM70, Arch::SM75, Arch::SM89, Arch::SM90A].into_iter().for_each(fuzz);
}

fn fuzz(arch: Arch) {
    // R8 to R15 get addresses that are valid in global, shared and local memory, and a lane mask.
    let setup = format!(
        "LDC R1, c[0x0][0x28]
        S2R R4, SR_TID.X
        LDC.64 R8, c[0x0][{:#x}]
        IMAD.WIDE.U32 R8, R4, 0x10, R8
        IMAD.SHL.U32 R10, R4, 0x10, RZ
        IADD3 R12, R1, -0x40, RZ
        MOV R14, 0xffffffff
        R2P PR, R4, 0x7f",
        arch.driver_constants().parameters
    );
    let (target, mut random) = (Target::of(arch), Random(11));
    let forms = target.sample_words(8, 13);
    let blank =
        Kernel { sm: arch.number(), code: assemble_for(arch, &setup), ..Kernel::new(2, 70, "") }.with_buffer([1; 512]);
    let (start, mut trace, mut faults) = (blank.code.len() as u32, Trace::default(), 0);
    // Each sample comes first once, since most programs fault early.
    for &first in forms.iter().flatten() {
        let mut kernel = blank.clone();
        for pc in (start..).step_by(16).take(LENGTH as usize) {
            let form = &forms[random.next() as usize % forms.len()];
            let word = form.get(random.next() as usize % 8).copied().filter(|_| pc > start).unwrap_or(first);
            let mut instruction = target.decode(word, pc).unwrap();
            for operand in instruction.operands.iter_mut().filter(|_| !random.next().is_multiple_of(8)) {
                match operand.kind {
                    OperandKind::Gpr => operand.value = 8 + operand.value % 4 * 2,
                    OperandKind::Immediate => operand.value &= 0x10,
                    OperandKind::Target => operand.value = start + operand.value / 16 % LENGTH * 16,
                    _ => {}
                }
            }
            kernel.code.extend(target.encode(&instruction, pc).unwrap_or(word).to_le_bytes());
        }
        kernel.code.extend(assemble_for(arch, "EXIT"));
        let level = SimdLevel::available().cycle().nth(random.next() as usize % 6).unwrap();
        let outcome = kernel.launch(level, |launch| {
            let launch = SteppedLaunch::new(launch, None)?;
            let (mut stepper, mut block) = (Stepper::new(&launch), launch.start(1, None));
            for warp in (0..3).cycle().take(90) {
                let mut stepped = Stepped::Done;
                match stepper.next(&block, warp) {
                    Next::Ahead => stepper.run_ahead(&mut block, (0, 1 << warp), 0, &mut trace)?,
                    Next::Timed { .. } => stepped = stepper.step(&mut block, warp, Moment::default(), &mut trace)?,
                    Next::Blocked | Next::Exited => {}
                }
                if stepped != Stepped::Done {
                    stepper.commit(0..stepper.held_writes());
                    stepper.run_alone(&mut block, warp)?;
                }
            }
            stepper.commit(0..stepper.held_writes());
            Ok(Counts::default())
        });
        faults += usize::from(outcome.is_err());
    }
    let (programs, steps) = (forms.iter().flatten().count(), trace.accesses.len());
    assert!(
        steps > 800 && (programs / 10..programs * 9 / 10).contains(&faults),
        "{steps} accesses, {faults} of {programs} fault"
    );
}
