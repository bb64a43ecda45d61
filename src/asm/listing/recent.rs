//! Remembers the text of recent instructions. Compiled code repeats itself so much that copying
//! beats printing.

use std::cell::RefCell;
use std::ops::Range;

use wavemend_decoder::{Instruction, Isa};

/// Both are small enough to stay in the processor's cache.
const SLOT_BITS: u32 = 13;
const MAX_TEXT: usize = 256 << 10;
/// Few instructions have a longer text.
const USUAL_LENGTH: usize = 64;

thread_local! {
    static RECENT: RefCell<Recent> = RefCell::default();
}

#[derive(Default)]
struct Recent {
    isa: Option<Isa>,
    slots: Vec<Slot>,
    text: String,
}

#[derive(Clone, Default)]
struct Slot {
    /// One word or two.
    words: u64,
    /// Empty while the slot is free.
    text: Range<u32>,
}

/// Appends the instruction's text.
#[inline]
pub(super) fn write_text(instruction: &Instruction, out: &mut String) {
    let words = match *instruction.words() {
        [only] => only.into(),
        [low, high] => u64::from(high) << 32 | u64::from(low),
        _ => return instruction.write_text(out),
    };
    RECENT.with_borrow_mut(|recent| {
        let Range { start, end } = recent.span_of(instruction, words);
        // A fixed-length copy compiles to a few moves, while any other calls `memcpy`.
        match recent.text.get(start..start + USUAL_LENGTH) {
            Some(padded) if end - start <= USUAL_LENGTH => {
                let length = out.len() + end - start;
                out.push_str(padded);
                out.truncate(length);
            }
            _ => out.push_str(&recent.text[start..end]),
        }
    });
}

impl Recent {
    #[inline]
    fn span_of(&mut self, instruction: &Instruction, words: u64) -> Range<usize> {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        if self.isa != Some(instruction.isa()) || self.text.len() > MAX_TEXT {
            self.isa = Some(instruction.isa());
            self.text.clear();
            self.slots.clear();
            self.slots.resize(1 << SLOT_BITS, Slot::default());
        }
        let slot = &mut self.slots[(words.wrapping_mul(GOLDEN_RATIO) >> (64 - SLOT_BITS)) as usize];
        if slot.words != words || slot.text.is_empty() {
            let start = self.text.len() as u32;
            instruction.write_text(&mut self.text);
            *slot = Slot { words, text: start..self.text.len() as u32 };
        }
        slot.text.start as usize..slot.text.end as usize
    }
}

#[cfg(test)]
mod tests {
    use wavemend_decoder::WaveSize;

    use super::*;

    #[test]
    fn remembered_text_is_the_printed_text() {
        let mut random = fastrand::Rng::with_seed(1);
        let code: Vec<[u8; 16]> = (0..20_000).map(|_| random.u128(..).to_le_bytes()).collect();
        for size in [WaveSize::Wave32, WaveSize::Wave64] {
            let isa = Isa::new("gfx1030".parse().unwrap(), size);
            let repeating =
                code.chunks(500).flat_map(|run| run.iter().chain(run)).chain(&code[..500]);
            let mut text = String::new();
            for bytes in repeating {
                let Ok(instruction) = isa.decode(bytes) else { continue };
                let start = text.len();
                write_text(&instruction, &mut text);
                assert_eq!(text[start..], instruction.to_string());
            }
            assert!(text.len() > 2 * MAX_TEXT);
        }
    }
}
