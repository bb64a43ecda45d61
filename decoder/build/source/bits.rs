//! Bit fields, written as in the ISA manuals.

use super::number;

/// Runs of bits, the most significant first: `14+60:59`.
#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub(crate) struct Bits {
    /// The position of each bit of the value, the least significant first.
    pub(crate) positions: Vec<u8>,
}

impl Bits {
    pub(crate) fn parse(text: &str) -> Bits {
        let run = |run: &str| {
            let (high, low) = run.split_once(':').unwrap_or((run, run));
            number(low) as u8..=number(high) as u8
        };
        Bits { positions: text.rsplit('+').flat_map(run).collect() }
    }

    pub(crate) fn all_ones(&self) -> u128 {
        (1 << self.positions.len()) - 1
    }

    pub(crate) fn mask(&self) -> u128 {
        self.place(self.all_ones())
    }

    /// The words that hold `value` in this field and nothing else.
    pub(crate) fn place(&self, value: u128) -> u128 {
        self.positions
            .iter()
            .enumerate()
            .map(|(bit, position)| (value >> bit & 1) << position)
            .sum()
    }
}
