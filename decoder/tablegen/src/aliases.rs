//! Finds which mnemonics of older families the assembler takes as other names for a family's own.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::form::split_suffix;
use crate::llvm::{Probe, Subtarget};
use crate::source::processors::Processor;
use crate::source::table::Table;

pub(crate) fn find(
    table: &Table,
    earlier: &BTreeMap<String, Table>,
    processor: &Processor,
) -> Result<BTreeMap<String, String>> {
    let subtarget = Subtarget::of(processor);
    let older = earlier.values().flat_map(|table| table.instructions.keys());
    let candidates: BTreeSet<_> =
        older.filter(|name| !table.instructions.contains_key(*name)).map(String::as_str).collect();
    let mut open = subtarget.known_mnemonics(candidates)?;
    let mut aliases = BTreeMap::new();
    if open.is_empty() {
        return Ok(aliases);
    }

    // An alias needs operands before it shows what it stands for. Those of its target will do.
    let mut probe = Probe::start(&subtarget)?;
    let specimens = crate::specimens(&processor.family, &mut probe)?;
    let specimens = probe.ask(&specimens)?;
    let mut operand_lists = BTreeMap::<_, Vec<_>>::new();
    for answer in specimens.iter().flatten() {
        let (mnemonic, operands) = answer.text.split_once(' ').unwrap_or((&answer.text, ""));
        let lists = operand_lists.entry(unit(mnemonic)).or_default();
        if !lists.contains(&operands)
            && !matches!(split_suffix(mnemonic).1, "_dpp" | "_e64_dpp" | "_sdwa")
        {
            lists.push(operands);
        }
    }
    for round in 0.. {
        let lines = open.iter().flat_map(|&alias| {
            let lists = operand_lists
                .get(unit(alias))
                .and_then(|lists| lists.chunks(TRIES_PER_ROUND).nth(round));
            lists.into_iter().flatten().map(move |operands| (alias, format!("{alias} {operands}")))
        });
        let (names, lines): (Vec<_>, Vec<_>) = lines.unzip();
        if lines.is_empty() {
            break;
        }
        let results = subtarget.assemble(&lines.iter().map(String::as_str).collect::<Vec<_>>())?;
        let (names, bytes): (Vec<_>, Vec<_>) = names
            .into_iter()
            .zip(results)
            .filter_map(|(name, bytes)| Some((name, bytes.ok()?)))
            .unzip();
        for (alias, answer) in names.into_iter().zip(probe.ask(&bytes)?) {
            if let Some(mnemonic) = answer.as_ref().and_then(|answer| answer.text.split(' ').next())
            {
                aliases.entry(alias.to_owned()).or_insert(split_suffix(mnemonic).0.to_owned());
                open.remove(alias);
            }
        }
    }
    aliases.retain(|_, name| table.instructions.contains_key(name));
    Ok(aliases)
}

const TRIES_PER_ROUND: usize = 32;

/// The start of a mnemonic, which its aliases share.
fn unit(mnemonic: &str) -> &str {
    match mnemonic.split('_').next().unwrap_or_default() {
        "export" => "exp",
        "lds" => "ds",
        start => start,
    }
}
