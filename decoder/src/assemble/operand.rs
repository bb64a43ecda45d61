//! Reads registers, with the source modifiers around them.

use super::cursor::{Cursor, Parsed};
use super::parser::Parser;
use crate::codes::{self, M0, NULL, V0, ZERO};
use crate::slot::{Content, scalar_alignment};
use crate::table::{BitRange, ImageAddress, Slot, Width, Words};
use crate::{Half, Instruction, Isa, Property, Registers};

/// An operand as the text names it.
pub(super) struct RegisterOperand<'a> {
    pub(super) slot: &'static Slot,
    pub(super) at: usize,
    pub(super) text: &'a str,
    /// None for `off`, and several for a list of image addresses.
    pub(super) runs: Vec<Registers>,
    half: Half,
}

impl RegisterOperand<'_> {
    pub(super) fn set_half(&self, words: &mut Words) {
        if let (Some(bit), Half::High) = (self.slot.high, self.half) {
            words.set_bit(bit, true);
        }
    }

    /// Whether the finished instruction names the same registers, now that its modifiers are known.
    pub(super) fn verify(&self, instruction: &Instruction, cursor: &Cursor) -> Parsed<()> {
        let fail = |problem: String| cursor.error_at(self.at, format!("{} {problem}", self.text));
        let total: u16 = self.runs.iter().map(|run| run.count()).sum();
        let (runs, half) = match (&self.slot.width, instruction.content(self.slot)) {
            (Width::ImageAddress(address), _) => {
                (instruction.image_address(self.slot, address).collect(), Half::Whole)
            }
            // The whole scratch base goes by the name of its low half.
            (_, Content::Registers(Registers::SCRATCH_BASE, half)) => {
                (vec![Registers::new(Registers::SCRATCH_BASE.first(), 1)], half)
            }
            (_, Content::Registers(registers, half)) => (vec![registers], half),
            _ => (vec![], Half::Whole),
        };
        let needed: u16 = runs.iter().map(|run| run.count()).sum();
        // Before gfx10 the length of an image address is not encoded, and later it may be rounded up.
        let is_longer_address =
            instruction.is_open_ended(self.slot) && total > needed && self.runs.len() == runs.len();
        match needed {
            _ if is_longer_address => Ok(()),
            0 if total != 0 => fail("is not used with these modifiers: write `off`".to_owned()),
            1 if total != 1 => fail("should be one register".to_owned()),
            _ if total != needed => fail(format!("should be {needed} registers")),
            _ if runs != self.runs => {
                fail("cannot be encoded together with the other operands".to_owned())
            }
            _ if self.half != Half::Whole && self.half != half => {
                fail("disagrees with op_sel".to_owned())
            }
            _ => Ok(()),
        }
    }
}

impl Isa {
    /// Reads `v1`, `s[2:3]`, `vcc` and the like, if such a name comes next. `null` has no registers.
    fn registers(self, cursor: &mut Cursor) -> Parsed<Option<Registers>> {
        let (start, word) = (cursor.at, cursor.peek_word());
        if let Some(special) = self.special_register(word) {
            cursor.word();
            return Ok(Some(special));
        }
        let ttmp = codes::first_ttmp(self.family);
        let (first, limit) = match word.trim_end_matches(|c: char| c.is_ascii_digit()) {
            "s" => (0, codes::sgpr_count(self.family)),
            "ttmp" => (ttmp, M0 - ttmp),
            "v" => (V0, 256),
            "a" | "acc" => (Registers::AGPRS.first(), 256),
            _ => return Ok(None),
        };
        cursor.word();
        let (low, high) = match word.trim_start_matches(char::is_alphabetic) {
            "" => {
                cursor.require("[")?;
                let low = cursor.up_to(u32::MAX)?;
                let high = if cursor.eat(":") { cursor.up_to(u32::MAX)? } else { low };
                cursor.require("]").map(|()| (low, high))?
            }
            digits => digits.parse().map_or((u32::MAX, u32::MAX), |number| (number, number)),
        };
        // A run may start in one VGPR bank and end in the next.
        let overhang =
            if first == V0 && self.processor().has(Property::VgprBanks) { 32 } else { 0 };
        if low > high || low >= limit.into() || high >= u32::from(limit) + overhang {
            return cursor
                .error_at(start, format!("{} has no {}", self.processor(), cursor.since(start)));
        }
        Ok(Some(Registers::new(first + low as u16, (high - low + 1) as u16)))
    }

    fn special_register(self, word: &str) -> Option<Registers> {
        codes::specials(self.family).find_map(|special| {
            let rest = word
                .strip_prefix(special.name)
                .or_else(|| word.strip_prefix(special.name.strip_prefix("src_")?))?;
            match (special.is_pair, rest) {
                (false, "") if special.code == NULL => Some(Registers::new(NULL, 0)),
                (false, "") | (true, "_lo") => Some(Registers::new(special.code, 1)),
                (true, "_hi") => Some(Registers::new(special.code + 1, 1)),
                (true, "") => Some(Registers::new(special.code, 2)),
                _ => None,
            }
        })
    }
}

impl Parser<'_> {
    pub(super) fn slot(&mut self, slot: &'static Slot) -> Parsed<()> {
        let at = self.cursor.at;
        if slot.field.count == 0 {
            // VCC may be left out where it is the only choice.
            self.cursor.eat(if slot.count[self.isa.wave_size() as usize] == 1 {
                "vcc_lo"
            } else {
                "vcc"
            });
            return Ok(());
        }
        if let Width::ImageAddress(address) = slot.width {
            return self.image_address(slot, address);
        }
        if slot.may_be_off() && self.cursor.eat("off") {
            self.register_operands.push(RegisterOperand {
                slot,
                at,
                text: "off",
                runs: vec![],
                half: Half::Whole,
            });
            return Ok(());
        }
        slot.enable.inspect(|&bit| self.words.set_bit(bit, true));

        let wrappers = [
            ("sext", slot.sext),
            ("neg", slot.neg),
            ("-", slot.neg),
            ("abs", slot.abs),
            ("|", slot.abs),
        ];
        let mut closers = Vec::new();
        for (name, bit) in wrappers {
            let start = self.cursor.at;
            let (is_opened, closer) = match name {
                "-" => (!self.cursor.is_at_number() && self.cursor.eat(name), ""),
                "|" => (self.cursor.eat(name), "|"),
                _ => (self.cursor.eat_all(&[name, "("]), ")"),
            };
            match bit.filter(|&bit| !self.words.has(Some(bit))) {
                Some(bit) if is_opened => self.words.set_bit(bit, true),
                None if is_opened => {
                    return self.cursor.error_at(start, format!("this operand takes no `{name}`"));
                }
                _ => continue,
            }
            closers.push(closer);
        }
        self.bare_operand(slot)?;
        closers.iter().rev().try_for_each(|closer| self.cursor.require(closer))
    }

    fn bare_operand(&mut self, slot: &'static Slot) -> Parsed<()> {
        let at = self.cursor.at;
        let Some(registers) = self.isa.registers(&mut self.cursor)? else {
            let is_constant =
                self.cursor.is_at_number() || matches!(self.cursor.peek_word(), "lit" | "lit64");
            return match slot.constants.filter(|_| is_constant) {
                Some(constants) => {
                    self.constant(constants, slot.is_signed).map(|code| self.set_code(slot, code))
                }
                None => self.cursor.expected(describe(slot)),
            };
        };
        let half = [(".l", Half::Low), (".h", Half::High)]
            .into_iter()
            .find(|(suffix, _)| self.cursor.eat(suffix));
        let half = half.map_or(Half::Whole, |(_, half)| half);
        let text = self.cursor.since(at);
        if let Some(problem) = self.mismatch(slot, registers, half) {
            return self.cursor.error_at(at, format!("{text} {problem}"));
        }
        let is_agpr = registers.overlaps(Registers::AGPRS);
        slot.acc.filter(|_| is_agpr).inspect(|&bit| self.words.set_bit(bit, true));
        self.set_code(
            slot,
            if is_agpr {
                registers.first() - Registers::AGPRS.first() + V0
            } else {
                registers.first()
            },
        );
        if registers.count() > 0 {
            self.register_operands.push(RegisterOperand {
                slot,
                at,
                text,
                runs: vec![registers],
                half,
            });
        }
        Ok(())
    }

    /// Why the slot cannot hold the registers, regardless of the other operands and modifiers.
    fn mismatch(&self, slot: &Slot, registers: Registers, half: Half) -> Option<String> {
        let (first, count) = (registers.first(), registers.count());
        let is_of_right_file = match first {
            _ if first >= Registers::AGPRS.first() => slot.is_agpr || slot.acc.is_some(),
            V0.. => slot.takes_vgpr && !slot.is_agpr,
            ZERO.. => {
                slot.field.count >= 8
                    && slot.write.is_none()
                    && (slot.takes_sgpr || registers == Registers::LDS_DIRECT)
            }
            _ => slot.takes_sgpr || count == 0 && slot.constants.is_some(),
        };
        let alignment = scalar_alignment(count).max(1 << slot.shift);
        let has_short_field = slot.high.is_some_and(|bit| slot.field.contains(bit));
        Some(match first {
            _ if !is_of_right_file => format!("cannot be used here: expected {}", describe(slot)),
            _ if half != Half::Whole && (slot.high.is_none() || first < V0) => {
                "is a half, but this operand is whole".to_owned()
            }
            NULL if count == 0
                && !codes::swap_m0(self.isa.family, NULL).is_multiple_of(alignment) =>
            {
                "cannot be encoded in this operand".to_owned()
            }
            ..ZERO if count > 0 && first % alignment != 0 => {
                format!("must start at a multiple of {alignment}")
            }
            V0.. if has_short_field && first >= V0 + 128 => {
                "is past v127, the last 16-bit register of this encoding".to_owned()
            }
            _ => return None,
        })
    }

    fn set_code(&mut self, slot: &Slot, code: u16) {
        slot.scalar.inspect(|&bit| self.words.set_bit(bit, code < V0));
        self.words.set(slot.field, (codes::swap_m0(self.isa.family, code) >> slot.shift).into());
    }

    /// One run of VGPRs, or a list of them in brackets.
    fn image_address(&mut self, slot: &'static Slot, address: &ImageAddress) -> Parsed<()> {
        let at = self.cursor.at;
        let is_list = self.cursor.eat("[");
        let mut runs = Vec::new();
        for &low in [slot.field.low].iter().chain(address.more) {
            let before = self.cursor;
            let Some(run) =
                self.isa.registers(&mut self.cursor)?.filter(|run| run.overlaps(Registers::VGPRS))
            else {
                return before.expected("a VGPR");
            };
            self.words.set(BitRange { low, count: 8 }, run.first().into());
            let form = self.row.form();
            self.words.set(form.extra_words, (low / 32 + 1).saturating_sub(form.words).into());
            runs.push(run);
            if !is_list || !self.cursor.eat(",") {
                break;
            }
        }
        if is_list {
            self.cursor.require("]")?;
        }
        self.register_operands.push(RegisterOperand {
            slot,
            at,
            text: self.cursor.since(at),
            runs,
            half: Half::Whole,
        });
        Ok(())
    }
}

fn describe(slot: &Slot) -> &'static str {
    match (slot.takes_vgpr, slot.takes_sgpr, slot.constants.is_some()) {
        _ if slot.is_agpr => "an AGPR",
        (true, true, true) => "a register or a constant",
        (true, true, false) => "a register",
        (true, false, true) => "a VGPR or a constant",
        (true, false, false) => "a VGPR",
        (false, _, true) => "an SGPR or a constant",
        (false, _, false) => "an SGPR",
    }
}
