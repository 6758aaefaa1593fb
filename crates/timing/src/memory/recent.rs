//! The last access of each instruction. Its next one mostly lies alike, and then need not be worked out.

use super::{Access, Shape, Space, summarize};

#[derive(Default)]
pub(crate) struct Shapes(Vec<Option<Box<Known>>>);

#[derive(Default)]
struct Known {
    /// Each lane's distance from the line of the first, or from its word in shared memory.
    offsets: [u64; 32],
    key: (u32, usize),
    origin: u64,
    footprint: Vec<u64>,
    shape: Shape,
}

impl Shapes {
    /// As [`summarize`], for the instruction with this index.
    #[inline(always)]
    pub fn summarize(&mut self, index: usize, access: &Access<'_>, words: &mut Vec<u64>) -> Shape {
        let is_plain = access.stride.is_some_and(|stride| stride == 0 || stride == i64::from(access.bytes));
        if is_plain || !matches!(access.space, Space::Global | Space::Shared) {
            return summarize(access, words);
        }
        self.0.resize_with(self.0.len().max(index + 1), || None);
        let known = self.0[index].get_or_insert_default();
        let alignment = if access.space == Space::Global { 128 } else { access.bytes.max(4).into() };
        let origin = access.addresses[access.lanes.trailing_zeros() as usize % 32] & !(alignment - 1);
        let (key, mut difference) = ((access.lanes, access.space as usize), 0);
        for (lane, known) in known.offsets.iter_mut().enumerate() {
            let offset =
                access.addresses[lane].wrapping_sub(origin) & u64::from(access.lanes >> lane & 1).wrapping_neg();
            difference |= std::mem::replace(known, offset) ^ offset;
        }
        if difference != 0 || known.key != key {
            known.footprint.clear();
            (known.key, known.origin, known.shape) = (key, origin, summarize(access, &mut known.footprint));
        }
        // A footprint is a header, and in global memory the addresses of lines.
        words.push(known.footprint[0]);
        words.extend(known.footprint[1..].iter().map(|line| line.wrapping_add(origin).wrapping_sub(known.origin)));
        known.shape
    }
}
