//! Prints immediates and modifiers.

use super::line::Line;
use crate::image::DIMENSIONS;
use crate::syntax::{self, DELAY_FIELDS, INDEX_MODES};
use crate::table::{Style, Value, Vocabulary};
use crate::{Family, Field, Instruction, Operation};

impl Instruction {
    /// `s_endpgm 0` is plain `s_endpgm`.
    #[inline]
    pub(crate) fn omits_operand(&self, value: &Value) -> bool {
        self.operation() == Operation::End && value.bits.get(&self.words) == 0
    }

    fn elements(&self, value: &Value, bits: &'static [Option<u8>]) -> impl Iterator<Item = u32> {
        bits.iter()
            .map(|&bit| if bit.is_some() { self.words.has(bit).into() } else { value.default })
    }

    #[inline]
    pub(super) fn write_modifier(&self, value: &Value, out: &mut Line) {
        let is_default = match value.style {
            Style::List(bits) => self.elements(value, bits).all(|element| element == value.default),
            _ => value.bits.get(&self.words) == value.default,
        };
        if is_default && !value.is_always_shown {
            return;
        }
        out.text(" ").text(value.label);
        if !matches!(value.style, Style::Flag) {
            self.write_value(value, out.text_if(!value.label.is_empty(), ":"));
        }
    }

    pub(super) fn write_value(&self, value: &Value, out: &mut Line) {
        let raw = value.bits.get(&self.words);
        let family = self.isa.family;
        let names = Vocabulary::of(family);
        match value.style {
            Style::Flag | Style::Decimal => out.decimal(raw),
            Style::Signed => out.decimal(value.number(&self.words)),
            Style::Hex => out.hex(raw),
            Style::SignedHex => {
                let number = value.number(&self.words);
                out.text_if(number < 0, "-").hex(number.unsigned_abs())
            }
            Style::Small if raw <= 64 => out.decimal(raw),
            Style::Table if raw <= 10 => out.decimal(raw),
            Style::Small | Style::Table => out.hex(raw),
            Style::Names(names) => name_or_number(names.get(raw as usize).copied(), raw, out),
            Style::List(bits) => out.list(self.elements(value, bits)),
            Style::Lanes => out.list((0..8).map(|lane| raw >> (3 * lane) & 7)),
            Style::Dpp => dpp_control(family, raw, out),
            Style::Swizzle => swizzle(family, raw, out),
            Style::Dimension => out.text(syntax::DIMENSION_PREFIX).text(DIMENSIONS[raw as usize].0),
            Style::Hint => {
                match syntax::hint_name(self.class(), self.field(Field::Scope).unwrap_or(0), raw) {
                    Some([prefix, name]) => out.text(prefix).text(name),
                    None => out.hex(raw),
                }
            }
            Style::Attribute => {
                out.text("attr").decimal(raw & 63).text(syntax::CHANNELS[raw as usize >> 6])
            }
            Style::BufferFormat => match names.buffer_format.name(raw) {
                Some(name) => out.text("[").text(name).text("]"),
                None => out.decimal(raw),
            },
            Style::ExportTarget => match names.export_target.name(raw) {
                Some(name) => out.text(name),
                None => out.text("invalid_target_").decimal(raw),
            },
            Style::Waitcnt | Style::Depctr => self.wait_limits(value.style, raw, out),
            Style::Delay => delay(raw, out),
            Style::Hwreg => hardware_register(names, raw, out),
            Style::Message => message(family, raw, out),
            Style::IndexMode => index_mode(raw, out),
            Style::Version => version(names, raw, out),
        };
    }

    fn wait_limits<'a>(&self, style: Style, raw: u32, out: &'a mut Line) -> &'a mut Line {
        if style == Style::Depctr {
            let mut unused = self.words;
            self.wait_fields().for_each(|(_, bits, _)| bits.set(&mut unused, 0));
            if unused.0[0] as u16 != 0 {
                return out.hex(raw);
            }
        }
        let fields = self
            .row
            .semantics()
            .waits
            .iter()
            .map(|(counter, bits)| (*counter, bits.get(&self.words), bits.all_ones()));
        let has_limit = fields.clone().any(|(_, limit, ones)| limit != ones);
        for (index, (counter, limit, _)) in
            fields.filter(|(_, limit, ones)| limit != ones || !has_limit).enumerate()
        {
            out.text_if(index > 0, " ");
            match style {
                Style::Depctr => out.text("depctr_").text(counter.name(self.isa.processor())),
                _ => out.text(syntax::waitcnt_name(counter)),
            };
            out.text("(").decimal(limit).text(")");
        }
        out
    }
}

fn name_or_number<'a>(name: Option<&str>, number: u32, out: &'a mut Line) -> &'a mut Line {
    match name {
        Some(name) => out.text(name),
        None => out.decimal(number),
    }
}

fn dpp_control(family: Family, raw: u32, out: &mut Line) -> &mut Line {
    if raw < 0x100 {
        return out.text("quad_perm:").list((0..4).map(|lane| raw >> (2 * lane) & 3));
    }
    for control in syntax::dpp_controls(family) {
        match control.arguments {
            None if raw == control.code => return out.text(control.name),
            Some((first, last)) if raw.wrapping_sub(control.code) <= last - first => {
                return out.text(control.name).text(":").decimal(raw - control.code + first);
            }
            _ => {}
        }
    }
    out.text("dpp_ctrl:").hex(raw)
}

fn swizzle(family: Family, raw: u32, out: &mut Line) -> &mut Line {
    let (and, or, xor) = (raw & 31, raw >> 5 & 31, raw >> 10 & 31);
    let group = 32 - and;
    match raw {
        0xe000.. if family >= Family::Gfx9 => out.text("swizzle(FFT,").decimal(raw & 31),
        0xc000.. if family >= Family::Gfx9 => {
            out.text("swizzle(ROTATE,").decimal(raw >> 10 & 1).text(",").decimal(or)
        }
        0x8000..0x8100 => (0..4).fold(out.text("swizzle(QUAD_PERM"), |out, lane| {
            out.text(",").decimal(raw >> (2 * lane) & 3)
        }),
        0x8100.. => return out.decimal(raw),
        _ if (and, or) == (31, 0) && xor.is_power_of_two() => {
            out.text("swizzle(SWAP,").decimal(xor)
        }
        _ if (and, or) == (31, 0) && xor > 0 && (xor + 1).is_power_of_two() => {
            out.text("swizzle(REVERSE,").decimal(xor + 1)
        }
        _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => {
            out.text("swizzle(BROADCAST,").decimal(group).text(",").decimal(or)
        }
        _ => {
            let [from_zeros, from_ones] = [or ^ xor, (and | or) ^ xor];
            let symbol = |bit: u32| {
                ["0", "p", "i", "1"][((from_zeros >> bit & 1) << 1 | from_ones >> bit & 1) as usize]
            };
            (0..5)
                .rev()
                .fold(out.text("swizzle(BITMASK_PERM,\""), |out, bit| out.text(symbol(bit)))
                .text("\"")
        }
    }
    .text(")")
}

fn delay(raw: u32, out: &mut Line) -> &mut Line {
    let fields = DELAY_FIELDS
        .iter()
        .map(|&(label, shift, mask, names)| (label, (raw >> shift & mask) as usize, names));
    if raw & 0x7ff == 0 {
        return out.text("0");
    }
    if fields.clone().any(|(_, value, names)| value >= names.len()) {
        return out.hex(raw);
    }
    for (index, (label, value, names)) in fields.filter(|&(_, value, _)| value != 0).enumerate() {
        out.text_if(index > 0, " | ").text(label).text("(").text(names[value]).text(")");
    }
    out
}

fn hardware_register<'a>(names: &Vocabulary, raw: u32, out: &'a mut Line) -> &'a mut Line {
    let (id, offset, width) = (raw & 63, raw >> 6 & 31, (raw >> 11) + 1);
    name_or_number(names.hwreg.name(id), id, out.text("hwreg("));
    if (offset, width) != (0, 32) {
        out.text(", ").decimal(offset).text(", ").decimal(width);
    }
    out.text(")")
}

fn message(family: Family, raw: u32, out: &mut Line) -> &mut Line {
    // From gfx11 a message is one byte. Before, it has an operation in bits 6:4 and a stream in 9:8.
    let (used, fields) = match family >= Family::Gfx110 {
        true => (0xff, [raw & 0xff, 0, 0]),
        false => (0x37f, [raw & 15, raw >> 4 & 7, raw >> 8 & 3]),
    };
    match Vocabulary::of(family).message.name(raw & used) {
        Some(name) => out.text("sendmsg(").text(name).text(")"),
        None if raw & !used != 0 => out.decimal(raw),
        None => out
            .text("sendmsg(")
            .decimal(fields[0])
            .text(", ")
            .decimal(fields[1])
            .text(", ")
            .decimal(fields[2])
            .text(")"),
    }
}

fn index_mode(raw: u32, out: &mut Line) -> &mut Line {
    if raw > 15 {
        return out.hex(raw);
    }
    out.text("gpr_idx(");
    for (index, bit) in (0..4).filter(|bit| raw >> bit & 1 != 0).enumerate() {
        out.text_if(index > 0, ",").text(INDEX_MODES[bit]);
    }
    out.text(")")
}

fn version<'a>(names: &Vocabulary, raw: u32, out: &'a mut Line) -> &'a mut Line {
    let flags = syntax::VERSION_FLAGS.iter().filter(|(_, bit)| raw & bit != 0);
    if raw & 0x1f00 != 0 {
        return out.hex(raw);
    }
    flags.clone().skip(1).for_each(|_| _ = out.text("("));
    name_or_number(names.version.name(raw & 0xff), raw & 0xff, out);
    for (index, (name, _)) in flags.enumerate() {
        out.text(if index > 0 { ")|" } else { "|" }).text(name);
    }
    out
}
