//! The `wavemend` command.

/// A rewrite allocates and frees tens of megabytes in each stage. The system allocator returns them
/// to the kernel every time, and the resulting page faults take a fifth of the run.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    wavemend::cli::run(std::env::args_os()).into()
}
