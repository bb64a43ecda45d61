//! Reaching definitions, found by walking back from the use that asks for them.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use wavemend_decoder::Registers;

use super::lanes::{self, VECTORS};
use crate::ir::{BlockId, Exit, Function, InstId, InstRange};

/// A search for the only definition gives up after this many blocks.
const MAX_BLOCKS: usize = 64;

/// Where a register's value may come from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
#[non_exhaustive]
pub enum Def {
    /// The caller or the dispatch, or else nothing.
    Entry,
    /// This instruction writes it.
    Inst(InstId),
    /// This call may have changed it.
    Call(InstId),
}

/// Finds the definitions that reach a use.
#[derive(Clone, Debug)]
pub struct ReachingDefs<'a> {
    function: &'a Function,
    /// By register number, the instructions that name it as a destination, in order.
    writers: Vec<Vec<InstId>>,
}

impl<'a> ReachingDefs<'a> {
    pub(crate) fn new(function: &'a Function) -> Self {
        let mut writers = vec![Vec::new(); Registers::LIMIT];
        for (id, inst) in function.enumerate(function.inst_ids()) {
            for register in function.writes(inst).flat_map(|write| write.registers.indices()) {
                writers[register].push(id);
            }
        }
        Self { function, writers }
    }

    /// Every definition that `registers` may hold when `inst` starts, in order.
    ///
    /// A vector write hides earlier ones only if EXEC stays the same from there to `inst`, and
    /// `inst` reads its own lanes. Otherwise the lanes that the write left alone show through.
    pub fn of(&self, inst: InstId, registers: Registers) -> Vec<Def> {
        let mut defs = BTreeSet::new();
        for number in registers.indices() {
            self.add_defs(inst, Registers::new(number as u16, 1), &mut defs);
        }
        defs.into_iter().collect()
    }

    fn add_defs(&self, user: InstId, register: Registers, defs: &mut BTreeSet<Def>) {
        let (function, cfg) = (self.function, &self.function.cfg);
        let is_vector = register.overlaps(VECTORS);
        let sees_other_lanes = is_vector && lanes::is_cross_lane(&function[user]);
        let mut pending = vec![(cfg.block_of(user), user, sees_other_lanes)];
        let mut seen = FxHashSet::default();
        'paths: while let Some((block, end, mut sees_other_lanes)) = pending.pop() {
            for (id, inst) in function.enumerate(InstRange::new(cfg[block].insts.start, end)).rev()
            {
                sees_other_lanes |= is_vector && lanes::writes_exec(function, inst);
                let writes = function.writes(inst);
                for write in writes.filter(|write| lanes::reach(inst, write).overlaps(register)) {
                    defs.insert(Def::Inst(id));
                    if lanes::is_full_write(function, inst, write) && !sees_other_lanes {
                        continue 'paths;
                    }
                }
            }
            if cfg.entries.contains(&block) || cfg.stranded.contains(&block) {
                defs.insert(Def::Entry);
            }
            for &earlier in cfg.predecessors(block) {
                if cfg[earlier].exit != Exit::Local {
                    defs.insert(Def::Call(cfg[earlier].insts.last()));
                }
                if seen.insert((earlier, sees_other_lanes)) {
                    pending.push((earlier, cfg[earlier].insts.end, sees_other_lanes));
                }
            }
        }
    }

    /// The last instruction of a range that names the register as a destination.
    pub(crate) fn last_writer(&self, register: u16, range: InstRange) -> Option<InstId> {
        let writers = self.writers.get(usize::from(register))?;
        let before = &writers[..writers.partition_point(|&writer| writer < range.end)];
        before.last().copied().filter(|&writer| writer >= range.start)
    }

    /// The nearest definition before the start of `block`, if it is the same on every path and no
    /// call lies in between. Lanes are not told apart.
    pub(crate) fn only_nearest(&self, block: BlockId, register: u16) -> Option<Def> {
        let cfg = &self.function.cfg;
        let mut found = None;
        let mut is_only = |def| *found.get_or_insert(def) == def;
        let mut reached = vec![block];
        let mut next = 0;
        while let Some(&block) = reached.get(next) {
            next += 1;
            if next > MAX_BLOCKS || cfg.entries.contains(&block) && !is_only(Def::Entry) {
                return None;
            }
            for &predecessor in cfg.predecessors(block) {
                match self.last_writer(register, cfg[predecessor].insts) {
                    _ if cfg[predecessor].exit != Exit::Local => return None,
                    Some(writer) if !is_only(Def::Inst(writer)) => return None,
                    None if !reached.contains(&predecessor) => reached.push(predecessor),
                    _ => {}
                }
            }
        }
        found
    }
}
