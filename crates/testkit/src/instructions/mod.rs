//! One table of PTX instructions, each with what the PTX reference says that it computes.

mod bits;
mod compare;
mod convert;
mod float;
mod integer;
mod matrix;
mod memory;
mod trial;
mod video;
mod warp;

use std::sync::LazyLock;

pub use trial::Trial;

use crate::{Type, reference};

/// An instruction, or a few that only make sense together, and its meaning.
pub struct Case {
    /// PTX in which `$a` to `$d` are the operands and `$x` to `$z` the results. It may use `%global`, `%shared` and
    /// `%local`, the addresses of sixteen aligned bytes of the thread's own.
    pub text: String,
    pub operands: Vec<Type>,
    pub results: Vec<Type>,
    /// The first SM version that has it.
    pub since: u32,
    /// The bits of each operand that may be set.
    pub(crate) masks: [u64; 4],
    /// Whether a lane's results depend on other lanes.
    pub(crate) collective: bool,
    /// Whether it is also tried with constant operands.
    pub(crate) constants: bool,
    meaning: Box<Meaning>,
}

/// From the operands of a warp's lanes to one lane's results.
type Meaning = dyn Fn(&[[u64; 4]], usize) -> [Expected; 3] + Send + Sync;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Expected {
    /// These bits; for a float, any NaN stands for any other.
    Bits(u64),
    /// A float within `error` of `value`.
    Near {
        value: f64,
        error: f64,
    },
    Unspecified,
}

impl From<u64> for Expected {
    fn from(bits: u64) -> Self {
        Self::Bits(bits)
    }
}

impl From<i128> for Expected {
    fn from(number: i128) -> Self {
        Self::Bits(number as u64)
    }
}

impl From<bool> for Expected {
    fn from(holds: bool) -> Self {
        Self::Bits(holds.into())
    }
}

impl<T: Into<Expected>> From<Option<T>> for Expected {
    fn from(result: Option<T>) -> Self {
        result.map_or(Self::Unspecified, Into::into)
    }
}

impl Expected {
    fn admits(self, ty: Type, actual: u64) -> bool {
        match self {
            Self::Bits(bits) => reference::same(ty, bits, actual),
            // A packed approximation is judged by its low half.
            Self::Near { value, error } => {
                let ty = ty.half().unwrap_or(ty);
                let close = value.is_finite() && (reference::value(ty, actual) - value).abs() <= error;
                close || reference::same(ty, reference::nearest(ty, value), actual)
            }
            Self::Unspecified => true,
        }
    }
}

impl Case {
    /// What one thread must get, given the operands of all.
    pub(crate) fn expect(&self, operands: &[[u64; 4]], thread: usize) -> [Expected; 3] {
        (self.meaning)(&operands[thread / 32 * 32..][..32], thread % 32)
    }

    fn since(&mut self, sm: u32) -> &mut Self {
        self.since = self.since.max(sm);
        self
    }

    /// For a case that ptxas 12.9 gets wrong when it folds constants.
    fn without_constants(&mut self) -> &mut Self {
        self.constants = false;
        self
    }

    fn mask(&mut self, operand: usize, mask: u64) -> &mut Self {
        self.masks[operand] = mask;
        self
    }
}

/// Every case that the SM version has.
pub fn cases(sm: u32) -> impl Iterator<Item = &'static Case> {
    static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
        let mut table = Table(Vec::new());
        for add in [
            integer::add,
            bits::add,
            float::add,
            compare::add,
            convert::add,
            memory::add,
            warp::add,
            video::add,
            matrix::add,
        ] {
            add(&mut table);
        }
        table.0
    });
    CASES.iter().filter(move |case| case.since <= sm)
}

struct Table(Vec<Case>);

impl Table {
    fn push(&mut self, text: String, operands: &[Type], results: &[Type], meaning: Box<Meaning>) -> &mut Case {
        let (operands, results) = (operands.to_vec(), results.to_vec());
        self.0.push_mut(Case {
            text,
            operands,
            results,
            since: 0,
            masks: [u64::MAX; 4],
            collective: false,
            constants: true,
            meaning,
        })
    }

    /// Any text, with a meaning on raw bits.
    fn text<const N: usize, const M: usize, R: Into<Expected>>(
        &mut self,
        text: impl Into<String>,
        operands: [Type; N],
        results: [Type; M],
        meaning: impl Fn([u64; N]) -> [R; M] + Send + Sync + 'static,
    ) -> &mut Case {
        let meaning = move |lanes: &[[u64; 4]], lane: usize| padded(meaning(std::array::from_fn(|at| lanes[lane][at])));
        self.push(text.into(), &operands, &results, Box::new(meaning))
    }

    /// Any text, with a meaning that sees the operands of the whole warp.
    fn collective<const M: usize, R: Into<Expected>>(
        &mut self,
        text: String,
        operands: &[Type],
        results: [Type; M],
        meaning: impl Fn(&[[u64; 4]], usize) -> [R; M] + Send + Sync + 'static,
    ) -> &mut Case {
        let case = self.push(text, operands, &results, Box::new(move |lanes, lane| padded(meaning(lanes, lane))));
        case.collective = true;
        case
    }

    /// `opcode result, operands`, with a meaning on raw bits.
    fn raw<const N: usize, R: Into<Expected>>(
        &mut self,
        opcode: impl AsRef<str>,
        operands: [Type; N],
        result: Type,
        meaning: impl Fn([u64; N]) -> R + Send + Sync + 'static,
    ) -> &mut Case {
        let text = format!("{} $x, {};", opcode.as_ref(), ["$a", "$b", "$c", "$d"][..N].join(", "));
        self.text(text, operands, [result], move |operands| [meaning(operands)])
    }

    /// `opcode result, operands`, with a meaning on whole numbers. The result wraps.
    fn whole<const N: usize, R: Into<Expected>>(
        &mut self,
        opcode: impl AsRef<str>,
        operands: [Type; N],
        result: Type,
        meaning: impl Fn([i128; N]) -> R + Send + Sync + 'static,
    ) -> &mut Case {
        self.raw(opcode, operands, result, move |raw| meaning(std::array::from_fn(|at| operands[at].integer(raw[at]))))
    }
}

fn padded<const M: usize>(results: [impl Into<Expected>; M]) -> [Expected; 3] {
    let mut results = results.into_iter();
    std::array::from_fn(|_| results.next().into())
}

/// A modifier left out and put in.
fn optional(modifier: &'static str) -> [(&'static str, bool); 2] {
    [("", false), (modifier, true)]
}

/// Applies a scalar meaning to a scalar, or to each half of packed pairs.
fn each_half<const N: usize>(ty: Type, operands: [u64; N], meaning: impl Fn(Type, [u64; N]) -> u64) -> u64 {
    let Some(half) = ty.half() else { return meaning(ty, operands) };
    let part = |shift: u32| (meaning(half, operands.map(|x| x >> shift & half.mask())) & half.mask()) << shift;
    part(0) | part(half.bits())
}
