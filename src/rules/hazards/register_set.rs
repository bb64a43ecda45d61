//! A set of registers, as bits.

use wavemend_decoder::Registers;

/// One word more than the registers need, so that any run can be read as two words.
const WORDS: usize = Registers::LIMIT / 64 + 2;

#[derive(Clone, Copy, Default)]
pub(crate) struct RegisterSet([u64; WORDS]);

impl RegisterSet {
    pub(crate) fn insert(&mut self, registers: Registers) {
        let (word, bits) = locate(registers);
        self.0[word] |= bits as u64;
        self.0[word + 1] |= (bits >> 64) as u64;
    }

    pub(crate) fn overlaps(&self, registers: Registers) -> bool {
        let (word, bits) = locate(registers);
        (self.0[word] & bits as u64) | (self.0[word + 1] & (bits >> 64) as u64) != 0
    }
}

/// No operand has more than 64 registers.
fn locate(registers: Registers) -> (usize, u128) {
    let first = usize::from(registers.first()).min(Registers::LIMIT);
    (first / 64, ((1 << registers.count().min(64)) - 1) << (first % 64))
}
