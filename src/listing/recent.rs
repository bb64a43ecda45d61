//! Remembers the text of recent instructions. Compiled code repeats itself so much that copying
//! beats printing.

use std::cell::RefCell;
use std::ops::Range;

use wavemend_decoder::Isa;

/// Both are small enough to stay in the processor's cache.
const SLOT_BITS: u32 = 12;
const MOST_TEXT: usize = 96 << 10;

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

/// Appends the text of the instruction that has exactly these bytes.
#[inline]
pub(super) fn write_text(isa: Isa, bytes: &[u8], out: &mut String) {
    let words = match *bytes.as_chunks().0 {
        [only] => u32::from_le_bytes(only).into(),
        [low, high] => {
            u64::from(u32::from_le_bytes(high)) << 32 | u64::from(u32::from_le_bytes(low))
        }
        _ => return print(isa, bytes, out),
    };
    RECENT.with_borrow_mut(|recent| out.push_str(recent.text_of(isa, bytes, words)));
}

fn print(isa: Isa, bytes: &[u8], out: &mut String) {
    isa.decode(bytes).iter().for_each(|instruction| instruction.write_text(out));
}

impl Recent {
    fn text_of(&mut self, isa: Isa, bytes: &[u8], words: u64) -> &str {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        if self.isa != Some(isa) || self.text.len() > MOST_TEXT {
            self.isa = Some(isa);
            self.text.clear();
            self.slots.clear();
            self.slots.resize(1 << SLOT_BITS, Slot::default());
        }
        let slot = &mut self.slots[(words.wrapping_mul(GOLDEN_RATIO) >> (64 - SLOT_BITS)) as usize];
        if slot.words != words || slot.text.is_empty() {
            let start = self.text.len() as u32;
            print(isa, bytes, &mut self.text);
            *slot = Slot { words, text: start..self.text.len() as u32 };
        }
        &self.text[slot.text.start as usize..slot.text.end as usize]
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
                write_text(isa, &bytes[..instruction.size()], &mut text);
                assert_eq!(text[start..], instruction.to_string());
            }
            assert!(text.len() > 2 * MOST_TEXT);
        }
    }
}
