//! Which new addresses correspond to an old one, as far as the walk over the code has shown.

use std::cmp::Ordering;
use std::ops::{Range, RangeInclusive};

use wavemend_decoder::Operation;

use super::code::{Claim, Expected, Walked};
use super::regions::Span;
use super::units::Unit;
use super::{Files, Result, ensure};
use crate::verify::map::Detour;

/// A chain of more unconditional branches than this is treated as a loop.
const MAX_HOPS: usize = 4096;

pub(super) struct Places<'p, 'a> {
    pub files: &'p Files<'a>,
    pub spans: &'p [[Span; 2]],
    pub walked: &'p [Walked],
    /// With a map, the one new address for each word inside a function of the first code section,
    /// counted from that section's start; 0 for other words. Debug data asks for millions.
    exact: Vec<u32>,
    /// With a map, the code of each region without its padding, old and new.
    bodies: Vec<[Range<u64>; 2]>,
}

impl<'p, 'a> Places<'p, 'a> {
    pub(super) fn new(files: &'p Files<'a>, spans: &'p [[Span; 2]], walked: &'p [Walked]) -> Self {
        let mut places = Self { files, spans, walked, exact: Vec::new(), bodies: Vec::new() };
        let (Some(map), Some([old_base, new_base])) = (files.map, places.bases()) else {
            return places;
        };
        places.exact = vec![0; files.old.bytes_at(old_base).len() / 4];
        let mut inserted = map.inserted.iter().peekable();
        for ([before, after], walked) in spans.iter().zip(walked) {
            let word = |old: u64| old.saturating_sub(old_base).div_ceil(4) as usize;
            let mut next = word(before.addresses.start + 1);
            let end = word(walked.body_end).min(places.exact.len());
            let mut runs = walked.runs.iter().peekable();
            while next < end {
                let old = old_base + 4 * next as u64;
                while runs.next_if(|run| run.old + run.size <= old).is_some() {}
                while inserted.next_if(|it| it.anchor < old).is_some() {}
                let kept = runs.peek().map(|run| run.new + old.saturating_sub(run.old));
                let firsts = [kept, inserted.peek().map(|it| it.address)].into_iter().flatten();
                let new = firsts.fold(after.addresses.end, u64::min);

                // The words that follow move with it, up to the end of its run or the next
                // insertion.
                let run = runs.peek().filter(|run| run.old <= old && kept == Some(new));
                let insertion =
                    inserted.peek().map_or(u64::MAX, |it| old.saturating_add(it.address - new));
                let stop = run.map_or(0, |run| word(insertion.min(run.old + run.size)));
                let stop = stop.clamp(next + 1, end);
                for (slot, new) in places.exact[next..stop].iter_mut().zip((new..).step_by(4)) {
                    *slot = new.wrapping_sub(new_base).try_into().unwrap_or(0);
                }
                next = stop;
            }
        }
        let body = |(region, [old, new]): (usize, &[Span; 2])| {
            let end = walked[region].body_end;
            [old.addresses.start..end, new.addresses.start..places.bounds(region, end).0]
        };
        places.bodies = spans.iter().enumerate().map(body).collect();
        places
    }

    fn bases(&self) -> Option<[u64; 2]> {
        Some(self.spans.first()?.each_ref().map(|span| span.addresses.start))
    }

    #[inline]
    pub(super) fn exact(&self, old: u64) -> Option<u64> {
        let [old_base, new_base] = self.bases()?;
        let offset = Some(old.wrapping_sub(old_base)).filter(|it| it.is_multiple_of(4))?;
        let new = self.exact.get(offset as usize / 4).filter(|&&new| new != 0)?;
        Some(new_base + u64::from(*new))
    }

    /// A fast path: the only new range that can correspond to `old`. It succeeds for most ranges.
    #[inline]
    pub(super) fn exact_range(&self, old: &Range<u64>) -> Option<Range<u64>> {
        let (start, end) = (self.exact(old.start), self.exact(old.end));
        if let Some((start, end)) = start.zip(end) {
            return Some(start..end);
        }
        let after = self.bodies.partition_point(|body| body[0].start <= old.start);
        let [before, after] = self.bodies[..after].last().filter(|_| !old.is_empty())?;
        let start = start.or((old.start == before.start).then_some(after.start))?;
        Some(start..end.or((old.end == before.end).then_some(after.end))?)
    }

    fn region_at(&self, old: u64) -> Option<usize> {
        let region =
            self.spans.partition_point(|it| it[0].addresses.start <= old).checked_sub(1)?;
        (old <= self.spans[region][0].addresses.end && self.files.old.is_code(old))
            .then_some(region)
    }

    /// The base that the instruction at `address` adds its constant to; `side` is 0 for old.
    pub(super) fn base(&self, side: usize, address: u64) -> Option<u64> {
        let region =
            self.spans.partition_point(|it| it[side].addresses.start <= address).checked_sub(1)?;
        self.walked[region].bases[side].get(&address).copied()
    }

    /// The new address of the very byte of code at `old`.
    pub(super) fn counterpart(&self, old: u64) -> Option<u64> {
        let runs = &self.walked[self.region_at(old)?].runs;
        let run = runs[..runs.partition_point(|run| run.old <= old)].last()?;
        (old - run.old < run.size).then(|| run.new + (old - run.old))
    }

    /// The new addresses of the end of what preceded `old`, and of the start of what followed it.
    fn bounds(&self, region: usize, old: u64) -> (u64, u64) {
        let (runs, span) = (&self.walked[region].runs, &self.spans[region][1].addresses);
        let next = runs.partition_point(|run| run.old < old);
        let low = match runs[..next].last() {
            Some(run) if old - run.old < run.size => {
                let new = run.new + (old - run.old);
                return (new, new);
            }
            Some(run) => run.new + run.size,
            None => span.start,
        };
        let high = runs.get(next).map_or(span.end, |run| run.new);

        let inserted = self.files.map.map_or(&[][..], |map| &map.inserted);
        let inserted = &inserted[inserted.partition_point(|it| it.address < low)..];
        let inserted = &inserted[..inserted.partition_point(|it| it.address < high)];
        let (earlier, later) = inserted.split_at(inserted.partition_point(|it| it.anchor < old));
        let low = earlier.last().map_or(low, |it| it.address + it.instruction.size() as u64);
        (low, later.first().map_or(high, |it| it.address))
    }

    /// The new addresses that may stand for `old`. Inside a function, a map leaves only one.
    fn window(&self, region: usize, old: u64) -> RangeInclusive<u64> {
        let (low, high) = self.bounds(region, old);
        match old.cmp(&self.walked[region].body_end) {
            _ if self.files.map.is_none() => low..=high,
            Ordering::Less => high..=high,
            Ordering::Equal => low..=low,
            Ordering::Greater => low..=high,
        }
    }

    /// Where something that started at `old` may start now.
    pub(super) fn starts(&self, old: u64) -> RangeInclusive<u64> {
        if let Some(new) = self.exact(old) {
            return new..=new;
        }
        let Some(region) = self.region_at(old) else { return self.data(old)..=self.data(old) };
        let [before, after] = self.spans[region].each_ref().map(|span| &span.addresses);
        if old == before.start {
            after.start..=after.start
        } else if old == before.end {
            after.end..=after.end
        } else if self.files.map.is_some()
            && old >= self.walked[region].body_end
            && self.counterpart(old).is_some()
        {
            // Data, or code without a symbol: it starts after whatever padding it has been given.
            let (_, high) = self.bounds(region, old);
            high..=high
        } else {
            self.window(region, old)
        }
    }

    /// Like [`Self::starts`], for an address that belongs to code even if other data starts there.
    pub(super) fn starts_in_code(&self, old: u64) -> RangeInclusive<u64> {
        let before =
            self.spans[..self.spans.partition_point(|it| it[0].addresses.start <= old)].last();
        match before.filter(|it| it[0].addresses.end == old) {
            Some([_, new]) => new.addresses.end..=new.addresses.end,
            None => self.starts(old),
        }
    }

    /// Whether `new` covers what `old` did.
    pub(super) fn is_range(&self, old: &Range<u64>, new: &Range<u64>) -> bool {
        self.starts(old.start).contains(&new.start) && self.is_end(old, new)
    }

    pub(super) fn is_end(&self, old: &Range<u64>, new: &Range<u64>) -> bool {
        if let Some(end) = self.exact(old.end).filter(|_| !old.is_empty()) {
            return end == new.end;
        }
        let last = self.region_at(old.start).filter(|_| !old.is_empty()).and_then(|first| {
            let section_end =
                self.files.old.sections[self.files.old.section_at(old.start)?].addresses.end;
            Some((self.region_at(old.end.min(section_end) - 1).unwrap_or(first), section_end))
        });
        let Some((region, section_end)) = last else {
            return old.end.wrapping_sub(old.start) == new.end.wrapping_sub(new.start);
        };
        // A size may reach past the end of its section. It must then do so by as much as before.
        let end = new.end.wrapping_sub(old.end.saturating_sub(section_end));
        let old_end = old.end.min(section_end);
        let is_in_padding = old_end > self.walked[region].body_end || old.end > section_end;
        self.window(region, old_end).contains(&end)
            || is_in_padding && self.starts(old_end).contains(&end)
    }

    /// An address outside the code keeps its distance from the nearest section.
    fn data(&self, old: u64) -> u64 {
        let (before, after) = (&self.files.old, &self.files.new);
        let gap = |&section: &usize| {
            let Range { start, end } = before.sections[section].addresses;
            (start.wrapping_sub(old) as i64).unsigned_abs().min(old.abs_diff(end))
        };
        let section =
            before.section_at(old).or_else(|| before.loaded.iter().copied().min_by_key(gap));
        section.map_or(old, |section| {
            let (from, to) =
                (&before.sections[section].addresses, &after.sections[section].addresses);
            if before.sections[section].is_code() && (old.wrapping_sub(from.end) as i64) > 0 {
                to.end.wrapping_add(old.wrapping_sub(from.end))
            } else {
                to.start.wrapping_add(old.wrapping_sub(from.start))
            }
        })
    }

    fn unit(&self, side: usize, address: u64) -> Unit<'_> {
        let image = [&self.files.old, &self.files.new][side];
        let bytes = if image.is_code(address) { image.bytes_at(address) } else { &[] };
        Unit::decode(self.files.isa, address, bytes)
    }

    /// The addresses that execution passes from `start` on, as long as every instruction satisfies
    /// `is_passed`.
    fn path(
        &self,
        side: usize,
        start: u64,
        is_passed: impl Fn(&Unit<'_>) -> bool,
    ) -> impl Iterator<Item = u64> {
        let mut hops = 0;
        std::iter::successors(Some(start), move |&address| {
            let unit =
                Some(self.unit(side, address)).filter(|it| it.is_instruction() && is_passed(it))?;
            if unit.operation != Operation::Branch {
                return Some(unit.end());
            }
            hops += 1;
            unit.branch_target().filter(|_| hops < MAX_HOPS)
        })
    }

    pub(super) fn leads_as_expected(&self, expected: Expected, new: u64) -> bool {
        if let Some(map) = self.files.map {
            let wanted = match expected {
                Expected::Target(old) | Expected::Flow(old) => self.starts(old),
                Expected::Listed(new) => new..=new,
            };
            let is_island = |unit: &Unit<'_>| {
                map.inserted_at(unit.address).is_some_and(|it| it.detour == Some(Detour::Island))
            };
            return wanted.contains(&new)
                || self.path(1, new, is_island).any(|address| wanted.contains(&address));
        }

        let (Expected::Target(old) | Expected::Flow(old) | Expected::Listed(old)) = expected;
        let starts_region =
            |old| self.region_at(old).is_some_and(|it| self.spans[it][0].addresses.start == old);
        let is_entry = |address| {
            starts_region(address) && (address != old || matches!(expected, Expected::Target(_)))
        };
        let is_passed = |unit: &Unit<'_>| unit.is_filler() && !is_entry(unit.address);
        let goal = self.path(0, old, is_passed).last().unwrap_or(old);
        let mut path = self.path(1, new, |unit| unit.is_filler() || unit.is_idle());
        if is_passed(&self.unit(0, goal)) {
            // The old code loops for ever here, and so must the new.
            return path
                .last()
                .is_some_and(|last| self.unit(1, last).operation == Operation::Branch);
        }
        let wanted = match self.counterpart(goal).filter(|_| !is_entry(goal)) {
            Some(exact) => exact..=exact,
            None => self.starts(goal),
        };
        path.any(|address| wanted.contains(&address))
    }

    pub(super) fn check_claim(&self, claim: &Claim) -> Result<()> {
        let Files { old, new, .. } = self.files;
        ensure!(
            self.leads_as_expected(claim.expected, claim.new),
            "the code from {} now leads to {}, which is not {}",
            old.describe(claim.site),
            new.describe(claim.new),
            match claim.expected {
                Expected::Target(it) | Expected::Flow(it) =>
                    format!("what was at {}", old.describe(it)),
                Expected::Listed(it) => new.describe(it),
            }
        );
        Ok(())
    }

    /// Whether any code or section has another address.
    pub(super) fn has_moved(&self) -> bool {
        let Files { old, new, .. } = self.files;
        let mut sections = old.sections.iter().zip(&new.sections);
        sections.any(|(old, new)| old.addresses.start != new.addresses.start)
            || self.walked.iter().flat_map(|it| &it.runs).any(|run| run.old != run.new)
    }

    /// The addresses that a map gives must be those that the walk has found.
    pub(super) fn check_map(&self) -> Result<()> {
        let Some(map) = self.files.map else { return Ok(()) };
        let met: usize = self.walked.iter().map(|walked| walked.listed).sum();
        ensure!(
            met == map.deleted.len() + map.inserted.len(),
            "the map lists edits that were not made"
        );
        // Nearly all are in code, and are the very runs that the walk has found.
        let mut walked = self.walked.iter().flat_map(|walked| &walked.runs).peekable();
        for run in &map.ranges {
            while walked.next_if(|it| it.old < run.old).is_some() {}
            if walked.peek().is_some_and(|it| (it.old, it.new) == (run.old, run.new)) {
                continue;
            }
            let found = match self.region_at(run.old) {
                Some(_) => self.counterpart(run.old),
                None => self.files.old.section_at(run.old).map(|_| self.data(run.old)),
            };
            ensure!(
                found.is_none_or(|found| found == run.new),
                "the map has the wrong new address for {}",
                self.files.old.describe(run.old)
            );
        }
        Ok(())
    }
}
