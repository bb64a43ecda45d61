//! Text that people read and write: names and globs, and the files that wavemend keeps.

mod file;
mod glob_set;
pub(crate) mod json;
mod names;
mod read;

pub use self::file::FormatError;
pub(crate) use self::file::{SCHEMA, from_json, from_toml, quoted, target_id};
pub(crate) use self::glob_set::GlobSet;
pub(crate) use self::json::to_json;
pub(crate) use self::names::printable;
pub use self::names::{NameFilter, demangle};
pub use self::read::{TextFileError, read_text, read_text_from};
