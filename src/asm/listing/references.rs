//! Operands that stand for an address.

use crate::code_object::{CodeObject, Relocation};
use crate::ir::{Code, Form, Inst, Part, Reference};

/// A literal follows an instruction's first word, or its second.
const LITERAL_OFFSETS: [u64; 2] = [4, 8];

/// What stands before a name in a listing, which is then in brackets.
const KEYWORDS: [(Form, &str); 6] = [
    (Form::Distance(Part::Low), "rel_lo"),
    (Form::Distance(Part::High), "rel_hi"),
    (Form::Distance(Part::Whole), "rel"),
    (Form::Distance(Part::MemoryOffset), "rel_offset"),
    (DERIVED, "derived"),
    (Form::Relocation, "reloc"),
];
/// Stands for every derived form, since a listing does not tell them apart.
const DERIVED: Form = Form::Derived { part: Part::Low, is_negated: false, bias: 0 };

/// A branch has no keyword.
pub(crate) fn keyword(form: Form) -> &'static str {
    let form = if matches!(form, Form::Derived { .. }) { DERIVED } else { form };
    KEYWORDS.iter().find(|row| row.0 == form).map_or("", |row| row.1)
}

pub(crate) fn form_of_keyword(word: &str) -> Option<Form> {
    KEYWORDS.iter().find(|row| row.1.eq_ignore_ascii_case(word)).map(|row| row.0)
}

/// Branches, PC-relative references and relocations: at most one for each instruction, in order.
pub(super) fn find(object: &CodeObject<'_>, code: &Code) -> Vec<Reference> {
    let mut references: Vec<_> = code.insts.iter().filter_map(Inst::branch_reference).collect();
    references.extend(&code.references);
    if object.is_relocatable() {
        let is_relocated = |inst: &&Inst| {
            inst.instruction.literal().is_some()
                && relocation_of(object, inst.address).is_some_and(|found| found.place < inst.end())
        };
        let relocated = code.insts.iter().filter(is_relocated);
        references.extend(
            relocated.map(|it| Reference::new(it.address, Form::Relocation, it.end(), it.end())),
        );
    }
    references.sort_by_key(|reference| reference.holder);
    references.dedup_by_key(|reference| reference.holder);
    references
}

pub(super) fn relocation_of<'a>(
    object: &'a CodeObject<'a>,
    instruction: u64,
) -> Option<&'a Relocation<'a>> {
    LITERAL_OFFSETS.iter().find_map(|offset| object.relocation_at(instruction + offset))
}

/// A section's own symbol has no name.
pub(super) fn symbol_name<'a>(object: &'a CodeObject<'a>, relocation: &Relocation<'a>) -> &'a str {
    match (relocation.symbol.name, relocation.symbol.section) {
        (b"", Some(section)) => &object.elf().sections[section].name,
        (name, _) => str::from_utf8(name).unwrap_or("?"),
    }
}
