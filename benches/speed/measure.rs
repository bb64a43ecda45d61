//! Runs a program, and measures its time and its heap.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

pub(crate) fn command(
    program: &str,
    args: &str,
    inputs: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> Command {
    let mut command = Command::new(program);
    command.args(args.split_whitespace()).args(inputs).stdout(Stdio::null());
    command
}

pub(crate) fn wavemend(args: &str, inputs: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    command(env!("CARGO_BIN_EXE_wavemend"), args, inputs)
}

/// The best of several runs, which is the one that other work disturbed least.
pub(crate) fn seconds(runs: usize, command: &mut Command) -> f64 {
    let time = |_| {
        let start = Instant::now();
        let status = command.status().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        assert!(matches!(status.code(), Some(0 | 1 | 3)), "{command:?}: {status}");
        start.elapsed().as_secs_f64()
    };
    (0..runs).map(time).fold(f64::MAX, f64::min)
}

/// With the most memory that is no mapped file, sampled every millisecond.
pub(crate) fn seconds_and_heap_mib(command: &mut Command) -> (f64, u64) {
    let start = Instant::now();
    let mut child = command.spawn().unwrap();
    let mut peak_kib = 0;
    let status = loop {
        if let Some(status) = child.try_wait().unwrap() {
            break status;
        }
        let memory = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let field = memory
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
        peak_kib = peak_kib.max(field.map_or(0, |kib| kib.parse().unwrap()));
        thread::sleep(Duration::from_millis(1));
    };
    assert!(matches!(status.code(), Some(0 | 1 | 3)), "{command:?}: {status}");
    (start.elapsed().as_secs_f64(), peak_kib / 1024)
}
