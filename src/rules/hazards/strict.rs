//! The forms of gfx1250 that gfx1250-strict does not have. The two share a table, so that such a
//! form is a finding and the code around it is still checked.

use wavemend_decoder::Field;

use crate::ir::Inst;

/// The start and the end of a mnemonic, and the least value of a field that is lacking, if not all
/// of the instruction is.
type Form = (&'static str, &'static str, Option<(Field, u32)>);

#[rustfmt::skip]
const LACKING: [Form; 9] = [
    ("v_wmma_",               "_32x16x128_f4", None),
    ("v_wmma_f16_16x16x128_", "8",             None),
    ("v_wmma_f32_16x16x128_", "8",             None),
    // A scale for each block of 16 values.
    ("v_cvt_scale_pk8_",      "8",             Some((Field::ScaleSel, 8))),
    ("v_cvt_scale_pk8_",      "4",             Some((Field::ScaleSel, 4))),
    ("v_cvt_scale_pk16_",     "6",             Some((Field::ScaleSel, 4))),
    // Here `clamp` selects the format E5M3.
    ("v_cvt_pk_fp8_f32",      "",              Some((Field::Clamp, 1))),
    ("v_cvt_sr_fp8_f32",      "",              Some((Field::Clamp, 1))),
    ("v_cvt_f32_fp8",         "",              Some((Field::Clamp, 1))),
];

/// Whether LLVM's assembler refuses it.
pub(super) fn lacks(inst: &Inst) -> bool {
    let name = inst.instruction.mnemonic();
    LACKING.iter().any(|&(start, end, limit)| {
        name.starts_with(start)
            && name.ends_with(end)
            && limit.is_none_or(|(field, least)| inst.instruction.field(field) >= Some(least))
    })
}

/// Whether LLVM assembles it, and yet compiles to its scaled form.
pub(super) fn is_avoided(inst: &Inst) -> bool {
    inst.instruction.mnemonic() == "v_wmma_f32_16x16x128_f8f6f4"
}
