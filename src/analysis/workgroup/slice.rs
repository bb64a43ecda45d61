//! Picks the instructions that a run needs, and turns them into steps.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use index_vec::IndexVec;
use wavemend_decoder::{Access, Class, Operation, Property, Registers, Role};

use super::calculation::{self, Calculation};
use super::lds::{self, LdsOperation};
use super::scalar::SHARED_BASE;
use super::spills::{Spill, Spills};
use super::trace::QUEUES;
use crate::analysis::call_effects::Needed;
use crate::analysis::in_flight::{WORKGROUP_BARRIER, WaitEvents, barrier_of};
use crate::analysis::{dataflow, lanes};
use crate::code_object::CodeObject;
use crate::ir::hardware_register::{Bits, MEMORY_BASES};
use crate::ir::{BlockId, Exit, Function, Inst, InstId, LITERAL_OFFSET, RegSet, union};

const MAX_SPILL_ROUNDS: usize = 4;
const LANE_MOVES: Class = union(&[Class::READLANE, Class::READFIRSTLANE, Class::WRITELANE]);

#[repr(u8)]
pub(super) enum Step {
    Assign(Rc<Calculation>),
    /// An instruction that is not modelled writes these, perhaps in lanes that are not active.
    Forget {
        registers: Registers,
        is_any_lane: bool,
        is_from_lds: bool,
    },
    /// The same, where M0 is added to the register's number.
    ForgetRelative(Registers),
    MoveLane(InstId),
    Permute(InstId),
    Load(InstId),
    Spill(Spill),
    ReadHardwareRegister(InstId),
    SetIndex(InstId),
    SetVskip(InstId),
    /// An operation joins one of [`QUEUES`].
    Issue(usize),
    /// How many operations each of them may keep in flight.
    Wait([Option<u8>; QUEUES.len()]),
    /// An access, and the queue that it then joins.
    Lds(InstId, LdsOperation, Option<u8>),
    Signal(InstId),
    PassBarrier,
    /// The waves synchronise in a way that is not modelled.
    OtherBarrier,
}

/// Whether an instruction other than a flat access reads or writes LDS.
fn is_lds_access(inst: &Inst) -> bool {
    inst.is(Class::LDS_DMA | Class::TENSOR)
        || inst.is(Class::DS) && !inst.is(Class::GDS | Class::LANE_PERMUTE)
}

/// Of those that are reachable.
pub(crate) fn count_lds_accesses(function: &Function) -> usize {
    if !function.classes.intersects(Class::DS | Class::LDS_DMA | Class::TENSOR) {
        return 0;
    }
    function.reachable_insts().filter(|it| is_lds_access(it.1)).count()
}

/// Only then can the function make a flat address that lies in LDS.
pub(super) fn reads_aperture(function: &Function) -> bool {
    function.insts.iter().any(|inst| {
        inst.groups.may_read(SHARED_BASE)
            && function.reads(inst).any(|read| read.registers == SHARED_BASE)
            || inst.is(Class::GETREG) && Bits::is_named(inst, MEMORY_BASES)
    })
}

fn signals_through_lds(inst: &Inst) -> bool {
    inst.is(Class::DS) && inst.is(Class::ATOMIC) && inst.instruction.mnemonic().contains("barrier")
}

/// A scalar load, or a vector one that may fetch an argument or the workgroup's size.
fn is_modelled_load(function: &Function, inst: &Inst) -> bool {
    let is_small = || {
        let mnemonic = inst.instruction.mnemonic();
        mnemonic.ends_with("u16")
            || mnemonic.ends_with("ushort")
            || function.registers(inst, Role::Base).is_some()
    };
    inst.is(Class::LOAD)
        && !inst.is(Class::ATOMIC | Class::TIMER | Class::LDS_DMA | Class::D16)
        && (inst.is(Class::SMEM) || inst.is(Class::GLOBAL | Class::FLAT) && is_small())
}

/// Whether a run works out its results from what it reads.
fn is_modelled(function: &Function, inst: &Inst) -> bool {
    inst.is(LANE_MOVES | Class::SYSTEM)
        || is_modelled_load(function, inst)
        || is_backward_permute(inst)
        || inst.is(Class::SALU | Class::VALU) && calculation::has_assignments(inst.instruction)
}

/// The instructions whose results matter, as far as they have been found.
struct Slice {
    relevant: FixedBitSet,
    is_modelled: FixedBitSet,
}

/// How a kernel and its callees may reach LDS, besides by DS instructions.
#[derive(Clone, Copy)]
pub(super) struct Sharing {
    pub follows_flat: bool,
    pub has_copies: bool,
}

/// What a wave does in one block.
pub(super) struct Steps {
    pub all: Vec<Step>,
    /// How many steps that counts as.
    pub cost: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Slicer<'a> {
    pub object: &'a CodeObject<'a>,
    pub function: &'a Function,
    pub sharing: Sharing,
    pub spills: Option<Spills>,
}

impl Slicer<'_> {
    pub(super) fn is_access(self, inst: &Inst) -> bool {
        is_lds_access(inst) || self.sharing.follows_flat && inst.is(Class::FLAT)
    }

    /// The instructions whose results matter, in the blocks that run.
    pub(super) fn relevant_insts(
        self,
        runs: &IndexVec<BlockId, bool>,
        is_entered: &dyn Fn(u64) -> bool,
    ) -> FixedBitSet {
        let (function, cfg) = (self.function, &self.function.cfg);
        let none = FixedBitSet::with_capacity(function.insts.len());
        let mut slice = Slice { relevant: none.clone(), is_modelled: none };
        let mut needed_slots = RegSet::EMPTY;
        let mut visit = |block: BlockId, needed: &mut Needed, slots: &mut RegSet| {
            if !runs[block] {
                return;
            }
            match cfg[block].exit {
                Exit::Local => {}
                Exit::Call(callee) if !callee.is_some_and(is_entered) => {}
                _ => *needed = Needed::whole(RegSet::ALL),
            }
            needed.active.insert(Registers::EXEC);
            for (id, inst) in function.enumerate(cfg[block].insts).rev() {
                match self.spill(inst) {
                    Some(spill) if transfer_spill(spill, needed, slots) => {
                        slice.relevant.insert(id.index())
                    }
                    Some(_) => {}
                    None => self.transfer(id, inst, needed, &mut slice),
                }
            }
        };
        // A slot that is needed anywhere is needed everywhere, and may bring in further slots.
        for _ in 0..MAX_SPILL_ROUNDS {
            let known = needed_slots;
            dataflow::backward(cfg, &Needed::default(), |block, needed| {
                visit(block, needed, &mut needed_slots)
            });
            if needed_slots == known {
                return slice.relevant;
            }
        }
        dataflow::backward(cfg, &Needed::default(), |block, needed| {
            visit(block, needed, &mut { RegSet::ALL })
        });
        slice.relevant
    }

    #[inline]
    fn spill(self, inst: &Inst) -> Option<Spill> {
        self.spills.filter(|_| inst.is(Class::VMEM))?.at(self.function, inst)
    }

    /// Adds the instruction to `slice` if it writes something that is needed.
    #[inline]
    fn transfer(self, id: InstId, inst: &Inst, needed: &mut Needed, slice: &mut Slice) {
        let function = self.function;
        let is_needed = |write: &Access| {
            let registers =
                if inst.may_be_relative() { lanes::reach(inst, write) } else { write.registers };
            needed.active.overlaps(registers) || needed.any_lane.overlaps(registers)
        };
        if function.writes(inst).any(is_needed) {
            if !slice.relevant.put(id.index()) {
                slice.is_modelled.set(id.index(), is_modelled(function, inst));
            }
            for write in function.writes(inst).filter(|it| lanes::is_full_write(function, inst, it))
            {
                needed.active.remove(write.registers);
            }
            if lanes::may_add_lanes(function, inst) {
                needed.change_exec();
            }
            if inst.may_be_relative() {
                needed.active.insert(Registers::M0);
            } else if slice.is_modelled[id.index()] {
                needed.add_reads(function, inst);
            }
            needed.active.insert(Registers::EXEC);
        }
        if self.is_access(inst) {
            lds::add_address_registers(function, inst, &mut needed.active);
        } else if inst.is(Class::BRANCH) && inst.branch_target().is_some()
            || inst.operation == Operation::SetVskip
        {
            needed.add_reads(function, inst);
        }
    }

    pub(super) fn steps(self, block: BlockId, relevant: &FixedBitSet) -> Steps {
        let insts = self.function.cfg[block].insts;
        let (mut steps, events) =
            (Vec::with_capacity(insts.iter().len()), WaitEvents::of(self.function));
        for (id, inst) in self.function.enumerate(insts) {
            if let Some(wait) = inst.wait.as_ref().filter(|_| inst.is(Class::WAIT)) {
                steps.push(Step::Wait(QUEUES.map(|queue| wait.limit(events.counter(queue)))));
            }
            if inst.is(Class::BARRIER) || signals_through_lds(inst) {
                add_barrier(id, inst, &mut steps);
            } else if self.is_access(inst) {
                steps.push(Step::Lds(id, LdsOperation::of(self.function, inst), None));
            } else if inst.operation == Operation::SetVskip {
                steps.push(Step::SetVskip(id));
            }
            if !inst.counters.is_empty() {
                queues_joined_by(inst, events).for_each(|queue| steps.push(Step::Issue(queue)));
            }
            if relevant.contains(id.index()) {
                self.add_results(id, inst, &mut steps);
            }
        }
        let cost = steps.len();
        self.drop_idle_steps(&mut steps);
        Steps { all: steps, cost }
    }

    /// Without copies, only the first queue ever holds an access. An access joins its queue itself.
    fn drop_idle_steps(self, steps: &mut Vec<Step>) {
        steps.retain(|step| match step {
            Step::Issue(queue) => *queue == 0 || self.sharing.has_copies,
            Step::Wait(limits) => limits[0].is_some() || self.sharing.has_copies,
            _ => true,
        });
        steps.dedup_by(|step, before| match (step, before) {
            (Step::Issue(queue), Step::Lds(_, _, joined @ None)) => {
                joined.replace(*queue as u8).is_none()
            }
            _ => false,
        });
    }

    fn add_results(self, id: InstId, inst: &Inst, steps: &mut Vec<Step>) {
        let is_filled_in = inst.instruction.literal().is_some()
            && self.object.relocation_at(inst.address + LITERAL_OFFSET).is_some();
        let mut calculation = None;
        let modelled = match inst.operation {
            _ if inst.may_be_relative() && !inst.is(Class::SALU) || inst.is(Class::MOVREL) => None,
            _ if is_filled_in => None,
            _ if inst.is(LANE_MOVES) => Some(Step::MoveLane(id)),
            _ if is_backward_permute(inst) => Some(Step::Permute(id)),
            _ if inst.is(Class::GETREG) => Some(Step::ReadHardwareRegister(id)),
            _ if is_modelled_load(self.function, inst) => Some(Step::Load(id)),
            Operation::IndexingOn | Operation::IndexingIndex => Some(Step::SetIndex(id)),
            // They change the mode bits of M0, and leave the index.
            Operation::IndexingMode | Operation::SetVskip => return,
            _ => {
                calculation = Calculation::of(inst.instruction);
                None
            }
        };
        if let Some(step) = self.spill(inst).map(Step::Spill).or(modelled) {
            return steps.push(step);
        }
        steps.extend(calculation.clone().map(Step::Assign));
        let is_assigned = |registers| calculation.as_ref().is_some_and(|it| it.assigns(registers));
        for write in self.function.writes(inst).filter(|it| !is_assigned(it.registers)) {
            steps.push(if inst.is_relative(write.role, write.registers) {
                Step::ForgetRelative(write.registers)
            } else {
                let is_any_lane = inst.is(Class::MFMA | Class::WMMA | Class::PERMLANE);
                let is_from_lds = self.is_access(inst)
                    || self.function.reads(inst).any(|it| it.registers == Registers::LDS_DIRECT);
                Step::Forget { registers: write.registers, is_any_lane, is_from_lds }
            });
        }
    }
}

fn queues_joined_by(inst: &Inst, events: WaitEvents) -> impl Iterator<Item = usize> {
    // The run knows when VSKIP is on, and need not assume that it may be.
    let is_counted = move |&event: &_| {
        events.keeps_its_place(inst, event) || events.has(Property::Vskip) && !inst.is(Class::FLAT)
    };
    let orders = events.joined_by(inst).filter(is_counted).filter_map(move |it| events.order(it));
    orders.filter_map(|order| QUEUES.iter().position(|&queue| queue == order))
}

fn transfer_spill(spill: Spill, needed: &mut Needed, slots: &mut RegSet) -> bool {
    let mut is_relevant = false;
    for word in 0..spill.slots.count() {
        let [register, slot] =
            [spill.registers, spill.slots].map(|it| Registers::new(it.first() + word, 1));
        if spill.is_store && slots.overlaps(slot) {
            needed.active.insert(register);
        } else if !spill.is_store
            && (needed.active.overlaps(register) || needed.any_lane.overlaps(register))
        {
            needed.active.remove(register);
            slots.insert(slot);
        } else {
            continue;
        }
        is_relevant = true;
    }
    is_relevant
}

fn is_backward_permute(inst: &Inst) -> bool {
    inst.is(Class::LANE_PERMUTE) && inst.instruction.mnemonic() == "ds_bpermute_b32"
}

fn add_barrier(id: InstId, inst: &Inst, steps: &mut Vec<Step>) {
    use Operation::*;
    let is_of_workgroup = inst.is(Class::BARRIER) && barrier_of(inst) == Some(WORKGROUP_BARRIER);
    match inst.operation {
        Barrier => steps.extend([Step::Signal(id), Step::PassBarrier]),
        BarrierSignal | BarrierSignalIsFirst if is_of_workgroup => steps.push(Step::Signal(id)),
        BarrierWait if is_of_workgroup => steps.push(Step::PassBarrier),
        _ => steps.push(Step::OtherBarrier),
    }
}
