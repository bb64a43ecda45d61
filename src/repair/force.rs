//! Blunt changes that show whether a wrong answer comes from a missing wait or a hazard.

use rustc_hash::FxHashMap;
use wavemend_decoder::{Class, Counter, Counters, Family, Wait};

use crate::edits::Edits;
use crate::lift::{self, Function};

/// The instructions that forcing added.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Forced {
    /// Wait instructions.
    pub waits: u64,
    /// `s_nop` instructions.
    pub nops: u64,
}

impl std::ops::AddAssign for Forced {
    fn add_assign(&mut self, more: Self) {
        self.waits += more.waits;
        self.nops += more.nops;
    }
}

/// Waits for each memory operation directly after it.
pub(crate) fn force_waits(function: &Function) -> Edits {
    let (isa, steps) = (function.isa, &function.steps);
    // Up to gfx11 one instruction holds these three.
    let shared = match isa.processor().family() < Family::Gfx120 {
        true => Counters::of(&[Counter::Vm, Counter::Exp, Counter::Lgkm]),
        false => Counters::EMPTY,
    };
    let mut edits = Edits::default();
    let mut encoded: FxHashMap<Counters, Vec<_>> = FxHashMap::default();
    for block in function.live_blocks() {
        for index in function.blocks[block].steps.clone() {
            let step = &steps[index];
            let following = || steps[index + 1..].iter().take_while(|next| next.is_idle());
            let is_open = |&counter: &Counter| !following().any(|next| next.drains(counter));
            if step.counters.iter().any(|counter| is_open(&counter))
                && steps.get(index + 1).is_some_and(|next| next.address == step.end())
            {
                let open: Counters =
                    step.counters.iter().chain(shared.iter()).filter(is_open).collect();
                let encode = || isa.waits(Wait::draining(open.iter())).collect();
                let code = encoded.entry(open).or_insert_with(encode);
                edits.insert_before(step.end(), code.iter().copied());
            }
        }
    }
    edits
}

/// Puts at least `states` wait states of nops before each instruction.
pub(crate) fn force_nops(function: &Function, states: u8) -> Edits {
    let states = usize::from(states);
    let paddings: Vec<_> = (0..=states).map(|missing| lift::nops(function.isa, missing)).collect();
    let mut edits = Edits::default();
    for block in function.live_blocks() {
        let mut found = 0;
        for index in function.blocks[block].steps.clone() {
            let step = &function.steps[index];
            if step.is(Class::NOP) {
                found += usize::from(step.wait_states);
                continue;
            }
            // These two rules name the very next instruction.
            let must_follow =
                index > 0 && function.steps[index - 1].is(Class::PERM_PK16 | Class::EXPORT);
            if !must_follow && !function.is_in_preload_header(step) {
                let padding = &paddings[states.saturating_sub(found)];
                edits.insert_before(step.address, padding.iter().copied());
            }
            found = 0;
        }
    }
    edits
}
