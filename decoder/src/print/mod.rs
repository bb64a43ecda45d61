//! Prints instructions in LLVM's syntax.

mod operand;
mod text;
mod value;

use std::fmt;

use crate::table::{Item, Place};
use crate::{Instruction, Isa, Registers};
use text::Text;

impl Instruction {
    /// Appends its text.
    pub fn write_text(&self, out: &mut String) {
        self.write_text_with_banks(0, out);
    }

    /// Appends its text with the VGPR numbers that it uses under `s_set_vgpr_msb msb`.
    pub fn write_text_with_banks(&self, msb: u8, out: &mut String) {
        out.text(self.mnemonic());
        let mut separator = " ";
        for item in self.form().items() {
            match item {
                Item::Second(mnemonic) => {
                    out.text(" :: ").text(mnemonic);
                    separator = " ";
                    continue;
                }
                Item::Value(value) if !value.is_operand || self.omits_operand(value) => {
                    self.write_modifier(value, out);
                    continue;
                }
                Item::Value(value) => self.write_value(value, out.text(separator)),
                Item::Place(index) => self.write_place(Place::at(*index), msb, out.text(separator)),
                Item::Literal(constants, _) => {
                    self.write_fixed_literal(*constants, out.text(separator))
                }
                Item::Word(word) => drop(out.text(separator).text(word)),
            }
            separator = if item.takes_comma() { ", " } else { " " };
        }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.write_text(&mut text);
        f.pad(&text)
    }
}

impl Isa {
    /// What assembly text calls these registers: `v[4:7]`, `vcc_lo`, `m0`, `scc`.
    pub fn register_name(self, registers: Registers) -> impl fmt::Display {
        let mut name = String::new();
        match registers {
            Registers::SCC => name.push_str("scc"),
            _ => operand::write_registers(self.family, registers, &mut name),
        }
        name
    }
}
