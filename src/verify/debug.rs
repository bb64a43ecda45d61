//! Checks debug data, by reading both files as a debugger would.

use std::borrow::Cow;
use std::ops::Range;

use gimli::{
    AttributeValue, BaseAddresses, CallFrameInstruction, CieOrFde, DwOp, EndianSlice, LittleEndian,
    RawLocListEntry, RawRngListEntry, UnitRef, UnwindSection,
};
use goblin::elf::section_header::SHF_COMPRESSED;

use super::image::Image;
use super::places::Places;
use super::{Result, VerifyError, ensure, symbols};
use crate::code_object::debug::{expand, without_vendor_marks};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Whether this check answers for the section.
pub(super) fn holds_addresses(section: &str) -> bool {
    let kinds = [
        "info", "types", "line", "addr", "aranges", "ranges", "rnglists", "loc", "loclists",
        "frame", "macro",
    ];
    section.starts_with(".eh_frame")
        || section.strip_prefix(".debug_").is_some_and(|it| kinds.contains(&it))
}

impl From<gimli::Error> for VerifyError {
    fn from(error: gimli::Error) -> Self {
        Self(format!("the debug data cannot be read: {error}"))
    }
}

/// One thing that debug data says, in terms that can be compared between the files.
#[derive(PartialEq, Debug)]
enum Fact<'a> {
    /// An address, and numbers that go with it.
    At(u64, [u64; 4]),
    /// The address just past some code, and where that code starts.
    Range(Range<u64>),
    /// An address in a sequence of lines that the linker has discarded, or any other number.
    Number(u64),
    Bytes(&'a [u8]),
    Value(AttributeValue<Reader<'a>>),
    Step(CallFrameInstruction<usize>),
}

type Facts<'a> = Vec<Fact<'a>>;

pub(super) fn check(places: &Places<'_, '_>) -> Result<()> {
    let images = [&places.files.old, &places.files.new];
    let [old, new] = images.map(|image| gimli::DwarfSections::load(|id| load(image, id.name())));
    let sections = [old?, new?];
    let dwarfs =
        sections.each_ref().map(|it| it.borrow(|section| Reader::new(section, LittleEndian)));

    let [old, new] = dwarfs
        .each_ref()
        .map(|it| it.units().chain(it.type_units()).collect::<gimli::Result<Vec<_>>>());
    let (old, new) = (old?, new?);
    ensure!(old.len() == new.len(), "the number of compilation units differs");
    for (old, new) in old.into_iter().zip(new) {
        let units = [dwarfs[0].unit(old)?, dwarfs[1].unit(new)?];
        let units = [units[0].unit_ref(&dwarfs[0]), units[1].unit_ref(&dwarfs[1])];
        check_entries(places, units)?;
        check_lines(places, units)?;
    }
    compare(places, ".debug_aranges", &address_ranges(&dwarfs[0])?, &address_ranges(&dwarfs[1])?)?;

    for name in [".debug_frame", ".eh_frame"] {
        let bytes = [load(images[0], name)?, load(images[1], name)?];
        let bytes = bytes.each_ref().map(|bytes| without_vendor_marks(bytes));
        compare(
            places,
            name,
            &frames(images[0], name, &bytes[0])?,
            &frames(images[1], name, &bytes[1])?,
        )?;
    }
    ensure!(
        is_index_right(images[1]) || !is_index_right(images[0]),
        ".eh_frame_hdr does not match .eh_frame"
    );
    Ok(())
}

fn compare<'a>(
    places: &Places<'_, '_>,
    section: &str,
    old: &[Fact<'a>],
    new: &[Fact<'a>],
) -> Result<()> {
    let image = &places.files.old;
    // An address alone does not say whether it starts something or ends it.
    let is_point = |old: u64, new: u64| match image.section_at(old) {
        None => old == new,
        Some(_) => {
            places.starts(old).contains(&new)
                || old > 0 && image.is_code(old - 1) && places.is_end(&(old - 1..old), &(new..new))
        }
    };
    for (before, after) in old.iter().zip(new) {
        let (is_same, address) = match (before, after) {
            (&Fact::At(old, a), &Fact::At(new, b)) if a == b && places.exact(old) == Some(new) => {
                continue;
            }
            (Fact::Range(old), Fact::Range(new))
                if places.exact_range(old).as_ref() == Some(new) =>
            {
                continue;
            }
            (&Fact::At(old, a), &Fact::At(new, b)) => (a == b && is_point(old, new), old),
            (Fact::Range(old), Fact::Range(new)) if image.section_at(old.start).is_some() => {
                let is_same = places.is_range(old, new)
                    || new.is_empty()
                        && places.starts(old.end).contains(places.starts(old.start).end());
                (
                    is_same
                        || places.starts(old.start).contains(&new.start)
                            && image.is_code(old.start)
                            && is_point(old.end, new.end),
                    old.start,
                )
            }
            (Fact::Range(old), _) => (before == after, old.start),
            _ => {
                ensure!(before == after, "{section} has changed in more than its addresses");
                continue;
            }
        };
        ensure!(is_same, "{section} is wrong about what was at {}", image.describe(address));
    }
    ensure!(old.len() == new.len(), "{section} has gained or lost entries");
    Ok(())
}

/// The bytes of a section, expanded and relocated.
fn load<'a>(image: &Image<'a>, name: &str) -> Result<Cow<'a, [u8]>> {
    let Some(index) = image.sections.iter().position(|it| it.name == name) else {
        return Ok(Cow::default());
    };
    let section = &image.sections[index];
    let mut bytes = Cow::Borrowed(section.bytes);
    if section.has_flag(SHF_COMPRESSED) {
        let expanded = expand(section.bytes);
        bytes =
            expanded.ok_or_else(|| VerifyError(format!("{name} cannot be decompressed")))?.into();
    }
    for relocation in image
        .relocations
        .iter()
        .filter(|it| it.section == index && it.kind != 0 && image.is_relocatable())
    {
        let base = if symbols::is_pc_relative(relocation) { relocation.place } else { 0 };
        let value = image.sum(relocation).wrapping_sub(base).to_le_bytes();
        let value = if matches!(relocation.kind, 3 | 5) { &value[..] } else { &value[..4] };
        let offset = relocation.place.wrapping_sub(section.addresses.start) as usize;
        let field = bytes.to_mut().get_mut(offset..).and_then(|rest| rest.get_mut(..value.len()));
        field
            .ok_or_else(|| VerifyError(format!("a relocation lies outside {name}")))?
            .copy_from_slice(value);
    }
    Ok(bytes)
}

/// There are millions of rows, so they are compared a batch at a time.
fn check_lines(places: &Places<'_, '_>, units: [UnitRef<'_, Reader<'_>>; 2]) -> Result<()> {
    const BATCH: usize = 256;
    let mut lines =
        [(units[0], &places.files.old), (units[1], &places.files.new)].map(|(unit, image)| {
            let rows = unit.line_program.clone().map(|program| program.rows());
            Lines { image, rows, is_live: None }
        });
    let mut facts = [Vec::new(), Vec::new()];
    loop {
        for (lines, facts) in lines.iter_mut().zip(&mut facts) {
            facts.clear();
            while facts.len() < BATCH
                && let Some(fact) = lines.next()?
            {
                facts.push(fact);
            }
        }
        compare(places, ".debug_line", &facts[0], &facts[1])?;
        if facts[0].len() < BATCH {
            return Ok(());
        }
    }
}

struct Lines<'i, 'a> {
    image: &'i Image<'i>,
    rows: Option<gimli::LineRows<Reader<'a>, gimli::IncompleteLineProgram<Reader<'a>>>>,
    /// Whether the current sequence is of code that the linker has kept.
    is_live: Option<bool>,
}

impl<'a> Lines<'_, 'a> {
    #[inline]
    fn next(&mut self) -> Result<Option<Fact<'a>>> {
        let Some(rows) = &mut self.rows else { return Ok(None) };
        let Some((_, row)) = rows.next_row()? else { return Ok(None) };
        let flags = [row.is_stmt(), row.end_sequence(), row.prologue_end(), row.epilogue_begin()];
        let flags =
            flags.into_iter().fold(row.discriminator(), |bits, flag| bits << 1 | u64::from(flag));
        let column = match row.column() {
            gimli::ColumnType::LeftEdge => 0,
            gimli::ColumnType::Column(column) => column.get(),
        };
        let source = [row.file_index(), row.line().map_or(0, u64::from), column, flags];
        let is_code = self.is_live.unwrap_or_else(|| self.image.is_code(row.address()));
        self.is_live = (!row.end_sequence()).then_some(is_code);
        Ok(Some(if is_code {
            Fact::At(row.address(), source)
        } else {
            Fact::Number(row.address())
        }))
    }
}

fn address_ranges<'a>(dwarf: &gimli::Dwarf<Reader<'a>>) -> Result<Facts<'a>> {
    let mut facts = Vec::new();
    let mut headers = dwarf.debug_aranges.headers();
    while let Some(header) = headers.next()? {
        let mut entries = header.entries();
        while let Some(entry) = entries.next_raw()? {
            facts.push(with_length(entry.address(), entry.length()));
        }
    }
    Ok(facts)
}

fn with_length<'a>(start: u64, length: u64) -> Fact<'a> {
    Fact::Range(start..start.wrapping_add(length))
}

fn check_entries<'a>(places: &Places<'_, '_>, units: [UnitRef<'_, Reader<'a>>; 2]) -> Result<()> {
    let [mut old, mut new] = units.map(|unit| unit.unit.entries());
    let mut facts = [Vec::new(), Vec::new()];
    loop {
        let entries = [old.next_dfs()?, new.next_dfs()?];
        if entries.iter().all(Option::is_none) {
            return Ok(());
        }
        for ((entry, unit), facts) in entries.into_iter().zip(units).zip(&mut facts) {
            facts.clear();
            let Some(entry) = entry else { continue };
            facts.push(Fact::Number(entry.tag().0.into()));
            let low = entry
                .attr_value(gimli::DW_AT_low_pc)
                .map(|it| unit.attr_address(it))
                .transpose()?
                .flatten();
            for attribute in entry.attrs() {
                add_attribute(unit, attribute, low, facts)?;
            }
        }
        compare(places, ".debug_info, or a list that it uses,", &facts[0], &facts[1])?;
    }
}

/// Most attributes are small numbers, names or references, which lead to no address.
fn is_plain(attribute: &gimli::Attribute<Reader<'_>>) -> bool {
    use AttributeValue::*;
    attribute.name() != gimli::DW_AT_high_pc
        && matches!(
            attribute.raw_value(),
            Data1(_) | Data2(_) | Flag(_) | UnitRef(_) | DebugStrRef(_) | DebugStrOffsetsIndex(_)
        )
}

fn add_attribute<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    attribute: &gimli::Attribute<Reader<'a>>,
    low: Option<u64>,
    facts: &mut Facts<'a>,
) -> Result<()> {
    if is_plain(attribute) {
        facts.push(Fact::Value(attribute.raw_value()));
        return Ok(());
    }
    let value = attribute.value();
    let address = unit.attr_address(value)?;
    if let Some(low) = low.filter(|_| attribute.name() == gimli::DW_AT_high_pc) {
        let length = address.map(|end| end.wrapping_sub(low)).or(attribute.udata_value());
        facts.push(with_length(low, length.unwrap_or(0)));
    } else if let Some(address) = address {
        facts.push(Fact::At(address, [0; 4]));
    } else if let Some(offset) = unit.attr_ranges_offset(value)? {
        let (mut entries, mut base) = (unit.raw_ranges(offset)?, unit.low_pc);
        while let Some(entry) = entries.next()? {
            facts.extend(range_of(unit, &mut base, entry)?);
        }
    } else if let Some(offset) = unit.attr_locations_offset(value)? {
        let (mut entries, mut base) = (unit.raw_locations(offset)?, unit.low_pc);
        while let Some(entry) = entries.next()? {
            let (range, expression) = split_location(entry);
            facts
                .extend(range.map(|range| range_of(unit, &mut base, range)).transpose()?.flatten());
            expression.into_iter().try_for_each(|it| add_expression(unit, it.0, facts))?;
        }
    } else {
        match value {
            AttributeValue::Exprloc(expression) => add_expression(unit, expression.0, facts)?,
            // These are right if what they lead to is.
            AttributeValue::DebugLineRef(_)
            | AttributeValue::DebugRngListsBase(_)
            | AttributeValue::DebugLocListsBase(_) => {}
            _ => facts.push(Fact::Value(value)),
        }
    }
    Ok(())
}

fn range_of<'a>(
    unit: UnitRef<'_, Reader<'_>>,
    base: &mut u64,
    entry: RawRngListEntry<usize>,
) -> Result<Option<Fact<'a>>> {
    use RawRngListEntry::*;
    Ok(Some(match entry {
        BaseAddress { addr } => {
            *base = addr;
            return Ok(None);
        }
        BaseAddressx { addr } => {
            *base = unit.address(addr)?;
            return Ok(None);
        }
        AddressOrOffsetPair { begin, end } | OffsetPair { begin, end } => {
            Fact::Range(base.wrapping_add(begin)..base.wrapping_add(end))
        }
        StartxEndx { begin, end } => Fact::Range(unit.address(begin)?..unit.address(end)?),
        StartxLength { begin, length } => with_length(unit.address(begin)?, length),
        StartEnd { begin, end } => Fact::Range(begin..end),
        StartLength { begin, length } => with_length(begin, length),
    }))
}

/// An entry of a location list is one of a range list, with an expression.
fn split_location(
    entry: RawLocListEntry<Reader<'_>>,
) -> (Option<RawRngListEntry<usize>>, Option<gimli::Expression<Reader<'_>>>) {
    use {RawLocListEntry as L, RawRngListEntry as R};
    match entry {
        L::BaseAddress { addr } => (Some(R::BaseAddress { addr }), None),
        L::BaseAddressx { addr } => (Some(R::BaseAddressx { addr }), None),
        L::DefaultLocation { data } => (None, Some(data)),
        L::AddressOrOffsetPair { begin, end, data } | L::OffsetPair { begin, end, data } => {
            (Some(R::OffsetPair { begin, end }), Some(data))
        }
        L::StartxEndx { begin, end, data } => (Some(R::StartxEndx { begin, end }), Some(data)),
        L::StartxLength { begin, length, data } => {
            (Some(R::StartxLength { begin, length }), Some(data))
        }
        L::StartEnd { begin, end, data } => (Some(R::StartEnd { begin, end }), Some(data)),
        L::StartLength { begin, length, data } => {
            (Some(R::StartLength { begin, length }), Some(data))
        }
    }
}

fn add_expression<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    mut rest: Reader<'a>,
    facts: &mut Facts<'a>,
) -> Result<()> {
    const ADDRESS_OPERATIONS: [DwOp; 3] =
        [gimli::DW_OP_addr, gimli::DW_OP_addrx, gimli::DW_OP_GNU_addr_index];
    let mut plain = rest.slice();
    let may_have_address = plain.iter().any(|&byte| ADDRESS_OPERATIONS.contains(&DwOp(byte)));
    while may_have_address && !rest.is_empty() {
        let before = rest.len();
        let address = match gimli::Operation::parse(&mut rest, unit.encoding()) {
            Ok(gimli::Operation::Address { address }) => address,
            Ok(gimli::Operation::AddressIndex { index }) => unit.address(index)?,
            Ok(_) => continue,
            Err(_) => break,
        };
        facts.extend([Fact::Bytes(&plain[..plain.len() - before]), Fact::At(address, [0; 4])]);
        plain = rest.slice();
    }
    facts.push(Fact::Bytes(plain));
    Ok(())
}

fn bases(image: &Image<'_>) -> BaseAddresses {
    let address =
        |name| image.sections.iter().find(|it| it.name == name).map_or(0, |it| it.addresses.start);
    BaseAddresses::default()
        .set_eh_frame(address(".eh_frame"))
        .set_eh_frame_hdr(address(".eh_frame_hdr"))
}

fn frames<'a>(image: &Image<'_>, name: &str, bytes: &'a [u8]) -> Result<Facts<'a>> {
    if name == ".eh_frame" {
        frame_facts(image, &gimli::EhFrame::new(bytes, LittleEndian))
    } else {
        frame_facts(image, &gimli::DebugFrame::new(bytes, LittleEndian))
    }
}

fn frame_facts<'a, S: UnwindSection<Reader<'a>>>(
    image: &Image<'_>,
    section: &S,
) -> Result<Facts<'a>> {
    use CallFrameInstruction::*;
    let (mut facts, bases) = (Vec::new(), bases(image));
    let mut entries = section.entries(&bases);
    while let Some(entry) = entries.next()? {
        let CieOrFde::Fde(partial) = entry else { continue };
        let entry = partial.parse(S::cie_from_offset)?;
        let mut address = entry.initial_address();
        facts.push(with_length(address, entry.len()));
        // gimli does not know LLVM's instructions for address spaces, and stops at one.
        let mut steps = entry.instructions(section, &bases);
        while let Ok(Some(step)) = steps.next() {
            let expression = match step {
                Nop => continue,
                AdvanceLoc { delta } => {
                    address = address.wrapping_add(
                        u64::from(delta).wrapping_mul(entry.cie().code_alignment_factor()),
                    );
                    let is_live = image.is_code(entry.initial_address());
                    facts.push(if is_live {
                        Fact::At(address, [0; 4])
                    } else {
                        Fact::Number(address)
                    });
                    continue;
                }
                DefCfaExpression { expression } => expression,
                Expression { register, expression } | ValExpression { register, expression } => {
                    facts.push(Fact::Number(register.0.into()));
                    expression
                }
                _ => {
                    facts.push(Fact::Step(step));
                    continue;
                }
            };
            facts.push(Fact::Bytes(expression.get(section)?.0.slice()));
        }
    }
    Ok(facts)
}

/// Whether each row of `.eh_frame_hdr` leads to the entry for its address.
fn is_index_right(image: &Image<'_>) -> bool {
    let check = || -> Result<bool> {
        let (index, frames, bases) =
            (load(image, ".eh_frame_hdr")?, load(image, ".eh_frame")?, bases(image));
        let index = gimli::EhFrameHdr::new(&index, LittleEndian).parse(&bases, 8)?;
        let frames = without_vendor_marks(&frames);
        let frames = gimli::EhFrame::new(&frames, LittleEndian);
        let Some(table) = index.table() else { return Ok(true) };
        let mut rows = table.iter(&bases);
        while let Some((code, entry)) = rows.next()? {
            let offset = entry.pointer().wrapping_sub(index.eh_frame_ptr().pointer());
            let entry = frames.fde_from_offset(
                &bases,
                (offset as usize).into(),
                gimli::EhFrame::cie_from_offset,
            )?;
            if entry.initial_address() != code.pointer() {
                return Ok(false);
            }
        }
        Ok(true)
    };
    check().unwrap_or(false)
}
