//! How long each phase of the work takes, for `--time`.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// A kind of work, in the order in which they mostly run.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Phase {
    /// Opening and unpacking containers.
    Unpack,
    /// Reading the symbols and metadata of code objects, and finding their functions.
    Symbols,
    /// Decoding instructions.
    Decode,
    /// Building blocks, and following the program counter.
    ControlFlow,
    /// The counter rules.
    Counters,
    /// The hazard rules.
    Hazards,
    /// The race check.
    Races,
    /// The resource rules.
    Resources,
    /// Ruling out impossible paths.
    Paths,
    /// Describing findings.
    Describe,
    /// Turning a script or a listing into edits.
    Edits,
    /// Laying out and writing a code object.
    Layout,
    /// Verifying a rewrite.
    Verify,
    /// Putting containers together again.
    Repack,
    /// Printing an audit's findings.
    Report,
}

/// Each phase with its name, in the order of their declaration.
const PHASES: [(Phase, &str); 15] = [
    (Phase::Unpack, "unpack"),
    (Phase::Symbols, "symbols"),
    (Phase::Decode, "decode"),
    (Phase::ControlFlow, "control flow"),
    (Phase::Counters, "counter rules"),
    (Phase::Hazards, "hazard rules"),
    (Phase::Races, "race rules"),
    (Phase::Resources, "resource rules"),
    (Phase::Paths, "possible paths"),
    (Phase::Describe, "describe"),
    (Phase::Edits, "edits"),
    (Phase::Layout, "layout"),
    (Phase::Verify, "verify"),
    (Phase::Repack, "repack"),
    (Phase::Report, "report"),
];

static IS_ON: AtomicBool = AtomicBool::new(false);
static NANOSECONDS: [AtomicU64; PHASES.len()] = [const { AtomicU64::new(0) }; PHASES.len()];

thread_local! {
    /// The phase that this thread is in, and since when.
    static CURRENT: Cell<Option<(Phase, Instant)>> = const { Cell::new(None) };
}

/// Starts measuring, for the whole process.
pub fn start() {
    IS_ON.store(true, Ordering::Relaxed);
}

/// The time that threads have spent in each phase that ran, without the phases inside it.
pub fn totals() -> impl Iterator<Item = (Phase, Duration)> {
    let total = |phase| Duration::from_nanos(NANOSECONDS[phase as usize].load(Ordering::Relaxed));
    PHASES.into_iter().map(move |(phase, _)| (phase, total(phase))).filter(|it| !it.1.is_zero())
}

impl Phase {
    /// What `--time` calls it.
    pub fn name(self) -> &'static str {
        PHASES[self as usize].1
    }

    /// This thread is in the phase until the result is dropped.
    #[must_use]
    pub(crate) fn enter(self) -> Option<Entered> {
        IS_ON.load(Ordering::Relaxed).then(|| Entered { outer: switch_to(Some(self)) })
    }
}

pub(crate) struct Entered {
    outer: Option<Phase>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        switch_to(self.outer);
    }
}

/// Returns the phase that has ended.
fn switch_to(next: Option<Phase>) -> Option<Phase> {
    let now = Instant::now();
    let (ended, since) = CURRENT.replace(next.map(|phase| (phase, now)))?;
    NANOSECONDS[ended as usize].fetch_add((now - since).as_nanos() as u64, Ordering::Relaxed);
    Some(ended)
}
