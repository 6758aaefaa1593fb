//! Damaged files give an error or a usable module, and never a panic.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use warpsmith_object::*;

use crate::link::program;
use crate::samples::{Packing, fatbin, module};

fn samples() -> Vec<Vec<u8>> {
    let cubin = module(90).write();
    let packed = [Packing::Plain, Packing::Lz4, Packing::Zstd].map(|packing| fatbin(&cubin, packing));
    [cubin, module(80).write(), program().write()].into_iter().chain(packed).collect()
}

#[test]
fn a_cut_before_the_program_headers_is_reported() {
    for bytes in samples() {
        for length in 0..image_size(|length| &bytes[..length]).unwrap() {
            assert!(cubins_in(&bytes[..length]).is_err(), "{length} of {} bytes", bytes.len());
        }
    }
    let error = Cubin::read(&module(90).write()[..500]).unwrap_err();
    assert!(error.to_string().starts_with("truncated or damaged cubin: "), "{error}");
}

#[test]
fn an_absurd_decompressed_size_is_refused() {
    for packing in [Packing::Lz4, Packing::Zstd] {
        let mut bytes = fatbin(&module(90).write(), packing);
        for size in [3_u64 << 30, u64::MAX] {
            bytes[72..80].copy_from_slice(&size.to_le_bytes());
            assert!(cubins_in(&bytes).unwrap_err().to_string().contains(&size.to_string()));
        }
    }
}

#[test]
fn mutants_are_refused_or_can_be_linked_and_written() {
    let samples = samples();
    let byte = prop_oneof![Just(0), Just(0xff), 0..16_u8, any::<u8>()];
    let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(30_000) };
    proptest!(config, |(sample: Index, edits in prop::collection::vec((any::<Index>(), byte, 1..9_usize), 1..4))| {
        let mut bytes = sample.get(&samples).clone();
        for (place, value, run) in edits {
            let start = place.index(bytes.len());
            bytes[start..].iter_mut().take(run).for_each(|byte| *byte = value);
        }
        for cubin in cubins_in(&bytes).unwrap_or_default() {
            prop_assert!(cubin.write().len() < 64 << 20);
            let mut linker = Linker::new(cubin.arch);
            if let Ok(linked) = linker.add("mutant", cubin).and_then(|()| linker.finish()) {
                prop_assert!(linked.write().len() < 64 << 20);
            }
        }
    });
}
