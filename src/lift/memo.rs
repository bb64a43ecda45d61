//! Remembers decoded instructions by their words.
//!
//! Compiled code repeats itself, and copying a step is several times as fast as decoding it.

use std::cell::RefCell;

use wavemend_decoder::{Access, Isa};

use super::Step;

/// More entries would hit a little more often, but no longer fit in a core's own cache.
const SLOT_BITS: u32 = 10;
/// Few instructions have more, and those are not remembered.
const MOST_ACCESSES: usize = 6;

#[derive(Clone, Copy)]
struct Entry {
    step: Step,
    /// The step's own, and then padding.
    accesses: [Access; MOST_ACCESSES],
}

pub(super) struct Memo {
    /// By first word, a guess at whether the second belongs to the instruction. A wrong one misses.
    is_long: Box<[bool]>,
    entries: Box<[Option<Entry>]>,
}

fn slot(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS)) as usize
}

impl Memo {
    /// Lends this thread's memo.
    pub(super) fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local! {
            static MEMO: RefCell<Memo> = RefCell::new(Memo {
                is_long: vec![false; 1 << SLOT_BITS].into(),
                entries: vec![None; 1 << SLOT_BITS].into(),
            });
        }
        MEMO.with_borrow_mut(work)
    }

    /// Appends the instruction that `code` starts with, and returns its size.
    #[inline]
    pub(super) fn decode(
        &mut self,
        isa: Isa,
        code: &[u8],
        address: u64,
        steps: &mut Vec<Step>,
        accesses: &mut Vec<Access>,
    ) -> Option<usize> {
        let words = code.first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
        if let Some(words) = words {
            let key = key(words, self.is_long[slot(key(words, false))]);
            if let Some(entry) = &self.entries[slot(key)]
                && entry.step.address == key
                && entry.step.isa() == isa
                && key == self::key(words, entry.step.instruction.size() > 4)
            {
                steps.push(entry.step);
                steps.last_mut()?.place(address, accesses.len());
                // A copy of fixed length is a few moves, and one of any other a call.
                let end = accesses.len() + entry.step.access_range().len();
                accesses.extend_from_slice(&entry.accesses);
                accesses.truncate(end);
                return Some(entry.step.instruction.size());
            }
        }
        let instruction = isa.decode(code).ok()?;
        let step = Step::new(instruction, &instruction.effects(), address, accesses);
        steps.push(step);
        if let Some(words) = words {
            self.remember(words, step, &accesses[step.access_range()]);
        }
        Some(instruction.size())
    }

    /// An entry's step has its key for an address.
    fn remember(&mut self, words: u64, mut step: Step, accesses: &[Access]) {
        let size = step.instruction.size();
        if size <= 8 && accesses.len() <= MOST_ACCESSES {
            self.is_long[slot(key(words, false))] = size > 4;
            let key = key(words, size > 4);
            let accesses = std::array::from_fn(|at| accesses.get(at).copied().unwrap_or_default());
            step.place(key, 0);
            self.entries[slot(key)] = Some(Entry { step, accesses });
        }
    }
}

fn key(words: u64, is_long: bool) -> u64 {
    words & u64::MAX >> (32 * u32::from(!is_long))
}
