//! Which kernels can run which functions, and what that costs each kernel.

use super::{Result, within_limit};
use crate::{Cubin, Symbol};

pub struct CallGraph {
    /// By function. One extra node stands for a call through a pointer, and leads to all that such a call may reach.
    callees: Vec<Vec<usize>>,
    /// By function: the kernels that can run it, in order. A kernel lists itself.
    pub kernels: Vec<Vec<usize>>,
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
        for (index, kernels) in self.kernels.iter().enumerate() {
            let function = &mut cubin.functions[index];
            function.stack_size = stacks[index];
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
    fn deepest_stacks(&self, cubin: &Cubin) -> Vec<u32> {
        let mut stacks = vec![0_u32; self.callees.len()];
        let mut entered = vec![false; self.callees.len()];
        // Each function is met twice: first to queue its callees, and again once they are done.
        let mut pending: Vec<_> = (0..self.callees.len()).map(|function| (function, false)).collect();
        while let Some((function, callees_done)) = pending.pop() {
            let callees = self.callees[function].iter();
            if callees_done {
                let frame = cubin.functions.get(function).map_or(0, |function| function.frame_size);
                stacks[function] = frame.saturating_add(callees.map(|&callee| stacks[callee]).max().unwrap_or(0));
            } else if !std::mem::replace(&mut entered[function], true) {
                pending.push((function, true));
                pending.extend(callees.map(|&callee| (callee, false)));
            }
        }
        stacks
    }
}
