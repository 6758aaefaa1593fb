//! Seeded operands that reach the corners of each type.

use crate::{Rng, Round, Type, reference};

/// The values of a type at which behaviour changes. The first few are the most telling.
pub fn edges(ty: Type) -> Vec<u64> {
    if let Some(half) = ty.half() {
        let halves = edges(half);
        return halves.iter().zip(halves.iter().cycle().skip(3)).map(|(low, high)| low | high << half.bits()).collect();
    }
    let sign = ty.sign_bit();
    let Some(fraction) = ty.fraction_bits() else {
        let mut values =
            vec![0, 1, u64::MAX, sign, sign - 1, 2, 31, 32, 33, 7, 8, 15, 16, 63, 64, 65, 127, 128, 255, 256];
        values.extend([sign + 1, u64::MAX - 1, 0x7fff, 0x8000, 0xffff, 1 << 16, (1 << 24) + 1, 1 << 31, 0xffff_ffff]);
        values.extend([1 << 32, (1 << 53) + 1]);
        let mut distinct = Vec::new();
        for value in values.into_iter().map(|value| value & ty.mask()) {
            if !distinct.contains(&value) {
                distinct.push(value);
            }
        }
        return distinct;
    };
    let normal = 1 << fraction;
    let infinity = sign - normal;
    let one = infinity >> 1 & infinity;
    let mut magnitudes =
        vec![0, infinity, one, sign - 1, 1, normal, infinity - 1, normal - 1, one - 1, one + 1, infinity + 1];
    if ty.bits() > 8 {
        let numbers = [0.5, 1.5, 2.5, 3.0, 127.5, 255.5, 32767.5, 65520.0, 2f64.powi(31), 2f64.powi(32), 2f64.powi(63)];
        magnitudes.extend(numbers.map(|x| reference::convert(Type::F64, ty, x.to_bits(), Round::NearestTiesToEven)));
    }
    magnitudes.into_iter().flat_map(|magnitude| [magnitude, magnitude | sign]).collect()
}

/// Random bits, often in long runs: those make carries, ties and exact results likely.
fn patterned(rng: &mut Rng) -> u64 {
    match rng.u32(..6) {
        0 => rng.u64(..) << rng.u32(..64),
        1 => !(rng.u64(..) << rng.u32(..64)),
        2 => (u64::MAX << rng.u32(..64)) ^ (u64::MAX << rng.u32(..64)) ^ (u64::MAX << rng.u32(..64)),
        _ => rng.u64(..),
    }
}

pub fn random(rng: &mut Rng, ty: Type) -> u64 {
    if let Some(half) = ty.half() {
        return random(rng, half) | random(rng, half) << half.bits();
    }
    let Some(fraction) = ty.fraction_bits() else {
        let magnitude = if rng.bool() { patterned(rng) } else { patterned(rng) >> rng.u32(64 - ty.bits()..64) };
        return if rng.u32(..4) == 0 { magnitude.wrapping_neg() } else { magnitude } & ty.mask();
    };
    let top = (ty.mask() >> 1 >> fraction) as i64;
    let exponent = match rng.u32(..10) {
        0 => rng.i64(-2..4),
        1 => top - rng.i64(0..4),
        2 | 3 => rng.i64(0..top),
        4 | 5 => top / 2 + rng.i64(-30..66),
        _ => top / 2 + rng.i64(-4..8),
    };
    let significand = patterned(rng) & ((1 << fraction) - 1);
    (u64::from(rng.bool()) * ty.sign_bit()) | (exponent.clamp(0, top) as u64) << fraction | significand
}

/// An edge or a random value, equally often.
pub fn any(rng: &mut Rng, ty: Type) -> u64 {
    let edges = edges(ty);
    if rng.bool() { edges[rng.usize(..edges.len())] } else { random(rng, ty) }
}

/// `count` tuples of operands, one after another. Up to half are edges, in every combination of as many as fit.
pub fn tuples(rng: &mut Rng, types: &[Type], count: usize) -> Vec<u64> {
    let edges: Vec<_> = types.iter().map(|&ty| edges(ty)).collect();
    let most = edges.iter().map(Vec::len).max().unwrap_or(1);
    let side = (1..=most).take_while(|side| side.pow(types.len() as u32) <= count / 2).last().unwrap_or(1);
    let mut values = Vec::with_capacity(count * types.len());
    for tuple in 0..count {
        let combined = tuple < side.pow(types.len() as u32);
        for (position, (&ty, edges)) in types.iter().zip(&edges).enumerate() {
            values.push(match rng.u32(..12) {
                _ if combined => edges[tuple / side.pow(position as u32) % side % edges.len()],
                0 | 1 => edges[rng.usize(..edges.len())],
                // Almost the previous operand, or its negation: for ties in comparisons, and cancellation.
                2 if position > 0 && types[position - 1] == ty => {
                    let sign = u64::from(rng.bool()) * ty.sign_bit();
                    (values[values.len() - 1] ^ sign ^ rng.u64(..3)) & ty.mask()
                }
                _ => random(rng, ty),
            });
        }
    }
    values
}
