//! Wait counters, sets of them, and limits on them.

use std::fmt;

use crate::{Family, Processor, Property};

/// A count of unfinished operations that an instruction can wait on.
#[derive(Copy, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
#[non_exhaustive]
#[repr(u8)]
pub enum Counter {
    /// Vector memory: `vmcnt`, or `loadcnt` from gfx12.
    Vm,
    /// LDS, GDS, scalar memory and messages: `lgkmcnt`. From gfx12 LDS alone: `dscnt`.
    Lgkm,
    /// Exports, and operations that hold their source registers.
    Exp,
    /// Vector stores from gfx10: `vscnt`, or `storecnt` from gfx12.
    Store,
    /// Image samples on gfx12.0 and gfx13.
    Sample,
    /// Ray intersections on gfx12.0.
    Bvh,
    /// Scalar memory and messages from gfx12.
    Km,
    /// Address translations on gfx12.5.
    X,
    /// Asynchronous LDS copies on gfx12.5.
    Async,
    /// Tensor copies on gfx12.5.
    Tensor,
    /// VALU writes of VGPRs.
    VaVdst,
    /// Memory instructions' reads of their sources.
    VmVsrc,
    /// VALU writes of SGPRs.
    VaSdst,
    /// VALU reads of SGPRs.
    VaSsrc,
    /// VALU writes of VCC.
    VaVcc,
    /// SALU writes of SGPRs.
    SaSdst,
    /// The `hold_cnt` dependency field.
    Hold,
}

impl Counter {
    /// Every counter, in the order of their discriminants.
    pub const ALL: [Counter; 17] = {
        use Counter::*;
        [
            Vm, Lgkm, Exp, Store, Sample, Bvh, Km, X, Async, Tensor, VaVdst, VmVsrc, VaSdst,
            VaSsrc, VaVcc, SaSdst, Hold,
        ]
    };

    /// What the processor's assembly language calls it.
    pub fn name(self, processor: Processor) -> &'static str {
        let split = processor.has(Property::ExtendedWaitCounts);
        match self {
            Counter::Vm if split => "loadcnt",
            Counter::Vm => "vmcnt",
            Counter::Lgkm if split => "dscnt",
            Counter::Lgkm => "lgkmcnt",
            Counter::Exp => "expcnt",
            Counter::Store if split => "storecnt",
            Counter::Store => "vscnt",
            Counter::Sample => "samplecnt",
            Counter::Bvh => "bvhcnt",
            Counter::Km => "kmcnt",
            Counter::X => "xcnt",
            Counter::Async => "asynccnt",
            Counter::Tensor => "tensorcnt",
            Counter::VaVdst => "va_vdst",
            Counter::VmVsrc => "vm_vsrc",
            Counter::VaSdst => "va_sdst",
            Counter::VaSsrc => "va_ssrc",
            Counter::VaVcc => "va_vcc",
            Counter::SaSdst => "sa_sdst",
            Counter::Hold => "hold_cnt",
        }
    }

    pub(crate) fn all_ones(self, family: Family) -> Option<u8> {
        use Family::*;
        const LATEST: Family = Family::LATEST;
        let (max, first, last) = match self {
            Counter::Vm if family < Gfx9 => (15, Gfx6, Gfx8),
            Counter::Vm => (63, Gfx9, LATEST),
            Counter::Lgkm if family < Gfx101 => (15, Gfx6, Gfx950),
            Counter::Lgkm | Counter::Store => (63, Gfx101, LATEST),
            Counter::Exp | Counter::Sample if family == Gfx125 => return None,
            Counter::Exp => (7, Gfx6, LATEST),
            Counter::Sample => (63, Gfx120, LATEST),
            Counter::Bvh => (7, Gfx120, Gfx120),
            Counter::Km => (31, Gfx120, LATEST),
            Counter::X => (63, Gfx125, Gfx125),
            Counter::Async | Counter::Tensor => (63, Gfx125, LATEST),
            Counter::VaVdst => (15, Gfx101, LATEST),
            Counter::VmVsrc | Counter::VaSdst => (7, Gfx101, LATEST),
            Counter::VaSsrc | Counter::VaVcc | Counter::SaSdst => (1, Gfx101, LATEST),
            Counter::Hold => (1, Gfx103, LATEST),
        };
        (first..=last).contains(&family).then_some(max)
    }
}

/// A set of counters.
#[derive(Copy, Clone, PartialEq, Eq, Hash, Default)]
pub struct Counters(u32);

impl Counters {
    /// No counter.
    pub const EMPTY: Counters = Counters(0);

    /// The set of these counters.
    pub const fn of(counters: &[Counter]) -> Counters {
        match counters {
            [] => Counters::EMPTY,
            [first, rest @ ..] => Counters::of(rest).with(*first),
        }
    }

    /// Whether the counter is in the set.
    #[inline]
    pub const fn contains(self, counter: Counter) -> bool {
        self.0 >> counter as u8 & 1 != 0
    }

    /// The set with one more counter.
    #[inline]
    #[must_use]
    pub const fn with(self, counter: Counter) -> Counters {
        Counters(self.0 | 1 << counter as u8)
    }

    /// The counters, in the order of [`Counter::ALL`].
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Counter> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let counter = *Counter::ALL.get(rest.trailing_zeros() as usize)?;
            rest &= rest - 1;
            Some(counter)
        })
    }

    /// Whether the set is empty.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl FromIterator<Counter> for Counters {
    #[inline]
    fn from_iter<All: IntoIterator<Item = Counter>>(counters: All) -> Counters {
        counters.into_iter().fold(Counters::EMPTY, Counters::with)
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

/// A limit, or none, for each counter: execution blocks until every counter is at or below its limit.
///
/// ```
/// use wavemend_decoder::{Counter, Wait};
///
/// let wait = Wait::NONE.with(Counter::Vm, 3).with(Counter::Vm, 5);
/// assert_eq!(wait.limit(Counter::Vm), Some(3));
/// assert!(wait.without(Counter::Vm).is_empty());
/// ```
#[derive(Copy, Clone, PartialEq, Eq, Hash)]
pub struct Wait([u8; Counter::ALL.len()]);

const NO_LIMIT: u8 = u8::MAX;

impl Wait {
    /// Waits for nothing.
    pub const NONE: Wait = Wait([NO_LIMIT; Counter::ALL.len()]);

    /// Waits for each of these counters to reach 0.
    #[inline]
    pub fn draining(counters: impl IntoIterator<Item = Counter>) -> Wait {
        counters.into_iter().fold(Wait::NONE, |wait, counter| wait.with(counter, 0))
    }

    /// The limit on one counter.
    #[inline]
    pub fn limit(&self, counter: Counter) -> Option<u8> {
        let limit = self.0[counter as usize];
        (limit != NO_LIMIT).then_some(limit)
    }

    /// Adds a limit, keeping the stricter if the counter has one already.
    #[inline]
    #[must_use]
    pub const fn with(mut self, counter: Counter, limit: u8) -> Wait {
        if limit < self.0[counter as usize] {
            self.0[counter as usize] = limit;
        }
        self
    }

    /// Drops the limit on one counter.
    #[inline]
    #[must_use]
    pub fn without(mut self, counter: Counter) -> Wait {
        self.0[counter as usize] = NO_LIMIT;
        self
    }

    /// The stricter limit of the two on each counter.
    #[inline]
    #[must_use]
    pub fn and(self, other: Wait) -> Wait {
        Wait(std::array::from_fn(|index| self.0[index].min(other.0[index])))
    }

    /// The counters that have a limit, with their limits.
    #[inline]
    pub fn limits(&self) -> impl Iterator<Item = (Counter, u8)> + use<> {
        Counter::ALL.into_iter().zip(self.0).filter(|&(_, limit)| limit != NO_LIMIT)
    }

    /// Whether it waits for nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        *self == Wait::NONE
    }
}

impl Default for Wait {
    fn default() -> Wait {
        Wait::NONE
    }
}

impl fmt::Debug for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.limits()).finish()
    }
}
