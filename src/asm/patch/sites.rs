//! Finds the instructions that a script's edits apply to.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::merged::{Content, FUNCTION_SCOPE, MergedLine, MergedLines, Side, Slot};
use super::script::{Action, Edit, Located, Pattern, Scope, Script, Selector};
use super::statement::{self, Statement};
use super::{Hit, PatchedObject, resolve, temporaries};
use crate::asm::listing;
use crate::asm::listing::{Listing, ListingRow};
use crate::ir::Extent;
use crate::rewrite::Edits;
use crate::text::FormatError;

/// An edit, with its code assembled for one function.
struct Assembled<'s> {
    edit: &'s Edit,
    /// One for each line of its code.
    statements: Vec<Option<Statement>>,
}

impl Script {
    pub(super) fn edits(
        &self,
        site: &PatchedObject<'_>,
    ) -> Vec<Result<(Edits, Vec<Hit>), FormatError>> {
        let program = site.program;
        let extents: Vec<&Extent<'_>> = listing::select(program, site.functions).collect();
        let edit_function = |extent| {
            let named = program.names(extent).flat_map(|it| self.functions.matching_name(it));
            let is_wanted =
                |&item: &usize| self.edits.get(item).is_some_and(|it| it.scope.is_for(site));
            let mut items: Vec<usize> = named.filter(is_wanted).collect();
            items.sort_unstable();
            items.dedup();
            if items.is_empty() {
                return Ok(Default::default());
            }
            self.edit_function(site, &Listing::new(program, extent), &items)
        };
        let mut all: Vec<_> = extents.into_par_iter().map(edit_function).collect();
        all.push(self.edit_kernels(site));
        all
    }

    /// In a hit, the `[[kernel]]` tables are numbered after the `[[edit]]` tables.
    fn edit_kernels(&self, site: &PatchedObject<'_>) -> Result<(Edits, Vec<Hit>), FormatError> {
        let (mut edits, mut hits) = (Edits::default(), Vec::new());
        let kernels = site.program.object().kernel_symbols().filter(|_| !self.kernels.is_empty());
        let mut matches = Vec::new();
        for (symbol, descriptor) in kernels.filter(|it| site.functions.matches(&it.0.name)) {
            let items = self.functions.matching_name(&symbol.name).into_iter();
            matches.extend(
                items.filter(|&it| it >= self.edits.len()).map(|it| (it, symbol, descriptor)),
            );
        }
        matches.sort_by_key(|it| it.0);
        for (item, symbol, descriptor) in matches {
            let table = &self.kernels[item - self.edits.len()];
            if table.scope.is_for(site) {
                table.fields.set(&symbol.name, &descriptor, &mut edits)?;
                hits.push(Hit { item, hash: 0, sites: 1 });
            }
        }
        Ok((edits, hits))
    }

    fn edit_function(
        &self,
        site: &PatchedObject<'_>,
        listing: &Listing<'_>,
        items: &[usize],
    ) -> Result<(Edits, Vec<Hit>), FormatError> {
        let mut merged = MergedLines { may_move_labels: false, ..MergedLines::new(listing) };
        let hash = listing::hash(listing.extent);
        let (mut hits, mut assembled) = (Vec::new(), Vec::new());
        // The row, and the position in `assembled`.
        let mut sites = Vec::new();
        let matched = self.matching_rows(listing, items);
        for &item in items {
            let edit = &self.edits[item];
            let matched =
                matched.get(&self.first_with_pattern[item]).map_or(&[][..], Vec::as_slice);
            let rows = edit.rows(&merged, matched)?;
            hits.push(Hit { item, hash, sites: rows.len() });
            if !rows.is_empty() {
                sites.extend(rows.into_iter().map(|row| (row, assembled.len())));
                assembled.push(edit.assemble(listing)?);
            }
        }
        let Some(first) = assembled.first() else { return Ok((Edits::default(), hits)) };
        sites.sort_unstable();
        let sites: Vec<(usize, &Assembled<'_>)> =
            sites.into_iter().map(|(row, at)| (row, &assembled[at])).collect();
        fill(&mut merged, &sites)?;
        temporaries::assign(&mut merged, site.symbols)?;
        let mut edits = resolve::edits(&merged, site.symbols, first.edit.line)?;
        for (row, code) in sites.into_iter().filter(|site| !site.1.edit.clobbers.is_empty()) {
            edits.allow_clobber(merged.address(row), code.edit.clobbers);
        }
        Ok((edits, hits))
    }

    /// The rows that the `match` of each of these edits matches, by the first edit that has it.
    fn matching_rows(
        &self,
        listing: &Listing<'_>,
        items: &[usize],
    ) -> FxHashMap<usize, Vec<usize>> {
        let pattern = |&item: &usize| match &self.edits[item].selector {
            Selector::Match(it) => Some(&it.value).filter(|it| !it.matches_everything()),
            Selector::At { .. } => None,
        };
        let patterns: Vec<&Pattern> = items.iter().filter_map(pattern).collect();
        let (mut rows, mut is_candidate) =
            (FxHashMap::<_, Vec<_>>::default(), FxHashMap::default());
        let mut text = String::new();
        for (position, row) in listing.rows.iter().enumerate().filter(|_| !patterns.is_empty()) {
            let Some(mnemonic) = listing.inst(row).map(|it| it.instruction.mnemonic()) else {
                continue;
            };
            let may_match = || patterns.iter().any(|it| it.may_start_with(mnemonic));
            if !*is_candidate.entry((mnemonic.as_ptr(), mnemonic.len())).or_insert_with(may_match) {
                continue;
            }
            for_each_spelling(listing, row, &mut text, |text| {
                for first in self.patterns.matching_text(&Pattern::fold(text)) {
                    let rows = rows.entry(first).or_default();
                    rows.extend((rows.last() != Some(&position)).then_some(position));
                }
            });
        }
        rows
    }

    /// Every edit must have matched, and a bare offset only in copies of one function.
    pub(super) fn confirm(&self, hits: &[Hit]) -> Result<(), FormatError> {
        let mut by_edit = vec![Vec::new(); self.edits.len() + self.kernels.len()];
        hits.iter().for_each(|hit| by_edit[hit.item].push(hit));
        let mut kernels = self.kernels.iter().zip(&by_edit[self.edits.len()..]);
        if let Some((table, _)) = kernels.find(|(_, hits)| hits.is_empty()) {
            return Err(FormatError::on_line(table.line, table.scope.matches_no("kernel")));
        }
        for (edit, hits) in self.edits.iter().zip(by_edit) {
            let (line, message) = match &edit.selector {
                _ if hits.is_empty() => (edit.line, edit.scope.matches_no("function")),
                Selector::Match(pattern) if hits.iter().all(|hit| hit.sites == 0) => {
                    let function = &edit.scope.function;
                    (
                        pattern.line,
                        format!("no instruction matches `{}` in {function}", pattern.value.text),
                    )
                }
                Selector::At { offset, expect: None }
                    if hits.iter().any(|hit| hit.hash != hits[0].hash) =>
                {
                    let advice = "add `expect`, or narrow the edit with `target` or `member`";
                    (
                        offset.line,
                        format!("`at` hits {} functions whose code differs; {advice}", hits.len()),
                    )
                }
                _ => continue,
            };
            return Err(FormatError::on_line(line, message));
        }
        Ok(())
    }
}

impl Scope {
    fn is_for(&self, site: &PatchedObject<'_>) -> bool {
        self.target.is_none_or(|target| target.selects(site.program.object().target()))
            && self.members.matches_text(site.member.unwrap_or_default())
    }

    fn matches_no(&self, kind: &str) -> String {
        let is_narrowed = self.target.is_some() || !self.members.is_unrestricted();
        let place = if is_narrowed { " in that target and member" } else { "" };
        format!("no {kind} matches `{}`{place}", self.function)
    }
}

impl Edit {
    /// `matched` has the rows that its `match` matches, unless that is all of them.
    fn rows(&self, merged: &MergedLines<'_>, matched: &[usize]) -> Result<Vec<usize>, FormatError> {
        let name = &merged.listing.extent.name;
        let rows = match &self.selector {
            Selector::At { offset, expect } => vec![row_at(merged, offset, expect.as_ref())?],
            Selector::Match(pattern) if pattern.value.matches_everything() => {
                (0..merged.rows.len()).filter(|&row| !merged.rows[row].is_data()).collect()
            }
            Selector::Match(_) => matched.to_vec(),
        };
        match &self.count {
            Some(count) if count.value != rows.len() => {
                let message = format!(
                    "`count` is {}, but the sites in {name} number {}",
                    count.value,
                    rows.len()
                );
                Err(FormatError::on_line(count.line, message))
            }
            _ => Ok(rows),
        }
    }

    fn assemble(&self, listing: &Listing<'_>) -> Result<Assembled<'_>, FormatError> {
        let statements = self.code.iter().map(|line| {
            let statement =
                (!line.code.is_empty()).then(|| Statement::assemble(listing.isa, &line.code));
            statement.transpose().map_err(|cause| FormatError::on_line(line.number, cause))
        });
        Ok(Assembled { edit: self, statements: statements.collect::<Result<_, _>>()? })
    }
}

fn row_at(
    merged: &MergedLines<'_>,
    offset: &Located<u64>,
    expect: Option<&Located<Pattern>>,
) -> Result<usize, FormatError> {
    let (extent, at) = (merged.listing.extent, offset.value);
    let row = extent.symbol.checked_add(at).and_then(|address| merged.listing.row_at(address));
    let Some(row) = row.filter(|&row| !merged.rows[row].is_data()) else {
        let size = extent.end - extent.symbol;
        let message = format!(
            "no instruction starts at offset {at:#x} of {}, which has {size:#x} bytes",
            extent.name
        );
        return Err(FormatError::on_line(offset.line, message));
    };
    let mut text = String::new();
    let is_unmet = |expect: &&Located<Pattern>| {
        let mut is_met = false;
        let compare = |text: &str| is_met |= expect.value.matches(text);
        for_each_spelling(merged.listing, &merged.rows[row], &mut text, compare);
        !is_met
    };
    match expect.filter(is_unmet) {
        Some(Located { value, line }) => {
            let message =
                format!("offset {at:#x} of {} holds `{text}`, not `{}`", extent.name, value.text);
            Err(FormatError::on_line(*line, message))
        }
        None => Ok(row),
    }
}

/// A pattern may match an instruction's text in JSON or its line in a listing; the latter is left
/// in `text`. The comments that give VGPR banks may be left out.
fn for_each_spelling(
    listing: &Listing<'_>,
    row: &ListingRow,
    text: &mut String,
    mut visit: impl FnMut(&str),
) {
    text.clear();
    listing.write_plain(row, text);
    visit(text);
    if listing.reference(row).is_some() {
        text.clear();
        listing.write_symbolic(row, text);
        visit(text);
    } else if listing.inst(row).is_some_and(|inst| inst.mode.vgpr_banks != 0) {
        statement::lines(text, 1).for_each(|line| visit(&line.code));
    }
}

/// `sites` are sorted by row.
fn fill(
    merged: &mut MergedLines<'_>,
    sites: &[(usize, &Assembled<'_>)],
) -> Result<(), FormatError> {
    let mut scopes = FUNCTION_SCOPE + 1..;
    let mut labels = merged.listing.labels.iter().peekable();
    // An error about an old line is attributed to the nearest edit above it.
    let mut line = sites[0].1.edit.line;
    let mut rest = sites;
    for row in 0..merged.rows.len() {
        let here;
        (here, rest) = rest.split_at(rest.iter().take_while(|site| site.0 == row).count());
        line = here.first().map_or(line, |site| site.1.edit.line);
        let old = |content, side| MergedLine {
            content,
            slot: Slot { row, side },
            line,
            scope: FUNCTION_SCOPE,
        };
        let doing = |action| here.iter().map(|site| site.1).find(|it| it.edit.action == action);
        let address = merged.address(row);

        let label = labels.next_if(|label| label.address == address);
        if let Some(label) = label {
            merged.entries.push(old(Content::Label(label.name()), Side::Before));
        }
        if here.is_empty() {
            merged.entries.push(old(Content::Kept, Side::On));
            continue;
        }
        reject_overlap(merged, here)?;
        if let Some((code, scope)) =
            doing(Action::InsertBefore).or(doing(Action::Replace)).zip(scopes.next())
        {
            code.add_to(merged, Slot { row, side: Side::Before }, scope);
        }
        if doing(Action::Replace).is_none() {
            merged.entries.push(old(Content::Kept, Side::On));
        }
        if let Some((code, scope)) = doing(Action::InsertAfter).zip(scopes.next()) {
            code.add_to(merged, Slot { row, side: Side::After }, scope);
        }
    }
    let slot = Slot { row: merged.rows.len() - 1, side: Side::After };
    let at_end = labels.map(|it| MergedLine {
        content: Content::Label(it.name()),
        slot,
        line,
        scope: FUNCTION_SCOPE,
    });
    merged.entries.extend(at_end);
    Ok(())
}

/// Two edits may share an instruction only if one inserts before it and the other after it.
fn reject_overlap(
    merged: &MergedLines<'_>,
    sites: &[(usize, &Assembled<'_>)],
) -> Result<(), FormatError> {
    for (position, &(row, later)) in sites.iter().enumerate() {
        let clashes = |earlier: &&Edit| {
            let actions = [earlier.action, later.edit.action];
            actions[0] == actions[1] || actions.contains(&Action::Replace)
        };
        if let Some(earlier) = sites[..position].iter().map(|site| site.1.edit).find(clashes) {
            let extent = merged.listing.extent;
            let offset = merged.address(row) - extent.symbol;
            let message = format!(
                "this edit overlaps the one on line {}, at offset {offset:#x} of {}",
                earlier.line, extent.name
            );
            return Err(FormatError::on_line(later.edit.line, message));
        }
    }
    Ok(())
}

impl Assembled<'_> {
    fn add_to(&self, merged: &mut MergedLines<'_>, slot: Slot, scope: usize) {
        for (line, statement) in self.edit.code.iter().zip(&self.statements) {
            let labels = line.labels.iter().cloned().map(Content::Label);
            let contents = labels.chain(statement.clone().map(Box::new).map(Content::New));
            merged.entries.extend(contents.map(|content| MergedLine {
                content,
                slot,
                line: line.number,
                scope,
            }));
        }
    }
}
