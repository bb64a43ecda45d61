#![doc = include_str!("lib.md")]

mod audit;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod baseline;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[allow(dead_code)]
mod lift;
mod listing;
mod patch;
mod repair;
#[cfg(feature = "cli")]
mod report;
mod revision;
mod rewrite;
mod rules;
mod scope;
pub mod sizes;
mod code_object;
mod edits;
mod diff;
mod emit;
mod map;
mod verify;
pub mod container;
mod names;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod text_file;

pub use scope::Scope;
pub use audit::{Audit, AuditOptions, Finding, Line, Unanalysed, audit};
pub use baseline::Baseline;
pub use repair::{Recompute, Saved};
pub use rewrite::{FixOptions, Rewritten, apply_and_repair, fix};
pub use rules::{Distance, Manual, Rule, Severity, UnknownSeverity};
pub use code_object::{CodeObject, Kernel, ObjectError, Source};
pub use edits::{Edits, Label, Part, Piece, Place, RegisterCounts};
pub use diff::{DiffLine, FunctionDiff, ResourceChange, diff};
pub use listing::{DecodedFunction, decode_functions, disassemble};
pub use patch::{Matches, Patch};
pub use emit::RewriteError;
pub use map::Map;
pub use wavemend_decoder as decoder;
pub use verify::{VerifyError, verify};
pub use names::{NameFilter, demangle};
pub use text_file::FormatError;
