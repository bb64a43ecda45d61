//! Prints instructions in LLVM's syntax.

mod line;
mod operand;
mod value;

use std::fmt;

use crate::table::{Item, Slot, Style, Value};
use crate::{Instruction, Isa, Registers};
use line::Line;

/// What goes before an operand: the bytes, and how many of them.
const SPACE: (&[u8; 2], usize) = (b"  ", 1);
const COMMA: (&[u8; 2], usize) = (b", ", 2);

impl Instruction {
    /// Appends its text. VGPRs are numbered as they are encoded, so that the text assembles.
    pub fn write_text(&self, out: &mut String) {
        self.write_text_with_banks(0, out);
    }

    /// Appends its text with the VGPR numbers that it uses under `s_set_vgpr_msb msb`.
    pub fn write_text_with_banks(&self, msb: u8, out: &mut String) {
        let mut line = Line::new();
        self.write_line(msb, &mut line);
        out.push_str(line.as_str());
    }

    /// The text of one operand, or of one modifier with the space before it.
    pub(crate) fn item_text(&self, item: &Item) -> String {
        let mut line = Line::new();
        match item {
            Item::Slot(index) => self.write_slot(Slot::at(*index), 0, &mut line),
            Item::Value(value) if value.is_operand => return self.value_text(value),
            Item::Value(value) => self.write_modifier(value, &mut line),
            Item::Literal(constants, _) => self.write_fixed_literal(*constants, &mut line),
            Item::Word(text) | Item::Second(text) => _ = line.text(text),
        }
        line.as_str().to_owned()
    }

    pub(crate) fn value_text(&self, value: &Value) -> String {
        let mut line = Line::new();
        self.write_value(value, &mut line);
        line.as_str().to_owned()
    }

    fn write_line(&self, msb: u8, out: &mut Line) {
        let (mnemonic, length) = self.row.padded_mnemonic();
        out.prefix(mnemonic, length);
        let mut gap = SPACE;
        for item in self.form().items() {
            match item {
                Item::Slot(index) => {
                    self.write_slot(Slot::at(*index), msb, out.prefix(gap.0, gap.1))
                }
                Item::Value(value) if !value.is_operand || self.omits_operand(value) => {
                    self.write_modifier(value, out);
                    continue;
                }
                Item::Value(value) => self.write_value(value, out.prefix(gap.0, gap.1)),
                Item::Literal(constants, _) => {
                    self.write_fixed_literal(*constants, out.prefix(gap.0, gap.1))
                }
                Item::Word(word) => _ = out.prefix(gap.0, gap.1).text(word),
                Item::Second(mnemonic) => _ = out.text(" :: ").text(mnemonic),
            }
            gap = if takes_comma(item) { COMMA } else { SPACE };
        }
    }
}

/// Whether a comma follows it when another operand does.
fn takes_comma(item: &Item) -> bool {
    match item {
        Item::Value(value) => !matches!(value.style, Style::ExportTarget),
        Item::Second(_) => false,
        _ => true,
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = Line::new();
        self.write_line(0, &mut line);
        f.pad(line.as_str())
    }
}

impl Isa {
    /// What assembly text calls these registers: `v[4:7]`, `vcc_lo`, `m0`, `scc`.
    pub fn register_name(self, registers: Registers) -> impl fmt::Display {
        let mut line = Line::new();
        match registers {
            Registers::SCC => _ = line.text("scc"),
            _ => operand::write_registers(self.family, registers, &mut line),
        }
        line.as_str().to_owned()
    }
}
