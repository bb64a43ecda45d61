//! A function's control flow, as a Graphviz graph.

use std::fmt::Write as _;

use super::Listing;
use crate::ir::Exit;
use crate::text::{demangle, printable};

/// Graphviz refuses a longer string, but joins several with `+`.
const LONGEST_STRING: usize = 4096;

pub(super) fn write(listing: &Listing<'_>, out: &mut String) {
    let function = listing.program.lift(listing.extent);
    let title =
        format!("{} ({})", demangle(&listing.extent.name), listing.program.object().target());
    _ = writeln!(out, "digraph {} {{", string([&*listing.extent.name], ""));
    _ = writeln!(out, "  label={}; labelloc=t;", string([&*title], ""));
    out.push_str("  node [shape=box, fontname=monospace];\n");

    let reachable = function.cfg.reachable_blocks();
    for (index, block) in function.cfg.blocks.iter_enumerated() {
        let address = function.block_address(index);
        let label = listing.label_at(address).map(|label| label.name() + " ").unwrap_or_default();
        let mut lines = vec![format!("{label}{address:#x}:")];
        lines.extend(function[block.insts].iter().filter_map(|inst| {
            let mut line = "  ".to_owned();
            listing.write_symbolic(&listing.rows[listing.row_at(inst.address)?], &mut line);
            Some(line)
        }));
        let style = match block.exit {
            Exit::Unknown => ", color=red",
            _ if reachable.binary_search(&index).is_err() => ", style=dashed",
            _ if function.cfg.entries.contains(&index) => ", style=bold",
            _ => "",
        };
        let text = string(lines.iter().map(String::as_str), "\\l");
        _ = writeln!(out, "  b{} [label={text}{style}];", index.index());

        let successors = function.cfg.successors(index);
        let taken = function.last_in(index).branch_target();
        for &successor in successors {
            let is_taken = successors.len() > 1 && taken == Some(function.block_address(successor));
            let label = if is_taken { " [label=taken]" } else { "" };
            _ = writeln!(out, "  b{} -> b{}{label};", index.index(), successor.index());
        }
    }
    out.push_str("}\n");
}

/// A string literal of `lines`, each followed by `ending`.
fn string<'a>(lines: impl IntoIterator<Item = &'a str>, ending: &str) -> String {
    let mut literal = String::from('"');
    let mut piece_start = 0;
    for line in lines {
        for character in printable(line).chars() {
            if literal.len() - piece_start > LONGEST_STRING {
                literal.push_str("\" + \"");
                piece_start = literal.len();
            }
            match character {
                '"' | '\\' => literal.extend(['\\', character]),
                '&' => literal.push_str("&amp;"),
                _ => literal.push(character),
            }
        }
        literal.push_str(ending);
    }
    literal + "\""
}
