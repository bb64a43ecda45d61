//! Operands that stand for an address.

use wavemend_decoder::Operation;

use super::Inst;

/// A scalar instruction is one word, and its literal follows.
pub(crate) const LITERAL_OFFSET: u64 = 4;

/// These start a PC-relative reference.
pub(crate) const READING_PC: [Operation; 3] = {
    use Operation::*;
    [GetPc, AddPc, PrefetchPcRelative]
};

/// These read the program counter, or jump to an address that is not in the instruction.
pub(crate) const PC_OPERATIONS: [Operation; 6] = {
    use Operation::*;
    [GetPc, SetPc, SwapPc, Call, AddPc, PrefetchPcRelative]
};

/// An operand that holds the distance from `base` to `target`, or half of it.
///
/// In a function both are addresses. While code is being laid out they are places, which get their
/// addresses later.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Reference<Point = u64> {
    /// The address of the instruction that has the operand.
    pub holder: u64,
    /// How it holds the distance.
    pub form: Form,
    /// The end of the instruction that reads the program counter. A branch reads it itself.
    pub base: Point,
    /// What it leads to. For a relocation against an undefined symbol, this equals `base`.
    pub target: Point,
    /// The address of the instruction with the other half of the distance.
    pub other_half: Option<u64>,
}

/// How an instruction holds a distance.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Form {
    /// As the offset of a branch or `s_call`.
    Branch,
    /// As the distance itself.
    Distance(Part),
    /// As a constant from which later instructions work it out.
    Derived {
        /// The part of the constant that the instruction holds.
        part: Part,
        /// Whether the constant falls as the distance grows.
        is_negated: bool,
        /// What the constant is for a distance of 0.
        bias: i32,
    },
    /// It does not hold it yet: the linker fills it in.
    Relocation,
}

/// How an instruction holds a 64-bit distance.
#[derive(Clone, Copy, PartialEq, Eq, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Its literal is the low 32 bits.
    Low,
    /// Its literal is the high 32 bits.
    High,
    /// Its literal is all of it.
    Whole,
    /// The offset field of a scalar load or prefetch is all of it.
    MemoryOffset,
}

impl<Point> Reference<Point> {
    pub(crate) fn new(holder: u64, form: Form, base: Point, target: Point) -> Self {
        Self { holder, form, base, target, other_half: None }
    }
}

impl Form {
    /// The part of a constant that the instruction holds. A branch and a relocation hold none.
    pub(crate) fn part(self) -> Option<Part> {
        match self {
            Self::Distance(part) | Self::Derived { part, .. } => Some(part),
            Self::Branch | Self::Relocation => None,
        }
    }

    /// What the instruction holds for the distance between two addresses.
    pub(crate) fn constant(self, base: u64, target: u64) -> i64 {
        let mut whole = target.wrapping_sub(base) as i64;
        if let Self::Derived { is_negated, bias, .. } = self {
            whole = if is_negated { whole.wrapping_neg() } else { whole }.wrapping_add(bias.into());
        }
        match self.part() {
            Some(Part::Low) => (whole as i32).into(),
            Some(Part::High) => whole >> 32,
            _ => whole,
        }
    }
}

impl Inst {
    /// The reference that a branch or `s_call` is.
    #[inline]
    pub fn branch_reference(&self) -> Option<Reference> {
        Some(Reference::new(self.address, Form::Branch, self.end(), self.branch_target()?))
    }
}
