//! Matrix products and moves, with the fragment layouts of the PTX reference.
//!
//! Floats are cut down to a sign and two fraction bits, so that every sum is exact however the hardware rounds.

use super::integer::element;
use super::{Table, optional};
use crate::Type::{self, *};
use crate::reference;

/// The elements of a fragment.
#[derive(Clone, Copy)]
enum Elements {
    Float(Type),
    Integer { bits: u32, signed: bool },
}

use Elements::{Float, Integer};

impl Elements {
    fn bits(self) -> u32 {
        match self {
            Float(ty) => ty.bits(),
            Integer { bits, .. } => bits,
        }
    }

    fn name(self) -> String {
        match self {
            Float(ty) => ty.to_string(),
            Integer { bits: 1, .. } => "b1".into(),
            Integer { bits, signed } => format!("{}{bits}", if signed { 's' } else { 'u' }),
        }
    }

    /// The bits of a 64-bit operand that are kept, and those that are set.
    fn masks(self) -> [u64; 2] {
        let Float(ty) = self else { return [u64::MAX, 0] };
        let kept = ty.sign_bit() | 3 << (ty.fraction_bits().expect("a float") - 2);
        [kept, reference::nearest(ty, 1.0)].map(|pattern| pattern * (u64::MAX / ty.mask()))
    }

    /// Element `index` of a lane's fragment.
    fn read(self, fragment: [u64; 2], index: u32) -> f64 {
        let (bits, at) = (self.bits(), index * self.bits());
        let word = fragment[at as usize / 64] >> (at % 64);
        match self {
            Float(ty) => {
                let magnitude = 1.0 + (word >> (ty.fraction_bits().expect("a float") - 2) & 3) as f64 / 4.0;
                if word & ty.sign_bit() == 0 { magnitude } else { -magnitude }
            }
            Integer { signed, .. } => element(if signed { S32 } else { U32 }, word, bits, 0) as f64,
        }
    }

    /// PTX that makes `words` of 64 bits into a fragment of `size` bits, and the fragment as an operand.
    fn fragment(self, name: char, words: &[&str], size: u32) -> (String, String) {
        let [kept, set] = self.masks();
        let mut text = format!(".reg .b64 %{name}wide<2>; .reg .b32 %{name}word<4>; ");
        for (at, word) in words.iter().enumerate() {
            let wide = format!("%{name}wide{at}");
            text += &format!("and.b64 {wide}, {word}, {kept:#x}; or.b64 {wide}, {wide}, {set:#x}; ");
            text += &format!("mov.b64 {{%{name}word{}, %{name}word{}}}, {wide}; ", 2 * at, 2 * at + 1);
        }
        let (kind, width) = if self.bits() == 64 { ("wide", 64) } else { ("word", 32) };
        let registers: Vec<_> = (0..size / width).map(|at| format!("%{name}{kind}{at}")).collect();
        (text, format!("{{{}}}", registers.join(", ")))
    }
}

pub(super) fn add(table: &mut Table) {
    let floats = [
        (16, 8, F16, F16, 75),
        (16, 8, F16, F32, 75),
        (16, 16, F16, F16, 80),
        (16, 16, F16, F32, 80),
        (16, 8, BF16, F32, 80),
        (16, 16, BF16, F32, 80),
        (16, 4, TF32, F32, 80),
        (16, 8, TF32, F32, 80),
        (8, 4, F64, F64, 80),
    ];
    for (rows, depth, factor, sum, since) in floats {
        product(table, rows, depth, [Float(factor), Float(factor), Float(sum)], "", since);
    }
    for (a, b) in [(E4M3, E4M3), (E5M2, E4M3)] {
        product(table, 16, 32, [Float(a), Float(b), Float(F32)], "", 89);
    }
    let sum = Integer { bits: 32, signed: true };
    // One register of the first factor holds 128 bits of a row.
    for (rows, row_bits, since) in [(8, 128, 75), (16, 128, 80), (16, 256, 80)] {
        for (bits, signs) in [(8, [true, true]), (8, [false, true]), (4, [true, false])] {
            let [a, b] = signs.map(|signed| Integer { bits, signed });
            product(table, rows, row_bits / bits, [a, b, sum], "", since);
        }
        let bit = Integer { bits: 1, signed: false };
        product(table, rows, row_bits, [bit, bit, sum], ".xor.popc", since);
        product(table, rows, row_bits, [bit, bit, sum], ".and.popc", 80);
    }
    moves(table);
}

/// The first factor is made from `$a` and `$b`, the second from `$c`, and the addend from `$d` and its complement.
fn product(table: &mut Table, rows: u32, depth: u32, [a, b, c]: [Elements; 3], operation: &'static str, since: u32) {
    let (sums, types) = (rows / 4, [c, a, b, c].map(Elements::name).join("."));
    let (first, a_operand) = a.fragment('f', &["$a", "$b"], rows * depth * a.bits() / 32);
    let (second, b_operand) = b.fragment('g', &["$c"], depth * b.bits() / 4);
    let (third, c_operand) = c.fragment('h', &["$d", "%other"], sums * c.bits());
    let results = match c.bits() {
        64 => "mov.b64 $x, %hwide0; mov.b64 $y, %hwide1;",
        _ => "mov.b64 $x, {%hword0, %hword1}; mov.b64 $y, {%hword2, %hword3};",
    };
    let text = format!(
        ".reg .b64 %other; not.b64 %other, $d; {first}{second}{third}\
         mma.sync.aligned.m{rows}n8k{depth}.row.col.{types}{operation} \
         {c_operand}, {a_operand}, {b_operand}, {c_operand}; {results}"
    );
    let meaning = move |lanes: &[[u64; 4]], lane: usize| {
        let (per_register, addend) = ((32 / a.bits()).max(1), [lanes[lane][3], !lanes[lane][3]]);
        let mut packed = 0u128;
        for index in 0..sums {
            let (row, column) = (lane as u32 / 4 + 8 * (index / 2), lane as u32 % 4 * 2 + index % 2);
            let mut sum = c.read(addend, index);
            for k in 0..depth {
                // Four neighbouring lanes hold a run of k, and further registers hold the next runs.
                let (run, neighbour, within) = (k / (4 * per_register), k / per_register % 4, k % per_register);
                let [low, high, ..] = lanes[(row % 8 * 4 + neighbour) as usize];
                let x = a.read([low, high], (run * rows / 8 + row / 8) * per_register + within);
                let y = b.read([lanes[(column * 4 + neighbour) as usize][2], 0], run * per_register + within);
                sum += if operation == ".xor.popc" { (x - y).abs() } else { x * y };
            }
            let bits = if let Float(ty) = c { reference::nearest(ty, sum) } else { u64::from(sum as i64 as u32) };
            packed |= u128::from(bits) << (index * c.bits());
        }
        [Some(packed as u64), (sums * c.bits() > 64).then_some((packed >> 64) as u64)]
    };
    let case = table.collective(text, &[B64; 4], [B64; 2], meaning).since(since);
    if matches!(a, Float(E4M3 | E5M2 | F16)) {
        case.without_constants();
    }
}

/// A lane's register of an 8 by 8 matrix of halves.
fn register(lane: usize, transposed: bool, at: impl Fn(usize, usize) -> u64) -> u64 {
    let half = |column| if transposed { at(column, lane / 4) } else { at(lane / 4, column) } & 0xffff;
    half(lane % 4 * 2) | half(lane % 4 * 2 + 1) << 16
}

/// Each lane's sixteen bytes of shared memory are one row.
fn moves(table: &mut Table) {
    const SYNC: &str = "bar.warp.sync 0xffffffff;";
    let fill = format!(
        ".reg .b32 %m<4>; mov.b64 {{%m0, %m1}}, $a; mov.b64 {{%m2, %m3}}, $b; \
         {SYNC} st.shared.v2.b64 [%shared], {{$a, $b}}; {SYNC}"
    );
    for (count, registers) in [(1, "{%m0}"), (2, "{%m0, %m1}"), (4, "{%m0, %m1, %m2, %m3}")] {
        for (modifier, transposed) in optional(".trans") {
            let opcode = format!("matrix.sync.aligned.m8n8.x{count}{modifier}.shared.b16");
            let text = format!(
                "{fill} ld{opcode} {registers}, [%shared]; mov.b64 $x, {{%m0, %m1}}; mov.b64 $y, {{%m2, %m3}};"
            );
            let load = move |lanes: &[[u64; 4]], lane: usize| {
                let word = |matrix: usize| match matrix < count {
                    true => register(lane, transposed, |row, column| half(&lanes[8 * matrix + row], column)),
                    false => half(&lanes[lane], 2 * matrix) | half(&lanes[lane], 2 * matrix + 1) << 16,
                };
                [word(0) | word(1) << 32, word(2) | word(3) << 32]
            };
            table.collective(text, &[B64; 2], [B64; 2], load).since(75);

            let text =
                format!("{fill} st{opcode} [%shared], {registers}; {SYNC} ld.shared.v2.b64 {{$x, $y}}, [%shared];");
            let store = move |lanes: &[[u64; 4]], lane: usize| {
                let stored = |column: usize| {
                    let (row, column) = if transposed { (column, lane % 8) } else { (lane % 8, column) };
                    half(&lanes[4 * row + column / 2], lane / 8 * 2 + column % 2)
                };
                let word = |at: usize| (0..4).map(|part| stored(4 * at + part) << (16 * part)).sum();
                [0, 1].map(|at| if lane / 8 < count { word(at) } else { lanes[lane][at] })
            };
            table.collective(text, &[B64; 2], [B64; 2], store).since(90);
        }
    }
    let transpose =
        |lanes: &[[u64; 4]], lane| [register(lane, true, |row, column| half(&lanes[4 * row + column / 2], column % 2))];
    table.collective("movmatrix.sync.aligned.m8n8.trans.b16 $x, $a;".into(), &[B32], [B32], transpose).since(75);
}

/// One of the eight halves of a lane's first two operands.
fn half(operands: &[u64; 4], index: usize) -> u64 {
    operands[index / 4] >> (index % 4 * 16) & 0xffff
}
