//! Which rule an instruction breaks by using a register that an operation in flight holds.

use wavemend_decoder::{Access, Class, Counter, Family, Half, Operation, Registers, Role};

use super::in_flight::{Doubt, Entry, Hold, LoadType};
use super::queues::{Queue, Queues};
use crate::lift::Step;
use crate::rules::Severity::{self, Error, Note, Warning};
use crate::rules::{Rule, registry::*};

/// Where a sample may be carried out as a plain load, and so overtake another sample.
const POINT_SAMPLE_ACCELERATION: [&str; 3] = ["gfx1150", "gfx1151", "gfx1152"];
const POINT_SAMPLES: [&str; 3] = ["image_sample", "image_sample_l", "image_sample_lz"];

/// By a part of its name, the half of its data that a store reads from gfx11. The first match.
const NARROW_STORES: [(&str, Half); 3] =
    [("_d16_hi", Half::High), ("_store_b16", Half::Low), ("_store_b8", Half::Low)];

pub(super) type Verdict = Option<(&'static Rule, Severity)>;

pub(super) fn load_type(step: &Step, queues: Queues) -> LoadType {
    if step.is(Class::FLAT) {
        LoadType::Flat
    } else if step.is(Class::SAMPLER) {
        let mut members = queues.processor.members();
        let may_turn_plain = POINT_SAMPLES.contains(&step.instruction.mnemonic())
            && members.any(|member| POINT_SAMPLE_ACCELERATION.contains(&member.name()));
        if may_turn_plain { LoadType::PointSample } else { LoadType::Sampler }
    } else if step.is(Class::BVH) {
        LoadType::Bvh
    } else {
        LoadType::Plain
    }
}

/// Whether `access` uses only the half of a VGPR that `entry` does not hold. Before gfx11 every
/// compiler takes a store to read the whole register.
fn is_other_half(entry: &Entry, step: &Step, access: &Access, family: Family) -> bool {
    if entry.key.half == Half::Whole {
        return false;
    }
    let is_stored = access.role == Role::Data && family >= Family::Gfx110;
    let stored = NARROW_STORES
        .iter()
        .find(|(name, _)| is_stored && step.instruction.mnemonic().contains(name));
    let half = stored.map_or(access.half, |&(_, half)| half);
    half != Half::Whole && half != entry.key.half
}

/// `access` overlaps the registers of `entry`.
pub(super) fn judge(entry: &Entry, step: &Step, access: &Access, queues: Queues) -> Verdict {
    let (rule, severity) = match (queues.counter(entry.key.queue), entry.key.hold) {
        (Counter::VaVdst, _) => against_valu(entry, step, access, queues),
        (_, Hold::Result | Hold::IsFirst(_)) => against_result(entry, step, access, queues),
        (_, Hold::Source) if access.is_write => against_source(entry, step),
        _ => None,
    }?;
    Some(in_doubt(rule, severity, entry, queues))
}

/// Lowers a verdict where the operation may be done after all.
pub(super) fn in_doubt(
    rule: &'static Rule,
    severity: Severity,
    entry: &Entry,
    queues: Queues,
) -> (&'static Rule, Severity) {
    let is_flat = matches!(entry.key.doubt, Some(Doubt::Flat | Doubt::Aperture));
    let rule = if is_flat { FLAT_BOTH_COUNTERS } else { rule };
    (rule, severity.min(entry.severity(queues.family)))
}

fn against_result(entry: &Entry, step: &Step, access: &Access, queues: Queues) -> Verdict {
    if entry.key.registers == Registers::SCC {
        return Some((BARRIER_SCC, Error));
    }
    let is_other_half = is_other_half(entry, step, access, queues.family);
    if step.is(Class::VALU) && is_other_half {
        return Some((D16_PARTIAL_WRITE, Error));
    }
    if !access.is_write {
        // A load keeps part of its destination when it writes, not when it starts.
        let is_harmless = is_other_half || access.role == Role::Kept && !step.is(Class::VALU);
        return (!is_harmless).then_some((LOAD_RAW, Error));
    }

    let queue = entry.key.queue;
    let is_vector_load = matches!(queue, Queue::VectorLoad | Queue::Sample | Queue::Bvh);
    if is_vector_load && step.is(Class::VMEM) {
        if writes_in_order(entry.key.load_type, load_type(step, queues), queues) {
            return None;
        }
        // On gfx7 and gfx8 the second is nearly always global, and then in order too.
        let is_untyped = matches!(entry.key.load_type, LoadType::Plain | LoadType::Flat);
        if is_untyped && step.is(Class::FLAT) && queues.family < Family::Gfx9 {
            return Some((FLAT_BOTH_COUNTERS, Note));
        }
        // ACO exempts the two halves, and so does LLVM with true16.
        let is_routine = is_other_half && entry.key.load_type == load_type(step, queues);
        return Some((LOAD_WAW, if is_routine { Note } else { Error }));
    }
    if queue == Queue::Lds && step.is(Class::DS) && !step.is(Class::GDS) {
        // ACO trusts LDS results to land in order. Shipped code does so to pack two halves.
        let is_packing = access.half != Half::Whole && access.half != entry.key.half;
        return Some((LOAD_WAW, if is_packing { Note } else { Warning }));
    }
    Some((if is_other_half { D16_PARTIAL_WRITE } else { LOAD_WAW }, Error))
}

fn writes_in_order(first: LoadType, second: LoadType, queues: Queues) -> bool {
    use LoadType::*;
    match (first, second) {
        _ if queues.family >= Family::Gfx120 => false,
        // The LDS half of a flat load is an entry of its own.
        (Plain | Flat, Plain) | (Sampler, Sampler) | (Bvh, Bvh) => true,
        _ => false,
    }
}

fn against_source(entry: &Entry, step: &Step) -> Verdict {
    use Queue::*;
    match entry.key.queue {
        StoreSource => Some((STORE_DATA_LOCK, Error)),
        VectorTranslation | ScalarTranslation => {
            let is_call = matches!(step.operation, Operation::SwapPc | Operation::Call);
            (!is_call).then_some((XCNT_SOURCE_WAR, Error))
        }
        LdsSource | FlatSource | OtherSource => {
            step.mode.is_expert.then_some((EXPERT_SOURCE_WAR, Error))
        }
        _ => Some((EXPORT_SOURCE_LOCK, Error)),
    }
}

fn against_valu(entry: &Entry, step: &Step, access: &Access, queues: Queues) -> Verdict {
    match entry.key.hold {
        _ if step.is(Class::VALU) || !step.mode.is_expert => None,
        _ if !access.is_write && is_other_half(entry, step, access, queues.family) => None,
        Hold::Result => Some((EXPERT_VALU_RESULT, Error)),
        // LLVM began to wait for this after release 22.
        _ => access.is_write.then_some((EXPERT_VALU_RESULT, Warning)),
    }
}

/// An operand that M0 indexes may be its base register, and could be any after it.
pub(super) fn judge_relative(
    entry: &Entry,
    step: &Step,
    access: &Access,
    queues: Queues,
) -> Verdict {
    let file = [Registers::SCALARS, Registers::VGPRS]
        .into_iter()
        .find(|file| file.overlaps(access.registers))?;
    let first = access.registers.first();
    let reach = Registers::new(first, file.first() + file.count() - first);
    let (rule, severity) =
        reach.overlaps(entry.key.registers).then(|| judge(entry, step, access, queues))??;
    let most = if access.registers.overlaps(entry.key.registers) { Warning } else { Note };
    Some((rule, severity.min(most)))
}
