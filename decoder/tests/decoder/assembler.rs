//! What the assembler takes besides the printer's own text, and what it says when it refuses.

use crate::{assemble, isa};

#[test]
fn takes_the_usual_shorthands() {
    let cases = [
        ("gfx900", "  V_ADD_F32 v0, 0x3f800000, v1 ; one", "v_add_f32_e32 v0, 1.0, v1"),
        ("gfx900", "v_add_f32 v0, v1, s2", "v_add_f32_e64 v0, v1, s2"),
        (
            "gfx900",
            "v_mul_f32 v0, abs(v1), neg(v2) mul:2 clamp",
            "v_mul_f32_e64 v0, |v1|, -v2 clamp mul:2",
        ),
        ("gfx900", "v_mov_b32 v0, 1.5", "v_mov_b32_e32 v0, 0x3fc00000"),
        ("gfx900", "v_add_f16 v0, 0.1, v1", "v_add_f16_e32 v0, 0x2e66, v1"),
        ("gfx900", "v_fma_f32_e64 v[0], v1, v2, v3", "v_fma_f32 v0, v1, v2, v3"),
        ("gfx900", "v_cmp_eq_u32 v0, v1", "v_cmp_eq_u32_e32 vcc, v0, v1"),
        (
            "gfx900",
            "v_mov_b32 v0, v1 row_shr:1",
            "v_mov_b32_dpp v0, v1 row_shr:1 row_mask:0xf bank_mask:0xf",
        ),
        ("gfx900", "s_waitcnt lgkmcnt(0) & vmcnt(17)", "s_waitcnt vmcnt(17) lgkmcnt(0)"),
        ("gfx900", "s_waitcnt 0", "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)"),
        ("gfx900", "s_load_dword s0, s[2:3]", "s_load_dword s0, s[2:3], 0x0"),
        ("gfx900", "s_branch -1", "s_branch 65535"),
        ("gfx900", "s_addc_u32 s1, s1, lit(0)", "s_addc_u32 s1, s1, lit(0x0)"),
        ("gfx900", "s_mov_b64 s[0:1], shared_base", "s_mov_b64 s[0:1], src_shared_base"),
        ("gfx900", "image_load v0, v[1:2], s[0:7] dmask:1", "image_load v0, v1, s[0:7] dmask:0x1"),
        (
            "gfx942",
            "v_mfma_f32_4x4x1f32 a[0:3], v0, v1, 0",
            "v_mfma_f32_4x4x1_16b_f32 a[0:3], v0, v1, 0",
        ),
        ("gfx1030", "s_load_dword s0, s[2:3], 0", "s_load_dword s0, s[2:3], null"),
        ("gfx1100", "global_load_dword v0, v[2:3], off", "global_load_b32 v0, v[2:3], off"),
        ("gfx1100", "v_add_f16 v0, v1, v2", "v_add_f16_e32 v0.l, v1.l, v2.l"),
        (
            "gfx1100",
            "v_add_f16 v200.h, v1.l, v2.l",
            "v_add_f16_e64 v200.h, v1.l, v2.l op_sel:[0,0,1]",
        ),
        (
            "gfx1200",
            "v_dual_mul_f32 v6, v3, v5::v_dual_mul_f32 v7, v2, v5",
            "v_dual_mul_f32 v6, v3, v5 :: v_dual_mul_f32 v7, v2, v5",
        ),
        ("gfx1200", "s_add_u32 s0, s1, s2", "s_add_co_u32 s0, s1, s2"),
        (
            "gfx1200",
            "s_getreg_b32 s0, hwreg(HW_REG_MODE)",
            "s_getreg_b32 s0, hwreg(HW_REG_WAVE_MODE)",
        ),
        ("gfx900", "v_cmp_lt_i64 vcc, -100, v[0:1]", "v_cmp_lt_i64_e32 vcc, 0xffffff9c, v[0:1]"),
        ("gfx900", "s_ashr_i64 s[0:1], -100, 1", "s_ashr_i64 s[0:1], 0xffffff9c, 1"),
        ("gfx1250", "s_mov_b64 s[0:1], -17", "s_mov_b64 s[0:1], 0xffffffffffffffef"),
    ];
    for (processor, line, printed) in cases {
        assert_eq!(assemble(processor, line).to_string(), printed);
    }
}

#[test]
fn says_where_and_why_it_refuses() {
    let cases = [
        ("gfx900", "", 1, "expected an instruction"),
        (
            "gfx900",
            " v_ad_f32 v0, v1, v2",
            2,
            "unknown instruction `v_ad_f32`; did you mean `v_add_f32`?",
        ),
        ("gfx900", "v_pipeflush", 1, "gfx900 has no `v_pipeflush`"),
        ("gfx900", "v_add_f32 v0, v1", 17, "expected a VGPR"),
        ("gfx900", "v_mov_b32 v256, 0", 11, "gfx900 has no v256"),
        (
            "gfx900",
            "s_mov_b32 s0, v1",
            15,
            "v1 cannot be used here: expected an SGPR or a constant",
        ),
        ("gfx900", "s_mov_b64 s[1:2], 0", 11, "s[1:2] must start at a multiple of 2"),
        ("gfx900", "s_mov_b64 s0, 0", 11, "s0 should be 2 registers"),
        (
            "gfx900",
            "s_add_u32 s0, 100, 200",
            20,
            "200 is a second literal, but an instruction holds one",
        ),
        (
            "gfx900",
            "v_fma_f32 v0, v1, v2, 100",
            23,
            "100 is no inline constant, and this encoding takes no literal",
        ),
        (
            "gfx900",
            "v_add_f32 v0, s1, s2",
            11,
            "it reads 2 SGPRs or literals, but gfx900 allows 1 here",
        ),
        ("gfx900", "v_add_f16 v0, 1e9, v1", 15, "1e9 does not fit this operand"),
        ("gfx900", "s_waitcnt vmcnt(64)", 17, "64 is not a whole number from 0 to 63"),
        (
            "gfx900",
            "ds_read_b32 v0, v1 glc",
            20,
            "expected a modifier that this instruction takes, found `glc`",
        ),
        (
            "gfx900",
            "buffer_load_dword v0, v1, s[0:3], 0",
            23,
            "v1 is not used with these modifiers: write `off`",
        ),
        (
            "gfx900",
            "flat_atomic_add v0, v[2:3], v4",
            17,
            "a modifier is missing, or does not go with these operands",
        ),
        ("gfx90a", "v_add_f64 v[3:4], v[0:1], v[0:1]", 11, "v[3:4] must be even-aligned on gfx90a"),
        (
            "gfx1100",
            "v_dual_mov_b32 v0, v4 :: v_dual_mov_b32 v1, v8",
            16,
            "v4 and v8 are in the same VGPR bank",
        ),
        // Each of these could be encoded, as something that it does not say.
        (
            "gfx1200",
            "global_load_b32 v0, v[0:1], off th:TH_LOAD_BYPASS",
            36,
            "TH_LOAD_BYPASS does not go with this scope",
        ),
        (
            "gfx1200",
            "global_load_b32 v0, v[0:1], off th:TH_LOAD_LU scope:SCOPE_SYS",
            36,
            "TH_LOAD_LU does not go with this scope",
        ),
        (
            "gfx906",
            "s_mov_b64 s[0:1], -100",
            19,
            "-100 would change: this operand does not sign-extend a literal",
        ),
        (
            "gfx906",
            "v_rcp_f64 v[0:1], -100",
            19,
            "-100 would change: this operand does not sign-extend a literal",
        ),
        ("gfx906", "v_add3_u32 v0, v1, 4+8", 21, "an operand cannot be an expression"),
        (
            "gfx803",
            "ds_swizzle_b32 v0, v1 offset:swizzle(FFT,5)",
            38,
            "expected one of QUAD_PERM, SWAP, REVERSE, BROADCAST, BITMASK_PERM, found `FFT,5)`",
        ),
        ("gfx1030", "s_load_dword s0, null, 0", 18, "null cannot be encoded in this operand"),
        (
            "gfx1250",
            "v_mov_b32 v0, lit64(0x123456789)",
            15,
            "lit64(0x123456789) does not fit this operand",
        ),
        ("gfx900", "s_cmpk_eq_u32 s0, -1", 19, "-1 is not a whole number from 0 to 65535"),
        (
            "gfx1100",
            "s_delay_alu instid0(VALU_DEP_1) | instid0(VALU_DEP_2)",
            35,
            "expected one of instskip, instid1, found `instid0(VALU_DEP_2)`",
        ),
        (
            "gfx900",
            "s_mov_b32 s0, -0xffffffffffffffff",
            15,
            "expected a number, found `-0xffffffffffffffff`",
        ),
    ];
    for (processor, line, column, cause) in cases {
        let error = isa(processor).assemble(line).unwrap_err();
        assert_eq!((error.column(), &*error.to_string()), (column, cause), "{line}");
    }
}

#[test]
fn an_error_among_several_lines_names_its_line() {
    let error = isa("gfx900").assemble_lines("s_nop 0\r\n\n// nothing\n\ts_nop v0\n").unwrap_err();
    assert_eq!((error.line(), error.column()), (4, 8));
}
