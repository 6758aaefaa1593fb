use std::f64::consts::TAU;

use testkit::Type;
use warpsmith_lanes::{Approx, approx, f32 as single};

use crate::samples;

/// Exhaustive over the significand and the exponent's parity, which is all that the result's digits depend on.
#[test]
fn reciprocal_square_root_is_correctly_rounded() {
    for x in 0x3f80_0000..0x4080_0000 {
        let expected = (1.0 / f64::from(f32::from_bits(x)).sqrt()) as f32;
        assert_eq!(approx::rsq(x), expected.to_bits(), "{x:x}");
    }
}

/// The bounds are the PTX reference's, or tighter.
#[test]
fn functions_stay_within_their_documented_error() {
    type Row = (Approx, fn(f64) -> f64, f64, f64);
    let ulp = f64::from(f32::EPSILON);
    let rows: [Row; 8] = [
        (Approx::Rcp, f64::recip, ulp / 2.0, 0.0),
        (Approx::Sqrt, f64::sqrt, ulp / 2.0, 0.0),
        (Approx::Rsq, |x| x.sqrt().recip(), ulp / 2.0, 0.0),
        (Approx::Ex2, f64::exp2, ulp, 0.0),
        (Approx::Lg2, f64::log2, 1.5 * ulp, 0.0),
        (Approx::Sin, |x| (x % 1.0 * TAU).sin(), 0.0, 2.0 * ulp),
        (Approx::Cos, |x| (x % 1.0 * TAU).cos(), 0.0, 2.0 * ulp),
        (Approx::Tanh, f64::tanh, 8.0 * ulp, 0.0),
    ];
    for (function, exact, relative, absolute) in rows {
        let flush = |x| if function == Approx::Tanh { x } else { single::ftz(x) };
        for [x] in samples([Type::F32], 100_000) {
            let exact = exact(f32::from_bits(flush(x as u32)).into());
            let ours = approx::evaluate(function, x as u32);
            let close = (f64::from(f32::from_bits(ours)) - exact).abs() <= relative * exact.abs() + absolute;
            let same = ours == flush(single::canonical(exact as f32));
            assert!(same || close && exact.is_finite(), "{function:?} of {x:x} is {ours:x}, not {exact}");
        }
    }
}

#[test]
fn exact_cases_are_exact() {
    for power in -126..128 {
        let (exponent, value) = ((power as f32).to_bits(), 2f32.powi(power).to_bits());
        assert_eq!((approx::ex2(exponent), approx::lg2(value)), (value, exponent));
    }
    assert_eq!((approx::cos(0), approx::sin(single::SIGN)), (single::ONE, single::SIGN));
    assert_eq!((approx::rcp64h(0x4010_0000), approx::rsq64h(0x4010_0000)), (0x3fd0_0000, 0x3fe0_0000));
}
