//! Numbers of about 104 bits, as the sum of two doubles. Nothing here copes with overflow.

use core::f64::math::{mul_add, sqrt};
use core::ops::{Add, Div, Mul, Neg, Sub};

/// The first part is the sum, rounded.
#[derive(Clone, Copy)]
pub struct Wide(pub f64, pub f64);

impl From<f64> for Wide {
    #[inline(always)]
    fn from(x: f64) -> Self {
        Self(x, 0.0)
    }
}

impl Wide {
    #[inline(always)]
    pub fn sum(a: f64, b: f64) -> Self {
        let sum = a + b;
        let from_b = sum - a;
        Self(sum, (a - (sum - from_b)) + (b - from_b))
    }

    /// As `sum`, where `large` is the larger in size, or zero.
    #[inline(always)]
    pub fn ordered_sum(large: f64, small: f64) -> Self {
        let sum = large + small;
        Self(sum, small - (sum - large))
    }

    #[inline(always)]
    pub fn product(a: f64, b: f64) -> Self {
        let product = a * b;
        Self(product, mul_add(a, b, -product))
    }

    /// Multiplies by a power of two.
    #[inline(always)]
    pub fn times_exactly(self, factor: f64) -> Self {
        Self(self.0 * factor, self.1 * factor)
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        let root = sqrt(self.0);
        let correction = (mul_add(-root, root, self.0) + self.1) / (2.0 * root);
        Self::ordered_sum(root, if root == 0.0 { 0.0 } else { correction })
    }
}

impl Neg for Wide {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0, -self.1)
    }
}

impl Add for Wide {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let sum = Self::sum(self.0, other.0);
        Self::ordered_sum(sum.0, sum.1 + (self.1 + other.1))
    }
}

impl Add<f64> for Wide {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: f64) -> Self {
        let sum = Self::sum(self.0, other);
        Self::ordered_sum(sum.0, sum.1 + self.1)
    }
}

impl Sub for Wide {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Wide {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let product = Self::product(self.0, other.0);
        Self::ordered_sum(product.0, mul_add(self.0, other.1, mul_add(self.1, other.0, product.1)))
    }
}

impl Mul<f64> for Wide {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: f64) -> Self {
        let product = Self::product(self.0, other);
        Self::ordered_sum(product.0, mul_add(self.1, other, product.1))
    }
}

impl Div for Wide {
    type Output = Self;

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let inverse = 1.0 / other.0;
        let quotient = self.0 * inverse;
        let rest = mul_add(-quotient, other.1, mul_add(-quotient, other.0, self.0) + self.1);
        Self::ordered_sum(quotient, rest * inverse)
    }
}
