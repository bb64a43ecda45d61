//! The state of the dataflow: what may be in flight at one point.
//!
//! An entry says that on some path an operation has yet to write or read some registers, and that
//! at least `later` events of its kind were issued after it. A join keeps every entry, with the
//! smaller counts. Entries are keyed by registers and not by instruction, so their number does not
//! grow with the function.

use std::cmp::Reverse;

use wavemend_decoder::{Counter, Counters, Half, Property, Registers, Wait};

use super::events::{WaitEvent, WaitEvents};
use crate::analysis::dataflow::Lattice;
use crate::ir::{InstId, RegFilter};

pub(crate) const NO_REGISTERS: Registers = Registers::new(0, 0);

/// What a pending operation has yet to finish. The first five variants name no register: they stand
/// for the latest operation of some kind, for the rules that need a counter at zero.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) enum Dependency {
    /// The latest operation of its wait event.
    Latest,
    /// The latest load that could be part of an acquire.
    CoherentLoad,
    /// The latest operation that does more than load registers, where a barrier needs it done.
    SideEffect,
    /// The latest cache write-back.
    Writeback,
    /// The latest store to scratch.
    ScratchStore,
    /// The latest flat store, or what a callee stored.
    PossibleScratchStore,
    /// Registers that it has yet to write.
    Destination,
    /// SCC, which a signal to this barrier has yet to write.
    IsFirst(Option<u16>),
    /// Registers that it has yet to read.
    Source,
    /// The memory that this instruction accesses.
    Memory(InstId),
    /// The memory that any instruction accesses in the stretch of code that starts at this one.
    MemoryOfStretch(InstId),
}

/// Vector loads of one type write their registers in order, up to gfx11.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum LoadType {
    Plain,
    Flat,
    Sampler,
    /// A sample that may be executed as a plain load, and so is not ordered with anything.
    PointSample,
    Bvh,
}

/// Why an operation that no wait is sure to have retired may have finished anyway.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub(crate) enum Uncertainty {
    /// It has finished, unless a flat access goes to LDS, or to both memories.
    Flat,
    /// The same, for a flat access whose address is made from the LDS aperture.
    Aperture,
    /// It has finished, unless VSKIP skipped a later operation.
    Skipped,
    /// Newer compilers assume that it has finished.
    Unenforced,
    /// It has finished, if issue stalls when a counter is full. No compiler relies on that.
    FullCounter,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct PendingKey {
    pub registers: Registers,
    pub half: Half,
    pub dependency: Dependency,
    pub event: WaitEvent,
    pub load_type: LoadType,
    pub uncertainty: Option<Uncertainty>,
    /// The wait event of another operation whose completion implies this one's. For the sources of
    /// a memory access that is the access itself, and for a VALU's operand it is a VALU that
    /// depends on it.
    pub owner: Option<WaitEvent>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Pending {
    pub key: PendingKey,
    /// These two follow from its event.
    pub counter: Counter,
    pub order: Option<WaitEvent>,
    /// How many events of its kind were issued after it.
    pub later: u8,
    /// Like `later`, but without the events that may finish out of order.
    pub sure_later: u8,
    /// Why `sure_later` is less than `later`.
    pub gap: Uncertainty,
    pub owner_later: u8,
    /// The rank of the most severe finding whose repair would already retire it.
    pub reported: Option<u8>,
    pub producer: InstId,
}

impl Pending {
    pub(crate) fn new(key: PendingKey, producer: InstId, events: WaitEvents) -> Self {
        Self {
            key,
            counter: events.counter(key.event),
            order: events.order(key.event),
            later: 0,
            sure_later: 0,
            gap: Uncertainty::Flat,
            owner_later: 0,
            reported: None,
            producer,
        }
    }

    #[inline]
    pub(crate) fn is_retired_by(&self, wait: &Wait, events: WaitEvents) -> bool {
        let covers = |counter, later| wait.limit(counter).is_some_and(|n| n <= later);
        covers(self.counter, self.sure_later)
            || self.key.owner.is_some_and(|it| covers(events.counter(it), self.owner_later))
    }

    fn join(&mut self, other: &Self) -> bool {
        // Of two equally recent producers, the one further down is usually nearer to the consumer.
        let blame = |entry: &Self| (entry.reported, entry.sure_later, Reverse(entry.producer));
        if blame(other) < blame(self) {
            self.producer = other.producer;
        }
        let counts = |it: &Self| (it.later, it.sure_later, it.gap, it.owner_later, it.reported);
        let before = counts(self);
        self.later = self.later.min(other.later);
        self.sure_later = self.sure_later.min(other.sure_later);
        self.gap = self.gap.max(other.gap);
        self.owner_later = self.owner_later.min(other.owner_later);
        self.reported = self.reported.min(other.reported);
        counts(self) != before
    }
}

/// Why VCCZ may disagree with VCC, and the instruction that is to blame.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum StaleVccz {
    ScalarLoad(InstId),
    PartialWrite(InstId),
}

#[derive(Default, Debug)]
pub(crate) struct PendingSet {
    pub entries: Vec<Pending>,
    /// Counters on which the caller may have left operations in flight.
    pub inherited: Counters,
    pub stale_vccz: Option<StaleVccz>,
}

impl Clone for PendingSet {
    fn clone(&self) -> Self {
        Self { entries: self.entries.clone(), ..*self }
    }

    fn clone_from(&mut self, source: &Self) {
        self.entries.clone_from(&source.entries);
        (self.inherited, self.stale_vccz) = (source.inherited, source.stale_vccz);
    }
}

impl PendingSet {
    pub(crate) fn add(&mut self, entry: Pending) {
        match self.entries.iter_mut().find(|known| known.key == entry.key) {
            Some(known) => *known = entry,
            None => self.entries.push(entry),
        }
    }

    /// Adds `entry`, which may share its key with one that came by another path.
    pub(crate) fn merge(&mut self, entry: Pending) {
        match self.entries.iter_mut().find(|known| known.key == entry.key) {
            Some(known) => _ = known.join(&entry),
            None => self.entries.push(entry),
        }
    }

    pub(crate) fn filter(&self) -> RegFilter {
        self.entries.iter().map(|entry| entry.key.registers).collect()
    }

    pub(crate) fn has(&self, event: WaitEvent) -> bool {
        self.entries.iter().any(|entry| entry.key.event == event)
    }

    /// Counts one more `event` after every pending one of its kind. `uncertainty` says why it may
    /// finish out of order.
    pub(crate) fn count(
        &mut self,
        event: WaitEvent,
        uncertainty: Option<Uncertainty>,
        events: WaitEvents,
    ) {
        let Some(order) = events.order(event) else { return };
        let counter = events.counter(event);
        let capacity = events.capacity(counter);
        let mut is_full = false;
        for entry in self
            .entries
            .iter_mut()
            .filter(|it| it.key.uncertainty != Some(Uncertainty::FullCounter))
        {
            if entry.order == Some(order) {
                entry.later = capacity.min(entry.later + 1);
                match uncertainty {
                    None => entry.sure_later = capacity.min(entry.sure_later + 1),
                    Some(uncertainty) => entry.gap = entry.gap.max(uncertainty),
                }
                is_full |= entry.later == capacity;
            } else if entry.key.owner == Some(order) {
                entry.owner_later = capacity.min(entry.owner_later + 1);
            }
        }
        if is_full {
            self.stall(counter, events);
        }
    }

    /// Issue stalls until `counter` has room. The results of loads stay pending, marked uncertain.
    fn stall(&mut self, counter: Counter, events: WaitEvents) {
        let capacity = events.capacity(counter);
        let wait = Wait::NONE.with(counter, capacity);
        let is_pushed_out = |entry: &&Pending| {
            entry.key.dependency == Dependency::Destination
                && counter != Counter::VaVdst
                && entry.is_retired_by(&wait, events)
        };
        let pushed_out: Vec<Pending> = self.entries.iter().filter(is_pushed_out).copied().collect();
        self.wait(&wait, events);
        for mut entry in pushed_out {
            entry.key.uncertainty = Some(Uncertainty::FullCounter);
            // Make it a plain load, so that the counts of later operations stay trusted.
            if entry.key.load_type == LoadType::Flat {
                entry.key.load_type = LoadType::Plain;
            }
            // Any wait on the counter retires it, and another stall does not.
            (entry.later, entry.sure_later) = (capacity - 1, capacity - 1);
            self.merge(entry);
        }
    }

    pub(crate) fn wait(&mut self, wait: &Wait, events: WaitEvents) {
        self.inherited = without_drained(self.inherited, wait);
        // On gfx7 and gfx8 the LDS half is uncertain from the start, and the other half never.
        let has_flat = events.may_have_flat
            && events.has(Property::GlobalInstructions)
            && self.entries.iter().any(|entry| entry.key.load_type == LoadType::Flat);
        if has_flat && !events.has(Property::FlatCountsInOrder) {
            self.distrust_counts_beside_flat(wait, events);
        }
        let mut has_new_uncertainty = false;
        if has_flat {
            for position in 0..self.entries.len() {
                let entry = self.entries[position];
                let limit = wait.limit(entry.counter);
                let may_be_done = limit.is_some_and(|limit| limit <= entry.later);
                if entry.key.load_type == LoadType::Flat && may_be_done {
                    has_new_uncertainty |= self.mark_other_half_uncertain(entry.key);
                }
            }
        }
        self.entries.retain_mut(|entry| {
            if entry.later > entry.sure_later && entry.key.uncertainty.is_none() {
                let limit = wait.limit(entry.counter);
                if limit.is_some_and(|limit| limit <= entry.later) {
                    entry.key.uncertainty = Some(entry.gap);
                    has_new_uncertainty = true;
                }
            }
            !entry.is_retired_by(wait, events)
        });
        if has_new_uncertainty {
            self.merge_equal_keys();
        }
    }

    /// Continues as if a repair had inserted `wait` here. Unlike the code's own waits, that says
    /// nothing about where a flat access goes, so it makes no entry uncertain.
    pub(crate) fn assume(&mut self, wait: &Wait, events: WaitEvents) {
        self.inherited = without_drained(self.inherited, wait);
        self.mark_reported(wait, u8::MAX, events);
        // While one half of a flat access is pending, the code's own wait for the other half still
        // counts.
        let is_flat = |entry: &Pending| entry.key.load_type == LoadType::Flat;
        let keeps_flats = events.has(Property::GlobalInstructions)
            && self.entries.iter().any(|it| is_flat(it) && !it.is_retired_by(wait, events));
        self.entries.retain(|it| keeps_flats && is_flat(it) || !it.is_retired_by(wait, events));
    }

    /// On gfx9, LLVM trusts only a wait for 0 while a flat access is in flight.
    fn distrust_counts_beside_flat(&mut self, wait: &Wait, events: WaitEvents) {
        for entry in &mut self.entries {
            let counter = entry.counter;
            let is_counted = |limit: u8| limit <= entry.later && limit < events.capacity(counter);
            if counter != Counter::Exp && wait.limit(counter).is_some_and(is_counted) {
                entry.sure_later = 0;
            }
        }
    }

    fn mark_other_half_uncertain(&mut self, retired: PendingKey) -> bool {
        let is_lds_half = |key: PendingKey| key.event == WaitEvent::FlatLds;
        let mut has_changed = false;
        for Pending { key, .. } in &mut self.entries {
            if (key.registers, key.dependency, key.load_type, key.uncertainty)
                == (retired.registers, retired.dependency, LoadType::Flat, None)
                && is_lds_half(*key) != is_lds_half(retired)
                && retired.uncertainty.is_none()
            {
                key.uncertainty = Some(Uncertainty::Flat);
                has_changed = true;
            }
        }
        has_changed
    }

    /// Marks every operation on `counter` as possibly done.
    pub(crate) fn mark_uncertain(&mut self, counter: Counter, uncertainty: Uncertainty) {
        for entry in &mut self.entries {
            if entry.counter == counter {
                entry.key.uncertainty = Some(uncertainty);
            }
        }
        self.merge_equal_keys();
    }

    fn merge_equal_keys(&mut self) {
        for position in (1..self.entries.len()).rev() {
            let entry = self.entries[position];
            if entry.key.uncertainty.is_none() {
                continue;
            }
            if let Some(first) = self.entries[..position].iter_mut().find(|it| it.key == entry.key)
            {
                first.join(&entry);
                self.entries.remove(position);
            }
        }
    }

    /// After an error the analysis continues as if the wait were there, so that one missing wait
    /// gives one finding. A warning or note may stay unrepaired, so it hides only findings that are
    /// no more severe.
    pub(crate) fn mark_reported(&mut self, wait: &Wait, rank: u8, events: WaitEvents) {
        for entry in self.entries.iter_mut().filter(|entry| entry.is_retired_by(wait, events)) {
            entry.reported = entry.reported.max(Some(rank));
        }
    }

    /// The wait that retires `entry` by the strictest reading, which trusts no count where two
    /// kinds of operation share a counter.
    pub(crate) fn wait_for(&self, entry: &Pending, events: WaitEvents) -> Wait {
        let counter = entry.counter;
        let order = entry.order;
        let has_unordered_flat = |other: &Pending| {
            other.key.load_type == LoadType::Flat
                && !events.has(Property::FlatCountsInOrder)
                && matches!(counter, Counter::Vm | Counter::Lgkm)
        };
        let is_mixed = self.entries.iter().any(|other| {
            has_unordered_flat(other) || other.counter == counter && other.order != order
        });
        let limit = if is_mixed { 0 } else { entry.sure_later.min(events.capacity(counter) - 1) };
        let wait = Wait::NONE.with(counter, limit);
        let needs_lds_half = has_unordered_flat(entry) && self.has(WaitEvent::FlatLds);
        if needs_lds_half { wait.with(Counter::Lgkm, 0) } else { wait }
    }
}

fn without_drained(counters: Counters, wait: &Wait) -> Counters {
    let left = counters.iter().filter(|&counter| wait.limit(counter) != Some(0));
    left.collect()
}

impl Lattice for PendingSet {
    fn join(&mut self, other: &Self) -> bool {
        let before = (self.inherited, self.stale_vccz);
        self.inherited = other.inherited.iter().fold(self.inherited, Counters::with);
        self.stale_vccz = self.stale_vccz.or(other.stale_vccz);
        let mut has_changed = before != (self.inherited, self.stale_vccz);

        // Both lists are mostly in the order of issue, so each search starts at the last match.
        let mut next = 0;
        for entry in &other.entries {
            let mut positions = (next..self.entries.len()).chain(0..next);
            match positions.find(|&position| self.entries[position].key == entry.key) {
                Some(position) => {
                    has_changed |= self.entries[position].join(entry);
                    next = position + 1;
                }
                None => {
                    self.entries.push(*entry);
                    has_changed = true;
                }
            }
        }
        has_changed
    }
}
