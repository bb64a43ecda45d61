//! Hands a command each code object of one path together with its counterpart in another.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use wavemend_decoder::Target;
use xxhash_rust::xxh3::xxh3_128;

use super::options::ObjectFilter;
use super::{Terminal, inputs};
use crate::CodeObject;
use crate::container::{self, Input, Member};
use crate::report::Origin;

/// What became of one code object.
pub(super) enum Paired<T> {
    Identical,
    /// Their bytes differ, and this is what the command made of the two.
    Compared(T),
    OnlyOld,
    OnlyNew,
    /// One of the two could not be opened, for this reason.
    Unopened(String),
}

/// A code object that has been met, without its bytes.
struct Seen {
    origin: Origin,
    hash: Result<u128, String>,
    is_wanted: bool,
}

/// One of the two paths.
struct Side<'a> {
    input: Input,
    path: &'a PathBuf,
    filter: &'a ObjectFilter,
}

/// In the order of `new`, followed by what only `old` has. Objects pair up by member, and a lone
/// object on each side makes a pair whatever it is called. A pair is left out unless one of the two
/// `is_wanted`. Only the old objects that differ are
/// held in memory.
pub(super) fn compare<T: Send>(
    terminal: &mut Terminal,
    [old, new]: [&PathBuf; 2],
    filter: &ObjectFilter,
    is_wanted: impl Fn(&CodeObject<'_>) -> bool + Sync,
    work: impl Fn(&Origin, &CodeObject<'_>, &CodeObject<'_>) -> T + Sync,
) -> Result<Vec<(Origin, Paired<T>)>> {
    let old = Side { input: Input::open(old)?, path: old, filter };
    let new = Side { input: Input::open(new)?, path: new, filter };
    let (mut before, mut after) =
        (old.survey(terminal, &is_wanted)?, new.survey(terminal, &is_wanted)?);
    let is_lone = before.len() == 1 && after.len() == 1;
    let key = |origin: &Origin| -> Key {
        if is_lone { (None, None) } else { (origin.member.clone(), origin.target) }
    };
    let wanted: HashSet<Key> =
        before.iter().chain(&after).filter(|it| it.is_wanted).map(|it| key(&it.origin)).collect();
    for seen in [&mut before, &mut after] {
        seen.retain(|it| wanted.contains(&key(&it.origin)));
    }
    let hashes = |seen: &[Seen]| -> HashMap<Key, _> {
        seen.iter().map(|it| (key(&it.origin), it.hash.clone())).collect()
    };
    let (old_hashes, new_hashes) = (hashes(&before), hashes(&after));

    let differs = |key: &Key| match (old_hashes.get(key), new_hashes.get(key)) {
        (Some(Ok(old)), Some(Ok(new))) => old != new,
        _ => false,
    };
    let mut compared = HashMap::new();
    if old_hashes.keys().any(differs) {
        let held = old.visit(terminal, |origin, member| {
            Some((key(origin), member.bytes.ok().filter(|_| differs(&key(origin)))?.to_vec()))
        })?;
        let held: HashMap<Key, Vec<u8>> = held.into_iter().flatten().collect();
        let results = new.visit(terminal, |origin, member| {
            let old = CodeObject::parse(held.get(&key(origin))?).ok()?;
            Some((key(origin), work(origin, &old, &inputs::open(member).ok()?)))
        })?;
        compared.extend(results.into_iter().flatten());
    }

    let gone = before.into_iter().filter(|it| !new_hashes.contains_key(&key(&it.origin)));
    let pair = |Seen { origin, hash, .. }| {
        let paired = match (old_hashes.get(&key(&origin)), hash) {
            (None, _) => Paired::OnlyNew,
            (Some(Err(reason)), _) => Paired::Unopened(reason.clone()),
            (_, Err(reason)) => Paired::Unopened(reason),
            (Some(Ok(old)), Ok(new)) if *old == new => Paired::Identical,
            _ => compared.remove(&key(&origin)).map_or(Paired::OnlyNew, Paired::Compared),
        };
        (origin, paired)
    };
    Ok(after.into_iter().map(pair).chain(gone.map(|it| (it.origin, Paired::OnlyOld))).collect())
}

type Key = (Option<String>, Option<Target>);

impl Side<'_> {
    fn survey(
        &self,
        terminal: &mut Terminal,
        is_wanted: &(impl Fn(&CodeObject<'_>) -> bool + Sync),
    ) -> Result<Vec<Seen>> {
        let seen = self.visit(terminal, |origin, member| {
            let object = inputs::open(member);
            let is_wanted = object.as_ref().map_or(true, is_wanted);
            Seen { origin: origin.clone(), hash: object.map(|it| xxh3_128(it.bytes())), is_wanted }
        })?;
        if let [Seen { origin: Origin { path, member: None, .. }, hash: Err(reason), .. }] =
            &seen[..]
        {
            bail!("{path}: {reason}");
        }
        Ok(seen)
    }

    fn visit<T: Send>(
        &self,
        terminal: &mut Terminal,
        work: impl Fn(&Origin, &Member<'_>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let inputs = std::slice::from_ref(&self.input);
        let progress = terminal.start_progress(inputs);
        let work = |member: &Member<'_>| {
            progress.reach(member);
            work(&inputs::origin_of(member), member)
        };
        let mut results = Vec::new();
        let keep = |result| {
            results.push(result);
            anyhow::Ok(())
        };
        for tally in container::visit(inputs, &self.filter.selection(), work, keep)? {
            self.filter.require_match(std::slice::from_ref(self.path), tally?)?;
        }
        Ok(results)
    }
}
