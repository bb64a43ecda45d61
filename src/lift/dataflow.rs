//! The forward solver that every dataflow analysis shares.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::Function;

/// What is known at one point of a function. The lattice must have finite height.
pub(crate) trait Lattice: Clone {
    /// Makes `self` hold for the paths of `other` too, and says whether it changed.
    fn join(&mut self, other: &Self) -> bool;
}

/// Returns the state at the start of each block; `None` for a block that cannot run.
///
/// `transfer` turns a block's starting state into its final one. Its last call for a block sees
/// the state that is returned, so an analysis can keep its results by block and needs no second
/// pass. Stranded blocks start from the default state.
pub(crate) fn solve<State: Lattice + Default>(
    function: &Function,
    entry: &State,
    mut transfer: impl FnMut(usize, &mut State),
) -> Vec<Option<State>> {
    let mut states: Vec<Option<State>> = vec![None; function.blocks.len()];
    for &block in &function.stranded {
        states[block] = Some(State::default());
    }
    for &block in &function.entries {
        states[block] = Some(entry.clone());
    }

    let mut rank = vec![0; function.blocks.len()];
    for (position, &block) in function.order.iter().enumerate() {
        rank[block] = position;
    }
    // Sweeps in reverse postorder. A back edge waits for the next sweep, so that nested loops
    // settle together and not once for each round of the loop around them.
    let mut queued: Vec<bool> = states.iter().map(Option::is_some).collect();
    let roots = function.entries.iter().chain(&function.stranded);
    let mut queue: BinaryHeap<_> = roots.map(|&block| Reverse((0_u32, rank[block]))).collect();
    let mut state = State::default();
    while let Some(Reverse((sweep, position))) = queue.pop() {
        let block = function.order[position];
        queued[block] = false;
        let Some(start) = &states[block] else { continue };
        state.clone_from(start);
        transfer(block, &mut state);
        for &successor in function.successors(block) {
            let changed = match &mut states[successor] {
                Some(known) => known.join(&state),
                unknown => {
                    *unknown = Some(state.clone());
                    true
                }
            };
            if changed && !std::mem::replace(&mut queued[successor], true) {
                let is_back_edge = rank[successor] <= position;
                queue.push(Reverse((sweep + u32::from(is_back_edge), rank[successor])));
            }
        }
    }
    states
}

/// Solves, and returns what `transfer` pushed on its last call for each block, by block.
pub(crate) fn collect<State: Lattice + Default, Found>(
    function: &Function,
    entry: &State,
    mut transfer: impl FnMut(usize, &mut State, &mut Vec<Found>),
) -> Vec<Found> {
    let mut by_block = BTreeMap::new();
    solve(function, entry, |block, state| {
        let mut found = Vec::new();
        transfer(block, state, &mut found);
        if found.is_empty() {
            by_block.remove(&block);
        } else {
            by_block.insert(block, found);
        }
    });
    by_block.into_values().flatten().collect()
}
