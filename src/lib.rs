//! Audit, repair and patch compiled AMD GPU code.

#[allow(dead_code)]
mod names;

pub use names::{NameFilter, demangle};
