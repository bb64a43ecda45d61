//! Finds where a kernel reads its wave's number, which the size of the workgroup bounds.
//!
//! Hand-written kernels give each wave its own work with a chain of tests of that number.

use wavemend_decoder::{Class, Operation, Property, Registers, Role};

use crate::ir::{Function, InstId};

/// A kernel works out its wave's number within this many instructions.
const MAX_PROLOGUE: usize = 512;
/// From gfx90a, v0 holds the work-item's Y and Z above these bits.
const WORK_ITEM_X: i64 = 0x3ff;

/// Each `v_readfirstlane` of the work-item's X, and by how many bits that was shifted right.
pub(crate) fn reads_of_work_item(function: &Function) -> Vec<(InstId, u32)> {
    let &[entry] = function.cfg.entries() else { return Vec::new() };
    if !function.is_kernel() || !function.cfg.predecessors(entry).is_empty() {
        return Vec::new();
    }
    let prologue = function.enumerate(function.cfg[entry].insts).take(MAX_PROLOGUE);
    let with_all_lanes = prologue.take_while(|(_, inst)| {
        !(function.overwrites(inst, Registers::EXEC)
            || inst.may_be_relative()
            || inst.mode.may_skip)
    });
    let reads = with_all_lanes.filter(|(_, inst)| inst.is(Class::READFIRSTLANE));
    reads.filter_map(|(id, _)| Some((id, shift_of(function, id, Role::Src0, false)?))).collect()
}

/// How far the work-item's X is shifted in an operand, if that is what it holds. With `is_masked`,
/// the bits above X do not matter.
fn shift_of(function: &Function, reader: InstId, role: Role, is_masked: bool) -> Option<u32> {
    if function[reader].is(Class::DPP | Class::SDWA) {
        return None;
    }
    let register = function.registers(&function[reader], role).filter(|it| it.count() == 1)?;
    let mut earlier = function.enumerate(function.earlier_in_block(reader));
    let Some((writer, inst)) = earlier.rfind(|(_, inst)| function.overwrites(inst, register))
    else {
        let is_x_alone = is_masked || !function.isa.processor().has(Property::PackedWorkItemIds);
        return (register == Registers::vector(0, 1) && is_x_alone).then_some(0);
    };
    match (inst.operation, inst.constant(Role::Src0)?) {
        (Operation::And, WORK_ITEM_X) => shift_of(function, writer, Role::Src1, true),
        (Operation::ShiftRightReversed, bits) => {
            Some(shift_of(function, writer, Role::Src1, false)? + bits as u32 % 32)
                .filter(|&it| it < 32)
        }
        _ => None,
    }
}
