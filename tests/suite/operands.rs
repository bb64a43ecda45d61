//! Modes, addresses and unlisted operands: what an instruction really touches.

use crate::control_flow::{NOTHING, verdicts, verdicts_on};
use crate::support::llvm::kernel_with;

#[test]
#[ignore = "needs LLVM 22"]
fn a_repair_is_no_evidence_of_where_a_flat_access_goes() {
    let body = "flat_load_dword v1, v[2:3]; s_load_dword s0, s[4:5], 0; s_not_b32 s1, s0; v_not_b32 v0, v1; s_endpgm";
    let expected = ["error load-raw s_not_b32", "error load-raw v_not_b32_e32"];
    assert_eq!(verdicts("gfx900 -xnack", body), expected);
    let own_wait = body.replace("v_not", "s_waitcnt lgkmcnt(0); v_not");
    let expected = ["error load-raw s_not_b32", "warning flat-both-counters v_not_b32_e32"];
    assert_eq!(verdicts("gfx900 -xnack", &own_wait), expected);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_load_to_lds_waits_for_a_valu_that_wrote_m0() {
    // LLVM's assembler refuses `v_readfirstlane_b32 m0, v0`.
    let body =
        |nop| format!(".long 0x7ef80500; s_nop {nop}; global_load_dword v[2:3], off lds; s_endpgm");
    assert_eq!(verdicts("gfx90a", &body(3)), ["error valu-sgpr-vmem global_load_dword"]);
    assert_eq!(verdicts("gfx90a", &body(4)), NOTHING);
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_image_load_with_lwe_writes_one_more_register() {
    let body = |flag| {
        format!("image_load v0, v2, s[0:7] dmask:1 dim:1D {flag}; v_not_b32 v3, v1; s_endpgm")
    };
    assert_eq!(verdicts("gfx1030", &body("lwe")), ["error load-raw v_not_b32_e32"]);
    assert_eq!(verdicts("gfx1030", &body("glc")), NOTHING);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_skipped_operation_may_not_count() {
    let body = |skip: &str| {
        format!(
            "global_load_dword v1, v0, s[0:1]; s_setvskip {skip}, 0; global_atomic_add v0, v0, s[0:1]; s_setvskip 0, 0; \
             s_waitcnt vmcnt(1); v_not_b32 v2, v1; s_endpgm"
        )
    };
    assert_eq!(verdicts("gfx942 -xnack", &body("s4")), ["warning load-raw v_not_b32_e32"]);
    assert_eq!(verdicts("gfx942 -xnack", &body("0")), NOTHING);
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_indexed_operand_may_be_any_later_register() {
    let body = |base: u8| {
        format!(
            "ds_read_b32 v8, v0; s_set_gpr_idx_on s4, gpr_idx(SRC0); v_mov_b32 v1, v{base}; s_set_gpr_idx_off; s_endpgm"
        )
    };
    assert_eq!(verdicts("gfx900", &body(8)), ["warning load-raw v_mov_b32_e32"]);
    assert_eq!(verdicts("gfx900", &body(4)), ["note load-raw v_mov_b32_e32"]);
    assert_eq!(verdicts("gfx900", &body(9)), NOTHING);
}

#[test]
#[ignore = "needs LLVM 22"]
fn lds_buffers_are_told_apart_by_their_addresses() {
    let body = |address: &str| {
        format!(
            "s_movk_i32 s8, 0x1000; s_add_u32 m0, s8, 0x1000; v_lshlrev_b32 v1, 2, v0; \
             buffer_load_dword v1, s[4:7], 0 offen lds; ds_read_b32 v2, {address}; s_endpgm"
        )
    };
    assert_eq!(verdicts("gfx942", &body("v1 offset:8192")), ["warning lds-dma-use ds_read_b32"]);
    assert_eq!(verdicts("gfx942", &body("v5")), ["note lds-dma-use ds_read_b32"]);
    assert_eq!(verdicts("gfx942", &body("v1")), NOTHING);
}

#[test]
#[ignore = "needs LLVM 22"]
fn on_gfx8_a_flat_address_from_the_lds_aperture_needs_both_counters() {
    let directives = ".amdhsa_next_free_vgpr 64; .amdhsa_next_free_sgpr 64; \
        .amdhsa_user_sgpr_private_segment_buffer 1; .amdhsa_user_sgpr_queue_ptr 1";
    let found = |offset: u8| {
        let body = format!(
            "s_load_dword s8, s[4:5], {offset}; s_waitcnt lgkmcnt(0); v_mov_b32 v2, s8; v_cndmask_b32 v1, 0, v2, vcc; \
             flat_load_dword v3, v[0:1]; s_waitcnt vmcnt(0); v_not_b32 v4, v3; s_endpgm"
        );
        verdicts_on("gfx803", &kernel_with("gfx803", "k", &body, directives))
    };
    assert_eq!(found(0x40), ["warning flat-both-counters v_not_b32_e32"]);
    assert_eq!(found(0x48), ["note flat-both-counters v_not_b32_e32"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn beside_a_flat_access_gfx9_trusts_no_count() {
    let body = "flat_load_dword v1, v[4:5]; global_load_dword v2, v0, s[0:1]; \
        s_waitcnt vmcnt(1) lgkmcnt(0); v_not_b32 v3, v1; s_endpgm";
    assert_eq!(verdicts("gfx900 -xnack", body), ["warning flat-both-counters v_not_b32_e32"]);
    assert_eq!(verdicts("gfx1030", body), NOTHING);
}

#[test]
#[ignore = "needs LLVM 22"]
fn half_of_a_flat_store_does_not_show_that_it_was_translated() {
    let body = "flat_store_b32 v[0:1], v6; s_wait_dscnt 0; v_mov_b32 v0, 0; s_endpgm";
    assert!(verdicts("gfx1250", body).contains(&"error xcnt-source-war v_mov_b32_e32".to_owned()));
}

#[test]
#[ignore = "needs LLVM 22"]
fn only_gfx1250_loads_its_banks_from_any_write_of_mode() {
    let body = "s_set_vgpr_msb 0x40; global_load_b32 v1, v[2:3], off; s_set_vgpr_msb 0x4001; v_nop; v_nop; \
        s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), 0; v_not_b32 v4, v1; s_endpgm";
    assert!(verdicts("gfx1251", body).contains(&"error load-raw v_not_b32_e32".to_owned()));
}

#[test]
#[ignore = "needs LLVM 22"]
fn operands_that_are_unlisted_or_beside_a_relative_one_need_their_waits() {
    let load = "global_load_dword v1, v[2:3], off";
    for (target, body) in [
        ("gfx1030", format!("{load}; v_movreld_b32 v10, v1")),
        ("gfx1030", format!("{load}; v_movrels_b32 v1, v10")),
        ("gfx900", "s_load_dwordx2 flat_scratch, s[0:1], 0; scratch_load_dword v1, v0, off".into()),
        ("gfx803", "s_load_dwordx2 flat_scratch, s[0:1], 0; flat_load_dword v1, v[2:3]".into()),
    ] {
        let found = verdicts(target, &format!("{body}; s_endpgm"));
        assert!(found.len() == 1 && found[0].starts_with("error load-"), "{body}: {found:?}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_copy_or_an_invalidation_shows_no_translation_to_be_done() {
    for body in [
        "global_load_b32 v1, v[2:3], off; global_load_async_to_lds_b32 v5, v[6:7], off; s_wait_loadcnt 1; v_mov_b32 v2, 0",
        "s_load_b32 s4, s[0:1], 0; global_inv; s_mov_b32 s0, 0",
    ] {
        let found = verdicts("gfx1250", &format!("{body}; s_endpgm"));
        assert!(
            found.iter().any(|it| it.starts_with("error xcnt-source-war")),
            "{body}: {found:?}"
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_preloaded_pointer_is_no_argument_pointer() {
    let directives = ".amdhsa_next_free_vgpr 64; .amdhsa_next_free_sgpr 64; .amdhsa_user_sgpr_kernarg_segment_ptr 1; \
        .amdhsa_user_sgpr_count 4; .amdhsa_user_sgpr_kernarg_preload_length 2";
    let found = |base: &str| {
        let body = format!(
            "s_branch .Lbody; .fill 63, 4, 0xbf800000; .Lbody:; v_mov_b32 v1, 0; s_load_dword s8, {base}, 0; \
             global_store_dword v1, v0, s[2:3]; s_endpgm"
        );
        verdicts_on("gfx942", &kernel_with("gfx942", "k", &body, directives))
    };
    assert_eq!(found("s[2:3]"), ["warning smem-load-vmem-store global_store_dword"]);
    assert_eq!(found("s[0:1]"), NOTHING);
}
