//! `wavemend verify`.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde::Serialize;

use super::inputs::{self, Inputs};
use super::options::{self, Format, ObjectFilter};
use super::output::MapFile;
use super::{Status, Terminal};
use crate::report::finding::{UnanalysedJson, unanalysed_json};
use crate::report::json::JsonStream;
use crate::report::{Origin, counted};
use crate::{CodeObject, Map, text_file};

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
        let map_file: Option<MapFile> = self
            .map
            .as_deref()
            .map(|path| options::load(path, text_file::from_json))
            .transpose()?;
        let maps: HashMap<_, _> =
            map_file.iter().flat_map(|it| &it.objects).map(|it| (&it.member, &it.map)).collect();

        let spool = Spool::new()?;
        let mut originals = BTreeMap::new();
        let visited = Inputs::new(std::slice::from_ref(&self.old), &self.filter).visit(
            terminal,
            |object| spool.store(object.bytes()),
            |_, origin, stored| {
                let stored = stored.map_or_else(|reason| Ok(Err(reason)), |it| it.map(Ok))?;
                originals.insert(origin.member.clone(), (origin, stored));
                Ok(())
            },
        )?;
        if !visited.is_complete {
            return Ok(Status::Error);
        }

        let check = |origin: &Origin, new: &CodeObject<'_>| {
            Ok(match originals.get(&origin.member) {
                None => Verdict::Different("the old file has no such code object".to_owned()),
                Some((_, Err(reason))) => Verdict::Unanalysed(reason.clone()),
                Some((_, Ok(stored))) => {
                    compare(&spool.load(*stored)?, new.bytes(), maps.get(&origin.member).copied())
                }
            })
        };
        let mut verdicts = Vec::new();
        let visited = Inputs::new(std::slice::from_ref(&self.new), &self.filter)
            .visit_with_origin(
                terminal,
                check,
                |_, origin, verdict: Result<Result<Verdict>, String>| {
                    let was_readable = originals.get(&origin.member).is_none_or(|it| it.1.is_ok());
                    let unreadable =
                        if was_readable { Verdict::Different } else { Verdict::Unanalysed };
                    verdicts
                        .push((origin, verdict.unwrap_or_else(|reason| Ok(unreadable(reason)))?));
                    Ok(())
                },
            )?;
        if !visited.is_complete {
            return Ok(Status::Error);
        }

        let is_unfiltered = self.filter.targets.is_empty() && self.filter.members.is_empty();
        if let Some(path) = self.map.as_ref().filter(|_| is_unfiltered)
            && maps.keys().any(|&member| !originals.contains_key(member))
        {
            bail!("{}: it is not a map of {}", path.display(), self.old.display());
        }
        verdicts.iter().for_each(|(origin, _)| drop(originals.remove(&origin.member)));
        let gone = || Verdict::Different("the new file has no such code object".to_owned());
        verdicts.extend(originals.into_values().map(|(origin, _)| (origin, gone())));
        self.report(terminal, &verdicts)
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

fn compare(old: &[u8], new: &[u8], map: Option<&Map>) -> Verdict {
    match crate::verify(old, new, map) {
        Ok(()) if old == new => Verdict::Identical,
        Ok(()) => Verdict::Equivalent,
        Err(error) => Verdict::Different(error.to_string()),
    }
}

/// Holds the old code objects on disk while the new ones are read. They may expand to gigabytes.
struct Spool(Mutex<File>);

/// An offset and a length in the spool.
type Stored = (u64, usize);

impl Spool {
    const NAME: &str = "a temporary file";

    fn new() -> Result<Self> {
        Ok(Self(Mutex::new(tempfile::tempfile().context(Self::NAME)?)))
    }

    fn store(&self, bytes: &[u8]) -> Result<Stored> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = file.seek(SeekFrom::End(0)).context(Self::NAME)?;
        file.write_all(bytes).context(Self::NAME)?;
        Ok((offset, bytes.len()))
    }

    fn load(&self, (offset, length): Stored) -> Result<Vec<u8>> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut bytes = vec![0; length];
        file.seek(SeekFrom::Start(offset)).context(Self::NAME)?;
        file.read_exact(&mut bytes).context(Self::NAME)?;
        Ok(bytes)
    }
}
