//! The progress bar, on stderr.

use std::collections::HashMap;
use std::env;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::container::{Input, Member};
use crate::job::Monitor;

/// Work that finishes sooner shows no progress bar.
const DELAY: Duration = Duration::from_millis(500);

/// Has a bar while a pass runs, if stderr is a terminal.
#[derive(Default)]
pub(super) struct Progress(Mutex<Option<Pass>>);

struct Pass {
    bar: ProgressBar,
    /// For each input, the bytes of those before it, and its own.
    spans: HashMap<PathBuf, (u64, u64)>,
}

impl Progress {
    pub(super) fn is_running(&self) -> bool {
        self.pass().is_some()
    }

    /// Hides the bar while `write` runs.
    pub(super) fn suspend<T>(&self, write: impl FnOnce() -> T) -> T {
        let bar = self.pass().as_ref().map(|pass| pass.bar.clone());
        match bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    fn pass(&self) -> MutexGuard<'_, Option<Pass>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Monitor for Progress {
    fn start(&self, inputs: &[Input]) {
        if !can_show_progress() {
            return;
        }
        let template = "{elapsed:>3} [{bar:24}] {percent:>3}% of {total_bytes} {wide_msg}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::hidden().with_style(style.progress_chars("=> "));
        let (mut spans, mut total) = (HashMap::new(), 0);
        for input in inputs {
            let size = input.size();
            spans.insert(input.path().to_owned(), (total, size));
            total += size;
        }
        bar.set_length(total);
        let weak = bar.downgrade();
        std::thread::spawn(move || {
            std::thread::sleep(DELAY);
            if let Some(bar) = weak.upgrade().filter(|bar| !bar.is_finished()) {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(Duration::from_millis(120));
            }
        });
        *self.pass() = Some(Pass { bar, spans });
    }

    /// Members start a little out of order, but the bar never goes back.
    fn reach(&self, member: &Member<'_>) {
        let Some(Pass { bar, spans }) = &*self.pass() else { return };
        let (before, size) = spans.get(&member.location.path).copied().unwrap_or_default();
        let position = before + (member.progress * size as f32) as u64;
        bar.set_position(position.max(bar.position()));
        bar.set_message(member.location.to_string());
    }

    fn finish(&self) {
        if let Some(pass) = self.pass().take() {
            pass.bar.finish_and_clear();
        }
    }
}

pub(super) fn can_show_progress() -> bool {
    io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}
