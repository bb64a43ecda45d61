//! Leaves no partial output and no running test behind when the process is stopped.

use std::ffi::c_int;
use std::{io, mem, ptr, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// The process still dies of the signal, so that a shell script around it stops too.
pub(super) fn clean_up_when_stopped() -> io::Result<()> {
    let wanted = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&it| !is_ignored(it));
    let mut signals = Signals::new(wanted)?;
    let watch = move || {
        if let Some(signal) = signals.forever().next() {
            super::bisect::stop_test();
            crate::container::discard_unfinished();
            _ = emulate_default_handler(signal);
        }
    };
    thread::Builder::new().spawn(watch).map(drop)
}

/// A handler would undo what `nohup` has asked for.
#[allow(unsafe_code)]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
