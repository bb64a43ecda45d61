//! Compares two code objects function by function, ignoring where things are.

mod code;
mod descriptor;
pub(crate) mod matching;
mod metadata;
mod pairs;
pub(crate) mod resources;

use rayon::prelude::*;
use serde::Serialize;

use self::pairs::Pair;
use self::resources::Declarations;
pub use self::resources::{PropertyChange, ResourceChange};
use crate::code_object::CodeObject;
use crate::code_object::descriptor_fields::PREFETCH_LINES;
use crate::ir::Program;
use crate::text::NameFilter;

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
    /// What changed in a kernel's registers, memory and occupancy, and in its descriptor's fields.
    pub resources: Vec<ResourceChange>,
    /// What else changed in how a kernel is declared.
    pub properties: Vec<PropertyChange>,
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
    let declared = [old, new].map(Declarations::read);
    let programs = [old, new].map(Program::new);
    let ([old, new], pairs) = pairs::pair(programs.each_ref());
    let compare = |(before, after): Pair<'_>| {
        let (version, named) = after.map(|it| (&new, it)).or(before.map(|it| (&old, it)))?;
        let own_code = named.extent.filter(|_| !named.is_alias());
        if !own_code.map_or_else(
            || functions.matches(named.name),
            |extent| version.program.is_selected(extent, functions),
        ) {
            return None;
        }
        let mut function = FunctionDiff {
            name: named.name.to_owned(),
            old_size: before.map(|it| it.size()),
            new_size: after.map(|it| it.size()),
            resources: Vec::new(),
            properties: Vec::new(),
            hunks: Vec::new(),
        };
        let Some((before, after)) = before.zip(after) else { return Some(function) };
        (function.resources, function.properties) =
            declared[0].compare(&declared[1], named.name, [before.address, after.address]);
        let is_resized = function.old_size != function.new_size;
        // The prefetch follows the size of the code.
        function.resources.retain(|it| !is_resized || it.resource != PREFETCH_LINES);

        let is_same_code = match before.extent.zip(after.extent) {
            None => !is_resized,
            // Code that two names share is shown under one of them.
            Some((from, to))
                if before.is_alias()
                    && after.is_alias()
                    && old.locate(from.start) == new.locate(to.start) =>
            {
                true
            }
            Some((from, to)) => {
                function.resources.extend(resources::symbol_size(from, to));
                function.hunks = code::hunks((&old, from), (&new, to));
                function.hunks.is_empty()
            }
        };
        let is_same =
            is_same_code && function.resources.is_empty() && function.properties.is_empty();
        (!is_same).then_some(function)
    };
    pairs.into_par_iter().filter_map(compare).collect()
}

/// The differences that belong to no one function: target, code object version and printf formats.
pub fn object_changes(old: &CodeObject<'_>, new: &CodeObject<'_>) -> Vec<PropertyChange> {
    let changes = [
        PropertyChange::between("target", old.target(), new.target()),
        PropertyChange::between("version", old.version(), new.version()),
        metadata::Notes::read(old).printf_change(&metadata::Notes::read(new)),
    ];
    changes.into_iter().flatten().collect()
}
