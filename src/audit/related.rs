//! The branches that a path takes, and the compares that decide them.

use std::sync::Arc;

use wavemend_decoder::{Class, Operation};

use super::labels::Labels;
use super::{Related, Relation};
use crate::ir::{BlockId, Function, Inst};
use crate::rules::{Event, Witness};

/// In the order in which they run. A compare comes directly before its branch.
pub(super) fn along(labels: Labels<'_>, blocks: &[BlockId]) -> Arc<[Related]> {
    let function = labels.function;
    let related = |inst: &Inst, role, target: Option<u64>| Related {
        address: inst.address,
        instruction: inst.text(),
        role,
        target,
        label: target.and_then(|target| labels.name(target)),
    };
    let mut all = Vec::new();
    for (&block, &next) in blocks.iter().zip(blocks.iter().skip(1)) {
        let Some((role, target)) = decision(function, block, next) else { continue };
        all.extend(compare(function, block).map(|inst| related(inst, Relation::Compare, None)));
        all.push(related(function.last_in(block), role, Some(target)));
    }
    all.into()
}

/// How many of those are no compare.
pub(super) fn branches_along(function: &Function, blocks: &[BlockId]) -> usize {
    blocks.windows(2).filter(|edge| decision(function, edge[0], edge[1]).is_some()).count()
}

/// The barrier that should order a race comes first.
pub(super) fn barriers_of(witness: &Witness) -> Arc<[Related]> {
    let mut barriers: Vec<_> = witness.timeline.iter().filter(|it| it.is_barrier).collect();
    barriers.dedup_by_key(|it| it.address);
    let related = |event: &Event| Related {
        address: event.address,
        instruction: event.instruction.clone(),
        role: Relation::Barrier,
        target: None,
        label: None,
    };
    barriers.into_iter().map(related).collect()
}

/// What the last instruction of `block` does to get to `next`, and its target.
fn decision(function: &Function, block: BlockId, next: BlockId) -> Option<(Relation, u64)> {
    let (last, reached) = (function.last_in(block), function.block_address(next));
    let target = last.branch_target().unwrap_or(reached);
    if !last.is(Class::BRANCH) || target == last.end() {
        return None;
    }
    let follows_a_call = || next.index() > 0 && is_call(function.last_in(next - 1));
    let role = match last.operation {
        _ if is_call(last) => Relation::Call,
        Operation::SetPc if follows_a_call() => Relation::Return,
        Operation::SetPc | Operation::AddPc | Operation::Branch => Relation::Jump,
        _ if target == reached => Relation::Taken,
        _ => Relation::NotTaken,
    };
    Some((role, target))
}

fn is_call(inst: &Inst) -> bool {
    matches!(inst.operation, Operation::Call | Operation::SwapPc)
}

/// The last instruction of the block to write what its branch tests.
fn compare(function: &Function, block: BlockId) -> Option<&Inst> {
    // The low half, which is all of a mask in wave32.
    let (tested, _) = function.last_in(block).branch_test(1)?;
    let writes_it = |inst: &&Inst| function.writes(inst).any(|it| it.registers.overlaps(tested));
    function[function.cfg[block].insts].iter().rev().find(writes_it)
}
