//! Hazards of gfx10 and later, matrix instructions aside.

use wavemend_decoder::{Counter, Operand, Wait};

use super::terms::*;
use crate::ir::hardware_register::{Bits, MODE, SCRATCH_BASE, STATE_PRIV, STATUS};
use crate::rules::Remedy;
use crate::rules::hazards::row::KEEPING_LANES;

const SCALAR_UNIT: Side = any_of(&[Class::SALU, Class::SMEM]);
const SCALAR_WRITE: Side = SCALAR_UNIT.writing(SCALARS).explicitly();
const ALU: Side = any_of(&[Class::SALU, Class::VALU]);
const NSA: Side = any(Class::NSA);
const LONG_NSA: Side = NSA.when(|inst| inst.instruction.size() >= 16);
const CMPX: Side = any(Class::COMPARE).writing(EXEC);
const PERMLANE: Side = any(Class::PERMLANE);
const LDS_DIRECT: Side = any(Class::LDS_DIRECT).writing(VGPRS);
const TRANS: Side = any(Class::TRANS);
const TENSOR: Side = any(Class::TENSOR);
const GETREG: Side = any(Class::GETREG);
const LDS_SIDE: Side = any_of(&[Class::DS, Class::LDS_DMA]);
const VMEM_SIDE: Side = VMEM.but_not(Class::FLAT.union(Class::LDS_DMA));
const FLAT: Side = any(Class::FLAT);
const DS_OR_FLAT: Side = any_of(&[Class::DS, Class::FLAT]);
const S102: Registers = Registers::scalar(102, 1);
const S103: Registers = Registers::scalar(103, 1);
const SCRATCH_BASE_LOW: Registers = Registers::new(Registers::SCRATCH_BASE.first(), 1);
const SCRATCH_BASE_HIGH: Registers = Registers::new(Registers::SCRATCH_BASE.first() + 1, 1);
const DEEPEST_TENSOR_QUEUE: u8 = 10;
const KEEPS_LANES: Side = any(KEEPING_LANES).reading(VGPRS).as_one_of(&[Kept]);

#[rustfmt::skip]
pub(super) static ROWS: &[Hazard] = &[
    // ACO also accepts a wait for the access itself, which for a flat one takes two counters.
    source_read(VMEM, SCALAR_WRITE, |pair| has_read_sources(pair) || retires_vmem(pair)),
    source_read(DS_OR_FLAT, SCALAR_WRITE, |pair| has_read_sources(pair) || retires_lds(pair)),
    source_read(VMEM_OR_DS, SCALAR_WRITE, has_read_sources).warning(),
    // LLVM lets the EXEC write of `s_*_saveexec` pass.
    source_read(VMEM_OR_DS, SCALAR_UNIT.writing(EXEC).as_one_of(&[Implicit]), has_read_sources).note(),
    until(SMEM_SGPR_WAR, SMEM.reading(SCALARS), VALU.writing(SCALARS), ends_scalar_read)
        .repaired_by(|pair| Remedy::Insert(Wait::NONE, vec![pair.consumer.isa().scalar_move_to_null()])),
    exec_read(SCALAR_UNIT.but_not(Class::BRANCH)),
    // LLVM counts implicit reads too.
    exec_read(any_of(&[Class::BRANCH, Class::VMEM, Class::DS, Class::EXPORT])).warning(),
    // LLVM waits before a flat access that follows the branch, and ACO looks past it.
    across_branch(LDS_SIDE, VMEM_SIDE)
        .ended_by(|pair| separates_memories(pair) && !(pair.is_marked && pair.consumer.is(Class::FLAT))),
    across_branch(VMEM_SIDE, LDS_SIDE),
    // ACO and older LLVM leave flat accesses out, so shipped code breaks these routinely.
    across_branch(LDS_SIDE, FLAT).note(),
    across_branch(FLAT, LDS_SIDE).note(),
    row(NSA_BUFFER, LONG_NSA,
        any(Class::BUFFER).when(|inst| inst.instruction.memory_offset().is_some_and(|offset| offset & 6 != 0)), 1),
    row(WRITELANE_NSA, any(Class::WRITELANE), NSA, 1).warning(),
    row(EXEC_NSA, SALU.writing(EXEC), LONG_NSA, 1).warning(),
    row(FP_ATOMIC_DENORM, any(Class::FLOAT_ATOMIC).but_not(Class::DS),
        any(Class::SOPP).when(|inst| inst.operation == Operation::DenormMode), 3)
        .ended_by(|pair| pair.consumer.is(Class::VALU | Class::WAIT)),

    // From gfx11 the manual and ACO accept `v_nop`, and LLVM does not.
    STRICT_CMPX_PERMLANE.on(GFX101),
    STRICT_CMPX_PERMLANE.on(GFX11.to(GFX13)).warning(),
    until(CMPX_PERMLANE, CMPX, PERMLANE, |pair| pair.consumer.is(Class::VALU)).on(GFX11.to(GFX13))
        .repaired_by(|pair| copy_source(pair).unwrap_or(Remedy::VectorNops(1))),

    row(LDSDIR_VALU, VALU.using(VGPRS), LDS_DIRECT, 15).counting(Clock::Valus)
        .marked_by(|inst| inst.is(Class::TRANS))
        .needing(|pair| match own_limit(pair, Counter::VaVdst) {
            Some(0) => exactly(0),
            Some(limit) if !involves_trans(pair) => exactly(limit),
            _ => exactly(15),
        })
        .ended_by(has_valu_results)
        .repaired_by(|pair| Remedy::Wait(Wait::NONE.with(Counter::VaVdst, if involves_trans(pair) { 0 } else { pair.found }))),
    // Here too ACO accepts a wait for the access itself.
    vgpr_use(VMEM, |pair| has_used_vgprs(pair) || retires_vmem(pair)),
    vgpr_use(DS_OR_FLAT, |pair| has_used_vgprs(pair) || retires_lds(pair)),
    vgpr_use(VMEM_OR_DS, has_used_vgprs).warning(),
    trans_use(VALU.reading(VGPRS).as_one_of(&[Src0, Src1, Src2])),
    trans_use(KEEPS_LANES),
    // One project's report, with the distance that it found by trial.
    row(DPP_VOPD, any(Class::DPP).writing(VGPRS), any(Class::VOPD).reading(VGPRS), 26).ended_by(has_valu_results).note(),

    row(TRANS_COEXEC, TRANS.writing(Registers::ALL).explicitly(),
        VALU.but_not(Class::TRANS).reading(Registers::ALL).as_one_of(&[Src0, Src1, Src2, Mask, Index]), 1).counting(Clock::Valus),
    row(TRANS_COEXEC, TRANS.writing(VGPRS), KEEPS_LANES, 1).counting(Clock::Valus),
    row(TRANS_COEXEC, TRANS.reading(VGPRS).as_one_of(&[Src0]), VALU.but_not(Class::TRANS).writing(VGPRS), 1).counting(Clock::Valus),
    row(SETPRIO_GETREG, any(Class::SOPP).when(|inst| matches!(inst.operation, Operation::SetPriority | Operation::SetHalt)),
        GETREG.when(|inst| Bits::is_named(inst, STATUS) || Bits::is_named(inst, STATE_PRIV)), 1).warning(),
    scratch_base(S102, ALU.reading(SCRATCH_BASE_LOW)),
    scratch_base(S103, ALU.reading(SCRATCH_BASE_HIGH)),
    scratch_base(S102, GETREG.when(|inst| Bits::is_named(inst, SCRATCH_BASE[0]))),
    scratch_base(S103, GETREG.when(|inst| Bits::is_named(inst, SCRATCH_BASE[1]))),
    row(SETREG_MSB_DROP, any(Class::SETREG).when(|inst| Bits::is_named(inst, MODE) && inst.instruction.literal().is_some()),
        any(Class::SOPP).when(|inst| inst.operation == Operation::SetVgprMsb), 1).warning(),
    until(TENSOR_DEPTH, TENSOR, TENSOR,
        |pair| own_limit(pair, Counter::Tensor).is_some_and(|limit| limit <= DEEPEST_TENSOR_QUEUE))
        .repaired_by(|_| Remedy::Wait(Wait::NONE.with(Counter::Tensor, DEEPEST_TENSOR_QUEUE))).warning(),
];

const STRICT_CMPX_PERMLANE: Hazard = until(CMPX_PERMLANE, CMPX, PERMLANE, is_working_valu)
    .repaired_by(|pair| copy_source(pair).unwrap_or(Remedy::Manual));

const fn trans_use(reader: Side) -> Hazard {
    row(TRANS_USE, TRANS.writing(VGPRS), reader, 6)
        .counting(Clock::Valus)
        .marked_by(|inst| inst.is(Class::TRANS))
        .ended_by(|pair| has_valu_results(pair) || pair.is_marked && pair.consumer.is(Class::TRANS))
        .repaired_by(|_| drain(Counter::VaVdst))
}

const fn source_read(access: Side, writer: Side, ended_by: fn(&Pair<'_>) -> bool) -> Hazard {
    until(VMEM_SGPR_WAR, access.reading(SCALARS), writer, ended_by)
        .repaired_by(|_| drain(Counter::VmVsrc))
}

const fn vgpr_use(access: Side, ended_by: fn(&Pair<'_>) -> bool) -> Hazard {
    let load = LDS_DIRECT.when(|inst| !inst.drains(Counter::VmVsrc));
    until(LDSDIR_VMEM, access.using(VGPRS), load, ended_by).repaired_by(|_| drain(Counter::VmVsrc))
}

const fn exec_read(reader: Side) -> Hazard {
    let ended_by = |pair: &Pair<'_>| {
        let inst = pair.consumer;
        inst.drains(Counter::SaSdst) || inst.is(Class::VALU) && inst.groups.may_write(SCALARS)
    };
    until(EXEC_WAR, reader.reading(EXEC), VALU.writing(EXEC), ended_by)
        .repaired_by(|_| drain(Counter::SaSdst))
}

const fn across_branch(first: Side, second: Side) -> Hazard {
    until(LDS_BRANCH_VMEM, first, second, separates_memories)
        .marked_by(|inst| {
            inst.instruction.branch_offset().is_some() && inst.operation != Operation::Call
        })
        .needing(|pair| only_if(pair.is_marked, 1))
        .repaired_by(|_| drain(Counter::Store))
        .note_across_calls()
}

const fn scratch_base(written: Registers, reader: Side) -> Hazard {
    row(SCRATCH_BASE_FORWARD, ALU.writing(written), reader, 10)
        .unlinked()
        .counting(Clock::ScalarWrites)
        .ended_by(|pair| {
            pair.consumer.drains(Counter::SaSdst) && pair.consumer.drains(Counter::VaSdst)
        })
        .repaired_by(|_| Remedy::Wait(Wait::NONE.with(Counter::SaSdst, 0).with(Counter::VaSdst, 0)))
}

fn separates_memories(pair: &Pair<'_>) -> bool {
    pair.consumer.drains(Counter::Store) || pair.consumer.is(Class::VMEM | Class::DS)
}

fn own_limit(pair: &Pair<'_>, counter: Counter) -> Option<u8> {
    pair.consumer.wait?.limit(counter)
}

/// Whether earlier memory instructions have read their registers once this instruction has run.
fn has_read_sources(pair: &Pair<'_>) -> bool {
    let inst = pair.consumer;
    inst.is(Class::VALU)
        || inst.drains(Counter::VmVsrc)
        || [Counter::Vm, Counter::Lgkm, Counter::Exp]
            .into_iter()
            .all(|counter| inst.drains(counter))
}

fn has_used_vgprs(pair: &Pair<'_>) -> bool {
    has_read_sources(pair) || pair.consumer.is(Class::EXPORT)
}

fn retires_vmem(pair: &Pair<'_>) -> bool {
    let mut counters = pair.producer.counters.iter();
    counters.any(|counter| counter != Counter::Lgkm && pair.consumer.drains(counter))
}

fn retires_lds(pair: &Pair<'_>) -> bool {
    pair.consumer.drains(Counter::Lgkm)
}

/// Whether earlier VALUs have written their results once this instruction has run.
fn has_valu_results(pair: &Pair<'_>) -> bool {
    pair.consumer.awaits_valu_results()
}

fn involves_trans(pair: &Pair<'_>) -> bool {
    pair.is_marked || pair.producer.is(Class::TRANS)
}

fn ends_scalar_read(pair: &Pair<'_>) -> bool {
    let inst = pair.consumer;
    let is_alu_work = inst.is(Class::SALU)
        && !inst.is(Class::SOPP | Class::WAIT)
        && !matches!(inst.operation, Operation::SetVskip | Operation::Version);
    is_alu_work || inst.drains(Counter::Lgkm)
}

fn is_working_valu(pair: &Pair<'_>) -> bool {
    pair.consumer.is(Class::VALU) && !pair.consumer.is(Class::V_NOP)
}

/// Copies the permute's source to itself. With two VGPR banks in force that would be a real copy.
fn copy_source(pair: &Pair<'_>) -> Option<Remedy> {
    let (inst, banks) = (pair.consumer, pair.consumer.mode.vgpr_banks);
    let Operand::Registers(source) = inst.instruction.operand(Src0)? else { return None };
    (source.overlaps(VGPRS) && banks & 3 == banks >> 6).then(|| {
        Remedy::Insert(Wait::NONE, vec![inst.isa().vector_move(source.first() - VGPRS.first())])
    })
}
