//! Writes the bytes of a code section, once every address is known.

use std::ops::Range;

use rayon::prelude::*;
use wavemend_decoder::Instruction;

use super::constant;
use super::item::{Content, Item, Stretch};
use super::layout::Layout;
use super::padding::Fill;
use crate::rewrite::RewriteError;
use crate::rewrite::edits::Place;
use crate::rewrite::emit::addresses::AddressMap;

pub(in crate::rewrite::emit) fn encode(
    layout: &Layout<'_>,
    addresses: &AddressMap<'_>,
) -> Result<Vec<u8>, RewriteError> {
    let base = layout.section.address;
    let old = |range: &Range<u64>| {
        &layout.section.bytes[(range.start - base) as usize..(range.end - base) as usize]
    };
    let encode_stretch = |stretch: &Stretch<'_>| {
        let mut bytes = Vec::with_capacity((stretch.new.end - stretch.new.start) as usize);
        for item in &stretch.items {
            if let Content::Copy(range) = &item.content {
                bytes.extend_from_slice(old(range));
            } else if let Some(instruction) = finished(layout, stretch, item, addresses)? {
                instruction.encode(&mut bytes);
            }
        }
        Ok(bytes)
    };
    let encoded: Vec<Result<_, RewriteError>> =
        layout.stretches.par_iter().map(encode_stretch).collect();

    let mut bytes = Vec::with_capacity(layout.size() as usize);
    let mut encoded = encoded.into_iter();
    for gap in &layout.gaps {
        for fill in gap {
            let start = base + bytes.len() as u64;
            match fill {
                Fill::Copy(range) => bytes.extend_from_slice(old(range)),
                Fill::Align(_, word) => {
                    let length = (fill.end(start) - start) as usize;
                    bytes.resize(bytes.len() + length % 4, 0);
                    bytes.extend(std::iter::repeat_n(word.to_le_bytes(), length / 4).flatten());
                }
            }
        }
        bytes.extend(encoded.next().transpose()?.unwrap_or_default());
    }
    Ok(bytes)
}

/// The item's instruction, with its branch offset or distance filled in.
pub(in crate::rewrite::emit) fn finished(
    layout: &Layout<'_>,
    stretch: &Stretch<'_>,
    item: &Item,
    addresses: &AddressMap<'_>,
) -> Result<Option<Instruction>, RewriteError> {
    let (Some(instruction), Some(reference)) = (item.instruction(), item.reference.as_deref())
    else {
        return Ok(item.instruction());
    };
    let refuse = |cause| stretch.refuse(item.anchor, cause);
    let resolve = |place| {
        if addresses.elf().is_relocatable() && layout.resolve(place).is_none() {
            return Err(refuse("a reference to another section would need a new relocation"));
        }
        addresses.resolve(place).ok_or_else(|| refuse("it refers to a place that does not exist"))
    };
    let finished = match reference.form.part() {
        None => {
            let end = item.end().wrapping_add(addresses.shift(layout.section.index));
            let distance =
                resolve(item.via.map_or(reference.target, Place::Label))?.wrapping_sub(end) as i64;
            let words = i16::try_from(distance / 4).ok().filter(|_| distance % 4 == 0);
            let branch = words.and_then(|words| instruction.with_immediate(words as u16));
            branch.ok_or_else(|| refuse("a branch cannot reach its target"))?
        }
        Some(part) => {
            let value =
                reference.form.constant(resolve(reference.base)?, resolve(reference.target)?);
            let holder = constant::store(instruction, part, value);
            holder.ok_or_else(|| refuse("a PC-relative distance no longer fits its instruction"))?
        }
    };
    Ok(Some(finished))
}
