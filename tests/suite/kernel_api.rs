//! What the library tells a program about a kernel: its descriptor, arguments and registers.

use wavemend::decoder::{Registers, Role};
use wavemend::ir::Program;
use wavemend::{CodeObject, NameFilter};

use crate::support::llvm;

const SOURCE: &str = "
@tile = addrspace(3) global [100 x i32] poison
define amdgpu_kernel void @k(i8 %flag, ptr addrspace(1) %out, <4 x float> %scale) {
  %y = call i32 @llvm.amdgcn.workgroup.id.y()
  store volatile i32 %y, ptr addrspace(3) @tile
  store <4 x float> %scale, ptr addrspace(1) %out
  ret void
}";

#[test]
#[ignore = "needs LLVM 22"]
fn descriptor_fields_and_arguments_are_those_that_the_compiler_wrote() {
    for target in llvm::FAMILIES {
        let assembly = llvm::compile_ir(target, SOURCE.as_bytes(), "");
        let options = format!("llc-22 -mtriple=amdgcn-amd-amdhsa -mcpu={target} -filetype=obj");
        let bytes = llvm::link(&[&llvm::convert(&options, SOURCE.as_bytes())], "");
        let object = CodeObject::parse(&bytes).unwrap();
        let kernel = &object.kernels()[0];
        let descriptor = object.kernel_descriptor(kernel).unwrap();

        let directives = assembly.lines().filter_map(|line| line.trim().split_once(' '));
        let mut compared = 0;
        for (name, value) in directives.filter(|it| it.0.starts_with(".amdhsa_")) {
            let Ok(value) = value.parse::<u32>() else { continue };
            match &name[".amdhsa_".len()..] {
                "code_object_version" | "next_free_sgpr" => {}
                other if other.starts_with("reserve_") => {}
                "next_free_vgpr" => {
                    assert!(
                        (value..value + 16).contains(&descriptor.get(name).unwrap()),
                        "{target}"
                    )
                }
                _ => {
                    assert_eq!(descriptor.get(name), Some(value), "{target} {name}");
                    compared += 1;
                }
            }
        }
        assert!(compared > 25, "{target}: {compared}");
        assert_eq!(descriptor.get("group_segment_fixed_size"), Some(400));
        assert_eq!(descriptor.get("no_such_field"), None);

        let function = Program::new(&object).functions().next().unwrap();
        assert!(function.descriptor().unwrap().fields().eq(descriptor.fields()));
        let arguments = object.kernel_arguments(function.name()).unwrap();
        let own = arguments.iter().filter(|it| !it.is_hidden());
        let own: Vec<_> =
            own.map(|it| (it.offset, it.size, &*it.kind, it.name.as_deref().unwrap())).collect();
        let expected = [
            (0, 1, "by_value", "flag"),
            (8, 8, "global_buffer", "out"),
            (16, 16, "by_value", "scale"),
        ];
        assert_eq!(own, expected, "{target}");
        assert_eq!(object.kernel_arguments("other"), None);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn decoded_instructions_name_the_registers_of_their_banks() {
    let body = "s_set_vgpr_msb 0x42\n s_cbranch_scc0 0\n v_not_b32 v1, v2\n \
                s_set_vgpr_msb 0x4200\n v_not_b32 v1, v2\n s_endpgm";
    let bytes = llvm::assemble("gfx1250", &llvm::kernel("gfx1250", "k", body));
    let object = CodeObject::parse(&bytes).unwrap();
    let decoded = wavemend::decode_functions(&object, &NameFilter::default()).next().unwrap();
    let nots = decoded.instructions.iter().filter(|it| it.1.mnemonic() == "v_not_b32_e32");
    let nots: Vec<_> = nots.map(|it| it.1).collect();
    assert_eq!(nots.len(), 2);
    for (not, [written, read]) in nots.iter().zip([[257, 514], [1, 2]]) {
        assert_eq!(not.effects().writes().next().unwrap().registers, Registers::vector(written, 1));
        assert_eq!(not.operand(Role::Src0), Some(Registers::vector(read, 1).into()));
        assert_eq!(not.to_string(), "v_not_b32_e32 v1, v2");
    }

    let function = Program::new(&object).functions().next().unwrap();
    for inst in &function[function.inst_ids()] {
        assert_eq!(inst.instruction.effects().accesses(), function.accesses(inst), "{inst:?}");
    }
}
