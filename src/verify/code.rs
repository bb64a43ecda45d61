//! Walks down the old and the new code of one region side by side.
//!
//! With a map, every difference must be listed in it. Without one, waits, nops, hints and
//! unconditional branches may come and go, as long as execution still meets the same instructions.

use std::collections::BTreeMap;
use std::ops::Range;

use wavemend_decoder::{Instruction, Operand, Operation, Role};

use super::references::{self, References};
use super::regions::Span;
use super::units::{self, Unit};
use super::{Files, Result, VerifyError, ensure};
use crate::ir::Part;
use crate::verify::map::{Detour, Inserted, Link, Position, Run};

/// What the walk found out about a region, and what it leaves to be checked once all are known.
#[derive(Default)]
pub(super) struct Walked {
    /// The code that corresponds, unit for unit.
    pub runs: Vec<Run>,
    /// Where the old code ends and its padding starts.
    pub body_end: u64,
    pub claims: Vec<Claim>,
    /// For each instruction that holds part of a PC-relative distance, its base; old and new.
    pub bases: [BTreeMap<u64, u64>; 2],
    pub escape: Option<u64>,
    /// How many of the map's deletions and insertions were met.
    pub listed: usize,
}

/// Something in the new file leads to `new`, which must be checked against what it should lead to.
pub(super) struct Claim {
    /// The old address of the instruction, or of the one that it belongs to.
    pub site: u64,
    pub expected: Expected,
    pub new: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Expected {
    /// A branch or a reference led to this old address.
    Target(u64),
    /// Execution ran on to this old address.
    Flow(u64),
    /// The map gives this new address.
    Listed(u64),
}

struct Walker<'w, 'a> {
    files: &'w Files<'a>,
    /// The old addresses that are walked.
    region: Range<u64>,
    references: [References; 2],
    /// The new address of each old instruction that holds or completes a reference.
    counterparts: BTreeMap<u64, u64>,
    /// Orders what precedes an old instruction, the instruction, and what follows it.
    last_rank: (u64, u8),
    walked: Walked,
}

pub(super) fn walk(files: &Files<'_>, spans: &[Span; 2]) -> Result<Walked> {
    let old = units::decode(&files.old, files.isa, spans[0].addresses.clone());
    let new = units::decode(&files.new, files.isa, spans[1].addresses.clone());
    let mut walker = Walker {
        files,
        region: spans[0].addresses.clone(),
        references: [references::find(&old), references::find(&new)],
        counterparts: BTreeMap::new(),
        last_rank: (spans[0].addresses.start, 0),
        walked: Walked::default(),
    };
    let code_end = |units: &[Unit<'_>], span: &Span| {
        units.iter().rfind(|it| !it.is_padding()).map_or(span.addresses.start, Unit::end)
    };
    let code_ends = [code_end(&old, &spans[0]), code_end(&new, &spans[1])];
    let body_ends = [0, 1].map(|side| spans[side].sized_end.unwrap_or(code_ends[side]));
    // Code that no symbol marks may be several functions, with padding between them.
    let is_marked = spans[0].sized_end.is_some() || files.starts_function(spans[0].addresses.start);
    let body_ends =
        if is_marked { body_ends } else { spans.each_ref().map(|it| it.addresses.start) };
    walker.walked.body_end = body_ends[0];

    let added_clauses = walker.pair_up([&old, &new], spans, body_ends)?;
    walker.claim_references()?;
    let place = || files.old.describe(spans[0].addresses.start);
    ensure!(
        code_ends[1] <= body_ends[1] || code_ends[0] > body_ends[0],
        "the symbol at {} no longer covers its code",
        place()
    );
    let unsound = units::unsound_clauses(&new);
    ensure!(
        unsound <= added_clauses || unsound <= units::unsound_clauses(&old) + added_clauses,
        "an s_clause after {} now covers something that a clause cannot hold",
        place()
    );
    let [old_references, new_references] = walker.references;
    let bases = [old_references.bases, new_references.bases];
    Ok(Walked { bases, escape: old_references.escape, ..walker.walked })
}

impl Walker<'_, '_> {
    /// Returns how many new `s_clause` the map lists.
    fn pair_up(
        &mut self,
        units: [&[Unit<'_>]; 2],
        spans: &[Span; 2],
        body_ends: [u64; 2],
    ) -> Result<usize> {
        let files = self.files;
        let [mut old, mut new] = units;
        let starts = spans.each_ref().map(|span| span.addresses.start);
        let (deleted, inserted) =
            files.map.map_or((&[][..], &[][..]), |it| (&it.deleted, &it.inserted));
        let mut deleted =
            deleted[deleted.partition_point(|&it| it < starts[0])..].iter().peekable();
        let mut inserted = &inserted[inserted.partition_point(|it| it.address < starts[1])..];
        let is_loose = |unit: &Unit<'_>, side: usize| {
            unit.address >= body_ends[side] && unit.is_padding()
                || files.map.is_none() && unit.is_filler()
        };

        // Where execution runs on from the last pair, until a branch among the loose units needs
        // it.
        let mut flow = Some(starts);
        let (mut runs_on, mut added_clauses) = (true, 0);
        loop {
            let listed =
                new.first().zip(inserted.first()).filter(|(it, entry)| it.address == entry.address);
            let skipped = if let Some((unit, _)) = listed {
                self.check_inserted(unit, inserted, runs_on)?;
                let is_added = inserted[0].moved_from().is_none();
                added_clauses += usize::from(is_added && unit.operation == Operation::Clause);
                runs_on = unit.runs_on() && inserted[0].detour.is_none();
                inserted = &inserted[1..];
                new = &new[1..];
                continue;
            } else if take_if(&mut old, |it| deleted.next_if_eq(&&it.address).is_some()).is_some() {
                self.walked.listed += 1;
                continue;
            } else if let Some(unit) = take_if(&mut old, |unit| is_loose(unit, 0)) {
                unit
            } else {
                let before = old.first();
                let differs =
                    |unit: &Unit<'_>| before.is_none_or(|before| before.bytes != unit.bytes);
                let is_extra = |unit: &Unit<'_>| {
                    differs(unit) && (is_loose(unit, 1) || files.map.is_none() && unit.is_idle())
                };
                match (take_if(&mut new, is_extra), before) {
                    (Some(unit), _) => unit,
                    (None, None) => break,
                    (None, Some(before)) => {
                        self.pair(before, new.first())?;
                        // Only with a map are the waits and nops in a function's body compared like
                        // other instructions.
                        let limits = match files.map {
                            Some(_) => [
                                deleted.peek().map_or(body_ends[0], |&&it| it.min(body_ends[0])),
                                inserted.first().map_or(u64::MAX, |it| it.address),
                            ],
                            None => [0; 2],
                        };
                        let last = self.pair_plain([&old[1..], &new[1..]], limits)?;
                        let (before, after) = (&old[last], &new[last]);
                        flow = before.runs_on().then(|| [before.end(), after.end()]);
                        runs_on = after.runs_on();
                        (old, new) = (&old[last + 1..], &new[last + 1..]);
                        continue;
                    }
                }
            };
            if let Some([old, new]) = flow.take_if(|_| skipped.operation == Operation::Branch) {
                self.walked.claims.push(Claim { site: old, expected: Expected::Flow(old), new });
            }
        }
        if let Some(extra) = new.first() {
            ensure!(false, "{} was added at {}", extra.text(), files.new.describe(extra.address));
        }
        ensure!(
            self.last_rank.0 < spans[0].addresses.end.max(starts[0] + 1),
            "code for {} was inserted into the function before it",
            files.old.describe(self.last_rank.0)
        );
        Ok(added_clauses)
    }

    fn advance_to(&mut self, rank: (u64, u8)) -> Result<()> {
        let last = std::mem::replace(&mut self.last_rank, rank);
        ensure!(
            last <= rank,
            "code was inserted on the wrong side of {}",
            self.files.old.describe(rank.0)
        );
        Ok(())
    }

    fn pair(&mut self, old: &Unit<'_>, new: Option<&Unit<'_>>) -> Result<()> {
        let place = || self.files.old.describe(old.address);
        let new =
            new.ok_or_else(|| VerifyError(format!("{} at {} is gone", old.text(), place())))?;
        self.advance_to((old.address, 1))?;
        self.compare(old, new)?;
        let size = old.bytes.len().min(new.bytes.len()) as u64;
        Run { old: old.address, new: new.address, size }.append_to(&mut self.walked.runs);
        Ok(())
    }

    /// A fast path: pairs the units below `limits` that are identical and can hold no distance,
    /// which most are. Returns their number.
    fn pair_plain(&mut self, [old, new]: [&[Unit<'_>]; 2], limits: [u64; 2]) -> Result<usize> {
        let Some(first) = old.first() else { return Ok(0) };
        let References { bases, complete, .. } = &self.references[0];
        let next_reference = [
            bases.range(first.address..).next().map(|it| *it.0),
            complete.range(first.address..).next().map(|it| *it.0),
        ];
        let old_limit = next_reference.into_iter().flatten().fold(limits[0], u64::min);
        let is_plain = |(old, new): &(&Unit<'_>, &Unit<'_>)| {
            old.address < old_limit
                && new.address < limits[1]
                && !old.is_branch
                && old.is_instruction()
                && new.is_instruction()
                && old.bytes.len() == new.bytes.len()
                && old.bytes.as_chunks::<4>().0.iter().eq(new.bytes.as_chunks::<4>().0)
        };
        let count = old.iter().zip(new).take_while(is_plain).count();
        if let Some(last) = old[..count].last() {
            self.advance_to((first.address, 1))?;
            self.advance_to((last.address, 1))?;
            let size = last.end() - first.address;
            Run { old: first.address, new: new[0].address, size }.append_to(&mut self.walked.runs);
        }
        Ok(count)
    }

    /// Checks that `new` is `old`, except for what layout may adjust.
    fn compare(&mut self, old: &Unit<'_>, new: &Unit<'_>) -> Result<()> {
        let files = self.files;
        let [before, after] = &self.references;
        let holds_distance = before.bases.contains_key(&old.address);
        if holds_distance || before.complete.contains_key(&old.address) {
            self.counterparts.insert(old.address, new.address);
        }
        let is_linked = |&target: &u64| {
            (self.region.contains(&target) || files.old.is_code(target))
                && !files.is_unlinked(old.address)
        };
        let target = old.branch_target().filter(is_linked);
        if let Some((target, new)) = target.zip(new.branch_target()) {
            self.walked.claims.push(Claim {
                site: old.address,
                expected: Expected::Target(target),
                new,
            });
        }

        let is_same = old.bytes == new.bytes
            || match old.instruction().zip(new.instruction()) {
                Some((a, b)) if target.is_some() || old.is_hint() => {
                    same(b.immediate().and_then(|it| a.with_immediate(it)), b)
                }
                Some((a, b)) if holds_distance && !files.is_unlinked(old.address + 4) => {
                    after.bases.contains_key(&new.address)
                        && references::same_but_for_distance(&a, &b)
                }
                // Some loads have a wait of their own.
                Some((a, b)) => {
                    files.map.is_none() && same(b.wait().and_then(|it| a.with_wait(it)), b)
                }
                None => files.is_same_data(old.address, old.bytes, new.bytes),
            };
        ensure!(
            is_same,
            "{} at {} has become {}",
            old.text(),
            files.old.describe(old.address),
            new.text()
        );
        Ok(())
    }

    /// `entries` starts with the map's entry for `unit`.
    fn check_inserted(
        &mut self,
        unit: &Unit<'_>,
        entries: &[Inserted],
        is_run_into: bool,
    ) -> Result<()> {
        let (files, entry) = (self.files, &entries[0]);
        let place = || files.new.describe(unit.address);
        self.walked.listed += 1;
        self.advance_to((entry.anchor, if entry.position == Position::Before { 0 } else { 2 }))?;
        let listed = entry.instruction.words().iter().map(|word| word.to_le_bytes());
        ensure!(
            listed.eq(unit.bytes.as_chunks().0.iter().copied()),
            "the map has `{}` at {}, but the file has {}",
            entry.instruction,
            place(),
            unit.text()
        );
        ensure!(
            entry.detour != Some(Detour::Island) || !is_run_into,
            "execution runs into the island at {}",
            place()
        );

        let mut claim = |target| {
            let new = unit.branch_target().unwrap_or(unit.end());
            self.walked.claims.push(Claim {
                site: entry.anchor,
                expected: Expected::Listed(target),
                new,
            });
        };
        match entry.link.as_deref().copied() {
            _ if entry.detour == Some(Detour::Bypass) => {
                let islands = entries[1..].iter().zip(entries).take_while(|(next, last)| {
                    next.detour == Some(Detour::Island) && next.address == end_of(last)
                });
                claim(end_of(islands.last().map_or(entry, |(last, _)| last)));
            }
            Some(Link::Branch(target)) => claim(target),
            Some(Link::MovedFrom(from)) => {
                self.compare(&Unit::decode(files.isa, from, files.old.bytes_at(from)), unit)?;
            }
            Some(Link::Distance { part, base, target }) => {
                let found = self.references[1].bases.get(&unit.address);
                ensure!(
                    holds(entry.instruction, part, target.wrapping_sub(base) as i64)
                        && found.is_none_or(|&found| found == base),
                    "{} at {} does not lead to {target:#x}",
                    unit.text(),
                    place()
                );
            }
            None => {}
        }
        Ok(())
    }

    /// A reference that was edited, or that the linker has yet to fill in, is not checked here.
    fn claim_references(&mut self) -> Result<()> {
        let [old, new] = &self.references;
        for (&site, reference) in &old.complete {
            let is_intact = |&holder: &u64| {
                self.counterparts.contains_key(&holder) && !self.files.is_unlinked(holder + 4)
            };
            let Some(new_site) = self.counterparts.get(&site) else { continue };
            if reference.holders.iter().all(is_intact) {
                let Some(found) = new.complete.get(new_site) else {
                    let place = self.files.old.describe(site);
                    return Err(VerifyError(format!(
                        "the address formed at {place} is no longer formed"
                    )));
                };
                let expected = Expected::Target(reference.target);
                self.walked.claims.push(Claim { site, expected, new: found.target });
            }
        }
        Ok(())
    }
}

fn take_if<'u, 'a>(
    units: &mut &'u [Unit<'a>],
    is_taken: impl FnOnce(&Unit<'a>) -> bool,
) -> Option<&'u Unit<'a>> {
    units.first().filter(|unit| is_taken(unit))?;
    units.split_off_first()
}

fn same(adjusted: Option<Instruction>, new: Instruction) -> bool {
    adjusted.is_some_and(|adjusted| adjusted.words() == new.words())
}

fn end_of(entry: &Inserted) -> u64 {
    entry.address.saturating_add(entry.instruction.size() as u64)
}

fn holds(instruction: Instruction, part: Part, distance: i64) -> bool {
    let constants = [Role::Src0, Role::Src1].map(|role| instruction.operand(role));
    let mut constants = constants.into_iter().filter_map(|operand| match operand {
        Some(Operand::Constant(value)) => Some(value),
        _ => None,
    });
    match part {
        Part::Low => constants.any(|value| value as u32 == distance as u32),
        Part::High => constants.any(|value| value as u32 == (distance >> 32) as u32),
        Part::Whole => constants.any(|value| value == distance),
        Part::MemoryOffset => instruction.memory_offset().map(i64::from) == Some(distance),
    }
}
