//! A family's table of instructions.

use std::collections::BTreeMap;

use super::{lines, number};

/// One way to encode an instruction.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct Form {
    pub(crate) format: String,
    /// What this form adds to the instruction's opcode.
    pub(crate) opcode_offset: i32,
    /// The mnemonic's suffix, operands, modifiers, implicit registers and fixed bits.
    pub(crate) items: String,
}

/// An instruction with all its forms.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct Entry {
    pub(crate) forms: Vec<Form>,
    pub(crate) opcode: i32,
    /// The processors that have it, or none if the whole family does.
    pub(crate) only: Vec<String>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Table {
    pub(crate) instructions: BTreeMap<String, Vec<Entry>>,
    /// Other names that the assembler takes.
    pub(crate) aliases: BTreeMap<String, String>,
    /// For each kind of slot, the values that have names.
    pub(crate) symbols: BTreeMap<String, BTreeMap<u16, String>>,
}

/// Reads a table. `earlier` holds those that it may inherit from.
pub(crate) fn parse(text: &str, earlier: &BTreeMap<String, Table>) -> Table {
    let mut table = Table::default();
    let mut own = BTreeMap::<String, Vec<Entry>>::new();
    let mut symbols = BTreeMap::<_, BTreeMap<_, _>>::new();
    let mut forms = Vec::new();
    let mut is_listing = false;
    for line in lines(text) {
        match &line.split_whitespace().collect::<Vec<_>>()[..] {
            ["inherits", parent] => table = earlier[*parent].clone(),
            ["drops", names @ ..] => table.instructions.retain(|name, _| !names.contains(&&**name)),
            ["alias", alias, name] => {
                drop(table.aliases.insert(alias.to_string(), name.to_string()))
            }
            ["symbol", kind, value, text @ ..] => {
                symbols
                    .entry(kind.to_string())
                    .or_default()
                    .insert(number(value) as u16, text.join(" "));
            }
            [opcode, name, only @ ..] if line.starts_with(' ') => {
                is_listing = true;
                let only = only.iter().map(|processor| processor.to_string()).collect();
                let entry = Entry { forms: forms.clone(), opcode: number(opcode) as i32, only };
                own.entry(name.to_string()).or_default().push(entry);
            }
            [format, items @ ..] => {
                if std::mem::take(&mut is_listing) {
                    forms.clear();
                }
                let (format, offset) = format.split_once('@').unwrap_or((format, "0"));
                let opcode_offset = offset.parse().expect("an opcode offset is a number");
                forms.push(Form {
                    format: format.to_owned(),
                    opcode_offset,
                    items: items.join(" "),
                });
            }
            [] => {}
        }
    }
    table.instructions.extend(own);
    table.symbols.extend(symbols);
    table
}
