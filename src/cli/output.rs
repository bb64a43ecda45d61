//! Writes what a command has made: a rewritten input with its map, or a text file.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};

use super::options::{Format, ObjectFilter};
use super::{Status, Terminal, inputs};
use crate::container::{self, Destination, Input, Member, Staged};
use crate::names::printable;
use crate::report::Origin;
use crate::report::rewrite::{self, Outcome};
use crate::text_file::{self, SCHEMA};
use crate::{CodeObject, Map, NameFilter, Rewritten, diff};

/// Where a rewrite goes, and how it is reported.
#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Output {
    /// Write the result here, as the same kind of container
    #[arg(short, long, value_name = "OUT", required_unless_present_any = ["in_place", "dry_run"])]
    output: Option<PathBuf>,
    /// Replace the input
    #[arg(long, conflicts_with = "output")]
    in_place: bool,
    /// Do all the work and show what would change, but write nothing
    #[arg(long)]
    dry_run: bool,
    /// Write old and new addresses, and the edits made, to this JSON file
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,
    /// List every repair and finding, repeats too
    #[arg(long)]
    all: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// What `--map` writes: an entry for each code object that changed.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MapFile {
    #[serde(default)]
    schema: u32,
    pub objects: Vec<ObjectMap>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ObjectMap {
    pub member: Option<String>,
    pub target: String,
    pub map: Map,
}

/// A rewrite that is complete and verified, but not yet visible. Dropping it writes nothing.
pub(super) struct Pending<'a> {
    options: &'a Output,
    input: &'a Path,
    staged: Staged<Record>,
}

type Record = (Outcome, Option<ObjectMap>);

impl Output {
    /// Runs `work` on each selected code object of `path`. An error refuses the whole rewrite.
    pub(super) fn stage<'a>(
        &'a self,
        terminal: &mut Terminal,
        path: &'a Path,
        filter: &ObjectFilter,
        work: impl for<'o> Fn(&Origin, &CodeObject<'o>) -> Result<Rewritten<'o>> + Sync,
    ) -> Result<Pending<'a>> {
        let input = Input::open(path)?;
        self.check_destinations(path)?;
        let destination = match &self.output {
            _ if self.dry_run => Destination::Nowhere,
            Some(output) => Destination::Path(output),
            None => Destination::InPlace,
        };
        let progress = terminal.start_progress(std::slice::from_ref(&input));
        let rewrite = |member: &Member<'_>| {
            progress.reach(member);
            self.rewrite_member(member, &work)
        };
        let staged = container::rewrite(&input, &filter.selection(), destination, rewrite)?;
        filter.require_match(&[path.to_owned()], staged.tally)?;
        Ok(Pending { options: self, input: path, staged })
    }

    /// Refuses a map that would replace `source`, or a file in it.
    pub(super) fn keep_map_off(&self, source: &Path) -> Result<()> {
        let Some(map) = &self.map else { return Ok(()) };
        let resolved = map.canonicalize().ok().zip(source.canonicalize().ok());
        let is_inside = resolved.is_some_and(|(map, source)| map.starts_with(source));
        ensure!(
            !is_inside && !is_same_file(source, map),
            "{}: --map needs a file of its own",
            map.display()
        );
        Ok(())
    }

    fn check_destinations(&self, input: &Path) -> Result<()> {
        [input]
            .into_iter()
            .chain(self.output.as_deref())
            .try_for_each(|it| self.keep_map_off(it))?;
        match self.output.iter().chain(&self.map).find(|path| is_standard_output(path)) {
            Some(path) => bail!("{}: the report goes there, and would be mixed in", path.display()),
            None => Ok(()),
        }
    }

    /// The member's new bytes, if it changes, and what to say about it.
    fn rewrite_member(
        &self,
        member: &Member<'_>,
        work: impl for<'o> Fn(&Origin, &CodeObject<'o>) -> Result<Rewritten<'o>>,
    ) -> Result<(Option<Vec<u8>>, Record)> {
        let origin = inputs::origin_of(member);
        let object = match inputs::open(member) {
            Ok(object) => object,
            Err(reason) => {
                ensure!(origin.member.is_some(), "{}: {reason}", origin.path);
                return Ok((None, (Outcome::unopened(origin, inputs::unopened(reason)), None)));
            }
        };
        let rewritten = work(&origin, &object).with_context(|| origin.location())?;
        let (mut outcome, bytes, map) = Outcome::of(origin, object.bytes(), rewritten);
        if self.dry_run || !map.registers.is_empty() {
            let new = CodeObject::parse(&bytes)?;
            outcome.raised = diff::resources::changes(&object, &new);
            outcome.differences = self.dry_run.then(|| diff(&object, &new, &NameFilter::default()));
        }
        let map = (self.map.is_some() && outcome.is_changed).then(|| ObjectMap {
            member: outcome.origin.member.clone(),
            target: object.target().to_string(),
            map,
        });
        Ok((outcome.is_changed.then(|| Cow::into_owned(bytes)), (outcome, map)))
    }
}

impl Pending<'_> {
    /// Writes the result, and then reports it.
    pub(super) fn finish(mut self, terminal: &mut Terminal) -> Result<Status> {
        let options = self.options;
        let (outcomes, maps): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.staged.results).into_iter().unzip();
        let map_path = options.map.as_deref().filter(|_| !options.dry_run);
        let stage_map = |path| {
            let file = MapFile { schema: SCHEMA, objects: maps.into_iter().flatten().collect() };
            anyhow::Ok(container::stage(path, (text_file::to_json(&file)? + "\n").into())?)
        };
        let commit_map = map_path.map(stage_map).transpose()?;
        self.staged.commit()?;
        commit_map.map(|commit| commit()).transpose()?;

        let written = options.output.as_deref().unwrap_or(self.input).to_string_lossy();
        let written = (!options.dry_run).then_some(&*written);
        let palette = terminal.palette;
        match options.format {
            Format::Text => rewrite::text(terminal, palette, options.all, &outcomes, written)?,
            Format::Json => rewrite::json(terminal, &outcomes, written)?,
        }
        let has_failed = outcomes.iter().any(|outcome| !outcome.remaining.is_empty());
        Ok(Status::of(has_failed, outcomes.iter().any(|outcome| !outcome.unanalysed.is_empty())))
    }
}

/// The files need not exist yet.
pub(super) fn is_same_file(a: &Path, b: &Path) -> bool {
    let resolve = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    resolve(a) == resolve(b)
}

/// A terminal or the null device keeps nothing, and does not count.
#[cfg(unix)]
fn is_standard_output(path: &Path) -> bool {
    use std::os::unix::fs::{FileTypeExt, MetadataExt};

    let [named, output] = [path, Path::new("/dev/stdout")].map(|it| it.metadata().ok());
    named.zip(output).is_some_and(|(named, output)| {
        (named.dev(), named.ino()) == (output.dev(), output.ino())
            && !named.file_type().is_char_device()
    })
}

#[cfg(not(unix))]
fn is_standard_output(_: &Path) -> bool {
    false
}

pub(super) fn save_text(path: &Path, text: &str) -> Result<()> {
    Ok(container::write_atomically(path, text.as_bytes())?)
}

/// A path as it may stand in a report.
pub(super) fn name_of(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}
