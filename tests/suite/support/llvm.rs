//! Builds and reads code objects with LLVM 22.
//!
//! A `target` is a processor, which features for `-mattr` may follow: `gfx900`, `gfx900 +xnack`,
//! `gfx1100 +wavefrontsize64,+real-true16`.

use super::Scratch;

/// One processor of every family that LLVM 22 knows.
pub(crate) const FAMILIES: [&str; 14] = [
    "gfx600", "gfx700", "gfx803", "gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010",
    "gfx1030", "gfx1100", "gfx1150", "gfx1200", "gfx1250",
];

/// The processors that came after LLVM 22.
pub(crate) const TOO_NEW: [&str; 9] = [
    "gfx1154",
    "gfx1170",
    "gfx1171",
    "gfx1172",
    "gfx11-7-generic",
    "gfx12-5-generic",
    "gfx1250-strict",
    "gfx1310",
    "gfx13-generic",
];

fn split(target: &str) -> (&str, &str) {
    target.split_once(' ').unwrap_or((target, ""))
}

/// Assembles and links. Code for gfx1250-strict is assembled for gfx1250.
#[track_caller]
pub(crate) fn assemble(target: &str, source: &str) -> Vec<u8> {
    if target == "gfx1250-strict" {
        return labelled(assemble("gfx1250", source), target);
    }
    link(&[&assemble_relocatable(target, source)], "")
}

/// The object with another processor in its ELF header.
pub(crate) fn labelled(mut object: Vec<u8>, processor: &str) -> Vec<u8> {
    const MACH: usize = 48;
    object[MACH] = processor.parse::<wavemend_decoder::Processor>().unwrap().elf_mach();
    object
}

#[track_caller]
pub(crate) fn assemble_relocatable(target: &str, source: &str) -> Vec<u8> {
    let (processor, features) = split(target);
    let options = format!("-triple=amdgcn-amd-amdhsa -mcpu={processor} -mattr={features}");
    convert(&format!("llvm-mc-22 {options} -filetype=obj"), source.as_bytes())
}

/// Links relocatable objects into a shared one, with more `options` for the linker.
#[track_caller]
pub(crate) fn link(objects: &[&[u8]], options: &str) -> Vec<u8> {
    let scratch = Scratch::new();
    let mut line = format!("ld.lld-22 --threads=1 -shared {options} -o linked");
    for (number, object) in objects.iter().enumerate() {
        scratch.write(&format!("{number}.o"), object);
        line += &format!(" {number}.o");
    }
    scratch.tool(&line);
    scratch.read("linked")
}

/// Compiles OpenCL C to assembly, with `options` such as `-O2 -g`. `-x hip` and the like work too.
#[track_caller]
pub(crate) fn compile(processor: &str, source: &str, options: &str) -> String {
    let target = format!("--target=amdgcn-amd-amdhsa -mcpu={processor} -nogpulib");
    let line = format!("clang-22 {target} -S -x cl -cl-std=CL2.0 -cl-no-stdinc {options}");
    String::from_utf8(convert(&line, source.as_bytes())).unwrap()
}

/// Compiles LLVM IR, as text or bitcode, to assembly.
#[track_caller]
pub(crate) fn compile_ir(target: &str, module: &[u8], options: &str) -> String {
    let (processor, features) = split(target);
    let target = format!("-mtriple=amdgcn-amd-amdhsa -mcpu={processor} -mattr={features}");
    String::from_utf8(convert(&format!("llc-22 {target} {options}"), module)).unwrap()
}

/// What a tool writes when given `input -o output` after `line`.
#[track_caller]
pub(crate) fn convert(line: &str, input: &[u8]) -> Vec<u8> {
    let scratch = Scratch::new();
    scratch.write("input", input);
    scratch.tool(&format!("{line} input -o output"));
    scratch.read("output")
}

/// What a tool prints about `object`, such as `inspect("llvm-objdump-22 -d", &bytes)`.
#[track_caller]
pub(crate) fn inspect(line: &str, object: &[u8]) -> String {
    let scratch = Scratch::new();
    scratch.write("object", object);
    scratch.tool(&format!("{line} object"))
}

/// The assembly of a function that is not a kernel.
pub(crate) fn function(name: &str, body: &str) -> String {
    format!(
        ".text\n.globl {name}\n.protected {name}\n.p2align 2\n.type {name},@function\n\
         {name}:\n{body}\n.L{name}_end:\n.size {name}, .L{name}_end-{name}\n"
    )
}

/// The assembly of a kernel with 64 VGPRs and 64 SGPRs.
pub(crate) fn kernel(target: &str, name: &str, body: &str) -> String {
    kernel_with(target, name, body, ".amdhsa_next_free_vgpr 64\n.amdhsa_next_free_sgpr 64")
}

/// The assembly of a kernel whose descriptor has these `.amdhsa_` directives.
pub(crate) fn kernel_with(target: &str, name: &str, body: &str, directives: &str) -> String {
    let unified = ["gfx90a", "gfx942", "gfx950", "gfx9-4-generic"].contains(&split(target).0);
    let lacks_offset = unified && !directives.contains("accum_offset");
    let offset = if lacks_offset { ".amdhsa_accum_offset 32\n" } else { "" };
    format!(
        ".text\n.p2align 8\n{}.rodata\n.p2align 6\n.amdhsa_kernel {name}\n{directives}\n\
         {offset}.end_amdhsa_kernel\n",
        function(name, body)
    )
}

/// The assembly of a kernel like [`kernel`]'s. A line of `text` that starts with `.amdhsa_` goes in
/// its descriptor, and `.key: value` in a metadata note.
pub(crate) fn described_kernel(target: &str, name: &str, text: &str) -> String {
    let is_key = |line: &&str| {
        line.starts_with(".amdhsa_")
            || line.starts_with('.') && !line.starts_with(".L") && line.contains(": ")
    };
    let (keys, body): (Vec<_>, Vec<_>) = text.lines().partition(is_key);
    let (mut directives, keys): (Vec<_>, Vec<_>) =
        keys.into_iter().partition(|line| line.starts_with(".amdhsa_"));
    for default in [".amdhsa_next_free_vgpr 64", ".amdhsa_next_free_sgpr 64"] {
        if !text.contains(default.trim_end_matches("64")) {
            directives.push(default);
        }
    }
    let note = if keys.is_empty() { String::new() } else { note(name, &keys.join("\n")) };
    kernel_with(target, name, &body.join("\n"), &directives.join("\n")) + &note
}

/// The assembly of a metadata note for one kernel. `keys`, a `.key: value` on each line, add to the
/// required ones or replace them.
pub(crate) fn note(name: &str, keys: &str) -> String {
    let required = format!(
        ".name: {name}\n.symbol: {name}.kd\n.kernarg_segment_size: 0\n.kernarg_segment_align: 4\n\
         .group_segment_fixed_size: 0\n.private_segment_fixed_size: 0\n.wavefront_size: 64\n\
         .sgpr_count: 64\n.vgpr_count: 64\n.max_flat_workgroup_size: 256\n"
    );
    let lines = required.lines().chain(keys.lines());
    let keys: std::collections::BTreeMap<_, _> =
        lines.filter_map(|it| it.split_once(':')).collect();
    let keys: String = keys.iter().map(|(key, value)| format!("    {key}:{value}\n")).collect();
    format!(
        ".amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.kernels:\n  -\n{keys}...\n\
         .end_amdgpu_metadata\n"
    )
}

/// Compiles HIP to a host library with debug lines, for gfx90a and gfx1100.
#[track_caller]
pub(crate) fn hip_library(source: &str) -> Vec<u8> {
    let scratch = Scratch::new();
    scratch.write("kernels.hip", source);
    scratch.tool(
        "clang-22 -xhip -nogpuinc -nogpulib --offload-arch=gfx90a --offload-arch=gfx1100 -O2 \
         -gline-tables-only -fdebug-compilation-dir=. -cuid=0 -fPIC -c kernels.hip",
    );
    scratch.tool("ld.lld-22 --threads=1 -shared kernels.o -o library");
    scratch.read("library")
}
