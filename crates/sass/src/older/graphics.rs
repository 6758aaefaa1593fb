//! What Fermi and Kepler have for shaders, and Kepler's steps of a surface access. These are assembled, and never run.

use super::memory::SIZES;
use super::operands::*;
use super::row;
use crate::form::{Bits, Builder, Code, Field, Row};
use crate::{Op::*, *};

const CLAMPS: [&str; 15] = [
    "SD.R1", "SD.R2", "SD.R4", "SD.R8", "SD.R16", "PL.R1", "PL.R2", "PL.R4", "PL.R8", "PL.R16", "BL.R1", "BL.R2",
    "BL.R4", "BL.R8", "BL.R16",
];
const ELEMENTS: [&str; 4] = ["U32", "S32", "U8", "S8"];

pub const ROWS: &[Row] = &[
    row(PartMulAdd, |f| {
        if f.since(Arch::SM30).arithmetic("IMADSP", [0, 0xd402, 0x003], ANY_B_OR_C).maybe() {
            // The surface's descriptor gives the types.
            f.put([NO, 54, 55], 2, 3).text(".SD").implies(Flag::SignFromSurface)
        } else {
            f.setting(8, [NO, 51, 7], 3, &["U32", "S32", "U24", "S24", "U16H0", "S16H0", "U16H1", "S16H1"]);
            f.setting(9, [NO, 56, 5], 2, &["U24", "S24", "U16H0", "S16H0"]);
            f.setting(10, [NO, 54, 55], 2, &["32", "24", "16H0"])
        };
        f.rd_cc().ra("a", INT).rb("b", INT).rc("c", INT)
    }),
    row(SurfaceClamp, |f| {
        let (sources, opcode) =
            f.fork(&[(Sources::Registers, 0xd802), (Sources::Constant, 0x5802), (Sources::Immediate, 0xb001)]);
        f.since(Arch::SM30).arithmetic("SUCLAMP", [0, 1, 0x584], &[sources]).coded("SUCLAMP", [0, opcode, 0x584]);
        f.setting(9, [NO, 56, 48], 1, &["1D", "2D"]).pick([NO, 51, 9], 1, SIGNEDNESS);
        f.setting(8, [NO, 52, 5], 4, &CLAMPS).written("p", [NO, 48, 55]);
        f.only_if(sources != Sources::Immediate || f.arch == Arch::SM30);
        let offset = f.offset(C, 6);
        f.rd().ra("a", INT).rb("b", INT).operand("offset", offset)
    }),
    row(SurfaceFields, |f| {
        f.since(Arch::SM30).arithmetic("SUBFM", [0, 0xde82, 0x5c4], ANY_B_OR_C).setting(
            9,
            [NO, 50, 48],
            1,
            &["", "3D"],
        );
        f.written("p", [NO, 51, 55]).rd().ra("a", INT).rb("b", INT).rc("c", INT)
    }),
    row(SurfaceAddress, |f| {
        f.since(Arch::SM30).arithmetic("SUEAU", [0, 0xdec2, 0x604], ANY_B_OR_C);
        f.rd().ra("a", INT).rb("b", INT).rc("c", INT)
    }),
    row(SurfaceLoadAt, |f| {
        let bound = f.since(Arch::SM30).maybe();
        f.coded("SULDGA", [0, if bound { 0x3002 } else { 0x7982 }, 0xd45]).text(".B");
        f.setting(0, [NO, if bound { 54 } else { 31 }, 8], 2, &["CA", "CG", "CS", "CV"]);
        f.pick([NO, if bound { 56 } else { 33 }, 5], 3, SIZES).setting(9, [NO, 46, 47], 2, &["Z", "TRAP", "-", "SDCL"]);
        address(f.setting(8, [NO, 52, 45], 2, &ELEMENTS).rd(), bound, B).tested("valid", C)
    }),
    row(SurfaceStoreAt, |f| {
        let bound = f.since(Arch::SM30).maybe();
        let at = |with_constant, with_register, fermi| [NO, if bound { with_constant } else { with_register }, fermi];
        f.coded("SUSTGA", [0, if bound { 0x3802 } else { 0x79c2 }, 0xdc5]);
        let masks = ["B", "P.R", "P.G", "P.RG", "P.B", "P.RB", "P.GB", "P.RGB", "P.A", "P.RA", "P.GA", "P.RGA", "P.BA"];
        f.setting(10, at(4, 25, 54), 4, &[&masks[..], &["P.RBA", "P.GBA", "P.RGBA"]].concat());
        f.setting(0, at(54, 31, 8), 2, &["WB", "CG", "CS", "WT"]).pick(at(56, 33, 5), 3, SIZES);
        f.setting(9, at(2, 23, 47), 2, &["IGN", "TRAP", "-", "SDCL"]).setting(8, at(8, 29, 45), 2, &ELEMENTS);
        address(f, bound, [NO, 2, 26]).reg("data", [NO, 42, 14]).tested("valid", [NO, 50, 49])
    }),
    row(Interpolate, |f| {
        f.coded("IPA", [0, 0x7482, 0xc00]).setting(8, [NO, 53, 6], 2, &["PASS", "", "CONSTANT", "SC"]);
        f.setting(9, [NO, 51, 8], 2, &["", "CENTROID", "OFFSET"]).saturating([NO, 50, 5]).rd();
        attribute(f, [NO, 31, 32]).reg("factor", B).reg("position", C)
    }),
    row(LoadAttribute, |f| {
        attribute_size(f.coded("ALD", [0, 0x7ec2, 0x046]).setting(9, [NO, 35, 9], 1, &["", "O"])).rd();
        attribute(f, [NO, 23, 32]).reg("vertex", [NO, 42, 26])
    }),
    row(StoreAttribute, |f| {
        attribute(attribute_size(f.coded("AST", [0, 0x7f02, 0x086])), [NO, 23, 32]);
        f.reg("data", [NO, 2, 26]).reg("vertex", C)
    }),
    row(EmitVertex, |f| {
        f.arithmetic("OUT", [0, 0xdf02, 0x1c6], ANY_B).setting(
            8,
            [NO, 42, 5],
            2,
            &["-", "EMIT", "CUT", "EMIT_THEN_CUT"],
        );
        f.rd().ra("state", INT).rb("stream", INT)
    }),
];

/// `[base], format`, where the format is a constant if `bound`.
fn address(f: &mut Builder, bound: bool, register: At) -> &mut Builder {
    f.bracketed("base").put([NO, NO, 53], 1, bound.into());
    let on_gk104 = Field { code: Code::Words, bank: Bits::from(40..44), ..field(OperandKind::Constant, 26..40) };
    f.operand("format", if bound { f.of([on_gk104, f.bank_word(), on_gk104]) } else { f.gpr(register) })
}

fn attribute_size(f: &mut Builder) -> &mut Builder {
    f.setting(8, [NO, 34, 8], 1, &["", "P"]);
    f.pick([NO, 50, 5], 2, &[(0, "", MemSize::B32), (1, "64", MemSize::B64), (3, "128", MemSize::B128)])
}

fn attribute(f: &mut Builder, at: At) -> &mut Builder {
    let offset = f.number(at, 10);
    f.next().text("a").bare_place(offset)
}
