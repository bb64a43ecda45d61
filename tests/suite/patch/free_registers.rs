//! `%vtmp0`, `%stmp0` and `disasm --live`.

use super::kernels::*;
use crate::support::{Scratch, campaign_slice, llvm, vendor};

/// The lines that a script adds to a kernel `k` with this `body`, waits and nops aside.
#[track_caller]
fn added(target: &str, body: &str, script: &str) -> Vec<String> {
    let source = llvm::kernel(target, "k", &format!("{body}; s_endpgm").replace("; ", "\n"));
    let object = llvm::assemble(target, &source);
    let old = code(&object, "k");
    let is_new = |line: &String| {
        !old.contains(line) && !line.starts_with("s_wait") && !line.starts_with("s_nop")
    };
    code(&patch(&object, script).bytes, "k").into_iter().filter(is_new).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_temporary_is_dead_aligned_and_not_in_flight() {
    // Nothing reads what the loads bring.
    let body = "s_load_dword s2, s[0:1], 0; global_load_dword v1, v0, s[0:1]; s_sleep 1; \
                s_waitcnt 0; global_store_dword v0, v0, s[0:1]";
    let code = "s_mov_b32 %stmp0, 1; s_mov_b64 %stmp[2:3], 2; s_load_dwordx4 %STMP[4:7], s[0:1], 0; \
                v_mov_b32 %vtmp0, %stmp3; v_cvt_f64_f32 %vtmp[1:2], -%vtmp0";
    let expected = [
        "s_mov_b32 s3, 1",
        "s_mov_b64 s[8:9], 2",
        "s_load_dwordx4 s[4:7], s[0:1], 0x0",
        "v_mov_b32_e32 v4, s9",
        "v_cvt_f64_f32_e64 v[2:3], -v4",
    ];
    assert_eq!(added("gfx942", body, &before("k", "s_sleep*", code)), expected);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_temporary_avoids_what_the_edit_names_and_what_other_lanes_need() {
    let body = "v_mov_b32 v1, 1; s_and_saveexec_b64 s[2:3], 1; s_sleep 1; v_mov_b32 v1, 2; \
                s_mov_b64 exec, s[2:3]; global_store_dword v0, v1, s[0:1]";
    let script = before("k", "s_sleep*", "v_mov_b32 v2, 3; v_not_b32 %vtmp0, v2");
    assert_eq!(added("gfx900", body, &script)[1], "v_not_b32_e32 v3, v2");

    // Without the second write, the first lives on.
    let body = "v_mov_b32 v1, 1; s_sleep 1; v_mov_b32 v1, 2; global_store_dword v0, v1, s[0:1]";
    let script = before("k", "s_sleep*", "v_not_b32 %vtmp0, 0");
    assert_eq!(added("gfx900", body, &script), ["v_not_b32_e32 v1, 0"]);
    let script = script + &edit("k", "v_mov_b32* v1, 2", "delete", "");
    assert_eq!(added("gfx900", body, &script), ["v_not_b32_e32 v2, 0"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_temporary_avoids_the_half_that_a_16_bit_result_leaves() {
    let table = [
        ("gfx900", "v_add_f16 v1, v0, v0", "v1"),
        ("gfx900", "v_mad_u16 v1, v0, v0, v0", "v2"),
        ("gfx900", "v_madak_f16 v1, v0, v0, 0x1234", "v2"),
        ("gfx942", "v_fma_f16 v1, v0, v0, v0 op_sel:[0,0,0,1]", "v2"),
        ("gfx1030", "v_add_f16 v1, v0, v0", "v2"),
        ("gfx1030", "v_pk_add_f16 v1, v0, v0", "v1"),
        ("gfx1030", "v_cvt_f32_f16 v1, v0", "v1"),
        ("gfx1100", "v_add_f16 v1.l, v0.l, v0.l", "v2"),
    ];
    for (target, write, free) in table {
        let body =
            format!("v_mov_b32 v1, 1; s_sleep 1; {write}; global_store_dword v0, v1, s[0:1]");
        let target = if target == "gfx1100" { "gfx1100 +real-true16" } else { target };
        let new = added(target, &body, &before("k", "s_sleep*", "v_not_b32 %vtmp0, 0"));
        assert_eq!(new, [format!("v_not_b32_e32 {free}, 0")], "{write} on {target}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_temporary_keeps_its_value_from_site_to_site() {
    let body = "s_sleep 1; s_mov_b32 s0, 1; s_sleep 2; s_mov_b32 s1, 1; s_sleep 3; s_mov_b32 s2, 1";
    let set = before("k", "s_sleep 1", "s_brev_b32 %stmp0, 1");
    let using =
        |site| added("gfx900", body, &(set.clone() + &before("k", site, "v_mov_b32 v5, %stmp0")));
    assert_eq!(using("s_sleep 2"), ["s_brev_b32 s1, 1", "v_mov_b32_e32 v5, s1"]);
    assert_eq!(using("s_sleep 3"), ["s_brev_b32 s2, 1", "v_mov_b32_e32 v5, s2"]);

    // A counter has to survive the whole loop, and so does what a new branch carries round.
    let body = "s_sleep 1; .Lloop:; s_sleep 2; s_mov_b32 s0, 1; s_cbranch_execz .Lloop";
    let count =
        set.clone() + &edit("k", "s_sleep 2", "insert_after", "s_mul_i32 %stmp0, %stmp0, 3");
    assert_eq!(added("gfx900", body, &count)[1], "s_mul_i32 s1, s1, 3");
    let body = "s_mov_b32 s0, 1; .Lloop:; v_mov_b32 v0, s0; s_cbranch_execz .Lloop; s_sleep 1";
    let back = before("k", "s_sleep 1", "s_brev_b32 %stmp0, 1; s_cbranch_execnz .L1");
    assert_eq!(added("gfx900", body, &back)[0], "s_brev_b32 s1, 1");
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_count_is_raised_only_if_nothing_is_free() {
    for object in BOTH.map(compiled) {
        let vgprs = |site| {
            let script = before("plain", site, "v_mov_b32 %vtmp0, 0");
            kernel(&patch(&object, &script).bytes, "plain").vgprs
        };
        let had = kernel(&object, "plain").vgprs;
        assert_eq!([vgprs("global_load*"), vgprs("global_store*")], [had, had + 1]);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_temporary_in_a_callee_is_none_that_a_caller_keeps() {
    for object in BOTH.map(compiled) {
        let chosen = |function| {
            let patched = patch(&object, &before(function, "s_setpc*", "v_not_b32 %vtmp0, 7"));
            assert_eq!(patched.notices, []);
            let line = code(&patched.bytes, function).into_iter().find(|it| it.ends_with(", 7"));
            line.unwrap().split([' ', ',']).nth(1).unwrap()[1..].parse::<u32>().unwrap()
        };
        assert!(chosen("leaf") >= kernel(&object, "direct").vgprs);
        // Any of the first 32 may hold a result for a caller that cannot be seen.
        assert_eq!(chosen("exported"), 32);
    }
    // Only a kernel calls `f`, and it keeps v1 in the lanes that are off, and v2 in the others.
    let caller = "v_mov_b32 v1, 1\ns_and_saveexec_b64 s[2:3], 1\nv_mov_b32 v2, 1\ns_call_b64 s[30:31], f\n\
                  v_mov_b32 v1, v2\ns_mov_b64 exec, s[2:3]\nglobal_store_dword v0, v1, s[0:1]\ns_endpgm";
    let callee =
        llvm::function("f", "s_waitcnt 0\ns_setpc_b64 s[30:31]").replace(".protected", ".hidden");
    let object = llvm::assemble("gfx900", &(llvm::kernel("gfx900", "k", caller) + &callee));
    let patched =
        patch(&object, &before("f", "s_setpc*", "s_brev_b32 %stmp0, 1; v_not_b32 %vtmp0, %stmp0"));
    assert_eq!(code(&patched.bytes, "f")[1..3], ["s_brev_b32 s4, 1", "v_not_b32_e32 v3, s4"]);

    let whole_wave = "s_waitcnt 0\ns_or_saveexec_b64 s[4:5], -1\ns_sleep 1\ns_mov_b64 exec, s[4:5]\n\
                      s_sleep 2\ns_setpc_b64 s[30:31]";
    let object = llvm::assemble("gfx900", &llvm::function("f", whole_wave));
    assert_refused(
        &object,
        &before("f", "s_sleep 1", "v_mov_b32 %vtmp0, 0"),
        &["no register is free"],
    );
    assert_quiet(&object, &before("f", "s_sleep 2", "v_mov_b32 %vtmp0, 0"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_dual_instruction_gets_the_banks_that_its_numbers_have() {
    let body = "v_mov_b32 v1, 0; s_sleep 1; global_store_b32 v1, v1, s[0:1]";
    let dual = before("k", "s_sleep*", "v_dual_mov_b32 %vtmp0, 1 :: v_dual_mov_b32 %vtmp1, 2");
    assert_eq!(added("gfx1100", body, &dual), ["v_dual_mov_b32 v0, 1 :: v_dual_mov_b32 v5, 2"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_temporary_that_cannot_work_is_refused_at_its_line() {
    let object = compiled("gfx942");
    for (code, cause) in [
        ("v_mov_b32 v0, %vtmp3", "%vtmp3 is read, and nothing"),
        ("v_mov_b32 %vtmp, 0", "write %vtmp0"),
        ("s_mov_b64 %stmp[63:64], 0", "below 64"),
        ("s_mov_b64 %stmp0, 0", "line 4"),
    ] {
        assert_refused(&object, &before("plain", "s_endpgm", code), &["line 4", cause]);
    }
    let body = "s_set_vgpr_msb 0x40\ns_sleep 1\ns_set_vgpr_msb 0x4000\ns_endpgm";
    let banked = llvm::assemble("gfx1250", &llvm::kernel("gfx1250", "k", body));
    assert_refused(&banked, &before("k", "s_sleep*", "v_mov_b32 %vtmp0, 0"), &["banks"]);
    assert_quiet(&banked, &before("k", "s_endpgm", "v_mov_b32 %vtmp0, 0"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_listing_shows_live_and_free_registers_and_still_applies() {
    let (scratch, object) = (Scratch::new(), compiled("gfx942"));
    scratch.write("k.co", &object);
    let listing = scratch.wavemend("disasm k.co --live").exits(0).stdout;
    assert!(listing.contains("  live: s[0:2] exec scc v0  free: s[3:9] v[1:3]\n"), "{listing}");
    assert_eq!(patch(&object, &listing).bytes, object);

    let json = scratch.wavemend("disasm k.co --live --function branchy --format json").json();
    let branch = &json["objects"][0]["functions"][0]["instructions"][3];
    assert_eq!(branch["live"], serde_json::json!(["s[0:2]", "exec", "scc", "v0"]));
    assert_eq!(branch["free"], serde_json::json!(["s[3:9]", "v[1:3]"]));
}

/// The guards work on the result, and follow values forward. So they check the choice of temporaries.
#[test]
#[ignore = "needs the vendor packages"]
fn temporaries_all_over_shipped_code_overwrite_nothing() {
    let script =
        edit("*", "s_waitcnt*", "insert_after", "v_not_b32 %vtmp0, 0; s_mov_b64 %stmp[0:1], 0");
    for object in campaign_slice(vendor::objects("libhsa-runtime64-1"), 3) {
        assert_quiet(&object, &script);
    }
}
