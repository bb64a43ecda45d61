//! Hazards between ordinary instructions that only CDNA has.

use super::terms::*;

const DOT: Side = any(Class::DOT).writing(VECTORS);
const PERMLANE: Side = any(Class::PERMLANE);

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
    row(DST_SEL_FORWARD, any(Class::PARTIAL_DST).writing(VGPRS), VALU.using(VGPRS), 1),

    row(VALU_SGPR_VALU, VALU.writing(SCALARS), VALU.reading(SCALARS).as_one_of(&[Src0, Src1, Src2]), 2),
    // The manual exempts a carry-in.
    row(VALU_SGPR_VALU, VALU.writing(SCALARS), VALU.reading(SCALARS).as_one_of(&[Mask]), 2).warning(),
    row(VGPR_READLANE, VALU.writing(VGPRS), LANE_READ.reading(VGPRS), 1),
    row(EXEC_LANE_OP, VALU.writing(EXEC), any_of(&[Class::READLANE, Class::READFIRSTLANE, Class::WRITELANE]), 4),
    row(VGPR_PERMLANE, VALU.writing(VGPRS), PERMLANE.reading(VGPRS), 2),
    row(CMPX_PERMLANE_950, any(Class::COMPARE).writing(EXEC), PERMLANE, 4),
];
