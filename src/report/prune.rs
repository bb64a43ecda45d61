//! The report of `prune`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::json::JsonStream;
use super::style::Palette;
use super::table::{self, Column};
use super::{counted, grouped};
use crate::container::{Fate, PrunedMember};
use crate::text::printable;

pub(crate) struct Report<'a> {
    pub members: &'a [PrunedMember],
    pub old_size: u64,
    pub new_size: u64,
    /// `None` in a dry run.
    pub output: Option<&'a str>,
}

impl Report<'_> {
    fn removed(&self) -> usize {
        self.members.iter().filter(|member| member.fate == Fate::Removed).count()
    }

    pub(crate) fn text(&self, out: &mut dyn Write, palette: Palette) -> io::Result<()> {
        let mut groups = BTreeMap::<_, (u64, u64)>::new();
        for member in self.members {
            let (count, size) = groups.entry((member.fate, member.location.target)).or_default();
            (*count, *size) = (*count + 1, *size + member.size as u64);
        }
        let rows = groups.into_iter().map(|((fate, target), (count, size))| {
            let target = target.map_or("unknown".to_owned(), |it| it.to_string());
            vec![target, grouped(count), grouped(size), in_words(fate).to_owned()]
        });
        let columns = [
            Column::Text("TARGET"),
            Column::Number("OBJECTS"),
            Column::Number("BYTES"),
            Column::Text("RESULT"),
        ];
        table::write(out, palette, &columns, &rows.collect::<Vec<_>>())?;

        let verb = if self.output.is_some() { "Removed" } else { "Would remove" };
        let (removed, all) = (self.removed(), counted(self.members.len(), "code object"));
        let (old, new) = (grouped(self.old_size), grouped(self.new_size));
        writeln!(out, "\n{verb} {} of {all}: {old} -> {new} bytes", grouped(removed as u64))?;
        if removed > 0 && self.new_size >= self.old_size {
            writeln!(
                out,
                "The room that they took is now zeros, and cannot be cut out of the file"
            )?;
        }
        match self.output {
            Some(path) => writeln!(out, "Wrote {}", printable(path)),
            None => writeln!(out, "Wrote nothing: this was a dry run"),
        }
    }

    pub(crate) fn json(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut stream = JsonStream::of_objects();
        self.members.iter().try_for_each(|member| stream.push(out, member))?;
        let summary = serde_json::json!({
            "objects": self.members.len(),
            "removed": self.removed(),
            "old_size": self.old_size,
            "new_size": self.new_size,
        });
        stream.finish(out, &serde_json::json!({"output": self.output, "summary": summary}))
    }
}

fn in_words(fate: Fate) -> &'static str {
    match fate {
        Fate::Kept => "kept",
        Fate::Removed => "removed",
        Fate::Unknown => "kept, since it may run on any target",
        Fate::Pinned => "kept, since it cannot be taken out of its container",
    }
}
