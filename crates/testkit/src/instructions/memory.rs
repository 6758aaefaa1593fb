//! Loads, stores and atomics, each thread on a cell of its own.

use super::{Table, each_half};
use crate::Type::{self, *};
use crate::reference::{self, NEAREST};

/// An address space as an instruction names it, the address, and what must be done first.
struct Place {
    space: String,
    address: String,
    setup: String,
}

fn places(space: &str) -> [Place; 2] {
    let setup = format!(".reg .b64 %generic; cvta.{space}.u64 %generic, %{space}; ");
    [
        Place { space: format!(".{space}"), address: format!("%{space}"), setup: String::new() },
        Place { space: String::new(), address: "%generic".into(), setup },
    ]
}

pub(super) fn add(table: &mut Table) {
    for space in ["global", "shared", "local"] {
        for place in places(space) {
            accesses(table, &place);
            if space != "local" {
                atomics(table, &place, space == "global");
            }
        }
    }
    wide_atomics(table);
    copies(table);
}

fn wide_atomics(table: &mut Table) {
    let around = |space: &str, atomic: &str| {
        format!("st.{space}.v2.b64 [%{space}], {{$a, $b}}; {atomic}; ld.{space}.v2.b64 {{$x, $y}}, [%{space}];")
    };
    for space in ["global", "shared"] {
        let pack = ".reg .b128 %old, %new; mov.b128 %old, {$a, $d}; mov.b128 %new, {$c, $d};";
        let swap = format!("{pack} atom.{space}.cas.b128 %old, [%{space}], %old, %new; mov.b128 {{_, $z}}, %old");
        table
            .text(around(space, &swap), [B64; 4], [B64; 3], |[a, b, c, d]| if b == d { [c, d, b] } else { [a, b, b] })
            .since(90);
        let exchange = format!("{pack} atom.{space}.exch.b128 %old, [%{space}], %new; mov.b128 {{$z, _}}, %old");
        table.text(around(space, &exchange), [B64; 4], [B64; 3], |[a, _, c, d]| [c, d, a]).since(90);
    }
    for (operation, ty) in [("add", F32), ("add.noftz", F16x2), ("add.noftz", BF16x2)] {
        let text = format!(
            "st.global.v2.b32 [%global], {{$a, $b}}; \
             atom.global.{operation}.v2.{ty} {{$x, $z}}, [%global], {{$c, $d}}; \
             ld.global.v2.b32 {{$x, $y}}, [%global];"
        );
        let add = if ty == F32 { flushed_add } else { float_add };
        table.text(text, [ty; 4], [ty; 3], move |[a, b, c, d]| [add(ty, a, c), add(ty, b, d), b]).since(90);
    }
}

/// `cp.async` fills with zeros what it does not read.
fn copies(table: &mut Table) {
    for (cache, size) in [("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16)] {
        let text = format!(
            "st.global.v2.b64 [%global], {{$a, $b}}; st.shared.v2.b64 [%shared], {{$b, $a}}; \
             cp.async.{cache}.shared.global [%shared], [%global], {size}, $c; cp.async.wait_all; \
             ld.shared.v2.b64 {{$x, $y}}, [%shared];"
        );
        let copy = move |[a, b, read]: [u64; 3]| {
            let (source, mut cell) = ([a, b].map(u64::to_le_bytes), [b, a].map(u64::to_le_bytes));
            cell.as_flattened_mut()[..size].fill(0);
            cell.as_flattened_mut()[..read as usize].copy_from_slice(&source.as_flattened()[..read as usize]);
            cell.map(u64::from_le_bytes)
        };
        table.text(text, [B64, B64, U32], [B64; 2], copy).mask(2, size as u64 - 1).since(80);
    }
}

fn float_add(ty: Type, a: u64, b: u64) -> u64 {
    each_half(ty, [a, b], |ty, [a, b]| reference::add(ty, a, b, NEAREST))
}

fn flushed_add(ty: Type, a: u64, b: u64) -> u64 {
    reference::flush(ty, float_add(ty, reference::flush(ty, a), reference::flush(ty, b)))
}

fn accesses(table: &mut Table, Place { space, address, setup }: &Place) {
    // Volatile keeps the compiler from forwarding a store to the load. Local memory has no such access.
    let ld = if space == ".local" { "ld.local".into() } else { format!("ld.volatile{space}") };
    for ty in [U8, S8, U16, S16, U32, S32] {
        let (bytes, bits) = (ty.bits() / 8, ty.bits());
        let text = format!("{setup}st{space}.b64 [{address}], $a; {ld}.{ty} $x, [{address}+{bytes}];");
        table.text(text, [B64], [B64], move |[a]| [ty.integer(a >> bits)]);
    }
    for ty in [U8, U16, U32] {
        let (bytes, bits) = (ty.bits() / 8, ty.bits());
        let text = format!(
            "{setup}st{space}.b64 [{address}], $a; st{space}.{ty} [{address}+{bytes}], $b; {ld}.b64 $x, [{address}];"
        );
        table.text(text, [B64, B32], [B64], move |[a, b]| [a & !(ty.mask() << bits) | (b & ty.mask()) << bits]);
    }
    for (ty, register) in [(S8, B16), (U16, B16), (U32, B32)] {
        let text = format!(
            "{setup}st{space}.v4.{ty} [{address}], {{$a, $b, $c, $d}}; \
             {ld}.v2.{ty} {{$x, $y}}, [{address}+{}]; {ld}.{ty} $z, [{address}];",
            ty.bits() / 4
        );
        table.text(text, [register; 4], [register; 3], move |[a, _, c, d]| [c, d, a].map(|x| ty.integer(x)));
    }
    let text = format!("{setup}st{space}.v2.b64 [{address}], {{$a, $b}}; {ld}.v4.b32 {{$x, _, $y, $z}}, [{address}];");
    table.text(text, [B64; 2], [B32; 3], |[a, b]| [a, b, b >> 32]);
}

fn atomics(table: &mut Table, Place { space, address, setup }: &Place, global: bool) {
    type Combine = fn(Type, u64, u64) -> u64;
    let rows: [(&str, &[Type], Combine); 12] = [
        ("and", &[B32, B64], |_, a, b| a & b),
        ("or", &[B32, B64], |_, a, b| a | b),
        ("xor", &[B32, B64], |_, a, b| a ^ b),
        ("exch", &[B32, B64], |_, _, b| b),
        ("add", &[U32, S32, U64], |_, a, b| a.wrapping_add(b)),
        ("min", &[U32, S32, U64, S64], |ty, a, b| ty.integer(a).min(ty.integer(b)) as u64),
        ("max", &[U32, S32, U64, S64], |ty, a, b| ty.integer(a).max(ty.integer(b)) as u64),
        ("inc", &[U32], |_, a, b| if a >= b { 0 } else { a + 1 }),
        ("dec", &[U32], |_, a, b| if a == 0 || a > b { b } else { a - 1 }),
        // Only in global memory does an f32 addition flush.
        ("add", &[F32], if global { flushed_add } else { float_add }),
        ("add", &[F64], float_add),
        ("add.noftz", &[F16, F16x2, BF16, BF16x2], float_add),
    ];
    let around = |ty: Type, atomic: String, result: &str| {
        let bits = ty.bits();
        format!("{setup}st{space}.b{bits} [{address}+8], $a; {atomic}; ld{space}.b{bits} {result}, [{address}+8];")
    };
    for (name, types, combine) in rows {
        for &ty in types {
            let since = if super::float::is_brain(ty) { 90 } else { 0 };
            let text = around(ty, format!("atom{space}.{name}.{ty} $x, [{address}+8], $b"), "$y");
            table.text(text, [ty; 2], [ty; 2], move |[a, b]| [a, combine(ty, a, b)]).since(since);
            if name != "exch" && !space.is_empty() {
                let text = around(ty, format!("red{space}.{name}.{ty} [{address}+8], $b"), "$x");
                table.text(text, [ty; 2], [ty], move |[a, b]| [combine(ty, a, b)]).since(since);
            }
        }
    }
    for ty in [B16, B32, B64] {
        let text = around(ty, format!("atom{space}.cas.{ty} $x, [{address}+8], $b, $c"), "$y");
        table.text(text, [ty; 3], [ty; 2], |[a, b, c]| [a, if a == b { c } else { a }]);
    }
}
