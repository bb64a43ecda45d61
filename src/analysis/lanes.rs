//! Which lanes, and which registers, an operand really touches.

use wavemend_decoder::{Access, Class, Half, Registers, Role};

use crate::ir::{Function, Inst, union};

/// The VGPRs and the AGPRs.
pub(crate) const VECTORS: Registers =
    Registers::new(Registers::VGPRS.first(), Registers::VGPRS.count() + Registers::AGPRS.count());

/// The VGPRs in which a kernel may find its work-item's coordinates.
pub(crate) const WORK_ITEM_IDS: Registers = Registers::vector(0, 3);

/// These may read or write lanes that EXEC has turned off.
const CROSS_LANE: Class = union(&[
    Class::DPP,
    Class::READLANE,
    Class::READFIRSTLANE,
    Class::WRITELANE,
    Class::PERMLANE,
    Class::LANE_PERMUTE,
    Class::INTERP,
    Class::LDS_DIRECT,
    Class::SAMPLER,
    Class::MFMA,
    Class::WMMA,
]);

pub(super) fn is_cross_lane(inst: &Inst) -> bool {
    inst.is(CROSS_LANE)
}

pub(crate) fn writes_exec(function: &Function, inst: &Inst) -> bool {
    inst.groups.may_write(Registers::EXEC) && function.overwrites(inst, Registers::EXEC)
}

/// Whether it may turn on a lane that is off, and so uncover what a masked write left.
pub(super) fn may_add_lanes(function: &Function, inst: &Inst) -> bool {
    let only_removes =
        || inst.is(Class::CMPX) || inst.instruction.mnemonic().starts_with("s_and_saveexec");
    writes_exec(function, inst) && !only_removes()
}

/// The registers that an operand may be. One that M0 indexes may be any from its base up.
pub(crate) fn reach(inst: &Inst, access: &Access) -> Registers {
    let first = access.registers.first();
    let file =
        [Registers::SCALARS, Registers::VGPRS].into_iter().find(|it| it.overlaps(access.registers));
    match file.filter(|_| inst.is_relative(access.role, access.registers)) {
        Some(file) => Registers::new(first, file.first() + file.count() - first),
        None => access.registers,
    }
}

/// Whether a write is sure to replace all of a scalar register, or all active lanes of a vector one.
pub(crate) fn is_full_write(function: &Function, inst: &Inst, write: &Access) -> bool {
    let may_be_skipped = inst.mode.may_skip && !inst.is(Class::SALU | Class::SMEM);
    let is_kept =
        |read: &Access| read.role == Role::Kept && read.registers.overlaps(write.registers);
    write.half == Half::Whole
        && !inst.is(Class::KEEPS_HALF)
        && !may_be_skipped
        && !function.reads(inst).any(is_kept)
        && !inst.is_relative(write.role, write.registers)
}
