//! What a GPU answered in the hardware check: tab-separated files, and their comparison with the executor.

use std::collections::HashMap;
use std::fmt::Write;

use crate::kernel::{BLOCK, Kernel};
use crate::suite::{self, Subject, Test};
use crate::{Rng, Type, frame, operands};

/// The GPU that the check is for.
pub const SM: u32 = 90;

/// A key and a value on each line. `virtual` is `yes` if warpsmith stood in for the GPU.
pub const MACHINE: &str = "machine.tsv";
/// For each kernel: its name, its [`identity`], and the [`Test::answer`] from our code and from ptxas's, or `failed`.
pub const ANSWERS: &str = "answers.tsv";
/// For each thread of the [`probe`]: its two operands and its results.
pub const PROBE: &str = "probe.tsv";
/// Our own machine code, which asks what PTX cannot: the bare special-function unit, FCHK and constant bank 0.
pub const PROBE_CODE: &str = "probe.cubin";
/// For each machine instruction that ran alone: its word, its text, and a digest of what it left in the [`frame`].
pub const INSTRUCTIONS: &str = "instructions.tsv";
pub const FRAME_CODE: &str = "frame.cubin";
/// Programs among the vendor tests that only print. `NAME.txt` holds what ptxas's code printed on the GPU.
pub const PRINTING_PROGRAMS: [&str; 2] = ["tensor_boxes", "texture_samples"];
/// For each workload and compiler: the verdict and `kernel_seconds`.
pub const WORKLOADS: &str = "workloads.tsv";
/// In words, each way in which the GPU departed from the host reference.
pub const DIFFERENCES: &str = "differences.txt";

/// The same for random programs from ptxas. It miscompiles some, so these fail nothing.
pub const VENDOR_NOTES: &str = "ptxas-programs.txt";

pub fn tests() -> Vec<Test> {
    let mut tests = suite::instructions(SM, suite::THREADS, 0);
    tests.extend(suite::forms(SM));
    tests.extend(suite::scenarios());
    tests.extend(suite::programs(0..200));
    tests
}

/// Changes with a kernel's text or operands, which puts its recorded answer out of date.
pub fn identity(kernel: &Kernel) -> String {
    let words = kernel.ptx.bytes().map(u64::from).chain(kernel.input.iter().copied()).chain(kernel.uniforms);
    format!("{:08x}", crate::digest(words) as u32)
}

pub fn rows(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split('\t').collect())
}

/// Whose code gave an answer, in the order of the columns.
#[derive(Clone, Copy, Debug)]
pub enum Compiler {
    Ours,
    Ptxas,
}

/// Each answer recorded from a compiler's code that differs from the one that `run` gives.
pub fn replay_answers(
    recorded: &str,
    compiler: Compiler,
    run: impl FnOnce(&[Test]) -> Vec<Result<u64, String>>,
) -> Vec<String> {
    let recorded: HashMap<_, _> = rows(recorded).map(|row| ((row[0], row[1]), [row[2], row[3]])).collect();
    let (tests, mut compared, mut differences) = (tests(), 0, Vec::new());
    for (Test { kernel, subject }, answer) in tests.iter().zip(run(&tests)) {
        let Some(&recorded) = recorded.get(&(&*kernel.name, &*identity(kernel))) else { continue };
        // A form has no other reference than ptxas's code.
        let recorded = recorded[if matches!(subject, Subject::Form) { Compiler::Ptxas } else { compiler } as usize];
        let answer = answer.map_or_else(|error| error, |answer| format!("{answer:016x}"));
        if recorded != answer {
            differences.push(format!("{}: its code gave {recorded} on the GPU, not {answer}", kernel.name));
        }
        compared += 1;
    }
    if compared < tests.len() / 2 {
        differences.push(format!("only {compared} kernels are as they were recorded: run the hardware check again"));
    }
    differences
}

/// Compares what a program printed with its recording. Each line is a label and some answers.
///
/// An answer with a decimal point is a filtered texel. It may be a little off, and one in a hundred may be far off: a
/// level of detail near a tie can round either way, and ours is only near the GPU's where a gradient leaves a cube's face.
pub fn compare_printed(recorded: &str, printed: &str) -> Result<(), String> {
    const TOLERANCE: f32 = 0.03;
    if recorded.lines().count() != printed.lines().count() {
        return Err(format!("it printed {} lines, not {}", printed.lines().count(), recorded.lines().count()));
    }
    let (mut texels, mut far) = (0, Vec::new());
    for (theirs, ours) in recorded.lines().zip(printed.lines()) {
        let differs = || format!("it printed `{ours}`, and the GPU `{theirs}`");
        let [theirs, ours] = [theirs, ours].map(|line| line.split(' ').collect::<Vec<_>>());
        if theirs.len() != ours.len() {
            return Err(differs());
        }
        for (theirs, ours) in theirs.into_iter().zip(ours) {
            match (theirs.parse::<f32>(), ours.parse::<f32>()) {
                (Ok(x), Ok(y)) if theirs.contains('.') => {
                    texels += 1;
                    far.extend(((x - y).abs() > TOLERANCE || y.is_nan()).then(differs));
                }
                _ if theirs != ours => return Err(differs()),
                _ => {}
            }
        }
    }
    if far.len() * 100 > texels {
        Err(format!("{} of {texels} texels are far off: {}", far.len(), far[0]))
    } else {
        Ok(())
    }
}

/// The cubin that runs the instruction of a row of [`INSTRUCTIONS`].
pub fn instruction_cubin(frame: &[u8], row: &[&str]) -> Vec<u8> {
    frame::around(frame, u128::from_str_radix(row[0], 16).expect("an instruction's word"))
}

/// How far the model of a probed value may be from the GPU's.
#[derive(Clone, Copy)]
enum Tolerance {
    Exact,
    Ulps(u32),
    /// Absolute, in units of 2^-23, or that many ulps above one.
    Fixed(u32),
    /// The same, for an angle within one turn; beyond that nothing is promised.
    Angle(u32),
    /// Most of the bank is addresses and sizes of the driver's choosing.
    Bank,
}

const PROBED: [(&str, Tolerance); 12] = [
    ("MUFU.COS", Tolerance::Angle(8)),
    ("MUFU.SIN", Tolerance::Angle(8)),
    ("MUFU.EX2", Tolerance::Ulps(3)),
    ("MUFU.LG2", Tolerance::Fixed(4)),
    ("MUFU.RCP", Tolerance::Ulps(1)),
    ("MUFU.RSQ", Tolerance::Ulps(2)),
    ("MUFU.RCP64H", Tolerance::Ulps(2)),
    ("MUFU.RSQ64H", Tolerance::Ulps(2)),
    ("MUFU.SQRT", Tolerance::Ulps(2)),
    ("MUFU.TANH", Tolerance::Ulps(1 << 13)),
    ("FCHK", Tolerance::Exact),
    ("constant bank 0", Tolerance::Bank),
];

/// The launch of [`PROBE_CODE`]. Thread `n` reads word `n` of the bank, or the last before the parameters.
pub fn probe() -> Kernel {
    const THREADS: usize = 16 * BLOCK;
    let pairs = operands::tuples(&mut Rng::with_seed(0), &[Type::F32; 2], THREADS);
    let input = pairs.iter().step_by(2).chain(pairs.iter().skip(1).step_by(2)).copied().collect();
    let (name, ptx) = ("probe".into(), String::new());
    Kernel { name, ptx, threads: THREADS, block: BLOCK, input, uniforms: Default::default(), output_rows: PROBED.len() }
}

pub fn probe_table(kernel: &Kernel, output: &[u64]) -> String {
    let mut table = String::new();
    for thread in 0..kernel.threads {
        let words = kernel.input.iter().chain(output).skip(thread).step_by(kernel.threads);
        writeln!(table, "{}", words.map(|word| format!("{word:08x}")).collect::<Vec<_>>().join("\t")).unwrap();
    }
    table
}

/// Each recorded value that is too far from the one that `run` gives for the recorded operands.
pub fn replay_probe(recorded: &str, run: impl FnOnce(&Kernel) -> Vec<u64>) -> Vec<String> {
    let words = |row: Vec<&str>| row.iter().map_while(|word| u32::from_str_radix(word, 16).ok()).collect::<Vec<_>>();
    let (recorded, mut kernel): (Vec<_>, _) = (rows(recorded).map(words).collect(), probe());
    if recorded.len() != kernel.threads || recorded.iter().any(|row| row.len() != 2 + PROBED.len()) {
        return vec![format!("{PROBE} is incomplete")];
    }
    kernel.input = (0..2).flat_map(|column| recorded.iter().map(move |row| row[column].into())).collect();
    let output = run(&kernel);
    let mut differences = Vec::new();
    for (thread, row) in recorded.iter().enumerate() {
        for (at, &(name, tolerance)) in PROBED.iter().enumerate() {
            let (theirs, ours) = (row[2 + at], output[at * kernel.threads + thread] as u32);
            let [operand, x, y] = [row[0], theirs, ours].map(f32::from_bits);
            let within = |units: u32| (x - y).abs() <= units as f32 * f32::EPSILON * x.abs().max(1.0) && x.is_finite();
            let close = match tolerance {
                Tolerance::Exact => false,
                Tolerance::Ulps(ulps) => theirs.abs_diff(ours) <= ulps,
                Tolerance::Fixed(units) => within(units),
                Tolerance::Angle(units) => within(units) || operand.is_finite() && operand.abs() > 1.0,
                // The first six words are the block's and the grid's dimensions.
                Tolerance::Bank => thread >= 6,
            };
            if theirs != ours && !close {
                let operands = &row[..2];
                differences.push(format!(
                    "{name} of {operands:08x?} in thread {thread} is {theirs:08x} on the GPU, not {ours:08x}"
                ));
            }
        }
    }
    differences
}
