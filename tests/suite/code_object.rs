//! Reading one code object.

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
