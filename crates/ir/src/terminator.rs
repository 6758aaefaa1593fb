//! How a block ends.

use smallvec::SmallVec;

use crate::{Block, Value};

/// A short list of values.
pub type Values = SmallVec<[Value; 4]>;

/// A transfer of control, with the values that the target's parameters take, all at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub target: Block,
    pub arguments: Values,
}

impl Edge {
    pub fn new(target: Block, arguments: &[Value]) -> Self {
        Self { target, arguments: Values::from_slice(arguments) }
    }
}

impl From<Block> for Edge {
    fn from(target: Block) -> Self {
        Self { target, arguments: Values::new() }
    }
}

/// Several edges of one terminator may have the same target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Terminator {
    Jump(Edge),
    /// Takes `edges[0]` if the condition holds, else `edges[1]`. `uniform` promises that the threads which run it
    /// together agree (`bra.uni`).
    Branch {
        condition: Value,
        edges: [Edge; 2],
        uniform: bool,
    },
    /// Only in device functions.
    Return(Values),
    /// Ends the thread.
    Exit,
    /// Fails the launch. A new block ends so.
    #[default]
    Trap,
}

impl Terminator {
    #[inline]
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Branch { edges, .. } => edges,
            Self::Return(_) | Self::Exit | Self::Trap => &[],
        }
    }

    #[inline]
    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_mut(edge),
            Self::Branch { edges, .. } => edges,
            Self::Return(_) | Self::Exit | Self::Trap => &mut [],
        }
    }

    /// The values that it reads itself, without the edges' arguments.
    #[inline]
    pub fn operands(&self) -> &[Value] {
        match self {
            Self::Branch { condition: value, .. } => std::slice::from_ref(value),
            Self::Return(values) => values,
            Self::Jump(_) | Self::Exit | Self::Trap => &[],
        }
    }

    /// Its operands, then the edges' arguments.
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        self.operands().iter().chain(self.edges().iter().flat_map(|edge| &edge.arguments)).copied()
    }

    /// Replaces each of [`Self::uses`].
    pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        match self {
            Self::Branch { condition: value, .. } => *value = map(*value),
            Self::Return(values) => values.iter_mut().for_each(|value| *value = map(*value)),
            Self::Jump(_) | Self::Exit | Self::Trap => {}
        }
        for edge in self.edges_mut() {
            edge.arguments.iter_mut().for_each(|value| *value = map(*value));
        }
    }
}
