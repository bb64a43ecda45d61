//! The processors that LLVM 22 lacks. The words and numbers here are those that LLVM 23 gives.

use wavemend::{AuditOptions, CodeObject, audit};
use wavemend_decoder::{Half, Isa, Processor, WaveSize};

use crate::support::{Scratch, llvm};

fn isa(name: &str) -> Isa {
    Isa::new(name.parse().unwrap(), WaveSize::Wave32)
}

/// The rules that `body` breaks on `processor`. It is assembled for `stand_in`.
fn broken_rules(processor: &str, stand_in: &str, body: &str) -> Vec<&'static str> {
    let source = llvm::kernel(stand_in, "k", &format!("{body}\ns_endpgm"));
    rules_broken_in(&llvm::labelled(llvm::assemble(stand_in, &source), processor))
}

/// LLVM 22 has no processor with the opcodes of gfx13, so our own assembler gives its words.
fn broken_on_gfx13(lines: &str) -> Vec<&'static str> {
    let mut bytes = Vec::new();
    for line in lines.split("; ").chain(["s_endpgm"]) {
        isa("gfx1310").assemble(line).unwrap().encode(&mut bytes);
    }
    let body: String = bytes.iter().map(|byte| format!(".byte {byte}\n")).collect();
    let object = llvm::assemble("gfx1200", &llvm::kernel("gfx1200", "k", &body));
    rules_broken_in(&llvm::labelled(object, "gfx1310"))
}

fn rules_broken_in(object: &[u8]) -> Vec<&'static str> {
    let report = audit(&CodeObject::parse(object).unwrap(), &AuditOptions::default());
    assert_eq!(report.unanalysed, []);
    report
        .findings
        .iter()
        .map(|it| it.rule.id())
        .filter(|id| !["entry-vmem", "undefined-value"].contains(id))
        .collect()
}

#[test]
fn each_has_its_elf_number() {
    let numbers = [0x57, 0x5d, 0x5e, 0x5c, 0x62, 0x5b, 0xeb, 0x50, 0x63];
    for (mach, name) in numbers.into_iter().zip(llvm::TOO_NEW) {
        assert_eq!(Processor::from_elf_mach(mach).map(Processor::name), Some(name));
    }
}

#[test]
fn gfx117_has_instructions_of_its_own() {
    for (text, words) in [
        ("v_wmma_f32_16x16x16_f16 v[0:7], v[8:11], v[12:15], v[0:7]", 0x1c02_1908_cc40_4000_u64),
        ("v_swmmac_f32_16x16x32_f16 v[16:23], v[8:11], v[24:31], v0", 0x1c02_3108_cc50_4010),
        ("v_cvt_f32_fp8_e32 v1, v2", 0x7e02_d902),
        ("v_max_num_f32_e32 v1, v2, v3", 0x2002_0702),
        ("v_dual_mov_b32 v0, v2 :: v_dual_mov_b32 v1, v6", 0x0106_ca10_0102),
    ] {
        let decoded = isa("gfx1170").decode(&words.to_le_bytes()).unwrap();
        assert_eq!(decoded.to_string(), text);
        assert_eq!(isa("gfx1170").assemble(text).unwrap(), decoded);
        assert!(isa("gfx1154").assemble(text).is_err(), "{text}");
    }
}

#[test]
fn gfx12_5_generic_lacks_some_instructions_of_its_members() {
    let text = "v_sad_u32 v0, v1, v2, v3";
    assert!(isa("gfx1250").assemble(text).is_ok());
    assert!(isa("gfx12-5-generic").assemble(text).is_err());
}

#[test]
#[ignore = "needs LLVM 22"]
fn their_faults_are_found() {
    let load = "global_load_b32 v1, v0, s[0:1]\nv_not_b32 v2, v1";
    for processor in llvm::TOO_NEW.into_iter().filter(|it| !it.starts_with("gfx13")) {
        let stand_in = if processor.starts_with("gfx12") { "gfx1250" } else { "gfx1153" };
        assert_eq!(broken_rules(processor, stand_in, load), ["load-raw"], "{processor}");
    }

    // A WMMA writes v[0:7], and a sparse one takes its index from v0.
    let index = |gap| format!(".quad 0x1c021908cc404000\n{gap}\n.quad 0x1c023108cc504010");
    assert_eq!(broken_rules("gfx1170", "gfx1153", &index("")), ["wmma-ab"]);
    assert!(broken_rules("gfx1170", "gfx1153", &index("v_nop")).is_empty());

    // Generic code must keep the longer distance of gfx1251.
    let early_use = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], 0\n\
        v_nop\nv_nop\nv_nop\nv_nop\nv_not_b32 v30, v0";
    assert!(broken_rules("gfx1250", "gfx1250", early_use).is_empty());
    assert_eq!(broken_rules("gfx12-5-generic", "gfx1250", early_use), ["wmma-coexec-valu"]);
}

#[test]
fn gfx13_has_opcodes_of_its_own() {
    for (text, words) in [
        ("s_endpgm", 0xbf81_0000_u128),
        ("s_wait_idle", 0xbfa2_0000),
        ("s_wait_bvhcnt 0x0", 0xbfc3_0000),
        ("s_mov_b32 s1, m0", 0xbe81_037d),
        ("v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v2, v2", 0x0200_0000_0000_0102_cf20_8101),
        ("flat_load_b32 v1, v2, s[4:5] offset:4", 0x0402_0000_0001_ec03_0004),
        ("export mrt0 v1, v2, v3, v4", 0x0403_0201_f800_000f),
    ] {
        let decoded = isa("gfx1310").decode(&words.to_le_bytes()).unwrap();
        assert_eq!(decoded.to_string(), text);
        assert_eq!(isa("gfx13-generic").assemble(text).unwrap().to_string(), text);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn gfx13_has_the_rules_that_llvm_gives_it() {
    for (rule, producer, cure, consumer) in [
        ("load-raw", "global_load_b32 v1, v0, s[0:1]", "s_wait_loadcnt 0", "v_not_b32 v2, v1"),
        ("load-raw", "s_load_b32 s4, s[0:1], 0", "s_wait_kmcnt 0", "s_mov_b32 s5, s4"),
        ("load-raw", "ds_param_load v1, attr0.x", "s_wait_expcnt 0", "v_not_b32 v2, v1"),
        (
            "load-raw",
            "image_sample v1, v0, s[4:11], s[0:3] dmask:1 dim:SQ_RSRC_IMG_1D",
            "s_wait_samplecnt 0",
            "v_not_b32 v2, v1",
        ),
        ("export-source-lock", "export mrt0 v0, v0, v0, v0", "s_wait_expcnt 0", "v_mov_b32 v0, 0"),
        (
            "cmpx-permlane",
            "v_cmpx_eq_u32 0, v0",
            "v_mov_b32 v1, v1",
            "v_permlane16_b32 v2, v1, s0, s1",
        ),
        ("getreg-idle", "s_nop 0", "s_wait_alu 0", "s_getreg_b32 s4, hwreg(HW_REG_WAVE_STATUS)"),
    ] {
        assert_eq!(broken_on_gfx13(&format!("{producer}; {consumer}")), [rule]);
        assert!(broken_on_gfx13(&format!("{producer}; {cure}; {consumer}")).is_empty(), "{rule}");
    }
    // These break rules of gfx12.0 or gfx12.5.
    for code in [
        "v_exp_f32 v1, v0; v_not_b32 v2, v1",
        "global_load_b32 v1, v0, s[0:1]; v_mov_b32 v0, 0",
        "v_mov_b32 v1, s4; s_mov_b32 s4, 0; v_mov_b32 v1, s4",
        "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)",
    ] {
        assert!(broken_on_gfx13(code).is_empty(), "{code}");
    }
}

/// LLVM 22 has it write the whole register, so a patch would take the other half for free.
#[test]
fn a_packing_shift_on_gfx1250_writes_half_of_its_register() {
    let shift =
        isa("gfx1250").assemble("v_ashr_pk_i8_i32 v1.h, v2, v3, v4 op_sel:[0,0,0,1]").unwrap();
    assert_eq!(shift.effects().writes().map(|it| it.half).collect::<Vec<_>>(), [Half::High]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_two_steppings_of_gfx1250_are_told_apart() {
    let scratch = Scratch::new();
    for (name, body) in [("gfx1250", "s_endpgm"), ("gfx1250-strict", "s_nop 0\ns_endpgm")] {
        scratch.write(name, llvm::assemble(name, &llvm::kernel(name, "k", body)));
    }
    let (first, later) = (scratch.read("gfx1250-strict"), scratch.read("gfx1250"));
    let entries: [(_, &[u8]); 2] = [
        ("hipv4-amdgcn-amd-amdhsa--gfx1250-strict", &first),
        ("hipv4-amdgcn-amd-amdhsa--gfx1250", &later),
    ];
    scratch.write("both", crate::containers::build::bundle(&entries, 4096));
    let targets = |arguments: &str| {
        let report = scratch.wavemend(&format!("info {arguments} --format json")).exits(0).json();
        let objects = report["objects"].as_array().unwrap().iter();
        objects.map(|it| it["target"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(targets("both --target gfx1250"), ["gfx1250"]);
    assert_eq!(targets("both --target gfx1250-strict"), ["gfx1250-strict"]);

    scratch.wavemend("prune both --keep gfx1250-strict:xnack+ -o strict").exits(0);
    assert_eq!(targets("strict"), ["gfx1250-strict"]);
    scratch.wavemend("retarget strict --to gfx1250 -o again").exits(0);
    assert_eq!(targets("again"), ["gfx1250-strict", "gfx1250"]);
    scratch.wavemend("retarget gfx1250 --to gfx1250-strict -o moved").exits(2);
}
