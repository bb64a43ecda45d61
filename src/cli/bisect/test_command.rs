//! Runs the user's test in a shell, in a process group of its own.

use std::io::{self, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::bisect::Trial;
use crate::cli::progress::can_show_progress;

/// Holds the variant's path, so that the shell never reads the path as code.
const VARIABLE: &str = "WAVEMEND_VARIANT";
/// With these a shell says that it could not start a command.
const NOT_STARTED: [i32; 2] = [126, 127];
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The shell that is running. It has not been reaped, so its ID is not yet reused.
static RUNNING: Mutex<Option<Child>> = Mutex::new(None);

fn running() -> MutexGuard<'static, Option<Child>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Kills the test that `bisect` is running, which a signal from the terminal does not reach. The
/// process must then end, since no other test can start.
pub(in crate::cli) fn stop_test() {
    let mut running = running();
    running.iter_mut().for_each(kill_group);
    std::mem::forget(running);
}

pub(super) struct TestCommand {
    script: String,
    timeout: Option<Duration>,
    is_verbose: bool,
    pub timeouts: u32,
}

impl TestCommand {
    pub(super) fn new(command: &str, timeout: Option<Duration>, is_verbose: bool) -> Result<Self> {
        let script = with_variable(command);
        ensure!(script.contains(VARIABLE), "--run needs {{}} where the variant's path goes");
        Ok(Self { script, timeout, is_verbose, timeouts: 0 })
    }

    pub(super) fn passes(&mut self, trial: Trial<'_>) -> io::Result<bool> {
        let output = || if self.is_verbose { io::stderr().into() } else { Stdio::null() };
        let mut command = Command::new("sh");
        command.arg("-c").arg(&self.script).env(VARIABLE, trial.path);
        command.stdin(Stdio::null()).stdout(output()).stderr(output());
        let status = run(&mut command, self.timeout)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot run sh: {error}")))?;
        if let Some(code) = status.and_then(|it| it.code()).filter(|it| NOT_STARTED.contains(it)) {
            return Err(io::Error::other(format!(
                "the test could not be started on {} (exit status {code}); --verbose shows why",
                trial.description
            )));
        }
        let has_passed = status.is_some_and(|status| status.success());
        self.timeouts += u32::from(status.is_none());
        if self.is_verbose || can_show_progress() {
            let result = match status {
                None => "timed out",
                Some(_) if has_passed => "right",
                Some(_) => "wrong",
            };
            _ = writeln!(io::stderr(), "run {}, {}: {result}", trial.run, trial.description);
        }
        Ok(has_passed)
    }
}

/// `None` if the time ran out.
fn run(command: &mut Command, timeout: Option<Duration>) -> io::Result<Option<ExitStatus>> {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    {
        // A signal must not find the shell started and not yet recorded.
        let mut running = running();
        *running = Some(command.spawn()?);
    }
    let start = Instant::now();
    loop {
        thread::sleep(POLL_INTERVAL);
        let mut running = running();
        let mut child = running.take().expect("only this thread takes the child");
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        if timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
            kill_group(&mut child);
            // A process that hangs in the driver may take long to die, and must not block a signal.
            drop(running);
            return child.wait().map(|_| None);
        }
        *running = Some(child);
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn kill_group(leader: &mut Child) {
    // SAFETY: the call takes no pointer, and the leader has not been reaped, so the group is ours.
    unsafe { libc::killpg(leader.id() as libc::pid_t, libc::SIGKILL) };
}

#[cfg(not(unix))]
fn kill_group(leader: &mut Child) {
    _ = leader.kill();
}

/// Replaces each `{}` by the variable, so that it expands to one word in any kind of quotes.
fn with_variable(command: &str) -> String {
    // This form is one word both inside double quotes and outside them.
    let expansion = format!("${{{VARIABLE}+\"${VARIABLE}\"}}");
    // What each open quote or parenthesis ends with.
    let mut open = Vec::new();
    let mut script = String::new();
    let mut characters = command.chars().peekable();
    while let Some(character) = characters.next() {
        let closer = open.last().copied();
        if character == '{' && characters.next_if_eq(&'}').is_some() {
            let quote = if closer == Some('\'') { "'" } else { "" };
            script.extend([quote, &expansion, quote]);
            continue;
        }
        let follows_dollar = script.ends_with('$');
        script.push(character);
        match (character, closer) {
            _ if closer == Some(character) => drop(open.pop()),
            (_, Some('\'')) => {}
            ('\\', _) => script.extend(characters.next()),
            ('(', _) if follows_dollar || closer != Some('"') => open.push(')'),
            ('\'', Some('"')) => {}
            ('\'' | '"' | '`', _) => open.push(character),
            _ => {}
        }
    }
    script
}
