//! One instruction, with the facts that every analysis asks for.

use std::ops::Range;

use wavemend_decoder::{
    Access, Class, Counter, Counters, Effects, Instruction, Isa, Operand, Operation, Role, Wait,
};

use super::mode::Mode;
use super::{Footprint, Touches};

#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub instruction: Instruction,
    /// An inserted instruction has the address of the original one that it belongs to.
    pub address: u64,
    pub class: Class,
    pub operation: Operation,
    /// The memory counters that it raises.
    pub counters: Counters,
    /// What it waits for before it starts.
    pub wait: Option<Wait>,
    /// What it adds to the distance between two other instructions; 0 once it is removed.
    pub wait_states: u8,
    pub passes: u8,
    pub mode: Mode,
    pub touches: Touches,
    pub footprint: Footprint,
    /// In words.
    branch_offset: Option<i16>,
    first_access: u32,
    access_count: u8,
}

/// A larger value would be copied by a call.
const _: () = assert!(size_of::<Step>() <= 128);

impl Step {
    /// Appends the register accesses to `accesses`, the function's shared list.
    #[inline(always)]
    pub(super) fn new(
        instruction: Instruction,
        effects: &Effects,
        address: u64,
        accesses: &mut Vec<Access>,
    ) -> Self {
        let first_access = accesses.len() as u32;
        let (mut touches, mut footprint) = (Touches::default(), Footprint::default());
        for access in effects.accesses() {
            accesses.push(*access);
            touches.add(access);
            footprint.add(access.registers);
        }
        let class = effects.class();
        Self {
            instruction,
            address,
            class,
            operation: instruction.operation(),
            counters: effects.counters(),
            wait: instruction.wait(),
            branch_offset: instruction.branch_offset().map(|bytes| (bytes / 4) as i16),
            wait_states: if class.intersects(Class::NOP) { instruction.wait_states() } else { 1 },
            passes: effects.passes(),
            mode: Mode::default(),
            touches,
            footprint,
            first_access,
            access_count: effects.accesses().len() as u8,
        }
    }

    /// Moves it to `address`, with its accesses from `first_access` on.
    pub(super) fn place(&mut self, address: u64, first_access: usize) {
        (self.address, self.first_access) = (address, first_access as u32);
    }

    /// A stand-in that keeps the place of a deleted instruction, and does nothing.
    pub(super) fn removed(self) -> Self {
        Self {
            class: Class::empty(),
            operation: Operation::Other,
            counters: Counters::EMPTY,
            wait: None,
            wait_states: 0,
            touches: Touches::default(),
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

    /// Whether it waits for `counter` to reach 0.
    pub(crate) fn drains(&self, counter: Counter) -> bool {
        self.wait.is_some_and(|wait| wait.limit(counter) == Some(0))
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
        Some(self.end().wrapping_add_signed(4 * i64::from(self.branch_offset?)))
    }

    pub(super) fn access_range(&self) -> Range<usize> {
        let first = self.first_access as usize;
        first..first + usize::from(self.access_count)
    }
}

/// For constants, which cannot use `|`.
pub(crate) const fn union(classes: &[Class]) -> Class {
    match classes {
        [] => Class::empty(),
        [first, rest @ ..] => first.union(union(rest)),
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
