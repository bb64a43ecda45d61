//! Where the audit differs from LLVM 22 on purpose.

use wavemend::Finding;
use wavemend_decoder::{Class, Counter, Family};

use crate::model::{self, Function, Step};
use crate::support::mutants::Mutation;

/// Why LLVM leaves a fault in its output. The model must see the fault too.
pub(super) fn missed_by_llvm(function: &Function, error: &Finding) -> Option<&'static str> {
    let is_confirmed = model::breaches(function).iter().any(|it| it.address == error.address);
    let count = |class| function.steps.iter().filter(|it| it.is(class)).count();
    let is_hazard = error.distance.as_ref().is_some_and(|it| it.unit.contains("state"));
    let consumer = function.steps.iter().find(|it| it.address == error.address);
    Some(match error.rule.id() {
        _ if function.processor.name() == "gfx9-4-generic" => {
            "LLVM gives gfx9-4-generic the MFMA distances of gfx942"
        }
        _ if !is_confirmed => return None,
        "wide-store-soffset" => "LLVM pads after a store with an SGPR offset from release 23",
        id if id.starts_with("wmma-coexec") && function.processor.name() == "gfx1251" => {
            "LLVM has gfx1251's own distances from release 23"
        }
        "wmma-coexec-valu" if consumer.is_some_and(|it| it.is(Class::TRANS)) => {
            "LLVM pads before a transcendental from release 23"
        }
        _ if is_hazard && count(Class::BRANCH) > 0 => {
            "at a join LLVM may follow only one path back"
        }
        id if id.starts_with("mfma") && count(Class::MFMA) > 1 => {
            "LLVM looks only at the nearest MFMA that touches a register"
        }
        "writeback-wait" => "the wait after a write-back comes from an earlier pass of LLVM's",
        "expert-source-war" => "LLVM lets a wait on one memory counter stand for vm_vsrc of all",
        _ => return None,
    })
}

/// The counter whose limit a mutation raises.
fn weakened(step: &Step, mutation: &Mutation) -> Option<Counter> {
    let new = mutation.replacement?.wait();
    let mut limits = step.instruction.wait()?.limits();
    limits
        .find(|&(counter, limit)| new.and_then(|it| it.limit(counter)) != Some(limit))
        .map(|it| it.0)
}

/// Why no rule needs all of a wait or nop that LLVM made.
pub(crate) fn needless(function: &Function, mutation: &Mutation) -> Option<&'static str> {
    let (before, [step, after @ ..]) = function.steps.split_at(mutation.at) else { return None };
    let family = step.family;
    let Some(counter) = weakened(step, mutation) else {
        let (last, next) = (before.last()?, after.first()?);
        let is_packed = last.is(Class::DOT) || last.instruction.mnemonic().starts_with("v_pk_");
        let mut clause = before.iter().rev().take_while(|it| it.is(Class::VMEM)).chain([next]);
        return match () {
            _ if is_packed && matches!(family, Family::Gfx942 | Family::Gfx950) => {
                Some("LLVM takes op_sel_hi of a packed instruction for a partial write")
            }
            _ if last.is(Class::DEPCTR) && next.is(Class::SMEM) && family == Family::Gfx101 => {
                Some("LLVM splits a clause that its own wait has split")
            }
            _ if next.is(Class::VMEM) && clause.any(|it| it.is(Class::D16)) => {
                Some("LLVM takes the kept half of a d16 load for a source of its clause")
            }
            _ => None,
        };
    };
    let since_drain = before.rsplit(|it| it.drains(counter)).next()?;
    let has = |class| since_drain.iter().any(|it| it.is(class));
    let has_waited = function.steps[..=mutation.at + 1].iter().any(|it| {
        [Counter::Vm, Counter::Lgkm, Counter::Store, Counter::Sample]
            .iter()
            .any(|&other| it.limit(other).is_some())
    });
    Some(match counter {
        _ if model::kinds_on(counter, since_drain) > 1 => {
            "LLVM waits for 0 when two kinds of operation share a counter"
        }
        Counter::Vm | Counter::Lgkm
            if family < Family::Gfx9
                && before.iter().chain(after.first()).any(|it| it.is(Class::FLAT)) =>
        {
            "on gfx7 and gfx8 a flat access is taken for a global one"
        }
        Counter::Vm | Counter::Lgkm
            if since_drain.iter().any(|it| model::stores_only_the_other_half(it, &after[0])) =>
        {
            "without true16, LLVM takes a narrow store to read the whole register"
        }
        Counter::X if after[0].is(Class::SMEM) => {
            "a scalar access drains the vector ones before it writes"
        }
        Counter::Exp | Counter::VmVsrc | Counter::X if has_waited => {
            "an operation that is finished has read its sources"
        }
        Counter::SaSdst | Counter::VaSdst | Counter::VaVcc
            if function.is_wave64 && family >= Family::Gfx110 =>
        {
            "LLVM waits after a lane mask is rewritten, whether or not it is read again"
        }
        Counter::SaSdst
            if family == Family::Gfx101 && has(Class::READLANE | Class::READFIRSTLANE) =>
        {
            "ACO lets a lane read end exec-war, like any VALU that writes an SGPR"
        }
        _ => return None,
    })
}
