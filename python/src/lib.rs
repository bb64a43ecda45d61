//! `wavemend._native`, which `wavemend/_native.pyi` describes. Each function runs a job and returns
//! its report as text and as JSON, from which the Python side makes its typed results.

mod arguments;
mod errors;
mod worker;

use pyo3::prelude::*;

/// As in the command's own binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::panic;

    use pyo3::prelude::*;
    use pyo3::types::PyBytes;
    use wavemend::container::{Buffer, Destination};
    use wavemend::job::{Format, Job, JobError, Order, Outputs, Pending, Reporter, Status};
    use wavemend::sizes::Manifest;
    use wavemend::{Baseline, Patch, Printer, Severity};

    use crate::arguments::{Changes, Checks, Code, Document};
    use crate::errors::Failure;
    #[pymodule_export]
    use crate::errors::{Error, InputError, RefusedError};
    use crate::worker;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The status with which a panic ends a Rust program. Python's would be 1, which means a finding.
    const PANICKED: u8 = 101;
    const IN_MEMORY: Outputs<'_> = Outputs { destination: Destination::Memory, map: None };

    /// The exit status, the text and the JSON.
    type Report = (u8, String, String);
    type Rewritten<'py> = (Report, Bound<'py, PyBytes>);

    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| panic::catch_unwind(|| wavemend::cli::run(arguments)).unwrap_or(PANICKED))
    }

    #[pyfunction]
    fn audit(
        py: Python<'_>,
        code: Code,
        checks: Checks,
        baseline: Option<Document>,
    ) -> PyResult<Report> {
        let checks = checks.parse()?;
        worker::run(py, move |monitor| {
            let baseline = baseline.map(|it| it.parse(Baseline::parse)).transpose()?;
            let job = code.job(monitor)?;
            report(|reporters| job.audit(&checks, baseline, reporters))
        })
    }

    #[pyfunction]
    fn fix(
        py: Python<'_>,
        code: Code,
        checks: Checks,
        changes: Changes,
    ) -> PyResult<Rewritten<'_>> {
        let checks = checks.parse()?;
        let mut options = checks.fix_options().map_err(Failure::from)?;
        let Changes { recompute, force_waits, force_nops, repair_sizes } = changes;
        (options.recompute.waits, options.recompute.clause_breaks) = (recompute, recompute);
        (options.force_waits, options.force_nops) = (force_waits, force_nops);
        options.repair_sizes = repair_sizes;
        let (report, bytes) = worker::run(py, move |monitor| {
            finish(code.job(monitor)?.fix(&options, IN_MEMORY)?, checks.fails_at())
        })?;
        Ok((report, PyBytes::new(py, &bytes)))
    }

    #[pyfunction]
    fn patch(
        py: Python<'_>,
        code: Code,
        checks: Checks,
        edits: Document,
        is_script: bool,
    ) -> PyResult<Rewritten<'_>> {
        let checks = checks.parse()?;
        let (report, bytes) = worker::run(py, move |monitor| {
            let patch =
                edits.parse(if is_script { Patch::from_script } else { Patch::from_listing })?;
            let pending = code.job(monitor)?.patch(&patch, &checks.fix_options()?, IN_MEMORY)?;
            finish(pending, checks.fails_at())
        })?;
        Ok((report, PyBytes::new(py, &bytes)))
    }

    /// The listing, and why each member that it lacks could not be opened.
    #[pyfunction]
    fn disassemble(
        py: Python<'_>,
        code: Code,
        lines: bool,
        live: bool,
    ) -> PyResult<(String, Vec<String>)> {
        let mut printer = Printer::default();
        (printer.has_sources, printer.has_liveness) = (lines, live);
        worker::run(py, move |monitor| {
            let (mut listing, mut left_out) = (Vec::new(), Vec::new());
            code.job(monitor)?.disassemble(&printer, &mut listing, |location, reason| {
                left_out.push(format!("{}: {reason}", location.with_target()));
            })?;
            Ok((string(listing), left_out))
        })
    }

    #[pyfunction]
    fn sizes(py: Python<'_>, code: Code, check: Option<Document>) -> PyResult<Report> {
        worker::run(py, move |monitor| {
            let manifest = check.as_ref().map(|it| it.parse(Manifest::parse)).transpose()?;
            let name = check.as_ref().map(Document::name);
            let sizes = code.job(monitor)?.sizes(name.as_deref().zip(manifest.as_ref()), false)?;
            report(|reporters| {
                reporters.iter_mut().try_for_each(|to| sizes.write(to, Order::default()))?;
                Ok(sizes.status())
            })
        })
    }

    #[pyfunction]
    fn info(py: Python<'_>, code: Code) -> PyResult<Report> {
        worker::run(py, move |monitor| {
            let job = code.job(monitor)?;
            report(|reporters| job.info(reporters))
        })
    }

    #[pyfunction]
    fn diff(py: Python<'_>, old: Code, new: Code, stat: bool) -> PyResult<Report> {
        let compare = if stat { Job::diff_stat } else { Job::diff };
        worker::run(py, move |monitor| {
            let (old, new) = (old.job(monitor.clone())?, new.job(monitor)?);
            report(|reporters| compare(&old, &new, reporters))
        })
    }

    #[pyfunction]
    fn write_atomically(py: Python<'_>, path: std::path::PathBuf, bytes: &[u8]) -> PyResult<()> {
        let written = py.detach(|| wavemend::container::write_atomically(path, bytes));
        Ok(written.map_err(|error| Failure::from(JobError::from(error)))?)
    }

    fn report(
        run: impl FnOnce(&mut [Reporter<'_>]) -> Result<Status, JobError>,
    ) -> Result<Report, Failure> {
        let (mut text, mut json) = (Vec::new(), Vec::new());
        let status = run(&mut [
            Reporter::new(&mut text, Format::Text),
            Reporter::new(&mut json, Format::Json),
        ])?;
        Ok((status.code(), string(text), string(json)))
    }

    fn finish(pending: Pending<'_>, fails_at: Severity) -> Result<(Report, Buffer), Failure> {
        let bytes = pending.bytes().expect("the destination is memory");
        let rewrite = pending.commit()?;
        let report = report(|reporters| {
            reporters.iter_mut().try_for_each(|to| rewrite.write(to))?;
            Ok(rewrite.status(fails_at))
        })?;
        Ok((report, bytes))
    }

    fn string(bytes: Vec<u8>) -> String {
        String::from_utf8(bytes).expect("reports and listings are written from strings")
    }
}
