//! Matrix products of shapes and types that a target's tensor cores lack.

use ir::{Builder, Clamp, Element, FloatFormat, FloatMode, MatrixOp, Op, Product, Special, Value, Values, Variant};
use sass::Arch;

pub fn expand(b: &mut Builder, arch: Arch, product: Product, operands: &[Value]) -> Option<Values> {
    let [a_words, b_words, c_words] = product.words();
    let (first, rest) = operands.split_at(a_words);
    let (second, (sums, metadata)) = (&rest[..b_words], rest[b_words..].split_at(c_words));
    let (is_hopper, dense) = (arch >= Arch::SM90, product.sparse.is_none());
    // Each product below pairs elements of A and B that have the same place along K, whatever order that leaves them in.
    let mut in_two = |part: Product, split: &dyn Fn(&mut Builder, Value, Element, bool, usize) -> Value| {
        (0..2).fold(Values::from_slice(sums), |sums, half| {
            let mut operands: Values = first.iter().map(|&word| split(b, word, product.a, true, half)).collect();
            operands.extend(second.iter().map(|&word| split(b, word, product.b, false, half)));
            operands.extend(sums.into_iter().chain(metadata.iter().copied()));
            multiply(b, arch, part, &operands)
        })
    };
    match product.a {
        Element::F16 if product.is_by_quads() => {
            (arch >= Arch::SM80).then(|| by_shuffles(b, product, first, second, sums))
        }
        Element::F16 if product.k == 16 && arch < Arch::SM80 && dense => {
            let halves = first.chunks(2).zip(second.chunks(1));
            let part = Product { k: 8, ..product };
            Some(halves.fold(sums.into(), |sums: Values, (x, y)| multiply(b, arch, part, &[x, y, &sums].concat())))
        }
        // The deeper products need their sixteen registers of A aligned, and ptxas never lets D overlap them.
        Element::F64 if product.k > 4 => {
            let (steps, part) = (first.chunks(4).zip(second.chunks(2)), Product { k: 4, ..product });
            Some(steps.fold(sums.into(), |sums: Values, (x, y)| multiply(b, arch, part, &[x, y, &sums].concat())))
        }
        Element::F16 if arch < Arch::SM75 && dense => Some(by_shuffles(b, product, first, second, sums)),
        Element::E4M3 | Element::E5M2 if arch != Arch::SM89 && !dense => {
            let (spread, part) = (spread_bytes(b, first, metadata[0]), Product { k: 32, sparse: None, ..product });
            let halves = spread.chunks(4).zip(second.chunks(2));
            Some(halves.fold(sums.into(), |sums: Values, (x, y)| multiply(b, arch, part, &[x, y, &sums].concat())))
        }
        Element::E4M3 | Element::E5M2 if arch != Arch::SM89 => Some(in_two(
            Product { k: product.k / 2, a: Element::F16, b: Element::F16, ..product },
            &|b, word, element, _, half| {
                let from = if element == Element::E4M3 { FloatFormat::E4M3 } else { FloatFormat::E5M2 };
                let pair = b.shr(false, word, 16 * half as u64);
                b.emit(Op::UnpackFloats { from, clamp: Clamp::None }, &[pair])
            },
        )),
        // Sparse nibbles are kept in pairs, so their metadata is that of bytes.
        Element::U4 | Element::S4 if is_hopper => {
            Some(in_two(
                Product { k: product.k / 2, a: Element::S8, b: Element::S8, ..product },
                &|b, word, element, _, half| {
                    let shifted = b.shr(false, word, 4 * half as u64);
                    let nibbles = b.and(shifted, 0x0f0f_0f0f);
                    if element == Element::U4 {
                        return nibbles;
                    }
                    // Extends each sign without a carry between bytes.
                    let biased = b.xor(nibbles, 0x0808_0808);
                    let raised = b.add(biased, 0x7878_7878);
                    b.xor(raised, 0x8080_8080)
                },
            ))
        }
        Element::B1 if is_hopper && product.variant == Variant::Xor => {
            Some(in_two(Product { variant: Variant::Plain, ..product }, &|b, word, _, is_first, half| {
                if is_first == (half == 0) { b.not(word) } else { word }
            }))
        }
        _ => None,
    }
}

fn multiply(b: &mut Builder, arch: Arch, product: Product, operands: &[Value]) -> Values {
    expand(b, arch, product, operands)
        .unwrap_or_else(|| b.words(Op::Matrix(MatrixOp::Multiply(product)), operands, product.words()[2]))
}

/// The eight words of the dense A for a sparse one of bytes. Each is one group of four, of which two bytes are stored.
fn spread_bytes(b: &mut Builder, sparse: &[Value], metadata: Value) -> Vec<Value> {
    let lane = b.emit(Op::Special(Special::LaneId), &[]);
    let (quad, within) = (b.and(lane, 28), b.and(lane, 3));
    let (neighbour, odd, nibble) = (b.shr(false, within, 1), b.and(lane, 1), b.shl(within, 2));
    let (first_holder, half) = (b.or(quad, neighbour), b.shl(odd, 4));
    let word = |index: u64| {
        let (stored, upper) = (index / 4 * 2 + index % 2, index & 2);
        let (holder, describer) = (b.or(first_holder, upper), b.or(quad, stored));
        let (pairs, places) = (b.read_lane(sparse[stored as usize], holder), b.read_lane(metadata, describer));
        let distance = b.add(nibble, 8 * upper);
        let (pair, places) = (b.shr(false, pairs, half), b.shr(false, places, distance));
        let [low, high] = [0, 1].map(|element| {
            let (byte, place) = (b.shr(false, pair, 8 * element), b.shl(places, 3 - 2 * element));
            let (byte, place) = (b.and(byte, 0xff), b.and(place, 24));
            b.shl(byte, place)
        });
        b.or(low, high)
    };
    (0..8).map(word).collect()
}

/// A row of A or a column of B, as f32, from the lanes that hold it. `line` is its number in this thread's product.
fn quad_line(b: &mut Builder, words: &[Value], transposed: bool, lane: Value, line: Value) -> Vec<Value> {
    let (quad, upper, within) = (b.and(lane, 0xc), b.and(line, 4), b.and(line, 3));
    let upper = b.shl(upper, 2);
    let first_lane = b.or(quad, upper);
    if !transposed {
        let holder = b.or(first_lane, within);
        let pairs = [0, 1].map(|word| b.read_lane(words[word], holder));
        return pairs.into_iter().flat_map(|pair| b.widen_halves(pair)).collect();
    }
    let scaled = b.mul(within, 0x22);
    let selector = b.add(scaled, 0x10);
    let element = |k| {
        let holder = b.or(first_lane, k);
        let [low, high] = [0, 1].map(|word| b.read_lane(words[word], holder));
        let half = b.emit(Op::Permute, &[low, high, selector]);
        b.widen_halves(half)[0]
    };
    (0..4).map(element).collect()
}

/// The eight elements that one register holds across four neighbouring lanes, as f32.
fn spread_line(b: &mut Builder, word: Value, first_lane: Value) -> Vec<Value> {
    let pair = |index| {
        let holder = b.or(first_lane, index);
        let pair = b.read_lane(word, holder);
        b.widen_halves(pair)
    };
    (0..4).flat_map(pair).collect()
}

/// The row and the column that each of a thread's sums takes.
type Pairing = fn(usize) -> (usize, usize);

/// An f16 product without tensor cores: each thread fetches the rows and columns of its own sums.
fn by_shuffles(b: &mut Builder, product: Product, first: &[Value], second: &[Value], sums: &[Value]) -> Values {
    let lane = b.emit(Op::Special(Special::LaneId), &[]);
    let is_narrow = product.sum == Element::F16;
    let (rows, columns, pairing): (Vec<_>, Vec<_>, Pairing) = if product.is_by_quads() {
        let shifted = b.shr(false, lane, 2);
        let (upper, low_bits) = (b.and(shifted, 4), b.and(lane, if is_narrow { 3 } else { 1 }));
        let (row, column) = (b.or(upper, low_bits), b.and(lane, if is_narrow { 0 } else { 2 }));
        let steps: [&[u64]; 2] = if is_narrow { [&[0], &[0, 1, 2, 3, 4, 5, 6, 7]] } else { [&[0, 2], &[0, 1, 4, 5]] };
        let mut lines = |words, side: usize, start| {
            let line = |&step: &u64| {
                let line = b.or(start, step);
                quad_line(b, words, product.transposed[side], lane, line)
            };
            steps[side].iter().map(line).collect()
        };
        let pairing =
            if is_narrow { |sum: usize| (0, sum) } else { |sum: usize| (sum >> 1 & 1, sum >> 1 & 2 | sum & 1) };
        (lines(first, 0, row), lines(second, 1, column), pairing)
    } else {
        let (own_row, within) = (b.and(lane, !3), b.and(lane, 3));
        let column = b.shl(within, 3);
        let holders = [column, b.or(column, 4)];
        let rows = first.iter().map(|&word| spread_line(b, word, own_row)).collect();
        (rows, holders.map(|holder| spread_line(b, second[0], holder)).into(), |sum| (sum / 2, sum % 2))
    };
    let mut sums: Values =
        if is_narrow { sums.iter().flat_map(|&pair| b.widen_halves(pair)).collect() } else { sums.into() };
    for (index, sum) in sums.iter_mut().enumerate() {
        let (row, column) = pairing(index);
        *sum = rows[row]
            .iter()
            .zip(&columns[column])
            .fold(*sum, |sum, (&x, &y)| b.emit(Op::Fma(FloatMode::F32), &[x, y, sum]));
    }
    if is_narrow { super::narrow_to_halves(b, &sums) } else { sums }
}
