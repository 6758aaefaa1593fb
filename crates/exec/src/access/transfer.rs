//! Loads and stores in global, generic, shared and constant memory.

use super::span::{GROUP, Pattern, Span};
use super::{AddressSpace, Addresses, Lane, Reference};
use crate::engine::gang::Gang;
use crate::engine::masks::{Active, Bits, LANES};
use crate::engine::registers::{At, Row, Rows, Sink, Slot, Source, View};
use crate::engine::step::{Outcome, Step};
use crate::engine::team::Context;
use crate::simd::Simd;

/// With more active lanes than this, loading all 32 costs less than finding the active ones.
const DENSE: u32 = 12;

/// What one lane moves: `WORDS` registers, or part of one.
pub(crate) trait Element<const WORDS: usize>: Copy + Send + Sync + 'static {
    const BYTES: u32 = size_of::<Self>() as u32;
    fn to_words(self) -> [u32; WORDS];
    fn from_words(words: [u32; WORDS]) -> Self;
}

macro_rules! elements {
    (narrow $($narrow:ty),*; wide $($wide:ty: $words:literal),*) => {
        $(impl Element<1> for $narrow {
            #[inline(always)]
            fn to_words(self) -> [u32; 1] {
                [self.into()]
            }

            #[inline(always)]
            fn from_words([word]: [u32; 1]) -> Self {
                word as Self
            }
        })*
        $(impl Element<$words> for $wide {
            #[inline(always)]
            fn to_words(self) -> [u32; $words] {
                bytemuck::cast(self)
            }

            #[inline(always)]
            fn from_words(words: [u32; $words]) -> Self {
                bytemuck::cast(words)
            }
        })*
    };
}
elements!(narrow u8, u16, u32; wide u64: 2, Quad: 4);

/// Sixteen bytes that move as one, as a GPU's do. CUB publishes a status and a value together that way.
#[cfg(target_arch = "x86_64")]
pub(crate) type Quad = std::arch::x86_64::__m128i;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) type Quad = u128;

/// Loads each active lane of a warp by itself.
#[inline(never)]
pub(super) fn load_each(
    gang: &mut Gang,
    context: &mut Context<'_>,
    reference: &Reference,
    addresses: &Addresses,
    (warp, at): (usize, At),
    active: &Active,
    sinks: &[Sink],
) -> Outcome {
    for index in Bits(active.written(warp)) {
        let words = match active.masks[warp] >> index & 1 {
            0 => [0; 4],
            _ => Lane { warp, index }.load(
                gang,
                context,
                reference.space,
                addresses.of_lane(at, index),
                reference.bytes,
            )?,
        };
        sinks.iter().zip(words).for_each(|(sink, word)| sink.set_lane(at, index, word));
    }
    Ok(())
}

#[inline(never)]
pub(super) fn store_each(
    gang: &mut Gang,
    context: &mut Context<'_>,
    reference: &Reference,
    addresses: &Addresses,
    warp: usize,
    mask: u32,
    data: &[View],
) -> Outcome {
    let at = At::warp(warp);
    Bits(mask).try_for_each(|index| {
        let words = std::array::from_fn(|word| data.get(word).map_or(0, |view| view.lane(at, index)));
        Lane { warp, index }.store(
            gang,
            context,
            (reference.space, addresses.of_lane(at, index)),
            reference.bytes,
            words,
        )
    })
}

/// A load of `T`, zero-extended, through addresses that are `WIDE` or not.
pub(crate) struct Load<T, const WORDS: usize, const WIDE: bool> {
    pub reference: Reference,
    pub results: [Slot; WORDS],
    pub element: std::marker::PhantomData<T>,
}

impl<T: Element<WORDS>, const WORDS: usize, const WIDE: bool> Step for Load<T, WORDS, WIDE> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "plain indexing is what vectorises dependably")]
    fn run<const W: usize, S: Simd<W>>(&self, gang: &mut Gang, active: &Active, context: &mut Context<'_>) -> Outcome {
        let reference = &self.reference;
        let addresses = reference.addresses(&gang.registers);
        let same_memory = match reference.space {
            AddressSpace::Global | AddressSpace::Constant(_) => true,
            AddressSpace::Shared => context.grid.blocks_per_team == 1,
            AddressSpace::Generic | AddressSpace::Local => false,
        };
        let first = active.warps.trailing_zeros() as usize;
        let common = active.whole && same_memory && addresses.are_common() && active.masks[first] == !0;
        let sinks = gang.registers.sinks(&self.results, active, common);
        for (warp, at) in Rows::new(active, common) {
            let mask = active.masks[warp];
            if let Some(span) = Span::around::<WIDE>(gang, context, reference, &addresses, (warp, at), mask, T::BYTES) {
                let place = |offset: u32| span.host.wrapping_add(offset as usize).cast::<T>();
                if mask == !0
                    && let Some(pattern) = span.pattern::<W, S, WIDE>(&addresses, at, T::BYTES)
                {
                    let mut rows = [Row::splat(0); WORDS];
                    macro_rules! fill {
                        ($starts:expr, |$start:ident, $lane:ident| $pointer:expr) => {
                            for (group, $start) in $starts.into_iter().enumerate() {
                                for $lane in 0..GROUP {
                                    // SAFETY: the pattern has been checked against the span.
                                    let words = unsafe { $pointer.read_unaligned() }.to_words();
                                    for word in 0..WORDS {
                                        rows[word].0[group * GROUP + $lane] = words[word];
                                    }
                                }
                            }
                            for word in 0..WORDS {
                                sinks[word].set_row::<W, S>(at, None, &rows[word]);
                            }
                        };
                    }
                    match pattern {
                        Pattern::Consecutive(starts) => {
                            fill!(starts, |start, lane| place(start).add(lane));
                        }
                        Pattern::Same(starts) => {
                            fill!(starts, |start, lane| place(start));
                        }
                    }
                    continue;
                }
                if let Some(offsets) = span.offsets::<W, S, WIDE>(&addresses, at, mask, T::BYTES) {
                    gather::<W, S, T, WORDS>(span.host, &offsets, sinks, at, mask, active.partial);
                    continue;
                }
            }
            load_each(gang, context, reference, &addresses, (warp, at), active, &sinks)?;
        }
        Ok(())
    }
}

#[inline(always)]
fn gather<const W: usize, S: Simd<W>, T: Element<WORDS>, const WORDS: usize>(
    host: *mut u8,
    offsets: &Row,
    sinks: [Sink; WORDS],
    at: At,
    mask: u32,
    partial: bool,
) {
    // SAFETY: every offset has been checked against the span.
    let read = |offset: u32| unsafe { host.add(offset as usize).cast::<T>().read_unaligned() }.to_words();
    if mask.count_ones() <= DENSE {
        if !partial {
            sinks.iter().for_each(|sink| sink.set_row::<W, S>(at, None, &Row::splat(0)));
        }
        for lane in Bits(mask) {
            sinks.iter().zip(read(offsets.0[lane])).for_each(|(sink, word)| sink.set_lane(at, lane, word));
        }
        return;
    }
    // Inactive lanes read the span's first element, which stays in the cache.
    let offsets = std::hint::black_box(Row::splat(0).merged::<W, S>(mask, offsets));
    let mut rows = [Row::splat(0); WORDS];
    for lane in 0..LANES {
        rows.iter_mut().zip(read(offsets.0[lane])).for_each(|(row, word)| row.0[lane] = word);
    }
    for word in 0..WORDS {
        sinks[word].set_row::<W, S>(at, partial.then_some(mask), &rows[word]);
    }
}

pub(crate) struct Store<T, const WORDS: usize, const WIDE: bool> {
    pub reference: Reference,
    pub data: [Source; WORDS],
    pub element: std::marker::PhantomData<T>,
}

impl<T: Element<WORDS>, const WORDS: usize, const WIDE: bool> Step for Store<T, WORDS, WIDE> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "plain indexing is what vectorises dependably")]
    fn run<const W: usize, S: Simd<W>>(&self, gang: &mut Gang, active: &Active, context: &mut Context<'_>) -> Outcome {
        let reference = &self.reference;
        let addresses = reference.addresses(&gang.registers);
        let data = gang.registers.views(&self.data);
        context.worker.wrote |= WIDE;
        for warp in active.each_warp() {
            let (at, mask) = (At::warp(warp), active.masks[warp]);
            if let Some(span) = Span::around::<WIDE>(gang, context, reference, &addresses, (warp, at), mask, T::BYTES) {
                let place = |offset: u32| span.host.wrapping_add(offset as usize).cast::<T>();
                if mask == !0
                    && let Some(Pattern::Consecutive(starts)) = span.pattern::<W, S, WIDE>(&addresses, at, T::BYTES)
                {
                    for (group, start) in starts.into_iter().enumerate() {
                        let mut chunks = [[0; GROUP]; WORDS];
                        for word in 0..WORDS {
                            chunks[word] = data[word].chunk(at, group);
                        }
                        for lane in 0..GROUP {
                            let element = T::from_words(std::array::from_fn(|word| chunks[word][lane]));
                            // SAFETY: the pattern has been checked against the span.
                            unsafe { place(start).add(lane).write_unaligned(element) };
                        }
                    }
                    continue;
                }
                if let Some(offsets) = span.offsets::<W, S, WIDE>(&addresses, at, mask, T::BYTES) {
                    let write = |lane: usize| {
                        let element = T::from_words(std::array::from_fn(|word| data[word].lane(at, lane)));
                        // SAFETY: every offset has been checked against the span.
                        unsafe { place(offsets.0[lane]).write_unaligned(element) };
                    };
                    if mask == !0 {
                        (0..LANES).for_each(write)
                    } else {
                        Bits(mask).for_each(write)
                    }
                    continue;
                }
            }
            store_each(gang, context, reference, &addresses, warp, mask, &data)?;
        }
        Ok(())
    }
}
