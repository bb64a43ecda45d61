#![doc = include_str!("lib.md")]

mod audit;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod baseline;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod code_object;
pub mod container;
mod diff;
mod edits;
mod emit;
mod lift;
mod listing;
mod map;
mod names;
mod patch;
mod repair;
#[cfg(feature = "cli")]
mod report;
mod revision;
mod rewrite;
mod rewrite_error;
mod rules;
mod scope;
pub mod sizes;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod text_file;
mod usage;
mod verify;

pub use audit::{Audit, AuditOptions, Finding, Line, Unanalysed, audit};
pub use baseline::Baseline;
pub use code_object::{CodeObject, Kernel, ObjectError, Source};
pub use diff::{DiffLine, FunctionDiff, PropertyChange, ResourceChange, diff};
pub use edits::{Edits, Label, Part, Piece, Place, RegisterCounts};
pub use listing::{DecodedFunction, decode_functions, disassemble};
pub use map::Map;
pub use names::{NameFilter, demangle};
pub use patch::{Matches, Patch};
pub use repair::{Forced, Recompute, Saved};
pub use rewrite::{FixOptions, Rewritten, apply_and_repair, fix};
pub use rewrite_error::RewriteError;
pub use rules::{Distance, Group, Manual, Rule, Severity, UnknownSeverity};
pub use scope::Scope;
pub use text_file::FormatError;
pub use verify::{VerifyError, verify};
pub use wavemend_decoder as decoder;
