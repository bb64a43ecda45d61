//! Applies a function to the leaves under a node, and rebuilds and checks the containers around
//! those that changed.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::buffer::Buffer;
use super::error::{Cause, ContainerError};
use super::formats;
use super::member::{Member, Tally};
use super::node::{Container, Node, Opened};
use super::part::{Changed, Part};
use super::selection::Selection;
use super::spool::Spool;

/// Once the changed parts of one container take this much, further large ones wait on disk.
const MAX_CHANGES_IN_MEMORY: usize = 128 << 20;
const MIN_BYTES_ON_DISK: usize = 1 << 20;

/// The caller's results and the tally for all the leaves under a node.
pub(super) struct Outcome<T> {
    pub(super) results: Vec<T>,
    pub(super) tally: Tally,
}

impl<T> Outcome<T> {
    pub(super) fn new() -> Self {
        Self { results: Vec::new(), tally: Tally::default() }
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.results.extend(other.results);
        self.tally += other.tally;
    }
}

/// The node's new bytes, if any leaf under it changed. `room` is the most that they may take.
pub(super) fn rebuild<T: Send, E: Send + From<ContainerError>>(
    node: &Node,
    room: Option<usize>,
    selection: &Selection,
    work: &(impl Fn(&Member<'_>) -> Result<(Option<Vec<u8>>, T), E> + Sync),
) -> Result<(Option<Buffer>, Outcome<T>), E> {
    let container = match node.open(selection)? {
        Opened::Container(container) => container,
        Opened::Nothing(tally) => return Ok((None, Outcome { results: Vec::new(), tally })),
        Opened::Leaf(leaf) => {
            let (new, result) = work(&leaf.member())?;
            let new = new.filter(|new| leaf.bytes.as_deref().is_ok_and(|old| old != new));
            return Ok((
                new.map(Buffer::from),
                Outcome { results: vec![result], tally: leaf.tally() },
            ));
        }
    };
    let in_container = |cause| ContainerError::new(container.location.clone(), cause);
    let held = AtomicUsize::new(0);
    let outcomes = try_map_in_order(container.parts.len(), |index| {
        let part = &container.parts[index];
        let room = part.range.as_ref().ok().filter(|_| part.is_pinned).map(|range| range.len());
        let child = Node::Part { container: Arc::clone(&container), index };
        let (new, outcome) = rebuild(&child, room, selection, work)?;
        if new.is_some() {
            formats::require_rewritable(container.format).map_err(in_container)?;
        }
        let new = new.map(|new| store_changed_part(new, room, &held)).transpose();
        let new = new.map_err(|cause| ContainerError::new(container.location_of(index), cause))?;
        Ok::<_, E>((new, outcome))
    })?;
    let mut outcome = Outcome::new();
    let mut changes = Vec::new();
    for (change, found) in outcomes {
        changes.push(change);
        outcome.extend(found);
    }
    if changes.iter().all(Option::is_none) {
        return Ok((None, outcome));
    }
    let new = rebuild_container(&container, changes, room).map_err(in_container)?;
    Ok((Some(new), outcome))
}

/// Maps `0..count` in parallel. The error is that of the lowest index, whatever the number of
/// threads.
pub(super) fn try_map_in_order<T: Send, E: Send>(
    count: usize,
    map: impl Fn(usize) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let first_failure = AtomicUsize::new(usize::MAX);
    let attempt = |index| {
        (index < first_failure.load(Ordering::Relaxed)).then(|| {
            map(index).inspect_err(|_| {
                first_failure.fetch_min(index, Ordering::Relaxed);
            })
        })
    };
    let outcomes: Vec<_> = (0..count).into_par_iter().with_max_len(1).filter_map(attempt).collect();
    outcomes.into_iter().collect()
}

/// Checks that a changed part fits, and keeps it in memory or on disk until its siblings are done.
fn store_changed_part(
    new: Buffer,
    room: Option<usize>,
    held: &AtomicUsize,
) -> Result<Buffer, Cause> {
    if let Some(room) = room.filter(|&room| new.len() > room) {
        let excess = new.len() - room;
        return Err(Cause::refused(format!(
            "it would grow by {excess} bytes, and no record points to it, so it cannot move"
        )));
    }
    if held.fetch_add(new.len(), Ordering::Relaxed) < MAX_CHANGES_IN_MEMORY
        || new.len() < MIN_BYTES_ON_DISK
    {
        return Ok(new);
    }
    let mut spool = Spool::on_disk()?;
    spool.write_all(&new)?;
    Ok(spool.finish()?)
}

fn rebuild_container(
    container: &Container,
    contents: Vec<Option<Buffer>>,
    room: Option<usize>,
) -> Result<Buffer, Cause> {
    let mut changed = Changed { bytes: &container.bytes, parts: &container.parts, contents, room };
    let new = formats::rebuild(container.format, &mut changed)?;
    let did_not_read_back = |why| Cause::refused(format!("the result did not read back: {why}"));
    let parts =
        formats::parts(container.format, &new).map_err(|it| did_not_read_back(it.to_string()))?;
    if parts.len() != changed.parts.len() {
        return Err(did_not_read_back("the number of members differs".into()));
    }
    match (0..parts.len()).find(|&index| !reads_back(&changed, index, &parts[index], &new)) {
        Some(index) => Err(did_not_read_back(format!("`{}` differs", changed.parts[index].name))),
        None => Ok(new),
    }
}

/// Whether the reader finds in the `rebuilt` container what was meant to be there.
fn reads_back(changed: &Changed<'_>, index: usize, found: &Part, rebuilt: &Buffer) -> bool {
    let old = &changed.parts[index];
    old.name == found.name
        && match (&changed.contents[index], old.range.clone(), found.range.clone()) {
            (Some(content), ..) => found.content(rebuilt).is_ok_and(|it| *it == **content),
            (None, Ok(old_range), Ok(range)) => {
                (old.compressed, old.checksum) == (found.compressed, found.checksum)
                    && changed.bytes[old_range] == rebuilt[range]
            }
            (None, old_range, range) => old_range.is_err() && range.is_err(),
        }
}
