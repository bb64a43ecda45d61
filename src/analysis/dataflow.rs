//! The dataflow solver. It runs forward or backward, and gives the state at any instruction.
//!
//! This analysis finds the instructions after which a barrier may still come:
//!
//! ```
//! use wavemend::analysis::dataflow::{Analysis, Direction, Lattice, Solution};
//! use wavemend::decoder::Class;
//! use wavemend::ir::{Function, InstId, Program};
//!
//! #[derive(Clone, Default)]
//! struct Ahead(bool);
//!
//! impl Lattice for Ahead {
//!     fn join(&mut self, other: &Self) -> bool {
//!         let has_changed = other.0 && !self.0;
//!         self.0 |= other.0;
//!         has_changed
//!     }
//! }
//!
//! struct BarrierAhead;
//!
//! impl Analysis for BarrierAhead {
//!     type State = Ahead;
//!     const DIRECTION: Direction = Direction::Backward;
//!
//!     fn transfer(&self, function: &Function, inst: InstId, state: &mut Ahead) {
//!         state.0 |= function[inst].is(Class::BARRIER);
//!     }
//! }
//!
//! let bytes = std::fs::read("samples/saxpy.co")?;
//! let object = wavemend::CodeObject::parse(&bytes)?;
//! let program = Program::new(&object);
//! let function = program.function(program.find("saxpy").unwrap());
//! let solution = Solution::new(&function, BarrierAhead);
//! assert!(!solution.before(function.inst_ids().start).unwrap().0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use index_vec::IndexVec;

use super::fans::{self, Fans};
use crate::ir::{BlockId, Cfg, Function, InstId, RegSet};

/// What is known at one point of a function. Joins must stop changing it after finitely many steps.
pub trait Lattice: Clone + Default {
    /// Makes `self` hold for the paths of `other` too, and says whether it changed.
    fn join(&mut self, other: &Self) -> bool;
}

/// The union.
impl Lattice for RegSet {
    fn join(&mut self, other: &Self) -> bool {
        let before = *self;
        *self |= *other;
        *self != before
    }
}

/// Which way facts flow.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Direction {
    /// From the entries, as execution does.
    Forward,
    /// From the ends of the function to its entries.
    Backward,
}

/// A dataflow problem.
pub trait Analysis {
    /// Going backward, every block starts from the default state. Going forward, a block does if
    /// only a jump that could not be followed leads to it.
    type State: Lattice;
    /// Which way it runs.
    const DIRECTION: Direction;

    /// Going forward, the state at the function's entries.
    fn entry(&self, _function: &Function) -> Self::State {
        Self::State::default()
    }

    /// Carries the state across one instruction.
    fn transfer(&self, function: &Function, inst: InstId, state: &mut Self::State);

    /// Carries the state across what follows a block's last instruction: a call, a return or the
    /// end of the wave. See the block's [`Exit`](crate::ir::Exit).
    fn transfer_exit(&self, _function: &Function, _block: BlockId, _state: &mut Self::State) {}
}

/// The fixed point of an [`Analysis`] on one function.
#[derive(Clone, Debug)]
pub struct Solution<'a, A: Analysis> {
    function: &'a Function,
    analysis: A,
    states: BlockStates<A::State>,
}

impl<'a, A: Analysis> Solution<'a, A> {
    /// Solves it.
    pub fn new(function: &'a Function, analysis: A) -> Self {
        let transfer =
            |block, state: &mut A::State| run(function, &analysis, block, state, |_, _| {});
        let states = match A::DIRECTION {
            Direction::Forward => forward(&function.cfg, &analysis.entry(function), transfer),
            Direction::Backward => backward(&function.cfg, &A::State::default(), transfer),
        };
        Self { function, analysis, states }
    }

    /// The state just before an instruction runs. `None` if it is unreachable.
    ///
    /// This replays the instruction's block. To look at many, use [`visit`](Self::visit).
    pub fn before(&self, inst: InstId) -> Option<A::State> {
        self.at(inst, A::DIRECTION == Direction::Backward)
    }

    /// The state just after an instruction has run, and before any call that it makes.
    pub fn after(&self, inst: InstId) -> Option<A::State> {
        self.at(inst, A::DIRECTION == Direction::Forward)
    }

    /// Shows `visit` the state before each instruction of a reachable block, in the direction of
    /// the analysis.
    pub fn visit(&self, block: BlockId, visit: impl FnMut(InstId, &A::State)) {
        if let Some(mut state) = self.states[block].clone() {
            run(self.function, &self.analysis, block, &mut state, visit);
        }
    }

    fn at(&self, inst: InstId, includes_it: bool) -> Option<A::State> {
        let (function, block) = (self.function, self.function.cfg.block_of(inst));
        let mut state = self.states[block].clone()?;
        let insts = function.cfg[block].insts.iter();
        if A::DIRECTION == Direction::Backward {
            self.analysis.transfer_exit(function, block, &mut state);
        }
        let transfer = |it| self.analysis.transfer(function, it, &mut state);
        match A::DIRECTION {
            Direction::Forward => insts.take_while(|&it| it < inst).for_each(transfer),
            Direction::Backward => insts.rev().take_while(|&it| it > inst).for_each(transfer),
        }
        if includes_it {
            self.analysis.transfer(function, inst, &mut state);
        }
        Some(state)
    }
}

/// Carries the state across a block, and shows `visit` the state before each instruction.
fn run<A: Analysis>(
    function: &Function,
    analysis: &A,
    block: BlockId,
    state: &mut A::State,
    mut visit: impl FnMut(InstId, &A::State),
) {
    let insts = function.cfg[block].insts.iter();
    if A::DIRECTION == Direction::Forward {
        for inst in insts {
            visit(inst, state);
            analysis.transfer(function, inst, state);
        }
        analysis.transfer_exit(function, block, state);
    } else {
        analysis.transfer_exit(function, block, state);
        for inst in insts.rev() {
            analysis.transfer(function, inst, state);
            visit(inst, state);
        }
    }
}

/// The state on the side of each block where facts flow in. `None` for an unreachable block.
pub(crate) type BlockStates<State> = IndexVec<BlockId, Option<State>>;

/// Solves a forward problem that is stated block by block, as the rules do for speed.
///
/// The last call of `transfer` for a block sees the state that is returned for it, so an analysis
/// can keep its results by block and needs no second pass.
pub(crate) fn forward<State: Lattice>(
    cfg: &Cfg,
    entry: &State,
    transfer: impl FnMut(BlockId, &mut State),
) -> BlockStates<State> {
    let mut states = cfg.table(None);
    cfg.stranded.iter().for_each(|&block| states[block] = Some(State::default()));
    cfg.entries.iter().for_each(|&block| states[block] = Some(entry.clone()));
    iterate(cfg, Direction::Forward, states, transfer)
}

/// Carries states forward over the reachable blocks once, and along no back edge.
pub(crate) fn sweep_once<State: Lattice>(
    cfg: &Cfg,
    entry: &State,
    mut transfer: impl FnMut(BlockId, &mut State),
) {
    let mut states = cfg.table(None);
    cfg.entries.iter().for_each(|&block| states[block] = Some(entry.clone()));
    for &block in &cfg.order {
        let mut state = states[block].take().unwrap_or_default();
        transfer(block, &mut state);
        cfg.successors(block).iter().for_each(|&next| _ = flow_into(&mut states[next], &state));
    }
}

/// Returns whether `known` has changed.
#[inline]
fn flow_into<State: Lattice>(known: &mut Option<State>, state: &State) -> bool {
    match known {
        Some(known) => known.join(state),
        None => {
            *known = Some(state.clone());
            true
        }
    }
}

/// Like [`forward`]. The end of every reachable block starts from `initial`.
pub(crate) fn backward<State: Lattice>(
    cfg: &Cfg,
    initial: &State,
    transfer: impl FnMut(BlockId, &mut State),
) -> BlockStates<State> {
    let mut states = cfg.table(None);
    cfg.order.iter().for_each(|&block| states[block] = Some(initial.clone()));
    iterate(cfg, Direction::Backward, states, transfer)
}

/// Solves forward, and returns what `transfer` pushed on its last call for each block, by block.
pub(crate) fn collect<State: Lattice, Found>(
    cfg: &Cfg,
    entry: &State,
    mut transfer: impl FnMut(BlockId, &mut State, &mut Vec<Found>),
) -> Vec<Found> {
    let mut by_block = BTreeMap::new();
    forward(cfg, entry, |block, state| {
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

/// Sweeps over the blocks until no state changes. The target of a back edge waits for the next
/// sweep, so that nested loops settle together and not once for each trip of the outer one.
#[inline]
fn iterate<State: Lattice>(
    cfg: &Cfg,
    direction: Direction,
    mut states: BlockStates<State>,
    mut transfer: impl FnMut(BlockId, &mut State),
) -> BlockStates<State> {
    let (count, ranks) = (cfg.order.len(), cfg.ranks());
    // From a rank in reverse postorder to a position in the sweep, and back.
    let oriented = |at: usize| if direction == Direction::Forward { at } else { count - 1 - at };
    let mut pending = FixedBitSet::with_capacity(count);
    pending.extend((0..count).filter(|&at| states[cfg.order[oriented(at)]].is_some()));
    // Those that are pending only because a fan which leads to them has changed.
    let mut in_doubt = FixedBitSet::with_capacity(count);
    let (mut fans, mut has_news) = (Fans::new(), FixedBitSet::with_capacity(count));
    let mut state = State::default();
    while !pending.is_clear() {
        for position in 0..count {
            if !pending.contains(position) {
                continue;
            }
            pending.remove(position);
            let block = cfg.order[oriented(position)];
            if has_news.contains(position) {
                has_news.remove(position);
                let mut has_changed = !in_doubt.contains(position);
                fans.reaching(block)
                    .for_each(|it| has_changed |= flow_into(&mut states[block], it));
                if !has_changed {
                    continue;
                }
            }
            let Some(start) = &states[block] else { continue };
            state.clone_from(start);
            transfer(block, &mut state);
            let neighbours = match direction {
                Direction::Forward => cfg.successors(block),
                Direction::Backward => cfg.predecessors(block),
            };
            if neighbours.len() < fans::MIN_NEIGHBOURS {
                for &next in neighbours {
                    if flow_into(&mut states[next], &state) {
                        pending.insert(oriented(ranks[next]));
                        in_doubt.remove(oriented(ranks[next]));
                    }
                }
            } else if flow_into(fans.towards(neighbours), &state) {
                for position in neighbours.iter().map(|&next| oriented(ranks[next])) {
                    has_news.insert(position);
                    if !pending.put(position) {
                        in_doubt.insert(position);
                    }
                }
            }
        }
    }
    states
}
