//! Reads the `.nv.info` sections and the call graph.

use elf::LittleEndian as LE;
use elf::read::elf::SectionHeader;

use super::{Reader, Target, damaged};
use crate::error::Result;
use crate::format::attribute::*;
use crate::format::{call_graph, section, standard_attributes, words};
use crate::{Attribute, AttributeValue, Function, IndirectBranch, Parameter, Symbol, WarpSync};

pub(super) struct Record<'a> {
    pub id: u8,
    form: u8,
    value: &'a [u8],
}

impl Record<'_> {
    /// The value of a record that holds one number.
    pub fn number(&self) -> u32 {
        self.value.iter().take(4).rev().fold(0, |number, &byte| number << 8 | u32::from(byte))
    }

    fn leading_words<const N: usize>(&self) -> Result<[u32; N]> {
        let too_short = || damaged(format_args!("attribute {:#x} is too short", self.id));
        let chunks: &[[u8; 4]; N] = self.value.as_chunks().0.first_chunk().ok_or_else(too_short)?;
        Ok(chunks.map(u32::from_le_bytes))
    }

    fn to_attribute(&self) -> Attribute {
        let value = match self.form {
            NO_VALUE => AttributeValue::None,
            BYTE_VALUE => AttributeValue::Byte(self.number() as u8),
            HALF_VALUE => AttributeValue::Half(self.number() as u16),
            _ => AttributeValue::Bytes(self.value.to_vec()),
        };
        Attribute { id: self.id, value }
    }
}

pub(super) struct Records<'a>(pub &'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (head, rest) = self.0.split_first_chunk::<4>()?;
        let [form, id, low, high] = *head;
        let parts = match form {
            NO_VALUE..=HALF_VALUE => Some((&head[2..1 + usize::from(form)], rest)),
            SIZED_VALUE => rest.split_at_checked(u16::from_le_bytes([low, high]).into()),
            _ => None,
        };
        self.0 = parts.map_or(&[], |parts| parts.1);
        let record = parts.map(|(value, _)| Record { id, form, value });
        Some(record.ok_or_else(|| damaged(format_args!("attribute {id:#x} is malformed"))))
    }
}

impl Reader<'_> {
    pub(super) fn read_attributes(&mut self) -> Result<()> {
        let standard = standard_attributes(self.cubin.arch);
        for (_, _, header) in self.all_sections() {
            match (header.sh_type(LE), self.owner(header)) {
                (section::INFO, Some(function)) => {
                    let data = self.data(header)?;
                    read_function_records(&mut self.cubin.functions[function], data, &standard)?;
                }
                (section::INFO, None) => self.read_module_records(self.data(header)?)?,
                (section::CALL_GRAPH, _) => self.read_call_graph(self.data(header)?),
                _ => {}
            }
        }
        Ok(())
    }

    fn read_module_records(&mut self, data: &[u8]) -> Result<()> {
        for record in Records(data) {
            let record = record?;
            if !matches!(record.id, REGCOUNT | FRAME_SIZE | MIN_STACK_SIZE) {
                continue;
            }
            let [symbol, value] = record.leading_words()?;
            let Some(Target { symbol: Symbol::Function(function), inner, .. }) = self.target(symbol) else { continue };
            let function = &mut self.cubin.functions[function];
            match (record.id, inner) {
                (FRAME_SIZE, Some(inner)) => function.inner_functions[inner].frame_size = value,
                (_, Some(_)) => {}
                (FRAME_SIZE, None) => function.frame_size = value,
                (REGCOUNT, None) => function.registers = value,
                (_, None) => function.stack_size = value,
            }
        }
        // A linker writes all ones for a stack that recursion leaves unknown.
        for function in &mut self.cubin.functions {
            if function.stack_size == u32::MAX || function.stack_size < function.frame_size {
                function.stack_size = function.frame_size;
            }
        }
        Ok(())
    }

    fn read_call_graph(&mut self, data: &[u8]) {
        let mut list = 0;
        let mut words = words(data);
        while let (Some(first), Some(second)) = (words.next(), words.next()) {
            if first == 0 {
                list = second as i32;
            } else if let Some(Target { symbol: Symbol::Function(caller), .. }) = self.target(first) {
                let callee = self.target(second).filter(|callee| list == call_graph::CALLS && callee.inner.is_none());
                let caller = &mut self.cubin.functions[caller];
                caller.calls.extend(callee.map(|callee| callee.symbol));
                caller.calls_through_pointers |= list == call_graph::INDIRECT_CALLERS;
            }
        }
    }
}

fn read_function_records(function: &mut Function, data: &[u8], standard: &[Attribute]) -> Result<()> {
    let mut parameters = Vec::new();
    let (mut sync_offsets, mut sync_masks) = (Vec::new(), Vec::new());
    for record in Records(data) {
        let record = record?;
        match record.id {
            KPARAM_INFO | KPARAM_INFO_V2 => parameters.push(read_parameter(&record)?),
            MAXREG_COUNT => function.register_limit = Some(record.number()).filter(|&limit| limit != NO_REGISTER_LIMIT),
            NUM_BARRIERS => function.barriers = record.number(),
            MAX_THREADS => function.bounds.max_threads = Some(record.leading_words()?),
            REQNTID => function.bounds.required_threads = Some(record.leading_words()?),
            CTA_PER_CLUSTER => function.bounds.cluster_blocks = Some(record.leading_words()?),
            MAX_CLUSTER_RANK => function.bounds.max_cluster_blocks = Some(record.number()),
            EXPLICIT_CLUSTER => function.bounds.explicit_cluster = true,
            EXIT_INSTR_OFFSETS => function.exits.extend(words(record.value)),
            SYSCALL_OFFSETS => function.system_calls.extend(words(record.value)),
            COOP_GROUP_INSTR_OFFSETS => sync_offsets.extend(words(record.value)),
            COOP_GROUP_MASK_REGIDS => sync_masks.extend(words(record.value)),
            INDIRECT_BRANCH_TARGETS => read_indirect_branches(record.value, &mut function.indirect_branches)?,
            // The writer derives these.
            CUDA_API_VERSION | PARAM_CBANK | CBANK_PARAM_SIZE | EXTERNS => {}
            // It describes sections that we do not keep.
            MERCURY_ISA_VERSION => {}
            _ => function.attributes.extend(Some(record.to_attribute()).filter(|raw| !standard.contains(raw))),
        }
    }
    parameters.sort_by_key(|&(ordinal, _)| ordinal);
    if parameters.iter().enumerate().any(|(index, &(ordinal, _))| index != ordinal) {
        return Err(damaged(format_args!("the parameters of {} are not numbered in order", function.name)));
    }
    function.parameters = parameters.into_iter().map(|(_, parameter)| parameter).collect();
    for (index, offset) in sync_offsets.into_iter().enumerate() {
        let mask = sync_masks.get(index).filter(|&mask| mask & !0xff == MASK_IN_REGISTER);
        function.warp_syncs.push(WarpSync { offset, mask_register: mask.map(|&mask| mask as u8) });
    }
    Ok(())
}

fn read_parameter(record: &Record) -> Result<(usize, Parameter)> {
    let [_, place, shape] = record.leading_words()?;
    let size = if record.id == KPARAM_INFO { shape >> 18 } else { shape & 0xffff };
    let parameter = Parameter { offset: place >> 16, size };
    Ok((place as usize & 0xffff, parameter))
}

fn read_indirect_branches(value: &[u8], branches: &mut Vec<IndirectBranch>) -> Result<()> {
    let mut words = words(value);
    while let (Some(offset), Some(_), Some(count)) = (words.next(), words.next(), words.next()) {
        let targets: Vec<u32> = words.by_ref().take(count as usize).collect();
        if targets.len() != count as usize {
            return Err(damaged("an indirect branch has fewer targets than it announces"));
        }
        branches.push(IndirectBranch { offset, targets });
    }
    Ok(())
}
