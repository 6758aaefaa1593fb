//! Branches, calls, convergence and waits.

use super::operands::*;
use super::row;
use crate::form::{Bits, Builder, Code, Field, Row, Style};
use crate::{Op::*, *};

pub const ROWS: &[Row] = &[
    row(Branch, 0x947, |f| {
        f.name("BRA").idle_reuse().choice(32..34, MODES).added_in(Arch::SM90, |f| f.flag(84, "ANY", Flag::Any));
        f.require(|branch| !branch.has(Flag::Any) || branch.has(BranchMode::Uniform));
        f.optional_condition().target()
    }),
    row(Branch, 0x947, |f| {
        f.since(Arch::SM80)
            .name("BRA")
            .set(UNIFORM_BIT)
            .choice(32..34, &MODES[2..])
            .redundant("mask")
            .optional_condition();
        f.operand("mask", Field { invert: 30, ..uniform_gpr(24) }).target()
    }),
    row(Branch, 0x547, |f| {
        f.since(Arch::SM90).name("BRA").set(UNIFORM_BIT).choice(32..34, &MODES[1..2]).flag(84, "ANY", Flag::Any);
        f.optional_condition().operand("mask", tested(uniform_predicate(24), 24)).target()
    }),
    row(BranchIndirect, 0x949, |f| indirect_branch(f.name("BRX"), gpr(24))),
    row(BranchIndirect, 0x958, |f| indirect_branch(f.since(Arch::SM75).name("BRXU").set(UNIFORM_BIT), uniform_gpr(24))),
    row(Call, 0x944, |f| call(f.text(".REL"), target)),
    row(Call, 0x943, |f| call(f.text(".ABS").implies(Flag::Absolute), address)),
    row(Return, 0x950, |f| {
        let absolute = f.name("RET").switch(85, ".ABS", Flag::Absolute);
        f.when(!absolute, |f| f.text(".REL"))
            .choice(86, &[(1, "NODEC", None), (0, "", Some(Flag::CountsDepth))])
            .optional_condition();
        let uniform = f.maybe();
        f.when(uniform, |f| f.since(Arch::SM75).set(UNIFORM_BIT));
        let register = if uniform { uniform_gpr(24) } else { gpr(24) };
        let target = if absolute { address(f.arch) } else { target(f.arch) };
        f.operand("a", register).text(" ").bare_operand("target", target)
    }),
    row(LoadAddress, 0x94e, |f| {
        let target = Field { code: Code::Relative { shift: 0 }, ..field(OperandKind::Target, 24..82) };
        f.since(Arch::SM90).name("LEPC").d().operand("target", target)
    }),
    row(LoadAddress, 0x34e, |f| f.before(Arch::SM90).name("LEPC").d()),
    row(Exit, 0x94d, |f| f.name("EXIT").optional_condition()),
    row(Trap, 0x95c, |f| f.name("BPT").text(".TRAP").fix(84..87, 3).optional(|f| f.operand("code", unsigned(34..37)))),
    row(ConvergenceSetup, 0x945, |f| {
        let target = Field { bits: Bits::from(34..64), ..target(f.arch) };
        f.name("BSSY").optional_condition().operand("barrier", barrier(16)).operand("target", target)
    }),
    row(ConvergenceWait, 0x941, |f| f.name("BSYNC").optional_condition().operand("barrier", barrier(16))),
    row(ConvergenceBreak, 0x942, |f| f.name("BREAK").optional_condition().operand("barrier", barrier(16))),
    row(ConvergenceMove, 0x355, |f| {
        f.name("BMOV")
            .text(".32")
            .flag(84, "CLEAR", Flag::Clear)
            .d()
            .operand("a", thread_state())
            .counters(true, false);
        f.require(|read| !read.has(Flag::Clear) || read.operands[1].value < 16)
    }),
    row(ConvergenceMove, 0x156, |f| {
        f.alu("BMOV", ANY_B)
            .text(".32")
            .flag(84, "PQUAD", Flag::WholeQuads)
            .operand("d", thread_state())
            .b("a", BITS.uncached());
        f.counters(false, f.variant() == 1)
    }),
    row(ConvergenceMove, 0xf55, |f| {
        f.name("BMOV").text(".32").counters(false, false).operand("d", barrier(16)).operand("a", thread_state());
        f.require(|read| read.operands[1].value >= 16)
    }),
    row(ConvergenceMove, 0xf56, |f| {
        f.name("BMOV")
            .text(".32")
            .flag(84, "PQUAD", Flag::WholeQuads)
            .operand("d", thread_state())
            .operand("a", barrier(16))
            .counters(false, false);
        f.require(|write| write.operands[0].value >= 16)
    }),
    row(WarpSync, 0x148, |f| {
        f.before(Arch::SM90).alu("WARPSYNC", &[1, 4, 5]);
        f.when(f.variant() == 1 && f.arch >= Arch::SM80, |f| f.flag(86, "EXCLUSIVE", Flag::Exclusive));
        f.optional_condition().b("mask", BITS.uncached())
    }),
    row(WarpSync, 0x348, |f| {
        let collective = f.since(Arch::SM90).name("WARPSYNC").switch(86, ".COLLECTIVE", Flag::Collective);
        if f.maybe() {
            f.fix(9..12, 4).text(".ALL").default("mask", Operand::immediate(u32::MAX)).optional_condition();
        } else {
            f.when(!collective, |f| f.flag(85, "EXCLUSIVE", Flag::Exclusive))
                .optional_condition()
                .operand("mask", gpr(24));
        }
        f.when(collective, |f| f.target())
    }),
    row(EndCollective, 0x91b, |f| f.since(Arch::SM90).name("ENDCOLLECTIVE").optional_condition()),
    row(Yield, 0x946, |f| f.name("YIELD").optional_condition()),
    row(Sleep, 0x15d, |f| {
        f.alu("NANOSLEEP", ANY_B)
            .flag(85, "WARP", Flag::All)
            .added_in(Arch::SM90, |f| f.flag(84, "SYNCS", Flag::WakeOnBarrier));
        f.optional_condition().b("nanoseconds", BITS.uncached())
    }),
    row(Barrier, 0x11d, block_barrier),
    row(BarrierResult, 0x31c, |f| f.name("B2R").text(".RESULT").set(78).d().optional_p()),
    row(WaitCounter, 0x91a, |f| {
        f.name("DEPBAR").default("counter", Operand::immediate(0)).default("count", Operand::immediate(NO_LIMIT));
        f.optional(|f| f.operand("others", Field { style: Style::CounterSet, ..unsigned(32..38) }))
    }),
    row(WaitCounter, 0x91a, |f| {
        f.name("DEPBAR").text(".LE").set(47).operand("counter", Field { style: Style::Counter, ..unsigned(44..47) });
        f.operand("count", unsigned(38..44))
            .require(|wait| wait.operands[0].value < 6 && wait.operands[1].value < NO_LIMIT);
        f.optional(|f| f.operand("others", Field { style: Style::CounterSet, ..unsigned(32..38) }))
    }),
    row(ReadResumeAddress, 0x353, |f| resume_address(f.name("RPCMOV").text(".32").d())),
    row(WriteResumeAddress, 0x352, |f| resume_address(f.name("RPCMOV").text(".32")).operand("a", gpr(32))),
    row(ReleaseDependents, 0x82d, |f| f.since(Arch::SM90).name("PREEXIT")),
    row(AwaitPrerequisites, 0x82e, |f| f.since(Arch::SM90).name("ACQBULK")),
    row(ProfilerEvent, 0x801, |f| f.name("PMTRIG").optional_condition().operand("events", unsigned(32..48))),
    row(Nop, 0x918, |f| f.name("NOP")),
];

/// The most that a counter can hold, so waiting for it is no wait.
const NO_LIMIT: u32 = 63;

const MODES: Options<BranchMode> = {
    use BranchMode::*;
    &[(0, "", Plain), (1, "U", Uniform), (2, "DIV", Divergent), (3, "CONV", Convergent)]
};

fn target_bits(arch: Arch) -> Bits {
    if arch >= Arch::SM90 { Bits::split(16..24, 34..82) } else { Bits::from(34..82) }
}

fn target(arch: Arch) -> Field {
    Field { code: Code::Relative { shift: 2 }, ..field(OperandKind::Target, target_bits(arch)) }
}

fn address(arch: Arch) -> Field {
    Field { code: Code::Words, ..unsigned(target_bits(arch)) }
}

fn barrier(at: u8) -> Field {
    field(OperandKind::Barrier, at..at + 4)
}

fn thread_state() -> Field {
    field(OperandKind::Barrier, 24..29)
}

/// `R2 0x40`, where nvdisasm leaves out an immediate zero.
fn register_and_target(f: &mut Builder, register: Field, target: Field) -> &mut Builder {
    f.operand("a", register);
    if target.kind == OperandKind::Immediate {
        f.optional(|f| f.text(" ").bare_operand("target", target))
    } else {
        f.text(" ").bare_operand("target", target)
    }
}

impl Builder {
    fn target(&mut self) -> &mut Self {
        self.operand("target", target(self.arch))
    }
}

fn indirect_branch(f: &mut Builder, register: Field) -> &mut Builder {
    let target = Field { style: Style::Distance, ..target(f.arch) };
    f.optional_condition().operand("a", register).text(" ").bare_operand("target", target)
}

fn call(f: &mut Builder, target: fn(Arch) -> Field) -> &mut Builder {
    let target = target(f.arch);
    f.name("CALL").choice(86, &[(1, "NOINC", None), (0, "", Some(Flag::CountsDepth))]).optional_condition();
    match f.fork(&[OperandKind::None, OperandKind::Gpr, OperandKind::UniformGpr]) {
        OperandKind::None => f.operand("target", target),
        OperandKind::Gpr => register_and_target(f.fix(9..12, 1).redundant("a"), gpr(24), target),
        _ => register_and_target(f.since(Arch::SM75).set(UNIFORM_BIT), uniform_gpr(24), target),
    }
}

fn resume_address(f: &mut Builder) -> &mut Builder {
    f.next().text("Rpc").choice(31, &[(0, "LO", None), (1, "HI", Some(Flag::High))])
}

fn block_barrier(f: &mut Builder) -> &mut Builder {
    use BarrierMode::*;
    let mode = f.name("BAR").fork(&[Sync, Arrive, Count]);
    match mode {
        Sync => f.text(".SYNC"),
        Arrive => f.text(".ARV").set(77).implies(Arrive),
        _ => f.text(".RED").set(78).choice(74..76, &[(0, "POPC", Count), (1, "AND", And), (2, "OR", Or)]),
    };
    // ptxas defers blocking as a rule from sm_80 on.
    if mode != Arrive && f.arch >= Arch::SM80 {
        f.choice(80, &[(1, "DEFER_BLOCKING", None), (0, "", Some(Flag::BlockAtOnce))]);
    } else if mode != Arrive {
        f.flag(80, "DEFER_BLOCKING", Flag::Alternate);
    }
    let (id, threads) = (unsigned(54..58), unsigned(42..54));
    let (variant, id, threads) =
        f.fork(&[(5, id, threads), (2, gpr(32), threads), (4, id, real(gpr(32))), (1, gpr(32), gpr(32))]);
    f.fix(9..12, variant).operand("id", id).when(variant == 1, |f| f.require(|bar| bar.operands[0] == bar.operands[1]));
    if mode != Arrive && threads.kind == OperandKind::Immediate {
        f.optional(|f| f.operand("threads", threads));
    } else {
        f.operand("threads", threads);
    }
    f.when(mode == Count, |f| f.test("vote"))
}
