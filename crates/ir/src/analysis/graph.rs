//! Graph algorithms on numbered nodes.

pub(crate) const NONE: u32 = u32::MAX;

/// A list for each of the keys `0..n`, in one array.
#[derive(Clone, Debug)]
pub(crate) struct Lists<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy> Lists<T> {
    /// Groups the items by key, and keeps their order.
    pub fn new(keys: usize, pairs: &[(u32, T)]) -> Self {
        let mut starts = vec![0; keys + 2];
        pairs.iter().for_each(|&(key, _)| starts[key as usize + 2] += 1);
        for key in 2..starts.len() {
            starts[key] += starts[key - 1];
        }
        let mut items: Vec<T> = pairs.iter().map(|&(_, item)| item).collect();
        for &(key, item) in pairs {
            let next = &mut starts[key as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        }
        Self { starts, items }
    }

    #[inline]
    pub fn get(&self, key: u32) -> &[T] {
        &self.items[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }
}

/// The immediate dominator of each node: `NONE` for the root and for what it does not reach. This is the Semi-NCA
/// algorithm, which stays near-linear on long chains of branches to one block, where the iterative one does not.
pub(crate) fn immediate_dominators(nodes: usize, root: u32, edges: &[(u32, u32)]) -> Vec<u32> {
    let successors = Lists::new(nodes, edges);
    let mut number = vec![NONE; nodes];
    let (mut order, mut parent) = (Vec::with_capacity(nodes), Vec::with_capacity(nodes));
    let mut stack = vec![(root, 0)];
    while let Some((node, from)) = stack.pop() {
        if number[node as usize] == NONE {
            let own = order.len() as u32;
            number[node as usize] = own;
            order.push(node);
            parent.push(from);
            stack.extend(successors.get(node).iter().map(|&next| (next, own)));
        }
    }
    let numbered = edges.iter().map(|&(from, to)| (number[to as usize], number[from as usize]));
    let predecessors = Lists::new(order.len(), &numbered.filter(|&(_, from)| from != NONE).collect::<Vec<_>>());

    let mut semi: Vec<u32> = (0..order.len() as u32).collect();
    let (mut least, mut ancestor, mut path) = (semi.clone(), parent.clone(), Vec::new());
    for node in (1..order.len()).rev() {
        for &from in predecessors.get(node as u32) {
            let mut top = from as usize;
            while top > node && ancestor[top] as usize > node {
                path.push(top);
                top = ancestor[top] as usize;
            }
            while let Some(below) = path.pop() {
                least[below] = least[below].min(least[top]);
                ancestor[below] = ancestor[top];
                top = below;
            }
            semi[node] = semi[node].min(least[from as usize]);
        }
        least[node] = semi[node];
    }
    let mut result = vec![NONE; nodes];
    for node in 1..order.len() {
        while parent[node] > semi[node] {
            parent[node] = parent[parent[node] as usize];
        }
        result[order[node] as usize] = order[parent[node] as usize];
    }
    result
}

/// A forest that answers ancestor queries in constant time.
#[derive(Clone, Debug)]
pub(crate) struct Tree {
    pub parents: Vec<u32>,
    /// Each node's place in a preorder walk, and the place after its last descendant.
    spans: Vec<(u32, u32)>,
}

impl Tree {
    /// `order` lists parents before their children. The preorder keeps siblings in that order.
    pub fn new(parents: Vec<u32>, order: impl DoubleEndedIterator<Item = u32> + Clone) -> Self {
        let mut sizes = vec![1; parents.len()];
        for node in order.clone().rev().filter(|&node| parents[node as usize] != NONE) {
            sizes[parents[node as usize] as usize] += sizes[node as usize];
        }
        let mut spans = vec![(NONE, 0); parents.len()];
        let mut next_root = 0;
        for node in order.map(|node| node as usize) {
            let next = spans.get_mut(parents[node] as usize).map_or(&mut next_root, |span| &mut span.1);
            let start = *next;
            *next += sizes[node];
            spans[node] = (start, start + 1);
        }
        Self { parents, spans }
    }

    #[inline]
    pub fn parent(&self, node: u32) -> Option<u32> {
        Some(self.parents[node as usize]).filter(|&parent| parent != NONE)
    }

    #[inline]
    pub fn span(&self, node: u32) -> std::ops::Range<u32> {
        self.spans[node as usize].0..self.spans[node as usize].1
    }

    /// Whether `a` is `b` or an ancestor of it.
    #[inline]
    pub fn contains(&self, a: u32, b: u32) -> bool {
        self.span(a).contains(&self.spans[b as usize].0)
    }
}
