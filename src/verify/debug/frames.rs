//! Call frame information, and its index.

use gimli::{BaseAddresses, CallFrameInstruction, CieOrFde, LittleEndian, UnwindSection};

use super::{Fact, Facts, Reader, load, with_length};
use crate::code_object::debug::without_vendor_marks;
use crate::verify::Result;
use crate::verify::image::Image;

fn bases(image: &Image<'_>) -> BaseAddresses {
    let address =
        |name| image.sections.iter().find(|it| it.name == name).map_or(0, |it| it.addresses.start);
    BaseAddresses::default()
        .set_eh_frame(address(".eh_frame"))
        .set_eh_frame_hdr(address(".eh_frame_hdr"))
}

pub(super) fn facts<'a>(image: &Image<'_>, name: &str, bytes: &'a [u8]) -> Result<Facts<'a>> {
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
pub(super) fn is_index_right(image: &Image<'_>) -> bool {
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
