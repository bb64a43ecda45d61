use super::{REDUCE, SAXPY, apply_script, code_of, encodings, listing_of, with_samples};
use crate::support::llvm;

/// The lines of `k` after a script of one edit with these keys.
#[track_caller]
fn patched(body: &str, keys: &str) -> String {
    let object = llvm::assemble("gfx900", &llvm::kernel("gfx900", "k", &body.replace("; ", "\n")));
    let patched = apply_script(&object, &format!("[[edit]]\nfunction = 'k'\n{keys}")).unwrap();
    code_of(&listing_of(&patched)).join("; ").replace(":;", ":")
}

#[test]
#[ignore = "needs LLVM 22"]
fn branches_land_where_the_manual_says() {
    let body = "s_cbranch_scc0 .Lx; s_sleep 1; .Lx: s_sleep 2; s_endpgm";
    for (keys, expected) in [
        ("match = 's_sleep 2'\ninsert_before = 's_nop 0'", "s_sleep 1; .L1: s_nop 0; s_sleep 2"),
        ("match = 's_sleep 1'\ninsert_after = 's_nop 0'", "s_sleep 1; s_nop 0; .L1: s_sleep 2"),
        ("at = 8\nreplace = ['s_nop 0', 's_nop 1']", "s_sleep 1; .L1: s_nop 0; s_nop 1"),
        ("at = 4\nexpect = 's_sleep 1'\ndelete = true", ".L1: s_sleep 2"),
        ("match = 's_sleep ?'\ncount = 2\nreplace = 's_nop 0'", "s_nop 0; .L1: s_nop 0"),
    ] {
        assert_eq!(patched(body, keys), format!("s_cbranch_scc0 .L1; {expected}; s_endpgm"));
    }
    let rest = "s_sleep 1; .L1: s_sleep 2; s_endpgm";
    for keys in [
        "match = '* .L1'\nreplace = 's_cbranch_scc1 .L1'",
        "match = 's_cbranch_scc0 1'\nreplace = 's_cbranch_scc1 1'",
    ] {
        assert_eq!(patched(body, keys), format!("s_cbranch_scc1 .L1; {rest}"));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn each_site_has_labels_of_its_own() {
    let expected = "s_cbranch_scc0 .L1; s_nop 0; .L1: s_sleep 1; s_cbranch_scc0 .L2; s_nop 0; .L2: s_sleep 2; s_endpgm";
    for code in ["s_cbranch_scc0 skip\ns_nop 0\nskip:", "s_cbranch_scc0 1\ns_nop 0"] {
        let keys = format!("match = 's_sleep*'\ninsert_before = '''\n{code}'''");
        assert_eq!(patched("s_sleep 1; s_sleep 2; s_endpgm", &keys), expected);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn what_the_user_wrote_stays_and_what_it_lacks_is_added() {
    let code =
        "['s_load_dword s4, s[0:1], 0x0', 's_waitcnt vmcnt(3)', 's_nop 7', 'v_mov_b32 v0, s4']";
    assert_eq!(
        patched("s_endpgm", &format!("at = 0\ninsert_before = {code}")),
        "s_load_dword s4, s[0:1], 0x0; s_waitcnt vmcnt(3); s_nop 7; s_waitcnt lgkmcnt(0); v_mov_b32_e32 v0, s4; s_endpgm"
    );
}

#[test]
fn older_faults_are_reported_and_left() {
    let scratch = with_samples();
    scratch.write("p.toml", "[[edit]]\nfunction = '*'\nat = 0\ninsert_before = 's_sleep 1'");
    let findings = |path: &str| {
        let audit = scratch.wavemend(&format!("audit {path} --format json")).exits(1).json();
        audit["objects"][0]["findings"].as_array().unwrap().len()
    };
    let report =
        scratch.wavemend("patch samples/tile.co --script p.toml -o out.co").exits(0).stdout;
    assert_eq!(report.matches("older[").count(), findings("samples/tile.co"));
    assert_eq!(findings("out.co"), findings("samples/tile.co"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_older_fault_hides_none_that_the_patch_brings() {
    let loads = "global_load_dword v2, v[6:7], off; global_load_dword v1, v[6:7], off; v_not_b32_e32 v3, v1";
    assert_eq!(
        patched(
            &format!("{loads}; s_endpgm"),
            "match = 's_endpgm'\ninsert_before = 'v_not_b32 v4, v2'"
        ),
        format!("{loads}; s_waitcnt vmcnt(1); v_not_b32_e32 v4, v2; s_endpgm")
    );

    let (write, read) = ("v_readfirstlane_b32 s4, v0", "v_readlane_b32 s6, v1, s4");
    assert_eq!(
        patched(
            &format!("{write}; {read}; s_endpgm"),
            &format!("match = 's_endpgm'\ninsert_before = '{read}'")
        ),
        format!("{write}; {read}; s_nop 2; {read}; s_endpgm")
    );
    // A distance that was too short, and that the patch makes shorter.
    assert_eq!(
        patched(
            &format!("{write}; s_sleep 1; {read}; s_endpgm"),
            "match = 's_sleep*'\ndelete = true"
        ),
        format!("{write}; s_nop 3; {read}; s_endpgm")
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_older_hazard_on_one_path_hides_none_on_another() {
    let (short, spaced) = ("v_cmpx_eq_u32 v0, v1", "v_cmpx_eq_u32 v0, v2\nv_not_b32 v9, v9");
    for [first, second] in [[short, spaced], [spaced, short]] {
        let body = format!(
            "s_cbranch_scc1 .L1\n{first}\ns_branch .L2\n.L1: {second}\n.L2: v_permlane16_b32 v3, v4, s0, s1\ns_endpgm"
        );
        let object = llvm::assemble("gfx1100", &llvm::kernel("gfx1100", "k", &body));
        let script = "[[edit]]\nfunction = 'k'\nmatch = 'v_not*'\ndelete = true";
        assert!(
            listing_of(&apply_script(&object, script).unwrap()).contains("v_mov_b32_e32 v4, v4")
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_island_finds_a_place_where_every_other_instruction_forbids_one() {
    let body =
        "s_cbranch_scc1 .L1\n.rept 16380\ns_set_vgpr_msb 0\nv_mov_b32 v1, v2\n.endr\n.L1: s_endpgm";
    let object = llvm::assemble("gfx1250", &llvm::kernel("gfx1250", "k", body));
    let script = format!("[[edit]]\nfunction = 'k'\nat = 4\ninsert_before = {:?}", ["s_nop 0"; 40]);
    assert!(listing_of(&apply_script(&object, &script).unwrap()).contains("s_branch"));
}

#[test]
fn however_it_is_saved_or_spelt_a_script_gives_the_same() {
    let scratch = with_samples();
    let script = "[[edit]]\nfunction = 'saxpy'\nmatch = 'global_load_b32 v2, v3*'\n\
                  insert_after = \"\"\"\ns_sleep 1\nv_mov_b32 v1, v2\n\"\"\"\n";
    let expected = apply_script(SAXPY, script).unwrap();
    assert_ne!(expected, SAXPY);
    let spellings = [
        script.replace(' ', "\t"),
        script.replace(", ", ","),
        script.replace('\n', "\n\n# a comment\n"),
        script
            .replace("s_sleep 1", "  S_SLEEP 1 // why")
            .replace("global_load_b32", "GLOBAL_LOAD_B32"),
        format!("schema = 1\n{script}target = 'gfx1100'"),
    ];
    for (number, file) in encodings(script).into_iter().chain(spellings.map(Vec::from)).enumerate()
    {
        scratch.write("p.toml", file);
        scratch.wavemend("patch samples/saxpy.co --script p.toml -o out.co").exits(0);
        assert!(scratch.read("out.co") == expected, "variant {number}");
    }
}

#[test]
fn a_bad_script_gets_file_line_and_cause_and_nothing_is_written() {
    let scratch = with_samples();
    let second = "match = 's_endpgm'\ndelete = true\n[[edit]]\nfunction = 'sax*'\nmatch = 's_end*'\ninsert_before = 's_nop 0'";
    for (keys, line, cause) in [
        ("match = 's_endpgm'\ninsert_befor = 's_nop 0'", 4, "unknown field `insert_befor`"),
        ("match = 's_trap*'\ndelete = true", 3, "no instruction matches `s_trap*`"),
        ("match = 's_endpgm'\ndelete = true\ntarget = 'gfx900'", 1, "no function matches `saxpy`"),
        ("match = 's_endpgm'\ndelete = true\ntarget = 'gfx9999'", 5, "gfx9999"),
        ("match = 's_clause*'\ncount = 3\ndelete = true", 4, "`count` is 3"),
        ("at = 0\nexpect = 's_nop*'\ndelete = true", 4, "holds `s_clause 0x1`, not `s_nop*`"),
        ("at = 8\ndelete = true", 3, "no instruction starts at offset 0x8"),
        ("at = -4\ndelete = true", 3, "-4"),
        ("at = 0\nmatch = '*'\ndelete = true", 1, "either `match` or `at`"),
        ("at = 0\ndelete = false", 1, "exactly one of"),
        ("at = 0\ndelete = true\nreplace = 's_nop 0'", 1, "exactly one of"),
        ("at = 0\nreplace = ''", 4, "no instruction here"),
        ("at = 0\nreplace = '''\ns_nop 0\n\ns_nap 0\n'''", 7, "s_nop"),
        ("match = '*'\ndelete = true", 1, "no instruction left"),
        ("match = 's_getpc*'\ndelete = true", 1, "no s_getpc above"),
        (second, 5, "overlaps the one on line 1"),
    ] {
        scratch.write("bad.toml", format!("[[edit]]\nfunction = 'saxpy'\n{keys}"));
        let error =
            scratch.wavemend("patch samples/saxpy.co --script bad.toml -o out.co").exits(2).stderr;
        assert!(error.contains(&format!("bad.toml: line {line}: ")), "{keys}: {error}");
        assert!(error.contains(cause) && error.lines().count() == 1, "{keys}: {error}");
        assert!(!scratch.path("out.co").exists());
    }
}

#[test]
fn a_bare_offset_may_hit_only_copies_of_one_function() {
    let scratch = with_samples();
    let script = "[[edit]]\nfunction = 'reduce'\nat = 0\ninsert_before = 's_nop 0'\n";
    scratch.write("p.toml", script);
    scratch.write("all/a.co", REDUCE);
    scratch.write("all/b.co", REDUCE);
    scratch.wavemend("patch all --script p.toml --dry-run").exits(0);

    scratch.write("all/b.co", apply_script(REDUCE, script).unwrap());
    let error = scratch.wavemend("patch all --script p.toml --in-place").exits(2).stderr;
    assert!(error.contains("line 3: `at` hits 2 functions whose code differs"), "{error}");
    assert_eq!(scratch.read("all/a.co"), REDUCE);

    scratch.write("p.toml", format!("{script}member = 'a.*'"));
    scratch.wavemend("patch all --script p.toml --in-place").exits(0);
    assert_eq!(scratch.read("all/a.co"), scratch.read("all/b.co"));
}
