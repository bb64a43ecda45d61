//! Reading one code object.

use wavemend::decoder::{Family, Processor};
use wavemend::{CodeObject, ObjectError};

use crate::support::llvm;

#[test]
fn other_files_are_named_for_what_they_are() {
    assert_eq!(CodeObject::parse(b"").unwrap_err(), ObjectError::NotElf);
    assert!(matches!(CodeObject::parse(b"\x7fELF\x02"), Err(ObjectError::Truncated(_))));
    let mut x86 = b"\x7fELF\x02\x01\x01".to_vec();
    x86.resize(64, 0);
    x86[18] = 62;
    assert_eq!(CodeObject::parse(&x86).unwrap_err(), ObjectError::OtherMachine);
}

/// The compiler prints its own figures beside each kernel.
#[test]
#[ignore = "needs LLVM 22"]
fn resources_are_those_that_the_compiler_reports() {
    let mut source = String::new();
    let shapes = [(3, 5, 1), (43, 60, 1), (70, 85, 3000), (101, 95, 1), (150, 20, 1), (9, 9, 8000)];
    for (number, (vgpr, sgpr, words)) in shapes.into_iter().enumerate() {
        source += &format!(
            "@lds{number} = addrspace(3) global [{words} x i32] poison
             define amdgpu_kernel void @k{number}() \"amdgpu-flat-work-group-size\"=\"256,256\" {{
               call void asm sideeffect \"\", \"~{{v{vgpr}}},~{{s{sgpr}}}\"()
               store volatile i32 0, ptr addrspace(3) @lds{number}
               ret void
             }}\n"
        );
    }
    for target in llvm::FAMILIES {
        let assembly = llvm::compile_ir(target, source.as_bytes(), "");
        let reported = |key: &str| -> Vec<u32> {
            let values = assembly.lines().filter_map(|line| line.strip_prefix(key));
            values.map(|rest| rest.split(' ').next().unwrap().parse().unwrap()).collect()
        };
        let options = format!("-mtriple=amdgcn-amd-amdhsa -mcpu={target} -filetype=obj");
        let relocatable = llvm::convert(&format!("llc-22 {options}"), source.as_bytes());
        for bytes in [llvm::link(&[&relocatable], "--strip-all"), relocatable] {
            let object = CodeObject::parse(&bytes).unwrap();
            assert_eq!(object.target().to_string(), target);
            let found = |get: fn(&wavemend::Kernel) -> u32| -> Vec<u32> {
                object.kernels().iter().map(get).collect()
            };
            assert_eq!(found(|it| it.vgprs), reported("; NumVgprs: "), "{target}");
            assert_eq!(found(|it| it.lds_bytes), reported("; LDSByteSize: "), "{target}");
            assert_eq!(found(|it| it.occupancy), reported("; Occupancy: "), "{target}");
        }
    }
}

/// A kernel for each shape: its last VGPR and SGPR, its bytes of LDS, and its workgroup size.
fn kernels_of(shapes: &[(u32, u32, u32, u32)], is_size_required: bool) -> String {
    let mut source = String::new();
    for (number, (vgpr, sgpr, lds, size)) in shapes.iter().enumerate() {
        let required = if is_size_required {
            format!("!reqd_work_group_size !{number}")
        } else {
            String::new()
        };
        source += &format!(
            "define amdgpu_kernel void @k{number}() \"amdgpu-lds-size\"=\"{lds}\"
                 \"amdgpu-flat-work-group-size\"=\"{size},{size}\" {required} {{
               call void asm sideeffect \"\", \"~{{v{vgpr}}},~{{s{sgpr}}}\"()
               ret void
             }}
             !{number} = !{{i32 {size}, i32 1, i32 1}}\n"
        );
    }
    source
}

/// Each kernel's occupancy by the compiler's account, and the assembly.
fn compiled_occupancy(target: &str, source: &str) -> (Vec<u32>, String) {
    let assembly = llvm::compile_ir(target, source.as_bytes(), "-O0");
    let values = assembly.lines().filter_map(|line| line.strip_prefix("; Occupancy: "));
    (values.map(|it| it.parse().unwrap()).collect(), assembly)
}

fn occupancy(target: &str, assembly: &str) -> Vec<u32> {
    let object = llvm::assemble_relocatable(target, assembly);
    CodeObject::parse(&object).unwrap().kernels().iter().map(|it| it.occupancy).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn every_processor_has_the_limits_that_the_compiler_gives_it() {
    let mut shapes = Vec::new();
    shapes.extend([0, 24, 40, 64, 84, 96, 120, 168, 250].map(|vgpr| (vgpr, 0, 0, 256)));
    shapes.extend([2048, 9000, 32000].map(|lds| (0, 0, lds, 192)));
    shapes.extend([32, 64, 128, 320, 768, 1024].map(|size| (0, 0, 0, size)));
    let source = kernels_of(&shapes, true);

    let unknown_to_llvm = [&["gfx940", "gfx941"][..], &llvm::TOO_NEW].concat();
    for processor in Processor::all().filter(|it| !unknown_to_llvm.contains(&it.name())) {
        let has_modes = (Family::Gfx101..Family::Gfx125).contains(&processor.family());
        let modes: &[&str] = if has_modes { &["", "+wavefrontsize64", "+cumode"] } else { &[""] };
        for mode in modes {
            let target = format!("{processor} {mode}");
            let (mut expected, assembly) = compiled_occupancy(&target, &source);
            assert_eq!(expected.len(), shapes.len());
            // With the trap handler's SGPRs, which LLVM counts from release 23, one wave fewer fits.
            if processor.fixed_sgprs().is_some() {
                expected.iter_mut().for_each(|waves| *waves = 7.min(*waves));
            }

            // The compiler pads the register counts to suit the other limits, which would hide those.
            let mut vgprs = shapes.iter().map(|shape| shape.0 + 1);
            let mut sgprs = shapes.iter().map(|shape| shape.1 + 1);
            let unpadded = assembly.lines().map(|line| match line.trim().split_once(' ') {
                Some((key @ ".amdhsa_next_free_vgpr", _)) => {
                    format!("{key} {}\n", vgprs.next().unwrap())
                }
                Some((key @ ".amdhsa_next_free_sgpr", _)) => {
                    format!("{key} {}\n", sgprs.next().unwrap())
                }
                _ => format!("{line}\n"),
            });
            let unpadded: String = unpadded.collect();
            assert_eq!((vgprs.next(), sgprs.next()), (None, None));
            assert_eq!(occupancy(&target, &unpadded), expected, "{target}");
        }
    }
}

/// The numbers are those of LLVM 23. Release 22 leaves out the trap handler's SGPRs.
#[test]
#[ignore = "needs LLVM 22"]
fn sgprs_limit_the_occupancy_before_gfx10() {
    let counts = [32, 40, 41, 64, 65, 80, 81, 96, 97];
    for (target, expected) in [
        ("gfx700", [10, 9, 8, 6, 5, 5, 4, 4, 4]),
        ("gfx803", [10, 10, 10, 10, 8, 8, 7, 7, 6]),
        ("gfx900 -xnack", [10, 10, 10, 10, 8, 8, 7, 7, 6]),
        ("gfx1010", [20; 9]),
    ] {
        let reserves_none = ".amdhsa_reserve_vcc 0\n.amdhsa_reserve_flat_scratch 0";
        let kernel = |sgprs| {
            let directives = format!(
                ".amdhsa_next_free_vgpr 1\n.amdhsa_next_free_sgpr {sgprs}\n{reserves_none}"
            );
            llvm::kernel_with(target, &format!("k{sgprs}"), "s_endpgm", &directives)
        };
        assert_eq!(occupancy(target, &counts.map(kernel).concat()), expected, "{target}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn whole_workgroups_count_without_a_required_size() {
    let source = kernels_of(&[(0, 0, 0, 192), (0, 0, 0, 640), (0, 0, 10000, 320)], false);
    for target in llvm::FAMILIES {
        let (expected, assembly) = compiled_occupancy(target, &source);
        assert_eq!(occupancy(target, &assembly), expected, "{target}");
    }
}
