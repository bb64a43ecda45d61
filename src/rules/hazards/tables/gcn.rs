//! Hazards of gfx6 to gfx9.

use wavemend_decoder::{Operand, Wait};

use super::terms::*;
use crate::ir::hardware_register::{Bits, MODE, RegisterWrite, TRAP_STATUS, VSKIP};
use crate::rules::Remedy;

const SETREG: Side = any(Class::SETREG);
const GETREG: Side = any(Class::GETREG);
const DPP: Side = any(Class::DPP);
const END: Side = any(Class::SOPP).when(|inst| inst.operation == Operation::End);
const M0_WRITE: Side = SALU.writing(Registers::M0);
const MESSAGE_OR_GDS: Side = any_of(&[Class::MESSAGE, Class::TRACE, Class::GDS]);
const ANY_VECTOR: Side = any_of(&[Class::VALU, Class::VMEM, Class::DS, Class::EXPORT]);
const WIDE_STORE: Side = VMEM
    .when(|inst| is_wide_store(inst) && !has_sgpr_offset(inst))
    .reading(VECTORS)
    .as_one_of(&[Data]);

#[rustfmt::skip]
pub(super) static ROWS: &[Hazard] = &[
    row(VALU_SGPR_SMEM, VALU.writing(SCALARS), SMEM.reading(SCALARS), 4).note_once_rewritten(),
    // LLVM calls this distance a guess.
    row(SALU_SGPR_SBUFFER, SALU.writing(SCALARS), any(Class::SCALAR_BUFFER).reading(SCALARS), 4).warning(),
    // ACO has it too, for the descriptor alone.
    row(SALU_SGPR_SBUFFER, SALU.writing(SCALARS), any(Class::SCALAR_BUFFER).reading(SCALARS).as_one_of(&[Base]), 4),
    row(INTERP_READLANE, any(Class::INTERP).writing(VGPRS), LANE_READ.reading(VGPRS), 1).warning(),

    row(VALU_SGPR_VMEM, VALU.writing(SCALARS), VMEM.reading(SCALARS).explicitly(), 5).on(GFX8.to(GFX9)).note_once_rewritten(),
    // Only ACO has it here, and LLVM breaks it routinely.
    row(VALU_SGPR_VMEM, VALU.writing(SCALARS), VMEM.reading(SCALARS).explicitly(), 5).on(GFX6.to(GFX7)).note(),
    // A load to LDS reads M0 without naming it.
    row(VALU_SGPR_VMEM, VALU.writing(Registers::M0), VMEM.reading(Registers::M0).as_one_of(&[Implicit]), 5).on(GFX8.to(GFX9))
        .note_once_rewritten(),
    row(VALU_SGPR_VMEM, VALU.writing(EXEC), VMEM.reading(EXEC), 5).on(GFX8.to(GFX9)).warning().note_once_rewritten(),
    row(VALU_VCC_DIV_FMAS, VALU.writing(VCC), any(Class::DIV_FMAS).reading(VCC), 4).note_once_rewritten(),
    row(VALU_SGPR_LANE_SELECT, VALU.writing(SCALARS),
        any_of(&[Class::READLANE, Class::WRITELANE]).reading(SCALARS).as_one_of(&[Src1]), 4).note_once_rewritten(),
    row(VALU_VCCZ_EXECZ, VALU.writing(VCC), VALU.reading(Registers::VCCZ), 5).unlinked().warning().note_once_rewritten(),
    row(VALU_VCCZ_EXECZ, VALU.writing(EXEC), VALU.reading(Registers::EXECZ), 5).unlinked().warning().note_once_rewritten(),
    // The manual asks for it only where VCC also goes by an SGPR's number, and LLVM never pads.
    row(VCC_ALIAS, VALU.writing(VCC), VALU.reading(VCC).as_one_of(&[Src0, Src1, Src2]), 1).note(),

    row(SETREG_GETREG, SETREG, GETREG, 2).needing(|pair| only_if(names_one_register(pair), 2)),
    row(SETREG_GETREG, SALU.when(|inst| inst.operation == Operation::SetVskip),
        GETREG.when(|inst| Bits::is_named(inst, MODE)), 2).warning(),
    row(SETREG_SETREG, SETREG, SETREG, 2).needing(|pair| match names_one_register(pair) {
        true if pair.targets.meets(GFX6.to(GFX7)) => Needed { least: 1, most: 2 },
        is_same => only_if(is_same, 2),
    }),
    row(SETREG_VSKIP, SETREG.when(|inst| RegisterWrite::of(inst).is_some_and(|write| write.covers(VSKIP))),
        ANY_VECTOR, 2).warning(),
    row(SETREG_RFE, SETREG.when(|inst| Bits::is_named(inst, TRAP_STATUS)),
        SALU.when(|inst| inst.operation == Operation::ReturnFromTrap), 1),

    row(M0_MESSAGE, M0_WRITE, MESSAGE_OR_GDS, 1).on(GFX8.to(GFX9)),
    row(M0_MESSAGE, M0_WRITE, MESSAGE_OR_GDS, 1).on(GFX6.to(GFX7)).warning(),
    row(M0_MOVREL, M0_WRITE, any(Class::MOVREL).but_not(Class::VALU), 1),
    row(M0_LDS, M0_WRITE, any_of(&[Class::LDS_DMA, Class::ADDTID, Class::INTERP]).when(|inst| !is_buffer_load(inst)), 1),
    // The manuals and ACO leave this one out, and LLVM does not.
    row(M0_LDS, M0_WRITE, any(Class::LDS_DMA).when(is_buffer_load), 1).note(),
    row(M0_LDS, M0_WRITE, VALU.reading(Registers::LDS_DIRECT), 1).unlinked(),

    row(WIDE_STORE_DATA, WIDE_STORE, VALU.writing(VECTORS), 1).on(GFX7.to(GFX90A)),
    row(WIDE_STORE_DATA, WIDE_STORE, VALU.writing(VECTORS), 2).on(GFX94X),
    row(WIDE_STORE_DATA, WIDE_STORE, VMEM_OR_DS.writing(VECTORS), 1).note(),
    row(WIDE_STORE_SOFFSET,
        any(Class::BUFFER).when(|inst| is_wide_store(inst) && has_sgpr_offset(inst)).reading(VECTORS).as_one_of(&[Data]),
        VALU.writing(VECTORS), 1),

    row(VGPR_DPP, VALU.writing(VGPRS), DPP.reading(VGPRS).as_one_of(&[Src0]), 2),
    // LLVM pads for any writer and any operand. ACO does not, and shipped code breaks it routinely.
    row(VGPR_DPP, ANY_VECTOR.writing(VGPRS), DPP.reading(VGPRS), 2).note().remarking(unshuffled_operand),
    row(EXEC_DPP, VALU.writing(EXEC), DPP, 5).warning_once_rewritten(),

    // The wait that must follow it is one of the two.
    row(GDS_ORDERED, any(Class::GWS), END, 2).warning(),
    until(SCALAR_STORE_FLUSH, SMEM.but_not(Class::ATOMIC).when(|inst| inst.is(Class::STORE)), END,
        |pair| pair.consumer.is(Class::SCALAR_WRITEBACK))
        .outlasting_calls()
        .repaired_by(|pair| Remedy::Insert(Wait::NONE, pair.consumer.isa().scalar_writeback().into_iter().collect())),
];

fn names_one_register(pair: &Pair<'_>) -> bool {
    Bits::named_by(pair.producer).is_some_and(|bits| Bits::is_named(pair.consumer, bits.register))
}

fn is_buffer_load(inst: &Inst) -> bool {
    inst.is(Class::BUFFER) && !inst.is(Class::STORE)
}

fn unshuffled_operand(pair: &Pair<'_>) -> Option<&'static str> {
    let (produced, _) = pair.operands?;
    let is_source = |role| match pair.consumer.instruction.operand(role) {
        Some(Operand::Registers(registers)) => registers.overlaps(produced.registers),
        _ => false,
    };
    match [Src0, Src1, Src2].into_iter().find(|&role| is_source(role)) {
        Some(Src0) => None,
        Some(_) => Some("it is a source that is not shuffled"),
        None => Some("it is the destination, whose old value stays in lanes that are not written"),
    }
}

/// More than 64 bits of data. An image with a 256-bit descriptor is exempt.
fn is_wide_store(inst: &Inst) -> bool {
    let width = |role| match inst.instruction.operand(role) {
        Some(Operand::Registers(registers)) => registers.count(),
        _ => 0,
    };
    inst.is(Class::STORE) && width(Data) > 2 && !(inst.is(Class::IMAGE) && width(Base) == 8)
}

fn has_sgpr_offset(inst: &Inst) -> bool {
    inst.is(Class::BUFFER)
        && matches!(inst.instruction.operand(Offset), Some(Operand::Registers(_)))
}
