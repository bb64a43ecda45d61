//! The `wavemend` command.

/// A rewrite fills and frees tens of megabytes in each stage. The system's allocator hands them back
/// to the kernel every time, and the page faults were a fifth of the run.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    wavemend::cli::run()
}
