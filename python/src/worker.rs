//! Runs a job on other threads, so that Python's own go on and Ctrl-C is heard.

use std::panic::{self, AssertUnwindSafe};
use std::process;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use wavemend::job::Monitor;

use crate::errors::Failure;

const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Cancellation(AtomicBool);

impl Monitor for Cancellation {
    fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// If a signal's handler raises, so does this, at once. The job stops before its next code object.
pub(crate) fn run<T: Send + 'static>(
    py: Python<'_>,
    job: impl FnOnce(Arc<dyn Monitor>) -> Result<T, Failure> + Send + 'static,
) -> PyResult<T> {
    let cancellation = Arc::new(Cancellation::default());
    let (monitor, (sender, mut receiver)) = (cancellation.clone(), mpsc::channel());
    pool(py)?
        .spawn(move || _ = sender.send(panic::catch_unwind(AssertUnwindSafe(|| job(monitor)))));
    loop {
        // Only a unique reference to a receiver can be sent.
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(SIGNAL_CHECK_INTERVAL)) {
            Ok(Ok(result)) => return Ok(result?),
            Ok(Err(payload)) => panic::resume_unwind(payload),
            Err(_) => {
                py.check_signals().inspect_err(|_| cancellation.0.store(true, Ordering::Relaxed))?
            }
        }
    }
}

/// This process's threads. A forked child inherits none, so with rayon's global pool it would wait
/// for ever. Python cannot fork while the caller is attached, so the lock is never inherited held.
fn pool(_: Python<'_>) -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, pool)) = slot.filter(|&(owner, _)| owner == process::id()) {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new()
        .build()
        .map_err(|error| PyOSError::new_err(format!("cannot start threads: {error}")))?;
    Ok(slot.insert((process::id(), Box::leak(Box::new(pool)))).1)
}
