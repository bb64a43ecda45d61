//! The text listing, which `patch --asm` reads back.

use std::fmt::Write as _;

use super::{Listing, Row, aliases, hash, syntax};
use crate::names::{demangle, printable};
use crate::text_file::quoted;

const INDENT: &str = "    ";
/// As wide as an instruction can be without pushing its address out of the column.
const PADDING: &str = "                                                                ";

pub(super) fn write(
    listing: &Listing<'_>,
    member: Option<&str>,
    has_sources: bool,
    out: &mut String,
) {
    write_header(listing, member, out);
    let mut labels = listing.labels.iter().peekable();
    let mut write_label = |address, out: &mut String| {
        let Some(label) = labels.next_if(|label| label.address == address) else { return };
        label.write_name(out);
        out.push(':');
        label.pinned_by.iter().for_each(|reason| out.extend([" // stays in place for ", reason]));
        out.push('\n');
    };
    let mut last_source = None;
    for row in listing.rows() {
        let address = listing.address_of(row);
        write_label(address, out);
        if has_sources
            && let Some(source) = listing.program.object().source_line(address)
            && last_source.as_ref() != Some(&source)
        {
            _ = writeln!(out, "{INDENT}// {}:{}", printable(&source.file), source.line);
            last_source = Some(source);
        }
        write_row(listing, row, out);
    }
    write_label(listing.extent.end, out);
    out.extend([syntax::END, "\n\n"]);
}

fn write_header(listing: &Listing<'_>, member: Option<&str>, out: &mut String) {
    let extent = listing.extent;
    let readable = demangle(&extent.name);
    if readable != extent.name {
        _ = writeln!(out, "// {}", printable(&readable));
    }
    for alias in aliases(listing.program, extent) {
        _ = writeln!(out, "// also named {}", printable(&demangle(alias)));
    }
    out.extend([syntax::FUNCTION, " "]);
    syntax::write_symbol(&extent.name, 0, out);
    member.iter().for_each(|member| out.extend([" member=", &quoted(member)]));
    let (target, address) = (listing.program.object().target(), extent.symbol);
    _ = writeln!(out, " target={target} address={address:#x} hash={:016x}", hash(extent));
}

fn write_row(listing: &Listing<'_>, row: Row<'_>, out: &mut String) {
    out.push_str(INDENT);
    let start = out.len();
    listing.write_symbolic(row, out);
    out.push_str(&PADDING[(out.len() - start).min(PADDING.len())..]);
    out.push_str(" // ");
    syntax::write_hex(listing.address_of(row), out);
    out.push('\n');
}
