//! What changed in functions, for `diff` and for a dry run.

use std::io::{self, Write};

use super::style::Palette;
use super::{grouped, readable};
use crate::asm::diff::resources::KernelChange;
use crate::asm::diff::{DiffLine, FunctionDiff, PropertyChange, ResourceChange};
use crate::rules::Severity;
use crate::text::printable;

pub(crate) fn functions(
    out: &mut dyn Write,
    palette: Palette,
    functions: &[FunctionDiff],
) -> io::Result<()> {
    for function in functions {
        let size = match (function.old_size, function.new_size) {
            (Some(old), Some(new)) if old == new => format!("{} bytes", grouped(new)),
            (Some(old), Some(new)) => {
                format!(
                    "{} -> {} bytes ({:+})",
                    grouped(old),
                    grouped(new),
                    i128::from(new) - i128::from(old)
                )
            }
            (None, size) => format!("added, {} bytes", grouped(size.unwrap_or(0))),
            (Some(size), None) => format!("removed, {} bytes", grouped(size)),
        };
        let changes: String =
            function.resources.iter().map(|it| format!(", {}", change(it))).collect();
        writeln!(out, "{}: {size}{changes}", palette.strong(readable(&function.name)))?;
        properties(out, &function.properties)?;
        for (index, hunk) in function.hunks.iter().enumerate() {
            if index > 0 {
                writeln!(out, "{}", palette.faint("  ..."))?;
            }
            hunk.iter().try_for_each(|it| line(out, palette, it))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

pub(super) fn properties(out: &mut dyn Write, changes: &[PropertyChange]) -> io::Result<()> {
    changes.iter().try_for_each(|PropertyChange { property, old, new }| {
        let [old, new] = [old, new].map(|value| printable(value.as_deref().unwrap_or("none")));
        writeln!(out, "  {} {old} -> {new}", printable(property))
    })
}

fn line(out: &mut dyn Write, palette: Palette, line: &DiffLine) -> io::Result<()> {
    let address = format!("{:#x}", line.new.or(line.old).unwrap_or(0));
    let label = line.label.as_ref().map(|label| format!("{label}: ")).unwrap_or_default();
    let text = format_args!("{address:>8}  {label}{}", line.text);
    match (line.old, line.new) {
        (None, _) => writeln!(out, "{}", palette.good(format_args!("+ {text}"))),
        (_, None) => {
            writeln!(out, "{}", palette.severity(Severity::Error, format_args!("- {text}")))
        }
        _ => writeln!(out, "  {text}"),
    }
}

fn change(change: &ResourceChange) -> String {
    format!("{} {} -> {}", change.resource, grouped(change.old), grouped(change.new))
}

/// The kernels that a patch gave more registers, or other resources.
pub(super) fn raised(
    out: &mut dyn Write,
    palette: Palette,
    kernels: &[KernelChange],
) -> io::Result<()> {
    for KernelChange { kernel, changes } in kernels {
        let (losses, counts): (Vec<&ResourceChange>, Vec<_>) =
            changes.iter().partition(|it| it.is_occupancy_loss());
        let verb = if counts.iter().all(|it| it.new > it.old) { "raised" } else { "changed" };
        let (kernel, counts) =
            (readable(kernel), counts.into_iter().map(change).collect::<Vec<_>>());
        writeln!(out, "{}: {kernel}: {}", palette.good(verb), counts.join(", "))?;
        for ResourceChange { old, new, .. } in losses {
            let warning = palette.severity(Severity::Warning, "warning");
            writeln!(
                out,
                "{warning}: {kernel}: occupancy falls from {old} to {new} waves on a SIMD"
            )?;
        }
    }
    if kernels.is_empty() { Ok(()) } else { writeln!(out) }
}
