//! Remembers what was worked out from an instruction's words alone. Libraries repeat them a lot.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use wavemend_decoder::Instruction;

/// Past this many it starts again, so that it stays in the processor's caches.
const MAX_ENTRIES: usize = 1 << 14;

/// For use in a thread-local variable.
pub(crate) struct Remembered<T>(RefCell<FxHashMap<(Instruction, u8), T>>);

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Clone> Remembered<T> {
    pub(crate) fn get(&self, instruction: Instruction, work_out: impl FnOnce() -> T) -> T {
        let mut entries = self.0.borrow_mut();
        if entries.len() == MAX_ENTRIES {
            entries.clear();
        }
        // Instructions are equal whatever their banks.
        entries.entry((instruction, instruction.vgpr_banks())).or_insert_with(work_out).clone()
    }
}
