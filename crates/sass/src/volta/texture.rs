//! Textures and surfaces. Before sm_90 the handle is a constant, or a register under the next opcode.

use super::memory::{ATOMIC_OPS, Access, eviction, order, size};
use super::operands::*;
use super::row;
use crate::form::{Builder, Field, Row, Style};
use crate::{Op::*, *};

pub const ROWS: &[Row] = &[
    row(TextureSample, 0xb60, |f| sample(f, false)),
    row(TextureSample, 0x361, |f| sample(f, true)),
    row(TextureLoad, 0xb66, |f| load(f, false)),
    row(TextureLoad, 0x367, |f| load(f, true)),
    row(TextureGather, 0xb63, |f| gather(f, false)),
    row(TextureGather, 0x364, |f| gather(f, true)),
    row(TextureGradient, 0xb6c, |f| gradient(f, false)),
    row(TextureGradient, 0x36d, |f| gradient(f, true)),
    row(TextureInfo, 0xb6f, |f| info(f, false)),
    row(TextureInfo, 0x370, |f| info(f, true)),
    row(SurfaceLoad, 0xb99, |f| surface_load(f, false)),
    row(SurfaceLoad, 0x99a, |f| surface_load(f, true)),
    row(SurfaceStore, 0xb9d, |f| surface_store(f, false, false)),
    row(SurfaceStore, 0x99e, |f| surface_store(f, false, true)),
    row(SurfaceStore, 0xb9b, |f| surface_store(f, true, false)),
    row(SurfaceStore, 0x99c, |f| surface_store(f, true, true)),
    row(SurfaceReduce, 0x59f, |f| surface_reduce(f, false)),
    row(SurfaceReduce, 0x3a0, |f| surface_reduce(f, true)),
];

const DIMENSIONS: [(u64, &str, Dimension); 7] = [
    (0, "1D", Dimension::D1),
    (4, "ARRAY_1D", Dimension::Array1D),
    (2, "3D", Dimension::D3),
    (1, "2D", Dimension::D2),
    (5, "ARRAY_2D", Dimension::Array2D),
    (3, "CUBE", Dimension::Cube),
    (7, "ARRAY_CUBE", Dimension::ArrayCube),
];

/// A handle in a uniform register or a constant.
fn handle(f: &mut Builder) -> &mut Builder {
    if f.arch >= Arch::SM90 {
        f.fix(9..12, 7).set(UNIFORM_BIT).operand("handle", real(uniform_gpr(40))).next().text("0x0")
    } else {
        f.operand("handle", Field { style: Style::BankAndIndex, ..constant() })
    }
}

fn bindless(f: &mut Builder, in_register: bool) -> &mut Builder {
    f.when(in_register, |f| f.before(Arch::SM90).text(".B").set(59))
}

fn split(f: &mut Builder) -> &mut Builder {
    f.flag(60, "SCR", Flag::SplitArguments)
}

fn half_results(f: &mut Builder) -> &mut Builder {
    f.flag(79, "F16.RN", FloatType::F16)
}

fn offsets(f: &mut Builder) -> &mut Builder {
    f.flag(76, "AOFFI", Flag::Offsets)
}

fn batch(f: &mut Builder) -> &mut Builder {
    f.exact_only(|f| f.flag(122, "FIRST", Flag::BatchStart).flag(124, "LAST", Flag::BatchEnd))
}

fn results(f: &mut Builder) -> &mut Builder {
    f.operand("e", gpr(64)).d().operand("a", real(gpr(24)))
}

fn channels(f: &mut Builder) -> &mut Builder {
    f.default("mask", Operand::immediate(0xf)).optional(|f| f.operand("mask", unsigned(72..76)))
}

/// Everything from `.NODEP` on.
fn fetch<'a>(f: &'a mut Builder, in_register: bool, dimensions: &[(u64, &'static str, Dimension)]) -> &'a mut Builder {
    results(batch(f).flag(90, "NODEP", Flag::NoDependence).optional_p());
    if in_register || f.op() == TextureGradient {
        f.operand("b", real(gpr(32)))
    } else {
        f.optional(|f| f.operand("b", gpr(32)))
    };
    channels(f.when(!in_register, handle).next().bare_choice(61..64, dimensions.iter().copied()))
}

fn sample(f: &mut Builder, in_register: bool) -> &mut Builder {
    use LevelMode::*;
    half_results(bindless(split(f.name("TEX")), in_register));
    f.choice(87..90, &[(3, "LL", Explicit), (1, "LZ", Zero), (2, "LB", Bias), (0, "", Automatic)]);
    eviction(offsets(f).flag(78, "DC", Flag::DepthCompare)).flag(77, "NDV", Flag::NoDivergence);
    fetch(f, in_register, &DIMENSIONS)
}

fn load(f: &mut Builder, in_register: bool) -> &mut Builder {
    half_results(bindless(split(f.name("TLD")), in_register));
    f.choice(87..90, &[(1, "LZ", LevelMode::Zero), (3, "LL", LevelMode::Explicit)]);
    eviction(offsets(f)).flag(78, "MS", Flag::Multisample).flag(77, "CL", Flag::Clamp);
    fetch(f, in_register, &DIMENSIONS[..5])
}

fn gather(f: &mut Builder, in_register: bool) -> &mut Builder {
    split(f.name("TLD4"));
    f.choice(87..89, &[(0, "R", Part::First), (1, "G", Part::Second), (2, "B", Part::Third), (3, "A", Part::Fourth)]);
    eviction(offsets(half_results(bindless(f, in_register))).flag(78, "DC", Flag::DepthCompare));
    fetch(f, in_register, &DIMENSIONS[3..])
}

fn gradient(f: &mut Builder, in_register: bool) -> &mut Builder {
    eviction(offsets(half_results(bindless(f.name("TXD"), in_register))));
    fetch(f, in_register, &[DIMENSIONS[0], DIMENSIONS[1], DIMENSIONS[3], DIMENSIONS[4]])
}

fn info(f: &mut Builder, in_register: bool) -> &mut Builder {
    use TextureQuery::*;
    results(batch(bindless(f.name("TXQ"), in_register)).flag(90, "NODEP", Flag::NoDependence))
        .next()
        .text("TEX_HEADER_");
    f.bare_choice(
        62..64,
        [(0, "DIMENSION", Dimensions), (1, "TEXTURE_TYPE", Format), (2, "SAMPLER_POS", SamplePosition)],
    );
    f.when(!in_register, handle).operand("mask", unsigned(72..76))
}

/// The older encodings number them alike.
pub(crate) const SURFACE_SHAPES: [(u64, &str, SurfaceShape); 6] = {
    use SurfaceShape::*;
    [
        (0, "1D", D1),
        (1, "1D_BUFFER", Buffer),
        (2, "1D_ARRAY", Array1D),
        (3, "2D", D2),
        (4, "2D_ARRAY", Array2D),
        (5, "3D", D3),
    ]
};

fn surface_shape(f: &mut Builder) -> &mut Builder {
    f.choice(61..64, &SURFACE_SHAPES)
}

fn raw_surface(f: &mut Builder) -> &mut Builder {
    surface_shape(f.text(".D").flag(72, "BA", Flag::ByteAddress))
}

fn out_of_range(f: &mut Builder) -> &mut Builder {
    f.choice(59..61, &[(1, "", OutOfRange::Clamp), (0, "IGN", OutOfRange::Ignore), (2, "TRAP", OutOfRange::Trap)])
}

fn surface_operands(f: &mut Builder, stores: bool, in_register: bool) -> &mut Builder {
    f.next()
        .text("[")
        .bare_operand("coordinates", real(gpr(24)))
        .text("]")
        .when(stores, |f| f.operand("data", gpr(32)));
    if in_register { f.before(Arch::SM90).operand("handle", real(gpr(64))) } else { handle(f) }
}

fn surface_load(f: &mut Builder, in_register: bool) -> &mut Builder {
    out_of_range(order(size(eviction(raw_surface(f.name("SULD")))), Access::Store));
    surface_operands(f.optional_p().d(), false, in_register)
}

fn surface_store(f: &mut Builder, formatted: bool, in_register: bool) -> &mut Builder {
    if formatted {
        order(eviction(surface_shape(f.text(".P").implies(Flag::Formatted))), Access::Store);
        f.choice(72..76, &[(1, "R", MemSize::B32), (3, "RG", MemSize::B64), (15, "", MemSize::B128)]);
    } else {
        order(size(eviction(raw_surface(f))), Access::Store);
    }
    surface_operands(out_of_range(f.name("SUST")), true, in_register)
}

fn surface_reduce(f: &mut Builder, in_register: bool) -> &mut Builder {
    use AtomicType::*;
    let types = [(0, "", (U32, None)), (1, "S32", (S32, None)), (2, "U64", (U64, None)), (5, "S64", (S64, None))];
    let from_surface =
        [(6, "SD32", (U32, Some(Flag::SignFromSurface))), (7, "SD64", (U64, Some(Flag::SignFromSurface)))];
    eviction(raw_surface(f.name("SURED")).choice(87..90, &ATOMIC_OPS[..8]))
        .choice(73..76, &[&types[..], &from_surface].concat());
    surface_operands(out_of_range(order(f, Access::Atomic)), true, in_register)
}
