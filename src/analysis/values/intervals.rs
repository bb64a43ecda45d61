//! Sets of 32-bit numbers, as a few intervals.

/// With more, the two that are nearest become one. So a set may grow, but never loses a number.
const MAX_INTERVALS: usize = 4;

/// Sorted, with a gap between any two. Each includes both ends.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Intervals {
    bounds: [(u32, u32); MAX_INTERVALS],
    count: u8,
}

impl Intervals {
    pub(crate) const EMPTY: Self = Self { bounds: [(0, 0); MAX_INTERVALS], count: 0 };
    pub(crate) const ALL: Self = Self::range(0, u32::MAX);
    pub(crate) const ZERO: Self = Self::only(0);
    pub(crate) const NONZERO: Self = Self::range(1, u32::MAX);

    pub(crate) const fn only(number: u32) -> Self {
        Self::range(number, number)
    }

    /// From `first` up to `last`, which may wrap around.
    pub(crate) const fn range(first: u32, last: u32) -> Self {
        let mut set = Self::EMPTY;
        (set.bounds[0], set.count) = ((first, last), 1);
        if first > last {
            if first - last == 1 {
                set.bounds[0] = (0, u32::MAX);
            } else {
                (set.bounds[0], set.bounds[1], set.count) = ((0, last), (first, u32::MAX), 2);
            }
        }
        set
    }

    fn parts(&self) -> impl Iterator<Item = (u32, u32)> + Clone + '_ {
        self.bounds[..self.count.into()].iter().copied()
    }

    /// The intervals may overlap and come in any order. There are at most twice as many as fit.
    fn of(intervals: impl Iterator<Item = (u32, u32)>) -> Self {
        let mut all = [(0, 0); 2 * MAX_INTERVALS];
        let given = all.iter_mut().zip(intervals).map(|(slot, interval)| *slot = interval).count();
        all[..given].sort_unstable();
        let mut count = 0_usize;
        for position in 0..given {
            let (first, last) = all[position];
            match count.checked_sub(1).map(|previous| &mut all[previous]) {
                Some(previous) if first <= previous.1.saturating_add(1) => {
                    previous.1 = previous.1.max(last)
                }
                _ => (all[count], count) = ((first, last), count + 1),
            }
        }
        while count > MAX_INTERVALS {
            let nearest = (1..count).min_by_key(|&it| all[it].0 - all[it - 1].1).unwrap_or(1);
            all[nearest - 1].1 = all[nearest].1;
            all.copy_within(nearest + 1..count, nearest);
            count -= 1;
        }
        let mut set = Self { count: count as u8, ..Self::EMPTY };
        set.bounds[..count].copy_from_slice(&all[..count]);
        set
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(crate) fn contains(&self, number: u32) -> bool {
        self.parts().any(|(first, last)| (first..=last).contains(&number))
    }

    pub(crate) fn includes(&self, other: &Self) -> bool {
        other.parts().all(|(first, last)| self.parts().any(|own| own.0 <= first && last <= own.1))
    }

    pub(crate) fn min(&self) -> u32 {
        self.bounds[0].0
    }

    pub(crate) fn max(&self) -> u32 {
        self.parts().last().map_or(0, |last| last.1)
    }

    /// Its number, if it has exactly one.
    pub(crate) fn constant(&self) -> Option<u32> {
        (self.count == 1 && self.min() == self.max()).then(|| self.min())
    }

    pub(crate) fn union(&self, other: &Self) -> Self {
        Self::of(self.parts().chain(other.parts()))
    }

    #[inline]
    pub(crate) fn intersection(&self, other: &Self) -> Self {
        if self.count == 1 && other.count == 1 {
            let (a, b) = (self.bounds[0], other.bounds[0]);
            let (first, last) = (a.0.max(b.0), a.1.min(b.1));
            return if first <= last { Self::range(first, last) } else { Self::EMPTY };
        }
        let pairs =
            self.parts().flat_map(|a| other.parts().map(move |b| (a.0.max(b.0), a.1.min(b.1))));
        Self::of(pairs.filter(|(first, last)| first <= last))
    }

    /// Each number plus `addend`, which may wrap around.
    #[inline]
    pub(crate) fn plus(&self, addend: u32) -> Self {
        if self.count == 1 {
            let (first, last) = self.bounds[0];
            return Self::range(first.wrapping_add(addend), last.wrapping_add(addend));
        }
        Self::of(self.parts().flat_map(|(first, last)| {
            let (first, last) = (first.wrapping_add(addend), last.wrapping_add(addend));
            let halves = if first <= last {
                [Some((first, last)), None]
            } else {
                [Some((0, last)), Some((first, u32::MAX))]
            };
            halves.into_iter().flatten()
        }))
    }

    pub(crate) fn shifted_right(&self, bits: u32) -> Self {
        Self::of(self.parts().map(|(first, last)| (first >> bits, last >> bits)))
    }

    /// The numbers that a right shift by `bits` takes into this set.
    pub(crate) fn before_right_shift(&self, bits: u32) -> Self {
        let highest = u32::MAX >> bits;
        let reached = self.parts().filter(|&(first, _)| first <= highest);
        Self::of(
            reached.map(|(first, last)| {
                (first << bits, last.min(highest) << bits | !(u32::MAX << bits))
            }),
        )
    }

    /// A set with both, whose bounds have gone all the way where `next` moves them.
    pub(crate) fn widened(&self, next: &Self) -> Self {
        if self.includes(next) {
            return *self;
        }
        let first = if next.min() < self.min() { 0 } else { self.min() };
        Self::range(first, if next.max() > self.max() { u32::MAX } else { self.max() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_operation_loses_a_number() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut near_zero = move || random.u32(..40).wrapping_sub(20);
        for _ in 0..20_000 {
            let mut set = || {
                (0..3).fold(Intervals::EMPTY, |set, _| {
                    let first = near_zero();
                    set.union(&Intervals::range(first, first.wrapping_add(near_zero() % 5)))
                })
            };
            let (a, b) = (set(), set());
            let (number, addend, bits) = (near_zero(), near_zero(), near_zero() % 4);
            let (in_a, in_b) = (a.contains(number), b.contains(number));
            assert!(
                !(in_a || in_b) || a.union(&b).contains(number) && a.widened(&b).contains(number)
            );
            assert!(!(in_a && in_b) || a.intersection(&b).contains(number));
            assert!(!(a.includes(&b) && in_b) || in_a);
            assert!(!in_a || a.plus(addend).contains(number.wrapping_add(addend)));
            assert!(!in_a || a.shifted_right(bits).contains(number >> bits));
            assert_eq!(a.before_right_shift(bits).contains(number), a.contains(number >> bits));
        }
    }

    #[test]
    fn a_hole_is_kept() {
        let not_one = Intervals::range(2, 0);
        assert_eq!(not_one.intersection(&Intervals::range(1, 2)).constant(), Some(2));
        assert_eq!(not_one.union(&Intervals::only(1)), Intervals::ALL);
    }
}
