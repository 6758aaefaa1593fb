//! Which kernels can run which functions, and what that costs each kernel.

use rustc_hash::FxHashSet;

use super::{Result, within_limit};
use crate::{Cubin, Symbol};

/// clang gives each OpenMP kernel a variable whose name ends so.
const OPENMP_KERNEL_SUFFIX: &str = "_kernel_environment";
/// What such a kernel gets on top if it can recurse. Nested tasks do, in programs that have no recursion of their own.
const OPENMP_RECURSION_BYTES: u32 = 4096;

pub struct CallGraph {
    /// By function. One extra node stands for a call through a pointer, and leads to all that such a call may reach.
    callees: Vec<Vec<usize>>,
    /// By function: the kernels that can run it, in order. A kernel lists itself.
    pub kernels: Vec<Vec<usize>>,
}

#[derive(Clone, Copy)]
struct Stack {
    bytes: u32,
    recurses: bool,
}

impl CallGraph {
    pub fn of(cubin: &Cubin) -> Self {
        let pointer_call = cubin.functions.len();
        let device_function = |symbol: Symbol| match symbol {
            Symbol::Function(index) if !cubin.functions[index].is_kernel => Some(index),
            _ => None,
        };
        let mut callees: Vec<Vec<usize>> = Vec::new();
        for function in &cubin.functions {
            let direct = function.calls.iter().copied().filter_map(device_function);
            callees.push(direct.chain(function.calls_through_pointers.then_some(pointer_call)).collect());
        }
        callees.push(
            cubin.function_references().into_iter().filter_map(|(_, function)| device_function(function)).collect(),
        );

        let mut kernels = vec![Vec::new(); callees.len()];
        for kernel in (0..pointer_call).filter(|&index| cubin.functions[index].is_kernel) {
            let mut pending = vec![kernel];
            while let Some(function) = pending.pop() {
                if kernels[function].last() != Some(&kernel) {
                    kernels[function].push(kernel);
                    pending.extend(&callees[function]);
                }
            }
        }
        kernels.pop();
        Self { callees, kernels }
    }

    /// Gives each kernel the registers, barriers, stack and system calls of everything that it can run.
    pub fn charge_kernels(&self, cubin: &mut Cubin) -> Result<()> {
        let stacks = self.deepest_stacks(cubin);
        let in_openmp: FxHashSet<_> =
            cubin.variables.iter().filter_map(|variable| variable.name.strip_suffix(OPENMP_KERNEL_SUFFIX)).collect();
        for (index, kernels) in self.kernels.iter().enumerate() {
            let function = &mut cubin.functions[index];
            let reserves = stacks[index].recurses && in_openmp.contains(function.name.as_str());
            function.stack_size = stacks[index].bytes.saturating_add(if reserves { OPENMP_RECURSION_BYTES } else { 0 });
            let (name, registers, barriers) = (function.name.clone(), function.registers, function.barriers);
            let system_calls: Vec<_> =
                function.calls.iter().copied().filter(|callee| matches!(callee, Symbol::Undefined(_))).collect();
            for &kernel in kernels.iter().filter(|&&kernel| kernel != index) {
                let kernel = &mut cubin.functions[kernel];
                if let Some(limit) = kernel.register_limit {
                    let what = || format!("'{name}', which '{}' calls,", kernel.name);
                    within_limit(what, registers.into(), limit.into(), "registers")?;
                }
                kernel.registers = kernel.registers.max(registers);
                kernel.barriers = kernel.barriers.max(barriers);
                for &callee in &system_calls {
                    if !kernel.calls.contains(&callee) {
                        kernel.calls.push(callee);
                    }
                }
            }
        }
        Ok(())
    }

    /// By function: the most stack that it and its callees need, counting a cycle once.
    fn deepest_stacks(&self, cubin: &Cubin) -> Vec<Stack> {
        // A function that has been entered and not left is part of a cycle, to whoever calls it.
        let mut stacks = vec![Stack { bytes: 0, recurses: true }; self.callees.len()];
        let mut entered = vec![false; self.callees.len()];
        // Each function is met twice: first to queue its callees, and again once they are done.
        let mut pending: Vec<_> = (0..self.callees.len()).map(|function| (function, false)).collect();
        while let Some((function, callees_done)) = pending.pop() {
            let callees = self.callees[function].iter();
            if callees_done {
                let frame = cubin.functions.get(function).map_or(0, |function| function.frame_size);
                let below = callees.clone().map(|&callee| stacks[callee].bytes).max().unwrap_or(0);
                let recurses = callees.into_iter().any(|&callee| stacks[callee].recurses);
                stacks[function] = Stack { bytes: frame.saturating_add(below), recurses };
            } else if !std::mem::replace(&mut entered[function], true) {
                pending.push((function, true));
                pending.extend(callees.map(|&callee| (callee, false)));
            }
        }
        stacks
    }
}
