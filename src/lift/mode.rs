//! Finds the modes in force at each instruction. They change what its operands and waits mean.

use wavemend_decoder::{Class, Family, Operation, Processor, Registers, Role};

use super::dataflow::{self, Lattice};
use super::hardware_register::{self, RegisterWrite};
use super::{Function, Obstacle, Reason, Step};

/// A flag is set if the mode is on along some path.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Mode {
    /// Bits 9:8 of VGPR numbers, in the order of `s_set_vgpr_msb`. The accesses include them.
    pub vgpr_banks: u8,
    /// Bits of `vgpr_banks` that differ between paths.
    unknown_banks: u8,
    /// The operands whose VGPR number is relative to M0, as `s_set_gpr_idx_on` names them.
    indexed: u8,
    /// Software tracks dependencies between the vector ALU and memory.
    pub is_expert: bool,
    /// Vector instructions may be skipped.
    pub may_skip: bool,
}

/// Where any write of a constant to MODE loads the VGPR banks.
const CLOBBERS_BANKS: &str = "gfx1250";
const ALL_OPERANDS: u8 = 0xf;

impl Mode {
    pub(crate) fn changes_operands_or_waits(self) -> bool {
        (self.indexed != 0) | self.is_expert
    }

    pub(crate) fn is_indexed(self, role: Role) -> bool {
        let bit = match role {
            Role::Src0 => 1,
            Role::Src1 => 2,
            Role::Src2 => 4,
            Role::Dst | Role::Kept => 8,
            _ => 0,
        };
        self.indexed & bit != 0
    }

    fn advance(&mut self, step: &Step) {
        let constant = |role| step.constant(role);
        let immediate = || step.instruction.immediate().map(|value| value as u8);
        match step.operation {
            Operation::SetVgprMsb => self.set_banks(immediate()),
            Operation::IndexingOn => {
                self.indexed = constant(Role::Src1).map_or(ALL_OPERANDS, |bits| bits as u8);
            }
            Operation::IndexingMode if self.indexed != 0 => {
                self.indexed = immediate().unwrap_or(ALL_OPERANDS);
            }
            Operation::IndexingOff => self.indexed = 0,
            Operation::SetVskip => {
                self.may_skip = match (constant(Role::Src0), constant(Role::Src1)) {
                    (Some(bits), Some(position)) => bits >> (position & 31) & 1 != 0,
                    (bits, _) => bits != Some(0),
                };
            }
            _ => {
                if let Some(write) = RegisterWrite::of(step) {
                    self.write_register(write, step.isa().processor());
                }
            }
        }
    }

    fn set_banks(&mut self, banks: Option<u8>) {
        self.vgpr_banks = banks.unwrap_or(0);
        self.unknown_banks = if banks.is_some() { 0 } else { u8::MAX };
    }

    fn write_register(&mut self, write: RegisterWrite, processor: Processor) {
        use hardware_register::{EXPERT_MODE, VGPR_BANKS, VSKIP};
        let family = processor.family();
        if family == Family::Gfx125 && write.register == VGPR_BANKS.register {
            if write.value.is_some() && processor.members().any(|it| it.name() == CLOBBERS_BANKS) {
                self.set_banks(write.loaded_banks());
            } else if write.covers(VGPR_BANKS) {
                let (written, banks) = write.written_banks();
                self.vgpr_banks = self.vgpr_banks & !written | banks.unwrap_or(0);
                self.unknown_banks = self.unknown_banks & !written | banks.map_or(written, |_| 0);
            }
        } else if family >= Family::Gfx120 && write.covers(EXPERT_MODE) {
            self.is_expert = write.value_of(EXPERT_MODE) != Some(0);
        } else if family <= Family::Gfx950 && write.covers(VSKIP) {
            // Compilers restore a saved MODE from a register, and never with this bit set.
            self.may_skip = write.value_of(VSKIP).map_or(self.may_skip, |bit| bit != 0);
        }
    }
}

impl Lattice for Mode {
    fn join(&mut self, other: &Self) -> bool {
        let before = *self;
        self.unknown_banks |= other.unknown_banks | (self.vgpr_banks ^ other.vgpr_banks);
        self.vgpr_banks &= !self.unknown_banks;
        self.indexed |= other.indexed;
        self.is_expert |= other.is_expert;
        self.may_skip |= other.may_skip;
        *self != before
    }
}

const MODE_OPERATIONS: [Operation; 5] = {
    use Operation::*;
    [SetVgprMsb, IndexingOn, IndexingMode, IndexingOff, SetVskip]
};

fn sets_mode(step: &Step) -> bool {
    step.is(Class::SETREG) || MODE_OPERATIONS.contains(&step.operation)
}

fn has_modes(function: &Function) -> bool {
    function.classes.contains(Class::SETREG) || function.operations.has_any(&MODE_OPERATIONS)
}

/// Stores each step's mode, and moves its VGPR accesses to the banks in force.
pub(super) fn resolve(function: &mut Function) {
    if !has_modes(function) {
        return;
    }
    let states = dataflow::solve(function, &Mode::default(), |block, mode| {
        let steps = &function.steps[function.blocks[block].steps.clone()];
        steps.iter().filter(|step| sets_mode(step)).for_each(|step| mode.advance(step));
    });

    for (block, state) in states.into_iter().enumerate() {
        let Some(mut mode) = state else { continue };
        let mut is_reported = false;
        for index in function.blocks[block].steps.clone() {
            function.steps[index].mode = mode;
            let step = function.steps[index];
            if mode.vgpr_banks != 0 {
                function.steps[index] = function.step_like(&step, step.instruction);
            }
            if mode.unknown_banks != 0 && !is_reported && depends_on_unknown_banks(&step) {
                let reason = Reason::UnknownVgprBanks;
                function.unanalysed.push(Obstacle { address: step.address, reason });
                is_reported = true;
            }
            if sets_mode(&step) {
                mode.advance(&step);
            }
        }
    }
}

fn depends_on_unknown_banks(step: &Step) -> bool {
    let effects = step.instruction.effects();
    let moved = effects.with_vgpr_banks(step.mode.unknown_banks);
    effects.accesses() != moved.accesses()
}

impl Step {
    pub(crate) fn may_be_relative(&self) -> bool {
        self.mode.indexed != 0 || self.is(Class::MOVREL)
    }

    /// Whether the register number of an operand is only a base, to which M0 is added.
    pub(crate) fn is_relative(&self, role: Role, registers: Registers) -> bool {
        if self.is(Class::MOVREL) {
            return match self.operation {
                Operation::MoveFromRelative => role == Role::Src0,
                Operation::MoveToRelative => matches!(role, Role::Dst | Role::Kept),
                _ => role != Role::Implicit,
            };
        }
        self.is(Class::VALU) && self.mode.is_indexed(role) && registers.overlaps(Registers::VGPRS)
    }
}
