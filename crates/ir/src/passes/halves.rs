//! Drops a block parameter that is always the upper half of another.
//!
//! Code that carries a word around a loop as two 16-bit values would otherwise take two registers for it, and pack them
//! again in every round.

use rustc_hash::FxHashMap;

use crate::analysis::Cfg;
use crate::substitution::Substitution;
use crate::{Definition, Edge, Function, Op, Type, Value};

const UPPER: Op = Op::Shr { signed: false };

/// The word whose upper half this is.
fn whole_of(function: &Function, value: Value) -> Option<Value> {
    let (UPPER, &[word, amount]) = function.producer(value)? else { return None };
    (function.ty(word) == Type::B32 && function.constant(amount) == Some(16)).then_some(word)
}

fn is_upper_half(function: &Function, half: Value, word: Value) -> bool {
    match (function.definition(half), function.constant(word)) {
        (Definition::Undefined, _) => true,
        (Definition::Constant(half), Some(word)) => half == word >> 16,
        _ => whole_of(function, half) == Some(word),
    }
}

pub(crate) fn rejoin_halves(function: &mut Function) -> bool {
    let passes_half = |edge: &Edge| edge.arguments.iter().any(|&value| whole_of(function, value).is_some());
    if !function.blocks.values().flat_map(|block| block.terminator.edges()).any(passes_half) {
        return false;
    }
    let (cfg, mut substitution) = (Cfg::new(function), Substitution::default());
    let incoming = cfg.incoming_edges(function);
    for &block in cfg.reverse_postorder() {
        let edges: Vec<_> = incoming.get(block.as_u32()).iter().map(|&edge| &function.edge(edge).arguments).collect();
        let Some(sample) =
            edges.iter().find(|arguments| arguments.iter().any(|&value| whole_of(function, value).is_some()))
        else {
            continue;
        };
        let positions: FxHashMap<_, _> = sample.iter().copied().zip(0..).collect();
        let pairs = sample
            .iter()
            .zip(0..)
            .filter_map(|(&value, half)| Some((half, *positions.get(&whole_of(function, value)?)?)));
        let holds = |&(half, word): &(usize, usize)| {
            edges.iter().all(|passed| is_upper_half(function, passed[half], passed[word]))
        };
        // A half of a half would need its instructions in order, and is too rare to care.
        let pairs: Vec<_> =
            pairs.filter(|&(_, word)| whole_of(function, sample[word]).is_none()).filter(holds).collect();
        let mut insts = Vec::new();
        for (half, word) in pairs {
            let (amount, data) = (function.add_constant(Type::B32, 16), &function.blocks[block]);
            let (half, word, location) = (data.parameters[half], data.parameters[word], data.location);
            let inst = function.add_inst(UPPER, &[word, amount], &[Type::B32], location);
            substitution.replace(half, function.result(inst));
            insts.push(inst);
        }
        function.blocks[block].insts.splice(..0, insts);
    }
    substitution.apply(function)
}
