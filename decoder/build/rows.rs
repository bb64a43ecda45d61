//! Lists every encoding of a family's instructions.

use std::collections::HashMap;

use crate::definition::Definition;
use crate::lower::{self, Arrays};
use crate::rules::Rule;
use crate::source::formats::Format;
use crate::source::table::Table;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Row {
    /// The first two words have this value under this mask.
    pub(crate) mask: u64,
    pub(crate) value: u64,
    pub(crate) mnemonic: String,
    pub(crate) form: u16,
    pub(crate) semantics: u16,
    pub(crate) sources: [(u8, u16); 3],
    /// A bit for each of the family's processors that has it.
    pub(crate) processors: u16,
    /// The position of its format in `formats.txt`.
    pub(crate) precedence: usize,
    /// Whether it is an SDWA or DPP form, which a special code in `src0` selects.
    pub(crate) is_extension: bool,
    /// Its length in words, if its first two words select it and only a source can lengthen it.
    pub(crate) simple_length: Option<usize>,
}

/// One form of one instruction.
struct Encoding<'a> {
    name: &'a str,
    precedence: usize,
    opcode: u128,
    processors: u16,
    /// Its index among the distinct definitions.
    definition: usize,
}

pub(crate) fn list(
    table: &Table,
    formats: &[Format],
    rules: &[Rule],
    members: &[&str],
    arrays: &mut Arrays,
) -> Vec<Row> {
    assert!(members.len() < 16, "a row has 15 bits for the processors of its family");
    let (encodings, definitions) = encodings(table, formats, rules, members);
    let mut lowered = HashMap::new();
    let mut rows = Vec::new();
    for encoding in &encodings {
        let (format, own) = (&formats[encoding.precedence], &definitions[encoding.definition]);
        let partners = match format.half() {
            None => vec![None],
            Some(0) => encodings
                .iter()
                .filter(|other| other.precedence == encoding.precedence + 1)
                .map(Some)
                .collect(),
            Some(_) => vec![],
        };
        for partner in partners {
            let halves = || {
                [encoding]
                    .into_iter()
                    .chain(partner)
                    .map(|half| (&formats[half.precedence].opcode, half.opcode))
            };
            let mask = halves().fold(format.mask, |mask, (field, _)| mask | field.mask());
            let opcode: u128 = halves().map(|(field, opcode)| field.place(opcode)).sum();
            let has_literal = |half: &Encoding| {
                definitions[half.definition].slots.iter().any(|slot| slot.kind == "literal")
            };
            let is_simple = mask >> 64 == 0
                && format.extra_words.positions.is_empty()
                && !has_literal(encoding)
                && !partner.is_some_and(has_literal);
            for value in format.values.iter().map(|value| value | opcode) {
                let key = (encoding.definition, partner.map(|partner| partner.name), value >> 64);
                let (form, semantics, sources) = *lowered.entry(key).or_insert_with(|| {
                    let pair = partner
                        .map(|partner| own.pair(partner.name, &definitions[partner.definition]));
                    let definition = pair.as_ref().unwrap_or(own);
                    let form = arrays.form(format, definition, mask, value);
                    (form, arrays.semantics(definition), lower::sources(definition))
                });
                rows.push(Row {
                    mask: mask as u64,
                    value: value as u64,
                    mnemonic: format!("{}{}", encoding.name, own.suffix),
                    form,
                    semantics,
                    sources,
                    processors: encoding.processors
                        & partner.map_or(u16::MAX, |partner| partner.processors),
                    precedence: encoding.precedence,
                    simple_length: is_simple.then_some(format.words),
                    is_extension: (own.is("DPP") || own.is("SDWA"))
                        && own.slots.iter().any(|slot| slot.name == "src0"),
                });
            }
        }
    }
    rows
}

fn encodings<'a>(
    table: &'a Table,
    formats: &[Format],
    rules: &[Rule],
    members: &[&str],
) -> (Vec<Encoding<'a>>, Vec<Definition>) {
    let (mut encodings, mut definitions, mut known) = (Vec::new(), Vec::new(), HashMap::new());
    for (name, entries) in &table.instructions {
        let picked: Vec<_> = rules.iter().filter(|rule| rule.picks_name(name)).collect();
        for entry in entries {
            let has_it = |member: &str| {
                entry.only.is_empty() || entry.only.iter().any(|only| only == member)
            };
            let processors = members
                .iter()
                .enumerate()
                .map(|(place, member)| u16::from(has_it(member)) << place)
                .sum();
            for form in &entry.forms {
                let precedence = formats.iter().position(|format| format.name == form.format);
                let precedence =
                    precedence.unwrap_or_else(|| panic!("there is no format {}", form.format));
                let applied = picked.iter().filter(|rule| rule.picks_format(&form.format));
                let applied = applied.inspect(|rule| rule.is_used.set(true));
                let facts: Vec<&str> =
                    applied.flat_map(|rule| &rule.facts).map(String::as_str).collect();
                let definition = *known.entry((precedence, &form.items, facts)).or_insert_with_key(
                    |(_, items, facts)| {
                        definitions.push(Definition::new(&formats[precedence], items, facts));
                        definitions.len() - 1
                    },
                );
                let opcode = (entry.opcode + form.opcode_offset) as u128;
                encodings.push(Encoding { name, precedence, opcode, processors, definition });
            }
        }
    }
    (encodings, definitions)
}
