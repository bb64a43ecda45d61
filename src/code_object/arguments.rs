//! The arguments of kernels, as the metadata note lists them.

use std::collections::HashMap;

use rmpv::ValueRef;

use super::document::{Document, Entries, lookup, text};

/// One argument in a kernel's kernarg segment.
#[derive(Clone, PartialEq, Eq, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct KernelArgument {
    /// In bytes from the start of the segment.
    pub offset: u32,
    /// In bytes.
    pub size: u32,
    /// Its `.value_kind`, such as `by_value`, `global_buffer` or `hidden_block_count_x`. Code
    /// object v2 spells these differently, and they are translated.
    pub kind: String,
    /// Its name in the source, if the compiler kept it.
    pub name: Option<String>,
}

impl KernelArgument {
    /// Whether the runtime fills it in, and not the caller.
    pub fn is_hidden(&self) -> bool {
        self.kind.starts_with("hidden_")
    }
}

/// By the kernel's name. A kernel is left out if its list is malformed, or if another kernel of the
/// same name has other arguments.
pub(super) fn by_kernel(document: &Document<'_>) -> HashMap<String, Vec<KernelArgument>> {
    let agreed = |(name, kernels): (&&str, &Vec<Entries<'_>>)| {
        let mut lists = kernels.iter().map(arguments);
        let first = lists.next()??;
        lists.all(|other| other.as_ref() == Some(&first)).then(|| (name.to_string(), first))
    };
    document.kernels.iter().filter_map(agreed).collect()
}

fn arguments(kernel: &Entries<'_>) -> Option<Vec<KernelArgument>> {
    let list = match lookup(kernel, &[".args", "Args"]) {
        Some(ValueRef::Array(list)) => list,
        Some(_) => return None,
        None => return Some(Vec::new()),
    };
    let mut end = 0u32;
    let argument = |argument: &ValueRef<'_>| {
        let ValueRef::Map(entries) = argument else { return None };
        let number = |keys: &[&str]| match lookup(entries, keys)? {
            value @ ValueRef::String(_) => text(value).parse().ok(),
            value => u32::try_from(value.as_u64()?).ok(),
        };
        // Code object v2 gives an alignment instead of an offset.
        let offset =
            number(&[".offset"]).or_else(|| end.checked_next_multiple_of(number(&["Align"])?))?;
        let size = number(&[".size", "Size"])?;
        end = offset.checked_add(size)?;
        let kind = match lookup(entries, &[".value_kind"]) {
            Some(kind) => text(kind).to_owned(),
            None => kind_from_v2(text(lookup(entries, &["ValueKind"])?)),
        };
        let name = lookup(entries, &[".name", "Name"]).map(|name| text(name).to_owned());
        Some(KernelArgument { offset, size, kind, name })
    };
    list.iter().map(argument).collect()
}

/// `GlobalBuffer` is `global_buffer` in later versions.
fn kind_from_v2(name: &str) -> String {
    let mut kind = String::new();
    for letter in name.replace("MultiGrid", "Multigrid").chars() {
        if letter.is_ascii_uppercase() && !kind.is_empty() {
            kind.push('_');
        }
        kind.push(letter.to_ascii_lowercase());
    }
    kind
}

#[cfg(test)]
mod tests {
    use super::super::metadata::Encoded;
    use super::*;

    const YAML: &str = "\
Kernels:
  - Name: k
    SymbolName: 'k@kd'
    Args:
      - Name: n
        Size: 4
        Align: 4
        ValueKind: ByValue
      - Size: 8
        Align: 8
        ValueKind: HiddenGlobalOffsetX
";

    fn read(notes: &[&str]) -> Option<Vec<KernelArgument>> {
        by_kernel(&Document::new(notes.iter().map(|note| Encoded::Yaml(note)))).remove("k")
    }

    #[test]
    fn v2_arguments_are_laid_out_by_their_alignment() {
        let arguments = read(&[YAML]).unwrap();
        let found: Vec<_> = arguments
            .iter()
            .map(|it| (it.offset, it.size, &*it.kind, it.name.as_deref()))
            .collect();
        assert_eq!(found, [(0, 4, "by_value", Some("n")), (8, 8, "hidden_global_offset_x", None)]);
    }

    #[test]
    fn a_malformed_or_ambiguous_list_is_not_given() {
        assert_eq!(read(&[&YAML.replace("Align: 8", "Align: 0")]), None);
        assert_eq!(read(&[YAML, &YAML.replace("Size: 4", "Size: 2")]), None);
        assert_eq!(read(&[YAML, YAML]), read(&[YAML]));
    }
}
