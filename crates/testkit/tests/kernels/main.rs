//! Our code for single instructions and random programs: through the hazard verifier and the executor, against the
//! host reference.

mod hardware;
mod machine;

use std::path::Path;

use codegen::{Arch, Options};
use machine::{Machine, Outcome, attempt};
use warpsmith_testkit::digest;
use warpsmith_testkit::kernel::{self, Kernel};
use warpsmith_testkit::programs::Program;
use warpsmith_testkit::suite::{self, Test};
use xtask::process::in_parallel;

/// Ways to compile that must all give the same results.
fn builds() -> [(&'static str, Options); 3] {
    [
        ("optimised", Options::default()),
        ("unoptimised", Options { optimise: false, if_conversion: false, ..Options::default() }),
        ("spilled", Options { max_registers: Some(24), ..Options::default() }),
    ]
}

fn compile_and_run(machine: &Machine, options: &Options, kernel: &Kernel) -> Outcome<Vec<u64>> {
    let arch: Arch = format!("sm_{}", machine.sm()).parse().unwrap();
    let ptx = kernel::module(machine.sm(), [kernel]);
    let cubin = attempt(|| codegen::compile(ptx.as_bytes(), &Options { arch, ..options.clone() }))?.cubin;
    let target = sass::Target::of(arch);
    for function in &cubin.functions {
        let code = attempt(|| target.decode_all(&function.code))?;
        let tables = |offset| function.indirect_branches.iter().filter(move |branch| branch.offset == offset);
        if let Some(hazard) =
            target.verify(&code, &|at| tables(at).flat_map(|branch| branch.targets.clone()).collect()).first()
        {
            return Err(format!("hazard: {:#x} {} at {:#x}", hazard.offset, hazard.fault, hazard.earlier));
        }
    }
    machine.run(&machine.load(&cubin.write())?, kernel)
}

fn check(machine: &Machine, (label, options): &(&str, Options), tests: &[Test]) -> Vec<String> {
    let run = |test: &Test| test.check(&compile_and_run(machine, options, &test.kernel)?);
    machine.report(label, tests, in_parallel(tests, run), run)
}

#[test]
fn single_instructions_match_the_reference() {
    Machine::on_each(|machine| check(machine, &builds()[0], &machine.instructions()));
}

#[test]
fn random_programs_match_the_reference() {
    Machine::on_each(|machine| {
        let tests = machine.programs(30);
        builds().iter().flat_map(|build| check(machine, build, &tests)).collect()
    });
}

#[test]
fn scenarios_give_their_answers() {
    Machine::on_each(|machine| builds().iter().flat_map(|build| check(machine, build, &suite::scenarios())).collect());
}

/// Shrunk programs that once failed.
#[test]
fn kept_programs_give_their_answers() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels/kept");
    for file in xtask::inputs::files_ending(&folder, ".ptx").unwrap() {
        let (kernel, answer) = Program::from_file(&std::fs::read_to_string(&file).unwrap()).unwrap();
        Machine::on_each(|machine| {
            let complaint = |(label, options)| {
                let outcome = compile_and_run(machine, &options, &kernel).map(digest);
                (outcome != Ok(answer))
                    .then(|| format!("{}, {label}, sm_{}: {outcome:?}", file.display(), machine.sm()))
            };
            builds().into_iter().filter_map(complaint).collect()
        });
    }
}
