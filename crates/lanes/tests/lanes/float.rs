use testkit::reference::{self, NEAREST, ROUNDINGS};
use testkit::{Round, Type};
use warpsmith_lanes::{FloatCompare, FloatFormat, IntFormat, Rounding, convert, f32 as single, f64 as double, half};

use crate::samples;

const FLOATS: [(FloatFormat, Type); 4] = [
    (FloatFormat::F16, Type::F16),
    (FloatFormat::BF16, Type::BF16),
    (FloatFormat::F32, Type::F32),
    (FloatFormat::F64, Type::F64),
];

fn roundings() -> impl Iterator<Item = (Rounding, Round)> {
    Rounding::ALL.into_iter().zip(ROUNDINGS.map(|(_, round)| round))
}

macro_rules! assert_same {
    ($ty:expr, $ours:expr, $expected:expr, $case:expr) => {
        let (ours, expected) = (u64::from($ours), $expected);
        assert!(
            reference::same($ty, ours, expected),
            "{}: {ours:x}, not {expected:x}, for {:x?}",
            stringify!($ours),
            $case
        );
    };
}

/// Triples of which a third nearly cancel in an FMA.
fn triples(ty: Type) -> impl Iterator<Item = [u64; 3]> {
    samples([ty; 3], 60_000).into_iter().enumerate().map(move |(index, [a, b, c])| match index % 3 {
        0 => [a, b, reference::mul(ty, a, b, NEAREST) ^ ty.sign_bit() ^ c & 1],
        _ => [a, b, c],
    })
}

#[test]
fn single_arithmetic_is_exact_in_every_rounding() {
    let ty = Type::F32;
    for (case @ [a, b, c], (rounding, round)) in triples(ty).flat_map(|case| roundings().map(move |r| (case, r))) {
        let [x, y, z] = case.map(|x| x as u32);
        assert_same!(ty, single::add(x, y, rounding), reference::add(ty, a, b, round), (case, round));
        assert_same!(ty, single::mul(x, y, rounding), reference::mul(ty, a, b, round), (case, round));
        assert_same!(ty, single::fma(x, y, z, rounding), reference::fma(ty, a, b, c, round), (case, round));
        assert_same!(ty, single::round_to_integer(x, rounding), reference::round_to_integer(ty, a, round), (a, round));
    }
}

#[test]
fn double_arithmetic_is_exact_in_every_rounding() {
    let ty = Type::F64;
    for (case @ [a, b, c], (rounding, round)) in triples(ty).flat_map(|case| roundings().map(move |r| (case, r))) {
        assert_same!(ty, double::add(a, b, rounding), reference::add(ty, a, b, round), (case, round));
        assert_same!(ty, double::mul(a, b, rounding), reference::mul(ty, a, b, round), (case, round));
        assert_same!(ty, double::fma(a, b, c, rounding), reference::fma(ty, a, b, c, round), (case, round));
        assert_same!(ty, double::round_to_integer(a, rounding), reference::round_to_integer(ty, a, round), (a, round));
    }
}

#[test]
fn half_arithmetic_rounds_once() {
    for (format, ty) in [FLOATS[0], FLOATS[1]] {
        for case @ [a, b, c] in triples(ty) {
            let [x, y, z] = case.map(|x| x as u16);
            assert_same!(ty, half::add(format, x, y), reference::add(ty, a, b, NEAREST), case);
            assert_same!(ty, half::mul(format, x, y), reference::mul(ty, a, b, NEAREST), case);
            assert_same!(ty, half::fma(format, x, y, z), reference::fma(ty, a, b, c, NEAREST), case);
            assert_same!(ty, half::ftz(format, x), reference::flush(ty, a), a);
        }
    }
}

#[test]
fn conversions_are_exact_in_every_rounding() {
    for ((format, ty), (rounding, round)) in FLOATS.into_iter().flat_map(|float| roundings().map(move |r| (float, r))) {
        for [x] in samples([ty], 4000) {
            for (to_format, to) in FLOATS {
                let ours = convert::float_to_float(x, format, to_format, rounding);
                assert_same!(to, ours, reference::convert(ty, to, x, round), (x, ty, to, round));
            }
            for (to_format, to) in IntFormat::ALL.into_iter().zip(Type::INTEGERS) {
                let expected = to.integer(reference::to_integer(ty, to, x, round)) as u64;
                assert_eq!(
                    convert::float_to_int(x, format, to_format, rounding),
                    expected,
                    "{x:x} {ty} {to} {round:?}"
                );
            }
        }
        for (from_format, from) in IntFormat::ALL.into_iter().zip(Type::INTEGERS) {
            for [x] in samples([from], 4000) {
                let ours = convert::int_to_float(x, from_format, format, rounding);
                assert_same!(ty, ours, reference::from_integer(ty, from.integer(x), round), (x, from, ty, round));
            }
        }
    }
}

#[test]
fn eight_bit_and_tensor_floats_round_and_saturate() {
    let formats = [
        (FloatFormat::E4M3, Type::E4M3, 448.0),
        (FloatFormat::E5M2, Type::E5M2, 57344.0),
        (FloatFormat::TF32, Type::TF32, f32::from_bits(0x7f7f_e000)),
    ];
    for (format, ty, largest) in formats {
        for [x] in samples([Type::F32], 40_000) {
            let clamped = f32::from_bits(x as u32).clamp(-largest, largest).to_bits();
            let ours = convert::narrow(x as u32, format, Rounding::Nearest, true);
            assert_same!(ty, ours, reference::convert(Type::F32, ty, clamped.into(), NEAREST), (x, ty));
            let back = reference::convert(ty, Type::F32, ours.into(), NEAREST);
            assert_same!(Type::F32, convert::widen(ours, format), back, (ours, ty));
        }
    }
}

#[test]
fn nans_are_the_hardwares() {
    assert_eq!(single::add(0xffc1_2345, single::ONE, Rounding::Nearest), 0x7fff_ffff);
    assert_eq!(single::mul(single::INFINITY, 0, Rounding::Down), 0x7fff_ffff);
    assert_eq!(half::add(FloatFormat::F16, 0xfe01, 0), 0x7fff);
    assert_eq!(double::mul(double::INFINITY, 0, Rounding::Down), 0xfff8 << 48);
    assert_eq!(double::add(double::ONE, double::INFINITY | 5, Rounding::Nearest), 0x7ff8 << 48 | 5);
}

#[test]
fn ordering_follows_the_host() {
    for [a, b] in samples([Type::F32; 2], 10_000).into_iter().map(|pair| pair.map(|x| x as u32)) {
        let (x, y) = (f32::from_bits(a), f32::from_bits(b));
        let numbers = || [x, y].into_iter().filter(|x| !x.is_nan());
        assert_eq!(single::min(a, b), numbers().min_by(f32::total_cmp).map_or(single::NAN, f32::to_bits));
        assert_eq!(single::max(a, b), numbers().max_by(f32::total_cmp).map_or(single::NAN, f32::to_bits));
        assert_eq!(single::sat(a), if x > 0.0 { x.min(1.0).to_bits() } else { 0 });
        assert_eq!(single::compare(FloatCompare::Le, a, b), x <= y);
        assert_eq!(single::compare(FloatCompare::Neu, a, b), x != y);
        for compare in FloatCompare::ALL {
            assert_eq!(compare.holds(x, y), !compare.negated().holds(x, y));
            assert_eq!(compare.holds(x, y), compare.swapped().holds(y, x));
        }
    }
}
