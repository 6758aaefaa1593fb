//! Branches, the reconvergence stack, barriers, special registers, and ops across the lanes of a warp.

use super::memory::outcome;
use super::operands::*;
use super::row;
use crate::encoding::AFTER_LAST_BRANCH;
use crate::form::{Builder, Code, Field, Row, Style, names};
use crate::{Op::*, *};

/// Where the branch unit's instructions keep their test of the condition codes.
const TEST: At = [0, 2, 5];
const NOP: Opcodes = [0x50b0, 0x8582, 0x404];
const NOP_TEST: At = [8, 10, 5];
const BAR: Opcodes = [0xf0a8, 0x8542, 0x504];
/// The most that a counter can hold, so waiting for it is no wait.
const NO_LIMIT: u32 = 63;

pub const ROWS: &[Row] = &[
    row(Branch, |f| {
        let absolute = f.maybe();
        if absolute {
            f.coded("JMP", [0xe210, 0x1080, 0x007])
        } else {
            f.coded("BRA", [0xe240, 0x1200, 0x407])
        };
        target(code_test(f.bit([7, 9, 15], "U", BranchMode::Uniform), TEST), absolute)
    }),
    row(BranchIndirect, |f| {
        code_test(f.coded("BRX", [0xe250, 0x1280, 0x487]).implies(Flag::Narrow), TEST).reg("a", A);
        let distance = Field { style: Style::Distance, ..relative(f) };
        f.text(" ").bare_operand("target", distance)
    }),
    row(BranchIndirect, |f| {
        code_test(f.coded("JMX", [0xe200, 0x1000, 0x087]).implies((Flag::Narrow, Flag::Absolute)), TEST).reg("a", A);
        let offset = f.offset(B, 32);
        f.optional(|f| f.text(" ").bare_operand("target", offset))
    }),
    row(StackCall, |f| {
        let absolute = f.maybe();
        if absolute {
            f.coded("JCAL", [0xe220, 0x1100, 0x107])
        } else {
            f.coded("CAL", [0xe260, 0x1300, 0x507])
        };
        target(counts_depth(f.unguarded()), absolute)
    }),
    row(PushToken, |f| {
        let (name, opcodes, token) = f.fork(&[
            ("SSY", [0xe290, 0x1480, 0x607], Token::Sync),
            ("PBK", [0xe2a0, 0x1500, 0x687], Token::Break),
            ("PCNT", [0xe2b0, 0x1580, 0x707], Token::Continue),
            ("PRET", [0xe270, 0x1380, 0x787], Token::Return),
            ("PLONGJMP", [0xe280, 0x1400, 0x587], Token::LongJump),
        ]);
        f.unguarded().put([NO, 18, NO], 3, 0);
        target(f.coded(name, opcodes).implies(token).when(token == Token::Return, counts_depth), false)
    }),
    row(PopToken, |f| {
        let (name, opcodes, token) = f.fork(&[
            ("SYNC", [0xf0f8, 0, 0], Token::Sync),
            ("BRK", [0xe340, 0x1a00, 0xa87], Token::Break),
            ("CONT", [0xe350, 0x1a80, 0xb07], Token::Continue),
            ("RET", [0xe320, 0x1900, 0x907], Token::Return),
            ("LONGJMP", [0xe310, 0x1880, 0x887], Token::LongJump),
        ]);
        code_test(f.coded(name, opcodes).implies(token), TEST)
    }),
    row(PopToken, |f| code_test(f.before(Arch::SM50).coded("NOP", NOP).text(".S").put([NO, 22, 4], 1, 1), NOP_TEST)),
    row(Exit, |f| code_test(f.coded("EXIT", [0xe300, 0x1800, 0x807]), TEST)),
    row(Discard, |f| code_test(f.coded("KIL", [0xe330, 0x1980, 0x987]), TEST)),
    row(Trap, |f| {
        // Its opcode on GK110 is zero.
        f.when(f.arch.encoding() != Encoding::Gk110, |f| f.coded("BPT", [0xe3a0, 0, 0xd07]));
        f.name("BPT").unguarded().text(".TRAP").put([NO, 18, NO], 3, 0);
        f.put([6, 8, 14], 2, 3).optional(|f| f.immediate("code", B, 20))
    }),
    row(Nop, |f| {
        let kepler = matches!(f.arch.encoding(), Encoding::Gk104 | Encoding::Gk110);
        f.when(kepler, |f| f.exact_only(|f| f.flag(AFTER_LAST_BRANCH, "END", Flag::FilledGap)));
        code_test(f.coded("NOP", NOP), NOP_TEST)
    }),
    row(ProfilerEvent, |f| {
        f.coded("NOP", NOP).text(".TRIG").put([13, 15, 50], 1, 1).put(NOP_TEST, 5, ALWAYS);
        f.optional(|f| f.immediate("events", B, 16))
    }),
    row(LoadAddress, |f| f.coded("LEPC", [0x50d0, 0x8682, 0x444]).implies(Flag::Narrow).rd()),
    row(Barrier, |f| {
        let mode = f.coded("BAR", BAR).fork(&[BarrierMode::Sync, BarrierMode::Arrive, BarrierMode::Count]);
        f.put([NO, NO, 14], 6, 63).put([NO, NO, 53], 3, 7);
        match mode {
            BarrierMode::Sync => barrier_operands(f.text(".SYNC").put(C, 3, 7), true),
            BarrierMode::Arrive => {
                barrier_operands(f.text(".ARV").implies(mode).put([32, 35, 7], 1, 1).put(C, 3, 7), false)
            }
            _ => barrier_operands(reduction(f.since(Arch::SM32).put([33, 36, NO], 1, 1)), true).tested("vote", C),
        }
    }),
    row(BarrierReduce, |f| {
        reduction(f.coded("BAR", [0, 0, BAR[2]])).rd().written("p", [53; 3]);
        barrier_operands(f, true).tested("vote", C).require(|barrier| {
            let [d, p, .., vote, _, _, _] = barrier.operands;
            !barrier.has(BarrierMode::Count) || [d, p, vote] != [Operand::RZ, Operand::PT, Operand::PT]
        })
    }),
    row(BarrierResult, |f| {
        f.coded("B2R", [0xf0b8, 0x85c2, 0]).text(".RESULT").put([32, 35, NO], 1, 1).put(A, 8, 0xff).rd();
        f.optional(|f| f.written("p", [45, 48, NO]))
    }),
    row(WaitCounter, |f| {
        f.coded("DEPBAR", [0xf0f0, 0, 0]).default("counter", Operand::immediate(0));
        f.default("count", Operand::immediate(NO_LIMIT));
        if f.maybe() {
            f.text(".LE")
                .set(29)
                .operand("counter", Field { style: Style::Counter, ..field(OperandKind::Immediate, 26..29) });
            f.immediate("count", B, 6);
            f.require(|wait| {
                wait.operands[0].value < 6 && (wait.operands[0].value, wait.operands[1].value) != (0, NO_LIMIT)
            });
        }
        f.default("others", Operand::immediate(0));
        f.optional(|f| f.operand("others", Field { style: Style::CounterSet, ..f.number(D, 6) }))
    }),
    row(ReadSpecial, |f| special(f.coded("S2R", [0xf0c8, 0x8642, 0x2c4]))),
    row(ReadSpecialPair, |f| {
        special(f.coded("CS2R", [0x50c8, 0, 0]).implies(Flag::Narrow))
            .require(|read| matches!(read.operands[1].value, 4..12 | 72..84))
    }),
    row(Vote, |f| {
        f.coded("VOTE", [0x50d8, 0x86c2, 0x484]).listed::<VoteMode>([48, 51, 5], 2, &["ALL", "ANY", "EQ"]);
        f.optional(Builder::rd).written("p", [45, 48, 54]).tested("a", [39, 42, 20])
    }),
    row(Shuffle, |f| {
        f.since(Arch::SM30).coded("SHFL", [0xef10, 0x7882, 0x885]);
        f.listed::<ShuffleMode>([30, 33, 55], 2, &["IDX", "UP", "DOWN", "BFLY"]);
        let (lane, clamp) = (f.number(B, 5), f.number([34, 37, 42], 13));
        let (code, lane, clamp) =
            f.fork(&[(3, lane, clamp), (2, f.gpr(B), clamp), (1, lane, f.gpr(C)), (0, f.gpr(B), f.gpr(C))]);
        f.operand("p", outcome(f, 51)).put([28, 31, 5], 2, code).rd().reg("a", A);
        f.operand("lane", lane).operand("clamp", clamp)
    }),
];

/// Forks on a first operand such as `CC.EQ`.
fn code_test(f: &mut Builder, at: At) -> &mut Builder {
    if !f.maybe() {
        return f.put(at, 5, ALWAYS);
    }
    let tests: Vec<_> = code_tests().filter(|&(code, ..)| code != ALWAYS).collect();
    f.implies(Flag::ReadsCodes).next().text("CC").pick(at, 5, &tests)
}

fn relative(f: &Builder) -> Field {
    Field { code: Code::Relative { shift: 0 }, ..field(OperandKind::Target, f.span(B, 24)) }
}

fn target(f: &mut Builder, absolute: bool) -> &mut Builder {
    if absolute { f.implies(Flag::Absolute).immediate("target", B, 32) } else { f.operand("target", relative(f)) }
}

fn counts_depth(f: &mut Builder) -> &mut Builder {
    f.pick([6, 8, 16], 1, &[(1, "", None), (0, "NOINC", Some(Flag::Alternate))])
}

fn reduction(f: &mut Builder) -> &mut Builder {
    use BarrierMode::*;
    f.text(".RED").pick([35, 38, 5], 2, &[(0, "POPC", Count), (1, "AND", And), (2, "OR", Or)])
}

fn barrier_operands(f: &mut Builder, may_omit_threads: bool) -> &mut Builder {
    let (fixed_id, fixed_threads) = (!f.maybe(), !f.maybe());
    f.put([44, 47, 47], 1, fixed_id.into()).put([43, 46, 46], 1, fixed_threads.into());
    f.operand("id", if fixed_id { f.number(A, 4) } else { f.gpr(A) });
    match (fixed_threads, may_omit_threads) {
        (true, true) => f.optional(|f| f.immediate("threads", B, 12)),
        (true, false) => f.immediate("threads", B, 12),
        (false, _) => f.reg("threads", B),
    }
}

fn special(f: &mut Builder) -> &mut Builder {
    let register = Field { style: Style::OlderSpecial, ..field(OperandKind::Special, f.span(B, 8)) };
    f.rd().operand("register", register);
    f.require(|read| names::special(read.operands[1].value, Style::OlderSpecial).is_some())
}
