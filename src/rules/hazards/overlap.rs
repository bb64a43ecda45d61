//! Drops each violation that the repair of another also cures, so that one missing nop gives one
//! finding.

use std::cmp::Reverse;

use crate::ir::{Function, InstId};
use crate::rules::{Remedy, Violation};

/// No hazard needs a longer distance, so repairs further back cannot matter.
const MAX_EARLIER_VIOLATIONS: usize = 32;

pub(super) fn remove_overlap(
    function: &Function,
    mut violations: Vec<Violation>,
) -> Vec<Violation> {
    violations.sort_by_key(|violation| {
        (
            violation.inst,
            Reverse(violation.severity),
            Reverse(padding(violation)),
            Reverse(violation.producer),
        )
    });
    let mut kept: Vec<Violation> = Vec::new();
    for mut violation in violations {
        let earlier = kept.iter().rev().take(MAX_EARLIER_VIOLATIONS);
        let helps = |earlier: &&Violation| {
            earlier.severity >= violation.severity
                && is_on_every_path(function, earlier.inst, &violation)
        };
        let left = earlier
            .filter(helps)
            .try_fold(violation.remedy.clone(), |left, earlier| left_after(left, &earlier.remedy));
        let is_repeat = kept.last().is_some_and(|last| {
            (last.inst, last.rule) == (violation.inst, violation.rule)
                && last.remedy == Remedy::Manual
        });
        if let Some(left) = left.filter(|_| !is_repeat) {
            violation.remedy = left;
            kept.push(violation);
        }
    }
    kept
}

fn padding(violation: &Violation) -> (u8, u8) {
    match violation.remedy {
        Remedy::VectorNops(count) => (count, count),
        Remedy::Nops(count) => (0, count),
        _ => (0, 0),
    }
}

/// Whether code inserted before `inst` lies between the violation's producer and its consumer.
fn is_on_every_path(function: &Function, inst: InstId, violation: &Violation) -> bool {
    if inst == violation.inst {
        return true;
    }
    let Some(producer) = violation.producer else { return false };
    let block = function.cfg.block_of(inst);
    let is_in_block = producer.callee.is_none() && function.cfg.block_of(producer.inst) == block;
    if is_in_block && producer.inst < violation.inst {
        producer.inst < inst
    } else {
        function.cfg.block_of(violation.inst) == block
    }
}

/// What is still needed of `remedy` once `done` has been applied.
fn left_after(remedy: Remedy, done: &Remedy) -> Option<Remedy> {
    let less = |count: u8, given: u8| count.checked_sub(given).filter(|&left| left > 0);
    match (&remedy, done) {
        (&Remedy::Nops(count), &Remedy::Nops(given) | &Remedy::VectorNops(given)) => {
            less(count, given).map(Remedy::Nops)
        }
        (&Remedy::VectorNops(count), &Remedy::VectorNops(given)) => {
            less(count, given).map(Remedy::VectorNops)
        }
        (Remedy::Wait(wait), Remedy::Wait(given)) if given.and(*wait) == *given => None,
        (Remedy::Insert(..), _) if remedy == *done => None,
        _ => Some(remedy),
    }
}
