//! Hazards between ordinary instructions that only CDNA has.

use wavemend_decoder::Field;

use super::terms::*;

const DOT: Side = any(Class::DOT).writing(VECTORS);
const PERMLANE: Side = any(Class::PERMLANE);
const BYTE_0: u32 = 0;
const WORD_0: u32 = 4;

#[rustfmt::skip]
pub(super) static ROWS: &[Hazard] = &[
    // A run of one dot product may accumulate freely.
    row(DOT_RESULT, DOT, VALU.but_not(Class::MFMA).using(VECTORS), 3).needing(|pair| {
        only_if(!pair.has_one_opcode() || matches!(pair.consumer_role(), Some(Src0 | Src1)), 3)
    }),
    row(DOT_RESULT, DOT, MEMORY.using(VECTORS), 3),
    // The manuals make no exception for an MFMA, and LLVM does.
    row(DOT_RESULT, DOT, any(Class::MFMA).using(VECTORS), 3).warning(),
    row(TRANS_FORWARD, any(Class::TRANS).writing(VGPRS), VALU.but_not(Class::TRANS).reading(VGPRS), 1),
    // The manual's rule is for a result that changes its bit position. LLVM pads for any `dst_sel`.
    row(DST_SEL_FORWARD, any(Class::PARTIAL_DST).writing(VGPRS), VALU.using(VGPRS), 1).needing(|pair| {
        let stays = matches!(pair.producer.instruction.field(Field::DstSel), Some(BYTE_0 | WORD_0));
        Needed { least: (!stays).into(), most: 1 }
    }),

    row(VALU_SGPR_VALU, VALU.writing(SCALARS), VALU.reading(SCALARS).as_one_of(&[Src0, Src1, Src2]), 2).note_once_rewritten(),
    // The manual exempts a carry-in, and shipped code treats the mask of `v_cndmask` as one.
    row(VALU_SGPR_VALU, VALU.writing(SCALARS), VALU.reading(SCALARS).as_one_of(&[Mask]), 2).note(),
    row(VGPR_READLANE, VALU.writing(VGPRS), LANE_READ.reading(VGPRS), 1),
    row(EXEC_LANE_OP, VALU.writing(EXEC), any_of(&[Class::READLANE, Class::READFIRSTLANE, Class::WRITELANE]), 4)
        .warning_once_rewritten(),
    row(VGPR_PERMLANE, VALU.writing(VGPRS), PERMLANE.reading(VGPRS), 2),
    row(CMPX_PERMLANE_950, any(Class::COMPARE).writing(EXEC), PERMLANE, 4).warning_once_rewritten(),
];
