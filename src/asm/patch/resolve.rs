//! Turns merged lines into edits, finding what each of its distances runs from and to.
//!
//! An old instruction stays as it is while its operand still means the same, and the layout keeps
//! it right. If the user moved its label or rewrote its `s_getpc`, it is written anew.

use std::collections::HashMap;

use wavemend_decoder::{Instruction, Operand, Operation, Role};

use super::merged::{Content, FUNCTION_SCOPE, Labels, MergedLine, MergedLines, Side, Slot};
use super::statement::{Name, Statement};
use super::symbols::Symbols;
use crate::asm::listing::ListingRow;
use crate::ir::{Form, Part, Reference};
use crate::rewrite::{Edits, Label, Piece, Place};
use crate::text::FormatError;

/// `line` is blamed for what is missing from the merged lines.
pub(super) fn edits(
    merged: &MergedLines<'_>,
    symbols: &Symbols<'_>,
    line: usize,
) -> Result<Edits, FormatError> {
    let mut survivors = vec![None; merged.rows.len()];
    for (index, entry) in merged.entries.iter().enumerate() {
        entry.origin().into_iter().for_each(|row| survivors[row] = Some(index));
    }
    let mut resolver = Resolver {
        merged,
        symbols,
        labels: merged.labels()?,
        survivors,
        points: HashMap::new(),
        low_target: None,
    };
    resolver.check_what_must_stay(line)?;
    let mut pieces = Vec::new();
    let stays = |it: &MergedLine| {
        matches!(it.content, Content::Kept) && !merged.rows[it.slot.row].has_reference
    };
    for index in (0..merged.entries.len()).filter(|&index| !stays(&merged.entries[index])) {
        pieces.extend(resolver.piece(index)?.map(|piece| (index, piece)));
    }
    resolver.gather(pieces)
}

struct Resolver<'d, 'o> {
    merged: &'d MergedLines<'d>,
    symbols: &'d Symbols<'o>,
    labels: Labels<'d>,
    /// For each old row, the entry that it became.
    survivors: Vec<Option<usize>>,
    /// Names for the points just after some entries.
    points: HashMap<usize, Label>,
    /// What the latest low half of a distance leads to.
    low_target: Option<Place>,
}

impl Resolver<'_, '_> {
    fn check_what_must_stay(&self, line: usize) -> Result<(), FormatError> {
        let merged = self.merged;
        if merged.entries.iter().all(MergedLine::is_label) {
            return Err(FormatError::on_line(line, "the function would have no instruction left"));
        }
        for label in &merged.listing.labels {
            let Some(reason) = label.pinned_by else { continue };
            let index = self.labels.find(FUNCTION_SCOPE, &label.name());
            if !index.is_some_and(|index| merged.is_in_place(index, label.address)) {
                let line = index.map_or(line, |index| merged.entries[index].line);
                let message =
                    format!("the label {} must stay where it was, for {reason}", label.name());
                return Err(FormatError::on_line(line, message));
            }
        }
        let is_kept = |index: usize| matches!(merged.entries[index].content, Content::Kept);
        for (row, survivor) in merged.rows.iter().zip(&self.survivors) {
            if let ListingRow { address, inst: None, .. } = row
                && !survivor.is_some_and(is_kept)
            {
                let message =
                    format!("the data at {address:#x} cannot be changed, moved or deleted");
                return Err(FormatError::on_line(line, message));
            }
        }
        Ok(())
    }

    /// `None` for a label, and for an instruction that stays as it is.
    fn piece(&mut self, index: usize) -> Result<Option<Piece>, FormatError> {
        let entry = &self.merged.entries[index];
        let piece = match (&entry.content, entry.origin()) {
            (Content::New(statement), _) => self.new_piece(index, statement).map(Some),
            (_, Some(row)) => self.old_piece(index, row),
            _ => Ok(None),
        };
        piece.map_err(|cause| entry.error(cause))
    }

    fn new_piece(&mut self, index: usize, statement: &Statement) -> Result<Piece, String> {
        let instruction = statement.instruction;
        match &statement.operand {
            Some((form, name)) => {
                let target = self.place_of(self.merged.entries[index].scope, name)?;
                self.with_reference(index, instruction, *form, target)
            }
            None if instruction.branch_offset().is_some() => {
                let target = self.numbered_target(index, instruction);
                let advice =
                    "a number cannot say where this branch leads once code moves; write a label";
                Ok(Piece::Branch(instruction, target.ok_or(advice)?))
            }
            None if self.adds_number_to_pc(index, instruction) => {
                Err("a number added to the program counter goes stale once code moves; \
                 write rel_lo(symbol), rel_hi(symbol) or rel(symbol)"
                    .to_owned())
            }
            None => Ok(Piece::Instruction(instruction)),
        }
    }

    fn old_piece(&mut self, index: usize, row: usize) -> Result<Option<Piece>, String> {
        let (merged, listing) = (self.merged, self.merged.listing);
        let address = merged.address(row);
        let Some(reference) =
            listing.reference(&merged.rows[row]).filter(|&reference| !self.is_intact(reference))
        else {
            let is_moved = matches!(merged.entries[index].content, Content::Moved(_));
            return Ok(is_moved.then_some(Piece::Moved(address)));
        };
        if self.has_lost_high_half(index, reference) {
            return Err("the edit removes one part of a PC-relative address and leaves another; \
                 rel_lo() needs a rel_hi() after it"
                .to_owned());
        }
        let target = match listing.local_target(reference) {
            Some(label) => {
                self.place_of(FUNCTION_SCOPE, &Name { symbol: label.name(), offset: 0 })?
            }
            None => Place::Address(reference.target),
        };
        let instruction = match reference.form {
            // Its old constant may be an inline one, with no room for a distance.
            Form::Branch | Form::Distance(_) => {
                let mut text = String::new();
                listing.write_symbolic(&merged.rows[row], &mut text);
                Statement::assemble(listing.isa, &text)?.instruction
            }
            Form::Derived { .. } | Form::Relocation => {
                return Err(format!(
                    "the address formed at {address:#x} can be moved or deleted whole, but not changed"
                ));
            }
        };
        self.with_reference(index, instruction, reference.form, target).map(Some)
    }

    /// Whether entry `index` holds the low half of a distance whose high half is gone, and no new
    /// line takes its place.
    fn has_lost_high_half(&self, index: usize, reference: Reference) -> bool {
        let is_new_high_half = |entry: &MergedLine| match &entry.content {
            Content::New(new) => matches!(new.operand, Some((Form::Distance(Part::High), _))),
            _ => false,
        };
        reference.form == Form::Distance(Part::Low)
            && reference.other_half.is_some_and(|high| self.survivor_at(high).is_none())
            && !self.merged.entries[index..].iter().any(is_new_high_half)
    }

    /// Whether an old operand still runs between the same two points.
    fn is_intact(&self, reference: Reference) -> bool {
        let (merged, listing) = (self.merged, self.merged.listing);
        let has_target = !merged.may_move_labels
            || listing.local_target(reference).is_none_or(|label| {
                let found = self.labels.find(FUNCTION_SCOPE, &label.name());
                found.is_some_and(|found| merged.is_in_place(found, reference.target))
            });
        if reference.form == Form::Branch || !has_target {
            return has_target;
        }
        let base = self.survivor_at(reference.base - 1);
        let keeps_base = |holder: usize| {
            let instruction = merged.instruction(&merged.entries[holder]);
            let nearest = instruction.and_then(|instruction| self.base_of(holder, instruction));
            // In hand-written code the right s_getpc need not be the nearest one above.
            let is_kept = |index: usize| matches!(merged.entries[index].content, Content::Kept);
            let is_undisturbed = [Some(holder), base, nearest].into_iter().flatten().all(is_kept);
            let needs_none = nearest.is_none() && !matches!(reference.form, Form::Distance(_));
            nearest == base || is_undisturbed || needs_none
        };
        // If one half of a distance must be rewritten, so must the other.
        let mut halves = listing
            .references
            .iter()
            .filter(|it| (it.base, it.target) == (reference.base, reference.target));
        base.is_some() && halves.all(|half| self.survivor_at(half.holder).is_some_and(keeps_base))
    }

    /// What became of the old instruction that holds `address`.
    fn survivor_at(&self, address: u64) -> Option<usize> {
        let after = self.merged.rows.partition_point(|row| row.address <= address);
        self.survivors[after.checked_sub(1)?]
    }

    fn with_reference(
        &mut self,
        index: usize,
        instruction: Instruction,
        form: Form,
        target: Place,
    ) -> Result<Piece, String> {
        let Form::Distance(part) = form else { return Ok(Piece::Branch(instruction, target)) };
        let base = self.base_of(index, instruction);
        let base = base.ok_or("no s_getpc above this line writes the register that it adds to")?;
        match part {
            Part::Low => self.low_target = Some(target),
            Part::High if self.low_target.take() != Some(target) => {
                return Err("rel_hi() must follow a rel_lo() of the same name".to_owned());
            }
            _ => {}
        }
        Ok(Piece::Distance { instruction, part, base: self.point_after(base), target })
    }

    /// The entry that reads the program counter for the instruction at `index`.
    fn base_of(&self, index: usize, instruction: Instruction) -> Option<usize> {
        if is_relative_to_itself(instruction) {
            return Some(index);
        }
        let entries = &self.merged.entries[..index];
        entries.iter().rposition(|it| {
            self.merged.instruction(it).is_some_and(|it| gives_pc_to(it, instruction))
        })
    }

    fn point_after(&mut self, index: usize) -> Place {
        let entry = &self.merged.entries[index];
        match entry.content {
            Content::Kept
                if self
                    .merged
                    .old_instruction(entry.slot.row)
                    .is_some_and(|it| !is_relative_to_itself(it)) =>
            {
                Place::After(self.merged.address(entry.slot.row))
            }
            _ => Place::Label(*self.points.entry(index).or_insert_with(Label::unique)),
        }
    }

    fn place_of(&mut self, scope: usize, name: &Name) -> Result<Place, String> {
        match self.labels.find(scope, &name.symbol) {
            Some(index) if name.offset == 0 => Ok(self.point_after(index)),
            Some(_) => Err(format!(
                "an offset from {} goes stale once code moves; write another label",
                name.symbol
            )),
            None => Ok(Place::Address(
                self.symbols.address(&name.symbol)?.wrapping_add_signed(name.offset),
            )),
        }
    }

    /// A numeric branch offset is accepted if the target lies within the new code around the
    /// branch, or if the branch that it replaces had the same offset.
    fn numbered_target(&mut self, index: usize, branch: Instruction) -> Option<Place> {
        let merged = self.merged;
        let (entry, offset) = (&merged.entries[index], branch.branch_offset()?);
        let is_beside = |it: &&MergedLine| it.slot == entry.slot && it.scope == entry.scope;
        let first = index - merged.entries[..index].iter().rev().take_while(is_beside).count();
        let sizes = merged.entries[first..].iter().take_while(is_beside);
        let sizes: Vec<i32> =
            sizes.map(|it| merged.instruction(it).map_or(0, |it| it.size() as i32)).collect();
        let mut end = -sizes[..=index - first].iter().sum::<i32>();
        let reached = sizes.iter().position(|size| {
            end += size;
            end == offset
        });
        if let Some(reached) = reached {
            return Some(self.point_after(first + reached));
        }
        let old = merged.listing.reference(&merged.rows[entry.slot.row])?;
        let is_replaced =
            self.survivors[entry.slot.row].is_none() && entry.slot.side == Side::Before;
        let is_same =
            old.form == Form::Branch && old.base.wrapping_add_signed(offset.into()) == old.target;
        (is_replaced && is_same).then_some(Place::Address(old.target))
    }

    fn adds_number_to_pc(&self, index: usize, instruction: Instruction) -> bool {
        use Operation::{Add, AddCarry, SignExtend16, Subtract, SubtractBorrow};
        /// More instructions than any compiler puts between the two.
        const REACH: usize = 32;
        let is_number = |role| matches!(instruction.operand(role), Some(Operand::Constant(_)));
        if !matches!(instruction.operation(), Add | AddCarry | Subtract | SubtractBorrow) {
            return is_number(Role::Src0) && instruction.operation() == Operation::AddPc;
        }
        let earlier = self.merged.entries[..index].iter().rev().take(REACH);
        let mut earlier = earlier.filter_map(|entry| self.merged.instruction(entry));
        let producer = earlier.find(|it| it.operation() != SignExtend16 && feeds(*it, instruction));
        (is_number(Role::Src0) || is_number(Role::Src1))
            && producer.is_some_and(|it| it.operation() == Operation::GetPc)
    }

    /// `pieces` are those of the entries that have one, each with the entry's index.
    fn gather(&self, mut pieces: Vec<(usize, Piece)>) -> Result<Edits, FormatError> {
        let merged = self.merged;
        pieces.extend(self.points.iter().map(|(&index, &label)| (index, Piece::Label(label))));
        // The sort is stable, so a point follows its entry's instruction.
        pieces.sort_by_key(|piece| piece.0);
        let is_kept = |row: usize| {
            self.survivors[row].is_some_and(|index| merged.entries[index].slot.side == Side::On)
        };

        let mut edits = Edits::default();
        (0..merged.rows.len())
            .filter(|&row| !is_kept(row))
            .for_each(|row| edits.delete(merged.address(row)));
        let slot_of = |piece: &(usize, Piece)| merged.entries[piece.0].slot;
        for group in pieces.chunk_by(|a, b| slot_of(a) == slot_of(b)) {
            let Slot { row, side } = slot_of(&group[0]);
            if merged.rows[row].is_data() {
                return Err(merged.entries[group[0].0].error("nothing can be added inside data"));
            }
            let (address, code) = (merged.address(row), group.iter().map(|piece| piece.1));
            match side {
                Side::Before if is_kept(row) => edits.insert_before(address, code),
                Side::Before | Side::On => edits.replace(address, code),
                Side::After => edits.insert_after(address, code),
            }
        }
        Ok(edits)
    }
}

fn is_relative_to_itself(instruction: Instruction) -> bool {
    matches!(instruction.operation(), Operation::AddPc | Operation::PrefetchPcRelative)
}

fn gives_pc_to(producer: Instruction, consumer: Instruction) -> bool {
    producer.operation() == Operation::GetPc && feeds(producer, consumer)
}

/// Whether `producer` writes a register that `consumer` names as a source.
fn feeds(producer: Instruction, consumer: Instruction) -> bool {
    // A new instruction has no banks yet, so compare the VGPRs as they are encoded.
    let [written, read] = [producer, consumer].map(|it| it.with_vgpr_banks(0).effects());
    let mut sources = read.reads().filter(|read| !matches!(read.role, Role::Implicit | Role::Mask));
    sources.any(|source| written.writes().any(|write| write.registers.overlaps(source.registers)))
}
