//! Lossy summaries of the registers and operations that code uses. They make quick tests that go
//! before exact ones.

use std::ops::Range;

use wavemend_decoder::{Access, Operation, Registers};

/// The groups of [`RegGroups`], and last the trap temporaries, which count as the first.
const RUNS: [Registers; RegGroups::GROUPS as usize + 1] = [
    Registers::scalar(0, Registers::VCC.first()),
    Registers::VCC,
    Registers::M0,
    Registers::EXEC,
    Registers::new(128, 128),
    Registers::new(Registers::VGPRS.first(), u16::MAX),
    Registers::scalar(108, 16),
];
/// Higher register numbers are treated like this one.
const LAST_NUMBER: usize = Registers::VGPRS.first() as usize + 1;

/// By register number, a bit for each of the [`RUNS`].
const ENDING_AFTER: &[u8; LAST_NUMBER + 1] = &runs_by_number(true);
const STARTING_BEFORE: &[u8; LAST_NUMBER + 1] = &runs_by_number(false);

const fn runs_by_number(is_by_end: bool) -> [u8; LAST_NUMBER + 1] {
    let (mut table, mut cell) = ([0; LAST_NUMBER + 1], 0);
    while cell < table.len() * RUNS.len() {
        let (number, bit) = (cell / RUNS.len(), cell % RUNS.len());
        let (first, count) = (RUNS[bit].first() as usize, RUNS[bit].count() as usize);
        let is_in = if is_by_end { first + count > number } else { first < number };
        table[number] |= (is_in as u8) << bit;
        cell += 1;
    }
    table
}

/// Which groups of registers an instruction reads and writes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct RegGroups(u16);

impl RegGroups {
    /// Each of the two [`halves`](Self::halves) is below this.
    pub(crate) const HALF_LIMIT: usize = 1 << Self::GROUPS;
    const GROUPS: u32 = 6;

    /// A table lookup, since which groups an operand is in cannot be predicted.
    #[inline]
    fn of(registers: Registers, is_write: bool) -> Self {
        let clamped = |number: usize| number.min(LAST_NUMBER);
        let Range { start, end } = registers.indices();
        let met = u16::from(ENDING_AFTER[clamped(start)] & STARTING_BEFORE[clamped(end)]);
        let groups = (met | met >> Self::GROUPS) % Self::HALF_LIMIT as u16 * u16::from(start < end);
        Self(groups << (u32::from(is_write) * Self::GROUPS))
    }

    #[inline]
    pub(crate) fn add(&mut self, access: &Access) {
        self.0 |= Self::of(access.registers, access.is_write).0;
    }

    pub(crate) fn may_write(self, registers: Registers) -> bool {
        self.0 & Self::of(registers, true).0 != 0
    }

    pub(crate) fn may_read(self, registers: Registers) -> bool {
        self.0 & Self::of(registers, false).0 != 0
    }

    /// Whether it reads or writes a scalar register other than M0 and EXEC.
    pub(crate) fn may_use_sgprs(self) -> bool {
        const SGPRS: Registers = Registers::scalar(0, Registers::M0.first());
        self.may_read(SGPRS) || self.may_write(SGPRS)
    }

    /// The groups read, and the groups written.
    pub(crate) fn halves(self) -> [usize; 2] {
        [
            usize::from(self.0) % Self::HALF_LIMIT,
            usize::from(self.0) / Self::HALF_LIMIT % Self::HALF_LIMIT,
        ]
    }

    pub(crate) fn from_half(half: usize, groups: usize) -> Self {
        Self((groups as u16) << (half as u32 * Self::GROUPS))
    }
}

/// Register numbers folded into 128 bits, as in a Bloom filter. If two filters do not meet, no
/// register is in both.
#[derive(Clone, Copy, Default, Debug)]
pub(crate) struct RegFilter(u128);

impl RegFilter {
    #[inline]
    pub(crate) fn add(&mut self, registers: Registers) {
        /// The bits below each position. From 128 on they are cleared again, so that runs wrap.
        static BELOW: [u128; 256] = {
            let (mut table, mut position) = ([0; 256], 1);
            while position < table.len() {
                table[position] = table[position - 1] ^ 1 << ((position - 1) % 128);
                position += 1;
            }
            table
        };
        // Low numbers are the usual ones, so vectors start halfway.
        let is_vector = registers.first() >= Registers::VGPRS.first();
        let start = (usize::from(registers.first()) + 64 * usize::from(is_vector)) % 128;
        self.0 |= BELOW[start] ^ BELOW[start + usize::from(registers.count().min(128))];
    }

    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl FromIterator<Registers> for RegFilter {
    fn from_iter<Runs: IntoIterator<Item = Registers>>(runs: Runs) -> Self {
        let mut filter = Self::default();
        runs.into_iter().for_each(|registers| filter.add(registers));
        filter
    }
}

/// The operations that occur in some code.
#[derive(Clone, Copy, Default, Debug)]
pub(crate) struct Operations(u128);

impl Operations {
    pub(crate) fn add(&mut self, operation: Operation) {
        self.0 |= 1 << operation as u8;
    }

    pub(crate) fn has_any(self, operations: &[Operation]) -> bool {
        operations.iter().any(|&operation| self.0 >> operation as u8 & 1 != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_runs() -> impl Iterator<Item = Registers> {
        let firsts = (0..Registers::LIMIT as u16).filter(|first| *first < 300 || first % 61 == 0);
        firsts.flat_map(|first| [0, 1, 2, 16, 32, 200].map(|count| Registers::new(first, count)))
    }

    #[test]
    fn a_run_touches_the_groups_that_it_overlaps() {
        for run in all_runs() {
            let overlapped = (0..RUNS.len() as u32).filter(|&bit| run.overlaps(RUNS[bit as usize]));
            let groups = overlapped.fold(0, |all, bit| all | 1 << (bit % RegGroups::GROUPS));
            assert_eq!(RegGroups::of(run, false).0, groups, "{run:?}");
        }
    }

    #[test]
    fn a_filter_is_that_of_its_registers() {
        let is_in_one_file = |run: &Registers| {
            !(run.first()..run.indices().end as u16).contains(&256) || run.first() == 256
        };
        for run in all_runs().filter(is_in_one_file) {
            let singles: RegFilter = run.indices().map(|it| Registers::new(it as u16, 1)).collect();
            assert_eq!(RegFilter::from_iter([run]).0, singles.0, "{run:?}");
            assert_eq!(singles.0.count_ones(), u32::from(run.count().min(128)));
        }
    }
}
