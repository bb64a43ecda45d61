//! Compares the instructions of two versions of a function.

use std::fmt::Write as _;

use xxhash_rust::xxh3::Xxh3;

use super::DiffLine;
use super::pairs::Version;
use crate::asm::listing::align::Keys;
use crate::asm::listing::{Listing, ListingRow, align};
use crate::ir::{Extent, Form, Program, Reference};

/// How many unchanged instructions are shown on each side of a change.
const CONTEXT: usize = 2;

/// A row of the old function, of the new one, or of both.
type Rows = (Option<usize>, Option<usize>);

struct Side<'a> {
    version: &'a Version<'a>,
    listing: Listing<'a>,
}

pub(super) fn hunks<'a>(
    old: (&'a Version<'a>, &'a Extent<'a>),
    new: (&'a Version<'a>, &'a Extent<'a>),
) -> Vec<Vec<DiffLine>> {
    let (old, new) = (Side::new(old), Side::new(new));
    let mut keys = Keys::default();
    let alike = align::common(&old.keys(&mut keys), &new.keys(&mut keys));

    // Two labels are the same place if the same instruction is the next that both versions have.
    let leads_to_same = |&(before, after): &(usize, usize)| {
        let landing = |row: Option<usize>, side: fn(&(usize, usize)) -> usize| {
            row.map(|row| alike.partition_point(|pair| side(pair) < row))
        };
        landing(old.local_target(before), |pair| pair.0)
            == landing(new.local_target(after), |pair| pair.1)
    };
    let mut merged: Vec<Rows> = Vec::new();
    let mut next = (0, 0);
    for (before, after) in alike
        .iter()
        .copied()
        .filter(leads_to_same)
        .chain([(old.listing.rows.len(), new.listing.rows.len())])
    {
        merged.extend((next.0..before).map(|row| (Some(row), None)));
        merged.extend((next.1..after).map(|row| (None, Some(row))));
        merged.push((Some(before), Some(after)));
        next = (before + 1, after + 1);
    }
    merged.pop();

    let is_near_change = |&index: &usize| {
        let near = merged[index.saturating_sub(CONTEXT)..=index]
            .iter()
            .chain(merged[index + 1..].iter().take(CONTEXT));
        near.into_iter().any(|rows| rows.0.is_none() || rows.1.is_none())
    };
    let shown: Vec<usize> = (0..merged.len()).filter(is_near_change).collect();
    let line = |&index: &usize| line(&old, &new, merged[index]);
    shown.chunk_by(|a, b| a + 1 == *b).map(|hunk| hunk.iter().filter_map(line).collect()).collect()
}

/// The same for two copies of a function, wherever they and what they refer to are.
pub(super) fn fingerprint(program: &Program<'_>, extent: &Extent<'_>) -> u64 {
    let (listing, object) = (Listing::new(program, extent), program.object());
    let (mut hash, mut text) = (Xxh3::new(), String::new());
    for row in &listing.rows {
        if listing.reference(row).is_none() {
            hash.update(listing.bytes(row));
            continue;
        }
        text.clear();
        listing.write_naming(row, &mut text, |reference, out| {
            out.extend(object.symbol_at(reference.target).map(|(name, _)| name));
        });
        hash.update(text.as_bytes());
    }
    hash.digest()
}

fn line(old: &Side<'_>, new: &Side<'_>, (before, after): Rows) -> Option<DiffLine> {
    let (side, row) = after.map(|row| (new, row)).or(before.map(|row| (old, row)))?;
    let mut text = String::new();
    side.listing.write_symbolic(&side.listing.rows[row], &mut text);
    Some(DiffLine {
        old: before.map(|row| old.address(row)),
        new: after.map(|row| new.address(row)),
        label: side.listing.label_at(side.address(row)).map(|label| label.name()),
        text,
    })
}

impl<'a> Side<'a> {
    fn new((version, extent): (&'a Version<'a>, &'a Extent<'a>)) -> Self {
        Self { version, listing: Listing::new(version.program, extent) }
    }

    fn address(&self, row: usize) -> u64 {
        self.listing.rows[row].address
    }

    /// The row that a branch leads to; one past the last for the function's end.
    fn local_target(&self, row: usize) -> Option<usize> {
        let label = self.listing.local_target(self.listing.reference(&self.listing.rows[row])?)?;
        Some(self.listing.rows.partition_point(|row| row.address < label.address))
    }

    /// An instruction is its bytes, unless it holds a distance. Then it is its text, with all
    /// labels alike.
    fn keys(&self, keys: &mut Keys) -> Vec<u32> {
        let mut text = String::new();
        let key = |row: &ListingRow| {
            if self.listing.reference(row).is_none() {
                return keys.add(self.listing.bytes(row));
            }
            text.clear();
            self.listing
                .write_naming(row, &mut text, |reference, out| self.write_target(reference, out));
            keys.add(text.as_bytes())
        };
        self.listing.rows.iter().map(key).collect()
    }

    fn write_target(&self, reference: Reference, out: &mut String) {
        if self.listing.local_target(reference).is_some() {
            return;
        }
        let object = self.version.program.object();
        let mut reference = reference;
        if reference.form != Form::Relocation && !object.is_relocatable() {
            // The linker orders the slots of the GOT, so a slot is known by what it holds.
            let section =
                object.elf().section_at(reference.target).map(|at| &object.elf().sections[at]);
            let is_slot = section.is_some_and(|section| section.name == ".got");
            if let Some(slot) = object.relocation_at(reference.target).filter(|_| is_slot) {
                out.push('*');
                match slot.target() {
                    Some(target) => reference.target = target,
                    None => return out.push_str(&String::from_utf8_lossy(slot.symbol.name)),
                }
            }
        }
        match self.version.locate(reference.target) {
            Some(place) if reference.form != Form::Relocation => _ = write!(out, "{place:?}"),
            _ => self.listing.write_target(reference, out),
        }
    }
}
