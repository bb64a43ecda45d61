//! Which registers hold a value that is still needed.
//!
//! A vector write replaces only the lanes that EXEC has on. So the analysis keeps two sets: the
//! registers that are needed in the active lanes, which such a write kills, and those that are
//! needed in other lanes too, which it does not. Wherever EXEC changes, the first set joins the
//! second.

use rustc_hash::FxHashMap;
use wavemend_decoder::{Class, Operation, Registers};

use super::call_effects::{self, CallEffects};
use super::dataflow::{Analysis, Direction, Lattice, Solution};
use super::in_flight::InFlight;
use super::lanes::{self, VECTORS};
use crate::ir::{BlockId, Exit, Function, InstId, Program, RegSet};

/// Where a trap handler looks for the queue.
const TRAP_ARGUMENT: Registers = Registers::scalar(0, 2);

/// The registers in use at each instruction. New code may take any other.
///
/// - A vector write under a mask kills nothing that another lane still needs.
/// - A call reads what its callee may read, and kills what the callee may clobber. Where the callee
///   is not known, LLVM's calling convention decides, as it does at a return.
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
        for exit in function.cfg.exits().filter(|exit| exit.may_call()) {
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

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
struct Needed {
    /// Scalar registers, and vector ones in the lanes that are active here.
    active: RegSet,
    /// Vector registers, in any lane.
    any_lane: RegSet,
}

impl Needed {
    /// Leaves out vector registers that hold nothing yet.
    fn among(&self, written: &Written) -> RegSet {
        let scalars = self.active - RegSet::from(VECTORS);
        scalars | (self.active | self.any_lane) & written.0
    }

    fn change_exec(&mut self) {
        self.any_lane |= self.active & RegSet::from(VECTORS);
    }
}

impl Lattice for Needed {
    fn join(&mut self, other: &Self) -> bool {
        self.active.join(&other.active) | self.any_lane.join(&other.any_lane)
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
        for read in function.reads(inst) {
            let is_any_lane = lanes::is_cross_lane(inst) && read.registers.overlaps(VECTORS);
            let set = if is_any_lane { &mut needed.any_lane } else { &mut needed.active };
            set.insert(lanes::reach(inst, read));
            // These two are read off VCC and EXEC.
            match read.registers {
                Registers::VCCZ => needed.active.insert(Registers::VCC),
                Registers::EXECZ => needed.active.insert(Registers::EXEC),
                _ => {}
            }
        }
        let flat_scratch = function.isa.processor().flat_scratch();
        if let Some(registers) = flat_scratch.filter(|_| inst.is(Class::FLAT | Class::SCRATCH)) {
            needed.active.insert(registers);
        }
        if inst.operation == Operation::Trap {
            needed.active.insert(TRAP_ARGUMENT);
        }
    }

    fn transfer_exit(&self, function: &Function, block: BlockId, needed: &mut Needed) {
        let exit = function.cfg[block].exit;
        let last = function.last_in(block);
        let is_obstacle = |address| function.obstacles.iter().any(|it| it.address == address);
        if exit == Exit::Unknown || is_obstacle(last.address) || is_obstacle(last.end()) {
            *needed = Needed { active: RegSet::ALL, any_lane: VECTORS.into() };
            return;
        }
        if !matches!(exit, Exit::Local | Exit::Call(_)) {
            needed.active |= call_effects::read_after_return();
        }
        if exit.may_call() {
            let call = &self.calls[&exit.callee()];
            if exit != Exit::ReturnOrTailCall {
                needed.active -= call.clobbers;
            }
            needed.active |= call.reads;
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
