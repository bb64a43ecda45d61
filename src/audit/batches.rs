//! The order in which functions are checked. A callee follows the caller that has had it decoded,
//! so that it is neither decoded again nor kept for long.

use fixedbitset::FixedBitSet;

use crate::ir::{FunctionId, Program};
use crate::text::NameFilter;

const MIN_CALLEES_PER_THREAD: usize = 16;
/// Each batch looks at every callee.
const MAX_BATCHES: usize = 64;

pub(super) struct Batches {
    entry_points: Option<Vec<FunctionId>>,
    /// The last is next. A compiler puts a callee above its callers.
    callees: Vec<FunctionId>,
    moved_up: FixedBitSet,
    size: usize,
}

impl Batches {
    pub(super) fn new(program: &Program<'_>, functions: &NameFilter) -> Self {
        let is_selected = |&it: &FunctionId| program.is_selected(&program.extents[it], functions);
        let selected = program.function_ids().filter(is_selected);
        let (entry_points, callees): (Vec<_>, Vec<_>) =
            selected.partition(|&it| program.extents[it].is_entry_point());
        let least = MIN_CALLEES_PER_THREAD * rayon::current_num_threads();
        Self {
            entry_points: Some(entry_points),
            size: callees.len().div_ceil(MAX_BATCHES).max(least),
            callees,
            moved_up: FixedBitSet::with_capacity(program.extents.len()),
        }
    }

    pub(super) fn next(&mut self, program: &Program<'_>) -> Option<Vec<FunctionId>> {
        self.entry_points.take().or_else(|| {
            let is_new = |it: &mut FunctionId| program.keeps(*it) && !self.moved_up.put(it.index());
            let decoded: Vec<_> = self.callees.extract_if(.., is_new).collect();
            self.callees.extend(decoded);
            let first = self.callees.len().saturating_sub(self.size);
            Some(self.callees.drain(first..).rev().collect::<Vec<_>>()).filter(|it| !it.is_empty())
        })
    }
}
