//! The forward solver that every dataflow analysis shares.

use std::collections::BTreeMap;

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
    let mut queue = Sweep { waiting: vec![0; function.order.len().div_ceil(64)], next: 0 };
    function.entries.iter().chain(&function.stranded).for_each(|&block| queue.add(rank[block]));
    let mut state = State::default();
    while let Some(position) = queue.take() {
        let block = function.order[position];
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
            if changed {
                queue.add(rank[successor]);
            }
        }
    }
    states
}

/// Blocks to visit, by their place in reverse postorder. The target of a back edge waits for the
/// next sweep, so that nested loops settle together and not once for each round of the outer one.
struct Sweep {
    /// A bit for each place.
    waiting: Vec<u64>,
    next: usize,
}

impl Sweep {
    fn add(&mut self, place: usize) {
        self.waiting[place / 64] |= 1 << (place % 64);
    }

    fn take(&mut self) -> Option<usize> {
        let place = self.first_from(self.next).or_else(|| self.first_from(0))?;
        self.waiting[place / 64] &= !(1 << (place % 64));
        self.next = place + 1;
        Some(place)
    }

    fn first_from(&self, place: usize) -> Option<usize> {
        let rest_of_word = self.waiting.get(place / 64)? >> (place % 64);
        if rest_of_word != 0 {
            return Some(place + rest_of_word.trailing_zeros() as usize);
        }
        let mut later = self.waiting.iter().enumerate().skip(place / 64 + 1);
        later.find(|it| *it.1 != 0).map(|(word, bits)| 64 * word + bits.trailing_zeros() as usize)
    }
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
        if !found.is_empty() {
            by_block.insert(block, found);
        } else if !by_block.is_empty() {
            by_block.remove(&block);
        }
    });
    by_block.into_values().flatten().collect()
}
