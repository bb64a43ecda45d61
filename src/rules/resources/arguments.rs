//! Loads of a kernel's arguments, against the size of its kernarg segment.

use wavemend_decoder::{Class, Operation, Registers, Role};

use super::{Kernel, uses};
use crate::analysis::values::scalars::ScalarValues;
use crate::analysis::values::terms::Term;
use crate::code_object::InitialValue;
use crate::ir::{Function, Inst, InstId, RegSet};
use crate::rules::registry::KERNARG_OUT_OF_BOUNDS;
use crate::rules::{Remedy, Severity, Violation};

pub(super) fn check(kernel: &Kernel<'_>) -> Option<Violation> {
    let function = kernel.function;
    let pointer = kernel.descriptor.initial_sgprs_of(InitialValue::KernargPointer)?;
    let noted = kernel.note.and_then(|note| note.kernarg_bytes);
    // In a descriptor, 0 says nothing.
    let size = noted.max(Some(kernel.descriptor.kernarg_bytes()).filter(|&it| it > 0))?;

    let mut bases = vec![pointer.first()];
    let mut suspects = Vec::new();
    for (id, inst) in function.reachable_insts() {
        if inst.operation == Operation::Move && inst.is(Class::SALU) {
            let source = function.registers(inst, Role::Src0);
            let copy = source
                .filter(|it| it.first() == pointer.first())
                .and(function.registers(inst, Role::Dst));
            bases.extend(copy.map(Registers::first).filter(|it| !bases.contains(it)));
        } else if let Some((base, beyond)) = load_past(function, inst, size)
            && bases.contains(&base.first())
        {
            suspects.push((id, base, beyond));
        }
    }
    if suspects.is_empty() {
        return None;
    }

    let cfg = &function.cfg;
    let region = cfg.leading_to(suspects.iter().map(|suspect| cfg.block_of(suspect.0)));
    let add_base = |inst: &Inst, asked: &mut RegSet| {
        load_past(function, inst, size).into_iter().for_each(|(base, _)| asked.insert(base));
    };
    let mut values = ScalarValues::within(kernel.program.object(), function, &region, add_base)?;
    let mut loads = Vec::<(InstId, Registers)>::new();
    for in_block in suspects.chunk_by(|a, b| cfg.block_of(a.0) == cfg.block_of(b.0)) {
        let mut rest = in_block.iter().peekable();
        values.visit(cfg.block_of(in_block[0].0), |id, state, terms| {
            let Some(&(_, base, beyond)) = rest.next_if(|suspect| suspect.0 == id) else { return };
            let holds =
                |(word, entry): (usize, usize)| terms[state[word]] == Term::Entry(entry as u8);
            if base.indices().zip(pointer.indices()).all(holds) {
                loads.push((id, beyond));
            }
        });
    }
    let mut loads = loads.into_iter().take(uses::MAX_QUESTIONS);
    let (load, beyond) = loads.find(|&(load, beyond)| uses::has_effect(function, load, beyond))?;
    let violation = Violation::new(KERNARG_OUT_OF_BOUNDS, Severity::Warning, load, Remedy::Manual);
    Some(violation.through(beyond).remarking(format!("the arguments have {size} bytes")))
}

/// For a scalar load at a constant offset: its base, and the registers that it fills from wholly
/// past `size` bytes.
fn load_past(function: &Function, inst: &Inst, size: u32) -> Option<(Registers, Registers)> {
    if !inst.class.contains(Class::SMEM | Class::LOAD) || inst.is(Class::SCALAR_BUFFER) {
        return None;
    }
    let result = function.writes(inst).next()?.registers;
    let offset = u32::try_from(inst.instruction.memory_offset()?).ok()?;
    let inside = u16::try_from(size.saturating_sub(offset).div_ceil(4)).ok()?;
    if inside >= result.count() || function.registers(inst, Role::Offset).is_some() {
        return None;
    }
    let beyond = Registers::new(result.first() + inside, result.count() - inside);
    Some((function.registers(inst, Role::Base)?, beyond))
}
