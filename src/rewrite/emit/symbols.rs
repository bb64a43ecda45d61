//! Values and sizes in both symbol tables.

use object::{LittleEndian, elf, pod};

use super::addresses::AddressMap;
use super::file::Contents;
use crate::code_object::elf::LE;
use crate::code_object::{CodeObject, ObjectError};
use crate::rewrite::RewriteError;
use crate::rewrite::edits::Edits;

pub(super) fn rewrite(
    object: &CodeObject<'_>,
    addresses: &AddressMap<'_>,
    edits: &Edits,
    contents: &mut Contents<'_>,
) -> Result<(), RewriteError> {
    check_sizes(object, edits)?;
    let elf = object.elf();
    for (table, count) in elf.symbol_tables() {
        let entries =
            pod::slice_from_bytes_mut::<elf::Sym64<LittleEndian>>(contents[table].to_mut(), count);
        let (entries, _) =
            entries.map_err(|()| ObjectError::damaged("a symbol table is cut off"))?;
        for (index, entry) in entries.iter_mut().enumerate() {
            let symbol = elf.symbol(table, index)?;
            let Some(section) = symbol.section.filter(|&it| elf.sections[it].is_loaded()) else {
                continue;
            };
            let mut asked = edits.sizes().range((symbol.address, String::new())..);
            let asked = (asked.by_ref().take_while(|((address, _), _)| *address == symbol.address))
                .find(|((_, name), _)| *name == String::from_utf8_lossy(symbol.name));
            let size = asked.map_or(symbol.size, |(_, &size)| size);

            let new = addresses.range_in(section, symbol.address..symbol.address + size);
            let base =
                if elf.is_relocatable() { addresses.placement.addresses[section] } else { 0 };
            entry.st_value.set(LE, new.start.wrapping_sub(base));
            entry.st_size.set(LE, new.end - new.start);
        }
    }
    Ok(())
}

fn check_sizes(object: &CodeObject<'_>, edits: &Edits) -> Result<(), RewriteError> {
    let (elf, symbols) = (object.elf(), object.function_symbols());
    for (&(address, ref name), &size) in edits.sizes() {
        let bad = |cause| Err(RewriteError::BadEdit { address, cause });
        if symbols.binary_search_by(|it| (it.address, &*it.name).cmp(&(address, name))).is_err() {
            return bad(format!("no function {} starts there", name.escape_debug()));
        }
        if elf.section_at(address).is_none_or(|it| size > elf.sections[it].end() - address) {
            return bad(format!("{size} bytes reach past the end of the section"));
        }
    }
    Ok(())
}
