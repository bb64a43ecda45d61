//! A slow, simple model of the rules, to check the engines against.
//!
//! It shares the decoder with them and nothing else. It has no lattice and joins nothing: it takes
//! one operation at a time and follows it along every path, through a queue for a counter or with a
//! clock for a hazard. It knows the rules that compilers meet and that need no addresses; the
//! tables in `boundaries` cover the others.

mod agreement;
mod code;
mod counters;
mod hazards;
mod matrix;
mod programs;
mod queues;
mod recompute;
mod retirement;
mod sequences;
mod shrinking;

use std::collections::{BTreeSet, HashSet};

use wavemend_decoder::Counter;

pub(crate) use self::code::{Function, Step};
pub(crate) use self::counters::stores_only_the_other_half;
pub(crate) use self::programs::{Generator, targets};
pub(crate) use self::shrinking::Complaints;

/// What the audit owes for a breach.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub(crate) enum Grade {
    /// Anything or nothing: it hangs on a detail of LLVM's or ACO's search.
    Moot,
    /// A warning or a note: one source has the rule, and another does without it.
    Strict,
    /// An error.
    Certain,
}

/// A consumer that comes too early on some path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct Breach {
    pub address: u64,
    pub grade: Grade,
    pub rule: &'static str,
}

#[derive(Default)]
struct Breaches(BTreeSet<Breach>);

impl Breaches {
    fn add(&mut self, rule: &'static str, consumer: &Step, grade: Grade) {
        self.0.insert(Breach { address: consumer.address, grade, rule });
    }
}

/// Every breach in a function, by address.
pub(crate) fn breaches(function: &Function) -> Vec<Breach> {
    let mut breaches = Breaches::default();
    counters::check(function, &mut breaches);
    hazards::check(function, &mut breaches);
    sequences::check(function, &mut breaches);
    breaches.0.into_iter().collect()
}

/// The breaches that are errors. The model accepts a function that has none.
pub(crate) fn errors(function: &Function) -> Vec<Breach> {
    breaches(function).into_iter().filter(|breach| breach.grade == Grade::Certain).collect()
}

/// How many kinds of operation among these steps raise a counter.
pub(crate) fn kinds_on(counter: Counter, steps: &[Step]) -> usize {
    let lines = steps.iter().flat_map(queues::joined_by).filter(|line| line.0 == counter);
    lines.collect::<HashSet<_>>().len()
}
