//! Writes the `.nv.info` sections and the call graph.

use super::symbols::Symbols;
use crate::format::attribute::*;
use crate::format::{TOOLKIT, call_graph, standard_attributes};
use crate::{Attribute, AttributeValue, Cubin, Function, Symbol};

/// nvlink matches indirect calls to functions by a signature in the string table. We give all the same one, first
/// in the table, so any function whose address is taken counts as a possible callee.
pub const PROTOTYPE: &[u8] = b"#v\0";
const PROTOTYPE_OFFSET: u32 = 1;

/// A record's 16-bit length allows this many words. Longer lists take several records.
const MAX_WORDS: usize = 0x3fff;

/// Kernels with more bytes of parameters than this describe them in the second form.
const MAX_CLASSIC_PARAMETERS: u32 = 0x1100;

#[derive(Default)]
struct Records(Vec<u8>);

impl Records {
    fn head(&mut self, form: u8, id: u8, value: u16) {
        self.0.extend([form, id]);
        self.0.extend(value.to_le_bytes());
    }

    /// Writes nothing for an empty list.
    fn words(&mut self, id: u8, words: &[u32]) {
        for chunk in words.chunks(MAX_WORDS) {
            self.head(SIZED_VALUE, id, 4 * chunk.len() as u16);
            self.0.extend(chunk.iter().flat_map(|word| word.to_le_bytes()));
        }
    }

    fn raw(&mut self, attribute: &Attribute) {
        match &attribute.value {
            AttributeValue::None => self.head(NO_VALUE, attribute.id, 0),
            AttributeValue::Byte(value) => self.head(BYTE_VALUE, attribute.id, (*value).into()),
            AttributeValue::Half(value) => self.head(HALF_VALUE, attribute.id, *value),
            AttributeValue::Bytes(bytes) => {
                for chunk in bytes.chunks(4 * MAX_WORDS) {
                    self.head(SIZED_VALUE, attribute.id, chunk.len() as u16);
                    self.0.extend(chunk);
                }
            }
        }
    }
}

pub fn module_records(cubin: &Cubin, symbols: &Symbols) -> Vec<u8> {
    let mut records = Records::default();
    for (index, function) in cubin.functions.iter().enumerate() {
        let symbol = symbols.index(Symbol::Function(index));
        records.words(REGCOUNT, &[symbol, function.registers]);
        for (inner, symbol) in function.inner_functions.iter().zip(symbols.first_inner[index]..) {
            records.words(FRAME_SIZE, &[symbol, inner.frame_size]);
        }
        records.words(FRAME_SIZE, &[symbol, function.frame_size]);
        if cubin.relocatable {
            records.words(MAX_STACK_SIZE, &[symbol, 0]);
        } else if function.is_kernel {
            records.words(MIN_STACK_SIZE, &[symbol, function.stack_size.max(function.frame_size)]);
        }
    }
    records.0
}

pub fn function_records(cubin: &Cubin, index: usize, symbols: &Symbols) -> Vec<u8> {
    let function = &cubin.functions[index];
    let mut records = Records::default();
    records.words(CUDA_API_VERSION, &[TOOLKIT]);
    if function.is_kernel {
        parameter_records(function, symbols.parameter_banks[index], cubin.arch.parameter_base(), &mut records);
        records.head(HALF_VALUE, MAXREG_COUNT, function.register_limit.unwrap_or(NO_REGISTER_LIMIT) as u16);
        bound_records(function, &mut records);
    }
    let externs = function.calls.iter().filter(|callee| matches!(callee, Symbol::Undefined(_)));
    records.words(EXTERNS, &externs.map(|&callee| symbols.index(callee)).collect::<Vec<_>>());
    for syncs in function.warp_syncs.chunks(MAX_WORDS) {
        let mask = |register: Option<u8>| register.map_or(u32::MAX, |register| MASK_IN_REGISTER | u32::from(register));
        let (offsets, masks): (Vec<_>, Vec<_>) =
            syncs.iter().map(|sync| (sync.offset, mask(sync.mask_register))).unzip();
        records.words(COOP_GROUP_MASK_REGIDS, &masks);
        records.words(COOP_GROUP_INSTR_OFFSETS, &offsets);
    }
    records.words(SYSCALL_OFFSETS, &function.system_calls);
    records.words(EXIT_INSTR_OFFSETS, &function.exits);
    branch_records(function, &mut records);
    function.attributes.iter().for_each(|attribute| records.raw(attribute));
    for standard in standard_attributes(cubin.arch) {
        if function.attributes.iter().all(|attribute| attribute.id != standard.id) {
            records.raw(&standard);
        }
    }
    records.0
}

fn parameter_records(kernel: &Function, bank_symbol: u32, base: u32, records: &mut Records) {
    const IN_CONSTANT_BANK: u32 = 0x1f << 12;
    let total = kernel.parameter_size();
    for (ordinal, parameter) in kernel.parameters.iter().enumerate().rev() {
        let place = parameter.offset << 16 | ordinal as u32;
        if total <= MAX_CLASSIC_PARAMETERS {
            records.words(KPARAM_INFO, &[0, place, parameter.size << 18 | IN_CONSTANT_BANK]);
        } else {
            records.words(KPARAM_INFO_V2, &[0, place, parameter.size]);
        }
    }
    if !kernel.parameters.is_empty() {
        records.head(HALF_VALUE, CBANK_PARAM_SIZE, total as u16);
        records.words(PARAM_CBANK, &[bank_symbol, total << 16 | base]);
    }
}

fn bound_records(kernel: &Function, records: &mut Records) {
    let bounds = &kernel.bounds;
    if bounds.explicit_cluster {
        records.head(NO_VALUE, EXPLICIT_CLUSTER, 0);
    }
    for (id, shape) in [
        (MAX_THREADS, bounds.max_threads),
        (REQNTID, bounds.required_threads),
        (CTA_PER_CLUSTER, bounds.cluster_blocks),
    ] {
        records.words(id, shape.as_slice().as_flattened());
    }
    records.words(MAX_CLUSTER_RANK, bounds.max_cluster_blocks.as_slice());
}

fn branch_records(function: &Function, records: &mut Records) {
    const HEAD_WORDS: usize = 3;
    let mut words = Vec::new();
    for branch in &function.indirect_branches {
        // No entry may straddle two records, so a huge table becomes several entries for the same branch.
        for targets in branch.targets.chunks(MAX_WORDS - HEAD_WORDS) {
            if words.len() + HEAD_WORDS + targets.len() > MAX_WORDS {
                records.words(INDIRECT_BRANCH_TARGETS, &std::mem::take(&mut words));
            }
            words.extend([branch.offset, 0, targets.len() as u32]);
            words.extend(targets);
        }
    }
    records.words(INDIRECT_BRANCH_TARGETS, &words);
}

pub fn call_graph(cubin: &Cubin, symbols: &Symbols) -> Vec<u8> {
    let functions = || cubin.functions.iter().zip((0..).map(|index| symbols.index(Symbol::Function(index))));
    let mut pairs = vec![[0, call_graph::CALLS as u32]];
    for (function, caller) in functions() {
        pairs.extend(function.calls.iter().map(|&callee| [caller, symbols.index(callee)]));
    }
    let references = if cubin.relocatable { cubin.function_references() } else { Vec::new() };
    let mut taken: Vec<_> = references.iter().map(|&(_, function)| symbols.index(function)).collect();
    taken.sort_unstable();
    taken.dedup();
    pairs.push([0, call_graph::ADDRESS_TAKEN as u32]);
    pairs.extend(taken.into_iter().map(|function| [function, PROTOTYPE_OFFSET]));
    pairs.push([0, call_graph::INDIRECT_CALLERS as u32]);
    let indirect_callers = functions().filter(|(function, _)| cubin.relocatable && function.calls_through_pointers);
    pairs.extend(indirect_callers.map(|(_, caller)| [caller, PROTOTYPE_OFFSET]));
    pairs.push([0, call_graph::ADDRESS_TAKERS as u32]);
    let in_code = references.iter().filter(|(taker, _)| matches!(taker, Symbol::Function(_)));
    pairs.extend(in_code.map(|&(taker, function)| [symbols.index(taker), symbols.index(function)]));
    pairs.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect()
}
