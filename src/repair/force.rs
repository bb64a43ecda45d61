//! Blunt changes that show whether a wrong answer comes from a missing wait or a hazard.

use rustc_hash::FxHashMap;
use wavemend_decoder::{Class, Counter, Family, Wait};

use super::Draft;
use crate::lift::{self, Step};

/// Waits for each memory operation directly after it.
pub(crate) fn force_waits(draft: &mut Draft<'_>) {
    let function = &draft.function;
    let isa = function.isa;
    // Up to gfx11 one instruction holds these three.
    let shared = [Counter::Vm, Counter::Exp, Counter::Lgkm]
        .into_iter()
        .filter(|_| isa.processor().family() < Family::Gfx120);
    let missing = |(index, step): (usize, &Step)| {
        let following = || function.steps[index + 1..].iter().take_while(|next| next.is_idle());
        let is_open = |&counter: &Counter| !following().any(|next| next.drains(counter));
        let counters = step.counters.iter().chain(shared.clone()).filter(is_open);
        let needs_wait = step.counters.iter().any(|counter| is_open(&counter));
        needs_wait.then(|| (index, Wait::draining(counters)))
    };
    let waits: Vec<(usize, Wait)> =
        function.live_steps().filter(|it| !it.1.counters.is_empty()).filter_map(missing).collect();
    let mut encoded: FxHashMap<Wait, Vec<_>> = FxHashMap::default();
    for (index, wait) in waits {
        let code = encoded.entry(wait).or_insert_with(|| isa.waits(wait).collect());
        draft.insert_after(index, code.iter().copied());
    }
    draft.end_round();
}

/// Puts at least `states` wait states of nops before each instruction.
pub(crate) fn force_nops(draft: &mut Draft<'_>, states: u8) {
    let function = &draft.function;
    let mut padding = Vec::new();
    for &block in &function.order {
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
                padding.push((index, usize::from(states).saturating_sub(found)));
            }
            found = 0;
        }
    }
    let isa = function.isa;
    for (index, states) in padding {
        draft.insert_before(index, lift::nops(isa, states));
    }
    draft.end_round();
}
