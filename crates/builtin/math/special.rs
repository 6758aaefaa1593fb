//! The error and gamma functions.

use core::f64::math::{floor, mul_add};

use crate::circular::sin_pi;
use crate::exponential::{exp, exp_parts, ln, ln_wide};
use crate::wide::Wide;
use crate::{inverse_factorials, polynomial, power_of_two, scaled};

const TWO_OVER_ROOT_PI: Wide = Wide(core::f64::consts::FRAC_2_SQRT_PI, 1.533545961316588e-17);
const LN_PI: Wide = Wide(1.1447298858494002, 1.0265951162707826e-17);
const LN_ROOT_TWO_PI: Wide = Wide(0.9189385332046728, -3.8782941580672414e-17);

/// (1 + 2x) e^(x²) erfc(x) - 1 as a polynomial in (x - 4) / (x + 4), through the Chebyshev points of x from 0 to 28.
#[rustfmt::skip]
const SCALED_ERFC: [f64; 24] = [
    0.2329951186255525, -0.13962111684056253, 0.015379652102619558, 0.06809705425469323, -0.10103906603629459,
    0.09373283499833023, -0.0663303658124095, 0.03716751553777026, -0.01619773405599449, 0.005031969975753176,
    -0.0007577732973669146, -0.00019925668432389153, 0.00015062169704678355, -2.439924428312988e-05,
    -1.1222046316669005e-05, 5.709784760966506e-06, 2.9377854943443786e-07, -8.254699744871162e-07,
    7.471952780500971e-08, 1.1005996198640057e-07, -1.799947545903142e-08, -1.4091982822555755e-08,
    1.868487385473519e-09, 1.263782858042137e-09,
];

/// (erf(x) √π / 2x - 1) / -x², as a series in x².
const ERF_SERIES: [f64; 15] = {
    let (mut terms, mut index) = (inverse_factorials(1, 1, -1.0), 0);
    while index < terms.len() {
        terms[index] /= (2 * index + 3) as f64;
        index += 1;
    }
    terms
};

#[inline(always)]
fn small_erf(x: f64) -> f64 {
    let slope = TWO_OVER_ROOT_PI * Wide::ordered_sum(1.0, -x * x * polynomial(x * x, ERF_SERIES));
    mul_add(x, slope.0, x * slope.1)
}

/// For a positive `x`.
#[inline(always)]
fn erfc(x: f64) -> f64 {
    let x = if x > 28.0 { 28.0 } else { x };
    let (fraction, twos) = exp_parts(Wide::product(-x, x));
    let smooth = Wide::ordered_sum(1.0, polynomial((x - 4.0) / (x + 4.0), SCALED_ERFC));
    scaled((fraction * smooth / Wide::sum(1.0, 2.0 * x)).0, twos)
}

/// Euler's constant, and then ζ(2), ζ(3) and so on.
#[rustfmt::skip]
const ZETA: [f64; 15] = [
    0.5772156649015329, 1.6449340668482264, 1.2020569031595942, 1.0823232337111381, 1.03692775514337,
    1.0173430619844492, 1.008349277381923, 1.0040773561979444, 1.0020083928260821, 1.000994575127818,
    1.0004941886041194, 1.000246086553308, 1.0001227133475785, 1.0000612481350588, 1.000030588236307,
];

/// ln Γ(zero + t) / -t as a series in -t, where the zero is 1 or 2.
const fn series_at(zero: f64) -> [f64; 15] {
    let (mut terms, mut index) = (ZETA, 0);
    while index < terms.len() {
        terms[index] = (terms[index] - (zero - 1.0)) / (index + 1) as f64;
        index += 1;
    }
    terms
}

/// ln Γ(x) for a positive `x` below 2^1000, by Stirling's series once `x` has been raised to 10.
#[inline(never)]
fn ln_gamma(x: f64) -> Wide {
    /// B(2n) / (2n (2n - 1))
    const STIRLING: [f64; 9] = [
        1.0 / 12.0,
        -1.0 / 360.0,
        1.0 / 1260.0,
        -1.0 / 1680.0,
        1.0 / 1188.0,
        -691.0 / 360360.0,
        1.0 / 156.0,
        -3617.0 / 122400.0,
        43867.0 / 244188.0,
    ];
    let (mut raised, mut product) = (Wide::from(x), Wide::from(1.0));
    while raised.0 < 10.0 {
        (product, raised) = (product * raised, raised + 1.0);
    }
    let inverse = Wide::from(1.0) / raised;
    let series = inverse * polynomial(inverse.0 * inverse.0, STIRLING);
    (raised + -0.5) * ln_wide(raised) - raised + LN_ROOT_TWO_PI + series - ln_wide(product)
}

/// ln |Γ(x)| and the sign of Γ(x), where that is finite.
#[inline(always)]
fn signed_ln_gamma(x: f64) -> (Wide, f64) {
    if x.abs() < power_of_two(-64) {
        return (-ln(x.abs()), x);
    }
    let of_size = ln_gamma(x.abs());
    if x > 0.0 {
        return (of_size, x);
    }
    // Γ(x) Γ(-x) = -π / (x sin πx)
    let product = sin_pi(x) * -x;
    (LN_PI - ln_wide(if product.0 < 0.0 { -product } else { product }) - of_size, product.0)
}

fn is_pole(x: f64) -> bool {
    x <= 0.0 && floor(x) == x
}

entry_points! {
    fn __nv_erf(x: f64) -> f64 {
        if x.abs() < 0.75 { small_erf(x) } else { 1.0 - __nv_erfc(x.abs()) }.copysign(x)
    }

    fn __nv_erfc(x: f64) -> f64 {
        if x.abs() < 0.5 {
            return 1.0 - small_erf(x);
        }
        let tail = erfc(x.abs());
        if x < 0.0 { 2.0 - tail } else { tail }
    }

    fn __nv_lgamma(x: f64) -> f64 {
        if is_pole(x) || !x.is_finite() {
            x.abs() + f64::INFINITY
        } else if (x - 1.0).abs() < 0.0625 {
            (1.0 - x) * polynomial(1.0 - x, const { series_at(1.0) })
        } else if (x - 2.0).abs() < 0.0625 {
            (2.0 - x) * polynomial(2.0 - x, const { series_at(2.0) }) + 0.0
        } else if x > power_of_two(64) {
            let factor = ln(x) + -1.0;
            mul_add(x, factor.0, x * factor.1)
        } else {
            signed_ln_gamma(x).0.0
        }
    }

    fn __nv_tgamma(x: f64) -> f64 {
        if x == 0.0 {
            1.0 / x
        } else if is_pole(x) || x.is_nan() {
            f64::NAN
        } else {
            let (logarithm, sign) = signed_ln_gamma(x.min(256.0));
            exp(logarithm).copysign(sign)
        }
    }
}
