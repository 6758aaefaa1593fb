//! What ten times the input costs the compiler, for each way in which a module can grow.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::measure::cost;
use super::table::Table;

pub const HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";
const INPUTS: usize = 8;

/// A kernel whose body finds inputs in the first float registers, and leaves its result in the last.
fn kernel(name: usize, registers: usize, body: impl Iterator<Item = String>) -> String {
    let loads = (0..INPUTS).map(|input| format!("ld.global.f32 %f{input}, [%data+{}];\n", 4 * input));
    format!(
        ".visible .entry kernel{name}(.param .u64 data)\n{{\n\
         .reg .f32 %f<{registers}>;\n.reg .u64 %data;\n.reg .u32 %thread;\n.reg .pred %p;\n\
         ld.param.u64 %data, [data];\nmov.u32 %thread, %tid.x;\nmad.wide.u32 %data, %thread, 32, %data;\n\
         {}done: st.global.f32 [%data], %f{};\nret;\n}}\n",
        loads.chain(body).collect::<String>(),
        registers - 1
    )
}

fn scrambled(number: usize) -> usize {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}

/// Float operations that each take the previous result and one of the `reach` before it, as a generated expression does.
pub fn expression(name: usize, operations: usize, reach: usize) -> String {
    let line = |result: usize| {
        let (random, previous) = (scrambled(result), result - 1);
        let operation = ["add", "mul", "sub", "min", "max"][random % 5];
        format!("{operation}.f32 %f{result}, %f{previous}, %f{};\n", previous - 1 - random / 5 % previous.min(reach))
    };
    kernel(name, INPUTS + operations, (INPUTS..INPUTS + operations).map(line))
}

/// Blocks of five instructions that each end in a branch to the label that `target` gives for their number.
fn blocks(instructions: usize, target: impl Fn(usize, usize) -> String) -> String {
    let count = instructions / 5;
    let block = |number: usize| {
        let (a, b) = (number % INPUTS, (number + 1 + scrambled(number) % (INPUTS - 1)) % INPUTS);
        format!(
            "L{number}: add.f32 %f{a}, %f{a}, %f{b}; mul.f32 %f{b}, %f{b}, 0.5; st.global.f32 [%data+{}], %f{a};\n\
             setp.lt.f32 %p, %f{a}, %f{b}; @%p bra {};\n",
            4 * number,
            target(number, count)
        )
    };
    kernel(0, INPUTS, (0..count).map(block))
}

/// A module's kernels, from about how many instructions they have.
type Shape = fn(usize) -> String;

const SHAPES: [(&str, Shape); 8] = [
    ("one long block", |size| expression(0, size, 24)),
    ("one long block that spills", |size| expression(0, size, 1000)),
    ("many short branches", |size| blocks(size, |number, count| format!("L{}", (number + 2).min(count - 1)))),
    ("many loops", |size| blocks(size, |number, _| format!("L{number}"))),
    ("many early exits", |size| blocks(size, |_, _| "done".into())),
    ("jumps to anywhere", |size| blocks(size, |number, count| format!("L{}", scrambled(number) % count))),
    ("very many tiny kernels", |size| (0..size / 5).map(|name| expression(name, 1, 24)).collect()),
    ("many kernels", |size| (0..size / 50).map(|name| expression(name, 38, 24)).collect()),
];

pub fn run(binary: &Path) -> Result<()> {
    let headings = ["shape", "CPU ms at 10,000", "CPU ms at 100,000", "times the time", "times the memory"];
    let (mut table, folder) = (Table::new("Compiling ten times the instructions", &headings), tempfile::tempdir()?);
    for (name, shape) in SHAPES {
        let cost_at = |size| {
            fs::write(folder.path().join("in.ptx"), HEADER.to_owned() + &shape(size))?;
            let mut compile = Command::new(binary);
            compile.current_dir(&folder).env("RAYON_NUM_THREADS", "1");
            cost(compile.args(["compile", "-arch=sm_90", "in.ptx", "-o", "out.cubin"]))
        };
        let row = cost_at(10_000).and_then(|small| {
            let large = cost_at(100_000)?;
            let growth = [large.cpu_seconds / small.cpu_seconds, large.peak_megabytes / small.peak_megabytes];
            Ok([[small.cpu_seconds * 1e3, large.cpu_seconds * 1e3], growth].concat())
        });
        table.add(name, row);
    }
    table.finish()
}
