//! Each error names its cause and its place.

use crate::{HEAD, kernel};

fn error(text: &str) -> warpsmith_ptx::Error {
    warpsmith_ptx::parse(text.as_bytes()).map(drop).expect_err(text)
}

#[test]
fn faulty_statements_are_located_and_named() {
    for (statement, column, message) in [
        ("frob.u32 %r1;", 1, "the instruction `frob` is unknown"),
        ("add.s32.fast %r1, %r2, %r3;", 1, "the modifier `.fast` is unknown"),
        ("add.u8 %r1, %r2, %r3;", 1, "does not take the type .u8"),
        ("add %r1, %r2, %r3;", 1, "`add` needs a type"),
        ("mul.s32 %r1, %r2, %r3;", 1, "`mul` needs one of .lo, .hi, .wide"),
        ("add.s32 %r1, %r2;", 17, "too few operands for `add`"),
        ("neg.s32 %r1, %r2, %r3;", 17, "too many operands for `neg`"),
        ("add.s32 %r1, %rd2, 1;", 14, "`%rd2` is .b64, but this operand of `add` is .s32"),
        ("add.s32 %r1, %f2, 1;", 14, "`%f2` is .f32"),
        ("/* é */ mov.u32 %r10, 1;", 17, "`%r10` is not declared"),
        ("mov.u32 1, %r1;", 9, "expected a register, found `1`"),
        ("bra nowhere;", 5, "the label `nowhere` is not defined"),
        ("a: a:", 4, "the label `a` is defined twice"),
        (".reg .u32 x, x;", 14, "`x` is declared twice"),
        ("ld.global.v2.u32 {%r1, %r2, %r3}, [%rd0];", 18, "must be a vector of 2"),
        ("st.param.u32 [out], 1;", 14, "cannot be written"),
        ("ld.shared.u32 %r1, [out];", 21, "not in the state space"),
        ("mov.u32 %r1, 1 / 0;", 16, "divides by zero"),
        ("mov.u64 %rd1, 0x1ffffffffffffffff;", 15, "not a number that fits 64 bits"),
        ("call k;", 6, "`k` is neither a device function"),
        (".local .b8 big[600000];", 12, "512 KiB"),
        ("ret /* never", 5, "comment is never closed"),
    ] {
        let error = error(&kernel(statement));
        assert!(error.message.contains(message) && (error.line, error.column) == (7, column), "{statement}: {error}");
    }
}

#[test]
fn faulty_modules_are_named() {
    assert!(error("").message.contains("expected `.version`"));
    assert!(error("\u{7f}ELF").message.contains("expected `.version`"));
    for (text, message) in [
        (".address_size 32", "only 64-bit"),
        (".entry k() {", "never closed"),
        (".entry k() {} .entry k() {}", "defined twice"),
        (".func f(); .func f(.param .b32 a) {}", "does not match"),
        (".global .u8 a[2] = {1, 2, 3};", "too many initial values"),
        (".global .u64 a = b;", "`b` is not declared"),
        (".global .texref t;", "`.texref` is not supported"),
        (".entry k(.param .b8 a[40000]) {}", "limit of 32764 bytes"),
        (".global .u8 a[2000000][2000000];", "limit of 1 TiB"),
    ] {
        let error = error(&format!("{HEAD}{text}"));
        assert!(error.message.contains(message) && error.line == 4, "{text}: {error}");
    }
}

#[test]
fn many_large_call_parameters_are_refused() {
    assert!(error(&kernel(&"{ .param .b8 a[32000]; }".repeat(600))).message.contains("limit of 16 MiB"));
}

#[test]
fn deep_nesting_is_refused() {
    let (braces, parentheses) = ("{".repeat(100_000) + &"}".repeat(100_000), "(".repeat(100_000));
    for statement in [braces, format!("mov.u32 %r1, {parentheses};"), format!("mov.u32 %r1, {}1;", "-".repeat(100_000))]
    {
        assert!(error(&kernel(&statement)).message.contains("limit of 256"));
    }
}
