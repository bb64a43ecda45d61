//! Pieces, sizes, refusals, and the map.

use wavemend::{Edits, Label, Map, Part, Piece, Place};
use wavemend_decoder::Class;

use super::{
    PROGRAM, assert_same_file, decode, edit, instruction_at, instructions, isa, symbol, try_edit,
};
use crate::support::llvm::{self, function, kernel};
use crate::support::{Scratch, is_full_campaign, libclc, random};

const ADDRESS_OF_DATA: &str =
    "s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, data@rel32@lo+4\ns_addc_u32 s5, s5, data@rel32@hi+12";

fn source(body: &str) -> String {
    kernel("gfx900", "k", body) + ".data\ndata: .long 1\n"
}

fn build(body: &str) -> Vec<u8> {
    llvm::assemble("gfx900", &source(body))
}

#[test]
#[ignore = "needs LLVM 22"]
fn new_code_may_branch_and_form_addresses() {
    let old = build("s_mov_b32 s0, 0\ns_endpgm");
    let new = build(&format!(
        ".Lagain: s_mov_b32 s0, 0\n{ADDRESS_OF_DATA}\ns_cbranch_scc0 .Lagain\ns_endpgm"
    ));
    let code = decode(&new, symbol(&new, "k"));
    let (start, base) = (symbol(&old, "k").start, Label::unique());
    let half = |at: usize, part| Piece::Distance {
        instruction: code[at].1.with_literal(0x5555).unwrap(),
        part,
        base: Place::Label(base),
        target: Place::Address(symbol(&old, "data").start),
    };
    let branch = Piece::Branch(code[4].1.with_immediate(0).unwrap(), Place::Address(start));
    let mut edits = Edits::default();
    edits.insert_after(
        start,
        [code[1].1.into(), Piece::Label(base), half(2, Part::Low), half(3, Part::High), branch],
    );
    assert_same_file(&edit(&old, &edits), &new, "pieces");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_moved_instruction_takes_its_reference_along() {
    let old = source(&format!("{ADDRESS_OF_DATA}\ns_mov_b32 s0, 0\ns_endpgm"));
    let new = build(&format!("s_mov_b32 s0, 0\n{ADDRESS_OF_DATA}\ns_endpgm"));
    for is_linked in [true, false] {
        let old =
            if is_linked { llvm::assemble } else { llvm::assemble_relocatable }("gfx900", &old);
        let code = decode(&old, symbol(&old, "k"));
        let mut edits = Edits::default();
        for &(address, _) in &code[..3] {
            edits.delete(address);
            edits.insert_after(code[3].0, [Piece::Moved(address)]);
        }
        let found = edit(&old, &edits);
        assert_same_file(&if is_linked { found } else { llvm::link(&[&found], "") }, &new, "moved");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn what_cannot_be_kept_right_is_refused() {
    let refusal = |body: &str, make: fn(&mut Edits, u64, Piece)| {
        let (old, mut edits) = (build(&format!("{body}\ns_endpgm")), Edits::default());
        make(&mut edits, symbol(&old, "k").start, isa(&old).nop(1).into());
        try_edit(&old, &edits).unwrap_err().to_string()
    };
    let grow = |edits: &mut Edits, start, nop| edits.insert_after(start, [nop]);
    for (found, cause) in [
        (
            refusal(ADDRESS_OF_DATA, |edits, start, _| edits.delete(start)),
            "one part of a PC-relative",
        ),
        (
            refusal(ADDRESS_OF_DATA, |edits, start, _| edits.delete(start + 12)),
            "one part of a PC-relative",
        ),
        (
            refusal(ADDRESS_OF_DATA, |edits, start, _| edits.delete(start + 8)),
            "no instruction starts there",
        ),
        (refusal("", |edits, _, _| edits.delete(16)), "no function has an instruction"),
        (refusal("s_getpc_b64 s[4:5]\nv_mov_b32 v0, s4", grow), "program counter"),
        (refusal("s_nop 0\n.long 0xffffffff", grow), "no known instruction"),
        (refusal("", |edits, start, _| edits.set_size("k", start, 4096)), "past the end"),
        (
            refusal("", |edits, start, _| edits.insert_before(start, [Piece::Moved(start)])),
            "moves once",
        ),
    ] {
        assert!(found.contains(cause), "{found}");
    }
}

/// Nothing in a linked object says that the table holds distances to the code.
#[test]
#[ignore = "needs LLVM 22"]
fn a_kernel_with_a_jump_table_is_not_moved() {
    let jump =
        "s_load_dword s6, s[4:5], 0\ns_add_u32 s4, s4, s6\ns_setpc_b64 s[4:5]\n.Lcase: s_endpgm";
    let source = kernel("gfx900", "first", "s_endpgm")
        + &kernel("gfx900", "k", &format!("{ADDRESS_OF_DATA}\n{jump}"));
    let old = llvm::assemble("gfx900", &(source + ".rodata\ndata: .long .Lcase - .\n"));
    let mut edits = Edits::default();
    edits.insert_before(symbol(&old, "first").start, [isa(&old).nop(1); 100]);
    assert!(try_edit(&old, &edits).unwrap_err().to_string().contains("computed address"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_function_of_size_0_keeps_it_unless_given_one() {
    let sized = function("f", "s_mov_b32 s0, 0\ns_setpc_b64 s[30:31]");
    let unsized_source: String = sized
        .lines()
        .filter(|it| !it.starts_with(".size"))
        .map(|it| it.to_owned() + "\n")
        .collect();
    let old = llvm::assemble("gfx900", &unsized_source);
    let (start, mut edits) = (symbol(&old, "f").start, Edits::default());
    edits.insert_before(start, [isa(&old).nop(1)]);
    assert!(symbol(&edit(&old, &edits), "f").is_empty());
    edits.set_size("f", start, 8);
    let new = edit(&old, &edits);
    assert_eq!(symbol(&new, "f"), start..start + 12);
    wavemend::verify(&old, &new, None).unwrap();
}

/// The edit brings a fault, so its repair is a second round.
#[test]
#[ignore = "needs LLVM 22"]
fn the_map_spans_every_round_and_survives_json() {
    let old = build("s_mov_b32 s0, 0\nv_mov_b32 v0, s8\ns_endpgm");
    let donor = build("s_load_dword s8, s[4:5], 0");
    let (start, mut edits) = (symbol(&old, "k").start, Edits::default());
    edits.replace(start, [instruction_at(&donor, symbol(&donor, "k").start)]);
    let object = wavemend::CodeObject::parse(&old).unwrap();
    let new = wavemend::apply_and_repair(&object, &edits, &Default::default()).unwrap();

    let inserted: Vec<_> = new.map.inserted().map(|(at, it)| (at - start, it.mnemonic())).collect();
    assert_eq!(inserted, [(0, "s_load_dword"), (8, "s_waitcnt")]);
    assert_eq!(new.map.deleted(), [start]);
    assert_eq!(
        (new.map.new_address(start), new.map.new_address(start + 4)),
        (None, Some(start + 12))
    );
    assert_eq!(
        (new.map.old_address(start + 8), new.map.old_address(start + 12)),
        (None, Some(start + 4))
    );
    let stored: Map = serde_json::from_str(&serde_json::to_string(&new.map).unwrap()).unwrap();
    assert_eq!(stored, new.map);
    assert!(wavemend::verify(&old, &new.bytes, None).is_err());
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_verify_command_reports_by_its_status() {
    let scratch = Scratch::new();
    scratch.write("old.co", build("s_load_dword s8, s[4:5], 0\nv_mov_b32 v0, s8\ns_endpgm"));
    scratch.write("other.co", build("s_load_dword s8, s[4:5], 0\nv_mov_b32 v1, s8\ns_endpgm"));
    scratch.wavemend("fix old.co -o new.co --map new.map").exits(0);
    scratch.wavemend("verify old.co new.co").exits(0);
    scratch.wavemend("verify old.co new.co --map new.map").exits(0);
    scratch.wavemend("verify old.co old.co --map new.map").exits(1);
    let report = scratch.wavemend("verify old.co other.co --format json").exits(1).json();
    assert!(report["objects"][0]["difference"].as_str().unwrap().contains("v_mov_b32_e32 v1, s8"));
    scratch.wavemend("verify old.co missing.co").exits(2);
    scratch.wavemend("verify old.co new.co --map old.co").exits(2);
}

/// Islands, slid clauses and adjusted hints from the first round are edited again by the repairs.
#[test]
#[ignore = "needs LLVM 22 and libclc"]
fn random_edits_and_their_repairs_verify() {
    for target in ["gfx1010", "gfx1200"] {
        let sources = [llvm::compile(target, PROGRAM, "-O2 -g"), libclc::assembly(target, "-O2")];
        for seed in 0..if is_full_campaign() { 40 } else { 2 } {
            let old = llvm::assemble(target, &sources[seed % 2]);
            let (mut random, code) = (random(seed as u64), instructions(&old));
            let (mut edits, nop) = (Edits::default(), isa(&old).nop(1));
            for &(address, instruction) in &code {
                match random.usize(..8) {
                    0..6 if instruction.class().intersects(Class::WAIT) => edits.delete(address),
                    0 => edits.insert_before(address, vec![nop; random.usize(1..70)]),
                    1 => edits.insert_after(address, vec![nop; random.usize(1..4)]),
                    _ => {}
                }
            }
            let branches: Vec<_> =
                code.iter().filter(|it| it.1.branch_offset() > Some(0)).collect();
            edits.insert_after(branches[random.usize(..branches.len())].0, vec![nop; 33_000]);

            let object = wavemend::CodeObject::parse(&old).unwrap();
            let new = wavemend::apply_and_repair(&object, &edits, &Default::default());
            let new = new.unwrap_or_else(|error| panic!("{target}, seed {seed}: {error}"));
            assert!(
                !new.repaired.is_empty() && new.remaining.is_empty() && new.unanalysed.is_empty()
            );
            assert!(new.map.inserted().any(|it| it.1.branch_offset().is_some()));
            wavemend::verify(&old, &new.bytes, None).unwrap();
        }
    }
}
