//! A set of registers.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Sub, SubAssign};

use wavemend_decoder::Registers;

use super::register_names;

const WORDS: usize = Registers::LIMIT / 64;

/// Any set of 32-bit registers, scalar, vector and accumulation alike.
///
/// ```
/// use wavemend::decoder::Registers;
/// use wavemend::ir::RegSet;
///
/// let set = RegSet::from_iter([Registers::vector(0, 4), Registers::SCC]);
/// let rest = set - RegSet::from(Registers::vector(1, 2));
/// assert_eq!(rest.count_in(Registers::VGPRS), 2);
/// assert_eq!(format!("{rest:?}"), "{scc, v0, v3}");
/// ```
// Dataflow states copy these all the time, so it is an array and not a bit set on the heap.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegSet([u64; WORDS]);

/// Each word that a run reaches into, with the run's bits in it.
#[inline]
fn words_of(registers: Registers) -> impl Iterator<Item = (usize, u64)> {
    let std::ops::Range { start, end } = registers.indices();
    (start / 64..end.div_ceil(64)).map(move |word| {
        let below =
            |number: usize| !u64::MAX.unbounded_shl(number.saturating_sub(64 * word) as u32);
        (word, below(end) & !below(start))
    })
}

/// The same for a run that lies in one word, as nearly all operands do.
#[inline(always)]
fn only_word_of(registers: Registers) -> Option<(usize, u64)> {
    let (first, count) = (usize::from(registers.first()), usize::from(registers.count()));
    (first % 64 + count <= 64 && count < 64 && first < Registers::LIMIT)
        .then(|| (first / 64, ((1 << count) - 1) << (first % 64)))
}

impl RegSet {
    /// No register.
    pub const EMPTY: Self = Self([0; WORDS]);
    /// Every register.
    pub const ALL: Self = Self([u64::MAX; WORDS]);

    /// Adds a run of registers.
    #[inline]
    pub fn insert(&mut self, registers: Registers) {
        match only_word_of(registers) {
            Some((word, bits)) => self.0[word] |= bits,
            None => words_of(registers).for_each(|(word, bits)| self.0[word] |= bits),
        }
    }

    /// Takes a run of registers out.
    #[inline]
    pub fn remove(&mut self, registers: Registers) {
        match only_word_of(registers) {
            Some((word, bits)) => self.0[word] &= !bits,
            None => words_of(registers).for_each(|(word, bits)| self.0[word] &= !bits),
        }
    }

    /// Whether it has any register of the run.
    #[inline]
    pub fn overlaps(&self, registers: Registers) -> bool {
        let meets = |(word, bits): (usize, u64)| self.0[word] & bits != 0;
        only_word_of(registers).map_or_else(|| words_of(registers).any(meets), meets)
    }

    /// Whether it has every register of the run.
    pub fn contains(&self, registers: Registers) -> bool {
        words_of(registers).all(|(word, bits)| self.0[word] & bits == bits)
    }

    /// Whether it has no register.
    pub fn is_empty(&self) -> bool {
        *self == Self::EMPTY
    }

    /// How many registers it has.
    pub fn len(&self) -> usize {
        self.count_in(Registers::ALL)
    }

    /// How many of its registers lie in a run, such as [`Registers::VGPRS`].
    pub fn count_in(&self, registers: Registers) -> usize {
        words_of(registers).map(|(word, bits)| (self.0[word] & bits).count_ones() as usize).sum()
    }

    /// The numbers of the VGPRs that it also has under the name of an AGPR, if a0 lies at `offset`.
    pub(crate) fn vgprs_named_as_agprs(&self, offset: u16) -> Vec<u16> {
        let agpr = |vgpr: u16| Registers::new(Registers::AGPRS.first() + vgpr - offset, 1);
        let is_shared =
            |&vgpr: &u16| self.overlaps(Registers::vector(vgpr, 1)) && self.overlaps(agpr(vgpr));
        (offset..Registers::AGPRS.count()).filter(is_shared).collect()
    }

    /// Its registers one by one, in the order of their numbers.
    pub fn iter(&self) -> impl Iterator<Item = Registers> + use<> {
        self.0.into_iter().zip((0..).step_by(64)).flat_map(|(word, first): (u64, u16)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            let bits = rests.take_while(|&rest| rest != 0).map(u64::trailing_zeros);
            bits.map(move |bit| Registers::new(first + bit as u16, 1))
        })
    }
}

macro_rules! set_operator {
    ($Operator:ident $method:ident, $Assign:ident $assign:ident, $combine:expr) => {
        impl $Assign for RegSet {
            #[inline]
            fn $assign(&mut self, other: Self) {
                let combine: fn(u64, u64) -> u64 = $combine;
                self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = combine(*own, other));
            }
        }

        impl $Operator for RegSet {
            type Output = Self;

            #[inline]
            fn $method(mut self, other: Self) -> Self {
                self.$assign(other);
                self
            }
        }
    };
}

set_operator!(BitOr bitor, BitOrAssign bitor_assign, |a, b| a | b);
set_operator!(BitAnd bitand, BitAndAssign bitand_assign, |a, b| a & b);
set_operator!(Sub sub, SubAssign sub_assign, |a, b| a & !b);

impl From<Registers> for RegSet {
    fn from(registers: Registers) -> Self {
        Self::from_iter([registers])
    }
}

impl FromIterator<Registers> for RegSet {
    fn from_iter<Runs: IntoIterator<Item = Registers>>(runs: Runs) -> Self {
        let mut set = Self::EMPTY;
        runs.into_iter().for_each(|registers| set.insert(registers));
        set
    }
}

impl fmt::Debug for RegSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut set = f.debug_set();
        for name in self.iter().map(register_names::of_run) {
            set.entry(&format_args!("{name}"));
        }
        set.finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn operations_agree_with_a_set_of_numbers() {
        let mut random = fastrand::Rng::with_seed(1);
        let numbers =
            |set: RegSet| set.iter().map(|it| it.indices().start).collect::<BTreeSet<_>>();
        for _ in 0..200 {
            let mut run = || Registers::new(random.u16(..1536), random.u16(..200));
            let (runs, probe) = ([run(), run(), run()], run());
            let (a, b) = (RegSet::from_iter(runs), RegSet::from(probe));
            let plain_a: BTreeSet<_> = runs.iter().flat_map(|it| it.indices()).collect();
            let plain_b: BTreeSet<_> = probe.indices().collect();
            assert_eq!(numbers(a | b), &plain_a | &plain_b);
            assert_eq!(numbers(a & b), &plain_a & &plain_b);
            assert_eq!(numbers(a - b), &plain_a - &plain_b);
            assert_eq!(a.overlaps(probe), !plain_a.is_disjoint(&plain_b));
            assert_eq!(a.contains(probe), plain_a.is_superset(&plain_b));
            assert_eq!(a.len(), plain_a.len());
        }
    }
}
