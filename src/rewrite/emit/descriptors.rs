//! The entry offset and the prefetch size in kernel descriptors.

use super::addresses::AddressMap;
use super::file::Contents;
use crate::code_object::elf::write_number;
use crate::code_object::{BitField, KernelDescriptor};
use crate::ir::Program;

/// The bytes of a descriptor in the new contents of its section.
pub(super) fn bytes_of<'c>(
    descriptor: &KernelDescriptor,
    addresses: &AddressMap<'_>,
    contents: &'c mut Contents<'_>,
) -> Option<&'c mut [u8]> {
    let section = addresses.elf().section_at(descriptor.address())?;
    let offset =
        addresses.kept_in(section, descriptor.address())? - addresses.placement.addresses[section];
    contents[section].to_mut().get_mut(offset as usize..)?.get_mut(..descriptor.size())
}

pub(super) fn rewrite(
    program: &Program<'_>,
    addresses: &AddressMap<'_>,
    contents: &mut Contents<'_>,
) {
    let object = program.object();
    for (descriptor, entry) in object.descriptors() {
        let Some(bytes) = bytes_of(descriptor, addresses, contents) else { continue };
        let field = descriptor.address() + KernelDescriptor::ENTRY_OFFSET as u64;
        if object.code_relocation(field).is_none() {
            // An empty kernel may lie at the very end of the code, where the next section starts.
            let ending = object.elf().code_ending_at(*entry).filter(|_| !object.is_code(*entry));
            let new = ending.map_or(addresses.address(*entry), |it| addresses.start_in(it, *entry));
            let offset = new.wrapping_sub(addresses.address(descriptor.address()));
            write_number(&mut bytes[KernelDescriptor::ENTRY_OFFSET..][..8], offset);
        }

        let field =
            BitField::prefetch_lines(descriptor.processor()).filter(|_| !descriptor.is_v2());
        let old = program.extent_at(*entry).map(|extent| *entry..extent.end);
        let new = old.clone().and_then(|old| addresses.code_range(old));
        if let (Some(field), Some(old), Some(new)) = (field, old, new) {
            let sizes = (old.end - old.start, new.end - new.start);
            field.set(bytes, prefetch_lines(descriptor.field(field), field.max(), sizes));
        }
    }
}

/// A prefetch size that covered the whole kernel still does. Any other is kept, unless the kernel
/// shrinks below it: fetching past the end of the code can fault.
fn prefetch_lines(lines: u32, most: u32, (old_size, new_size): (u64, u64)) -> u32 {
    let whole = |size: u64| size.div_ceil(KernelDescriptor::PREFETCH_LINE).min(most.into()) as u32;
    if lines == whole(old_size) {
        whole(new_size)
    } else if new_size < old_size {
        lines.min(whole(new_size))
    } else {
        lines
    }
}
