//! Compares metadata notes key by key.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rmpv::ValueRef;

use super::PropertyChange;
use crate::code_object::metadata::Encoded;
use crate::code_object::{CodeObject, metadata};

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

type Entries<'a> = Vec<(ValueRef<'a>, ValueRef<'a>)>;

/// The values of each key, as text. Kernels that share a name give a key several.
type Values = BTreeMap<String, BTreeSet<String>>;

/// The notes of one object. Linking puts them in any order.
#[derive(Default)]
pub(super) struct Notes<'a> {
    kernels: HashMap<&'a str, Vec<Entries<'a>>>,
    printf_formats: BTreeSet<String>,
}

impl<'a> Notes<'a> {
    pub(super) fn read(object: &CodeObject<'a>) -> Self {
        let mut notes = Self::default();
        for note in object.elf().notes() {
            let root = match Encoded::of(&note) {
                Some(Encoded::MessagePack(mut data)) => metadata::take_value(&mut data),
                Some(Encoded::Yaml(text)) => Some(from_yaml(text)),
                None => None,
            };
            let Some(ValueRef::Map(root)) = root else { continue };
            for (key, list) in root {
                let ValueRef::Array(list) = list else { continue };
                match text(&key) {
                    "amdhsa.kernels" | "Kernels" => list.into_iter().for_each(|it| notes.add(it)),
                    "amdhsa.printf" | "Printf" => {
                        notes.printf_formats.extend(list.iter().map(show))
                    }
                    _ => {}
                }
            }
        }
        notes
    }

    fn add(&mut self, kernel: ValueRef<'a>) {
        let ValueRef::Map(entries) = kernel else { return };
        let symbol = entries.iter().find(|it| [".symbol", "SymbolName"].contains(&text(&it.0)));
        let symbol = symbol.map_or("", |it| text(&it.1));
        let name = symbol.strip_suffix(".kd").or(symbol.strip_suffix("@kd")).unwrap_or(symbol);
        self.kernels.entry(name).or_default().push(entries);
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

fn text<'a>(value: &ValueRef<'a>) -> &'a str {
    if let ValueRef::String(string) = *value { string.into_str().unwrap_or_default() } else { "" }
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

/// The compiler writes one key a line, two columns further in for each level. The keys of a
/// kernel's `Attrs` and `CodeProps` become its own.
fn from_yaml(yaml: &str) -> ValueRef<'_> {
    fn last_list<'e, 'a>(entries: &'e mut Entries<'a>) -> Option<&'e mut Vec<ValueRef<'a>>> {
        if let (_, ValueRef::Array(list)) = entries.last_mut()? { Some(list) } else { None }
    }
    fn last_item<'e, 'a>(entries: &'e mut Entries<'a>) -> Option<&'e mut Entries<'a>> {
        if let ValueRef::Map(item) = last_list(entries)?.last_mut()? { Some(item) } else { None }
    }
    fn add<'a>(mut entries: &mut Entries<'a>, line: &'a str) -> Option<()> {
        let unquoted = |text: &'a str| ValueRef::from(text.trim().trim_matches(['\'', '"']));
        let content = line.trim_start_matches([' ', '-']);
        let (margin, depth) =
            (&line[..line.len() - content.len()], (line.len() - content.len()) / 4);
        for level in 1..=depth {
            if level == depth && margin.contains('-') {
                let is_format = entries.last().is_some_and(|it| text(&it.0) == "Printf");
                let item = if is_format { unquoted(content) } else { ValueRef::Map(Vec::new()) };
                last_list(entries)?.push(item);
            }
            entries = last_item(entries)?;
        }
        let (key, value) = content.split_once(':')?;
        let is_list = value.trim().is_empty();
        entries.push((
            key.into(),
            if is_list { ValueRef::Array(Vec::new()) } else { unquoted(value) },
        ));
        Some(())
    }
    let mut root = Vec::new();
    yaml.lines().for_each(|line| _ = add(&mut root, line));
    ValueRef::Map(root)
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let notes = |yaml| {
            let ValueRef::Map(mut root) = from_yaml(yaml) else { panic!() };
            let Some((_, ValueRef::Array(kernels))) = root.pop() else { panic!() };
            let mut notes = Notes::default();
            kernels.into_iter().for_each(|kernel| notes.add(kernel));
            notes
        };
        let wider = yaml.replace("Size: 4", "Size: 8").replace("12", "16").replace("out", "to");
        let changes = notes(yaml).kernel_changes(&notes(&wider), "k");
        let changes: Vec<_> = changes.iter().map(|it| (&*it.property, it.new.as_deref())).collect();
        assert_eq!(changes, [("Args[1]", Some("{Size: 8}")), ("KernargSegmentSize", Some("16"))]);
    }
}
