//! A decoded instruction.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::table::{Form, Item, Row, Words};
use crate::{Class, Field, Isa, Operand, Operation, Role};

/// A decoded instruction: its original words, and where to find what they mean.
///
/// Two instructions are equal if they have the same words and [`Isa`], whatever their
/// [VGPR banks](Self::with_vgpr_banks).
///
/// ```
/// use wavemend_decoder::{Isa, Operand, Operation, Role, WaveSize};
///
/// let isa = Isa::new("gfx900".parse()?, WaveSize::Wave64);
/// let add = isa.assemble("s_add_u32 s4, s4, 0x1234")?;
/// assert_eq!(add.operation(), Operation::Add);
/// assert_eq!(add.operand(Role::Src1), Some(Operand::Constant(0x1234)));
/// assert_eq!(add.with_literal(0x2000).unwrap().to_string(), "s_add_u32 s4, s4, 0x2000");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Copy, Clone, Eq)]
pub struct Instruction {
    pub(crate) words: Words,
    pub(crate) row: Row,
    pub(crate) isa: Isa,
    /// In words, the literal included.
    pub(crate) length: u8,
    /// The operand of the `s_set_vgpr_msb` in force.
    pub(crate) vgpr_banks: u8,
}

const _: () = assert!(size_of::<Instruction>() == 28);

impl Instruction {
    /// The instruction set that it was decoded for.
    #[inline]
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The operand of the `s_set_vgpr_msb` that it runs under. Decoding and assembling give 0.
    #[inline]
    pub fn vgpr_banks(&self) -> u8 {
        self.vgpr_banks
    }

    /// The same instruction under `s_set_vgpr_msb msb`, which supplies bits 9:8 of VGPR numbers on
    /// gfx12.5. Its [`effects`](Self::effects) and operands then name the registers that the hardware
    /// uses. Its words and its text stay as they are.
    ///
    /// ```
    /// use wavemend_decoder::{Isa, Registers, Role, WaveSize};
    ///
    /// let isa = Isa::new("gfx1250".parse()?, WaveSize::Wave32);
    /// let copy = isa.assemble("v_mov_b32 v1, v2")?.with_vgpr_banks(0x40);
    /// assert_eq!(copy.operand(Role::Dst), Some(Registers::vector(257, 1).into()));
    /// assert_eq!(copy.to_string(), "v_mov_b32_e32 v1, v2");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    #[must_use]
    pub fn with_vgpr_banks(&self, msb: u8) -> Instruction {
        Instruction { vgpr_banks: msb, ..*self }
    }

    /// Decodes other words for the same instruction set and VGPR banks.
    pub(crate) fn with_words(&self, words: Words) -> Option<Instruction> {
        Some(self.isa.decode_words(words)?.with_vgpr_banks(self.vgpr_banks))
    }

    /// The length of its literal in words: 0, 1 or 2.
    #[inline]
    pub(crate) fn literal_words(&self) -> u8 {
        let form = self.form();
        self.length - form.words - form.address_words(self.words.0[0])
    }

    /// Its length in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        usize::from(self.length) * 4
    }

    /// Its words, exactly as they were decoded.
    #[inline]
    pub fn words(&self) -> &[u32] {
        &self.words.0[..self.length.into()]
    }

    /// Appends its bytes.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.words().iter().for_each(|word| out.extend_from_slice(&word.to_le_bytes()));
    }

    /// The mnemonic as it is printed, with a suffix such as `_e32`. For a dual instruction, the first.
    #[inline]
    pub fn mnemonic(&self) -> &'static str {
        self.row.mnemonic()
    }

    #[inline]
    pub(crate) fn form(&self) -> &'static Form {
        self.row.form()
    }

    /// Its kind and properties.
    #[inline]
    pub fn class(&self) -> Class {
        let form = self.form();
        let mut class = self.row.semantics().class;
        class.set(Class::NSA, form.address_words(self.words.0[0]) != 0);
        if self.words.pair(0) & form.partial_mask != form.whole_value {
            class |= Class::PARTIAL_DST;
        }
        class
    }

    /// What it does, if it is among the operations that analyses need to recognise.
    #[inline]
    pub fn operation(&self) -> Operation {
        self.row.semantics().operation
    }

    /// The first operand with this role.
    ///
    /// The immediate of a SOPK instruction is [`Role::Src0`] and a register that it reads is [`Role::Src2`],
    /// except that `s_cmpk_*` compares its register, `Src0`, with its immediate, `Src1`.
    /// A 32-bit constant is sign-extended. VGPRs are those of its [banks](Self::vgpr_banks).
    pub fn operand(&self, role: Role) -> Option<Operand> {
        let mut slots = self.form().slots();
        if let Some(slot) = slots.find(|slot| slot.read == Some(role) || slot.write == Some(role)) {
            return Some(self.value_of(slot));
        }
        self.form().items().find_map(|item| match item {
            Item::Value(value) if value.role == Some(role) => {
                Some(Operand::Constant(value.number(&self.words)))
            }
            Item::Literal(constants, own) if *own == role => {
                Some(Operand::Constant(self.extended_literal(*constants, false)))
            }
            _ => None,
        })
    }

    /// A raw field, if the instruction has it.
    pub fn field(&self, field: Field) -> Option<u32> {
        Some(self.form().value(field)?.bits.get(&self.words))
    }

    pub(crate) fn has_flag(&self, field: Field) -> bool {
        self.field(field) == Some(1)
    }

    /// The 16-bit immediate of a SOPP or SOPK instruction.
    #[inline]
    pub fn immediate(&self) -> Option<u16> {
        self.shape().immediate()
    }

    /// The same instruction with another 16-bit immediate.
    #[inline]
    pub fn with_immediate(&self, value: u16) -> Option<Instruction> {
        let mut changed = *self;
        changed.words.0[0] ^= u32::from(self.immediate()? ^ value);
        Some(changed)
    }

    /// The distance in bytes from the end of a branch or `s_call` to its target.
    #[inline]
    pub fn branch_offset(&self) -> Option<i32> {
        self.shape().branch_offset()
    }

    /// The literal that follows the instruction, as it is stored.
    #[inline]
    pub fn literal(&self) -> Option<u64> {
        match self.words()[usize::from(self.length - self.literal_words())..] {
            [low] => Some(low.into()),
            [low, high] => Some(u64::from(high) << 32 | u64::from(low)),
            _ => None,
        }
    }

    /// The same instruction with another literal, if it has one that is wide enough.
    pub fn with_literal(&self, value: u64) -> Option<Instruction> {
        let mut changed = *self;
        match &mut changed.words.0
            [usize::from(self.length - self.literal_words())..self.length.into()]
        {
            [low] => *low = value.try_into().ok()?,
            [low, high] => (*low, *high) = (value as u32, (value >> 32) as u32),
            _ => return None,
        }
        Some(changed)
    }

    /// The constant, in bytes, that a memory instruction adds to its address.
    pub fn memory_offset(&self) -> Option<i32> {
        let is_scalar_without_one =
            self.row.semantics().class.contains(Class::SMEM) && self.operand(Role::Base).is_some();
        self.offset(Field::Offset).or(is_scalar_without_one.then_some(0))
    }

    /// The constant, in bytes, of the second address of `ds_read2_b32` and the like.
    pub fn second_memory_offset(&self) -> Option<i32> {
        self.offset(Field::SecondOffset)
    }

    fn offset(&self, field: Field) -> Option<i32> {
        let value = self.form().value(field)?;
        Some((value.number(&self.words) * i64::from(value.unit)) as i32)
    }

    /// The same instruction with another memory offset, if its field can hold it.
    pub fn with_memory_offset(&self, bytes: i32) -> Option<Instruction> {
        let with_field = |row: Row| {
            let value = row.form().value(Field::Offset)?;
            let steps = bytes / i32::from(value.unit);
            let fits = bytes % i32::from(value.unit) == 0 && value.range().contains(&steps.into());
            let mut words = self.words;
            value.bits.set(&mut words, steps as u32);
            self.with_words(words).filter(|changed| {
                fits && changed.length == self.length && changed.memory_offset() == Some(bytes)
            })
        };
        if self.memory_offset()? == bytes {
            return Some(*self);
        }
        // Some scalar forms are those whose offset is zero, so a sibling may have the field.
        let is_alike =
            |changed: &Instruction| changed.effects().accesses() == self.effects().accesses();
        with_field(self.row)
            .or_else(|| self.isa.rows(self.mnemonic()).filter_map(with_field).find(is_alike))
    }

    /// How many instructions an `s_clause` covers.
    #[inline]
    pub fn clause_length(&self) -> Option<u16> {
        self.shape().clause_length()
    }

    /// How many wait states it puts between its neighbours: more than one only for `s_nop`.
    pub fn wait_states(&self) -> u8 {
        match self.immediate() {
            Some(count) if self.class().contains(Class::NOP) => {
                count as u8 % self.isa.processor().longest_nop() + 1
            }
            _ => 1,
        }
    }
}

impl PartialEq for Instruction {
    #[inline]
    fn eq(&self, other: &Instruction) -> bool {
        self.words == other.words && self.isa == other.isa
    }
}

impl Hash for Instruction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.words, self.isa).hash(state);
    }
}

impl fmt::Debug for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} {:08x?}", self.words())
    }
}
