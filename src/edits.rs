//! The one way to change a code object.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use wavemend_decoder::Instruction;

/// Changes to one code object, by the addresses that its instructions have before any is made.
///
/// Code goes before an instruction, in its place, or after it. A branch to the instruction lands on
/// the first of these that exists, or else where a branch to its successor lands. New code takes
/// the source line of the instruction.
#[derive(Clone, Default, Debug)]
pub struct Edits {
    changes: BTreeMap<u64, Change>,
    sizes: BTreeMap<(u64, String), u64>,
    registers: BTreeMap<String, RegisterCounts>,
}

/// What happens at one instruction.
#[derive(Clone, Default, Debug)]
pub(crate) struct Change {
    pub before: Vec<Piece>,
    /// `Some` if the instruction itself goes.
    pub replacement: Option<Vec<Piece>>,
    pub after: Vec<Piece>,
}

impl Change {
    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.before.iter().chain(self.replacement.iter().flatten()).chain(&self.after)
    }
}

/// One element of new code.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Piece {
    /// An instruction, exactly as given.
    Instruction(Instruction),
    /// Names this point in the code. It takes no room.
    Label(Label),
    /// A branch or `s_call`, whose offset is filled in so that it leads to the place.
    Branch(Instruction, Place),
    /// An instruction that holds the distance from `base` to `target`, or half of it.
    Distance {
        /// It must have a literal, unless the part is [`Part::MemoryOffset`].
        instruction: Instruction,
        /// What it holds.
        part: Part,
        /// The point just after the instruction that reads the program counter.
        base: Place,
        /// What the sum is to point to.
        target: Place,
    },
    /// The instruction at this address, which these edits must delete from there. It must stay in
    /// its function. Its branch target, PC-relative reference or relocation goes with it.
    Moved(u64),
}

impl From<Instruction> for Piece {
    fn from(instruction: Instruction) -> Self {
        Self::Instruction(instruction)
    }
}

/// How an instruction holds a 64-bit distance.
#[derive(Clone, Copy, PartialEq, Eq, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Its literal is the low 32 bits.
    Low,
    /// Its literal is the high 32 bits.
    High,
    /// Its literal is all of it.
    Whole,
    /// The offset field of a scalar load or prefetch is all of it.
    MemoryOffset,
}

/// A point in the edited object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
#[non_exhaustive]
pub enum Place {
    /// What was at this address: data, or where a branch to that instruction lands.
    Address(u64),
    /// The end of the instruction at this address, ahead of whatever is inserted after it.
    After(u64),
    /// Where the [`Piece::Label`] stands.
    Label(Label),
}

/// The name of a point in new code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Label(u64);

impl Label {
    /// A label unlike any other, so that edits made apart can be merged.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Numbers of registers, each the highest register used plus one. 0 asks for nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct RegisterCounts {
    /// Vector registers, without the accumulation registers.
    pub vgprs: u16,
    /// Accumulation registers.
    pub agprs: u16,
    /// Numbered scalar registers. Room for VCC and its like is added.
    pub sgprs: u16,
}

impl RegisterCounts {
    /// These numbers of vector, accumulation and scalar registers.
    pub fn new(vgprs: u16, agprs: u16, sgprs: u16) -> Self {
        Self { vgprs, agprs, sgprs }
    }

    /// The larger of each count.
    pub fn max(self, other: Self) -> Self {
        Self::new(
            self.vgprs.max(other.vgprs),
            self.agprs.max(other.agprs),
            self.sgprs.max(other.sgprs),
        )
    }
}

impl Edits {
    /// Adds code before the instruction at `address`, behind any that was added there earlier.
    pub fn insert_before(&mut self, address: u64, code: impl IntoIterator<Item: Into<Piece>>) {
        extend(&mut self.changes.entry(address).or_default().before, code);
    }

    /// Adds code after the instruction at `address`. A branch to its successor skips that code.
    pub fn insert_after(&mut self, address: u64, code: impl IntoIterator<Item: Into<Piece>>) {
        extend(&mut self.changes.entry(address).or_default().after, code);
    }

    /// Puts code in the place of the instruction at `address`, and of any earlier replacement.
    pub fn replace(&mut self, address: u64, code: impl IntoIterator<Item: Into<Piece>>) {
        extend(self.changes.entry(address).or_default().replacement.insert(Vec::new()), code);
    }

    /// Removes the instruction at `address`.
    pub fn delete(&mut self, address: u64) {
        self.changes.entry(address).or_default().replacement = Some(Vec::new());
    }

    /// Makes the function symbol `name` at `address` cover the `size` bytes that follow it now, and
    /// whatever they become.
    pub fn set_size(&mut self, name: &str, address: u64, size: u64) {
        self.sizes.insert((address, name.to_owned()), size);
    }

    /// Gives the kernel at least this many registers, in its descriptor and in the metadata.
    pub fn raise_registers(&mut self, kernel: &str, counts: RegisterCounts) {
        let wanted = self.registers.entry(kernel.to_owned()).or_default();
        *wanted = wanted.max(counts);
    }

    /// Makes the edits of `other` after these.
    pub fn merge(&mut self, mut other: Self) {
        if self.changes.is_empty() {
            std::mem::swap(&mut self.changes, &mut other.changes);
        }
        for (address, change) in other.changes {
            let merged = match self.changes.entry(address) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    entry.insert(change);
                    continue;
                }
            };
            extend(&mut merged.before, change.before);
            extend(&mut merged.after, change.after);
            merged.replacement = change.replacement.or(merged.replacement.take());
        }
        self.sizes.extend(other.sizes);
        for (kernel, counts) in other.registers {
            self.raise_registers(&kernel, counts);
        }
    }

    /// Whether there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.sizes.is_empty() && self.registers.is_empty()
    }

    pub(crate) fn changes_in(&self, addresses: Range<u64>) -> impl Iterator<Item = (u64, &Change)> {
        self.changes.range(addresses).map(|(&address, change)| (address, change))
    }

    /// By the symbol's address and name.
    pub(crate) fn sizes(&self) -> &BTreeMap<(u64, String), u64> {
        &self.sizes
    }

    pub(crate) fn registers(&self) -> &BTreeMap<String, RegisterCounts> {
        &self.registers
    }
}

/// Most lists hold one piece and there may be millions of them, so none is given spare room.
fn extend(pieces: &mut Vec<Piece>, code: impl IntoIterator<Item: Into<Piece>>) {
    let code = code.into_iter();
    pieces.reserve_exact(code.size_hint().0);
    pieces.extend(code.map(Into::into));
}
