//! Rewrites an input as a whole: a file, or a directory with its links and modes.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use super::batch::Batch;
use super::buffer::Buffer;
use super::change::Change;
use super::directory::{self, EntryKind, TreeEntry};
use super::directory_copy::DirectoryCopy;
use super::error::{Cause, ContainerError, at};
use super::input::{Input, InputKind};
use super::member::{Member, Tally};
use super::node::Node;
use super::outcome::{OnRefusal, Outcome};
use super::output::{MAX_OPEN_FILES, Output};
use super::rebuild::{Terms, rebuild, try_map_in_order};
use super::selection::Selection;
use super::version::{FileId, FileVersion};

/// Where a rewritten input goes.
#[derive(Copy, Clone, Debug)]
pub enum Destination<'a> {
    /// A file for a file. For a directory, a directory that is empty or does not exist.
    Path(&'a Path),
    /// Over the input. Files that do not change are not touched. The commit is refused if another
    /// program has changed one of the others meanwhile.
    InPlace,
    /// The process's standard output, which cannot take a directory.
    StandardOutput,
    /// [`Staged::bytes`], which cannot take a directory either.
    Memory,
    /// Everything is rebuilt and checked, and nothing is written.
    Nowhere,
}

/// A finished rewrite that is not yet visible. Dropping it writes nothing.
#[must_use = "nothing is written until `commit` is called"]
pub struct Staged<T> {
    /// What the function returned for each selected member, in the members' order.
    pub results: Vec<T>,
    /// How many members were processed, unreadable or left out.
    pub tally: Tally,
    /// The index in `results` of each member whose new bytes were left out, and why. Only
    /// [`rewrite_where_possible`] leaves any out.
    pub refusals: Vec<(usize, ContainerError)>,
    /// The new file, if its destination is [`Destination::Memory`].
    pub bytes: Option<Buffer>,
    batch: Batch,
}

impl<T> Staged<T> {
    /// Adds another file, such as a report, to be put in place together with the output.
    pub fn add_file(&mut self, path: &Path, bytes: Vec<u8>) -> Result<(), ContainerError> {
        self.batch.add(path, bytes, None)
    }

    /// Puts the output in place, and returns the results.
    pub fn commit(self) -> Result<Vec<T>, ContainerError> {
        self.batch.commit()?;
        Ok(self.results)
    }
}

/// Calls `work` on every selected member in parallel, and stages a copy of the input that holds the
/// new bytes it returns.
///
/// Members for which it returns `None` keep their bytes, and if it always does, the copy is
/// identical. Each rebuilt container is read back and compared before it is used. Of several
/// errors, the first in the members' order is returned.
pub fn rewrite<T: Send, E: Send + From<ContainerError>>(
    input: &Input,
    selection: &Selection,
    destination: Destination<'_>,
    work: impl Fn(&Member<'_>) -> Result<(Option<Vec<u8>>, T), E> + Sync,
) -> Result<Staged<T>, E> {
    edit(input, selection, destination, |member| work(member).map(replacement))
}

/// As [`rewrite`], but where a container refuses a member's new bytes, the member keeps its old ones
/// and is listed in [`Staged::refusals`]. The other members are still rewritten.
pub fn rewrite_where_possible<T: Send, E: Send + From<ContainerError>>(
    input: &Input,
    selection: &Selection,
    destination: Destination<'_>,
    work: impl Fn(&Member<'_>) -> Result<(Option<Vec<u8>>, T), E> + Sync,
) -> Result<Staged<T>, E> {
    let work = |member: &Member<'_>| work(member).map(replacement);
    let terms = Terms { on_refusal: OnRefusal::KeepOld, ..Terms::default() };
    stage(input, destination, |node| rebuild(node, terms, selection, &work))
}

fn replacement<T>((new, result): (Option<Vec<u8>>, T)) -> (Change, T) {
    (new.map_or(Change::Keep, |new| Change::Replace(new.into())), result)
}

/// As [`rewrite`], but `work` can also remove a member or add one beside it.
pub fn edit<T: Send, E: Send + From<ContainerError>>(
    input: &Input,
    selection: &Selection,
    destination: Destination<'_>,
    work: impl Fn(&Member<'_>) -> Result<(Change, T), E> + Sync,
) -> Result<Staged<T>, E> {
    stage(input, destination, |node| rebuild(node, Terms::default(), selection, &work))
}

/// Stages the input, with each of its files as `rebuild` leaves it.
pub(super) fn stage<T: Send, E: Send + From<ContainerError>>(
    input: &Input,
    destination: Destination<'_>,
    rebuild: impl Fn(&Node) -> Result<(Change, Outcome<T>), E> + Sync,
) -> Result<Staged<T>, E> {
    let is_input = |path| {
        fs::canonicalize(path)
            .is_ok_and(|it| fs::canonicalize(input.path()).is_ok_and(|own| own == it))
    };
    let destination = match destination {
        Destination::Path(path) if is_input(path) => Destination::InPlace,
        other => other,
    };
    let mut bytes = None;
    let (outputs, Outcome { results, changed, tally, .. }) = if input.is_directory() {
        rewrite_directory(input.path(), destination, rebuild)?
    } else {
        let version =
            matches!(destination, Destination::InPlace).then(|| FileVersion::of(input.path()));
        let node = Node::of_input(input);
        let (change, outcome) = rebuild(&node)?;
        outcome.tally.of_input(input.path())?;
        let new = at(input.path(), change.into_replacement())?;
        if let Destination::Memory = destination {
            bytes = Some(new_or_old(input, &node, new.clone())?);
        }
        let output = stage_file(input, &node, new, destination)?;
        (output.map(|it| it.replacing(version)).into_iter().collect(), outcome)
    };
    let mut batch = Batch::default();
    batch.outputs = outputs;
    let refusals =
        changed.into_iter().enumerate().filter_map(|(index, it)| Some((index, it.err()?)));
    Ok(Staged {
        results,
        refusals: refusals.collect(),
        tally: tally.of_input(input.path())?,
        bytes,
        batch,
    })
}

fn new_or_old(input: &Input, node: &Node, new: Option<Buffer>) -> Result<Buffer, ContainerError> {
    at(input.path(), new.map_or_else(|| node.read().map(|it| it.0), Ok))
}

fn stage_file(
    input: &Input,
    node: &Node,
    new: Option<Buffer>,
    destination: Destination<'_>,
) -> Result<Option<Output>, ContainerError> {
    let is_file = matches!(input.kind, InputKind::File);
    let (path, bytes) = match (destination, new) {
        (Destination::InPlace, _) if !is_file => {
            return at(input.path(), Err(Cause::refused("only a file can be changed in place")));
        }
        (Destination::Nowhere | Destination::Memory, _) | (Destination::InPlace, None) => {
            return Ok(None);
        }
        (Destination::StandardOutput, new) => {
            return Ok(Some(Output::standard(new_or_old(input, node, new)?)));
        }
        (Destination::InPlace, Some(new)) => (input.path(), new),
        (Destination::Path(path), new) => (path, new_or_old(input, node, new)?),
    };
    let like = at(input.path(), is_file.then(|| fs::metadata(input.path())).transpose())?;
    at(path, Output::file(path, None, bytes, like.as_ref())).map(Some)
}

fn rewrite_directory<T: Send, E: Send + From<ContainerError>>(
    root: &Path,
    destination: Destination<'_>,
    rebuild: impl Fn(&Node) -> Result<(Change, Outcome<T>), E> + Sync,
) -> Result<(Vec<Output>, Outcome<T>), E> {
    let entries = at(root, directory::list(root))?;
    let copy = match destination {
        Destination::Path(path) => Some(DirectoryCopy::start(root, path, &entries)?),
        Destination::InPlace | Destination::Nowhere => None,
        Destination::StandardOutput => {
            at(root, Err(Cause::refused("a directory cannot go to standard output")))?
        }
        Destination::Memory => at(root, Err(Cause::refused("a directory has no bytes to return")))?,
    };
    let removed_files = Mutex::new(HashMap::new());
    let staged_files = AtomicUsize::new(0);
    let rewritten = try_map_in_order(entries.len(), |index| {
        let entry = &entries[index];
        let path = root.join(&entry.path);
        let Some(node) = Node::of_entry(root, &entries, index) else {
            return Ok((None, Outcome::new()));
        };
        let version = FileVersion::of(&path);
        let (change, outcome) = rebuild(&node)?;
        if matches!(change, Change::Remove) {
            let mut removed = removed_files.lock().unwrap_or_else(PoisonError::into_inner);
            removed.extend(FileId::of(&path).map(|id| (id, version)));
            return Ok((None, outcome));
        }
        let new = at(&path, change.into_replacement())?;
        let staged = match (new, &copy, destination) {
            (new, Some(copy), _) => copy.add_file(entry, new).map(|()| None)?,
            (Some(new), None, Destination::InPlace) => {
                let must_close = staged_files.fetch_add(1, Ordering::Relaxed) >= MAX_OPEN_FILES;
                let like = at(&path, fs::metadata(&path))?;
                let file = at(&path, Output::file(&path, None, new, Some(&like)))?;
                let file = if must_close { at(&path, file.closed())? } else { file };
                Some(file.replacing(Some(version)))
            }
            _ => None,
        };
        Ok::<_, E>((staged, outcome))
    })?;
    // A file goes under all of its names, so that no link is left to dangle.
    let removed_files = removed_files.into_inner().unwrap_or_else(PoisonError::into_inner);
    let removed_version = |entry: &TreeEntry| {
        let id = (!removed_files.is_empty()).then(|| FileId::of(&root.join(&entry.path)))??;
        removed_files.get(&id)
    };
    let (mut outputs, mut total) = (Vec::<Option<Output>>::new(), Outcome::new());
    for (entry, (staged, outcome)) in entries.iter().zip(rewritten) {
        total.extend(outcome);
        let path = root.join(&entry.path);
        let output = match (&entry.kind, removed_version(entry)) {
            (_, Some(version)) => matches!(destination, Destination::InPlace).then(|| {
                Output::removal(&path, (entry.kind != EntryKind::Link).then(|| version.clone()))
            }),
            (&EntryKind::HardLink(first), None) => {
                outputs[first].as_ref().map(|it| Output::hard_link(&path, it))
            }
            _ => staged,
        };
        outputs.push(output);
    }
    outputs.push(
        copy.map(|copy| copy.finish(&entries, |it| removed_version(it).is_some())).transpose()?,
    );
    Ok((outputs.into_iter().flatten().collect(), total))
}
