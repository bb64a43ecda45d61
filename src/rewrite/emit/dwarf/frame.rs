//! `.debug_frame` and `.eh_frame`: the code that each entry covers, and the steps through it.

use gimli::{BaseAddresses, CieOrFde, DwCfa, FrameDescriptionEntry, LittleEndian, UnwindSection};

use super::splice::{Cursor, Field, Problem, Reader, Result, Spliced, Splicer};
use crate::code_object::debug::without_vendor_marks;
use crate::rewrite::emit::addresses::AddressMap;

/// The operands of each instruction that does not move through the code, by opcode: `n` is a LEB128
/// number, and `e` an expression, which is kept as it is.
const OPERANDS: [(&[u8], &str); 6] = [
    (&[0x00, 0x0a, 0x0b], ""),
    (&[0x06, 0x07, 0x08, 0x0d, 0x0e, 0x13, 0x2e], "n"),
    (&[0x05, 0x09, 0x0c, 0x11, 0x12, 0x14, 0x15, 0x2f], "nn"),
    // LLVM's two that name an address space.
    (&[0x30, 0x31], "nnn"),
    (&[0x0f], "e"),
    (&[0x10, 0x16], "ne"),
];

/// The instructions that advance by an operand, and its width.
const ADVANCES: [(DwCfa, usize); 3] = [
    (gimli::DW_CFA_advance_loc1, 1),
    (gimli::DW_CFA_advance_loc2, 2),
    (gimli::DW_CFA_advance_loc4, 4),
];

/// Three instructions keep an operand in these bits of their opcode.
const PACKED_OPERAND: u8 = 0x3f;

pub(super) fn rewrite(old: &[u8], section: usize, addresses: &AddressMap<'_>) -> Result<Spliced> {
    let header = &addresses.elf().sections[section];
    let is_eh = header.name == ".eh_frame";
    let bases = BaseAddresses::default().set_eh_frame(header.address);
    let readable = without_vendor_marks(old);
    let entries = if is_eh {
        entries(&gimli::EhFrame::new(&readable, LittleEndian), &bases)?
    } else {
        entries(&gimli::DebugFrame::new(&readable, LittleEndian), &bases)?
    };

    let mut splicer = Splicer::new(old);
    let heads: Result<Vec<_>> =
        entries.iter().map(|entry| rewrite_entry(entry, is_eh, &mut splicer, addresses)).collect();
    let mut spliced = splicer.finish();
    for (entry, head) in entries.iter().zip(heads?) {
        spliced.set_unit_length(&head.length);
        let common = spliced.offset(entry.cie().offset());
        let pointer_at = spliced.offset(head.common.bytes.start);
        spliced
            .set(&head.common, if is_eh { pointer_at.wrapping_sub(common) } else { common } as u64);

        let encoding = entry.cie().fde_address_encoding();
        let mut start = addresses.address(entry.initial_address());
        if encoding.is_some_and(|it| it.application() == gimli::DW_EH_PE_pcrel) {
            let offset = spliced.offset(head.start.bytes.start) as u64;
            start = start.wrapping_sub(addresses.placement.addresses[section] + offset);
        }
        spliced.set(&head.start, start);
    }
    Ok(spliced)
}

fn entries<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
) -> Result<Vec<FrameDescriptionEntry<Reader<'a>>>> {
    let mut found = Vec::new();
    let mut entries = section.entries(bases);
    while let Some(entry) = entries.next()? {
        if let CieOrFde::Fde(partial) = entry {
            found.push(partial.parse(S::cie_from_offset)?);
        }
    }
    Ok(found)
}

/// The fields of an entry that depend on where it ends up.
struct Head {
    length: Field,
    common: Field,
    start: Field,
}

fn rewrite_entry(
    entry: &FrameDescriptionEntry<Reader<'_>>,
    is_eh: bool,
    splicer: &mut Splicer<'_>,
    addresses: &AddressMap<'_>,
) -> Result<Head> {
    let common = entry.cie();
    if common.has_lsda() || common.personality().is_some() {
        return Err(Problem::Unsupported("it refers to exception handlers"));
    }
    let width = match common.fde_address_encoding().map(|encoding| encoding.format()) {
        None | Some(gimli::DW_EH_PE_absptr) => common.address_size().into(),
        Some(gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4) => 4,
        Some(gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8) => 8,
        Some(_) => return Err(Problem::Unsupported("its addresses have an unusual encoding")),
    };
    let mut cursor = splicer.cursor(entry.offset());
    let length = cursor.unit_length()?;
    let pointer = cursor.fixed(if is_eh { 4 } else { length.bytes.len() })?;
    let head = Head { length, common: pointer, start: cursor.fixed(width)? };
    let size = cursor.fixed(width)?;
    if common.augmentation().is_some() {
        let length = cursor.leb128()?.value;
        cursor.take(length)?;
    }
    let Some(section) = addresses.code_section(entry.initial_address()) else { return Ok(head) };
    let code = addresses.range_in(section, entry.initial_address()..entry.end_address());
    splicer.set(&size, code.end - code.start)?;

    let factor = common.code_alignment_factor().max(1);
    let (mut old, mut new) = (entry.initial_address(), code.start);
    let (mut used, mut growth) = (cursor.offset, 0);
    while cursor.offset < head.length.unit_end() {
        let start = cursor.offset;
        let opcode = cursor.byte()?;
        if let Some(units) = advance(opcode, &mut cursor)? {
            old = old.wrapping_add(units.wrapping_mul(factor));
            let next = addresses.start_in(section, old).clamp(new, code.end);
            let new_units = (next - std::mem::replace(&mut new, next)) / factor;
            if new_units != units {
                let bytes = encode_advance(new_units);
                growth += bytes.len() as isize - (cursor.offset - start) as isize;
                splicer.replace(start..cursor.offset, &bytes);
            }
        }
        if DwCfa(opcode) != gimli::DW_CFA_nop {
            used = cursor.offset;
        }
    }
    if growth != 0 {
        let size = (used - entry.offset()).saturating_add_signed(growth);
        let padding = size.next_multiple_of(if is_eh { 4 } else { 8 }) - size;
        splicer.replace(used..cursor.offset, &[gimli::DW_CFA_nop.0; 8][..padding]);
    }
    Ok(head)
}

/// Reads the operands of an instruction, and returns how far it advances, if it is one that does.
fn advance(opcode: u8, cursor: &mut Cursor<'_>) -> Result<Option<u64>> {
    if let Some(&(_, width)) = ADVANCES.iter().find(|advance| advance.0 == DwCfa(opcode)) {
        return Ok(Some(cursor.fixed(width)?.value));
    }
    let operands = match DwCfa(opcode & !PACKED_OPERAND) {
        gimli::DW_CFA_advance_loc => return Ok(Some((opcode & PACKED_OPERAND).into())),
        gimli::DW_CFA_offset => "n",
        gimli::DW_CFA_restore => "",
        _ => match OPERANDS.iter().find(|row| row.0.contains(&opcode)) {
            Some(row) => row.1,
            None => return Err(Problem::Unsupported("it has an unknown call frame instruction")),
        },
    };
    for operand in operands.chars() {
        if operand == 'e' {
            let length = cursor.leb128()?.value;
            cursor.take(length)?;
        } else {
            cursor.skip_leb128()?;
        }
    }
    Ok(None)
}

fn encode_advance(units: u64) -> Vec<u8> {
    if units <= PACKED_OPERAND.into() {
        return vec![gimli::DW_CFA_advance_loc.0 | units as u8];
    }
    let fitting = ADVANCES.into_iter().find(|&(_, width)| units >> (8 * width) == 0);
    let (opcode, width) = fitting.unwrap_or(ADVANCES[2]);
    [&[opcode.0], &units.to_le_bytes()[..width]].concat()
}
