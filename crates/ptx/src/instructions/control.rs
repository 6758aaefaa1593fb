//! Branches, calls and returns.

use ir::{Edge, Function, IntCompare, Op, Symbol, Terminator, Type, Value, Values};
use smallvec::SmallVec;

use crate::body::{Lowering, Meaning};
use crate::constant::Constant;
use crate::error::{Result, fail};
use crate::header::{Formal, Header};
use crate::types::Ty;

/// A table may be used many times, and each use is expanded.
const MAX_BRANCH_EDGES: usize = 1 << 22;

/// Stands for a label until the function ends.
fn pending() -> Edge {
    Function::ENTRY.into()
}

pub(super) fn bra(l: &mut Lowering, guard: Option<Value>) -> Result<()> {
    let uniform = l.mnemonic.flag("uni");
    l.next_operand()?;
    l.labels.read_target(&mut l.cursor, l.b.block)?;
    let next = l.b.function.add_block();
    l.b.terminate(match guard {
        Some(condition) => Terminator::Branch { condition, edges: [pending(), next.into()], uniform },
        None => Terminator::Jump(pending()),
    });
    l.b.block = next;
    Ok(())
}

/// `brx.idx`, as a binary search.
pub(super) fn brx(l: &mut Lowering) -> Result<()> {
    l.mnemonic.required(&[("idx", ())])?;
    let (uniform, index) = (l.mnemonic.flag("uni"), l.source(Ty::U32)?);
    l.next_operand()?;
    let (at, name) = (l.cursor.offset, l.cursor.name()?);
    let Some(Meaning::BranchTargets(table)) = l.lookup(name) else { fail!(at, "`{name}` is no `.branchtargets` list") };
    if l.labels.edge_count() + l.labels.table_length(table) > MAX_BRANCH_EDGES {
        fail!(at, "this function has more branch targets than the limit of {MAX_BRANCH_EDGES}");
    }
    let mut ranges = vec![(l.b.block, 0, l.labels.table_length(table))];
    while let Some((block, start, end)) = ranges.pop() {
        l.b.block = block;
        if end - start == 1 {
            l.labels.use_entry(table, start, block);
            l.b.terminate(Terminator::Jump(pending()));
            continue;
        }
        let (middle, lower, upper) = (start.midpoint(end), l.b.function.add_block(), l.b.function.add_block());
        let condition = l.b.compare(IntCompare::Lt, false, index, middle as u64);
        l.b.terminate(Terminator::Branch { condition, edges: [lower.into(), upper.into()], uniform });
        ranges.extend([(upper, middle, end), (lower, start, middle)]);
    }
    l.start_block();
    Ok(())
}

pub(super) fn ret(l: &mut Lowering) -> Result<()> {
    l.mnemonic.flag("uni");
    l.leave_function();
    l.start_block();
    Ok(())
}

pub(super) fn stop(l: &mut Lowering, terminator: Terminator) -> Result<()> {
    l.b.terminate(terminator);
    l.start_block();
    Ok(())
}

/// It counts an event for a profiler, which programs cannot observe.
pub(super) fn pmevent(l: &mut Lowering) -> Result<()> {
    let limit = if l.mnemonic.flag("mask") { 0xffff } else { 15 };
    l.immediate(limit).map(drop)
}

/// An argument or a result of a call, read before the callee's signature may be known.
enum Actual {
    Variable(Meaning),
    Constant(Constant),
}

type Actuals = SmallVec<[(usize, Actual); 8]>;

fn actuals(l: &mut Lowering) -> Result<Actuals> {
    let mut actuals = Actuals::new();
    l.cursor.expect(b'(')?;
    while !l.cursor.eat(b')') {
        if !actuals.is_empty() {
            l.cursor.expect(b',')?;
        }
        let at = l.cursor.offset;
        let actual =
            if l.cursor.at_name() { Actual::Variable(l.declared()?.1) } else { Actual::Constant(l.cursor.constant()?) };
        actuals.push((at, actual));
    }
    Ok(actuals)
}

pub(super) fn call(l: &mut Lowering) -> Result<()> {
    l.mnemonic.flag("uni");
    l.next_operand()?;
    let mut results = Actuals::new();
    if l.cursor.peek() == b'(' {
        results = actuals(l)?;
        l.next_operand()?;
    }
    let (at, (name, callee)) = (l.cursor.offset, l.declared()?);
    let mut after = l.cursor;
    let mut arguments = Actuals::new();
    if after.eat(b',') && after.peek() == b'(' {
        l.cursor = after;
        arguments = actuals(l)?;
    }
    let (globals, mut operands, prototype) = (l.globals, Values::new(), &mut Header::default());
    let (op, header) = match callee {
        Meaning::Symbol(Symbol::Function(id)) if !globals.module.functions[id].is_kernel => {
            (Op::Call(id), &globals.headers[id])
        }
        Meaning::Registers(pointer) if pointer.ty.holder() == Type::B64 => {
            operands.push(l.read(pointer.first));
            *prototype = read_prototype(l)?;
            (Op::CallIndirect, &*prototype)
        }
        _ => fail!(at, "`{name}` is neither a device function nor a 64-bit register"),
    };
    if arguments.len() != header.parameters.len() || results.len() != header.results.len() {
        let (arguments, results) = (header.parameters.len(), header.results.len());
        fail!(at, "`{name}` takes {arguments} arguments and gives {results} results");
    }
    for ((at, actual), formal) in arguments.into_iter().zip(&header.parameters) {
        match actual {
            Actual::Variable(meaning) if l.can_pass(meaning, formal) => l.gather(meaning, formal, &mut operands),
            Actual::Constant(constant) if formal.is_scalar() => {
                let ty = formal.declarator.element.ty;
                operands.push(l.b.constant(ty.holder(), constant.encode(ty, at)?));
            }
            _ => return mismatch(at, formal),
        }
    }
    let types: SmallVec<[Type; 8]> = header.results.iter().flat_map(Formal::types).collect();
    super::stack::before_call(l);
    let inst = l.b.inst(op, &operands, &types);
    let values = Values::from_slice(l.b.function.results(inst));
    let mut rest = &values[..];
    for ((at, actual), formal) in results.into_iter().zip(&header.results) {
        let (own, later) = rest.split_at(formal.types().len());
        match actual {
            Actual::Variable(Meaning::KernelParameter { .. }) | Actual::Constant(_) => return mismatch(at, formal),
            Actual::Variable(meaning) if l.can_pass(meaning, formal) => l.scatter(meaning, formal, own),
            Actual::Variable(_) => return mismatch(at, formal),
        }
        rest = later;
    }
    Ok(())
}

fn mismatch(at: usize, formal: &Formal) -> Result<()> {
    fail!(at, "this does not match the callee's `{}`", formal.declarator.name)
}

/// Reads the last operand of an indirect call: a prototype, a list of targets, or a table of functions.
fn read_prototype<'a>(l: &mut Lowering<'a, '_>) -> Result<Header<'a>> {
    l.next_operand()?;
    let (at, (name, meaning)) = (l.cursor.offset, l.declared()?);
    let table = match meaning {
        Meaning::Prototype(index) => return Ok(l.prototypes[index].clone()),
        Meaning::Symbol(Symbol::Variable(id)) => l.globals.module.variables.get(id),
        _ => None,
    };
    match table.and_then(|table| table.relocations.first()).map(|entry| entry.symbol) {
        Some(Symbol::Function(id)) => Ok(l.globals.headers[id].clone()),
        _ => fail!(at, "`{name}` is no prototype or list of functions"),
    }
}
