//! Whether VCCZ agrees with VCC, up to gfx9.

use wavemend_decoder::{Class, Counter, Operation, Property, Registers, Wait};

use crate::analysis::in_flight::{PendingSet, StaleVccz, WaitEvent, WaitEvents};
use crate::ir::{Function, InstId};
use crate::rules::registry::{VCCZ_PARTIAL_WRITE, VCCZ_SMEM};
use crate::rules::{Query, Remedy, Severity, Violation};

pub(super) const BRANCHES: [Operation; 2] = [Operation::BranchVccz, Operation::BranchVccnz];

fn loads_spoil_it(events: WaitEvents) -> bool {
    events.has(Property::ReadVcczBug)
}

/// Instruction `index` may write VCC.
pub(super) fn write(
    state: &mut PendingSet,
    function: &Function,
    index: InstId,
    events: WaitEvents,
) {
    let mut writes = function.writes(&function[index]);
    match writes.find_map(|it| it.registers.intersection(Registers::VCC)) {
        Some(half) if half != Registers::VCC => {
            state.stale_vccz = Some(StaleVccz::PartialWrite(index));
        }
        Some(_) if !(loads_spoil_it(events) && state.has(WaitEvent::Scalar)) => {
            state.stale_vccz = None
        }
        _ => {}
    }
}

#[inline]
pub(super) fn advance(
    state: &mut PendingSet,
    function: &Function,
    index: InstId,
    events: WaitEvents,
    query: &Query<'_>,
) -> Option<Violation> {
    let inst = &function[index];
    let loads_spoil_it = loads_spoil_it(events);
    if inst.groups.may_write(Registers::VCC) {
        write(state, function, index, events);
    }
    if loads_spoil_it && inst.is(Class::SMEM) && !inst.counters.is_empty() {
        state.stale_vccz = Some(StaleVccz::ScalarLoad(index));
    }
    if !BRANCHES.contains(&inst.operation) {
        return None;
    }

    let (rule, producer) = match state.stale_vccz? {
        StaleVccz::ScalarLoad(producer) => (VCCZ_SMEM, producer),
        StaleVccz::PartialWrite(producer) => (VCCZ_PARTIAL_WRITE, producer),
    };
    if !query.wants(rule, Severity::Error) {
        return None;
    }
    let is_loading = loads_spoil_it && state.has(WaitEvent::Scalar);
    let wait = if is_loading { Wait::NONE.with(Counter::Lgkm, 0) } else { Wait::NONE };
    let remedy = Remedy::Insert(wait, vec![function.isa.rewrite_vcc()]);
    let violation = Violation::new(rule, Severity::Error, index, remedy);
    let violation = violation.after(producer).through(Registers::VCC);
    if !(query.is_unrepaired)(&violation) {
        state.stale_vccz = None;
        state.assume(&wait, events);
    }
    Some(violation)
}
