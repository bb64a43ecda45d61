//! Times wavemend beside `llvm-objdump-22 -d` on the same shipped code. `scripts/bench` runs it.

mod scaling;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

const WAVEMEND: &str = env!("CARGO_BIN_EXE_wavemend");
const LIBRARY: &str = ".cache/vendor/librocsparse0/usr/lib/x86_64-linux-gnu/librocsparse.so.0.1";
/// GCN, CDNA and RDNA.
const TARGETS: [&str; 3] = ["gfx900", "gfx90a", "gfx1030"];
/// What is timed on one thread. Both rewrites move the code and debug data of every function: one
/// puts a nop before its end, the other a wait after each memory operation.
const JOBS: [(&str, &str); 4] = [
    ("audit", "audit"),
    ("disasm", "disasm"),
    ("verified patch", "patch --script nop.toml -o out"),
    ("verified `--force-waits`", "fix --force-waits -o out"),
];
const ROUNDS: usize = 12;
const LIBRARY_ROUNDS: usize = 5;
const SCRIPT: &str = "[[edit]]\nfunction = '*'\nmatch = 's_endpgm'\ninsert_before = 's_nop 0'\n";

fn command(program: &str, args: &str, input: &Path) -> Command {
    let mut command = Command::new(program);
    command.args(args.split_whitespace()).arg(input).stdout(Stdio::null());
    command
}

/// The best of several runs, which is the one that other work disturbed least.
fn seconds(runs: usize, mut command: Command) -> f64 {
    let time = |_| {
        let start = Instant::now();
        let status = command.status().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        assert!(matches!(status.code(), Some(0 | 1)), "{command:?}: {status}");
        start.elapsed().as_secs_f64()
    };
    (0..runs).map(time).fold(f64::MAX, f64::min)
}

/// The most memory that is no mapped file, sampled every millisecond.
fn peak_heap_mib(mut command: Command) -> u64 {
    let mut child = command.spawn().unwrap();
    let mut peak_kib = 0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let field = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
        peak_kib = peak_kib.max(field.map_or(0, |kib| kib.parse().unwrap()));
        thread::sleep(Duration::from_millis(1));
    }
    peak_kib / 1024
}

fn instructions(object: &Path) -> usize {
    let bytes = fs::read(object).unwrap();
    wavemend::audit(&wavemend::CodeObject::parse(&bytes).unwrap(), &Default::default()).instructions
}

/// Of the library's objects for `target`, the one with the most instructions.
fn largest_object(library: &Path, target: &str, folder: &Path) -> (usize, PathBuf) {
    let folder = folder.join(target);
    seconds(
        1,
        command(WAVEMEND, &format!("extract --target {target} -o {}", folder.display()), library),
    );
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    files.map(|file| (instructions(file.path()), file.into_path())).max().unwrap()
}

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let library = root.join(LIBRARY);
    assert!(library.exists(), "run scripts/fetch-vendor librocsparse0");
    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&folder).unwrap();
    fs::write("nop.toml", SCRIPT).unwrap();

    println!("| Target | Instructions | llvm-objdump | {} |", JOBS.map(|job| job.0).join(" | "));
    println!("|---|---|---|---|---|---|---|");
    for target in TARGETS {
        let (count, object) = largest_object(&library, target, folder.path());
        let (mut baseline, mut times) = (f64::MAX, [f64::MAX; JOBS.len()]);
        // Taking turns lets every program meet the machine's good moments.
        for _ in 0..ROUNDS {
            baseline = baseline.min(seconds(1, command("llvm-objdump-22", "-d", &object)));
            for (time, (_, args)) in times.iter_mut().zip(JOBS) {
                *time =
                    time.min(seconds(2, command(WAVEMEND, &format!("{args} --jobs 1"), &object)));
            }
        }
        let cells = times.map(|time| format!("{:.0} ms, {:.1}×", 1e3 * time, baseline / time));
        println!("| {target} | {count} | {:.0} ms | {} |", 1e3 * baseline, cells.join(" | "));
    }

    let mut times = [f64::MAX; 2];
    for _ in 0..LIBRARY_ROUNDS {
        for (time, jobs) in times.iter_mut().zip(1..) {
            let audit = command(WAVEMEND, &format!("audit --jobs {jobs}"), &library);
            *time = time.min(seconds(1, audit));
        }
    }
    let [one, two] = times;
    println!(
        "\naudit of the library: {one:.1} s on one thread, {two:.1} s on two ({:.2}×)",
        one / two
    );
    println!("its peak heap: {} MiB", peak_heap_mib(command(WAVEMEND, "audit --jobs 2", &library)));
    let manifest = folder.path().join("sizes.toml");
    seconds(1, command(WAVEMEND, &format!("sizes --write {}", manifest.display()), &library));
    let check = seconds(
        2,
        command(WAVEMEND, &format!("sizes --jobs 2 --check {}", manifest.display()), &library),
    );
    println!(
        "sizes --check on it, two threads: {check:.2} s ({:.1} times as fast as the audit)",
        two / check
    );
    let small = seconds(20, command(WAVEMEND, "audit", &root.join("samples/saxpy.co")));
    println!("audit of a small kernel: {:.1} ms", 1e3 * small);
    scaling::print(folder.path());
}
