//! A module: its functions, variables and source files.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::{PrimaryMap, entity_impl};

use crate::{Function, Space, Type};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionId(u32);
entity_impl!(FunctionId, "function");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VariableId(u32);
entity_impl!(VariableId, "variable");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Function(FunctionId),
    Variable(VariableId),
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The PTX version, as major and minor.
    pub version: (u32, u32),
    pub target: Target,
    pub functions: PrimaryMap<FunctionId, Declaration>,
    /// Those declared inside functions too, but for local ones, which are stack slots.
    pub variables: PrimaryMap<VariableId, Variable>,
    /// The variables that keep their initial values, so that loads from them can be folded.
    pub immutable: BTreeSet<VariableId>,
    /// Source paths, by the number that locations use.
    pub files: BTreeMap<u16, String>,
}

impl Module {
    /// The kernels that have a body, in order.
    pub fn kernels(&self) -> impl Iterator<Item = (FunctionId, &Declaration)> {
        self.functions.iter().filter(|(_, function)| function.is_kernel && function.body.is_some())
    }
}

/// What `.target` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Target {
    /// 90 for `sm_90` and `sm_90a`.
    pub sm: u32,
    /// It has a suffix, as `sm_90a` does.
    pub specific: bool,
    pub debug: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    #[default]
    Internal,
    Visible,
    Weak,
    Common,
    /// Defined elsewhere. An extern shared variable is the dynamic shared memory.
    Extern,
}

/// A kernel or a device function.
#[derive(Clone, Debug, Default)]
pub struct Declaration {
    pub name: String,
    pub is_kernel: bool,
    pub linkage: Linkage,
    /// The parameters as declared. A kernel reads them with `Op::Parameter`.
    pub parameters: Vec<Parameter>,
    /// What a call passes and gets back; empty for a kernel.
    pub signature: Signature,
    pub attributes: Attributes,
    /// `None` if it is only declared, or was dropped because nothing uses it.
    pub body: Option<Function>,
}

impl Declaration {
    /// The size of the parameters, with the padding between them.
    pub fn parameter_bytes(&self) -> u32 {
        self.parameters.last().map_or(0, |last| last.offset + last.size)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    pub offset: u32,
    pub size: u32,
    pub alignment: u32,
}

/// A scalar is one value. An aggregate is its 32-bit words in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    pub arguments: Vec<Type>,
    pub results: Vec<Type>,
}

/// Whether calls to a function are replaced by its code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Inlining {
    #[default]
    BySize,
    Always,
    Never,
}

/// The directives between a function's parameters and its body, and what else is known of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// `.maxntid`
    pub max_threads: Option<[u32; 3]>,
    /// `.reqntid`
    pub required_threads: Option<[u32; 3]>,
    /// `.maxnreg`
    pub max_registers: Option<u32>,
    /// `.minnctapersm`
    pub min_blocks: Option<u32>,
    /// `.reqnctapercluster`
    pub cluster_size: Option<[u32; 3]>,
    /// `.maxclusterrank`
    pub max_cluster_rank: Option<u32>,
    /// `.explicitcluster`
    pub explicit_cluster: bool,
    pub inlining: Inlining,
    /// It is launched with too few warps to hide the latency of memory, so its loops should do that themselves.
    pub has_few_warps: bool,
    /// The driver supplies it, so it reaches none of the module's variables by name.
    pub is_system_call: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Unique in the module.
    pub name: String,
    /// Global, shared or const; or local, for one that each thread has a copy of. The optimiser removes those.
    pub space: Space,
    pub linkage: Linkage,
    /// Zero for an array of unknown length.
    pub size: u64,
    pub alignment: u32,
    pub managed: bool,
    /// Its first bytes; the rest are zero. Empty if it has no initialiser.
    pub initialiser: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

/// An address in a variable's initialiser.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    /// How many bytes are written: 8, 4 or 1.
    pub size: u8,
    /// The byte of the address that comes first; not zero only when `size` is 1.
    pub first_byte: u8,
    pub symbol: Symbol,
    pub addend: i64,
    /// The generic address, and not the one in the symbol's own space.
    pub generic: bool,
}
