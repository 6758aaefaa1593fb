//! Dominators and loops on random graphs, against searches that follow their definitions.

use crate::analysis::{Cfg, Dominators, Loops};
use crate::{Block, EntityRef};

/// Whether a path leads from `from` to `to` without touching `avoided`.
fn reaches(graph: &[Vec<usize>], from: usize, to: usize, avoided: usize) -> bool {
    let (mut seen, mut work) = (vec![false; graph.len()], vec![from]);
    while let Some(node) = work.pop() {
        if node != avoided && !std::mem::replace(&mut seen[node], true) {
            work.extend(&graph[node]);
        }
    }
    seen[to]
}

#[test]
fn dominators_frontiers_and_loops_match_their_definitions() {
    for seed in 0..1000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let count = rng.usize(2..20);
        let graph: Vec<Vec<_>> =
            (0..count).map(|_| (0..rng.usize(1..3)).map(|_| rng.usize(1..count)).collect()).collect();
        let cfg = Cfg::from_successors(count, |block| graph[block.index()].iter().map(|&next| Block::new(next)));
        let dominators = Dominators::new(&cfg);
        let (loops, frontiers) = (Loops::new(&cfg, &dominators), dominators.frontiers(&cfg));
        let lists = |list: &dyn Fn(Block) -> Vec<Block>| -> Vec<Vec<usize>> {
            (0..count).map(|block| list(Block::new(block)).into_iter().map(Block::index).collect()).collect()
        };
        let in_frontier = |a, b| {
            cfg.predecessors(b).iter().any(|&from| dominators.dominates(a, from))
                && (a == b || !dominators.dominates(a, b))
        };
        let exact = lists(&|a| cfg.reverse_postorder().iter().copied().filter(|&b| in_frontier(a, b)).collect());
        let reduced = lists(&|a| frontiers.get(a.as_u32()).to_vec());
        for &a in cfg.reverse_postorder() {
            let latches: Vec<_> = cfg.predecessors(a).iter().filter(|&&from| dominators.dominates(a, from)).collect();
            assert_eq!(loops.is_header(a), !latches.is_empty(), "seed {seed}");
            for &b in cfg.reverse_postorder() {
                assert_eq!(dominators.dominates(a, b), !reaches(&graph, 0, b.index(), a.index()), "seed {seed}");
                let iterated =
                    |lists: &[Vec<usize>]| lists[a.index()].iter().any(|&next| reaches(lists, next, b.index(), count));
                assert_eq!(iterated(&reduced), iterated(&exact), "seed {seed}");
                if let Some(id) = loops.innermost(a).filter(|_| loops.is_header(a)) {
                    let inside =
                        a == b || latches.iter().any(|latch| reaches(&graph, b.index(), latch.index(), a.index()));
                    assert_eq!(loops.contains(id, b), inside, "seed {seed}");
                }
            }
        }
    }
}
