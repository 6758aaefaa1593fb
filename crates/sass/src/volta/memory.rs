//! Loads, stores, atomics and cache control.

use super::operands::*;
use super::row;
use crate::form::{Builder, Code, Field, Row, Style};
use crate::{Op::*, *};

pub const ROWS: &[Row] = &[
    row(LoadGlobal, 0x381, load_global),
    row(LoadGlobalIf, 0x381, |f| {
        load_global(f.since(Arch::SM75))
            .operand("valid", Field { code: Code::Complement, ..tested(predicate(64), 64) });
        f.require(|load| load.operands[4] != Operand::PT)
    }),
    row(LoadGeneric, 0x980, |f| {
        let addressing = Addressing::fork(f.name("LD"), Layout { plain_offset_at: 32, ..LOAD });
        addressing.describe(order(size(prefetch(wide_eviction(f), 68)), Access::Load).d())
    }),
    row(StoreGlobal, 0x386, |f| {
        let addressing = Addressing::fork(f.name("STG"), STORE);
        addressing.describe(order(size(wide_eviction(f)), Access::Store).idle_reuse()).operand("data", gpr(32))
    }),
    row(StoreGeneric, 0x385, |f| {
        let addressing = Addressing::fork(f.name("ST"), Layout { plain_offset_at: 32, ..STORE });
        let data = gpr(if addressing.mode == Mode::Plain { 64 } else { 32 });
        addressing.describe(order(size(wide_eviction(f)), Access::Store)).operand("data", data)
    }),
    row(LoadShared, 0x984, |f| {
        f.when(f.arch < Arch::SM80, |f| f.flag(76, "U", Flag::SameAddressHint)).name("LDS");
        shared_address(size(f).d(), 32)
    }),
    row(StoreShared, 0x388, |f| shared_address(size(f.name("STS")), 64).operand("data", gpr(32))),
    row(LoadLocal, 0x983, |f| short_address(size(eviction(f.name("LDL"))).d(), 32)),
    row(StoreLocal, 0x387, |f| short_address(size(eviction(f.name("STL"))), 64).operand("data", gpr(32))),
    row(LoadConstant, 0xb82, |f| {
        f.name("LDC").choice(73..76, &SIZES[..6]).d().indexed_constant(field(OperandKind::Constant, 38..54), gpr(24))
    }),
    row(LoadConstant, 0xab9, |f| {
        f.name("ULDC")
            .uniform_datapath()
            .choice(73..76, &SIZES[..6])
            .d()
            .operand("constant", field(OperandKind::Constant, 38..54))
    }),
    row(LoadConstant, 0xabb, |f| {
        f.name("ULDC").uniform_datapath().set(UNIFORM_BIT).redundant("index").choice(73..76, &SIZES[..6]).d();
        f.indexed_constant(field(OperandKind::Constant, 38..54), uniform_gpr(24))
    }),
    row(AtomicGlobal, 0x3a8, |f| atomic(f.name("ATOMG"), false)),
    row(AtomicGlobal, 0x3a3, |f| atomic(f.name("ATOMG"), true)),
    row(AtomicGlobal, 0x3a9, |f| compare_and_swap(f.name("ATOMG").text(".E.CAS").implies(AtomicOp::CompareSwap))),
    row(AtomicGeneric, 0x38a, |f| atomic(f.name("ATOM"), false)),
    row(AtomicGeneric, 0x3a2, |f| atomic(f.name("ATOM"), true)),
    row(AtomicGeneric, 0x38b, |f| compare_and_swap(f.name("ATOM").text(".E").choice(87..89, COMPARING_OPS))),
    row(ReduceGlobal, 0x98e, |f| reduce(f, false)),
    row(ReduceGlobal, 0x9a6, |f| reduce(f, true)),
    row(AtomicShared, 0x38c, |f| {
        shared_type(f.name("ATOMS").choice(87..91, ATOMIC_OPS));
        let uniform = optional_uniform(f, 64);
        scaled_address(f.when(uniform.is_none(), unused_swap).d(), uniform).operand("data", gpr(32))
    }),
    row(AtomicShared, 0x38d, |f| {
        shared_type(f.name("ATOMS").choice(87..89, COMPARING_OPS)).d();
        scaled_address(f, None).operand("data", gpr(32)).operand("swap", gpr(64))
    }),
    row(AtomicShared, 0xf8c, |f| {
        f.since(Arch::SM80).name("ATOMS").set(UNIFORM_BIT);
        if f.maybe() {
            f.before(Arch::SM90).text(".ARRIVE.64").fix(87..91, 9).set(74).implies((AtomicOp::Arrive, AtomicType::U64));
        } else {
            f.fix(87..91, if f.arch >= Arch::SM90 { 11 } else { 10 }).text(".POPC.INC.32").implies(AtomicOp::Count);
        }
        scaled_address(f.d(), Some(uniform_gpr(64)))
    }),
    row(QuerySpace, 0x3aa, |f| {
        use Space::*;
        let spaces = [(0, "G", Global), (1, "L", Local), (2, "S", Shared), (3, "D", ClusterShared)];
        let addressing = Addressing::fork(f.name("QSPC"), LOAD);
        f.only_if(addressing.mode != Mode::Descriptor).text(".E");
        f.choice(73..75, &spaces[..3 + usize::from(f.arch >= Arch::SM90)]);
        addressing.describe(f.p().d())
    }),
    row(CopyAsync, 0xfae, copy_async),
    row(CommitCopies, 0x9af, |f| f.since(Arch::SM80).name("LDGDEPBAR")),
    row(LoadMatrix, 0x83b, |f| short_address(matrices(f.since(Arch::SM75).name("LDSM")).d(), 32)),
    row(StoreMatrix, 0x844, |f| short_address(matrices(f.since(Arch::SM90).name("STSM")), 64).operand("data", gpr(32))),
    row(TransposeMatrix, 0x23a, |f| f.since(Arch::SM75).name("MOVM").text(".16.MT88").d().operand("a", gpr(24))),
    row(MemoryFence, 0x992, |f| {
        use Scope::*;
        f.name("MEMBAR").choice(
            79..81,
            &[(1, "ALL", None), (0, "SC", Some(Flag::SequentiallyConsistent)), (2, "", Some(Flag::Alternate))],
        );
        f.choice(76..79, &[(0, "CTA", Cta), (1, "SM", Sm), (2, "GPU", Gpu), (3, "SYS", System), (5, "VC", Context)])
    }),
    row(CacheControl, 0x98f, |f| {
        f.name("CCTL")
            .text(".IVALL")
            .fix(87..91, 4)
            .fix(24..32, 255)
            .implies(CacheOp::InvalidateAll)
            .counters(false, false)
    }),
    row(CacheControl, 0x98f, |f| {
        f.name("CCTL").text(".E").set(72);
        f.choice(87..91, &CACHE_OPS[..if f.arch >= Arch::SM80 { 8 } else { 5 }]).next();
        f.address("base", (Some(gpr(24)), None, signed(32..64)), |_| true, |f| f)
    }),
    row(LocalCacheControl, 0x990, |f| {
        f.name("CCTLL").choice(87..91, &CACHE_OPS[..5]).next().address(
            "base",
            (Some(gpr(24)), None, offset()),
            |_| true,
            |f| f,
        )
    }),
    row(ErrorBarrier, 0x9ab, |f| f.name("ERRBAR")),
    row(ClusterErrorBarrier, 0x5ab, |f| f.since(Arch::SM90).name("CGAERRBAR")),
];

pub const SIZES: Options<MemSize> = {
    use MemSize::*;
    &[(4, "", B32), (5, "64", B64), (0, "U8", U8), (1, "S8", S8), (2, "U16", U16), (3, "S16", S16), (6, "128", B128)]
};

pub const ATOMIC_OPS: Options<AtomicOp> = &[
    (0, "ADD", AtomicOp::Add),
    (1, "MIN", AtomicOp::Min),
    (2, "MAX", AtomicOp::Max),
    (3, "INC", AtomicOp::Increment),
    (4, "DEC", AtomicOp::Decrement),
    (5, "AND", AtomicOp::And),
    (6, "OR", AtomicOp::Or),
    (7, "XOR", AtomicOp::Xor),
    (8, "EXCH", AtomicOp::Exchange),
];

const COMPARING_OPS: Options<(AtomicOp, Option<Flag>)> = &[
    (0, "CAS", (AtomicOp::CompareSwap, None)),
    (1, "CAST", (AtomicOp::CompareStore, None)),
    (3, "CAST.SPIN", (AtomicOp::CompareStore, Some(Flag::Spin))),
];

/// Before sm_90, integers and floats share an opcode.
const ATOMIC_TYPES: Options<AtomicType> = &[
    (0, "", AtomicType::U32),
    (1, "S32", AtomicType::S32),
    (2, "64", AtomicType::U64),
    (5, "S64", AtomicType::S64),
    (3, "F32.FTZ.RN", AtomicType::F32),
    (4, "F16x2.RN", AtomicType::F16x2),
    (6, "F64.RN", AtomicType::F64),
];

pub const HOPPER_INTEGER_TYPES: Options<AtomicType> = {
    use AtomicType::*;
    &[(0, "", U32), (1, "S32", S32), (2, "64", U64), (3, "S64", S64), (4, "128", B128)]
};

const HOPPER_FLOAT_TYPES: Options<AtomicType> = &[
    (9, "F32.FTZ.RN", AtomicType::F32),
    (15, "F64.RN", AtomicType::F64),
    (0, "F16x2.RN", AtomicType::F16x2),
    (1, "F16x4.RN", AtomicType::F16x4),
    (2, "F16x8.RN", AtomicType::F16x8),
    (3, "BF16x2.RN", AtomicType::Bf16x2),
    (4, "BF16x4.RN", AtomicType::Bf16x4),
    (5, "BF16x8.RN", AtomicType::Bf16x8),
    (10, "F32x2.FTZ.RN", AtomicType::F32x2),
    (11, "F32x4.FTZ.RN", AtomicType::F32x4),
];

const CACHE_OPS: Options<CacheOp> = &[
    (0, "PF1", CacheOp::PrefetchL1),
    (1, "PF2", CacheOp::PrefetchL2),
    (2, "WB", CacheOp::WriteBack),
    (3, "IV", CacheOp::Invalidate),
    (5, "RS", CacheOp::Reset),
    (9, "PML2", CacheOp::PromoteL2),
    (10, "DML2", CacheOp::DemoteL2),
    (11, "RML2", CacheOp::ResetL2),
];

pub fn size(f: &mut Builder) -> &mut Builder {
    f.choice(73..76, SIZES)
}

pub fn eviction(f: &mut Builder) -> &mut Builder {
    use Eviction::*;
    let options = [
        (1, "", Normal),
        (0, "EF", First),
        (2, "EL", Last),
        (3, "LU", LastUse),
        (4, "EU", Unchanged),
        (5, "NA", NoAllocate),
    ];
    f.choice(84..87, &options)
}

/// `.E`, for 64-bit addresses, and the eviction priority.
fn wide_eviction(f: &mut Builder) -> &mut Builder {
    eviction(f.text(".E"))
}

fn prefetch(f: &mut Builder, at: u8) -> &mut Builder {
    use Prefetch::*;
    let options = [(0, "", None), (1, "LTC64B", B64), (2, "LTC128B", B128), (3, "LTC256B", B256)];
    f.added_in(Arch::SM75, |f| f.choice(at..at + 2, &options[..3 + usize::from(f.arch >= Arch::SM80)]))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Load,
    Store,
    Atomic,
}

pub fn order(f: &mut Builder, access: Access) -> &mut Builder {
    use {Order::*, Scope::*};
    // A weak access has no scope, but before sm_80 it is written with the system's.
    let options: &[_] = if f.arch >= Arch::SM80 {
        &[
            (0, "", (Weak, Cta)),
            (5, "STRONG.SM", (Strong, Sm)),
            (5, "STRONG.SM", (Strong, Cta)),
            (7, "STRONG.GPU", (Strong, Gpu)),
            (10, "STRONG.SYS", (Strong, System)),
            (8, "MMIO.GPU", (Mmio, Gpu)),
            (12, "MMIO.SYS", (Mmio, System)),
            (4, "CONSTANT", (Constant, Cta)),
        ]
    } else {
        &[
            (7, "SYS", (Weak, Cta)),
            (6, "GPU", (Weak, Gpu)),
            (8, "STRONG.CTA", (Strong, Cta)),
            (9, "STRONG.SM", (Strong, Sm)),
            (10, "STRONG.GPU", (Strong, Gpu)),
            (11, "STRONG.SYS", (Strong, System)),
            (15, "MMIO.SYS", (Mmio, System)),
            (3, "CONSTANT.SYS", (Constant, Cta)),
            (2, "CONSTANT.GPU", (Constant, Gpu)),
        ]
    };
    let allowed = |order| match order {
        Constant => access == Access::Load,
        Mmio => access != Access::Atomic || f.arch >= Arch::SM80,
        Weak | Strong => true,
    };
    let options: Vec<_> = options.iter().copied().filter(|&(_, _, (order, _))| allowed(order)).collect();
    f.choice(77..81, &options)
}

pub fn offset() -> Field {
    signed(40..64)
}

/// Where the parts of a global address lie.
#[derive(Clone, Copy)]
struct Layout {
    uniform_at: u8,
    wide_base_bit: u8,
    descriptor_bit: u8,
    plain_offset_at: u8,
}

const LOAD: Layout = Layout { uniform_at: 32, wide_base_bit: 90, descriptor_bit: 76, plain_offset_at: 40 };
const STORE: Layout = Layout { uniform_at: 64, ..LOAD };
const REDUCE: Layout = Layout { descriptor_bit: 71, ..STORE };
const ATOMIC: Layout = Layout { wide_base_bit: 70, ..REDUCE };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// `desc[UR4][R2.64]`.
    Descriptor,
    /// `[R2]`.
    Plain,
    /// `[R2.64+UR4]`.
    Wide,
    /// `[R2.U32+UR4]`.
    Narrow,
}

struct Addressing {
    mode: Mode,
    layout: Layout,
}

impl Addressing {
    fn fork(f: &mut Builder, layout: Layout) -> Addressing {
        let mode = f.fork(&[Mode::Descriptor, Mode::Plain, Mode::Wide, Mode::Narrow]);
        f.set(72).when(mode != Mode::Plain, |f| f.fix(9..12, 4));
        Addressing { mode, layout }
    }

    fn describe<'a>(&self, f: &'a mut Builder) -> &'a mut Builder {
        let offset = if self.mode == Mode::Plain { signed(self.layout.plain_offset_at..64) } else { offset() };
        self.describe_with(f, offset)
    }

    fn describe_with<'a>(&self, f: &'a mut Builder, offset: Field) -> &'a mut Builder {
        let Layout { uniform_at, wide_base_bit, descriptor_bit, .. } = self.layout;
        let (hopper, copies) = (f.arch >= Arch::SM90, f.op() == CopyAsync);
        let (base, uniform) = (gpr(24), Field { real: copies, ..uniform_gpr(uniform_at) });
        f.next().when(self.mode != Mode::Plain, |f| f.since(Arch::SM75).set(UNIFORM_BIT));
        match self.mode {
            Mode::Plain => f.address("base", (Some(base), None, offset), |_| true, |f| f),
            Mode::Wide => {
                // From sm_90 on, an address with no base register is written as a narrow one.
                let base = Some(Field { real: hopper || copies, ..base });
                f.set(wide_base_bit).redundant("uniform");
                f.address("base", (base, Some(uniform), offset), |_| true, |f| f.text(".64"))
            }
            Mode::Narrow => {
                let base = Some(Field { real: !hopper, ..base });
                f.implies(Flag::Narrow).address("base", (base, Some(uniform), offset), |_| false, |f| f.text(".U32"))
            }
            Mode::Descriptor => {
                let base = Some(Field { real: matches!(f.op(), AtomicGlobal | AtomicGeneric | CopyAsync), ..base });
                descriptor(f.set(wide_base_bit).set(descriptor_bit), uniform);
                f.address("base", (base, None, offset), |_| false, |f| f.text(".64"))
            }
        }
    }
}

/// Before sm_90, nvdisasm shows a descriptor only if a further bit is set. Exact text calls the other kind `default`.
fn descriptor(f: &mut Builder, field: Field) -> &mut Builder {
    f.since(Arch::SM80).default("uniform", Operand::descriptor(0));
    if f.arch >= Arch::SM90 || f.switch(101, "", Flag::ExplicitDescriptor) {
        f.text("desc[").bare_operand("uniform", field).text("]")
    } else {
        f.exact_only(|f| f.text("default[").bare_operand("uniform", field).text("]"))
    }
}

/// Forks on whether a 32-bit address has a uniform register, which gives the opcode another variant.
fn optional_uniform(f: &mut Builder, at: u8) -> Option<Field> {
    f.maybe().then(|| {
        f.since(Arch::SM75).set(UNIFORM_BIT).fix(9..12, 4).redundant("uniform");
        uniform_gpr(at)
    })
}

fn short_address(f: &mut Builder, uniform_at: u8) -> &mut Builder {
    let uniform = optional_uniform(f, uniform_at);
    let offset = match f.op() {
        LoadMatrix if f.arch < Arch::SM80 => {
            if uniform.is_some() {
                unsigned(40..63)
            } else {
                offset()
            }
        }
        LoadMatrix | StoreMatrix => Field { style: Style::Distance, ..offset() },
        _ => offset(),
    };
    f.next().address("base", (Some(gpr(24)), uniform, offset), |_| true, |f| f)
}

fn shared_address(f: &mut Builder, uniform_at: u8) -> &mut Builder {
    let uniform = optional_uniform(f, uniform_at);
    scaled_address(f, uniform)
}

fn scaled_address(f: &mut Builder, uniform: Option<Field>) -> &mut Builder {
    use AddressScale::*;
    let scales = [(0, "", X1), (1, "X4", X4), (2, "X8", X8), (3, "X16", X16)];
    let scales = &scales[..if f.arch >= Arch::SM75 { 4 } else { 1 }];
    f.next().address(
        "base",
        (Some(gpr(24)), uniform, offset()),
        |instruction| instruction.has(X1),
        |f| f.choice(78..80, scales),
    )
}

fn load_global(f: &mut Builder) -> &mut Builder {
    let addressing = Addressing::fork(f.name("LDG").fix(81..84, 7), LOAD);
    prefetch(wide_eviction(f), 68);
    if f.arch < Arch::SM75 && f.maybe() {
        f.fix(73..76, 7).text(".U.128").implies((MemSize::B128, Flag::SameAddressHint))
    } else {
        size(f)
    };
    addressing.describe(order(f, Access::Load).idle_reuse().d())
}

fn shared_type(f: &mut Builder) -> &mut Builder {
    f.choice(
        73..76,
        &[ATOMIC_TYPES[0], ATOMIC_TYPES[1], ATOMIC_TYPES[2], HOPPER_INTEGER_TYPES[4]]
            [..3 + usize::from(f.arch >= Arch::SM90)],
    )
}

/// The operation, type and order of a global atomic. From sm_90 on, floats have opcodes of their own.
fn atomic_modifiers<'a>(f: &'a mut Builder, float: bool, ops: &[(u64, &'static str, AtomicOp)]) -> &'a mut Builder {
    f.text(".E");
    if float {
        eviction(f.since(Arch::SM90).choice(88..90, &ops[..3])).choice(73..77, HOPPER_FLOAT_TYPES);
    } else {
        eviction(f.choice(87..if ops.len() > 8 { 91 } else { 90 }, ops));
        f.choice(73..76, if f.arch >= Arch::SM90 { &HOPPER_INTEGER_TYPES[..ops.len() - 4] } else { ATOMIC_TYPES });
    }
    order(f, Access::Atomic)
}

/// Some releases of ptxas write RZ where a compare-and-swap has its second source, and others zero.
fn unused_swap(f: &mut Builder) -> &mut Builder {
    f.when(f.arch < Arch::SM80, |f| {
        f.exact_only(|f| f.choice(64..72, &[(0, "", None), (255, "ALT", Some(Flag::FilledGap))]))
    })
}

fn atomic(f: &mut Builder, float: bool) -> &mut Builder {
    let addressing = Addressing::fork(f, ATOMIC);
    atomic_modifiers(f, float, ATOMIC_OPS).when(addressing.mode == Mode::Plain, unused_swap);
    addressing.describe(f.p().d()).operand("data", gpr(32))
}

fn reduce(f: &mut Builder, float: bool) -> &mut Builder {
    let addressing = Addressing::fork(f.name(if f.arch >= Arch::SM90 { "REDG" } else { "RED" }), REDUCE);
    addressing.describe(atomic_modifiers(f, float, &ATOMIC_OPS[..8])).operand("data", gpr(32))
}

fn compare_and_swap(f: &mut Builder) -> &mut Builder {
    order(shared_type(eviction(f.set(72))), Access::Atomic).p().d();
    let data = Field { real: f.arch < Arch::SM80, ..gpr(32) };
    Addressing { mode: Mode::Plain, layout: ATOMIC }.describe(f).operand("data", data).operand("swap", gpr(64))
}

fn matrices(f: &mut Builder) -> &mut Builder {
    use MatrixCount::*;
    f.text(".16").choice(78, &[(0, "M88", None), (1, "MT88", Some(Flag::Transpose))]);
    f.choice(72..74, &[(0, "", One), (1, "2", Two), (2, "4", Four)])
}

fn copy_async(f: &mut Builder) -> &mut Builder {
    f.since(Arch::SM80).name("LDGSTS").text(".E").choice(81, &[(1, "", None), (0, "BYPASS", Some(Flag::Bypass))]);
    prefetch(eviction(f), 71).choice(73..76, &[SIZES[0], SIZES[1], SIZES[6]]).flag(82, "ZFILL", Flag::ZeroFill);
    f.choice(77..81, &[(0, "", Order::Weak), (4, "CONSTANT", Order::Constant)]).idle_reuse();
    let mode = f.fork(&[Mode::Descriptor, Mode::Plain, Mode::Wide, Mode::Narrow]);
    // There is one field for a uniform register. If the shared address has it, a descriptor is in the next register.
    let shared_uniform = (matches!(mode, Mode::Descriptor | Mode::Plain) && f.maybe()).then(|| real(uniform_gpr(64)));
    let offset = Field { style: Style::Distance, ..signed(44..64) };
    f.next().address("shared_base", (Some(gpr(16)), shared_uniform, offset), |_| true, |f| f);
    f.when(shared_uniform.is_some(), |f| f.fix(9..12, 6));
    if mode == Mode::Plain || shared_uniform.is_some() {
        f.set(UNIFORM_BIT).set(70).next().when(shared_uniform.is_none(), |f| f.fix(64..70, 63));
        f.when(mode == Mode::Descriptor, |f| {
            descriptor(f.set(76), Field { code: Code::Successor, ..real(uniform_gpr(64)) });
            f.require(|copy| copy.operands[4].value == copy.operands[1].value + 1)
        });
        f.address("base", (Some(real(gpr(24))), None, signed(32..44)), |_| false, |f| f.text(".64"));
    } else {
        Addressing { mode, layout: Layout { descriptor_bit: 76, ..ATOMIC } }.describe_with(f, signed(32..44));
    }
    f.optional(|f| f.test("valid"))
}
