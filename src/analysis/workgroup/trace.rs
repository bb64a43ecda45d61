//! What a run of a workgroup did to LDS.

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavemend_decoder::{Counter, Wait};

use super::addresses::{Addresses, BaseLists};
use super::samples::{Edge, Fork};
use super::{Launch, Outcomes, Taint};
use crate::analysis::in_flight::WaitEvent;
use crate::ir::InstId;

/// The kinds of operation that finish in order, and that an LDS access may be.
pub(super) const QUEUES: [WaitEvent; 5] = {
    use WaitEvent::*;
    [Lds, VectorLoad, AsyncLoad, AsyncStore, Tensor]
};

/// An instruction of the kernel, or of the callee at an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub(crate) struct Place {
    pub callee: Option<u64>,
    pub inst: InstId,
}

/// A point in the run of one wave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub place: Place,
    /// The instruction of the kernel that runs: `place`, or the call that leads there.
    pub in_kernel: InstId,
    /// How many operations each of [`QUEUES`] has had.
    pub(super) issued: [u32; QUEUES.len()],
}

/// One execution of an LDS instruction by one wave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LdsAccess {
    /// The instruction's address.
    pub address: u64,
    /// The wave's number in its workgroup.
    pub wave: u32,
    /// How many bytes it touches from each of its [addresses](Trace::addresses).
    pub width: u32,
    /// Whether it changes LDS.
    pub is_write: bool,
    pub(crate) is_atomic: bool,
    /// It moves data between LDS and memory, and keeps no order with DS instructions.
    pub(crate) is_copy: bool,
    pub(crate) moment: Moment,
    /// From its first byte to its last.
    pub(crate) hull: Range<u32>,
    /// Every address and the width are multiples of this power of two.
    pub(crate) alignment: u32,
    /// How many barriers the wave had passed when it was issued.
    pub(crate) first_phase: u32,
    /// How many it had signalled.
    pub(crate) signalled: u32,
    /// How many it had signalled when the access was retired.
    pub(crate) last_phase: u32,
    /// The position in the trace of the wave's first access after that.
    pub(crate) retired_before: usize,
    /// How many trips of loops the wave had begun since its last barrier.
    pub(crate) laps: u32,
    /// Whether a branch on the way was decided against its condition, or without it.
    pub(crate) is_forced: bool,
    /// What its address rests on.
    pub(crate) taint: Taint,
    /// What the way there rests on.
    pub(crate) path_taint: Taint,
    pub(super) addresses: Addresses,
    pub(super) queue: u8,
    /// `None` if only a wait for 0 is sure to retire it.
    pub(super) ordinal: Option<u32>,
    pub(super) counter: Counter,
}

impl LdsAccess {
    /// The weakest wait that retires it, at a later moment of its wave.
    pub(crate) fn wait_at(&self, moment: &Moment) -> Wait {
        let later = self.ordinal.map_or(0, |own| moment.issued[usize::from(self.queue)] - own - 1);
        Wait::NONE.with(self.counter, later as u8)
    }
}

/// The LDS accesses of one run whose addresses are known.
#[derive(Clone, Debug)]
pub struct Trace {
    pub(crate) launch: Launch,
    pub(super) accesses: Vec<LdsAccess>,
    pub(super) bases: BaseLists,
    /// For each wave, the barriers that it signalled.
    pub(crate) barriers: Vec<Vec<Moment>>,
    pub(crate) outcomes: Outcomes,
    pub(super) forks: FxHashMap<Edge, Fork>,
    /// Whether a wave ran out of steps.
    pub(super) is_cut_short: bool,
}

impl Trace {
    pub(super) fn new(launch: Launch, outcomes: Outcomes) -> Self {
        let (accesses, bases, barriers, forks) = Default::default();
        Self { launch, accesses, bases, barriers, outcomes, forks, is_cut_short: false }
    }

    /// Wave by wave, in the order of their issue.
    pub fn accesses(&self) -> &[LdsAccess] {
        &self.accesses
    }

    /// Where the access starts in each active lane, in the order of the lanes. An instruction with
    /// two addresses has all its first ones, and then the second. Addresses from 1 MiB up, which
    /// code uses to turn a lane off, are left out.
    pub fn addresses(&self, access: &LdsAccess) -> impl Iterator<Item = u32> + use<'_> {
        self.bases.iter(&access.addresses)
    }

    /// If forcing has left the waves with different numbers of barriers, they are out of step.
    pub(super) fn drop_unsound_accesses(&mut self) {
        if !self.is_cut_short && self.barriers.iter().any(|it| it.len() != self.barriers[0].len()) {
            for access in self.accesses.iter_mut().filter(|it| it.is_forced) {
                access.addresses = Addresses::default();
                access.hull = 0..0;
            }
        }
    }
}
