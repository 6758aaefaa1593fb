//! Sets of lanes and of warps.

use std::ops::{BitAnd, BitOr, BitXor, Index, IndexMut, Not};

use crate::simd::Simd;

pub(crate) const LANES: usize = 32;
/// The warps of a gang. With eight, their masks are one 256-bit vector and their registers fit the L1 cache.
pub(crate) const WARPS: usize = 8;

/// The positions of the set bits, lowest first.
#[derive(Clone, Copy)]
pub(crate) struct Bits(pub u32);

impl Iterator for Bits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let bits = self.0;
        self.0 = bits & bits.wrapping_sub(1);
        (bits != 0).then_some(bits.trailing_zeros() as usize % LANES)
    }
}

/// One word for each warp of a gang: usually a lane mask.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(32))]
pub(crate) struct Masks(pub [u32; WARPS]);

impl Masks {
    pub const NONE: Self = Self::splat(0);

    #[inline(always)]
    pub const fn splat(word: u32) -> Self {
        Self([word; WARPS])
    }

    /// Every lane of the given warps.
    #[inline(always)]
    pub fn of_warps(warps: u8) -> Self {
        Self::splat(warps.into())
            .zip(Self([1, 2, 4, 8, 16, 32, 64, 128]), |set, bit| if set & bit != 0 { !0 } else { 0 })
    }

    #[inline(always)]
    pub fn zip(mut self, other: Self, combine: impl Fn(u32, u32) -> u32) -> Self {
        for warp in 0..WARPS {
            self.0[warp] = combine(self.0[warp], other.0[warp]);
        }
        self
    }

    /// The bits of `new` where `select` is set, and these elsewhere.
    #[inline(always)]
    pub fn merged(self, select: Self, new: Self) -> Self {
        self ^ ((self ^ new) & select)
    }

    /// The warps whose words are equal.
    #[inline(always)]
    pub fn equal<const W: usize, S: Simd<W>>(self, other: Self) -> u8 {
        S::equal8(self.0, other.0)
    }

    /// The warps with any lane.
    #[inline(always)]
    pub fn occupied<const W: usize, S: Simd<W>>(self) -> u8 {
        !self.equal::<W, S>(Self::NONE)
    }

    #[inline(always)]
    pub fn least(self) -> u32 {
        self.0.into_iter().fold(u32::MAX, u32::min)
    }
}

macro_rules! bitwise {
    ($($trait:ident $method:ident),*) => {$(
        impl $trait for Masks {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.zip(other, u32::$method)
            }
        }
    )*};
}
bitwise!(BitAnd bitand, BitOr bitor, BitXor bitxor);

impl Not for Masks {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self ^ Self::splat(!0)
    }
}

impl Index<usize> for Masks {
    type Output = u32;

    #[inline(always)]
    fn index(&self, warp: usize) -> &u32 {
        &self.0[warp % WARPS]
    }
}

impl IndexMut<usize> for Masks {
    #[inline(always)]
    fn index_mut(&mut self, warp: usize) -> &mut u32 {
        &mut self.0[warp % WARPS]
    }
}

/// The lanes that run an instruction.
#[derive(Clone, Copy)]
pub(crate) struct Active {
    pub masks: Masks,
    /// The warps that have any.
    pub warps: u8,
    /// Whether one of those warps has a live lane that is not active, whose registers must be kept.
    pub partial: bool,
    /// Whether every live lane of the gang is active.
    pub whole: bool,
}

impl Active {
    #[inline(always)]
    pub fn new<const W: usize, S: Simd<W>>(masks: Masks, live: Masks) -> Self {
        let (warps, intact) = (masks.occupied::<W, S>(), masks.equal::<W, S>(live));
        Self { masks, warps, partial: warps & !intact != 0, whole: intact == u8::MAX }
    }

    /// Some lanes of one warp. Everything else is kept.
    pub fn of_warp(warp: usize, lanes: u32) -> Self {
        let mut masks = Masks::NONE;
        masks[warp] = lanes;
        Self { masks, warps: 1 << warp, partial: true, whole: false }
    }

    /// For a write to uniform registers, which all the lanes of a warp see.
    #[inline(always)]
    pub fn widened<const W: usize, S: Simd<W>>(&self, live: Masks) -> Self {
        let whole = self.warps == live.occupied::<W, S>();
        Self { masks: Masks::of_warps(self.warps), warps: self.warps, partial: false, whole }
    }

    /// The lanes of a warp's row that a write must leave alone are those outside this mask, if there is one.
    #[inline(always)]
    pub fn kept(&self, warp: usize) -> Option<u32> {
        self.partial.then_some(self.masks[warp])
    }

    /// The lanes that a write covers. It takes dead lanes along, so that no stale value is left in them.
    #[inline(always)]
    pub fn written(&self, warp: usize) -> u32 {
        self.kept(warp).unwrap_or(!0)
    }

    #[inline(always)]
    pub fn each_warp(&self) -> Bits {
        Bits(self.warps.into())
    }
}
