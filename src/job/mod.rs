//! What the commands do with whole files: every code object in them, with a report and a status.
//!
//! ```
//! use wavemend::container::Input;
//! use wavemend::job::{Checks, Format, Job, Reporter, Status};
//!
//! let job = Job::new([Input::open("samples")]);
//! let mut text = Vec::new();
//! let status = job.audit(&Checks::default(), None, &mut [Reporter::new(&mut text, Format::Text)])?;
//! assert_eq!(status, Status::Failed);
//! assert!(String::from_utf8(text)?.contains("error[load-raw]"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod audit;
mod checks;
mod diff;
mod disassemble;
mod error;
mod fix;
mod info;
pub(crate) mod pairs;
pub(crate) mod rewrite;
mod sizes;
mod triton;
pub(crate) mod visit;

use std::sync::Arc;

pub use self::checks::{Checks, SettingError, rule_named, rules_named, workgroup_of};
pub use self::error::JobError;
pub use self::rewrite::{Outputs, Pending};
pub use self::triton::TritonMetadata;
use crate::container::{ContainerError, Input, Member, Selection};
pub use crate::report::rewrite::RewriteReport;
pub use crate::report::sizes::{Order, SizeReport};
pub use crate::report::{Format, Palette, Reporter, Status};

/// The files to work on, and which of their code. Work runs on rayon's current pool.
#[derive(Clone)]
pub struct Job {
    inputs: Vec<Input>,
    unopened: Vec<ContainerError>,
    /// A filter that matches nothing is an error, so that a misspelling cannot look clean.
    pub selection: Selection,
    /// How a Triton kernel is launched. By default, `NAME.json` says it of `NAME.hsaco`.
    pub triton: Option<TritonMetadata>,
    /// Whether reports name the files in which no GPU code was found.
    pub lists_skipped: bool,
    /// Who follows the work.
    pub monitor: Arc<dyn Monitor>,
}

/// Follows a [`Job`], which may make several passes over its inputs.
pub trait Monitor: Send + Sync {
    /// A pass begins.
    fn start(&self, _inputs: &[Input]) {}

    /// Work on a member begins, on any thread and a little out of order.
    fn reach(&self, _member: &Member<'_>) {}

    /// The pass is over, whether or not it succeeded.
    fn finish(&self) {}

    /// Asked before each member. If true, the job ends with [`JobError::Cancelled`].
    fn is_cancelled(&self) -> bool {
        false
    }
}

struct Unmonitored;

impl Monitor for Unmonitored {}

impl Job {
    /// An input that could not be opened fails the job, but only after the others have been read.
    pub fn new(inputs: impl IntoIterator<Item = Result<Input, ContainerError>>) -> Self {
        let mut unopened = Vec::new();
        let inputs = inputs.into_iter().filter_map(|it| it.map_err(|it| unopened.push(it)).ok());
        Self {
            inputs: inputs.collect(),
            unopened,
            selection: Selection::default(),
            triton: None,
            lists_skipped: false,
            monitor: Arc::new(Unmonitored),
        }
    }

    /// For work that takes one input.
    pub(crate) fn only_input(&self) -> Result<&Input, JobError> {
        match (&self.inputs[..], &self.unopened[..]) {
            ([only], []) => Ok(only),
            (_, []) => Err(JobError::Refused("this takes one input".to_owned())),
            (_, unopened) => Err(JobError::Files(unopened.to_vec())),
        }
    }
}
