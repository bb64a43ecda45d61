//! Work that is skipped for speed changes no result.

use wavemend::{
    Audit, AuditOptions, CodeObject, Finding, FixOptions, NameFilter, Patch, Severity, Triage,
    apply_and_repair, audit,
};

use crate::control_flow::NOTHING;
use crate::support::llvm::{assemble, described_kernel, function, kernel};
use crate::support::{Scratch, snippets, vendor};

const TARGET: &str = "gfx900 -xnack";
const EARLY_READ: &str = "ds_read_b32 v1, v0\nv_not_b32 v2, v1\ns_waitcnt lgkmcnt(0)\n";
const RACE: &str = "v_lshlrev_b32 v1, 2, v0\nds_write_b32 v1, v0\ns_waitcnt lgkmcnt(0)\n\
    v_xor_b32 v2, 0x100, v1\nds_read_b32 v3, v2\ns_waitcnt lgkmcnt(0)\n\
    .amdhsa_group_segment_fixed_size 1024\n.group_segment_fixed_size: 1024\n";

fn options_at(level: Severity) -> AuditOptions {
    let mut options = AuditOptions::default();
    options.level = level;
    options
}

fn audit_of(bytes: &[u8], options: &AuditOptions) -> Audit {
    audit(&CodeObject::parse(bytes).unwrap(), options)
}

/// Each function is audited with a cache of its own.
fn findings_one_by_one(bytes: &[u8], level: Severity) -> Vec<Finding> {
    let object = CodeObject::parse(bytes).unwrap();
    let program = wavemend::ir::Program::new(&object);
    let alone = |name: &str| {
        let mut options = options_at(level);
        options.functions = NameFilter::new([name]);
        audit(&object, &options).findings
    };
    program.function_ids().flat_map(|id| alone(program.name(id))).collect()
}

/// The rules that each object breaks, when all are audited with one cache.
#[track_caller]
fn rules_with_one_cache(sources: &[String]) -> Vec<Vec<&'static str>> {
    let options = options_at(Severity::Warning);
    let rules = |source: &String| {
        let bytes = assemble(TARGET, source);
        let findings = audit_of(&bytes, &options).findings;
        assert_eq!(findings, findings_one_by_one(&bytes, options.level));
        findings.iter().map(|it| it.rule.id()).collect()
    };
    sources.iter().map(rules).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_copy_has_findings_and_witnesses_of_its_own() {
    let body = format!("{EARLY_READ}{RACE}.reqd_workgroup_size: [256, 1, 1]\ns_endpgm");
    let moved = kernel(TARGET, "before", "s_endpgm") + &described_kernel(TARGET, "second", &body);
    let rules = rules_with_one_cache(&[described_kernel(TARGET, "first", &body), moved]);
    assert!(rules[0].contains(&"load-raw") && rules[0].contains(&"lds-race"), "{rules:?}");
    assert_eq!(rules[0], rules[1]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_same_code_is_checked_again_under_another_note_or_descriptor() {
    let with = |line: &str| described_kernel(TARGET, "k", &format!("{RACE}{line}\ns_endpgm"));
    let one_wave = ".reqd_workgroup_size: [64, 1, 1]";
    let sources = [
        with(one_wave),
        with(".reqd_workgroup_size: [256, 1, 1]"),
        with(&format!("{one_wave}\nv_mov_b32 v40, 0")),
        with(&format!("{one_wave}\nv_mov_b32 v40, 0\n.amdhsa_next_free_vgpr 8")),
    ];
    let counts: Vec<_> = rules_with_one_cache(&sources).iter().map(Vec::len).collect();
    assert_eq!(counts, [0, 1, 0, 1]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_same_caller_is_checked_again_with_another_callee() {
    let call = "s_call_b64 s[30:31], callee\ns_endpgm";
    let with = |register: &str| {
        let callee = format!("s_waitcnt 0\nv_mov_b32 {register}, 0\ns_setpc_b64 s[30:31]");
        kernel(TARGET, "k", call) + &function("callee", &callee)
    };
    let counts: Vec<_> =
        rules_with_one_cache(&[with("v1"), with("v99")]).iter().map(Vec::len).collect();
    assert_eq!(counts, [0, 1]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_cache_keeps_the_results_of_different_options_apart() {
    let bytes = assemble(TARGET, &kernel(TARGET, "k", &format!("{EARLY_READ}s_endpgm")));
    let strict = snippets::audit_options(Severity::Warning);
    let mut lenient = strict.clone();
    lenient.rules = Some(Vec::new());
    let counts = [&lenient, &strict, &lenient].map(|it| audit_of(&bytes, it).findings.len());
    assert_eq!(counts, [0, 1, 0]);
}

#[test]
#[ignore = "needs vendor packages"]
fn shipped_code_has_the_same_findings_with_a_cache_and_the_same_patterns_from_examples() {
    let all = options_at(Severity::Note);
    let mut few = all.clone();
    few.only_examples = true;
    let (mut of_all, mut of_few, mut omitted) = (Triage::default(), Triage::default(), 0);
    let objects = vendor::objects("pennylane-lightning-amdgpu").into_iter().take(6);
    for (number, bytes) in objects.chain(vendor::objects("libhsa-runtime64-1")).enumerate() {
        let (whole, examples) = (audit_of(&bytes, &all), audit_of(&bytes, &few));
        assert_eq!(whole.findings, findings_one_by_one(&bytes, all.level));
        of_all.add(&number.to_string(), &whole);
        of_few.add(&number.to_string(), &examples);
        omitted += whole.findings.len() - examples.findings.len();
    }
    assert!(omitted > 0);
    let summary = |triage: &Triage| -> Vec<_> {
        let row = |pattern: &wavemend::Pattern| {
            let places = pattern.findings.examples.iter().map(|it| (it.0.clone(), it.1.address));
            (pattern.findings.count, pattern.findings.objects.clone(), places.collect::<Vec<_>>())
        };
        triage.patterns().into_iter().map(row).collect()
    };
    assert_eq!(summary(&of_all), summary(&of_few));
}

#[test]
#[ignore = "needs vendor packages"]
fn a_report_is_the_same_on_any_number_of_threads() {
    let package = vendor::package("amd-aiter");
    for format in ["text", "json"] {
        let [one, several] = [1, 5].map(|jobs| {
            let options = format!("--member *gfx942/fmoe_b16* --member *gfx942/pa_a16* --format {format} --jobs {jobs}");
            Scratch::new().wavemend(&format!("audit {} {options}", package.display())).exits(1).stdout
        });
        assert!(one == several, "{format}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_subroutine_that_is_stepped_over_still_uses_its_registers() {
    let around = |before: &str, inside: &str, after: &str| {
        let body = format!(
            "s_call_b64 s[10:11], .Lroutine; global_load_dword v2, v0, s[0:1]; {before}; \
             s_call_b64 s[10:11], .Lroutine; {after}; s_endpgm; \
             .Lroutine:; s_cbranch_vccz .Lback; {inside}; .Lback:; s_setpc_b64 s[10:11]"
        );
        let bytes = assemble(TARGET, &kernel(TARGET, "k", &body.replace("; ", "\n")));
        let findings = snippets::findings(&bytes, Severity::Warning);
        findings.iter().map(|it| it.rule.id()).collect::<Vec<_>>()
    };
    let (nop, wait, other) = ("s_nop 0", "s_waitcnt vmcnt(0)", "v_mov_b32 v3, v4");
    assert_eq!(around(nop, other, nop), NOTHING);
    assert_eq!(around(wait, "v_not_b32 v2, v2", nop), NOTHING);
    assert_eq!(around(nop, "v_not_b32 v3, v2", nop), ["load-raw"]);
    assert_eq!(around(nop, "v_not_b32 v2, v3", nop), ["load-waw"]);
    assert_eq!(around(nop, other, "v_not_b32 v3, v2"), ["load-raw"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_subroutine_may_set_the_value_that_shows_a_fault() {
    let rules = |load: &str, inside: &str, after: &str| {
        let body = format!(
            "s_load_dwordx2 s[4:5], s[0:1], 0\ns_waitcnt 0\nv_mov_b32 v1, 0\n{load}\ns_call_b64 s[10:11], .Lroutine\n\
             s_nop 1\n{after}\ns_endpgm\n.Lroutine:\n{inside}\ns_setpc_b64 s[10:11]"
        );
        let bytes = assemble(TARGET, &kernel(TARGET, "k", &body));
        let findings = snippets::findings(&bytes, Severity::Warning);
        findings.iter().map(|it| it.rule.id()).collect::<Vec<_>>()
    };
    let (load, store) =
        ("s_load_dword s15, s[4:5], 32", "global_store_dword v1, v0, s[8:9] offset:32");
    assert_eq!(rules(load, "s_mov_b32 m0, 3", "s_movrels_b32 s6, s12"), ["load-raw"]);
    assert_eq!(rules(load, "s_mov_b64 s[8:9], s[4:5]", store), ["smem-load-vmem-store"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_hazard_outlives_a_nested_call_unless_the_way_back_is_long_enough() {
    let has_hazard = |nop: u8| {
        let outer = format!(
            "s_waitcnt 0\nv_readfirstlane_b32 s4, v0\ns_call_b64 s[28:29], inner\ns_nop {nop}\n\
             s_setpc_b64 s[30:31]"
        );
        let body = "s_call_b64 s[30:31], outer\nglobal_store_dword v0, v0, s[4:5]\ns_endpgm";
        let source = kernel(TARGET, "k", body)
            + &function("outer", &outer)
            + &function("inner", "s_setpc_b64 s[30:31]");
        let findings = snippets::findings(&assemble(TARGET, &source), Severity::Note);
        findings.iter().any(|it| it.rule.id() == "valu-sgpr-vmem")
    };
    assert_eq!([0, 1, 3].map(has_hazard), [true, false, false]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_patch_that_only_adds_a_nop_lists_the_older_faults_as_any_other_does() {
    let body = format!("{EARLY_READ}v_mov_b32 v5, 0\nv_mov_b32_dpp v6, v5 row_shr:1\ns_endpgm");
    let bytes = assemble(TARGET, &kernel(TARGET, "k", &body));
    let object = CodeObject::parse(&bytes).unwrap();
    let [idle, busy] = ["s_nop 0", "v_mov_b32 v7, 0"].map(|new| {
        let script =
            format!("[[edit]]\nfunction = 'k'\nmatch = 's_endpgm'\ninsert_before = '{new}'");
        let edits = Patch::from_script(&script).unwrap().edits(&object).unwrap();
        let patched = apply_and_repair(&object, &edits, &FixOptions::default()).unwrap();
        assert_eq!((&patched.repaired[..], &patched.remaining[..]), (&[][..], &[][..]));
        patched.older.iter().map(|it| (it.rule.id(), it.address)).collect::<Vec<_>>()
    });
    assert!(idle.iter().any(|it| it.0 == "load-raw") && idle.iter().any(|it| it.0 == "vgpr-dpp"));
    assert_eq!(idle, busy);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_counted_wait_that_spoils_a_later_one_is_repaired() {
    let body = "flat_load_dword v4, v[2:3]\ns_waitcnt vmcnt(0)\nglobal_load_dword v5, v[2:3], off\n\
        global_load_dword v6, v[2:3], off offset:4\ns_waitcnt lgkmcnt(0)\ns_waitcnt vmcnt(1)\n\
        v_add_u32 v4, v4, v5\ns_endpgm";
    let bytes = assemble(TARGET, &kernel(TARGET, "k", body));
    let object = CodeObject::parse(&bytes).unwrap();
    let script = "[[edit]]\nfunction = 'k'\nmatch = 's_waitcnt lgkmcnt(0)'\ninsert_before = 's_waitcnt vmcnt(1)'";
    let edits = Patch::from_script(script).unwrap().edits(&object).unwrap();
    let patched = apply_and_repair(&object, &edits, &FixOptions::default()).unwrap();
    assert_eq!(patched.repaired[0].rule.id(), "flat-both-counters");
    assert_eq!(snippets::findings(&patched.bytes, Severity::Warning), []);
}

#[test]
fn time_shows_the_phases_that_ran_and_leaves_the_report_alone() {
    let scratch = Scratch::new();
    scratch.copy_in("samples");
    let plain = scratch.wavemend("audit samples/tile.co").exits(1);
    let timed = scratch.wavemend("audit samples/tile.co --time").exits(1);
    assert_eq!((&plain.stdout, &*plain.stderr), (&timed.stdout, ""));
    let has =
        |text: &str, phase| text.lines().any(|it| it.starts_with(phase) && it.ends_with(" ms"));
    for phase in ["decode", "counter rules", "hazard rules", "describe", "elapsed"] {
        assert!(has(&timed.stderr, phase), "{}", timed.stderr);
    }
    assert!(!has(&timed.stderr, "verify"));
    assert!(has(
        &scratch.wavemend("fix samples/tile.co -o fixed.co --time").exits(0).stderr,
        "verify"
    ));
}
