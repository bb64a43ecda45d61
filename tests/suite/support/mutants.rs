//! Small faults, put into a code object one to a function.

use std::collections::BTreeSet;

use fastrand::Rng;
use wavemend::{CodeObject, Edits, FixOptions, Map, Rule};
use wavemend_decoder::{Class, Instruction};

use crate::model::{Function, Step};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) enum Change {
    /// A wait is overwritten by `s_nop 0`.
    RemovedWait,
    /// One of a wait's limits is raised by 1.
    WeakenedWait,
    /// An `s_nop` gives one state less, or a `v_nop` is deleted.
    ShortenedNop,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Mutation {
    pub change: Change,
    /// The position of the changed step in its function.
    pub at: usize,
    pub address: u64,
    /// What takes its place, if anything.
    pub replacement: Option<Instruction>,
}

fn mutations_at(at: usize, step: &Step) -> Vec<Mutation> {
    let (instruction, isa) = (step.instruction, step.instruction.isa());
    let mutation =
        |change, replacement| Mutation { change, at, address: step.address, replacement };
    if step.is(Class::NOP | Class::V_NOP) {
        let shorter = instruction.immediate().filter(|&it| it > 0).map(|it| isa.nop(it as u8));
        return vec![mutation(Change::ShortenedNop, shorter)];
    }
    let Some(wait) = instruction.wait().filter(|_| step.is(Class::WAIT | Class::DEPCTR)) else {
        return vec![];
    };
    let weaken = |(counter, limit): (_, u8)| {
        let is_no_wait = Some(limit + 1) == isa.processor().counter_max(counter);
        let rest = wait.without(counter);
        instruction.with_wait(if is_no_wait { rest } else { rest.with(counter, limit + 1) })
    };
    let weaker =
        wait.limits().filter_map(weaken).map(|it| mutation(Change::WeakenedWait, Some(it)));
    weaker.chain([mutation(Change::RemovedWait, Some(isa.nop(1)))]).collect()
}

/// Every mutation of the code that a function can reach, in random order.
pub(crate) fn mutations(function: &Function, random: &mut Rng) -> Vec<Mutation> {
    let steps = function.reachable().into_iter();
    let mut all: Vec<_> = steps.flat_map(|(at, step)| mutations_at(at, step)).collect();
    random.shuffle(&mut all);
    all
}

/// Makes edits and repairs nothing.
#[track_caller]
pub(crate) fn edit(object: &[u8], edits: &Edits) -> (Vec<u8>, Map) {
    let mut options = FixOptions::default();
    options.allowed = Rule::all().to_vec();
    let edited =
        wavemend::apply_and_repair(&CodeObject::parse(object).unwrap(), edits, &options).unwrap();
    (edited.bytes.into_owned(), edited.map)
}

#[track_caller]
pub(crate) fn mutate<'a>(
    object: &[u8],
    mutations: impl IntoIterator<Item = &'a Mutation>,
) -> (Vec<u8>, Map) {
    let (mut edits, mut addresses) = (Edits::default(), BTreeSet::new());
    for mutation in mutations.into_iter().filter(|it| addresses.insert(it.address)) {
        match mutation.replacement {
            Some(replacement) => edits.replace(mutation.address, [replacement]),
            None => edits.delete(mutation.address),
        }
    }
    edit(object, &edits)
}
