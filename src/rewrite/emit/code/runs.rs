//! Joins instructions that layout need not adjust into runs of bytes, and marks the sites for
//! branch islands.

use wavemend_decoder::{Class, Operation};

use super::item::{Content, IslandSite, Item};
use crate::ir::Inst;

/// Unchanged instructions become one item of about this many bytes. Islands go between items.
const LONGEST_COPY: u64 = 1024;

/// Appends, as one item, the leading instructions of `code` that need no adjustment and start
/// before `limit`. Returns their number.
#[inline]
pub(super) fn push_plain(items: &mut Vec<Item>, code: &[Inst], limit: u64) -> usize {
    let start = code[0].address;
    let mut end = start;
    let mut count = 0;
    for inst in code {
        let is_special = matches!(inst.operation, Operation::Clause | Operation::End);
        if inst.address != end || end >= limit || inst.is(Class::BRANCH) || is_special {
            break;
        }
        (end, count) = (inst.end(), count + 1);
        if end - start >= LONGEST_COPY
            && site_after(inst.operation, false, inst.is(Class::SETREG)).is_some()
        {
            break;
        }
    }
    if let Some(last) = code[..count].last() {
        let site = site_after(last.operation, false, last.is(Class::SETREG));
        items.push(Item { anchor: last.address, site, ..Item::copy(start..end) });
    }
    count
}

/// Does the same for the instructions that were items of their own while hints were adjusted.
pub(super) fn coalesce(items: &mut Vec<Item>) {
    let mut left_in_clause = 0u16;
    for item in items.iter_mut() {
        let (Content::Kept(instruction, _) | Content::New { instruction, .. }) = &item.content
        else {
            continue;
        };
        let shape = instruction.shape();
        left_in_clause = shape.clause_length().unwrap_or(left_in_clause.saturating_sub(1));
        let is = |class| shape.class().intersects(class);
        item.site = site_after(shape.operation(), is(Class::BRANCH), is(Class::SETREG))
            .filter(|_| left_in_clause == 0);
        if let Content::Kept(_, old) = &item.content
            && item.reference.is_none()
            && !shape.operation().is_hint()
        {
            item.content = Content::Copy(old.clone());
        }
    }
    items.dedup_by(|next, last| absorb(last, next));
    items.shrink_to_fit();
}

/// Merges `next` into `last`, if both are plain bytes and no good island site is lost.
fn absorb(last: &mut Item, next: &Item) -> bool {
    let (Content::Copy(run), Content::Copy(more)) = (&mut last.content, &next.content) else {
        return false;
    };
    let may_grow =
        last.site.is_none_or(|site| site != IslandSite::Dead && run.end - run.start < LONGEST_COPY);
    let is_absorbed = may_grow && run.end == more.start;
    if is_absorbed {
        (run.end, last.anchor, last.site) = (more.end, next.anchor, next.site);
    }
    is_absorbed
}

#[inline]
fn site_after(operation: Operation, is_branch: bool, is_setreg: bool) -> Option<IslandSite> {
    use Operation::*;
    match operation {
        Branch | End | SetPc => Some(IslandSite::Dead),
        // These act on the very next instruction, or take its address.
        DelayAlu | GetPc | SetVgprMsb | Call | SwapPc => None,
        _ if is_setreg => None,
        _ if is_branch => Some(IslandSite::AfterBranch),
        _ => Some(IslandSite::Anywhere),
    }
}
