//! Operations across a warp: by all of it, and by some lanes while the others skip.

use super::bits::from_bits;
use super::{Case, Expected, Table};
use crate::Type::{self, *};

pub(super) fn add(table: &mut Table) {
    for members in [u32::MAX, 0x00ff_f0f6] {
        let group = &mut Group { table, members };
        shuffles(group);
        votes(group);
        reductions(group);
    }
    type OfLane = fn(u64) -> u64;
    let registers: [(&str, OfLane); 6] = [
        ("laneid", |lane| lane),
        ("lanemask_eq", |lane| 1 << lane),
        ("lanemask_lt", |lane| (1 << lane) - 1),
        ("lanemask_le", |lane| (2 << lane) - 1),
        ("lanemask_gt", |lane| !1 << lane),
        ("lanemask_ge", |lane| !0 << lane),
    ];
    for (name, value) in registers {
        let text = format!("mov.u32 $x, %{name}; xor.b32 $x, $x, $a;");
        table.collective(text, &[B32], [B32], move |lanes, lane| [value(lane as u64) ^ lanes[lane][0]]);
    }
}

struct Group<'t> {
    table: &'t mut Table,
    members: u32,
}

/// The operands of each lane, or `None` where it takes no part.
type Lanes = [Option<[u64; 4]>; 32];

impl Group<'_> {
    /// `instruction` lacks its last operand, the member mask.
    fn add<const M: usize, R: Into<Expected>>(
        &mut self,
        instruction: String,
        operands: &[Type],
        results: [Type; M],
        meaning: impl Fn(&Lanes, usize, [u64; 4]) -> [R; M] + Send + Sync + 'static,
    ) -> &mut Case {
        let members = self.members;
        let mut text = format!("{instruction}, {members:#x};");
        if members != u32::MAX {
            let cleared = ["$x", "$y"].iter().zip(results).map(|(name, ty)| format!("mov.b{} {name}, 0; ", ty.bits()));
            let cleared = cleared.collect::<String>().replace("mov.b1 ", "mov.pred ");
            text = format!(
                "{cleared}.reg .b32 %own; .reg .pred %member; mov.u32 %own, %lanemask_eq; \
                 and.b32 %own, %own, {members:#x}; setp.ne.b32 %member, %own, 0; @%member {text}"
            );
        }
        let meaning = move |lanes: &[[u64; 4]], lane: usize| {
            let lanes = std::array::from_fn(|lane| (members >> lane & 1 == 1).then(|| lanes[lane]));
            lanes[lane].map_or([Expected::Bits(0); M], |own| meaning(&lanes, lane, own).map(Into::into))
        };
        self.table.collective(text, operands, results, meaning)
    }
}

fn ballot(lanes: &Lanes, holds: impl Fn([u64; 4]) -> bool) -> u64 {
    from_bits(32, |lane| lanes[lane as usize].is_some_and(&holds))
}

fn shuffles(group: &mut Group) {
    for mode in ["up", "down", "bfly", "idx"] {
        let instruction = format!("shfl.sync.{mode}.b32 $x|$y, $a, $b, $c");
        let case = group.add(instruction, &[B32; 3], [B32, Pred], move |lanes, lane, [_, b, c, _]| {
            let (lane, b, segment) = (lane as i64, b as i64 & 31, c as i64 >> 8 & 31);
            let bound = lane & segment | c as i64 & 31 & !segment;
            let source = match mode {
                "up" => lane - b,
                "down" => lane + b,
                "bfly" => lane ^ b,
                _ => lane & segment | b & !segment,
            };
            let valid = if mode == "up" { source >= bound } else { source <= bound };
            [lanes[if valid { source } else { lane } as usize].map(|source| source[0]), Some(valid.into())]
        });
        case.mask(1, 31).mask(2, 0x1f1f);
    }
}

fn votes(group: &mut Group) {
    for mode in ["all", "any", "uni", "ballot"] {
        for (sign, wanted) in [("", 1), ("!", 0)] {
            let result = if mode == "ballot" { B32 } else { Pred };
            group.add(format!("vote.sync.{mode}.{result} $x, {sign}$a"), &[Pred], [result], move |lanes, _, _| {
                let (yes, no) = (ballot(lanes, |lane| lane[0] == wanted), ballot(lanes, |lane| lane[0] != wanted));
                [match mode {
                    "all" => (no == 0).into(),
                    "any" => (yes != 0).into(),
                    "uni" => (yes == 0 || no == 0).into(),
                    _ => yes,
                }]
            });
        }
    }
    for ty in [B32, B64] {
        // Few bits, so that lanes often agree.
        let few = ty.sign_bit() | 1;
        let any = |lanes: &Lanes, _, own: [u64; 4]| [ballot(lanes, |lane| lane[0] == own[0])];
        group.add(format!("match.any.sync.{ty} $x, $a"), &[ty], [B32], any).mask(0, few).since(70);
        let all = |lanes: &Lanes, _, own: [u64; 4]| match ballot(lanes, |lane| lane[0] != own[0]) {
            0 => [ballot(lanes, |_| true), 1],
            _ => [0, 0],
        };
        group.add(format!("match.all.sync.{ty} $x|$y, $a"), &[ty], [B32, Pred], all).mask(0, few).since(70);
    }
}

fn reductions(group: &mut Group) {
    type Combine = fn(i128, i128) -> i128;
    let rows: [(&str, &[Type], Combine); 6] = [
        ("add", &[U32, S32], |a, b| a + b),
        ("min", &[U32, S32], i128::min),
        ("max", &[U32, S32], i128::max),
        ("and", &[B32], |a, b| a & b),
        ("or", &[B32], |a, b| a | b),
        ("xor", &[B32], |a, b| a ^ b),
    ];
    for (name, types, combine) in rows {
        for &ty in types {
            let reduce =
                move |lanes: &Lanes, _, _| [lanes.iter().flatten().map(|lane| ty.integer(lane[0])).reduce(combine)];
            group.add(format!("redux.sync.{name}.{ty} $x, $a"), &[ty], [ty], reduce).since(80);
        }
    }
}
