//! Turns one function and the edits to it into items.

use std::collections::BTreeMap;

use wavemend_decoder::Operation;

use super::item::{Content, Distance, Fixup, Item, Order, Origin, Stretch};
use super::pins::{check_rigid, is_self_contained, pin};
use super::{clauses, delays, preload, runs};
use crate::RewriteError;
use crate::code_object::CodeObject;
use crate::edits::{Change, Changes, Part, Piece, Place};
use crate::lift::{Addend, Extent, LITERAL_OFFSET, Outline, Placed, Program, Reference};
use crate::map::Position;

pub(super) fn plan<'a>(
    program: &Program<'_>,
    extent: &'a Extent<'_>,
    changes: &Changes<'_>,
) -> Result<Stretch<'a>, RewriteError> {
    let changes: Vec<_> = changes.within(extent.start..extent.end).collect();
    if changes.is_empty() && is_self_contained(program.object(), extent) {
        let old = extent.symbol..extent.end;
        return Ok(Stretch {
            items: vec![Item::copy(old.clone())],
            ..Stretch::empty(&extent.name, old)
        });
    }
    let outline = program.outline_to_edit(extent);
    let mut planner = Planner {
        object: program.object(),
        extent,
        outline: &outline,
        changes,
        distances: BTreeMap::new(),
        moved: BTreeMap::new(),
        stretch: Stretch::empty(&extent.name, extent.symbol..extent.end),
    };
    planner.check_changes()?;
    for reference in &outline.references {
        planner.add_reference(reference)?;
    }
    let is_edited = !planner.changes.is_empty();
    let items = if is_edited { planner.edited_items() } else { planner.unedited_items() };

    let Planner { mut stretch, changes, .. } = planner;
    stretch.items = items;
    stretch.pin = pin(program.object(), extent, &outline);
    if is_edited {
        let replaced = changes.iter().filter(|it| it.is_replacing());
        stretch.deleted = replaced.map(|it| it.address).collect();
        if outline.operations.has_any(&[Operation::Clause]) {
            clauses::adjust(&outline, &mut stretch);
        }
        if outline.operations.has_any(&[Operation::DelayAlu]) {
            delays::adjust(&outline, &mut stretch);
        }
        preload::keep_second_entry(extent, outline.isa, &mut stretch)?;
        check_rigid(&outline, &stretch)?;
        runs::coalesce(&mut stretch.items);
        stretch.deleted.sort_unstable();
    }
    Ok(stretch)
}

struct Planner<'p, 'a> {
    object: &'p CodeObject<'p>,
    extent: &'p Extent<'p>,
    outline: &'p Outline,
    /// Sorted by address.
    changes: Vec<Change<'p>>,
    /// By the address of the instruction that holds it.
    distances: BTreeMap<u64, Distance>,
    /// The instructions that turn up elsewhere, by their old address.
    moved: BTreeMap<u64, &'p Placed>,
    stretch: Stretch<'a>,
}

impl<'p> Planner<'p, '_> {
    fn placed(&self, address: u64) -> Option<&'p Placed> {
        Some(&self.outline.instructions[self.outline.position_of(address)?])
    }

    fn replacing(&self, address: u64) -> Option<Change<'p>> {
        let position = self.changes.binary_search_by_key(&address, |it| it.address).ok()?;
        Some(self.changes[position]).filter(|change| change.is_replacing())
    }

    fn survives(&self, address: u64) -> bool {
        self.replacing(address).is_none() || self.moved.contains_key(&address)
    }

    fn check_changes(&mut self) -> Result<(), RewriteError> {
        let mut rest = &self.outline.instructions[..];
        for change in &self.changes {
            let address = change.address;
            let bad = |cause: &str| Err(RewriteError::BadEdit { address, cause: cause.to_owned() });
            let skipped = rest.iter().take_while(|placed| placed.address < address).count();
            rest = &rest[skipped..];
            if rest.first().is_none_or(|placed| placed.address != address) {
                return bad("no instruction starts there");
            }
            for piece in change.pieces() {
                match *piece {
                    Piece::Moved(from) => {
                        let placed = self.placed(from).filter(|_| self.replacing(from).is_some());
                        if placed.is_none_or(|placed| self.moved.insert(from, placed).is_some()) {
                            return bad("an instruction moves once, and only within its function");
                        }
                    }
                    Piece::Branch(branch, _) if branch.branch_offset().is_none() => {
                        return bad("a target is given to an instruction that takes none");
                    }
                    Piece::Instruction(new)
                    | Piece::Branch(new, _)
                    | Piece::Distance { instruction: new, .. }
                        if new.isa().processor() != self.outline.isa.processor() =>
                    {
                        return bad("the new code is for another processor");
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn add_reference(&mut self, reference: &Reference) -> Result<(), RewriteError> {
        let old_code = &self.outline.instructions;
        let reader = &old_code[old_code.partition_point(|placed| placed.end() < reference.base)];
        let holders = self.holders(reference, reader);
        if !holders.iter().any(|&(address, _)| self.survives(address)) {
            return Ok(());
        }
        let is_restated = |address| {
            let mut pieces = self.replacing(address).into_iter().flat_map(Change::replacement);
            pieces.any(|piece| matches!(piece, Piece::Distance { .. }))
        };
        let parts = holders.iter().map(|holder| holder.0).filter(|&address| !is_restated(address));
        if let Some(gone) = parts.chain([reader.address]).find(|&address| !self.survives(address)) {
            let cause = "the edit removes one part of a PC-relative address and leaves another";
            return Err(self.stretch.refuse(gone, cause));
        }

        for (address, distance) in holders {
            if self.object.relocation_at(address + LITERAL_OFFSET).is_some() {
                let reader = reader.address..reader.end();
                self.stretch.relocated.push((address + LITERAL_OFFSET, reader));
            }
            let Some(distance) = distance else { continue };
            if self.distances.insert(address, distance).is_some_and(|other| other != distance) {
                return Err(self.stretch.refuse(address, "one constant leads to two addresses"));
            }
        }
        Ok(())
    }

    /// The instructions that hold the addend, and what each holds unless the linker fills it in.
    fn holders(&self, reference: &Reference, reader: &Placed) -> Vec<(u64, Option<Distance>)> {
        let (base, target) = (Place::After(reader.address), Place::Address(reference.target));
        let holding = |part, is_negated: bool| Distance {
            sign: if is_negated { -1 } else { 1 },
            ..Distance::plain(part, base, target)
        };
        match reference.addend {
            Addend::Pair { low, high, subtracted } => vec![
                (low, Some(holding(Part::Low, subtracted))),
                (high, Some(holding(Part::High, subtracted))),
            ],
            Addend::Temporary { constant, negated } => {
                let literal = self
                    .placed(constant)
                    .and_then(|placed| placed.instruction(self.extent).literal());
                let plain = holding(Part::Low, negated);
                let bias =
                    literal.unwrap_or(0) as i64 - plain.value(reference.base, reference.target);
                vec![(constant, Some(Distance { bias: (bias as i32).into(), ..plain }))]
            }
            Addend::Wide { add } => vec![(add, Some(holding(Part::Whole, false)))],
            Addend::MemoryOffset { access } => {
                vec![(access, Some(holding(Part::MemoryOffset, false)))]
            }
            Addend::Relocated { low, high } => {
                [Some(low), high].into_iter().flatten().map(|address| (address, None)).collect()
            }
        }
    }

    #[inline(always)]
    fn fixup_of(&self, placed: &Placed) -> Option<Fixup> {
        let Some(target) = placed.branch_target() else {
            let distances = Some(&self.distances).filter(|it| !it.is_empty())?;
            return distances.get(&placed.address).copied().map(Fixup::Distance);
        };
        let is_inside = (self.stretch.old.start..=self.stretch.old.end).contains(&target);
        let is_carried_along = self.changes.is_empty() && self.stretch.old.contains(&target);
        // A word that looks like a branch to nowhere is data.
        let leads_nowhere = !is_inside && !self.object.is_code(target);
        let is_relocated = || self.object.code_relocation(placed.address).is_some();
        let is_left_alone = is_carried_along || leads_nowhere || is_relocated();
        (!is_left_alone).then_some(Fixup::Branch { target: Place::Address(target), via: None })
    }

    /// In a function without edits, only an instruction that refers to something outside it is an
    /// item of its own.
    fn unedited_items(&self) -> Vec<Item> {
        let mut items = Vec::new();
        let mut copied = self.stretch.old.start;
        for placed in &self.outline.instructions {
            let Some(fixup) = self.fixup_of(placed) else { continue };
            items.extend((copied < placed.address).then(|| Item::copy(copied..placed.address)));
            items.push(Item::kept(self.extent, placed).with_fixup(Some(fixup)));
            copied = placed.end();
        }
        let end = self.stretch.old.end;
        items.extend((copied < end).then(|| Item::copy(copied..end)));
        items
    }

    /// Whether hints may have to be adjusted for any instruction.
    fn needs_every_item(&self) -> bool {
        let may_be_clause = |piece: &Piece| match piece {
            Piece::Instruction(new) => new.operation() == Operation::Clause,
            piece => matches!(piece, Piece::Moved(_)),
        };
        self.outline.operations.has_any(&[Operation::DelayAlu])
            || self.changes.iter().flat_map(|it| it.pieces()).any(may_be_clause)
    }

    fn edited_items(&self) -> Vec<Item> {
        let needs_every_item = self.extent.has_preload_entry() || self.needs_every_item();
        let mut items = Vec::with_capacity(self.outline.instructions.len() / 4);
        let mut changes = self.changes.iter().peekable();
        let mut holders = self.distances.keys().copied().peekable();
        let mut copied = self.stretch.old.start;
        let mut left_in_clause = 0;
        let mut rest = &self.outline.instructions[..];
        while let Some(placed) = rest.first() {
            if copied < placed.address {
                items.push(Item::copy(copied..placed.address));
            }
            let mut taken = 0;
            if !needs_every_item && left_in_clause == 0 {
                while holders.next_if(|&holder| holder < placed.address).is_some() {}
                let next_change = changes.peek().map_or(u64::MAX, |change| change.address);
                let next_holder = holders.peek().copied().unwrap_or(u64::MAX);
                taken = runs::push_plain(&mut items, rest, next_change.min(next_holder));
            }
            if taken == 0 {
                let length = placed.shape.clause_length().unwrap_or(0);
                left_in_clause = length.max(u16::saturating_sub(left_in_clause, 1));
                self.push(&mut items, placed, changes.next_if(|it| it.address == placed.address));
                taken = 1;
            }
            (copied, rest) = (rest[taken - 1].end(), &rest[taken..]);
        }
        let end = self.stretch.old.end;
        items.extend((copied < end).then(|| Item::copy(copied..end)));
        items
    }

    /// Appends the instruction as an item of its own, with what the change puts around it.
    fn push(&self, items: &mut Vec<Item>, placed: &Placed, change: Option<&Change<'_>>) {
        let kept = || Item::kept(self.extent, placed).with_fixup(self.fixup_of(placed));
        let Some(change) = change else { return items.push(kept()) };
        for piece in change.before().chain(change.replacement()) {
            items.push(self.item(piece, placed, Position::Before));
        }
        if !change.is_replacing() {
            items.push(kept());
        }
        for piece in change.after() {
            items.push(self.item(piece, placed, Position::After));
        }
    }

    fn item(&self, piece: &Piece, anchor: &Placed, position: Position) -> Item {
        let new = |instruction, origin| Content::New { instruction, position, origin };
        let (content, fixup) = match *piece {
            Piece::Label(label) => (Content::Label(label, position), None),
            Piece::Instruction(instruction) => (new(instruction, Origin::Added), None),
            Piece::Branch(instruction, target) => {
                (new(instruction, Origin::Added), Some(Fixup::Branch { target, via: None }))
            }
            Piece::Distance { instruction, part, base, target } => {
                let distance = Distance::plain(part, base, target);
                (new(instruction, Origin::Added), Some(Fixup::Distance(distance)))
            }
            Piece::Moved(from) => {
                let placed = self.moved[&from];
                (new(placed.instruction(self.extent), Origin::Moved(from)), self.fixup_of(placed))
            }
        };
        let order = match position {
            Position::Before => Order::before(anchor.address),
            Position::After => Order::after(anchor.end()),
        };
        Item::new(order, anchor.address, content).with_fixup(fixup)
    }
}
