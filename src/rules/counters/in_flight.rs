//! The state of the counter dataflow: what may be in flight at one point.
//!
//! An entry says that along some path an operation still holds some registers, with at least
//! `later` operations behind it in its queue. A join keeps every entry, with the smaller counts.
//! Entries are told apart by what they hold, not by who issued them, so their number is bounded by
//! the registers and not by the function's size.

use std::cmp::Reverse;

use wavemend_decoder::{Counter, Counters, Family, Half, Registers, Wait};

use super::queues::{Queue, Queues};
use crate::lift::Footprint;
use crate::lift::dataflow::Lattice;
use crate::rules::Severity;

pub(super) const NO_REGISTERS: Registers = Registers::new(0, 0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hold {
    /// Nothing: it stands for the newest operation of its queue.
    Newest,
    /// Nothing: it stands for the newest load that an acquire could be made of.
    CoherentLoad,
    /// Nothing: it stands for the newest cache write-back.
    Writeback,
    /// Nothing: it stands for the newest store to scratch.
    ScratchStore,
    /// Nothing: it stands for the newest flat store, or for what a callee stored.
    PossibleScratchStore,
    /// Registers that it has yet to write.
    Result,
    /// SCC, which a signal to this barrier has yet to write.
    IsFirst(Option<u16>),
    /// Registers that it has yet to read.
    Source,
    /// The memory that this step accesses.
    Memory(u32),
    /// The memory that any step accesses in the stretch of code from this one on.
    MemoryOfStretch(u32),
}

/// Vector loads of one type write their registers in order, up to gfx11.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LoadType {
    Plain,
    Flat,
    Sampler,
    /// A sample that may be carried out as a plain load, and so keeps its order with nothing.
    PointSample,
    Bvh,
}

/// Why an operation may be done after all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    /// It is, unless a flat access goes to LDS, or to both memories.
    Flat,
    /// The same, for a flat access whose address is made from the LDS aperture.
    Aperture,
    /// It is, unless VSKIP skipped a later operation.
    Skipped,
    /// Newer compilers take it for done.
    Unenforced,
    /// It is, if issue stalls when a counter is full. No compiler relies on that.
    FullCounter,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    pub registers: Registers,
    pub half: Half,
    pub hold: Hold,
    pub queue: Queue,
    pub load_type: LoadType,
    pub doubt: Option<Doubt>,
    /// The queue of an operation that cannot finish before the hold ends: for an access's sources
    /// the access itself, and for a VALU's operand another VALU that depends on it.
    pub owner: Option<Queue>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry {
    pub key: Key,
    pub later: u8,
    /// Leaves out later operations that may not keep their place in line.
    pub sure_later: u8,
    /// Why `sure_later` is less.
    pub gap: Doubt,
    pub owner_later: u8,
    /// A finding of this severity already asks for a wait that retires it.
    pub reported: Option<Severity>,
    pub producer: u32,
}

impl Entry {
    pub(super) fn new(key: Key, producer: usize) -> Self {
        let producer = producer as u32;
        Self {
            key,
            later: 0,
            sure_later: 0,
            gap: Doubt::Flat,
            owner_later: 0,
            reported: None,
            producer,
        }
    }

    /// The most that a fault against it can be.
    pub(super) fn severity(&self, family: Family) -> Severity {
        match self.key.doubt {
            None => Severity::Error,
            // Without `global_*` instructions, nearly every flat access is to global memory.
            Some(Doubt::Flat) if family < Family::Gfx9 => Severity::Note,
            Some(Doubt::Flat | Doubt::Aperture | Doubt::Skipped) => Severity::Warning,
            Some(Doubt::Unenforced | Doubt::FullCounter) => Severity::Note,
        }
    }

    pub(super) fn is_retired_by(&self, wait: &Wait, queues: Queues) -> bool {
        let covers = |queue, later| wait.limit(queues.counter(queue)).is_some_and(|n| n <= later);
        covers(self.key.queue, self.sure_later)
            || self.key.owner.is_some_and(|owner| covers(owner, self.owner_later))
    }

    fn join(&mut self, other: &Self) -> bool {
        // Of two producers that are as bad, the later is mostly the nearer, and the clearer to show.
        let blame = |entry: &Self| (entry.reported, entry.sure_later, Reverse(entry.producer));
        if blame(other) < blame(self) {
            self.producer = other.producer;
        }
        let before = *self;
        self.later = self.later.min(other.later);
        self.sure_later = self.sure_later.min(other.sure_later);
        self.gap = self.gap.max(other.gap);
        self.owner_later = self.owner_later.min(other.owner_later);
        self.reported = self.reported.min(other.reported);
        *self != before
    }
}

/// Why VCCZ may disagree with VCC, and the step that is to blame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StaleVccz {
    ScalarLoad(u32),
    PartialWrite(u32),
}

#[derive(Default)]
pub(super) struct InFlight {
    pub entries: Vec<Entry>,
    /// Counters on which the caller may have left anything.
    pub inherited: Counters,
    pub stale_vccz: Option<StaleVccz>,
}

impl Clone for InFlight {
    fn clone(&self) -> Self {
        Self { entries: self.entries.clone(), ..*self }
    }

    fn clone_from(&mut self, source: &Self) {
        self.entries.clone_from(&source.entries);
        (self.inherited, self.stale_vccz) = (source.inherited, source.stale_vccz);
    }
}

impl InFlight {
    pub(super) fn add(&mut self, entry: Entry) {
        match self.entries.iter_mut().find(|known| known.key == entry.key) {
            Some(known) => *known = entry,
            None => self.entries.push(entry),
        }
    }

    /// Adds `entry`, which may share its key with one that came by another path.
    pub(super) fn merge(&mut self, entry: Entry) {
        match self.entries.iter_mut().find(|known| known.key == entry.key) {
            Some(known) => _ = known.join(&entry),
            None => self.entries.push(entry),
        }
    }

    pub(super) fn footprint(&self) -> Footprint {
        self.entries.iter().map(|entry| entry.key.registers).collect()
    }

    pub(super) fn has(&self, queue: Queue) -> bool {
        self.entries.iter().any(|entry| entry.key.queue == queue)
    }

    /// Puts one more operation behind everything in `queue`. `doubt` says why it may not count.
    pub(super) fn count(&mut self, queue: Queue, doubt: Option<Doubt>, queues: Queues) {
        let Some(order) = queues.order(queue) else { return };
        let counter = queues.counter(queue);
        let capacity = queues.capacity(counter);
        let mut is_full = false;
        for entry in self.entries.iter_mut().filter(|it| it.key.doubt != Some(Doubt::FullCounter)) {
            if queues.order(entry.key.queue) == Some(order) {
                entry.later = capacity.min(entry.later + 1);
                match doubt {
                    None => entry.sure_later = capacity.min(entry.sure_later + 1),
                    Some(doubt) => entry.gap = entry.gap.max(doubt),
                }
                is_full |= entry.later == capacity;
            } else if entry.key.owner == Some(order) {
                entry.owner_later = capacity.min(entry.owner_later + 1);
            }
        }
        if is_full {
            self.stall(counter, queues);
        }
    }

    /// Issue stalls until `counter` has room. The results of loads stay behind, in doubt.
    fn stall(&mut self, counter: Counter, queues: Queues) {
        let capacity = queues.capacity(counter);
        let wait = Wait::NONE.with(counter, capacity);
        let is_pushed_out = |entry: &&Entry| {
            entry.key.hold == Hold::Result
                && counter != Counter::VaVdst
                && entry.is_retired_by(&wait, queues)
        };
        let pushed_out: Vec<Entry> = self.entries.iter().filter(is_pushed_out).copied().collect();
        self.wait(&wait, queues);
        for mut entry in pushed_out {
            entry.key.doubt = Some(Doubt::FullCounter);
            // So that it does not spoil the counts of later operations.
            if entry.key.load_type == LoadType::Flat {
                entry.key.load_type = LoadType::Plain;
            }
            // Any wait on the counter retires it, and another stall does not.
            (entry.later, entry.sure_later) = (capacity - 1, capacity - 1);
            self.merge(entry);
        }
    }

    pub(super) fn wait(&mut self, wait: &Wait, queues: Queues) {
        self.inherited = without_drained(self.inherited, wait);
        if (Family::Gfx9..Family::Gfx101).contains(&queues.family) {
            self.distrust_counts_beside_flat(wait, queues);
        }
        let mut has_new_doubt = false;
        // On gfx7 and gfx8 the LDS half is in doubt from the start, and the other half never.
        if queues.family >= Family::Gfx9 {
            for position in 0..self.entries.len() {
                let entry = self.entries[position];
                let limit = wait.limit(queues.counter(entry.key.queue));
                let may_be_done = limit.is_some_and(|limit| limit <= entry.later);
                if entry.key.load_type == LoadType::Flat && may_be_done {
                    has_new_doubt |= self.doubt_other_half(entry.key);
                }
            }
        }
        self.entries.retain_mut(|entry| {
            if entry.later > entry.sure_later && entry.key.doubt.is_none() {
                let limit = wait.limit(queues.counter(entry.key.queue));
                if limit.is_some_and(|limit| limit <= entry.later) {
                    entry.key.doubt = Some(entry.gap);
                    has_new_doubt = true;
                }
            }
            !entry.is_retired_by(wait, queues)
        });
        if has_new_doubt {
            self.merge_equal_keys();
        }
    }

    /// Goes on as if a repair had put `wait` here. Unlike the code's own waits, that says nothing
    /// about where a flat access goes, so what it does not retire is in no new doubt.
    pub(super) fn assume(&mut self, wait: &Wait, queues: Queues) {
        self.inherited = without_drained(self.inherited, wait);
        self.mark_reported(wait, Severity::Error, queues);
        // While one half of a flat access is open, the code's own wait for the other still counts.
        let is_flat = |entry: &Entry| entry.key.load_type == LoadType::Flat;
        let keeps_flats = queues.family >= Family::Gfx9
            && self.entries.iter().any(|it| is_flat(it) && !it.is_retired_by(wait, queues));
        self.entries.retain(|it| keeps_flats && is_flat(it) || !it.is_retired_by(wait, queues));
    }

    /// On gfx9, LLVM trusts only a wait for 0 while a flat access is in flight.
    fn distrust_counts_beside_flat(&mut self, wait: &Wait, queues: Queues) {
        if !self.entries.iter().any(|entry| entry.key.load_type == LoadType::Flat) {
            return;
        }
        for entry in &mut self.entries {
            let counter = queues.counter(entry.key.queue);
            let is_counted = |limit: u8| limit <= entry.later && limit < queues.capacity(counter);
            if counter != Counter::Exp && wait.limit(counter).is_some_and(is_counted) {
                entry.sure_later = 0;
            }
        }
    }

    fn doubt_other_half(&mut self, retired: Key) -> bool {
        let is_lds_half = |key: Key| key.queue == Queue::FlatLds;
        let mut has_changed = false;
        for Entry { key, .. } in &mut self.entries {
            if (key.registers, key.hold, key.load_type, key.doubt)
                == (retired.registers, retired.hold, LoadType::Flat, None)
                && is_lds_half(*key) != is_lds_half(retired)
                && retired.doubt.is_none()
            {
                key.doubt = Some(Doubt::Flat);
                has_changed = true;
            }
        }
        has_changed
    }

    /// Puts every operation on `counter` in doubt.
    pub(super) fn doubt(&mut self, counter: Counter, doubt: Doubt, queues: Queues) {
        for entry in &mut self.entries {
            if queues.counter(entry.key.queue) == counter {
                entry.key.doubt = Some(doubt);
            }
        }
        self.merge_equal_keys();
    }

    fn merge_equal_keys(&mut self) {
        for position in (1..self.entries.len()).rev() {
            let entry = self.entries[position];
            if entry.key.doubt.is_none() {
                continue;
            }
            if let Some(first) = self.entries[..position].iter_mut().find(|it| it.key == entry.key)
            {
                first.join(&entry);
                self.entries.remove(position);
            }
        }
    }

    /// After an error the analysis goes on as if the wait were there, so that one missing wait is
    /// one finding. A lesser finding may stay unrepaired, and so hides only findings no graver.
    pub(super) fn mark_reported(&mut self, wait: &Wait, severity: Severity, queues: Queues) {
        for entry in self.entries.iter_mut().filter(|entry| entry.is_retired_by(wait, queues)) {
            entry.reported = entry.reported.max(Some(severity));
        }
    }

    /// The wait that retires `entry` by the strictest reading, which trusts no count where two
    /// kinds of operation share a counter.
    pub(super) fn wait_for(&self, entry: &Entry, queues: Queues) -> Wait {
        let counter = queues.counter(entry.key.queue);
        let order = queues.order(entry.key.queue);
        let has_unordered_flat = |other: &Entry| {
            other.key.load_type == LoadType::Flat
                && queues.family < Family::Gfx101
                && matches!(counter, Counter::Vm | Counter::Lgkm)
        };
        let is_mixed = self.entries.iter().any(|other| {
            has_unordered_flat(other)
                || queues.counter(other.key.queue) == counter
                    && queues.order(other.key.queue) != order
        });
        let limit = if is_mixed { 0 } else { entry.sure_later.min(queues.capacity(counter) - 1) };
        let wait = Wait::NONE.with(counter, limit);
        let needs_lds_half = has_unordered_flat(entry) && self.has(Queue::FlatLds);
        if needs_lds_half { wait.with(Counter::Lgkm, 0) } else { wait }
    }
}

fn without_drained(counters: Counters, wait: &Wait) -> Counters {
    let left = counters.iter().filter(|&counter| wait.limit(counter) != Some(0));
    left.collect()
}

impl Lattice for InFlight {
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
