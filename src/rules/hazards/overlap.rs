//! Drops the faults that another's repair mends too, so that one missing nop is one finding.

use std::cmp::Reverse;

use crate::lift::Function;
use crate::rules::{Fault, Remedy};

/// No distance is longer, so no repair further back needs a look.
const MOST_EARLIER_FAULTS: usize = 32;

pub(super) fn remove_overlap(function: &Function, mut faults: Vec<Fault>) -> Vec<Fault> {
    faults.sort_by_key(|fault| {
        (fault.step, Reverse(fault.severity), Reverse(padding(fault)), Reverse(fault.producer))
    });
    let mut kept: Vec<Fault> = Vec::new();
    for mut fault in faults {
        let earlier = kept.iter().rev().take(MOST_EARLIER_FAULTS);
        let helps = |earlier: &&Fault| {
            earlier.severity >= fault.severity && is_on_every_path(function, earlier.step, &fault)
        };
        let left = earlier
            .filter(helps)
            .try_fold(fault.remedy.clone(), |left, earlier| left_after(left, &earlier.remedy));
        let is_repeat = kept.last().is_some_and(|last| {
            (last.step, last.rule) == (fault.step, fault.rule) && last.remedy == Remedy::None
        });
        if let Some(left) = left.filter(|_| !is_repeat) {
            fault.remedy = left;
            kept.push(fault);
        }
    }
    kept
}

fn padding(fault: &Fault) -> (u8, u8) {
    match fault.remedy {
        Remedy::VectorNops(count) => (count, count),
        Remedy::Nops(count) => (0, count),
        _ => (0, 0),
    }
}

/// Whether what goes before `step` lies between the fault's producer and its consumer.
fn is_on_every_path(function: &Function, step: usize, fault: &Fault) -> bool {
    if step == fault.step {
        return true;
    }
    let Some(producer) = fault.producer else { return false };
    let block = function.block_of(step);
    let is_in_block = producer.callee.is_none() && function.block_of(producer.step) == block;
    if is_in_block && producer.step < fault.step {
        producer.step < step
    } else {
        function.block_of(fault.step) == block
    }
}

/// What is left of `remedy` once `done` is there.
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
