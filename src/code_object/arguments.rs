//! The arguments of kernels, as the metadata note lists them.

use rmpv::ValueRef;

use super::document::{self, Entries, lookup, text};

/// One argument in a kernel's kernarg segment.
#[derive(Clone, PartialEq, Eq, Hash, Debug, serde::Serialize)]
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

/// `None` if the list is malformed.
pub(super) fn of(kernel: &Entries<'_>) -> Option<Vec<KernelArgument>> {
    let list = match lookup(kernel, &[".args", "Args"]) {
        Some(ValueRef::Array(list)) => list,
        Some(_) => return None,
        None => return Some(Vec::new()),
    };
    let mut end = 0u32;
    let argument = |argument: &ValueRef<'_>| {
        let ValueRef::Map(entries) = argument else { return None };
        let number = |keys: &[&str]| document::number(lookup(entries, keys)?);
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
