//! `alloca`, `stacksave` and `stackrestore`. What they allocate lies below the frame, and only calls need to know of it.

use ir::{Op, Type};

use crate::body::Lowering;
use crate::error::{Result, fail};
use crate::types::Ty;

/// What `alloca` aligns to when it does not say.
const ALIGNMENT: u32 = 8;

fn take_type(l: &mut Lowering) -> Result<Ty> {
    l.mnemonic.ty_in(&[Ty::U32, Ty::U64])
}

pub(super) fn alloca(l: &mut Lowering) -> Result<()> {
    let ty = take_type(l)?;
    let (destination, size, at) = (l.destination(ty)?, l.source(ty)?, l.cursor.offset);
    let alignment = if l.has_operand() { l.immediate(1 << 23)? } else { ALIGNMENT };
    if !alignment.is_power_of_two() {
        fail!(at, "an alignment must be a power of two");
    }
    let (register, size) = (l.stack_register(), l.resize(size, Type::B32));
    let top = l.read(register);
    let lowered = l.b.sub(top, size);
    let start = l.b.and(lowered, !u64::from(alignment.max(ALIGNMENT) - 1));
    l.assign(register, start);
    let address = l.resize(start, ty.holder());
    l.write(destination, address)
}

pub(super) fn stacksave(l: &mut Lowering) -> Result<()> {
    let ty = take_type(l)?;
    let (destination, register) = (l.destination(ty)?, l.stack_register());
    let top = l.read(register);
    let top = l.resize(top, ty.holder());
    l.write(destination, top)
}

pub(super) fn stackrestore(l: &mut Lowering) -> Result<()> {
    let ty = take_type(l)?;
    let (saved, register) = (l.source(ty)?, l.stack_register());
    let top = l.resize(saved, Type::B32);
    l.assign(register, top);
    Ok(())
}

/// Keeps the next call's frame clear of what has been allocated.
pub(super) fn before_call(l: &mut Lowering) {
    if l.in_memory.allocates {
        let top = l.read(l.stack_top);
        l.b.inst(Op::CallBelow, &[top], &[]);
    }
}
