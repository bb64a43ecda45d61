//! libclc with no waits and no nops, repaired.

use wavemend::Severity;
use wavemend_decoder::Class;

use super::corpus;
use crate::model::{self, Function};
use crate::support::llvm;
use crate::support::mutants::{self, Change, Mutation};
use crate::support::snippets::{self, assert_none};

const WAITS: Class = Class::WAIT.union(Class::DEPCTR);
const NOPS: Class = Class::NOP.union(Class::V_NOP);

/// How many waits and idle states there are.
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
        "target, functions, instructions; waits and idle states of LLVM, of fix, of fix --level warning"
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
                cost(&repaired)
            });
        let size: usize = functions.iter().map(|it| it.steps.len()).sum();
        println!(
            "{target}, {}, {size}; {by_llvm:?} {by_default:?} {by_warning:?}",
            functions.len()
        );
        let total = |cost: [usize; 2]| cost[0] + cost[1];
        if total(by_default).max(total(by_warning)) * 100 > total(by_llvm) * 102 {
            complaints.push(format!("{target}: over 2% more than LLVM"));
        }
    }
    assert_none(&complaints);
}
