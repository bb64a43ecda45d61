//! Operand codes: the 9-bit numbers that select a register or a constant.

use std::ops::RangeInclusive;

use crate::Family::{self, *};
use crate::table::Constants;

pub(crate) const VCC: u16 = 106;
pub(crate) const M0: u16 = 124;
/// gfx11 swapped the codes of M0 and `null`. This crate uses the older codes except in encodings.
pub(crate) const NULL: u16 = 125;
pub(crate) const ZERO: u16 = 128;
pub(crate) const MINUS_SIXTEEN: u16 = 208;
pub(crate) const FIRST_FLOAT: u16 = 240;
pub(crate) const INVERSE_TWO_PI: u16 = 248;
pub(crate) const LITERAL64: u16 = 254;
pub(crate) const LITERAL: u16 = 255;
pub(crate) const V0: u16 = 256;

/// Converts between a family's encoding of a code and ours, either way.
#[inline]
pub(crate) const fn swap_m0(family: Family, code: u16) -> u16 {
    code ^ (code | 1 == NULL && family as u8 >= Gfx110 as u8) as u16
}

/// A register with a name of its own.
pub(crate) struct Special {
    pub(crate) name: &'static str,
    pub(crate) code: u16,
    /// Its halves are `_lo` and `_hi`.
    pub(crate) is_pair: bool,
    pub(crate) families: RangeInclusive<Family>,
}

const fn pair(name: &'static str, code: u16, families: RangeInclusive<Family>) -> Special {
    Special { name, code, is_pair: true, families }
}

const fn single(name: &'static str, code: u16, families: RangeInclusive<Family>) -> Special {
    Special { name, code, is_pair: false, families }
}

pub(crate) static SPECIALS: [Special; 20] = [
    pair("vcc", VCC, Gfx6..=Family::LATEST),
    pair("exec", 126, Gfx6..=Family::LATEST),
    single("m0", M0, Gfx6..=Family::LATEST),
    single("null", NULL, Gfx101..=Family::LATEST),
    pair("flat_scratch", 104, Gfx7..=Gfx7),
    pair("flat_scratch", 102, Gfx8..=Gfx950),
    pair("xnack_mask", 104, Gfx8..=Gfx950),
    pair("tba", 108, Gfx6..=Gfx8),
    pair("tma", 110, Gfx6..=Gfx8),
    single("src_flat_scratch_base_lo", 230, Gfx125..=Family::LATEST),
    single("src_flat_scratch_base_hi", 231, Gfx125..=Family::LATEST),
    single("src_shared_base", 235, Gfx9..=Family::LATEST),
    single("src_shared_limit", 236, Gfx9..=Family::LATEST),
    single("src_private_base", 237, Gfx9..=Family::LATEST),
    single("src_private_limit", 238, Gfx9..=Family::LATEST),
    single("src_pops_exiting_wave_id", 239, Gfx9..=Gfx103),
    single("src_vccz", 251, Gfx6..=Gfx103),
    single("src_execz", 252, Gfx6..=Gfx103),
    single("src_scc", 253, Gfx6..=Family::LATEST),
    single("src_lds_direct", 254, Gfx6..=Gfx103),
];

pub(crate) fn specials(family: Family) -> impl Iterator<Item = &'static Special> {
    SPECIALS.iter().filter(move |special| special.families.contains(&family))
}

/// How many registers are called `s`*n*.
pub(crate) fn sgpr_count(family: Family) -> u16 {
    match family {
        Gfx6 | Gfx7 => 104,
        _ if family < Gfx101 => 102,
        _ => 106,
    }
}

/// The code of `ttmp0`. The trap temporaries end at M0.
pub(crate) fn first_ttmp(family: Family) -> u16 {
    if family < Gfx9 { 112 } else { 108 }
}

pub(crate) const NEEDS_LITERAL: u8 = 1;
pub(crate) const NEEDS_LITERAL64: u8 = 2;
pub(crate) const RESERVED: u8 = 4;

/// For each family and code, whether the code needs a literal or is reserved.
pub(crate) static CODE_FLAGS: [[u8; 512]; Family::COUNT] = {
    let mut all = [[0; 512]; Family::COUNT];
    let mut family = 0;
    while family < Family::COUNT {
        let code_flags = &mut all[family];
        let mut code = MINUS_SIXTEEN + 1;
        while code < LITERAL {
            let is_float =
                code >= FIRST_FLOAT && code < INVERSE_TWO_PI + (family >= Gfx8 as usize) as u16;
            code_flags[code as usize] = if is_float { 0 } else { RESERVED };
            code += 1;
        }
        let mut index = 0;
        while index < SPECIALS.len() {
            let Special { code, families, .. } = &SPECIALS[index];
            if *families.start() as usize <= family && family <= *families.end() as usize {
                code_flags[*code as usize] = 0;
            }
            index += 1;
        }
        code_flags[LITERAL as usize] = NEEDS_LITERAL;
        if family >= Gfx125 as usize {
            code_flags[LITERAL64 as usize] = NEEDS_LITERAL64;
        }
        family += 1;
    }
    all
};

/// The inline floats from [`FIRST_FLOAT`]: their text, and their bits as f16, bf16, f32 and f64.
pub(crate) const FLOATS: [(&str, u16, u16, u32, u64); 9] = [
    ("0.5", 0x3800, 0x3f00, 0x3f00_0000, 0x3fe0 << 48),
    ("-0.5", 0xb800, 0xbf00, 0xbf00_0000, 0xbfe0 << 48),
    ("1.0", 0x3c00, 0x3f80, 0x3f80_0000, 0x3ff0 << 48),
    ("-1.0", 0xbc00, 0xbf80, 0xbf80_0000, 0xbff0 << 48),
    ("2.0", 0x4000, 0x4000, 0x4000_0000, 0x4000 << 48),
    ("-2.0", 0xc000, 0xc000, 0xc000_0000, 0xc000 << 48),
    ("4.0", 0x4400, 0x4080, 0x4080_0000, 0x4010 << 48),
    ("-4.0", 0xc400, 0xc080, 0xc080_0000, 0xc010 << 48),
    ("0.15915494", 0x3118, 0x3e22, 0x3e22_f983, 0x3fc4_5f30_6dc9_c882),
];

impl Constants {
    pub(crate) fn is_64_bit(self) -> bool {
        matches!(self, Constants::I64 | Constants::F64)
    }

    pub(crate) fn is_16_bit(self) -> bool {
        matches!(self, Constants::I16 | Constants::F16 | Constants::Bf16)
    }

    /// The value of an inline constant. A float is its bits.
    pub(crate) fn inline_value(self, code: u16) -> Option<i64> {
        match code {
            ZERO..=192 => return Some((code - ZERO).into()),
            193..=MINUS_SIXTEEN => return Some(192 - i64::from(code)),
            _ => {}
        }
        let &(_, half, brain, single, double) =
            FLOATS.get(usize::from(code.checked_sub(FIRST_FLOAT)?))?;
        Some(match self {
            Constants::F16 | Constants::PkF16 => half.into(),
            Constants::SplatF16 => ((u32::from(half) * 0x1_0001) as i32).into(),
            Constants::Bf16 | Constants::PkBf16 => brain.into(),
            Constants::B32 | Constants::I16 | Constants::PkI16 => (single as i32).into(),
            Constants::I64 | Constants::F64 => double as i64,
        })
    }

    /// The inline constant that has this value.
    pub(crate) fn inline_code(self, value: i64, family: Family) -> Option<u16> {
        let last = if family >= Gfx8 { INVERSE_TWO_PI } else { INVERSE_TWO_PI - 1 };
        match value {
            _ if self == Constants::SplatF16 && value as i16 == (value >> 16) as i16 => {
                let half = value as i16;
                let as_half = |value| Constants::F16.inline_code(value, family);
                as_half(half.into()).or(as_half((half as u16).into()))
            }
            0..=64 => Some(ZERO + value as u16),
            -16..0 => Some((192 - value) as u16),
            _ => (FIRST_FLOAT..=last).find(|&code| self.inline_value(code) == Some(value)),
        }
    }
}
