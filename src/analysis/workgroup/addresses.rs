//! The addresses of LDS accesses, as a list of bases and an offset. Most accesses share their bases
//! with the one before, and then cost no work for each lane.

use std::ops::Range;

use super::vector::lanes_in;

/// No GPU has this much LDS. Code gives a lane such an address to turn it off.
pub(super) const MAX_ADDRESS: u32 = 1 << 20;

/// The lists of one trace, end to end.
#[derive(Clone, Default, Debug)]
pub(super) struct BaseLists(Vec<u32>);

/// One of them, which is not empty.
#[derive(Clone, Copy)]
pub(super) struct Bases {
    first: u32,
    count: u32,
    least: u32,
    most: u32,
    /// The bits in which some of them differ.
    varying_bits: u32,
}

/// Each base plus the offset, and then plus the second.
#[derive(Clone, Default, Debug)]
pub(super) struct Addresses {
    bases: Range<u32>,
    offset: u32,
    second_offset: Option<u32>,
}

/// What some addresses have in common.
pub(super) struct Summary {
    pub count: usize,
    pub least: u32,
    pub most: u32,
    /// Its lowest set bit is the lowest that any of them has.
    pub low_bits: u32,
}

impl BaseLists {
    /// `None` if there are none.
    pub(super) fn add(&mut self, bases: impl Iterator<Item = u32>) -> Option<Bases> {
        let first = self.0.len();
        self.0.extend(bases);
        let list = &self.0[first..];
        let head = *list.first()?;
        let (least, most, varying_bits) =
            list.iter().fold((head, head, 0), |(least, most, bits), &base| {
                (least.min(base), most.max(base), bits | base ^ head)
            });
        Some(Bases { first: first as u32, count: list.len() as u32, least, most, varying_bits })
    }

    pub(super) fn add_lanes(&mut self, lanes: u64, base: impl Fn(usize) -> u32) -> Option<Bases> {
        let is_prefix = lanes & lanes.wrapping_add(1) == 0;
        if is_prefix {
            self.add((0..lanes.trailing_ones() as usize).map(base))
        } else {
            self.add(lanes_in(lanes).map(base))
        }
    }

    pub(super) fn iter(&self, addresses: &Addresses) -> impl Iterator<Item = u32> + use<'_> {
        let Addresses { bases: Range { start, end }, offset, second_offset } = *addresses;
        let bases = &self.0[start as usize..end as usize];
        let at = move |offset| bases.iter().map(move |base| base.wrapping_add(offset));
        let all = std::iter::once(offset).chain(second_offset).flat_map(at);
        all.filter(|&address| address < MAX_ADDRESS)
    }

    /// `None` if every lane is turned off.
    #[inline]
    pub(super) fn offset_by(
        &self,
        bases: Bases,
        offset: u32,
        second_offset: Option<u32>,
    ) -> Option<(Addresses, Summary)> {
        let addresses =
            Addresses { bases: bases.first..bases.first + bases.count, offset, second_offset };
        let second = second_offset.unwrap_or(offset);
        let summary = match bases.most.saturating_add(offset.max(second)) {
            most @ ..MAX_ADDRESS => Summary {
                count: (bases.count as usize) << u32::from(second_offset.is_some()),
                least: bases.least + offset.min(second),
                most,
                low_bits: bases.varying_bits | (bases.least + offset) | (bases.least + second),
            },
            _ => self.summarise(&addresses)?,
        };
        Some((addresses, summary))
    }

    fn summarise(&self, addresses: &Addresses) -> Option<Summary> {
        let none = Summary { count: 0, least: u32::MAX, most: 0, low_bits: 0 };
        let summary = self.iter(addresses).fold(none, |all, address| Summary {
            count: all.count + 1,
            least: all.least.min(address),
            most: all.most.max(address),
            low_bits: all.low_bits | address,
        });
        (summary.count > 0).then_some(summary)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_from_the_bases_is_that_of_the_addresses() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut lists = BaseLists::default();
        for _ in 0..2000 {
            let mut number = || random.u32(..) >> random.u32(10..32) << random.u32(..4);
            let words = [(); 4].map(|()| number());
            let (offset, second) = (number(), Some(number()).filter(|it| it % 3 == 0));
            let bases = lists.add_lanes(random.u64(1..16), |lane| words[lane]).unwrap();
            let Some((addresses, quick)) = lists.offset_by(bases, offset, second) else { continue };
            let facts = |it: Summary| (it.count, it.least, it.most, it.low_bits.trailing_zeros());
            assert_eq!(facts(quick), facts(lists.summarise(&addresses).unwrap()));
        }
    }
}
