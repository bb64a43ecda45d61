//! Finds the nops that may go if no rule misses them.

use std::collections::HashSet;

use wavemend_decoder::{Class, Family};

use super::Recompute;
use super::trial::Proposal;
use crate::lift::{Exit, Function, Step};

/// Within `reach` wait states of a call, a nop may guard something on its other side.
pub(super) fn removable(function: &Function, what: Recompute, reach: usize) -> Vec<Proposal> {
    let may_go = |&(index, step): &(usize, &Step)| {
        step.is(Class::NOP)
            && !function.is_in_preload_header(step)
            && (what.clause_breaks && is_clause_break(function, index)
                || what.nops
                    && !may_shift_a_branch(function, index)
                    && !is_near_a_call(function, index, reach))
    };
    function.live_steps().filter(may_go).map(|(index, _)| Proposal::removal(index)).collect()
}

fn previous(function: &Function, index: usize) -> Option<&Step> {
    function.steps[..index].iter().rfind(|step| !step.is_removed())
}

fn is_clause_break(function: &Function, index: usize) -> bool {
    let next = function.steps[index + 1..].iter().find(|step| !step.is_removed());
    let splits = |class| {
        [previous(function, index), next].iter().all(|step| step.is_some_and(|step| step.is(class)))
    };
    function.steps[index].wait_states == 1 && (splits(Class::SMEM) || splits(Class::VMEM))
}

/// On gfx10.1 a nop after a branch keeps its offset from being 0x3f. Layout would put it back.
fn may_shift_a_branch(function: &Function, index: usize) -> bool {
    function.isa.processor().family() == Family::Gfx101
        && previous(function, index).is_some_and(|step| step.is(Class::BRANCH))
}

fn is_near_a_call(function: &Function, index: usize, reach: usize) -> bool {
    let leaves = |block: usize| function.blocks[block].exit != Exit::Local;
    let is_callee = function.descriptor().is_none();
    let forward = |index: usize| {
        let block = function.block_of(index);
        if index + 1 < function.blocks[block].steps.end {
            return Some(vec![index + 1]);
        }
        (!leaves(block)).then(|| {
            function
                .successors(block)
                .iter()
                .map(|&next| function.blocks[next].steps.start)
                .collect()
        })
    };
    let backward = |index: usize| {
        let block = function.block_of(index);
        let is_entered = is_callee && function.entries.contains(&block)
            || function.predecessors(block).iter().any(|&it| leaves(it));
        (index > function.blocks[block].steps.start || !is_entered)
            .then(|| function.steps_before(index).collect())
    };
    meets_an_edge(function, index, reach, forward)
        || meets_an_edge(function, index, reach, backward)
}

/// `neighbours` gives `None` at an edge. Nops count for nothing, since they may go too.
fn meets_an_edge(
    function: &Function,
    start: usize,
    reach: usize,
    neighbours: impl Fn(usize) -> Option<Vec<usize>>,
) -> bool {
    let mut pending = vec![(start, 0)];
    let mut seen = HashSet::new();
    while let Some((index, distance)) = pending.pop() {
        let step = &function.steps[index];
        let distance = distance + usize::from(!step.is_idle());
        if distance < reach && seen.insert((index, distance)) {
            let Some(next) = neighbours(index) else { return true };
            pending.extend(next.into_iter().map(|index| (index, distance)));
        }
    }
    false
}
