//! Applies a function to the leaves under a node, and rebuilds and checks the containers around
//! those that changed.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::buffer::Buffer;
use super::change::Change;
use super::error::{Cause, ContainerError};
use super::formats::{self, Removal};
use super::member::Member;
use super::node::{Container, Node, Opened};
use super::outcome::{OnRefusal, Outcome};
use super::part::{Changed, Format, Part, Role, without_ordinal};
use super::selection::Selection;
use super::spool::Spool;
use crate::timing::Phase;

/// Once the changed parts of one container take this much, further large ones wait on disk.
const MAX_CHANGES_IN_MEMORY: usize = 128 << 20;
const MIN_BYTES_ON_DISK: usize = 1 << 20;

/// What the containers around a node ask of it.
#[derive(Copy, Clone, Default)]
pub(super) struct Terms<'a> {
    pub(super) on_refusal: OnRefusal,
    /// The most that its new bytes may take.
    pub(super) room: Option<usize>,
    /// Why one of them cannot be rewritten at all.
    pub(super) veto: Option<&'a ContainerError>,
}

/// What becomes of the node.
pub(super) fn rebuild<T: Send, E: Send + From<ContainerError>>(
    node: &Node,
    terms: Terms<'_>,
    selection: &Selection,
    work: &(impl Fn(&Member<'_>) -> Result<(Change, T), E> + Sync),
) -> Result<(Change, Outcome<T>), E> {
    let link_veto = node.veto();
    let terms = Terms { veto: terms.veto.or(link_veto.as_ref()), ..terms };
    let container = match node.open(selection)? {
        Opened::Container(container) => container,
        Opened::Nothing(tally) => return Ok((Change::Keep, Outcome::of_nothing(tally))),
        Opened::Leaf(leaf) => {
            let member = leaf.member();
            let (change, result) = work(&member)?;
            let change = checked(change, &member)
                .map_err(|cause| ContainerError::new(member.location, cause))?;
            let outcome = Outcome::of_leaf(result, leaf.tally(), &change);
            let veto = terms.veto.filter(|_| !matches!(change, Change::Keep));
            return Ok(outcome.settle(veto.cloned().map_or(Ok(change), Err), terms.on_refusal)?);
        }
    };
    let in_container = |cause| ContainerError::new(container.location.clone(), cause);
    let Container { format, bytes, parts, .. } = &*container;
    let own_veto = formats::require_rewritable(*format, bytes, parts).err().map(in_container);
    let veto = terms.veto.or(own_veto.as_ref());
    let held = AtomicUsize::new(0);
    let outcomes = try_map_in_order(parts.len(), |index| {
        let part = &parts[index];
        let room = part.range.as_ref().ok().filter(|_| part.is_pinned).map(|range| range.len());
        let child = Node::Part { container: Arc::clone(&container), index };
        let (mut change, outcome) =
            rebuild(&child, Terms { room, veto, ..terms }, selection, work)?;
        let mut stored = Ok(());
        if let Change::Replace(bytes) | Change::AddSibling { bytes, .. } = &mut change {
            stored = store_changed_part(bytes.clone(), room, &held).map(|new| *bytes = new);
        }
        let in_part = |cause| ContainerError::new(container.location_of(index), cause);
        Ok::<_, E>(outcome.settle(stored.map(|()| change).map_err(in_part), terms.on_refusal)?)
    })?;
    let mut outcome = Outcome::new();
    let mut changes = Vec::new();
    for (change, found) in outcomes {
        changes.push(change);
        outcome.extend(found);
    }
    if changes.iter().all(|change| matches!(change, Change::Keep)) {
        return Ok((Change::Keep, outcome));
    }
    if goes_with_its_parts(&container, &changes).map_err(in_container)? {
        return Ok((Change::Remove, outcome));
    }
    let new = rebuild_container(&container, changes, terms.room, outcome.has_removal);
    Ok(outcome.settle(new.map(Change::Replace).map_err(in_container), terms.on_refusal)?)
}

/// Whether the removals leave the container without a purpose.
fn goes_with_its_parts(container: &Container, changes: &[Change]) -> Result<bool, Cause> {
    let is_removed = |change: &Change| matches!(change, Change::Remove);
    let is_emptied = (container.parts.iter().zip(changes))
        .all(|(part, change)| is_removed(change) || part.role == Role::Foreign);
    match changes.iter().position(is_removed).map(|index| container.removal(index)) {
        Some(Removal::Together) if !is_emptied => {
            Err(Cause::refused("its members can only be removed all together"))
        }
        Some(Removal::Together | Removal::AloneOrLast) => Ok(is_emptied),
        _ => Ok(false),
    }
}

/// Refuses what the member's place does not allow, and drops a replacement that changes nothing.
fn checked(change: Change, member: &Member<'_>) -> Result<Change, Cause> {
    match change {
        Change::Replace(new) if !member.bytes.is_ok_and(|old| *old != *new) => Ok(Change::Keep),
        Change::Remove if !member.is_removable => Err(Cause::refused("it cannot be removed")),
        Change::AddSibling { .. } if !member.is_in_bundle => {
            Err(Cause::refused("it is not in a bundle"))
        }
        change => Ok(change),
    }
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
    let _timed = Phase::Repack.enter();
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
    changes: Vec<Change>,
    room: Option<usize>,
    is_pruned: bool,
) -> Result<Buffer, Cause> {
    let _timed = Phase::Repack.enter();
    let (bytes, parts, count) = (&container.bytes, &container.parts, changes.len());
    let (contents, removed, siblings) = (vec![None; count], vec![false; count], vec![None; count]);
    let mut changed = Changed { bytes, parts, contents, removed, siblings, is_pruned, room };
    for (index, change) in changes.into_iter().enumerate() {
        match change {
            Change::Keep => {}
            Change::Replace(new) => changed.contents[index] = Some(new),
            Change::Remove => changed.removed[index] = true,
            Change::AddSibling { target, bytes } => {
                let id = formats::sibling_id(&parts[index].name, target)?;
                changed.siblings[index] = Some((id, bytes));
            }
        }
    }
    let new = formats::rebuild(container.format, &mut changed)?;
    read_back(container.format, &changed, &new)
        .map_err(|why| Cause::refused(format!("the result did not read back: {why}")))?;
    Ok(new)
}

/// Checks that the reader finds in the `rebuilt` container what was meant to be there, and no more.
fn read_back(format: Format, changed: &Changed<'_>, rebuilt: &Buffer) -> Result<(), String> {
    let parts = formats::parts(format, rebuilt).map_err(|cause| cause.to_string())?;
    let kept = changed.removed.iter().filter(|&&is_removed| !is_removed).count();
    if parts.len() != kept + changed.siblings.iter().flatten().count() {
        return Err("the number of members differs".into());
    }
    let holds = |part: &Part, content: &[u8]| {
        part.content(rebuilt, content.len() as u64).is_ok_and(|it| *it == *content)
    };
    let is_renumbered = formats::numbers_its_parts(format) && kept < changed.parts.len();
    let mut found = parts.iter();
    for (index, old) in changed.parts.iter().enumerate() {
        let is_same = |found: &Part| {
            (is_renumbered || without_ordinal(&old.name) == without_ordinal(&found.name))
                && match (
                    &changed.contents[index],
                    old.stored(changed.bytes),
                    found.stored(rebuilt),
                ) {
                    (Some(content), ..) => holds(found, content),
                    (None, Ok(old_bytes), Ok(bytes)) => {
                        (old.compressed, old.checksum) == (found.compressed, found.checksum)
                            && *old_bytes == *bytes
                    }
                    (None, old_bytes, bytes) => old_bytes.is_err() && bytes.is_err(),
                }
        };
        if !changed.removed[index] && !found.next().is_some_and(is_same) {
            return Err(format!("`{}` differs", old.name));
        }
        if let Some((name, content)) = &changed.siblings[index]
            && !found.next().is_some_and(|found| found.name == *name && holds(found, content))
        {
            return Err(format!("`{name}` differs"));
        }
    }
    Ok(())
}
