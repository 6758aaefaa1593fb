//! Moves 8 by 8 matrices of 16-bit elements. Lane `4g + t` holds elements `2t` and `2t + 1` of row `g`.

use super::require_whole_warps;
use crate::access::span::Spans;
use crate::access::{Lane, Reference};
use crate::engine::gang::Gang;
use crate::engine::masks::{Active, LANES};
use crate::engine::registers::{At, Row, Slot, Source};
use crate::engine::step::{Outcome, Step};
use crate::engine::team::Context;
use crate::simd::Simd;

const ROWS: usize = 8;
type MatrixRow = [u32; 4];

#[inline(always)]
fn transposed<S: Simd>(matrix: S::Wide) -> S::Wide {
    let upper = Row::of::<S>(S::permute(matrix, Row::from_fn(|lane| (lane % 4 * 8 + lane / 8) as u32).wide::<S>()));
    let lower = Row::of::<S>(S::permute(matrix, Row::from_fn(|lane| (lane % 4 * 8 + lane / 8 + 4) as u32).wide::<S>()));
    let (shifts, mut result) = (Row::from_fn(|lane| (lane / 4 % 2 * 16) as u32), Row::splat(0));
    for lane in 0..LANES {
        result.0[lane] = upper.0[lane] >> shifts.0[lane] & 0xffff | lower.0[lane] >> shifts.0[lane] << 16;
    }
    result.wide::<S>()
}

pub(crate) enum Movement {
    Transpose {
        result: Slot,
        source: Source,
    },
    /// Between registers and shared memory, where lane `8m + g` addresses row `g` of matrix `m`.
    Load {
        reference: Reference,
        results: Vec<Slot>,
        transpose: bool,
    },
    Store {
        reference: Reference,
        sources: Vec<Source>,
        transpose: bool,
    },
}

/// The rows that the first `count` lanes of a warp address.
#[inline(always)]
fn rows<S: Simd>(
    gang: &mut Gang,
    context: &mut Context<'_>,
    (reference, spans): (&Reference, &mut Spans<'_, false>),
    warp: usize,
    count: usize,
) -> Outcome<[*mut MatrixRow; LANES]> {
    let (at, mask, mut rows) = (At::warp(warp), u32::MAX >> (LANES - count), [std::ptr::null_mut(); LANES]);
    let span = match spans.of_warp(gang, context, warp, at, mask) {
        Some(span) if spans.are_valid::<S>(&span, at, mask) => Some(span),
        _ => None,
    };
    for (index, row) in rows[..count].iter_mut().enumerate() {
        *row = match &span {
            Some(span) => spans.place(span, at, index),
            None => {
                let place = (reference.space, spans.addresses.of_lane(at, index));
                Lane { warp, index }.resolve(gang, context, place, reference.bytes, reference.kind)?.pointer.cast()
            }
        };
    }
    Ok(rows)
}

impl Step for Movement {
    #[inline(always)]
    fn run<S: Simd>(&self, gang: &mut Gang, active: &Active, context: &mut Context<'_>) -> Outcome {
        require_whole_warps(active)?;
        match self {
            &Self::Transpose { result, source } => {
                let (view, sink) = (gang.registers.view(source), gang.registers.sink(result, active, false));
                for warp in active.each_warp() {
                    sink.set::<S>(At::warp(warp), None, transposed::<S>(view.wide::<S>(At::warp(warp))));
                }
            }
            Self::Load { reference, results, transpose } => {
                let mut spans = Spans::new(reference, gang, reference.bytes);
                for warp in active.each_warp() {
                    let rows = rows::<S>(gang, context, (reference, &mut spans), warp, ROWS * results.len())?;
                    for (&result, rows) in results.iter().zip(rows.as_chunks::<ROWS>().0) {
                        // SAFETY: `rows` has checked them.
                        let mut matrix = bytemuck::cast(rows.map(|row| unsafe { *row }));
                        if *transpose {
                            matrix = transposed::<S>(matrix);
                        }
                        gang.registers.sink(result, active, false).set::<S>(At::warp(warp), None, matrix);
                    }
                }
            }
            Self::Store { reference, sources, transpose } => {
                let mut spans = Spans::new(reference, gang, reference.bytes);
                for warp in active.each_warp() {
                    let rows = rows::<S>(gang, context, (reference, &mut spans), warp, ROWS * sources.len())?;
                    for (&source, rows) in sources.iter().zip(rows.as_chunks::<ROWS>().0) {
                        let mut matrix = gang.registers.view(source).wide::<S>(At::warp(warp));
                        if *transpose {
                            matrix = transposed::<S>(matrix);
                        }
                        for (row, words) in rows.iter().zip(bytemuck::cast::<_, [MatrixRow; ROWS]>(matrix)) {
                            // SAFETY: `rows` has checked them.
                            unsafe { row.write(words) };
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
