//! Text that people read and write: names and globs, and the files that wavemend keeps.

mod file;
mod names;

pub use self::file::FormatError;
pub(crate) use self::file::{
    SCHEMA, from_json, from_toml, quoted, read, target_id, to_json, write_json,
};
pub use self::names::{NameFilter, demangle};
pub(crate) use self::names::{demangled_forms, needs_escape, printable};
