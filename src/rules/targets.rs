//! The sets of processors that rules apply to.

use std::fmt;

use wavemend_decoder::{Family, Processor};

/// One bit for each of [`NAMES`]: the families, oldest first, with gfx12.5's processors apart.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Targets(u32);

const NAMES: [&str; 18] = [
    "gfx6",
    "gfx7",
    "gfx8",
    "gfx900",
    "gfx908",
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx10.1",
    "gfx10.3",
    "gfx11.0",
    "gfx11.5",
    "gfx11.7",
    "gfx12.0",
    "gfx1250",
    "gfx1250-strict",
    "gfx1251",
    "gfx13",
];

pub(crate) const GFX6: Targets = Targets::family(Family::Gfx6);
pub(crate) const GFX7: Targets = Targets::family(Family::Gfx7);
pub(crate) const GFX8: Targets = Targets::family(Family::Gfx8);
/// All of gfx9, CDNA included.
pub(crate) const GFX9: Targets = Targets::family(Family::Gfx9).to(GFX950);
pub(crate) const GFX908: Targets = Targets::family(Family::Gfx908);
pub(crate) const GFX90A: Targets = Targets::family(Family::Gfx90a);
pub(crate) const GFX942: Targets = Targets::family(Family::Gfx942);
pub(crate) const GFX950: Targets = Targets::family(Family::Gfx950);
pub(crate) const GFX94X: Targets = GFX942.to(GFX950);
pub(crate) const GFX101: Targets = Targets::family(Family::Gfx101);
pub(crate) const GFX103: Targets = Targets::family(Family::Gfx103);
pub(crate) const GFX110: Targets = Targets::family(Family::Gfx110);
pub(crate) const GFX115: Targets = Targets::family(Family::Gfx115);
pub(crate) const GFX11: Targets = GFX110.to(Targets::family(Family::Gfx117));
pub(crate) const GFX120: Targets = Targets::family(Family::Gfx120);
/// Both steppings.
pub(crate) const GFX1250: Targets = Targets::family(Family::Gfx125).to(GFX1250_STRICT);
pub(crate) const GFX1250_STRICT: Targets = Targets(Targets::family(Family::Gfx125).0 << 1);
pub(crate) const GFX1251: Targets = Targets(GFX1250_STRICT.0 << 1);
pub(crate) const GFX125: Targets = GFX1250.to(GFX1251);
pub(crate) const GFX13: Targets = Targets::family(Family::Gfx13);
pub(crate) const EVERY: Targets = GFX6.to(GFX13);

impl Targets {
    const fn family(family: Family) -> Self {
        // gfx1250-strict and gfx1251 have the two bits after their family's.
        let skipped = if family as u8 > Family::Gfx125 as u8 { 2 } else { 0 };
        Self(1 << (family as u8 + skipped))
    }

    /// Code for a generic target must satisfy every member.
    pub(crate) fn of(processor: Processor) -> Self {
        let one = |member: Processor| match member.name() {
            "gfx1250-strict" => GFX1250_STRICT,
            "gfx1251" => GFX1251,
            _ => Self::family(member.family()),
        };
        processor.members().map(one).fold(Self(0), Self::and)
    }

    /// From the first of `self` to the last of `last`.
    pub(crate) const fn to(self, last: Self) -> Self {
        Self(u32::MAX << self.0.trailing_zeros() & u32::MAX >> last.0.leading_zeros())
    }

    pub(crate) const fn and(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }

    pub(crate) const fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl fmt::Display for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == EVERY {
            return f.write_str("all");
        }
        let members: Vec<usize> = (0..NAMES.len()).filter(|bit| self.0 >> bit & 1 != 0).collect();
        let runs = members.chunk_by(|a, b| a + 1 == *b).map(|run| match *run {
            [first, _, .., last] => format!("{} to {}", NAMES[first], NAMES[last]),
            _ => run.iter().map(|&bit| NAMES[bit]).collect::<Vec<_>>().join(", "),
        });
        f.write_str(&runs.collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_shortened() {
        assert_eq!(
            GFX8.to(GFX101).and(GFX1251.to(GFX13)).to_string(),
            "gfx8 to gfx10.1, gfx1251, gfx13"
        );
    }

    #[test]
    fn every_processor_has_a_named_bit_that_no_other_family_shares() {
        assert_eq!(EVERY.0.count_ones() as usize, NAMES.len());
        let processors = || Processor::all().flat_map(Processor::members);
        for one in processors() {
            assert!(EVERY.meets(Targets::of(one)), "{one} is missing from EVERY");
            for other in processors().filter(|other| other.family() != one.family()) {
                assert!(!Targets::of(one).meets(Targets::of(other)), "{one} and {other}");
            }
        }
    }

    #[test]
    fn a_generic_target_has_all_its_members() {
        assert_eq!(Targets::of("gfx9-4-generic".parse().unwrap()), GFX94X);
        assert_eq!(Targets::of("gfx1251".parse().unwrap()), GFX1251);
    }
}
