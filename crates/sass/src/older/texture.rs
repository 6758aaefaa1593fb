//! Textures, and Maxwell's surfaces.

use super::memory::{ATOMIC_OPS, SIZES, STORES, global_loads};
use super::operands::*;
use super::row;
use crate::form::{Builder, Code, Field, Row, Style};
use crate::{Op::*, *};

const NO_DEPENDENCE: At = [49, 31, 9];
const DEPTH: At = [50, 42, 56];

pub const ROWS: &[Row] = &[
    row(TextureSample, |f| {
        let held = lookup(f, "TEX", [0xc000, 0x6001, 0x806], [0xde80, 0x7d82, 0x806]);
        f.listed::<LevelMode>([if held { 37 } else { 55 }, 44, 57], 2, &["", "LZ", "LB", "LL"]);
        f.bit([if held { 36 } else { 54 }, 43, 54], "AOFFI", Flag::Offsets).bit(DEPTH, "DC", Flag::DepthCompare);
        operands(f.bit([35, 41, 45], "NDV", Flag::NoDivergence), held, 47)
    }),
    row(TextureLoad, |f| {
        let held = lookup(f, "TLD", [0xdc00, 0x7002, 0x906], [0xdd00, 0x7802, 0x906]);
        f.pick([55, 44, 57], 1, &[(0, "LZ", LevelMode::Zero), (1, "LL", LevelMode::Explicit)]);
        f.bit([35, 41, 54], "AOFFI", Flag::Offsets).bit([50, 43, 55], "MS", Flag::Multisample);
        operands(f.bit([54, 42, 56], "CL", Flag::Clamp), held, 45)
    }),
    row(TextureGather, |f| {
        let held = f.maybe();
        f.coded("TLD4", if held { [0xdec0, 0x7dc2, 0xa06] } else { [0xc800, 0x7001, 0xa06] });
        handle_kind(channel(f, [if held { 38 } else { 56 }, 45, 5]), held);
        f.bit([if held { 36 } else { 54 }, 43, 54], "AOFFI", Flag::Offsets).bit(DEPTH, "DC", Flag::DepthCompare);
        operands(f, held, 47)
    }),
    row(TextureGradient, |f| {
        let held = lookup(f, "TXD", [0xde00, 0x7602, 0xe06], [0xde40, 0x7e02, 0xe06]);
        operands(f.bit([35, 54, 54], "AOFFI", Flag::Offsets), held, 41)
    }),
    row(TextureInfo, |f| {
        use TextureQuery::*;
        let held = lookup(f, "TXQ", [0xdf48, 0x7542, 0xc06], [0xdf50, 0x7d42, 0xc06]);
        let [dimensions, format, position] = f.of([[1, 2, 5], [1, 2, 5], [0, 1, 2]]);
        let queries = [
            (dimensions, "TEX_HEADER_DIMENSION", Dimensions),
            (format, "TEX_HEADER_TEXTURE_TYPE", Format),
            (position, "TEX_HEADER_SAMPLER_POS", SamplePosition),
        ];
        phases(f).put([NO, NO, 26], 6, 63).rd().reg("a", A).next();
        f.bare_choice(f.span([22, 25, 54], 3), queries);
        mask(handle(f, held, 41))
    }),
    row(TextureSample, |f| {
        use {Dimension::*, LevelMode::*};
        let (code, level, compares, dimension) = f.fork(&[
            (0, Zero, false, D1),
            (1, Automatic, false, D2),
            (2, Zero, false, D2),
            (3, Explicit, false, D2),
            (4, Automatic, true, D2),
            (5, Explicit, true, D2),
            (6, Zero, true, D2),
            (7, Automatic, false, Array2D),
            (8, Zero, false, Array2D),
            (9, Zero, true, Array2D),
            (10, Automatic, false, D3),
            (11, Zero, false, D3),
            (12, Automatic, false, Cube),
            (13, Explicit, false, Cube),
        ]);
        short_head(f.coded("TEXS", [0xd000, 0, 0]).fix(53..57, code), level);
        short_lookup(f.when(compares, |f| f.text(".DC").implies(Flag::DepthCompare)), dimension)
    }),
    row(TextureLoad, |f| {
        use {Dimension::*, LevelMode::*};
        let (offsets, samples) = (Some((".AOFFI", Flag::Offsets)), Some((".MS", Flag::Multisample)));
        let (code, level, option, dimension) = f.fork(&[
            (0, Zero, None, D1),
            (1, Explicit, None, D1),
            (2, Zero, None, D2),
            (4, Zero, offsets, D2),
            (5, Explicit, None, D2),
            (6, Zero, samples, D2),
            (7, Zero, None, D3),
            (8, Zero, None, Array2D),
            (12, Explicit, offsets, D2),
        ]);
        short_head(f.coded("TLDS", [0xd200, 0, 0]).fix(53..57, code), level);
        option.into_iter().for_each(|(text, flag)| _ = f.text(text).implies(flag));
        short_lookup(f.when(dimension == Array2D, |f| f.implies(Flag::Alternate)), dimension)
    }),
    row(TextureGather, |f| {
        f.coded("TLD4S", [0xdf00, 0, 0]).implies((Flag::SplitArguments, Dimension::D2));
        channel(f, [52; 3]).flag(51, "AOFFI", Flag::Offsets).flag(50, "DC", Flag::DepthCompare);
        short_operands(f, f.gpr([28; 3])).default("mask", Operand::immediate(0xf))
    }),
    row(TextureBarrier, |f| {
        f.since(Arch::SM30).coded("TEXDEPBAR", [0, 0x7702, 0xf06]).put([NO, 2, 5], 5, ALWAYS);
        f.immediate("count", B, 6)
    }),
    row(SurfaceLoad, |f| {
        global_loads(surface_head(f.coded("SULD", [0xeb10, 0, 0])), [24; 3]).choice(20..23, SIZES);
        if out_of_range(f).arch >= Arch::SM52 {
            f.optional(|f| f.operand("p", Field { code: Code::Complement, ..f.pred([30; 3]) }));
        }
        surface_handle(surface_place(f.rd()))
    }),
    row(SurfaceStore, |f| {
        surface_head(f.coded("SUST", [0xeb30, 0, 0])).choice(24..26, STORES).choice(20..23, SIZES);
        surface_handle(surface_place(out_of_range(f)).reg("data", D))
    }),
    row(SurfaceStore, |f| {
        let channels = [(1, "R", MemSize::B32), (3, "RG", MemSize::B64), (15, "", MemSize::B128)];
        surface_shape(f.coded("SUST", [0xeb20, 0, 0]).text(".P").implies(Flag::Formatted)).choice(24..26, STORES);
        surface_handle(surface_place(out_of_range(f.choice(20..24, &channels))).reg("data", D))
    }),
    row(SurfaceReduce, |f| {
        use AtomicType::*;
        let own_sign = Some(Flag::SignFromSurface);
        let types = [
            (0, "", (U32, None)),
            (1, "S32", (S32, None)),
            (2, "U64", (U64, None)),
            (5, "S64", (S64, None)),
            (6, "SD32", (U32, own_sign)),
            (7, "SD64", (U64, own_sign)),
        ];
        surface_head(f.coded("SURED", [0xeb50, 0, 0])).numbered::<AtomicOp>(24..27, &ATOMIC_OPS[..8]);
        surface_handle(surface_place(out_of_range(f.choice(20..23, &types))).reg("data", D))
    }),
];

/// Forks on whether the handle is held in a register, and says so.
fn lookup(f: &mut Builder, name: &'static str, bound: Opcodes, held: Opcodes) -> bool {
    let is_held = f.maybe();
    handle_kind(f.coded(name, if is_held { held } else { bound }), is_held);
    is_held
}

fn handle_kind(f: &mut Builder, held: bool) -> &mut Builder {
    f.implies(if f.is_maxwell() { TextureLayout::Joined } else { TextureLayout::Packed });
    f.when(held, |f| f.text(".B").put([NO, NO, 50], 1, 1))
}

fn channel(f: &mut Builder, at: At) -> &mut Builder {
    f.listed::<Part>(at, 2, &["R", "G", "B", "A"])
}

/// `.T` says that another fetch follows at once, and `.P` that none does.
pub fn phases(f: &mut Builder) -> &mut Builder {
    let phases = [(0, "", None), (1, "T", Some(Flag::BatchStart)), (2, "P", Some(Flag::BatchEnd))];
    f.bit(NO_DEPENDENCE, "NODEP", Flag::NoDependence).pick([122, 32, 7], 2, &phases)
}

/// A handle in bank 0, by its index.
fn bound_handle(f: &Builder, at: At) -> Field {
    Field { code: Code::Words, style: Style::Index, ..field(OperandKind::Constant, f.span(at, 13)) }
}

fn handle(f: &mut Builder, held: bool, gk110_at: u8) -> &mut Builder {
    if held { f.next().text("0x0") } else { f.operand("handle", bound_handle(f, [36, gk110_at, 32])) }
}

fn mask(f: &mut Builder) -> &mut Builder {
    f.immediate("mask", [31, 34, 46], 4)
}

const DIMENSIONS: Options<Dimension> = {
    use Dimension::*;
    &[
        (0, "1D", D1),
        (2, "2D", D2),
        (4, "3D", D3),
        (6, "CUBE", Cube),
        (1, "ARRAY_1D", Array1D),
        (3, "ARRAY_2D", Array2D),
        (7, "ARRAY_CUBE", ArrayCube),
    ]
};

fn arguments(f: &mut Builder) -> &mut Builder {
    let always_has_b = f.op() == TextureGradient || f.mnemonic() == "TLD4S";
    f.rd().reg("a", A);
    if always_has_b { f.reg("b", B) } else { f.optional(|f| f.reg("b", B)) }
}

fn operands(f: &mut Builder, held: bool, gk110_handle_at: u8) -> &mut Builder {
    if phases(f).arch >= Arch::SM52 {
        f.optional(|f| f.written("p", [51; 3]));
    } else {
        f.put([51, NO, NO], 3, 7);
    }
    handle(arguments(f), held, gk110_handle_at).next();
    mask(f.bare_choice(f.span([28, 38, 51], 3), DIMENSIONS.iter().copied()))
}

fn short_head(f: &mut Builder, level: LevelMode) -> &mut Builder {
    f.choice(59, &[(1, "", FloatType::F32), (0, "F16", FloatType::F16)][..if f.arch >= Arch::SM53 { 2 } else { 1 }]);
    f.implies((Flag::SplitArguments, level)).text(["", ".LZ", "", ".LL"][level as usize])
}

fn short_operands(f: &mut Builder, second_result: Field) -> &mut Builder {
    phases(f).next();
    if second_result.kind == OperandKind::Gpr {
        f.bare_operand("e", second_result)
    } else {
        f.fix(28..36, 255).text("RZ")
    };
    handle(arguments(f), false, 0)
}

/// Which masks there are depends on whether there is a second result.
fn short_lookup(f: &mut Builder, dimension: Dimension) -> &mut Builder {
    let (second_result, first_set) = f.fork(&[(Field::default(), 0), (Field { real: true, ..f.gpr([28; 3]) }, 8)]);
    short_operands(f, second_result).implies(dimension).next().text(DIMENSIONS[dimension as usize].1);
    f.operand("mask", Field { code: Code::Channels(first_set), style: Style::Channels, ..f.number([50; 3], 3) })
}

fn surface_head(f: &mut Builder) -> &mut Builder {
    surface_shape(f.text(".D").flag(23, "BA", Flag::ByteAddress))
}

fn surface_shape(f: &mut Builder) -> &mut Builder {
    f.choice(33..36, &crate::volta::SURFACE_SHAPES)
}

fn out_of_range(f: &mut Builder) -> &mut Builder {
    f.choice(49..51, &[(0, "IGN", OutOfRange::Ignore), (1, "", OutOfRange::Clamp), (2, "TRAP", OutOfRange::Trap)])
}

fn surface_place(f: &mut Builder) -> &mut Builder {
    f.bracketed("coordinates")
}

fn surface_handle(f: &mut Builder) -> &mut Builder {
    if f.maybe() { f.reg("handle", C) } else { f.operand("handle", bound_handle(f, [36; 3])).set(51) }
}
