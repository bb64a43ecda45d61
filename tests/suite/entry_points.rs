//! Kernels and shaders that have no descriptor, as with the triple `amdgcn--`.

use wavemend::{CodeObject, FixOptions, Patch, RewriteError, Severity};

use crate::support::llvm::{convert, link};
use crate::support::snippets::findings;

fn faults(object: &[u8]) -> Vec<(String, &'static str)> {
    findings(object, Severity::Warning).into_iter().map(|it| (it.function, it.rule.id())).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn compiled_kernels_and_shaders_need_no_entry_wait() {
    let module = "
        define amdgpu_kernel void @kernel(ptr addrspace(1) %out, i32 %a) {
          %b = mul i32 %a, %a
          store i32 %b, ptr addrspace(1) %out
          ret void
        }
        define amdgpu_cs void @shader(ptr addrspace(1) %out, i32 inreg %a) {
          %b = mul i32 %a, %a
          store i32 %b, ptr addrspace(1) %out
          ret void
        }
        define amdgpu_vs float @shader_part(float %a) {
          %b = fadd float %a, %a
          ret float %b
        }
        define float @callee(float %a) {
          %b = fadd float %a, %a
          ret float %b
        }";
    for processor in ["gfx803", "gfx942", "gfx1030", "gfx1200"] {
        let line = format!("llc-22 -mtriple=amdgcn-- -mcpu={processor} -filetype=obj");
        let relocatable = convert(&line, module.as_bytes());
        assert_eq!(faults(&relocatable), [], "{processor}");
        assert_eq!(faults(&link(&[&relocatable], "")), [], "{processor}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_function_that_returns_or_is_called_still_needs_one() {
    let function = |name: &str, body: &str| {
        format!(".p2align 8\n.type {name},@function\n{name}:\n{body}\n.size {name}, .-{name}\n")
    };
    let source = [
        function("kernel", "v_mov_b32 v0, 0\ns_call_b64 s[30:31], never_returns\ns_endpgm"),
        function("never_returns", "v_mov_b32 v0, v1\ns_endpgm"),
        function("returns", "v_mov_b32 v0, v1\ns_setpc_b64 s[30:31]"),
    ];
    let line = "llvm-mc-22 -triple=amdgcn-- -mcpu=gfx900 -filetype=obj";
    let object = convert(line, source.concat().as_bytes());
    let expected = ["never_returns", "returns"].map(|it| (it.to_owned(), "callee-entry-wait"));
    assert_eq!(faults(&object), expected);
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_edit_that_needs_more_registers_is_refused() {
    let source = ".p2align 8\n.type k,@function\nk:\nv_mov_b32 v1, 0\ns_endpgm\n.size k, .-k\n";
    let bytes =
        convert("llvm-mc-22 -triple=amdgcn-- -mcpu=gfx900 -filetype=obj", source.as_bytes());
    let object = CodeObject::parse(&bytes).unwrap();
    let patch = |code: &str| {
        let script = format!("[[edit]]\nfunction = 'k'\nat = 0\ninsert_before = '{code}'");
        let edits = Patch::from_script(&script).unwrap().edits(&object).unwrap();
        wavemend::apply_and_repair(&object, &edits, &FixOptions::default()).map(drop)
    };
    assert_eq!(patch("v_mov_b32 v0, 0"), Ok(()));
    assert!(matches!(patch("v_mov_b32 v40, 0"), Err(RewriteError::Registers { .. })));
}
