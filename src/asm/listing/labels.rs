//! Names for the addresses inside a function.

use std::collections::HashSet;

use wavemend_decoder::Operation;

use super::{Listing, ListingRow, syntax};
use crate::code_object::KernelDescriptor;
use crate::ir::{Extent, Form, Reference};

/// The start of an instruction, or the end of the function.
pub(crate) struct Label<'a> {
    pub address: u64,
    name: Name<'a>,
    /// What refers to this address in a way that a patch cannot redirect.
    pub pinned_by: Option<&'static str>,
}

enum Name<'a> {
    Symbol(&'a str),
    /// Counted from 1 in each function, so that moving the function changes no name.
    Number(usize),
}

impl Label<'_> {
    pub(crate) fn write_name(&self, out: &mut String) {
        match self.name {
            Name::Symbol(name) => out.push_str(name),
            Name::Number(number) => out.extend([".L", itoa::Buffer::new().format(number)]),
        }
    }

    pub(crate) fn name(&self) -> String {
        let mut name = String::new();
        self.write_name(&mut name);
        name
    }
}

/// Whether a reference is written with a label, if its target can have one.
pub(super) fn is_local(extent: &Extent<'_>, reference: Reference) -> bool {
    match reference.form {
        Form::Relocation => false,
        Form::Branch => (extent.start..=extent.end).contains(&reference.target),
        Form::Distance(_) | Form::Derived { .. } => {
            (extent.start + 1..extent.end).contains(&reference.target)
        }
    }
}

pub(super) fn find<'a>(listing: &Listing<'a>) -> Vec<Label<'a>> {
    let (object, extent, references) =
        (listing.program.object(), listing.extent, &listing.references);
    let row_at = |address| listing.row_at(address).map(|row| &listing.rows[row]);
    let mut labels = Vec::new();
    let mut add =
        |address, pinned_by| labels.push(Label { address, name: Name::Number(0), pinned_by });

    // A call to the function that follows must not look like a jump to this one's end.
    let calls_next = |reference: &Reference| {
        let instruction = || listing.inst(row_at(reference.holder)?);
        reference.target == extent.end
            && instruction().is_some_and(|it| it.operation == Operation::Call)
    };
    for reference in references
        .iter()
        .filter(|&&reference| is_local(extent, reference) && !calls_next(&reference))
    {
        add(
            reference.target,
            matches!(reference.form, Form::Derived { .. }).then_some("a derived distance"),
        );
    }
    for reference in
        references.iter().filter(|it| it.form == Form::Relocation && it.target != it.base)
    {
        if (extent.start + 1..extent.end).contains(&reference.target) {
            add(reference.target, Some("a relocation"));
        }
    }
    if extent.has_preload_entry() {
        add(extent.start + KernelDescriptor::PRELOAD_ENTRY, Some("the kernarg preload entry"));
    }
    for &pointer in inside(object.code_pointers(), extent, |&pointer| pointer) {
        add(pointer, Some("a pointer in data"));
    }
    let symbols = inside(object.labels(), extent, |symbol| symbol.address);
    symbols.iter().for_each(|symbol| add(symbol.address, None));

    labels
        .sort_unstable_by_key(|label| (label.address, label.pinned_by.is_none(), label.pinned_by));
    labels.dedup_by_key(|label| label.address);
    let mut rows = &listing.rows[..];
    labels.retain(|label| {
        rows = &rows[rows.iter().take_while(|row| row.address < label.address).count()..];
        let starts_here = |row: &ListingRow| row.address == label.address && !row.is_data();
        label.address == extent.end || rows.first().is_some_and(starts_here)
    });

    let mut taken = HashSet::new();
    for symbol in symbols.iter().filter(|symbol| can_name_label(&symbol.name)) {
        if let Ok(position) = labels.binary_search_by_key(&symbol.address, |label| label.address)
            && matches!(labels[position].name, Name::Number(_))
            && taken.insert(&symbol.name)
        {
            labels[position].name = Name::Symbol(&symbol.name);
        }
    }
    let unnamed = labels.iter_mut().filter(|label| matches!(label.name, Name::Number(_)));
    unnamed.zip(1..).for_each(|(label, number)| label.name = Name::Number(number));
    labels
}

/// Of `items` sorted by address, those after the function's start and before its end.
fn inside<'i, T>(items: &'i [T], extent: &Extent<'_>, address: fn(&T) -> u64) -> &'i [T] {
    let items = &items[items.partition_point(|item| address(item) <= extent.start)..];
    &items[..items.partition_point(|item| address(item) < extent.end)]
}

fn can_name_label(name: &str) -> bool {
    let is_numbered = name.strip_prefix(".L").is_some_and(|rest| rest.parse::<usize>().is_ok());
    syntax::is_identifier(name) && !is_numbered
}
