//! Finds the faults that an edit has brought to a further path, though another path had them before.
//!
//! Each path from a producer is walked in the patched function and in the original side by side.

use rustc_hash::{FxHashMap, FxHashSet};
use wavemend_decoder::{Class, Registers};

use crate::lift::{Function, Step};
use crate::rules::Fault;
use crate::rules::counters::{Queues, Retirement};

/// What ends a dependency along a path.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Clock {
    Counter(Retirement),
    /// This many wait states.
    WaitStates(u8),
    /// Any instruction may have, so the loss of any counts.
    Unknown,
}

/// Where the paths to a fault start.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Start {
    Entry,
    Step(usize),
    /// The counter engine does not tell these apart: the operations of one queue that write
    /// (`true`) or read these registers.
    Operations(Retirement, Option<(Registers, bool)>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Walk {
    /// The step of the patched function that comes next.
    step: usize,
    elapsed: u8,
    /// The last original step on the path, and the clock after it. `None` once the dependency has
    /// ended in the original, or the path has no counterpart there.
    original: Option<(usize, u8)>,
}

pub(super) struct Comparison<'a> {
    original: &'a Function,
    patched: &'a Function,
    queues: Queues,
    /// For each step of `patched` that stayed in its place, the step of `original`.
    origins: Vec<Option<usize>>,
    /// The reverse of `origins`.
    kept: Vec<Option<usize>>,
    weakened: FxHashMap<(Start, Clock), FxHashSet<usize>>,
}

impl<'a> Comparison<'a> {
    /// `None` if the edits only add instructions that can weaken no path.
    pub(super) fn new(
        original: &'a Function,
        patched: &'a Function,
        kept_address: impl Fn(u64) -> Option<u64>,
    ) -> Option<Self> {
        let origin = |step: &Step| original.step_at(kept_address(step.address)?);
        let origins: Vec<_> = patched.steps.iter().map(origin).collect();
        let mut kept = vec![None; original.steps.len()];
        let mut may_weaken = false;
        for (index, (origin, step)) in origins.iter().zip(&patched.steps).enumerate() {
            match *origin {
                Some(origin) => kept[origin] = Some(index),
                None => may_weaken |= step.is(Class::BRANCH) || !step.counters.is_empty(),
            }
        }
        let (queues, weakened) = (Queues::of(patched), FxHashMap::default());
        (may_weaken || kept.contains(&None)).then_some(Self {
            original,
            patched,
            queues,
            origins,
            kept,
            weakened,
        })
    }

    /// Whether some path to a fault of the patched function was better off in the original.
    pub(super) fn has_weakened(&mut self, fault: &Fault) -> bool {
        let Some(key) = self.start_and_clock(fault) else { return false };
        if !self.weakened.contains_key(&key) {
            self.weakened.insert(key, self.weakened_steps(key.0, key.1));
        }
        self.weakened[&key].contains(&fault.step)
    }

    fn start_and_clock(&self, fault: &Fault) -> Option<(Start, Clock)> {
        if fault.is_inherited() {
            return Some((Start::Entry, Clock::Unknown));
        }
        let producer = fault.producer.filter(|place| place.callee.is_none())?.step;
        if let Some(retirement) = fault.retirement {
            let step = &self.patched.steps[producer];
            let held = fault.registers.map(|it| (it, self.patched.overwrites(step, it)));
            return Some((Start::Operations(retirement, held), Clock::Counter(retirement)));
        }
        let needed = fault.distance.filter(|it| it.unit == "wait states").and_then(|it| it.needed);
        let clock = needed.map_or(Clock::Unknown, |states| Clock::WaitStates(states as u8));
        Some((Start::Step(producer), clock))
    }

    fn is_start(&self, start: Start, index: usize) -> bool {
        let step = &self.patched.steps[index];
        let holds = |(registers, is_write): (Registers, bool)| {
            let mut accesses = self.patched.accesses(step).iter();
            accesses.any(|it| it.is_write == is_write && it.registers.overlaps(registers))
        };
        match start {
            Start::Entry => false,
            Start::Step(producer) => index == producer,
            Start::Operations(retirement, held) => {
                self.queues.joined_by(step).any(|queue| queue == retirement.queue)
                    && held.is_none_or(holds)
            }
        }
    }

    /// The steps that some path from `start` reaches sooner than it did, or not yet waited for.
    fn weakened_steps(&self, start: Start, clock: Clock) -> FxHashSet<usize> {
        let mut pending = Vec::new();
        for (index, _) in self.patched.live_steps().filter(|it| self.is_start(start, it.0)) {
            let original = self.origins[index].map(|origin| (origin, 0));
            let after = self.patched.steps_after(index);
            pending.extend(after.map(|step| Walk { step, elapsed: 0, original }));
        }
        if start == Start::Entry {
            let original = self.origins[0].map(|origin| (origin, 0));
            pending.extend(self.patched.steps_after(0).map(|step| Walk {
                step,
                elapsed: 0,
                original,
            }));
        }

        let (mut seen, mut weakened) = (FxHashSet::default(), FxHashSet::default());
        while let Some(walk) = pending.pop() {
            if !seen.insert(walk) {
                continue;
            }
            let mut original = walk.original;
            if let Some(origin) = self.origins[walk.step] {
                let before = original.and_then(|last| self.across_gap(last, origin, clock));
                let is_distance = matches!(clock, Clock::WaitStates(_));
                if before.is_none_or(|elapsed| is_distance && elapsed > walk.elapsed) {
                    weakened.insert(walk.step);
                }
                let after =
                    before.and_then(|it| self.advance(clock, it, &self.original.steps[origin]));
                original = after.map(|elapsed| (origin, elapsed));
            } else {
                weakened.insert(walk.step);
            }
            let elapsed = self.advance(clock, walk.elapsed, &self.patched.steps[walk.step]);
            if let Some(elapsed) = elapsed.filter(|_| !self.is_start(start, walk.step)) {
                for step in self.patched.steps_after(walk.step) {
                    let original = original.filter(|_| !self.is_new_route(walk.step, step));
                    pending.push(Walk { step, elapsed, original });
                }
            }
        }
        weakened
    }

    /// Whether `from` is a new branch, and `to` lies beyond the new code around it.
    fn is_new_route(&self, from: usize, to: usize) -> bool {
        let passed = &self.origins[from.min(to)..from.max(to)];
        self.origins[from].is_none() && passed.iter().any(Option::is_some)
    }

    /// The original's clock on reaching `to` from `last` over deleted steps alone.
    fn across_gap(&self, (last, elapsed): (usize, u8), to: usize, clock: Clock) -> Option<u8> {
        let mut pending: Vec<_> = self.original.steps_after(last).map(|it| (it, elapsed)).collect();
        let (mut seen, mut least) = (FxHashSet::default(), None);
        while let Some((index, elapsed)) = pending.pop() {
            let step = &self.original.steps[index];
            if index == to {
                least = Some(elapsed.min(least.unwrap_or(u8::MAX)));
            } else if self.kept[index].is_none()
                && seen.insert((index, elapsed))
                && (clock != Clock::Unknown || self.is_replaced_by_its_like(step, last, to))
                && let Some(elapsed) = self.advance(clock, elapsed, step)
            {
                pending.extend(self.original.steps_after(index).map(|next| (next, elapsed)));
            }
        }
        least
    }

    /// Whether the new code between two kept steps of the original has one like `deleted`.
    fn is_replaced_by_its_like(&self, deleted: &Step, from: usize, to: usize) -> bool {
        let between = self.kept[from].zip(self.kept[to]);
        let new = between.and_then(|(from, to)| self.patched.steps.get(from + 1..to));
        let is_alike = |it: &Step| (it.class, it.wait) == (deleted.class, deleted.wait);
        new.is_some_and(|steps| steps.iter().any(is_alike))
    }

    /// `None` if `step` ends the dependency.
    fn advance(&self, clock: Clock, elapsed: u8, step: &Step) -> Option<u8> {
        match clock {
            Clock::Counter(retirement) => retirement.advance(self.queues, elapsed, step),
            Clock::WaitStates(needed) => {
                let elapsed = elapsed.saturating_add(step.wait_states);
                (elapsed < needed).then_some(elapsed)
            }
            Clock::Unknown => Some(0),
        }
    }
}
