//! The metadata note: MessagePack from code object v3, and YAML in v2.

use std::collections::HashMap;

use rmpv::ValueRef;

use super::elf::{Elf, Note};
use crate::timing::Phase;

const NT_AMD_HSA_METADATA: u32 = 10;
const NT_AMDGPU_METADATA: u32 = 32;

/// A number that the note gives for a kernel: its key in MessagePack and in YAML.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key(&'static str, &'static str);

impl Key {
    pub(crate) const VGPRS: Self = Self(".vgpr_count", "NumVGPRs");
    pub(crate) const AGPRS: Self = Self(".agpr_count", "NumAGPRs");
    pub(crate) const SGPRS: Self = Self(".sgpr_count", "NumSGPRs");
    pub(super) const VGPR_SPILLS: Self = Self(".vgpr_spill_count", "NumSpilledVGPRs");
    pub(super) const SGPR_SPILLS: Self = Self(".sgpr_spill_count", "NumSpilledSGPRs");
    pub(crate) const MAX_WORKGROUP_SIZE: Self =
        Self(".max_flat_workgroup_size", "MaxFlatWorkGroupSize");
    pub(crate) const LDS_BYTES: Self = Self(".group_segment_fixed_size", "GroupSegmentFixedSize");
    pub(crate) const SCRATCH_BYTES: Self =
        Self(".private_segment_fixed_size", "PrivateSegmentFixedSize");
    /// 1 or 0.
    pub(crate) const DYNAMIC_STACK: Self = Self(".uses_dynamic_stack", "IsDynamicCallStack");
    /// The product of the three dimensions.
    pub(super) const REQUIRED_WORKGROUP_SIZE: Self =
        Self(".reqd_workgroup_size", "ReqdWorkGroupSize");
    pub(crate) const KERNARG_BYTES: Self = Self(".kernarg_segment_size", "KernargSegmentSize");
    pub(crate) const WAVE_SIZE: Self = Self(".wavefront_size", "WavefrontSize");
    /// 1 or 0.
    pub(crate) const WORKGROUP_PROCESSOR_MODE: Self =
        Self(".workgroup_processor_mode", "WorkgroupProcessorMode");
    const ALL: [Self; 13] = [
        Self::KERNARG_BYTES,
        Self::WAVE_SIZE,
        Self::WORKGROUP_PROCESSOR_MODE,
        Self::VGPRS,
        Self::AGPRS,
        Self::SGPRS,
        Self::VGPR_SPILLS,
        Self::SGPR_SPILLS,
        Self::MAX_WORKGROUP_SIZE,
        Self::LDS_BYTES,
        Self::SCRATCH_BYTES,
        Self::DYNAMIC_STACK,
        Self::REQUIRED_WORKGROUP_SIZE,
    ];
}

/// The contents of a metadata note.
pub(crate) enum Encoded<'a> {
    MessagePack(&'a [u8]),
    Yaml(&'a str),
}

impl<'a> Encoded<'a> {
    /// `None` for any other note.
    pub(crate) fn of(note: &Note<'a>) -> Option<Self> {
        match (note.owner, note.kind) {
            (b"AMDGPU", NT_AMDGPU_METADATA) => Some(Self::MessagePack(note.data)),
            (b"AMD", NT_AMD_HSA_METADATA) => str::from_utf8(note.data).ok().map(Self::Yaml),
            _ => None,
        }
    }
}

/// Takes one MessagePack value from the front of `data`.
pub(crate) fn take_value<'a>(data: &mut &'a [u8]) -> Option<ValueRef<'a>> {
    /// Real metadata nests five deep.
    const MAX_DEPTH: usize = 64;
    rmpv::decode::read_value_ref_with_max_depth(data, MAX_DEPTH).ok()
}

/// The properties of every kernel, by its name.
#[derive(Default)]
pub(super) struct Metadata(HashMap<String, Vec<(Key, u32)>>);

impl Metadata {
    pub(super) fn read(elf: &Elf<'_>) -> Self {
        let _timed = Phase::Symbols.enter();
        let mut metadata = Self::default();
        for note in elf.notes() {
            revise(&note, |kernel, property, value| {
                metadata.0.entry(kernel.to_owned()).or_default().push((property, value));
                value
            });
        }
        metadata
    }

    /// Local kernels may share a name, and then the largest value counts.
    pub(super) fn get(&self, kernel: &str, property: Key) -> Option<u32> {
        self.0.get(kernel)?.iter().filter(|entry| entry.0 == property).map(|entry| entry.1).max()
    }
}

/// Gives `change` each kernel's name and each of its properties, and takes back the value to keep.
/// Returns the note's new contents if any value changed.
pub(crate) fn revise(
    note: &Note<'_>,
    mut change: impl FnMut(&str, Key, u32) -> u32,
) -> Option<Vec<u8>> {
    let mut is_changed = false;
    let mut new_value = |kernel: &str, property, old| {
        let new = Some(change(kernel, property, old)).filter(|&new| new != old);
        is_changed |= new.is_some();
        new
    };
    let contents = match Encoded::of(note)? {
        Encoded::MessagePack(data) => revise_message_pack(data, &mut new_value),
        Encoded::Yaml(text) => Some(revise_yaml(text, &mut new_value)),
    };
    contents.filter(|_| is_changed)
}

type NewValue<'f> = &'f mut dyn FnMut(&str, Key, u32) -> Option<u32>;

fn revise_message_pack(mut data: &[u8], new_value: NewValue<'_>) -> Option<Vec<u8>> {
    let mut root = take_value(&mut data)?;
    let ValueRef::Array(kernels) = entry(&mut root, "amdhsa.kernels")? else { return None };
    for kernel in kernels {
        let Some(&mut ValueRef::String(symbol)) = entry(kernel, ".symbol") else { continue };
        let Some(name) = symbol.as_str().and_then(|it| it.strip_suffix(".kd")) else { continue };
        for property in Key::ALL {
            let Some(value) = entry(kernel, property.0) else { continue };
            if let Some(new) = number(value).and_then(|old| new_value(name, property, old)) {
                let is_flag = matches!(value, ValueRef::Boolean(_));
                *value = if is_flag { ValueRef::Boolean(new != 0) } else { new.into() };
            }
        }
    }
    let mut contents = Vec::new();
    rmpv::encode::write_value_ref(&mut contents, &root).ok()?;
    contents.extend_from_slice(data);
    Some(contents)
}

fn number(value: &ValueRef<'_>) -> Option<u32> {
    match value {
        ValueRef::Boolean(flag) => Some(u32::from(*flag)),
        ValueRef::Array(sizes) => sizes.iter().try_fold(1, |all, it| number(it)?.checked_mul(all)),
        _ => value.as_u64()?.try_into().ok(),
    }
}

fn yaml_number(text: &str) -> Option<u32> {
    let mut sizes = text.trim_matches(['[', ']']).split(',').map(|it| it.trim().parse::<u32>());
    let flag = text.parse::<bool>().ok().map(u32::from);
    flag.or_else(|| sizes.try_fold(1, |all, it| it.ok()?.checked_mul(all)))
}

pub(super) fn entry<'v, 'a>(map: &'v mut ValueRef<'a>, key: &str) -> Option<&'v mut ValueRef<'a>> {
    let ValueRef::Map(entries) = map else { return None };
    let is_key =
        |name: &ValueRef<'_>| matches!(name, ValueRef::String(s) if s.as_str() == Some(key));
    entries.iter_mut().find(|(name, _)| is_key(name)).map(|(_, value)| value)
}

/// The compiler writes one key a line, and a kernel's `SymbolName` before its properties.
fn revise_yaml(text: &str, new_value: NewValue<'_>) -> Vec<u8> {
    let mut contents = String::new();
    let mut kernel = "";
    for line in text.split_inclusive('\n') {
        let (key, value) = line.split_once(':').unwrap_or_default();
        let (key, value) = (key.trim(), value.trim());
        if key == "SymbolName" {
            kernel = value.trim_matches(['\'', '"']).trim_end_matches("@kd");
        }
        let property = Key::ALL.into_iter().find(|property| property.1 == key);
        match property.and_then(|property| new_value(kernel, property, yaml_number(value)?)) {
            Some(new) if value.parse::<bool>().is_ok() => {
                contents.push_str(&line.replacen(value, &(new != 0).to_string(), 1))
            }
            Some(new) => contents.push_str(&line.replacen(value, &new.to_string(), 1)),
            None => contents.push_str(line),
        }
    }
    contents.into_bytes()
}
