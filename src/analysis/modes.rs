//! Finds the modes in force at each instruction. They change what its operands and waits mean.

use wavemend_decoder::{Class, Operation, Processor, Property, Role};

use super::dataflow::{self, Lattice};
use super::values::constants;
use crate::ir::hardware_register::{self, RegisterWrite};
use crate::ir::{Function, Inst, Mode, Obstacle, Reason};

const ALL_OPERANDS: u8 = 0xf;

impl Mode {
    fn advance(&mut self, inst: &Inst) {
        let constant = |role| inst.constant(role);
        let immediate = || inst.instruction.immediate().map(|value| value as u8);
        match inst.operation {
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
                if let Some(write) = RegisterWrite::of(inst) {
                    self.write_register(write, inst.isa().processor());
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
        if processor.has(Property::VgprBanks) && write.register == VGPR_BANKS.register {
            if write.value.is_some() && processor.has(Property::SetregClobbersVgprBanks) {
                self.set_banks(write.loaded_banks());
            } else if write.covers(VGPR_BANKS) {
                let (written, banks) = write.written_banks();
                self.vgpr_banks = self.vgpr_banks & !written | banks.unwrap_or(0);
                self.unknown_banks = self.unknown_banks & !written | banks.map_or(written, |_| 0);
            }
        } else if processor.has(Property::ExpertScheduling) && write.covers(EXPERT_MODE) {
            self.is_expert = write.value_of(EXPERT_MODE) != Some(0);
        } else if processor.has(Property::Vskip) && write.covers(VSKIP) {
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

fn sets_mode(inst: &Inst) -> bool {
    inst.is(Class::SETREG) || MODE_OPERATIONS.contains(&inst.operation)
}

fn has_modes(function: &Function) -> bool {
    function.classes.contains(Class::SETREG) || function.operations.has_any(&MODE_OPERATIONS)
}

/// Stores each instruction's mode, and moves its VGPR accesses to the banks in force.
pub(crate) fn resolve(function: &mut Function) {
    if has_modes(function) {
        follow_modes(function);
    }
    if function.isa.processor().has(Property::SkipsWithoutLanes) {
        for access in constants::flat_accesses_without_lanes(function) {
            function.insts[access].mode.may_skip = true;
        }
    }
}

fn follow_modes(function: &mut Function) {
    let states = dataflow::forward(&function.cfg, &Mode::default(), |block, mode| {
        let insts = &function[function.cfg[block].insts];
        insts.iter().filter(|inst| sets_mode(inst)).for_each(|inst| mode.advance(inst));
    });

    for (block, state) in states.into_iter_enumerated() {
        let Some(mut mode) = state else { continue };
        let mut is_reported = false;
        for index in function.cfg[block].insts {
            function.insts[index].mode = mode;
            let inst = function[index];
            if mode.vgpr_banks != 0 {
                function.replace(index, inst.instruction);
            }
            if mode.unknown_banks != 0 && !is_reported && depends_on_unknown_banks(&inst) {
                let reason = Reason::UnknownVgprBanks;
                function.obstacles.push(Obstacle { address: inst.address, reason });
                is_reported = true;
            }
            if sets_mode(&inst) {
                mode.advance(&inst);
            }
        }
    }
}

fn depends_on_unknown_banks(inst: &Inst) -> bool {
    let effects = inst.instruction.with_vgpr_banks(0).effects();
    let moved = effects.with_vgpr_banks(inst.mode.unknown_banks);
    effects.accesses() != moved.accesses()
}
