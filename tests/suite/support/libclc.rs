//! Debian's libclc as compiler output for any target.

use std::fs;
use std::sync::{LazyLock, Mutex};

use super::{Scratch, is_full_campaign, llvm, random, repository};

const LIBRARY: &str = "/usr/lib/clc/amdgcn-amd-amdhsa.bc";

/// The whole library takes minutes for each target, so even a full campaign takes a sample.
fn sample_size() -> usize {
    if is_full_campaign() { 500 } else { 20 }
}

/// A seeded sample of its functions, with all that they call.
static BITCODE: LazyLock<Vec<u8>> = LazyLock::new(|| sample(|_| true));
/// gfx6 has no flat addresses, so each pointer in a mangled name must have an address space.
static GFX6_BITCODE: LazyLock<Vec<u8>> =
    LazyLock::new(|| sample(|name| name.matches('P').count() == name.matches("PU3AS").count()));

fn sample(is_usable: fn(&str) -> bool) -> Vec<u8> {
    let scratch = Scratch::new();
    let symbols = scratch.tool(&format!("llvm-nm-22 --defined-only --extern-only {LIBRARY}"));
    let functions =
        symbols.lines().filter_map(|line| line.split_once(" T ").or(line.split_once(" W ")));
    let mut options: Vec<String> = functions.map(|(_, name)| format!("--func={name}")).collect();
    random(7).shuffle(&mut options);
    options.retain(|option| is_usable(option));
    options.truncate(sample_size());
    // The tables of constants, which have upper-case names.
    options.push("--rglob=^[A-Z0-9_]+$".into());
    scratch.tool(&format!("llvm-extract-22 --recursive {} {LIBRARY} -o sample", options.join(" ")));
    scratch.read("sample")
}

/// The sample's assembly, with `options` for `llc-22` such as `-O0`. It is kept in `.cache`.
pub(crate) fn assembly(target: &str, options: &str) -> String {
    static COMPILING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = COMPILING.lock();
    let path = repository(".cache/libclc").join(format!("{} {target} {options}.s", sample_size()));
    fs::read_to_string(&path).unwrap_or_else(|_| {
        let bitcode = if target.starts_with("gfx6") { &GFX6_BITCODE } else { &BITCODE };
        let assembly = llvm::compile_ir(target, bitcode, options);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        wavemend::container::write_atomically(&path, assembly.as_bytes()).unwrap();
        assembly
    })
}
