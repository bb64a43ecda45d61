//! Cuts the code of both files into corresponding regions, at the function symbols.

use std::ops::Range;

use super::image::{Image, Symbol};
use super::{Files, Result, ensure};

/// From one function symbol to the next.
#[derive(Clone)]
pub(super) struct Span {
    pub addresses: Range<u64>,
    /// How far the sizes of symbols reach into it, if any symbol with a size covers its start.
    pub sized_end: Option<u64>,
}

/// The old and the new span of each region, in order.
pub(super) fn find(files: &Files<'_>) -> Result<Vec<[Span; 2]>> {
    let Files { old, new, .. } = files;
    // The start and the end of each function, old and new. A section's start counts as one.
    let mut marks: Vec<(usize, [Range<u64>; 2])> = Vec::new();
    for &section in old.loaded.iter().filter(|&&section| old.sections[section].is_code()) {
        let start = |image: &Image<'_>| image.sections[section].addresses.start;
        marks.push((section, [start(old)..start(old), start(new)..start(new)]));
    }
    for (before, after) in old.symbols.iter().zip(&new.symbols) {
        if let Some(section) =
            before.section.filter(|_| before.is_function() && old.is_in_code(before))
            && !old.sections[section].addresses.is_empty()
        {
            // A size that was corrected said nothing about the code.
            let is_resized = files.is_resized(before);
            let covered =
                |it: &Symbol<'_>| it.address..if is_resized { it.address } else { it.end() };
            marks.push((section, [covered(before), covered(after)]));
        }
    }
    // Hand-written code may mark a kernel with a mere label, or only with its descriptor.
    for kernel in &files.kernels {
        let [before, after] = kernel.starts;
        let section = old.section_at(before).filter(|_| old.is_code(before));
        marks.extend(section.map(|section| (section, [before..before, after..after])));
    }
    marks.sort_by_key(|(section, ends)| (old.sections[*section].addresses.start, ends[0].start));

    let mut regions = Vec::new();
    for marks in marks.chunk_by(|a, b| a.0 == b.0) {
        let section_ends = [old, new].map(|image| image.sections[marks[0].0].addresses.end);
        let mut covered = [0; 2];
        let mut groups = marks.chunk_by(|a, b| a.1[0].start == b.1[0].start).peekable();
        while let Some(group) = groups.next() {
            let spans = [0, 1].map(|side| {
                let start = group[0].1[side].start;
                let end = groups.peek().map_or(section_ends[side], |next| next[0].1[side].start);
                covered[side] = group.iter().map(|it| it.1[side].end).fold(covered[side], u64::max);
                let sized_end = Some(covered[side].min(end)).filter(|_| covered[side] > start);
                Span { addresses: start..end, sized_end }
            });
            let Range { start, end } = spans[1].addresses;
            ensure!(
                start <= end && group.iter().all(|it| it.1[1].start == start),
                "the symbols around {} are no longer in the same order",
                old.describe(spans[0].addresses.start)
            );
            regions.push(spans);
        }
    }
    Ok(regions)
}
