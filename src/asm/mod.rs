//! Code as text: listings, the patches that are written against them, and their differences.

pub(crate) mod diff;
pub(crate) mod listing;
pub(crate) mod patch;
