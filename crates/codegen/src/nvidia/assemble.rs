//! Gives the lines their addresses and their bits, and notes the places that a cubin lists.

use object::{RelocationKind, WarpSync};
use sass::{Control, Instruction, Op, OperandKind, Target};

use super::expand::{Line, Mark};
use super::op::Address;

/// Code is padded to whole lines of the instruction cache, with one line to spare for the prefetcher.
const CACHE_LINE: usize = 128;

#[derive(Default)]
pub struct Assembled {
    pub code: Vec<u8>,
    pub relocations: Vec<(u32, RelocationKind, Address)>,
    /// Relocations against the function itself, with their addends.
    pub own_relocations: Vec<(u32, RelocationKind, u32)>,
    pub exits: Vec<u32>,
    pub warp_syncs: Vec<WarpSync>,
    /// Where the source position changes.
    pub locations: Vec<(u32, ir::Location)>,
}

/// An error is the instruction that the target lacks.
pub fn run(target: &Target, lines: &[Line]) -> Result<Assembled, String> {
    let (encoding, mut indices) = (target.encoding(), Vec::with_capacity(lines.len() + 1));
    let longest = encoding.longest_stall();
    indices.push(0);
    for line in lines {
        indices.push(indices[indices.len() - 1] + 1 + u32::from(line.padding.div_ceil(longest)));
    }
    let entry = |line: u32| encoding.entry_of(indices[line as usize]);
    let encode = |instruction: &Instruction, offset| target.encode(instruction, offset).map_err(describe);
    let plain = Control::default();
    let nop = |stall| Instruction {
        control: if encoding.has_counters() {
            Control { stall, yields: true, ..plain }
        } else {
            Control { stall: stall.max(1), ..plain }
        },
        ..Instruction::new(Op::Nop, &[])
    };

    let mut out = Assembled {
        code: Vec::with_capacity(entry(lines.len() as u32) as usize + 2 * CACHE_LINE),
        ..Assembled::default()
    };
    for (line, &index) in lines.iter().zip(&indices) {
        let (mut instruction, offset) = (line.instruction, encoding.offset_of(index));
        for operand in instruction.operands[..3].iter_mut().filter(|operand| operand.kind == OperandKind::Target) {
            operand.value = entry(operand.value);
        }
        match line.mark {
            Mark::Relocate(kind, address) => out.relocations.push((offset, kind, address)),
            Mark::OffsetOfLine => instruction.operands[1].value = entry(instruction.operands[1].value),
            Mark::RelocateToLine(kind) => {
                let line = std::mem::take(&mut instruction.operands[1].value);
                out.own_relocations.push((offset, kind, entry(line)));
            }
            Mark::Synchronises(mask_register) => out.warp_syncs.push(WarpSync { offset, mask_register }),
            Mark::None | Mark::After(_) => {}
        }
        if instruction.op == Op::Exit {
            out.exits.push(offset);
        }
        let position = |location: ir::Location| (location.file, location.line);
        if line.location.line != 0
            && out.locations.last().is_none_or(|last| position(last.1) != position(line.location))
        {
            out.locations.push((offset, line.location));
        }
        encoding.append(&mut out.code, encode(&instruction, offset)?);
        for waited in (0..line.padding).step_by(longest.into()) {
            encoding.append(&mut out.code, encode(&nop(longest.min(line.padding - waited)), 0)?);
        }
    }
    let (filler, padded) = (encode(&nop(0), 0)?, out.code.len().next_multiple_of(CACHE_LINE) + CACHE_LINE);
    while out.code.len() < padded {
        encoding.append(&mut out.code, filler);
    }
    Ok(out)
}

fn describe(error: sass::Error) -> String {
    match error {
        sass::Error::Unencodable { instruction, reason, .. } => format!("`{instruction}` ({reason})"),
        other => other.to_string(),
    }
}
