//! Prints registers and constants.

use super::line::Line;
use crate::codes::{self, FIRST_FLOAT, FLOATS, INVERSE_TWO_PI, LITERAL, LITERAL64, M0, V0};
use crate::slot::Content;
use crate::table::{Constants, Slot, Width};
use crate::{Class, Family, Half, Instruction, Registers};

const FIRST_AGPR: u16 = Registers::AGPRS.first();

#[inline(always)]
pub(super) fn write_registers(family: Family, registers: Registers, out: &mut Line) {
    match registers.first() {
        first @ V0..FIRST_AGPR => write_run(b'v', first - V0, registers.count(), out),
        first if first < codes::sgpr_count(family) => {
            write_run(b's', first, registers.count(), out)
        }
        _ => write_other_registers(family, registers, out),
    }
}

#[inline(always)]
fn write_run(file: u8, first: u16, count: u16, out: &mut Line) {
    if count > 1 {
        out.prefix(&[file, b'['], 2).decimal(first).text(":").decimal(first + count - 1).text("]");
    } else {
        out.prefix(&[file], 1).decimal(first);
    }
}

fn write_other_registers(family: Family, registers: Registers, out: &mut Line) {
    let (first, count) = (registers.first(), registers.count());
    let first_ttmp = codes::first_ttmp(family);
    if first >= FIRST_AGPR {
        write_run(b'a', first - FIRST_AGPR, count, out);
    } else if (first_ttmp..M0).contains(&first) {
        write_run(b'p', first - first_ttmp, count, out.text("ttm"));
    } else if let Some([name, half]) = special_name(family, registers) {
        out.text(name).text(half);
    } else {
        write_run(b's', first, count, out);
    }
}

fn special_name(family: Family, registers: Registers) -> Option<[&'static str; 2]> {
    codes::specials(family).find_map(|special| {
        let suffix = match (
            special.is_pair,
            registers.first().checked_sub(special.code)?,
            registers.count(),
        ) {
            (false, 0, 1) | (true, 0, 2) => "",
            (false, 0, 2) if registers == Registers::SCRATCH_BASE => "",
            (true, 0, 1) => "_lo",
            (true, 1, 1) => "_hi",
            _ => return None,
        };
        Some([special.name, suffix])
    })
}

impl Instruction {
    #[inline]
    pub(super) fn write_slot(&self, slot: &Slot, msb: u8, out: &mut Line) {
        if self.words.pair(0) & slot.modifier_mask == 0
            && !matches!(slot.width, Width::ImageAddress(_))
        {
            self.write_content(slot, self.content(slot), msb, out);
        } else {
            self.write_compound(slot, msb, out);
        }
    }

    /// A list of image addresses, or a source with a modifier around it.
    fn write_compound(&self, slot: &Slot, msb: u8, out: &mut Line) {
        if let Width::ImageAddress(address) = slot.width {
            let is_list = self.image_address(slot, address).nth(1).is_some();
            for (index, registers) in self.image_address(slot, address).enumerate() {
                out.text(if index > 0 {
                    ", "
                } else if is_list {
                    "["
                } else {
                    ""
                });
                write_registers(self.isa.family, registers, out);
            }
            out.text_if(is_list, "]");
            return;
        }

        let content = self.content(slot);
        let [neg, abs] = [slot.neg, slot.abs].map(|bit| self.words.has(bit));
        let (before, after) = match (neg, abs) {
            (true, true) => ("-|", "|"),
            (false, true) => ("|", "|"),
            // `-1` would be another constant.
            (true, false) if matches!(content, Content::Constant(_)) => ("neg(", ")"),
            (true, false) => ("-", ""),
            (false, false) => ("sext(", ")"),
        };
        self.write_content(slot, content, msb, out.text(before));
        out.text(after);
    }

    #[inline(always)]
    fn write_content(&self, slot: &Slot, content: Content, msb: u8, out: &mut Line) {
        let constants = slot.constants.unwrap_or(Constants::B32);
        match content {
            Content::Registers(registers, half) => {
                write_registers(self.isa.family, registers.in_bank(slot.bank, msb), out);
                if slot.high.is_some() && half != Half::Whole {
                    out.text(if half == Half::High { ".h" } else { ".l" });
                }
            }
            Content::Constant(LITERAL | LITERAL64) => self.write_literal(constants, out),
            Content::Constant(code) => write_inline(constants, code, out),
            Content::Null => _ = out.text("null"),
            Content::Off => _ = out.text("off"),
        }
    }

    /// A literal that an assembler would encode more briefly is wrapped in `lit()` or `lit64()`.
    fn write_literal(&self, constants: Constants, out: &mut Line) {
        let literal = self.literal().unwrap_or(0);
        let is_inline = |value| constants.inline_code(value as i64, self.isa.family).is_some();
        if self.form().literal_words == 2
            && literal as u32 == 0
            && !is_inline(literal)
            && !is_inline(literal >> 32)
        {
            out.hex(literal >> 32);
            return;
        }
        let shown = if constants.is_16_bit() { literal & 0xffff } else { literal };
        let wrapper = if self.literal_words() == 2 {
            let is_short = literal >> 32 == 0 || constants == Constants::F64 && literal as u32 == 0;
            (is_short || is_inline(literal)).then_some("lit64(")
        } else {
            let is_half_float = matches!(constants, Constants::F16 | Constants::Bf16);
            let values = [
                self.extended_literal(constants, false),
                if is_half_float { (shown as i16).into() } else { shown as i64 },
            ];
            values
                .iter()
                .find_map(|&value| constants.inline_code(value, self.isa.family))
                .map(|_| "lit(")
        };
        match wrapper {
            Some(wrapper) => out.text(wrapper).hex(shown).text(")"),
            None => out.hex(shown),
        };
    }

    pub(super) fn write_fixed_literal(&self, constants: Constants, out: &mut Line) {
        match self.literal() {
            // The short text of a double is its high half.
            Some(double @ 0x1_0000_0000..) if double as u32 == 0 => {
                out.hex(double >> 32);
                return;
            }
            _ if constants.is_64_bit() => return self.write_literal(constants, out),
            _ => {}
        }
        match constants.inline_code(self.extended_literal(constants, false), self.isa.family) {
            Some(code @ ..FIRST_FLOAT) if self.class().contains(Class::SETREG) => {
                write_inline(constants, code, out)
            }
            _ => _ = out.hex(self.literal().unwrap_or(0)),
        }
    }
}

fn write_inline(constants: Constants, code: u16, out: &mut Line) {
    match (code, constants.inline_value(code)) {
        (_, None) => out.text("reserved(").decimal(code).text(")"),
        (INVERSE_TWO_PI, _) if constants.is_64_bit() => out.text("0.15915494309189532"),
        (FIRST_FLOAT.., _) => out.text(FLOATS[usize::from(code - FIRST_FLOAT)].0),
        (_, Some(value)) => out.decimal(value),
    };
}
