//! What a call does to registers.

use rustc_hash::FxHashMap;
use wavemend_decoder::{Access, Class, Operation, Registers};

use super::convention::{PASSED, always_preserved, preserved, writable};
use super::dataflow::{self, Lattice};
use super::lanes::{self, VECTORS};
use crate::ir::{Exit, Function, Inst, Program, RegSet};

/// Where a trap handler looks for the queue.
const TRAP_ARGUMENT: Registers = Registers::scalar(0, 2);

/// Registers whose values some code depends on.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub(crate) struct Needed {
    /// Scalar registers, and vector ones in the lanes that are active here.
    pub active: RegSet,
    /// Vector registers, in any lane.
    pub any_lane: RegSet,
}

impl Needed {
    /// Every lane of these registers.
    pub(super) fn whole(registers: RegSet) -> Self {
        Self { active: registers, any_lane: registers & RegSet::from(VECTORS) }
    }

    /// The registers of which any lane is needed.
    pub(crate) fn all(&self) -> RegSet {
        self.active | self.any_lane
    }

    pub(super) fn change_exec(&mut self) {
        self.any_lane |= self.active & RegSet::from(VECTORS);
    }

    /// Adds what an instruction reads, whether it names it or not.
    pub(crate) fn add_reads(&mut self, function: &Function, inst: &Inst) {
        for read in function.reads(inst) {
            let is_any_lane = lanes::is_cross_lane(inst) && read.registers.overlaps(VECTORS);
            let set = if is_any_lane { &mut self.any_lane } else { &mut self.active };
            set.insert(lanes::reach(inst, read));
            // These two are read off VCC and EXEC.
            match read.registers {
                Registers::VCCZ => self.active.insert(Registers::VCC),
                Registers::EXECZ => self.active.insert(Registers::EXEC),
                _ => {}
            }
        }
        if inst.is(Class::FLAT | Class::SCRATCH)
            && let Some(registers) = function.isa.processor().flat_scratch()
        {
            self.active.insert(registers);
        }
        if inst.operation == Operation::Trap {
            self.active.insert(TRAP_ARGUMENT);
        }
    }
}

impl Lattice for Needed {
    fn join(&mut self, other: &Self) -> bool {
        self.active.join(&other.active) | self.any_lane.join(&other.any_lane)
    }
}

#[derive(Clone, Copy, Default, Debug)]
pub(crate) struct CallEffects {
    /// What the callee may depend on.
    pub reads: Needed,
    /// The registers whose values the caller cannot expect to survive on any path.
    pub kills: RegSet,
    /// Every register that the callee may write, whether it restores it or not.
    pub writes: RegSet,
    /// Those that may come back changed.
    pub clobbers: RegSet,
    /// If so, the callee may read and write other lanes than the caller's.
    may_change_exec: bool,
}

/// The effects of calls, by the callee's address.
pub(crate) type CallTable = FxHashMap<Option<u64>, CallEffects>;

/// Adds the calls of `function` that `table` lacks.
pub(crate) fn add_calls(table: &mut CallTable, program: &Program<'_>, function: &Function) {
    for callee in function.cfg.exits().filter(|exit| exit.may_call()).map(Exit::callee) {
        table.entry(callee).or_insert_with(|| CallEffects::of(program, callee));
    }
}

impl CallEffects {
    /// A callee that can be seen is judged by its code, since compilers and people alike keep
    /// values in the registers that a known callee leaves alone.
    pub(crate) fn of(program: &Program<'_>, callee: Option<u64>) -> Self {
        let known = |address: Option<u64>| program.callee(address?);
        let processor = program.object().target().processor;
        let flat_scratch = processor.flat_scratch();
        let passed = Needed::whole(PASSED.into_iter().chain(flat_scratch).collect());
        let volatile = writable() - always_preserved(processor);
        let unknown =
            Self { reads: passed, writes: volatile, clobbers: volatile, ..Self::default() };
        let Some(first) = known(callee) else {
            return Self { kills: RegSet::ALL - preserved(processor), ..unknown };
        };
        let functions: Vec<_> = program.callees_from(callee, Exit::callee).map(|it| it.1).collect();
        if functions.iter().any(|function| !function.obstacles.is_empty()) {
            return Self { reads: Needed::whole(RegSet::ALL), writes: RegSet::ALL, ..unknown };
        }

        let mut effects = Self::default();
        let mut named = Needed::default();
        for function in &functions {
            for (_, inst) in function.reachable_insts() {
                named.add_reads(function, inst);
                function.writes(inst).for_each(|it| effects.writes.insert(lanes::reach(inst, it)));
                effects.may_change_exec |= lanes::writes_exec(function, inst);
            }
            effects.reads.active |= use_of_entry_values(function).read;
        }
        effects.kills = RegSet::ALL - use_of_entry_values(first).surviving - preserved(processor);
        effects.reads.any_lane = named.any_lane;
        if effects.may_change_exec {
            effects.reads.active |= named.active & RegSet::from(VECTORS);
        }
        // A callee that preserves a register reads it first, to save it.
        effects.clobbers = effects.writes - (preserved(processor) & effects.reads.all());
        let mut exits = functions.iter().flat_map(|function| function.cfg.exits());
        if exits.any(|exit| exit.may_call() && known(exit.callee()).is_none()) {
            effects.reads.join(&passed);
            effects.writes |= volatile;
            effects.clobbers |= volatile;
        }
        effects
    }

    /// Turns what is needed after the call into what is needed before it.
    pub(super) fn apply(&self, needed: &mut Needed) {
        if self.may_change_exec {
            needed.change_exec();
        }
        needed.active -= self.kills;
        needed.join(&self.reads);
        if self.may_change_exec {
            needed.change_exec();
        }
    }
}

/// What a function's own instructions do with the values that it is entered with, in the active
/// lanes.
struct EntryValues {
    /// They may read these.
    read: RegSet,
    /// They leave these on some path out of the function.
    surviving: RegSet,
}

fn use_of_entry_values(function: &Function) -> EntryValues {
    let (mut read, mut surviving) = (RegSet::EMPTY, RegSet::EMPTY);
    dataflow::forward(&function.cfg, &RegSet::ALL, |block, unwritten: &mut RegSet| {
        for (_, inst) in function.enumerate(function.cfg[block].insts) {
            let mut reads = Needed::default();
            reads.add_reads(function, inst);
            read |= reads.active & *unwritten;
            let is_full = |write: &&Access| lanes::is_full_write(function, inst, write);
            for write in function.writes(inst).filter(is_full) {
                unwritten.remove(write.registers);
            }
        }
        if !matches!(function.cfg[block].exit, Exit::Local | Exit::Call(_)) {
            surviving |= *unwritten;
        }
    });
    EntryValues { read, surviving }
}
