//! Folds local subroutines into their calls.
//!
//! In a function's own graph, a subroutine returns to every one of its calls. That mixes the states
//! of all the calls, which is slow, and makes many violations that no path has.

use rustc_hash::{FxHashMap, FxHashSet};
use wavemend_decoder::{Access, Class, Operation, Registers, Role};

use crate::ir::{BlockId, Exit, Function, Inst, RegSet};

/// An instruction can have no more.
const MAX_ACCESSES: usize = 200;

/// A copy of the function in which a call of subroutines that are all `transparent` goes straight
/// on, and itself reads and writes whatever they may. `None` if there is no such call.
pub(crate) fn folded(
    function: &Function,
    is_transparent: impl Fn(&Inst) -> bool,
) -> Option<Function> {
    let cfg = &function.cfg;
    if !function.operations.has_any(&[Operation::Call, Operation::SwapPc])
        || !function.obstacles.is_empty()
    {
        return None;
    }
    let (mut summaries, mut calls) = (FxHashMap::default(), Vec::new());
    for &block in cfg.order.iter().filter(|&&block| is_local_call(function, block)) {
        let key = (cfg.successors(block), function.registers(function.last_in(block), Role::Dst)?);
        let summary =
            summaries.entry(key).or_insert_with(|| accesses(function, key, &is_transparent));
        let next = cfg.blocks.get(block + 1).map(|_| function.block_address(block + 1));
        if summary.is_some() && next == Some(function.last_in(block).end()) {
            calls.push((block, key));
        }
    }
    if calls.is_empty() {
        return None;
    }

    let mut is_folded = cfg.table(false);
    let mut copy = function.clone();
    for (block, key) in calls {
        is_folded[block] = true;
        copy.add_accesses(cfg[block].insts.last(), summaries[&key].as_deref()?);
    }
    copy.cfg = cfg.with_successors(|block| is_folded[block].then_some(block + 1));
    Some(copy)
}

fn is_local_call(function: &Function, block: BlockId) -> bool {
    matches!(function.last_in(block).operation, Operation::Call | Operation::SwapPc)
        && function.cfg[block].exit == Exit::Local
}

/// What the subroutines at `entries` may read and write. `None` unless they are plain arithmetic,
/// and can return only to the address that they are given in `link`.
fn accesses(
    function: &Function,
    (entries, link): (&[BlockId], Registers),
    is_transparent: &impl Fn(&Inst) -> bool,
) -> Option<Vec<Access>> {
    let cfg = &function.cfg;
    let is_plain = |inst: &Inst| {
        inst.is(Class::SALU | Class::VALU)
            && !inst.is(Class::SETREG)
            && !inst.may_be_relative()
            && !function.overwrites(inst, link)
            && is_transparent(inst)
    };
    let (mut pending, mut seen) = (entries.to_vec(), FxHashSet::default());
    let mut used = [RegSet::EMPTY; 2];
    while let Some(block) = pending.pop() {
        if !seen.insert(block) {
            continue;
        }
        let (insts, last) = (&function[cfg[block].insts], function.last_in(block));
        if cfg[block].exit != Exit::Local
            || is_local_call(function, block)
            || !insts.iter().all(is_plain)
        {
            return None;
        }
        for access in insts.iter().flat_map(|inst| function.accesses(inst)) {
            used[usize::from(access.is_write)].insert(access.registers);
        }
        if last.operation != Operation::SetPc {
            pending.extend(cfg.successors(block));
        } else if function.registers(last, Role::Src0) != Some(link) {
            return None;
        }
    }

    let access = |is_write, registers| {
        let mut access = Access::default();
        (access.registers, access.role, access.is_write) = (registers, Role::Implicit, is_write);
        access
    };
    let [reads, writes] = used.map(|set| set.iter());
    let all: Vec<_> =
        reads.map(|it| access(false, it)).chain(writes.map(|it| access(true, it))).collect();
    (all.len() <= MAX_ACCESSES).then_some(all)
}
