//! The symbolic value of every scalar register, SCC included, throughout a function.
//!
//! This is value numbering in SSA form: a term that a register holds at some point names only
//! definitions that dominate that point, each by its latest run.

use index_vec::{IndexVec, index_vec};
use wavemend_decoder::{Registers, WaveSize};

use super::demand;
use super::execute::{Executor, SCC, SLOTS, State};
use super::terms::{Slot, Term, TermId, Terms};
use crate::code_object::CodeObject;
use crate::ir::{BlockId, Exit, Function, Inst, InstId, RegSet};

/// Each sweep finds the registers that one more level of loops changes.
const MAX_SWEEPS: usize = 32;

pub(crate) struct ScalarValues<'a> {
    function: &'a Function,
    executor: Executor<'a>,
    at_entry: State,
    at_start: IndexVec<BlockId, State>,
    /// After any call that ends the block.
    at_end: IndexVec<BlockId, State>,
}

impl<'a> ScalarValues<'a> {
    /// `None` if some path of the function is not known, or its loops nest too deep. With no
    /// `object` to say which literals the linker fills in, each is taken at face value.
    pub(crate) fn new(object: Option<&'a CodeObject<'a>>, function: &'a Function) -> Option<Self> {
        Self::solve(Executor::new(object, function, None), function, &function.cfg.table(true))
    }

    /// For the blocks of `region` alone, which must hold every block that leads into it. Only the
    /// registers that `ask` adds for an instruction have their right values before it.
    pub(crate) fn within(
        object: &'a CodeObject<'a>,
        function: &'a Function,
        region: &IndexVec<BlockId, bool>,
        ask: impl Fn(&Inst, &mut RegSet),
    ) -> Option<Self> {
        let only = demand::contributors(function, region, ask);
        Self::solve(Executor::new(Some(object), function, Some(only)), function, region)
    }

    fn solve(
        mut executor: Executor<'a>,
        function: &'a Function,
        region: &IndexVec<BlockId, bool>,
    ) -> Option<Self> {
        if !function.obstacles.is_empty() {
            return None;
        }
        let at_entry: State =
            std::array::from_fn(|slot| executor.terms.intern(Term::Entry(slot as Slot)));
        let cfg = &function.cfg;
        let order: Vec<_> = cfg.order.iter().copied().filter(|&it| region[it]).collect();
        let blocks = order.iter().max().map_or(0, |last| last.index() + 1);
        let mut values = Self {
            function,
            executor,
            at_entry,
            at_start: index_vec![at_entry; blocks],
            at_end: index_vec![at_entry; blocks],
        };
        let ranks = cfg.ranks();
        let mut loop_phis: IndexVec<BlockId, _> = index_vec![[false; SLOTS]; blocks];
        for sweep in 0..MAX_SWEEPS {
            for &block in &order {
                let earlier =
                    cfg.predecessors(block).iter().copied().filter(|&it| ranks[it] < ranks[block]);
                let state = values.joined(block, earlier, &loop_phis[block]);
                if sweep == 0 || state != values.at_start[block] {
                    values.run(block, state);
                }
            }
            // A sweep assumes that a back edge brings nothing new, until it is seen to.
            let mut is_settled = true;
            for &block in &order {
                for &latch in
                    cfg.predecessors(block).iter().filter(|&&it| ranks[it] >= ranks[block])
                {
                    let (start, end) = (&values.at_start[block], &values.at_end[latch]);
                    for slot in (0..SLOTS).filter(|&slot| start[slot] != end[slot]) {
                        is_settled &= std::mem::replace(&mut loop_phis[block][slot], true);
                    }
                }
            }
            if is_settled {
                return Some(values);
            }
        }
        None
    }

    fn joined(
        &mut self,
        block: BlockId,
        earlier: impl Iterator<Item = BlockId>,
        loop_phis: &[bool; SLOTS],
    ) -> State {
        let cfg = &self.function.cfg;
        let entry = cfg.entries.contains(&block).then_some(&self.at_entry);
        let mut incoming = entry.into_iter().chain(earlier.map(|it| &self.at_end[it]));
        let mut state = *incoming.next().unwrap_or(&self.at_entry);
        let mut is_phi = *loop_phis;
        for other in incoming {
            (0..SLOTS).for_each(|slot| is_phi[slot] |= state[slot] != other[slot]);
        }
        let terms = &mut self.executor.terms;
        for slot in (0..SLOTS).filter(|&slot| is_phi[slot]) {
            let (phi, before) = (Term::Phi(block, slot as Slot), self.at_start[block][slot]);
            state[slot] = if terms[before] == phi { before } else { terms.intern(phi) };
        }
        state
    }

    fn run(&mut self, block: BlockId, mut state: State) {
        let cfg = &self.function.cfg;
        self.at_start[block] = state;
        cfg[block].insts.iter().for_each(|inst| self.executor.execute(inst, &mut state));
        if matches!(cfg[block].exit, Exit::Call(_)) {
            self.executor.return_from_call(cfg[block].insts.last(), &mut state);
        }
        self.at_end[block] = state;
    }

    pub(crate) fn terms(&self) -> &Terms {
        &self.executor.terms
    }

    pub(crate) fn at_end(&self, block: BlockId, slot: Slot) -> TermId {
        self.at_end[block][usize::from(slot)]
    }

    /// Shows `visit` each instruction of a reachable block, with what the slots hold before it.
    pub(crate) fn visit(&mut self, block: BlockId, mut visit: impl FnMut(InstId, &State, &Terms)) {
        let mut state = self.at_start[block];
        for inst in self.function.cfg[block].insts {
            visit(inst, &state, &self.executor.terms);
            self.executor.execute(inst, &mut state);
        }
    }

    /// A term that is not 0 exactly if the conditional branch that ends `block` is taken.
    pub(crate) fn branch_condition(&mut self, block: BlockId) -> Option<TermId> {
        let width = if self.function.isa.wave_size() == WaveSize::Wave32 { 1 } else { 2 };
        let (tested, if_nonzero) = self.function.last_in(block).branch_test(width)?;
        let is_set = if tested == Registers::SCC {
            self.at_end(block, SCC)
        } else {
            let words = [0, 1].map(|word| Some(self.at_end[block][tested.indices().start + word]));
            self.executor.has_any_bit(words, width.into())?
        };
        Some(if if_nonzero { is_set } else { self.executor.terms.is_zero(is_set) })
    }
}
