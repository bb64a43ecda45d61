//! The audit and the model agree on random programs.

use std::collections::BTreeMap;

use wavemend::{Finding, Severity};

use super::{Breach, Function, Generator, Grade, breaches, errors, targets};
use crate::boundaries::{Expected, cases_by_target};
use crate::support::snippets::{self, assert_none};
use crate::support::{is_full_campaign, mutants, random};

/// A fault hides later ones that its repair would cure, so the audit may list fewer than the model.
fn disagreement(breaches: &[Breach], errors: &[Finding], everything: &[Finding]) -> Option<String> {
    let backs =
        |finding: &Finding, it: &Breach| it.address == finding.address && it.grade != Grade::Strict;
    if let Some(it) = errors.iter().find(|&error| !breaches.iter().any(|it| backs(error, it))) {
        return Some(format!("{} only the audit has an error, at {:x}", it.rule.id(), it.address));
    }
    let is_missed = |it: &&Breach| match it.grade {
        Grade::Certain => errors.is_empty(),
        Grade::Strict => everything.is_empty(),
        Grade::Moot => false,
    };
    let missed = breaches.iter().find(is_missed)?;
    Some(format!(
        "{} only the model has a {:?} breach, at {:x}",
        missed.rule, missed.grade, missed.address
    ))
}

#[derive(Default)]
struct Tally {
    programs: usize,
    faulty: usize,
    errors: BTreeMap<&'static str, usize>,
    /// With the length of each program, so that the shortest come first.
    complaints: Vec<(usize, String)>,
}

impl Tally {
    fn complain(&mut self, target: &str, function: &Function, what: &str) {
        self.complaints
            .push((function.steps.len(), format!("{what} on {target}: {}", function.text())));
    }

    fn compare(&mut self, target: &str, object: &[u8], count: usize) {
        let audit = |level| snippets::findings_of_each(object, count, level);
        let (errors, mut everything) = (audit(Severity::Error), audit(Severity::Note));
        for (at, function) in Function::all(object).iter().take(count).enumerate() {
            everything[at].retain(|it| it.rule.id() != "entry-vmem");
            self.programs += 1;
            self.faulty += usize::from(!errors[at].is_empty());
            errors[at].iter().for_each(|it| *self.errors.entry(it.rule.id()).or_default() += 1);
            if let Some(what) = disagreement(&breaches(function), &errors[at], &everything[at]) {
                self.complain(target, function, &what);
            }
        }
    }
}

/// Each program is compared as it is, after `fix`, and then with one wait or nop spoiled at a time,
/// where no other fault can hide a miss.
#[test]
#[ignore = "needs LLVM 22"]
fn the_audit_agrees_with_the_model_on_random_programs() {
    let (count, rounds) = if is_full_campaign() { (600, 4) } else { (120, 2) };
    let (mut tally, mut random) = (Tally::default(), random(4));
    for target in targets() {
        let object = snippets::build(target, &Generator::new(target, 1).programs(count, 20));
        tally.compare(target, &object, count);
        let repaired = snippets::repair(&object, Severity::Error).bytes;
        let functions = Function::all(&repaired);
        for function in &functions {
            if let Some(it) = errors(function).first() {
                tally.complain(
                    target,
                    function,
                    &format!("{} is left by fix, at {:x}", it.rule, it.address),
                );
            }
        }
        tally.compare(target, &repaired, count);
        let choices: Vec<_> =
            functions.iter().map(|it| mutants::mutations(it, &mut random)).collect();
        for round in 0..rounds {
            let (mutated, _) =
                mutants::mutate(&repaired, choices.iter().filter_map(|it| it.get(round)));
            tally.compare(target, &mutated, count);
        }
    }
    println!("{} comparisons, {} with errors: {:?}", tally.programs, tally.faulty, tally.errors);
    tally.complaints.sort();
    assert_none(&tally.complaints.into_iter().map(|it| it.1).collect::<Vec<_>>());
    assert!(
        tally.faulty * 4 > tally.programs && tally.errors.len() > 35,
        "the programs are too tame"
    );
}

/// The model is only evidence if it is right where the answer is known.
#[test]
#[ignore = "needs LLVM 22"]
fn the_model_agrees_with_the_tables_of_boundaries() {
    let mut verdicts = Vec::new();
    for (target, cases) in cases_by_target().into_iter().filter(|it| !it.0.contains("generic")) {
        let object = snippets::build(&target, cases.iter().map(|case| &case.snippet));
        for (case, function) in cases.into_iter().zip(Function::all(&object)) {
            let own = breaches(&function).into_iter().filter(|it| it.rule == case.rule.id());
            verdicts.push((own.map(|it| it.grade).collect::<Vec<_>>(), case));
        }
    }
    let is_known =
        |rule| verdicts.iter().any(|(grades, case)| case.rule == rule && !grades.is_empty());
    let mut complaints = Vec::new();
    for (grades, case) in &verdicts {
        let is_wrong = match case.expected {
            Expected::Exactly(Severity::Error) => {
                grades.iter().all(|&it| it == Grade::Strict) && is_known(case.rule)
            }
            Expected::Nothing => grades.iter().any(|&it| it != Grade::Moot),
            _ => grades.contains(&Grade::Certain),
        };
        if is_wrong {
            complaints.push(format!(
                "{} {}: {}: {grades:?}",
                case.rule.id(),
                case.target,
                case.snippet
            ));
        }
    }
    assert_none(&complaints);
}
