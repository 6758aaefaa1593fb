//! Proves an allocation right, sharing no logic with the allocator. Debug builds run it on every function.
//!
//! It follows which values each register and frame word is known to hold, to a fixed point over the blocks, and
//! demands that every source is in the register assigned to it, and that tuples are adjacent and aligned.

use std::collections::BTreeMap;

use crate::machine::{BlockId, Class, Function, InstId, Kind, Place, Reg, RegisterSet, operands};

/// A register of a class, or past the classes a word of the frame.
type Cell = (usize, u32);
type Contents = BTreeMap<Cell, Vec<Reg>>;

pub fn run<O>(function: &Function<O>) {
    let mut entries: Vec<Option<Contents>> = vec![None; function.blocks.len()];
    entries[0] = Some(Contents::new());
    let mut stale: std::collections::BTreeSet<BlockId> = [0].into();
    while let Some(id) = stale.pop_first() {
        let block = &function.blocks[id];
        let mut contents = entries[id].clone().expect("a predecessor has been seen");
        block.insts.iter().for_each(|&inst| step(function, inst, &mut contents));
        for &next in &block.successors {
            let arriving = pass(&contents, &function.blocks[next].parameters, &block.arguments);
            if meet(&mut entries[next], arriving, function) {
                stale.insert(next);
            }
        }
    }
}

fn step<O>(function: &Function<O>, id: InstId, contents: &mut Contents) {
    let inst = function.inst(id);
    match inst.kind {
        Kind::Move { class, to, from } => {
            let cell = |place| match place {
                Place::Register(register) => (class as usize, register.into()),
                Place::Slot(slot) => (Class::COUNT, function.spill_words[slot as usize]),
                _ => (Class::General as usize, function.refs[inst.refs().start].physical.into()),
            };
            let mut values = match from {
                Place::Recomputed(origin, result) => vec![function.results(origin)[result as usize].reg],
                _ => contents.get(&cell(from)).cloned().unwrap_or_default(),
            };
            values.extend(function.definitions(id));
            contents.insert(cell(to), values);
        }
        Kind::Swap { class, a, b } => {
            let [a, b] = [a, b].map(|register| (class as usize, u32::from(register)));
            let [from_a, from_b] = [a, b].map(|cell| contents.remove(&cell).unwrap_or_default());
            contents.extend([(a, from_b), (b, from_a)]);
        }
        _ => execute(function, id, contents),
    }
}

fn execute<O>(function: &Function<O>, id: InstId, contents: &mut Contents) {
    let inst = function.inst(id);
    for words in
        operands(&function.refs, inst.refs()).map(|words| &function.refs[words]).filter(|words| words.len() > 1)
    {
        let base = words[0].physical;
        assert!(base >= inst.traits.floor || !words[0].reg.is(Class::General), "instruction {id} has a tuple too low");
        assert!(RegisterSet::ALL.holds_tuple(base.into(), words.len()), "instruction {id} has a misaligned tuple");
        assert!(words.iter().zip(base..).all(|(word, at)| word.physical == at), "instruction {id} has a broken tuple");
    }
    for source in function.refs[inst.sources()].iter().filter(|source| source.reg.is_defined()) {
        let held = contents.get(&(source.reg.class() as usize, source.physical.into()));
        assert!(held.is_some_and(|held| held.contains(&source.reg)), "instruction {id} misses {source:?}: {held:?}");
        let tied_to = |result: &&crate::machine::Ref| result.slot == source.slot && result.physical == source.physical;
        assert!(
            !source.tied || function.results(id).iter().any(|result| tied_to(&result)),
            "instruction {id} is untied"
        );
    }
    if inst.traits.clobbers != 0 {
        let clobbered = function.clobbers[inst.traits.clobbers as usize].registers;
        contents.retain(|&(class, register), _| clobbered.get(class).is_none_or(|set| !set.contains(register as u8)));
    }
    for result in function.results(id).iter().filter(|result| result.reg.is_defined()) {
        contents.insert((result.reg.class() as usize, result.physical.into()), vec![result.reg]);
    }
}

/// What an edge leaves in each cell, and the parameters that it leaves undefined, which any cell may be said to hold.
fn pass(contents: &Contents, parameters: &[Reg], arguments: &[Reg]) -> (Contents, Vec<Reg>) {
    let mut becomes: BTreeMap<Reg, Vec<Reg>> = BTreeMap::new();
    for (&parameter, &argument) in parameters.iter().zip(arguments) {
        becomes.entry(argument).or_default().push(parameter);
    }
    let rename = |values: &Vec<Reg>| {
        let kept = values.iter().filter(|value| !parameters.contains(value));
        kept.chain(values.iter().filter_map(|value| becomes.get(value)).flatten()).copied().collect()
    };
    let renamed = contents.iter().map(|(&cell, values)| (cell, rename(values))).collect();
    (renamed, becomes.remove(&Reg::UNDEFINED).unwrap_or_default())
}

/// Keeps what both an edge and the earlier ones agree on. Gives whether the entry changed.
fn meet<O>(entry: &mut Option<Contents>, edge: (Contents, Vec<Reg>), function: &Function<O>) -> bool {
    let (mut arriving, undefined) = edge;
    let words = function.spill_words.iter().max().map_or(0, |last| last + 1);
    for parameter in undefined {
        let cells = (0..255).map(|register| (parameter.class() as usize, register));
        for cell in cells.chain((0..words).map(|word| (Class::COUNT, word))) {
            arriving.entry(cell).or_default().push(parameter);
        }
    }
    let Some(known) = entry else {
        *entry = Some(arriving);
        return true;
    };
    let mut changed = false;
    for (cell, values) in known {
        let count = values.len();
        values.retain(|value| arriving.get(cell).is_some_and(|held| held.contains(value)));
        changed |= values.len() != count;
    }
    changed
}
