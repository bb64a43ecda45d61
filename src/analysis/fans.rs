//! Carries dataflow states between many blocks that all have the same neighbours.
//!
//! Each call of a local subroutine may lead to several, and each of these may return to any call.
//! Joining the states once, for each neighbour to fetch, takes a sum of steps and not their product.

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use crate::ir::BlockId;

/// Blocks with fewer neighbours hand their state on directly.
pub(super) const MIN_NEIGHBOURS: usize = 5;

pub(super) struct Fans<'a, State> {
    by_neighbours: FxHashMap<&'a [BlockId], usize>,
    states: Vec<Option<State>>,
    /// The fans that lead to each block.
    sources: IndexVec<BlockId, Vec<usize>>,
}

impl<'a, State> Fans<'a, State> {
    pub(super) fn new() -> Self {
        Self { by_neighbours: FxHashMap::default(), states: Vec::new(), sources: IndexVec::new() }
    }

    /// The state that is on its way to all of `neighbours`.
    pub(super) fn towards(&mut self, neighbours: &'a [BlockId]) -> &mut Option<State> {
        let fan = *self.by_neighbours.entry(neighbours).or_insert_with(|| {
            for &block in neighbours {
                if self.sources.len() <= block.index() {
                    self.sources.resize(block.index() + 1, Vec::new());
                }
                self.sources[block].push(self.states.len());
            }
            self.states.push(None);
            self.states.len() - 1
        });
        &mut self.states[fan]
    }

    pub(super) fn reaching(&self, block: BlockId) -> impl Iterator<Item = &State> {
        self.sources[block].iter().filter_map(|&fan| self.states[fan].as_ref())
    }
}
