//! Instructions that need particular neighbours, or have a forbidden form.

use std::cell::OnceCell;

use wavemend_decoder::{
    Class, Counter, Family, Field, Instruction, Operation, Registers, Role, Wait,
};

use crate::lift::hardware_register::{self, Bits, MODE, RegisterWrite, VGPR_BANKS};
use crate::lift::{Function, Step};
use crate::rules::Severity::{self, Error, Note, Warning};
use crate::rules::fault::Place;
use crate::rules::{Fault, Query, Remedy, Rule, registry::*};

/// A step and its surroundings.
struct Site<'a> {
    function: &'a Function,
    index: usize,
    step: &'a Step,
    /// The function's highest VGPR plus one, once a row has asked.
    used_vgprs: &'a OnceCell<u16>,
}

impl Site<'_> {
    /// The steps that are sure to have run just before, the nearest first.
    fn before(&self) -> impl Iterator<Item = &Step> {
        let first = self.function.blocks[self.function.block_of(self.index)].steps.start;
        self.function.steps[first..self.index].iter().rev().filter(|step| !step.is_removed())
    }

    fn after(&self) -> impl Iterator<Item = &Step> {
        self.function.steps[self.index + 1..].iter().filter(|step| !step.is_removed())
    }

    fn family(&self) -> Family {
        self.function.isa.processor().family()
    }

    fn vgprs(&self, role: Role) -> Option<Registers> {
        self.function.registers(self.step, role)?.intersection(Registers::VGPRS)
    }

    fn used_vgprs(&self) -> u16 {
        *self.used_vgprs.get_or_init(|| {
            let accesses = self.function.steps.iter().flat_map(|it| self.function.accesses(it));
            let used = accesses.filter_map(|it| it.registers.intersection(Registers::VGPRS));
            used.map(|it| it.first() + it.count() - Registers::VGPRS.first()).max().unwrap_or(0)
        })
    }

    fn append(&self, wait: Wait) -> Remedy {
        Remedy::Append(self.function.isa.waits(wait).collect())
    }
}

/// The rule, its severity, the classes of which the step has one, and the remedy if it is broken.
type Row = (&'static Rule, Severity, Class, fn(&Site<'_>) -> Option<Remedy>);

/// In words. gfx10.1 mishandles a branch with this offset.
pub(crate) const BAD_BRANCH_OFFSET: i32 = 0x3f;
const MESSAGE_DEALLOC_VGPRS: u16 = 3;
const VGPR_BLOCK: u16 = 8;
const HIGH_HALF_OF_SRC1: u32 = 0b010;
const SOURCES_READ: Wait = Wait::NONE.with(Counter::VmVsrc, 0);

static ROWS: &[Row] = &[
    (GDS_ORDERED, Error, Class::GWS, |site| {
        let is_awaited = site.after().take_while(is_idle).any(|next| next.drains(Counter::Lgkm));
        (!is_awaited).then(|| site.append(Wait::NONE.with(Counter::Lgkm, 0)))
    }),
    (SHIFT64_LAST_VGPR, Error, Class::SHIFT64, |site| {
        amount_in_last_vgpr(site).filter(|_| site.family() == Family::Gfx90a)
    }),
    // LLVM 22 exempts gfx942 and gfx950, and LLVM 23 does not.
    (SHIFT64_LAST_VGPR, Warning, Class::SHIFT64, |site| {
        amount_in_last_vgpr(site).filter(|_| site.family() != Family::Gfx90a)
    }),
    // The kernel that calls it may or may not allocate more.
    (SHIFT64_LAST_VGPR, Warning, Class::SHIFT64, |site| {
        let used = vgprs_up_to_amount(site).filter(|it| it.is_multiple_of(VGPR_BLOCK))?;
        (site.function.descriptor().is_none() && used == site.used_vgprs()).then_some(Remedy::None)
    }),
    (PK_FMA_HIGH_HALF, Note, Class::PK_FMA_F32, |site| {
        (site.step.instruction.field(Field::OpSel)? == HIGH_HALF_OF_SRC1).then_some(Remedy::None)
    }),
    (MAD64_OVERLAP, Error, Class::MAD64, |site| {
        let result = site.vgprs(Role::Dst)?;
        let is_factor = |role| site.vgprs(role).is_some_and(|it| it.overlaps(result));
        let is_broken =
            is_factor(Role::Src0) || is_factor(Role::Src1) || addend_offset(site) == Some(1);
        is_broken.then_some(Remedy::None)
    }),
    // LLVM overwrites the addend's high half where it wants only the low half of the result.
    (MAD64_OVERLAP, Warning, Class::MAD64, |site| {
        (addend_offset(site)? == -1 && is_high_result_read(site)?).then_some(Remedy::None)
    }),
    (MAD64_OVERLAP, Note, Class::MAD64, |site| {
        (addend_offset(site)? == -1 && !is_high_result_read(site)?).then_some(Remedy::None)
    }),
    (BRANCH_OFFSET_3F, Error, Class::BRANCH, |site| {
        let is_mended = site.function.is_inserted(site.index + 1);
        let is_bad = site.step.operation != Operation::Call
            && site.step.instruction.branch_offset()? == 4 * BAD_BRANCH_OFFSET;
        (is_bad && !is_mended).then(|| Remedy::Append(vec![site.function.isa.nop(1)]))
    }),
    (EXPORT_PRIORITY, Warning, Class::EXPORT, |site| {
        let drop = ["s_setprio 0", "s_waitcnt_expcnt null, 0", "s_nop 0", "s_nop 0", "s_setprio 2"];
        let goes_on = site.after().next().is_some_and(|next| next.is(Class::EXPORT));
        (!goes_on && !drops_priority(site))
            .then(|| assemble(site.function, &drop).map_or(Remedy::None, Remedy::Append))
    }),
    (DEALLOC_NOP, Error, Class::MESSAGE, |site| {
        let is_dealloc = site.step.is(Class::SOPP)
            && site.step.instruction.immediate()? == MESSAGE_DEALLOC_VGPRS;
        let has_nop = site.before().next().is_some_and(|last| last.is(Class::NOP));
        (is_dealloc && !has_nop).then_some(Remedy::Nops(1))
    }),
    (GETREG_IDLE, Error, Class::GETREG, |site| unless_idle(site, &hardware_register::ALU_STATUS)),
    (GETREG_IDLE, Warning, Class::GETREG, |site| {
        unless_idle(site, &hardware_register::SCRATCH_BASE)
    }),
    (ASYNC_BARRIER_ARRIVE, Error, Class::DS, |site| {
        let is_open = site.step.operation == Operation::AsyncBarrierArrive
            && !site.before().take_while(is_idle).any(|last| last.drains(Counter::VmVsrc));
        is_open.then_some(Remedy::Wait(SOURCES_READ))
    }),
    (ASYNC_BARRIER_ARRIVE, Error, Class::DS, |site| {
        let is_open = site.step.operation == Operation::AsyncBarrierArrive
            && !site.after().take_while(is_idle).any(|next| next.drains(Counter::VmVsrc));
        is_open.then(|| site.append(SOURCES_READ))
    }),
    // LLVM 22 compares the whole operand with the register's number, so it pads only bit 0.
    (SETREG_MODE_VNOPS, Error, Class::SETREG, |site| {
        vector_nops(site).filter(|_| is_mode_bit_0(site))
    }),
    (SETREG_MODE_VNOPS, Note, Class::SETREG, |site| {
        vector_nops(site).filter(|_| !is_mode_bit_0(site))
    }),
    (SETREG_MSB_CLOBBER, Warning, Class::SETREG, |site| {
        let write = RegisterWrite::of(site.step)
            .filter(|write| write.register == MODE && !write.covers(VGPR_BANKS))?;
        let banks = site.step.mode.vgpr_banks;
        let mended = write
            .keeping_banks(banks)
            .and_then(|value| site.step.instruction.with_literal(value.into()));
        (write.loaded_banks()? != banks).then(|| mended.map_or(Remedy::None, Remedy::Replace))
    }),
    (PERM_PK16_FOLLOWER, Warning, Class::PERM_PK16, |site| {
        let is_fast =
            |next: &Step| next.is(Class::VALU) && !next.is(Class::DOUBLE | Class::PERM_PK16);
        (!site.after().next().is_some_and(is_fast))
            .then(|| Remedy::Append(vec![site.function.isa.vector_nop()]))
    }),
];

fn assemble(function: &Function, lines: &[&str]) -> Option<Vec<Instruction>> {
    lines.iter().map(|line| function.isa.assemble(line).ok()).collect()
}

fn is_idle(step: &&Step) -> bool {
    step.is_idle()
}

/// How many VGPRs there are up to a shift's amount, that one included.
fn vgprs_up_to_amount(site: &Site<'_>) -> Option<u16> {
    Some(site.vgprs(Role::Src0)?.first() - Registers::VGPRS.first() + 1)
}

fn amount_in_last_vgpr(site: &Site<'_>) -> Option<Remedy> {
    let allocated = site.function.descriptor()?.allocated_vgprs();
    (vgprs_up_to_amount(site)? == allocated).then_some(Remedy::Allocate(allocated + 1))
}

/// How many VGPRs above its result a multiply-add's addend starts.
fn addend_offset(site: &Site<'_>) -> Option<i32> {
    Some(i32::from(site.vgprs(Role::Src2)?.first()) - i32::from(site.vgprs(Role::Dst)?.first()))
}

/// Whether the rest of the block reads the high half of a multiply-add's result. As the addend of
/// another it may still be unwanted.
fn is_high_result_read(site: &Site<'_>) -> Option<bool> {
    let function = site.function;
    let high = Registers::new(site.vgprs(Role::Dst)?.first() + 1, 1);
    let end = function.blocks[function.block_of(site.index)].steps.end;
    for step in &function.steps[site.index + 1..end] {
        let is_data = |role| role != Role::Kept && !(role == Role::Src2 && step.is(Class::MAD64));
        if function.reads(step).any(|read| read.registers.overlaps(high) && is_data(read.role)) {
            return Some(true);
        }
        if function.overwrites(step, high) {
            break;
        }
    }
    Some(false)
}

/// Priority 0 and two nops follow, with a wait for the exports unless the wave then ends.
fn drops_priority(site: &Site<'_>) -> bool {
    let is_drop =
        |it: &Step| it.operation == Operation::SetPriority && it.instruction.immediate() == Some(0);
    let pause = || site.after().skip(1).take_while(is_idle);
    let states: u32 =
        pause().filter(|it| it.is(Class::NOP)).map(|it| u32::from(it.wait_states)).sum();
    let next = site.after().skip(1).find(|it| !it.is_idle());
    site.after().next().is_some_and(is_drop)
        && states >= 2
        && (pause().any(|it| it.drains(Counter::Exp))
            || next.is_some_and(|it| it.operation == Operation::End))
}

fn unless_idle(site: &Site<'_>, registers: &[u8]) -> Option<Remedy> {
    use Counter::*;
    let fields = [VaVdst, VmVsrc, VaSdst, VaSsrc, VaVcc, SaSdst, Hold];
    let is_drained =
        |&field: &Counter| site.before().take_while(is_idle).any(|last| last.drains(field));
    let is_open =
        registers.contains(&Bits::named_by(site.step)?.register) && !fields.iter().all(is_drained);
    is_open.then(|| Remedy::Wait(Wait::draining(fields)))
}

fn is_mode_bit_0(site: &Site<'_>) -> bool {
    site.step.instruction.immediate() == Some(MODE.into())
}

fn vector_nops(site: &Site<'_>) -> Option<Remedy> {
    let found = site
        .before()
        .filter(|last| !is_idle(last))
        .take(2)
        .take_while(|last| last.is(Class::V_NOP))
        .count();
    (Bits::is_named(site.step, MODE) && found < 2).then_some(Remedy::VectorNops(2 - found as u8))
}

pub(super) fn check(function: &Function, query: &Query<'_>, faults: &mut Vec<Fault>) {
    let applies = |row: &&Row| function.classes.intersects(row.2) && query.wants(row.0, row.1);
    let rows: Vec<&Row> = ROWS.iter().filter(applies).collect();
    let classes = rows.iter().fold(Class::empty(), |all, row| all | row.2);
    if !classes.is_empty() {
        let used_vgprs = &OnceCell::new();
        function.live_steps().filter(|(_, step)| step.is(classes)).for_each(|(index, step)| {
            for &&(rule, severity, _, test) in rows.iter().filter(|row| step.is(row.2)) {
                let remedy = test(&Site { function, index, step, used_vgprs });
                faults.extend(remedy.map(|remedy| Fault::new(rule, severity, index, remedy)));
            }
        });
    }
    if function.classes.intersects(Class::NSA) && query.wants(NSA_CLAUSE, Error) {
        faults.extend(
            function.live_steps().filter_map(|(index, step)| nsa_in_clause(function, index, step)),
        );
    }
    if function.is_entry_point() && query.wants(ENTRY_VMEM, Note) {
        faults.extend(bare_entry(function));
    }
}

/// A clause is only a hint, so the repair drops it.
fn nsa_in_clause(function: &Function, index: usize, step: &Step) -> Option<Fault> {
    let length =
        (step.operation == Operation::Clause).then(|| step.instruction.clause_length())??;
    let mut members = function.steps[index + 1..].iter().take(length.into());
    let nsa = index + 1 + members.position(|member| member.is(Class::NSA))?;
    let fault = Fault::new(NSA_CLAUSE, Error, index, Remedy::Replace(function.isa.nop(1)));
    Some(Fault { consumer: Some(Place::here(nsa)), ..fault.after(index) })
}

fn bare_entry(function: &Function) -> Option<Fault> {
    let index = function.blocks[*function.entries.first()?].steps.start;
    let is_work =
        |step: &&Step| !step.is_removed() && (!step.is(Class::SALU) || step.is(Class::BRANCH));
    let mut work = function.steps[index..].iter().filter(is_work);
    let is_prepared =
        work.next()?.is(Class::VMEM) && work.next().is_some_and(|next| next.is(Class::V_NOP));
    let remedy = || {
        assemble(function, &["global_wb", "v_nop"])
            .map_or(Remedy::None, |code| Remedy::Insert(Wait::NONE, code))
    };
    (!is_prepared).then(|| Fault::new(ENTRY_VMEM, Note, index, remedy()))
}
