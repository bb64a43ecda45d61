//! The kinds of error that the audit finds in compiler output, each with a small reproducer.
//!
//! `llc-22` repairs one program and leaves another that differs in nothing that matters.

use wavemend::{AuditOptions, CodeObject, Severity, audit};

use crate::support::llvm::{assemble, compile_ir, function, kernel};
use crate::support::snippets;
use crate::support::snippets::findings;

/// The instructions that `llc-22` makes of machine IR, and the rules that they break.
fn compiled(target: &str, body: &str) -> (String, Vec<&'static str>) {
    let module = format!(
        "---\nname: k\nmachineFunctionInfo: {{ isEntryFunction: true }}\nbody: |\n{body}\n...\n"
    );
    let assembly = compile_ir(target, module.as_bytes(), "-x mir -start-before=si-insert-waitcnts");
    let is_code = |line: &&str| {
        ["\ts_", "\tv_", "\tglobal_", "\tds_", ".LBB"].iter().any(|start| line.starts_with(start))
    };
    let code = assembly.lines().filter(is_code).collect::<Vec<_>>().join("\n");
    let bytes = assemble(target, &kernel(target, "k", &code));
    let findings = snippets::findings(&bytes, Severity::Warning);
    (code, findings.iter().map(|finding| finding.rule.id()).collect())
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_looks_only_five_instructions_back_in_a_soft_clause() {
    let load = |result: usize, address: &str| {
        format!("    $vgpr{result} = GLOBAL_LOAD_DWORD {address}, 0, 0, implicit $exec\n")
    };
    let clause = |between: usize| {
        let others: String = (0..between).map(|at| load(10 + at, "$vgpr4_vgpr5")).collect();
        let (first, last) = (load(9, "$vgpr0_vgpr1"), load(0, "$vgpr4_vgpr5"));
        compiled("gfx900 +xnack", &format!("  bb.0:\n{first}{others}{last}    S_ENDPGM 0"))
    };
    let (code, broken) = clause(4);
    assert!(code.contains("s_nop") && broken.is_empty(), "{code}");
    assert_eq!(clause(5).1, ["vmem-soft-clause"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_forgets_a_scalar_write_of_vcc_where_it_meets_a_vector_write() {
    let join = |other_path: &str| {
        let body = format!(
            "  bb.0:
    $vgpr1 = V_MOV_B32_e32 $vcc_lo, implicit $exec
    {other_path}
    S_CBRANCH_SCC0 %bb.2, implicit $scc
  bb.1:
    $vcc_lo = S_MOV_B32 1
  bb.2:
    $sgpr4 = S_MOV_B32 $vcc_lo
    S_ENDPGM 0"
        );
        compiled("gfx1200", &body)
    };
    let (code, broken) = join("");
    assert!(code.contains("sa_sdst(0)") && broken.is_empty(), "{code}");
    assert_eq!(join("$vcc_lo = V_CMP_EQ_U32_e64 0, $vgpr0, implicit $exec").1, ["sgpr-salu-write"]);
}

/// Older compilers let the second load pass.
#[test]
#[ignore = "needs LLVM 22"]
fn llvm_22_waits_between_two_loads_of_one_register_on_gfx12() {
    let load = "    $vgpr1 = GLOBAL_LOAD_DWORD $vgpr2_vgpr3, 0, 0, implicit $exec\n";
    let (code, broken) = compiled("gfx1200", &format!("  bb.0:\n{load}{load}    S_ENDPGM 0"));
    assert!(code.contains("s_wait_loadcnt") && broken.is_empty(), "{code}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_22_drops_the_wait_for_a_write_back_with_nothing_else_in_flight() {
    let release = |before: &str| {
        let module = format!(
            "define amdgpu_kernel void @k(ptr addrspace(1) %data, ptr addrspace(1) %flag) {{
               {before}
               store atomic i32 1, ptr addrspace(1) %flag release, align 4
               ret void
             }}"
        );
        let bytes = assemble("gfx942", &compile_ir("gfx942", module.as_bytes(), ""));
        let audit = audit(&CodeObject::parse(&bytes).unwrap(), &AuditOptions::default());
        audit.findings.iter().map(|finding| finding.rule.id()).collect::<Vec<_>>()
    };
    assert_eq!(release("store i32 1, ptr addrspace(1) %data"), [""; 0]);
    assert_eq!(release(""), ["writeback-wait"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_misses_lds_before_a_back_edge_to_a_clause() {
    let looped = |loads: usize| {
        let load = |at: usize| {
            format!("    $vgpr{at} = GLOBAL_LOAD_DWORD $vgpr2_vgpr3, 0, 0, implicit $exec\n")
        };
        let loads: String = (4..4 + loads).map(load).collect();
        let body = format!(
            "  bb.0:
    S_NOP 0
  bb.1:
{loads}    DS_WRITE_B32_gfx9 $vgpr0, $vgpr1, 0, 0, implicit $exec
    S_CBRANCH_SCC0 %bb.1, implicit $scc
  bb.2:
    S_ENDPGM 0"
        );
        compiled("gfx1010 -xnack", &body)
    };
    let (code, broken) = looped(1);
    assert!(code.contains("s_waitcnt_vscnt") && broken.is_empty(), "{code}");
    assert_eq!(looped(2).1, ["lds-branch-vmem"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_does_not_see_the_hazards_of_inline_assembly() {
    let with = |store: &str| {
        let body = format!(
            "  bb.0:
    DS_WRITE_B32_gfx9 $vgpr0, $vgpr1, 0, 0, implicit $exec
    S_CBRANCH_SCC0 %bb.2, implicit $scc
  bb.1:
    $vgpr1 = V_MOV_B32_e32 0, implicit $exec
    {store}
    $exec_lo = S_MOV_B32 $sgpr4
  bb.2:
    S_ENDPGM 0"
        );
        compiled("gfx1010 -xnack", &body)
    };
    let (code, broken) = with("GLOBAL_STORE_DWORD $vgpr2_vgpr3, $vgpr1, 0, 0, implicit $exec");
    assert!(code.contains("vscnt") && code.contains("vm_vsrc") && broken.is_empty(), "{code}");
    let (code, broken) = with(r#"INLINEASM &"global_store_dword v[2:3], v1, off", 1"#);
    assert_eq!(broken, ["lds-branch-vmem", "vmem-sgpr-war"], "{code}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_overwrites_an_accumulator_sooner_than_the_cdna2_guide_allows() {
    let body = "  bb.0:
    $agpr0_agpr1_agpr2_agpr3 = V_MFMA_F32_16X16X16F16_e64 $vgpr0_vgpr1, $vgpr2_vgpr3, \
        $agpr4_agpr5_agpr6_agpr7, 0, 0, 0, implicit $mode, implicit $exec
    $agpr4 = V_ACCVGPR_WRITE_B32_e64 0, implicit $exec
    S_ENDPGM 0";
    let (code, broken) = compiled("gfx90a", body);
    assert!(code.contains("s_nop 6") && broken == ["mfma-c-war"], "{code}");
    assert!(compiled("gfx942", body).1.is_empty());
}

#[test]
#[ignore = "needs LLVM 22"]
fn lds_and_a_branch_before_a_call_are_a_note_at_the_spill_in_the_callee() {
    let caller = "ds_write_b32 v0, v1\ns_branch 0\ns_call_b64 s[30:31], f\ns_endpgm";
    let callee = "s_waitcnt 0\nbuffer_store_dword v1, off, s[0:3], s32\ns_setpc_b64 s[30:31]";
    let source = kernel("gfx1010", "k", caller) + &function("f", callee);
    let mut found = findings(&assemble("gfx1010", &source), Severity::Note);
    found.retain(|it| it.rule.id() == "lds-branch-vmem");
    assert_eq!(found.iter().map(|it| it.severity).collect::<Vec<_>>(), [Severity::Note]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_lets_a_dual_instruction_overwrite_the_source_of_a_transcendental() {
    let after_reciprocal = |overwrite: &str| {
        let body = format!(
            "  bb.0:
    $vgpr1 = V_RCP_F32_e32 $vgpr0, implicit $mode, implicit $exec
    {overwrite}, implicit $mode, implicit $exec
    S_ENDPGM 0"
        );
        compiled("gfx1250", &body)
    };
    let (code, broken) = after_reciprocal("$vgpr0 = V_MUL_F32_e32 $vgpr2, $vgpr3");
    assert!(code.contains("v_nop") && broken.is_empty(), "{code}");
    let dual =
        "$vgpr0, $vgpr5 = V_DUAL_MUL_F32_e32_X_MUL_F32_e32_gfx1250 $vgpr2, $vgpr3, $vgpr7, $vgpr8";
    assert_eq!(after_reciprocal(dual).1, ["trans-coexec"]);
}
