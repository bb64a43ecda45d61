//! A repair for a producer before a loop goes before the loop.

use wavemend::{CodeObject, FixOptions, Patch, Severity};

use crate::support::snippets::{self, Snippet};

const LOAD: &str = "global_load_dword v1, v0, s[0:1]";
const OTHER_LOAD: &str = "global_load_dword v2, v0, s[0:1]";
const STORE: &str = "global_store_dword v0, v9, s[0:1]";
const USE: &str = "v_add_f32 v3, v1, v1";
const USE_BOTH: &str = "v_add_f32 v3, v1, v2";
const AGAIN: &str = "s_cbranch_vccnz .Lloop";
const WRITE_SGPR: &str = "v_readfirstlane_b32 s0, v1";

fn build(target: &str, body: &str) -> Vec<u8> {
    snippets::build(target, [&Snippet::new(body.split("; "), false)])
}

/// With the offsets of its branches, which show on which side of a label an instruction is.
fn code_of(object: &[u8]) -> Vec<String> {
    let object = CodeObject::parse(object).unwrap();
    let kernel = wavemend::decode_functions(&object, &Default::default()).next().unwrap();
    let texts = kernel.instructions.iter().map(|it| it.1.to_string());
    texts.take_while(|text| text != "s_endpgm").collect()
}

/// `fix` must turn the code without the lines that start with `+` into the code with them.
#[track_caller]
fn assert_repair_on(target: &str, body: &str) {
    let faulty: Vec<_> = body.split("; ").filter(|line| !line.starts_with('+')).collect();
    let faulty = build(target, &faulty.join("; "));
    let fixed = snippets::repair(&faulty, Severity::Warning);
    assert_eq!(code_of(&fixed.bytes), code_of(&build(target, &body.replace('+', ""))));
    assert_eq!(snippets::findings(&fixed.bytes, Severity::Warning), []);
}

#[track_caller]
fn assert_repair(body: &str) {
    assert_repair_on("gfx900 -xnack", body);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_wait_goes_before_the_loop_with_the_count_that_it_needs_there() {
    assert_repair(&format!("{LOAD}; +s_waitcnt vmcnt(0); .Lloop:; {USE}; {AGAIN}"));
    assert_repair(&format!(
        "{LOAD}; {OTHER_LOAD}; +s_waitcnt vmcnt(1); .Lloop:; {STORE}; {USE}; {AGAIN}"
    ));
}

#[test]
#[ignore = "needs LLVM 22"]
fn one_wait_before_the_loop_serves_all_consumers_and_is_one_repair() {
    let body = format!(
        "{LOAD}; {OTHER_LOAD}; +s_waitcnt vmcnt(0); .Lloop:; s_cbranch_execz .Lskip; {USE}; \
         {USE_BOTH}; .Lskip:; {AGAIN}; {USE}"
    );
    assert_repair(&body);
    let faulty = build("gfx900 -xnack", &body.replace("+s_waitcnt vmcnt(0); ", ""));
    let repaired = snippets::repair(&faulty, Severity::Warning).repaired;
    let header = repaired[0].address - 4;
    let expected = format!("before the loop at {header:#x}, insert s_waitcnt vmcnt(0)");
    assert_eq!(repaired.iter().map(|it| it.repair.clone()).collect::<Vec<_>>(), [Some(expected)]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_wait_leaves_every_loop_that_does_not_hold_its_producer() {
    let inner = format!(".Lloop:; {USE}; {AGAIN}; s_cbranch_scc1 .Louter");
    assert_repair(&format!("{LOAD}; +s_waitcnt vmcnt(0); .Louter:; s_sleep 1; {inner}"));
    assert_repair(&format!(".Louter:; {LOAD}; +s_waitcnt vmcnt(0); {inner}"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn each_entry_edge_gets_what_it_needs() {
    assert_repair(&format!(
        "s_cbranch_execz .Lloop; {LOAD}; s_cbranch_scc1 .Lelse; +s_waitcnt vmcnt(0); \
         s_branch .Lloop; .Lelse:; {OTHER_LOAD}; +s_waitcnt vmcnt(1); .Lloop:; {USE}; {AGAIN}"
    ));
    assert_repair(&format!(
        "{WRITE_SGPR}; s_cbranch_scc1 .Lelse; +s_nop 2; s_branch .Lloop; .Lelse:; s_sleep 1; \
         s_sleep 1; +s_nop 1; .Lloop:; {STORE}; {AGAIN}"
    ));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_wait_goes_between_a_conditional_branch_and_the_loop_that_it_falls_into() {
    let last = format!("+s_waitcnt vmcnt(0); .Lloop:; {USE}; {AGAIN}; .Lend:");
    assert_repair(&format!("{LOAD}; s_cbranch_scc1 .Lend; {last}"));
    assert_repair(&format!("{LOAD}; .Lfirst:; s_sleep 1; s_cbranch_scc1 .Lfirst; {last}"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn only_the_part_for_a_producer_in_the_loop_stays_there() {
    // Another counter.
    assert_repair(&format!(
        "{LOAD}; +s_waitcnt vmcnt(0); .Lloop:; ds_read_b32 v2, v0; +s_waitcnt lgkmcnt(0); \
         {USE_BOTH}; {AGAIN}"
    ));
    // The same register, loaded again for the next trip.
    assert_repair(&format!(
        "{LOAD}; +s_waitcnt vmcnt(0); .Lloop:; +s_waitcnt vmcnt(2); {USE}; {LOAD}; {STORE}; \
         {STORE}; {AGAIN}"
    ));
    // The wait that the loop needs anyway covers the earlier load.
    assert_repair(&format!(
        "{LOAD}; .Lloop:; {OTHER_LOAD}; +s_waitcnt vmcnt(0); {USE_BOTH}; {AGAIN}"
    ));
    assert_repair(&format!(
        "{WRITE_SGPR}; +s_nop 2; .Lloop:; +s_nop 1; {STORE}; v_readfirstlane_b32 s1, v1; \
         s_sleep 1; s_sleep 1; {AGAIN}"
    ));
}

#[test]
#[ignore = "needs LLVM 22"]
fn nops_go_before_the_loop() {
    assert_repair(&format!(
        "{WRITE_SGPR}; +s_nop 3; .Lloop:; s_sleep 1; {STORE}; {STORE}; {AGAIN}"
    ));
    let trans = "v_rcp_f32 v1, v0; +s_waitcnt_depctr depctr_va_vdst(0)";
    assert_repair_on("gfx1100", &format!("{trans}; .Lloop:; {USE}; {AGAIN}"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_repair_stays_at_its_consumer_where_it_would_slow_down_another_loop() {
    assert_repair(&format!(
        "{LOAD}; .Lfirst:; s_cbranch_scc1 .Lloop; s_sleep 1; s_branch .Lfirst; .Lloop:; \
         +s_waitcnt vmcnt(0); {USE}; {AGAIN}"
    ));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_patch_gets_its_wait_before_an_old_loop_and_before_a_new_one() {
    let old_loop = format!("s_sleep 1; .Lloop:; {USE}; {AGAIN}");
    let new_loop = format!("{LOAD}\nagain:\n{USE}\ns_cbranch_vccnz again");
    let repaired = format!("{LOAD}; s_waitcnt vmcnt(0); .Lloop:; {USE}; {AGAIN}");
    for (body, action, code, expected) in [
        (&*old_loop, "insert_after", LOAD, format!("s_sleep 1; {repaired}")),
        (&old_loop, "replace", LOAD, repaired.clone()),
        ("s_sleep 1", "insert_before", &new_loop, format!("{repaired}; s_sleep 1")),
        ("s_sleep 1", "insert_after", &new_loop, format!("s_sleep 1; {repaired}")),
    ] {
        let bytes = build("gfx900 -xnack", body);
        let object = CodeObject::parse(&bytes).unwrap();
        let script =
            format!("[[edit]]\nfunction = 'snippet0'\nmatch = 's_sleep*'\n{action} = {code:?}");
        let edits = Patch::from_script(&script).unwrap().edits(&object).unwrap();
        let patched = wavemend::apply_and_repair(&object, &edits, &FixOptions::default()).unwrap();
        assert_eq!(
            code_of(&patched.bytes),
            code_of(&build("gfx900 -xnack", &expected)),
            "{script}"
        );
        assert_eq!(patched.layouts, 1, "{script}");
    }
}
