//! Drops each violation that the repair of another also cures, so that one missing nop gives one
//! finding.

use std::cmp::Reverse;

use crate::ir::{Function, InstRange};
use crate::rules::{InstRef, Remedy, Violation};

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
    let mut kept: Vec<Violation> = Vec::with_capacity(violations.len());
    for mut violation in violations {
        let between = on_every_path(function, &violation);
        let earlier = kept.iter().rev().take(MAX_EARLIER_VIOLATIONS);
        let helps = |earlier: &&Violation| {
            earlier.severity >= violation.severity
                && between.iter().any(|it| it.contains(earlier.inst))
        };
        let left = (earlier.take_while(|it| between[0].start <= it.inst))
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

/// Code inserted before one of these instructions lies between the violation's producer and its
/// consumer. The lower range comes first.
fn on_every_path(function: &Function, violation: &Violation) -> [InstRange; 2] {
    let (cfg, consumer) = (&function.cfg, violation.inst);
    let from = |first| InstRange::new(first, consumer + 1);
    let Some(producer) = violation.producer else { return [from(consumer); 2] };
    let own = from(cfg[cfg.block_of(consumer)].insts.start);
    match producer {
        InstRef { callee: None, inst } if inst < own.start => {
            [InstRange::new(inst + 1, cfg[cfg.block_of(inst)].insts.end), own]
        }
        InstRef { callee: None, inst } if inst < consumer => [from(inst + 1); 2],
        _ => [own; 2],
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
