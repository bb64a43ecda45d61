//! The audit against LLVM 22's own passes.
//!
//! `llc-22` adds waits and nops to code that has none. Its result must have no error, and any of its
//! waits or nops made weaker by one must be reported. `differences.rs` lists the exceptions.

pub(crate) mod differences;
mod machine_ir;

use std::collections::{BTreeMap, BTreeSet};

use wavemend::{Group, Severity};

use crate::boundaries::{Expected, Side, cases_by_target};
use crate::model::{Complaints, Function, Generator, targets};
use crate::support::mutants::{self, Change};
use crate::support::snippets::{self, Snippet};
use crate::support::{is_full_campaign, random};

const PADDING: [&str; 3] = ["s_wait", "s_nop", "v_nop"];
const EXPERT_MODE: &str = "s_setreg_imm32_b32 hwreg(26, 0, 2), 2";

/// Rules with notes for what only LLVM pads.
const NOTES_OF_LLVM: &[&str] = &[
    "barrier-drain",
    "m0-lds",
    "valu-sgpr-lane-select",
    "valu-sgpr-smem",
    "valu-sgpr-valu",
    "valu-sgpr-vmem",
    "valu-vcc-div-fmas",
    "vgpr-dpp",
];

/// What the translation to machine IR does not know, or LLVM would take for something else.
const UNTRANSLATED: &[&str] = &[
    "_pc",
    "pc_b64",
    "s_rfe",
    "MSG_DEALLOC",
    "buffer_atomic",
    "op_sel",
    "v_dual",
    "v_mad_u64",
    "v_mad_i64",
    "image_store",
    "image_bvh",
    "ds_nop",
    "tensor_",
    "async",
    ".fill",
    ".quad",
    "s_cbranch",
    "s_branch",
    "s_clause",
    "s_set_vgpr",
    "hwreg(26",
];

#[derive(Default)]
struct Tally {
    programs: usize,
    mutants: usize,
    differences: BTreeMap<&'static str, usize>,
    complaints: Complaints,
}

impl Tally {
    fn differ(&mut self, listed: Option<&'static str>, what: String, function: &Function) {
        match listed {
            Some(difference) => *self.differences.entry(difference).or_default() += 1,
            None => self.complaints.add(function, format!("{what}: {}", function.text())),
        }
    }

    fn compare(&mut self, target: &str, bare: &[Snippet], options: &str) {
        self.compare_batch(target, bare, options);
        self.complaints.shrink(bare, |bare| {
            let mut alone = Self::default();
            alone.compare_batch(target, bare, options);
            alone.complaints
        });
    }

    fn compare_batch(&mut self, target: &str, bare: &[Snippet], options: &str) {
        let count = bare.len();
        let kernels = &Function::all(&snippets::build(target, bare))[..count];
        let object = snippets::build(target, &machine_ir::complete(target, kernels, options));
        let functions = &Function::all(&object)[..count];
        self.programs += count;
        let errors = snippets::findings_of_each(&object, count, Severity::Error);
        for (function, errors) in functions.iter().zip(errors) {
            // No pass of LLVM's adds a barrier.
            let Some(error) = errors.iter().find(|it| it.rule.group() != Group::Race) else {
                continue;
            };
            let what = format!("{} {target}: LLVM accepts {:x}", error.rule.id(), error.address);
            self.differ(differences::missed_by_llvm(function, error), what, function);
        }

        // LLVM is less exact at joins, so only straight code shows what it needs.
        let before = snippets::findings_of_each(&object, count, Severity::Note);
        let choices = functions.iter().zip(&before).map(|(function, findings)| {
            let is_straight = function.steps.iter().all(|it| it.successors.len() < 2);
            let is_clean = findings.iter().all(|it| it.rule.id() == "entry-vmem");
            let mut all = mutants::mutations(function, &mut random(5));
            all.retain(|it| is_straight && is_clean && it.change != Change::RemovedWait);
            all
        });
        let choices: Vec<_> = choices.collect();
        for round in 0..if is_full_campaign() { 8 } else { 2 } {
            let (mutated, _) =
                mutants::mutate(&object, choices.iter().filter_map(|it| it.get(round)));
            let after = snippets::findings_of_each(&mutated, count, Severity::Note);
            for (at, mutation) in
                choices.iter().enumerate().filter_map(|(at, it)| Some((at, it.get(round)?)))
            {
                self.mutants += 1;
                if after[at].len() <= before[at].len() {
                    let new = mutation.replacement.map_or("nothing".into(), |it| it.to_string());
                    let what = format!("{target}: {new} passes at {:x}", mutation.address);
                    self.differ(
                        differences::needless(&functions[at], mutation),
                        what,
                        &functions[at],
                    );
                }
            }
        }
    }

    fn finish(self) {
        println!(
            "{} programs, {} mutants, differences: {:#?}",
            self.programs, self.mutants, self.differences
        );
        self.complaints.assert_none();
        assert!(self.differences.values().sum::<usize>() * 4 < self.mutants, "too much is excused");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_and_the_audit_agree_on_random_programs() {
    let count = if is_full_campaign() { 300 } else { 40 };
    let mut tally = Tally::default();
    for target in targets() {
        let mut generator = Generator::new(target, 2).without(&PADDING);
        let mut programs = generator.programs(count, 12);
        programs.retain(|it| {
            !it.lines.iter().any(|line| line.contains("pc_b64") || line == EXPERT_MODE)
        });
        generator.is_plain = true;
        programs.extend(generator.programs(count, 10));
        tally.compare(target, &programs, "");
        if target.starts_with("gfx12") {
            tally.compare(target, &generator.programs(count, 10), "-amdgpu-expert-scheduling-mode");
        }
    }
    tally.finish();
}

/// This sets LLVM's own distance beside each row of the tables, the MFMA table included.
#[test]
#[ignore = "needs LLVM 22"]
fn llvm_and_the_audit_agree_on_the_tables_of_boundaries() {
    let mut tally = Tally::default();
    for (target, cases) in cases_by_target() {
        let mut programs = BTreeSet::new();
        for case in cases.into_iter().filter(|it| it.side == Side::Short && !it.snippet.is_callee) {
            let mut lines = case.snippet.lines;
            lines.retain(|line| !PADDING.iter().any(|it| line.starts_with(it)));
            let is_known =
                !lines.iter().any(|line| UNTRANSLATED.iter().any(|it| line.contains(it)));
            let is_note = case.expected == Expected::Exactly(Severity::Note);
            if is_known && (!is_note || NOTES_OF_LLVM.contains(&case.rule.id())) {
                programs.insert(lines);
            }
        }
        let programs: Vec<_> = programs.into_iter().map(|it| Snippet::new(it, false)).collect();
        if !programs.is_empty() && target != "gfx1250-strict" {
            tally.compare(&target, &programs, "");
        }
    }
    tally.finish();
}
