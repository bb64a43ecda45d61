//! Parses a line's operands and modifiers for one candidate row of the instruction table.

use super::cursor::{Cursor, ParseError, Parsed};
use super::operand::RegisterOperand;
use crate::table::{Item, Row, Slot, Style, Value, Words};
use crate::{Class, Field, Instruction, Isa, Operation};

pub(super) struct Parser<'a> {
    pub(super) isa: Isa,
    pub(super) row: Row,
    pub(super) cursor: Cursor<'a>,
    pub(super) words: Words,
    /// The literal, and its length in words.
    pub(super) literal: Option<(u64, u8)>,
    /// The name of the temporal hint and its position, to be checked once the scope is known.
    pub(super) hint: Option<(&'a str, usize)>,
    /// The register operands, which are checked once the modifiers are known.
    pub(super) register_operands: Vec<RegisterOperand<'a>>,
}

impl<'a> Parser<'a> {
    pub(super) fn new(isa: Isa, row: Row, cursor: Cursor<'a>) -> Self {
        let mut words = row.blank();
        for value in row.form().values() {
            match value.style {
                Style::List(bits) => {
                    bits.iter().flatten().for_each(|&bit| words.set_bit(bit, value.default != 0))
                }
                _ => value.bits.set(&mut words, value.default),
            }
        }
        Parser { isa, row, cursor, words, literal: None, hint: None, register_operands: Vec::new() }
    }

    pub(super) fn class(&self) -> Class {
        self.row.semantics().class
    }

    pub(super) fn complete(mut self) -> Parsed<Instruction> {
        let start = self.cursor.at;
        for item in self.row.form().items() {
            self.operand(item)?;
        }
        self.modifiers()?;
        let instruction = self.finish(start)?;

        // Prefer the error of a row that parsed the whole line to that of one that did not.
        let late = |stage: usize| {
            move |error: ParseError| ParseError { progress: error.progress + stage, ..error }
        };
        self.register_operands
            .iter()
            .try_for_each(|operand| operand.verify(&instruction, &self.cursor))
            .map_err(late(2))?;
        self.check_restrictions(&instruction, start).map_err(late(3))?;
        Ok(instruction)
    }

    fn operand(&mut self, item: &'static Item) -> Parsed<()> {
        match item {
            Item::Value(value)
                if !value.is_operand || self.cursor.is_at_end() && self.is_optional(value) =>
            {
                return Ok(());
            }
            Item::Value(value) => self.value(value)?,
            Item::Slot(index) => self.slot(Slot::at(*index))?,
            Item::Literal(constants, _) => self.fixed_literal(*constants)?,
            Item::Word(word) => self.cursor.require(word)?,
            Item::Second(mnemonic) => {
                self.cursor.require("::")?;
                if self.isa.resolve_alias(self.cursor.peek_word()) != *mnemonic {
                    return self
                        .cursor
                        .expected("an instruction that can be the second of this pair");
                }
                self.cursor.word();
                return Ok(());
            }
        }
        if self.cursor.rest().starts_with(['+', '-']) {
            return self.cursor.error_at(self.cursor.at, "an operand cannot be an expression");
        }
        self.cursor.attempt(|cursor| (cursor.eat(",") && !cursor.is_at_end()).then_some(()));
        Ok(())
    }

    fn is_optional(&self, value: &Value) -> bool {
        value.field == Some(Field::Offset) || self.row.semantics().operation == Operation::End
    }

    /// Modifiers come in any order.
    fn modifiers(&mut self) -> Parsed<()> {
        let mut unseen: Vec<_> =
            self.row.form().values().filter(|value| !value.is_operand).collect();
        while !self.cursor.is_at_end() {
            let Some(index) = unseen.iter().position(|value| self.is_at_modifier(value)) else {
                let is_repeated = self
                    .row
                    .form()
                    .values()
                    .any(|value| !value.is_operand && self.is_at_modifier(value));
                return self.cursor.expected(match (is_repeated, unseen.is_empty()) {
                    (true, _) => "each modifier once",
                    (false, true) => "the end of the instruction",
                    (false, false) => "a modifier that this instruction takes",
                });
            };
            self.modifier(unseen.swap_remove(index))?;
            self.cursor.eat(",");
        }
        match unseen
            .iter()
            .find(|value| matches!(value.style, Style::Dpp | Style::Lanes | Style::Dimension))
        {
            Some(value) if value.label.is_empty() => self.cursor.expected("a DPP control"),
            Some(value) => self.cursor.expected(&format!("`{}:`", value.label)),
            None => Ok(()),
        }
    }

    /// Appends the literal, and decodes the words to see that they select this row.
    fn finish(&mut self, start: usize) -> Parsed<Instruction> {
        self.register_operands.iter().for_each(|operand| operand.set_half(&mut self.words));
        if let Some((literal, length)) = self.literal {
            let after =
                self.words.0.iter_mut().skip(self.row.form().words.into()).take(length.into());
            after
                .zip([literal as u32, (literal >> 32) as u32])
                .for_each(|(word, half)| *word = half);
        }
        // A scalar offset of 0 or `null` can select a sibling that means the same.
        let is_meant = |decoded: &Instruction| {
            decoded.row == self.row
                || self.class().contains(Class::SMEM) && decoded.class() == self.class()
        };
        match self.isa.decode_words(self.words).filter(is_meant) {
            Some(instruction) => Ok(instruction),
            None => {
                let cause = "a modifier is missing, or does not go with these operands".to_owned();
                Err(ParseError { at: start, progress: self.cursor.at + 1, cause })
            }
        }
    }
}
