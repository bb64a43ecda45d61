#![doc = include_str!("../docs/library.md")]

pub mod analysis;
mod asm;
mod audit;
pub mod bisect;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod code_object;
pub mod container;
pub mod ir;
pub mod job;
mod lift;
mod replace;
mod report;
mod retarget;
mod rewrite;
mod rules;
pub mod sizes;
mod text;
pub mod timing;
mod verify;

pub use asm::diff::resources::{KernelChange, kernel_changes};
pub use asm::diff::{DiffLine, FunctionDiff, PropertyChange, ResourceChange, diff, object_changes};
pub use asm::listing::{DecodedFunction, ListingFormat, Printer, decode_functions, disassemble};
pub use asm::patch::{Matches, Patch};
pub use asm::source::{MacroEdit, SourceError, SourcePatch, SourceRepair, repair_source};
pub use audit::{
    Audit, AuditCache, AuditOptions, Baseline, Finding, LdsCoverage, Line, Occurrences, Pattern,
    Related, Relation, Triage, Unanalysed, audit, audit_for_baseline,
};
pub use code_object::{
    CodeObject, Kernel, KernelArgument, KernelDescriptor, KernelNote, ObjectError, RegisterCounts,
    Source,
};
pub use ir::Part;
pub use replace::{ReplaceError, Replacing, replace_kernels, replace_object};
pub use retarget::{RetargetError, Retargeting, retarget};
pub use rewrite::{
    Edits, FixOptions, Forced, Label, Notice, NoticeKind, Piece, Place, Recompute, RewriteError,
    Rewritten, Saved, apply_and_repair, fix,
};
pub use rules::{
    Distance, Event, Group, Manual, Rank, Remedy, Rule, SampledArgument, Severity, UnknownSeverity,
    Witness, Xnack,
};
pub use text::{FormatError, NameFilter, TextFileError, demangle, read_text, read_text_from};
pub use verify::{Map, VerifyError, verify, verify_replacement};
pub use wavemend_decoder as decoder;
