//! The named tuples of `wavemend/_arguments.py`, and what they mean to the library.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use wavemend::container::Input;
use wavemend::job::{self, Job, Monitor, TritonMetadata, rule_named, rules_named, workgroup_of};
use wavemend::{FormatError, NameFilter, TextFileError, Xnack, read_text, read_text_from};

use crate::errors::Failure;

#[derive(FromPyObject)]
pub(crate) struct Code {
    /// Only a name, if there are `contents`.
    path: PathBuf,
    contents: Option<Vec<u8>>,
    triton: Option<(String, u32, u32)>,
    targets: Vec<String>,
    members: Vec<String>,
    functions: Vec<String>,
}

#[derive(FromPyObject)]
pub(crate) struct Checks {
    level: Option<String>,
    rules: Option<Vec<String>>,
    allowed: Vec<String>,
    xnack: String,
    workgroup: Option<Vec<u32>>,
    dynamic_lds: Option<u32>,
}

/// What `fix` does besides repairing.
#[derive(FromPyObject)]
pub(crate) struct Changes {
    pub recompute: bool,
    pub force_waits: bool,
    pub force_nops: u8,
    pub repair_sizes: bool,
}

/// A script, listing, manifest or baseline.
#[derive(FromPyObject)]
pub(crate) struct Document {
    /// Only a name, if there is `text`.
    path: PathBuf,
    text: Option<String>,
}

impl Code {
    pub(crate) fn job(self, monitor: Arc<dyn Monitor>) -> Result<Job, Failure> {
        let targets = each("target", &self.targets, str::parse)?;
        let mut job = Job::new([match self.contents {
            Some(bytes) => Ok(Input::from_bytes(self.path, bytes)),
            None => Input::open(self.path),
        }]);
        job.selection.targets = targets;
        job.selection.members = NameFilter::new(self.members);
        job.selection.functions = NameFilter::new(self.functions);
        job.triton = self.triton.map(|(name, num_warps, shared)| TritonMetadata {
            name,
            num_warps,
            shared: Some(shared),
        });
        job.monitor = monitor;
        Ok(job)
    }
}

impl Checks {
    pub(crate) fn parse(self) -> Result<job::Checks, Failure> {
        let mut checks = job::Checks::default();
        checks.level = self.level.map(|it| one("level", &it, str::parse)).transpose()?;
        let rules = self.rules.map(|names| each("rule", &names, rules_named)).transpose()?;
        checks.rules = rules.map(|groups| groups.concat());
        checks.allowed = each("allow", &self.allowed, rule_named)?;
        checks.xnack = one("xnack", &self.xnack, |setting| match setting {
            "on" => Ok(Xnack::On),
            "off" => Ok(Xnack::Off),
            _ => Err("expected on or off"),
        })?;
        checks.workgroup = self.workgroup.as_deref().map(workgroup_of).transpose()?;
        checks.dynamic_lds = self.dynamic_lds;
        Ok(checks)
    }
}

impl Document {
    pub(crate) fn name(&self) -> String {
        self.path.display().to_string()
    }

    pub(crate) fn parse<T>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, FormatError>,
    ) -> Result<T, Failure> {
        let message = |cause: &dyn Display| format!("{}: {cause}", self.name());
        let text = match &self.text {
            Some(text) => read_text_from(text.as_bytes()),
            None => read_text(&self.path),
        };
        let text = text.map_err(|error| match error {
            TextFileError::Io(error) => Failure::System(error.kind(), message(&error)),
            other => Failure::Input(message(&other)),
        })?;
        parse(&text).map_err(|mistake| Failure::Input(message(&mistake)))
    }
}

fn one<T, E: Display>(
    keyword: &str,
    value: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T, Failure> {
    parse(value).map_err(|mistake| Failure::Value(format!("{keyword}={value:?}: {mistake}")))
}

fn each<T, E: Display>(
    keyword: &str,
    values: &[String],
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Vec<T>, Failure> {
    values.iter().map(|value| one(keyword, value, &parse)).collect()
}
