//! Whether VCCZ agrees with VCC, up to gfx9.

use wavemend_decoder::{Class, Counter, Family, Operation, Registers, Wait};

use super::in_flight::{InFlight, StaleVccz};
use super::queues::{Queue, Queues};
use crate::lift::Function;
use crate::rules::registry::{VCCZ_PARTIAL_WRITE, VCCZ_SMEM};
use crate::rules::{Fault, Query, Remedy, Severity};

pub(super) const BRANCHES: [Operation; 2] = [Operation::BranchVccz, Operation::BranchVccnz];

fn loads_spoil_it(queues: Queues) -> bool {
    queues.family <= Family::Gfx7
}

/// Step `index` may write VCC.
pub(super) fn write(state: &mut InFlight, function: &Function, index: usize, queues: Queues) {
    let mut writes = function.writes(&function.steps[index]);
    match writes.find_map(|it| it.registers.intersection(Registers::VCC)) {
        Some(half) if half != Registers::VCC => {
            state.stale_vccz = Some(StaleVccz::PartialWrite(index as u32));
        }
        Some(_) if !(loads_spoil_it(queues) && state.has(Queue::Scalar)) => state.stale_vccz = None,
        _ => {}
    }
}

#[inline]
pub(super) fn advance(
    state: &mut InFlight,
    function: &Function,
    index: usize,
    queues: Queues,
    query: &Query<'_>,
) -> Option<Fault> {
    let step = &function.steps[index];
    let loads_spoil_it = loads_spoil_it(queues);
    if step.touches.may_write(Registers::VCC) {
        write(state, function, index, queues);
    }
    if loads_spoil_it && step.is(Class::SMEM) && !step.counters.is_empty() {
        state.stale_vccz = Some(StaleVccz::ScalarLoad(index as u32));
    }
    if !BRANCHES.contains(&step.operation) {
        return None;
    }

    let (rule, producer) = match state.stale_vccz? {
        StaleVccz::ScalarLoad(producer) => (VCCZ_SMEM, producer),
        StaleVccz::PartialWrite(producer) => (VCCZ_PARTIAL_WRITE, producer),
    };
    if !query.wants(rule, Severity::Error) {
        return None;
    }
    let is_loading = loads_spoil_it && state.has(Queue::Scalar);
    let wait = if is_loading { Wait::NONE.with(Counter::Lgkm, 0) } else { Wait::NONE };
    let remedy = Remedy::Insert(wait, vec![function.isa.rewrite_vcc()]);
    let fault = Fault::new(rule, Severity::Error, index, remedy);
    let fault = fault.after(producer as usize).through(Registers::VCC);
    if !(query.stays)(&fault) {
        state.stale_vccz = None;
        state.assume(&wait, queues);
    }
    Some(fault)
}
