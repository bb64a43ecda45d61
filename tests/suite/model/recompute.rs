//! Recomputing keeps every rule, and all that could be observed.

use std::collections::BTreeSet;

use wavemend::{CodeObject, FixOptions, Saved, Severity};

use super::retirement::retires_as_much;
use super::{Complaints, Function, Generator, Grade, breaches, targets};
use crate::mutation::corpus;
use crate::support::llvm::{self, FAMILIES};
use crate::support::mutants::{self, Change};
use crate::support::snippets::{self, Snippet};
use crate::support::{campaign_slice, is_full_campaign, libclc, random};

fn recompute(object: &[u8]) -> (Vec<u8>, Saved) {
    let mut options = FixOptions::default();
    (options.recompute.waits, options.recompute.nops) = (true, true);
    (options.level, options.recompute.clause_breaks) = (Severity::Error, true);
    let rewritten = wavemend::fix(&CodeObject::parse(object).unwrap(), &options).unwrap();
    (rewritten.bytes.into_owned(), rewritten.saved)
}

#[derive(Default)]
struct Tally {
    functions: usize,
    saved_waits: u64,
    saved_states: u64,
    complaints: Complaints,
}

impl Tally {
    fn check(&mut self, name: &str, object: &[u8]) {
        let sound = snippets::repair(object, Severity::Error).bytes;
        let (recomputed, saved) = recompute(&sound);
        self.saved_waits += saved.waits;
        self.saved_states += saved.idle_states;
        let again = recompute(&recomputed).0;
        let (before, after) = (Function::all(&sound), Function::all(&recomputed));
        assert_eq!(before.len(), after.len(), "{name}");
        if again != recomputed {
            let mut pairs = after.iter().zip(Function::all(&again));
            let changed = pairs.find(|(once, twice)| !once.instructions().eq(twice.instructions()));
            let function = changed.map_or(&after[0], |(once, _)| once);
            let what = format!("{name}: a second run changes more: {}", function.name);
            self.complaints.add(function, what);
        }
        for (old, new) in before.iter().zip(after) {
            self.functions += 1;
            if old.instructions().eq(new.instructions()) {
                continue;
            }
            let worst = |it| {
                breaches(it)
                    .into_iter()
                    .filter(|it| it.grade > Grade::Moot)
                    .max_by_key(|it| it.grade)
            };
            let worse = worst(&new).filter(|it| Some(it.grade) > worst(old).map(|it| it.grade));
            if let Some(what) =
                retires_as_much(old, &new).err().or(worse.map(|it| format!("{it:x?}")))
            {
                let code = if old.steps.len() < 50 {
                    format!("{} => {}", old.text(), new.text())
                } else {
                    old.name.clone()
                };
                self.complaints.add(old, format!("{name}: {what}: {code}"));
            }
        }
    }

    fn finish(self) {
        println!(
            "{} functions, {} waits and {} wait states saved",
            self.functions, self.saved_waits, self.saved_states
        );
        self.complaints.assert_none();
        assert!(self.saved_waits > 0);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn random_programs_retire_as_much_at_every_observer() {
    let mut tally = Tally::default();
    for target in targets() {
        let programs =
            Generator::new(target, 3).programs(if is_full_campaign() { 600 } else { 80 }, 20);
        tally.check(target, &snippets::build(target, &programs));
        tally.complaints.shrink(&programs, |programs| {
            let mut alone = Tally::default();
            alone.check(target, &snippets::build(target, programs));
            alone.complaints
        });
    }
    tally.finish();
}

#[test]
#[ignore = "needs LLVM 22, libclc and vendor packages"]
fn real_code_retires_as_much_at_every_observer() {
    let mut tally = Tally::default();
    for sample in corpus::all() {
        tally.check(&sample.name, &sample.object);
    }
    // LLVM leaves little to remove unless it is told to wait everywhere.
    // On gfx1250 it then waits on counters that are not there.
    for target in campaign_slice(FAMILIES.into_iter().filter(|&it| it != "gfx1250").collect(), 4) {
        let assembly = libclc::assembly(target, "-O2 -amdgpu-waitcnt-forcezero");
        tally.check(target, &llvm::assemble(target, &assembly));
    }
    tally.finish();
}

/// The comparison can fail: it sees a fence go that no register needs.
#[test]
#[ignore = "needs LLVM 22"]
fn a_lost_fence_is_noticed() {
    let code = "global_store_dword v0, v1, s[0:1]; s_cbranch_scc1 .L0; .L0:; s_waitcnt vmcnt(0); \
                ds_write_b32 v0, v1";
    let object = snippets::build("gfx900", [&Snippet::new(code.split("; "), false)]);
    let old = &Function::all(&object)[0];
    assert_eq!(retires_as_much(old, old), Ok(()));
    let mutations = mutants::mutations(old, &mut random(0));
    let changes: BTreeSet<_> = mutations.iter().map(|it| it.change).collect();
    assert_eq!(changes, [Change::RemovedWait, Change::WeakenedWait].into());
    for mutation in mutations {
        let new = &Function::all(&mutants::mutate(&object, [&mutation]).0)[0];
        assert_eq!(breaches(new), []);
        let lost = retires_as_much(old, new).unwrap_err();
        assert!(lost.contains("still in flight") && lost.contains("ds_write_b32"), "{lost}");
        assert_eq!(retires_as_much(new, old), Ok(()));
    }
}
