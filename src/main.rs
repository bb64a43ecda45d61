//! The `wavemend` command.

fn main() -> std::process::ExitCode {
    wavemend::cli::run()
}
