//! The facts that LLVM cannot confirm: roles, halves, counters, offsets and banks.

use wavemend_decoder::{Class, Counter, Effects, Half, Isa, Operand, Operation, Registers, Role};

use crate::{assemble, isa};

/// Such as `Dst=v0 Src0:s[0:1]`, with `=` for a write.
fn summary(isa: Isa, effects: Effects) -> String {
    let accesses = effects.accesses().iter().map(|access| {
        let half = [(Half::Low, ".l"), (Half::High, ".h")]
            .into_iter()
            .find(|(half, _)| *half == access.half);
        let mark = if access.is_write { '=' } else { ':' };
        format!(
            "{:?}{mark}{}{}",
            access.role,
            isa.register_name(access.registers),
            half.map_or("", |half| half.1)
        )
    });
    accesses.collect::<Vec<_>>().join(" ").replace("Implicit", "")
}

#[test]
fn accesses_have_their_roles() {
    let cases = [
        ("gfx900", "s_cmpk_eq_u32 s1, 5", "Src0:s1 =scc"),
        ("gfx900", "s_addk_i32 s1, 5", "Dst=s1 Src2:s1 =scc"),
        ("gfx900", "s_cmov_b32 s0, s1", "Dst=s0 Kept:s0 Src0:s1 :scc"),
        (
            "gfx900",
            "v_addc_co_u32 v0, vcc, v1, v2, vcc",
            "Dst=v0 CarryOut=vcc Src0:v1 Src1:v2 Mask:vcc :exec",
        ),
        ("gfx900", "v_cndmask_b32 v0, v1, v2, s[4:5]", "Dst=v0 Src0:v1 Src1:v2 Mask:s[4:5] :exec"),
        (
            "gfx950",
            "v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:7], v[8:13], 0, v20, v21 op_sel_hi:[0,0,0] cbsz:4 blgp:2",
            "Dst=v[0:3] Src0:v[4:7] Src1:v[8:13] Index:v20 Index:v21 :exec",
        ),
        ("gfx900", "v_mac_f32 v0, v1, v2", "Dst=v0 Src2:v0 Src0:v1 Src1:v2 :exec"),
        ("gfx900", "v_writelane_b32 v0, s1, 2", "Dst=v0 Kept:v0 Src0:s1"),
        ("gfx803", "v_movreld_b32 v0, v1", "Dst=v0 Src0:v1 :exec :m0"),
        ("gfx900", "v_mov_b32 v0, v1 row_shr:1", "Dst=v0 Kept:v0 Src0:v1 :exec"),
        (
            "gfx900",
            "v_mov_b32 v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE",
            "Dst=v0 Kept:v0 Src0:v1 :exec",
        ),
        ("gfx900", "v_mov_b32 v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PAD", "Dst=v0 Src0:v1 :exec"),
        (
            "gfx900",
            "global_load_short_d16_hi v0, v[2:3], off",
            "Dst=v0.h Kept:v0.l Address:v[2:3] :exec",
        ),
        ("gfx803", "ds_write_b32 v0, v1", "Address:v0 Data:v1 :exec :m0"),
        ("gfx900", "ds_write_b32 v0, v1", "Address:v0 Data:v1 :exec"),
        ("gfx900", "ds_write_b32 v0, v1 gds", "Address:v0 Data:v1 :exec :m0"),
        (
            "gfx600",
            "buffer_atomic_add v0, off, s[4:7], s8 glc",
            "Dst=v0 Data:v0 Base:s[4:7] Offset:s8 :exec",
        ),
        ("gfx900", "buffer_load_dword off, s[4:7], 0 lds", "Base:s[4:7] :exec :m0"),
        (
            "gfx1030",
            "image_atomic_add v0, v1, s[0:7] dmask:1 dim:1D",
            "Data:v0 Address:v1 Base:s[0:7] :exec_lo",
        ),
        ("gfx1030", "v_cmpx_eq_u32 v0, null", "Src0:v0 :exec_lo =exec_lo"),
        ("gfx1100", "s_mov_b32 m0, null", "Dst=m0"),
        ("gfx1100", "v_mov_b16 v0.h, v1.l", "Dst=v0.h Src0:v1.l :exec_lo"),
        (
            "gfx942",
            "v_smfmac_f32_16x16x32_f16 a[0:3], v[0:1], v[2:5], v6",
            "Dst=a[0:3] Src2:a[0:3] Src0:v[0:1] Src1:v[2:5] Index:v6 :exec",
        ),
    ];
    for (processor, line, expected) in cases {
        assert_eq!(
            summary(isa(processor), assemble(processor, line).effects()),
            expected,
            "{line}"
        );
    }
}

#[test]
fn banks_follow_the_role() {
    let cases = [
        ("v_fma_f32 v0, v1, v2, v3", "Dst=v768 Src0:v1 Src1:v258 Src2:v515 :exec_lo"),
        ("v_fmac_f32 v0, s1, v2", "Dst=v768 Src2:v768 Src0:s1 Src1:v258 :exec_lo"),
        ("v_fmamk_f32 v0, v1, 0x100, v2", "Dst=v768 Src0:v1 Src2:v514 :exec_lo"),
        ("ds_store_2addr_b32 v0, v1, v2", "Address:v0 Data:v257 Data1:v514 :exec_lo"),
        ("global_store_b32 v0, v1, s[0:1]", "Address:v0 Data:v257 Base:s[0:1] :exec_lo"),
        (
            "buffer_store_b32 v0, v1, s[0:3], null offen",
            "Data:v768 Address:v1 Base:s[0:3] :exec_lo",
        ),
    ];
    for (line, expected) in cases {
        let effects = assemble("gfx1250", line).effects().with_vgpr_banks(0b11_10_01_00);
        assert_eq!(summary(isa("gfx1250"), effects), expected, "{line}");
    }
}

#[test]
fn memory_instructions_raise_their_counters() {
    use Counter::*;
    let cases: [(_, _, &[_]); 15] = [
        ("gfx600", "buffer_store_dword v0, off, s[0:3], 0", &[Vm, Exp]),
        ("gfx900", "flat_load_dword v0, v[0:1]", &[Vm, Lgkm]),
        ("gfx900", "ds_write_b32 v0, v1 gds", &[Lgkm, Exp]),
        ("gfx900", "s_sendmsg sendmsg(MSG_INTERRUPT)", &[Lgkm]),
        ("gfx1030", "global_atomic_add v[0:1], v2, off", &[Store]),
        ("gfx1030", "global_atomic_add v3, v[0:1], v2, off glc", &[Vm]),
        ("gfx1030", "flat_store_dword v[0:1], v2", &[Lgkm, Store]),
        ("gfx1100", "lds_param_load v0, attr0.x", &[Exp]),
        ("gfx1200", "image_sample v0, v1, s[0:7], s[8:11] dmask:1 dim:1D", &[Sample]),
        ("gfx1200", "s_barrier_signal_isfirst -1", &[Km]),
        ("gfx1200", "global_wbinv", &[Store]),
        ("gfx1200", "global_inv", &[Vm]),
        ("gfx1250", "global_load_async_to_lds_b32 v0, v[2:3], off", &[Async]),
        ("gfx1250", "tensor_load_to_lds s[0:3], s[4:11]", &[Tensor]),
        ("gfx1250", "global_prefetch_b8 v[0:1], off", &[]),
    ];
    for (processor, line, expected) in cases {
        assert_eq!(
            assemble(processor, line).effects().counters().iter().collect::<Vec<_>>(),
            expected,
            "{line}"
        );
    }
}

#[test]
fn constants_are_extended_as_the_operation_extends_them() {
    let cases = [
        ("gfx900", "s_mov_b32 s0, 0xfffff000", -0x1000),
        ("gfx900", "s_mov_b64 s[0:1], 0xfffff000", 0xffff_f000),
        ("gfx900", "s_movk_i32 s0, 0xf000", -0x1000),
        ("gfx900", "v_rcp_f64 v[0:1], 0x40080000", 3f64.to_bits() as i64),
        ("gfx900", "v_rcp_f16 v0, 1.0", 0x3c00),
        ("gfx1250", "s_add_pc_i64 lit(0xfffff000)", -0x1000),
        ("gfx1250", "s_add_nc_u64 s[0:1], 0x123456789, s[0:1]", 0x1_2345_6789),
    ];
    for (processor, line, expected) in cases {
        assert_eq!(
            assemble(processor, line).operand(Role::Src0),
            Some(Operand::Constant(expected)),
            "{line}"
        );
    }
}

#[test]
fn offsets_are_in_bytes() {
    let scalar = assemble("gfx600", "s_load_dword s0, s[2:3], 0x3");
    assert_eq!(scalar.memory_offset(), Some(12));
    assert_eq!(scalar.with_memory_offset(16).unwrap().to_string(), "s_load_dword s0, s[2:3], 0x4");
    assert_eq!([2, -4, 1024].map(|bytes| scalar.with_memory_offset(bytes)), [None; 3]);

    let without_field = assemble("gfx1030", "s_load_dword s0, s[2:3], null");
    assert_eq!(
        without_field.with_memory_offset(-8).unwrap().to_string(),
        "s_load_dword s0, s[2:3], -0x8"
    );

    let pair = assemble("gfx900", "ds_read2st64_b64 v[0:3], v4 offset0:1 offset1:2");
    assert_eq!((pair.memory_offset(), pair.second_memory_offset()), (Some(512), Some(1024)));
    assert_eq!(assemble("gfx900", "s_call_b64 s[0:1], -2").branch_offset(), Some(-8));
    assert_eq!(assemble("gfx900", "s_nop 2").branch_offset(), None);
}

#[test]
fn class_and_passes_follow_the_fields() {
    let passes = |formats| {
        assemble("gfx950", &format!("v_mfma_f32_16x16x128_f8f6f4 v[0:3], {formats}"))
            .effects()
            .passes()
    };
    assert_eq!(passes("v[4:7], v[8:13], 0 cbsz:4 blgp:2"), 4);
    assert_eq!(passes("v[4:7], v[8:15], 0 cbsz:4"), 8);

    let is = |processor, line, class| assemble(processor, line).class().contains(class);
    assert!(is("gfx942", "v_add_i16 v0, v1, v2 op_sel:[0,0,1]", Class::PARTIAL_DST));
    assert!(!is("gfx942", "v_add_i16 v0, v1, v2 op_sel:[1,1,0]", Class::PARTIAL_DST));
    assert!(!is("gfx950", "v_cvt_scalef32_pk_fp4_f16 v0, v1, v2", Class::PARTIAL_DST));
    assert!(is("gfx950", "v_cvt_scalef32_sr_pk_fp4_f16 v0, v1, v2, v3", Class::PARTIAL_DST));
    assert!(is("gfx942", "v_mfma_f32_16x16x8_xf32 v[0:3], v[4:5], v[6:7], 0", Class::XDL));
    assert!(!is("gfx942", "v_mfma_f32_32x32x1_2b_f32 a[0:31], v4, v6, 0", Class::XDL));
    assert!(is("gfx1010", "image_load v0, [v1, v3], s[0:7] dmask:1 dim:2D", Class::NSA));
    assert!(!is("gfx1010", "image_load v0, v[1:2], s[0:7] dmask:1 dim:2D", Class::NSA));
    assert_eq!(assemble("gfx900", "v_mov_b32 v0, v1 row_shr:1").operation(), Operation::Other);
}

#[test]
fn a_wide_read_of_the_scratch_base_takes_both_halves() {
    let line = "s_mov_b64 s[6:7], src_flat_scratch_base_lo";
    let instruction = assemble("gfx1250", line);
    assert_eq!(instruction.effects().reads().next().unwrap().registers, Registers::SCRATCH_BASE);
    assert_eq!(instruction.to_string(), line);
}
