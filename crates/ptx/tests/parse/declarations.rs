//! Variables, parameters, constants, scopes and labels.

use ir::{Linkage, Space, Symbol, Type};

use crate::{HEAD, kernel, parse, stored_constants};

#[test]
fn initialisers_give_bytes_and_relocations() {
    let module = parse(&format!(
        "{HEAD}.const .u16 grid[2][3] = {{{{1, 2}}, {{-1}}}};
        .visible .global .align 16 .b8 open[] = {{7, 255, 010, 0x10, 9}};
        .global .f32 half = 0.5;
        .global .attribute(.managed) .u64 table[2] = {{generic(grid) + 2, open}};
        .global .u8 pieces[2] = {{0xff(half), 0xff00(half)}};
        .extern .shared .b8 dynamic[];"
    ));
    let [grid, open, half, table, pieces, dynamic] = &module.variables.values().collect::<Vec<_>>()[..] else {
        panic!()
    };
    assert_eq!((grid.space, grid.size, &grid.initialiser[..]), (Space::Const, 12, &[1, 0, 2, 0, 0, 0, 255, 255][..]));
    assert_eq!((open.size, open.alignment, &open.initialiser[..]), (5, 16, &[7, 255, 8, 16, 9][..]));
    assert_eq!(half.initialiser, 0.5f32.to_le_bytes());
    let entries: Vec<_> = table.relocations.iter().map(|entry| (entry.offset, entry.addend, entry.generic)).collect();
    assert_eq!((table.managed, entries), (true, vec![(0, 2, true), (8, 0, false)]));
    assert_eq!(
        pieces.relocations.iter().map(|entry| (entry.size, entry.first_byte)).collect::<Vec<_>>(),
        [(1, 0), (1, 1)]
    );
    assert_eq!((dynamic.linkage, dynamic.size), (Linkage::Extern, 0));
}

#[test]
fn the_eight_bytes_of_an_address_make_one_relocation() {
    let bytes: String = (0..8).map(|byte| format!(", {:#x}(generic(a))", 0xff_u64 << (8 * byte))).collect();
    let module = parse(&format!("{HEAD}.global .u32 a; .global .u8 packed[9] = {{1{bytes}}};"));
    let entries = &module.variables.values().last().unwrap().relocations;
    assert_eq!(entries.iter().map(|entry| (entry.offset, entry.size)).collect::<Vec<_>>(), [(1, 8)]);
}

#[test]
fn parameters_are_laid_out_by_alignment() {
    let module = parse(&format!(
        "{HEAD}.extern .func (.param .align 4 .b8 r[6]) f(.param .b64 a, .reg .u16 b);
        .entry k(.param .u8 a, .param .u64 .ptr .global .align 1 b, .param .align 16 .b8 c[20], .param .f32 d)
        .maxntid 64, 2 .minnctapersm 3 {{ }}"
    ));
    let [f, k] = &module.functions.values().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(
        (&f.signature.arguments[..], &f.signature.results[..]),
        (&[Type::B64, Type::B32][..], &[Type::B32; 2][..])
    );
    assert_eq!(k.parameters.iter().map(|parameter| parameter.offset).collect::<Vec<_>>(), [0, 8, 16, 36]);
    assert_eq!((k.attributes.max_threads, k.attributes.min_blocks), (Some([64, 2, 1]), Some(3)));
}

#[test]
fn variables_inside_functions_stay_apart() {
    let function = |name| format!(".entry {name}() {{ .shared .u32 s; st.shared.u32 [s], 1; }}\n");
    let module = parse(&format!("{HEAD}{}{}", function("a"), function("b")));
    assert_eq!(module.variables.values().map(|variable| &variable.name).collect::<Vec<_>>(), ["s", "s.1"]);
    for ((_, kernel), variable) in module.kernels().zip(module.variables.keys()) {
        assert!(kernel.body.as_ref().unwrap().ops().any(|op| op == ir::Op::Address(Symbol::Variable(variable))));
    }
}

#[test]
fn constant_expressions_follow_c() {
    for (expression, expected) in [
        ("1 + 2 * 3 << 1", 14),
        ("-7 / 2", -3i64 as u64),
        ("-8 >> 1", -4i64 as u64),
        ("(.u64)-8 >> 61", 7),
        ("-1 < 0U ? 5 : 0b110 | 010", 14),
        ("!0 + ~0 + WARP_SZ", 32),
        ("1.5e1 + .5", 15.5f64.to_bits()),
        ("0d3FF0000000000001", 0x3ff0_0000_0000_0001),
    ] {
        assert_eq!(
            stored_constants(&kernel(&format!("st.global.b64 [%rd0], {expression};"))),
            [expected],
            "{expression}"
        );
    }
}

#[test]
fn inner_scopes_hide_registers_and_labels() {
    let text = kernel(
        "mov.u32 %r1, 1;
        { .reg .u32 %r1; mov.u32 %r1, 2; bra skip; mov.u32 %r1, 3; skip: st.global.u32 [%rd0], %r1; }
        { .reg .u32 %r<2>; mov.u32 %r1, 4; mov.u32 %r2, 5; { bra skip; } }
        mov.u32 %r2, 6;
        skip: st.global.v2.u32 [%rd0], {%r1, %r2};",
    );
    assert_eq!(stored_constants(&text), [2, 1, 5]);
}

#[test]
fn a_huge_family_of_registers_costs_nothing() {
    let text = kernel(".reg .u32 %big<4000000000>; mov.u32 %big999999998, 7; st.global.u32 [%rd0], %big999999998;");
    assert_eq!(stored_constants(&text), [7]);
}

#[test]
fn an_index_counts_elements() {
    let text = kernel(
        ".local .align 8 .u16 a[4]; st.local.u64 [a], 0; st.local.u16 a[3], 7; mov.u64 %rd1, a[1]; ld.local.u16 %r1, [%rd1+4]; st.global.u32 [%rd0], %r1;",
    );
    assert_eq!(stored_constants(&text), [7]);
}

#[test]
fn vector_registers_have_lanes() {
    let text = kernel(
        ".reg .v4 .u32 v, w; mov.v4.u32 v, {1, 2, 3, 4}; mov.u32 v.y, v.w; mov.v4.u32 w, v; st.global.v4.u32 [%rd0], w;",
    );
    assert_eq!(stored_constants(&text), [1, 4, 3, 4]);
}

#[test]
fn a_special_register_can_be_read_whole() {
    let module = crate::optimised(&kernel("mov.v4.u32 {%r0, %r1, %r2, %r3}, %ntid; st.global.u32 [%rd0], %r2;"));
    assert!(crate::body(&module).ops().any(|op| op == ir::Op::Special(ir::Special::BlockSize(ir::Axis::Z))));
}

#[test]
fn jump_tables_reach_every_entry() {
    for index in 0..5 {
        let cases: String = (0..5).map(|case| format!("c{case}: st.global.u32 [%rd0], {case}; ret;\n")).collect();
        let text =
            kernel(&format!("t: .branchtargets c0, c1, c2, c3, c4; mov.u32 %r0, {index}; brx.idx %r0, t;\n{cases}"));
        assert_eq!(stored_constants(&text), [index]);
    }
}

#[test]
fn aggregates_cross_calls_with_or_without_an_address() {
    for read in ["ld.param.u8 x, [s+5];", "mov.u64 p, s; ld.local.u8 x, [p+5];"] {
        let callee = format!(
            ".func (.param .b32 r) f(.param .align 4 .b8 s[8]) {{ .reg .u32 x; .reg .u64 p; {read} st.param.b32 [r], x; ret; }}"
        );
        let call = "{ .param .align 4 .b8 a[8]; .param .b32 r; st.param.b32 [a], 0; st.param.b16 [a+4], 0x1234;
            st.param.b16 [a+6], 0; call (r), f, (a); ld.param.b32 %r0, [r]; } st.global.u32 [%rd0], %r0;";
        assert_eq!(stored_constants(&(kernel(call) + &callee)), [0x12], "{read}");
    }
}

#[test]
fn call_parameters_may_be_a_numbered_family() {
    let callee = ".func (.param .b32 r) f(.param .b32 a, .param .b32 b) {
        .reg .u32 x; ld.param.b32 x, [b]; st.param.b32 [r], x; ret; }";
    let call = "{ .param .b32 %P<3>; st.param.b32 [%P0], 4; st.param.b32 [%P1], 5; call (%P2), f, (%P0, %P1);
        ld.param.b32 %r0, [%P2]; } st.global.u32 [%rd0], %r0;";
    assert_eq!(stored_constants(&(kernel(call) + callee)), [5]);
}

#[test]
fn line_information_reaches_instructions() {
    let text = kernel(".loc 2 41 7, function_name $L__info_string0, inlined_at 1 3 4\nst.global.u32 [%rd0], 1;")
        + ".file 2 \"/src/{größe}.cu\", 0, 0\n.section .debug_str { $L__info_string0: .b8 95, 0 }";
    let module = crate::optimised(&text);
    let function = crate::body(&module);
    let store = *function.blocks[ir::Function::ENTRY].insts.last().unwrap();
    assert_eq!(function.location(store), ir::Location { file: 2, line: 41, column: 7 });
    assert_eq!(module.files[&2], "/src/{größe}.cu");
}
