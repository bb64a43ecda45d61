//! The metadata notes as a tree of values, whichever way they are encoded.

use std::collections::HashMap;

use rmpv::ValueRef;

use super::elf::Elf;
use super::metadata::{self, Encoded};
use crate::timing::Phase;

/// The keys and values of a map. From YAML, every number is a string.
pub(crate) type Entries<'a> = Vec<(ValueRef<'a>, ValueRef<'a>)>;

/// The contents of all of an object's metadata notes.
#[derive(Default)]
pub(crate) struct Document<'a> {
    /// By name, which local kernels may share.
    pub kernels: HashMap<&'a str, Vec<Entries<'a>>>,
    pub printf_formats: Vec<ValueRef<'a>>,
}

impl<'a> Document<'a> {
    pub(crate) fn read(elf: &Elf<'a>) -> Self {
        let _timed = Phase::Symbols.enter();
        Self::new(elf.notes().filter_map(|note| Encoded::of(&note)))
    }

    pub(crate) fn new(notes: impl IntoIterator<Item = Encoded<'a>>) -> Self {
        let mut document = Self::default();
        for note in notes {
            let root = match note {
                Encoded::MessagePack(mut data) => metadata::take_value(&mut data),
                Encoded::Yaml(text) => Some(from_yaml(text)),
            };
            let Some(ValueRef::Map(root)) = root else { continue };
            for (key, list) in root {
                let ValueRef::Array(list) = list else { continue };
                match text(&key) {
                    "amdhsa.kernels" | "Kernels" => {
                        list.into_iter().for_each(|it| document.add(it))
                    }
                    "amdhsa.printf" | "Printf" => document.printf_formats.extend(list),
                    _ => {}
                }
            }
        }
        document
    }

    fn add(&mut self, kernel: ValueRef<'a>) {
        let ValueRef::Map(entries) = kernel else { return };
        let symbol = lookup(&entries, &[".symbol", "SymbolName"]).map_or("", text);
        let name = symbol.strip_suffix(".kd").or(symbol.strip_suffix("@kd")).unwrap_or(symbol);
        self.kernels.entry(name).or_default().push(entries);
    }
}

/// The value of the first entry that has one of these keys.
pub(crate) fn lookup<'e, 'a>(entries: &'e Entries<'a>, keys: &[&str]) -> Option<&'e ValueRef<'a>> {
    entries.iter().find(|(key, _)| keys.contains(&text(key))).map(|(_, value)| value)
}

pub(super) fn number(value: &ValueRef<'_>) -> Option<u32> {
    match value {
        ValueRef::String(_) => text(value).parse().ok(),
        _ => value.as_u64()?.try_into().ok(),
    }
}

/// Empty if the value is not a string.
pub(crate) fn text<'a>(value: &ValueRef<'a>) -> &'a str {
    if let ValueRef::String(string) = *value { string.into_str().unwrap_or_default() } else { "" }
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
