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
pub(crate) mod syntax;
mod text;

use std::fmt::Write as _;

use wavemend_decoder::Class;

pub use self::functions::{DecodedFunction, decode_functions};
use self::labels::Label;
pub(crate) use self::link::{Form, Link};
pub use self::print::disassemble;
pub(crate) use self::print::{Printer, Style};
use crate::NameFilter;
use crate::lift::{Extent, Function, Program, Step};

/// One function, decoded, with a name for every address that it mentions.
pub(crate) struct Listing<'a> {
    pub program: &'a Program<'a>,
    pub extent: &'a Extent<'a>,
    /// Perhaps only its outline.
    pub function: Function,
    /// Sorted by address, one for each.
    pub labels: Vec<Label<'a>>,
    /// The operands other than branch offsets that stand for an address, sorted by instruction.
    pub links: Vec<Link>,
}

/// One line of a listing.
#[derive(Clone, Copy)]
pub(crate) enum Row<'a> {
    /// The step with this index.
    Step(usize),
    /// A word that is no instruction, or a byte of less than a word.
    Data { address: u64, bytes: &'a [u8] },
}

impl<'a> Listing<'a> {
    pub(crate) fn new(program: &'a Program<'a>, extent: &'a Extent<'a>) -> Self {
        Self::of(program, extent, program.outline(extent))
    }

    /// With the function's blocks, which take longer to find.
    fn with_blocks(program: &'a Program<'a>, extent: &'a Extent<'a>) -> Self {
        Self::of(program, extent, program.lift(extent))
    }

    fn of(program: &'a Program<'a>, extent: &'a Extent<'a>, function: Function) -> Self {
        let links = link::find(program.object(), &function);
        let labels = labels::find(program.object(), extent, &function, &links);
        Self { program, extent, function, labels, links }
    }

    /// Every byte of the function, in order.
    pub(crate) fn rows(&self) -> impl Iterator<Item = Row<'a>> {
        let (mut address, mut next) = (self.extent.start, 0);
        std::iter::from_fn(move || {
            let step = self.function.steps.get(next);
            if let Some(step) = step.filter(|step| step.address == address) {
                (address, next) = (step.end(), next + 1);
                return Some(Row::Step(next - 1));
            }
            let room = step.map_or(self.extent.end, |step| step.address).checked_sub(address)?;
            let size = if room >= 4 { 4 } else { room.min(1) };
            let bytes = &self.extent.bytes[(address - self.extent.start) as usize..];
            let row = Row::Data { address, bytes: &bytes[..size as usize] };
            address += size;
            (size > 0).then_some(row)
        })
    }

    pub(crate) fn address_of(&self, row: Row<'_>) -> u64 {
        match row {
            Row::Step(index) => self.function.steps[index].address,
            Row::Data { address, .. } => address,
        }
    }

    pub(crate) fn bytes_of(&self, row: Row<'a>) -> &'a [u8] {
        match row {
            Row::Step(index) => {
                let step = &self.function.steps[index];
                &self.extent.bytes[(step.address - self.extent.start) as usize..]
                    [..step.instruction.size()]
            }
            Row::Data { bytes, .. } => bytes,
        }
    }

    pub(crate) fn label_at(&self, address: u64) -> Option<&Label<'a>> {
        let position = self.labels.binary_search_by_key(&address, |label| label.address);
        position.ok().map(|position| &self.labels[position])
    }

    /// The operand of `step` that stands for an address, if it has one.
    #[inline]
    pub(crate) fn link(&self, step: &Step) -> Option<Link> {
        if !step.is(Class::SALU | Class::SMEM) && !self.program.object().is_relocatable() {
            return None;
        }
        let position = self.links.binary_search_by_key(&step.address, |link| link.holder);
        position.ok().map(|position| self.links[position]).or_else(|| Link::of_branch(step))
    }

    /// Appends a row as llvm-objdump prints it.
    pub(crate) fn write_plain(&self, row: Row<'_>, out: &mut String) {
        match row {
            Row::Step(index) => {
                let step = &self.function.steps[index];
                match step.mode.vgpr_banks {
                    0 => recent::write_text(&step.instruction, out),
                    banks => step.instruction.write_text_with_banks(banks, out),
                }
            }
            Row::Data { bytes, .. } => match <[u8; 4]>::try_from(bytes) {
                Ok(word) => _ = write!(out, ".long {:#010x}", u32::from_le_bytes(word)),
                Err(_) => _ = write!(out, ".byte {:#04x}", bytes[0]),
            },
        }
    }

    /// Appends a row with a name in the place of a distance.
    pub(crate) fn write_symbolic(&self, row: Row<'_>, out: &mut String) {
        self.write_naming(row, out, |link, out| self.write_target(link, out));
    }

    /// Like [`write_symbolic`](Self::write_symbolic), with names of the caller's choice.
    pub(crate) fn write_naming(
        &self,
        row: Row<'_>,
        out: &mut String,
        write_name: impl FnOnce(Link, &mut String),
    ) {
        let start = out.len();
        self.write_plain(row, out);
        let Row::Step(index) = row else { return };
        let Some(link) = self.link(&self.function.steps[index]) else { return };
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
    let symbols = program.object().function_symbols();
    let first = symbols.partition_point(|symbol| symbol.address < extent.symbol);
    let here = symbols[first..].iter().take_while(|symbol| symbol.address == extent.symbol);
    here.filter(|symbol| symbol.size > 0 && symbol.name != extent.name).map(|symbol| &*symbol.name)
}
