//! What a value rests on.

use std::ops::{BitOr, BitOrAssign};

/// A value with no taint is the same in every launch of one shape.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub(crate) struct Taint(u64);

const FIRST_ARGUMENT_BIT: u32 = 5;

impl Taint {
    pub(crate) const EXACT: Self = Self(0);
    /// Loaded data, an undefined register, or the result of an opcode that is not modelled.
    pub(super) const UNKNOWN: Self = Self(1);
    /// A lane mask that is made from unknown conditions. See [`Outcomes`](super::scalar::Outcomes).
    pub(super) const CONDITIONAL: Self = Self(2);
    /// Among the unknown values is one from LDS, which may be another wave's signal.
    pub(super) const FROM_LDS: Self = Self(4);
    /// A sample of what a scalar load finds outside the arguments.
    pub(crate) const SAMPLED_MEMORY: Self = Self(8);
    pub(crate) const WORKGROUP_ID: Self = Self(16);
    pub(crate) const ARGUMENTS: Self = Self(u64::MAX << FIRST_ARGUMENT_BIT);
    /// So many words of the arguments have a bit of their own.
    pub(super) const DISTINCT_WORDS: u32 = u64::BITS - FIRST_ARGUMENT_BIT;
    const NOT_KNOWN: Self = Self(Self::UNKNOWN.0 | Self::CONDITIONAL.0 | Self::FROM_LDS.0);

    /// A sample of the word at this offset of the arguments. Distant words share a bit.
    pub(crate) fn argument(offset: u32) -> Self {
        Self(1 << (FIRST_ARGUMENT_BIT + offset / 4 % Self::DISTINCT_WORDS))
    }

    pub(crate) fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Each of the things that it rests on.
    pub(super) fn parts(self) -> impl Iterator<Item = Self> {
        (0..u64::BITS).map(|bit| Self(1 << bit)).filter(move |&it| self.has(it))
    }

    pub(super) fn is_known(self) -> bool {
        !self.has(Self::NOT_KNOWN)
    }

    /// For the part of a value that is known after all.
    pub(super) fn known(self) -> Self {
        Self(self.0 & !Self::NOT_KNOWN.0)
    }

    pub(super) fn unknown(self) -> Self {
        Self(self.0 & !Self::CONDITIONAL.0) | Self::UNKNOWN
    }

    /// Only a lane mask can be conditional.
    pub(super) fn known_or_unknown(self) -> Self {
        if self.is_known() { self } else { self.unknown() }
    }

    pub(super) fn conditional(self) -> Self {
        Self(self.0 & !Self::UNKNOWN.0) | Self::CONDITIONAL
    }
}

impl BitOr for Taint {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Taint {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
