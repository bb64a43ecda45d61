//! Compares metadata notes key by key.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rmpv::ValueRef;

use super::PropertyChange;
use crate::code_object::CodeObject;
use crate::code_object::document::{Document, Entries, text};

/// Keys of a kernel that only describe its source.
const DESCRIPTIVE: [&str; 6] = [
    ".language",
    ".language_version",
    ".vec_type_hint",
    "Language",
    "LanguageVersion",
    "VecTypeHint",
];
/// The same for an argument.
const DESCRIPTIVE_IN_ARGUMENT: [&str; 4] = [".name", ".type_name", "Name", "TypeName"];

/// The values of each key, as text. Kernels that share a name give a key several.
type Values = BTreeMap<String, BTreeSet<String>>;

/// The notes of one object. Linking puts them in any order.
pub(super) struct Notes<'a> {
    kernels: HashMap<&'a str, Vec<Entries<'a>>>,
    printf_formats: BTreeSet<String>,
}

impl<'a> Notes<'a> {
    pub(super) fn read(object: &CodeObject<'a>) -> Self {
        Self::new(Document::read(object.elf()))
    }

    fn new(Document { kernels, printf_formats }: Document<'a>) -> Self {
        Self { kernels, printf_formats: printf_formats.iter().map(show).collect() }
    }

    pub(super) fn kernel_changes(&self, new: &Self, kernel: &str) -> Vec<PropertyChange> {
        let (old, new) = (self.kernels.get(kernel), new.kernels.get(kernel));
        if old == new {
            return Vec::new();
        }
        let [old, new] = [old, new].map(|kernels| values(kernels.into_iter().flatten().flatten()));
        let keys: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
        let differing = keys.into_iter().filter(|&key| old.get(key) != new.get(key));
        differing.map(|key| change(key, old.get(key), new.get(key))).collect()
    }

    /// The formats that only one of the two has.
    pub(super) fn printf_change(&self, new: &Self) -> Option<PropertyChange> {
        let (old, new) = (&self.printf_formats, &new.printf_formats);
        (old != new).then(|| change("amdhsa.printf", Some(&(old - new)), Some(&(new - old))))
    }
}

fn change(
    key: &str,
    old: Option<&BTreeSet<String>>,
    new: Option<&BTreeSet<String>>,
) -> PropertyChange {
    let [old, new] = [old, new].map(|values| {
        let values: Vec<&str> = values.into_iter().flatten().map(String::as_str).collect();
        (!values.is_empty()).then(|| values.join(" and "))
    });
    PropertyChange { property: key.to_owned(), old, new }
}

fn values<'v>(entries: impl Iterator<Item = &'v (ValueRef<'v>, ValueRef<'v>)>) -> Values {
    let mut values = Values::new();
    let mut add = |key: String, value| values.entry(key).or_default().insert(show(value));
    for (key, value) in entries {
        match (text(key), value) {
            (key, _) if DESCRIPTIVE.contains(&key) => {}
            (key @ (".args" | "Args"), ValueRef::Array(arguments)) => {
                for (index, argument) in arguments.iter().enumerate() {
                    add(format!("{key}[{index}]"), argument);
                }
            }
            (key, _) => _ = add(key.to_owned(), value),
        }
    }
    values
}

fn show(value: &ValueRef<'_>) -> String {
    match value {
        ValueRef::String(_) => text(value).to_owned(),
        ValueRef::Map(argument) => {
            let entries =
                argument.iter().filter(|it| !DESCRIPTIVE_IN_ARGUMENT.contains(&text(&it.0)));
            let mut entries: Vec<_> =
                entries.map(|(key, value)| format!("{}: {}", text(key), show(value))).collect();
            entries.sort();
            format!("{{{}}}", entries.join(", "))
        }
        _ => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code_object::metadata::Encoded;

    #[test]
    fn yaml_gives_each_argument_and_property_of_a_kernel() {
        let yaml = "\
---
Version: [ 1, 0 ]
Kernels:
  - Name: k
    SymbolName: 'k@kd'
    Args:
      - Name: out
        Size: 8
      - Size: 4
    CodeProps:
      KernargSegmentSize: 12
...
";
        let notes = |yaml| Notes::new(Document::new([Encoded::Yaml(yaml)]));
        let wider = yaml.replace("Size: 4", "Size: 8").replace("12", "16").replace("out", "to");
        let changes = notes(yaml).kernel_changes(&notes(&wider), "k");
        let changes: Vec<_> = changes.iter().map(|it| (&*it.property, it.new.as_deref())).collect();
        assert_eq!(changes, [("Args[1]", Some("{Size: 8}")), ("KernargSegmentSize", Some("16"))]);
    }
}
