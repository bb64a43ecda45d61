//! The addresses in the dynamic table.

use object::{LittleEndian, elf, pod};

use super::addresses::AddressMap;
use super::file::Contents;
use crate::code_object::elf::LE;

pub(super) fn rewrite(addresses: &AddressMap<'_>, contents: &mut Contents<'_>) {
    let sections = addresses.elf().sections.iter().zip(contents);
    for (_, bytes) in sections.filter(|(section, _)| section.kind() == elf::SHT_DYNAMIC) {
        let entries = bytes.to_mut().chunks_exact_mut(size_of::<elf::Dyn64<LittleEndian>>());
        for (entry, _) in entries.flat_map(pod::from_bytes_mut::<elf::Dyn64<LittleEndian>>) {
            if entry.d_tag.get(LE).is_address() {
                entry.d_val.set(LE, addresses.address(entry.d_val.get(LE)));
            }
        }
    }
}
