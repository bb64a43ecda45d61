//! Hands its work each code object of one input together with its counterpart in another.

use std::cmp::Reverse;
use std::collections::HashMap;

use wavemend_decoder::Target;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::error::unreadable;
use super::visit::open;
use super::{Job, JobError};
use crate::asm::diff::matching::Matching;
use crate::code_object::CodeObject;
use crate::container::{Location, Member};

/// The result of comparing one code object with its counterpart.
pub(crate) enum Paired<T> {
    Identical,
    /// Their bytes differ, and this is the result of the comparison.
    Compared(T),
    OnlyOld,
    OnlyNew,
    /// One of the two could not be opened, for this reason.
    Unopened(String),
}

/// What is needed to pair a code object up, so that its bytes need not be kept.
struct ObjectSummary {
    location: Location,
    hash: Result<u128, String>,
    /// The hashes of its functions' names, sorted.
    names: Vec<u64>,
    is_wanted: bool,
}

/// Compares a file with its rewrite, in which each code object keeps its member.
pub(crate) fn compare<T: Send>(
    jobs: [&Job; 2],
    is_wanted: impl Fn(&CodeObject<'_>) -> bool + Sync,
    work: impl Fn(&Location, &CodeObject<'_>, &CodeObject<'_>) -> T + Sync,
) -> Result<Vec<(Location, Paired<T>)>, JobError> {
    compare_by(join_by_member, jobs, is_wanted, work)
}

/// Compares two builds, whose bundles may have been linked in another order.
pub(super) fn compare_builds<T: Send>(
    jobs: [&Job; 2],
    is_wanted: impl Fn(&CodeObject<'_>) -> bool + Sync,
    work: impl Fn(&Location, &CodeObject<'_>, &CodeObject<'_>) -> T + Sync,
) -> Result<Vec<(Location, Paired<T>)>, JobError> {
    compare_by(join_by_contents, jobs, is_wanted, work)
}

/// In the order of `new`, followed by what only `old` has. A lone object on each side makes a pair
/// whatever it is called. A pair is left out unless one of the two `is_wanted`. Only the old objects
/// that differ are held in memory.
fn compare_by<T: Send>(
    join: fn(&mut Matching, &[Vec<ObjectSummary>; 2]),
    [old, new]: [&Job; 2],
    is_wanted: impl Fn(&CodeObject<'_>) -> bool + Sync,
    work: impl Fn(&Location, &CodeObject<'_>, &CodeObject<'_>) -> T + Sync,
) -> Result<Vec<(Location, Paired<T>)>, JobError> {
    // A missing input is reported before the other is read.
    old.only_input().and(new.only_input())?;
    let seen = [survey(old, &is_wanted)?, survey(new, &is_wanted)?];
    let mut matching = Matching::new(seen.each_ref().map(Vec::len));
    if seen.iter().all(|side| side.len() == 1) {
        matching.join(0, 0);
    }
    join(&mut matching, &seen);
    let pairs = matching.pairs().map(|at| [0, 1].map(|side| Some(&seen[side][at[side]?])));
    let pairs: Vec<_> = pairs.filter(|pair| pair.iter().flatten().any(|it| it.is_wanted)).collect();

    // The key of each old object that differs from its partner, with that partner's.
    let differing = pairs.iter().filter_map(|&[old, new]| {
        let (old, new) = (old?, new?);
        (old.hash.as_ref().ok()? != new.hash.as_ref().ok()?)
            .then(|| (key(&old.location), key(&new.location)))
    });
    let differing: HashMap<Key, Key> = differing.collect();
    let mut compared = HashMap::new();
    if !differing.is_empty() {
        let held = collect(old, |location, member| {
            Some((differing.get(&key(location))?, member.bytes.ok()?.to_vec()))
        })?;
        let held: HashMap<&Key, Vec<u8>> = held.into_iter().flatten().collect();
        let results = collect(new, |location, member| {
            let old = CodeObject::parse(held.get(&key(location))?).ok()?;
            Some((key(location), work(location, &old, &open(member).ok()?)))
        })?;
        compared.extend(results.into_iter().flatten());
    }

    let judge = |[old, new]: [Option<&ObjectSummary>; 2]| {
        let location = new.or(old)?.location.clone();
        let paired = match (old.map(|it| &it.hash), new.map(|it| &it.hash)) {
            (None, _) => Paired::OnlyNew,
            (_, None) => Paired::OnlyOld,
            (Some(Err(reason)), _) | (_, Some(Err(reason))) => Paired::Unopened(reason.clone()),
            (old, new) if old == new => Paired::Identical,
            _ => compared.remove(&key(&location)).map_or(Paired::OnlyNew, Paired::Compared),
        };
        Some((location, paired))
    };
    Ok(pairs.into_iter().filter_map(judge).collect())
}

type Key = (Option<String>, Option<Target>);

fn key(location: &Location) -> Key {
    (location.member.clone(), location.target)
}

/// The key without what depends on the order of the link: bundle numbers and `~2` suffixes.
fn unnumbered_key(location: &Location) -> Key {
    let is_number = |text: &str| text.parse::<usize>().is_ok();
    let unnumbered = |member: &String| {
        let parts = member.split('!').map(|part| {
            let part = part.split_once('#').filter(|it| is_number(it.0)).map_or(part, |it| it.1);
            part.rsplit_once('~').filter(|it| is_number(it.1)).map_or(part, |it| it.0)
        });
        parts.collect::<Vec<_>>().join("!")
    };
    (location.member.as_ref().map(unnumbered), location.target)
}

fn join_by_member(matching: &mut Matching, seen: &[Vec<ObjectSummary>; 2]) {
    matching.join_equal(|side, at| key(&seen[side][at].location));
}

/// Pairs the objects of one file and target: first those with equal bytes, then those with the same
/// function names, then those that share most names, and last by member name.
fn join_by_contents(matching: &mut Matching, seen: &[Vec<ObjectSummary>; 2]) {
    let groups = seen
        .each_ref()
        .map(|side| -> Vec<Key> { side.iter().map(|it| unnumbered_key(&it.location)).collect() });
    matching.join_equal(|side, at| (key(&seen[side][at].location), &seen[side][at].hash));
    matching.join_equal(|side, at| (&groups[side][at], &seen[side][at].hash));
    matching.join_equal(|side, at| (key(&seen[side][at].location), &seen[side][at].names));
    matching.join_equal(|side, at| (&groups[side][at], &seen[side][at].names));

    let mut holders: HashMap<(&Key, u64), Vec<usize>> = HashMap::new();
    for old in matching.unpaired(0) {
        for &name in &seen[0][old].names {
            holders.entry((&groups[0][old], name)).or_default().push(old);
        }
    }
    let mut candidates = Vec::new();
    for new in matching.unpaired(1) {
        let mut shared: HashMap<usize, usize> = HashMap::new();
        let lists = seen[1][new].names.iter().filter_map(|&it| holders.get(&(&groups[1][new], it)));
        lists.flatten().for_each(|&old| *shared.entry(old).or_default() += 1);
        candidates.extend(shared.into_iter().map(|(old, count)| {
            let union = seen[0][old].names.len() + seen[1][new].names.len() - count;
            (Reverse(count * 1000 / union), old.abs_diff(new), old, new)
        }));
    }
    candidates.sort_unstable();
    candidates.into_iter().for_each(|(.., old, new)| matching.join(old, new));
    join_by_member(matching, seen);
}

fn survey(
    job: &Job,
    is_wanted: &(impl Fn(&CodeObject<'_>) -> bool + Sync),
) -> Result<Vec<ObjectSummary>, JobError> {
    let seen = collect(job, |location, member| {
        let object = open(member);
        let is_wanted = object.as_ref().map_or(true, is_wanted);
        let symbols = object.iter().flat_map(CodeObject::function_symbols);
        let mut names: Vec<u64> = symbols.map(|it| xxh3_64(it.name.as_bytes())).collect();
        names.sort_unstable();
        names.dedup();
        let hash = object.map(|it| xxh3_128(it.bytes()));
        ObjectSummary { location: location.clone(), hash, names, is_wanted }
    })?;
    if let [ObjectSummary { location, hash: Err(reason), .. }] = &seen[..]
        && location.member.is_none()
    {
        return Err(unreadable(location.clone(), reason.clone()).into());
    }
    Ok(seen)
}

fn collect<T: Send>(
    job: &Job,
    work: impl Fn(&Location, &Member<'_>) -> T + Sync,
) -> Result<Vec<T>, JobError> {
    let mut results = Vec::new();
    let keep = |result| {
        results.push(result);
        Ok::<_, JobError>(())
    };
    job.visit_members(|member| work(&member.location, member), keep)?;
    Ok(results)
}
