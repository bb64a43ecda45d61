//! The metadata note: MessagePack from code object v3, and YAML in v2.

use std::collections::HashMap;

use rmpv::ValueRef;

use super::elf::{Elf, Note};

const NT_AMD_HSA_METADATA: u32 = 10;
const NT_AMDGPU_METADATA: u32 = 32;

/// A number that the note gives for a kernel: its key in MessagePack and in YAML.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Property(&'static str, &'static str);

impl Property {
    pub(crate) const VGPRS: Self = Self(".vgpr_count", "NumVGPRs");
    pub(crate) const AGPRS: Self = Self(".agpr_count", "NumAGPRs");
    pub(crate) const SGPRS: Self = Self(".sgpr_count", "NumSGPRs");
    pub(super) const VGPR_SPILLS: Self = Self(".vgpr_spill_count", "NumSpilledVGPRs");
    pub(super) const SGPR_SPILLS: Self = Self(".sgpr_spill_count", "NumSpilledSGPRs");
    pub(super) const MAX_WORKGROUP_SIZE: Self =
        Self(".max_flat_workgroup_size", "MaxFlatWorkGroupSize");
    const ALL: [Self; 6] = [
        Self::VGPRS,
        Self::AGPRS,
        Self::SGPRS,
        Self::VGPR_SPILLS,
        Self::SGPR_SPILLS,
        Self::MAX_WORKGROUP_SIZE,
    ];
}

/// The properties of every kernel, by its name.
#[derive(Default)]
pub(super) struct Metadata(HashMap<String, Vec<(Property, u32)>>);

impl Metadata {
    pub(super) fn read(elf: &Elf<'_>) -> Self {
        let mut metadata = Self::default();
        for note in elf.notes() {
            revise(&note, |kernel, property, value| {
                metadata.0.entry(kernel.to_owned()).or_default().push((property, value));
                value
            });
        }
        metadata
    }

    pub(super) fn get(&self, kernel: &str, property: Property) -> Option<u32> {
        self.0.get(kernel)?.iter().find(|entry| entry.0 == property).map(|entry| entry.1)
    }
}

/// Gives `change` each kernel's name and each of its properties, and takes back the value to keep.
/// Returns the note's new contents if any value changed.
pub(crate) fn revise(
    note: &Note<'_>,
    mut change: impl FnMut(&str, Property, u32) -> u32,
) -> Option<Vec<u8>> {
    let mut is_changed = false;
    let mut new_value = |kernel: &str, property, old| {
        let new = Some(change(kernel, property, old)).filter(|&new| new != old);
        is_changed |= new.is_some();
        new
    };
    let contents = match (note.owner, note.kind) {
        (b"AMDGPU", NT_AMDGPU_METADATA) => revise_message_pack(note.data, &mut new_value),
        (b"AMD", NT_AMD_HSA_METADATA) => revise_yaml(note.data, &mut new_value),
        _ => None,
    };
    contents.filter(|_| is_changed)
}

type NewValue<'f> = &'f mut dyn FnMut(&str, Property, u32) -> Option<u32>;

fn revise_message_pack(mut data: &[u8], new_value: NewValue<'_>) -> Option<Vec<u8>> {
    /// Real metadata nests five deep.
    const MOST_DEPTH: usize = 64;
    let mut root = rmpv::decode::read_value_ref_with_max_depth(&mut data, MOST_DEPTH).ok()?;
    let ValueRef::Array(kernels) = entry(&mut root, "amdhsa.kernels")? else { return None };
    for kernel in kernels {
        let Some(&mut ValueRef::String(symbol)) = entry(kernel, ".symbol") else { continue };
        let Some(name) = symbol.as_str().and_then(|it| it.strip_suffix(".kd")) else { continue };
        for property in Property::ALL {
            let Some(value) = entry(kernel, property.0) else { continue };
            let old = value.as_u64().and_then(|number| u32::try_from(number).ok());
            if let Some(new) = old.and_then(|old| new_value(name, property, old)) {
                *value = new.into();
            }
        }
    }
    let mut contents = Vec::new();
    rmpv::encode::write_value_ref(&mut contents, &root).ok()?;
    contents.extend_from_slice(data);
    Some(contents)
}

fn entry<'v, 'a>(map: &'v mut ValueRef<'a>, key: &str) -> Option<&'v mut ValueRef<'a>> {
    let ValueRef::Map(entries) = map else { return None };
    let is_key =
        |name: &ValueRef<'_>| matches!(name, ValueRef::String(s) if s.as_str() == Some(key));
    entries.iter_mut().find(|(name, _)| is_key(name)).map(|(_, value)| value)
}

/// The compiler writes one key a line, and a kernel's `SymbolName` before its properties.
fn revise_yaml(data: &[u8], new_value: NewValue<'_>) -> Option<Vec<u8>> {
    let mut contents = String::new();
    let mut kernel = "";
    for line in std::str::from_utf8(data).ok()?.split_inclusive('\n') {
        let (key, value) = line.split_once(':').unwrap_or_default();
        let (key, value) = (key.trim(), value.trim());
        if key == "SymbolName" {
            kernel = value.trim_matches(['\'', '"']).trim_end_matches("@kd");
        }
        let property = Property::ALL.into_iter().find(|property| property.1 == key);
        match property.and_then(|property| new_value(kernel, property, value.parse().ok()?)) {
            Some(new) => contents.push_str(&line.replacen(value, &new.to_string(), 1)),
            None => contents.push_str(line),
        }
    }
    Some(contents.into_bytes())
}
