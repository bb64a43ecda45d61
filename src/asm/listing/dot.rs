//! A function's control flow, as a Graphviz graph.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use super::Listing;
use crate::audit::{AuditOptions, Finding, audit};
use crate::code_object::CodeObject;
use crate::ir::{Exit, Extent};
use crate::text::{NameFilter, demangle, printable};

/// Graphviz refuses a longer string, but joins several with `+`.
const LONGEST_STRING: usize = 4096;
const ON_PATH: &str = "color=darkorange, penwidth=3";

/// The findings to mark, sorted by address.
pub(super) fn findings(object: &CodeObject<'_>, functions: &NameFilter) -> Vec<Finding> {
    let functions = functions.clone();
    let options = AuditOptions { functions, lists_masked: false, ..AuditOptions::default() };
    let mut findings = audit(object, &options).findings;
    findings.sort_by_key(|finding| finding.address);
    findings
}

/// What the findings of one function touch, by address.
#[derive(Default)]
struct Marks {
    roles: BTreeMap<u64, BTreeSet<String>>,
    blocks: BTreeSet<u64>,
    edges: BTreeSet<(u64, u64)>,
}

impl Marks {
    fn new(extent: &Extent<'_>, findings: &[Finding]) -> Self {
        let first = findings.partition_point(|it| it.address < extent.start);
        let mut marks = Self::default();
        for finding in findings[first..].iter().take_while(|it| it.address < extent.end) {
            let producer = finding.producer.as_ref().map(|it| (it.address, "producer"));
            for (address, role) in producer.into_iter().chain([(finding.address, "consumer")]) {
                let role = format!("{role} of {}[{}]", finding.severity, finding.rule.id());
                marks.roles.entry(address).or_default().insert(role);
            }
            marks.blocks.extend(&finding.path);
            marks.edges.extend(finding.path.windows(2).map(|edge| (edge[0], edge[1])));
        }
        marks
    }
}

pub(super) fn write(listing: &Listing<'_>, findings: &[Finding], out: &mut String) {
    let marks = Marks::new(listing.extent, findings);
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
            for role in marks.roles.get(&inst.address).into_iter().flatten() {
                line.extend(["  <- ", role]);
            }
            Some(line)
        }));
        let is_marked = marks.blocks.contains(&address)
            || marks.roles.range(address..function.last_in(index).end()).next().is_some();
        let style = match block.exit {
            Exit::Unknown => ", color=red",
            _ if reachable.binary_search(&index).is_err() => ", style=dashed",
            _ if function.cfg.entries.contains(&index) => ", style=bold",
            _ => "",
        };
        let has_colour = block.exit == Exit::Unknown;
        let mark = if is_marked && !has_colour { format!(", {ON_PATH}") } else { String::new() };
        let text = string(lines.iter().map(String::as_str), "\\l");
        _ = writeln!(out, "  b{} [label={text}{style}{mark}];", index.index());

        let successors = function.cfg.successors(index);
        let taken = function.last_in(index).branch_target();
        for &successor in successors {
            let is_taken = successors.len() > 1 && taken == Some(function.block_address(successor));
            let is_on_path = marks.edges.contains(&(address, function.block_address(successor)));
            let attributes = match (is_taken, is_on_path) {
                (true, true) => format!(" [label=taken, {ON_PATH}]"),
                (true, false) => " [label=taken]".to_owned(),
                (false, true) => format!(" [{ON_PATH}]"),
                (false, false) => String::new(),
            };
            _ = writeln!(out, "  b{} -> b{}{attributes};", index.index(), successor.index());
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
