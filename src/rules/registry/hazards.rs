//! The rules on distances between instructions.

use crate::rules::targets::*;

rules! {
    group: Hazard;

    // gfx6 to gfx9.
    VALU_SGPR_SMEM "valu-sgpr-smem" GFX6, "a scalar load reads an SGPR too soon after a VALU wrote it";
    SALU_SGPR_SBUFFER "salu-sgpr-sbuffer" GFX6, "a scalar buffer load reads an SGPR too soon after an SALU wrote it";
    INTERP_READLANE "interp-readlane" GFX6, "a lane read follows the interpolation that wrote its source";
    VALU_SGPR_VMEM "valu-sgpr-vmem" GFX6.to(GFX9), "a vector memory instruction reads an SGPR too soon after a VALU wrote it";
    VALU_VCC_DIV_FMAS "valu-vcc-div-fmas" GFX6.to(GFX9), "v_div_fmas reads VCC too soon after a VALU wrote it";
    VALU_SGPR_LANE_SELECT "valu-sgpr-lane-select" GFX6.to(GFX9), "an SGPR selects a lane too soon after a VALU wrote it";
    VALU_VCCZ_EXECZ "valu-vccz-execz" GFX6.to(GFX9), "a VALU reads VCCZ or EXECZ too soon after a VALU changed it";
    VCC_ALIAS "vcc-alias" GFX9, "a VALU reads VCC as data directly after a VALU wrote it as a mask";
    SETREG_GETREG "setreg-getreg" GFX6.to(GFX9), "a hardware register is read too soon after it was set";
    SETREG_SETREG "setreg-setreg" GFX6.to(GFX9), "a hardware register is set again too soon";
    SETREG_VSKIP "setreg-vskip" GFX6.to(GFX9), "a vector instruction comes too soon after VSKIP was set";
    SETREG_RFE "setreg-rfe" GFX8.to(GFX9), "a trap handler returns directly after setting TRAPSTS";
    M0_MESSAGE "m0-message" GFX6.to(GFX9), "a message or GDS operation directly follows a write of M0";
    M0_MOVREL "m0-movrel" GFX9, "a relative scalar move directly follows a write of M0";
    M0_LDS "m0-lds" GFX9, "an LDS access through M0 directly follows a write of M0";
    WIDE_STORE_DATA "wide-store-data" GFX7.to(GFX9), "the data of a wide store is overwritten too soon";
    WIDE_STORE_SOFFSET "wide-store-soffset" GFX94X, "the data of a wide store with an SGPR offset is overwritten too soon";
    VGPR_DPP "vgpr-dpp" GFX8.to(GFX9), "DPP reads a VGPR too soon after it was written";
    EXEC_DPP "exec-dpp" GFX8.to(GFX9), "DPP comes too soon after a VALU wrote EXEC";
    SMEM_SOFT_CLAUSE "smem-soft-clause" GFX8.to(GFX101).and(GFX125), "a run of scalar accesses cannot be replayed after a page fault";
    VMEM_SOFT_CLAUSE "vmem-soft-clause" GFX8.to(GFX9), "a run of vector accesses cannot be replayed after a page fault";
    DOT_RESULT "dot-result" GFX90A.to(GFX94X), "the result of a dot product is used too soon";
    SHIFT64_LAST_VGPR "shift64-last-vgpr" GFX90A.to(GFX94X), "a 64-bit shift takes its amount from the last allocated VGPR";
    TRANS_FORWARD "trans-forward" GFX94X, "a VALU directly follows the transcendental that wrote its source";
    DST_SEL_FORWARD "dst-sel-forward" GFX94X, "a VALU uses a VGPR directly after part of it was written";
    VALU_SGPR_VALU "valu-sgpr-valu" GFX94X, "a VALU reads an SGPR too soon after a VALU wrote it";
    VGPR_READLANE "vgpr-readlane" GFX94X, "a lane read directly follows the VALU that wrote its source";
    EXEC_LANE_OP "exec-lane-op" GFX94X, "a lane read or write comes too soon after a VALU wrote EXEC";
    VGPR_PERMLANE "vgpr-permlane" GFX950, "v_permlane reads a VGPR too soon after a VALU wrote it";
    CMPX_PERMLANE_950 "cmpx-permlane-950" GFX950, "v_permlane comes too soon after v_cmpx";
    DOT_OP_SEL "dot-op-sel" GFX94X.and(GFX11.to(GFX13)), "a dot product selects halves with op_sel";
    PK_FMA_HIGH_HALF "pk-fma-high-half" GFX950, "v_pk_fma_f32 takes the high half of its second source for its low result";

    // Matrix hazards.
    MFMA908_C "mfma908-c" GFX908, "an MFMA accumulates part of an earlier result too soon";
    MFMA908_AB "mfma908-ab" GFX908, "an MFMA multiplies an earlier result too soon";
    MFMA908_ACC_READ "mfma908-acc-read" GFX908, "an MFMA result is read too soon";
    MFMA908_ACC_WAW "mfma908-acc-waw" GFX908, "an MFMA result is overwritten too soon";
    MFMA908_ACC_WAR "mfma908-acc-war" GFX908, "an MFMA's accumulator input is overwritten too soon";
    ACC_WRITE_USE "acc-write-use" GFX908, "an AGPR is read too soon after v_accvgpr_write";
    ACC_READ_MEM "acc-read-mem" GFX908, "a memory instruction reads a VGPR too soon after v_accvgpr_read";
    VALU_ACC_MEM "valu-acc-mem" GFX908, "only an AGPR move lies between a VALU and the memory instruction that reads its result";
    VALU_MFMA "valu-mfma" GFX908.to(GFX94X), "an MFMA reads a register too soon after a VALU wrote it";
    EXEC_MFMA "exec-mfma" GFX908.to(GFX94X), "an MFMA comes too soon after a VALU wrote EXEC";
    DGEMM_FMA64 "dgemm-fma64" GFX90A.to(GFX94X), "a 64-bit FMA comes too soon after a 64-bit MFMA";
    VALU_DGEMM_MEM "valu-dgemm-mem" GFX90A, "only a 64-bit MFMA lies between a VALU and the memory instruction that reads its result";
    MFMA_C_SAME "mfma-c-same" GFX90A.to(GFX94X), "an MFMA accumulates an earlier result too soon";
    MFMA_C_OVERLAP_X "mfma-c-overlap-x" GFX90A.to(GFX94X), "an XDL MFMA accumulates part of an earlier result too soon";
    MFMA_C_OVERLAP_S "mfma-c-overlap-s" GFX94X, "a 32-bit float MFMA accumulates part of an earlier result too soon";
    MFMA_C_OVERLAP_D "mfma-c-overlap-d" GFX90A.to(GFX94X), "a 64-bit MFMA accumulates part of an earlier result too soon";
    MFMA_AB "mfma-ab" GFX90A.to(GFX94X), "an MFMA multiplies an earlier result too soon";
    MFMA_VALU_READ "mfma-valu-read" GFX90A.to(GFX94X), "a VALU reads an MFMA result too soon";
    MFMA_MEM_READ "mfma-mem-read" GFX90A.to(GFX94X), "a memory instruction reads an MFMA result too soon";
    MFMA_WAW "mfma-waw" GFX90A.to(GFX94X), "an MFMA result is overwritten too soon";
    MFMA_C_WAR "mfma-c-war" GFX90A.to(GFX94X), "an MFMA's accumulator input is overwritten too soon";

    // Hazards, gfx10 and later.
    VMEM_SGPR_WAR "vmem-sgpr-war" GFX101, "a scalar instruction overwrites an SGPR that a memory instruction has yet to read";
    SMEM_SGPR_WAR "smem-sgpr-war" GFX101, "a VALU overwrites an SGPR that a scalar load has yet to read";
    EXEC_WAR "exec-war" GFX101, "a VALU overwrites EXEC before an earlier instruction has read it";
    LDS_BRANCH_VMEM "lds-branch-vmem" GFX101, "a branch lies between an LDS access and a vector memory access";
    NSA_BUFFER "nsa-buffer" GFX101, "a buffer access with an unaligned offset directly follows a long NSA instruction";
    WRITELANE_NSA "writelane-nsa" GFX101, "an NSA instruction directly follows v_writelane";
    EXEC_NSA "exec-nsa" GFX101.to(GFX103), "a long NSA instruction directly follows a scalar write of EXEC";
    NSA_CLAUSE "nsa-clause" GFX101, "an NSA instruction is inside s_clause";
    CLAUSE_MEMBER "clause-member" GFX101.to(GFX13), "s_clause covers an instruction that may not stand in it";
    BRANCH_OFFSET_3F "branch-offset-3f" GFX101, "a branch has the offset 0x3f";
    INST_PREFETCH "inst-prefetch" GFX101, "s_inst_prefetch may hang the wave";
    FLAT_OFFSET "flat-offset" GFX101, "a flat access has an offset, which is lost on the way to global memory";
    FP_ATOMIC_DENORM "fp-atomic-denorm" GFX101.to(GFX103), "s_denorm_mode comes too soon after a float atomic";
    CMPX_PERMLANE "cmpx-permlane" GFX101.and(GFX11.to(GFX13)), "v_permlane is the next VALU after v_cmpx";
    LDSDIR_VALU "ldsdir-valu" GFX11.to(GFX120).and(GFX13), "an LDS parameter load overwrites a VGPR that a VALU still uses";
    LDSDIR_VMEM "ldsdir-vmem" GFX11.to(GFX120).and(GFX13), "an LDS parameter load overwrites a VGPR that a memory instruction still uses";
    TRANS_USE "trans-use" GFX110, "a VALU reads the result of a transcendental too soon";
    PARTIAL_FORWARD "partial-forward" GFX11, "a VALU reads two fresh results with a change of EXEC between them";
    MAD64_OVERLAP "mad64-overlap" GFX110, "a 64-bit multiply-add overwrites one of its sources";
    DPP_VOPD "dpp-vopd" GFX115, "a dual-issue pair reads the result of a DPP instruction too soon";
    MASK_WRITE "mask-write" GFX11, "an SGPR is read as a lane mask, rewritten, and read again";
    EXPORT_PRIORITY "export-priority" GFX115, "a run of exports is not followed by a drop in priority";
    DEALLOC_NOP "dealloc-nop" GFX11.to(GFX120), "the message that frees VGPRs has no s_nop before it";
    WMMA_AB "wmma-ab" GFX11.to(GFX125), "a WMMA multiplies the result of the VALU just before it, also a WMMA";
    SGPR_SALU_WRITE "sgpr-salu-write" GFX120, "an SGPR that a VALU has read is rewritten by an SALU and read too soon";
    SGPR_VALU_WRITE "sgpr-valu-write" GFX120, "an SGPR that a VALU has read is rewritten by a VALU and read too soon";
    TRANS_COEXEC "trans-coexec" GFX125, "a VALU depends on the transcendental that runs beside it";
    WMMA_COEXEC_VALU "wmma-coexec-valu" GFX125, "a VALU depends on the WMMA that runs beside it";
    WMMA_COEXEC_WMMA "wmma-coexec-wmma" GFX125, "a WMMA multiplies an earlier result too soon";
    GETREG_IDLE "getreg-idle" GFX125.to(GFX13), "a status register is read while ALU work is in flight";
    SETPRIO_GETREG "setprio-getreg" GFX125, "the wave's state is read directly after it was changed";
    SCRATCH_BASE_FORWARD "scratch-base-forward" GFX125, "the scratch base is read too soon after s102 or s103 was written";
    ASYNC_BARRIER_ARRIVE "async-barrier-arrive" GFX125, "an asynchronous barrier arrival lacks the waits around it";
    SETREG_MODE_VNOPS "setreg-mode-vnops" GFX125, "MODE is set without two v_nop before it";
    SETREG_MSB_CLOBBER "setreg-msb-clobber" GFX1250, "a write of MODE changes the VGPR banks by accident";
    SETREG_MSB_DROP "setreg-msb-drop" GFX1250, "s_set_vgpr_msb directly follows a write of MODE, and is lost";
    PERM_PK16_FOLLOWER "perm-pk16-follower" GFX125, "v_perm_pk16 is not directly followed by a fast VALU";
    VOPD_LAST_VGPR "vopd-last-vgpr" GFX125, "beside a 64-bit operation, the second half of a dual instruction reads the last allocated VGPR";
    STRICT_FORM "strict-form" GFX1250_STRICT, "an instruction has a form that the first stepping of gfx1250 lacks";
    TENSOR_DEPTH "tensor-depth" GFX125, "a tensor copy follows another with no limit on those in flight";
    ENTRY_VMEM "entry-vmem" GFX125, "a kernel does not start with a vector memory access and v_nop";
}
