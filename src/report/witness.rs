//! The witness of a race, as text.

use std::io::{self, Write};

use super::style::Palette;
use super::{field, shortened};
use crate::rules::{Event, SampledArgument, Witness};
use crate::text::printable;

/// An instruction is cut to this many characters, so that two columns fit.
const MAX_CELL_WIDTH: usize = 52;
const MAX_ARGUMENTS: usize = 6;

pub(super) fn write(out: &mut dyn Write, palette: Palette, witness: &Witness) -> io::Result<()> {
    for (row, line) in timeline(witness).iter().enumerate() {
        field(out, palette, if row == 0 { "timeline" } else { "" }, line.trim_end())?;
    }
    let bytes = &witness.bytes;
    field(
        out,
        palette,
        "bytes",
        &format!("{:#x} to {:#x} of LDS", bytes.start, bytes.end.saturating_sub(1)),
    )?;
    field(out, palette, "launch", &launch(witness))
}

/// A column for each wave.
fn timeline(witness: &Witness) -> Vec<String> {
    let mut waves = witness.waves.clone();
    waves.dedup();
    let cells = |event: &Event| {
        let text = shortened(format!("{:#x} {}", event.address, event.instruction), MAX_CELL_WIDTH);
        [(event.wave, text), (event.wave, format!("  {}", event.remark))]
    };
    let is_shown = |cell: &(u32, String)| !cell.1.trim().is_empty();
    let cells: Vec<_> = witness.timeline.iter().flat_map(cells).filter(is_shown).collect();
    let titles: Vec<_> = waves.iter().map(|wave| format!("wave {wave}")).collect();
    let [left, right] = &titles[..] else {
        return titles.into_iter().chain(cells.into_iter().map(|it| it.1)).collect();
    };
    let is_left = |cell: &&(u32, String)| cell.0 == waves[0];
    let width = cells.iter().filter(is_left).map(|it| it.1.len()).fold(left.len(), usize::max);
    let row = |left: &str, right: &str| format!("{left:width$} | {right}");
    let rows = cells.iter().map(|it| if is_left(&it) { row(&it.1, "") } else { row("", &it.1) });
    [row(left, right)].into_iter().chain(rows).collect()
}

fn launch(witness: &Witness) -> String {
    let [x, y, z] = witness.shape;
    let guess = if witness.is_shape_guessed { ", a guess that --workgroup replaces" } else { "" };
    let mut parts = vec![format!("workgroup {} of {x} x {y} x {z}{guess}", witness.workgroup_id)];
    let argument = |SampledArgument { offset, name, value, is_pointer }: &SampledArgument| {
        let name = match name {
            Some(name) => format!("{} ({offset:#x})", printable(name)),
            None => format!("argument {offset:#x}"),
        };
        format!("{name} {} {value}", if *is_pointer { "points to multiples of" } else { "=" })
    };
    let mut arguments: Vec<_> =
        witness.arguments.iter().take(MAX_ARGUMENTS).map(argument).collect();
    arguments.extend((witness.arguments.len() > MAX_ARGUMENTS).then(|| "...".to_owned()));
    parts.extend((!arguments.is_empty()).then(|| arguments.join(", ")));
    parts.extend(witness.is_forced.then(|| "a branch on the way was forced".to_owned()));
    parts.join("; ")
}
