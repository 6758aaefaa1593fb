//! Loads, stores, atomics and fences.

use super::operands::*;
use super::row;
use super::texture::phases;
use crate::form::{Bits, Builder, Code, Field, Row};
use crate::{Op::*, *};

/// The size of an access to a window of 24 bits.
const SIZE: At = [48, 51, 5];
pub const SIZES: Options<MemSize> = {
    use MemSize::*;
    &[(4, "", B32), (5, "64", B64), (0, "U8", U8), (1, "S8", S8), (2, "U16", U16), (3, "S16", S16), (6, "128", B128)]
};

type Caching = (u64, &'static str, ((Order, Scope), Eviction));
const fn weak(code: u64, text: &'static str, eviction: Eviction) -> Caching {
    (code, text, ((Order::Weak, Scope::Cta), eviction))
}
const fn strong(code: u64, text: &'static str, scope: Scope) -> Caching {
    (code, text, ((Order::Strong, scope), Eviction::Normal))
}
const CACHED: Caching = weak(0, "", Eviction::Normal);
const IN_L2: Caching = strong(1, "CG", Scope::Gpu);
const STREAMING: Caching = weak(2, "CS", Eviction::First);
const INVARIANT: Caching = (2, "CI", ((Order::Constant, Scope::Cta), Eviction::Normal));
const VOLATILE: Caching = strong(3, "CV", Scope::System);
pub const STORES: &[Caching] = &[CACHED, IN_L2, STREAMING, strong(3, "WT", Scope::System)];

pub const ATOMIC_OPS: [&str; 9] = ["ADD", "MIN", "MAX", "INC", "DEC", "AND", "OR", "XOR", "EXCH"];

pub const ROWS: &[Row] = &[
    row(LoadGlobal, |f| {
        load_size(loads(wide(f.coded("LDG", [0xeed0, 0, 0]), [45; 3]), [46; 3], IN_L2), SIZE).rd();
        window(f)
    }),
    row(StoreGlobal, |f| {
        window(wide(f.coded("STG", [0xeed8, 0, 0]), [45; 3]).choice(46..48, STORES).pick(SIZE, 3, SIZES)).reg("data", D)
    }),
    // On GK110 this is a texture fetch, with the size in place of the handle.
    row(LoadGlobal, |f| {
        let (code, text, size) = f.fork(SIZES);
        f.coded("LDG", [0, 0x6001, 0]).text(".E.CT").implies(Order::Constant).choice(47..50, &[(code, text, size)]);
        f.fix(23..31, 255).fix(34..38, (1 << size.bytes().div_ceil(4)) - 1).fix(38..41, 2).set(44);
        phases(f).rd().bracketed("base")
    }),
    row(LoadGeneric, |f| {
        global_loads(wide(f.coded("LD", [0x8000, 0xc000, 0x805]), [52, 55, 58]), [56, 59, 8]);
        outside(load_size(f, [53, 56, 5]).rd().place_at(B, 32))
    }),
    row(StoreGeneric, |f| {
        wide(f.coded("ST", [0xa000, 0xe000, 0x905]), [52, 55, 58]).pick([56, 59, 8], 2, STORES);
        outside(f.pick([53, 56, 5], 3, SIZES).place_at(B, 32).reg("data", D))
    }),
    row(LoadLocal, |f| {
        loads(f.coded("LDL", [0xef40, 0x7a02, 0xc05]), [44, 47, 8], weak(1, "LU", Eviction::LastUse));
        window(f.pick(SIZE, 3, SIZES).rd())
    }),
    row(StoreLocal, |f| {
        window(f.coded("STL", [0xef50, 0x7a82, 0xc85]).pick([44, 47, 8], 2, STORES).pick(SIZE, 3, SIZES)).reg("data", D)
    }),
    row(LoadShared, |f| {
        let hints = f.coded("LDS", [0xef48, 0x7a42, 0xc15]).is_maxwell() && f.switch(44, ".U", Flag::SameAddressHint);
        let sizes = SIZES.iter().map(|&(code, text, size)| (code, if hints && code == 4 { "32" } else { text }, size));
        window(f.pick(SIZE, 3, &sizes.collect::<Vec<_>>()).rd())
    }),
    row(StoreShared, |f| window(f.coded("STS", [0xef58, 0x7ac2, 0xc95]).pick(SIZE, 3, SIZES)).reg("data", D)),
    row(LoadLocked, |f| {
        let fermi = f.arch.encoding() == Encoding::Fermi;
        f.coded("LDSLK", [0, 0x7742, if fermi { 0xc45 } else { 0xa95 }]).pick(SIZE, 3, SIZES);
        window(f.operand("p", if fermi { f.pred([50; 3]) } else { outcome(f, 48) }).rd())
    }),
    row(StoreUnlocked, |f| {
        if f.arch.encoding() == Encoding::Fermi {
            f.coded("STSUL", [0, 0, 0xcc5]).pick(SIZE, 3, SIZES)
        } else {
            f.coded("STSCUL", [0, 0x7842, 0xb95]).pick(SIZE, 3, SIZES);
            f.operand("p", outcome(f, 48))
        };
        window(f).reg("data", D)
    }),
    row(LoadConstant, |f| {
        let constant = Field { bank: f.span([36, 39, 42], 5).into(), ..field(OperandKind::Constant, f.span(B, 16)) };
        f.coded("LDC", [0xef90, 0x7c82, 0x146]).pick(SIZE, 3, &SIZES[..6]);
        f.setting(9, [44, 47, 8], 2, &["", "IL", "IS", "ISL"]).rd();
        f.indexed_constant(constant, f.gpr(A))
    }),
    row(AtomicGlobal, |f| {
        wide(f.coded("ATOM", [0xed00, 0x6802, 0x405]), [48, 51, 58]).put([NO, NO, 49], 6, 63);
        atomic_types(f.listed::<AtomicOp>([52, 55, 5], 4, &ATOMIC_OPS), 49);
        atomic_operands(f)
    }),
    row(AtomicGlobal, |f| {
        wide(f.coded("ATOM", [0xeef0, 0x7782, 0x505]), [48, 51, 58]).text(".CAS").implies(AtomicOp::CompareSwap).put(
            [NO, NO, 5],
            4,
            9,
        );
        let long = f.switch(f.of([49, 52, 9]), ".64", AtomicType::U64);
        swap_operands(f, long, [50, 53, NO], atomic_place)
    }),
    row(ReduceGlobal, |f| {
        wide(f.coded("RED", [0xebf8, 0, 0x005]), [48, NO, 58]).listed::<AtomicOp>([23, NO, 5], 3, &ATOMIC_OPS[..8]);
        let width = f.of([20, 0, 32]);
        atomic_types(f.implies((Order::Strong, Scope::Gpu)), 20).place_at([28, NO, 26], width).reg("data", D)
    }),
    row(AtomicShared, |f| {
        use AtomicType::*;
        f.coded("ATOMS", [0xec00, 0, 0]).numbered::<AtomicOp>(52..56, &ATOMIC_OPS);
        shared_place(f.choice(28..30, &[(0, "", U32), (1, "S32", S32), (2, "U64", U64), (3, "S64", S64)]))
            .reg("data", B)
    }),
    row(AtomicShared, |f| {
        let stores = (AtomicOp::CompareStore, None);
        let spins = (AtomicOp::CompareStore, Some(Flag::Spin));
        f.coded("ATOMS", [0xee00, 0, 0]);
        f.choice(53..55, &[(2, "CAS", (AtomicOp::CompareSwap, None)), (0, "CAST", stores), (1, "CAST.SPIN", spins)]);
        let long = f.switch(52, ".64", AtomicType::U64);
        swap_operands(f, long, [28; 3], shared_place)
    }),
    row(MemoryFence, |f| {
        let scopes =
            [(0, "CTA", Scope::Cta), (1, "GL", Scope::Gpu), (2, "SYS", Scope::System), (3, "VC", Scope::Context)];
        f.pick([8, 10, 5], 2, &scopes[..f.of([4, 3, 3])]).coded("MEMBAR", [0xef98, 0x7cc2, 0xe05]);
        f.setting(9, [0, NO, NO], 2, &["", "IVALLD", "IVALLT", "IVALLTD"])
    }),
    row(CacheControl, |f| {
        wide(f.coded("CCTL", [0xef60, 0x7b02, 0x985]), [52, 55, 58]).put([NO, NO, 14], 6, 63);
        cache_control(f, 30)
    }),
    row(LocalCacheControl, |f| cache_control(f.coded("CCTLL", [0xef80, 0x7c02, 0xd05]).put([NO, NO, 14], 6, 63), 22)),
];

/// `.E`: the address has 64 bits.
fn wide(f: &mut Builder, at: At) -> &mut Builder {
    f.pick(at, 1, &[(1, "E", None), (0, "", Some(Flag::Narrow))])
}

pub fn loads(f: &mut Builder, at: At, second: Caching) -> &mut Builder {
    f.pick(at, 2, &[CACHED, second, if f.is_maxwell() { INVARIANT } else { STREAMING }, VOLATILE])
}

pub fn global_loads(f: &mut Builder, at: At) -> &mut Builder {
    loads(f, at, IN_L2)
}

fn load_size(f: &mut Builder, at: At) -> &mut Builder {
    let sizes = SIZES.iter().map(|&(code, text, size)| (code, text, (size, None)));
    let shared = (7, "U.128", (MemSize::B128, Some(Flag::SameAddressHint)));
    f.pick(at, 3, &sizes.chain([shared]).collect::<Vec<_>>())
}

fn window(f: &mut Builder) -> &mut Builder {
    f.place_at(B, 24)
}

fn outside(f: &mut Builder) -> &mut Builder {
    f.when(f.is_maxwell(), |f| f.optional(|f| f.written("uniform", [58; 3])))
}

/// The predicate that a shuffle or a locked access writes. GK104 found room for it only in two pieces.
pub fn outcome(f: &Builder, at: u8) -> Field {
    field(OperandKind::Predicate, f.of([Bits::from(48..51), Bits::from(at..at + 3), Bits::split(8..10, 58..59)]))
}

fn atomic_types(f: &mut Builder, maxwell_at: u8) -> &mut Builder {
    use AtomicType::*;
    let mut types = vec![(0, "", U32), (1, "S32", S32), (2, "U64", U64), (3, "F32.FTZ.RN", F32), (5, "S64", S64)];
    if f.arch >= Arch::SM60 {
        types.extend([(4, "F16x2.RN", F16x2), (6, "F64.RN", F64)]);
    }
    if f.arch.encoding() >= Encoding::Gk110 {
        return f.pick([maxwell_at, 52, NO], 3, &types);
    }
    let types: Vec<_> = [4, 7, 5, 11].into_iter().zip(types).map(|(code, (_, text, ty))| (code, text, ty)).collect();
    f.choice(Bits::split(9..10, 59..62), &types)
}

fn atomic_place(f: &mut Builder) -> &mut Builder {
    let bits = f.of([Bits::from(28..48), Bits::from(31..51), Bits::split(26..43, 55..58)]);
    f.implies((Order::Strong, Scope::Gpu)).reg("d", [0, 2, 43]);
    f.place(Field { bits, ..f.offset(B, 0) })
}

fn atomic_operands(f: &mut Builder) -> &mut Builder {
    atomic_place(f).reg("data", [20, 23, 14])
}

fn shared_place(f: &mut Builder) -> &mut Builder {
    f.rd();
    f.place(Field { code: Code::SignedWords, ..f.offset([30; 3], 22) })
}

/// Only Fermi has room for both registers. Later, what is stored follows what is expected, or one of them is zero.
fn swap_operands(f: &mut Builder, long: bool, which: At, place: fn(&mut Builder) -> &mut Builder) -> &mut Builder {
    if place(f).of(which) == NO {
        return f.reg("data", D).reg("swap", C);
    }
    let (register, code) = (Field { real: true, ..f.gpr(B) }, f.fork(&[0, 1, 2]));
    f.put(which, 2, code);
    match code {
        0 => {
            let next = Field { code: if long { Code::SecondSuccessor } else { Code::Successor }, ..register };
            f.operand("data", register).operand("swap", next).require(|swap| {
                let (first, words) = (swap.operands[5].value, swap.width(5));
                first.is_multiple_of(2 * words) && first < 252 && swap.operands[6].value == first + words
            })
        }
        1 => f.operand("data", register).next().text("RZ"),
        _ => f.next().text("RZ").operand("swap", register),
    }
}

fn cache_control(f: &mut Builder, offset_bits: u8) -> &mut Builder {
    use CacheOp::*;
    let (at, offset) = ([0, 2, 5], Field { code: Code::SignedWords, ..f.offset([22, 25, 28], offset_bits) });
    if f.maybe() {
        let all_ones = f.of([8, 8, 6]);
        return f.put(at, 4, 6).text(".IVALL").implies(InvalidateAll).put(A, all_ones, 0xff);
    }
    let ops =
        [(1, "PF1", PrefetchL1), (3, "PF2", PrefetchL2), (4, "WB", WriteBack), (5, "IV", Invalidate), (7, "RS", Reset)];
    f.pick(at, 4, &ops).place(offset)
}
