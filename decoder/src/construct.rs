//! Ready-made instructions for repairs, and changes to a scalar instruction's constant.

use crate::codes::{self, LITERAL, NULL, V0, VCC, ZERO};
use crate::slot::Content;
use crate::table::Constants;
use crate::{Class, Instruction, Isa, WaveSize};

impl Isa {
    /// Encodes `mnemonic` with these operand codes in its register operands, and zero elsewhere.
    pub(crate) fn encode_with_codes(self, mnemonic: &str, codes: &[u16]) -> Option<Instruction> {
        let row = self.rows(mnemonic).next()?;
        let mut words = row.blank();
        for (slot, &code) in row.form().slots().zip(codes) {
            words.set(slot.field, codes::swap_m0(self.family, code).into());
        }
        self.decode_words(words)
    }

    fn encode_common(self, mnemonic: &str, codes: &[u16], immediate: u16) -> Instruction {
        let instruction =
            self.encode_with_codes(mnemonic, codes).expect("every processor has this instruction");
        instruction.with_immediate(immediate).unwrap_or(instruction)
    }

    /// An `s_nop` that gives this many wait states, clamped to what one can give.
    pub fn nop(self, wait_states: u8) -> Instruction {
        self.encode_common(
            "s_nop",
            &[],
            u16::from(wait_states.clamp(1, self.processor().longest_nop()) - 1),
        )
    }

    /// An `s_branch` by this many words from its end.
    pub fn branch(self, offset_words: i16) -> Instruction {
        self.encode_common("s_branch", &[], offset_words as u16)
    }

    /// `v_nop`.
    pub fn vector_nop(self) -> Instruction {
        self.encode_common("v_nop", &[], 0)
    }

    /// A move of v`vgpr` to itself. Only the low eight bits of the number are encoded.
    pub fn vector_move(self, vgpr: u16) -> Instruction {
        self.encode_common("v_mov_b32_e32", &[V0 + vgpr % 256; 2], 0)
    }

    /// `s_mov_b32 null, 0`, for gfx10 and later.
    pub fn scalar_move_to_null(self) -> Instruction {
        self.encode_common("s_mov_b32", &[NULL, ZERO], 0)
    }

    /// A move of VCC to itself, which brings VCCZ up to date.
    pub fn rewrite_vcc(self) -> Instruction {
        let mnemonic = if self.wave_size() == WaveSize::Wave32 { "s_mov_b32" } else { "s_mov_b64" };
        self.encode_common(mnemonic, &[VCC, VCC], 0)
    }

    /// `s_dcache_wb`, on processors that have it.
    pub fn scalar_writeback(self) -> Option<Instruction> {
        self.encode_with_codes("s_dcache_wb", &[])
    }
}

impl Instruction {
    /// A scalar ALU instruction with this integer instead of its first inline constant, if
    /// that too can be inline.
    pub fn with_inline_constant(&self, value: i64) -> Option<Instruction> {
        let code = Constants::I64.inline_code(value, self.isa.family);
        self.with_constant_code(code.filter(|&code| code < codes::FIRST_FLOAT)?)
    }

    /// A scalar ALU instruction with a literal of 0 instead of its first inline constant.
    pub fn with_room_for_literal(&self) -> Option<Instruction> {
        self.with_constant_code(LITERAL)
    }

    fn with_constant_code(&self, code: u16) -> Option<Instruction> {
        if !self.class().contains(Class::SALU) || self.literal().is_some() {
            return None;
        }
        let slot =
            self.form().slots().find(|it| matches!(self.content(it), Content::Constant(_)))?;
        let mut words = self.words;
        words.set(slot.field, code.into());
        self.with_words(words)
    }
}
