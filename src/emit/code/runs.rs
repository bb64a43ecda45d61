//! Joins instructions that need no attention into runs of bytes, and marks the sites for islands.

use std::ops::Range;

use wavemend_decoder::{Class, Operation};

use super::item::{Content, Item, Site};
use crate::lift::Placed;

/// Unchanged instructions become one item of up to this many bytes. Islands go between items.
const LONGEST_COPY: u64 = 1024;

/// Appends an instruction that is kept as it is, and lies in no clause.
#[inline]
pub(super) fn push(items: &mut Vec<Item>, placed: &Placed) {
    let site = site_after(placed.operation, placed.is_branch, placed.is_setreg);
    push_bytes(items, placed.address..placed.end(), placed.address, site);
}

/// `anchor` is the address of the last instruction in `old`.
#[inline]
fn push_bytes(items: &mut Vec<Item>, old: Range<u64>, anchor: u64, site: Option<Site>) {
    match items.last_mut() {
        Some(Item {
            content: Content::Copy(run), anchor: last_anchor, site: last_site, ..
        }) if run.end == old.start
            && *last_site != Some(Site::Dead)
            && (last_site.is_none() || run.end - run.start < LONGEST_COPY) =>
        {
            (run.end, *last_anchor, *last_site) = (old.end, anchor, site);
        }
        _ => items.push(Item { anchor, site, ..Item::copy(old) }),
    }
}

/// Does the same for the instructions that were items of their own while hints were adjusted.
pub(super) fn coalesce(items: Vec<Item>) -> Vec<Item> {
    let mut joined: Vec<Item> = Vec::with_capacity(items.len());
    let mut left_in_clause = 0u16;
    for mut item in items {
        let Some(instruction) = item.instruction() else {
            joined.push(item);
            continue;
        };
        let operation = instruction.operation();
        left_in_clause = instruction.clause_length().unwrap_or(left_in_clause.saturating_sub(1));
        let is = |class| instruction.class().intersects(class);
        item.site = site_after(operation, is(Class::BRANCH), is(Class::SETREG))
            .filter(|_| left_in_clause == 0);
        match &item.content {
            Content::Kept(_, old) if item.fixup.is_none() && !operation.is_hint() => {
                push_bytes(&mut joined, old.clone(), item.anchor, item.site);
            }
            _ => joined.push(item),
        }
    }
    joined.shrink_to_fit();
    joined
}

#[inline]
fn site_after(operation: Operation, is_branch: bool, is_setreg: bool) -> Option<Site> {
    use Operation::*;
    match operation {
        Branch | End | SetPc => Some(Site::Dead),
        // These act on the very next instruction, or take its address.
        DelayAlu | GetPc | SetVgprMsb | Call | SwapPc => None,
        _ if is_setreg => None,
        _ if is_branch => Some(Site::AfterBranch),
        _ => Some(Site::Anywhere),
    }
}
