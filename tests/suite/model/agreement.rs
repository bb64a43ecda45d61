//! The audit and the model agree on random programs.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use wavemend::{AuditOptions, CodeObject, Finding, FixOptions, NameFilter, Rule, Severity};

use super::{Breach, Complaints, Function, Generator, Grade, breaches, errors, targets};
use crate::boundaries::{Expected, cases_by_target};
use crate::support::snippets::{self, Snippet, assert_none};
use crate::support::{is_full_campaign, mutants, random};

/// What flat-both-counters is reported as when neither half of the access has been waited for. A
/// function that has both forms may be given only this one.
const AWAITS_FLAT: [&str; 4] = ["load-raw", "load-waw", "return-wait", "barrier-drain"];

/// What the audit says of one function.
struct Verdict<'a> {
    object: &'a CodeObject<'a>,
    function: &'a str,
    errors: &'a [Finding],
    everything: &'a [Finding],
}

/// The model follows no values. `paths` tests the proofs that a path is impossible.
fn on_every_path(level: Severity) -> AuditOptions {
    let mut options = snippets::audit_options(level);
    options.every_path = true;
    options
}

impl Verdict<'_> {
    /// A fault hides later ones that its repair would cure, so a rule that is not among the findings
    /// is tried again alone.
    fn reports(&self, rule: &str, level: Severity) -> bool {
        let found = if level == Severity::Error { self.errors } else { self.everything };
        let is_it = |id| id == rule || rule == "flat-both-counters" && AWAITS_FLAT.contains(&id);
        if found.is_empty() || found.iter().any(|it| is_it(it.rule.id())) {
            return !found.is_empty();
        }
        let mut options = on_every_path(level);
        options.functions = NameFilter::new([self.function]);
        options.allowed = Rule::all().iter().copied().filter(|it| it.id() != rule).collect();
        !wavemend::audit(self.object, &options).findings.is_empty()
    }

    fn disagreement(&self, breaches: &[Breach]) -> Option<String> {
        for error in self.errors {
            let (rule, address) = (error.rule.id(), error.address);
            let here = breaches.iter().filter(|it| it.address == address);
            if !here.clone().any(|it| it.rule == rule && it.grade != Grade::Strict) {
                let others: Vec<_> = here.map(|it| (it.rule, it.grade)).collect();
                return Some(format!(
                    "{rule} is an error at {address:x}, where the model has {others:?}"
                ));
            }
        }
        let owed: BTreeSet<_> = breaches.iter().map(|it| (it.rule, it.grade)).collect();
        let (rule, grade) = owed.into_iter().find(|&(rule, grade)| match grade {
            Grade::Certain => !self.reports(rule, Severity::Error),
            Grade::Strict => !self.reports(rule, Severity::Note),
            Grade::Moot => false,
        })?;
        let found: Vec<_> = self.everything.iter().map(|it| it.rule.id()).collect();
        Some(format!("{rule} is a {grade:?} breach for the model, and the audit has {found:?}"))
    }
}

#[derive(Default)]
struct Tally {
    programs: usize,
    faulty: usize,
    errors: BTreeMap<&'static str, usize>,
    complaints: Complaints,
}

impl Tally {
    fn complain(&mut self, target: &str, function: &Function, what: &str) {
        self.complaints.add(function, format!("{what} on {target}: {}", function.text()));
    }

    fn compare(&mut self, target: &str, bytes: &[u8], count: usize) {
        let object = &CodeObject::parse(bytes).unwrap();
        let audit = |level| {
            snippets::by_snippet(snippets::findings_with(bytes, &on_every_path(level)), count)
        };
        let (errors, mut everything) = (audit(Severity::Error), audit(Severity::Note));
        for (at, function) in Function::all(bytes)[..count].iter().enumerate() {
            everything[at].retain(|it| it.rule.id() != "entry-vmem");
            let (errors, everything) = (&errors[at], &everything[at]);
            self.programs += 1;
            self.faulty += usize::from(!errors.is_empty());
            errors.iter().for_each(|it| *self.errors.entry(it.rule.id()).or_default() += 1);
            let verdict = Verdict { object, function: &function.name, errors, everything };
            if let Some(what) = verdict.disagreement(&breaches(function)) {
                self.complain(target, function, &what);
            }
        }
    }

    /// Each program is compared as it is, after `fix`, and then with up to `rounds` of its waits and
    /// nops spoiled one at a time, where no other fault can hide a miss.
    fn check(&mut self, target: &str, programs: &[Snippet], rounds: usize, random: &mut Rng) {
        let (object, count) = (snippets::build(target, programs), programs.len());
        self.compare(target, &object, count);
        let mut options = FixOptions::default();
        (options.level, options.every_path) = (Severity::Error, true);
        options.allowed = snippets::resource_rules();
        let repaired = wavemend::fix(&CodeObject::parse(&object).unwrap(), &options).unwrap().bytes;
        let functions = Function::all(&repaired);
        for function in &functions {
            if let Some(it) = errors(function).first() {
                let what = format!("{} is left by fix, at {:x}", it.rule, it.address);
                self.complain(target, function, &what);
            }
        }
        self.compare(target, &repaired, count);
        let choices: Vec<_> = functions.iter().map(|it| mutants::mutations(it, random)).collect();
        for round in 0..rounds.min(choices.iter().map(Vec::len).max().unwrap()) {
            let (mutated, _) =
                mutants::mutate(&repaired, choices.iter().filter_map(|it| it.get(round)));
            self.compare(target, &mutated, count);
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_audit_agrees_with_the_model_on_random_programs() {
    let (count, rounds) = if is_full_campaign() { (600, 4) } else { (120, 2) };
    let (mut tally, mut choices) = (Tally::default(), random(4));
    for target in targets() {
        let programs = Generator::new(target, 1).programs(count, 20);
        tally.check(target, &programs, rounds, &mut choices);
        tally.complaints.shrink(&programs, |programs| {
            let mut alone = Tally::default();
            alone.check(target, programs, usize::MAX, &mut random(4));
            alone.complaints
        });
    }
    println!("{} comparisons, {} with errors: {:?}", tally.programs, tally.faulty, tally.errors);
    tally.complaints.assert_none();
    assert!(
        tally.faulty * 4 > tally.programs && tally.errors.len() > 35,
        "the programs are too tame"
    );
}

/// The rules of the tables that the model leaves out.
const NOT_MODELLED: &[&str] = &[
    "async-barrier-arrive",
    "async-lds-use",
    "barrier-memory-wait",
    "barrier-scc",
    "barrier-signal",
    "branch-offset-3f",
    "clause-member",
    "d16-partial-write",
    "dot-op-sel",
    "dpp-vopd",
    "entry-vmem",
    "exec-nsa",
    "export-priority",
    "flat-offset",
    "gds-ordered",
    "getreg-idle",
    "inst-prefetch",
    "interp-readlane",
    "lds-barrier-wait",
    "lds-dma-use",
    "lds-dma-war",
    "lds-race",
    "ldsdir-valu",
    "ldsdir-vmem",
    "nsa-buffer",
    "nsa-clause",
    "perm-pk16-follower",
    "pk-fma-high-half",
    "scalar-store-flush",
    "scalar-store-load",
    "scratch-base-forward",
    "setprio-getreg",
    "setreg-mode-vnops",
    "setreg-msb-clobber",
    "setreg-msb-drop",
    "setreg-rfe",
    "setreg-vskip",
    "shift64-last-vgpr",
    "smem-load-vmem-store",
    "strict-form",
    "system-store-drain",
    "tensor-depth",
    "valu-vccz-execz",
    "vcc-alias",
    "vopd-last-vgpr",
    "writelane-nsa",
    "xcnt-drain",
];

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

    // Without this list, a rule that the model forgot would only be skipped.
    let rules: BTreeSet<_> = verdicts.iter().map(|(_, case)| case.rule.id()).collect();
    let unknown = rules.into_iter().filter(|id| !is_known(Rule::find(id).unwrap()));
    assert_eq!(unknown.collect::<Vec<_>>(), NOT_MODELLED);
}
