//! Which rule an instruction breaks by using a register that an operation in flight holds.

use wavemend_decoder::{
    Access, Class, Counter, Half, Operation, Processor, Property, Registers, Role,
};

use crate::analysis::in_flight::{
    Dependency, LoadType, Pending, Uncertainty, WaitEvent, WaitEvents, load_type,
};
use crate::ir::Inst;
use crate::rules::Severity::{Error, Note, Warning};
use crate::rules::registry::*;
use crate::rules::{Rule, Severity};

/// By a part of its name, the half of its data that a store reads from gfx11. The first match.
const NARROW_STORES: [(&str, Half); 3] =
    [("_d16_hi", Half::High), ("_store_b16", Half::Low), ("_store_b8", Half::Low)];

pub(super) type Verdict = Option<(&'static Rule, Severity)>;

/// The highest severity of a violation against `entry`.
pub(super) fn max_severity(entry: &Pending, processor: Processor) -> Severity {
    match entry.key.uncertainty {
        None => Error,
        // Without `global_*` instructions, nearly every flat access is to global memory.
        Some(Uncertainty::Flat) if !processor.has(Property::GlobalInstructions) => Note,
        Some(Uncertainty::Flat | Uncertainty::Aperture | Uncertainty::Skipped) => Warning,
        Some(Uncertainty::Unenforced | Uncertainty::FullCounter) => Note,
    }
}

/// Whether `access` uses only the half of a VGPR that `entry` does not hold. Before gfx11 every
/// compiler takes a store to read the whole register.
fn is_other_half(entry: &Pending, inst: &Inst, access: &Access, processor: Processor) -> bool {
    if entry.key.half == Half::Whole {
        return false;
    }
    let is_stored = access.role == Role::Data && processor.has(Property::True16);
    let stored = NARROW_STORES
        .iter()
        .find(|(name, _)| is_stored && inst.instruction.mnemonic().contains(name));
    let half = stored.map_or(access.half, |&(_, half)| half);
    half != Half::Whole && half != entry.key.half
}

/// `access` overlaps the registers of `entry`.
pub(super) fn judge(entry: &Pending, inst: &Inst, access: &Access, events: WaitEvents) -> Verdict {
    let (rule, severity) = match (entry.counter, entry.key.dependency) {
        (Counter::VaVdst, _) => against_valu(entry, inst, access, events),
        (_, Dependency::Destination | Dependency::IsFirst(_)) => {
            against_result(entry, inst, access, events)
        }
        (_, Dependency::Source) if access.is_write => against_source(entry, inst),
        _ => None,
    }?;
    Some(if_uncertain(rule, severity, entry, events))
}

/// Lowers a verdict where the operation may be done after all.
pub(super) fn if_uncertain(
    rule: &'static Rule,
    severity: Severity,
    entry: &Pending,
    events: WaitEvents,
) -> (&'static Rule, Severity) {
    let is_flat = matches!(entry.key.uncertainty, Some(Uncertainty::Flat | Uncertainty::Aperture));
    let rule = if is_flat { FLAT_BOTH_COUNTERS } else { rule };
    (rule, severity.min(max_severity(entry, events.processor)))
}

fn against_result(entry: &Pending, inst: &Inst, access: &Access, events: WaitEvents) -> Verdict {
    if entry.key.registers == Registers::SCC {
        return Some((BARRIER_SCC, Error));
    }
    let is_other_half = is_other_half(entry, inst, access, events.processor);
    if inst.is(Class::VALU) && is_other_half {
        return Some((D16_PARTIAL_WRITE, Error));
    }
    if !access.is_write {
        // A load keeps part of its destination when it writes, not when it starts.
        let is_harmless = is_other_half || access.role == Role::Kept && !inst.is(Class::VALU);
        return (!is_harmless).then_some((LOAD_RAW, Error));
    }

    let event = entry.key.event;
    let is_vector_load =
        matches!(event, WaitEvent::VectorLoad | WaitEvent::Sample | WaitEvent::Bvh);
    if is_vector_load && inst.is(Class::VMEM) {
        if writes_in_order(entry.key.load_type, load_type(inst, events), events) {
            return None;
        }
        // On gfx7 and gfx8 the second is nearly always global, and then in order too.
        let is_untyped = matches!(entry.key.load_type, LoadType::Plain | LoadType::Flat);
        if is_untyped && inst.is(Class::FLAT) && !events.has(Property::GlobalInstructions) {
            return Some((FLAT_BOTH_COUNTERS, Note));
        }
        // ACO exempts the two halves, and so does LLVM with true16.
        let is_routine = is_other_half && entry.key.load_type == load_type(inst, events);
        return Some((LOAD_WAW, if is_routine { Note } else { Error }));
    }
    if event == WaitEvent::Lds && inst.is(Class::DS) && !inst.is(Class::GDS) {
        // ACO trusts LDS results to land in order. Shipped code does so to pack two halves.
        let is_packing = access.half != Half::Whole && access.half != entry.key.half;
        return Some((LOAD_WAW, if is_packing { Note } else { Warning }));
    }
    Some((if is_other_half { D16_PARTIAL_WRITE } else { LOAD_WAW }, Error))
}

fn writes_in_order(first: LoadType, second: LoadType, events: WaitEvents) -> bool {
    use LoadType::*;
    match (first, second) {
        _ if !events.has(Property::VmemWritesVgprsInOrder) => false,
        // The LDS half of a flat load is an entry of its own.
        (Plain | Flat, Plain) | (Sampler, Sampler) | (Bvh, Bvh) => true,
        _ => false,
    }
}

fn against_source(entry: &Pending, inst: &Inst) -> Verdict {
    use WaitEvent::*;
    match entry.key.event {
        StoreSource => Some((STORE_DATA_LOCK, Error)),
        VectorTranslation | ScalarTranslation => {
            let is_call = matches!(inst.operation, Operation::SwapPc | Operation::Call);
            (!is_call).then_some((XCNT_SOURCE_WAR, Error))
        }
        LdsSource | FlatSource | OtherSource => {
            inst.mode.is_expert.then_some((EXPERT_SOURCE_WAR, Error))
        }
        _ => Some((EXPORT_SOURCE_LOCK, Error)),
    }
}

fn against_valu(entry: &Pending, inst: &Inst, access: &Access, events: WaitEvents) -> Verdict {
    match entry.key.dependency {
        _ if inst.is(Class::VALU) || !inst.mode.is_expert => None,
        _ if !access.is_write && is_other_half(entry, inst, access, events.processor) => None,
        Dependency::Destination => Some((EXPERT_VALU_RESULT, Error)),
        // LLVM began to wait for this after release 22.
        _ => access.is_write.then_some((EXPERT_VALU_RESULT, Warning)),
    }
}

/// An operand that M0 indexes may be its base register, and could be any after it.
pub(super) fn judge_relative(
    entry: &Pending,
    inst: &Inst,
    access: &Access,
    events: WaitEvents,
) -> Verdict {
    let file = [Registers::SCALARS, Registers::VGPRS]
        .into_iter()
        .find(|file| file.overlaps(access.registers))?;
    let first = access.registers.first();
    let reach = Registers::new(first, file.first() + file.count() - first);
    let (rule, severity) =
        reach.overlaps(entry.key.registers).then(|| judge(entry, inst, access, events))??;
    let most = if access.registers.overlaps(entry.key.registers) { Warning } else { Note };
    Some((rule, severity.min(most)))
}
