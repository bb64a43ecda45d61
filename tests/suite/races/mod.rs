//! The race check: what it finds, what it says of it, and how `fix` and `patch` repair it.

mod blanked;
mod semantics;
mod triton;

use wavemend::{AuditOptions, CodeObject, Finding, Group, LdsCoverage, Severity, audit};

use crate::support::llvm::{self, FAMILIES, assemble, compile};
use crate::support::{Scratch, repository};

/// A kernel of 256 work-items on gfx942, with `4 * id` in v1 and its arguments in s[4:7].
fn kernel(body: &str) -> Vec<u8> {
    kernel_for("gfx942 -xnack", ".reqd_workgroup_size: [256, 1, 1]", body)
}

fn kernel_for(target: &str, keys: &str, body: &str) -> Vec<u8> {
    let lanes = if target.starts_with("gfx9") { 64 } else { 32 };
    let text = format!(
        ".amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_kernarg_size 16\n.kernarg_segment_size: 16\n\
         .wavefront_size: {lanes}\n{keys}\ns_load_dwordx4 s[4:7], s[0:1], 0\nv_lshlrev_b32 v1, 2, v0\n{}\n{}\ns_endpgm",
        if lanes == 64 { "s_waitcnt lgkmcnt(0)" } else { "s_wait_kmcnt 0" },
        body.replace("; ", "\n"),
    );
    assemble(target, &llvm::described_kernel(target, "k", &text))
}

fn races_at(bytes: &[u8], level: Severity) -> (Vec<Finding>, LdsCoverage) {
    let mut options = AuditOptions::default();
    (options.level, options.rules) = (level, Some(Group::Race.rules().collect()));
    let audit = audit(&CodeObject::parse(bytes).unwrap(), &options);
    (audit.findings, audit.lds_accesses)
}

/// Such as `error lds-race`.
fn verdicts(bytes: &[u8], level: Severity) -> Vec<String> {
    races_at(bytes, level).0.iter().map(|it| format!("{} {}", it.severity, it.rule.id())).collect()
}

const WRITE: &str = "ds_write_b32 v1, v0; s_waitcnt lgkmcnt(0)";
const READ_OTHER: &str = "v_xor_b32 v2, 0x100, v1; ds_read_b32 v3, v2; s_waitcnt lgkmcnt(0)";
const LOAD: &str = "global_load_dword v9, v1, s[4:5]; s_waitcnt vmcnt(0)";

#[test]
#[ignore = "needs LLVM 22"]
fn each_kind_of_conflict_has_its_rule_and_severity() {
    let first_lane = "v_mov_b32 v2, 0";
    let loop_of = |count: &str, body: &str| {
        format!(
            "s_mov_b32 s8, {count}; .Lloop:; {body}; s_sub_u32 s8, s8, 1; s_cmp_lg_u32 s8, 0; s_cbranch_scc1 .Lloop"
        )
    };
    let table: &[(String, &[&str])] = &[
        (format!("{WRITE}; {READ_OTHER}"), &["error lds-race"]),
        (format!("{WRITE}; s_barrier; {READ_OTHER}"), &[]),
        // A wave's own store does not hide another's from its copy.
        (
            "v_readfirstlane_b32 s8, v0; v_and_b32 v1, 0xff, v1; ds_write_b32 v1, v0; s_waitcnt lgkmcnt(0); \
             s_cmp_lg_u32 s8, 192; s_cbranch_scc1 .Lend; s_mov_b32 m0, 0; s_nop 1; \
             global_load_lds_dword v1, s[4:5]; s_waitcnt vmcnt(0); .Lend:"
                .into(),
            &["note lds-race", "error lds-race"],
        ),
        // Neighbouring bytes of one word.
        ("ds_write_b8 v0, v0; v_xor_b32 v2, 1, v0; ds_read_u8 v3, v2".into(), &[]),
        (format!("{first_lane}; ds_write_b32 v2, v0"), &["note lds-race"]),
        (format!("{first_lane}; ds_write_b32 v2, v0; ds_read_b32 v3, v2"), &["note lds-race"]),
        (format!("{first_lane}; ds_add_u32 v2, v0"), &[]),
        // A wave's own store does not excuse an atomic.
        (
            format!("{first_lane}; ds_write_b32 v2, v2; ds_add_u32 v2, v0"),
            &["note lds-race", "error lds-race"],
        ),
        // LDS is used through flat addresses alone.
        (
            "s_mov_b64 s[8:9], src_shared_base; v_mov_b32 v5, s9; v_mov_b32 v3, s9; v_mov_b32 v4, v1; \
             v_xor_b32 v2, 0x100, v1; flat_store_dword v[4:5], v0; flat_load_dword v6, v[2:3]"
                .into(),
            &["error lds-race"],
        ),
        (format!("{first_lane}; ds_add_u32 v2, v0; ds_read_b32 v3, v2"), &["error lds-race"]),
        (format!("{WRITE}; {first_lane}; ds_add_u32 v2, v0"), &["error lds-race"]),
        // An address or a mask from data, and an opcode that is not modelled.
        (format!("{WRITE}; {LOAD}; ds_read_b32 v3, v9"), &[]),
        (format!("{WRITE}; v_sad_u8 v2, v1, v1, 0; ds_read_b32 v3, v2"), &[]),
        (format!("{WRITE}; {LOAD}; v_cmpx_eq_u32 vcc, 0, v9; {READ_OTHER}"), &[]),
        // EXEC is known again after both arms.
        (
            format!(
                "{WRITE}; {LOAD}; v_cmp_eq_u32 vcc, 0, v9; s_and_saveexec_b64 s[8:9], vcc; s_xor_b64 s[8:9], exec, s[8:9]; \
                 s_or_saveexec_b64 s[8:9], s[8:9]; s_xor_b64 exec, exec, s[8:9]; s_or_b64 exec, exec, s[8:9]; {READ_OTHER}"
            ),
            &["error lds-race"],
        ),
        // A wave polls a flag before it reads.
        (
            format!(
                "{WRITE}; .Lpoll:; ds_read_b32 v4, v1; s_waitcnt lgkmcnt(0); v_cmp_eq_u32 vcc, 0, v4; \
                 s_cbranch_vccnz .Lpoll; {READ_OTHER}"
            ),
            &[],
        ),
        // An exact loop runs out, and a sampled one is run with a small count too.
        (format!("{}; {WRITE}; {READ_OTHER}", loop_of("100", "s_nop 0")), &["error lds-race"]),
        (format!("{}; {WRITE}; {READ_OTHER}", loop_of("s6", "s_nop 0")), &["error lds-race"]),
        (
            format!("s_or_b32 s6, s6, 64; {}; {WRITE}; {READ_OTHER}", loop_of("s6", "s_nop 0")),
            &["warning lds-race"],
        ),
        // Only one value of an argument leads there.
        (
            format!("{WRITE}; s_cmp_lg_u32 s7, 77; s_cbranch_scc1 .Lend; {READ_OTHER}; .Lend:"),
            &["error lds-race"],
        ),
        // VSKIP turns the read off, and a full counter retires the write.
        (format!("{WRITE}; s_setvskip 1, 0; {READ_OTHER}"), &[]),
        (format!("ds_write_b32 v1, v0; {}s_barrier; {READ_OTHER}", "ds_nop; ".repeat(15)), &[]),
        (
            format!("ds_write_b32 v1, v0; {}s_barrier; {READ_OTHER}", "ds_nop; ".repeat(14)),
            &["error lds-barrier-wait"],
        ),
        // A copy that cannot be checked keeps a note.
        (
            format!(
                "{LOAD}; v_readfirstlane_b32 s8, v9; s_mov_b32 m0, s8; global_load_lds_dword v1, s[4:5]; s_barrier"
            ),
            &["note lds-dma-use"],
        ),
    ];
    for (body, expected) in table {
        assert_eq!(verdicts(&kernel(body), Severity::Note), *expected, "{body}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_wave_that_polls_through_lds_direct_is_taken_to_have_waited() {
    let poll = ".Lpoll:; v_cmp_eq_u32_e64 vcc, src_lds_direct, s6; s_cbranch_vccz .Lpoll";
    let verdicts = |between: &str| {
        let body = format!("s_mov_b32 m0, 0; {WRITE}; {between}; {READ_OTHER}");
        verdicts(
            &kernel_for("gfx906 -xnack", ".reqd_workgroup_size: [256, 1, 1]", &body),
            Severity::Warning,
        )
    };
    assert_eq!(verdicts("s_nop 0"), ["error lds-race"]);
    assert_eq!(verdicts(poll), [""; 0]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn dynamic_lds_that_several_arguments_share_is_not_overrun() {
    let source = "kernel __attribute__((reqd_work_group_size(64, 1, 1)))
        void k(global int *out, volatile local int *a, volatile local int *b) {
            int id = __builtin_amdgcn_workitem_id_x();
            a[id] = out[id], b[id] = id;
            out[id] = a[id ^ 63] + b[id / 2];
        }";
    let scratch = Scratch::new();
    scratch.write("k.co", assemble("gfx942", &compile("gfx942", source, "-O2")));
    scratch.wavemend("audit k.co --dynamic-lds 512 --level warning").exits(0);
}

#[test]
#[ignore = "needs LLVM 22"]
fn split_barriers_order_only_what_lies_before_the_signal_and_after_the_wait() {
    let (write, read) =
        ("ds_store_b32 v1, v0; s_wait_dscnt 0", "v_xor_b32 v2, 0x100, v1; ds_load_b32 v3, v2");
    let (signal, wait) = ("s_barrier_signal -1", "s_barrier_wait -1");
    let verdicts = |steps: [&str; 4]| {
        verdicts(
            &kernel_for("gfx1200", ".reqd_workgroup_size: [128, 1, 1]", &steps.join("; ")),
            Severity::Warning,
        )
    };
    assert_eq!(verdicts([write, signal, wait, read]), [""; 0]);
    assert_eq!(verdicts([signal, write, wait, read]), ["error lds-race"]);
    assert_eq!(verdicts([write, signal, read, wait]), ["error lds-race"]);
    assert_eq!(verdicts([write, signal, "s_nop 0", read]), ["error lds-race"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_tensor_wait_that_is_too_weak_is_found() {
    let source = std::fs::read_to_string(repository(
        "tests/cases/open/gfx1250-tensor-refill-without-barrier.ok.s",
    ))
    .unwrap();
    let weaker = source.replace("s_wait_tensorcnt 0x2", "s_wait_tensorcnt 0x3");
    assert_eq!(
        verdicts(&assemble("gfx1250 +xnack", &weaker), Severity::Warning),
        ["error async-lds-use"]
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_counts_say_what_was_not_checked() {
    let body = format!(
        "{WRITE}; {LOAD}; ds_read_b32 v3, v9; s_cmp_eq_u32 0, 0; s_cbranch_scc1 .Lend; {READ_OTHER}; .Lend:"
    );
    let counts = races_at(&kernel(&body), Severity::Warning).1;
    assert_eq!((counts.checked, counts.data_dependent, counts.not_reached), (1, 1, 1));
}

const SYNC: &str = r#"
#define SYNC __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"); __builtin_amdgcn_s_barrier(); \
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
#define KERNEL kernel __attribute__((reqd_work_group_size(256, 1, 1))) void
"#;

#[test]
#[ignore = "needs LLVM 22"]
fn a_missing_barrier_is_found_on_every_family_and_through_calls() {
    let source = SYNC.to_owned()
        + "__attribute__((noinline)) int get(local int *tile, unsigned id) { return tile[id ^ 64]; }
           __attribute__((noinline)) void sync(void) { SYNC; }
           #define BODY local int tile[256]; unsigned id = __builtin_amdgcn_workitem_id_x(); tile[id] = out[id]
           KERNEL bad(global int *out) { BODY; out[id] = tile[id ^ 64]; }
           KERNEL bad_call(global int *out) { BODY; out[id] = get(tile, id); }
           KERNEL good(global int *out) { BODY; SYNC; out[id] = tile[id ^ 64]; }
           KERNEL good_call(global int *out) { BODY; sync(); out[id] = get(tile, id); }";
    for processor in FAMILIES {
        let bytes = assemble(processor, &compile(processor, &source, "-O2 -w -fvisibility=hidden"));
        let (found, counts) = races_at(&bytes, Severity::Warning);
        let kernels: Vec<_> =
            found.iter().map(|it| (&*it.witness.as_ref().unwrap().kernel, &*it.function)).collect();
        assert_eq!(kernels, [("bad", "bad"), ("bad_call", "get")], "{processor}");
        assert_eq!(counts.data_dependent, 0, "{processor}");
    }
}

/// LLVM pull request 220357. The fence's wait is dropped on the first visit of the loop's header,
/// where nothing is in flight yet.
#[test]
#[ignore = "needs LLVM 22"]
fn llvm_22_drops_the_wait_at_a_barrier_in_a_loop_header() {
    let source = SYNC.to_owned()
        + r#"KERNEL k(global int *out, int count) {
            local int tile[512];
            unsigned id = __builtin_amdgcn_workitem_id_x();
            int sum = tile[id] = id;
            SYNC;
            _Pragma("nounroll") for (int trip = 0; trip < count; trip++) {
                SYNC;
                sum += tile[(id ^ 64) + 256 * (trip & 1)];
                tile[id + 256 * (~trip & 1)] = sum;
            }
            out[id] = sum;
        }"#;
    for processor in ["gfx942", "gfx1030", "gfx1100", "gfx1200"] {
        let bytes = assemble(processor, &compile(processor, &source, "-O2 -w"));
        assert_eq!(verdicts(&bytes, Severity::Warning), ["error lds-barrier-wait"], "{processor}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_stated_launch_replaces_the_guess() {
    let scratch = Scratch::new();
    let keys = ".max_flat_workgroup_size: 1024";
    scratch.write("k.co", kernel_for("gfx942 -xnack", keys, &format!("{WRITE}; {READ_OTHER}")));
    let rules = |options: &str, code| {
        let report =
            scratch.wavemend(&format!("audit k.co --format json {options}")).exits(code).json();
        let findings = report["objects"][0]["findings"].as_array().unwrap().iter();
        findings
            .map(|it| format!("{} {}", it["severity"], it["rule"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    assert_eq!(rules("", 0), ["warning lds-race"]);
    assert_eq!(rules("--workgroup 128", 1), ["error lds-race"]);
    assert_eq!(rules("--workgroup 64", 0), [""; 0]);
    assert_eq!(rules("--workgroup 64 --dynamic-lds 512", 0), [""; 0]);
    assert_eq!(rules("--workgroup 64 --dynamic-lds 252", 1), ["error lds-out-of-bounds"]);
    for wrong in ["0", "64,32", "1,1,1,1", "x"] {
        assert!(
            scratch
                .wavemend(&format!("audit k.co --workgroup {wrong}"))
                .exits(2)
                .stderr
                .contains("--workgroup")
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_finding_shows_its_witness_and_fix_waits_before_the_barrier() {
    let scratch = Scratch::new();
    let body = format!(
        "s_cmp_lg_u32 s6, 5; s_cbranch_scc1 .Lend; ds_write_b32 v1, v0; s_barrier; {READ_OTHER}; .Lend:"
    );
    scratch.write("k.co", kernel(&body));
    let text = scratch.wavemend("audit k.co").exits(1).stdout;
    for expected in [
        "timeline: wave 1",
        "| wave 0",
        "the write is still in flight",
        "0x100 to 0x1ff",
        "256 x 1 x 1; argument 0x8 = 5",
    ] {
        assert!(text.contains(expected), "{expected}:\n{text}");
    }
    let report = scratch.wavemend("audit k.co --format json").json();
    let finding = &report["objects"][0]["findings"][0];
    assert_eq!(finding["related"][0]["instruction"], "s_barrier");
    assert_eq!(finding["witness"]["waves"], serde_json::json!([1, 0]));
    assert_eq!(report["summary"]["lds_accesses"]["checked"], 2);

    for level in ["error", "note"] {
        scratch.wavemend(&format!("fix k.co --level {level} -o fixed.co")).exits(0);
        assert!(
            around_barrier(&scratch, "fixed.co")
                .starts_with("ds_write_b32 s_waitcnt s_barrier v_xor")
        );
    }
}

/// The mnemonics from two before the barrier on.
fn around_barrier(scratch: &Scratch, file: &str) -> String {
    let listing = scratch.wavemend(&format!("disasm {file}")).exits(0).stdout;
    let mnemonics: Vec<_> = listing.lines().filter_map(|it| it.split_whitespace().next()).collect();
    mnemonics[mnemonics.iter().position(|&it| it == "s_barrier").unwrap() - 2..].join(" ")
}

#[test]
#[ignore = "needs LLVM 22"]
fn patch_restores_a_wait_before_a_barrier_though_no_race_shows() {
    let scratch = Scratch::new();
    let accesses = [
        "ds_write_b32 v1, v0",
        "global_store_dword v1, v0, s[4:5]",
        "global_load_dword v9, v1, s[4:5]",
    ];
    for access in accesses {
        scratch
            .write("k.co", kernel(&format!("{access}; s_waitcnt vmcnt(0) lgkmcnt(0); s_barrier")));
        scratch.write(
            "edit.toml",
            "[[edit]]\nfunction = \"k\"\nmatch = \"s_waitcnt vmcnt*\"\ndelete = true\n",
        );
        scratch.wavemend("patch k.co --script edit.toml -o patched.co").exits(0);
        assert!(
            around_barrier(&scratch, "patched.co").contains(" s_waitcnt s_barrier"),
            "{access}"
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_baseline_that_accepts_a_warning_on_a_copy_accepts_its_witness() {
    let scratch = Scratch::new();
    let body = "s_mov_b32 m0, 0; s_nop 0; v_cmpx_gt_u32 vcc, 64, v0; global_load_lds_dword v1, s[4:5]; ds_read_b32 v3, v1";
    scratch.write("k.co", kernel(body));
    scratch.write(
        "old.json",
        r#"{"schema": 1, "findings": [{"function": "k", "target": "gfx942:xnack-", "rule": "lds-dma-use",
            "severity": "warning", "producer": "global_load_lds_dword", "consumer": "ds_read_b32", "count": 1}]}"#,
    );
    scratch.wavemend("audit k.co --rule race").exits(1);
    scratch.wavemend("audit k.co --rule race --baseline old.json").exits(0);
}

#[test]
#[ignore = "needs LLVM 22"]
fn endless_loops_are_cut_short() {
    let body = format!("{WRITE}; s_barrier; .Lloop:; {READ_OTHER}; s_branch .Lloop");
    assert_eq!(races_at(&kernel(&body), Severity::Warning).0, []);
}
