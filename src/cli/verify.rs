//! `wavemend verify`.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use serde::Serialize;

use super::options::{self, Format, ObjectFilter};
use super::output::MapFile;
use super::pairs::{self, Paired};
use super::{Status, Terminal, inputs};
use crate::report::finding::{UnanalysedJson, unanalysed_json};
use crate::report::json::JsonStream;
use crate::report::{Origin, counted};
use crate::{CodeObject, VerifyError, text_file};

/// Check that a rewritten file means what the original does
///
/// Waits, nops and layout may differ. With --map, the edits that it lists are the differences, and
/// there must be no others.
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend verify libkernels.so fixed.so
  wavemend verify kernel.co patched.co --map patched.map")]
pub(super) struct Verify {
    /// The original
    old: PathBuf,
    /// The rewritten file
    new: PathBuf,
    /// What `fix --map` or `patch --map` wrote
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    filter: ObjectFilter,
}

enum Verdict {
    Identical,
    Equivalent,
    Different(String),
    Unanalysed(String),
}

#[derive(Serialize)]
struct ObjectJson<'a> {
    #[serde(flatten)]
    origin: &'a Origin,
    changed: bool,
    difference: Option<&'a str>,
    unanalysed: Vec<UnanalysedJson<'a>>,
}

#[derive(Default, Serialize)]
struct Summary {
    objects: usize,
    changed: usize,
    different: usize,
    unanalysed: usize,
}

impl Verify {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let file: Option<MapFile> = self
            .map
            .as_deref()
            .map(|path| options::load(path, text_file::from_json))
            .transpose()?;
        let maps: HashMap<_, _> =
            file.iter().flat_map(|it| &it.objects).map(|it| (&it.member, &it.map)).collect();

        let check = |origin: &Origin, old: &CodeObject<'_>, new: &CodeObject<'_>| {
            crate::verify(old.bytes(), new.bytes(), maps.get(&origin.member).copied())
        };
        let pairs =
            pairs::compare(terminal, [&self.old, &self.new], &self.filter, |_| true, check)?;

        let members: HashSet<_> = pairs.iter().map(|(origin, _)| &origin.member).collect();
        let is_unfiltered = self.filter.targets.is_empty() && self.filter.members.is_empty();
        if let Some(path) = self.map.as_ref().filter(|_| is_unfiltered)
            && maps.keys().any(|member| !members.contains(member))
        {
            bail!("{}: it is not a map of {}", path.display(), self.old.display());
        }

        let judge = |(origin, paired): (Origin, Paired<Result<(), VerifyError>>)| {
            let different = |cause: &str| Verdict::Different(cause.to_owned());
            let verdict = match paired {
                Paired::Identical if maps.contains_key(&origin.member) => {
                    different("the map lists edits that were not made")
                }
                Paired::Identical => Verdict::Identical,
                Paired::Compared(Ok(())) => Verdict::Equivalent,
                Paired::Compared(Err(error)) => Verdict::Different(error.to_string()),
                Paired::OnlyOld => different("only the old file has this code object"),
                Paired::OnlyNew => different("only the new file has this code object"),
                Paired::Unopened(reason) => Verdict::Unanalysed(reason),
            };
            (origin, verdict)
        };
        self.report(terminal, &pairs.into_iter().map(judge).collect::<Vec<_>>())
    }

    fn report(&self, terminal: &mut Terminal, verdicts: &[(Origin, Verdict)]) -> Result<Status> {
        let (mut summary, mut stream) = (Summary::default(), JsonStream::of_objects());
        for (origin, verdict) in verdicts {
            let (difference, unopened) = match verdict {
                Verdict::Different(cause) => (Some(cause.as_str()), None),
                Verdict::Unanalysed(reason) => (None, Some(inputs::unopened(reason.clone()))),
                Verdict::Identical | Verdict::Equivalent => (None, None),
            };
            let changed = matches!(verdict, Verdict::Equivalent | Verdict::Different(_));
            summary.objects += 1;
            summary.changed += usize::from(changed);
            summary.different += usize::from(difference.is_some());
            summary.unanalysed += usize::from(unopened.is_some());
            match (self.format, verdict) {
                (Format::Json, _) => {
                    let unanalysed = unanalysed_json(unopened.as_slice());
                    stream
                        .push(terminal, &ObjectJson { origin, changed, difference, unanalysed })?;
                }
                (_, Verdict::Different(cause)) => writeln!(terminal, "{origin}: {cause}")?,
                (_, Verdict::Unanalysed(reason)) => {
                    writeln!(terminal, "{origin}: unanalysed: {reason}")?
                }
                (_, Verdict::Identical | Verdict::Equivalent) => {}
            }
        }

        let Summary { objects, changed, different, unanalysed } = summary;
        let objects = counted(objects - unanalysed, "code object");
        match self.format {
            Format::Json => stream.finish(terminal, &serde_json::json!({"summary": summary}))?,
            Format::Text if different > 0 => {
                writeln!(terminal, "{different} of {objects} failed verification")?
            }
            Format::Text => writeln!(terminal, "Verified {objects}, {changed} of them changed")?,
        }
        Ok(Status::of(different > 0, unanalysed > 0))
    }
}
