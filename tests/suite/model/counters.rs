//! The rules on wait counters: each operation is followed along every path until it is retired.

use std::collections::BTreeSet;

use wavemend_decoder::{Class, Counter, Family, Field, Half, Operand, Operation, Registers, Role};

use super::code::{Function, Step, VECTORS};
use super::queues::{self, Kind, Line, Queue, crosses_calls};
use super::{Breaches, Grade};

pub(super) fn check(function: &Function, breaches: &mut Breaches) {
    entry(function, breaches);
    for (_, step) in function.reachable() {
        completion(function, step, breaches);
        release(function, step, breaches);
        dealloc(function, step, breaches);
        signal(function, step, breaches);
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
        && [load, consumer].iter().any(|it| {
            matches!(
                it.instruction.mnemonic().strip_prefix("image_sample"),
                Some("" | "_l" | "_lz")
            )
        });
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

/// With true16, LLVM tracks each half of a VGPR apart, and a narrow store names one of them.
pub(crate) fn stores_only_the_other_half(load: &Step, store: &Step) -> bool {
    let name = store.instruction.mnemonic();
    let unread = match () {
        _ if load.family < Family::Gfx110 || !name.contains("store") => return false,
        _ if name.contains("_hi") => Half::Low,
        _ if name.ends_with("_b8") || name.ends_with("_b16") => Half::High,
        _ => return false,
    };
    load.accesses.iter().any(|it| it.is_write && it.half == unread)
        && !load.writes_any(store.inputs(&[Role::Address]), VECTORS)
}

/// LLVM's memory model: a write-back is waited for before the atomic operation that releases.
fn release(function: &Function, producer: &Step, breaches: &mut Breaches) {
    let is_beyond_workgroup = |step: &Step| {
        let text = step.instruction.to_string();
        ["sc1", "SCOPE_DEV", "SCOPE_SYS"].iter().any(|scope| text.contains(scope))
    };
    // LLVM releases to the agent without one on gfx12.0.
    if producer.family == Family::Gfx120 && producer.instruction.field(Field::Scope) != Some(3) {
        return;
    }
    let has_scopes = producer.family != Family::Gfx90a;
    if !producer.is(Class::WRITEBACK) || has_scopes && !is_beyond_workgroup(producer) {
        return;
    }
    follow(function, producer, queues::completion(producer), (), |step, _, ()| {
        let publishes = step.is(Class::STORE) && !step.is(Class::DS | Class::SCRATCH);
        let is_atomic = step.is(Class::ATOMIC) || has_scopes && is_beyond_workgroup(step);
        if step.is_return || publishes && is_atomic {
            breaches.add("writeback-wait", step, Grade::Certain);
        } else if publishes {
            breaches.add("writeback-wait", step, Grade::Strict);
        }
        Some(())
    });
}

/// A signal that returns SCC counts on kmcnt, until a wait at the barrier that it names.
fn signal(function: &Function, producer: &Step, breaches: &mut Breaches) {
    if !producer.does(Operation::BarrierSignalIsFirst) {
        return;
    }
    let barrier = |step: &Step| match step.instruction.operand(Role::Src0) {
        Some(Operand::Constant(id)) => Some(id as u16),
        _ => None,
    };
    follow(function, producer, [(Counter::Km, Kind::Unordered)], (), |step, _, ()| {
        if step.is_return {
            breaches.add("return-wait", step, Grade::Certain);
        }
        (!step.does(Operation::BarrierWait) || barrier(step) != barrier(producer)).then_some(())
    });
}

fn dealloc(function: &Function, producer: &Step, breaches: &mut Breaches) {
    if producer.family < Family::Gfx110 || !producer.class.contains(Class::SCRATCH | Class::STORE) {
        return;
    }
    follow(function, producer, queues::completion(producer), (), |step, _, ()| {
        if step.is(Class::MESSAGE) && step.instruction.to_string().contains("DEALLOC_VGPRS") {
            breaches.add("dealloc-scratch-store", step, Grade::Certain);
        }
        Some(())
    });
}

fn completion(function: &Function, producer: &Step, breaches: &mut Breaches) {
    let family = producer.family;
    follow(function, producer, queues::completion(producer), (), |step, queues, ()| {
        // Which half of a flat access is real cannot be seen.
        let is_half_done = !queues.iter().all(Queue::is_pending);
        let is_on = |wanted: fn(Counter) -> bool| {
            queues.iter().any(|it| it.is_pending() && wanted(it.counter()))
        };
        let mut report = |rule, grade: Grade| match is_half_done {
            true => breaches.add("flat-both-counters", step, grade.min(Grade::Strict)),
            false => breaches.add(rule, step, grade),
        };
        // A VALU reads the part of its destination that it keeps. A load does so only when it writes.
        let kept = step.inputs(&[Role::Kept]).filter(|_| step.is(Class::VALU));
        if producer.writes_any(step.sources().chain(kept), Registers::ALL)
            && !stores_only_the_other_half(producer, step)
        {
            report("load-raw", Grade::Certain);
        } else if producer.writes_any(step.results(), Registers::ALL)
            && let Some(grade) = overwrite(producer, step, queues)
        {
            let may_be_global = grade == Grade::Strict && step.is(Class::FLAT);
            report(if may_be_global { "flat-both-counters" } else { "load-waw" }, grade);
        }
        if step.is_return && is_on(|it| !crosses_calls(it)) && !producer.is(Class::INVALIDATE) {
            report("return-wait", Grade::Certain);
        }
        if step.does(Operation::Barrier) && family <= Family::Gfx908 {
            // With no replay, only LLVM waits for a load into registers.
            let is_prefetch = producer.results().next().is_some()
                && !producer.is(Class::STORE | Class::ATOMIC | Class::LDS_DMA);
            let is_disputed = is_prefetch && !function.may_replay;
            report("barrier-drain", if is_disputed { Grade::Strict } else { Grade::Certain });
        }
        let is_first_level = step.is(Class::INVALIDATE) && !step.does(Operation::InvalidateL2);
        let is_gs_done = step.is(Class::MESSAGE)
            && family < Family::Gfx110
            && step.instruction.immediate().is_some_and(|it| it & 15 == 3);
        if (is_first_level && step.is(Class::BUFFER) || is_gs_done) && is_on(|it| it == Counter::Vm)
        {
            // Only LLVM waits for every access before an invalidate.
            let grade = if is_gs_done { Grade::Certain } else { Grade::Strict };
            report(
                "invalidate-after-loads",
                if producer.is(Class::FLAT) { Grade::Moot } else { grade },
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
            let is_drain = step.is(DRAINS) || step.does(Operation::SetVgprMsb);
            if !queues[0].is_pending() || is_drain || next.is_some_and(|it| it != line) {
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
    // The state says whether a VALU of another kind has followed that cannot finish first.
    follow(function, producer, lines, false, |step, queues, is_overtaken| {
        queues[0].is_pending().then_some(())?;
        let overwrites = step.writes_any(producer.sources(), VECTORS);
        let uses_result = producer.writes_any(step.sources().chain(step.results()), VECTORS);
        if line.0 == Counter::VmVsrc && overwrites {
            let is_finished = !queues.iter().all(Queue::is_pending);
            breaches.add(
                "expert-source-war",
                step,
                if is_finished { Grade::Moot } else { Grade::Certain },
            );
        } else if line.0 == Counter::VaVdst && !step.is(Class::VALU) {
            if uses_result {
                let is_moot = is_overtaken || stores_only_the_other_half(producer, step);
                let grade = if is_moot { Grade::Moot } else { Grade::Certain };
                breaches.add("expert-valu-result", step, grade);
            } else if overwrites {
                let grade = if is_overtaken { Grade::Moot } else { Grade::Strict };
                breaches.add("expert-valu-result", step, grade);
            }
        }
        let is_ordered =
            uses_result || overwrites || step.is(Class::WMMA) && step.family == Family::Gfx125;
        let is_other_kind = step.is(Class::VALU) && queues::dependency(step) != Some(line);
        Some(is_overtaken || is_other_kind && is_ordered)
    });
}
