//! What code is made of while it is being laid out.

use std::ops::Range;

use wavemend_decoder::Instruction;

use crate::ir::{Form, Inst, Reference};
use crate::rewrite::RewriteError;
use crate::rewrite::edits::{Label, Place};
use crate::verify::map::{Detour, Position};

/// A function, or data among the code. Padding may only change between two of these.
pub(in crate::rewrite::emit) struct Stretch<'a> {
    pub name: &'a str,
    pub old: Range<u64>,
    /// The addresses that it would have if its section did not move.
    pub new: Range<u64>,
    /// Sorted by [`Item::order`].
    pub items: Vec<Item>,
    /// The old addresses of the instructions that are gone from their place.
    pub deleted: Vec<u64>,
    /// For each relocation that is relative to an `s_getpc`: its place, and that instruction.
    pub relocated: Vec<(u64, Range<u64>)>,
    /// An instruction that may hold a distance which we cannot see, so that nothing may move.
    pub pin: Option<(u64, String)>,
}

impl<'a> Stretch<'a> {
    pub(super) fn empty(name: &'a str, old: Range<u64>) -> Self {
        let (items, deleted, relocated) = Default::default();
        Self { name, new: old.clone(), old, items, deleted, relocated, pin: None }
    }

    pub(in crate::rewrite::emit) fn refuse(
        &self,
        address: u64,
        cause: impl ToString,
    ) -> RewriteError {
        RewriteError::Code { function: self.name.to_owned(), address, cause: cause.to_string() }
    }

    /// The item that holds `old` past its first byte, if any, and then those that start from there.
    fn items_from(&self, old: u64) -> &[Item] {
        let next = self.items.partition_point(|item| item.order < Order::before(old));
        let is_inside =
            self.items[..next].last().is_some_and(|it| it.new_address_of(old).is_some());
        &self.items[next - usize::from(is_inside)..]
    }

    /// Where a branch to `old` lands.
    pub(super) fn landing(&self, old: u64) -> u64 {
        if old == self.old.start {
            return self.new.start;
        }
        let first = self.items_from(old).first();
        first.map_or(self.new.end, |item| item.new_address_of(old).unwrap_or(item.address))
    }

    /// The new address of the very byte that was at `old`.
    pub(super) fn kept(&self, old: u64) -> Option<u64> {
        let mut here = self.items_from(old).iter().take_while(|it| it.order <= Order::before(old));
        here.find_map(|item| item.new_address_of(old)).or_else(|| {
            self.items.iter().find_map(|item| {
                let offset = old.checked_sub(item.moved_from()?)?;
                (offset < item.size()).then(|| item.address + offset)
            })
        })
    }
}

/// Sorts what follows one instruction ahead of what precedes the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Order(u64);

impl Order {
    /// Of the instruction at `address`, and of what is inserted before it.
    pub(super) fn before(address: u64) -> Self {
        Self(2 * address + 1)
    }

    /// Of what is inserted after the instruction that ends at `end`.
    pub(super) fn after(end: u64) -> Self {
        Self(2 * end)
    }
}

pub(in crate::rewrite::emit) struct Item {
    pub(super) order: Order,
    /// The old address of the instruction that it is, or belongs to; the last one, if it is
    /// several.
    pub anchor: u64,
    /// The new address that it would have if its section did not move.
    pub address: u64,
    pub content: Content,
    /// What its instruction is to hold once addresses are known.
    pub reference: Option<Box<Reference<Place>>>,
    /// For a branch whose target is out of reach, the island that it goes through.
    pub(super) via: Option<Label>,
    /// Whether islands may follow it.
    pub(super) site: Option<IslandSite>,
}

pub(in crate::rewrite::emit) enum Content {
    /// These old bytes.
    Copy(Range<u64>),
    /// The instruction that had these old bytes, in its place. Layout may have adjusted it.
    Kept(Instruction, Range<u64>),
    New {
        instruction: Instruction,
        position: Position,
        origin: ItemOrigin,
    },
    Label(Label, Position),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::rewrite::emit) enum ItemOrigin {
    Added,
    Moved(u64),
    Detour(Detour),
}

/// How good a place for islands the point after an item is; the best comes last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum IslandSite {
    /// In straight-line code, which has to jump over them.
    Anywhere,
    /// After a conditional branch. One more branch there can start no hazard.
    AfterBranch,
    /// Execution never falls through to here.
    Dead,
}

impl Item {
    pub(super) fn new(order: Order, anchor: u64, content: Content) -> Self {
        Self { order, anchor, address: 0, content, reference: None, via: None, site: None }
    }

    pub(super) fn copy(old: Range<u64>) -> Self {
        Self::new(Order::before(old.start), old.start, Content::Copy(old))
    }

    pub(super) fn kept(inst: &Inst) -> Self {
        let content = Content::Kept(inst.instruction, inst.address..inst.end());
        Self::new(Order::before(inst.address), inst.address, content)
    }

    /// An item that comes straight after this one, and belongs to the same instruction.
    pub(super) fn follower(&self, content: impl FnOnce(Position) -> Content) -> Self {
        let (order, position) = match &self.content {
            Content::Copy(old) | Content::Kept(_, old) => (Order::after(old.end), Position::After),
            Content::New { position, .. } | Content::Label(_, position) => (self.order, *position),
        };
        Self::new(order, self.anchor, content(position))
    }

    pub(super) fn following_instruction(
        &self,
        instruction: Instruction,
        origin: ItemOrigin,
    ) -> Self {
        self.follower(|position| Content::New { instruction, position, origin })
    }

    pub(super) fn with_reference(self, reference: Option<Reference<Place>>) -> Self {
        Self { reference: reference.map(Box::new), ..self }
    }

    /// A branch offset is relative to the end of the branch, so the reference's base is unused.
    pub(super) fn branch_to(anchor: u64, target: Place) -> Reference<Place> {
        Reference::new(anchor, Form::Branch, Place::After(anchor), target)
    }

    /// Where it leads, if it is a branch whose offset layout fills in.
    pub(super) fn branch_target(&self) -> Option<Place> {
        self.reference.as_ref().filter(|it| it.form == Form::Branch).map(|it| it.target)
    }

    pub(in crate::rewrite::emit) fn instruction(&self) -> Option<Instruction> {
        match self.content {
            Content::Kept(instruction, _) | Content::New { instruction, .. } => Some(instruction),
            Content::Copy(_) | Content::Label(..) => None,
        }
    }

    pub(super) fn set_instruction(&mut self, new: Instruction) {
        if let Content::Kept(old, _) | Content::New { instruction: old, .. } = &mut self.content {
            *old = new;
        }
    }

    /// The old bytes that it stands for, if it is still in their place.
    pub(in crate::rewrite::emit) fn old(&self) -> Option<&Range<u64>> {
        match &self.content {
            Content::Copy(old) | Content::Kept(_, old) => Some(old),
            Content::New { .. } | Content::Label(..) => None,
        }
    }

    pub(super) fn origin(&self) -> Option<ItemOrigin> {
        match self.content {
            Content::New { origin, .. } => Some(origin),
            _ => None,
        }
    }

    pub(in crate::rewrite::emit) fn moved_from(&self) -> Option<u64> {
        match self.origin()? {
            ItemOrigin::Moved(old) => Some(old),
            ItemOrigin::Added | ItemOrigin::Detour(_) => None,
        }
    }

    pub(super) fn new_address_of(&self, old: u64) -> Option<u64> {
        self.old().filter(|range| range.contains(&old)).map(|it| self.address + (old - it.start))
    }

    pub(in crate::rewrite::emit) fn size(&self) -> u64 {
        match &self.content {
            Content::Copy(old) => old.end - old.start,
            _ => self.instruction().map_or(0, |instruction| instruction.size() as u64),
        }
    }

    pub(super) fn end(&self) -> u64 {
        self.address + self.size()
    }
}
