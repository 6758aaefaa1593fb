//! The hazard verifier, for whole cubins.

use std::collections::HashMap;

use anyhow::{Context, Result};
use object::{Cubin, Function};
use sass::Target;

use crate::assembly::target_of;

/// Describes each hazard in a cubin, in three lines: the place and the fault, and the two instructions.
///
/// Code with an unknown word cannot be checked, and is an error.
pub fn find(cubin: &Cubin) -> Result<Vec<String>> {
    let target = target_of(cubin.arch)?;
    let each = |function| in_function(target, function).with_context(|| format!("cannot verify {}", function.name));
    Ok(cubin.functions.iter().map(each).collect::<Result<Vec<_>>>()?.concat())
}

fn in_function(target: &Target, function: &Function) -> Result<Vec<String>> {
    let code = target.decode_all(&function.code)?;
    let tables: HashMap<_, _> =
        function.indirect_branches.iter().map(|branch| (branch.offset, &branch.targets)).collect();
    let hazards = target.verify(&code, &|offset| tables.get(&offset).map_or_else(Vec::new, |&targets| targets.clone()));
    let line =
        |pc: u32| format!("    /*{pc:04x}*/ {}", target.print(&code[(pc / Target::INSTRUCTION_BYTES) as usize], pc));
    let describe = |sass::Hazard { offset, earlier, fault }| {
        format!("{}+{offset:#x} ({}): {fault}\n{}\n{}", function.name, target.arch(), line(earlier), line(offset))
    };
    Ok(hazards.into_iter().map(describe).collect())
}
