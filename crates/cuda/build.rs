//! Builds one shim (see `shim/main.rs`) for each list in `entry_points/`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The list, the soname, and the symbol version that programs import, if any.
const LIBRARIES: &[(&str, &str, &str)] =
    &[("runtime", "libcudart.so.12", "libcudart.so.12"), ("driver", "libcuda.so.1", "")];

fn main() {
    println!("cargo:rerun-if-changed=entry_points");
    println!("cargo:rerun-if-changed=shim");
    let out = PathBuf::from(variable("OUT_DIR"));
    let mut refusals = String::from("[\n");
    let mut count = 0..;
    for &(list, soname, version) in LIBRARIES {
        let text = fs::read_to_string(format!("entry_points/{list}.txt")).unwrap();
        let names: Vec<&str> = text.lines().filter_map(|line| line.split_whitespace().next()).collect();
        build_shim(&out, soname, version, &names);
        for (name, index) in names.iter().zip(&mut count) {
            writeln!(refusals, "({name:?}, refuse::<{index}>),").unwrap();
        }
    }
    fs::write(out.join("refusals.rs"), refusals + "]").unwrap();
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn build_shim(out: &Path, soname: &str, version: &str, names: &[&str]) {
    let (table, script) = (out.join(format!("{soname}.s")), out.join(format!("{soname}.map")));
    fs::write(&table, jump_table(names)).unwrap();
    fs::write(&script, format!("{version} {{ global: {}; local: *; }};", names.join("; "))).unwrap();
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.env("SHIM_TABLE", table).arg("shim/main.rs").arg("-o").arg(out.join(soname));
    rustc.args(["--edition=2024", "-O", "-Cpanic=abort", "-Cstrip=symbols", "--target", &variable("TARGET")]);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.arg("-Clink-arg=-shared").arg(format!("-Clink-arg=-Wl,-soname,{soname},-z,nodelete"));
    rustc.arg("-Clink-arg=-Xlinker").arg(format!("-Clink-arg=--version-script={}", script.display()));
    assert!(rustc.status().unwrap().success(), "cannot build {soname}");
}

fn jump_table(names: &[&str]) -> String {
    let jump: fn(&str) -> String = match variable("CARGO_CFG_TARGET_ARCH").as_str() {
        "x86_64" => |slot| format!("jmp qword ptr [rip + {slot}]"),
        "aarch64" => |slot| format!("adrp x16, {slot}\nldr x16, [x16, :lo12:{slot}]\nbr x16"),
        other => panic!("warpsmith's CUDA libraries need x86_64 or aarch64, not {other}"),
    };
    let mut code = String::from(".text\n");
    let mut slots = String::from(".data\n.p2align 3\n.globl shim_slots\n.hidden shim_slots\nshim_slots:\n");
    let mut strings = String::from(".section .rodata\n");
    for name in names {
        let jump = jump(&format!(".Lslot_{name}"));
        writeln!(code, ".globl {name}\n.type {name}, %function\n{name}:\n{jump}\n.size {name}, . - {name}").unwrap();
        writeln!(slots, ".Lslot_{name}: .quad 0, .Lname_{name}").unwrap();
        writeln!(strings, ".Lname_{name}: .asciz \"{name}\"").unwrap();
    }
    format!("{code}{slots}.quad 0, 0\n{strings}.text\n")
}
