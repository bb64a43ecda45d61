//! Remembers what was worked out from an instruction's words alone. Libraries repeat them a lot.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;
use wavemend_decoder::Instruction;

/// Past this many it starts again, which bounds its memory.
const MAX_ENTRIES: usize = 28_000;

/// For use in a thread-local variable.
pub(crate) struct Remembered<T>(RefCell<FxHashMap<Key, T>>);

struct Key(Instruction);

impl PartialEq for Key {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 && self.0.vgpr_banks() == other.0.vgpr_banks()
    }
}

impl Eq for Key {}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.words().iter().for_each(|&word| state.write_u32(word));
    }
}

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T> Remembered<T> {
    /// Shows `read` what `work_out` gives for this instruction.
    #[inline]
    pub(crate) fn read<R>(
        &self,
        instruction: Instruction,
        work_out: impl FnOnce() -> T,
        read: impl FnOnce(&T) -> R,
    ) -> R {
        let mut entries = self.0.borrow_mut();
        if let Some(known) = entries.get(&Key(instruction)) {
            return read(known);
        }
        if entries.len() == MAX_ENTRIES {
            entries.clear();
        }
        read(entries.entry(Key(instruction)).or_insert_with(work_out))
    }
}
