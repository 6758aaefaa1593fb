//! Brings a warp's threads together again on a reconvergence stack.
//!
//! Each region's head pushes a token, and its join waits for that. A thread that leaves a region by another way still has
//! the token above it. It can pass over tokens to wait for one of another kind, unless that is the plainest of the
//! three kinds. A region whose token cannot be passed over is dropped, so its threads meet further out.

use super::converge::{Convergence, insert};
use super::divergence::{Divergence, Region};
use crate::machine::{Function, Kind};

const KINDS: u8 = 3;

pub fn run<O>(function: &mut Function<O>) -> Convergence {
    let mut regions = Divergence::new(function, true).regions;
    // In the order in which any path pushes them.
    regions.sort_by_key(|region| (region.head, std::cmp::Reverse(region.join)));
    let depth = loop {
        let (depth, dropped) = choose_kinds(function, &mut regions);
        if !dropped.contains(&true) {
            break depth;
        }
        let mut dropped = dropped.into_iter();
        regions.retain(|_| dropped.next() == Some(false));
    };
    for &Region { head, join, barrier, .. } in &regions {
        let wait = insert(function, join, 0, Kind::Wait { barrier });
        let end = function.blocks[head].insts.len() + 1 - function.blocks[head].successors.len();
        insert(function, head, end, Kind::Enlist { barrier, wait });
    }
    Convergence { barriers: 0, ends_together: true, depth }
}

/// Gives the most tokens that the stack may hold, and the regions that must be dropped.
fn choose_kinds<O>(function: &Function<O>, regions: &mut [Region]) -> (usize, Vec<bool>) {
    let (mut dropped, mut passed) = (vec![false; regions.len()], vec![Vec::new(); regions.len()]);
    let mut waits_for = vec![None; function.blocks.len()];
    regions.iter().enumerate().for_each(|(index, region)| waits_for[region.join] = Some(index));
    // The tokens that may be on the stack as each block starts, from the bottom.
    let mut arriving = vec![Vec::new(); if regions.is_empty() { 0 } else { function.blocks.len() }];
    let (mut pushed, mut depth) = (0, 0);
    for id in 0..arriving.len() {
        arriving[id].sort_unstable();
        arriving[id].dedup();
        let mut stack: Vec<usize> = arriving[id].clone();
        if let Some(own) = waits_for[id] {
            passed[own] = stack.extract_if(.., |&mut token| token >= own).filter(|&token| token != own).collect();
        }
        while regions.get(pushed).is_some_and(|region| region.head == id) {
            stack.push(pushed);
            pushed += 1;
        }
        depth = depth.max(stack.len());
        for &next in &function.blocks[id].successors {
            if next > id {
                arriving[next].extend(&stack);
            } else {
                // These would pile up with each iteration.
                stack.iter().filter(|token| !arriving[next].contains(token)).for_each(|&token| dropped[token] = true);
            }
        }
    }
    for own in (0..regions.len()).rev() {
        passed[own].retain(|&token| !dropped[token]);
        let is_free = |kind: &u8| passed[own].iter().all(|&token| *kind != 0 && regions[token].barrier != *kind);
        let kind = (0..KINDS).find(is_free).unwrap_or(KINDS - 1);
        passed[own].iter().filter(|&&token| regions[token].barrier == kind).for_each(|&token| dropped[token] = true);
        regions[own].barrier = kind;
    }
    (depth, dropped)
}
