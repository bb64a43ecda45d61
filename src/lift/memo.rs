//! Remembers decoded instructions by their words.
//!
//! Compiled code repeats itself, and copying an instruction is several times as fast as decoding
//! it.

use std::cell::RefCell;

use wavemend_decoder::{Access, Class, Isa};

use crate::ir::Inst;

/// With more entries than this, cache misses cost more than the extra hits save.
const MAX_ENTRIES: usize = 1 << 14;
const SLOTS: usize = 1 << 16;
const SIZE_GUESSES: usize = 1 << 11;
/// Few instructions have more of either, and those are not remembered.
const MAX_ACCESSES: usize = 6;
const MAX_BYTES: u8 = 12;

/// So many instructions are looked up together, so that their cache misses overlap.
const BATCH: usize = 24;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Decoded {
    key: Key,
    /// The instruction's own, and then padding.
    accesses: [Access; MAX_ACCESSES],
    inst: Inst,
}

/// An instruction's first two words; and its third, its size and the memo's generation.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key(u64, u64);

pub(super) struct Memo {
    isa: Option<Isa>,
    /// Counts the changes of `isa`, each of which invalidates all keys.
    generation: u16,
    /// By [`size_slot`], a guess at an instruction's size. A wrong one costs a decoding.
    sizes: [u8; SIZE_GUESSES],
    /// By [`Key::slot`], where in `entries` that key may be.
    slots: Box<[u16; SLOTS]>,
    /// A ring, in the order of the code. Code that repeats reads it in that order too, which the
    /// processor can fetch ahead of.
    entries: Vec<Decoded>,
    next: usize,
}

/// What mostly decides a size: the format, and whether a source field asks for another word.
fn size_slot(window: u128) -> usize {
    let [first, second, ..] = window.to_le_bytes();
    (window as u32 >> 23) as usize
        | usize::from(first >= 0xf9) << 9
        | usize::from(second == 0xff) << 10
}

impl Key {
    fn slot(self) -> usize {
        ((self.0 ^ self.1 << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize
    }
}

impl Memo {
    fn new() -> Self {
        let (sizes, slots) = ([4; SIZE_GUESSES], Box::new([0; SLOTS]));
        Self { isa: None, generation: 0, sizes, slots, entries: Vec::new(), next: 0 }
    }

    /// Lends this thread's memo, to decode for `isa`.
    pub(super) fn with<T>(isa: Isa, work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local! {
            static MEMO: RefCell<Memo> = RefCell::new(Memo::new());
        }
        MEMO.with_borrow_mut(|memo| {
            if memo.isa.replace(isa) != Some(isa) {
                memo.generation = memo.generation.wrapping_add(1);
                if memo.generation == 0 {
                    memo.entries.clear();
                    memo.next = 0;
                }
            }
            work(memo)
        })
    }

    /// Brings the entries for the start of `code` into the cache. Returns how many bytes that covers.
    #[inline]
    pub(super) fn prefetch(&self, code: &[u8]) -> usize {
        let (mut positions, mut covered) = ([0; BATCH], 0);
        for position in &mut positions {
            let Some(&window) = code[covered..].first_chunk() else { return code.len() };
            let window = u128::from_le_bytes(window);
            let size = self.sizes[size_slot(window)];
            *position = self.slots[self.key(window, size).slot()];
            covered += usize::from(size);
        }
        // Safe Rust has no prefetch instruction, so this reads a byte from each line.
        let entries = positions.iter().filter_map(|&it| self.entries.get(usize::from(it)));
        let bytes = entries.map(|it| it.key.0 as u8 ^ it.inst.class.bits() as u8 ^ it.inst.passes);
        std::hint::black_box(bytes.fold(0, |all, byte| all ^ byte));
        covered
    }

    /// Appends the instruction that `code` starts with, and returns its size.
    #[inline]
    pub(super) fn decode(
        &mut self,
        code: &[u8],
        address: u64,
        insts: &mut Vec<Inst>,
        accesses: &mut Vec<Access>,
    ) -> Option<u8> {
        let window = code.first_chunk().map(|bytes| u128::from_le_bytes(*bytes));
        if let Some(window) = window {
            // The next instruction is found from the guess, and so need not wait for the entry.
            let size = self.sizes[size_slot(window)];
            if self.recall(self.key(window, size), address, insts, accesses) {
                return Some(size);
            }
        }
        self.decode_anew(code, window, address, insts, accesses)
    }

    #[inline(never)]
    fn decode_anew(
        &mut self,
        code: &[u8],
        window: Option<u128>,
        address: u64,
        insts: &mut Vec<Inst>,
        accesses: &mut Vec<Access>,
    ) -> Option<u8> {
        let instruction = self.isa?.decode(code).ok()?;
        let size = instruction.size() as u8;
        let window = window.filter(|_| size <= MAX_BYTES);
        if let Some(window) = window
            && std::mem::replace(&mut self.sizes[size_slot(window)], size) != size
            && self.recall(self.key(window, size), address, insts, accesses)
        {
            return Some(size);
        }
        insts.push(Inst::new(instruction, &instruction.effects(), address, accesses));
        let inst = insts.last()?;
        let own = &accesses[inst.access_range()];
        if let Some(window) =
            window.filter(|_| own.len() <= MAX_ACCESSES && !inst.is(Class::PREFIX))
        {
            self.remember(self.key(window, size), inst, own);
        }
        Some(size)
    }

    /// Appends the instruction with this key, if it is remembered.
    #[inline(always)]
    fn recall(
        &self,
        key: Key,
        address: u64,
        insts: &mut Vec<Inst>,
        accesses: &mut Vec<Access>,
    ) -> bool {
        let entry = self.entries.get(usize::from(self.slots[key.slot()]));
        let Some(entry) = entry.filter(|entry| entry.key == key) else { return false };
        let index = insts.len();
        // `push` would copy it twice.
        insts.extend_from_slice(std::slice::from_ref(&entry.inst));
        insts[index].place(address, accesses.len());
        // A fixed-length copy compiles to a few moves, while any other calls `memcpy`.
        let end = accesses.len() + entry.inst.access_range().len();
        accesses.extend_from_slice(&entry.accesses);
        accesses.truncate(end);
        true
    }

    #[inline]
    fn remember(&mut self, key: Key, inst: &Inst, accesses: &[Access]) {
        let accesses = std::array::from_fn(|at| accesses.get(at).copied().unwrap_or_default());
        let entry = Decoded { key, inst: *inst, accesses };
        match self.entries.get_mut(self.next) {
            Some(oldest) => *oldest = entry,
            None => self.entries.push(entry),
        }
        self.slots[key.slot()] = self.next as u16;
        self.next = (self.next + 1) % MAX_ENTRIES;
    }

    fn key(&self, window: u128, size: u8) -> Key {
        let low_mask = u64::MAX >> (32 * u32::from(size == 4));
        let third = u64::from((window >> 64) as u32) * u64::from(size == MAX_BYTES);
        Key(
            window as u64 & low_mask,
            third | u64::from(size) << 32 | u64::from(self.generation) << 48,
        )
    }
}

#[cfg(test)]
mod tests {
    use wavemend_decoder::WaveSize;

    use super::*;

    /// Checks each instruction against the decoder alone, and returns how many there were.
    fn decode_all(isa: Isa, mut code: &[u8]) -> usize {
        let (mut insts, mut accesses) = (Vec::new(), Vec::new());
        while !code.is_empty() {
            let size = Memo::with(isa, |memo| memo.decode(code, 0, &mut insts, &mut accesses));
            let expected = isa.decode(code).ok();
            assert_eq!(size.map(usize::from), expected.map(|it| it.size()));
            if let Some((inst, expected)) = insts.last().zip(expected) {
                assert_eq!(inst.instruction, expected);
                assert_eq!(accesses[inst.access_range()], *expected.effects().accesses());
            }
            code = &code[size.map_or(4, usize::from)..];
        }
        insts.len()
    }

    #[test]
    fn a_remembered_inst_is_the_decoded_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let words: Vec<u32> = (0..200).map(|_| random.u32(..)).chain([0; 40]).collect();
        let code = (0..40_000).flat_map(|_| words[random.usize(..words.len())].to_le_bytes());
        let code: Vec<u8> = code.collect();
        for processor in ["gfx900", "gfx1030", "gfx1250"] {
            for size in [WaveSize::Wave32, WaveSize::Wave64] {
                assert!(decode_all(Isa::new(processor.parse().unwrap(), size), &code) > 10_000);
            }
        }
    }

    #[test]
    fn a_prefix_that_stood_alone_still_joins_its_instruction() {
        let isa = Isa::new("gfx950".parse().unwrap(), WaveSize::Wave64);
        let text = "v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:11], v[12:19], 0, v20, v21 op_sel_hi:[0,0,0]";
        let (mut whole, mut nop) = (Vec::new(), Vec::new());
        isa.assemble(text).unwrap().encode(&mut whole);
        isa.nop(1).encode(&mut nop);
        assert_eq!(decode_all(isa, &[&whole[..8], &nop, &whole, &nop].concat()), 4);
    }
}
