//! Rules out most accesses of a phase by their first and last bytes, so that few need a look at
//! each lane.

use std::ops::Range;

use crate::analysis::workgroup::LdsAccess;

/// A wave's hulls of one kind are kept as this many stretches at most.
const MAX_STRETCHES: usize = 8;

pub(super) fn overlap(a: &Range<u32>, b: &Range<u32>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Whether it matters that two waves write the same bytes in the same way.
#[derive(Clone, Copy)]
pub(super) struct LikeWrites {
    pub stores: bool,
    pub copies: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Read,
    Store,
    Copy,
    Atomic,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Read, Self::Store, Self::Copy, Self::Atomic];

    fn of(access: &LdsAccess) -> Self {
        match access {
            LdsAccess { is_atomic: true, .. } => Self::Atomic,
            LdsAccess { is_write: false, .. } => Self::Read,
            LdsAccess { is_copy: true, .. } => Self::Copy,
            _ => Self::Store,
        }
    }
}

/// The bytes that the waves may touch in one phase.
pub(super) struct Hulls {
    like_writes: LikeWrites,
    /// By kind, stretches of bytes with their waves, in the order of the waves.
    stretches: [Vec<(u32, Range<u32>)>; Kind::ALL.len()],
}

impl Hulls {
    pub(super) fn new(like_writes: LikeWrites) -> Self {
        Self { like_writes, stretches: Default::default() }
    }

    /// Takes the accesses wave by wave. Returns whether any two of them may conflict.
    pub(super) fn start_phase<'t>(
        &mut self,
        accesses: impl Iterator<Item = &'t LdsAccess>,
    ) -> bool {
        self.stretches.iter_mut().for_each(Vec::clear);
        accesses.for_each(|access| self.add(access));
        Kind::ALL.into_iter().any(|kind| {
            let mut stretches = self.stretches[kind as usize].iter();
            stretches.any(|(wave, bytes)| self.meets(kind, *wave, bytes))
        })
    }

    pub(super) fn may_meet_another_wave(&self, access: &LdsAccess) -> bool {
        self.meets(Kind::of(access), access.wave, &access.hull)
    }

    fn add(&mut self, access: &LdsAccess) {
        let (stretches, hull) = (&mut self.stretches[Kind::of(access) as usize], &access.hull);
        let gap = |it: &Range<u32>| it.start.max(hull.start).saturating_sub(it.end.min(hull.end));
        let (mut count, mut nearest) = (0, None::<&mut Range<u32>>);
        for (_, bytes) in stretches.iter_mut().rev().take_while(|it| it.0 == access.wave) {
            if bytes.start <= hull.start && hull.end <= bytes.end {
                return;
            }
            count += 1;
            if nearest.as_deref().is_none_or(|it| gap(bytes) < gap(it)) {
                nearest = Some(bytes);
            }
        }
        match nearest.filter(|it| gap(it) == 0 || count == MAX_STRETCHES) {
            Some(it) => *it = it.start.min(hull.start)..it.end.max(hull.end),
            None => stretches.push((access.wave, hull.clone())),
        }
    }

    fn meets(&self, kind: Kind, wave: u32, bytes: &Range<u32>) -> bool {
        let matters = |&other: &Kind| match kind {
            _ if other != kind => true,
            Kind::Store => self.like_writes.stores,
            Kind::Copy => self.like_writes.copies,
            Kind::Read | Kind::Atomic => false,
        };
        Kind::ALL.into_iter().filter(matters).any(|other| {
            self.stretches[other as usize].iter().any(|it| it.0 != wave && overlap(&it.1, bytes))
        })
    }
}
