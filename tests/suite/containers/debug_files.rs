//! Debug data that lies outside a code object never comes to describe the wrong code.

use crate::support::{Scratch, llvm};

const SOURCE: &str = "static int twice(global int *x) { return x[1] * x[2]; }
kernel void k(global int *x) { x[0] = twice(x); }";

/// Builds `k.o` and `k.co`, and scripts that move their code and that do not.
fn build(compiler: &str, linker: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("k.cl", SOURCE);
    let target = "--target=amdgcn-amd-amdhsa -mcpu=gfx900 -nogpulib -cl-no-stdinc";
    scratch.tool(&format!("clang-22 {target} -O2 -g {compiler} -c k.cl -o k.o"));
    scratch.tool(&format!("ld.lld-22 --threads=1 -shared {linker} k.o -o k.co"));
    scratch.write("move", "[[edit]]\nfunction = 'k'\nat = 0\ninsert_before = 's_nop 0'");
    scratch
        .write("stay", "[[edit]]\nfunction = 'k'\nmatch = 's_waitcnt*'\nreplace = 's_waitcnt 0'");
    scratch
}

#[test]
#[ignore = "needs LLVM 22"]
fn code_with_split_dwarf_does_not_move() {
    for options in
        ["4 -gsplit-dwarf", "5 -gsplit-dwarf", "4 -gsplit-dwarf=single", "5 -gsplit-dwarf=single"]
    {
        let scratch = build(&format!("-gdwarf-{options}"), "");
        for file in ["k.o", "k.co"] {
            let refusal = scratch.wavemend(&format!("patch {file} --script move -o new")).exits(2);
            assert!(refusal.stderr.contains("split DWARF"), "{refusal:?}");
            assert!(!scratch.path("new").exists());
            scratch.wavemend(&format!("patch {file} --script stay -o same")).exits(0);
        }
        scratch.tool("llvm-objcopy-22 --strip-debug k.co");
        scratch.wavemend("patch k.co --script move -o new").exits(0);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn code_with_a_debug_link_does_not_move() {
    let scratch = build("", "");
    scratch.tool("llvm-objcopy-22 --only-keep-debug k.co k.debug");
    scratch.tool("llvm-objcopy-22 --strip-debug k.co");
    scratch.wavemend("patch k.co --script move -o moved").exits(0);
    for file in ["k.co", "moved"] {
        scratch.tool(&format!("llvm-objcopy-22 --add-gnu-debuglink=k.debug {file}"));
    }
    let refusal = scratch.wavemend("patch k.co --script move -o new").exits(2);
    assert!(refusal.stderr.contains(".gnu_debuglink"), "{refusal:?}");
    scratch.wavemend("patch k.co --script stay -o same").exits(0);
    assert!(scratch.wavemend("verify k.co moved").exits(1).stdout.contains(".gnu_debuglink"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn changed_code_gets_a_new_build_id() {
    let scratch = build("", "--build-id=sha1");
    let id = |file: &str| {
        let notes = llvm::inspect("llvm-readelf-22 --notes", &scratch.read(file));
        notes.split_once("Build ID: ").unwrap().1.lines().next().unwrap().to_owned()
    };
    scratch.wavemend("fix k.co -o unchanged").exits(0);
    for (script, output) in [("move", "moved"), ("move", "again"), ("stay", "other")] {
        scratch.wavemend(&format!("patch k.co --script {script} -o {output}")).exits(0);
        assert!(id(output) != id("k.co") && id(output).len() == 40);
    }
    assert_eq!([id("unchanged"), id("again")], [id("k.co"), id("moved")]);
    assert_ne!(id("moved"), id("other"));
    scratch.wavemend("verify k.co moved").exits(0);
}
