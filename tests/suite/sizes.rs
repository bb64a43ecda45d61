//! `wavemend sizes` without a manifest: the table, and sizes that disagree with the code.

use crate::support::llvm::{self, function, kernel, kernel_with};
use crate::support::{Scratch, vendor};

/// 24 bytes. The branch leads past the first `s_endpgm`, to an instruction with a literal.
const BODY: &str = "s_cmp_eq_u32 s0, 0\ns_cbranch_scc1 .Lmore\ns_endpgm\n\
                    .Lmore: s_mov_b32 s0, 0x12345678\ns_endpgm";
const RETURN: &str = "s_waitcnt 0\ns_setpc_b64 s[30:31]";

/// The rule, severity and expected value of each problem.
fn problems(object: &[u8]) -> Vec<(String, String, u64)> {
    let scratch = Scratch::new();
    scratch.write("k.co", object);
    let outcome = scratch.wavemend("sizes k.co --format json");
    let report = outcome.json();
    outcome.exits((report["summary"]["errors"] != 0).into());
    let problems = report["objects"][0]["problems"].as_array().unwrap().iter();
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    problems
        .map(|it| (text(&it["rule"]), text(&it["severity"]), it["expected"].as_u64().unwrap()))
        .collect()
}

fn error(rule: &str, expected: u64) -> Vec<(String, String, u64)> {
    vec![(rule.to_owned(), "error".to_owned(), expected)]
}

fn with_size(size: u64, after: &str) -> Vec<u8> {
    llvm::assemble("gfx900", &format!("{}.size k, {size}\n{after}", kernel("gfx900", "k", BODY)))
}

#[test]
#[ignore = "needs LLVM 22"]
fn each_wrong_size_is_named_and_repaired() {
    let next = function("next", RETURN);
    for (size, after, rule) in [
        (0, "", "size-zero"),
        (4, &next, "size-leaves-code-outside"),
        (12, &next, "size-leaves-code-outside"),
        (20, "", "size-leaves-code-outside"),
        (16, &next, "size-cuts-instruction"),
        (22, "", "size-cuts-instruction"),
        (28, &next, "size-overlaps-next"),
        (4096, "", "size-past-section"),
    ] {
        let object = with_size(size, after);
        assert_eq!(problems(&object), error(rule, 24), "size {size}");
        let scratch = Scratch::new();
        scratch.write("k.co", object);
        scratch.wavemend("fix k.co --repair-sizes --in-place").exits(0);
        assert_eq!(problems(&scratch.read("k.co")), [], "size {size}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn unusual_but_right_sizes_pass() {
    assert_eq!(problems(&with_size(24, &function("next", RETURN))), []);
    // Padding inside the size; code after it that nothing reaches.
    assert_eq!(problems(&with_size(32, ".text\ns_nop 0\ns_nop 0")), []);
    assert_eq!(problems(&with_size(24, ".text\ns_mov_b32 s0, 1\ns_endpgm")), []);
    // No terminator; no code.
    let source = function("f", "s_waitcnt 0\ns_mov_b32 s0, 1") + &kernel("gfx900", "empty", "");
    assert_eq!(problems(&llvm::assemble("gfx900", &(source + &function("g", RETURN)))), []);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_tail_call_into_stripped_code_leaves_nothing_outside() {
    let tail_call = "s_waitcnt 0\ns_getpc_b64 s[4:5]\ns_add_u32 s4, s4, local@rel32@lo+4\n\
                     s_addc_u32 s5, s5, local@rel32@hi+12\ns_setpc_b64 s[4:5]";
    let source = format!("{}.type local,@function\nlocal:\n{RETURN}", function("f", tail_call));
    assert_eq!(problems(&llvm::link(&[&llvm::assemble_relocatable("gfx900", &source)], "-s")), []);
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_two_symbol_tables_must_agree() {
    let mut object = with_size(24, "");
    let elf = goblin::elf::Elf::parse(&object).unwrap();
    let table =
        elf.section_headers.iter().find(|it| it.sh_type == goblin::elf::section_header::SHT_DYNSYM);
    let index = elf.dynsyms.iter().position(|symbol| symbol.is_function()).unwrap();
    let size_field = table.unwrap().sh_offset as usize + 24 * index + 16;
    object[size_field] = 20;
    assert_eq!(problems(&object), error("size-tables-disagree", 24));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_prefetch_must_stay_within_the_code() {
    let with_prefetch = |lines: u32, after: &str| {
        let directives = format!(
            ".amdhsa_next_free_vgpr 8\n.amdhsa_next_free_sgpr 8\n.amdhsa_inst_pref_size {lines}"
        );
        problems(&llvm::assemble(
            "gfx1100",
            &(kernel_with("gfx1100", "k", BODY, &directives) + after),
        ))
    };
    assert_eq!(with_prefetch(1, ""), []);
    assert_eq!(with_prefetch(2, ""), error("prefetch-past-code", 128));
    assert_eq!(with_prefetch(2, ".text\n.fill 64, 4, 0xbf9f0000")[0].1, "warning");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_manifest_holds_a_size_0_kernel_to_the_extent_of_its_code() {
    let scratch = Scratch::new();
    scratch.write("k.co", with_size(0, ""));
    scratch.wavemend("sizes k.co --write sizes.toml").exits(0);
    scratch.wavemend("sizes k.co --check sizes.toml").exits(0);
    scratch.write("k.co", with_size(0, ".text\ns_endpgm"));
    let report = scratch.wavemend("sizes k.co --check sizes.toml").exits(1).stdout;
    assert!(report.contains("k (gfx900): size is 28, expected 24 (+4)"), "{report}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_table_is_demangled_sorted_and_totalled() {
    let scratch = Scratch::new();
    let object =
        llvm::assemble("gfx900", &(function("_Z1bv", RETURN) + &kernel("gfx900", "c", BODY)));
    scratch.write("dir/one.co", object);
    scratch.write("dir/two.co", llvm::assemble("gfx900", &function("_Z1bv", RETURN)));
    let table = scratch.wavemend("sizes dir").exits(0).stdout;
    let expected = "\
SIZE  TARGET  KIND      SYMBOL
  24  gfx900  kernel    c
   8  gfx900  function  b() (2 copies)
  40  gfx900  total     3 symbols
";
    assert!(table.starts_with(expected), "{table}");
    let by_name = scratch.wavemend("sizes dir --sort name").exits(0).stdout;
    assert!(by_name.lines().nth(1).unwrap().contains("b()"), "{by_name}");
}

#[test]
#[ignore = "needs vendor packages"]
fn shipped_compiler_output_passes_its_own_manifest() {
    for name in vendor::names() {
        let (scratch, folder) = (Scratch::new(), vendor::package(name));
        for flag in ["--write", "--check"] {
            scratch.wavemend_with(["sizes", folder.to_str().unwrap(), flag, "sizes.toml"]).exits(0);
        }
        // An empty manifest would pass too.
        assert!(
            String::from_utf8(scratch.read("sizes.toml")).unwrap().contains("size = "),
            "{name}"
        );
    }
}
