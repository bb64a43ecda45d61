//! The few instructions that repairs insert, and the changes that layout makes to a constant.

use crate::codes::{self, LITERAL, NULL, V0, VCC, ZERO};
use crate::place::Content;
use crate::table::Constants;
use crate::{Class, Instruction, Isa, WaveSize};

impl Isa {
    /// The instruction with these source codes in its register operands, and zero elsewhere.
    pub(crate) fn compose(self, mnemonic: &str, codes: &[u16]) -> Option<Instruction> {
        let row = self.rows(mnemonic).next()?;
        let mut words = row.blank();
        for (place, &code) in row.form().places().zip(codes) {
            words.set(place.field, codes::swap_m0(self.family, code).into());
        }
        self.decode_words(words)
    }

    fn universal(self, mnemonic: &str, codes: &[u16], immediate: u16) -> Instruction {
        let instruction =
            self.compose(mnemonic, codes).expect("every processor has this instruction");
        instruction.with_immediate(immediate).unwrap_or(instruction)
    }

    /// An `s_nop` that gives this many wait states, or as near as one can.
    pub fn nop(self, wait_states: u8) -> Instruction {
        self.universal(
            "s_nop",
            &[],
            u16::from(wait_states.clamp(1, self.processor().longest_nop()) - 1),
        )
    }

    /// An `s_branch` by this many words from its end.
    pub fn branch(self, offset_words: i16) -> Instruction {
        self.universal("s_branch", &[], offset_words as u16)
    }

    /// `v_nop`.
    pub fn vector_nop(self) -> Instruction {
        self.universal("v_nop", &[], 0)
    }

    /// A move of v`vgpr` to itself. Only the low eight bits of the number are encoded.
    pub fn vector_move(self, vgpr: u16) -> Instruction {
        self.universal("v_mov_b32_e32", &[V0 + vgpr % 256; 2], 0)
    }

    /// `s_mov_b32 null, 0`, for gfx10 and later.
    pub fn scalar_move_to_null(self) -> Instruction {
        self.universal("s_mov_b32", &[NULL, ZERO], 0)
    }

    /// A move of VCC to itself, which brings VCCZ up to date.
    pub fn rewrite_vcc(self) -> Instruction {
        let mnemonic = if self.wave_size() == WaveSize::Wave32 { "s_mov_b32" } else { "s_mov_b64" };
        self.universal(mnemonic, &[VCC, VCC], 0)
    }

    /// `s_dcache_wb`, on processors that have it.
    pub fn scalar_writeback(self) -> Option<Instruction> {
        self.compose("s_dcache_wb", &[])
    }
}

impl Instruction {
    /// A scalar ALU instruction with this integer in the place of its first inline constant, if
    /// that too can be inline.
    pub fn with_inline_constant(&self, value: i64) -> Option<Instruction> {
        let code = Constants::I64.inline_code(value, self.isa.family);
        self.with_constant_code(code.filter(|&code| code < codes::FIRST_FLOAT)?)
    }

    /// A scalar ALU instruction with a literal of 0 in the place of its first inline constant.
    pub fn with_room_for_literal(&self) -> Option<Instruction> {
        self.with_constant_code(LITERAL)
    }

    fn with_constant_code(&self, code: u16) -> Option<Instruction> {
        if !self.class().contains(Class::SALU) || self.literal().is_some() {
            return None;
        }
        let place =
            self.form().places().find(|it| matches!(self.content(it), Content::Constant(_)))?;
        let mut words = self.words;
        words.set(place.field, code.into());
        self.with_words(words)
    }
}
