//! Compares two code objects function by function, ignoring where things are.

mod code;
mod pairs;
pub(crate) mod resources;

use std::collections::HashMap;

use rayon::prelude::*;
use serde::Serialize;

use self::pairs::Version;
pub use self::resources::ResourceChange;
use crate::lift::{Extent, Program};
use crate::{CodeObject, NameFilter};

/// A function that was changed, added or removed.
#[derive(Clone, PartialEq, Eq, Debug, Serialize)]
#[non_exhaustive]
pub struct FunctionDiff {
    /// Its symbol.
    pub name: String,
    /// The bytes of code that it had; `None` if it is new.
    pub old_size: Option<u64>,
    /// The bytes of code that it has; `None` if it is gone.
    pub new_size: Option<u64>,
    /// What changed in a kernel's registers, memory and occupancy.
    pub resources: Vec<ResourceChange>,
    /// Each run of changes, with a few unchanged instructions around it. None for a function that
    /// is new or gone.
    pub hunks: Vec<Vec<DiffLine>>,
}

/// An instruction of the old function, of the new one, or of both.
#[derive(Clone, PartialEq, Eq, Debug, Serialize)]
#[non_exhaustive]
pub struct DiffLine {
    /// Its old address; `None` if it was added.
    pub old: Option<u64>,
    /// Its new address; `None` if it was removed.
    pub new: Option<u64>,
    /// The label that stands before it in a listing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// As in a listing: of the new function, unless it was removed.
    pub text: String,
}

/// The functions that differ, of those that `functions` matches. An instruction whose branch offset
/// or PC-relative distance changed is the same as long as it leads to the same place. Data is not
/// compared.
pub fn diff(
    old: &CodeObject<'_>,
    new: &CodeObject<'_>,
    functions: &NameFilter,
) -> Vec<FunctionDiff> {
    if old.bytes() == new.bytes() {
        return Vec::new();
    }
    let resources: HashMap<_, _> =
        resources::changes(old, new).into_iter().map(|it| (it.kernel, it.changes)).collect();
    let (old, new) = (Program::new(old), Program::new(new));
    let (old, new) = (Version::new(&old), Version::new(&new));
    let compare = |(before, after): (Option<&Extent<'_>>, Option<&Extent<'_>>)| {
        let (version, extent) = after.map(|it| (&new, it)).or(before.map(|it| (&old, it)))?;
        if !version.program.is_selected(extent, functions) {
            return None;
        }
        let size = |extent: &Extent<'_>| extent.end - extent.symbol;
        let mut function = FunctionDiff {
            name: extent.name.to_string(),
            old_size: before.map(size),
            new_size: after.map(size),
            resources: resources.get(&*extent.name).cloned().unwrap_or_default(),
            hunks: Vec::new(),
        };
        let Some((before, after)) = before.zip(after) else { return Some(function) };
        function.resources.extend(resources::symbol_size(before, after));
        function.hunks = code::hunks((&old, before), (&new, after));
        (!function.hunks.is_empty() || !function.resources.is_empty()).then_some(function)
    };
    old.pair_with(&new).into_par_iter().filter_map(compare).collect()
}
