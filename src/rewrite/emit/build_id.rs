//! Gives a changed object a new build ID, as a linker would. The old one leads debuggers and
//! profilers to data about the old code.

use object::elf::NT_GNU_BUILD_ID;
use sha2::{Digest, Sha256};

use super::file::Contents;
use crate::code_object::elf::Elf;

/// The new ID depends on every section, so this comes last.
pub(super) fn rewrite(elf: &Elf<'_>, contents: &mut Contents<'_>) {
    let Some(note) = elf.notes().find(|it| it.owner == b"GNU" && it.kind == NT_GNU_BUILD_ID.0)
    else {
        return;
    };
    if elf.sections.iter().zip(&*contents).all(|(old, new)| old.data == &**new) {
        return;
    }
    // A note before it may have grown.
    let old =
        &elf.sections[note.section].data[note.range.start..note.data_offset + note.data.len()];
    let Some(start) = memchr::memmem::find(&contents[note.section], old) else { return };
    let id = start + old.len() - note.data.len()..start + old.len();

    contents[note.section].to_mut()[id.clone()].fill(0);
    let hash = contents.iter().fold(Sha256::new(), Digest::chain_update).finalize();
    for (byte, new) in contents[note.section].to_mut()[id].iter_mut().zip(hash) {
        *byte = new;
    }
}
