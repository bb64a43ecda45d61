//! Summaries of what code uses: quick tests that go before exact ones.

use wavemend_decoder::{Access, Operation, Registers};

/// Which groups of registers an instruction reads and writes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Touches(u16);

impl Touches {
    /// Each of the two [`halves`](Self::halves) is below this.
    pub(crate) const HALF_LIMIT: usize = 1 << Self::GROUPS;
    const GROUPS: u32 = 6;

    const fn of(registers: Registers, is_write: bool) -> Self {
        const NUMBERED: Registers = Registers::scalar(0, Registers::VCC.first());
        const TRAP: Registers = Registers::scalar(108, 16);
        const PSEUDO: Registers = Registers::new(128, 128);
        let groups = (registers.overlaps(NUMBERED) || registers.overlaps(TRAP)) as u16
            | (registers.overlaps(Registers::VCC) as u16) << 1
            | (registers.overlaps(Registers::M0) as u16) << 2
            | (registers.overlaps(Registers::EXEC) as u16) << 3
            | (registers.overlaps(PSEUDO) as u16) << 4
            | ((registers.first() + registers.count() > Registers::VGPRS.first()) as u16) << 5;
        Self(groups << (is_write as u32 * Self::GROUPS))
    }

    pub(super) fn of_all(accesses: &[Access]) -> Self {
        Self(
            accesses
                .iter()
                .fold(0, |bits, access| bits | Self::of(access.registers, access.is_write).0),
        )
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

/// Register numbers folded into 128 bits. Where two footprints do not meet, no register is in both.
#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint(u128);

impl Footprint {
    pub(crate) fn add(&mut self, registers: Registers) {
        // Low numbers are the usual ones, so vectors start halfway.
        let start = u32::from(registers.first())
            + 64 * u32::from(registers.first() >= Registers::VGPRS.first());
        self.0 |= ((1_u128 << registers.count().min(127)) - 1).rotate_left(start);
    }

    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl FromIterator<Registers> for Footprint {
    fn from_iter<Runs: IntoIterator<Item = Registers>>(runs: Runs) -> Self {
        let mut footprint = Self::default();
        runs.into_iter().for_each(|registers| footprint.add(registers));
        footprint
    }
}

/// The operations that occur in some code.
#[derive(Clone, Copy, Default)]
pub(crate) struct Operations(u128);

impl Operations {
    pub(super) fn add(&mut self, operation: Operation) {
        self.0 |= 1 << operation as u8;
    }

    pub(crate) fn has_any(self, operations: &[Operation]) -> bool {
        operations.iter().any(|&operation| self.0 >> operation as u8 & 1 != 0)
    }
}
