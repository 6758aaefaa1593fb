//! What the hot loops want of the host's processor.

/// Runs `work`, which must be inlined, with instructions that count bits and compare whole rows, if the host has them.
#[inline(always)]
pub(crate) fn with_modern_instructions<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn modern<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        static IS_MODERN: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| exec::SimdLevel::Avx2.is_available());
        if *IS_MODERN {
            // SAFETY: that level has all those features.
            return unsafe { modern(work) };
        }
    }
    work()
}

/// Asks for the cache line at any address.
#[inline(always)]
pub(crate) fn prefetch<T>(_address: *const T) {
    // SAFETY: a hint, which cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0)
    }
}
