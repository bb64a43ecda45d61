//! Helpers for the rules that track SGPRs through a whole function.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;
use wavemend_decoder::{Class, Counter, Registers, Wait};

use crate::analysis::dataflow::Lattice;
use crate::ir::{Function, Inst, InstId};

/// One bit for each scalar register.
pub(super) type Scalars = u128;

pub(super) const VCC: Scalars = 3 << Registers::VCC.first();
/// The search for a producer goes back at most this many instructions.
const MAX_INSTS: usize = 4096;

/// The SGPRs among `registers`, VCC included. Not M0 or EXEC.
pub(super) fn among(registers: Registers) -> Scalars {
    const TRACKED: Registers = Registers::new(0, Registers::M0.first());
    registers.intersection(TRACKED).map_or(0, |run| ((1 << run.count()) - 1) << run.first())
}

/// The SGPRs that an instruction reads, and those that it writes.
pub(super) fn used_by(function: &Function, inst: &Inst) -> [Scalars; 2] {
    let mut used = [0; 2];
    if !inst.groups.may_use_sgprs() {
        return used;
    }
    for access in function.accesses(inst) {
        used[usize::from(access.is_write)] |= among(access.registers);
    }
    used
}

/// The first run of registers in a set that is not empty.
pub(super) fn first_run(scalars: Scalars) -> Registers {
    let first = scalars.trailing_zeros();
    Registers::scalar(first as u16, (scalars >> first).trailing_ones() as u16)
}

/// SGPR writes that may not have completed, by the unit that wrote them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Unsettled {
    pub by_salu: Scalars,
    pub by_valu: Scalars,
}

impl Unsettled {
    pub(super) fn or(self, other: Self) -> Self {
        Self { by_salu: self.by_salu | other.by_salu, by_valu: self.by_valu | other.by_valu }
    }

    pub(super) fn all(self) -> Scalars {
        self.by_salu | self.by_valu
    }

    pub(super) fn wait(&mut self, wait: &Wait) {
        let drained = |counter, scalars| if wait.limit(counter) == Some(0) { scalars } else { 0 };
        self.by_salu &= !drained(Counter::SaSdst, Scalars::MAX);
        self.by_valu &= !(drained(Counter::VaSdst, !VCC) | drained(Counter::VaVcc, VCC));
    }

    /// The wait that completes all of them.
    pub(super) fn remedy(self) -> Wait {
        let parts = [
            (self.by_salu, Counter::SaSdst),
            (self.by_valu & !VCC, Counter::VaSdst),
            (self.by_valu & VCC, Counter::VaVcc),
        ];
        parts
            .into_iter()
            .filter(|part| part.0 != 0)
            .fold(Wait::NONE, |wait, part| wait.with(part.1, 0))
    }
}

impl Lattice for Unsettled {
    fn join(&mut self, other: &Self) -> bool {
        let joined = self.or(*other);
        std::mem::replace(self, joined) != joined
    }
}

/// The instruction of class `unit` before `consumer` that writes one of `scalars` with the fewest
/// SALU operations in between, and their number.
pub(super) fn nearest_writer(
    function: &Function,
    consumer: InstId,
    unit: Class,
    scalars: Scalars,
) -> Option<(InstId, usize)> {
    let is_writer = |inst: &Inst| inst.is(unit) && used_by(function, inst)[1] & scalars != 0;
    let is_counted = |inst: &Inst| inst.is(Class::SALU) && !inst.is(Class::SOPP);
    // It is nearly always in the same block, where no search is needed.
    let mut between = 0;
    for (index, inst) in
        function.enumerate(function.earlier_in_block(consumer)).rev().take(MAX_INSTS - 1)
    {
        if is_writer(inst) {
            return Some((index, between));
        }
        between += usize::from(is_counted(inst));
    }

    let mut queue = VecDeque::from([(consumer, 0)]);
    let mut seen = FxHashSet::default();
    while let Some((index, between)) = queue.pop_front().filter(|_| seen.len() < MAX_INSTS) {
        let inst = &function[index];
        let is_start = seen.is_empty() && index == consumer;
        if !is_start && is_writer(inst) {
            return Some((index, between));
        }
        let is_counted = !is_start && is_counted(inst);
        for earlier in function.cfg.insts_before(index).filter(|&earlier| seen.insert(earlier)) {
            if is_counted {
                queue.push_back((earlier, between + 1))
            } else {
                queue.push_front((earlier, between))
            }
        }
    }
    None
}
