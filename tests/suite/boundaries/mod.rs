//! Every rule on both sides of its boundary.

mod mfma;
mod table;

use std::collections::BTreeMap;
use std::fs;

use wavemend::{Finding, Group, Rule, Severity};

pub(crate) use self::table::{Case, Expected, Side};
use crate::model::Function;

use crate::support::repository;
use crate::support::snippets::{self, assert_none};

pub(crate) fn cases_by_target() -> BTreeMap<String, Vec<Case>> {
    let tables = ["counters", "gcn", "rdna"].map(|it| {
        fs::read_to_string(repository(&format!("tests/suite/boundaries/{it}.txt"))).unwrap()
    });
    let mut by_target = BTreeMap::<String, Vec<Case>>::new();
    for case in table::cases(&(tables.concat() + &mfma::table())) {
        by_target.entry(case.target.clone()).or_default().push(case);
    }
    by_target
}

fn is_as_expected(case: &Case, function: &Function, findings: &[&Finding]) -> bool {
    let consumer = function.steps[case.consumer].address;
    match (case.expected, findings) {
        (Expected::Nothing, []) => true,
        (Expected::Exactly(severity), [it]) => it.severity == severity && it.address == consumer,
        (Expected::Below(severity), [it]) => it.severity < severity && it.address == consumer,
        _ => false,
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn each_case_is_judged_as_its_row_says_and_repaired() {
    let mut complaints = Vec::new();
    for (target, cases) in cases_by_target() {
        let object = snippets::build(&target, cases.iter().map(|case| &case.snippet));
        let audit = |object: &[u8]| snippets::findings_of_each(object, cases.len(), Severity::Note);
        let (before, after) =
            (audit(&object), audit(&snippets::repair(&object, Severity::Note).bytes));
        for (at, (case, function)) in cases.iter().zip(Function::all(&object)).enumerate() {
            let (id, code) = (case.rule.id(), &case.snippet);
            let found: Vec<_> = before[at].iter().filter(|it| it.rule == case.rule).collect();
            if !is_as_expected(case, &function, &found) {
                let brief =
                    |it: &Finding| format!("{} {} at {}", it.severity, it.rule.id(), it.offset);
                let found: Vec<_> = before[at].iter().map(brief).collect();
                complaints
                    .push(format!("{id} {target}: {code}: {:?}, not {found:?}", case.expected));
            }
            for it in after[at].iter().filter(|it| !NO_REPAIR.contains(&it.rule.id())) {
                complaints.push(format!("{id} {target}: {code}: fix leaves {}", it.rule.id()));
            }
        }
    }
    assert_none(&complaints);
}

/// No wait or nop cures these.
pub(crate) const NO_REPAIR: [&str; 7] = [
    "strict-form",
    "dot-op-sel",
    "flat-offset",
    "mad64-overlap",
    "pk-fma-high-half",
    "lds-race",
    "barrier-signal",
];

/// No processor without the rule has the instructions that it is about.
const NOWHERE_ELSE: [&str; 19] = [
    "clause-member",
    "tensor-depth",
    "vopd-last-vgpr",
    "barrier-signal",
    "flat-both-counters",
    "d16-partial-write",
    "async-lds-use",
    "scalar-store-flush",
    "valu-mfma",
    "exec-mfma",
    "dgemm-fma64",
    "mfma-c-overlap-d",
    "mfma-mem-read",
    "ldsdir-valu",
    "ldsdir-vmem",
    "wmma-ab",
    "scratch-base-forward",
    "async-barrier-arrive",
    "perm-pk16-follower",
];

/// These hold whatever the registers are.
const NO_REGISTER: [&str; 19] = [
    "clause-member",
    "strict-form",
    "dot-op-sel",
    "inst-prefetch",
    "flat-offset",
    "barrier-memory-wait",
    "barrier-signal",
    "callee-entry-wait",
    "return-wait",
    "barrier-drain",
    "scalar-store-flush",
    "xcnt-drain",
    "branch-offset-3f",
    "export-priority",
    "dealloc-nop",
    "async-barrier-arrive",
    "perm-pk16-follower",
    "tensor-depth",
    "entry-vmem",
];

/// No branch can come between the instructions that these are about.
const IN_ONE_PLACE: [&str; 13] = [
    "clause-member",
    "strict-form",
    "vopd-last-vgpr",
    "dot-op-sel",
    "inst-prefetch",
    "flat-offset",
    "shift64-last-vgpr",
    "mad64-overlap",
    "pk-fma-high-half",
    "nsa-clause",
    "export-priority",
    "perm-pk16-follower",
    "entry-vmem",
];

#[test]
fn every_rule_has_cases_of_every_kind() {
    let cases: Vec<Case> = cases_by_target().into_values().flatten().collect();
    let has_rule = |rule: &Rule, target: &str| {
        rule.applies_to(target.split(' ').next().unwrap().parse().unwrap())
    };
    let has_branch = |case: &Case| case.snippet.lines.iter().any(|line| line.contains("branch"));
    let mut complaints = Vec::new();
    // `resources` has the table for that group.
    for &rule in Rule::all().iter().filter(|rule| rule.group() != Group::Resource) {
        let own = || cases.iter().filter(|case| case.rule == rule);
        let is_quiet = |case: &Case| case.expected == Expected::Nothing;
        let is_everywhere = rule.targets() == "all" || NOWHERE_ELSE.contains(&rule.id());
        let sides = [
            ("short", own().any(|it| it.side == Side::Short && !is_quiet(it))),
            ("enough", own().any(|it| it.side == Side::Enough && is_quiet(it))),
            (
                "other",
                NO_REGISTER.contains(&rule.id()) != own().any(|it| it.side == Side::OtherRegister),
            ),
            ("branch", IN_ONE_PLACE.contains(&rule.id()) || own().any(has_branch)),
            ("elsewhere", is_everywhere != own().any(|it| !has_rule(rule, &it.target))),
        ];
        let missing = sides.iter().filter(|(_, is_there)| !is_there);
        complaints.extend(missing.map(|(side, _)| format!("{}: {side}", rule.id())));
    }
    assert_none(&complaints);
}
