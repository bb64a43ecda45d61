//! An instruction set, and decoding for it.

use crate::codes::{DEMANDS, NEEDS_LITERAL, NEEDS_LITERAL64};
use crate::table::{MAX_WORDS, Row, Words};
use crate::{Family, Instruction, Processor, WaveSize};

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
    place_in_family: u8,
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
        let wave_size = if family < Family::Gfx101 { WaveSize::Wave64 } else { wave_size };
        Isa { processor, wave_size, family, place_in_family: processor.place_in_family() }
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
    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Result<Instruction, DecodeError> {
        let available = bytes.as_chunks::<4>().0;
        let words = match available.first_chunk::<MAX_WORDS>() {
            Some(all) => all.map(u32::from_le_bytes),
            None if available.is_empty() => return Err(DecodeError::Truncated),
            None => std::array::from_fn(|index| {
                available.get(index).copied().map_or(0, u32::from_le_bytes)
            }),
        };
        let instruction = self.decode_words(Words(words)).ok_or(DecodeError::Unknown)?;
        if instruction.size() > bytes.len() { Err(DecodeError::Truncated) } else { Ok(instruction) }
    }

    #[inline]
    pub(crate) fn decode_words(self, words: Words) -> Option<Instruction> {
        let row = Row::candidates(self.family, words.0[0])
            .find(|row| row.matches(&words) && self.has(*row))?;
        let form = row.form();
        let table = &DEMANDS[self.family as usize];
        let demands = form
            .sources
            .iter()
            .fold(0, |all, &source| all | table[words.get(source) as usize % 512]);
        let literal_words = match demands {
            0 => form.literal_words,
            NEEDS_LITERAL if form.takes_literal => form.literal_words.max(1),
            NEEDS_LITERAL64 if form.takes_literal && form.literal_words != 1 => 2,
            _ => return None,
        };
        let length = form.words + words.get(form.extra_words) as u8 + literal_words;
        let words = Words(std::array::from_fn(|index| {
            if index < usize::from(length) { words.0[index] } else { 0 }
        }));
        Some(Instruction { words, row, isa: self, length, literal_words })
    }

    #[inline]
    pub(crate) fn has(self, row: Row) -> bool {
        row.is_on(self.place_in_family)
    }

    /// The processor's rows with this mnemonic.
    pub(crate) fn rows(self, mnemonic: &str) -> impl Iterator<Item = Row> {
        Row::named(self.family, mnemonic).filter(move |row| self.has(*row))
    }
}
