//! Finds the nops that may be removed, provided that no rule needs them.

use std::collections::HashSet;

use wavemend_decoder::{Class, Property};

use super::Recompute;
use super::trial::Proposal;
use crate::ir::{BlockId, Exit, Function, Inst, InstId};

/// Within `reach` wait states of a call, a nop may guard something on its other side.
pub(super) fn removable(function: &Function, what: Recompute, reach: usize) -> Vec<Proposal> {
    let may_go = |&(index, inst): &(InstId, &Inst)| {
        inst.is(Class::NOP)
            && !function.is_in_preload_header(inst)
            && (what.clause_breaks && is_clause_break(function, index)
                || what.nops
                    && !may_shift_a_branch(function, index)
                    && !is_near_a_call(function, index, reach))
    };
    function.reachable_insts().filter(may_go).map(|(index, _)| Proposal::removal(index)).collect()
}

fn previous(function: &Function, index: InstId) -> Option<&Inst> {
    function.above(index).iter().rfind(|inst| !inst.is_removed())
}

fn is_clause_break(function: &Function, index: InstId) -> bool {
    let next = function.below(index).iter().find(|inst| !inst.is_removed());
    let splits = |class| {
        [previous(function, index), next].iter().all(|inst| inst.is_some_and(|inst| inst.is(class)))
    };
    function[index].wait_states == 1 && (splits(Class::SMEM) || splits(Class::VMEM))
}

/// On gfx10.1 a nop after a branch keeps its offset from being 0x3f. Layout would put it back.
fn may_shift_a_branch(function: &Function, index: InstId) -> bool {
    function.isa.processor().has(Property::Offset3fBug)
        && previous(function, index).is_some_and(|inst| inst.is(Class::BRANCH))
}

fn is_near_a_call(function: &Function, index: InstId, reach: usize) -> bool {
    let leaves = |block: BlockId| function.cfg[block].exit != Exit::Local;
    let is_callee = function.descriptor().is_none();
    let forward = |index: InstId| {
        let block = function.cfg.block_of(index);
        if index + 1 < function.cfg[block].insts.end {
            return Some(vec![index + 1]);
        }
        (!leaves(block)).then(|| {
            function
                .cfg
                .successors(block)
                .iter()
                .map(|&next| function.cfg[next].insts.start)
                .collect()
        })
    };
    let backward = |index: InstId| {
        let block = function.cfg.block_of(index);
        let is_entered = is_callee && function.cfg.entries.contains(&block)
            || function.cfg.predecessors(block).iter().any(|&it| leaves(it));
        (index > function.cfg[block].insts.start || !is_entered)
            .then(|| function.cfg.insts_before(index).collect())
    };
    meets_an_edge(function, index, reach, forward)
        || meets_an_edge(function, index, reach, backward)
}

/// `neighbours` gives `None` at an edge. Nops are not counted, since they may be removed too.
fn meets_an_edge(
    function: &Function,
    start: InstId,
    reach: usize,
    neighbours: impl Fn(InstId) -> Option<Vec<InstId>>,
) -> bool {
    let mut pending = vec![(start, 0)];
    let mut seen = HashSet::new();
    while let Some((index, distance)) = pending.pop() {
        let inst = &function[index];
        let distance = distance + usize::from(!inst.is_idle());
        if distance < reach && seen.insert((index, distance)) {
            let Some(next) = neighbours(index) else { return true };
            pending.extend(next.into_iter().map(|index| (index, distance)));
        }
    }
    false
}
