//! Rewrites each code object of an input, and stages the result with its map.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::error::unreadable;
use super::visit::{open, unopened};
use super::{Job, JobError, RewriteReport};
use crate::asm::diff;
use crate::code_object::CodeObject;
use crate::container::{self, Change, Destination, Location, Member, Staged};
use crate::report::outcome::Outcome;
use crate::report::rewrite::Written;
use crate::rewrite::Rewritten;
use crate::text::{self, NameFilter, SCHEMA};
use crate::verify::Map;

/// What a rewrite writes.
#[derive(Clone, Copy, Debug)]
pub struct Outputs<'a> {
    /// Where the new file goes. With [`Destination::Nowhere`] the report shows what would change.
    pub destination: Destination<'a>,
    /// A JSON file for the old and new addresses.
    pub map: Option<&'a Path>,
}

/// A rewrite that is complete and verified, but not yet visible. Dropping it writes nothing.
#[must_use = "nothing is written until `commit` is called"]
pub struct Pending<'a> {
    staged: Staged<Record>,
    map: Option<&'a Path>,
    written: Written,
}

/// A stored map: an entry for each code object that changed.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MapFile {
    #[serde(default)]
    schema: u32,
    pub objects: Vec<ObjectMap>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ObjectMap {
    pub member: Option<String>,
    pub target: String,
    pub map: Map,
}

type Record = (Outcome, Option<ObjectMap>);

/// Whether a member that cannot be rewritten refuses the others too.
#[derive(Copy, Clone, PartialEq)]
pub(crate) enum Extent {
    Whole,
    WherePossible,
}

impl Job {
    /// Runs `work` on each selected code object of the one input.
    pub(crate) fn rewrite<'a>(
        &self,
        outputs: Outputs<'a>,
        extent: Extent,
        work: impl for<'o> Fn(&Location, &CodeObject<'o>) -> Result<Rewritten<'o>, JobError> + Sync,
    ) -> Result<Pending<'a>, JobError> {
        let (input, Outputs { destination, map }) = (self.only_input()?, outputs);
        let pass = self.start_pass();
        let rewrite = |member: &Member<'_>| {
            pass.reach(member)?;
            rewrite_member(member, outputs, extent, &work)
        };
        let mut staged = match extent {
            Extent::Whole => container::edit(input, &self.selection, destination, |member| {
                rewrite(member).map(|(new, record)| (change(member, new, &record.0), record))
            })?,
            Extent::WherePossible => {
                container::rewrite_where_possible(input, &self.selection, destination, rewrite)?
            }
        };
        enter_refusals(&mut staged)?;
        self.require_objects(staged.tally)?;
        let to = |path: &Path| Written::To(path.to_string_lossy().into_owned());
        let written = match destination {
            Destination::Path(path) => to(path),
            Destination::InPlace => to(input.path()),
            Destination::StandardOutput => to(Path::new("-")),
            Destination::Memory => Written::InMemory,
            Destination::Nowhere => Written::Nothing,
        };
        Ok(Pending { staged, map, written })
    }
}

impl Pending<'_> {
    /// The new file, if its destination is [`Destination::Memory`].
    pub fn bytes(&self) -> Option<container::Buffer> {
        self.staged.bytes.clone()
    }

    /// Puts the outputs in place.
    pub fn commit(mut self) -> Result<RewriteReport, JobError> {
        let (outcomes, maps): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.staged.results).into_iter().unzip();
        if let Some(path) = self.map {
            let file = MapFile { schema: SCHEMA, objects: maps.into_iter().flatten().collect() };
            let json = text::to_json(&file).map_err(io::Error::from)?;
            self.staged.add_file(path, (json + "\n").into())?;
        }
        self.staged.commit()?;
        Ok(RewriteReport { outcomes, written: self.written })
    }
}

/// The member's new bytes, if it changes, and what to say about it.
fn rewrite_member(
    member: &Member<'_>,
    outputs: Outputs<'_>,
    extent: Extent,
    work: impl for<'o> Fn(&Location, &CodeObject<'o>) -> Result<Rewritten<'o>, JobError>,
) -> Result<(Option<Vec<u8>>, Record), JobError> {
    let location = member.location.clone();
    let object = match open(member) {
        Ok(object) => object,
        Err(reason) if location.member.is_none() => return Err(unreadable(location, reason).into()),
        Err(reason) => return Ok((None, (Outcome::unopened(location, unopened(reason)), None))),
    };
    let mut rewritten = match work(&location, &object) {
        Err(error) if extent == Extent::WherePossible => {
            return Ok((None, (Outcome::refused(location, error.to_string()), None)));
        }
        rewritten => rewritten?,
    };
    if let Some(room) = member.room {
        rewritten = rewritten.fitted(&object, room);
    }
    let (mut outcome, bytes, map) = Outcome::of(location, object.bytes(), rewritten);
    let is_dry_run = matches!(outputs.destination, Destination::Nowhere);
    if is_dry_run || map.registers.len() + map.fields.len() > 0 {
        let new =
            CodeObject::parse(&bytes).map_err(|it| JobError::refused(&member.location, it))?;
        if !outcome.is_swapped() || !map.registers.is_empty() {
            outcome.raised = diff::resources::kernel_changes(&object, &new);
        }
        outcome.differences = is_dry_run.then(|| diff::diff(&object, &new, &NameFilter::default()));
    }
    let map = (outputs.map.is_some() && outcome.is_changed).then(|| ObjectMap {
        member: outcome.location.member.clone(),
        target: object.target().to_string(),
        map,
    });
    Ok((outcome.is_changed.then(|| Cow::into_owned(bytes)), (outcome, map)))
}

/// In a bundle, code for a new target goes beside the old.
fn change(member: &Member<'_>, new: Option<Vec<u8>>, outcome: &Outcome) -> Change {
    match (new, outcome.retargeted.filter(|_| member.is_in_bundle)) {
        (None, _) => Change::Keep,
        (Some(new), None) => Change::Replace(new.into()),
        (Some(new), Some(target)) => Change::AddSibling { target, bytes: new.into() },
    }
}

/// Marks the members that kept their old bytes. Fails if the input was refused as a whole, or each
/// of its members was.
fn enter_refusals(staged: &mut Staged<Record>) -> Result<(), JobError> {
    for (index, error) in std::mem::take(&mut staged.refusals) {
        if error.location.member.is_none() {
            return Err(error.into());
        }
        let (outcome, map) = &mut staged.results[index];
        outcome.take_back(error.to_string());
        *map = None;
    }
    let refusals = staged.results.iter().map(|(outcome, _)| outcome.refusal.as_deref());
    match refusals.collect::<Option<Vec<_>>>().as_deref() {
        Some([first, ..]) => Err(JobError::Refused((*first).to_owned())),
        _ => Ok(()),
    }
}
