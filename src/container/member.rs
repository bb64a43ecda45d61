//! What callers see of the code objects in an input, and how they choose among them.

use std::fmt;
use std::ops::AddAssign;
use std::path::{Path, PathBuf};

use wavemend_decoder::Target;

use super::buffer::Buffer;
use super::error::{Cause, ContainerError};
use crate::text::{NameFilter, printable};

/// Where a code object is. Displayed as `path!member`, with control characters escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The path that was given.
    pub path: PathBuf,
    /// The file on disk: `path`, or a file under it.
    pub file: PathBuf,
    /// Nested file paths, then `bundle number#entry id`, joined by `!`. `None` for the path itself.
    pub member: Option<String>,
}

impl Location {
    pub(super) fn of_file(path: &Path) -> Self {
        Self { path: path.to_owned(), file: path.to_owned(), member: None }
    }

    pub(super) fn error(&self, cause: impl Into<Cause>) -> ContainerError {
        ContainerError { location: Box::new(self.clone()), cause: cause.into() }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.path.to_string_lossy()))?;
        self.member.iter().try_for_each(|member| write!(f, "!{}", printable(member)))
    }
}

/// A code object, or a place that holds GPU code and could not be opened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Member<'a> {
    /// Where it is.
    pub location: Location,
    /// The target in its ELF header, or else the one that its container names.
    pub target: Option<Target>,
    /// The code object, possibly unaligned; or why it is unanalysed.
    pub bytes: Result<&'a [u8], &'a Cause>,
    /// Roughly how much of its input comes before it, from 0 to 1.
    pub progress: f32,
    /// The bytes again, in a form that can outlive the member.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) buffer: Option<&'a Buffer>,
}

/// Which members to look at. The default selects them all.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Target selectors; none means every target.
    pub targets: Vec<Target>,
    /// Globs over member names.
    pub members: NameFilter,
}

impl Selection {
    /// An unknown target is selected, since it may be the wanted one.
    pub(super) fn has_target(&self, target: Option<Target>) -> bool {
        let is_selected = |target| self.targets.iter().any(|selector| selector.selects(target));
        self.targets.is_empty() || target.is_none_or(is_selected)
    }

    pub(super) fn has_member(&self, location: &Location) -> bool {
        self.members.matches_text(location.member.as_deref().unwrap_or_default())
    }

    pub(super) fn may_have_member_inside(&self, location: &Location) -> bool {
        self.members.may_match_text_starting(location.member.as_deref().unwrap_or_default())
    }
}

/// What was met in one input.
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// Code objects that were handed over.
    pub objects: usize,
    /// Members that were handed over with a [`Cause`] in place of their bytes.
    pub unreadable: usize,
    /// Members and unopened containers that the selection left out.
    pub filtered_out: usize,
    /// Files in a directory or an archive that hold no GPU code.
    pub skipped_files: usize,
}

impl Tally {
    /// The tally of a whole input, which is an error if the input had no GPU code at all.
    pub(super) fn of_input(self, path: &Path) -> Result<Self, ContainerError> {
        match self.objects + self.unreadable + self.filtered_out {
            0 => Err(ContainerError::in_file(path, Cause::NoCode)),
            _ => Ok(self),
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.objects += other.objects;
        self.unreadable += other.unreadable;
        self.filtered_out += other.filtered_out;
        self.skipped_files += other.skipped_files;
    }
}
