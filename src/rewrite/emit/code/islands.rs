//! Branch islands: a branch that cannot reach its target gets there by a chain of `s_branch`, which
//! needs no register.

use std::collections::BTreeMap;

use super::item::{Content, IslandSite, Item, ItemOrigin, Stretch};
use super::layout::Layout;
use crate::rewrite::RewriteError;
use crate::rewrite::edits::{Label, Place};
use crate::verify::map::Detour;

/// A hop is planned this long at most, so that it still reaches when islands are added on its way.
const LONGEST_HOP: u64 = 112 * 1024;
/// The islands of each stretch of this many bytes gather at one site, and share one jump over them.
const SITE_SPACING: u64 = 16 * 1024;

/// The index of a stretch, and that of an item in it.
type ItemAt = (usize, usize);

/// New items, by the item that they follow.
pub(super) type Additions = BTreeMap<ItemAt, Vec<Item>>;

struct Pool {
    after: ItemAt,
    address: u64,
    site: IslandSite,
    /// By final target: the island's label, and the next island on the way.
    islands: BTreeMap<Place, (Label, Option<Label>)>,
}

/// Returns whether any branch needed an island.
pub(super) fn add(layout: &mut Layout<'_>) -> Result<bool, RewriteError> {
    let is_far = |&((outer, _), item): &(ItemAt, &Item)| {
        !is_local_to_short_function(&layout.stretches[outer], item)
            && layout.branch_offset(item).is_some_and(|it| i16::try_from(it).is_err())
    };
    let far: Vec<ItemAt> = layout.items().filter(is_far).map(|it| it.0).collect();
    if far.is_empty() {
        return Ok(false);
    }
    let mut pools = pools(layout);
    for (outer, inner) in far {
        let item = &layout.stretches[outer].items[inner];
        let Some(target) = item.branch_target() else { continue };
        let Some(destination) = layout.resolve(target) else { continue };
        let via = route(&mut pools, item.address, target, destination).ok_or_else(|| {
            let cause =
                "a branch no longer reaches its target, and there is no place for an island";
            layout.stretches[outer].refuse(item.anchor, cause)
        })?;
        layout.stretches[outer].items[inner].via = Some(via);
    }
    pools.retain(|pool| !pool.islands.is_empty());
    let additions = pools.iter().map(|pool| (pool.after, items(layout, pool))).collect();
    Ok(layout.insert(additions))
}

/// A quick test that most branches pass, which saves computing their distance.
fn is_local_to_short_function(stretch: &Stretch<'_>, item: &Item) -> bool {
    stretch.new.end - stretch.new.start <= LONGEST_HOP
        && item.via.is_none()
        && matches!(item.branch_target(), Some(Place::Address(old)) if stretch.old.contains(&old))
}

/// The best site of each stretch of [`SITE_SPACING`] bytes, in order.
fn pools(layout: &Layout<'_>) -> Vec<Pool> {
    let mut pools: Vec<Pool> = Vec::new();
    for (after, item) in layout.items() {
        let stretch = &layout.stretches[after.0];
        // A function that was not edited has no sites inside it, but there is always room after it.
        let is_last = after.1 + 1 == stretch.items.len() && item.end().is_multiple_of(4);
        let site = item.site.or(is_last.then_some(IslandSite::Anywhere));
        // The first bytes of a function may have to keep their size, for the preload entry.
        let is_past_header = item.end() > stretch.new.start + 256;
        let Some(site) = site.filter(|_| is_past_header) else { continue };
        let pool = Pool { after, address: item.end(), site, islands: BTreeMap::new() };
        match pools.last_mut() {
            Some(last)
                if last.after.0 == after.0
                    && last.address / SITE_SPACING == pool.address / SITE_SPACING =>
            {
                if pool.site > last.site {
                    *last = pool;
                }
            }
            _ => pools.push(pool),
        }
    }
    pools
}

/// Adds the islands on the way from `address` to the target, and returns the label of the first.
fn route(pools: &mut [Pool], mut address: u64, target: Place, destination: u64) -> Option<Label> {
    let mut first = None;
    let mut previous: Option<usize> = None;
    while first.is_none() || address.abs_diff(destination) > LONGEST_HOP {
        let hop = if destination > address {
            let limit = destination.min(address + LONGEST_HOP);
            let hop = pools.partition_point(|pool| pool.address <= limit).checked_sub(1);
            hop.filter(|&hop| pools[hop].address > address)?
        } else {
            let limit = destination.max(address.saturating_sub(LONGEST_HOP));
            let hop = pools.partition_point(|pool| pool.address < limit);
            pools.get(hop).filter(|pool| pool.address < address).map(|_| hop)?
        };
        let (label, _) = *pools[hop].islands.entry(target).or_insert((Label::unique(), None));
        if let Some(island) = previous.and_then(|at| pools[at].islands.get_mut(&target)) {
            island.1 = Some(label);
        }
        first = first.or(Some(label));
        (previous, address) = (Some(hop), pools[hop].address);
    }
    first
}

fn items(layout: &Layout<'_>, pool: &Pool) -> Vec<Item> {
    let site = &layout.stretches[pool.after.0].items[pool.after.1];
    let label = |label| site.follower(|position| Content::Label(label, position));
    let branch = |detour, target, via| {
        let item = site.following_instruction(layout.isa.branch(0), ItemOrigin::Detour(detour));
        Item { via, ..item.with_reference(Some(Item::branch_to(site.anchor, target))) }
    };
    let beyond = (pool.site != IslandSite::Dead).then(Label::unique);
    let mut items = Vec::from_iter(beyond.map(|it| branch(Detour::Bypass, Place::Label(it), None)));
    for (&target, &(name, via)) in &pool.islands {
        items.extend([label(name), branch(Detour::Island, target, via)]);
    }
    items.extend(beyond.map(label));
    items
}
