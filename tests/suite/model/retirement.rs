//! Shows that removing or moving waits left nothing in flight where it could be noticed.

use rustc_hash::FxHashSet;
use wavemend_decoder::{Class, Counter, Operation};

use super::code::{Function, Step};
use super::queues::{self, Kind, Line, Queue, crosses_calls};

fn is_padding(step: &Step) -> bool {
    step.is(Class::WAIT | Class::NOP)
        || step.does(Operation::Clause)
        || step.does(Operation::DelayAlu)
}

/// Whether another wave, the host or a clock could tell at `step` if this counter has run down.
fn observes(step: &Step, counter: Counter) -> bool {
    let is_tail_call = step.does(Operation::SetPc) && !step.is_return && step.successors.is_empty();
    let observers =
        Class::VMEM | Class::SMEM | Class::DS | Class::EXPORT | Class::LDS_DIRECT | Class::BARRIER;
    let system = Class::MESSAGE
        | Class::TIMER
        | Class::SETREG
        | Class::GETREG
        | Class::SYSTEM
        | Class::TRACE;
    match step.is_call() || is_tail_call {
        true => crosses_calls(counter),
        false => step.is(observers | system) || step.is_return || step.does(Operation::End),
    }
}

/// Runs through the waits and nops from `at`, up to the next real instruction.
fn skip_padding(function: &Function, mut at: usize, queue: &mut Queue) -> Option<usize> {
    loop {
        let step = &function.steps[at];
        queue.wait(step);
        if !is_padding(step) {
            return Some(at);
        }
        at = *step.successors.first()?;
    }
}

/// The states that walks have left a branch in. What follows does not depend on where they began.
type Seen = FxHashSet<((usize, usize), Queue, Queue)>;

/// Walks both versions along the same paths, from these pairs of steps, with one operation in flight.
fn compare(
    old: &Function,
    new: &Function,
    starts: Vec<(usize, usize)>,
    line: Line,
    seen: &mut Seen,
) -> Result<(), String> {
    let queue = Queue::new(line, old.processor);
    let mut open: Vec<_> =
        starts.into_iter().map(|at| (at, queue.clone(), queue.clone())).collect();
    while let Some((at, mut before, mut after)) = open.pop() {
        let places = skip_padding(old, at.0, &mut before).zip(skip_padding(new, at.1, &mut after));
        let Some((was, is)) = places.map(|at| (&old.steps[at.0], &new.steps[at.1])) else {
            continue;
        };
        if after.is_pending() && !before.is_pending() && observes(was, line.0) {
            return Err(format!(
                "{line:?} is still in flight at {:x}: {}",
                is.address, is.instruction
            ));
        }
        before.issue(was);
        after.issue(is);
        for next in successors(was, is).into_iter().filter(|_| after.is_pending()) {
            if !was.is(Class::BRANCH) || seen.insert((next, before.clone(), after.clone())) {
                open.push((next, before.clone(), after.clone()));
            }
        }
    }
    Ok(())
}

fn successors(was: &Step, is: &Step) -> Vec<(usize, usize)> {
    was.successors.iter().copied().zip(is.successors.iter().copied()).collect()
}

/// Checks that at each observer, on every path, `new` has retired all that `old` had.
pub(crate) fn retires_as_much(old: &Function, new: &Function) -> Result<(), String> {
    fn real(function: &Function) -> Vec<&Step> {
        function.steps.iter().filter(|step| !is_padding(step)).collect()
    }
    let (old_steps, new_steps) = (real(old), real(new));
    let mnemonics =
        |steps: &[&Step]| steps.iter().map(|it| it.instruction.mnemonic()).collect::<Vec<_>>();
    if mnemonics(&old_steps) != mnemonics(&new_steps) {
        return Err("more than waits and nops differ".into());
    }
    let mut seen = Seen::default();
    let unknown = || queues::memory_counters(old.processor).map(|it| (it, Kind::Unordered));
    for line in unknown().filter(|it| !old.is_kernel && it.0 != Counter::X) {
        compare(old, new, vec![(0, 0)], line, &mut seen)?;
    }
    let reached: FxHashSet<u64> = old.reachable().iter().map(|(_, step)| step.address).collect();
    for (was, is) in
        old_steps.into_iter().zip(new_steps).filter(|it| reached.contains(&it.0.address))
    {
        let left_by_callee = unknown().filter(|it| was.is_call() && crosses_calls(it.0));
        // An old invalidate may or may not be counted.
        let invalidate = was.is(Class::INVALIDATE).then_some((Counter::Vm, Kind::Unordered));
        let lines = queues::completion(was).into_iter().chain(queues::source_lock(was));
        for line in lines.chain(left_by_callee).chain(invalidate) {
            compare(old, new, successors(was, is), line, &mut seen)
                .map_err(|it| format!("from {:x}, {it}", is.address))?;
        }
    }
    Ok(())
}
