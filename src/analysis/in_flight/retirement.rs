//! Follows one operation along one path, where the dataflow follows all of them along every path.

use wavemend_decoder::{Access, Property, Registers};

use super::events::{WaitEvent, WaitEvents};
use super::issue;
use super::state::{Dependency, PendingKey, Uncertainty};
use crate::ir::{Function, Inst, InstId, RegFilter};

/// What it takes to retire an operation: enough to retrace a path that fails to.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) struct Retirement {
    pub event: WaitEvent,
    dependency: Dependency,
    registers: Registers,
    uncertainty: Option<Uncertainty>,
}

impl Retirement {
    pub(crate) fn of(key: &PendingKey) -> Self {
        let PendingKey { event, dependency, registers, uncertainty, .. } = *key;
        Self { event, dependency, registers, uncertainty }
    }

    /// Updates `later`, the number of in-order operations issued after this one, across `inst`.
    /// `None` if `inst` retires the operation.
    pub(crate) fn advance(self, events: WaitEvents, later: u8, inst: &Inst) -> Option<u8> {
        let counter = events.counter(self.event);
        if inst.wait.and_then(|wait| wait.limit(counter)).is_some_and(|limit| limit <= later) {
            return None;
        }
        let order = events.order(self.event);
        let follows = order.is_some()
            && events
                .joined_by(inst)
                .any(|it| events.order(it) == order && events.keeps_its_place(inst, it));
        let (later, most) = (later + u8::from(follows), events.capacity(counter) - 1);
        let is_past_capacity = self.uncertainty == Some(Uncertainty::FullCounter);
        (later <= most || is_past_capacity).then_some(later.min(most))
    }

    /// Whether a wait for a count above 0 can prove that the operation is done. On gfx9 the rules
    /// distrust counts while a flat access is in flight, which one path does not show.
    pub(crate) fn trusts_counts(self, events: WaitEvents) -> bool {
        let may_be_beside_flat = events.has(Property::GlobalInstructions)
            && !events.has(Property::FlatCountsInOrder)
            && events.may_have_flat;
        !may_be_beside_flat && matches!(self.uncertainty, None | Some(Uncertainty::FullCounter))
    }

    /// Those of `candidates` that may have issued the operation, or `None` if that is unknown.
    /// The dataflow does not tell apart the operations of one kind on the same registers.
    pub(crate) fn producers(
        self,
        function: &Function,
        events: WaitEvents,
        candidates: &[InstId],
    ) -> Option<Vec<InstId>> {
        let issuing = |is_like: &dyn Fn(&Inst) -> bool| {
            let issues = |inst| is_like(inst) && events.joined_by(inst).any(|it| it == self.event);
            Some(candidates.iter().copied().filter(|&it| issues(&function[it])).collect())
        };
        // In expert mode an entry may have only some of an operand's registers left.
        let holds = |inst: &Inst, access: &Access| {
            access.registers.intersection(self.registers) == Some(self.registers)
                && issue::dependency(self.event, inst, access) == Some(self.dependency)
        };
        let filter = RegFilter::from_iter([self.registers]);
        match self.dependency {
            Dependency::Destination | Dependency::IsFirst(_) | Dependency::Source => {
                issuing(&|inst| {
                    inst.filter.meets(filter)
                        && function.accesses(inst).iter().any(|access| holds(inst, access))
                })
            }
            Dependency::Latest => issuing(&|inst| issue::stands_for_its_event(self.event, inst)),
            Dependency::CoherentLoad | Dependency::Writeback | Dependency::ScratchStore => {
                issuing(&|inst| {
                    issue::awaited_kind(inst, events.processor) == Some(self.dependency)
                })
            }
            Dependency::SideEffect => {
                issuing(&|inst| issue::side_effect(function, inst, events).is_some())
            }
            Dependency::Memory(producer) => Some(vec![producer]),
            Dependency::PossibleScratchStore | Dependency::MemoryOfStretch(_) => None,
        }
    }
}
