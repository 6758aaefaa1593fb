//! Operands: eight bytes each, whatever their kind.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum OperandKind {
    /// A slot past the end of the op's list.
    #[default]
    None,
    Gpr,
    UniformGpr,
    Predicate,
    UniformPredicate,
    /// A convergence barrier, B0 to B15. Numbers from 16 name thread state such as `MACTIVE`.
    Barrier,
    /// Raw bits. A 64-bit float op takes the high word, a packed op both halves, and offsets are two's complement.
    Immediate,
    /// A byte offset in a constant bank.
    Constant,
    Special,
    /// A place in the code, as a byte offset from the start of the section.
    Target,
}

/// Which halves of a register a packed 16-bit op reads as its (low, high) lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Swizzle {
    /// Low and high as they are.
    #[default]
    Both,
    /// The register holds one f32, which goes to both lanes.
    F32,
    /// `.H0_H0`.
    Low,
    /// `.H1_H1`.
    High,
    /// `.H0_NH1`: exchanged, with the one that lands in the low lane negated, as a complex product needs.
    Crossed,
    /// The byte that a video op reads, if not the first. It reads a second half as `High`.
    Byte1,
    Byte2,
    Byte3,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Operand {
    /// A register's number, an immediate's bits, a constant's offset, or a target's offset.
    pub value: u32,
    pub kind: OperandKind,
    /// The bank of a constant.
    pub bank: u8,
    pub swizzle: Swizzle,
    pub(crate) flags: u8,
}

impl Operand {
    pub(crate) const NEGATED: u8 = 1;
    pub(crate) const ABSOLUTE: u8 = 2;
    pub(crate) const INVERTED: u8 = 4;
    pub(crate) const REUSED: u8 = 8;
    pub(crate) const DESCRIPTOR: u8 = 16;

    pub const NONE: Operand = Operand::new(OperandKind::None, 0);
    /// Reads as zero at any width, and discards what is written to it.
    pub const RZ: Operand = Operand::gpr(255);
    pub const URZ: Operand = Operand::uniform_gpr(63);
    /// Reads as true, and discards what is written to it.
    pub const PT: Operand = Operand::predicate(7);
    pub const UPT: Operand = Operand::uniform_predicate(7);
    pub const NOT_PT: Operand = Operand::PT.inverted();
    pub const NOT_UPT: Operand = Operand::UPT.inverted();

    pub const fn new(kind: OperandKind, value: u32) -> Operand {
        Operand { value, kind, bank: 0, swizzle: Swizzle::Both, flags: 0 }
    }

    pub const fn gpr(number: u32) -> Operand {
        Operand::new(OperandKind::Gpr, number)
    }

    pub const fn uniform_gpr(number: u32) -> Operand {
        Operand::new(OperandKind::UniformGpr, number)
    }

    /// The pair of uniform registers that holds a memory descriptor: `desc[UR4]`. It adds nothing to the address.
    pub const fn descriptor(number: u32) -> Operand {
        Operand::uniform_gpr(number).with_flags(Operand::DESCRIPTOR)
    }

    pub const fn predicate(number: u32) -> Operand {
        Operand::new(OperandKind::Predicate, number)
    }

    pub const fn uniform_predicate(number: u32) -> Operand {
        Operand::new(OperandKind::UniformPredicate, number)
    }

    pub const fn barrier(number: u32) -> Operand {
        Operand::new(OperandKind::Barrier, number)
    }

    pub const fn immediate(bits: u32) -> Operand {
        Operand::new(OperandKind::Immediate, bits)
    }

    pub const fn constant(bank: u8, offset: u32) -> Operand {
        Operand { bank, ..Operand::new(OperandKind::Constant, offset) }
    }

    /// One of the [`DriverConstants`](crate::DriverConstants).
    pub const fn driver_constant(offset: u32) -> Operand {
        Operand::constant((offset >> 16) as u8, offset & 0xffff)
    }

    pub const fn special(register: SpecialRegister) -> Operand {
        Operand::new(OperandKind::Special, register.0 as u32)
    }

    pub const fn target(offset: u32) -> Operand {
        Operand::new(OperandKind::Target, offset)
    }

    pub(crate) const fn with_flags(self, flags: u8) -> Operand {
        Operand { flags: self.flags | flags, ..self }
    }

    /// Toggles `-x`, which applies after `|x|`. An immediate takes no flag: change its bits.
    pub const fn negated(self) -> Operand {
        Operand { flags: self.flags ^ Operand::NEGATED, ..self }
    }

    /// `|x|`, which also drops a negation.
    pub const fn absolute(self) -> Operand {
        Operand { flags: self.flags & !Operand::NEGATED | Operand::ABSOLUTE, ..self }
    }

    /// Toggles `!p` or `~x`.
    pub const fn inverted(self) -> Operand {
        Operand { flags: self.flags ^ Operand::INVERTED, ..self }
    }

    /// Asks the hardware to keep the register in the operand cache for the next instruction.
    pub const fn reused(self) -> Operand {
        self.with_flags(Operand::REUSED)
    }

    pub const fn without_signs(self) -> Operand {
        Operand { flags: self.flags & !(Operand::NEGATED | Operand::ABSOLUTE), ..self }
    }

    pub const fn swizzled(self, swizzle: Swizzle) -> Operand {
        Operand { swizzle, ..self }
    }

    pub const fn is_negated(self) -> bool {
        self.flags & Operand::NEGATED != 0
    }

    pub const fn is_absolute(self) -> bool {
        self.flags & Operand::ABSOLUTE != 0
    }

    pub const fn is_inverted(self) -> bool {
        self.flags & Operand::INVERTED != 0
    }

    pub const fn is_reused(self) -> bool {
        self.flags & Operand::REUSED != 0
    }

    pub const fn is_descriptor(self) -> bool {
        self.flags & Operand::DESCRIPTOR != 0
    }

    /// Whether this is RZ, URZ, PT or UPT, whatever its flags.
    pub const fn is_hardwired(self) -> bool {
        matches!(
            (self.kind, self.value),
            (OperandKind::Gpr, 255)
                | (OperandKind::UniformGpr, 63)
                | (OperandKind::Predicate | OperandKind::UniformPredicate, 7)
        )
    }

    /// The register that an operand of kind [`OperandKind::Special`] names.
    pub const fn special_register(self) -> SpecialRegister {
        SpecialRegister(self.value as u8)
    }
}

/// A register that `S2R` and `CS2R` read, by the number that Volta and later give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpecialRegister(pub u8);

impl SpecialRegister {
    pub const LANE_ID: Self = Self(0);
    /// Holds `%warpid` in bits 8 to 14.
    pub const VIRTUAL_ID: Self = Self(3);
    /// x in bits 0 to 10, y in 16 to 25, z in 26 to 31.
    pub const TID: Self = Self(32);
    pub const TID_X: Self = Self(33);
    pub const TID_Y: Self = Self(34);
    pub const TID_Z: Self = Self(35);
    pub const CTAID_X: Self = Self(37);
    pub const CTAID_Y: Self = Self(38);
    pub const CTAID_Z: Self = Self(39);
    /// `SR_SWINHI`: the high word of shared memory's generic address.
    pub const SHARED_WINDOW_HIGH: Self = Self(47);
    /// `SR_SMEMSZ`.
    pub const SHARED_SIZE: Self = Self(50);
    pub const LANE_MASK_EQ: Self = Self(56);
    pub const LANE_MASK_LT: Self = Self(57);
    pub const LANE_MASK_LE: Self = Self(58);
    pub const LANE_MASK_GT: Self = Self(59);
    pub const LANE_MASK_GE: Self = Self(60);
    /// `SR_VIRTUALSMID`: `%smid`.
    pub const SM_ID: Self = Self(67);
    pub const CLOCK_LOW: Self = Self(80);
    pub const CLOCK_HIGH: Self = Self(81);
    pub const GLOBAL_TIMER_LOW: Self = Self(82);
    pub const GLOBAL_TIMER_HIGH: Self = Self(83);
    /// `SR_CgaCtaId`: the block's rank in its cluster.
    pub const CLUSTER_RANK: Self = Self(136);
    /// `SRZ`.
    pub const ZERO: Self = Self(255);
}
