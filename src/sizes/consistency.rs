//! Checks a symbol's size against the object itself.
//!
//! Nearly every function ends in a terminator that only padding follows, which one word shows.
//! Only the others are lifted.

use wavemend_decoder::{Class, Isa, Operation, Target};

use super::{Problem, ProblemKind, Symbol};
use crate::code_object::{FunctionSymbol, KernelDescriptor};
use crate::ir::{BlockId, Exit, Extent, Function, FunctionKind, Inst, InstId, Program};
use crate::rules::Severity;

const LONGEST_INSTRUCTION: u64 = 20;

pub(super) struct Inconsistency {
    kind: ProblemKind,
    severity: Severity,
    expected: u64,
    actual: u64,
    message: String,
}

impl Inconsistency {
    fn new(kind: ProblemKind, expected: u64, actual: u64, message: String) -> Self {
        Self { kind, severity: Severity::Error, expected, actual, message }
    }

    pub(super) fn into_problem(self, target: Target, symbol: &Symbol) -> Problem {
        let problem = Problem::about(self.kind, target, symbol, self.message);
        Problem { severity: self.severity, ..problem.comparing(self.expected, self.actual) }
    }
}

pub(super) fn size_of(program: &Program<'_>, symbol: &FunctionSymbol<'_>) -> u64 {
    match symbol.size {
        0 => unsized_code(program, symbol).map_or(0, |extent| extent.end - symbol.address),
        size => size,
    }
}

pub(super) fn faults(
    program: &Program<'_>,
    symbol: &FunctionSymbol<'_>,
) -> impl Iterator<Item = Inconsistency> {
    let against_code = against_code(program, symbol);
    let size = against_code.as_ref().map_or_else(|| size_of(program, symbol), |it| it.expected);
    [against_code, between_tables(symbol), prefetch(program, symbol, size)].into_iter().flatten()
}

pub(super) fn corrected_size(program: &Program<'_>, symbol: &FunctionSymbol<'_>) -> Option<u64> {
    let from_code = against_code(program, symbol).map(|fault| fault.expected);
    from_code.or_else(|| between_tables(symbol).map(|_| symbol.size))
}

/// The code of a size-0 symbol, unless it is an empty kernel at another function's address.
fn unsized_code<'p, 'a>(
    program: &'p Program<'a>,
    symbol: &FunctionSymbol<'_>,
) -> Option<&'p Extent<'a>> {
    program.extent_at(symbol.entry).filter(|it| it.symbol == symbol.address && !it.is_sized)
}

fn between_tables(symbol: &FunctionSymbol<'_>) -> Option<Inconsistency> {
    let dynamic = symbol.dynamic_size.filter(|&size| size != symbol.size)?;
    let message = format!("size is {} in .symtab, but {dynamic} in .dynsym", symbol.size);
    Some(Inconsistency::new(ProblemKind::TablesDisagree, symbol.size, dynamic, message))
}

/// A prefetch past the function only wastes time. One past the section can fault.
fn prefetch(
    program: &Program<'_>,
    symbol: &FunctionSymbol<'_>,
    size: u64,
) -> Option<Inconsistency> {
    let reach = symbol.descriptor?.instruction_prefetch_bytes();
    let lines =
        |end: u64| end.saturating_sub(symbol.entry).div_ceil(KernelDescriptor::PREFETCH_LINE);
    let needed = lines(symbol.address.saturating_add(size))
        .max(1)
        .saturating_mul(KernelDescriptor::PREFETCH_LINE);
    if reach <= needed {
        return None;
    }
    let (section_end, _) = rest_of_section(program, symbol)?;
    let (severity, beyond) = if reach > lines(section_end) * KernelDescriptor::PREFETCH_LINE {
        (Severity::Error, "section")
    } else {
        (Severity::Warning, "function")
    };
    let message = format!(
        "inst_pref_size covers {reach} bytes, past the end of the {beyond}; the code has {size}"
    );
    Some(Inconsistency {
        severity,
        ..Inconsistency::new(ProblemKind::PrefetchPastCode, needed, reach, message)
    })
}

/// The end of the symbol's section, and the bytes from its entry to there.
fn rest_of_section<'a>(
    program: &Program<'a>,
    symbol: &FunctionSymbol<'_>,
) -> Option<(u64, &'a [u8])> {
    let sections = program.object().code_sections();
    let section = sections[..sections.partition_point(|it| it.address <= symbol.address)].last()?;
    let rest = section.bytes.get(usize::try_from(symbol.entry - section.address).ok()?..)?;
    Some((symbol.entry + rest.len() as u64, rest))
}

fn against_code(program: &Program<'_>, symbol: &FunctionSymbol<'_>) -> Option<Inconsistency> {
    let size = symbol.size;
    if size == 0 {
        // An empty kernel may hold a prologue, but never a terminator.
        let extent = unsized_code(program, symbol)?;
        let (isa, expected) = (isa_of(program, extent), extent.end - symbol.address);
        let has_terminator = extent.bytes.chunks_exact(4).rev().any(|it| is_terminator(isa, it));
        let message = format!("size is 0, but the code has {expected} bytes");
        return has_terminator
            .then(|| Inconsistency::new(ProblemKind::ZeroSize, expected, 0, message));
    }

    let (section_end, code) = rest_of_section(program, symbol)?;
    let end = symbol.address.saturating_add(size);
    let next = next_function(program, symbol, end).filter(|next| next.address < section_end);
    let limit = next.map_or(section_end, |next| next.address).max(symbol.entry);
    let extent = program.extent_at(symbol.entry).filter(|it| it.symbol == symbol.address);
    let extents = program.extents();
    let last = extents[..extents.partition_point(|it| it.start < limit)].last();
    let code_end = last.map_or(0, |last| last.end).clamp(symbol.entry, limit);
    let up_to = |end: u64| &code[..(end.clamp(symbol.entry, limit) - symbol.entry) as usize];

    let ends_cleanly = |extent| {
        let last_word = up_to(end).last_chunk::<4>().filter(|_| size.is_multiple_of(4));
        last_word.is_some_and(|word| is_terminator(isa_of(program, extent), word))
    };
    if (code_end..=limit).contains(&end) && extent.is_none_or(ends_cleanly) {
        return None;
    }

    // Lift all that could belong to the function, with room for an instruction that is cut.
    let mut widened = extent?.clone();
    widened.bytes = up_to(code_end.max(end).saturating_add(LONGEST_INSTRUCTION));
    widened.end = widened.start + widened.bytes.len() as u64;
    let function = program.lift(&widened);
    let cut = function.insts.iter().find(|inst| inst.address < end && end < inst.end());
    let reached =
        reached_end(program, &function, end).min(cut.map_or(0, |it| it.end()).max(code_end));

    let (kind, true_end, fault) = if end > limit {
        let true_end = end_without_padding(&function).unwrap_or(symbol.entry);
        match next {
            Some(next) => {
                let fault = format!("overlaps `{}` by {} bytes", next.name, end - limit);
                (ProblemKind::OverlapsNextFunction, true_end, fault)
            }
            None => {
                let fault = format!("ends {} bytes past its section", end - limit);
                (ProblemKind::PastSection, true_end, fault)
            }
        }
    } else if let Some(cut) = cut.filter(|_| is_code(&widened, &function, end)) {
        let fault = format!("cuts the instruction at {:#x}", cut.address);
        (ProblemKind::CutsInstruction, reached.max(cut.end()), fault)
    } else if reached > end {
        (ProblemKind::LeavesCodeOutside, reached, "leaves reachable code outside".to_owned())
    } else {
        return None;
    };
    let expected = true_end - symbol.address;
    let message = format!("size {size} {fault}; the code has {expected} bytes");
    Some(Inconsistency::new(kind, expected, size, message))
}

/// A size-0 symbol that is not a kernel and lies before `end` is only a label.
fn next_function<'a>(
    program: &Program<'a>,
    symbol: &FunctionSymbol<'_>,
    end: u64,
) -> Option<&'a FunctionSymbol<'a>> {
    let symbols = program.object().function_symbols();
    let later = &symbols[symbols.partition_point(|it| it.address <= symbol.address)..];
    later.iter().find(|it| it.size > 0 || it.descriptor.is_some() || it.address >= end)
}

fn isa_of(program: &Program<'_>, extent: &Extent<'_>) -> Isa {
    Isa::new(program.object().target().processor, extent.wave_size)
}

fn is_terminator(isa: Isa, word: &[u8]) -> bool {
    use Operation::*;
    isa.decode(word).is_ok_and(|it| matches!(it.operation(), End | SetPc | Branch | ReturnFromTrap))
}

/// Whether the instruction around `end` is real. Data after the last terminator may decode too.
fn is_code(extent: &Extent<'_>, function: &Function, end: u64) -> bool {
    let inst = InstId::new(function.insts.raw.partition_point(|inst| inst.end() <= end));
    !(end - extent.start).is_multiple_of(4)
        || function.cfg.order.contains(&function.cfg.block_of(inst))
}

/// The end of the last instruction that an entry leads to.
fn reached_end(program: &Program<'_>, function: &Function, declared_end: u64) -> u64 {
    let starts_callee = |address| {
        let extent = program.extent_at(address).filter(|_| address >= declared_end);
        extent.is_some_and(|it| it.start == address && matches!(it.kind, FunctionKind::Callee))
    };
    let mut is_seen = function.cfg.table(false);
    let mut pending = function.cfg.entries.clone();
    let mut end = 0;
    while let Some(index) = pending.pop() {
        if std::mem::replace(&mut is_seen[index], true) {
            continue;
        }
        let block = &function.cfg[index];
        let last = function.last_in(index);
        end = end.max(last.end());
        // In a stripped object, a function without a symbol may follow a tail call, or a call
        // that never returns.
        let may_leave = matches!(block.exit, Exit::Call(_))
            || last.operation == Operation::SetPc && function.descriptor().is_none();
        let stays = |&&next: &&BlockId| !(may_leave && starts_callee(function.block_address(next)));
        pending.extend(function.cfg.successors(index).iter().filter(stays));
    }
    end
}

/// Where the code ends once the padding of an oversized symbol is left out. Blocks that only a
/// computed jump leads to count as code.
fn end_without_padding(function: &Function) -> Option<u64> {
    let is_padding = |inst: &&Inst| {
        inst.is(Class::NOP)
            || inst.operation == Operation::CodeEnd
            || inst.instruction.words() == [0]
    };
    function.insts.iter().rev().find(|inst| !is_padding(inst)).map(Inst::end)
}
