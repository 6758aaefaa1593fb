//! What a cubin says, free of its ELF layout.
//!
//! Every offset in a [`Function`] counts bytes from the start of that function's code.

use crate::{Arch, Relocation};

/// One module of machine code.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cubin {
    pub arch: Arch,
    /// The `.target` of the PTX that this was compiled from, such as 90. CUDA reports it as `ptxVersion`.
    pub ptx_target: u32,
    /// The module is input for the linker (`ptxas -c`), and cannot be loaded yet.
    pub relocatable: bool,
    pub functions: Vec<Function>,
    pub variables: Vec<Variable>,
    /// Symbols that the linker or the driver supplies, such as `vprintf`.
    pub undefined: Vec<Undefined>,
    /// Banks that every function sees. Bank 4 is a table of addresses, all filled in by relocations. The bank of
    /// `__constant__` variables is not listed here: it is made of the variables in [`Space::Constant`].
    pub constant_banks: Vec<ConstantBank>,
    /// The paths that [`Line::file`] indexes.
    pub source_files: Vec<String>,
}

/// The bank that holds the variables of [`Space::Constant`].
pub const VARIABLE_BANK: u8 = 3;
/// The bank that holds a function's own constants and jump tables.
pub const FUNCTION_BANK: u8 = 2;

impl Cubin {
    /// The functions that the host can launch.
    pub fn kernels(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.is_kernel)
    }

    pub fn symbol_name(&self, symbol: Symbol) -> &str {
        match symbol {
            Symbol::Function(index) => &self.functions[index].name,
            Symbol::Variable(index) => &self.variables[index].name,
            Symbol::Undefined(index) => &self.undefined[index].name,
        }
    }

    /// Each function or variable that takes a function's address, with that function.
    pub(crate) fn function_references(&self) -> Vec<(Symbol, Symbol)> {
        let in_code =
            self.functions.iter().enumerate().map(|(index, function)| (Symbol::Function(index), &function.relocations));
        let in_data =
            self.variables.iter().enumerate().map(|(index, variable)| (Symbol::Variable(index), &variable.relocations));
        let mut references = Vec::new();
        for (taker, relocations) in in_code.chain(in_data) {
            for relocation in relocations {
                let is_function = match relocation.symbol {
                    Symbol::Function(_) => true,
                    Symbol::Variable(_) => false,
                    Symbol::Undefined(index) => self.undefined[index].space.is_none(),
                };
                // An address inside a function is where a call returns to.
                if is_function
                    && relocation.addend == 0
                    && !relocation.kind.is_call()
                    && !relocation.is_in_function_bank()
                {
                    references.push((taker, relocation.symbol));
                }
            }
        }
        references.sort_unstable();
        references.dedup();
        references
    }
}

/// An index into one of a [`Cubin`]'s lists. Reading only gives indices that are in range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Symbol {
    Function(usize),
    Variable(usize),
    Undefined(usize),
}

/// Whether other modules see a symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    Local,
    #[default]
    Global,
    /// Gives way to a global definition, or to an earlier weak one.
    Weak,
    /// A zeroed variable that gives way to any other definition, or to a larger common one.
    Common,
}

/// One piece of code that is placed as a whole: a kernel, or a separately compiled device function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    pub linkage: Linkage,
    pub is_kernel: bool,
    /// The instructions, with the padding that follows the last one.
    pub code: Vec<u8>,
    pub relocations: Vec<Relocation>,
    /// Registers per thread.
    pub registers: u32,
    /// The most registers that the compiler was allowed (`-maxrregcount`, `.maxnreg`).
    pub register_limit: Option<u32>,
    /// Bytes of stack that this function itself uses.
    pub frame_size: u32,
    /// Bytes of stack that a thread needs, callees included. Recursive code understates it.
    pub stack_size: u32,
    /// Bytes of static shared memory, without [`Arch::reserved_shared`]. Dynamic shared memory follows at once, so
    /// this is rounded up to its alignment where the kernel uses any.
    pub shared_size: u32,
    /// The alignment of shared memory. It is 0 if the kernel uses none, static or dynamic.
    pub shared_align: u32,
    /// One more than the highest named barrier in use.
    pub barriers: u32,
    /// A kernel's parameters in order. They start at [`Arch::parameter_base`] in constant bank 0.
    pub parameters: Vec<Parameter>,
    pub bounds: LaunchBounds,
    /// Where the `EXIT` instructions are.
    pub exits: Vec<u32>,
    /// Where the warp-synchronous instructions are. A converged `__syncwarp()` is a `NOP` that only this list shows.
    pub warp_syncs: Vec<WarpSync>,
    pub indirect_branches: Vec<IndirectBranch>,
    /// The functions that this one calls, other than its inner ones. It includes `vprintf` and its like.
    pub calls: Vec<Symbol>,
    /// It may also call any function whose address is taken. Only the linker needs to know.
    pub calls_through_pointers: bool,
    /// The calls that go to `vprintf` and its like.
    pub system_calls: Vec<u32>,
    /// Banks that only this function sees, such as bank 2 with its jump tables.
    pub constant_banks: Vec<ConstantBank>,
    /// Device functions whose code lies inside this function's.
    pub inner_functions: Vec<InnerFunction>,
    /// Source positions, sorted by offset. Each holds until the next.
    pub lines: Vec<Line>,
    /// The `.nv.info` records that no field above describes. None of them names a symbol.
    pub attributes: Vec<Attribute>,
}

impl Function {
    /// The bytes that the parameters take together.
    pub fn parameter_size(&self) -> u32 {
        self.parameters.iter().map(|parameter| parameter.offset + parameter.size).max().unwrap_or(0)
    }

    /// The source position of the instruction at `offset`.
    pub fn line_at(&self, offset: u32) -> Option<&Line> {
        self.lines[..self.lines.partition_point(|line| line.offset <= offset)].last()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parameter {
    /// Bytes from the first parameter.
    pub offset: u32,
    pub size: u32,
}

/// What a kernel demands of its launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaunchBounds {
    /// `.maxntid`: a block may have at most the product of these.
    pub max_threads: Option<[u32; 3]>,
    /// `.reqntid`: the only block shape allowed.
    pub required_threads: Option<[u32; 3]>,
    /// `.reqnctapercluster`: the only cluster shape allowed.
    pub cluster_blocks: Option<[u32; 3]>,
    /// `.maxclusterrank`: the most blocks in a cluster.
    pub max_cluster_blocks: Option<u32>,
    /// `.explicitcluster`: a launch must give a cluster shape.
    pub explicit_cluster: bool,
}

/// A shuffle, vote or warp barrier, whose member mask is not part of the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WarpSync {
    pub offset: u32,
    /// The register that holds the mask, or `None` for a mask known when compiling.
    pub mask_register: Option<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndirectBranch {
    pub offset: u32,
    pub targets: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InnerFunction {
    /// ptxas calls the copy of `f` inside kernel `k` `$k$f`.
    pub name: String,
    pub offset: u32,
    pub size: u32,
    pub frame_size: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Line {
    pub offset: u32,
    /// An index into [`Cubin::source_files`].
    pub file: u32,
    pub line: u32,
}

/// A `.nv.info` record, kept as it was found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attribute {
    /// The `EIATTR_*` number.
    pub id: u8,
    pub value: AttributeValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AttributeValue {
    None,
    Byte(u8),
    Half(u16),
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConstantBank {
    pub bank: u8,
    pub data: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variable {
    pub name: String,
    pub linkage: Linkage,
    pub space: Space,
    pub size: u64,
    pub align: u32,
    /// The first bytes of the value. The rest, or all of it if this is empty, is zero.
    pub init: Vec<u8>,
    /// Addresses in the value. Their offsets count from the variable's start.
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Space {
    #[default]
    Global,
    /// Global memory that the host can touch too (`__managed__`).
    Managed,
    /// At this offset in [`VARIABLE_BANK`]. Linked code has the offset built in.
    Constant { offset: u32 },
    /// Only relocatable modules list shared variables. In linked ones they are part of [`Function::shared_size`].
    Shared,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Undefined {
    pub name: String,
    /// The space of a variable, or `None` for a function.
    pub space: Option<Space>,
}
