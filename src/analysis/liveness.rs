//! Which registers hold a value that is still needed.
//!
//! A vector write replaces only the lanes that EXEC has on. So the analysis keeps two sets: the
//! registers that are needed in the active lanes, which such a write kills, and those that are
//! needed in other lanes too, which it does not. Wherever EXEC changes, the first set joins the
//! second.

use rustc_hash::FxHashMap;
use wavemend_decoder::{Operation, Registers};

use super::call_effects::{CallEffects, Needed};
use super::dataflow::{Analysis, Direction, Lattice, Solution};
use super::in_flight::InFlight;
use super::lanes::{self, VECTORS};
use crate::ir::{BlockId, Exit, Function, InstId, Program, RegSet};

/// The registers in use at each instruction. New code may take any other.
///
/// - A vector write under a mask kills nothing that another lane still needs.
/// - A call reads what its callee may read, and kills what the callee overwrites on every path.
///   Where the callee is not known, LLVM's calling convention decides.
/// - At a return or a tail call every register is in use, since a caller may keep a value in any
///   that its callee leaves alone. That includes the caller's inactive lanes, so no vector register
///   is free on a path that returns.
/// - A register stays in use while a memory operation has yet to write it or to read it.
/// - After a jump that could not be followed, every register is in use.
/// - In a kernel, a vector register is not in use before anything has written it.
#[derive(Clone, Debug)]
pub struct Liveness<'a> {
    function: &'a Function,
    needed: Solution<'a, NeededRegisters>,
    written: Solution<'a, WrittenVectors>,
    in_flight: InFlight<'a>,
}

impl<'a> Liveness<'a> {
    pub(super) fn new(
        program: &Program<'_>,
        function: &'a Function,
        in_flight: InFlight<'a>,
    ) -> Self {
        let mut calls = FxHashMap::default();
        for exit in function.cfg.exits().filter(|exit| matches!(exit, Exit::Call(_))) {
            calls.entry(exit.callee()).or_insert_with(|| CallEffects::of(program, exit.callee()));
        }
        let needed = Solution::new(function, NeededRegisters { calls });
        Self { function, needed, written: Solution::new(function, WrittenVectors), in_flight }
    }

    /// The registers in use just before an instruction runs. Empty if it is unreachable.
    pub fn before(&self, inst: InstId) -> RegSet {
        let states = self.needed.before(inst).zip(self.written.before(inst));
        let needed = states.map(|(needed, written)| needed.among(&written));
        needed.unwrap_or_default() | self.in_flight.registers_before(inst)
    }

    /// The registers in use just after an instruction has run.
    pub fn after(&self, inst: InstId) -> RegSet {
        let states = self.needed.after(inst).zip(self.written.after(inst));
        let needed = states.map(|(needed, written)| needed.among(&written));
        needed.unwrap_or_default() | self.in_flight.registers_after(inst)
    }

    /// [`before`](Self::before) for each instruction of a block, in order, in one pass.
    pub fn in_block(&self, block: BlockId) -> Vec<(InstId, RegSet)> {
        let mut written = Vec::new();
        self.written.visit(block, |_, state| written.push(*state));
        let first = self.function.cfg[block].insts.start.index();
        let mut all = self.in_flight.registers_in_block(block);
        self.needed.visit(block, |inst, needed| {
            let position = inst.index() - first;
            all[position].1 |= needed.among(&written[position]);
        });
        all
    }
}

impl Needed {
    /// Leaves out vector registers that hold nothing yet.
    fn among(&self, written: &Written) -> RegSet {
        let scalars = self.active - RegSet::from(VECTORS);
        scalars | (self.active | self.any_lane) & written.0
    }
}

#[derive(Clone, Debug)]
struct NeededRegisters {
    calls: FxHashMap<Option<u64>, CallEffects>,
}

impl Analysis for NeededRegisters {
    type State = Needed;
    const DIRECTION: Direction = Direction::Backward;

    fn transfer(&self, function: &Function, id: InstId, needed: &mut Needed) {
        let inst = &function[id];
        if lanes::writes_exec(function, inst) {
            needed.change_exec();
        }
        for write in
            function.writes(inst).filter(|write| lanes::is_full_write(function, inst, write))
        {
            needed.active.remove(write.registers);
        }
        needed.add_reads(function, inst);
    }

    fn transfer_exit(&self, function: &Function, block: BlockId, needed: &mut Needed) {
        let exit = function.cfg[block].exit;
        let last = function.last_in(block);
        let is_obstacle = |address| function.obstacles.iter().any(|it| it.address == address);
        let leaves = !matches!(exit, Exit::Local | Exit::Call(_))
            || last.operation == Operation::ReturnFromTrap;
        if leaves || is_obstacle(last.address) || is_obstacle(last.end()) {
            *needed = Needed::whole(RegSet::ALL);
        } else if let Exit::Call(callee) = exit {
            self.calls[&callee].apply(needed);
        }
    }
}

/// The vector registers that may hold a value.
#[derive(Clone, Copy, Debug)]
struct Written(RegSet);

/// Code that only an unknown jump leads to may find anything.
impl Default for Written {
    fn default() -> Self {
        Self(VECTORS.into())
    }
}

impl Lattice for Written {
    fn join(&mut self, other: &Self) -> bool {
        self.0.join(&other.0)
    }
}

#[derive(Clone, Debug)]
struct WrittenVectors;

impl Analysis for WrittenVectors {
    type State = Written;
    const DIRECTION: Direction = Direction::Forward;

    fn entry(&self, function: &Function) -> Written {
        /// The work-item's coordinates.
        const LAUNCHED_WITH: Registers = Registers::vector(0, 3);
        match function.is_kernel() && function.obstacles.is_empty() {
            true => Written(LAUNCHED_WITH.into()),
            false => Written::default(),
        }
    }

    fn transfer(&self, function: &Function, id: InstId, written: &mut Written) {
        let inst = &function[id];
        function.writes(inst).for_each(|write| written.0.insert(lanes::reach(inst, write)));
    }

    fn transfer_exit(&self, function: &Function, block: BlockId, written: &mut Written) {
        if function.cfg[block].exit.may_call() {
            *written = Written::default();
        }
    }
}
