//! The host's vector instructions, behind four primitives.
//!
//! Everything else is ordinary loops over lanes, which the compiler vectorises once for each [`SimdLevel`].

use std::str::FromStr;

/// Which vector instructions the executor uses. Every level gives the same results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SimdLevel {
    /// One lane at a time, on any host.
    Scalar,
    Neon,
    Avx2,
    Avx512,
}

impl SimdLevel {
    const NAMES: [(Self, &str); 4] =
        [(Self::Scalar, "scalar"), (Self::Neon, "neon"), (Self::Avx2, "avx2"), (Self::Avx512, "avx512")];

    /// The levels that this host has, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::NAMES.into_iter().map(|(level, _)| level).filter(|level| level.is_available())
    }

    pub fn is_available(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        macro_rules! has {
            ($($feature:tt),*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
        }
        match self {
            Self::Scalar => true,
            Self::Neon => cfg!(target_arch = "aarch64"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "popcnt"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                Self::Avx2.is_available() && has!("avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd")
            }
            #[cfg(not(target_arch = "x86_64"))]
            Self::Avx2 | Self::Avx512 => false,
        }
    }

    /// The level that `WARPSMITH_SIMD` names, or else the host's best.
    pub(crate) fn from_environment() -> Result<Self, String> {
        match std::env::var("WARPSMITH_SIMD") {
            Ok(name) if !name.is_empty() => name.parse().map_err(|reason| format!("WARPSMITH_SIMD: {reason}")),
            _ => Ok(Self::available().last().unwrap_or(Self::Scalar)),
        }
    }
}

impl FromStr for SimdLevel {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let available = || Self::NAMES.into_iter().filter(|(level, _)| level.is_available());
        available().find(|(_, known)| *known == name).map(|(level, _)| level).ok_or_else(|| {
            let names: Vec<_> = available().map(|(_, name)| name).collect();
            format!("this host has no level `{name}`, only {}", names.join(", "))
        })
    }
}

/// What compilers do not find by themselves, on vectors of `W` lanes. Bit `i` of a mask stands for lane `i`.
pub(crate) trait Simd<const W: usize> {
    /// `new` where the mask is set and `old` elsewhere. Bits from `W` up are ignored.
    fn blend(mask: u32, new: [u32; W], old: [u32; W]) -> [u32; W];

    /// The mask of the lanes whose top bit is set.
    fn signs(lanes: [u32; W]) -> u32;

    /// The mask of the lanes that are equal.
    fn equal8(a: [u32; 8], b: [u32; 8]) -> u8;

    /// Gives each of a warp's lanes the value that its index, modulo 32, names.
    fn permute(values: [u32; 32], indices: [u32; 32]) -> [u32; 32];
}

/// For NEON, and for the parts of the scalar level that are not arithmetic.
pub(crate) struct Portable;

impl Simd<8> for Portable {
    #[inline(always)]
    fn blend(mask: u32, new: [u32; 8], old: [u32; 8]) -> [u32; 8] {
        std::array::from_fn(|lane| if mask & 1 << lane != 0 { new[lane] } else { old[lane] })
    }

    #[inline(always)]
    fn signs(lanes: [u32; 8]) -> u32 {
        (0..8).map(|lane| (lanes[lane] as i32 >> 31) as u32 & 1 << lane).sum()
    }

    #[inline(always)]
    fn equal8(a: [u32; 8], b: [u32; 8]) -> u8 {
        Self::signs(std::array::from_fn(|lane| u32::from(a[lane] == b[lane]).wrapping_neg())) as u8
    }

    #[inline(always)]
    fn permute(values: [u32; 32], indices: [u32; 32]) -> [u32; 32] {
        indices.map(|index| values[index as usize % 32])
    }
}

#[cfg(target_arch = "x86_64")]
pub(crate) mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::Simd;

    /// Named only by [`at_level`](super::at_level), inside functions that have its features.
    pub(crate) struct Avx2;
    /// As [`Avx2`].
    pub(crate) struct Avx512;

    impl Simd<8> for Avx2 {
        #[inline(always)]
        fn blend(mask: u32, new: [u32; 8], old: [u32; 8]) -> [u32; 8] {
            // SAFETY: see the type.
            unsafe {
                let to_sign = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
                let signs = _mm256_sllv_epi32(_mm256_set1_epi32(mask as i32), to_sign);
                cast(_mm256_blendv_ps(cast(old), cast(new), cast(signs)))
            }
        }

        #[inline(always)]
        fn signs(lanes: [u32; 8]) -> u32 {
            // SAFETY: see the type.
            unsafe { _mm256_movemask_ps(cast(lanes)) as u32 }
        }

        #[inline(always)]
        fn equal8(a: [u32; 8], b: [u32; 8]) -> u8 {
            // SAFETY: see the type.
            Self::signs(cast(unsafe { _mm256_cmpeq_epi32(cast(a), cast(b)) })) as u8
        }

        #[inline(always)]
        fn permute(values: [u32; 32], indices: [u32; 32]) -> [u32; 32] {
            let ([a, b, c, d], mut chunks): ([__m256; 4], [__m256i; 4]) = (cast(values), cast(indices));
            for chunk in &mut chunks {
                // SAFETY: see the type.
                unsafe {
                    let (odd, upper) = (cast(_mm256_slli_epi32(*chunk, 28)), cast(_mm256_slli_epi32(*chunk, 27)));
                    let low =
                        _mm256_blendv_ps(_mm256_permutevar8x32_ps(a, *chunk), _mm256_permutevar8x32_ps(b, *chunk), odd);
                    let high =
                        _mm256_blendv_ps(_mm256_permutevar8x32_ps(c, *chunk), _mm256_permutevar8x32_ps(d, *chunk), odd);
                    *chunk = cast(_mm256_blendv_ps(low, high, upper));
                }
            }
            cast(chunks)
        }
    }

    impl Simd<16> for Avx512 {
        #[inline(always)]
        fn blend(mask: u32, new: [u32; 16], old: [u32; 16]) -> [u32; 16] {
            // SAFETY: see the type.
            cast(unsafe { _mm512_mask_blend_epi32(mask as u16, cast(old), cast(new)) })
        }

        #[inline(always)]
        fn signs(lanes: [u32; 16]) -> u32 {
            // SAFETY: see the type.
            unsafe { _mm512_movepi32_mask(cast(lanes)).into() }
        }

        #[inline(always)]
        fn equal8(a: [u32; 8], b: [u32; 8]) -> u8 {
            // SAFETY: see the type.
            unsafe { _mm256_cmpeq_epi32_mask(cast(a), cast(b)) }
        }

        #[inline(always)]
        fn permute(values: [u32; 32], indices: [u32; 32]) -> [u32; 32] {
            let ([low, high], [first, second]): ([__m512i; 2], [__m512i; 2]) = (cast(values), cast(indices));
            // SAFETY: see the type.
            cast(unsafe { [_mm512_permutex2var_epi32(low, first, high), _mm512_permutex2var_epi32(low, second, high)] })
        }
    }
}

/// Evaluates `$body` inside a function with the features of `$level`, which closures made there inherit. In it, `S` is
/// the level's [`Simd`] and `W` its width. At the scalar level, evaluates `$scalar` if that is given.
///
/// The level must be available, as that of every [`Program`](crate::Program) is.
macro_rules! at_level {
    ($level:expr, fn<$($generic:ident: $bound:path),*>($($argument:ident: $type:ty),*) -> $result:ty $body:block
     $(else $scalar:block)?) => {{
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
        fn avx2<$($generic: $bound),*>($($argument: $type),*) -> $result {
            type S = $crate::simd::x86::Avx2;
            const W: usize = 8;
            $body
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512vl,avx512bw,avx512dq,avx512cd")]
        fn avx512<$($generic: $bound),*>($($argument: $type),*) -> $result {
            type S = $crate::simd::x86::Avx512;
            const W: usize = 16;
            $body
        }
        #[allow(dead_code, reason = "x86 has no use for it where `$scalar` is given")]
        fn portable<$($generic: $bound),*>($($argument: $type),*) -> $result {
            type S = $crate::simd::Portable;
            const W: usize = 8;
            $body
        }
        match $level {
            // SAFETY: the level is available.
            #[cfg(target_arch = "x86_64")]
            $crate::simd::SimdLevel::Avx2 => unsafe { avx2($($argument),*) },
            // SAFETY: the level is available.
            #[cfg(target_arch = "x86_64")]
            $crate::simd::SimdLevel::Avx512 => unsafe { avx512($($argument),*) },
            #[cfg(target_arch = "aarch64")]
            $crate::simd::SimdLevel::Neon => portable($($argument),*),
            _ => $crate::simd::at_level!(@first $($scalar)? { portable($($argument),*) }),
        }
    }};
    (@first $first:block $($rest:block)?) => { $first };
}
pub(crate) use at_level;

/// Holds the host's floating-point unit at its defaults (nearest, subnormals kept, no traps) until it is dropped.
/// A host program built with `-ffast-math` changes them.
pub(crate) struct DefaultFloatMode {
    saved: u64,
}

impl DefaultFloatMode {
    pub fn enter() -> Self {
        Self { saved: Self::swap(if cfg!(target_arch = "x86_64") { 0x1f80 } else { 0 }) }
    }

    #[cfg(target_arch = "x86_64")]
    fn swap(mode: u64) -> u64 {
        let (new, mut old) = (mode as u32, 0u32);
        // SAFETY: sets the mode that Rust assumes, or restores the one that the caller came with.
        unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new, options(nostack)) };
        old.into()
    }

    #[cfg(target_arch = "aarch64")]
    fn swap(mode: u64) -> u64 {
        let old;
        // SAFETY: sets the mode that Rust assumes, or restores the one that the caller came with.
        unsafe { std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) mode, options(nostack)) };
        old
    }

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    fn swap(mode: u64) -> u64 {
        mode
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        Self::swap(self.saved);
    }
}
