//! What stops code from moving, or from changing its size.

use wavemend_decoder::{Isa, Operation};

use super::item::Stretch;
use crate::code_object::CodeObject;
use crate::ir::{Code, Extent, Obstacle, READING_PC, Reason};
use crate::rewrite::RewriteError;

/// Whether the code's bytes do not depend on its address. Checking that is far quicker than lifting
/// it.
pub(super) fn is_self_contained(object: &CodeObject<'_>, extent: &Extent<'_>) -> bool {
    let isa = Isa::new(object.target().processor, extent.wave_size);
    let mut offset = 0;
    while offset < extent.bytes.len() {
        let Ok(shape) = isa.skim(&extent.bytes[offset..]) else { return false };
        offset += shape.size();
        let leaves =
            |distance: i32| offset.wrapping_add_signed(distance as isize) >= extent.bytes.len();
        if READING_PC.contains(&shape.operation()) || shape.branch_offset().is_some_and(leaves) {
            return false;
        }
    }
    // Data among the code would make the decoder lose the instruction boundaries.
    !object.has_data_in(extent.start..extent.end)
}

/// Finds anything in the function that may hold a PC-relative distance to an unknown target.
pub(super) fn pin(
    object: &CodeObject<'_>,
    extent: &Extent<'_>,
    code: &Code,
) -> Option<(u64, String)> {
    // A table of distances from itself to the code has no relocations once it is linked.
    let may_use_table = !object.is_relocatable()
        && code.references.iter().any(|reference| !object.is_code(reference.target));
    let pins =
        |reason: Reason| reason.pins_code() || reason == Reason::ComputedJump && may_use_table;
    if let Some(obstacle) = hiding_addresses(code).find(|obstacle| pins(obstacle.reason)) {
        return Some((obstacle.address, obstacle.reason.to_string()));
    }
    // After an unknown instruction, an `s_getpc` may have been taken for part of another.
    let lost = hiding_addresses(code).next()?;
    let is_hidden_read = |&address: &u64| {
        let instruction = code.isa.decode(&extent.bytes[(address - extent.start) as usize..]);
        instruction.is_ok_and(|instruction| instruction.operation() == Operation::GetPc)
            && code.inst_at(address).is_none()
    };
    let address = (lost.address..extent.end).step_by(4).find(is_hidden_read)?;
    Some((address, "what could not be decoded may read the program counter".to_owned()))
}

fn hiding_addresses(code: &Code) -> impl Iterator<Item = &Obstacle> {
    code.obstacles.iter().filter(|obstacle| obstacle.reason.hides_address())
}

/// Code that could not be followed may hide a branch, so nothing in its function may shift.
pub(super) fn check_rigid(code: &Code, stretch: &Stretch<'_>) -> Result<(), RewriteError> {
    let Some(obstacle) = hiding_addresses(code).next() else { return Ok(()) };
    let mut address = stretch.old.start;
    for item in &stretch.items {
        if item.old().is_some_and(|old| old.start != address) {
            return Err(stretch.refuse(obstacle.address, obstacle.reason));
        }
        address += item.size();
    }
    Ok(())
}
