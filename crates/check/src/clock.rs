//! Vector clocks that share their structure.
//!
//! A clock maps keys to rows of times. It is an immutable tree, and a join reuses every subtree that it can, so passing
//! knowledge along a chain of a million threads costs a few nodes for each link.

use std::sync::Arc;

use crate::Row;

const BITS: u32 = 3;
const FAN: usize = 1 << BITS;

enum Node {
    Leaf(Row),
    /// The bits of a key from `shift` on choose the child.
    Branch {
        shift: u32,
        children: [Clock; FAN],
    },
}

/// All its times are zero by default.
#[derive(Clone, Default)]
pub(crate) struct Clock(Option<Arc<Node>>);

impl Clock {
    /// A clock with one row. Clocks that are joined must agree on `largest_key`.
    pub fn of(key: u64, largest_key: u64, row: Row) -> Clock {
        let mut clock = Clock(Some(Arc::new(Node::Leaf(row))));
        for shift in (0..u64::BITS - largest_key.leading_zeros()).step_by(BITS as usize) {
            let mut children: [Clock; FAN] = Default::default();
            children[(key >> shift) as usize % FAN] = clock;
            clock = Clock(Some(Arc::new(Node::Branch { shift, children })));
        }
        clock
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_none()
    }

    pub fn time(&self, key: u64, column: usize) -> u32 {
        match self.0.as_deref() {
            None => 0,
            Some(Node::Leaf(row)) => row[column],
            Some(Node::Branch { shift, children }) => children[(key >> shift) as usize % FAN].time(key, column),
        }
    }

    /// Whether both are one tree.
    pub fn is(&self, other: &Clock) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    /// Takes the later of each pair of times.
    pub fn join(&mut self, other: &Clock) {
        if let Some(joined) = self.joined(other) {
            *self = joined;
        }
    }

    /// `None` if that is this very clock. Of two equal subtrees `other`'s is taken, so they are compared only once.
    fn joined(&self, other: &Clock) -> Option<Clock> {
        let node = match (self.0.as_deref(), other.0.as_deref()) {
            _ if self.is(other) => return None,
            (_, None) => return None,
            (Some(Node::Leaf(own)), Some(Node::Leaf(theirs))) => {
                let row: Row = std::array::from_fn(|column| own[column].max(theirs[column]));
                if row == *theirs {
                    return Some(other.clone());
                } else if row == *own {
                    return None;
                }
                Node::Leaf(row)
            }
            (Some(Node::Branch { shift, children: own }), Some(Node::Branch { children: theirs, .. })) => {
                let mut changed: [_; FAN] = std::array::from_fn(|child| own[child].joined(&theirs[child]));
                if (0..FAN).all(|child| changed[child].as_ref().unwrap_or(&own[child]).is(&theirs[child])) {
                    return Some(other.clone());
                } else if changed.iter().all(Option::is_none) {
                    return None;
                }
                let children = std::array::from_fn(|child| changed[child].take().unwrap_or_else(|| own[child].clone()));
                Node::Branch { shift: *shift, children }
            }
            _ => return Some(other.clone()),
        };
        Some(Clock(Some(Arc::new(node))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_agree_with_plain_vectors() {
        const KEYS: usize = 100;
        let mut random = fastrand::Rng::with_seed(1);
        let (mut clocks, mut plain) = (vec![Clock::default(); 6], vec![[[0; 32]; KEYS]; 6]);
        for _ in 0..2000 {
            let (to, from, key) = (random.usize(..6), random.usize(..6), random.usize(..KEYS));
            let (mut news, mut plain_news) = (clocks[from].clone(), plain[from]);
            if random.bool() {
                plain_news = [[0; 32]; KEYS];
                plain_news[key][random.usize(..2)] = random.u32(..50);
                news = Clock::of(key as u64, KEYS as u64 - 1, plain_news[key]);
            }
            clocks[to].join(&news);
            for (key, column) in (0..KEYS).flat_map(|key| [(key, 0), (key, 1)]) {
                plain[to][key][column] = plain[to][key][column].max(plain_news[key][column]);
                assert_eq!(clocks[to].time(key as u64, column), plain[to][key][column]);
            }
        }
    }
}
