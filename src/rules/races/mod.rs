//! Finds LDS accesses that nothing orders, by running a workgroup with sampled arguments.
//!
//! Every finding has a witness. Sampling proves no absence, so it clears no finding of another rule.

mod conflicts;
mod hulls;
mod race;
mod shapes;
pub(super) mod signals;
mod survey;
mod witness;

use rustc_hash::{FxHashMap, FxHashSet};
use wavemend_decoder::Class;

use self::race::Race;
use self::shapes::Shapes;
pub(crate) use self::shapes::{LaunchSettings, is_possible_workgroup};
use self::survey::Survey;
pub use self::witness::{Event, SampledArgument, Witness};
use super::registry::*;
use super::{Group, InstRef, Query, Remedy, Rule, Severity, Violation};
use crate::analysis::workgroup::{Moment, Outcome, Place, Workgroup};
use crate::ir::{Function, Program};

/// What the runs of one kernel showed.
#[derive(Default)]
pub(crate) struct Report {
    /// One for each pair of instructions, gravest first.
    violations: Vec<Violation>,
    /// The LDS accesses that were reached, in the kernel and in its callees.
    pub outcomes: FxHashMap<Place, Outcome>,
}

/// Whether checking the rule takes a run of the workgroup.
pub(crate) fn needs_run(rule: &Rule) -> bool {
    rule.group() == Group::Race && rule != BARRIER_SIGNAL || rule == LDS_OUT_OF_BOUNDS
}

pub(super) fn is_wanted(query: &Query<'_>) -> bool {
    Rule::all().iter().any(|rule| needs_run(rule) && query.wants(rule, Severity::Error))
}

pub(super) fn check(
    program: &Program<'_>,
    kernel: &Function,
    query: &Query<'_>,
    settings: LaunchSettings,
) -> Report {
    let workgroup = is_wanted(query).then(|| Workgroup::new(program, kernel)).flatten();
    let Some(workgroup) = workgroup else {
        return Report::default();
    };
    let shapes = Shapes::new(program.object(), kernel, settings);
    let Survey { races, outcomes, overrun, .. } = shapes.survey(&workgroup, query.level);

    let context = witness::Context { program, kernel, is_shape_known: shapes.is_known() };
    let mut races: Vec<Race> = races.into_values().collect();
    races.sort_by_key(|race| (std::cmp::Reverse(race.severity(shapes.is_known())), race.key()));
    let mut violations: Vec<Violation> =
        races.iter().map(|race| violation(race, &context)).collect();
    violations.extend(overrun.and_then(|it| shapes.out_of_bounds(&it, &context)));
    violations.retain(|it| query.wants(it.rule, it.severity));
    Report { violations, outcomes: workgroup.by_place(&outcomes) }
}

fn reference(place: Place) -> InstRef {
    InstRef { callee: place.callee, inst: place.inst }
}

/// A violation at one moment of a run. If that lies in a callee, the call stands for it.
fn violation_at(
    rule: &'static Rule,
    severity: Severity,
    site: &Moment,
    remedy: Remedy,
) -> Violation {
    let remedy = if site.place.callee.is_none() { remedy } else { Remedy::Manual };
    Violation::new(rule, severity, site.in_kernel, remedy)
}

fn violation(race: &Race, context: &witness::Context<'_>) -> Violation {
    let rule = race.rule(context.kernel.isa.processor());
    let site = race.barrier.as_ref().unwrap_or(&race.second.moment);
    let remedy = race.wait.map_or(Remedy::Manual, Remedy::Wait);
    let violation = violation_at(rule, race.severity(context.is_shape_known), site, remedy);
    let consumer = reference(race.second.moment.place);
    Violation {
        consumer: (consumer != InstRef::here(violation.inst)).then_some(consumer),
        producer: Some(reference(race.first.moment.place)),
        remark: race.is_of_two_writes().then_some("both write, perhaps the same value".into()),
        witness: Some(context.of_race(race).into()),
        ..violation
    }
}

impl Report {
    /// One violation for each missing wait or barrier, and all those that will not be repaired.
    pub(super) fn violations(&self, query: &Query<'_>) -> Vec<Violation> {
        let (mut merged, mut positions) = (Vec::<Violation>::new(), FxHashMap::default());
        let ends = |it: &Violation| (it.producer, it.consumer(), it.rule.id(), it.severity);
        let is_at_barrier = |it: &&Violation| it.consumer.is_some() && !(query.is_unrepaired)(it);
        let at_barriers: FxHashSet<_> =
            self.violations.iter().filter(is_at_barrier).map(ends).collect();
        for violation in &self.violations {
            if (query.is_unrepaired)(violation) {
                merged.push(violation.clone());
                continue;
            }
            // The wait that other waves need at a barrier serves the producer's own wave too.
            if violation.consumer.is_none() && at_barriers.contains(&ends(violation)) {
                continue;
            }
            // One barrier would part all the races between two others.
            let phase = violation.witness.as_ref().filter(|_| violation.rule == LDS_RACE);
            let cause = phase.map_or(Err(violation.inst), |it| Ok(it.last_barrier));
            let is_note = violation.severity == Severity::Note;
            let position =
                *positions.entry((violation.rule.id(), is_note, cause)).or_insert(merged.len());
            match (merged.get_mut(position).map(|it| &mut it.remedy), &violation.remedy) {
                (None, _) => merged.push(violation.clone()),
                (Some(Remedy::Wait(wait)), Remedy::Wait(more)) => *wait = wait.and(*more),
                _ => {}
            }
        }
        merged
    }

    /// Whether the runs have looked at both ends of a violation that rests on no address.
    pub(super) fn has_checked(&self, function: &Function, violation: &Violation) -> bool {
        let is_checked = |it: InstRef| {
            self.outcomes.get(&Place { callee: it.callee, inst: it.inst })
                == Some(&Outcome::Checked)
        };
        let is_barrier = function[violation.inst].is(Class::BARRIER);
        violation.producer.is_some_and(is_checked)
            && (is_barrier || is_checked(violation.consumer()))
    }
}
