//! Loads and stores in global, generic, shared and constant memory.

use std::marker::PhantomData;

use super::span::{GROUP, GROUPS, Pattern, Spans};
use super::{AddressSpace, Addresses, Lane, Reference, local};
use crate::engine::gang::Gang;
use crate::engine::masks::{Active, Bits, LANES};
use crate::engine::registers::{At, Rows, Sink, Slot, Source, View};
use crate::engine::step::{Outcome, Step};
use crate::engine::team::Context;
use crate::simd::{Simd, Vector};

/// Up to this many active lanes, looking for a pattern costs more than it saves.
const SPARSE: u32 = 8;

/// What one lane moves: `WORDS` registers, or part of one.
pub(crate) trait Element<const WORDS: usize>: bytemuck::Pod + Send + Sync + 'static {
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
    mask: u32,
    sinks: &[Sink],
) -> Outcome {
    for index in Bits(mask) {
        let words =
            Lane { warp, index }.load(gang, context, reference.space, addresses.of_lane(at, index), reference.bytes)?;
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

/// The words of eight elements that lie side by side at `place`, which has been checked.
#[inline(always)]
unsafe fn read_group<S: Simd, T: Element<WORDS>, const WORDS: usize>(place: *const T) -> [S::Eight; WORDS] {
    // SAFETY: the caller's.
    let mut words: [S::Eight; WORDS] = unsafe {
        match T::BYTES {
            1 => [S::Eight::widen_bytes(*place.cast()); WORDS],
            2 => [S::Eight::widen_halves(*place.cast()); WORDS],
            _ => place.cast::<[S::Eight; WORDS]>().read_unaligned(),
        }
    };
    for _ in 0..WORDS.ilog2() {
        let before = words;
        for pair in 0..WORDS / 2 {
            [words[pair], words[WORDS / 2 + pair]] = S::Eight::unzip([before[2 * pair], before[2 * pair + 1]]);
        }
    }
    words
}

/// The inverse of [`read_group`].
#[inline(always)]
unsafe fn write_group<S: Simd, T: Element<WORDS>, const WORDS: usize>(place: *mut T, mut words: [S::Eight; WORDS]) {
    for _ in 0..WORDS.ilog2() {
        let before = words;
        for pair in 0..WORDS / 2 {
            [words[2 * pair], words[2 * pair + 1]] = S::Eight::zip([before[pair], before[WORDS / 2 + pair]]);
        }
    }
    // SAFETY: the caller's.
    unsafe {
        if T::BYTES >= 4 {
            return place.cast::<[S::Eight; WORDS]>().write_unaligned(words);
        }
        for (lane, word) in bytemuck::cast::<_, [u32; GROUP]>(words[0]).into_iter().enumerate() {
            *place.add(lane) = T::from_words([word; WORDS]);
        }
    }
}

/// A load of `T`, zero-extended, through addresses that are `WIDE` or not.
pub(crate) struct Load<T, const WORDS: usize, const WIDE: bool> {
    pub reference: Reference,
    pub results: [Slot; WORDS],
    pub element: PhantomData<T>,
}

impl<T: Element<WORDS>, const WORDS: usize, const WIDE: bool> Step for Load<T, WORDS, WIDE> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "plain indexing keeps these loops in registers")]
    fn run<S: Simd>(&self, gang: &mut Gang, active: &Active, context: &mut Context<'_>) -> Outcome {
        let mut spans = Spans::<WIDE>::new(&self.reference, gang, T::BYTES);
        let common = active.whole && spans.addresses.are_common() && {
            let same_memory = match self.reference.space {
                AddressSpace::Global | AddressSpace::Constant(_) => true,
                _ => context.grid.blocks_per_team == 1 && !WIDE,
            };
            same_memory && active.masks[active.warps.trailing_zeros() as usize] == !0
        };
        let sinks = gang.registers.sinks(&self.results, active, common);
        for (warp, at) in Rows::new(active, common) {
            let mask = active.masks[warp];
            macro_rules! set_lane {
                ($lane:expr, $place:expr) => {
                    // SAFETY: the place has been checked against the span, and is aligned.
                    let words = unsafe { $place.read_volatile() }.to_words();
                    for word in 0..WORDS {
                        sinks[word].set_lane(at, $lane, words[word]);
                    }
                };
            }
            let mut left = mask;
            if let Some(span) = spans.of_warp(gang, context, warp, at, mask) {
                // Where the lanes that are not active happen to be valid too, loading them does no harm.
                let dense = mask.count_ones() > SPARSE;
                let pattern = if dense { spans.pattern::<S>(&span, at) } else { None };
                if let Some(pattern @ (Pattern::Consecutive | Pattern::Same)) = pattern {
                    let mut rows = [[S::Eight::splat(0); GROUPS]; WORDS];
                    macro_rules! fill {
                        (|$place:ident| $words:expr) => {{
                            for group in 0..GROUPS {
                                let $place = spans.place::<T>(&span, at, group * GROUP);
                                // SAFETY: the pattern has been checked against the span.
                                let words = unsafe { $words };
                                for word in 0..WORDS {
                                    rows[word][group] = words[word];
                                }
                            }
                            for word in 0..WORDS {
                                sinks[word].set::<S>(at, active.kept(warp), bytemuck::cast(rows[word]));
                            }
                        }};
                    }
                    if pattern == Pattern::Consecutive {
                        spans.prefetch(context, spans.place(&span, at, 0));
                        fill!(|place| read_group::<S, T, WORDS>(place));
                    } else {
                        fill!(|place| splat_element::<S, T, WORDS>(place));
                    }
                    continue;
                } else if pattern.is_some() && mask == !0 {
                    for lane in 0..LANES {
                        set_lane!(lane, spans.place::<T>(&span, at, lane));
                    }
                    continue;
                }
                while left != 0 {
                    let lane = left.trailing_zeros() as usize % LANES;
                    let Some(place) = spans.checked_place::<T>(&span, at, lane) else { break };
                    set_lane!(lane, place);
                    left &= left - 1;
                }
            } else if WIDE
                && self.reference.space == AddressSpace::Generic
                && local::load::<S, WORDS>(gang, context, (&spans.addresses, T::BYTES), (active, warp), &sinks)
                    .is_some()
            {
                continue;
            }
            if left != 0 {
                load_each(gang, context, &self.reference, &{ spans.addresses }, (warp, at), left, &{ sinks })?;
            }
            if !active.partial {
                // Dead lanes get a value too, so that none is stale.
                for sink in sinks {
                    sink.set::<S>(at, Some(!mask), S::splat(0));
                }
            }
        }
        Ok(())
    }
}

/// The words of the element at `place`, which has been checked, each in eight lanes.
#[inline(always)]
unsafe fn splat_element<S: Simd, T: Element<WORDS>, const WORDS: usize>(place: *const T) -> [S::Eight; WORDS] {
    let mut vectors = [S::Eight::splat(0); WORDS];
    // SAFETY: the caller's.
    for (vector, word) in vectors.iter_mut().zip(unsafe { *place }.to_words()) {
        *vector = S::Eight::splat(word);
    }
    vectors
}

pub(crate) struct Store<T, const WORDS: usize, const WIDE: bool> {
    pub reference: Reference,
    pub data: [Source; WORDS],
    pub element: PhantomData<T>,
}

impl<T: Element<WORDS>, const WORDS: usize, const WIDE: bool> Step for Store<T, WORDS, WIDE> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "plain indexing keeps these loops in registers")]
    fn run<S: Simd>(&self, gang: &mut Gang, active: &Active, context: &mut Context<'_>) -> Outcome {
        let mut spans = Spans::<WIDE>::new(&self.reference, gang, T::BYTES);
        let data = gang.registers.views(&self.data);
        context.worker.wrote |= WIDE;
        for warp in active.each_warp() {
            let (at, mask) = (At::warp(warp), active.masks[warp]);
            let mut left = mask;
            let span = spans.of_warp(gang, context, warp, at, mask);
            if WIDE
                && let Some(simulated) = &mut context.worker.simulated
                && let Some(span) = span.filter(|span| span.is_global)
            {
                if spans.are_valid::<S>(&span, at, mask) {
                    let mut elements = [T::from_words([0; WORDS]); LANES];
                    for lane in 0..LANES {
                        let mut words = [0; WORDS];
                        for word in 0..WORDS {
                            words[word] = data[word].lane(at, lane);
                        }
                        elements[lane] = T::from_words(words);
                    }
                    let offsets = spans.offsets::<S>(&span, at, mask);
                    simulated.writes.store_lanes(span.host, &offsets, mask, bytemuck::cast_slice(&elements));
                    continue;
                }
            } else if let Some(span) = span {
                macro_rules! write_lane {
                    ($lane:expr, $place:expr) => {
                        let mut words = [0; WORDS];
                        for word in 0..WORDS {
                            words[word] = data[word].lone_lane(at, $lane);
                        }
                        // SAFETY: the place has been checked against the span, and is aligned.
                        unsafe { $place.write_volatile(T::from_words(words)) };
                    };
                }
                match if mask == !0 { spans.pattern::<S>(&span, at) } else { None } {
                    Some(Pattern::Consecutive) => {
                        spans.prefetch(context, spans.place(&span, at, 0));
                        for group in 0..GROUPS {
                            let mut words = [S::Eight::splat(0); WORDS];
                            for word in 0..WORDS {
                                words[word] = data[word].group::<S>(at, group);
                            }
                            // SAFETY: the pattern has been checked against the span.
                            unsafe { write_group::<S, T, WORDS>(spans.place(&span, at, group * GROUP), words) };
                        }
                        continue;
                    }
                    Some(_) => {
                        for lane in 0..LANES {
                            write_lane!(lane, spans.place::<T>(&span, at, lane));
                        }
                        continue;
                    }
                    None => {}
                }
                while left != 0 {
                    let lane = left.trailing_zeros() as usize % LANES;
                    let Some(place) = spans.checked_place::<T>(&span, at, lane) else { break };
                    write_lane!(lane, place);
                    left &= left - 1;
                }
            } else if WIDE
                && self.reference.space == AddressSpace::Generic
                && local::store::<S, WORDS>(gang, context, (&spans.addresses, T::BYTES), (active, warp), &data)
                    .is_some()
            {
                continue;
            }
            if left != 0 {
                store_each(gang, context, &self.reference, &{ spans.addresses }, warp, left, &{ data })?;
            }
        }
        Ok(())
    }
}
