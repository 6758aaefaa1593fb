//! A program as PTX.

use std::fmt::Write;

use super::*;
use crate::kernel::{self, register_type};

macro_rules! line {
    ($writer:expr, $($format:tt)*) => { writeln!($writer.text, $($format)*).unwrap() };
}

pub(super) fn program(program: &Program, name: &str) -> String {
    let mut text = String::new();
    for (index, routine) in program.routines.iter().enumerate().rev() {
        let mut writer = Writer { name, routine, text: String::new(), labels: 0 };
        writer.body(&routine.body);
        writer.text += "$return:\n";
        writer.results(index == 0);
        let body = prologue(routine, &writer.text) + &writer.text;
        if index == 0 {
            let limit = program.register_limit.map_or(String::new(), |limit| format!(".maxnreg {limit}"));
            text += &kernel::entry(name, &limit, &body);
        } else {
            writeln!(text, ".func (.param .b64 result) {name}_{index}({})\n{{\n{body}ret;\n}}", parameters("argument"))
                .unwrap();
        }
    }
    text
}

fn parameters(stem: &str) -> String {
    let declare = |(at, ty): (usize, &Type)| format!(".param .b{} {stem}{at}", ty.bits());
    ARGUMENTS.iter().enumerate().map(declare).collect::<Vec<_>>().join(", ")
}

/// Declares and fills just what `body` mentions, so that a shrunk program is short.
fn prologue(routine: &Routine, body: &str) -> String {
    let mut text = String::from(".reg .b32 %s, %t;\n.reg .b64 %w, %u;\n.reg .pred %q;\n");
    if body.contains("%global") {
        writeln!(text, ".reg .b64 %global;\nmad.wide.u32 %global, %index, {}, %out;", CELL - 8).unwrap();
    }
    for (space, size) in
        [("shared", CELL * BLOCK), ("local", CELL)].into_iter().filter(|(space, _)| body.contains(&format!("%{space}")))
    {
        writeln!(
            text,
            ".{space} .align 16 .b8 {space}_cells[{size}];\n.reg .b64 %{space};\nmov.u64 %{space}, {space}_cells;"
        )
        .unwrap();
        if space == "shared" {
            writeln!(text, "mad.wide.u32 %shared, %thread, {CELL}, %shared;").unwrap();
        }
        text += "mov.b64 %w, 0;\n";
        for offset in (0..CELL).step_by(16) {
            writeln!(text, "st.{space}.v2.b64 [%{space}+{offset}], {{%w, %w}};").unwrap();
        }
    }
    if body.contains("mailboxes") {
        writeln!(text, ".shared .align 4 .b8 mailboxes[{}];", 4 * BLOCK).unwrap();
    }
    let mut mentioned = vec![false; routine.registers.len()];
    for after in body.split("%v").skip(1) {
        let digits = after.bytes().take_while(u8::is_ascii_digit).count();
        mentioned[after[..digits].parse::<usize>().expect("only registers begin so")] = true;
    }
    for (register, &(ty, start)) in routine.registers.iter().enumerate().filter(|&(register, _)| mentioned[register]) {
        let (name, class) = (format!("%v{register}"), register_type(ty.bits()));
        write!(text, ".reg .{class} {name}; ").unwrap();
        text += &match start {
            Start::Constant(bits) => format!("mov.{class} {name}, {bits:#x};\n"),
            Start::Input(row) => kernel::load(ty.bits(), "global", &name, &format!("%in+{}", 8 * THREADS * row)),
            Start::Uniform(index) => kernel::load(ty.bits(), "param", &name, &format!("u{index}")),
            Start::Thread => format!("mov.b32 {name}, %index;\n"),
            Start::Argument(index) => kernel::load(ty.bits(), "param", &name, &format!("argument{index}")),
        };
    }
    text
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}%v{}", if self.negated { "!" } else { "" }, self.register)
    }
}

impl Condition {
    fn opposite(self) -> Self {
        Self { negated: !self.negated, ..self }
    }

    /// Two alternatives in the order in which `selp` on the bare register wants them.
    fn ordered<T>(self, [if_true, if_false]: [T; 2]) -> [T; 2] {
        if self.negated { [if_false, if_true] } else { [if_true, if_false] }
    }
}

impl Space {
    fn name(self) -> &'static str {
        ["global", "shared", "local"][self as usize]
    }
}

fn prefix(guard: Option<Condition>) -> String {
    guard.map_or(String::new(), |guard| format!("@{guard} "))
}

struct Writer<'p> {
    name: &'p str,
    routine: &'p Routine,
    text: String,
    labels: u32,
}

impl Writer<'_> {
    fn label(&mut self) -> u32 {
        self.labels += 1;
        self.labels
    }

    fn results(&mut self, in_kernel: bool) {
        if !in_kernel {
            return line!(self, "st.param.b64 [result], %v{};", self.routine.results[0]);
        }
        for (at, &register) in self.routine.results.iter().enumerate() {
            let (ty, name) = (self.routine.registers[register].0, format!("%v{register}"));
            if ty.is_float() {
                line!(self, "setp.nan.{ty} %q, {name}, {name}; @%q mov.b{} {name}, -1;", ty.bits());
            }
            self.text += &kernel::store(ty.bits(), &name, 8 * THREADS * (TALLY_ROW + 1 + at));
        }
    }

    fn body(&mut self, body: &[Statement]) {
        body.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Compute { guard, case, operands, results } => self.compute(*guard, case, operands, results),
            Statement::Access { guard, store, pointer, ty, offset, data } => {
                let (space, address) = self.address(*pointer, *offset, data.len() * ty.bits() as usize / 8);
                let names = data.iter().map(|register| format!("%v{register}")).collect::<Vec<_>>().join(", ");
                let (vector, data) = if data.len() > 1 {
                    (format!(".v{}", data.len()), format!("{{{names}}}"))
                } else {
                    (String::new(), names)
                };
                let (opcode, operands) =
                    if *store { ("st", format!("{address}, {data}")) } else { ("ld", format!("{data}, {address}")) };
                line!(self, "{}{opcode}{space}{vector}.{ty} {operands};", prefix(*guard));
            }
            Statement::Tally { slot, value } => {
                line!(self, "and.b32 %s, %v{slot}, 3; ld.param.b64 %w, [output]; mad.wide.u32 %w, %s, 8, %w;");
                line!(self, "red.global.add.u32 [%w+{}], %v{value};", 8 * THREADS * TALLY_ROW);
            }
            Statement::Exchange { value, from, result } => {
                line!(self, "mov.u32 %t, mailboxes; mad.lo.u32 %s, %thread, 4, %t; st.shared.b32 [%s], %v{value};");
                line!(self, "barrier.sync 0;\nand.b32 %s, %v{from}, {}; mad.lo.u32 %s, %s, 4, %t;", BLOCK - 1);
                line!(self, "ld.shared.b32 %v{result}, [%s];\nbar.sync 0;");
            }
            Statement::Count { condition, result } => line!(self, "bar.red.popc.u32 %v{result}, 1, {condition};"),
            Statement::Broadcast { condition, body, value, result } => {
                let label = self.label();
                line!(
                    self,
                    ".reg .b32 %members{label};\nvote.sync.ballot.b32 %members{label}, {condition}, 0xffffffff;"
                );
                line!(self, "@{} bra $end{label};", condition.opposite());
                self.body(body);
                line!(self, "bfind.u32 %s, %members{label};");
                line!(self, "shfl.sync.idx.b32 %v{result}, %v{value}, %s, 31, %members{label};\n$end{label}:");
            }
            Statement::Call { callees, choice, arguments, result } => self.call(*callees, *choice, arguments, *result),
            Statement::If { condition, arms } => {
                let label = self.label();
                line!(self, "@{} bra $else{label};", condition.opposite());
                self.body(&arms[0]);
                line!(self, "bra $end{label};\n$else{label}:");
                self.body(&arms[1]);
                line!(self, "$end{label}:");
            }
            Statement::IfAny { condition, body } => {
                let label = self.label();
                line!(self, "vote.sync.any.pred %q, {condition}, 0xffffffff;\n@!%q bra $end{label};");
                self.body(body);
                line!(self, "$end{label}:");
            }
            Statement::Switch { index, arms } => {
                let label = self.label();
                let targets = [0, 1, 2, 3].map(|arm| format!("$arm{label}_{arm}"));
                line!(self, "$table{label}: .branchtargets {};", targets.join(", "));
                line!(self, "and.b32 %s, %v{index}, 3;\nbrx.idx %s, $table{label};");
                for (target, arm) in targets.iter().zip(arms) {
                    line!(self, "{target}:");
                    self.body(arm);
                    line!(self, "bra $end{label};");
                }
                line!(self, "$end{label}:");
            }
            Statement::Loop { label, trips, tests_at_top, counter, body } => {
                line!(self, ".reg .b32 %trip{label}, %trips{label};\nmov.b32 %trip{label}, 0;");
                match trips {
                    Trips::Constant(count) => line!(self, "mov.b32 %trips{label}, {count};"),
                    Trips::Uniform(index) => line!(self, "ld.param.b32 %s, [u{index}]; and.b32 %trips{label}, %s, 7;"),
                    Trips::Varying(register) => line!(self, "and.b32 %trips{label}, %v{register}, 3;"),
                }
                line!(self, "$loop{label}:");
                if *tests_at_top {
                    line!(self, "setp.ge.s32 %q, %trip{label}, %trips{label}; @%q bra $break{label};");
                }
                line!(self, "mov.b32 %v{counter}, %trip{label};");
                self.body(body);
                line!(self, "$continue{label}:\nadd.s32 %trip{label}, %trip{label}, 1;");
                if !tests_at_top {
                    write!(self.text, "setp.le.s32 %q, %trip{label}, %trips{label}; @%q ").unwrap();
                }
                line!(self, "bra $loop{label};\n$break{label}:");
            }
            Statement::Leave { condition, target } => match target {
                Target::Break(label) => line!(self, "@{condition} bra $break{label};"),
                Target::Continue(label) => line!(self, "@{condition} bra $continue{label};"),
                Target::Return => line!(self, "@{condition} bra $return;"),
                Target::Exit => line!(self, "@{condition} exit;"),
            },
            Statement::Tangle { entry, blocks, jumps } => {
                let label = self.label();
                line!(self, ".reg .b32 %fuel{label};\nmov.b32 %fuel{label}, {FUEL};\n@{entry} bra $knot{label}_1;");
                for (index, (block, (condition, target))) in blocks.iter().zip(jumps).enumerate() {
                    line!(self, "$knot{label}_{index}:");
                    self.body(block);
                    line!(
                        self,
                        "setp.gt.and.s32 %q, %fuel{label}, 0, {condition}; @%q sub.s32 %fuel{label}, %fuel{label}, 1;"
                    );
                    line!(self, "@%q bra $knot{label}_{target};");
                }
            }
        }
    }

    fn compute(&mut self, guard: Option<Condition>, case: &Case, operands: &[Operand], results: &[Register]) {
        let (mut text, mut before, mut after) = (case.text.clone(), String::new(), String::new());
        for (at, (operand, &ty)) in operands.iter().zip(&case.operands).enumerate() {
            let (mask, ones) = (case.masks[at] & ty.mask(), u64::from(at == 1 && catalogue::divides(case)));
            let name = match (*operand, ty) {
                (Operand::Constant(bits), Type::F32) => format!("0f{bits:08X}"),
                (Operand::Constant(bits), Type::F64) => format!("0d{bits:016X}"),
                (Operand::Constant(bits), _) => format!("{:#x}", bits & mask | ones),
                (Operand::Register(register), _) if mask == ty.mask() && ones == 0 => format!("%v{register}"),
                (Operand::Register(register), _) => {
                    let (class, (opcode, bits)) =
                        (register_type(ty.bits()), if ones == 0 { ("and", mask) } else { ("or", ones) });
                    write!(before, ".reg .{class} %o{at}; {opcode}.{class} %o{at}, %v{register}, {bits:#x}; ").unwrap();
                    format!("%o{at}")
                }
            };
            text = text.replace(["$a", "$b", "$c", "$d"][at], &name);
        }
        // Several instructions could overwrite an operand before they have all read it.
        let single = text.matches(';').count() == 1;
        for (at, (register, ty)) in results.iter().zip(&case.results).enumerate() {
            let class = register_type(ty.bits());
            if !single {
                write!(before, ".reg .{class} %r{at}; ").unwrap();
                write!(after, " {}mov.{class} %v{register}, %r{at};", prefix(guard)).unwrap();
            }
            text =
                text.replace(["$x", "$y", "$z"][at], &if single { format!("%v{register}") } else { format!("%r{at}") });
        }
        let guard = prefix(guard.filter(|_| single));
        if before.is_empty() { line!(self, "{guard}{text}") } else { line!(self, "{{ {before}{guard}{text}{after} }}") }
    }

    /// The instruction's space modifier and its address operand.
    fn address(&mut self, pointer: Pointer, offset: Operand, size: usize) -> (String, String) {
        let (space, base) = match pointer {
            Pointer::Direct(space) => (format!(".{}", space.name()), format!("%{}", space.name())),
            Pointer::Generic(condition, spaces) => {
                let [first, second] = condition.ordered(spaces).map(Space::name);
                line!(self, "cvta.{first}.u64 %w, %{first}; cvta.{second}.u64 %u, %{second};");
                line!(self, "selp.b64 %w, %w, %u, %v{};", condition.register);
                (String::new(), "%w".into())
            }
        };
        match offset {
            Operand::Constant(offset) => (space, format!("[{base}+{}]", offset as usize & (CELL - size))),
            Operand::Register(register) => {
                line!(self, "and.b32 %s, %v{register}, {}; cvt.u64.u32 %u, %s; add.s64 %w, {base}, %u;", CELL - size);
                (space, "[%w]".into())
            }
        }
    }

    fn call(&mut self, callees: [usize; 2], choice: Option<Condition>, arguments: &[Register], result: Register) {
        let name = self.name;
        line!(self, "{{\n.param .b64 returned;");
        for (at, (register, ty)) in arguments.iter().zip(ARGUMENTS).enumerate() {
            line!(self, ".param .b{0} passed{at}; st.param.b{0} [passed{at}], %v{register};", ty.bits());
        }
        let passed = "(passed0, passed1, passed2, passed3)";
        if let Some(choice) = choice {
            let ([first, second], label) = (choice.ordered(callees), self.label());
            line!(
                self,
                "mov.u64 %w, {name}_{first}; mov.u64 %u, {name}_{second}; selp.b64 %w, %w, %u, %v{};",
                choice.register
            );
            line!(self, "prototype{label}: .callprototype (.param .b64 _) _ ({});", parameters("_"));
            line!(self, "call (returned), %w, {passed}, prototype{label};");
        } else {
            line!(self, "call (returned), {name}_{}, {passed};", callees[0]);
        }
        line!(self, "ld.param.b64 %v{result}, [returned];\n}}");
    }
}
