//! Seeded random programs, run by an interpreter before and after the passes; and analyses against their definitions.

mod analyses;
mod interpreter;
mod pointers;
mod programs;

use crate::{Op, Options, optimise};
use interpreter::run;
use programs::{Construction, random_module};

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("WARPSMITH_SEEDS").map_or(1500, |count| count.parse().expect("a number of seeds"))
}

#[test]
fn ssa_construction_keeps_results() {
    for seed in seeds().step_by(5) {
        let [plain, built] = [Construction::PassEverything, Construction::Minimal].map(|how| random_module(seed, how));
        for body in built.functions.values().flat_map(|function| &function.body) {
            body.verify(&built).unwrap();
        }
        assert_eq!(run(&plain, seed), run(&built, seed), "seed {seed}\n{built}");
    }
}

#[test]
fn optimisation_keeps_results() {
    let (mut before, mut after, mut vectors) = (0, 0, 0);
    for seed in seeds() {
        let original = random_module(seed, Construction::Minimal);
        let mut module = original.clone();
        optimise(&mut module, &Options { optimise: seed % 8 != 0, ..Options::default() });
        for input in 0..4 {
            assert_eq!(run(&original, input), run(&module, input), "seed {seed}, input {input}\n{original}\n{module}");
        }
        let ops = |module: &crate::Module| -> Vec<Op> {
            module.functions.values().flat_map(|function| &function.body).flat_map(|body| body.ops()).collect()
        };
        (before, after) = (before + ops(&original).len(), after + ops(&module).len());
        vectors += ops(&module).iter().filter(|op| matches!(op, Op::Load(access) if access.count > 1)).count();
    }
    assert!(after < before && vectors > 0, "the passes did nothing: {before} to {after}, {vectors} vector loads");
}
