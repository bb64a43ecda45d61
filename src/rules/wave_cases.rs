//! Tells the violations that some wave can meet from those that only an impossible path reaches.
//!
//! Hand-written kernels give each wave its own work with a chain of tests of the wave's number. The
//! path that fails them all is in the graph, but the size of the workgroup rules it out.

use rustc_hash::FxHashSet;

use super::{Severity, Violation};
use crate::analysis::values::wave_number::WaveNumber;
use crate::ir::Function;

const MAX_WAVES: u32 = 32;

/// Runs `check`, and makes a note of each violation that no wave can meet.
pub(super) fn check(
    function: &Function,
    workgroup_size: impl FnOnce() -> Option<u32>,
    check: impl Fn(&Function) -> Vec<Violation>,
) -> Vec<Violation> {
    let violations = check(function);
    let spans_blocks = |violation: &Violation| {
        let producer = violation.producer.filter(|it| it.callee.is_none());
        producer.is_some_and(|it| {
            function.cfg.block_of(it.inst) != function.cfg.block_of(violation.inst)
        })
    };
    if !violations.iter().any(spans_blocks) {
        return violations;
    }
    let Some(number) = WaveNumber::find(function) else { return violations };
    let tests: Vec<_> =
        function.cfg.order.iter().filter_map(|&it| number.test_in(function, it)).collect();
    let size = (!tests.is_empty()).then(workgroup_size).flatten();
    let waves = size.map(|size| size.div_ceil(1 << number.shift));
    let Some(waves @ 1..=MAX_WAVES) = waves else { return violations };

    let check_wave = |wave: u32| {
        let mut for_wave = function.clone();
        for_wave.cfg.decide_branches(tests.iter().map(|test| (test.block, test.is_taken_by(wave))));
        check(&for_wave)
    };
    merge(violations, (0..waves).flat_map(check_wave).collect())
}

/// An impossible error may have hidden a possible one, so the waves' own violations are what counts.
fn merge(on_any_path: Vec<Violation>, mut of_waves: Vec<Violation>) -> Vec<Violation> {
    let identity =
        |violation: &Violation| (violation.inst, violation.rule.id(), violation.severity);
    let mut possible = FxHashSet::default();
    of_waves.retain(|violation| possible.insert(identity(violation)));
    let is_impossible = |violation: &Violation| !possible.contains(&identity(violation));
    if !on_any_path.iter().any(is_impossible) {
        return on_any_path;
    }
    let impossible = on_any_path.into_iter().filter(is_impossible);
    of_waves
        .extend(impossible.map(|violation| Violation { severity: Severity::Note, ..violation }));
    of_waves.sort_by_key(|violation| violation.inst);
    of_waves
}
