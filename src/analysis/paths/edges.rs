//! What each edge of the control-flow graph demands of the terms, and does to them.

use fixedbitset::FixedBitSet;
use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use wavemend_decoder::{Operation, Role};

use super::facts::{Background, Facts};
use crate::analysis::values::intervals::Intervals;
use crate::analysis::values::scalars::ScalarValues;
use crate::analysis::values::terms::{Slot, Term, TermId};
use crate::ir::{BlockId, Function, Inst, RegSet};

/// The phis that are known to hold a code address, sorted. These are the return addresses of local
/// subroutines, so paths that differ in them are never merged.
pub(super) type Context = Vec<(TermId, u32)>;

/// How a block chooses among its successors.
#[derive(Clone, Copy)]
enum Choice {
    Any,
    /// The first if this is not 0, and otherwise the second.
    Condition(TermId),
    /// The one at this address.
    Address(TermId),
}

pub(super) struct Edges<'a> {
    function: &'a Function,
    /// No edge leaves these blocks.
    region: IndexVec<BlockId, bool>,
    values: ScalarValues<'a>,
    bounds: Facts,
    choices: IndexVec<BlockId, Choice>,
    /// The terms that some choice depends on, numbered from 0.
    numbers: FxHashMap<TermId, usize>,
    /// By those numbers, the terms at a block's start on which a later choice depends. Facts about
    /// any other are dropped, and so is each fact before its term gets a new value.
    live_in: IndexVec<BlockId, FixedBitSet>,
    live_phis: IndexVec<BlockId, Vec<(TermId, Slot)>>,
    /// By term, the last place that defines a part of it.
    definitions: IndexVec<TermId, Option<Definition>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Definition {
    rank: usize,
    /// Otherwise it is a phi, at the start.
    is_inside: bool,
    block: BlockId,
}

impl<'a> Edges<'a> {
    /// `bounds` gives the values that a term has on every path, if it knows.
    pub(super) fn new(
        function: &'a Function,
        region: &IndexVec<BlockId, bool>,
        mut values: ScalarValues<'a>,
        bounds: impl Fn(Term) -> Option<Intervals>,
    ) -> Self {
        let cfg = &function.cfg;
        let mut choices = cfg.table(Choice::Any);
        for &block in
            cfg.order.iter().filter(|&&block| region[block] && cfg.successors(block).len() > 1)
        {
            choices[block] = choice(function, &mut values, block).unwrap_or(Choice::Any);
        }
        let (terms, ranks) = (values.terms(), cfg.ranks());
        let (mut definitions, mut known) = (IndexVec::with_capacity(terms.len()), Facts::default());
        for id in (0..terms.len()).map(TermId::new) {
            let at = |block, is_inside| Some(Definition { rank: ranks[block], is_inside, block });
            let definition = match terms[id] {
                Term::Written(inst, _) => at(cfg.block_of(inst), true),
                Term::Phi(block, _) => at(block, false),
                term => term.operands().filter_map(|it| definitions[it]).max(),
            };
            definitions.push(definition);
            bounds(terms[id]).into_iter().for_each(|values| known.set(id, values));
        }
        let (live_in, live_phis) = (cfg.table(FixedBitSet::new()), cfg.table(Vec::new()));
        let numbers = FxHashMap::default();
        let mut edges = Self {
            function,
            region: region.clone(),
            values,
            bounds: known,
            choices,
            numbers,
            live_in,
            live_phis,
            definitions,
        };
        edges.find_live_terms();
        edges
    }

    /// Walks back from each use of a term to its definition.
    fn find_live_terms(&mut self) {
        let (cfg, terms) = (&self.function.cfg, self.values.terms());
        let tested = |&block: &BlockId| match self.choices[block] {
            Choice::Condition(term) | Choice::Address(term) => Some((term, block)),
            Choice::Any => None,
        };
        let mut uses: Vec<(TermId, BlockId)> = cfg.order.iter().filter_map(tested).collect();
        let mut pending = Vec::new();
        while let Some((term, user)) = uses.pop() {
            uses.extend(terms[term].operands().map(|operand| (operand, user)));
            // No fact is kept about these, only about their operands.
            if matches!(
                terms[term],
                Term::Constant(_) | Term::Address(_) | Term::Plus(..) | Term::Within(..)
            ) {
                continue;
            }
            let next_number = self.numbers.len();
            let number = *self.numbers.entry(term).or_insert(next_number);
            pending.push(user);
            while let Some(block) = pending.pop() {
                let definition = self.definitions[term].filter(|it| it.block == block);
                if definition.is_some_and(|it| it.is_inside) || self.live_in[block].contains(number)
                {
                    continue;
                }
                self.live_in[block].grow_and_insert(number);
                match (definition, terms[term]) {
                    (None, _) => pending.extend(cfg.predecessors(block)),
                    (_, Term::Phi(_, slot)) => {
                        self.live_phis[block].push((term, slot));
                        uses.extend(
                            cfg.predecessors(block)
                                .iter()
                                .map(|&it| (self.values.at_end(it, slot), it)),
                        );
                    }
                    _ => {}
                }
            }
        }
    }

    /// Calls `arrive` for each successor of `block` that a path with these facts can go to.
    pub(super) fn leave(
        &self,
        block: BlockId,
        context: &Context,
        facts: &Facts,
        mut arrive: impl FnMut(BlockId, Context, Facts),
    ) {
        let successors = self.function.cfg.successors(block);
        let target = match self.choices[block] {
            Choice::Address(term) => self.address(term, context),
            _ => None,
        };
        let only = target.and_then(|target| {
            successors.iter().find(|&&it| self.function.block_address(it) as u32 == target)
        });
        for (position, &next) in only.map_or(successors, std::slice::from_ref).iter().enumerate() {
            if !self.region[next] {
                continue;
            }
            let mut facts = facts.clone();
            if let Choice::Condition(term) = self.choices[block] {
                let truth = if position == 0 { Intervals::NONZERO } else { Intervals::ZERO };
                if !facts.assume(term, truth, &self.background()) {
                    continue;
                }
            }
            let context = self.enter(block, next, context, &mut facts);
            arrive(next, context, facts);
        }
    }

    /// Gives the phis of `block` their values, and forgets what no longer matters.
    fn enter(
        &self,
        from: BlockId,
        block: BlockId,
        context: &Context,
        facts: &mut Facts,
    ) -> Context {
        let carries_over = |term: TermId| {
            self.numbers.get(&term).is_some_and(|&number| self.live_in[block].contains(number))
                && self.definitions[term].is_none_or(|it| it.block != block)
        };
        let mut next_context: Context =
            context.iter().copied().filter(|it| carries_over(it.0)).collect();
        let mut phis = Vec::with_capacity(self.live_phis[block].len());
        for &(phi, slot) in &self.live_phis[block] {
            let incoming = self.values.at_end(from, slot);
            match self.address(incoming, context) {
                Some(address) => next_context.push((phi, address)),
                None => phis.push((phi, facts.values(incoming, &self.background()))),
            }
        }
        facts.retain(carries_over);
        phis.into_iter().for_each(|(phi, values)| facts.set(phi, values));
        next_context.sort_unstable();
        next_context
    }

    fn address(&self, term: TermId, context: &Context) -> Option<u32> {
        match self.values.terms()[term] {
            Term::Address(address) => Some(address),
            _ => context.iter().find(|it| it.0 == term).map(|it| it.1),
        }
    }

    fn background(&self) -> Background<'_> {
        Background { terms: self.values.terms(), bounds: &self.bounds }
    }
}

/// Adds the registers that decide where an instruction leads.
#[inline]
pub(super) fn add_tested(function: &Function, inst: &Inst, tested: &mut RegSet) {
    let registers = match inst.operation {
        Operation::SetPc | Operation::SwapPc => function.registers(inst, Role::Src0),
        _ => inst.branch_test(2).map(|test| test.0),
    };
    registers.into_iter().for_each(|it| tested.insert(it));
}

/// `block` has several successors.
fn choice(function: &Function, values: &mut ScalarValues<'_>, block: BlockId) -> Option<Choice> {
    let jump = function.last_in(block);
    let is_call =
        |block| matches!(function.last_in(block).operation, Operation::Call | Operation::SwapPc);
    // Which of several subroutines a call picks hardly matters, and would multiply the paths.
    let may_return =
        || function.cfg.successors(block).iter().any(|&next| next > 0 && is_call(next - 1));
    if jump.operation == Operation::SetPc || jump.operation == Operation::SwapPc && may_return() {
        let slot = usize::from(function.registers(jump, Role::Src0)?.first());
        let mut target = None;
        values.visit(block, |_, state, _| target = state.get(slot).copied());
        return target.map(Choice::Address);
    }
    values.branch_condition(block).map(Choice::Condition)
}
