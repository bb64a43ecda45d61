//! The report of `verify`.

use std::io::{self, Write};

use serde::Serialize;

use super::counted;
use super::json::JsonStream;
use crate::audit::Unanalysed;
use crate::container::Location;

pub(crate) enum Verdict {
    Identical,
    Equivalent,
    Different(String),
    Unanalysed(Unanalysed),
}

impl Verdict {
    fn is_changed(&self) -> bool {
        matches!(self, Self::Equivalent | Self::Different(_))
    }
}

#[derive(Serialize)]
pub(crate) struct Summary {
    objects: usize,
    changed: usize,
    pub different: usize,
    pub unanalysed: usize,
}

impl Summary {
    pub(crate) fn of(verdicts: &[(Location, Verdict)]) -> Self {
        let count = |test: fn(&Verdict) -> bool| verdicts.iter().filter(|it| test(&it.1)).count();
        Self {
            objects: verdicts.len(),
            changed: count(Verdict::is_changed),
            different: count(|it| matches!(it, Verdict::Different(_))),
            unanalysed: count(|it| matches!(it, Verdict::Unanalysed(_))),
        }
    }
}

pub(crate) fn text(
    out: &mut dyn Write,
    verdicts: &[(Location, Verdict)],
    summary: &Summary,
) -> io::Result<()> {
    for (location, verdict) in verdicts {
        match verdict {
            Verdict::Different(cause) => writeln!(out, "{}: {cause}", location.with_target())?,
            Verdict::Unanalysed(code) => {
                writeln!(out, "{}: unanalysed: {}", location.with_target(), code.reason)?
            }
            Verdict::Identical | Verdict::Equivalent => {}
        }
    }
    let objects = counted(summary.objects - summary.unanalysed, "code object");
    match summary.different {
        0 => writeln!(out, "Verified {objects}, {} of them changed", summary.changed),
        different => writeln!(out, "{different} of {objects} failed verification"),
    }
}

#[derive(Serialize)]
struct ObjectJson<'a> {
    #[serde(flatten)]
    location: &'a Location,
    changed: bool,
    difference: Option<&'a str>,
    unanalysed: &'a [Unanalysed],
}

pub(crate) fn json(
    out: &mut dyn Write,
    verdicts: &[(Location, Verdict)],
    summary: &Summary,
) -> io::Result<()> {
    let mut stream = JsonStream::of_objects();
    for (location, verdict) in verdicts {
        let (difference, unanalysed) = match verdict {
            Verdict::Different(cause) => (Some(cause.as_str()), &[][..]),
            Verdict::Unanalysed(code) => (None, std::slice::from_ref(code)),
            Verdict::Identical | Verdict::Equivalent => (None, &[][..]),
        };
        stream.push(
            out,
            &ObjectJson { location, changed: verdict.is_changed(), difference, unanalysed },
        )?;
    }
    stream.finish_with_summary(out, summary)
}
