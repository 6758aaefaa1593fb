//! One machine instruction on many operands: what proves the executor's reading of an instruction, with no compiler
//! in between.
//!
//! The frame is a kernel that loads registers, runs the instruction and stores them again. Each row of its buffers
//! holds a pair: eight of general registers, four of uniform ones, and then the predicates beside the uniform ones.

use crate::Type::*;
use crate::kernel::{BLOCK, Kernel};
use crate::{Rng, operands};

const THREADS: usize = 1024;
const GENERAL_ROWS: usize = 8;
const ROWS: usize = 13;
const WORD_BYTES: usize = 16;

/// The low bytes of the move that the instruction replaces.
const MARKER: [u8; 8] = 0x5107_5107_001e_7802_u64.to_le_bytes();

/// The operands are the same for every instruction. All those of one warp have one type.
pub fn kernel() -> Kernel {
    let rng = &mut Rng::with_seed(0);
    let mut input = vec![0; ROWS * THREADS];
    for (warp, ty) in (0..THREADS / 32).zip([F32, S32, F64, F16x2, F32, BF16x2, U64, B32].into_iter().cycle()) {
        let mut pair = || (0..64).step_by(ty.bits() as usize).map(|at| operands::any(rng, ty) << at).sum();
        for row in 0..ROWS - 1 {
            let lanes = &mut input[row * THREADS + 32 * warp..][..32];
            if row < GENERAL_ROWS { lanes.fill_with(&mut pair) } else { lanes.fill(pair()) }
        }
        let uniform_predicates = rng.u64(..128) << 32;
        input[(ROWS - 1) * THREADS + 32 * warp..][..32].fill_with(|| uniform_predicates | rng.u64(..128));
    }
    let (name, uniforms) = ("frame".into(), std::array::from_fn(|_| rng.u64(..)));
    Kernel { name, ptx: String::new(), threads: THREADS, block: BLOCK, input, uniforms, output_rows: ROWS }
}

fn marker(cubin: &[u8]) -> usize {
    cubin.windows(MARKER.len()).position(|bytes| bytes == MARKER).expect("the frame has a marker")
}

/// The instructions that follow the marker in a cubin, and whatever follows them.
pub fn words_after_marker(cubin: &[u8]) -> impl Iterator<Item = u128> {
    cubin[marker(cubin) + WORD_BYTES..].as_chunks().0.iter().map(|&bytes| u128::from_le_bytes(bytes))
}

/// The frame's cubin around an instruction.
pub fn around(frame: &[u8], word: u128) -> Vec<u8> {
    let mut cubin = frame.to_vec();
    cubin[marker(frame)..][..WORD_BYTES].copy_from_slice(&word.to_le_bytes());
    cubin
}
