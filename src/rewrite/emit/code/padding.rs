//! What lies between functions: alignment, and the guard that instruction prefetch may run into.
//!
//! A linked object does not say how its functions were aligned, so that is read from the gaps.

use std::ops::Range;

use wavemend_decoder::{Isa, Operation, Property};

use super::item::Stretch;
use crate::code_object::elf::{KERNEL_ALIGNMENT, read_number};
use crate::code_object::{CodeObject, CodeSection};

/// `s_nop 0`, the same on every processor.
const NOP: u32 = 0xbf80_0000;
/// A guard made of nops has at least this many bytes.
const NOP_GUARD: u64 = 1024;

pub(in crate::rewrite::emit) enum Fill {
    /// This word, up to the next multiple of the alignment.
    Align(u64, u32),
    /// These old bytes.
    Copy(Range<u64>),
}

impl Fill {
    pub(super) fn end(&self, start: u64) -> u64 {
        match self {
            Self::Align(alignment, _) => start.next_multiple_of(*alignment),
            Self::Copy(old) => start + (old.end - old.start),
        }
    }
}

/// The padding before each stretch, and then that after the last. If nothing changes size, it
/// reproduces the old bytes.
pub(super) fn gaps(
    object: &CodeObject<'_>,
    section: CodeSection<'_>,
    stretches: &[Stretch<'_>],
) -> Vec<Vec<Fill>> {
    let end = section.address + section.bytes.len() as u64;
    let starts = [section.address].into_iter().chain(stretches.iter().map(|it| it.old.end));
    let ends = stretches.iter().map(|it| it.old.start).chain([end]);
    let gaps: Vec<Gap<'_>> =
        starts.zip(ends).map(|(start, end)| Gap::new(object, section, start..end)).collect();

    // If functions that are not kernels are aligned at all, they are all aligned alike.
    let callees = || gaps[..stretches.len()].iter().filter(|gap| gap.next == Next::Callee);
    let is_aligned = callees().any(|gap| !gap.padding.is_empty() && gap.guard.is_empty());
    let shared = callees().map(|gap| natural_alignment(gap.padding.end)).min();
    let callee_alignment = shared.filter(|_| is_aligned).unwrap_or(4).min(KERNEL_ALIGNMENT);

    let most = object.elf().sections[section.index].alignment().max(KERNEL_ALIGNMENT);
    let fills = gaps.iter().enumerate().map(|(position, gap)| {
        let natural = natural_alignment(gap.padding.end).min(most);
        let least = match gap.next {
            _ if position == stretches.len() => return gap.fills(1),
            Next::Kernel | Next::Data => KERNEL_ALIGNMENT,
            Next::Callee => callee_alignment,
        };
        let implied = (gap.padding.end - gap.padding.start + 1).next_power_of_two();
        gap.fills(if implied <= natural { implied.max(least) } else { least }.min(natural))
    });
    fills.collect()
}

fn natural_alignment(address: u64) -> u64 {
    1 << address.trailing_zeros().min(32)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Kernel,
    Callee,
    Data,
}

struct Gap<'a> {
    section: CodeSection<'a>,
    guard: Range<u64>,
    /// The rest of the gap.
    padding: Range<u64>,
    /// The size of a line of the instruction cache.
    line: u64,
    next: Next,
}

impl<'a> Gap<'a> {
    fn new(object: &CodeObject<'_>, section: CodeSection<'a>, old: Range<u64>) -> Self {
        let processor = object.target().processor;
        let mut symbols = object.function_symbols_at(old.end).iter();
        let next = if symbols.any(|symbol| symbol.descriptor.is_some()) {
            Next::Kernel
        } else if object.data_in_code().binary_search_by_key(&old.end, |it| it.start).is_ok() {
            Next::Data
        } else {
            Next::Callee
        };
        let line = if processor.has(Property::LongInstructionCacheLines) { 128 } else { 64 };
        let mut gap =
            Self { section, guard: old.start..old.start, padding: old.clone(), line, next };

        let first = gap.word(old.start).filter(|_| old.start.is_multiple_of(4));
        let run =
            old.clone().step_by(4).take_while(|&at| at + 4 <= old.end && gap.word(at) == first);
        let length = 4 * run.count() as u64;
        let isa = Isa::new(processor, processor.default_wave_size());
        let is_code_end = |word: u32| {
            isa.decode(&word.to_le_bytes()).is_ok_and(|it| it.operation() == Operation::CodeEnd)
        };
        if first.is_some_and(|word| word == NOP && length >= NOP_GUARD || is_code_end(word)) {
            gap.guard.end += length;
            gap.padding.start += length;
        }
        gap
    }

    fn word(&self, address: u64) -> Option<u32> {
        let bytes = self.section.bytes.get((address - self.section.address) as usize..)?;
        Some(read_number(bytes.get(..4)?) as u32)
    }

    fn fills(&self, alignment: u64) -> Vec<Fill> {
        let mut fills = Vec::new();
        let Self { guard, padding, line, .. } = self;
        if let Some(word) = self.word(guard.start).filter(|_| !guard.is_empty()) {
            // The compiler fills up a line, and then adds a fixed number of whole ones.
            let is_in_lines = guard.end.is_multiple_of(*line) && guard.end - guard.start >= *line;
            let line = if is_in_lines { *line } else { 1 };
            fills.push(Fill::Align(line, word));
            fills.push(Fill::Copy(guard.start.next_multiple_of(line)..guard.end));
        }

        // Only a last run of nops or zeros, shorter than the alignment, can be alignment.
        let last = (padding.end >= padding.start + 4).then(|| self.word(padding.end - 4)).flatten();
        let word = last.filter(|&word| word == 0).unwrap_or(NOP);
        let mut start = padding.end;
        while start >= padding.start + 4 && self.word(start - 4) == Some(word) {
            start -= 4;
        }
        if start < padding.start + 4 && alignment >= 4 {
            start = padding.start;
        }
        let kept = padding.start..start + (padding.end - start) / alignment * alignment;
        fills.extend((!kept.is_empty()).then_some(Fill::Copy(kept)));
        fills.push(Fill::Align(alignment, word));
        fills
    }
}
