//! Textures and surfaces, through the handles of texture and surface objects.

use ir::{Approx, FloatFormat, FloatMode, Geometry, ImageOp, Lookup, Op, Outside, Type, Value, Values};

use super::atomic::{OPS, atomic_type};
use crate::body::Lowering;
use crate::declarator::vector_length;
use crate::error::{Result, fail};
use crate::types::Ty;

const F32: FloatFormat = FloatFormat::F32;
const FMA: Op = Op::Fma(FloatMode::F32);
const SMALLER: Op = Op::FMin { format: F32, ftz: false, nan: false };
const LARGER: Op = Op::FMax { format: F32, ftz: false, nan: false };

const CHANNELS: [Ty; 3] = [Ty::F32, Ty::U32, Ty::S32];
const OUTSIDE: [(&str, Outside); 3] = [("trap", Outside::Trap), ("clamp", Outside::Clamp), ("zero", Outside::Ignore)];

/// A level so fine that the texture's own lower limit applies, as ptxas passes it.
const FINEST_LEVEL: f32 = -32.0;

fn take_geometry(l: &mut Lowering) -> Result<Geometry> {
    let (dimensions, cube, layered) = l.mnemonic.required(&[
        ("1d", (1, false, false)),
        ("2d", (2, false, false)),
        ("3d", (3, false, false)),
        ("a1d", (1, false, true)),
        ("a2d", (2, false, true)),
        ("cube", (3, true, false)),
        ("acube", (3, true, true)),
    ])?;
    Ok(Geometry { dimensions, cube, layered })
}

/// Reads the first `count` elements of a vector, whose length is a power of two.
fn leading(l: &mut Lowering, ty: Ty, count: usize) -> Result<Values> {
    let mut values = l.vector_value(ty, count.next_power_of_two() as u32)?;
    values.truncate(count);
    Ok(values)
}

fn open_handle(l: &mut Lowering) -> Result<Value> {
    l.next_operand()?;
    l.cursor.expect(b'[')?;
    let handle = l.value(Ty::B64)?;
    Ok(l.b.low(handle))
}

/// Reads `[handle, {place}]`.
fn handle_and_place(l: &mut Lowering, geometry: Geometry) -> Result<Values> {
    let handle = open_handle(l)?;
    l.cursor.expect(b',')?;
    let mut operands = leading(l, Ty::B32, geometry.operands())?;
    operands.insert(0, handle);
    l.cursor.expect(b']').map(|()| operands)
}

pub(super) fn tex(l: &mut Lowering) -> Result<()> {
    let mode = l.mnemonic.choice(&[("base", None), ("level", Some(Lookup::Level)), ("grad", Some(Lookup::Gradient))]);
    read_texture(l, mode.flatten())
}

pub(super) fn tld4(l: &mut Lowering) -> Result<()> {
    let channel = l.mnemonic.required(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])?;
    read_texture(l, Some(Lookup::Gather(channel)))
}

fn read_texture(l: &mut Lowering, asked: Option<Lookup>) -> Result<()> {
    let (mut geometry, ty) =
        (take_geometry(l)?, l.mnemonic.ty(|ty| CHANNELS.contains(&ty) || matches!(ty, Ty::F16 | Ty::F16x2))?);
    let lanes = l.mnemonic.required(&[if ty == Ty::F16x2 { ("v2", 2) } else { ("v4", 4) }])?;
    let coordinate =
        l.mnemonic.ty(|ty| ty == Ty::F32 || ty == Ty::S32 && matches!(asked, None | Some(Lookup::Level)))?;
    let dimensions = usize::from(geometry.dimensions);
    let (destinations, resident) = (l.vector_destination(ty, lanes)?, l.second_destination()?);
    let mut operands = handle_and_place(l, geometry)?;
    if geometry.layered {
        operands[1] = l.b.binary(Op::Min { signed: false }, operands[1], 0xffff);
    }
    let direction = operands.len().saturating_sub(3);
    let scale = geometry.cube.then(|| normalise(l, &mut operands[direction..]));
    let lookup = match coordinate {
        // The hardware takes gradients in at most two dimensions.
        _ if asked == Some(Lookup::Gradient) && dimensions == 3 => Lookup::Level,
        Ty::S32 => Lookup::Fetch { level: asked.is_some() },
        _ => asked.unwrap_or(Lookup::Level),
    };
    // The hardware filters a plain one-dimensional texture as one row of a two-dimensional one.
    let as_row = geometry.operands() == 1 && coordinate == Ty::F32;
    let zero = l.b.b32(0);
    if as_row {
        geometry.dimensions = 2;
        operands.push(zero);
    }
    match (asked, lookup) {
        (Some(Lookup::Level), _) => operands.push(l.source(coordinate)?),
        (None, Lookup::Level) => operands.push(l.b.b32(FINEST_LEVEL.to_bits())),
        (_, Lookup::Level) => {
            let level = level_of_gradients(l, operands[0], scale.map(|scale| (&operands[direction..], scale)))?;
            operands.push(level);
        }
        (_, Lookup::Gradient) => {
            let (across, down) =
                (l.vector_source(Ty::F32, dimensions as u32)?, l.vector_source(Ty::F32, dimensions as u32)?);
            operands.extend(across.into_iter().zip(down).flat_map(<[Value; 2]>::from));
            operands.extend(std::iter::repeat_n(zero, 2 * usize::from(as_row)));
        }
        _ => {}
    }
    let mut next = l.cursor;
    let offsets = next.eat(b',') && next.peek() == b'{';
    if offsets {
        let (mask, spacing) = if let Lookup::Gather(_) = lookup { (0x3f, 8) } else { (0xf, 4) };
        l.next_operand()?;
        let packed = leading(l, Ty::S32, dimensions)?.into_iter().rev().fold(zero, |packed, offset| {
            let (above, field) = (l.b.shl(packed, spacing), l.b.and(offset, mask));
            l.b.or(above, field)
        });
        operands.push(packed);
    }
    let depth = l.has_operand();
    if depth {
        operands.push(l.source(Ty::F32)?);
    }
    let op = Op::Image(ImageOp::Texture { geometry, lookup, offsets, depth });
    let inst = l.b.inst(op, &operands, &[Type::B32, Type::B32, Type::B32, Type::B32, Type::Pred]);
    let mut results = Values::from_slice(l.b.function.results(inst));
    l.write(resident, results[4])?;
    if !CHANNELS.contains(&ty) {
        let pack = Op::PackFloats { mode: FloatMode::nearest(FloatFormat::F16), finite: false };
        results = results[..4]
            .chunks(4 / lanes as usize)
            .map(|part| l.b.emit(pack, &[part[part.len() - 1], part[0]]))
            .collect();
    }
    destinations.into_iter().zip(results).try_for_each(|(place, value)| l.write_extended(place, value, ty))
}

fn multiply(l: &mut Lowering, a: Value, b: Value) -> Value {
    l.b.emit(Op::FMul { mode: FloatMode::F32, contract: false }, &[a, b])
}

/// Scales a direction so that it touches a face of the cube, and gives the factor.
fn normalise(l: &mut Lowering, direction: &mut [Value]) -> Value {
    let [x, y, z] = [0, 1, 2].map(|axis| l.b.emit(Op::FAbs(F32), &[direction[axis]]));
    let largest = [y, z].into_iter().fold(x, |a, b| l.b.emit(LARGER, &[a, b]));
    let scale = l.b.emit(Op::Native { function: Approx::Rcp, format: F32 }, &[largest]);
    direction.iter_mut().for_each(|component| *component = multiply(l, *component, scale));
    scale
}

/// Reads two gradients of three components, and gives the level that the hardware would take for them. `cube` is a
/// normalised direction, and the factor that made it so.
fn level_of_gradients(l: &mut Lowering, handle: Value, cube: Option<(&[Value], Value)>) -> Result<Value> {
    let zero = l.b.b32(0);
    let sizes = [0, 1, 2].map(|axis| {
        let size = l.b.emit(Op::Image(ImageOp::Size { axis: if cube.is_some() { 0 } else { axis } }), &[handle, zero]);
        l.b.emit(Op::IntToFloat { from: ir::IntFormat::U32, to: F32, rounding: Default::default() }, &[size])
    });
    let mut in_texels = || -> Result<[Value; 3]> {
        l.next_operand()?;
        let mut gradient = leading(l, Ty::F32, 3)?;
        if let Some((direction, scale)) = cube {
            along_face(l, &mut gradient, direction, scale);
        }
        Ok([0, 1, 2].map(|axis| multiply(l, gradient[axis], sizes[axis])))
    };
    let (across, down) = (in_texels()?, in_texels()?);
    let longest = ir::FOOTPRINT_DIRECTIONS.into_iter().fold(zero, |longest, (of_across, of_down)| {
        let mut parts = [0, 1, 2].map(|axis| {
            let part = weighted_sum(l, &[across[axis], down[axis]], &[of_across, of_down]);
            l.b.emit(Op::FAbs(F32), &[part])
        });
        for low in [0, 1, 0] {
            let pair = [parts[low], parts[low + 1]];
            [parts[low], parts[low + 1]] = [SMALLER, LARGER].map(|op| l.b.emit(op, &pair));
        }
        let length = weighted_sum(l, &parts, &ir::LENGTH_WEIGHTS);
        l.b.emit(LARGER, &[longest, length])
    });
    Ok(l.b.emit(Op::Native { function: Approx::Lg2, format: F32 }, &[longest]))
}

fn weighted_sum(l: &mut Lowering, values: &[Value], weights: &[f32]) -> Value {
    let zero = l.b.b32(0);
    values.iter().zip(weights).fold(zero, |sum, (&value, weight)| {
        let weight = l.b.b32(weight.to_bits());
        l.b.emit(FMA, &[value, weight, sum])
    })
}

/// Turns a gradient into how far it moves a direction's place over the cube's surface, with a face's side as the unit.
fn along_face(l: &mut Lowering, gradient: &mut [Value], direction: &[Value], scale: Value) {
    let mut moved = [0, 1, 2].map(|axis| l.b.emit(FMA, &[gradient[axis], scale, direction[axis]]));
    normalise(l, &mut moved);
    let steps = [0, 1, 2].map(|axis| weighted_sum(l, &[moved[axis], direction[axis]], &[0.5, -0.5]));
    let [left, entered] = [direction, &moved].map(|place| is_major(l, place));
    // Over an edge, the part that leaves the first face adds to the one that leads into the second.
    let zero = l.b.b32(0);
    let around = (0..3).fold(zero, |other, axis| l.b.select(left[axis], steps[axis], other));
    let around = l.b.emit(Op::FAbs(F32), &[around]);
    for axis in 0..3 {
        let further = l.b.emit(FMA, &[around, moved[axis], steps[axis]]);
        let step = l.b.select(entered[axis], further, steps[axis]);
        gradient[axis] = l.b.select(left[axis], zero, step);
    }
}

/// For each component of a direction, whether it is the one that picks the face.
fn is_major(l: &mut Lowering, direction: &[Value]) -> [Value; 3] {
    let [x, y, z] = [0, 1, 2].map(|axis| l.b.emit(Op::FAbs(F32), &[direction[axis]]));
    let (y_over_x, larger) = (l.b.float_compare(ir::FloatCompare::Ge, F32, y, x), l.b.emit(LARGER, &[x, y]));
    let is_z = l.b.float_compare(ir::FloatCompare::Ge, F32, z, larger);
    let (not_z, x_over_y) = (l.b.not(is_z), l.b.not(y_over_x));
    [l.b.and(not_z, x_over_y), l.b.and(not_z, y_over_x), is_z]
}

/// `txq` and `suq`.
pub(super) fn query(l: &mut Lowering) -> Result<()> {
    let (has_level, axis) =
        (l.mnemonic.flag("level"), l.mnemonic.required(&[("width", 0), ("height", 1), ("depth", 2)])?);
    let ty = l.mnemonic.ty_in(&[Ty::B32])?;
    let (destination, handle) = (l.destination(ty)?, open_handle(l)?);
    l.cursor.expect(b']')?;
    let level = if has_level { l.source(Ty::S32)? } else { l.b.b32(0) };
    let size = l.b.emit(Op::Image(ImageOp::Size { axis }), &[handle, level]);
    l.write(destination, size)
}

/// Takes what all surface accesses have: the geometry, the elements, and what happens outside.
fn take_surface_form(l: &mut Lowering) -> Result<(Geometry, Ty, u32, Outside)> {
    let (geometry, lanes) = (take_geometry(l)?, l.mnemonic.pick(vector_length).unwrap_or(1));
    l.mnemonic.pick(|name| matches!(name, "ca" | "cg" | "cs" | "cv" | "wb" | "wt").then_some(()));
    let ty = l.mnemonic.ty(|ty| !ty.is_float() && (1..=8).contains(&ty.bytes()) && ty.bytes() * lanes <= 16)?;
    if geometry.cube {
        fail!(l.mnemonic.at, "a surface cannot be a cube");
    }
    Ok((geometry, ty, lanes, l.mnemonic.required(&OUTSIDE)?))
}

/// Reads the handle and place of a surface access, and the data that follows them if it `writes`.
fn surface_operands(l: &mut Lowering, geometry: Geometry, writes: Option<(Ty, u32)>) -> Result<Values> {
    let mut operands = handle_and_place(l, geometry)?;
    if let Some((ty, lanes)) = writes {
        let values = l.vector_source(ty, lanes)?;
        operands.extend(l.b.join_words(&values, ty.bytes()));
    }
    Ok(operands)
}

pub(super) fn suld(l: &mut Lowering) -> Result<()> {
    l.mnemonic.required(&[("b", ())])?;
    let (geometry, ty, lanes, outside) = take_surface_form(l)?;
    let (destinations, operands, size) =
        (l.vector_destination(ty, lanes)?, surface_operands(l, geometry, None)?, ty.bytes() * lanes);
    let op = Op::Image(ImageOp::Load { geometry, size: size as u8, outside });
    let words = l.b.words(op, &operands, size.div_ceil(4) as usize);
    (0..).zip(destinations).try_for_each(|(index, place)| {
        let value = l.extract(ty, index * ty.bytes(), &words);
        l.write_loose(place, value, ty)
    })
}

pub(super) fn sust(l: &mut Lowering) -> Result<()> {
    let formatted = l.mnemonic.required(&[("b", false), ("p", true)])?;
    let (geometry, ty, lanes, outside) = take_surface_form(l)?;
    if formatted && ty != Ty::B32 {
        return Err(l.mnemonic.refuse(ty));
    }
    let (operands, size) = (surface_operands(l, geometry, Some((ty, lanes)))?, (ty.bytes() * lanes) as u8);
    l.act(Op::Image(ImageOp::Store { geometry, size, outside, formatted }), &operands)
}

pub(super) fn sured(l: &mut Lowering) -> Result<()> {
    let formatted = l.mnemonic.required(&[("b", false), ("p", true)])?;
    let op = l.mnemonic.required(&OPS[..8])?.ok_or_else(|| l.mnemonic.needs("an operation"))?;
    let (geometry, ty, 1, outside) = take_surface_form(l)? else { return Err(l.mnemonic.needs("a single value")) };
    if ty.bytes() < 4 {
        return Err(l.mnemonic.refuse(ty));
    }
    let operands = surface_operands(l, geometry, Some((ty, 1)))?;
    l.act(Op::Image(ImageOp::Reduce { geometry, op, ty: atomic_type(ty), outside, formatted }), &operands)
}
