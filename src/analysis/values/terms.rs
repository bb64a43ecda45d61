//! Symbolic 32-bit values. Equal terms have one ID, so two tests of the same thing are seen as such.

use std::ops::Index;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::intervals::Intervals;
use crate::ir::{BlockId, InstId};

index_vec::define_index_type! {
    pub(crate) struct TermId = u32;
    DISABLE_MAX_INDEX_CHECK = true;
}

/// A scalar register by its number, or one of the few other things that are followed.
pub(crate) type Slot = u8;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) enum Term {
    Constant(u32),
    /// The low word of an address in the code. As a number it is unknown, since the code is loaded
    /// somewhere else.
    Address(u32),
    /// What a slot holds on entry.
    Entry(Slot),
    /// What the latest run of an instruction wrote to a slot.
    Written(InstId, Slot),
    /// What a slot held at the latest entry of a block where several values meet.
    Phi(BlockId, Slot),
    Plus(TermId, u32),
    Binary(BinaryOp, TermId, TermId),
    /// 1 if the term lies from the first number up to the second, which may wrap around; else 0.
    Within(TermId, u32, u32),
    /// The second if the first is not 0, else the third.
    Select(TermId, TermId, TermId),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    /// 1 or 0.
    Equal,
    /// 1 or 0, without sign.
    Less,
}

impl BinaryOp {
    pub(crate) fn apply(self, a: u32, b: u32) -> u32 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a.wrapping_shl(b),
            Self::ShiftRight => a.wrapping_shr(b),
            Self::Equal => (a == b).into(),
            Self::Less => (a < b).into(),
        }
    }

    fn commutes(self) -> bool {
        !matches!(self, Self::Subtract | Self::ShiftLeft | Self::ShiftRight | Self::Less)
    }
}

impl Term {
    pub(crate) fn operands(self) -> impl Iterator<Item = TermId> {
        let operands = match self {
            Self::Plus(a, _) | Self::Within(a, ..) => [Some(a), None, None],
            Self::Binary(_, a, b) => [Some(a), Some(b), None],
            Self::Select(a, b, c) => [Some(a), Some(b), Some(c)],
            _ => [None; 3],
        };
        operands.into_iter().flatten()
    }
}

/// The terms of one function, each with its depth. A term's operands have lower IDs.
#[derive(Default)]
pub(crate) struct Terms {
    all: IndexVec<TermId, (Term, u8)>,
    ids: FxHashMap<Term, TermId>,
    /// Most operands have a constant that is small, if only as their high word.
    small_constants: [Option<TermId>; 32],
}

impl Terms {
    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn depth(&self, term: TermId) -> u8 {
        self.all[term].1
    }

    /// The term as it is. The other constructors simplify.
    pub(crate) fn intern(&mut self, term: Term) -> TermId {
        *self.ids.entry(term).or_insert_with(|| {
            let depth = term.operands().map(|it| self.all[it].1 + 1).max().unwrap_or(0);
            self.all.push((term, depth))
        })
    }

    pub(crate) fn constant(&mut self, number: u32) -> TermId {
        if let Some(&Some(known)) = self.small_constants.get(number as usize) {
            return known;
        }
        let term = self.intern(Term::Constant(number));
        self.small_constants.get_mut(number as usize).into_iter().for_each(|it| *it = Some(term));
        term
    }

    pub(crate) fn as_constant(&self, term: TermId) -> Option<u32> {
        match self[term] {
            Term::Constant(number) => Some(number),
            _ => None,
        }
    }

    pub(crate) fn plus(&mut self, term: TermId, addend: u32) -> TermId {
        match self[term] {
            _ if addend == 0 => term,
            Term::Constant(number) => self.constant(number.wrapping_add(addend)),
            Term::Address(address) => self.intern(Term::Address(address.wrapping_add(addend))),
            Term::Plus(base, earlier) => self.plus(base, earlier.wrapping_add(addend)),
            _ => self.intern(Term::Plus(term, addend)),
        }
    }

    pub(crate) fn within(&mut self, term: TermId, first: u32, last: u32) -> TermId {
        match self[term] {
            _ if last.wrapping_add(1) == first => self.constant(1),
            Term::Constant(number) => {
                self.constant(Intervals::range(first, last).contains(number).into())
            }
            Term::Plus(base, addend) => {
                self.within(base, first.wrapping_sub(addend), last.wrapping_sub(addend))
            }
            Term::Within(base, from, to) if (first, last) == (0, 0) => {
                self.within(base, to.wrapping_add(1), from.wrapping_sub(1))
            }
            _ => self.intern(Term::Within(term, first, last)),
        }
    }

    pub(crate) fn is_zero(&mut self, term: TermId) -> TermId {
        self.within(term, 0, 0)
    }

    pub(crate) fn is_nonzero(&mut self, term: TermId) -> TermId {
        self.within(term, 1, u32::MAX)
    }

    pub(crate) fn select(&mut self, condition: TermId, if_set: TermId, if_clear: TermId) -> TermId {
        match self.as_constant(condition) {
            Some(0) => if_clear,
            None if if_set != if_clear => self.intern(Term::Select(condition, if_set, if_clear)),
            _ => if_set,
        }
    }

    pub(crate) fn binary(&mut self, op: BinaryOp, a: TermId, b: TermId) -> TermId {
        use BinaryOp::*;
        match (op, self.as_constant(a), self.as_constant(b)) {
            (_, Some(a), Some(b)) => self.constant(op.apply(a, b)),
            (_, Some(_), None) if op.commutes() => self.binary(op, b, a),
            (Add, _, Some(addend)) => self.plus(a, addend),
            (Subtract, _, Some(number)) => self.plus(a, number.wrapping_neg()),
            (Equal, _, Some(number)) => self.within(a, number, number),
            (Less, _, Some(0)) | (Less, Some(u32::MAX), _) | (And | Multiply, _, Some(0)) => {
                self.constant(0)
            }
            (Less, _, Some(limit)) => self.within(a, 0, limit - 1),
            (Less, Some(limit), _) => self.within(b, limit + 1, u32::MAX),
            (And, _, Some(u32::MAX)) | (Multiply, _, Some(1)) => a,
            (Or | Xor | ShiftLeft | ShiftRight, _, Some(0)) => a,
            (And | Or, ..) if a == b => a,
            (Xor | Subtract | Less, ..) if a == b => self.constant(0),
            (Equal, ..) if a == b => self.constant(1),
            (_, _, None) if op.commutes() && a > b => self.intern(Term::Binary(op, b, a)),
            _ => self.intern(Term::Binary(op, a, b)),
        }
    }
}

impl Index<TermId> for Terms {
    type Output = Term;

    fn index(&self, term: TermId) -> &Term {
        &self.all[term].0
    }
}
