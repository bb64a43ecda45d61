//! Finds the accesses of one trace that share a byte with nothing to order them.
//!
//! An access lasts from its issue to the wait that retires it, and so through one or more phases,
//! which barriers part. Each wave counts its own barriers, since groups of waves may run a phase
//! apart.

use std::cell::OnceCell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::hulls::{Hulls, LikeWrites, overlap};
use super::race::Conflict;
use crate::analysis::workgroup::{LdsAccess, Trace};

/// The widest access of a lane.
const MAX_GRANULE: u32 = 16;
/// A read looks back over this many accesses for a write by its own wave.
const MAX_LOOK_BACK: u32 = 512;

fn may_conflict(a: &LdsAccess, b: &LdsAccess) -> bool {
    (a.is_write || b.is_write) && !(a.is_atomic && b.is_atomic) && overlap(&a.hull, &b.hull)
}

/// The first run of bytes that two accesses share.
pub(super) fn shared_bytes(trace: &Trace, a: &LdsAccess, b: &LdsAccess) -> Option<Range<u32>> {
    let near = |access: &LdsAccess, other: &LdsAccess| {
        let runs = trace.addresses(access).map(|start| start..start + access.width);
        let mut runs: Vec<_> = runs.filter(|run| overlap(run, &other.hull)).collect();
        runs.sort_unstable_by_key(|run| run.start);
        runs.into_iter().peekable()
    };
    let mut of_b = near(b, a);
    of_b.peek()?;
    let (mut of_a, mut shared) = (near(a, b), None::<Range<u32>>);
    while let (Some(x), Some(y)) = (of_a.peek(), of_b.peek()) {
        let both = x.start.max(y.start)..x.end.min(y.end);
        _ = if x.end <= y.end { of_a.next() } else { of_b.next() };
        match &mut shared {
            _ if both.is_empty() => {}
            Some(run) if both.start > run.end => break,
            Some(run) => run.end = run.end.max(both.end),
            None => shared = Some(both),
        }
    }
    shared
}

/// DS instructions keep their order within a wave, and copies do not. Each access in flight is
/// shown with its first conflict only.
pub(super) fn within_waves<'t>(trace: &'t Trace, mut found: impl FnMut(Conflict<'t>)) {
    let accesses = trace.accesses();
    let copies: Vec<usize> = (0..accesses.len()).filter(|&it| accesses[it].is_copy).collect();
    if copies.is_empty() {
        return;
    }
    // Apart from their accesses, far more of them fit the cache.
    let hulls: Vec<Range<u32>> = accesses.iter().map(|it| it.hull.clone()).collect();
    let mut later_copies = &copies[..];
    for (position, first) in accesses.iter().enumerate() {
        later_copies = later_copies.strip_prefix(&[position]).unwrap_or(later_copies);
        let is_near = |&other: &usize| overlap(&hulls[other], &first.hull);
        let (mut all, mut only_copies) = (
            (position + 1..first.retired_before).filter(is_near),
            later_copies
                .iter()
                .copied()
                .take_while(|&it| it < first.retired_before)
                .filter(is_near),
        );
        let later =
            std::iter::from_fn(|| if first.is_copy { all.next() } else { only_copies.next() });
        let later = later.map(|it| &accesses[it]);
        let conflicts = later
            .filter(|second| may_conflict(first, second))
            .filter(|second| shared_bytes(trace, first, second).is_some())
            .map(|second| Conflict { first, second, barrier: None });
        let mut has_shown_a_write = false;
        for conflict in conflicts {
            if !conflict.is_of_two_writes() {
                found(conflict);
                break;
            } else if !std::mem::replace(&mut has_shown_a_write, true) {
                found(conflict);
            }
        }
    }
}

/// The last writers of some bytes, from two waves if there are two.
#[derive(Clone, Copy, Default)]
struct Granule {
    /// The pass that wrote it. It is empty for any other.
    pass: u32,
    writers: [u32; 2],
}

/// Looks at one phase after the other. Bytes from `lds_bytes` on do not exist.
pub(super) fn between_waves<'t>(
    trace: &'t Trace,
    lds_bytes: u32,
    like_writes: LikeWrites,
    mut found: impl FnMut(Conflict<'t>),
) {
    let accesses = trace.accesses();
    let barriers = trace.barriers.iter().map(Vec::len).max().unwrap_or(0);
    let usual = 2 * accesses.len() / (barriers + 1);
    let mut phases: Vec<Vec<u32>> = (0..=barriers).map(|_| Vec::with_capacity(usual)).collect();
    for (position, access) in (0..).zip(accesses).filter(|it| !it.1.hull.is_empty()) {
        (access.first_phase..=access.last_phase).for_each(|it| phases[it as usize].push(position));
    }
    // The phase in which an access in flight first met another. One wait cures the later ones too.
    let mut first_met = vec![u32::MAX; accesses.len()];
    let mut report = |a: u32, b: u32| {
        let conflict = Conflict::between_waves(trace, &accesses[a as usize], &accesses[b as usize]);
        if conflict.barrier.is_some() && !conflict.is_of_two_writes() {
            let first = if std::ptr::eq(conflict.first, &accesses[a as usize]) { a } else { b };
            let met = &mut first_met[first as usize];
            *met = conflict.second.first_phase.min(*met);
            if *met < conflict.second.first_phase {
                return;
            }
        }
        found(conflict);
    };
    let mut shadow =
        Shadow { trace, lds_bytes, granules: Vec::new(), pass: 0, stores: OnceCell::new() };
    let (mut hulls, mut suspects) = (Hulls::new(like_writes), Vec::new());
    for active in &phases {
        let all = active.iter().map(|&position| (position, &accesses[position as usize]));
        if !hulls.start_phase(all.clone().map(|it| it.1)) {
            continue;
        }
        suspects.clear();
        suspects.extend(all.clone().filter(|it| hulls.may_meet_another_wave(it.1)).map(|it| it.0));
        let alignment = all.map(|it| it.1.alignment).fold(MAX_GRANULE, u32::min);
        // Atomics conflict with everything but each other, so they get a pass of their own.
        for are_atomic in [false, true] {
            shadow.check(&suspects, alignment.trailing_zeros(), are_atomic, &mut report);
        }
    }
}

struct Shadow<'t> {
    trace: &'t Trace,
    lds_bytes: u32,
    granules: Vec<Granule>,
    pass: u32,
    stores: OnceCell<Stores>,
}

impl Shadow<'_> {
    /// Every address and width is a multiple of `1 << shift`.
    fn check(
        &mut self,
        active: &[u32],
        shift: u32,
        are_atomic: bool,
        report: &mut impl FnMut(u32, u32),
    ) {
        let (trace, limit) = (self.trace, self.lds_bytes);
        let accesses = trace.accesses();
        let all = || active.iter().map(|&position| (position, &accesses[position as usize]));
        let writes = || all().filter(|(_, it)| it.is_write && it.is_atomic == are_atomic);
        let hulls = writes().map(|(_, it)| it.hull.clone());
        let Some(hull) = hulls.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
            return;
        };
        let is_probe = |it: &LdsAccess| {
            (!it.is_write || it.is_atomic && !are_atomic) && overlap(&it.hull, &hull)
        };
        let probes = || all().filter(|(_, it)| is_probe(it));
        let granules_of = |access: &LdsAccess| {
            let count = access.width >> shift;
            let starts = trace.addresses(access).filter(move |&start| start < limit);
            starts.flat_map(move |start| start >> shift..(start >> shift) + count)
        };
        self.pass += 1;
        self.granules
            .resize(self.granules.len().max((hull.end >> shift) as usize), Granule::default());

        let wave_of = |position: u32| accesses[position as usize].wave;
        for (position, write) in writes() {
            let mut last_met = position;
            granules_of(write).for_each(|at| {
                let granule = &mut self.granules[at as usize];
                let [earlier, latest] = granule.writers;
                if std::mem::replace(&mut granule.pass, self.pass) != self.pass {
                    granule.writers = [position; 2];
                    return;
                }
                let is_foreign = |&writer: &u32| wave_of(writer) != write.wave;
                let foreign = [latest, earlier].into_iter().find(is_foreign);
                granule.writers = [foreign.unwrap_or(position), position];
                if let Some(foreign) = foreign.filter(|_| !are_atomic)
                    && std::mem::replace(&mut last_met, foreign) != foreign
                {
                    report(foreign, position);
                }
            });
        }
        for (position, probe) in probes() {
            let mut last_met = position;
            granules_of(probe).for_each(|at| {
                let granule = self.granules.get(at as usize).filter(|it| it.pass == self.pass);
                let writers = granule.into_iter().flat_map(|it| it.writers);
                if let Some(writer) = writers.rev().find(|&it| wave_of(it) != probe.wave)
                    && writer != last_met
                    && !self.stores.get_or_init(|| Stores::new(trace)).is_read_back(
                        trace,
                        position,
                        at << shift,
                        &accesses[writer as usize],
                    )
                {
                    last_met = writer;
                    report(writer, position);
                }
            });
        }
    }
}

/// The positions of a trace's stores, by their wave and their instruction's address.
struct Stores(FxHashMap<(u32, u64), Vec<u32>>);

impl Stores {
    fn new(trace: &Trace) -> Self {
        let mut all = FxHashMap::<_, Vec<u32>>::default();
        for (position, store) in
            (0..).zip(trace.accesses()).filter(|it| it.1.is_write && !it.1.is_atomic)
        {
            all.entry((store.wave, store.address)).or_default().push(position);
        }
        Self(all)
    }

    /// Whether the access at `position` reads a byte that its own wave has stored, by the
    /// instruction of `other` and no earlier. Then the waves all store the same value, and each
    /// reads it back.
    fn is_read_back(&self, trace: &Trace, position: u32, byte: u32, other: &LdsAccess) -> bool {
        let read = &trace.accesses()[position as usize];
        let Some(own) = self.0.get(&(read.wave, other.address)) else { return false };
        let earlier = own[..own.partition_point(|&it| it < position)].iter().rev();
        let recent = earlier.take_while(|&&it| position - it <= MAX_LOOK_BACK);
        let stores = recent.map(|&it| &trace.accesses()[it as usize]);
        let mut stores =
            stores.filter(|it| it.last_phase >= other.first_phase && it.hull.contains(&byte));
        !read.is_atomic
            && stores.any(|it| {
                trace.addresses(it).any(|start| (start..start + it.width).contains(&byte))
            })
    }
}
