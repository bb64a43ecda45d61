//! Finds where each function starts and ends.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use wavemend_decoder::{Class, Instruction, Isa, Operation, WaveSize};

use crate::code_object::elf::KERNEL_ALIGNMENT;
use crate::code_object::{CodeObject, FunctionSymbol};
use crate::ir::{Exit, Extent, Function, FunctionKind, Program};

/// One extent for each address that has a function symbol, and one for each stretch of other code.
pub(super) fn from_symbols<'a>(object: &'a CodeObject<'a>) -> Vec<Extent<'a>> {
    let processor = object.target().processor;
    let isa = Isa::new(processor, processor.default_wave_size());
    let mut extents = Vec::new();
    for section in object.code_sections() {
        let code = Section { object, isa, address: section.address, bytes: section.bytes };
        let symbols = object.function_symbols();
        let first = symbols.partition_point(|symbol| symbol.address < code.address);
        let last = symbols.partition_point(|symbol| symbol.address < code.end());
        let mut leaders = leaders(&symbols[first..last]).into_iter().peekable();
        let mut covered = code.address;
        while let Some(symbol) = leaders.next() {
            extents.extend(code.orphan(covered..symbol.address));
            let limit = leaders.peek().map_or(code.end(), |next| next.address);
            let extent = code.named(symbol, limit);
            covered = if extent.is_sized { extent.end } else { limit };
            if extent.start < extent.end {
                extents.push(extent);
            }
        }
        extents.extend(code.orphan(covered..code.end()));
    }
    extents
}

/// The symbol that represents each address. A size-0 symbol at or inside a sized function is an
/// empty kernel or a label, and says nothing about that code.
fn leaders<'s, 'a>(symbols: &'s [FunctionSymbol<'a>]) -> Vec<&'s FunctionSymbol<'a>> {
    let mut covered = 0;
    let mut leaders = Vec::new();
    for aliases in symbols.chunk_by(|a, b| a.address == b.address) {
        let rank = |symbol: &&FunctionSymbol<'_>| (symbol.size, symbol.descriptor.is_some());
        let Some(leader) = aliases.iter().rev().max_by_key(rank) else { continue };
        if leader.size > 0 || leader.descriptor.is_some() || leader.address >= covered {
            covered = leader.address.saturating_add(leader.size);
            leaders.push(leader);
        }
    }
    leaders
}

/// One code section.
struct Section<'a> {
    object: &'a CodeObject<'a>,
    isa: Isa,
    address: u64,
    bytes: &'a [u8],
}

impl<'a> Section<'a> {
    fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }

    fn slice(&self, range: Range<u64>) -> &'a [u8] {
        &self.bytes[(range.start - self.address) as usize..(range.end - self.address) as usize]
    }

    fn named(&self, symbol: &'a FunctionSymbol<'a>, limit: u64) -> Extent<'a> {
        let start = symbol.entry.clamp(symbol.address, limit);
        let declared_end = symbol.address.saturating_add(symbol.size);
        let is_sized = symbol.size > 0;
        let end = if is_sized {
            declared_end.clamp(start, limit)
        } else {
            let end = self.end_of_last_jump(start..limit);
            end.or_else(|| Some(self.without_padding(start..limit)?.end)).unwrap_or(start)
        };
        let kind = symbol.descriptor.map_or(FunctionKind::Callee, FunctionKind::Kernel);
        Extent {
            name: Cow::Borrowed(&symbol.name),
            symbol: symbol.address,
            start,
            end,
            bytes: self.slice(start..end),
            kind,
            is_sized,
            wave_size: symbol.descriptor.map_or(self.isa.wave_size(), |kernel| kernel.wave_size()),
            is_wave_size_assumed: false,
            is_cut_short: declared_end > limit && limit < self.end(),
        }
    }

    fn orphan(&self, gap: Range<u64>) -> Option<Extent<'a>> {
        let code = self.without_padding(gap.start.next_multiple_of(4).min(gap.end)..gap.end)?;
        Some(anonymous(code.start, self.slice(code), FunctionKind::Orphan, self.isa.wave_size()))
    }

    /// Code nearly always ends with one, and then only its padding has to be decoded.
    fn end_of_last_jump(&self, range: Range<u64>) -> Option<u64> {
        let words = self.slice(range.clone()).chunks(4).enumerate().rev();
        let mut decoded =
            words.filter(|it| it.1 != [0; 4]).map(|(at, it)| (at, self.isa.decode(it).ok()));
        let (at, last) = decoded.find(|it| !it.1.is_some_and(|it| is_padding(&it)))?;
        let leaves = matches!(last?.operation(), Operation::End | Operation::SetPc);
        (leaves && !self.object.has_data_in(range.clone()))
            .then_some(range.start + 4 * (at as u64 + 1))
    }

    /// From the first word that is neither padding nor declared data to the last.
    fn without_padding(&self, range: Range<u64>) -> Option<Range<u64>> {
        let data = self.object.data_in_code();
        let mut data = &data[data.partition_point(|data| data.end <= range.start)..];
        let mut code: Option<Range<u64>> = None;
        let mut address = range.start;
        while address < range.end {
            if let Some(here) = data.first().filter(|data| data.start <= address) {
                address = address.max(here.end.min(range.end).next_multiple_of(4));
                data = &data[1..];
                continue;
            }
            let rest = self.slice(address..range.end);
            if rest.iter().take(4).all(|&byte| byte == 0) {
                address += 4;
                continue;
            }
            let instruction = self.isa.decode(rest).ok();
            let size = instruction.map_or(4, |instruction| instruction.size() as u64);
            if !instruction.is_some_and(|instruction| is_padding(&instruction)) {
                code.get_or_insert(address..address).end = range.end.min(address + size);
            }
            address += size;
        }
        code
    }
}

fn is_padding(instruction: &Instruction) -> bool {
    instruction.class().intersects(Class::NOP) || instruction.operation() == Operation::CodeEnd
}

fn anonymous(start: u64, bytes: &[u8], kind: FunctionKind, wave_size: WaveSize) -> Extent<'_> {
    Extent {
        name: Cow::Owned(format!("sub_{start:x}")),
        symbol: start,
        start,
        end: start + bytes.len() as u64,
        bytes,
        kind,
        is_sized: false,
        wave_size,
        is_wave_size_assumed: false,
        is_cut_short: false,
    }
}

/// Starts a callee wherever something refers to code that has no symbol, as in a stripped object.
pub(super) fn split_orphans<'a>(program: &Program<'a>) -> Vec<Extent<'a>> {
    let extents = program.extents();
    if !extents.iter().any(|extent| matches!(extent.kind, FunctionKind::Orphan)) {
        return extents.to_vec();
    }
    let mut starts: Vec<u64> = extents
        .par_iter()
        .flat_map_iter(|extent| possible_callees(extent, &program.lift(extent)))
        .collect();
    starts.extend(program.object().code_pointers());
    starts.retain(|start| start.is_multiple_of(4));
    starts.sort_unstable();
    starts.dedup();

    let mut split = Vec::new();
    for extent in extents {
        if !matches!(extent.kind, FunctionKind::Orphan) {
            split.push(extent.clone());
            continue;
        }
        let code = Section {
            object: program.object(),
            isa: program.isa(extent.wave_size),
            address: extent.start,
            bytes: extent.bytes,
        };
        let first = starts.partition_point(|&start| start < extent.start);
        let last = starts.partition_point(|&start| start < extent.end);
        let ends = starts[first..last].iter().copied().chain([extent.end]);
        let mut piece = (extent.start, FunctionKind::Orphan);
        for end in ends {
            let (start, kind) = std::mem::replace(&mut piece, (end, FunctionKind::Callee));
            if let Some(used) = code.without_padding(start..end) {
                split.push(anonymous(start, code.slice(start..used.end), kind, extent.wave_size));
            }
        }
    }
    split
}

/// Outside HSA, no symbol marks the entry points. A function counts as one if it is aligned like a
/// kernel, nothing refers to it, and it shows no sign of the calling convention.
pub(super) fn find_entry_points(program: &mut Program<'_>) {
    let object = program.object();
    if object.describes_every_kernel() {
        return;
    }
    let survey = |extent: &Extent<'_>| {
        let function = program.lift(extent);
        (acts_as_callee(&function), possible_callees(extent, &function))
    };
    let (callees, targets): (Vec<bool>, Vec<Vec<u64>>) =
        program.extents().par_iter().map(survey).unzip();
    let pointers = object.code_pointers().iter().copied();
    let referenced: FxHashSet<u64> = targets.into_iter().flatten().chain(pointers).collect();
    for (extent, is_callee) in program.extents.iter_mut().zip(callees) {
        if matches!(extent.kind, FunctionKind::Callee)
            && extent.start.is_multiple_of(KERNEL_ALIGNMENT)
            && !is_callee
            && !referenced.contains(&extent.start)
        {
            extent.kind = FunctionKind::EntryPoint;
        }
    }
}

/// It starts by waiting for its caller, or it returns or makes a tail call.
fn acts_as_callee(function: &Function) -> bool {
    let leaves = |exit| matches!(exit, Exit::Return | Exit::ReturnOrTailCall | Exit::TailCall(_));
    function.insts.first().is_some_and(|first| first.is(Class::WAIT))
        || function.cfg.exits().any(leaves)
}

/// Every address that `function` refers to, but for the targets of its own branches.
pub(super) fn possible_callees(extent: &Extent<'_>, function: &Function) -> Vec<u64> {
    let mut jump_targets = Vec::new();
    let mut targets: Vec<u64> = function.references.iter().map(|found| found.target).collect();
    for block in function.cfg.blocks() {
        let last = function.last_in(block);
        let leaves = |target: &u64| !(extent.start..extent.end).contains(target);
        match last.operation {
            Operation::Call => targets.extend(last.branch_target()),
            Operation::SetPc | Operation::AddPc => {
                let successors = function.cfg.successors(block).iter();
                jump_targets.extend(successors.map(|&block| function.block_address(block)));
            }
            _ => targets.extend(last.branch_target().filter(leaves)),
        }
    }
    // Without symbols a tail call looks like a long branch. Treating it as one is harmless.
    jump_targets.sort_unstable();
    targets.retain(|target| jump_targets.binary_search(target).is_err());
    targets
}
