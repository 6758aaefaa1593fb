//! Our compiler on a test kernel. The comparisons with ptxas share this file.

use codegen::{Arch, Options};
use warpsmith_testkit::kernel::{self, Kernel};

use crate::machine::{Machine, Outcome, attempt};

/// The code must also pass the hazard verifier.
pub fn compile_and_run(machine: &Machine, options: &Options, kernel: &Kernel) -> Outcome<Vec<u64>> {
    let arch: Arch = kernel::target(machine.sm()).parse().unwrap();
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
