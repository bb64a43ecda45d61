//! `--time`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use crate::timing;

pub(super) struct Stopwatch(Instant);

impl Stopwatch {
    pub(super) fn start() -> Self {
        timing::start();
        Self(Instant::now())
    }

    /// The phases are summed over the threads, so with several they may add up to more than elapsed.
    pub(super) fn print(self) {
        let phases = timing::totals().map(|(phase, time)| (phase.name(), time));
        let line = |(name, time): (&str, Duration)| {
            format!("{name:<15}{:>10.1} ms\n", 1e3 * time.as_secs_f64())
        };
        let table: String = phases.chain([("elapsed", self.0.elapsed())]).map(line).collect();
        _ = io::stderr().write_all(table.as_bytes());
    }
}
