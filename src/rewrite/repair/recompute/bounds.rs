//! An upper bound for each counter, and whether it may count something that must be waited for.

use wavemend_decoder::{Class, Counter, Counters, Field, Operation, Processor, Property, Wait};

use crate::analysis::dataflow;
use crate::analysis::dataflow::Lattice;
use crate::ir::{Exit, Function, Inst, InstId};
use crate::rules::counters::ACROSS_CALLS;

/// No wait has a higher limit.
const UNBOUNDED: u8 = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Bounds {
    most: [u8; Counter::ALL.len()],
    /// Counters that may hold a store, an atomic, a copy to LDS or an access with a cache policy.
    pub sensitive: Counters,
}

impl Bounds {
    /// The limits of `wait` that are already satisfied.
    pub(super) fn satisfied_part(&self, wait: Wait) -> Wait {
        let satisfied =
            wait.limits().filter(|&(counter, limit)| self.most[counter as usize] <= limit);
        satisfied.fold(Wait::NONE, |part, (counter, limit)| part.with(counter, limit))
    }

    /// Nothing is known except that the counters in `drained` are 0.
    fn unknown_but(drained: Counters) -> Self {
        let unknown = Counter::ALL.into_iter().filter(|&counter| !drained.contains(counter));
        Self {
            most: Counter::ALL.map(|counter| if drained.contains(counter) { 0 } else { UNBOUNDED }),
            sensitive: unknown.collect(),
        }
    }

    fn advance(&mut self, inst: &Inst, processor: Processor) {
        for (counter, limit) in inst.wait.unwrap_or_default().limits() {
            self.most[counter as usize] = self.most[counter as usize].min(limit);
            if limit == 0 {
                self.sensitive = self.sensitive.iter().filter(|&it| it != counter).collect();
            }
        }
        for counter in raised(inst, processor).iter() {
            // A scalar load of more than a dword counts twice.
            let most = &mut self.most[counter as usize];
            *most = UNBOUNDED.min(*most + if inst.is(Class::SMEM) { 2 } else { 1 });
            if counter != Counter::X && is_sensitive(inst) {
                self.sensitive = self.sensitive.with(counter);
            }
        }
    }
}

/// If it is not documented whether an instruction raises a counter, assume that it does.
fn raised(inst: &Inst, processor: Processor) -> Counters {
    let mut counters = inst.counters;
    if inst.is(Class::INVALIDATE | Class::WRITEBACK)
        && !processor.has(Property::CountedCacheControl)
    {
        counters = counters.with(Counter::Vm).with(Counter::Store);
    }
    if inst.is(Class::SMEM) {
        let is_split = processor.has(Property::ExtendedWaitCounts);
        counters = counters.with(if is_split { Counter::Km } else { Counter::Lgkm });
    }
    if inst.is(Class::SMEM | Class::VMEM) { counters.with(Counter::X) } else { counters }
}

fn is_sensitive(inst: &Inst) -> bool {
    const POLICIES: [Field; 6] =
        [Field::Glc, Field::Slc, Field::Dlc, Field::Scc, Field::Scope, Field::TemporalHint];
    let is_plain_load = inst.is(Class::LOAD | Class::LANE_PERMUTE | Class::SAMPLER)
        && !inst.is(Class::STORE
            | Class::LDS_DMA
            | Class::ASYNC
            | Class::TENSOR
            | Class::GDS
            | Class::TIMER);
    !is_plain_load
        || POLICIES.iter().any(|&field| inst.instruction.field(field).is_some_and(|bits| bits != 0))
}

impl Lattice for Bounds {
    fn join(&mut self, other: &Self) -> bool {
        let joined = Self {
            most: std::array::from_fn(|counter| self.most[counter].max(other.most[counter])),
            sensitive: other.sensitive.iter().fold(self.sensitive, Counters::with),
        };
        std::mem::replace(self, joined) != joined
    }
}

/// The bounds just before each wait that can run, by instruction.
pub(super) fn at_waits(
    function: &Function,
    is_trusted: &impl Fn(Option<u64>) -> bool,
) -> Vec<(InstId, Bounds)> {
    let processor = function.isa.processor();
    let unknown = Bounds::unknown_but(Counters::EMPTY);
    let entry = if function.descriptor().is_some() { Bounds::default() } else { unknown };
    dataflow::collect(&function.cfg, &entry, |block, bounds, found| {
        for index in function.cfg[block].insts {
            let inst = &function[index];
            if inst.is(Class::WAIT) {
                found.push((index, *bounds));
            }
            bounds.advance(inst, processor);
            // A trap handler may leave anything behind.
            if inst.operation == Operation::Trap {
                *bounds = unknown;
            }
        }
        if let Exit::Call(callee) = function.cfg[block].exit {
            *bounds = if is_trusted(callee) { Bounds::unknown_but(ACROSS_CALLS) } else { unknown };
        }
    })
}
