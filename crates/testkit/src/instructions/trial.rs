//! A case as a kernel, and the check of what that kernel wrote.

use std::fmt::Write;

use super::{Case, Expected};
use crate::kernel::{self, BLOCK, Kernel, register_type};
use crate::{Rng, Type, operands, reference};

const OPERANDS: [&str; 4] = ["a", "b", "c", "d"];
const RESULTS: [&str; 3] = ["x", "y", "z"];
/// Output rows before the results, which hold each thread's sixteen bytes at `%global`.
const SCRATCH_ROWS: usize = 2;

/// Where an operand comes from. Compilers choose other instructions for each, and fold what is all constant.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Register,
    Parameter,
    Constant(u64),
    /// A register's negation, which a compiler folds into the instruction if that has a bit for it.
    Negated,
    /// The same for its magnitude, or for an integer its complement.
    Changed,
}

impl Source {
    /// The opcode that makes such an operand, where the type has one.
    fn opcode(self, ty: Type) -> Option<String> {
        use Type::*;
        match (self, ty) {
            (Self::Negated, F16 | F16x2 | F32 | F64) => Some(format!("neg.{ty}")),
            (Self::Changed, F16 | F16x2 | F32 | F64) => Some(format!("abs.{ty}")),
            (Self::Negated, B32 | U32 | S32 | B64 | U64 | S64) => Some(format!("neg.s{}", ty.bits())),
            (Self::Changed, Pred) => Some("not.pred".into()),
            (Self::Changed, B32 | U32 | S32 | B64 | U64 | S64) => Some(format!("not.b{}", ty.bits())),
            _ => None,
        }
    }

    fn applied(self, ty: Type, bits: u64) -> u64 {
        let signs = ty.half().map_or(ty.sign_bit(), |half| half.sign_bit() | half.sign_bit() << half.bits());
        match (self, ty.is_float() || ty.half().is_some()) {
            (Self::Negated, true) => bits ^ signs,
            (Self::Negated, false) => bits.wrapping_neg(),
            (_, true) => bits & !signs,
            (_, false) => !bits,
        }
    }
}

/// One case, run on many operands in each of several forms.
pub struct Trial {
    case: &'static Case,
    forms: Vec<Vec<Source>>,
}

impl Trial {
    /// Operands depend on the seed and the case's text alone, so adding a case changes no other.
    ///
    /// With `signs`, the forms are those whose operands have their signs changed.
    pub(crate) fn new(case: &'static Case, threads: usize, seed: u64, signs: bool) -> (Self, Kernel) {
        let identity = case.text.bytes().chain(case.operands.iter().chain(&case.results).map(|&ty| ty as u8));
        let identity = crate::digest(identity.map(u64::from));
        let rng = &mut Rng::with_seed(identity ^ seed);
        let count = case.operands.len();

        let tuples = operands::tuples(rng, &case.operands, threads);
        let mut input = Vec::with_capacity(tuples.len());
        for (at, ty) in case.operands.iter().enumerate() {
            // An eight-bit operand sits in a wider register, whose other bits must not matter.
            let values = tuples.iter().skip(at).step_by(count);
            input.extend(values.map(|value| value & case.masks[at] | rng.u64(..) & !ty.mask()));
        }

        let mut pick = |at: usize| operands::any(rng, case.operands[at]) & case.masks[at];
        let uniforms = std::array::from_fn(|at| if at < count { pick(at) } else { 0 });
        let mut forms = vec![vec![Source::Register; count], vec![Source::Parameter; count]];
        forms.extend((0..2).map(|_| (0..count).map(|at| Source::Constant(pick(at))).collect()));
        for at in (0..count).filter(|_| count > 1) {
            for source in [Source::Constant(pick(at)), Source::Parameter] {
                forms.push_mut(vec![Source::Register; count])[at] = source;
            }
        }
        forms.retain(|form| case.constants || !form.iter().any(|source| matches!(source, Source::Constant(_))));
        if signs {
            let fits =
                |source: Source, at: usize| case.masks[at] == u64::MAX && source.opcode(case.operands[at]).is_some();
            let form = |source| (0..count).map(|at| if fits(source, at) { source } else { Source::Register }).collect();
            forms = [Source::Negated, Source::Changed].map(form).into();
            // What a change of sign makes of a NaN is left open.
            for (values, &ty) in input.chunks_mut(threads).zip(&case.operands) {
                let (element, shifts) = ty.half().map_or((ty, 0..1), |half| (half, 0..32));
                let has_nan = |value: u64| {
                    shifts
                        .clone()
                        .step_by(16)
                        .any(|at| reference::value(element, value >> at & element.mask()).is_nan())
                };
                values.iter_mut().filter(|value| element.is_float() && has_nan(**value)).for_each(|value| *value = 0);
            }
        }

        let words = || case.text.split([' ', ';']);
        let special = ["mma", "atom", "red", "ldmatrix", "stmatrix", "cp", "shfl", "vote", "match", "redux"];
        let opcode = words().find(|word| word.split_once('.').is_some_and(|(stem, _)| special.contains(&stem)));
        let opcode = opcode.or_else(|| words().find(|word| word.starts_with(char::is_alphabetic)));
        let label = opcode.unwrap_or_default().replace('.', "_");
        let name = format!("{label}_{:08x}", identity as u32);
        let ptx = kernel::entry(&name, "", &body(case, &forms, threads));
        let output_rows = SCRATCH_ROWS + forms.len() * case.results.len();
        (Self { case, forms }, Kernel { name, ptx, threads, block: BLOCK, input, uniforms, output_rows })
    }

    fn operands(&self, kernel: &Kernel, form: &[Source], thread: usize) -> [u64; 4] {
        let mut values = [0; 4];
        for (at, (source, ty)) in form.iter().zip(&self.case.operands).enumerate() {
            let bits = match *source {
                Source::Register => kernel.input[at * kernel.threads + thread],
                Source::Parameter => kernel.uniforms[at],
                Source::Constant(bits) => bits,
                changed => changed.applied(*ty, kernel.input[at * kernel.threads + thread]),
            };
            values[at] = bits & ty.mask();
        }
        values
    }

    fn visit(&self, kernel: &Kernel, output: &[u64], mut visit: impl FnMut(Outcome)) {
        let (case, threads) = (self.case, kernel.threads);
        for (form, rows) in self.forms.iter().zip(output[SCRATCH_ROWS * threads..].chunks(case.results.len() * threads))
        {
            let operands: Vec<_> = (0..threads).map(|thread| self.operands(kernel, form, thread)).collect();
            let mut expected = case.expect(&operands, 0);
            for thread in 0..threads {
                if case.collective
                    || form.iter().any(|source| !matches!(source, Source::Parameter | Source::Constant(_)))
                {
                    expected = case.expect(&operands, thread);
                }
                for (at, &ty) in case.results.iter().enumerate() {
                    let (operands, actual) = (&operands[thread][..form.len()], rows[at * threads + thread] & ty.mask());
                    visit(Outcome { form, thread, operands, result: RESULTS[at], ty, actual, expected: expected[at] });
                }
            }
        }
    }

    pub(crate) fn check(&self, kernel: &Kernel, output: &[u64]) -> Result<(), String> {
        let (mut first, mut count) = (None, 0);
        self.visit(kernel, output, |Outcome { form, thread, operands, result, ty, actual, expected }| {
            if !expected.admits(ty, actual) {
                count += 1;
                first.get_or_insert_with(|| {
                    format!(
                        "on {operands:x?} from {form:x?} in thread {thread}, ${result} is {actual:x}, not {expected:x?}"
                    )
                });
            }
        });
        // A long text is mostly preparation, and the kernel's name says what it is for.
        let text = if self.case.text.len() < 200 { &self.case.text } else { "..." };
        first.map_or(Ok(()), |first| Err(format!("`{text}` {first} ({count} wrong)")))
    }

    /// A result that is not defined to the bit counts only by whether it is allowed.
    pub(crate) fn answer(&self, kernel: &Kernel, output: &[u64]) -> u64 {
        let mut words = Vec::new();
        self.visit(kernel, output, |Outcome { ty, actual, expected, .. }| {
            words.push(match expected {
                Expected::Bits(bits) if reference::same(ty, bits, actual) => bits & ty.mask(),
                Expected::Bits(_) => actual,
                _ => expected.admits(ty, actual).into(),
            });
        });
        crate::digest(words)
    }
}

/// One result of one thread in one form.
struct Outcome<'a> {
    form: &'a [Source],
    thread: usize,
    operands: &'a [u64],
    result: &'a str,
    ty: Type,
    actual: u64,
    expected: Expected,
}

fn body(case: &Case, forms: &[Vec<Source>], threads: usize) -> String {
    let mut body = String::new();
    if case.text.contains("%global") {
        body += ".reg .b64 %global;\nmad.wide.u32 %global, %index, 8, %out;\n";
    }
    if case.text.contains("%shared") {
        writeln!(body, ".shared .align 16 .b8 cells[{}];\n.reg .b64 %shared;", 16 * BLOCK).unwrap();
        body += "mov.u64 %shared, cells;\nmad.wide.u32 %shared, %thread, 16, %shared;\n";
    }
    if case.text.contains("%local") {
        // An offset that the compiler cannot know keeps the cell in memory.
        body += ".local .align 16 .b8 frame[32];\n.reg .b64 %local;\n.reg .b32 %odd;\nmov.u64 %local, frame;\n";
        body += "and.b32 %odd, %thread, 1;\nmad.wide.u32 %local, %odd, 16, %local;\n";
    }
    for (at, ty) in case.operands.iter().enumerate() {
        writeln!(body, ".reg .{} %in{at};", register_type(ty.bits())).unwrap();
        body += &kernel::load(ty.bits(), "global", &format!("%in{at}"), &format!("%in+{}", 8 * threads * at));
    }
    let mut row = SCRATCH_ROWS;
    for form in forms {
        body += "{\n";
        for (name, ty) in OPERANDS.iter().zip(&case.operands).chain(RESULTS.iter().zip(&case.results)) {
            write!(body, ".reg .{} %{name}; ", register_type(ty.bits())).unwrap();
        }
        body += "\n";
        for (at, (source, ty)) in form.iter().zip(&case.operands).enumerate() {
            let (register, class) = (format!("%{}", OPERANDS[at]), register_type(ty.bits()));
            body += &match source {
                Source::Register => format!("mov.{class} {register}, %in{at};\n"),
                Source::Parameter => kernel::load(ty.bits(), "param", &register, &format!("u{at}")),
                Source::Constant(bits) => format!("mov.{class} {register}, {bits:#x};\n"),
                changed => format!("{} {register}, %in{at};\n", changed.opcode(*ty).unwrap_or_default()),
            };
        }
        writeln!(body, "{}", case.text.replace('$', "%")).unwrap();
        for (name, ty) in RESULTS.iter().zip(&case.results) {
            body += &kernel::store(ty.bits(), &format!("%{name}"), 8 * threads * row);
            row += 1;
        }
        body += "}\n";
    }
    body
}
