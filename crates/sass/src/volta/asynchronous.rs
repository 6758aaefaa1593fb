//! Transaction barriers, bulk and tensor copies, and clusters.

use super::memory::{ATOMIC_OPS, HOPPER_INTEGER_TYPES, SIZES, offset};
use super::operands::*;
use super::row;
use crate::form::{Builder, Row};
use crate::{Op::*, *};

pub const ROWS: &[Row] = &[
    row(TransactionInit, 0x5b2, |f| {
        unit(f, "SYNCS").text(".EXCH.64").set(72).operand("d", uniform_gpr(16)).next();
        f.address("base", (None, Some(uniform_gpr(24)), offset()), |_| true, |f| f).operand("data", uniform_gpr(32))
    }),
    row(TransactionArrive, 0x9a7, |f| {
        hopper(f, "SYNCS")
            .text(".ARRIVE.TRANS64")
            .choice(73..75, &[(0, "", None), (1, "TMASK", Some(Flag::NoComplete)), (2, "RED", Some(Flag::NoResult))])
            .flag(75, "OPTOUT", Flag::OptOut);
        barrier_address(f.choice(84..87, ARRIVALS).d()).operand("data", gpr(32))
    }),
    row(TransactionTest, 0x5a7, |f| {
        hopper(f, "SYNCS").text(".PHASECHK.TRANS64").set(70).flag(72, "TRYWAIT", Flag::TryWait);
        barrier_address(f.p()).operand("data", gpr(32))
    }),
    row(TransactionInvalidate, 0x9b1, |f| barrier_address(hopper(f, "SYNCS").text(".CCTL.IV"))),
    row(CopyArrive, 0x9b0, |f| {
        f.since(Arch::SM80).name("ARRIVES").text(".LDGSTSBAR.64").set(UNIFORM_BIT).fix(73..76, 5);
        let counts = [(1, "ARVCNT", None), (2, "TRANSCNT", Some(Flag::Transaction))];
        barrier_address(f.added_in(Arch::SM90, |f| f.choice(70..72, &counts)))
    }),
    row(StoreAsync, 0xdbd, |f| remote(hopper(f, "STAS").choice(73..76, &[SIZES[0], SIZES[1], SIZES[6]]).set(90))),
    row(ReduceAsync, 0xdbe, |f| {
        remote(hopper(f, "REDAS").choice(87..90, &ATOMIC_OPS[..8]).choice(73..75, &HOPPER_INTEGER_TYPES[..3]).set(72))
    }),
    row(BulkCopy, 0x3ba, |f| bulk(unit(f, "UBLKCP").choice(73..75, DIRECTIONS).flag(75, "MULTICAST", Flag::Multicast))),
    row(BulkReduce, 0x3bb, |f| {
        bulk(
            unit(f, "UBLKRED")
                .choice(73..75, &DIRECTIONS[1..])
                .choice(87..90, &ATOMIC_OPS[..8])
                .choice(81..85, BULK_TYPES),
        )
    }),
    row(BulkPrefetch, 0x3bc, |f| {
        policy(pointer(unit(f, "UBLKPF").text(".L2"), "from", 24).operand("size", uniform_gpr(64)))
    }),
    row(TensorLoad, 0x5b4, |f| tensor(rank(unit(f, "UTMALDG")), false)),
    row(TensorLoad, 0x3b4, |f| tensor(columns(rank(unit(f, "UTMALDG"))).flag(75, "MULTICAST", Flag::Multicast), true)),
    row(TensorStore, 0x3b5, |f| tensor(columns(rank(unit(f, "UTMASTG"))), false)),
    row(TensorReduce, 0x3b6, |f| tensor(columns(rank(unit(f, "UTMAREDG"))).choice(87..90, &ATOMIC_OPS[..8]), false)),
    row(TensorPrefetch, 0x5b8, |f| tensor(rank(unit(f, "UTMAPF").text(".L2")), false)),
    row(TensorPrefetch, 0x3b8, |f| {
        tensor(rank(unit(f, "UTMAPF").text(".L2")).text(".IM2COL").set(82).implies(Flag::ImageToColumns), true)
    }),
    row(TensorMapControl, 0x9b9, |f| {
        pointer(
            unit(f, "UTMACCTL").choice(82, &[(0, "IV", CacheOp::Invalidate), (1, "PF", CacheOp::PrefetchL1)]),
            "map",
            24,
        )
    }),
    row(CommitBulk, 0x9b7, |f| f.since(Arch::SM90).name("UTMACMDFLUSH").uniform_guard()),
    row(AsyncFence, 0x3c6, |f| {
        f.since(Arch::SM90)
            .name("FENCE")
            .text(".VIEW.ASYNC")
            .choice(72, &[(0, "S", Space::Shared), (1, "G", Space::Global)])
    }),
    row(ClusterArrive, 0x9c7, |f| unit(f, "UCGABAR_ARV")),
    row(ClusterWait, 0xdc7, |f| unit(f, "UCGABAR_WAIT")),
];

const ARRIVALS: Options<Arrival> = &[
    (0, "", Arrival::OneAndExpect),
    (1, "A1T0", Arrival::One),
    (2, "A0T1", Arrival::ExpectOne),
    (3, "A0TR", Arrival::Expect),
    (4, "A0TX", Arrival::Complete),
    (5, "ART0", Arrival::Count),
];

const DIRECTIONS: Options<BulkDirection> = {
    use BulkDirection::*;
    &[(1, "S.G", GlobalToShared), (2, "G.S", SharedToGlobal), (3, "S.S", SharedToShared)]
};

/// A bulk reduction has no vectors: the paired types stand for their elements.
const BULK_TYPES: Options<AtomicType> = &[
    (0, "", AtomicType::U32),
    (1, "S32", AtomicType::S32),
    (2, "U64", AtomicType::U64),
    (3, "S64", AtomicType::S64),
    (4, "F16.RN", AtomicType::F16x2),
    (5, "F32.RN", AtomicType::F32),
    (7, "F64.RN", AtomicType::F64),
    (8, "BF16.RN", AtomicType::Bf16x2),
];

fn hopper<'a>(f: &'a mut Builder, name: &'static str) -> &'a mut Builder {
    f.since(Arch::SM90).name(name).set(UNIFORM_BIT)
}

/// An op that a warp issues once, not once for each lane.
fn unit<'a>(f: &'a mut Builder, name: &'static str) -> &'a mut Builder {
    hopper(f, name).uniform_guard()
}

fn barrier_address(f: &mut Builder) -> &mut Builder {
    f.next().address("base", (Some(gpr(24)), Some(uniform_gpr(64)), offset()), |_| true, |f| f)
}

fn remote(f: &mut Builder) -> &mut Builder {
    let uniform = f.maybe().then(|| uniform_gpr(64));
    if uniform.is_some() {
        f.require(|store| store.operands[1] != Operand::URZ)
    } else {
        f.fix(64..70, 63)
    };
    f.next()
        .address("base", (Some(real(gpr(24))), uniform, offset()), |_| false, |f| f.text(".64"))
        .operand("data", gpr(32))
}

fn pointer<'a>(f: &'a mut Builder, name: &str, at: u8) -> &'a mut Builder {
    f.next().text("[").bare_operand(name, uniform_gpr(at)).text("]")
}

fn policy(f: &mut Builder) -> &mut Builder {
    let present = f.maybe();
    f.when(present, |f| {
        f.set(76)
            .default("policy", Operand::descriptor(0))
            .next()
            .text("desc[")
            .bare_operand("policy", uniform_gpr(40))
            .text("]")
    })
}

fn bulk(f: &mut Builder) -> &mut Builder {
    policy(pointer(pointer(f, "to", 32), "from", 24).operand("size", uniform_gpr(64)))
}

fn rank(f: &mut Builder) -> &mut Builder {
    use TensorRank::*;
    f.choice(79..82, &[(0, "1D", One), (1, "2D", Two), (2, "3D", Three), (3, "4D", Four), (4, "5D", Five)])
}

fn columns(f: &mut Builder) -> &mut Builder {
    f.flag(82, "IM2COL", Flag::ImageToColumns)
}

fn tensor(f: &mut Builder, extra: bool) -> &mut Builder {
    pointer(pointer(f, "arguments", 32), "map", 24);
    policy(f.when(extra, |f| f.operand("extra", uniform_gpr(64)).redundant("extra")))
}
