//! Gives constants and shared variables their offsets, and patches those into the code.
//!
//! Each kernel has its own shared memory and its own bank of function constants, but a device function has only one
//! copy of its code. So whatever it addresses must lie at the same offset for every kernel that can run it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::call_graph::CallGraph;
use super::{Result, within_limit};
use crate::{ConstantBank, Cubin, FUNCTION_BANK, Function, Relocation, RelocationKind, Space, Symbol};

const BANK_SIZE: u64 = 0x1_0000;
/// More than this must be dynamic shared memory.
const STATIC_SHARED_SIZE: u64 = 48 * 1024;
const DYNAMIC_SHARED_ALIGN: u32 = 16;
const FUNCTION_BANK_ALIGN: u32 = 8;

/// Applies and removes the relocations to which `address` gives one.
fn resolve(
    bytes: &mut [u8],
    relocations: &mut Vec<Relocation>,
    address: impl Fn(&Relocation) -> Option<u64>,
) -> Result<()> {
    for relocation in std::mem::take(relocations) {
        match address(&relocation) {
            Some(address) => relocation.apply(bytes, address)?,
            None => relocations.push(relocation),
        }
    }
    Ok(())
}

/// Resolves relocations wherever they are. `address` also learns which function one belongs to.
fn resolve_everywhere(cubin: &mut Cubin, address: impl Fn(Option<usize>, &Relocation) -> Option<u64>) -> Result<()> {
    for (index, function) in cubin.functions.iter_mut().enumerate() {
        resolve(&mut function.code, &mut function.relocations, |relocation| address(Some(index), relocation))?;
        for bank in &mut function.constant_banks {
            resolve(&mut bank.data, &mut bank.relocations, |relocation| address(Some(index), relocation))?;
        }
    }
    for variable in &mut cubin.variables {
        resolve(&mut variable.init, &mut variable.relocations, |relocation| address(None, relocation))?;
    }
    Ok(())
}

pub fn constant_variables(cubin: &mut Cubin) -> Result<()> {
    let mut offsets = vec![None; cubin.variables.len()];
    let mut end = 0_u64;
    for (variable, placed) in cubin.variables.iter_mut().zip(&mut offsets) {
        if let Space::Constant { offset } = &mut variable.space {
            let start = end.next_multiple_of(variable.align.max(1).into());
            (*offset, *placed, end) = (start as u32, Some(start), start + variable.size);
        }
    }
    within_limit(|| "constant memory".into(), end, BANK_SIZE, "bytes")?;
    resolve_everywhere(cubin, |_, relocation| match relocation.symbol {
        Symbol::Variable(index) if relocation.kind.is_bank_offset() || relocation.kind == RelocationKind::IMMEDIATE => {
            offsets[index]
        }
        _ => None,
    })
}

/// Something that needs one offset in the memory of several kernels.
struct Tenant {
    size: u64,
    align: u32,
    kernels: Vec<usize>,
}

/// Places each tenant after all that its kernels hold already. `ends` is how much that is, by kernel.
fn allocate(tenants: &BTreeMap<usize, Tenant>, ends: &mut [u64]) -> BTreeMap<usize, u64> {
    let mut order: Vec<_> = tenants.iter().collect();
    // The most widely used come first, where they leave no holes.
    order.sort_by_key(|(_, tenant)| Reverse((tenant.kernels.len(), tenant.align)));
    let mut offsets = BTreeMap::new();
    for (&key, tenant) in order {
        let start =
            tenant.kernels.iter().map(|&kernel| ends[kernel]).max().unwrap_or(0).next_multiple_of(tenant.align.into());
        tenant.kernels.iter().for_each(|&kernel| ends[kernel] = start.saturating_add(tenant.size).min(u32::MAX.into()));
        offsets.insert(key, start);
    }
    offsets
}

fn own_bank(function: &Function) -> Option<usize> {
    function.constant_banks.iter().position(|bank| bank.bank == FUNCTION_BANK)
}

/// Gives each kernel one bank with the constants of all the functions that it can run.
pub fn function_constants(cubin: &mut Cubin, graph: &CallGraph) -> Result<()> {
    let mut ends = vec![0; cubin.functions.len()];
    let mut tenants = BTreeMap::new();
    for (index, function) in cubin.functions.iter().enumerate() {
        let Some(bank) = own_bank(function) else { continue };
        let size = function.constant_banks[bank].data.len() as u64;
        if function.is_kernel {
            ends[index] = size;
        } else {
            tenants.insert(index, Tenant { size, align: FUNCTION_BANK_ALIGN, kernels: graph.kernels[index].clone() });
        }
    }
    let offsets = allocate(&tenants, &mut ends);
    for (kernel, &end) in cubin.functions.iter().zip(&ends) {
        within_limit(|| format!("the constant bank of '{}'", kernel.name), end, BANK_SIZE, "bytes")?;
    }
    resolve_everywhere(cubin, |_, relocation| match relocation.symbol {
        Symbol::Function(index) if relocation.is_in_function_bank() => Some(offsets.get(&index).copied().unwrap_or(0)),
        _ => None,
    })?;
    for (&index, &start) in &offsets {
        let Some(bank) = own_bank(&cubin.functions[index]) else { continue };
        let part = cubin.functions[index].constant_banks.remove(bank);
        for &kernel in &graph.kernels[index] {
            let size = ends[kernel] as usize;
            let kernel = &mut cubin.functions[kernel];
            let bank = own_bank(kernel).unwrap_or_else(|| {
                kernel.constant_banks.push(ConstantBank { bank: FUNCTION_BANK, ..ConstantBank::default() });
                kernel.constant_banks.len() - 1
            });
            let bank = &mut kernel.constant_banks[bank];
            bank.data.resize(size, 0);
            bank.data[start as usize..][..part.data.len()].copy_from_slice(&part.data);
            let moved =
                |relocation: &Relocation| Relocation { offset: relocation.offset + start as u32, ..*relocation };
            bank.relocations.extend(part.relocations.iter().map(moved));
        }
    }
    Ok(())
}

pub fn shared_memory(cubin: &mut Cubin, graph: &CallGraph) -> Result<()> {
    let is_dynamic: Vec<bool> =
        cubin.undefined.iter().map(|undefined| undefined.space == Some(Space::Shared)).collect();
    let mut tenants: BTreeMap<usize, Tenant> = BTreeMap::new();
    for (index, variable) in cubin.variables.iter().enumerate().filter(|(_, variable)| variable.space == Space::Shared)
    {
        tenants.insert(index, Tenant { size: variable.size, align: variable.align.max(1), kernels: Vec::new() });
    }
    // For each function that addresses dynamic shared memory: its kernels, and the alignment that it expects.
    let mut dynamic_users = Vec::new();
    for (function, kernels) in cubin.functions.iter().zip(&graph.kernels) {
        let mut symbols: Vec<_> = function.relocations.iter().map(|relocation| relocation.symbol).collect();
        symbols.sort_unstable();
        symbols.dedup();
        for symbol in symbols {
            match symbol {
                Symbol::Variable(index) => {
                    tenants.get_mut(&index).into_iter().for_each(|tenant| tenant.kernels.extend(kernels))
                }
                Symbol::Undefined(index) if is_dynamic[index] => {
                    dynamic_users.push((kernels, function.shared_align.max(DYNAMIC_SHARED_ALIGN)))
                }
                _ => {}
            }
        }
    }
    let mut aligns: Vec<u32> = cubin.functions.iter().map(|function| function.shared_align).collect();
    for tenant in tenants.values_mut() {
        tenant.kernels.sort_unstable();
        tenant.kernels.dedup();
        tenant.kernels.iter().for_each(|&kernel| aligns[kernel] = aligns[kernel].max(tenant.align));
    }
    let mut ends: Vec<u64> = cubin.functions.iter().map(|function| function.shared_size.into()).collect();
    let offsets = allocate(&tenants, &mut ends);
    start_dynamic_together(&dynamic_users, &mut ends, &mut aligns);
    for ((kernel, &end), align) in cubin.functions.iter_mut().zip(&ends).zip(aligns) {
        within_limit(|| format!("the shared memory of '{}'", kernel.name), end, STATIC_SHARED_SIZE, "bytes")?;
        (kernel.shared_size, kernel.shared_align) = if kernel.is_kernel { (end as u32, align) } else { (0, 0) };
    }

    // The code itself adds the size of the reserved part.
    resolve_everywhere(cubin, |function, relocation| match relocation.symbol {
        Symbol::Variable(index) => offsets.get(&index).copied(),
        Symbol::Undefined(index) if is_dynamic[index] => {
            Some(function.and_then(|function| graph.kernels[function].first()).map_or(0, |&kernel| ends[kernel]))
        }
        _ => None,
    })
}

/// Dynamic memory starts where static memory ends, so the kernels of each group are padded to one size.
fn start_dynamic_together(groups: &[(&Vec<usize>, u32)], ends: &mut [u64], aligns: &mut [u32]) {
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &(kernels, align) in groups {
            let start = kernels.iter().map(|&kernel| ends[kernel]).max().unwrap_or(0).next_multiple_of(align.into());
            for &kernel in kernels {
                changed |= std::mem::replace(&mut ends[kernel], start) != start;
                aligns[kernel] = aligns[kernel].max(align);
            }
        }
    }
}
