//! `retarget`: what can move, what is refused, and that LLVM agrees with the result.

use wavemend::decoder::Processor;
use wavemend::{AuditOptions, CodeObject, FixOptions, Rewritten, audit, retarget, verify};

use crate::support::{Scratch, is_full_campaign, libclc, llvm, repository};

/// It uses the workgroup IDs, LDS and scratch.
const KERNEL: &str = r#"
@shared = internal addrspace(3) global [64 x i32] poison
define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n) {
  %x = call i32 @llvm.amdgcn.workgroup.id.x()
  %private = alloca [40 x i32], addrspace(5)
  %slot = getelementptr i32, ptr addrspace(5) %private, i32 %n
  store volatile i32 %x, ptr addrspace(5) %slot
  %value = load volatile i32, ptr addrspace(3) @shared
  store i32 %value, ptr addrspace(1) %out
  ret void
}"#;

/// Each group lists processors that can all move to each other, and then where else they can go.
const GROUPS: [(&str, &str); 6] = [
    ("gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036", "gfx10-3-generic"),
    ("gfx1100 gfx1101 gfx1102 gfx1103", "gfx11-generic"),
    ("gfx1150 gfx1151 gfx1152 gfx1153 gfx1154", "gfx11-generic"),
    ("gfx1170 gfx1171 gfx1172", "gfx11-7-generic"),
    ("gfx1200 gfx1201", "gfx12-generic"),
    ("gfx942", "gfx950 gfx9-4-generic"),
];

fn supported_pairs() -> Vec<(&'static str, &'static str)> {
    let mut pairs = Vec::new();
    for (group, others) in GROUPS {
        let sources = if group == "gfx942" { "gfx940 gfx941 gfx942" } else { group };
        for from in sources.split(' ') {
            pairs.extend(group.split(' ').chain(others.split(' ')).map(|to| (from, to)));
        }
        let generic = others.split(' ').next_back().unwrap();
        pairs.extend(group.split(' ').map(|to| (generic, to)));
    }
    pairs.extend([("gfx9-4-generic", "gfx950"), ("gfx1250-strict", "gfx1250")]);
    pairs.retain(|(from, to)| from != to);
    pairs
}

fn moved<'a>(object: &'a [u8], to: &str) -> Result<Rewritten<'a>, String> {
    let object = CodeObject::parse(object).unwrap();
    retarget(&object, to.parse().unwrap(), &FixOptions::default()).map_err(|it| it.to_string())
}

#[track_caller]
fn assert_refused(object: &[u8], to: &str, words: &[&str]) {
    let error = moved(object, to).expect_err("it is refused");
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

fn kernel(target: &str, body: &str) -> Vec<u8> {
    llvm::assemble(target, &llvm::kernel(target, "k", &format!("{body}\ns_endpgm")))
}

/// LLVM 22 has dropped gfx940 and gfx941, which have the instructions of gfx942.
fn built_for(processor: &str, build: impl Fn(&str) -> Vec<u8>) -> Vec<u8> {
    if !["gfx940", "gfx941"].contains(&processor) {
        return build(processor);
    }
    let mut object = llvm::labelled(build("gfx942"), processor);
    for start in memchr::memmem::find_iter(&object.clone(), b"--gfx942") {
        object[start + 2..][..6].copy_from_slice(processor.as_bytes());
    }
    object
}

fn compiled(target: &str) -> Vec<u8> {
    llvm::assemble(target, &llvm::compile_ir(target, KERNEL.as_bytes(), "-O2"))
}

fn pads_user_sgprs(processor: &str) -> bool {
    ["gfx1100", "gfx1102", "gfx11-generic"].contains(&processor)
}

/// Every pair in a full campaign or with `WAVEMEND_PAIRS=all`, and otherwise one of each kind.
fn campaign_pairs() -> Vec<(&'static str, &'static str)> {
    let few = [
        ("gfx940", "gfx942"),
        ("gfx942", "gfx950"),
        ("gfx1030", "gfx10-3-generic"),
        ("gfx1100", "gfx1103"),
        ("gfx1100", "gfx11-generic"),
        ("gfx1150", "gfx1153"),
        ("gfx1150", "gfx11-generic"),
        ("gfx1200", "gfx1201"),
    ];
    let wants_all = std::env::var_os("WAVEMEND_PAIRS").is_some_and(|it| it == "all");
    let mut all = supported_pairs();
    all.retain(|(from, to)| !llvm::TOO_NEW.contains(from) && !llvm::TOO_NEW.contains(to));
    if is_full_campaign() || wants_all { all } else { few.into() }
}

#[test]
fn only_the_listed_pairs_are_supported() {
    const MACH: usize = 48;
    let mut object = std::fs::read(repository("samples/tile.co")).unwrap();
    let supported = supported_pairs();
    for from in Processor::all() {
        object[MACH] = from.elf_mach();
        for to in Processor::all().filter(|&to| to != from) {
            let is_refused = moved(&object, to.name()).is_err_and(|it| it.contains("code from"));
            assert_eq!(
                is_refused,
                !supported.contains(&(from.name(), to.name())),
                "{from} to {to}"
            );
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn retargeted_libclc_decodes_and_passes_its_audit() {
    let (mut accepted, mut instructions, mut repairs) = (0, 0, 0);
    let mut pairs = campaign_pairs();
    pairs.sort();
    for pairs in pairs.chunk_by(|a, b| a.0 == b.0) {
        let from = pairs[0].0;
        let object = built_for(from, |it| llvm::assemble(it, &libclc::assembly(it, "-O2")));
        for &(_, to) in pairs {
            if from.starts_with("gfx115") && to == "gfx11-generic" {
                // It has multiply-adds and scalar floating point that gfx11.0 cannot run.
                assert_refused(&object, to, &["cannot move `"]);
                continue;
            }
            let new = moved(&object, to).unwrap_or_else(|error| panic!("{from} to {to}: {error}"));
            let true16 = if to.starts_with("gfx11") { "--mattr=+real-true16" } else { "" };
            let listing = llvm::inspect(&format!("llvm-objdump-22 -d {true16}"), &new.bytes);
            assert!(!listing.contains("<unknown>") && !listing.contains(".long"), "{from} to {to}");
            let header = llvm::inspect("llvm-readelf-22 -h", &new.bytes);
            assert!(header.contains(to), "{header}");
            let report = audit(&CodeObject::parse(&new.bytes).unwrap(), &AuditOptions::default());
            assert_eq!((report.findings, report.unanalysed), (vec![], vec![]), "{from} to {to}");
            accepted += 1;
            instructions += report.instructions;
            repairs += new.repaired.len();
        }
    }
    println!("{accepted} of {} pairs, {instructions} instructions, {repairs} repairs", pairs.len());
}

#[test]
#[ignore = "needs LLVM 22"]
fn headers_notes_and_descriptors_agree_with_llc() {
    let stored = |object: &[u8], has_same_layout: bool| {
        let parsed = CodeObject::parse(object).unwrap();
        let descriptor = parsed.kernel_descriptor(&parsed.kernels()[0]).unwrap();
        let fields = descriptor.fields().filter(|it| has_same_layout || it.0 != "user_sgpr_count");
        let text = llvm::inspect("llvm-readelf-22 --file-header --notes", object);
        let is_kept = |line: &&str| {
            ["Flags:", "ABI Version:", "amdhsa.", "  ."].iter().any(|it| line.contains(it))
                && (has_same_layout || !line.contains(".sgpr_count"))
        };
        (fields.collect::<Vec<_>>(), text.lines().filter(is_kept).collect::<Vec<_>>().join("\n"))
    };
    for (from, to) in campaign_pairs() {
        let mut wave = "";
        let [was_padded, is_padded] = [from, to].map(pads_user_sgprs);
        if is_padded && !was_padded {
            assert_refused(&compiled(from), to, &["k,", ".amdhsa_user_sgpr_count", "wave32"]);
            wave = " +wavefrontsize64";
        }
        let old = built_for(from, |it| compiled(&format!("{it}{wave}")));
        let new = moved(&old, to).unwrap_or_else(|error| panic!("{from} to {to}: {error}"));
        // Padding does no harm where it is not needed, and the code counts on it.
        let has_same_layout = is_padded || !was_padded;
        let expected = stored(&compiled(&format!("{to}{wave}")), has_same_layout);
        assert_eq!(stored(&new.bytes, has_same_layout), expected, "{from} to {to}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_new_targets_hazards_are_repaired() {
    let cases = [
        (
            "gfx942",
            "gfx950",
            "v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], 0\ns_nop 6\nv_mov_b32 v8, v0",
        ),
        ("gfx1150 +wavefrontsize64", "gfx11-generic", "v_exp_f32 v0, v0\nv_add_f32 v1, v0, v0"),
    ];
    for (from, to, body) in cases {
        let old = kernel(from, body);
        let is_hazard = |it: &wavemend::Finding| it.rule.group() == wavemend::Group::Hazard;
        let hazards = |object: &[u8]| {
            let report = audit(&CodeObject::parse(object).unwrap(), &AuditOptions::default());
            report.findings.into_iter().filter(is_hazard).count()
        };
        let new = moved(&old, to).unwrap();
        assert_eq!((hazards(&old), new.repaired.len(), hazards(&new.bytes)), (0, 1, 0), "{to}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn instructions_that_differ_are_named_and_their_neighbours_accepted() {
    let gfx115 = "gfx1150 +wavefrontsize64";
    let dpp = |source| format!("v_add_f32_e64_dpp v0, v0, {source} row_shl:1");
    let msaa = "image_msaa_load v[0:3], v[0:2], s[0:7] dmask:0x1 dim:SQ_RSRC_IMG_2D_MSAA";
    #[rustfmt::skip]
    let cases = [
        ("gfx942", "gfx950", "v_cvt_pk_fp8_f32 v0, v0, v0", "OCP", "v_cvt_pk_u8_f32 v0, v0, 0, 0"),
        ("gfx942", "gfx950", "v_mfma_f32_16x16x32_bf8_bf8 v[0:3], v[4:5], v[4:5], 0", "OCP", "v_mfma_i32_16x16x32_i8 v[0:3], v[4:5], v[4:5], 0"),
        ("gfx942", "gfx950", "v_mfma_f32_16x16x8_xf32 v[0:3], v[4:5], v[4:5], 0", "lacks", "v_mfma_f32_16x16x4_f32 v[0:3], v4, v4, 0"),
        ("gfx942", "gfx950", "s_getreg_b32 s0, hwreg(HW_REG_LDS_ALLOC)", "other units", "s_getreg_b32 s0, hwreg(HW_REG_GPR_ALLOC)"),
        ("gfx942", "gfx950", ".long 0xffffffff", "no known instruction", "s_nop 0"),
        ("gfx942", "gfx9-4-generic", "v_cvt_f32_bf8_e32 v0, v0", "gfx9-4-generic", "v_cvt_f32_f16 v0, v0"),
        (gfx115, "gfx11-generic", "s_add_f32 s0, s0, s0", "lacks", "s_add_u32 s0, s0, s0"),
        (gfx115, "gfx11-generic", &dpp("s0"), "second source", &dpp("v0")),
        (gfx115, "gfx11-generic", "s_trap 2", "ignore this trap", "s_trap 3"),
        (gfx115, "gfx11-generic", msaa, "channel selects", "s_nop 0"),
        (gfx115, "gfx11-generic", "v_mad_u64_u32 v[0:1], null, v0, v0, 0", "cannot be repaired", "v_mad_u64_u32 v[2:3], null, v0, v0, 0"),
    ];
    for (from, to, bad, cause, good) in cases {
        assert_refused(&kernel(from, bad), to, &[bad.split(' ').next().unwrap(), "k+0x0", cause]);
        moved(&kernel(from, good), to).unwrap();
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_workgroup_must_fit_the_smaller_register_file() {
    let with = |vgprs: u32, size: u32| {
        let directives = format!(".amdhsa_next_free_vgpr {vgprs}\n.amdhsa_next_free_sgpr 8");
        let keys = format!(".max_flat_workgroup_size: {size}\n.wavefront_size: 32");
        let code = llvm::kernel_with("gfx1101", "k", "s_endpgm", &directives);
        llvm::assemble("gfx1101", &(code + &llvm::note("k", &keys)))
    };
    assert_refused(
        &with(136, 1024),
        "gfx1103",
        &["next_free_vgpr is 136", "smaller register file"],
    );
    moved(&with(128, 1024), "gfx1103").unwrap();
    moved(&with(256, 512), "gfx1103").unwrap();
}

#[test]
#[ignore = "needs LLVM 22"]
fn versions_and_settings_are_kept_or_refused() {
    let of_version = |version: u8| {
        let code = llvm::kernel("gfx1030", "k", "s_endpgm");
        llvm::assemble("gfx1030", &format!(".amdhsa_code_object_version {version}\n{code}"))
    };
    let described = |object: &[u8], to| {
        let new = moved(object, to).unwrap();
        let new = CodeObject::parse(&new.bytes).unwrap();
        format!("{} v{}", new.target(), new.version())
    };
    assert_refused(&of_version(4), "gfx10-3-generic", &["version 5 or later", "version 4"]);
    assert_eq!(described(&of_version(4), "gfx1031"), "gfx1031 v4");
    assert_eq!(described(&of_version(5), "gfx10-3-generic"), "gfx10-3-generic v6");

    let off = kernel("gfx942 -xnack", "");
    assert_eq!(described(&off, "gfx950"), "gfx950:xnack- v6");
    assert_eq!(described(&off, "gfx950:sramecc+"), "gfx950:sramecc+:xnack- v6");
    assert_refused(&off, "gfx950:xnack+", &["other setting of xnack"]);
    assert_refused(&off, "gfx940", &["sc0 and sc1"]);
    assert!(*moved(&off, "gfx942").unwrap().bytes == *off);
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_verifier_rejects_a_wrong_move() {
    const ABI_VERSION: usize = 8;
    const FLAGS: usize = 48;
    let old = compiled("gfx942");
    let Rewritten { bytes: new, map, .. } = moved(&old, "gfx950").unwrap();
    let rejects = |old: &[u8], new: &[u8], cause: &str| {
        let error = verify(old, new, Some(&map)).expect_err(cause).to_string();
        assert!(error.contains(cause), "{error}");
    };
    let find = |object: &[u8], text: &[u8]| memchr::memmem::find(object, text).unwrap();
    let with = |object: &[u8], at: usize, bytes: &[u8]| {
        [&object[..at], bytes, &object[at + bytes.len()..]].concat()
    };
    verify(&old, &new, Some(&map)).unwrap();
    assert!(verify(&old, &new, None).is_err());
    rejects(&old, &with(&new, FLAGS, &old[FLAGS..][..1]), "header does not name");
    rejects(&old, &with(&new, FLAGS + 1, &[0x07]), "header does not name");
    rejects(&old, &with(&new, ABI_VERSION, &[3]), "version is wrong");
    rejects(&old, &with(&new, find(&new, b"gfx950"), b"gfx942"), "metadata does not name");
    rejects(&old, &with(&new, find(&new, b"by_value"), b"By"), "section .note");

    // The same change to both files leaves only the instruction itself to object to.
    let xf32 = [0x00, 0x00, 0xbe, 0xd3, 0x04, 0x09, 0x02, 0x02];
    let first = |object: &[u8]| {
        let program = CodeObject::parse(object).unwrap();
        let function = wavemend::ir::Program::new(&program).functions().next().unwrap();
        let mut code = Vec::new();
        function[function.inst_ids()].iter().for_each(|it| it.instruction.encode(&mut code));
        find(object, &code)
    };
    rejects(&with(&old, first(&old), &xf32), &with(&new, first(&new), &xf32), "gfx950 has no");
}

#[test]
#[ignore = "needs LLVM 22"]
fn files_of_a_directory_are_converted_only_from_one_processor() {
    let scratch = Scratch::new();
    for processor in ["gfx1030", "gfx1031", "gfx900"] {
        scratch.write(&format!("in/{processor}.co"), kernel(processor, ""));
    }
    let error = scratch.wavemend("retarget in --to gfx1032 -o out").exits(2).stderr;
    assert!(error.contains("gfx1030, gfx1031; choose one with --target"), "{error}");
    let error = scratch.wavemend("retarget in --to gfx1200 -o out").exits(2).stderr;
    assert!(error.contains("gfx1030, gfx1031, gfx900, and none"), "{error}");
    scratch.wavemend("retarget in --target gfx1030 --to gfx1032 -o out --map map").exits(0);
    let target = |name| CodeObject::peek_target(&scratch.read(name)).unwrap().to_string();
    assert_eq!([target("out/gfx1030.co"), target("out/gfx1031.co")], ["gfx1032", "gfx1031"]);

    scratch.wavemend("retarget in/gfx1030.co --to gfx1032 -o one --map map").exits(0);
    scratch.wavemend("verify in/gfx1030.co one --map map").exits(0);
}
