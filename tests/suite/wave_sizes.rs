//! The wave size of a function that is no kernel.

use wavemend::Severity;

use crate::support::llvm::{assemble_relocatable, function, kernel, link};
use crate::support::snippets::findings;

const WAVE32: &str = "gfx1100";
const WAVE64: &str = "gfx1100 +wavefrontsize64";
const DRAIN: &str = "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)";
const SAVE64: &str = "s_and_saveexec_b64 s[6:7], s[10:11]";
const LOW_HALF: &str = "s_and_b32 exec_lo, exec_lo, s6";
const CALL: &str = "s_getpc_b64 s[8:9]; s_add_u32 s8, s8, f@rel32@lo+4; \
                    s_addc_u32 s9, s9, f@rel32@hi+12; s_swappc_b64 s[30:31], s[8:9]";

fn callee(target: &str, name: &str, body: &str) -> Vec<u8> {
    let body = format!("{DRAIN}; {body}; {DRAIN}; s_setpc_b64 s[30:31]");
    assemble_relocatable(target, &function(name, &body.replace("; ", "\n")))
}

fn launched(target: &str, name: &str, body: &str) -> Vec<u8> {
    let body = format!("{body}; s_endpgm").replace("; ", "\n");
    assemble_relocatable(target, &kernel(target, name, &body))
}

/// Whether the audit finds a fault that `f` has only in wave64, where its mask takes in s5.
fn is_checked_as_wave64(prologue: &str, others: &[&[u8]]) -> bool {
    let body = format!("{prologue}; s_load_b32 s5, s[8:9], 0; v_cndmask_b32 v0, v1, v2, s[4:5]");
    let f = callee(WAVE64, "f", &body);
    let object = link(&[&[f.as_slice()], others].concat(), "");
    let found = findings(&object, Severity::Error);
    found.iter().any(|it| it.function == "f" && it.rule.id() == "load-raw")
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_write_to_the_high_half_of_exec_counts_whatever_else_is_there() {
    let (unrelated, caller) = (launched(WAVE32, "k", "s_nop 0"), launched(WAVE32, "k", CALL));
    let sibling = callee(WAVE32, "g", LOW_HALF);
    let company: [&[&[u8]]; 4] = [&[], &[&unrelated], &[&caller], &[&sibling]];
    let mut missed = Vec::new();
    for prologue in [
        SAVE64,
        &format!("{LOW_HALF}; s_and_b32 exec_hi, exec_hi, s7"),
        &format!("{LOW_HALF}; {SAVE64}"),
        "s_mov_b32 exec_hi, 0",
        "v_readfirstlane_b32 exec_hi, v1",
        &format!("s_branch .Lon; .type d,@object; d: .long -1; .size d, 4; .Lon:; {SAVE64}"),
    ] {
        let passes = |at: &usize| !is_checked_as_wave64(prologue, company[*at]);
        missed.extend((0..company.len()).filter(passes).map(|at| format!("{at}: {prologue}")));
    }
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn wave64_code_casts_doubt_on_functions_that_show_nothing() {
    let (unrelated, caller) = (launched(WAVE32, "k", "s_nop 0"), launched(WAVE32, "k", CALL));
    let sibling = callee(WAVE64, "g", SAVE64);
    let wave64_caller = callee(WAVE64, "g", &format!("{SAVE64}; {CALL}"));
    assert!(is_checked_as_wave64("s_nop 0", &[&unrelated, &sibling]));
    assert!(is_checked_as_wave64("s_nop 0", &[&caller, &wave64_caller]));
    assert!(!is_checked_as_wave64("s_nop 0", &[&caller, &sibling]));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_read_of_the_high_half_counts_unless_a_caller_decides() {
    let read = "s_and_b64 vcc, exec, s[6:7]";
    assert!(is_checked_as_wave64(read, &[&launched(WAVE32, "k", "s_nop 0")]));
    assert!(!is_checked_as_wave64(read, &[&launched(WAVE32, "k", CALL)]));
}

#[test]
#[ignore = "needs LLVM 22"]
fn work_on_the_low_half_alone_means_wave32_unless_the_kernels_differ() {
    assert!(!is_checked_as_wave64(LOW_HALF, &[]));
    assert!(!is_checked_as_wave64("s_and_saveexec_b32 s6, s7", &[]));
    let branch = "s_cbranch_execz .Lon; .Lon:; v_readfirstlane_b32 s6, v1";
    assert!(!is_checked_as_wave64(branch, &[&launched(WAVE32, "k", "s_nop 0")]));
    assert!(is_checked_as_wave64(LOW_HALF, &[&launched(WAVE64, "k", "s_nop 0")]));
    assert!(is_checked_as_wave64(LOW_HALF, &[&launched(WAVE64, "k", CALL)]));
}
