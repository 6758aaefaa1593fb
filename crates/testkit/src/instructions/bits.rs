//! Logic, shifts, bit fields and moves.

use super::{Table, optional};
use crate::Type::{self, *};
use crate::reference;

pub(super) fn add(table: &mut Table) {
    // ptxas 12.9 cuts a constant distance to the width of a 16-bit shift, against the PTX reference.
    for ty in [Pred, B16, B32, B64] {
        table.raw(format!("and.{ty}"), [ty; 2], ty, |[a, b]| a & b);
        table.raw(format!("or.{ty}"), [ty; 2], ty, |[a, b]| a | b);
        table.raw(format!("xor.{ty}"), [ty; 2], ty, |[a, b]| a ^ b);
        table.raw(format!("not.{ty}"), [ty], ty, |[a]| !a);
    }
    for ty in [B16, B32, B64] {
        table.raw(format!("cnot.{ty}"), [ty], ty, |[a]| a == 0);
        table.whole(format!("shl.{ty}"), [ty, U32], ty, |[a, by]| a << by.min(64)).mask(1, ty.mask());
    }
    for ty in [B16, B32, B64, U16, U32, U64, S16, S32, S64] {
        table.whole(format!("shr.{ty}"), [ty, U32], ty, |[a, by]| a >> by.min(64)).mask(1, ty.mask());
    }
    for (mode, wrap) in [("clamp", false), ("wrap", true)] {
        wrapping_or_clamping(table, mode, move |amount| if wrap { amount % 32 } else { amount.min(32) });
    }
    for lut in [0x96u8, 0xe8, 0xca, 0x1b, 0x01, 0xf0, 0x5a] {
        table.text(format!("lop3.b32 $x, $a, $b, $c, {lut};"), [B32; 3], [B32], move |[a, b, c]| {
            [from_bits(32, |bit| lut >> (4 * (a >> bit & 1) + 2 * (b >> bit & 1) + (c >> bit & 1)) & 1 == 1)]
        });
    }
    for (bits, integers) in [(B32, [U32, S32]), (B64, [U64, S64])] {
        counts_and_fields(table, bits, integers);
    }
    table
        .raw("fns.b32", [B32, U32, S32], B32, |[mask, base, offset]| nth_set(mask, base, S32.integer(offset)))
        .mask(1, 31)
        .mask(2, 31);
    for offset in [-1, -3] {
        let text = format!("fns.b32 $x, $a, $b, {offset};");
        table.text(text, [B32, U32], [B32], move |[mask, base]| [nth_set(mask, base, offset)]).mask(1, 31);
    }
    permutes(table);
    for ty in [Pred, B16, B32, B64, F32, F64] {
        table.raw(format!("mov.{ty}"), [ty], ty, |[a]| a);
    }
    for (bits, float) in [(B32, F32), (B64, F64)] {
        table.text(format!("mov.{bits} $x, $a;"), [bits], [float], |[a]| [a]);
        let text =
            format!("{{ .reg .pred %nan; setp.nan.{float} %nan, $a, $a; mov.{bits} $x, $a; @%nan mov.{bits} $x, 1; }}");
        table.text(text, [float], [bits], move |[a]| [if reference::value(float, a).is_nan() { 1 } else { a }]);
    }
    for (half, whole) in [(B16, B32), (B32, B64), (F16, F16x2)] {
        let bits = whole.bits();
        table.text(format!("mov.b{bits} $x, {{$a, $b}};"), [half; 2], [whole], move |[a, b]| [a | b << half.bits()]);
        table.text(format!("mov.b{bits} {{$x, $y}}, $a;"), [whole], [half; 2], move |[a]| [a, a >> half.bits()]);
    }
    table.text("mov.b64 $x, {$a, $b, $c, $d};", [B16; 4], [B64], |[a, b, c, d]| [a | b << 16 | c << 32 | d << 48]);
    table.text("mov.b64 {$x, _, $y, $z}, $a;", [B64], [B16; 3], |[a]| [a, a >> 32, a >> 48]);
}

pub(super) fn from_bits(count: u64, bit: impl Fn(u64) -> bool) -> u64 {
    (0..count).map(|at| u64::from(bit(at)) << at).sum()
}

fn wrapping_or_clamping(table: &mut Table, mode: &str, limit: impl Fn(u64) -> u64 + Copy + Send + Sync + 'static) {
    table.raw(format!("shf.l.{mode}.b32"), [B32, B32, U32], B32, move |[a, b, by]| (b << 32 | a) << limit(by) >> 32);
    table.raw(format!("shf.r.{mode}.b32"), [B32, B32, U32], B32, move |[a, b, by]| (b << 32 | a) >> limit(by));
    let mask = move |[start, length]: [u64; 2]| ((1u64 << limit(length)) - 1) << limit(start);
    table.raw(format!("bmsk.{mode}.b32"), [U32; 2], B32, mask).since(70);
    for ty in [U32, S32] {
        // Before sm_90, ptxas 12.9 misencodes a length that comes straight from a parameter.
        let text = format!("and.b32 $x, $b, 0xfff; szext.{mode}.{ty} $x, $a, $x;");
        table.text(text, [ty, U32], [ty], move |[a, length]| [field(ty, a, 0, limit(length & 0xfff))]).since(70);
    }
}

/// A field that runs past the top takes its sign from the top bit.
fn field(ty: Type, x: u64, start: u64, length: u64) -> u64 {
    let top = u64::from(ty.bits()) - 1;
    let sign = ty.is_signed() && length > 0 && x >> (start + length - 1).min(top) & 1 == 1;
    from_bits(top + 1, |bit| if bit < length && start + bit <= top { x >> (start + bit) & 1 == 1 } else { sign })
}

fn counts_and_fields(table: &mut Table, bits: Type, integers: [Type; 2]) {
    let width = u64::from(bits.bits());
    table.raw(format!("popc.{bits}"), [bits], U32, |[a]| u64::from(a.count_ones()));
    table.raw(format!("clz.{bits}"), [bits], U32, move |[a]| u64::from(a.leading_zeros()) + width - 64);
    table.raw(format!("brev.{bits}"), [bits], bits, move |[a]| a.reverse_bits() >> (64 - width));
    let insert = move |[field, base, start, length]: [u64; 4]| {
        from_bits(
            width,
            |bit| if (start..start + length).contains(&bit) { field >> (bit - start) } else { base >> bit } & 1 == 1,
        )
    };
    table.raw(format!("bfi.{bits}"), [bits, bits, U32, U32], bits, insert).mask(2, 255).mask(3, 255);
    for ty in integers {
        let extract = move |[a, start, length]: [u64; 3]| field(ty, a, start, length);
        table.raw(format!("bfe.{ty}"), [ty, U32, U32], ty, extract).mask(1, 255).mask(2, 255);
        for (modifier, shift) in optional(".shiftamt") {
            table.whole(format!("bfind{modifier}.{ty}"), [ty], U32, move |[a]| {
                let position = a.max(!a).checked_ilog2().map(u64::from);
                position.map_or(u64::MAX, |position| if shift { width - 1 - position } else { position })
            });
        }
    }
}

fn nth_set(mask: u64, base: u64, offset: i128) -> u64 {
    let mut set: Vec<_> = (0..32).filter(|&bit| mask >> bit & 1 == 1).collect();
    set.retain(|&bit| bit == base || i128::from(bit > base) * 2 - 1 == offset.signum());
    if offset < 0 {
        set.reverse();
    }
    set.get(offset.unsigned_abs().max(1) as usize - 1).copied().unwrap_or(u64::MAX)
}

fn permutes(table: &mut Table) {
    /// From the selector and a result byte's position to the source byte's, with 8 added for its sign.
    type Choice = fn(u64, u64) -> u64;
    let modes: [(&str, Choice); 7] = [
        ("", |selector, at| selector >> (4 * at) & 15),
        (".f4e", |selector, at| selector % 4 + at),
        (".b4e", |selector, at| (selector % 4 + 8 - at) % 8),
        (".rc8", |selector, _| selector % 4),
        (".ecl", |selector, at| at.max(selector % 4)),
        (".ecr", |selector, at| at.min(selector % 4)),
        (".rc16", |selector, at| selector % 2 * 2 + at % 2),
    ];
    for (mode, choice) in modes {
        table.raw(format!("prmt.b32{mode}"), [B32; 3], B32, move |[a, b, selector]| {
            let source = |bit: u64| match choice(selector, bit / 8) {
                byte @ ..8 => 8 * byte + bit % 8,
                byte => 8 * (byte - 8) + 7,
            };
            from_bits(32, |bit| (b << 32 | a) >> source(bit) & 1 == 1)
        });
    }
}
