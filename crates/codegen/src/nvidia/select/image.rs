//! Textures and surfaces. From Hopper on the handle is in a uniform register, and legalisation has made it uniform.

use ir::{Geometry, ImageOp, Lookup, Outside, Value};
use sass::{
    Arch, Dimension, Encoding, Flag, LevelMode, Modifiers, Op, Operand, OutOfRange, Part, SurfaceShape, TextureLayout,
};

use super::address::memory_size;
use super::atomic::{operand_type, operation};
use super::matrix::{Regs, Words};
use super::{Arg, PLAIN, Selector, Word};
use crate::Error;
use crate::machine::{Class, Reg, State, Traits};

fn dimension(geometry: Geometry) -> Dimension {
    match (geometry.cube, geometry.dimensions, geometry.layered) {
        (true, _, true) => Dimension::ArrayCube,
        (true, ..) => Dimension::Cube,
        (_, 1, true) => Dimension::Array1D,
        (_, 1, _) => Dimension::D1,
        (_, 2, true) => Dimension::Array2D,
        (_, 2, _) => Dimension::D2,
        _ => Dimension::D3,
    }
}

fn out_or_none(regs: &[Reg]) -> Arg<'_> {
    if regs.is_empty() { Operand::RZ.into() } else { Arg::Out(regs) }
}

impl Selector<'_> {
    fn has_uniform_handles(&self) -> bool {
        self.target.arch() >= Arch::SM90
    }

    /// Registers for every word, since RZ cannot stand in these instructions' first operand.
    fn held_words(&mut self, words: &[Word]) -> Words {
        words.iter().map(|&word| Word::Reg(self.own_register(word))).collect()
    }

    pub(super) fn image(&mut self, op: ImageOp, operands: &[Value], results: &[Value]) -> Result<(), Error> {
        if !matches!(op, ImageOp::Texture { .. } | ImageOp::Size { .. }) {
            self.require(Op::SurfaceLoad, "surfaces")?;
        } else if self.target.encoding() == Encoding::Fermi {
            return Err(self.unsupported("textures"));
        }
        let words = self.all_words(operands);
        let (handle, words) = (words[0], &words[1..]);
        match op {
            ImageOp::Texture { geometry, lookup, offsets, depth } => {
                let (place, rest) = words.split_at(geometry.operands());
                let (op, modifiers) = match lookup {
                    Lookup::Level => (Op::TextureSample, PLAIN.with(LevelMode::Explicit)),
                    Lookup::Fetch { level: true } => {
                        (Op::TextureLoad, PLAIN.with(LevelMode::Explicit).with(Flag::Clamp))
                    }
                    Lookup::Fetch { level: false } => (Op::TextureLoad, PLAIN.with(LevelMode::Zero)),
                    Lookup::Gather(channel) => (
                        Op::TextureGather,
                        PLAIN.with([Part::First, Part::Second, Part::Third, Part::Fourth][usize::from(channel)]),
                    ),
                    Lookup::Gradient => (Op::TextureGradient, PLAIN),
                };
                let modifiers = modifiers
                    .with(dimension(geometry))
                    .with_if(offsets, Flag::Offsets)
                    .with_if(depth, Flag::DepthCompare);
                let (first, second) = match lookup {
                    Lookup::Gradient => self.gradient_operands(geometry, place, rest),
                    _ => (place.into(), rest),
                };
                let used = (0..4).filter(|&channel| self.use_counts[results[channel].as_u32() as usize] > 0);
                let mask = used.fold(0, |mask, channel| mask | 1 << channel).max(1);
                let (channels, resident) = self.texture(op, modifiers, handle, [&first, second], mask);
                let wanted = (0..4).filter(|channel| mask >> channel & 1 == 1);
                wanted.zip(channels).for_each(|(channel, reg)| self.define(results[channel], Word::Reg(reg)));
                self.define(results[4], resident);
            }
            ImageOp::Size { axis } => {
                let (size, _) = self.texture(Op::TextureInfo, PLAIN, handle, [words, &[]], 1 << axis);
                self.define(results[0], Word::Reg(size[0]));
            }
            ImageOp::Load { geometry, size, outside } => {
                let loaded = self.new_tuple(results.len());
                let modifiers =
                    self.strong(ir::Scope::Block).with(memory_size(size.into(), false)).with(Flag::ByteAddress);
                self.surface(Op::SurfaceLoad, modifiers, (geometry, outside), handle, words, &loaded);
                self.define_all(results, loaded.into_iter().map(Word::Reg));
            }
            ImageOp::Store { geometry, size, outside, formatted } => {
                let addressing = if formatted { Flag::Formatted } else { Flag::ByteAddress };
                let modifiers = self.strong(ir::Scope::Block).with(memory_size(size.into(), false)).with(addressing);
                self.surface(Op::SurfaceStore, modifiers, (geometry, outside), handle, words, &[]);
            }
            ImageOp::Reduce { geometry, op, ty, outside, formatted } => {
                let modifiers = if self.is_older { PLAIN } else { self.strong(ir::Scope::System) }
                    .with(operation(Some(op)))
                    .with(operand_type(Some(op), ty))
                    .with_if(!formatted, Flag::ByteAddress)
                    .with_if(formatted && matches!(op, ir::AtomicOp::Min | ir::AtomicOp::Max), Flag::SignFromSurface);
                self.surface(Op::SurfaceReduce, modifiers, (geometry, outside), handle, words, &[]);
            }
        }
        Ok(())
    }

    /// The coordinates, then one word with the layer below the offsets; and the derivatives.
    fn gradient_operands<'w>(&mut self, geometry: Geometry, place: &[Word], rest: &'w [Word]) -> (Words, &'w [Word]) {
        let (layer, coordinates) = place.split_at(geometry.layered.into());
        let (derivatives, offsets) = rest.split_at(2 * coordinates.len());
        let last = match (layer.first(), offsets.first()) {
            (Some(&layer), Some(&offsets)) => {
                let raised = self.shift_left(offsets, Word::Immediate(16));
                Some(self.add_words(&[layer.into(), raised.into()]))
            }
            (layer, offsets) => layer.or(offsets).copied(),
        };
        (coordinates.iter().copied().chain(last).collect(), derivatives)
    }

    /// Gives a register for each channel in the mask, and whether the texels were resident.
    fn texture(
        &mut self,
        op: Op,
        modifiers: Modifiers,
        handle: Word,
        arguments: [&[Word]; 2],
        mask: u32,
    ) -> (Regs, Word) {
        let mut arguments = arguments.map(Words::from_slice);
        let mut uniform = Regs::new();
        let layout = match self.target.encoding() {
            Encoding::Volta => TextureLayout::Split,
            Encoding::Maxwell => TextureLayout::Joined,
            _ => TextureLayout::Packed,
        };
        // Before Volta, a handle that is a parameter can be named in its bank.
        let named = if let (Word::Driver(offset), true) = (handle, self.is_older) {
            Some(Operand::constant(0, offset))
        } else {
            None
        };
        let held = &[handle][..usize::from(named.is_none())];
        if self.has_uniform_handles() {
            uniform = self.uniform_tuple(&[handle, Word::ZERO]);
        } else if layout == TextureLayout::Packed && op != Op::TextureGradient {
            let all = [held, &arguments[0][..], &arguments[1]].concat();
            arguments = <[_; 2]>::from(all.split_at(all.len().min(4))).map(Words::from_slice);
        } else {
            arguments[usize::from(!matches!(op, Op::TextureGradient | Op::TextureInfo))].insert_from_slice(0, held);
        }
        let [a, b] = arguments.map(|words| self.held_words(&words));
        let (channels, resident) =
            (self.new_tuple(mask.count_ones() as usize), self.new_registers::<1>(Class::Predicate));
        let (low, high) = channels.split_at(channels.len().min(if self.is_older { 4 } else { 2 }));
        let handle =
            if uniform.is_empty() { named.unwrap_or(Operand::RZ).into() } else { Arg::Held(&uniform, Operand::URZ) };
        let test = if op == Op::TextureInfo || self.is_older { Operand::PT.into() } else { Arg::Out(&resident) };
        self.emit(
            op,
            modifiers.with(layout),
            args![Arg::Out(low), out_or_none(high), test, Arg::Tuple(&a), Arg::Tuple(&b), handle, mask],
        );
        self.mark_access(State::WARP, State::NONE, Traits::VARYING);
        (channels, if self.is_older { Word::TRUE } else { Word::Reg(resident[0]) })
    }

    fn surface(
        &mut self,
        op: Op,
        modifiers: Modifiers,
        (geometry, outside): (Geometry, Outside),
        handle: Word,
        words: &[Word],
        out: &[Reg],
    ) {
        let (place, data) = words.split_at(geometry.operands());
        let mut place = self.held_words(place);
        place.rotate_left(geometry.layered.into());
        let shapes = [
            [SurfaceShape::D1, SurfaceShape::D2, SurfaceShape::D3],
            [SurfaceShape::Array1D, SurfaceShape::Array2D, SurfaceShape::D3],
        ];
        let modifiers = modifiers
            .with(shapes[usize::from(geometry.layered)][usize::from(geometry.dimensions) - 1])
            .with(match outside {
                Outside::Trap => OutOfRange::Trap,
                Outside::Clamp => OutOfRange::Clamp,
                Outside::Ignore => OutOfRange::Ignore,
            });
        let (held, kind) = if self.has_uniform_handles() {
            (self.uniform_tuple(&[handle])[0], Operand::URZ)
        } else {
            (self.own_register(handle), Operand::RZ)
        };
        let (place, handle) = (Arg::Tuple(&place), Arg::Held(std::slice::from_ref(&held), kind));
        if op == Op::SurfaceLoad {
            self.emit(op, modifiers, args![Arg::Out(out), Operand::PT, place, handle]);
        } else {
            self.emit(op, modifiers, &[place, Arg::Tuple(data), handle]);
        }
        let writes = if op == Op::SurfaceLoad { State::NONE } else { State::GLOBAL };
        self.mark_access(State(State::WARP.0 | State::GLOBAL.0), writes, Traits::VARYING);
    }
}
