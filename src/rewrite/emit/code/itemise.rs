//! Turns one function and the edits to it into items.

use std::collections::BTreeMap;

use wavemend_decoder::Operation;

use super::item::{Content, Item, ItemOrigin, Order, Stretch};
use super::pins::{check_rigid, is_self_contained, pin};
use super::{clauses, delays, preload, runs};
use crate::code_object::CodeObject;
use crate::ir::{Code, Extent, Form, Inst, LITERAL_OFFSET, Program, Reference};
use crate::rewrite::RewriteError;
use crate::rewrite::edits::{Change, Changes, Piece, Place};
use crate::verify::Position;

pub(super) fn function<'a>(
    program: &Program<'_>,
    extent: &'a Extent<'_>,
    changes: &Changes<'_>,
) -> Result<Stretch<'a>, RewriteError> {
    let is_edited = changes.within(extent.start..extent.end).next().is_some();
    if !is_edited && is_self_contained(program.object(), extent) {
        let old = extent.symbol..extent.end;
        return Ok(Stretch {
            items: vec![Item::copy(old.clone())],
            ..Stretch::empty(&extent.name, old)
        });
    }
    edited(program.object(), extent, &program.code_to_lay_out(extent), changes)
}

pub(in crate::rewrite::emit) fn edited<'a>(
    object: &CodeObject<'_>,
    extent: &'a Extent<'_>,
    code: &Code,
    changes: &Changes<'_>,
) -> Result<Stretch<'a>, RewriteError> {
    let mut planner = Planner {
        object,
        extent,
        code,
        changes: changes.within(extent.start..extent.end).collect(),
        references: BTreeMap::new(),
        moved: BTreeMap::new(),
        stretch: Stretch::empty(&extent.name, extent.symbol..extent.end),
    };
    planner.check_changes()?;
    for reference in &code.references {
        planner.add_reference(reference)?;
    }
    let is_edited = !planner.changes.is_empty();
    let items = if is_edited { planner.edited_items() } else { planner.unedited_items() };

    let Planner { mut stretch, changes, .. } = planner;
    stretch.items = items;
    stretch.pin = pin(object, extent, code);
    if is_edited {
        let replaced = changes.iter().filter(|it| it.is_replacing());
        stretch.deleted = replaced.map(|it| it.address).collect();
        if code.operations.has_any(&[Operation::Clause]) {
            clauses::adjust(code, &mut stretch);
        }
        if code.operations.has_any(&[Operation::DelayAlu]) {
            delays::adjust(code, &mut stretch);
        }
        preload::keep_second_entry(extent, code.isa, &mut stretch)?;
        check_rigid(code, &stretch)?;
        runs::coalesce(&mut stretch.items);
        stretch.deleted.sort_unstable();
    }
    Ok(stretch)
}

struct Planner<'p, 'a> {
    object: &'p CodeObject<'p>,
    extent: &'p Extent<'p>,
    code: &'p Code,
    /// Sorted by address.
    changes: Vec<Change<'p>>,
    /// By the address of the instruction that holds it.
    references: BTreeMap<u64, Reference<Place>>,
    /// The instructions that turn up elsewhere, by their old address.
    moved: BTreeMap<u64, &'p Inst>,
    stretch: Stretch<'a>,
}

impl<'p> Planner<'p, '_> {
    fn inst(&self, address: u64) -> Option<&'p Inst> {
        Some(&self.code[self.code.inst_at(address)?])
    }

    fn replacing(&self, address: u64) -> Option<Change<'p>> {
        let position = self.changes.binary_search_by_key(&address, |it| it.address).ok()?;
        Some(self.changes[position]).filter(|change| change.is_replacing())
    }

    fn survives(&self, address: u64) -> bool {
        self.replacing(address).is_none() || self.moved.contains_key(&address)
    }

    fn check_changes(&mut self) -> Result<(), RewriteError> {
        let mut rest = &self.code.insts.raw[..];
        for change in &self.changes {
            let address = change.address;
            let bad = |cause: &str| Err(RewriteError::BadEdit { address, cause: cause.to_owned() });
            let skipped = rest.iter().take_while(|inst| inst.address < address).count();
            rest = &rest[skipped..];
            if rest.first().is_none_or(|inst| inst.address != address) {
                return bad("no instruction starts there");
            }
            for piece in change.pieces() {
                match *piece {
                    Piece::Moved(from) => {
                        let inst = self.inst(from).filter(|_| self.replacing(from).is_some());
                        if inst.is_none_or(|inst| self.moved.insert(from, inst).is_some()) {
                            return bad("an instruction moves once, and only within its function");
                        }
                    }
                    Piece::Branch(branch, _) if branch.branch_offset().is_none() => {
                        return bad("a target is given to an instruction that takes none");
                    }
                    Piece::Instruction(new)
                    | Piece::Branch(new, _)
                    | Piece::Distance { instruction: new, .. }
                        if new.isa().processor() != self.code.isa.processor() =>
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
        let old_code = &self.code.insts.raw;
        let reader = &old_code[old_code.partition_point(|inst| inst.end() < reference.base)];
        let (holder, holders) =
            (reference.holder, [reference.holder].into_iter().chain(reference.other_half));
        if !holders.clone().any(|address| self.survives(address)) {
            return Ok(());
        }
        let is_restated = |address| {
            let mut pieces = self.replacing(address).into_iter().flat_map(Change::replacement);
            pieces.any(|piece| matches!(piece, Piece::Distance { .. }))
        };
        let parts = holders.filter(|&address| !is_restated(address));
        if let Some(gone) = parts.chain([reader.address]).find(|&address| !self.survives(address)) {
            let cause = "the edit removes one part of a PC-relative address and leaves another";
            return Err(self.stretch.refuse(gone, cause));
        }

        if self.object.relocation_at(holder + LITERAL_OFFSET).is_some() {
            self.stretch.relocated.push((holder + LITERAL_OFFSET, reader.address..reader.end()));
        }
        let (base, target) = (Place::After(reader.address), Place::Address(reference.target));
        let pending = Reference::new(holder, reference.form, base, target);
        if reference.form != Form::Relocation
            && self.references.insert(holder, pending).is_some_and(|other| other != pending)
        {
            return Err(self.stretch.refuse(holder, "one constant leads to two addresses"));
        }
        Ok(())
    }

    /// What layout has to fill in for an old instruction.
    #[inline(always)]
    fn reference_of(&self, inst: &Inst) -> Option<Reference<Place>> {
        let Some(target) = inst.branch_target() else {
            return self.references.get(&inst.address).copied();
        };
        let is_inside = (self.stretch.old.start..=self.stretch.old.end).contains(&target);
        let is_carried_along = self.changes.is_empty() && self.stretch.old.contains(&target);
        // A word that looks like a branch to nowhere is data.
        let leads_nowhere = !is_inside && !self.object.is_code(target);
        let is_relocated = || self.object.code_relocation(inst.address).is_some();
        let is_left_alone = is_carried_along || leads_nowhere || is_relocated();
        (!is_left_alone).then_some(Item::branch_to(inst.address, Place::Address(target)))
    }

    /// In a function without edits, only an instruction that refers to something outside it is an
    /// item of its own.
    fn unedited_items(&self) -> Vec<Item> {
        let mut items = Vec::new();
        let mut copied = self.stretch.old.start;
        for inst in &self.code.insts.raw {
            let Some(reference) = self.reference_of(inst) else { continue };
            items.extend((copied < inst.address).then(|| Item::copy(copied..inst.address)));
            items.push(Item::kept(inst).with_reference(Some(reference)));
            copied = inst.end();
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
        self.code.operations.has_any(&[Operation::DelayAlu])
            || self.changes.iter().flat_map(|it| it.pieces()).any(may_be_clause)
    }

    fn edited_items(&self) -> Vec<Item> {
        let needs_every_item = self.extent.has_preload_entry() || self.needs_every_item();
        let mut items = Vec::with_capacity(self.code.insts.raw.len() / 4);
        let mut changes = self.changes.iter().peekable();
        let mut holders = self.references.keys().copied().peekable();
        let mut copied = self.stretch.old.start;
        let mut left_in_clause = 0;
        let mut rest = &self.code.insts.raw[..];
        while let Some(inst) = rest.first() {
            if copied < inst.address {
                items.push(Item::copy(copied..inst.address));
            }
            let mut taken = 0;
            if !needs_every_item && left_in_clause == 0 {
                while holders.next_if(|&holder| holder < inst.address).is_some() {}
                let next_change = changes.peek().map_or(u64::MAX, |change| change.address);
                let next_holder = holders.peek().copied().unwrap_or(u64::MAX);
                taken = runs::push_plain(&mut items, rest, next_change.min(next_holder));
            }
            if taken == 0 {
                let length = inst.instruction.clause_length().unwrap_or(0);
                left_in_clause = length.max(u16::saturating_sub(left_in_clause, 1));
                self.push(&mut items, inst, changes.next_if(|it| it.address == inst.address));
                taken = 1;
            }
            (copied, rest) = (rest[taken - 1].end(), &rest[taken..]);
        }
        let end = self.stretch.old.end;
        items.extend((copied < end).then(|| Item::copy(copied..end)));
        items
    }

    /// Appends the instruction as an item of its own, with what the change puts around it.
    fn push(&self, items: &mut Vec<Item>, inst: &Inst, change: Option<&Change<'_>>) {
        let kept = || Item::kept(inst).with_reference(self.reference_of(inst));
        let Some(change) = change else { return items.push(kept()) };
        for piece in change.before().chain(change.replacement()) {
            items.push(self.item(piece, inst, Position::Before));
        }
        if !change.is_replacing() {
            items.push(kept());
        }
        for piece in change.after() {
            items.push(self.item(piece, inst, Position::After));
        }
    }

    fn item(&self, piece: &Piece, anchor: &Inst, position: Position) -> Item {
        let new = |instruction, origin| Content::New { instruction, position, origin };
        let (content, reference) = match *piece {
            Piece::Label(label) => (Content::Label(label, position), None),
            Piece::Instruction(instruction) => (new(instruction, ItemOrigin::Added), None),
            Piece::Branch(instruction, target) => {
                (new(instruction, ItemOrigin::Added), Some(Item::branch_to(anchor.address, target)))
            }
            Piece::Distance { instruction, part, base, target } => {
                let reference = Reference::new(anchor.address, Form::Distance(part), base, target);
                (new(instruction, ItemOrigin::Added), Some(reference))
            }
            Piece::Moved(from) => {
                let inst = self.moved[&from];
                (new(inst.instruction, ItemOrigin::Moved(from)), self.reference_of(inst))
            }
        };
        let order = match position {
            Position::Before => Order::before(anchor.address),
            Position::After => Order::after(anchor.end()),
        };
        Item::new(order, anchor.address, content).with_reference(reference)
    }
}
