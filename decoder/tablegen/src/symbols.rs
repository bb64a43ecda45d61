//! Collects the names of hardware registers, messages, buffer formats and the like.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::lab::Lab;
use crate::llvm::{Probe, Subtarget};
use crate::source::formats::{Format, Slot};
use crate::source::processors::Processor;
use crate::source::table::Table;

type Names = BTreeMap<u16, String>;

/// The names for each kind of slot that has the option `symbols`.
pub(crate) fn find(
    table: &Table,
    formats: &[Format],
    processor: &Processor,
) -> Result<BTreeMap<String, Names>> {
    let mut probe = Probe::start(&Subtarget::of(processor))?;
    let mut symbols = BTreeMap::new();
    for format in formats {
        for slot in format.slots.iter().filter(|slot| slot.has("symbols")) {
            let Some(opcode) = opcode_with(table, format, slot) else { continue };
            let words = format.values[0] | format.opcode.place(opcode);
            let names = Lab::run(&mut probe, format, |lab| sweep(lab, slot, words))?;
            symbols.entry(slot.kind.clone()).or_insert(names.unwrap_or_default());
        }
    }
    Ok(symbols)
}

fn opcode_with(table: &Table, format: &Format, slot: &Slot) -> Option<u128> {
    table.instructions.values().flatten().find_map(|entry| {
        let mut forms = entry.forms.iter().filter(|form| form.format == format.name);
        let form = forms.find(|form| form.items.split(' ').any(|item| item == slot.name))?;
        Some((entry.opcode + form.opcode_offset) as u128)
    })
}

fn sweep(lab: &Lab, slot: &Slot, words: u128) -> Option<Names> {
    let tokens = |value| lab.tokens(words | slot.bits.place(value));
    let start = slot.get("shows")?;
    let position = tokens(slot.number("try")?).iter().position(|token| token.starts_with(start))?;
    let name = |value| {
        let token = *tokens(value).get(position)?;
        let name = match &*slot.kind {
            "hwreg" => token.strip_prefix("hwreg(")?.split(',').next()?,
            "message" => token.strip_prefix("sendmsg(")?.strip_suffix(')')?,
            "buffer-format" => token.strip_prefix("format:[")?.strip_suffix(']')?,
            _ => token,
        };
        (name.starts_with(char::is_alphabetic) && !name.starts_with("invalid"))
            .then(|| (value as u16, name.to_owned()))
    };
    Some((0..slot.number("symbols")?).filter_map(name).collect())
}
