//! Audit, repair and patch compiled AMD GPU code.

#[allow(dead_code)]
mod names;
#[allow(dead_code)]
mod text_file;

pub use names::{NameFilter, demangle};
pub use text_file::FormatError;
