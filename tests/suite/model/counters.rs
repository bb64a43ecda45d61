//! The rules on wait counters: each operation is followed along every path until it is retired.

use std::collections::BTreeSet;

use wavemend_decoder::{Class, Counter, Family, Half, Operation, Registers, Role};

use super::code::{Function, Step, VECTORS};
use super::queues::{self, Kind, Line, Queue, crosses_calls};
use super::{Breaches, Grade};

pub(super) fn check(function: &Function, breaches: &mut Breaches) {
    entry(function, breaches);
    for (_, step) in function.reachable() {
        completion(function, step, breaches);
        source_lock(function, step, breaches);
        translation(function, step, breaches);
        dependency(function, step, breaches);
    }
}

/// Visits the steps after `producer` for as long as it is in one of these queues. `visit` may end a path.
fn follow<S: Clone + Eq + std::hash::Hash>(
    function: &Function,
    producer: &Step,
    lines: impl IntoIterator<Item = Line>,
    state: S,
    mut visit: impl FnMut(&Step, &[Queue], S) -> Option<S>,
) {
    let queues: Vec<_> =
        lines.into_iter().map(|line| Queue::new(line, function.processor)).collect();
    function.walk(&producer.successors, (queues, state), |_, step, (mut queues, state)| {
        queues.iter_mut().for_each(|queue| queue.wait(step));
        queues.iter().any(Queue::is_pending).then_some(())?;
        let state = visit(step, &queues, state)?;
        queues.iter_mut().for_each(|queue| queue.issue(step));
        Some((queues, state))
    });
}

fn entry(function: &Function, breaches: &mut Breaches) {
    let counters = queues::memory_counters(function.processor).filter(|_| !function.is_kernel);
    for counter in counters.filter(|&it| !crosses_calls(it) && it != Counter::X) {
        function.walk(&[0], (), |_, step, ()| {
            let is_work = !step.accesses.is_empty()
                || !queues::completion(step).is_empty()
                || step.is(Class::BARRIER | Class::INVALIDATE);
            if is_work && !step.is(Class::WAIT) {
                // A function that only jumps away leaves the wait to its target or to nobody.
                let grade = if step.is(Class::BRANCH) { Grade::Moot } else { Grade::Certain };
                breaches.add("callee-entry-wait", step, grade);
                return None;
            }
            (!step.drains(counter)).then_some(())
        });
    }
}

/// How sure it is that `consumer` must not write a register while `load` is filling it.
fn overwrite(load: &Step, consumer: &Step, queues: &[Queue]) -> Option<Grade> {
    let sort = |step: &Step| step.class & (Class::SAMPLER | Class::BVH);
    let is_half =
        |step: &Step| step.accesses.iter().any(|it| it.is_write && it.half != Half::Whole);
    let is_vector = |step: &Step| step.is(Class::VMEM) && !step.is(Class::FLAT);
    let may_turn_plain = ["gfx1150", "gfx1151", "gfx1152"]
        .contains(&load.instruction.isa().processor().name())
        && consumer.is(Class::SAMPLER);
    let is_ordered =
        load.family < Family::Gfx120 && sort(load) == sort(consumer) && !may_turn_plain;
    let is_in_lds = queues.iter().any(|it| it.counter() == Counter::Lgkm && it.is_pending());
    match () {
        _ if is_ordered && is_vector(load) && is_vector(consumer) => None,
        _ if is_ordered && load.is(Class::FLAT) && is_vector(consumer) && !is_in_lds => {
            (load.family < Family::Gfx9).then_some(Grade::Moot)
        }
        _ if is_ordered && load.is(Class::FLAT) && consumer.is(Class::VMEM) => Some(Grade::Moot),
        _ if is_ordered
            && is_vector(load)
            && consumer.is(Class::FLAT)
            && load.family < Family::Gfx9 =>
        {
            Some(Grade::Strict)
        }
        _ if load.is(Class::DS)
            && consumer.is(Class::DS)
            && load.is(Class::GDS) == consumer.is(Class::GDS) =>
        {
            Some(if load.is(Class::GDS) { Grade::Moot } else { Grade::Strict })
        }
        _ if load.is(Class::VMEM)
            && consumer.is(Class::VMEM)
            && is_half(load)
            && is_half(consumer) =>
        {
            Some(Grade::Moot)
        }
        _ => Some(Grade::Certain),
    }
}

fn completion(function: &Function, producer: &Step, breaches: &mut Breaches) {
    let family = producer.family;
    follow(function, producer, queues::completion(producer), (), |step, queues, ()| {
        // Which half of a flat access is real cannot be seen.
        let grade =
            if queues.iter().all(Queue::is_pending) { Grade::Certain } else { Grade::Strict };
        let is_on = |wanted: fn(Counter) -> bool| {
            queues.iter().any(|it| it.is_pending() && wanted(it.counter()))
        };
        let mut report = |rule, most: Grade| breaches.add(rule, step, grade.min(most));
        if producer.writes_any(step.sources(), Registers::ALL) {
            report("load-raw", Grade::Certain);
        } else if producer.writes_any(step.results(), Registers::ALL) {
            overwrite(producer, step, queues).into_iter().for_each(|it| report("load-waw", it));
        }
        if step.is_return && is_on(|it| !crosses_calls(it)) && !producer.is(Class::INVALIDATE) {
            report("return-wait", Grade::Certain);
        }
        if step.does(Operation::Barrier) && family <= Family::Gfx908 {
            report("barrier-drain", Grade::Certain);
        }
        let is_first_level = step.is(Class::INVALIDATE) && !step.does(Operation::InvalidateL2);
        let is_gs_done = step.is(Class::MESSAGE)
            && family < Family::Gfx110
            && step.instruction.immediate().is_some_and(|it| it & 15 == 3);
        if (is_first_level && step.is(Class::BUFFER) || is_gs_done) && is_on(|it| it == Counter::Vm)
        {
            report(
                "invalidate-after-loads",
                if producer.is(Class::FLAT) { Grade::Moot } else { Grade::Certain },
            );
        }
        Some(())
    });
}

fn source_lock(function: &Function, producer: &Step, breaches: &mut Breaches) {
    let is_store = producer.is(Class::VMEM);
    let Some(line) = queues::source_lock(producer) else { return };
    follow(function, producer, [line, queues::completion(producer)[0]], (), |step, queues, ()| {
        queues[0].is_pending().then_some(())?;
        // What is finished has read its sources, but LLVM waits all the same.
        let grade = if queues[1].is_pending() { Grade::Certain } else { Grade::Moot };
        if is_store && step.writes_any(producer.inputs(&[Role::Data]), VECTORS) {
            breaches.add("store-data-lock", step, grade);
        }
        if !is_store
            && (step.writes_any(producer.sources(), VECTORS) || step.writes(Registers::EXEC))
        {
            breaches.add("export-source-lock", step, grade);
        }
        if step.is_return {
            breaches.add("return-wait", step, grade);
        }
        if step.does(Operation::Barrier) && step.family <= Family::Gfx908 {
            breaches.add("barrier-drain", step, grade);
        }
        Some(())
    });
}

/// Followed only as far as all versions of LLVM agree: up to a branch, a message or the like.
fn translation(function: &Function, producer: &Step, breaches: &mut Breaches) {
    const DRAINS: Class = Class::BRANCH
        .union(Class::GETREG)
        .union(Class::SETREG)
        .union(Class::MESSAGE)
        .union(Class::BARRIER);
    let Some(line) =
        queues::translation(producer).filter(|_| !producer.is(Class::ASYNC | Class::TENSOR))
    else {
        return;
    };
    let lines = [line].into_iter().chain(queues::completion(producer).into_iter().take(1));
    // The sources of this access and of later ones.
    let held: BTreeSet<usize> = producer.sources().flat_map(Registers::indices).collect();
    follow(
        function,
        producer,
        lines,
        (held, Grade::Certain),
        |step, queues, (mut held, mut grade)| {
            let next = queues::translation(step);
            let is_finished = !queues[1..].iter().all(Queue::is_pending);
            if !queues[0].is_pending() || step.is(DRAINS) || next.is_some_and(|it| it != line) {
                return None;
            }
            // A finished access is translated, and so are those before it, but LLVM does not always use that.
            if is_finished
                || step.limit(Counter::Vm).is_some()
                    && producer.is(Class::VMEM)
                    && !producer.is(Class::LOAD)
            {
                grade = Grade::Moot;
            }
            if next.is_some_and(|(_, kind)| kind == Kind::Vector) {
                let overwrites =
                    step.results().flat_map(Registers::indices).any(|it| held.contains(&it));
                held.extend(step.sources().flat_map(Registers::indices));
                return (!overwrites).then_some((held, grade));
            }
            if step.writes_any(producer.sources(), Registers::ALL) {
                breaches.add("xcnt-source-war", step, grade);
            }
            Some((held, grade))
        },
    );
}

fn dependency(function: &Function, producer: &Step, breaches: &mut Breaches) {
    let Some(line) = queues::dependency(producer) else { return };
    let lines = [line].into_iter().chain(queues::completion(producer));
    follow(function, producer, lines, (), |step, queues, ()| {
        queues[0].is_pending().then_some(())?;
        let overwrites = step.writes_any(producer.sources(), VECTORS);
        if line.0 == Counter::VmVsrc && overwrites {
            let is_finished = !queues.iter().all(Queue::is_pending);
            breaches.add(
                "expert-source-war",
                step,
                if is_finished { Grade::Moot } else { Grade::Certain },
            );
        } else if line.0 == Counter::VaVdst && !step.is(Class::VALU) {
            if producer.writes_any(step.sources().chain(step.results()), VECTORS) {
                breaches.add("expert-valu-result", step, Grade::Certain);
            } else if overwrites {
                breaches.add("expert-valu-result", step, Grade::Strict);
            }
        }
        Some(())
    });
}
