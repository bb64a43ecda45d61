//! One instruction, with the facts that every analysis asks for.

use std::ops::Range;

use wavemend_decoder::{
    Access, Class, Counter, Counters, Effects, Instruction, Isa, Operand, Operation, Registers,
    Role, Wait,
};

use super::mode::Mode;

#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub instruction: Instruction,
    /// An inserted instruction has the address of the original one that it belongs to.
    pub address: u64,
    pub class: Class,
    pub operation: Operation,
    /// The memory counters that it raises.
    pub counters: Counters,
    /// What it adds to the distance between two other instructions; 0 once it is removed.
    pub wait_states: u8,
    pub passes: u8,
    pub mode: Mode,
    pub touches: Touches,
    first_access: u32,
    access_count: u8,
}

impl Step {
    /// Appends the register accesses to `accesses`, the function's shared list.
    pub(super) fn new(
        instruction: Instruction,
        effects: &Effects,
        address: u64,
        accesses: &mut Vec<Access>,
    ) -> Self {
        let first_access = accesses.len() as u32;
        accesses.extend_from_slice(effects.accesses());
        let touches = effects
            .accesses()
            .iter()
            .fold(0, |bits, access| bits | Touches::of(access.registers, access.is_write).0);
        let class = effects.class();
        Self {
            instruction,
            address,
            class,
            operation: instruction.operation(),
            counters: effects.counters(),
            wait_states: if class.intersects(Class::NOP) { instruction.wait_states() } else { 1 },
            passes: effects.passes(),
            mode: Mode::default(),
            touches: Touches(touches),
            first_access,
            access_count: effects.accesses().len() as u8,
        }
    }

    /// A step that knows its class and operation, but nothing of registers, counters or timing.
    pub(super) fn outlined(instruction: Instruction, address: u64) -> Self {
        Self {
            instruction,
            address,
            class: instruction.class(),
            operation: instruction.operation(),
            counters: Counters::EMPTY,
            wait_states: 1,
            passes: 0,
            mode: Mode::default(),
            touches: Touches(0),
            first_access: 0,
            access_count: 0,
        }
    }

    /// A stand-in that keeps the place of a deleted instruction, and does nothing.
    pub(super) fn removed(self) -> Self {
        Self {
            class: Class::empty(),
            operation: Operation::Other,
            counters: Counters::EMPTY,
            wait_states: 0,
            touches: Touches(0),
            access_count: 0,
            ..self
        }
    }

    pub(crate) fn is_removed(&self) -> bool {
        self.wait_states == 0
    }

    /// Whether it has any of the flags in `class`.
    pub(crate) fn is(&self, class: Class) -> bool {
        self.class.intersects(class)
    }

    /// A wait, a nop, a scheduling hint, or what is left of a removed one.
    pub(crate) fn is_idle(&self) -> bool {
        self.is(Class::WAIT | Class::DEPCTR | Class::NOP)
            || self.operation == Operation::DelayAlu
            || self.is_removed()
    }

    /// As llvm-objdump prints it.
    pub(crate) fn text(&self) -> String {
        let mut text = String::new();
        self.instruction.write_text_with_banks(self.mode.vgpr_banks, &mut text);
        text
    }

    pub(crate) fn isa(&self) -> Isa {
        self.instruction.isa()
    }

    /// What it waits for before it starts.
    pub(crate) fn wait(&self) -> Option<Wait> {
        const MAY_WAIT: Class =
            Class::WAIT.union(Class::DEPCTR).union(Class::LDS_DIRECT).union(Class::INTERP);
        if self.is(MAY_WAIT) { self.instruction.wait() } else { None }
    }

    /// Whether it waits for `counter` to reach 0.
    pub(crate) fn drains(&self, counter: Counter) -> bool {
        self.wait().is_some_and(|wait| wait.limit(counter) == Some(0))
    }

    /// Whether every earlier VALU has written its VGPRs once this has started, on gfx11 and gfx12.
    pub(crate) fn awaits_valu_results(&self) -> bool {
        self.is(Class::VMEM | Class::DS | Class::EXPORT) || self.drains(Counter::VaVdst)
    }

    pub(crate) fn constant(&self, role: Role) -> Option<i64> {
        match self.instruction.operand(role)? {
            Operand::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn end(&self) -> u64 {
        self.address + self.instruction.size() as u64
    }

    /// Where a branch or `s_call` leads.
    pub(crate) fn branch_target(&self) -> Option<u64> {
        let offset = self.instruction.branch_offset()?;
        Some(self.end().wrapping_add_signed(offset.into()))
    }

    pub(super) fn access_range(&self) -> Range<usize> {
        let first = self.first_access as usize;
        first..first + usize::from(self.access_count)
    }
}

/// The fewest nops that give so many wait states.
pub(crate) fn nops(isa: Isa, wait_states: usize) -> Vec<Instruction> {
    let longest = usize::from(isa.processor().longest_nop());
    (0..wait_states)
        .step_by(longest)
        .map(|done| isa.nop(longest.min(wait_states - done) as u8))
        .collect()
}

/// Which groups of registers an instruction reads and writes: a quick test before an exact one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Touches(u16);

impl Touches {
    /// Each of the two [`halves`](Self::halves) is below this.
    pub(crate) const HALF_LIMIT: usize = 1 << Self::GROUPS;
    const GROUPS: u32 = 5;

    pub(crate) const fn of(registers: Registers, is_write: bool) -> Self {
        let (first, end) = (registers.first(), registers.first() + registers.count());
        let m0 = Registers::M0.first();
        let groups = (first < m0) as u16
            | (registers.overlaps(Registers::M0) as u16) << 1
            | (registers.overlaps(Registers::EXEC) as u16) << 2
            | (end > Registers::SCALARS.count() && first < Registers::VGPRS.first()) as u16 * 8
            | ((end > Registers::VGPRS.first()) as u16) << 4;
        Self(groups << (is_write as u32 * Self::GROUPS))
    }

    pub(crate) fn may_write(self, registers: Registers) -> bool {
        self.0 & Self::of(registers, true).0 != 0
    }

    pub(crate) fn may_read(self, registers: Registers) -> bool {
        self.0 & Self::of(registers, false).0 != 0
    }

    /// Whether it reads or writes a scalar register other than M0 and EXEC.
    pub(crate) fn may_use_sgprs(self) -> bool {
        self.may_read(Registers::VCC) || self.may_write(Registers::VCC)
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
