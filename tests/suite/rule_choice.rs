//! `--rule`, `--xnack` and `--level`, and the notes for what only LLVM pads.

use serde_json::Value;

use crate::support::Scratch;

/// One missing wait, which breaks load-raw and then load-waw.
const WAIT: &str = "global_load_dword v1, v0, s[0:1]; v_mov_b32 v2, v1; v_mov_b32 v1, 0";
const NOP: &str = "v_mov_b32 v3, 0; v_mov_b32_dpp v4, v3 row_shr:1";
const CLAUSE: &str = "s_load_dword s4, s[0:1], 0; s_load_dword s0, s[2:3], 0";

fn kernel(target: &str, parts: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write_kernel("k.co", target, &parts.join("; "));
    scratch
}

/// One field of each entry in a list of the first object.
#[track_caller]
fn fields(scratch: &Scratch, command: &str, status: i32, list: &str, field: &str) -> Vec<String> {
    let report = scratch.wavemend(&format!("{command} --format json")).exits(status).json();
    let entries = report["objects"][0][list].as_array().cloned().unwrap_or_default();
    entries.iter().map(|it: &Value| it[field].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn found(scratch: &Scratch, options: &str, status: i32) -> Vec<String> {
    fields(scratch, &format!("audit k.co {options}"), status, "findings", "rule")
}

#[track_caller]
fn repaired(scratch: &Scratch, command: &str) -> Vec<String> {
    fields(scratch, &format!("{command} k.co --dry-run"), 0, "repaired", "rule")
}

fn write_deletion(scratch: &Scratch) {
    scratch.write("edit.toml", "[[edit]]\nfunction = 'k'\nmatch = 's_nop*'\ndelete = true\n");
}

#[test]
#[ignore = "needs LLVM 22"]
fn rules_are_chosen_by_name_or_group() {
    let scratch = kernel("gfx900", &[WAIT, NOP]);
    assert_eq!(found(&scratch, "", 1), ["load-raw", "vgpr-dpp"]);
    assert_eq!(found(&scratch, "--rule hazard", 1), ["vgpr-dpp"]);
    assert_eq!(found(&scratch, "--rule load-waw --rule vgpr-dpp", 1), ["load-waw", "vgpr-dpp"]);
    assert!(found(&scratch, "--rule hazard --allow vgpr-dpp", 0).is_empty());
    assert_eq!(repaired(&scratch, "fix --rule hazard"), ["vgpr-dpp"]);
    assert_eq!(repaired(&scratch, "fix --rule counter"), ["load-raw"]);

    let scratch = kernel("gfx900", &[&NOP.replace("; ", "; s_nop 1; ")]);
    write_deletion(&scratch);
    assert_eq!(repaired(&scratch, "patch --script edit.toml --rule hazard"), ["vgpr-dpp"]);
    assert!(repaired(&scratch, "patch --script edit.toml --rule counter").is_empty());
}

#[test]
fn a_choice_of_no_rule_is_refused() {
    let scratch = Scratch::new();
    scratch.write("k.co", include_bytes!("../../samples/saxpy.co"));
    for (options, complaint) in [
        ("--rule hazards", "no such rule or group; did you mean hazard?"),
        ("--rule load-raw --allow load-raw", "rules that --allow leaves out"),
        ("--xnack any", "on, off"),
    ] {
        let outcome = scratch.wavemend(&format!("audit k.co {options}")).exits(2);
        assert!(outcome.stderr.contains(complaint), "{outcome:?}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn one_baseline_serves_every_choice_of_rules() {
    let scratch = kernel("gfx900", &[WAIT, NOP, CLAUSE]);
    scratch.wavemend("audit k.co --write-baseline all.json").exits(0);
    let whole = scratch.read("all.json");
    for options in ["--rule load-waw", "--rule hazard", "--rule counter", "--xnack off"] {
        let check = scratch.wavemend(&format!("audit k.co --baseline all.json {options}")).exits(0);
        assert!(!check.stdout.contains("stale"), "{check:?}");
        scratch.wavemend(&format!("audit k.co --write-baseline all.json {options}")).exits(0);
        assert!(scratch.read("all.json") == whole, "{options}");
    }

    scratch.wavemend("audit k.co --write-baseline part.json --rule load-waw").exits(0);
    assert!(found(&scratch, "--baseline part.json --rule load-waw", 0).is_empty());
    assert_eq!(found(&scratch, "--baseline part.json", 1), ["vgpr-dpp", "smem-soft-clause"]);

    // A new fault of the chosen rule fails, though it is counted under another.
    scratch.write_kernel("k.co", "gfx900", &[WAIT, &WAIT.replace("v1", "v5")].join("; "));
    assert_eq!(found(&scratch, "--baseline all.json --rule load-waw", 1), ["load-raw"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn xnack_decides_only_for_code_that_was_built_for_either() {
    let parts = [CLAUSE, "s_waitcnt lgkmcnt(0); global_load_dword v1, v0, s[6:7]; s_barrier"];
    let both = ["smem-soft-clause", "barrier-drain"];
    let any = kernel("gfx900", &parts);
    assert_eq!(found(&any, "", 1), both);
    assert_eq!(found(&any, "--xnack on", 1), both);
    assert!(found(&any, "--xnack off", 0).is_empty());
    assert_eq!(repaired(&any, "fix"), both);
    assert!(repaired(&any, "fix --xnack off").is_empty());
    assert_eq!(found(&kernel("gfx900 +xnack", &parts), "--xnack off", 1), both);
    assert!(found(&kernel("gfx900 -xnack", &parts), "--xnack on", 0).is_empty());

    let split = kernel("gfx900", &[&CLAUSE.replace("; ", "; s_nop 0; ")]);
    write_deletion(&split);
    assert_eq!(repaired(&split, "patch --script edit.toml"), ["smem-soft-clause"]);
    assert!(repaired(&split, "patch --script edit.toml --xnack off").is_empty());
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_explicit_level_counts_warnings_without_printing_them() {
    let scratch = kernel("gfx900", &["ds_read_b32 v1, v0; ds_read_b32 v1, v2"]);
    assert!(scratch.wavemend("audit k.co").exits(0).stdout.contains("ds_read_b32"));
    let text = scratch.wavemend("audit k.co --level error").exits(0).stdout;
    assert!(text.contains("1 warning") && !text.contains("ds_read_b32"), "{text}");
    assert!(found(&scratch, "--level error", 0).is_empty());
    assert_eq!(found(&scratch, "--level warning", 1), ["load-waw"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn what_only_llvm_pads_is_explained_and_keeps_its_nops() {
    for (first, second, remark) in [
        (
            "v_readlane_b32 s6, v0, 1; s_mul_i32 s6, s6, 24",
            "v_mov_b32 v2, s6",
            "SALU has rewritten",
        ),
        ("v_mov_b32 v1, 0; v_nop", "v_mov_b32_dpp v1, v2 row_shr:1", "is the destination"),
        ("v_mov_b32 v1, 0; v_nop", "v_add_f32_dpp v1, v2, v1 row_shr:1", "not shuffled"),
    ] {
        let bare = kernel("gfx942", &[first, second]);
        let messages = fields(&bare, "audit k.co --level note", 1, "findings", "message");
        assert!(messages.len() == 1 && messages[0].contains(remark), "{messages:?}");
        assert!(repaired(&bare, "fix").is_empty());

        let padded = kernel("gfx942", &[first, "s_nop 0", second]);
        write_deletion(&padded);
        assert_eq!(repaired(&padded, "patch --script edit.toml").len(), 1);
        padded.wavemend("fix k.co --recompute=nops -o lean.co").exits(0);
        assert!(padded.read("lean.co") == padded.read("k.co"), "{second}");
    }
}
