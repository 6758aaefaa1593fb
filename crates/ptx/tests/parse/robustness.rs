//! Text as people save it, damaged text, and very long functions.

use fastrand::Rng;

use crate::{body, kernel, optimised};

const SAMPLE: &str = include_str!("sample.ptx");

#[test]
fn saved_forms_of_a_file_read_alike() {
    let printed = |bytes: &[u8]| warpsmith_ptx::parse(bytes).unwrap().to_string();
    let clean = printed(SAMPLE.as_bytes());
    assert_eq!(printed(format!("\u{feff}{}\0", SAMPLE.replace('\n', "\r\n")).as_bytes()), clean);
    assert_eq!(printed(SAMPLE.replace(";\n", "; // größe { \"\n/* } */").as_bytes()), clean);
    assert_eq!(printed(&[b"// Latin-1: \xe9\n", SAMPLE.as_bytes()].concat()), clean);
}

/// Splits before and after each run of name characters.
fn tokens(text: &str) -> Vec<&[u8]> {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"%_$".contains(byte);
    text.as_bytes().chunk_by(|a, b| in_name(a) && in_name(b)).collect()
}

#[test]
fn mutated_text_never_panics() {
    const EXTRAS: [&str; 10] = ["0", "4294967295", "-1", "99999999999", "b128", "pred", "v4", "_", "\u{e9}", "\0"];
    let original = tokens(SAMPLE);
    let names: Vec<_> =
        original.iter().copied().filter(|token| token.len() > 1).chain(EXTRAS.map(str::as_bytes)).collect();
    let seeds = std::env::var("WARPSMITH_SEEDS").map_or(5000, |count| count.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..seeds {
        let (mut rng, mut mutant) = (Rng::with_seed(seed), original.clone());
        for _ in 0..rng.usize(1..3) {
            let (at, other) = (rng.usize(..mutant.len()), rng.choice(&original).unwrap());
            match rng.u8(..20) {
                0 => mutant.truncate(at + 1),
                1..4 => mutant[at] = b"",
                4..6 => mutant.insert(at, other),
                // A name of the same kind often gives valid text, which reaches the optimiser.
                _ => {
                    let Some(token) = mutant[at..].iter_mut().find(|token| token.len() > 1) else { continue };
                    let tries = std::iter::repeat_with(|| *rng.choice(&names).unwrap()).take(seed as usize % 40 + 1);
                    *token = tries.reduce(|kept, next| if kept[0] == token[0] { kept } else { next }).unwrap();
                }
            }
        }
        let text = mutant.concat();
        let outcome = std::panic::catch_unwind(|| {
            warpsmith_ptx::parse(&text).map(|mut module| ir::optimise(&mut module, &ir::Options::default())).is_ok()
        });
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}\n{}", String::from_utf8_lossy(&text))));
    }
    assert!(accepted > seeds / 20 && accepted < seeds, "{accepted} of {seeds} mutants were accepted");
}

#[test]
fn long_chains_of_blocks_need_no_deep_stack() {
    const STEPS: usize = 20_000;
    let step = |index| {
        format!("add.u32 %r1, %r1, %r2; setp.eq.u32 %p1, %r1, {index}; @%p1 bra done; st.global.u32 [%rd0], %r1;")
    };
    let steps: String = (0..STEPS).map(step).collect();
    let module =
        optimised(&kernel(&format!("mov.u32 %r1, 0; mov.u32 %r2, %tid.x; {steps} done: st.global.u32 [%rd0], %r1;")));
    assert!(body(&module).blocks.len() > STEPS);
}
