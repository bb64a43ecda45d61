//! Compares kernel descriptors field by field.

use super::{PropertyChange, ResourceChange};
use crate::code_object::descriptor_fields::Field;
use crate::code_object::{BitField, KernelDescriptor};

/// A descriptor, and all of its bytes.
pub(super) type Stored<'a> = (KernelDescriptor, &'a [u8]);

/// The fields that both have, and that differ.
pub(super) fn changes((old, _): Stored<'_>, (new, _): Stored<'_>) -> Vec<ResourceChange> {
    let compare = |field: &Field| {
        let before = old.value_of(old.layout().find(|it| it.0 == field.0)?);
        Some(ResourceChange {
            resource: field.0,
            old: before.into(),
            new: new.value_of(field).into(),
        })
    };
    new.layout().filter_map(compare).filter(|it| it.old != it.new).collect()
}

/// The words that differ in bits of no known field. The entry's offset follows the layout.
pub(super) fn other_changes(old: Stored<'_>, new: Stored<'_>) -> Vec<PropertyChange> {
    let [old, new] = [old, new].map(|(descriptor, bytes)| {
        let mut rest = bytes.to_vec();
        descriptor.layout().for_each(|field| field.1.set(&mut rest, 0));
        rest[KernelDescriptor::ENTRY_OFFSET..][..8].fill(0);
        rest
    });
    let words = (0..old.len().min(new.len())).step_by(4).map(|offset| BitField(offset, 0, 32));
    let change = |word: BitField| PropertyChange {
        property: format!("descriptor+{}", word.0),
        old: Some(format!("{:#x}", word.get(&old))),
        new: Some(format!("{:#x}", word.get(&new))),
    };
    words.filter(|word| word.get(&old) != word.get(&new)).map(change).collect()
}
