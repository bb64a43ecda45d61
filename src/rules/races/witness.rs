//! The run in which a race showed, in terms that a person can follow.

use std::ops::Range;

use serde::Serialize;

use super::race::Race;
use super::reference;
use crate::analysis::workgroup::{Launch, LdsAccess, Moment, Taint};
use crate::ir::{Function, Program};

/// A launch in which a finding about LDS occurs.
#[derive(Clone, PartialEq, Eq, Debug, Serialize)]
#[non_exhaustive]
pub struct Witness {
    /// The kernel that was run. The accesses may lie in its callees.
    pub kernel: String,
    /// The wave of the producer and that of the consumer, which may be the same. One wave, if the
    /// finding has no producer.
    pub waves: Vec<u32>,
    /// The first run of LDS bytes that is at fault.
    pub bytes: Range<u32>,
    /// The sampled arguments that decided the way there, or an address.
    pub arguments: Vec<SampledArgument>,
    /// The workgroup's X, Y and Z.
    pub shape: [u32; 3],
    /// Whether nothing states the shape. The finding then occurs under every plausible one.
    pub is_shape_guessed: bool,
    /// The workgroup's ID in X. It is 0 in Y and Z.
    pub workgroup_id: u32,
    /// Whether a loop on the way was cut short, or a branch on data was decided by a guess.
    pub is_forced: bool,
    /// What the waves do, in an order that goes wrong.
    pub timeline: Vec<Event>,
    /// The address of the last barrier before the consumer.
    #[serde(skip)]
    pub(crate) last_barrier: Option<u64>,
}

impl Witness {
    /// For a copy of its kernel that has this name, and lies `distance` bytes further on.
    pub(crate) fn in_copy(&self, kernel: &str, distance: u64) -> Self {
        let mut copy = Self { kernel: kernel.to_owned(), ..self.clone() };
        let addresses = copy.timeline.iter_mut().map(|event| &mut event.address);
        addresses.chain(&mut copy.last_barrier).for_each(|it| *it = it.wrapping_add(distance));
        copy
    }
}

/// One word of a kernel's arguments.
#[derive(Clone, PartialEq, Eq, Debug, Serialize)]
#[non_exhaustive]
pub struct SampledArgument {
    /// In bytes from the start of the kernarg segment.
    pub offset: u32,
    /// The name of the argument that holds it, if the metadata has one.
    pub name: Option<String>,
    /// What it was given.
    pub value: u32,
    /// Whether it is a pointer. Scalar loads then find `value` in its buffer, then twice that, and so on.
    pub is_pointer: bool,
}

/// An instruction that a wave runs.
#[derive(Clone, PartialEq, Eq, Debug, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// The wave.
    pub wave: u32,
    /// The instruction's address.
    pub address: u64,
    /// Its text.
    pub instruction: String,
    /// Whether it is a barrier. Otherwise it is an access.
    pub is_barrier: bool,
    /// What matters about it, such as `writes` or `the read is still in flight`.
    pub remark: &'static str,
}

pub(super) struct Context<'a> {
    pub program: &'a Program<'a>,
    pub kernel: &'a Function,
    pub is_shape_known: bool,
}

/// What an access does, and what it is called while it is in flight.
fn words_for(access: &LdsAccess) -> (&'static str, &'static str) {
    match (access.is_copy, access.is_write) {
        (true, true) => ("copies to LDS", "the copy is still in flight"),
        (true, false) => ("copies from LDS", "the copy is still in flight"),
        (false, true) => ("writes", "the write is still in flight"),
        (false, false) => ("reads", "the read is still in flight"),
    }
}

impl Context<'_> {
    pub(super) fn of_race(&self, race: &Race) -> Witness {
        let Race { first, second, .. } = race;
        let mut witness = self.of_accesses(&[first, second], race.bytes.clone(), &race.launch);
        let passed = race.last_barrier.map(|it| self.event(second.wave, &it, None));
        witness.last_barrier = passed.as_ref().map(|it| it.address);
        match race.barrier {
            Some(barrier) => {
                let signal =
                    Event { remark: words_for(first).1, ..self.event(first.wave, &barrier, None) };
                witness.timeline.splice(1..1, [signal].into_iter().chain(passed));
            }
            None if race.wait.is_none() => _ = witness.timeline.splice(0..0, passed),
            None => {}
        }
        witness
    }

    pub(super) fn of_access(
        &self,
        access: &LdsAccess,
        bytes: Range<u32>,
        launch: &Launch,
    ) -> Witness {
        self.of_accesses(&[access], bytes, launch)
    }

    fn of_accesses(&self, accesses: &[&LdsAccess], bytes: Range<u32>, launch: &Launch) -> Witness {
        let taint = accesses.iter().fold(Taint::EXACT, |all, it| all | it.taint | it.path_taint);
        Witness {
            kernel: self.kernel.name().to_owned(),
            waves: accesses.iter().map(|it| it.wave).collect(),
            bytes,
            arguments: self.arguments(launch, taint),
            shape: launch.shape,
            is_shape_guessed: !self.is_shape_known,
            workgroup_id: launch.workgroup_id,
            is_forced: accesses.iter().any(|it| it.is_forced),
            timeline: accesses.iter().map(|it| self.event(it.wave, &it.moment, Some(it))).collect(),
            last_barrier: None,
        }
    }

    fn event(&self, wave: u32, moment: &Moment, access: Option<&LdsAccess>) -> Event {
        let inst = &reference(moment.place).function(self.program, self.kernel)[moment.place.inst];
        let remark = access.map_or("", |it| words_for(it).0);
        Event {
            wave,
            address: inst.address,
            instruction: inst.text(),
            is_barrier: access.is_none(),
            remark,
        }
    }

    fn arguments(&self, launch: &Launch, taint: Taint) -> Vec<SampledArgument> {
        let described = self.program.object().kernel_arguments(self.kernel.name());
        let describe = |(offset, value, is_pointer): (u32, u32, bool)| {
            let mut described = described.into_iter().flatten();
            let holder = described.find(|it| (it.offset..it.offset + it.size).contains(&offset));
            SampledArgument {
                offset,
                name: holder.and_then(|it| it.name.clone()),
                value,
                is_pointer,
            }
        };
        launch.arguments_in(taint).map(describe).collect()
    }
}
