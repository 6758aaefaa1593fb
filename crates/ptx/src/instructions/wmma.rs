//! `wmma`, whose fragments have no stated layout. Here they are tiled from those of `mma`.
//!
//! A fragment is made of blocks of 8 rows, in which four threads share each row. The product of shape m8n32 is computed
//! transposed, so that the taller factor always comes first.

use ir::{Access, Element, FloatFormat, FloatMode, MatrixOp, Op, Product, Space, Special, Type, Value, Values};

use super::matrix::{
    LAYOUTS, fragment_destination, read_fragment, take_element, take_shape, take_sync, take_variant, types_agree,
    unsupported_product, write_fragment,
};
use super::memory::take_space;
use crate::body::Lowering;
use crate::error::Result;
use crate::types::Ty;

/// PTX gives every f16 factor this many registers. Those beyond the need repeat the first.
const F16_FACTOR_WORDS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    A,
    B,
    Sum,
}

#[derive(Clone, Copy)]
struct Shape {
    m: u32,
    n: u32,
    k: u32,
}

impl Shape {
    fn take(l: &mut Lowering) -> Result<Self> {
        match take_shape(l)? {
            (m @ 16, n @ 16, k @ (8 | 16))
            | (m @ 32, n @ 8, k @ 16)
            | (m @ 8, n @ 32, k @ 16)
            | (m @ 8, n @ 8, k @ (4 | 32 | 128)) => Ok(Self { m: m.into(), n: n.into(), k: k.into() }),
            _ => unsupported_product(l),
        }
    }

    fn suits(self, role: Role, element: Element) -> bool {
        use Element::*;
        match role {
            Role::Sum => matches!((self.k, element), (16, F16 | F32 | S32) | (8, F32) | (4, F64) | (32 | 128, S32)),
            _ => matches!(
                (self.k, element),
                (16, F16 | BF16 | U8 | S8) | (8, TF32) | (4, F64) | (32, U4 | S4) | (128, B1)
            ),
        }
    }

    fn is_swapped(self) -> bool {
        self.m < self.n
    }
}

/// One matrix's blocks. A factor's rows run along M or N, and its columns along K.
struct Fragment {
    element: Element,
    /// The first row and column of each block, in the order of the registers.
    blocks: Vec<(u32, u32)>,
    /// How many neighbouring elements of a block's row one thread holds.
    run: u32,
    /// Its rows are the columns of the matrix in memory.
    turned: bool,
    declared_words: usize,
}

impl Fragment {
    fn new(shape: Shape, role: Role, element: Element) -> Self {
        let (tall, flat) = (shape.m.max(shape.n), shape.m.min(shape.n));
        let run = if role == Role::Sum { 2 } else { (32 / element.bits()).max(1) };
        let (rows, columns, turned) = match role {
            Role::A => (shape.m, shape.k, false),
            Role::B => (shape.n, shape.k, true),
            Role::Sum => (tall, flat, shape.is_swapped()),
        };
        let mut blocks: Vec<_> = (0..rows)
            .step_by(8)
            .flat_map(|row| (0..columns).step_by(4 * run as usize).map(move |at| (row, at)))
            .collect();
        match role {
            Role::Sum => blocks.sort_by_key(|&(row, column)| (column, row)),
            _ if (role == Role::B) == shape.is_swapped() => {
                blocks.sort_by_key(|&(row, column)| (row / 16, column, row))
            }
            _ => {}
        }
        let words = blocks.len() * (run * element.bits() / 32) as usize;
        let declared_words = if role != Role::Sum && element == Element::F16 { F16_FACTOR_WORDS } else { words };
        Self { element, blocks, run, turned, declared_words }
    }

    fn words(&self) -> usize {
        self.blocks.len() * (self.run * self.element.bits() / 32) as usize
    }
}

/// Where a thread's part of a matrix lies in memory.
struct Layout {
    space: Space,
    /// The address of the thread's first element.
    start: Value,
    /// Bytes from one line of memory to the next.
    stride: Value,
    /// A fragment's row is a line of memory.
    by_rows: bool,
}

impl Layout {
    /// `column_major` describes the matrix as PTX names it. The stride operand, if any, is next.
    fn read(l: &mut Lowering, fragment: &Fragment, address: crate::body::Address, column_major: bool) -> Result<Self> {
        let (by_rows, bits) = (column_major == fragment.turned, u64::from(fragment.element.bits()));
        if !by_rows && bits < 8 {
            return unsupported_product(l);
        }
        let ends =
            fragment.blocks.iter().map(|&(row, column)| if by_rows { column + 4 * fragment.run } else { row + 8 });
        let elements = if l.has_operand() { l.source(Ty::U32)? } else { l.b.b32(ends.max().unwrap_or(0)) };
        let stride = if bits < 8 {
            l.b.shr(false, elements, u64::from((8 / bits).ilog2()))
        } else {
            l.b.mul(elements, bits / 8)
        };
        let lane = l.b.emit(Op::Special(Special::LaneId), &[]);
        let (row, within) = (l.b.shr(false, lane, 2), l.b.and(lane, 3));
        let (line, along) = if by_rows {
            (row, l.b.mul(within, u64::from(fragment.run) * bits / 8))
        } else {
            (l.b.mul(within, u64::from(fragment.run)), l.b.mul(row, bits / 8))
        };
        let (base, along) = (l.flatten(address), l.resize(along, address.space.address_type()));
        let mut layout = Self { space: address.space, start: l.b.add(base, along), stride, by_rows };
        layout.start = layout.line(l, line);
        Ok(layout)
    }

    fn line(&self, l: &mut Lowering, lines: Value) -> Value {
        let op = if self.space.address_type() == Type::B64 { Op::MulWide { signed: false } } else { Op::Mul };
        let distance = l.b.emit(op, &[self.stride, lines]);
        l.b.add(self.start, distance)
    }

    /// The accesses that move one block's run of elements: one where they are adjacent, and otherwise one each.
    fn accesses(&self, l: &mut Lowering, fragment: &Fragment, (row, column): (u32, u32)) -> Vec<(Value, Access)> {
        let bits = fragment.element.bits();
        let access = |l: &mut Lowering, line: u32, along: u32, bytes: u32| {
            let (line, offset, size) = (l.b.b32(line), (along * bits / 8) as i32, bytes.min(4) as u8);
            (self.line(l, line), Access { offset, count: bytes.div_ceil(4) as u8, ..Access::new(self.space, size) })
        };
        if self.by_rows {
            return vec![access(l, row, column, fragment.run * bits / 8)];
        }
        (0..fragment.run).map(|index| access(l, column + index, row, bits / 8)).collect()
    }
}

pub(super) fn wmma(l: &mut Lowering) -> Result<()> {
    take_sync(l)?;
    let shape = Shape::take(l)?;
    let Some(stores) = l.mnemonic.required(&[("load", Some(false)), ("store", Some(true)), ("mma", None)])? else {
        return multiply(l, shape);
    };
    let roles = [("a", Role::A), ("b", Role::B), ("c", Role::Sum), ("d", Role::Sum)];
    let role = l.mnemonic.required(if stores { &roles[3..] } else { &roles[..3] })?;
    let (column_major, space, element) = (l.mnemonic.required(&LAYOUTS)?, take_space(l), take_element(l)?);
    if !shape.suits(role, element) || !matches!(space, Space::Generic | Space::Global | Space::Shared) {
        return unsupported_product(l);
    }
    let fragment = Fragment::new(shape, role, element);
    if stores { store(l, &fragment, space, column_major) } else { load(l, &fragment, space, column_major) }
}

fn load(l: &mut Lowering, fragment: &Fragment, space: Space, column_major: bool) -> Result<()> {
    let (places, address) = (fragment_destination(l, fragment.element, fragment.declared_words)?, l.address(space)?);
    let layout = Layout::read(l, fragment, address, column_major)?;
    gather(l);
    let mut words = Values::new();
    for &block in &fragment.blocks {
        let (accesses, mut parts) = (layout.accesses(l, fragment, block), Values::new());
        for &(address, access) in &accesses {
            parts.extend(l.b.words(Op::Load(access), &[address], access.count.into()));
        }
        words.extend(l.b.join_words(&parts, accesses[0].1.size.into()));
    }
    let repeated: Values = words.iter().copied().cycle().take(fragment.declared_words).collect();
    write_fragment(l, places, &repeated)
}

fn store(l: &mut Lowering, fragment: &Fragment, space: Space, column_major: bool) -> Result<()> {
    let (address, words) = (l.address(space)?, read_fragment(l, fragment.element, fragment.declared_words)?);
    let layout = Layout::read(l, fragment, address, column_major)?;
    gather(l);
    let mut offset = 0;
    for &block in &fragment.blocks {
        for (address, access) in layout.accesses(l, fragment, block) {
            let mut operands = Values::from_slice(&[address]);
            for _ in 0..access.count {
                operands.push(l.extract(if access.size == 2 { Ty::B16 } else { Ty::B32 }, offset, &words));
                offset += u32::from(access.size);
            }
            l.act(Op::Store(access), &operands)?;
        }
    }
    Ok(())
}

/// The `.sync` of a load or store: threads read and write each other's elements.
fn gather(l: &mut Lowering) {
    let everyone = l.b.b32(u32::MAX);
    l.b.inst(Op::WarpSync, &[everyone], &[]);
}

fn multiply(l: &mut Lowering, shape: Shape) -> Result<()> {
    l.mnemonic.required(&LAYOUTS)?;
    l.mnemonic.required(&LAYOUTS)?;
    let (result, second) = (take_element(l)?, take_element(l)?);
    let (a, b, addend) = match l.mnemonic.peek_type() {
        None => (Element::F16, Element::F16, second),
        Some(_) => (second, take_element(l)?, take_element(l)?),
    };
    let sum = if addend == Element::F32 { addend } else { result };
    let m = if matches!(a.bits(), 16 | 32) { 16 } else { 8 };
    let (variant, k) = (take_variant(l, a)?, shape.k as u16);
    let (first, second) = if shape.is_swapped() { (b, a) } else { (a, b) };
    let product = Product { m, n: 8, k, a: first, b: second, sum, variant, sparse: None, transposed: [false; 2] };
    let sums_agree = [result, addend].iter().all(|&sum| types_agree(Product { sum, ..product }));
    if !sums_agree || !shape.suits(Role::A, a) {
        return unsupported_product(l);
    }
    let words = |role, element| Fragment::new(shape, role, element).declared_words;
    let places = fragment_destination(l, result, words(Role::Sum, result))?;
    let mut factor = |role, element| -> Result<Values> {
        let all = read_fragment(l, element, words(role, element))?;
        Ok(all[..Fragment::new(shape, role, element).words()].into())
    };
    let mut factors = [factor(Role::A, a)?, factor(Role::B, b)?];
    if shape.is_swapped() {
        factors.swap(0, 1);
    }
    let mut sums = read_fragment(l, addend, words(Role::Sum, addend))?;
    if addend != sum {
        sums = sums.into_iter().flat_map(|pair| l.b.widen_halves(pair)).collect();
    }
    let [tall_words, flat_words, sum_words] = product.words();
    let tiles =
        factors[1].chunks(flat_words).flat_map(|flat| factors[0].chunks(tall_words).map(move |tall| (tall, flat)));
    let mut words = Values::new();
    for ((tall, flat), addends) in tiles.zip(sums.chunks(sum_words)) {
        words.extend(l.b.words(Op::Matrix(MatrixOp::Multiply(product)), &[tall, flat, addends].concat(), sum_words));
    }
    if result != sum {
        let mode = FloatMode::nearest(FloatFormat::F16);
        words =
            words.chunks(2).map(|pair| l.b.emit(Op::PackFloats { mode, finite: false }, &[pair[1], pair[0]])).collect();
    }
    write_fragment(l, places, &words)
}
