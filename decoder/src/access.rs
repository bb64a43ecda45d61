//! How an instruction uses a register or a value.

use crate::Registers;

/// What an operand is for.
#[derive(Copy, Clone, PartialEq, Eq, Hash, Debug)]
#[non_exhaustive]
#[repr(u8)]
pub enum Role {
    /// The result, VCC of a comparison included.
    Dst,
    /// A second, scalar result.
    CarryOut,
    /// The first ALU source.
    Src0,
    /// The second ALU source.
    Src1,
    /// The third ALU source, or the destination read as an accumulator.
    Src2,
    /// The index of a sparse matrix, or a matrix's scale.
    Index,
    /// A lane mask or carry-in.
    Mask,
    /// The old destination, read because part of it survives.
    Kept,
    /// A vector address.
    Address,
    /// What a store, atomic, export or DS instruction sends.
    Data,
    /// The second data operand of a DS instruction.
    Data1,
    /// A scalar base address or a descriptor.
    Base,
    /// A sampler descriptor.
    Sampler,
    /// A scalar offset.
    Offset,
    /// Not named in the text: EXEC, M0, SCC or VCC. MODE and `flat_scratch` are left out.
    Implicit,
}

/// The part of a register that is used.
#[derive(Copy, Clone, PartialEq, Eq, Hash, Debug)]
pub enum Half {
    /// All 32 bits.
    Whole,
    /// Bits 15:0.
    Low,
    /// Bits 31:16.
    High,
}

/// One read or write of a run of registers.
#[derive(Copy, Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Access {
    /// The registers.
    pub registers: Registers,
    /// What they are for.
    pub role: Role,
    /// Whether they are written. A register that is both read and written has two accesses.
    pub is_write: bool,
    /// The half that a true16 operand or a d16 result uses.
    pub half: Half,
    /// Which two bits of `s_set_vgpr_msb` extend the register's number.
    pub(crate) bank: u8,
}

/// The value of an operand.
#[derive(Copy, Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Operand {
    /// Registers.
    Registers(Registers),
    /// An inline constant, an immediate or a literal, extended as the operation extends it. A float is its bits.
    Constant(i64),
    /// `null`, `off`, or a value that hardware supplies.
    Other,
}

impl From<Registers> for Operand {
    fn from(registers: Registers) -> Operand {
        Operand::Registers(registers)
    }
}

impl From<i64> for Operand {
    fn from(value: i64) -> Operand {
        Operand::Constant(value)
    }
}

/// A raw field of the encoding.
#[derive(Copy, Clone, PartialEq, Eq, Hash, Debug)]
#[non_exhaustive]
#[repr(u8)]
pub enum Field {
    /// `glc`, called `sc0` on gfx942 and gfx950.
    Glc,
    /// `slc`, called `nt` on gfx942 and gfx950.
    Slc,
    /// `dlc`.
    Dlc,
    /// `scc` on gfx90a, called `sc1` on gfx942 and gfx950.
    Scc,
    /// `scope`, from gfx12.
    Scope,
    /// `th`, from gfx12.
    TemporalHint,
    /// The components that an image instruction transfers.
    Dmask,
    /// An MFMA's `cbsz`.
    Cbsz,
    /// An MFMA's `blgp`.
    Blgp,
    /// A WMMA's `matrix_a_fmt`.
    MatrixAFormat,
    /// A WMMA's `matrix_b_fmt`.
    MatrixBFormat,
    /// A packed instruction's `op_sel`: the sources whose high half feeds the low result.
    OpSel,
    /// The part of its destination that an SDWA instruction writes: bytes 0 to 3, words 0 and 1, or
    /// all.
    DstSel,
    /// Where an export goes.
    ExportTarget,
    /// The 16-bit immediate of a SOPP or SOPK instruction.
    Immediate,
    /// A memory offset, in the encoding's own unit.
    Offset,
    /// The `offset1` of a DS instruction with two addresses.
    SecondOffset,
    /// An image's `dim`.
    Dimension,
    /// An image's address has 16-bit components.
    A16,
    /// An image's data has 16-bit components.
    D16,
    /// An image instruction returns a fault status too.
    Tfe,
    /// An image instruction returns a level-of-detail warning too.
    Lwe,
    /// A packed instruction's `op_sel_hi`: the sources whose high half feeds the high result.
    OpSelHi,
    /// The `clamp` of a VOP3 instruction.
    Clamp,
    /// Which of its scales a scaled conversion uses, from gfx12.5.
    ScaleSel,
}
