//! An instruction without its operands.

use std::fmt;

use crate::table::{Row, Words};
use crate::{Class, Instruction, Isa, Operation};

/// An instruction's opcode and length, for a pass that looks closely at few instructions.
///
/// It is a third of the size of an [`Instruction`], and quicker to decode.
///
/// ```
/// use wavemend_decoder::{Isa, Operation, WaveSize};
///
/// let code = [0x02, 0x00, 0x82, 0xbf];
/// let shape = Isa::new("gfx900".parse()?, WaveSize::Wave64).skim(&code)?;
/// assert_eq!((shape.operation(), shape.branch_offset()), (Operation::Branch, Some(8)));
/// assert_eq!(shape.instruction(&code).to_string(), "s_branch 2");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Copy, Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    pub(crate) row: Row,
    pub(crate) isa: Isa,
    /// In words, the literal included.
    pub(crate) length: u8,
    /// Where SOPP and SOPK have their immediate.
    pub(crate) low_half: u16,
}

impl Shape {
    /// Its length in bytes.
    #[inline]
    pub fn size(self) -> usize {
        usize::from(self.length) * 4
    }

    /// What it does, if it is among the operations that analyses need to recognise.
    #[inline]
    pub fn operation(self) -> Operation {
        self.row.semantics().operation
    }

    /// Its class, without [`Class::NSA`] and [`Class::PARTIAL_DST`] where operands decide those.
    #[inline]
    pub fn class(self) -> Class {
        self.row.semantics().class
    }

    /// The 16-bit immediate of a SOPP or SOPK instruction.
    #[inline]
    pub fn immediate(self) -> Option<u16> {
        self.row.form().has_immediate.then_some(self.low_half)
    }

    /// The distance in bytes from the end of a branch or `s_call` to its target.
    #[inline]
    pub fn branch_offset(self) -> Option<i32> {
        if !self.class().contains(Class::BRANCH) {
            return None;
        }
        Some(i32::from(self.immediate()? as i16) * 4)
    }

    /// How many instructions an `s_clause` covers.
    #[inline]
    pub fn clause_length(self) -> Option<u16> {
        if self.operation() != Operation::Clause {
            return None;
        }
        Some((self.immediate()? & 0x3f) + 1)
    }

    /// The whole instruction. `bytes` must start with those that the shape was read from.
    #[inline(always)]
    pub fn instruction(self, bytes: &[u8]) -> Instruction {
        let Shape { row, isa, length, .. } = self;
        Instruction { words: Words::read(bytes, length), row, isa, length, vgpr_banks: 0 }
    }
}

impl Instruction {
    /// Its opcode and length.
    #[inline]
    pub fn shape(&self) -> Shape {
        let Instruction { row, isa, length, words, .. } = *self;
        Shape { row, isa, length, low_half: words.0[0] as u16 }
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes", self.row.mnemonic(), self.size())
    }
}
