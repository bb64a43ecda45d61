//! An instruction set, and decoding for it.

use crate::codes::{CODE_FLAGS, NEEDS_LITERAL, NEEDS_LITERAL64};
use crate::table::{Row, Words};
use crate::{Family, Instruction, Processor, Property, Shape, WaveSize};

/// The first four words, by pairs, with zeros for those that are missing.
#[inline(always)]
fn first_words(bytes: &[u8]) -> [u64; 2] {
    let window = match bytes.first_chunk() {
        Some(window) => u128::from_le_bytes(*window),
        None => bytes.iter().rev().fold(0, |high, &byte| high << 8 | u128::from(byte)),
    };
    [window as u64, (window >> 64) as u64]
}

/// A processor in one wave size: all that is needed to read or write its code.
///
/// ```
/// use wavemend_decoder::{Isa, WaveSize};
///
/// let isa = Isa::new("gfx90a".parse()?, WaveSize::Wave64);
/// let instruction = isa.decode(&[0x01, 0x05, 0x00, 0x02])?;
/// assert_eq!(instruction.to_string(), "v_add_f32_e32 v0, v1, v2");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Copy, Clone, PartialEq, Eq, Hash, Debug)]
pub struct Isa {
    processor: Processor,
    wave_size: WaveSize,
    pub(crate) family: Family,
    index_in_family: u8,
}

/// Why some bytes are not an instruction.
#[derive(Copy, Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The bytes end before the instruction does.
    #[error("the instruction is cut off")]
    Truncated,
    /// The processor has no such opcode, or an operand has a reserved code.
    #[error("unknown instruction")]
    Unknown,
}

impl Isa {
    /// Processors before gfx10 have wave64 alone, whatever `wave_size` says.
    pub fn new(processor: Processor, wave_size: WaveSize) -> Isa {
        let family = processor.family();
        let wave_size = if processor.has(Property::Wave32) { wave_size } else { WaveSize::Wave64 };
        Isa { processor, wave_size, family, index_in_family: processor.index_in_family() }
    }

    /// The processor.
    #[inline]
    pub fn processor(self) -> Processor {
        self.processor
    }

    /// The wave size.
    #[inline]
    pub fn wave_size(self) -> WaveSize {
        self.wave_size
    }

    /// Decodes the instruction at the start of `bytes`. Bits that it does not use may hold anything.
    #[inline(always)]
    pub fn decode(self, bytes: &[u8]) -> Result<Instruction, DecodeError> {
        Ok(self.skim(bytes)?.instruction(bytes))
    }

    /// Like [`decode`](Self::decode), but finds only the opcode and the length.
    #[inline(always)]
    pub fn skim(self, bytes: &[u8]) -> Result<Shape, DecodeError> {
        let first = match bytes.first_chunk() {
            Some(words) => u64::from_le_bytes(*words),
            None => u32::from_le_bytes(*bytes.first_chunk().ok_or(DecodeError::Truncated)?).into(),
        };
        let (mut rows, usual_length) = Row::candidates(self.family, first as u32);
        // The usual length needs only the top bits, so the CPU can start on the next instruction early.
        let (row, length) = match rows.find(|row| row.matches(first)) {
            Some(row) if row.is_usual() && self.has(row) && self.code_flags(row, first) == 0 => {
                (row, usual_length)
            }
            _ => self.search(bytes).ok_or(DecodeError::Unknown)?,
        };
        if usize::from(length) * 4 > bytes.len() {
            return Err(DecodeError::Truncated);
        }
        Ok(Shape { row, isa: self, length, low_half: first as u16 })
    }

    pub(crate) fn decode_words(self, words: Words) -> Option<Instruction> {
        self.decode(words.0.map(u32::to_le_bytes).as_flattened()).ok()
    }

    /// The row of any instruction, with its length in words.
    #[inline(never)]
    fn search(self, bytes: &[u8]) -> Option<(Row, u8)> {
        let [first, next] = first_words(bytes);
        let (rows, _) = Row::candidates(self.family, first as u32);
        rows.filter(|&row| row.matches(first) && self.has(row) && row.form().matches(next))
            .find_map(|row| {
                let form = row.form();
                let literal_words = match self.code_flags(row, first) {
                    0 => form.literal_words,
                    NEEDS_LITERAL if form.takes_literal && form.literal_words != 2 => 1,
                    NEEDS_LITERAL64 if form.takes_literal && form.literal_words != 1 => 2,
                    _ => return None,
                };
                Some((row, form.words + form.address_words(first as u32) + literal_words))
            })
    }

    /// The flags of the row's operand codes: whether one needs a literal, or is reserved in this row.
    #[inline(always)]
    fn code_flags(self, row: Row, first_words: u64) -> u8 {
        let of_code = &CODE_FLAGS[self.family as usize];
        let codes = row.operand_codes(first_words);
        codes.into_iter().fold(0, |all, code| all | of_code[code])
    }

    #[inline]
    pub(crate) fn has(self, row: Row) -> bool {
        row.is_on(self.index_in_family)
    }

    /// The processor's rows with this mnemonic.
    pub(crate) fn rows(self, mnemonic: &str) -> impl Iterator<Item = Row> {
        Row::named(self.family, mnemonic).filter(move |row| self.has(*row))
    }
}
