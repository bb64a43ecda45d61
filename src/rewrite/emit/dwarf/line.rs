//! `.debug_line`: the same rows, at their new addresses.

use std::ops::Range;

use gimli::leb128::write::Leb128;
use gimli::{DebugLineOffset, DwLne, DwLns, LineProgramHeader, LittleEndian};

use super::splice::{Problem, Reader, Result, Spliced, Splicer};
use crate::rewrite::emit::addresses::AddressMap;

pub(super) fn rewrite(old: &[u8], addresses: &AddressMap<'_>) -> Result<Spliced> {
    let mut splicer = Splicer::new(old);
    let mut lengths = Vec::new();
    let mut cursor = splicer.cursor(0);
    while !cursor.is_at_end() {
        let offset = DebugLineOffset(cursor.offset);
        let length = cursor.unit_length()?;
        cursor.offset = length.unit_end();
        if length.value > 0 {
            let unit = gimli::DebugLine::new(old, LittleEndian).program(offset, 8, None, None)?;
            let header = unit.header();
            let program = cursor.offset - header.raw_program_buf().len()..cursor.offset;
            let sequence = Sequence::default();
            Rewriter { header, addresses, splicer: &mut splicer, sequence }.run(program)?;
            lengths.push(length);
        }
    }
    let mut spliced = splicer.finish();
    lengths.iter().for_each(|length| spliced.set_unit_length(length));
    Ok(spliced)
}

#[derive(Default)]
struct Sequence {
    /// `None` where the lines are those of discarded code.
    section: Option<usize>,
    /// The address of the last row, old and new.
    row: (u64, u64),
    /// How far the old address has advanced since then, and the operations that did it.
    advance: u64,
    advancers: Vec<Range<usize>>,
    has_advanced_line: bool,
}

/// An operation that adds a row.
#[derive(Clone, Copy)]
enum RowOperation {
    /// A special opcode, without its address advance.
    Special(u8),
    Copy,
    End,
}

struct Rewriter<'r, 'a> {
    header: &'r LineProgramHeader<Reader<'a>>,
    addresses: &'r AddressMap<'r>,
    splicer: &'r mut Splicer<'a>,
    sequence: Sequence,
}

impl Rewriter<'_, '_> {
    fn unit(&self) -> u64 {
        self.header.minimum_instruction_length().into()
    }

    /// What `DW_LNS_const_add_pc` adds, in units of the minimum instruction length.
    fn constant_advance(&self) -> u64 {
        ((u8::MAX - self.header.opcode_base()) / self.header.line_range()).into()
    }

    fn run(&mut self, program: Range<usize>) -> Result<()> {
        let (base, range) = (self.header.opcode_base(), self.header.line_range());
        let mut cursor = self.splicer.cursor(program.start);
        while cursor.offset < program.end {
            let start = cursor.offset;
            let opcode = cursor.byte()?;
            if let Some(special) = opcode.checked_sub(base) {
                let advance = u64::from(special / range) * self.unit();
                self.add_row(RowOperation::Special(base + special % range), advance, start)?;
                continue;
            }
            let advance = match DwLns(opcode) {
                gimli::DW_LNS_advance_pc => cursor.leb128()?.value.wrapping_mul(self.unit()),
                gimli::DW_LNS_const_add_pc => self.constant_advance() * self.unit(),
                gimli::DW_LNS_fixed_advance_pc => cursor.fixed(2)?.value,
                gimli::DW_LNS_copy => {
                    self.add_row(RowOperation::Copy, 0, start)?;
                    continue;
                }
                DwLns(0) => {
                    let length = cursor.leb128()?.value;
                    let operands = cursor.offset;
                    let operation = cursor.take(length)?.first().copied().map(DwLne);
                    if operation == Some(gimli::DW_LNE_end_sequence) {
                        self.add_row(RowOperation::End, 0, start)?;
                        self.sequence = Sequence::default();
                    } else if operation == Some(gimli::DW_LNE_set_address) {
                        self.set_address(operands + 1..cursor.offset)?;
                    }
                    continue;
                }
                _ => {
                    self.sequence.has_advanced_line |= DwLns(opcode) == gimli::DW_LNS_advance_line;
                    let operands = self.header.standard_opcode_lengths()[usize::from(opcode) - 1];
                    (0..operands).try_for_each(|_| cursor.skip_leb128())?;
                    continue;
                }
            };
            self.sequence.advance = self.sequence.advance.wrapping_add(advance);
            self.sequence.advancers.push(start..cursor.offset);
        }
        Ok(())
    }

    fn set_address(&mut self, bytes: Range<usize>) -> Result<()> {
        let field = self.splicer.cursor(bytes.start).fixed(bytes.len())?;
        let section = self.addresses.code_section(field.value);
        let new = section.map_or(field.value, |it| self.addresses.start_in(it, field.value));
        self.sequence = Sequence { section, row: (field.value, new), ..Sequence::default() };
        self.splicer.set(&field, new)
    }

    /// `at` is the offset of the operation, and `own_advance` what it adds to the address.
    fn add_row(&mut self, row: RowOperation, own_advance: u64, at: usize) -> Result<()> {
        let Some(section) = self.sequence.section else { return Ok(()) };
        let old_advance = std::mem::take(&mut self.sequence.advance).wrapping_add(own_advance);
        let (old_before, new_before) = self.sequence.row;
        let old = old_before.wrapping_add(old_advance);
        let new = match row {
            RowOperation::End => self.addresses.range_in(section, old_before..old).end,
            RowOperation::Special(_) | RowOperation::Copy => self.addresses.start_in(section, old),
        };
        self.sequence.row = (old, new);

        let advance = new.wrapping_sub(new_before);
        if advance != old_advance {
            if !advance.is_multiple_of(self.unit()) {
                return Err(Problem::Unsupported("code moves by less than the table can say"));
            }
            for advancer in &self.sequence.advancers {
                self.splicer.replace(advancer.clone(), &[]);
            }
            self.encode(row, advance / self.unit(), at);
        }
        self.sequence.advancers.clear();
        self.sequence.has_advanced_line = false;
        Ok(())
    }

    /// Chooses the operations that LLVM's assembler would.
    fn encode(&mut self, row: RowOperation, units: u64, at: usize) {
        let header = self.header;
        let same_line = u8::try_from(-i16::from(header.line_base())).ok();
        let same_line = same_line.filter(|&it| it < header.line_range());
        let same_line = same_line.and_then(|it| it.checked_add(header.opcode_base()));
        let copy = gimli::DW_LNS_copy.0;
        // The special opcode for no advance, and what adds the row once the address is right.
        let (base, plain) = match row {
            RowOperation::Special(opcode) if Some(opcode) != same_line => (Some(opcode), opcode),
            RowOperation::End => (None, 0),
            _ if units == 0 || self.sequence.has_advanced_line => (same_line, copy),
            _ => (same_line, same_line.unwrap_or(copy)),
        };
        let special = |units: u64| {
            let added = units.checked_mul(header.line_range().into())?;
            base?.checked_add(added.try_into().ok()?)
        };
        let beyond_constant = units.checked_sub(self.constant_advance());
        if units == 0 {
            self.splicer.replace(at..at + 1, &[plain]);
        } else if let Some(opcode) = special(units) {
            self.splicer.replace(at..at + 1, &[opcode]);
        } else if let Some(opcode) = beyond_constant.and_then(special) {
            self.splicer.replace(at..at + 1, &[gimli::DW_LNS_const_add_pc.0, opcode]);
        } else if beyond_constant == Some(0) {
            self.splicer.replace(at..at + 1, &[gimli::DW_LNS_const_add_pc.0, plain]);
        } else {
            let operand = Leb128::unsigned(units);
            let bytes = [&[gimli::DW_LNS_advance_pc.0], operand.bytes(), &[plain]].concat();
            self.splicer.replace(at..at + 1, &bytes);
        }
    }
}
