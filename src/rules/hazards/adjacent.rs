//! Instructions that need particular neighbours, or have a forbidden form.

use std::cell::OnceCell;

use wavemend_decoder::{
    Class, Counter, Field, Instruction, Operation, Property, Registers, Role, Wait,
};

use super::strict;
use crate::code_object::RegisterCounts;
use crate::ir::hardware_register::{Bits, MODE, RegisterWrite, VGPR_BANKS};
use crate::ir::{Function, Inst, InstId, InstRange, hardware_register};
use crate::rules::Severity::{Error, Note, Warning};
use crate::rules::registry::*;
use crate::rules::{Query, Remedy, Rule, Severity, Violation};

/// An instruction and its surroundings.
struct Context<'a> {
    function: &'a Function,
    index: InstId,
    inst: &'a Inst,
    /// The function's highest VGPR plus one, computed when a rule first needs it.
    used_vgprs: &'a OnceCell<u16>,
}

impl Context<'_> {
    /// The instructions that are sure to have run just before, the nearest first.
    fn before(&self) -> impl Iterator<Item = &Inst> {
        self.function[self.function.earlier_in_block(self.index)]
            .iter()
            .rev()
            .filter(|inst| !inst.is_removed())
    }

    fn after(&self) -> impl Iterator<Item = &Inst> {
        self.function.below(self.index).iter().filter(|inst| !inst.is_removed())
    }

    fn has(&self, property: Property) -> bool {
        self.function.isa.processor().has(property)
    }

    fn vgprs(&self, role: Role) -> Option<Registers> {
        self.function.registers(self.inst, role)?.intersection(Registers::VGPRS)
    }

    fn used_vgprs(&self) -> u16 {
        *self.used_vgprs.get_or_init(|| {
            let accesses = self.function.insts.iter().flat_map(|it| self.function.accesses(it));
            let used = accesses.filter_map(|it| it.registers.intersection(Registers::VGPRS));
            used.map(|it| it.first() + it.count() - Registers::VGPRS.first()).max().unwrap_or(0)
        })
    }

    fn append(&self, wait: Wait) -> Remedy {
        Remedy::Append(self.function.isa.waits(wait).collect())
    }
}

/// The rule, its severity, the instruction classes that it applies to, and a check that returns the
/// remedy if the rule is broken.
type NeighbourRule = (&'static Rule, Severity, Class, fn(&Context<'_>) -> Option<Remedy>);

/// gfx10.1 mishandles a branch with this offset, in words.
pub(crate) const BAD_BRANCH_OFFSET: i32 = 0x3f;
const VGPR_BLOCK: u16 = 8;
const HIGH_HALF_OF_SRC1: u32 = 0b010;
const BOTH_FACTORS: u32 = 0b011;
const SOURCES_READ: Wait = Wait::NONE.with(Counter::VmVsrc, 0);

static ROWS: &[NeighbourRule] = &[
    (GDS_ORDERED, Error, Class::GWS, |at| {
        let is_awaited = at.after().take_while(is_idle).any(|next| next.drains(Counter::Lgkm));
        (!is_awaited).then(|| at.append(Wait::NONE.with(Counter::Lgkm, 0)))
    }),
    (SHIFT64_LAST_VGPR, Error, Class::SHIFT64, |at| {
        amount_in_last_vgpr(at).filter(|_| at.has(Property::Shift64HighRegBug))
    }),
    // LLVM 22 exempts gfx942 and gfx950, and LLVM 23 does not.
    (SHIFT64_LAST_VGPR, Warning, Class::SHIFT64, |at| {
        amount_in_last_vgpr(at).filter(|_| !at.has(Property::Shift64HighRegBug))
    }),
    // The kernel that calls this function may or may not allocate more VGPRs.
    (SHIFT64_LAST_VGPR, Warning, Class::SHIFT64, |at| {
        let used = vgprs_up_to_amount(at).filter(|it| it.is_multiple_of(VGPR_BLOCK))?;
        (at.function.descriptor().is_none() && used == at.used_vgprs()).then_some(Remedy::Manual)
    }),
    (DOT_OP_SEL, Warning, Class::DOT, |at| {
        let [low, high] = [Field::OpSel, Field::OpSelHi].map(|it| at.inst.instruction.field(it));
        (low? != 0 || high? & BOTH_FACTORS != BOTH_FACTORS).then_some(Remedy::Manual)
    }),
    (PK_FMA_HIGH_HALF, Note, Class::PK_FMA_F32, |at| {
        (at.inst.instruction.field(Field::OpSel)? == HIGH_HALF_OF_SRC1).then_some(Remedy::Manual)
    }),
    (MAD64_OVERLAP, Error, Class::MAD64, |at| {
        let result = at.vgprs(Role::Dst)?;
        let is_factor = |role| at.vgprs(role).is_some_and(|it| it.overlaps(result));
        let is_broken =
            is_factor(Role::Src0) || is_factor(Role::Src1) || addend_offset(at) == Some(1);
        is_broken.then_some(Remedy::Manual)
    }),
    // LLVM overwrites the addend's high half where it wants only the low half of the result.
    (MAD64_OVERLAP, Warning, Class::MAD64, |at| {
        (addend_offset(at)? == -1 && is_high_result_read(at)?).then_some(Remedy::Manual)
    }),
    (MAD64_OVERLAP, Note, Class::MAD64, |at| {
        (addend_offset(at)? == -1 && !is_high_result_read(at)?).then_some(Remedy::Manual)
    }),
    (BRANCH_OFFSET_3F, Error, Class::BRANCH, |at| {
        let is_mended = at.function.below(at.index).first().is_some_and(Inst::is_inserted);
        let is_bad = at.inst.operation != Operation::Call
            && at.inst.instruction.branch_offset()? == 4 * BAD_BRANCH_OFFSET;
        (is_bad && !is_mended).then(|| Remedy::Append(vec![at.function.isa.nop(1)]))
    }),
    // It is only a hint, so the repair drops it.
    (INST_PREFETCH, Warning, Class::SYSTEM, |at| {
        let is_prefetch = at.inst.instruction.mnemonic() == "s_inst_prefetch";
        is_prefetch.then(|| Remedy::Replace(at.function.isa.nop(1)))
    }),
    (FLAT_OFFSET, Warning, Class::FLAT, |at| {
        (at.inst.instruction.field(Field::Offset)? != 0).then_some(Remedy::Manual)
    }),
    (EXPORT_PRIORITY, Warning, Class::EXPORT, |at| {
        let drop = ["s_setprio 0", "s_waitcnt_expcnt null, 0", "s_nop 0", "s_nop 0", "s_setprio 2"];
        let goes_on = at.after().next().is_some_and(|next| next.is(Class::EXPORT));
        (!goes_on && !drops_priority(at))
            .then(|| assemble(at.function, &drop).map_or(Remedy::Manual, Remedy::Append))
    }),
    (DEALLOC_NOP, Error, Class::MESSAGE, |at| {
        let has_nop = at.before().next().is_some_and(|last| last.is(Class::NOP));
        (at.inst.deallocates_vgprs() && !has_nop).then_some(Remedy::Nops(1))
    }),
    (GETREG_IDLE, Error, Class::GETREG, |at| unless_idle(at, &hardware_register::ALU_STATUS)),
    (GETREG_IDLE, Warning, Class::GETREG, |at| unless_idle(at, &hardware_register::SCRATCH_BASE)),
    (ASYNC_BARRIER_ARRIVE, Error, Class::DS, |at| {
        let is_open = at.inst.operation == Operation::AsyncBarrierArrive
            && !at.before().take_while(is_idle).any(|last| last.drains(Counter::VmVsrc));
        is_open.then_some(Remedy::Wait(SOURCES_READ))
    }),
    (ASYNC_BARRIER_ARRIVE, Error, Class::DS, |at| {
        let is_open = at.inst.operation == Operation::AsyncBarrierArrive
            && !at.after().take_while(is_idle).any(|next| next.drains(Counter::VmVsrc));
        is_open.then(|| at.append(SOURCES_READ))
    }),
    // LLVM 22 compares the whole operand with the register's number, so it pads only bit 0.
    (SETREG_MODE_VNOPS, Error, Class::SETREG, |at| vector_nops(at).filter(|_| is_mode_bit_0(at))),
    (SETREG_MODE_VNOPS, Note, Class::SETREG, |at| vector_nops(at).filter(|_| !is_mode_bit_0(at))),
    (SETREG_MSB_CLOBBER, Warning, Class::SETREG, |at| {
        let write = RegisterWrite::of(at.inst)
            .filter(|write| write.register == MODE && !write.covers(VGPR_BANKS))?;
        let banks = at.inst.mode.vgpr_banks;
        let mended = write
            .keeping_banks(banks)
            .and_then(|value| at.inst.instruction.with_literal(value.into()));
        (write.loaded_banks()? != banks).then(|| mended.map_or(Remedy::Manual, Remedy::Replace))
    }),
    (VOPD_LAST_VGPR, Warning, Class::VOPD, second_half_reads_last_vgpr),
    (STRICT_FORM, Error, Class::VALU, |at| strict::lacks(at.inst).then_some(Remedy::Manual)),
    (STRICT_FORM, Warning, Class::WMMA, |at| strict::is_avoided(at.inst).then_some(Remedy::Manual)),
    (PERM_PK16_FOLLOWER, Warning, Class::PERM_PK16, |at| {
        let is_fast =
            |next: &Inst| next.is(Class::VALU) && !next.is(Class::DOUBLE | Class::PERM_PK16);
        (!at.after().next().is_some_and(is_fast))
            .then(|| Remedy::Append(vec![at.function.isa.vector_nop()]))
    }),
];

fn assemble(function: &Function, lines: &[&str]) -> Option<Vec<Instruction>> {
    lines.iter().map(|line| function.isa.assemble(line).ok()).collect()
}

fn is_idle(inst: &&Inst) -> bool {
    inst.is_idle()
}

/// The number of the VGPR that holds a shift's amount, plus one.
fn vgprs_up_to_amount(at: &Context<'_>) -> Option<u16> {
    Some(at.vgprs(Role::Src0)?.first() - Registers::VGPRS.first() + 1)
}

fn amount_in_last_vgpr(at: &Context<'_>) -> Option<Remedy> {
    let allocated = at.function.descriptor()?.allocated_vgprs();
    (vgprs_up_to_amount(at)? == allocated).then(|| one_more_vgpr(allocated))
}

fn second_half_reads_last_vgpr(at: &Context<'_>) -> Option<Remedy> {
    if !at.inst.is(Class::DOUBLE) {
        return None;
    }
    let allocated = at.function.descriptor()?.usable_vgprs()?;
    let last = Registers::new(Registers::VGPRS.first() + allocated - 1, 1);
    // Each half's accesses start with its result.
    let mut second_half =
        at.function.accesses(at.inst).iter().skip(1).skip_while(|it| !it.is_write);
    second_half.any(|it| !it.is_write && it.registers == last).then(|| one_more_vgpr(allocated))
}

fn one_more_vgpr(allocated: u16) -> Remedy {
    Remedy::Allocate(RegisterCounts::new(allocated + 1, 0, 0))
}

/// How many VGPRs above its result a multiply-add's addend starts.
fn addend_offset(at: &Context<'_>) -> Option<i32> {
    Some(i32::from(at.vgprs(Role::Src2)?.first()) - i32::from(at.vgprs(Role::Dst)?.first()))
}

/// Whether the rest of the block reads the high half of a multiply-add's result. If it is only the
/// addend of another multiply-add, it may still be unused.
fn is_high_result_read(at: &Context<'_>) -> Option<bool> {
    let function = at.function;
    let high = Registers::new(at.vgprs(Role::Dst)?.first() + 1, 1);
    let end = function.cfg[function.cfg.block_of(at.index)].insts.end;
    for inst in &function[InstRange::new(at.index + 1, end)] {
        let is_data = |role| role != Role::Kept && !(role == Role::Src2 && inst.is(Class::MAD64));
        if function.reads(inst).any(|read| read.registers.overlaps(high) && is_data(read.role)) {
            return Some(true);
        }
        if function.overwrites(inst, high) {
            break;
        }
    }
    Some(false)
}

/// The export must be followed by a drop to priority 0 and two nops, and by a wait for the exports
/// unless the wave then ends.
fn drops_priority(at: &Context<'_>) -> bool {
    let is_drop =
        |it: &Inst| it.operation == Operation::SetPriority && it.instruction.immediate() == Some(0);
    let pause = || at.after().skip(1).take_while(is_idle);
    let states: u32 =
        pause().filter(|it| it.is(Class::NOP)).map(|it| u32::from(it.wait_states)).sum();
    let next = at.after().skip(1).find(|it| !it.is_idle());
    at.after().next().is_some_and(is_drop)
        && states >= 2
        && (pause().any(|it| it.drains(Counter::Exp))
            || next.is_some_and(|it| it.operation == Operation::End))
}

fn unless_idle(at: &Context<'_>, registers: &[u8]) -> Option<Remedy> {
    use Counter::*;
    let fields = [VaVdst, VmVsrc, VaSdst, VaSsrc, VaVcc, SaSdst, Hold];
    let is_drained =
        |&field: &Counter| at.before().take_while(is_idle).any(|last| last.drains(field));
    let is_open =
        registers.contains(&Bits::named_by(at.inst)?.register) && !fields.iter().all(is_drained);
    is_open.then(|| Remedy::Wait(Wait::draining(fields)))
}

fn is_mode_bit_0(at: &Context<'_>) -> bool {
    at.inst.instruction.immediate() == Some(MODE.into())
}

fn vector_nops(at: &Context<'_>) -> Option<Remedy> {
    let found = at
        .before()
        .filter(|last| !is_idle(last))
        .take(2)
        .take_while(|last| last.is(Class::V_NOP))
        .count();
    (Bits::is_named(at.inst, MODE) && found < 2).then_some(Remedy::VectorNops(2 - found as u8))
}

pub(super) fn check(function: &Function, query: &Query<'_>, violations: &mut Vec<Violation>) {
    let applies =
        |row: &&NeighbourRule| function.classes.intersects(row.2) && query.wants(row.0, row.1);
    let rows: Vec<&NeighbourRule> = ROWS.iter().filter(applies).collect();
    let classes = rows.iter().fold(Class::empty(), |all, row| all | row.2);
    if !classes.is_empty() {
        let used_vgprs = &OnceCell::new();
        function.reachable_insts().filter(|(_, inst)| inst.is(classes)).for_each(
            |(index, inst)| {
                for &&(rule, severity, _, test) in rows.iter().filter(|row| inst.is(row.2)) {
                    let remedy = test(&Context { function, index, inst, used_vgprs });
                    violations
                        .extend(remedy.map(|remedy| Violation::new(rule, severity, index, remedy)));
                }
            },
        );
    }
    if function.is_entry_point() && query.wants(ENTRY_VMEM, Note) {
        violations.extend(bare_entry(function));
    }
}

fn bare_entry(function: &Function) -> Option<Violation> {
    let index = function.cfg[*function.cfg.entries.first()?].insts.start;
    let is_work =
        |inst: &&Inst| !inst.is_removed() && (!inst.is(Class::SALU) || inst.is(Class::BRANCH));
    let mut work = function.insts.raw[index.index()..].iter().filter(is_work);
    let is_prepared =
        work.next()?.is(Class::VMEM) && work.next().is_some_and(|next| next.is(Class::V_NOP));
    let remedy = || {
        assemble(function, &["global_wb", "v_nop"])
            .map_or(Remedy::Manual, |code| Remedy::Insert(Wait::NONE, code))
    };
    (!is_prepared).then(|| Violation::new(ENTRY_VMEM, Note, index, remedy()))
}
