//! Audit, repair and patch compiled AMD GPU code.

#[allow(dead_code, unused_imports)]
mod code_object;
#[allow(dead_code)]
mod edits;
mod emit;
#[allow(dead_code)]
mod map;
mod verify;
pub mod container;
#[allow(dead_code)]
mod names;
#[allow(dead_code)]
mod text_file;

pub use code_object::{CodeObject, Kernel, ObjectError, Source};
pub use edits::{Edits, Label, Part, Piece, Place, RegisterCounts};
pub use emit::RewriteError;
pub use map::Map;
pub use verify::{VerifyError, verify};
pub use names::{NameFilter, demangle};
pub use text_file::FormatError;
