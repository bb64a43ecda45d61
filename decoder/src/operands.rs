//! The list of an instruction's explicit operands.

use crate::slot::Content;
use crate::table::{Item, Slot, Width};
use crate::{Half, Instruction, Operand, Role};

/// An operand that the assembly text shows. Modifiers such as `glc` and `offset:16` are not
/// operands: see [`Instruction::field`].
#[derive(Copy, Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct ExplicitOperand {
    /// What it is for. One that is both written and read has the role of the write. Immediates
    /// such as a branch's offset, `hwreg(..)` and a wait's limits may have none, nor may `off`.
    pub role: Option<Role>,
    /// Whether it is read. A destination is read too if it accumulates or is partly kept.
    pub is_read: bool,
    /// Whether it is written.
    pub is_written: bool,
    /// Its registers or constant, before `neg`, `abs` and `sext` apply.
    pub value: Operand,
    /// The half that a true16 operand or a d16 result uses.
    pub half: Half,
    /// Whether it is negated, as in `-v0`.
    pub neg: bool,
    /// Whether its absolute value is taken, as in `|v0|`.
    pub abs: bool,
    /// Whether it is sign-extended, as in `sext(v0)`.
    pub sext: bool,
}

impl ExplicitOperand {
    /// An input with no role and no source modifier.
    pub(crate) fn plain(value: Operand) -> ExplicitOperand {
        ExplicitOperand {
            role: None,
            is_read: true,
            is_written: false,
            value,
            half: Half::Whole,
            neg: false,
            abs: false,
            sext: false,
        }
    }
}

impl Instruction {
    /// Its explicit operands, in the order of its text. [`effects`](Self::effects) has the implicit
    /// registers too.
    ///
    /// Each element of an image address such as `[v4, v9]` is an operand. A dual instruction lists
    /// the operands of both halves.
    ///
    /// ```
    /// use wavemend_decoder::{Isa, Operand, Registers, Role, WaveSize};
    ///
    /// let isa = Isa::new("gfx90a".parse()?, WaveSize::Wave64);
    /// let operands = isa.assemble("v_fmac_f32 v0, 2, -v1")?.operands();
    /// let [sum, factor, negated] = operands[..] else { panic!() };
    /// assert!(sum.role == Some(Role::Dst) && sum.is_written && sum.is_read);
    /// assert_eq!(factor.value, Operand::Constant(2));
    /// assert!(negated.neg && negated.value == Registers::vector(1, 1).into());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn operands(&self) -> Vec<ExplicitOperand> {
        self.operands_with_items().into_iter().map(|(operand, _)| operand).collect()
    }

    /// Each explicit operand, with the piece of the text that shows it.
    pub(crate) fn operands_with_items(&self) -> Vec<(ExplicitOperand, &'static Item)> {
        let mut operands = Vec::new();
        for item in self.form().items() {
            let mut add = |operand| operands.push((operand, item));
            let constant = |role, value| ExplicitOperand {
                role,
                ..ExplicitOperand::plain(Operand::Constant(value))
            };
            match *item {
                Item::Slot(index) => self.add_register_operands(Slot::at(index), add),
                Item::Value(ref value) if value.is_operand && !self.omits_operand(value) => {
                    add(constant(value.role, value.number(&self.words)))
                }
                Item::Literal(constants, role) => {
                    add(constant(Some(role), self.extended_literal(constants, false)))
                }
                Item::Word(_) => add(ExplicitOperand {
                    is_read: false,
                    ..ExplicitOperand::plain(Operand::Other)
                }),
                Item::Value(_) | Item::Second(_) => {}
            }
        }
        operands
    }

    fn add_register_operands(&self, slot: &Slot, mut add: impl FnMut(ExplicitOperand)) {
        let is_partly_kept = slot.half != Half::Whole || self.words.has(slot.keeps);
        let operand = ExplicitOperand {
            role: slot.write.or(slot.read),
            is_read: slot.read.is_some() || is_partly_kept,
            is_written: slot.write.is_some(),
            value: self.value_of(slot),
            half: match self.content(slot) {
                Content::Registers(_, half) => half,
                _ => Half::Whole,
            },
            neg: self.words.has(slot.neg),
            abs: self.words.has(slot.abs),
            sext: self.words.has(slot.sext),
        };
        let Width::ImageAddress(address) = slot.width else { return add(operand) };
        for (part, registers) in self.image_address(slot, address).enumerate() {
            let value = registers.in_bank(slot.bank, self.vgpr_banks).into();
            add(ExplicitOperand { value, is_written: address.overwrites(part), ..operand });
        }
    }
}
