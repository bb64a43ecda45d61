use super::{SAXPY, code_of, listing_of, with_samples};
use crate::support::{Scratch, libclc, llvm, vendor};

#[test]
fn a_listing_has_headers_symbols_and_source_lines() {
    let listing =
        with_samples().wavemend("disasm samples/saxpy.co --source --function sax*").exits(0).stdout;
    assert!(listing.starts_with(".function saxpy target=gfx1100 address=0x"), "{listing}");
    assert!(listing.contains("    // ./saxpy.c:8\n") && !listing.contains(".function scale"));
    assert!(code_of(&listing).contains(&"s_add_u32 s0, s0, rel_lo(scale)".to_owned()));
}

#[test]
fn a_misspelt_function_is_an_error() {
    let outcome = with_samples().wavemend("disasm samples --function saxpi --format json").exits(2);
    assert!(outcome.stdout.is_empty() && outcome.stderr.contains("no function matches saxpi"));
}

#[test]
fn the_library_decodes_what_the_listing_shows() {
    let object = wavemend::CodeObject::parse(SAXPY).unwrap();
    let all = wavemend::NameFilter::default();
    let functions = wavemend::decode_functions(&object, &all);
    let decoded: Vec<_> =
        functions.flat_map(|it| it.instructions).map(|it| it.1.mnemonic()).collect();
    let listed = code_of(&listing_of(SAXPY));
    assert_eq!(decoded, listed.iter().map(|it| it.split(' ').next().unwrap()).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs LLVM 22"]
fn json_has_the_addresses_and_text_of_llvm_objdump() {
    let scratch = Scratch::new();
    for target in ["gfx900", "gfx942", "gfx1030", "gfx1200", "gfx1250"] {
        let object = llvm::assemble(target, &libclc::assembly(target, "-O2"));
        let true16 =
            if target >= "gfx11" && target.len() == 7 { "--mattr=+real-true16" } else { "" };
        let dump = llvm::inspect(&format!("llvm-objdump-22 -d {true16}"), &object);
        let expected: std::collections::HashMap<u64, &str> = (dump.lines())
            .filter_map(|line| {
                let (text, comment) = line.split_once("//")?;
                Some((
                    u64::from_str_radix(comment.split_once(':')?.0.trim(), 16).ok()?,
                    text.trim(),
                ))
            })
            .collect();

        scratch.write("object", object);
        let json = scratch.wavemend("disasm object --format json").exits(0).json();
        let functions = json["objects"][0]["functions"].as_array().unwrap();
        assert!(functions.len() >= 20);
        for line in functions.iter().flat_map(|it| it["instructions"].as_array().unwrap()) {
            assert_eq!(line["text"], expected[&line["address"].as_u64().unwrap()], "{target}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn labels_data_and_odd_names_are_shown_and_read_back() {
    let body = "s_cbranch_scc0 .Lend\nagain:\nds_swizzle_b32 v0, v0 offset:swizzle(BITMASK_PERM,\"01pip\")\n\
                s_cbranch_scc1 again\ns_branch .Lover\n.long 0xffffffff\n.Lover:\ns_endpgm\n.Lend:";
    let name = "\"odd \u{1b}[1m;name\"";
    let source =
        format!(".text\n.type {name},@function\n{name}:\n{body}\n.size {name}, .Lend-{name}\n");
    let scratch = Scratch::new();
    let object = llvm::assemble("gfx900", &source);
    scratch.write("object", &object);

    let listing = scratch.wavemend("disasm object").exits(0).stdout;
    assert!(listing.starts_with(".function \"odd \\u001b[1m;name\" "), "{listing}");
    let swizzle = "ds_swizzle_b32 v0, v0 offset:swizzle(BITMASK_PERM,\"01pip\")";
    let expected = [
        "s_cbranch_scc0 .L2",
        "again:",
        swizzle,
        "s_cbranch_scc1 again",
        "s_branch .L1",
        ".long 0xffffffff",
        ".L1:",
        "s_endpgm",
        ".L2:",
    ];
    assert_eq!(code_of(&listing), expected);
    assert_eq!(super::apply_listing(&object, &listing).unwrap(), object);
    let error =
        super::apply_listing(&object, &listing.replace("0xffffffff", "0xbf800000")).unwrap_err();
    assert!(error.starts_with("line 1: the data at 0x"), "{error}");

    let json = scratch.wavemend("disasm object --format json").exits(0).json();
    assert_eq!(json["objects"][0]["functions"][0]["instructions"][1]["text"], swizzle);

    let graph = scratch.wavemend("disasm object --format dot").exits(0).stdout;
    let edges: Vec<&str> =
        graph.lines().filter(|line| line.contains("->")).map(str::trim).collect();
    // The swizzle reads its own result on the next turn.
    let back_edge = "b1 -> b1 [label=taken, color=darkorange, penwidth=3];";
    assert_eq!(edges, ["b0 -> b1;", back_edge, "b1 -> b2;", "b2 -> b3;"]);
    assert!(graph.contains("\\\"01pip\\\"") && !graph.contains('\u{1b}'));
}

#[test]
#[ignore = "needs the vendor packages"]
fn the_output_is_the_same_on_any_number_of_threads() {
    let library = vendor::file("libhsa-runtime64-1", "libhsa-runtime64.so");
    let scratch = Scratch::new();
    let run = |jobs| {
        scratch.wavemend(&format!("disasm {} --format json -j {jobs}", library.display())).exits(0)
    };
    let one = run(1);
    assert_eq!(one.json()["objects"].as_array().unwrap().len(), 29);
    assert!(one.stdout == run(5).stdout);
}
