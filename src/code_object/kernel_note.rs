//! What the metadata note says of one kernel.

use std::collections::HashMap;

use rmpv::ValueRef;

use super::CodeObject;
use super::arguments::{self, KernelArgument};
use super::document::{Document, Entries, lookup, number, text};
use crate::timing::Phase;

/// A kernel's entry in the metadata note, as it stands there. A field is `None` if the note leaves
/// it out or garbles it.
#[derive(Clone, Default, PartialEq, Eq, Hash, Debug)]
#[non_exhaustive]
pub struct KernelNote {
    /// Its source language, such as `OpenCL C` or `HIP`. Clang says `OpenCL C` for most HIP too.
    pub language: Option<String>,
    /// The only X, Y and Z of a workgroup that it may be launched with.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// The most work-items in a workgroup.
    pub max_workgroup_size: Option<u32>,
    /// Lanes in a wave.
    pub wave_size: Option<u32>,
    /// The size of the kernarg segment.
    pub kernarg_bytes: Option<u32>,
    /// Bytes of LDS for each workgroup, without what a launch adds.
    pub lds_bytes: Option<u32>,
    /// Bytes of private memory for each lane, without a dynamic stack.
    pub scratch_bytes: Option<u32>,
    /// Its arguments, hidden ones included.
    pub arguments: Option<Vec<KernelArgument>>,
}

impl CodeObject<'_> {
    /// In OpenCL, dynamic LDS comes only through an argument. Clang gives HIP kernels the same
    /// language, but mangles most of their names, and marks their files.
    pub(crate) fn rules_out_dynamic_lds(&self, kernel: &str) -> bool {
        let is_dynamic = |argument: &KernelArgument| {
            matches!(&*argument.kind, "dynamic_shared_pointer" | "hidden_dynamic_lds_size")
        };
        let is_static = |note: &KernelNote| {
            note.language.as_deref() == Some("OpenCL C")
                && note.arguments.as_ref().is_some_and(|all| !all.iter().any(is_dynamic))
        };
        self.kernel_note(kernel).is_some_and(is_static)
            && !kernel.starts_with("_Z")
            && !self.data_symbols().iter().any(|it| it.name.starts_with("__hip_"))
    }
}

/// By the kernel's name. A kernel is left out if another of the same name has another note.
pub(super) fn by_kernel(document: &Document<'_>) -> HashMap<String, KernelNote> {
    let _timed = Phase::Symbols.enter();
    let agreed = |(name, kernels): (&&str, &Vec<Entries<'_>>)| {
        let mut notes = kernels.iter().map(note);
        let first = notes.next()?;
        notes.all(|other| other == first).then(|| (name.to_string(), first))
    };
    document.kernels.iter().filter_map(agreed).collect()
}

fn note(kernel: &Entries<'_>) -> KernelNote {
    let get = |keys: [&str; 2]| lookup(kernel, &keys);
    let size = |keys| get(keys).and_then(number);
    KernelNote {
        language: get([".language", "Language"]).map(|it| text(it).to_owned()),
        required_workgroup_size: get([".reqd_workgroup_size", "ReqdWorkGroupSize"])
            .and_then(dimensions),
        max_workgroup_size: size([".max_flat_workgroup_size", "MaxFlatWorkGroupSize"]),
        wave_size: size([".wavefront_size", "WavefrontSize"]),
        kernarg_bytes: size([".kernarg_segment_size", "KernargSegmentSize"]),
        lds_bytes: size([".group_segment_fixed_size", "GroupSegmentFixedSize"]),
        scratch_bytes: size([".private_segment_fixed_size", "PrivateSegmentFixedSize"]),
        arguments: arguments::of(kernel),
    }
}

/// Three zeros ask for nothing.
fn dimensions(value: &ValueRef<'_>) -> Option<[u32; 3]> {
    let sizes: Option<Vec<u32>> = match value {
        ValueRef::Array(sizes) => sizes.iter().map(number).collect(),
        _ => text(value)
            .trim_matches(['[', ']'])
            .split(',')
            .map(|it| it.trim().parse().ok())
            .collect(),
    };
    <[u32; 3]>::try_from(sizes?).ok().filter(|sizes| !sizes.contains(&0))
}

#[cfg(test)]
mod tests {
    use super::super::metadata::Encoded;
    use super::*;

    const YAML: &str = "\
Kernels:
  - Name: k
    SymbolName: 'k@kd'
    Language: OpenCL C
    Attrs:
      ReqdWorkGroupSize: [ 16, 4, 1 ]
    Args:
      - Name: n
        Size: 4
        Align: 4
        ValueKind: ByValue
      - Size: 8
        Align: 8
        ValueKind: HiddenGlobalOffsetX
    CodeProps:
      KernargSegmentSize: 16
";

    fn read(notes: &[&str]) -> Option<KernelNote> {
        by_kernel(&Document::new(notes.iter().map(|note| Encoded::Yaml(note)))).remove("k")
    }

    #[test]
    fn v2_gives_the_language_and_the_sizes() {
        let note = read(&[YAML]).unwrap();
        assert_eq!(note.language.as_deref(), Some("OpenCL C"));
        assert_eq!(note.required_workgroup_size, Some([16, 4, 1]));
        assert_eq!((note.kernarg_bytes, note.lds_bytes), (Some(16), None));
    }

    #[test]
    fn v2_arguments_are_laid_out_by_their_alignment() {
        let arguments = read(&[YAML]).unwrap().arguments.unwrap();
        let found: Vec<_> = arguments
            .iter()
            .map(|it| (it.offset, it.size, &*it.kind, it.name.as_deref()))
            .collect();
        assert_eq!(found, [(0, 4, "by_value", Some("n")), (8, 8, "hidden_global_offset_x", None)]);
    }

    #[test]
    fn a_malformed_or_ambiguous_list_is_not_given() {
        assert_eq!(read(&[&YAML.replace("Align: 8", "Align: 0")]).unwrap().arguments, None);
        assert_eq!(read(&[YAML, &YAML.replace("Size: 4", "Size: 2")]), None);
        assert_eq!(read(&[YAML, YAML]), read(&[YAML]));
    }
}
