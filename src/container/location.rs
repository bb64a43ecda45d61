//! Where a code object was found.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};
use wavemend_decoder::Target;

use crate::text::printable;

/// Where a code object is. Displayed as `path!member`, with control characters escaped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Location {
    /// The path that was given.
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    /// The file on disk: `path`, or a file under it.
    #[serde(skip)]
    pub file: PathBuf,
    /// Nested file paths, then `bundle number#entry id`, joined by `!`. `None` for the path itself.
    pub member: Option<String>,
    /// The target in the object's ELF header, or else the one that its container names. `None` for
    /// a container, and for some members that cannot be opened.
    #[serde(serialize_with = "crate::text::target_id")]
    pub target: Option<Target>,
}

impl Location {
    pub(super) fn of_file(path: &Path) -> Self {
        Self { path: path.to_owned(), file: path.to_owned(), member: None, target: None }
    }

    /// The file name and the member, without the directories that lead to the input. It stays the
    /// same when the input is moved.
    pub fn relative_name(&self) -> String {
        let file = self.path.file_name().filter(|_| self.file == self.path);
        let file = file.map(|name| name.to_string_lossy());
        let parts: Vec<_> = file.as_deref().into_iter().chain(self.member.as_deref()).collect();
        parts.join("!")
    }

    /// `path!member (target)`, as reports name a code object.
    pub fn with_target(&self) -> String {
        match self.target {
            Some(target) => format!("{self} ({target})"),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.path.to_string_lossy()))?;
        self.member.iter().try_for_each(|member| write!(f, "!{}", printable(member)))
    }
}

/// serde refuses a path that is not UTF-8.
fn lossy_path<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&path.to_string_lossy())
}
