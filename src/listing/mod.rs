//! Functions as people read them: with labels and symbols in the place of distances.
//!
//! `disasm` prints a [`Listing`], `patch` compares what the user wrote with it, and `diff`
//! compares two of them.

pub(crate) mod align;
mod dot;
mod functions;
mod json;
mod labels;
mod link;
mod print;
mod recent;
mod rows;
pub(crate) mod syntax;
mod text;

use std::fmt::Write as _;

use wavemend_decoder::Isa;

pub use self::functions::{DecodedFunction, decode_functions};
use self::labels::Label;
pub(crate) use self::link::{Form, Link};
pub use self::print::disassemble;
#[cfg(feature = "cli")]
pub(crate) use self::print::{Printer, Style};
pub(crate) use self::rows::Row;
use crate::NameFilter;
use crate::lift::{Extent, Program};

/// One function, decoded, with a name for every address that it mentions.
pub(crate) struct Listing<'a> {
    pub program: &'a Program<'a>,
    pub extent: &'a Extent<'a>,
    pub isa: Isa,
    /// Every byte of the function, in order.
    pub rows: Vec<Row>,
    /// Sorted by address, one for each.
    pub labels: Vec<Label<'a>>,
    /// The operands that stand for an address, sorted by instruction.
    pub links: Vec<Link>,
}

impl<'a> Listing<'a> {
    pub(crate) fn new(program: &'a Program<'a>, extent: &'a Extent<'a>) -> Self {
        let outline = program.outline(extent);
        let links = link::find(program.object(), extent, &outline);
        let rows = rows::cut(extent, &outline, &links);
        let mut listing =
            Self { program, extent, isa: outline.isa, rows, labels: Vec::new(), links };
        listing.labels = labels::find(&listing);
        listing
    }

    /// The position of the row that starts at `address`.
    pub(crate) fn row_at(&self, address: u64) -> Option<usize> {
        self.rows.binary_search_by_key(&address, |row| row.address).ok()
    }

    pub(crate) fn bytes(&self, row: &Row) -> &'a [u8] {
        &self.extent.bytes[(row.address - self.extent.start) as usize..][..row.size.into()]
    }

    pub(crate) fn label_at(&self, address: u64) -> Option<&Label<'a>> {
        let position = self.labels.binary_search_by_key(&address, |label| label.address);
        position.ok().map(|position| &self.labels[position])
    }

    /// The operand of `row` that stands for an address, if it has one.
    #[inline]
    pub(crate) fn link(&self, row: &Row) -> Option<Link> {
        row.has_link.then(|| self.links[self.links.partition_point(|it| it.holder < row.address)])
    }

    /// Appends a row as llvm-objdump prints it.
    #[inline]
    pub(crate) fn write_plain(&self, row: &Row, out: &mut String) {
        if let Some(instruction) = &row.instruction {
            match row.vgpr_banks {
                0 => recent::write_text(instruction, out),
                banks => instruction.write_text_with_banks(banks, out),
            }
        } else if let Ok(word) = self.bytes(row).try_into() {
            _ = write!(out, ".long {:#010x}", u32::from_le_bytes(word));
        } else {
            _ = write!(out, ".byte {:#04x}", self.bytes(row)[0]);
        }
    }

    /// Appends a row with a name in the place of a distance.
    #[inline]
    pub(crate) fn write_symbolic(&self, row: &Row, out: &mut String) {
        self.write_naming(row, out, |link, out| self.write_target(link, out));
    }

    /// Like [`write_symbolic`](Self::write_symbolic), with names of the caller's choice.
    #[inline]
    pub(crate) fn write_naming(
        &self,
        row: &Row,
        out: &mut String,
        write_name: impl FnOnce(Link, &mut String),
    ) {
        let start = out.len();
        self.write_plain(row, out);
        let Some(link) = self.link(row) else { return };
        if link.form == Form::Branch {
            // Its offset comes last.
            out.truncate(out.trim_end_matches(|it| it != ' ').len());
            return write_name(link, out);
        }
        let Some(number) = syntax::distance_operand(&out[start..]) else { return };
        let rest = out[start + number.end..].to_owned();
        out.truncate(start + number.start);
        out.extend([link.form.keyword(), "("]);
        write_name(link, out);
        out.extend([")", &rest]);
    }

    /// Appends the name of what a link leads to.
    pub(crate) fn write_target(&self, link: Link, out: &mut String) {
        let object = self.program.object();
        let (name, offset) = if link.form == Form::Relocation {
            link::relocation_of(object, link.holder).map_or(("", 0), |relocation| {
                (link::symbol_name(object, relocation), relocation.addend)
            })
        } else if let Some(label) = self.local_target(link) {
            return label.write_name(out);
        } else {
            let in_code = self.program.extent_at(link.target);
            let in_code = in_code.map(|extent| (&*extent.name, link.target - extent.symbol));
            match in_code.or_else(|| object.symbol_at(link.target)) {
                Some((name, offset)) => (name, offset as i64),
                None => (syntax::ORIGIN, link.target as i64),
            }
        };
        syntax::write_symbol(name, offset, out);
    }

    /// The label that a link leads to. A function that calls itself does so by its name.
    pub(crate) fn local_target(&self, link: Link) -> Option<&Label<'a>> {
        self.label_at(link.target).filter(|_| labels::is_local(self.extent, link))
    }
}

/// Tells one build of a function from another.
pub(crate) fn hash(extent: &Extent<'_>) -> u64 {
    xxhash_rust::xxh3::xxh3_64(extent.bytes)
}

/// The functions that `filter` matches by any of their names.
pub(crate) fn select<'a>(
    program: &'a Program<'a>,
    filter: &NameFilter,
) -> impl Iterator<Item = &'a Extent<'a>> {
    program.extents().iter().filter(move |extent| program.is_selected(extent, filter))
}

/// The other symbols of the same code. One of size 0 is an empty function, and no alias.
fn aliases<'a>(program: &Program<'a>, extent: &Extent<'_>) -> impl Iterator<Item = &'a str> {
    let here = program.object().function_symbols_at(extent.symbol).iter();
    here.filter(|symbol| symbol.size > 0 && symbol.name != extent.name).map(|symbol| &*symbol.name)
}
