//! The hardware modes that change what an instruction's operands and waits mean.

use wavemend_decoder::{Class, Operation, Registers, Role};

use super::Inst;

/// The modes in force at one instruction. A flag is set if the mode is on along any path to it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Mode {
    /// Bits 9:8 of VGPR numbers on gfx12.5, in the order of `s_set_vgpr_msb`.
    pub vgpr_banks: u8,
    /// Bits of `vgpr_banks` that differ between paths.
    pub(crate) unknown_banks: u8,
    /// The operands whose VGPR number is relative to M0, as `s_set_gpr_idx_on` names them.
    pub(crate) indexed: u8,
    /// Expert scheduling: software tracks dependencies between the vector ALU and memory.
    pub is_expert: bool,
    /// Vector instructions may be skipped: VSKIP is on, or this is a flat access and EXEC is 0.
    pub may_skip: bool,
}

impl Mode {
    pub(crate) fn changes_operands_or_waits(self) -> bool {
        (self.indexed != 0) | self.is_expert
    }

    fn is_indexed(self, role: Role) -> bool {
        let bit = match role {
            Role::Src0 => 1,
            Role::Src1 => 2,
            Role::Src2 => 4,
            Role::Dst | Role::Kept => 8,
            _ => 0,
        };
        self.indexed & bit != 0
    }
}

impl Inst {
    pub(crate) fn may_be_relative(&self) -> bool {
        self.mode.indexed != 0 || self.is(Class::MOVREL)
    }

    /// Whether the register number of an operand is only a base, to which M0 is added.
    pub fn is_relative(&self, role: Role, registers: Registers) -> bool {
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
