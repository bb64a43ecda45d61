//! Makes instructions from operand values.
//!
//! The values are written as text for each candidate row and then parsed, so that encodings are
//! chosen and checked in one place.

use super::cursor::{Cursor, ParseError};
use super::parser::Parser;
use crate::codes::{FIRST_FLOAT, FLOATS};
use crate::table::{Constants, Item, Row, Slot, Style, Value, Width};
use crate::{ExplicitOperand, Half, Instruction, Isa, Operand, Property, Registers};

/// Why a mnemonic and some operands are not an instruction.
#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BuildError(String);

/// An instruction in the making. [`Isa::builder`] starts one.
#[derive(Clone, Debug)]
#[must_use]
pub struct InstructionBuilder {
    isa: Isa,
    mnemonic: String,
    operands: Vec<Input>,
    modifiers: String,
    vgpr_banks: u8,
}

#[derive(Clone, Debug)]
struct Input {
    operand: ExplicitOperand,
    /// The text of an operand that is kept from another instruction. It says more than the value:
    /// `lit(0)` stays a literal.
    text: Option<String>,
}

impl Isa {
    /// Starts an instruction. Without a suffix such as `_e64`, it gets the shortest encoding. A
    /// dual instruction has two mnemonics, as in `v_dual_mov_b32 :: v_dual_add_f32`.
    ///
    /// ```
    /// use wavemend_decoder::{Isa, Operand, Registers, WaveSize};
    ///
    /// let isa = Isa::new("gfx942".parse()?, WaveSize::Wave64);
    /// let (v0, s3) = (Registers::vector(0, 1), Registers::scalar(3, 1));
    /// let add = isa.builder("v_add_f32").operand(v0).operand(v0).neg().operand(s3).build()?;
    /// assert_eq!(add.to_string(), "v_add_f32_e64 v0, -v0, s3");
    ///
    /// let load = isa
    ///     .builder("global_load_dword")
    ///     .operands([v0, Registers::vector(2, 2)])
    ///     .operand(Operand::Other)
    ///     .modifier("offset:16");
    /// assert_eq!(load.build()?.to_string(), "global_load_dword v0, v[2:3], off offset:16");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn builder(self, mnemonic: &str) -> InstructionBuilder {
        InstructionBuilder {
            isa: self,
            mnemonic: mnemonic.to_ascii_lowercase(),
            operands: Vec::new(),
            modifiers: String::new(),
            vgpr_banks: 0,
        }
    }
}

impl Instruction {
    /// The same instruction with another value in one of its [`operands`](Self::operands).
    ///
    /// Modifiers and VGPR banks are kept. The size may change: a literal may come or go, and `_e32`
    /// becomes `_e64` if only that can hold the value.
    ///
    /// ```
    /// use wavemend_decoder::{Isa, Registers, WaveSize};
    ///
    /// let isa = Isa::new("gfx1100".parse()?, WaveSize::Wave32);
    /// let add = isa.assemble("v_add_f32 v0, v1, v2")?;
    /// assert_eq!(add.with_operand(1, 0x1234)?.to_string(), "v_add_f32_e32 v0, 0x1234, v2");
    /// let s7 = Registers::scalar(7, 1);
    /// assert_eq!(add.with_operand(2, s7)?.to_string(), "v_add_f32_e64 v0, v1, s7");
    /// assert!(add.with_operand(0, s7).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such operand, or the assembler would refuse the result.
    pub fn with_operand(
        &self,
        index: usize,
        value: impl Into<Operand>,
    ) -> Result<Instruction, BuildError> {
        let mut builder = self.to_builder();
        let Some(input) = builder.operands.get_mut(index) else {
            return Err(BuildError(format!("`{self}` has no operand {index}")));
        };
        let value = value.into();
        if input.operand.value == value {
            return Ok(*self);
        }
        *input = Input { operand: ExplicitOperand { value, ..input.operand }, text: None };
        builder.build().or_else(|error| {
            let Some(stem) = self.mnemonic().strip_suffix("_e32") else { return Err(error) };
            InstructionBuilder { mnemonic: format!("{stem}_e64"), ..builder }.build()
        })
    }

    fn to_builder(self) -> InstructionBuilder {
        let mut builder = self.isa.builder(self.mnemonic()).vgpr_banks(self.vgpr_banks);
        for (operand, item) in self.operands_with_items() {
            let text = (!is_image_address(item)).then(|| self.item_text(item));
            builder.operands.push(Input { operand, text });
        }
        for item in self.form().items() {
            match item {
                Item::Value(value) if !value.is_operand => {
                    builder.modifiers += &self.item_text(item)
                }
                Item::Second(mnemonic) => builder.mnemonic += &format!(" :: {mnemonic}"),
                _ => {}
            }
        }
        builder
    }
}

impl InstructionBuilder {
    /// Adds the next operand, in the order of [`Instruction::operands`]: registers, a constant, or
    /// [`Operand::Other`] for `off` and `null`. A float is given as its bits.
    pub fn operand(mut self, value: impl Into<Operand>) -> Self {
        self.operands.push(Input { operand: ExplicitOperand::plain(value.into()), text: None });
        self
    }

    /// Adds several operands.
    pub fn operands(self, values: impl IntoIterator<Item: Into<Operand>>) -> Self {
        values.into_iter().fold(self, Self::operand)
    }

    /// Negates the last operand.
    ///
    /// # Panics
    /// If no operand has been added. So do [`abs`](Self::abs), [`sext`](Self::sext) and
    /// [`half`](Self::half).
    #[expect(clippy::should_implement_trait, reason = "this is the assembler's name for it")]
    pub fn neg(self) -> Self {
        self.change_last(|operand| operand.neg = true)
    }

    /// Takes the absolute value of the last operand.
    pub fn abs(self) -> Self {
        self.change_last(|operand| operand.abs = true)
    }

    /// Sign-extends the last operand.
    pub fn sext(self) -> Self {
        self.change_last(|operand| operand.sext = true)
    }

    /// Picks a half of the last operand, as `v1.h` does.
    pub fn half(self, half: Half) -> Self {
        self.change_last(|operand| operand.half = half)
    }

    fn change_last(mut self, change: impl FnOnce(&mut ExplicitOperand)) -> Self {
        change(&mut self.operands.last_mut().expect("an operand comes first").operand);
        self
    }

    /// Adds a modifier in LLVM's syntax, such as `glc` or `offset:16`.
    pub fn modifier(mut self, text: &str) -> Self {
        self.modifiers.extend([" ", text]);
        self
    }

    /// Says that it will run under `s_set_vgpr_msb msb`. Each VGPR must then be in the bank that is
    /// selected for its operand.
    pub fn vgpr_banks(mut self, msb: u8) -> Self {
        self.vgpr_banks = msb;
        self
    }

    /// Encodes the instruction.
    ///
    /// # Errors
    /// If the processor lacks the instruction, or no encoding takes these operands and modifiers.
    pub fn build(&self) -> Result<Instruction, BuildError> {
        let (first, second) = match self.mnemonic.split_once("::") {
            Some((first, second)) => (first.trim(), Some(self.isa.resolve_alias(second.trim()))),
            None => (self.mnemonic.trim(), None),
        };
        let rows = self.isa.rows_meant_by(first);
        if rows.is_empty() {
            return Err(BuildError(self.isa.explain_unknown(first)));
        }
        let mut best: Option<ParseError> = None;
        for row in rows.into_iter().filter(|&row| second_mnemonic(row) == second) {
            match self.build_as(row) {
                Ok(instruction) => return Ok(instruction),
                Err(error) if best.as_ref().is_none_or(|best| error.progress > best.progress) => {
                    best = Some(error)
                }
                Err(_) => {}
            }
        }
        Err(BuildError(match (best, second) {
            (Some(error), _) => error.cause,
            (None, Some(second)) => format!("`{first}` cannot be paired with `{second}`"),
            (None, None) => format!("`{first}` needs a second instruction, after `::`"),
        }))
    }

    fn build_as(&self, row: Row) -> Result<Instruction, ParseError> {
        let refusal = |progress, cause| ParseError { at: 0, progress, cause };
        let text = self.operand_list(row).map_err(|(progress, cause)| refusal(progress, cause))?;
        let text = text + &self.modifiers;
        let instruction = Parser::new(self.isa, row, Cursor::new(&text)).complete()?;

        let instruction = instruction.with_vgpr_banks(self.vgpr_banks);
        for (input, (built, item)) in self.operands.iter().zip(instruction.operands_with_items()) {
            let cause = match (input.operand.value, built.value) {
                // The parser takes a 32-bit number to be the literal, which is then extended.
                (Operand::Constant(value), found)
                    if found != value.into()
                        && constant_type(item).is_some_and(Constants::is_64_bit) =>
                {
                    format!("{value:#x} does not fit this operand")
                }
                (Operand::Registers(registers), Operand::Other) => {
                    format!("no register has the number {}", registers.first())
                }
                _ => continue,
            };
            return Err(refusal(usize::MAX, cause));
        }
        Ok(instruction)
    }

    /// The text of the operands for this row. An error says how far the row fitted, and why not.
    fn operand_list(&self, row: Row) -> Result<String, (usize, String)> {
        let items = || row.form().items().filter(|item| is_operand(item));
        let (wanted, given) = (items().count(), self.operands.len());
        let fits = match items().last() {
            _ if items().any(is_image_address) => given >= wanted,
            // The parser knows which immediates may be left out.
            Some(Item::Value(_)) => given == wanted || given + 1 == wanted,
            _ => given == wanted,
        };
        if !fits {
            return Err((0, format!("`{}` takes {wanted} operands, not {given}", self.mnemonic)));
        }
        let (mut texts, mut rest) = (Vec::new(), &self.operands[..]);
        for item in row.form().items() {
            if let Item::Second(mnemonic) = item {
                texts.push(format!(":: {mnemonic}"));
                continue;
            }
            if !is_operand(item) || rest.is_empty() {
                continue;
            }
            let count = if is_image_address(item) { 1 + given - wanted } else { 1 };
            let (own, later) = rest.split_at(count);
            let own: Result<Vec<_>, _> = own.iter().map(|it| self.text_of(it, row, item)).collect();
            let own = own.map_err(|cause| (usize::MAX, cause))?.join(", ");
            let comma = if later.is_empty() { "" } else { "," };
            texts.push(if count > 1 { format!("[{own}]{comma}") } else { own + comma });
            rest = later;
        }
        Ok(texts.join(" "))
    }

    fn text_of(&self, input: &Input, row: Row, item: &Item) -> Result<String, String> {
        if let Some(text) = &input.text {
            return Ok(text.clone());
        }
        let ExplicitOperand { value, half, neg, abs, sext, .. } = input.operand;
        let mut text = match (value, item) {
            (Operand::Registers(registers), _) => self.register_text(registers, half, item)?,
            (Operand::Constant(number), Item::Value(value)) => {
                self.immediate_text(number, row, value)
            }
            (Operand::Constant(number), _) => self.constant_text(number, item),
            (Operand::Other, Item::Word(word)) => (*word).to_owned(),
            (Operand::Other, _) if slot_of(item).is_some_and(Slot::may_be_off) => "off".into(),
            (Operand::Other, _) => "null".into(),
        };
        for (name, is_set) in [("abs", abs), ("neg", neg), ("sext", sext)] {
            if is_set {
                text = format!("{name}({text})");
            }
        }
        Ok(text)
    }

    fn register_text(
        &self,
        mut registers: Registers,
        half: Half,
        item: &Item,
    ) -> Result<String, String> {
        let slot = slot_of(item);
        if registers.count() == 0 {
            return Err("an operand needs at least one register".to_owned());
        }
        if let Some(slot) = slot.filter(|_| self.isa.processor().has(Property::VgprBanks)) {
            if registers.in_bank(slot.bank, self.vgpr_banks) != registers {
                let name = self.isa.register_name(registers);
                return Err(format!("{name} is not in the VGPR bank selected for this operand"));
            }
            registers = registers.in_bank(slot.bank, 0);
        }
        // The half that a d16 load writes is in its mnemonic.
        let is_implied = slot.is_some_and(|slot| slot.half == half);
        let suffix = match half {
            Half::Low if !is_implied && registers.overlaps(Registers::VGPRS) => ".l",
            Half::High if !is_implied => ".h",
            _ => "",
        };
        Ok(format!("{}{suffix}", self.isa.register_name(registers)))
    }

    /// An inline float in a 16-bit integer operand has 32 bits, so only its name parses.
    fn constant_text(&self, number: i64, item: &Item) -> String {
        match Constants::I16.inline_code(number, self.isa.family) {
            Some(code @ FIRST_FLOAT..) if constant_type(item) == Some(Constants::I16) => {
                FLOATS[usize::from(code - FIRST_FLOAT)].0.to_owned()
            }
            _ => number.to_string(),
        }
    }

    /// A few immediates, such as an export's target, can be written only by name.
    fn immediate_text(&self, number: i64, row: Row, value: &Value) -> String {
        let has_name =
            matches!(value.style, Style::Names(_) | Style::Attribute | Style::ExportTarget);
        if !has_name || !value.range().contains(&number) {
            return number.to_string();
        }
        let mut words = row.blank();
        value.bits.set(&mut words, number as u32);
        let length = row.form().words;
        Instruction { words, row, isa: self.isa, length, vgpr_banks: 0 }.value_text(value)
    }
}

fn is_operand(item: &Item) -> bool {
    match item {
        Item::Value(value) => value.is_operand,
        Item::Second(_) => false,
        Item::Slot(_) | Item::Literal(..) | Item::Word(_) => true,
    }
}

fn slot_of(item: &Item) -> Option<&'static Slot> {
    if let Item::Slot(index) = item { Some(Slot::at(*index)) } else { None }
}

fn is_image_address(item: &Item) -> bool {
    slot_of(item).is_some_and(|slot| matches!(slot.width, Width::ImageAddress(_)))
}

fn constant_type(item: &Item) -> Option<Constants> {
    if let Item::Literal(constants, _) = item { Some(*constants) } else { slot_of(item)?.constants }
}

fn second_mnemonic(row: Row) -> Option<&'static str> {
    row.form()
        .items()
        .find_map(|item| if let Item::Second(name) = item { Some(*name) } else { None })
}
