//! Finding code objects in files, and putting them back.

pub(crate) mod build;
mod commands;
mod damage;
mod databases;
mod debug_files;
mod entries;
mod formats;
mod host;
mod integrity;
mod limits;
mod output;
mod packages;
mod prune;
mod refusals;
mod swapping;
mod unread;
mod vendor;
mod windows;
mod zip_layout;

use std::path::Path;

use wavemend::container::{self, ContainerError, Destination, Input, Member, Selection};

/// A member's name, and its bytes or why it has none.
type Found = (String, Result<Vec<u8>, String>);

fn select(input: Input, selection: &Selection) -> Result<Vec<Found>, ContainerError> {
    let copy = |member: &Member<'_>| {
        let bytes = member.bytes.map(<[u8]>::to_vec).map_err(ToString::to_string);
        (member.location.member.clone().unwrap_or_default(), bytes)
    };
    let mut found = Vec::new();
    let keep = |member| {
        found.push(member);
        Ok::<_, ContainerError>(())
    };
    container::visit(&[input], selection, copy, keep)?.remove(0)?;
    Ok(found)
}

fn members_of(bytes: &[u8]) -> Result<Vec<Found>, ContainerError> {
    select(Input::from_bytes("input", bytes.to_vec()), &Selection::default())
}

#[track_caller]
fn members_at(path: &Path) -> Vec<Found> {
    select(Input::open(path).unwrap(), &Selection::default()).unwrap()
}

fn names(members: &[Found]) -> Vec<&str> {
    members.iter().map(|(name, _)| name.as_str()).collect()
}

/// Replaces each readable member by what `change` makes of it.
fn rewrite(
    input: &Input,
    destination: Destination<'_>,
    change: impl Fn(&[u8]) -> Vec<u8> + Sync,
) -> Result<(), ContainerError> {
    let work = |member: &Member<'_>| Ok::<_, ContainerError>((member.bytes.ok().map(&change), ()));
    container::rewrite(input, &Selection::default(), destination, work)?.commit().map(drop)
}

/// Rewrites a file, and checks that the result has the same members, each changed.
#[track_caller]
fn rewrite_file(input: &Path, output: &Path, change: impl Fn(&[u8]) -> Vec<u8> + Sync) {
    let mut expected = members_at(input);
    expected.iter_mut().flat_map(|(_, bytes)| bytes).for_each(|bytes| *bytes = change(bytes));
    rewrite(&Input::open(input).unwrap(), Destination::Path(output), change).unwrap();
    assert!(members_at(output) == expected, "{} has other members", output.display());
}
