//! One wait or nop of real code is spoiled at a time.

use std::collections::{BTreeMap, HashMap, HashSet};

use fastrand::Rng;
use wavemend::{Finding, Severity};
use wavemend_decoder::Class;

use super::corpus::{self, Sample};
use crate::differential::differences;
use crate::model::{self, Function, Grade};
use crate::support::mutants::{self, Change, Mutation};
use crate::support::snippets::{self, assert_none};
use crate::support::{is_full_campaign, random};

#[derive(Default)]
struct Tally {
    /// By family: how many mutants.
    families: BTreeMap<String, usize>,
    /// By change and by the rule that was reported: how many as a note, a warning and an error.
    found: BTreeMap<(Change, &'static str), [usize; 3]>,
    /// Shortened nops that were not reported, by the rule that needs the rest of the nop.
    spare: BTreeMap<&'static str, usize>,
    /// The other mutants that were not reported.
    survivors: BTreeMap<(Change, &'static str), usize>,
    complaints: Vec<String>,
}

/// An object's functions, and what is reported in it before any mutation.
struct Original<'a> {
    sample: &'a Sample,
    known: HashSet<(&'static str, Severity, u64)>,
}

impl Original<'_> {
    /// The mutated object, and the most severe new finding of each function.
    fn audit(&self, mutations: &[(&Function, Mutation)]) -> (Vec<u8>, HashMap<String, Finding>) {
        let (object, map) = mutants::mutate(&self.sample.object, mutations.iter().map(|it| &it.1));
        let mut new = snippets::findings(&object, Severity::Note);
        new.retain(|it| {
            map.old_address(it.address)
                .is_none_or(|old| !self.known.contains(&(it.rule.id(), it.severity, old)))
        });
        new.sort_by_key(|it| it.severity);
        (object, new.into_iter().map(|it| (it.function.clone(), it)).collect())
    }
}

/// What a wait or nop that no rule needs is next to.
fn surroundings(function: &Function, mutation: &Mutation) -> &'static str {
    let step = &function.steps[mutation.at];
    let is_real = |it: &&model::Step| !it.is(Class::WAIT | Class::DEPCTR | Class::NOP);
    let before =
        function.steps[..mutation.at].iter().rfind(is_real).map_or(Class::empty(), |it| it.class);
    let after =
        function.steps[mutation.at..].iter().find(is_real).map_or(Class::empty(), |it| it.class);
    let fences = Class::BARRIER | Class::INVALIDATE | Class::WRITEBACK | Class::ATOMIC;
    if let Some(reason) = differences::needless(function, mutation) {
        return reason;
    }
    match () {
        _ if step.is(Class::NOP) && (before & after).intersects(Class::VMEM | Class::SMEM) => {
            "splits a clause with no overlap"
        }
        _ if mutation.change == Change::ShortenedNop => "no rule needs any of it",
        _ if step.is(Class::DEPCTR) => "a dependency counter",
        _ if (before | after).intersects(fences) => {
            "beside a barrier, an atomic or a cache operation"
        }
        _ => "no register needs it",
    }
}

/// A function's mutations of nops, and of waits. Nops are rarer, and get every other round. Most
/// functions of libclc have few waits but the one on entry, so only one in 16 offers that.
fn choices(function: &Function, random: &mut Rng) -> (Vec<Mutation>, Vec<Mutation>) {
    let entry =
        function.steps.iter().take_while(|it| it.is(Class::WAIT) && !function.is_kernel).count();
    let first = if random.u8(..16) == 0 { 0 } else { entry };
    let offered = mutants::mutations(function, random).into_iter().filter(|it| it.at >= first);
    offered.partition(|it| it.change == Change::ShortenedNop)
}

impl Tally {
    fn round(&mut self, original: &Original<'_>, mutations: &[(&Function, Mutation)]) {
        let (mutated, new) = original.audit(mutations);
        let is_error = |name: &str| new.get(name).is_some_and(|it| it.severity == Severity::Error);
        let mut survivors = Vec::new();
        for &(function, mutation) in mutations {
            *self.families.entry(format!("{:?}", function.processor.family())).or_default() += 1;
            match new.get(&function.name) {
                Some(it) => {
                    self.found.entry((mutation.change, it.rule.id())).or_default()
                        [it.severity as usize] += 1
                }
                None => survivors.push((function, mutation)),
            }
        }
        let unsure = |name: &str| !is_error(name) && mutations.iter().any(|it| it.0.name == name);
        for mutant in Function::named(&mutated, unsure) {
            let (function, mutation) =
                mutations.iter().find(|it| it.0.name == mutant.name).unwrap();
            let least = if new.contains_key(&mutant.name) { Grade::Certain } else { Grade::Strict };
            let count = |it| {
                model::breaches(it).into_iter().filter(|it| it.grade >= least).collect::<Vec<_>>()
            };
            let (before, after) = (count(function), count(&mutant));
            // A warning stands for all that its repair would mend, so it absorbs more of its kind.
            let is_absorbed = |it: &model::Breach| {
                it.grade == Grade::Strict && before.iter().any(|old| old.rule == it.rule)
            };
            if after.len() > before.len() && !after.iter().all(is_absorbed) {
                self.complaints.push(format!(
                    "{}: {}: {mutation:x?} is missed: {after:x?}",
                    original.sample.name, mutant.name
                ));
            }
        }

        // Deleting the whole nop shows which rule it was for.
        let is_longer =
            |it: &&(_, Mutation)| it.1.change == Change::ShortenedNop && it.1.replacement.is_some();
        let deleted: Vec<_> = survivors
            .iter()
            .filter(is_longer)
            .map(|&(function, it)| (function, Mutation { replacement: None, ..it }))
            .collect();
        let needed = if deleted.is_empty() { HashMap::new() } else { original.audit(&deleted).1 };
        for (function, mutation) in survivors {
            let place = surroundings(function, &mutation);
            match needed.get(&function.name) {
                Some(it) => *self.spare.entry(it.rule.id()).or_default() += 1,
                None => *self.survivors.entry((mutation.change, place)).or_default() += 1,
            }
        }
    }

    fn mutate(&mut self, sample: &Sample, rounds: usize) {
        let findings = snippets::findings(&sample.object, Severity::Note);
        let known = findings.iter().map(|it| (it.rule.id(), it.severity, it.address)).collect();
        let original = Original { sample, known };
        // An error that is there already could hide a mutant.
        let is_sound = |name: &str| {
            !findings.iter().any(|it| it.function == name && it.severity == Severity::Error)
        };
        let functions = Function::named(&sample.object, is_sound);
        let mut random = random(6);
        let choices: Vec<_> = functions.iter().map(|it| choices(it, &mut random)).collect();
        for round in 0..rounds {
            let chosen =
                choices.iter().map(|(nops, waits)| [nops, waits][round % 2].get(round / 2));
            let mutations: Vec<_> = functions
                .iter()
                .zip(chosen)
                .filter_map(|(function, it)| Some((function, *it?)))
                .collect();
            if !mutations.is_empty() {
                self.round(&original, &mutations);
            }
        }
    }

    fn print(&self) {
        println!("{} mutants: {:?}", self.families.values().sum::<usize>(), self.families);
        for ((change, rule), [notes, warnings, errors]) in &self.found {
            let spare =
                self.spare.get(rule).filter(|_| *change == Change::ShortenedNop).unwrap_or(&0);
            println!(
                "{change:?} {rule}: {errors} errors, {warnings} warnings, {notes} notes, {spare} unreported"
            );
        }
        println!("nops longer than their rule needs: {:?}", self.spare);
        for ((change, place), count) in &self.survivors {
            println!("{change:?} survives, {place}: {count}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22, libclc and vendor packages"]
fn every_mutant_that_breaks_a_rule_is_found() {
    let mut tally = Tally::default();
    for sample in corpus::all() {
        let rounds = match () {
            _ if !is_full_campaign() => 4,
            _ if sample.name.starts_with("triton") => 30,
            _ => 6,
        };
        tally.mutate(&sample, rounds);
    }
    tally.print();
    assert_none(&tally.complaints);
    let (all, found) =
        (tally.families.values().sum::<usize>(), tally.found.values().flatten().sum::<usize>());
    assert!(all >= if is_full_campaign() { 10_000 } else { 200 } && found * 2 > all);
}
