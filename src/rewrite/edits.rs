//! The one way to change a code object.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use wavemend_decoder::{Class, Instruction};

use crate::code_object::RegisterCounts;
use crate::code_object::descriptor_edit::FieldValues;
use crate::code_object::descriptor_fields::field_name;
use crate::ir::{Part, RegSet};

/// Changes to one code object, by the addresses that its instructions have before any is made.
///
/// Code goes before an instruction, in its place, or after it. A branch to the instruction lands on
/// the first of these that exists, or else where a branch to its successor lands. New code takes
/// the source line of the instruction.
#[derive(Clone, Default, Debug)]
pub struct Edits {
    /// In the order in which they were made. There may be millions, so none has an allocation.
    log: Vec<(u64, Edit)>,
    sizes: BTreeMap<(u64, String), u64>,
    registers: BTreeMap<String, RegisterCounts>,
    fields: BTreeMap<String, FieldValues>,
    clobbers: BTreeMap<u64, RegSet>,
}

#[derive(Clone, Copy, Debug)]
enum Edit {
    Before(Piece),
    /// The instruction goes, and so does what has replaced it so far.
    Delete,
    Instead(Piece),
    After(Piece),
}

/// The edits to instructions, by address.
pub(crate) struct Changes<'a>(Cow<'a, [(u64, Edit)]>);

impl Changes<'_> {
    pub(crate) fn within(&self, addresses: Range<u64>) -> impl Iterator<Item = Change<'_>> {
        let edits = &self.0[self.0.partition_point(|edit| edit.0 < addresses.start)..];
        let edits = &edits[..edits.partition_point(|edit| edit.0 < addresses.end)];
        edits.chunk_by(|a, b| a.0 == b.0).map(|edits| Change { address: edits[0].0, edits })
    }
}

/// What happens at one instruction.
#[derive(Clone, Copy)]
pub(crate) struct Change<'a> {
    pub address: u64,
    edits: &'a [(u64, Edit)],
}

impl<'a> Change<'a> {
    /// Whether the instruction itself goes.
    pub(crate) fn is_replacing(self) -> bool {
        self.edits.iter().any(|edit| matches!(edit.1, Edit::Delete))
    }

    pub(crate) fn before(self) -> impl Iterator<Item = &'a Piece> {
        self.edits.iter().filter_map(|edit| match &edit.1 {
            Edit::Before(piece) => Some(piece),
            _ => None,
        })
    }

    pub(crate) fn replacement(self) -> impl Iterator<Item = &'a Piece> {
        let deletion = self.edits.iter().rposition(|edit| matches!(edit.1, Edit::Delete));
        self.edits[deletion.unwrap_or(self.edits.len())..].iter().filter_map(|edit| match &edit.1 {
            Edit::Instead(piece) => Some(piece),
            _ => None,
        })
    }

    pub(crate) fn after(self) -> impl Iterator<Item = &'a Piece> {
        self.edits.iter().filter_map(|edit| match &edit.1 {
            Edit::After(piece) => Some(piece),
            _ => None,
        })
    }

    /// Such a change uses no register, and leaves the control flow as it is.
    pub(crate) fn only_adds_waits_or_nops(self) -> bool {
        let is_idle =
            |piece: &Piece| matches!(piece, Piece::Instruction(new) if is_wait_or_nop(*new));
        !self.is_replacing() && self.pieces().all(is_idle)
    }

    pub(crate) fn pieces(self) -> impl Iterator<Item = &'a Piece> {
        self.before().chain(self.replacement()).chain(self.after())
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

impl Edits {
    /// Adds code before the instruction at `address`, behind any that was added there earlier.
    pub fn insert_before(&mut self, address: u64, code: impl IntoIterator<Item: Into<Piece>>) {
        self.add(address, Edit::Before, code);
    }

    /// Adds code after the instruction at `address`. A branch to its successor skips that code.
    pub fn insert_after(&mut self, address: u64, code: impl IntoIterator<Item: Into<Piece>>) {
        self.add(address, Edit::After, code);
    }

    /// Puts code in the place of the instruction at `address`, and of any earlier replacement.
    pub fn replace(&mut self, address: u64, code: impl IntoIterator<Item: Into<Piece>>) {
        self.delete(address);
        self.add(address, Edit::Instead, code);
    }

    /// Removes the instruction at `address`.
    pub fn delete(&mut self, address: u64) {
        self.log.push((address, Edit::Delete));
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

    /// Sets a field of the kernel's descriptor, and the key of the metadata that repeats it. `field`
    /// is an `.amdhsa_` directive, with or without that prefix, or `max_flat_workgroup_size`.
    pub fn set_kernel_field(&mut self, kernel: &str, field: &str, value: u32) {
        let fields = self.fields.entry(kernel.to_owned()).or_default();
        fields.insert(field_name(field).to_owned(), value);
    }

    /// Says that the edits at `address` mean to change these registers, though they are live.
    pub fn allow_clobber(&mut self, address: u64, registers: impl Into<RegSet>) {
        *self.clobbers.entry(address).or_default() |= registers.into();
    }

    /// Makes the edits of `other` after these.
    pub fn merge(&mut self, mut other: Self) {
        if self.log.is_empty() {
            std::mem::swap(&mut self.log, &mut other.log);
        }
        self.log.extend(other.log);
        self.sizes.extend(other.sizes);
        for (kernel, fields) in other.fields {
            self.fields.entry(kernel).or_default().extend(fields);
        }
        other.clobbers.into_iter().for_each(|(address, it)| self.allow_clobber(address, it));
        for (kernel, counts) in other.registers {
            self.raise_registers(&kernel, counts);
        }
    }

    /// Whether there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.log.is_empty()
            && self.sizes.is_empty()
            && self.registers.is_empty()
            && self.fields.is_empty()
    }

    /// How many pieces they insert before instructions.
    pub(crate) fn insertion_count(&self) -> u64 {
        self.log.iter().filter(|edit| matches!(edit.1, Edit::Before(_))).count() as u64
    }

    fn add(
        &mut self,
        at: u64,
        edit: fn(Piece) -> Edit,
        code: impl IntoIterator<Item: Into<Piece>>,
    ) {
        self.log.extend(code.into_iter().map(|piece| (at, edit(piece.into()))));
    }

    pub(crate) fn changes(&self) -> Changes<'_> {
        let mut edits = Cow::Borrowed(&self.log[..]);
        if !edits.is_sorted_by_key(|edit| edit.0) {
            edits.to_mut().sort_by_key(|edit| edit.0);
        }
        Changes(edits)
    }

    /// By the symbol's address and name.
    pub(crate) fn sizes(&self) -> &BTreeMap<(u64, String), u64> {
        &self.sizes
    }

    /// By kernel.
    pub(crate) fn fields(&self) -> &BTreeMap<String, FieldValues> {
        &self.fields
    }

    /// What the edits at these addresses may clobber.
    pub(crate) fn clobbers(&self, addresses: Range<u64>) -> RegSet {
        self.clobbers.range(addresses).fold(RegSet::EMPTY, |all, it| all | *it.1)
    }

    /// Puts the code that was added around each key's instruction ahead of all that is at its value.
    pub(crate) fn move_insertions(&mut self, moves: &BTreeMap<u64, u64>) {
        let (changes, mut log) = (self.changes(), Vec::new());
        for (&from, &to) in moves {
            let pieces =
                changes.within(from..from + 1).flat_map(|it| it.before().chain(it.after()));
            log.extend(pieces.map(|&piece| (to, Edit::Before(piece))));
        }
        let stays = |(address, edit): &&(u64, Edit)| {
            !moves.contains_key(address) || matches!(edit, Edit::Delete | Edit::Instead(_))
        };
        log.extend(self.log.iter().filter(stays));
        self.log = log;
        moves.iter().for_each(|(&from, &to)| self.allow_clobber(to, self.clobbers(from..from + 1)));
    }

    pub(crate) fn registers(&self) -> &BTreeMap<String, RegisterCounts> {
        &self.registers
    }
}

pub(super) fn is_wait_or_nop(instruction: Instruction) -> bool {
    instruction.class().intersects(Class::WAIT | Class::DEPCTR | Class::NOP)
        && instruction.effects().accesses().is_empty()
}
