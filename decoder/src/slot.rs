//! Works out which registers or constant an operand names.

use crate::codes::{self, LITERAL, LITERAL64, NULL, V0, ZERO};
use crate::table::{Constants, Slot, Width};
use crate::{Half, Instruction, Operand, Property, Registers};

/// What an operand names.
#[derive(Copy, Clone)]
pub(crate) enum Content {
    Registers(Registers, Half),
    /// The operand code of a constant or a literal.
    Constant(u16),
    Null,
    Off,
}

/// A run of scalar registers starts at a multiple of this.
#[inline]
pub(crate) fn scalar_alignment(count: u16) -> u16 {
    if count > 2 { 4 } else { count.max(1) }
}

impl Instruction {
    #[inline]
    fn code(&self, slot: &Slot) -> u16 {
        (self.words.get(slot.field) as u16) << slot.shift | slot.base
    }

    /// The content of a slot that `is_plain`.
    #[inline(always)]
    pub(crate) fn plain_content(&self, slot: &Slot) -> Content {
        let (code, count) = (self.code(slot), slot.count[self.isa.wave_size() as usize].into());
        if code >= V0 || slot.field.count == 0 {
            return Content::Registers(Registers::new(code, count), Half::Whole);
        }
        self.scalar_content(code, count)
    }

    #[inline]
    fn scalar_content(&self, code: u16, count: u16) -> Content {
        let registers = match codes::swap_m0(self.isa.family, code) {
            NULL => return Content::Null,
            // Hardware ignores the low bits of a misaligned run.
            code @ ..ZERO => {
                let first = code & !(scalar_alignment(count) - 1);
                Registers::new(first, count.min(ZERO - first))
            }
            LITERAL64 if self.isa.processor().has(Property::Literal64) => {
                return Content::Constant(code);
            }
            // A 64-bit read of the scratch base takes in its high half.
            230 => Registers::new(code, count.min(2)),
            231..=239 | 251..=254 => Registers::new(code, 1),
            _ => return Content::Constant(code),
        };
        Content::Registers(registers, Half::Whole)
    }

    /// For an image address, the content of its first field.
    #[inline]
    pub(crate) fn content(&self, slot: &Slot) -> Content {
        if slot.is_plain { self.plain_content(slot) } else { self.dependent_content(slot) }
    }

    fn dependent_content(&self, slot: &Slot) -> Content {
        let words = &self.words;
        let (mut code, count) = (self.code(slot), self.count(slot));
        if count == 0 || slot.enable.is_some() && !words.has(slot.enable) {
            return Content::Off;
        }
        if code < V0 || words.has(slot.scalar) {
            return self.scalar_content(code % V0, count);
        }
        let mut half = slot.half;
        if let Some(bit) = slot.high {
            half = if words.has(slot.high) { Half::High } else { Half::Low };
            if slot.field.contains(bit) {
                code &= !0x80;
            }
        }
        code |= u16::from(slot.opposite.is_some() && !words.has(slot.opposite));
        if slot.is_agpr || words.has(slot.acc) {
            code += Registers::AGPRS.first() - V0;
        }
        Content::Registers(Registers::new(code, count), half)
    }

    /// How many registers the slot has, given the instruction's other fields.
    pub(crate) fn count(&self, slot: &Slot) -> u16 {
        let count = slot.count[self.isa.wave_size() as usize].into();
        match slot.width {
            Width::Fixed => count,
            Width::Plus(bits) => {
                count + bits.iter().filter(|&&bit| self.words.has(Some(bit))).count() as u16
            }
            Width::MatrixFormat(bits) => match bits.get(&self.words) {
                2 | 3 => count / 8 * 6,
                4 => count / 8 * 4,
                _ => count,
            },
            Width::ImageData { components } => self.image_data_count(components),
            Width::ImageAddress(address) => {
                self.image_address(slot, address).next().map_or(1, Registers::count)
            }
        }
    }

    pub(crate) fn value_of(&self, slot: &Slot) -> Operand {
        let constants = slot.constants.unwrap_or(Constants::B32);
        match self.content(slot) {
            Content::Registers(registers, _) => {
                registers.in_bank(slot.bank, self.vgpr_banks).into()
            }
            Content::Constant(LITERAL | LITERAL64) => {
                Operand::Constant(self.extended_literal(constants, slot.is_signed))
            }
            Content::Constant(code) => {
                constants.inline_value(code).map_or(Operand::Other, Operand::Constant)
            }
            Content::Null | Content::Off => Operand::Other,
        }
    }

    pub(crate) fn extended_literal(&self, constants: Constants, is_signed: bool) -> i64 {
        let literal = self.literal().unwrap_or(0) as i64;
        match constants {
            _ if self.literal_words() == 2 && constants.is_64_bit() => literal,
            Constants::F64 => literal << 32,
            Constants::I64 if !is_signed => literal,
            _ => (literal as i32).into(),
        }
    }
}
