//! Debian's rocRAND with needed waits overwritten by `s_nop`, in place.

use object::{Object, ObjectSection};
use wavemend::Severity;
use wavemend_decoder::{Class, Operation};

use super::corpus;
use crate::model::{self, Function, Step};
use crate::support::snippets::{self, assert_none};
use crate::support::{Scratch, campaign_slice, is_full_campaign, random};

/// Overwrites a wait in each function, where the model then rejects the function. Returns its name
/// and the consumers that come too early.
fn spoil(object: &mut [u8], seed: u64) -> Vec<(String, Vec<u64>)> {
    let file = object::File::parse(&*object).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let (start, (offset, _)) = (text.address(), text.file_range().unwrap());
    let (mut random, mut faults) = (random(seed), Vec::new());
    for mut function in Function::all(object).into_iter().filter(|it| it.steps.len() < 3000) {
        let waits = function.reachable().into_iter().filter(|(_, step)| step.is(Class::WAIT));
        let Some(at) = random.choice(waits.map(|(at, _)| at).collect::<Vec<_>>()) else { continue };
        let step = &mut function.steps[at];
        (step.instruction, step.class) = (step.instruction.isa().nop(1), Class::NOP);
        let (place, word) = ((step.address - start + offset) as usize, step.instruction.words()[0]);
        let consumers = model::errors(&function);
        if !consumers.is_empty() {
            object[place..place + 4].copy_from_slice(&word.to_le_bytes());
            faults.push((function.name, consumers.iter().map(|it| it.address).collect()));
        }
    }
    faults
}

/// All but waits and nops, with each branch's target counted in those.
fn essence(function: &Function) -> Vec<String> {
    let is_real = |step: &&Step| !step.is(Class::WAIT | Class::NOP);
    let rank = |&at: &usize| function.steps[..at].iter().filter(is_real).count();
    let mut since_pc = usize::MAX;
    let mut line = |step: &Step| {
        since_pc = if step.does(Operation::GetPc) { 0 } else { since_pc.saturating_add(1) };
        match step.instruction.literal() {
            _ if step.is(Class::BRANCH) => format!(
                "{} {:?}",
                step.instruction.mnemonic(),
                step.successors.iter().map(rank).collect::<Vec<_>>()
            ),
            // `verify` follows these to their symbols.
            Some(_) if since_pc == 1 => step.instruction.mnemonic().to_owned(),
            _ => step.instruction.to_string(),
        }
    };
    function.steps.iter().filter(is_real).map(&mut line).collect()
}

/// How LLVM's tools end on an object, and how much they complain.
fn verdicts(object: &[u8]) -> Vec<(Option<i32>, usize)> {
    let scratch = Scratch::new();
    scratch.write("object", object);
    let tools = [
        ("llvm-objdump-22", "-d"),
        ("llvm-readelf-22", "--all"),
        ("llvm-dwarfdump-22", "--verify"),
    ];
    let verdict = |(tool, option)| {
        let outcome = scratch.run(tool, [option, "object"]);
        let text = outcome.stdout + &outcome.stderr;
        (
            outcome.code,
            ["error:", "warning:", "<unknown>"].iter().map(|it| text.matches(it).count()).sum(),
        )
    };
    tools.map(verdict).into()
}

#[test]
#[ignore = "needs LLVM 22 and vendor packages"]
fn overwritten_waits_are_found_at_their_consumers_and_repaired() {
    let (mut count, mut complaints) = (0, Vec::new());
    for processor in campaign_slice(vec!["gfx803", "gfx900", "gfx906"], 1) {
        let original = corpus::shipped("librocrand1", processor).remove(0).object;
        let (accepted, functions) = (verdicts(&original), Function::all(&original));
        for seed in 0..if is_full_campaign() { 4 } else { 1 } {
            let mut spoiled = original.clone();
            let faults = spoil(&mut spoiled, seed);
            let findings = snippets::findings(&spoiled, Severity::Error);
            for (name, consumers) in &faults {
                let found: Vec<_> = findings
                    .iter()
                    .filter(|it| it.function == *name)
                    .map(|it| it.address)
                    .collect();
                if found.is_empty() || !found.iter().all(|it| consumers.contains(it)) {
                    complaints.push(format!("{processor}: {name}: {found:x?}, not {consumers:x?}"));
                }
            }
            count += faults.len();

            let repaired = snippets::repair(&spoiled, Severity::Error).bytes;
            assert_eq!(snippets::findings(&repaired, Severity::Error), []);
            assert_eq!(verdicts(&repaired), accepted);
            let restored = Function::all(&repaired);
            assert_eq!(restored.len(), functions.len());
            for (old, new) in functions.iter().zip(restored) {
                assert_eq!(essence(old), essence(&new), "{}", old.name);
                if faults.iter().any(|it| it.0 == new.name) {
                    assert_eq!(model::errors(&new), [], "{}", new.name);
                }
            }
        }
    }
    println!("{count} needed waits were overwritten");
    assert_none(&complaints);
    assert!(count >= if is_full_campaign() { 300 } else { 20 });
}
