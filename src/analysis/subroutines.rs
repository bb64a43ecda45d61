//! Lets an analysis step over local subroutines that mean nothing to it.
//!
//! In a function's own graph, a subroutine returns to every one of its calls. That mixes the states
//! of all the calls, which is slow, and makes violations that no path has.

use index_vec::IndexVec;
use wavemend_decoder::{Operation, Registers, Role};

use crate::ir::{BlockId, Cfg, Exit, Function, Inst};

/// The graph in which each local call also leads to the block after it, and no subroutine returns.
pub(crate) struct Bypassed {
    pub cfg: Cfg,
    /// For each block of a subroutine, the registers that hold the return address.
    pub inside: IndexVec<BlockId, Option<Registers>>,
}

fn is_local_call(function: &Function, block: BlockId) -> bool {
    matches!(function.last_in(block).operation, Operation::Call | Operation::SwapPc)
        && function.cfg[block].exit == Exit::Local
}

impl Bypassed {
    /// `None` unless the function has subroutines, all their instructions are `transparent`, and
    /// each is sure to return to its call.
    pub(crate) fn new(function: &Function, is_transparent: impl Fn(&Inst) -> bool) -> Option<Self> {
        let cfg = &function.cfg;
        if !function.operations.has_any(&[Operation::Call, Operation::SwapPc])
            || !function.obstacles.is_empty()
        {
            return None;
        }
        let is_return = |block| function.last_in(block).operation == Operation::SetPc;
        let (mut inside, mut is_call) = (cfg.table(None), cfg.table(false));
        for &call in cfg.order.iter().filter(|&&block| is_local_call(function, block)) {
            is_call[call] = true;
            let address = function.registers(function.last_in(call), Role::Dst)?;
            let leaves_it = |inst: &Inst| {
                is_transparent(inst)
                    && !inst.may_be_relative()
                    && !function.overwrites(inst, address)
            };
            let mut pending = cfg.successors(call).to_vec();
            while let Some(block) = pending.pop() {
                match inside[block].replace(address) {
                    Some(earlier) if earlier == address => continue,
                    None if cfg[block].exit == Exit::Local
                        && !is_local_call(function, block)
                        && function[cfg[block].insts].iter().all(leaves_it) => {}
                    _ => return None,
                }
                if !is_return(block) {
                    pending.extend(cfg.successors(block));
                } else if function.registers(function.last_in(block), Role::Src0) != Some(address) {
                    return None;
                }
            }
        }

        let has_returned = |block: BlockId| inside[block].is_some() && is_return(block);
        let is_entered_otherwise = |&block: &BlockId| {
            !is_call[block]
                && (inside[block].is_none() || has_returned(block))
                && cfg.successors(block).iter().any(|&next| inside[next].is_some())
        };
        if !is_call.iter().any(|&it| it)
            || is_call.last() == Some(&true)
            || cfg.entries.iter().any(|&entry| inside[entry].is_some())
            || cfg.order.iter().any(is_entered_otherwise)
        {
            return None;
        }
        // A call that may not come back is left to the function's own graph.
        let comes_back =
            |&call: &BlockId| cfg.predecessors(call + 1).iter().any(|&block| has_returned(block));
        if !cfg.order.iter().filter(|&&block| is_call[block]).all(comes_back) {
            return None;
        }
        let cfg = cfg.with_successors(|block, successors| {
            if is_call[block] {
                successors.push(block + 1);
            } else if has_returned(block) {
                successors.clear();
            }
        });
        Some(Self { cfg, inside })
    }
}
