//! Operands that stand for an address.

use crate::code_object::{CodeObject, Relocation};
use crate::edits::Part;
use crate::lift::{Addend, Extent, Outline, Placed, Reference};

/// A literal follows an instruction's first word, or its second.
const LITERAL_OFFSETS: [u64; 2] = [4, 8];

/// An operand that holds the distance from `base` to `target`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Link {
    /// The address of the instruction.
    pub holder: u64,
    pub form: Form,
    pub base: u64,
    pub target: u64,
}

/// How a listing writes such an operand.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Form {
    /// A bare name.
    Branch,
    Distance(Part),
    /// A constant from which later instructions work out the distance. It cannot be written anew.
    Derived,
    /// Left for the linker to fill in, with no target here. It cannot be written anew either.
    Relocation,
}

impl Form {
    const KEYWORDS: [(Self, &str); 6] = [
        (Self::Distance(Part::Low), "rel_lo"),
        (Self::Distance(Part::High), "rel_hi"),
        (Self::Distance(Part::Whole), "rel"),
        (Self::Distance(Part::MemoryOffset), "rel_offset"),
        (Self::Derived, "derived"),
        (Self::Relocation, "reloc"),
    ];

    /// What stands before the name, which is then in brackets. A branch has nothing there.
    pub(crate) fn keyword(self) -> &'static str {
        Self::KEYWORDS.iter().find(|row| row.0 == self).map_or("", |row| row.1)
    }

    pub(crate) fn from_keyword(word: &str) -> Option<Self> {
        Self::KEYWORDS.iter().find(|row| row.1.eq_ignore_ascii_case(word)).map(|row| row.0)
    }
}

/// Sorted by instruction.
pub(super) fn find(object: &CodeObject<'_>, extent: &Extent<'_>, outline: &Outline) -> Vec<Link> {
    let branch = |it: &Placed| {
        Some(Link {
            holder: it.address,
            form: Form::Branch,
            base: it.end(),
            target: it.branch_target()?,
        })
    };
    let mut links: Vec<Link> = outline.instructions.iter().filter_map(branch).collect();
    for &Reference { base, target, addend } in &outline.references {
        let mut add = |holder, form| links.push(Link { holder, form, base, target });
        match addend {
            Addend::Pair { low, high, subtracted: false } => {
                add(low, Form::Distance(Part::Low));
                add(high, Form::Distance(Part::High));
            }
            Addend::Pair { low, high, subtracted: true } => {
                add(low, Form::Derived);
                add(high, Form::Derived);
            }
            Addend::Temporary { constant, .. } => add(constant, Form::Derived),
            Addend::Wide { add: holder } => add(holder, Form::Distance(Part::Whole)),
            Addend::MemoryOffset { access } => add(access, Form::Distance(Part::MemoryOffset)),
            Addend::Relocated { low, high } => {
                [low].into_iter().chain(high).for_each(|holder| add(holder, Form::Relocation));
            }
        }
    }
    if object.is_relocatable() {
        let with_literal =
            outline.instructions.iter().filter(|it| it.instruction(extent).literal().is_some());
        let relocated = with_literal.filter(|it| {
            relocation_of(object, it.address).is_some_and(|found| found.place < it.end())
        });
        links.extend(relocated.map(|it| {
            let (holder, base) = (it.address, it.end());
            Link { holder, form: Form::Relocation, base, target: base }
        }));
    }
    links.sort_by_key(|link| link.holder);
    links.dedup_by_key(|link| link.holder);
    links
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
