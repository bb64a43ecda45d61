//! Turns faults into edits, and removes the waits and nops that nothing needs.
//!
//! A function is repaired as a [`Draft`] in memory, checked again after each round, and only then
//! compared with the original to make [`Edits`](crate::Edits).

mod draft;
mod force;
mod older;
mod recompute;
pub(crate) mod registers;
mod remedies;
mod weakened;

pub(crate) use self::draft::Draft;
pub use self::force::Forced;
pub(crate) use self::force::{force_nops, force_waits};
pub(crate) use self::older::OlderFaults;
pub(crate) use self::recompute::{CallGuard, Recomputer};
pub use self::recompute::{Recompute, Saved};
pub(crate) use self::remedies::Repairer;
