//! libclc with no waits and no nops, repaired.

use wavemend::{CodeObject, FixOptions, Rule, Severity};
use wavemend_decoder::Class;

use super::corpus;
use crate::model::{self, Function};
use crate::support::llvm;
use crate::support::mutants::{self, Change, Mutation};
use crate::support::snippets::{self, assert_none};

const WAITS: Class = Class::WAIT.union(Class::DEPCTR);
const NOPS: Class = Class::NOP.union(Class::V_NOP);

/// How many waits and wait states there are.
fn cost(functions: &[Function]) -> [usize; 2] {
    let steps = || functions.iter().flat_map(|it| &it.steps);
    let states = |it: &model::Step| it.instruction.immediate().map_or(1, |it| usize::from(it) + 1);
    [steps().filter(|it| it.is(WAITS)).count(), steps().filter(|it| it.is(NOPS)).map(states).sum()]
}

#[test]
#[ignore = "needs LLVM 22 and libclc"]
fn fix_restores_libclc_about_as_cheaply_as_llvm() {
    let mut complaints = Vec::new();
    println!(
        "target, functions, instructions; waits and wait states of LLVM, of fix --level error, of fix"
    );
    for target in llvm::FAMILIES {
        let object = corpus::libclc(target).object;
        let functions = Function::all(&object);
        let padding = functions.iter().flat_map(|it| &it.steps).filter(|it| it.is(WAITS | NOPS));
        let deletion = |it: &model::Step| Mutation {
            change: Change::RemovedWait,
            at: 0,
            address: it.address,
            replacement: None,
        };
        let (stripped, _) = mutants::mutate(&object, &padding.map(deletion).collect::<Vec<_>>());
        // On gfx10.1, layout puts a nop behind a branch whose offset would be 0x3f.
        let [waits, states] = cost(&Function::all(&stripped));
        assert!(waits == 0 && (states == 0 || target == "gfx1010"));

        let mut for_writebacks = 0;
        let [by_llvm, by_default, by_warning] =
            [None, Some(Severity::Error), Some(Severity::Warning)].map(|level| {
                let Some(level) = level else { return cost(&functions) };
                let repaired = Function::all(&snippets::repair(&stripped, level).bytes);
                for function in &repaired {
                    complaints.extend(
                        model::errors(function)
                            .first()
                            .map(|it| format!("{target}: {}: {it:x?}", function.name)),
                    );
                }
                // These restore half of a fence. Without its other half, the wait after the atomic,
                // later code needs more waits than LLVM's, so they are counted apart.
                let mut options = FixOptions::default();
                (options.level, options.allowed) =
                    (level, vec![Rule::find("writeback-wait").unwrap()]);
                let object = CodeObject::parse(&stripped).unwrap();
                let without =
                    cost(&Function::all(&wavemend::fix(&object, &options).unwrap().bytes));
                for_writebacks = cost(&repaired)[0] - without[0];
                without
            });
        let size: usize = functions.iter().map(|it| it.steps.len()).sum();
        println!(
            "{target}, {}, {size}; {by_llvm:?} {by_default:?} {by_warning:?}; {for_writebacks} more for write-backs",
            functions.len()
        );
        let total = |cost: [usize; 2]| cost[0] + cost[1];
        if total(by_default).max(total(by_warning)) * 100 > total(by_llvm) * 102 {
            complaints.push(format!("{target}: over 2% more than LLVM"));
        }
    }
    assert_none(&complaints);
}
