//! Raised register counts are those that the compiler gives a kernel that uses the registers.

use wavemend::{CodeObject, Edits, RegisterCounts};

use super::{assert_same_file, edit, section, try_edit};
use crate::support::llvm;

fn build(target: &str, registers: &str, workgroup: u32) -> Vec<u8> {
    let module = format!(
        "define amdgpu_kernel void @k() \"amdgpu-flat-work-group-size\"=\"1,{workgroup}\" {{
           call void asm sideeffect \"\", \"{registers}\"()
           ret void
         }}
         define amdgpu_kernel void @other() {{ ret void }}"
    );
    llvm::assemble(target, &llvm::compile_ir(target, module.as_bytes(), ""))
}

fn raising(vgprs: u16, agprs: u16, sgprs: u16) -> Edits {
    let mut edits = Edits::default();
    edits.raise_registers("k", RegisterCounts::new(vgprs, agprs, sgprs));
    edits
}

#[test]
#[ignore = "needs LLVM 22"]
fn descriptors_and_metadata_match_the_compiler() {
    for target in llvm::FAMILIES {
        let has_agprs = ["gfx908", "gfx90a", "gfx942", "gfx950"].contains(&target);
        let (agpr, agprs) = if has_agprs { (",~{a139}", 140) } else { ("", 0) };
        let old = build(target, "~{v3},~{s20}", 64);
        let expected = build(target, &format!("~{{v129}},~{{s20}}{agpr}"), 64);
        let new = edit(&old, &raising(130, agprs, 0));
        for name in [".note", ".rodata"] {
            assert_eq!(
                new[section(&new, name)],
                expected[section(&expected, name)],
                "{target} {name}"
            );
        }
        assert!(wavemend::verify(&old, &new, None).is_err());
        assert_same_file(&edit(&new, &raising(8, 0, 0)), &new, "a count never falls");

        let new = edit(&old, &raising(0, 0, 80));
        let sgprs = CodeObject::parse(&new).unwrap().kernels()[0].sgprs.unwrap();
        assert!((82..=86).contains(&sgprs), "{target}: {sgprs}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn counts_that_cannot_fit_are_refused() {
    let old = build("gfx900", "~{v3}", 1024);
    for (edits, cause) in [
        (raising(257, 0, 0), "257 VGPRs"),
        (raising(0, 1, 0), "1 AGPRs"),
        (raising(0, 0, 103), "103 SGPRs"),
        (raising(65, 0, 0), "could not be launched"),
    ] {
        let error = try_edit(&old, &edits).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(
        CodeObject::parse(&edit(&old, &raising(64, 0, 0))).unwrap().kernels()[0].occupancy,
        4
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_raise_excuses_nothing_else_in_the_note() {
    let old = build("gfx900", "~{v3}", 64);
    let raised = try_edit(&old, &raising(40, 0, 0)).unwrap();
    let owner = memchr::memmem::find(&raised.bytes, b"AMDGPU\0").unwrap();
    let mut wrong = raised.bytes.to_vec();
    wrong[owner] = b'X';
    assert!(wavemend::verify(&old, &raised.bytes, Some(&raised.map)).is_ok());
    assert!(wavemend::verify(&old, &wrong, Some(&raised.map)).is_err());

    // A size past the section's end, so that the note is lost.
    let mut wrong = raised.bytes.to_vec();
    wrong[owner - 6] = 0x7f;
    assert!(wavemend::verify(&old, &wrong, Some(&raised.map)).is_err());
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_generic_target_launches_what_its_members_do() {
    for target in ["gfx1200 +cumode", "gfx12-generic +cumode"] {
        let old = build(target, "~{v79}", 1024);
        assert!(try_edit(&old, &raising(96, 0, 0)).is_ok(), "{target}");
        let error = try_edit(&old, &raising(97, 0, 0)).unwrap_err().to_string();
        assert!(error.contains("workgroup of 1024"), "{target}: {error}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_note_that_claims_too_large_a_workgroup_excuses_no_raise() {
    let directives = ".amdhsa_next_free_vgpr 100\n.amdhsa_next_free_sgpr 64";
    let source = llvm::kernel_with("gfx900", "k", "s_endpgm", directives)
        + &llvm::note("k", ".vgpr_count: 100\n.max_flat_workgroup_size: 1024");
    let old = llvm::assemble("gfx900", &source);
    assert!(try_edit(&old, &raising(128, 0, 0)).is_ok());
    let error = try_edit(&old, &raising(129, 0, 0)).unwrap_err().to_string();
    assert!(error.contains("workgroup of 512"), "{error}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_verifier_sees_agprs_pushed_out_of_the_allocation() {
    let source = llvm::kernel("gfx942", "k", "v_accvgpr_write_b32 a31, 0\ns_endpgm");
    let old = llvm::assemble("gfx942", &source);
    let raised = try_edit(&old, &raising(41, 0, 0)).unwrap();
    let mut wrong = raised.bytes.to_vec();
    let vgpr_blocks = section(&wrong, ".rodata").start + 48;
    wrong[vgpr_blocks] -= 1;
    assert!(wavemend::verify(&old, &raised.bytes, Some(&raised.map)).is_ok());
    assert!(wavemend::verify(&old, &wrong, Some(&raised.map)).is_err());
}
