//! Each idiom and each rule of layout, on hand-written code.

use wavemend::Edits;
use wavemend_decoder::Operation;

use super::{
    Change, assert_same_file, decode, edit, instruction_at, isa, section, symbol, try_edit,
};
use crate::support::llvm::{self, function, kernel, kernel_with};

const RETURN: &str = "s_setpc_b64 s[30:31]";

#[track_caller]
fn check(target: &str, source: &str) {
    Change { target, source }.assert_equals_relink();
}

#[track_caller]
fn check_kernel(target: &str, body: &str) {
    check(target, &(kernel(target, "k", body) + &function("next", RETURN)));
}

fn nops(count: usize) -> String {
    format!(".rept {count} | s_nop 1 | .endr")
}

#[test]
#[ignore = "needs LLVM 22"]
fn branches_land_on_what_precedes_their_target() {
    check_kernel(
        "gfx900",
        "s_cbranch_scc0 one
         s_cbranch_scc1 two
         s_mov_b32 s0, 0
         > s_nop 2
         one:
         + s_nop 3
         s_mov_b32 s0, 1
         two:
         - s_mov_b32 s0, 0x12345
         s_cbranch_vccz one
         s_call_b64 s[30:31], local
         s_endpgm
         local:
         + s_nop 4
         s_setpc_b64 s[30:31]",
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn pointers_follow_code_and_data() {
    let address_of = |symbol: &str, kind: &str| {
        format!(
            "s_getpc_b64 s[4:5]
             + s_nop 1
             s_add_u32 s4, s4, {symbol}@{kind}@lo+4 => s_add_u32 s4, s4, {symbol}@{kind}@lo+8
             + s_nop 2
             s_addc_u32 s5, s5, {symbol}@{kind}@hi+12 => s_addc_u32 s5, s5, {symbol}@{kind}@hi+20\n"
        )
    };
    let mut body = format!("+ {}\ns_nop 0\n", nops(1500));
    for name in ["constant", "past_the_end", "variable", "zeroed", "callee", "in_code"] {
        body += &address_of(name, "rel32");
    }
    body +=
        &(address_of("shared", "gotpcrel32") + &address_of("elsewhere", "gotpcrel32") + "s_endpgm");
    let data = ".p2align 4\n.type in_code,@object\nin_code: .long 0xbf820001, 2\n.size in_code, 8
        .section .rodata.last,\"a\"\nconstant: .long 1\npast_the_end:
        .data\nvariable: .quad callee, inner, zeroed + 4, shared + 2\n.globl shared\nshared: .long 3
        .bss\nzeroed: .zero 8\n.set absolute, 0x1900\n";
    let callee = function("callee", &format!("+ s_nop 3\ns_nop 0\ninner: {RETURN}"));
    let source = kernel("gfx900", "k", &body) + &callee + data;
    let change = Change { target: "gfx900", source: &source };
    change.assert_equals_relink();
    change.assert_equals_relink_with("--apply-dynamic-relocs");
}

#[test]
#[ignore = "needs LLVM 22"]
fn long_branches_in_every_idiom() {
    let literal = "s_getpc_b64 s[30:31]
        .La: s_add_u32 s30, s30, (far-.La)&0xffffffff
        s_addc_u32 s31, s31, (far-.La)>>32
        s_setpc_b64 s[30:31]";
    let temporary = "s_getpc_b64 s[4:5]
        .La: s_add_i32 s6, far-.La-4, 4
        s_add_u32 s4, s4, s6
        s_addc_u32 s5, s5, 0
        s_setpc_b64 s[4:5]";
    let backwards = "s_getpc_b64 s[4:5]
        .Lb: s_sub_u32 s4, s4, .Lb-near
        s_subb_u32 s5, s5, 0
        s_setpc_b64 s[4:5]";
    let by_sign = |name: &str, target: &str| {
        format!(
            "s_getpc_b64 s[4:5]
             .L{name}: s_add_i32 s6, {target}-.L{name}-4, 4
             s_cmp_ge_i32 s6, 0
             s_cbranch_scc1 .L{name}_forwards
             s_abs_i32 s6, s6
             s_sub_u32 s4, s4, s6
             s_subb_u32 s5, s5, 0
             s_setpc_b64 s[4:5]
             .L{name}_forwards: s_add_u32 s4, s4, s6
             s_addc_u32 s5, s5, 0
             s_setpc_b64 s[4:5]"
        )
    };
    let (forth, back) = (by_sign("a", "far"), by_sign("b", "near"));
    check_kernel(
        "gfx90a",
        &format!(
            "s_cbranch_scc0 near\n{forth}\nnear: s_nop 0\n+ {}\n.fill 20, 4, 0xbf800000\ns_endpgm\nfar:\n{back}",
            nops(30)
        ),
    );
    for jump in [literal, temporary] {
        let body = format!(
            "s_cbranch_scc0 near\n{jump}\nnear: s_nop 0\n+ {}\ns_endpgm\nfar:\n{backwards}",
            nops(30)
        );
        check_kernel("gfx942", &body);
    }
    check_kernel(
        "gfx1250",
        &format!(
            "s_get_pc_i64 s[4:5]
             .La: s_prefetch_inst s[4:5], 40, null, 1 => .La: s_prefetch_inst s[4:5], 160, null, 1
             s_prefetch_inst_pc_rel 24, null, 1 => s_prefetch_inst_pc_rel 144, null, 1
             s_add_nc_u64 s[4:5], s[4:5], far-.La
             s_set_pc_i64 s[4:5]
             + {}
             s_nop 0
             s_nop 0
             far: s_endpgm",
            nops(30)
        ),
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_inline_distance_grows_into_a_literal() {
    for (count, distance) in [(2, 24), (20, 100)] {
        check_kernel(
            "gfx900",
            &format!(
                "s_getpc_b64 s[4:5]
                 s_add_u32 s4, s4, 16 => s_add_u32 s4, s4, {distance}
                 s_addc_u32 s5, s5, 0
                 s_setpc_b64 s[4:5]
                 + {}
                 s_nop 0
                 s_endpgm",
                nops(count)
            ),
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_prefetch_guard_and_empty_kernels_stay() {
    for (target, guard) in [
        ("gfx90a", ".p2alignl 6, 0xbf800000\n.fill 256, 4, 0xbf800000"),
        ("gfx1030", ".p2alignl 6, 0xbf9f0000\n.fill 48, 4, 0xbf9f0000"),
        ("gfx1100", ".p2alignl 7, 0xbf9f0000\n.fill 96, 4, 0xbf9f0000"),
    ] {
        let grown = |name| kernel(target, name, &format!("+ {}\ns_endpgm", nops(75)));
        let parts = [
            grown("a"),
            kernel(target, "empty", ""),
            grown("b"),
            format!(".text\n{guard}\n"),
            grown("c"),
        ];
        check(target, &(parts.concat() + &format!(".text\n{guard}\n")));
        check(target, &(parts.concat() + &kernel(target, "last", "")));
    }
}

/// The linker then starts the next segment at the very address where the code ends.
#[test]
#[ignore = "needs LLVM 22"]
fn code_may_end_on_a_page_boundary() {
    for data in ["", ".section .data.rel.ro,\"aw\"\n.quad 1\n"] {
        let source = |nops: u64| {
            let body = format!(".rept {nops}\ns_nop 1\n.endr\n+ s_nop 2\ns_endpgm");
            kernel("gfx900", "k", &body) + &kernel("gfx900", "empty", "") + data + ".bss\n.zero 4\n"
        };
        let start = symbol(&llvm::assemble("gfx900", &source(0).replace("+ ", "")), "k").start;
        check("gfx900", &source((4096 - start % 4096) / 4 - 1));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_preload_entry_stays_at_256() {
    let directives = ".amdhsa_next_free_vgpr 32\n.amdhsa_next_free_sgpr 16\n.amdhsa_kernarg_size 8
        .amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_user_sgpr_kernarg_preload_length 2";
    let source = |header: &str| {
        let body = format!("{header}\ns_branch body\n.p2align 8\nbody:\n+ s_nop 2\ns_endpgm");
        kernel_with("gfx942", "k", &body, directives)
    };
    check("gfx942", &source("s_load_dwordx2 s[2:3], s[0:1], 0\n+ s_waitcnt lgkmcnt(0)"));
    check("gfx942", &source("s_load_dwordx2 s[2:3], s[0:1], 0\n- s_waitcnt lgkmcnt(0)"));

    let old = llvm::assemble("gfx942", &source("").replace("+ ", ""));
    let mut edits = Edits::default();
    edits.insert_before(symbol(&old, "k").start, [isa(&old).nop(2); 64]);
    assert!(try_edit(&old, &edits).unwrap_err().to_string().contains("preload entry"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_prefetch_size_follows_the_kernel() {
    for (target, edit, old, new) in [
        ("gfx1100", '+', 1, 4),
        ("gfx1200", '-', 4, 1),
        ("gfx1200", '-', 2, 1),
        ("gfx1200", '+', 0, 0),
    ] {
        let directives = format!(
            ".amdhsa_next_free_vgpr 8\n.amdhsa_next_free_sgpr 8
             .amdhsa_inst_pref_size {old} => .amdhsa_inst_pref_size {new}"
        );
        check(
            target,
            &kernel_with(target, "k", &format!("{edit} {}\ns_endpgm", nops(100)), &directives),
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn clauses_cover_what_they_did() {
    let [a, b, c] = [2, 3, 4].map(|register| format!("global_load_dword v{register}, v[0:1], off"));
    let wait = "s_waitcnt lgkmcnt(0)";
    for body in [
        format!("s_clause 2 => s_clause 3\n{a}\n+ s_nop 1\n{b}\n{c}"),
        format!("s_clause 1 => s_clause 2\n{a}\n+ {b}\n{c}"),
        format!("s_clause 2 => s_clause 1\n{a}\n- {b}\n{c}"),
        format!("s_clause 2 => s_clause 1\n{a}\n{b}\n+ {wait}\n{c}"),
        format!("s_clause 2 =>\n{a}\n+ {wait}\n{b}\n{c}"),
        format!("s_clause 2 =>\n+ {wait}\n=> s_clause 2\n{a}\n{b}\n{c}"),
        format!("+ {wait}\ns_clause 1\n{a}\n{b}\n+ {wait}"),
    ] {
        check_kernel("gfx1030", &format!("{body}\ns_endpgm"));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn delays_point_where_they_did() {
    // The first delay is in bits 3:0, the skip in 6:4 and the second delay in 10:7.
    for (inserted, new) in
        [(nops(2), "0xb1"), (nops(5), "0x01"), ("v_mov_b32 v9, 0".to_owned(), "0x121")]
    {
        check_kernel(
            "gfx1100",
            &format!(
                "v_mov_b32 v0, 0
                 s_delay_alu 0x91 => s_delay_alu {new}
                 v_mov_b32 v1, v0
                 + {inserted}
                 v_mov_b32 v2, v1
                 s_endpgm"
            ),
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_first_delay_is_recounted_when_new_code_follows_its_hint() {
    check_kernel(
        "gfx1100",
        "v_mov_b32 v0, 0
         + v_mov_b32 v9, 0
         s_delay_alu 0x1 => s_delay_alu 0x2
         + s_waitcnt vmcnt(0)
         v_mov_b32 v1, v0
         s_endpgm",
    );
}

/// The assembler adds the same nop.
#[test]
#[ignore = "needs LLVM 22"]
fn no_branch_gets_the_offset_3f() {
    let [old, new] = [1, 63].map(|count| {
        let body = format!("s_cbranch_scc0 end\n.rept {count}\ns_nop 1\n.endr\nend: s_endpgm");
        llvm::assemble("gfx1010", &kernel("gfx1010", "k", &body))
    });
    let mut edits = Edits::default();
    edits.insert_before(symbol(&old, "k").start + 4, [isa(&old).nop(2); 62]);
    assert_same_file(&edit(&old, &edits), &new, "gfx1010");
    assert_eq!(instruction_at(&new, symbol(&new, "k").start).immediate(), Some(0x40));
}

#[test]
#[ignore = "needs LLVM 22"]
fn frame_entries_grow_with_their_steps() {
    let body = format!(
        ".cfi_startproc
         s_nop 0
         .cfi_llvm_def_aspace_cfa 64, 0, 6
         + {}
         s_nop 0
         .cfi_escape 0x0f, 3, 0x30, 0xe9, 0x02
         + {}
         s_nop 0
         .cfi_undefined 2560
         s_nop 0
         .cfi_offset 40, 8
         {RETURN}
         .cfi_endproc",
        nops(70),
        nops(300)
    );
    let source = format!(
        ".cfi_sections .eh_frame, .debug_frame\n{}{}",
        function("a", &body),
        function("b", &body)
    );
    let source = source + &kernel("gfx900", "k", ".cfi_startproc\ns_endpgm\n.cfi_endproc");
    let change = Change { target: "gfx900", source: &source };
    change.assert_equals_relink();
    change.assert_equals_relink_with("--eh-frame-hdr");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_stripped_object_keeps_its_calls() {
    let local = format!(".text\n.p2align 2\nlocal: s_mov_b32 s0, 0\n+ s_nop 3\n{RETURN}\n");
    let body = format!(
        "+ {}\ns_getpc_b64 s[4:5]\ns_add_u32 s4, s4, local@rel32@lo+4\ns_addc_u32 s5, s5, local@rel32@hi+12
         s_swappc_b64 s[30:31], s[4:5]\ns_endpgm",
        nops(9)
    );
    let source = kernel("gfx900", "k", &body) + &local;
    let change = Change { target: "gfx900", source: &source };
    let (old, edits, new) = change.build(|object| llvm::link(&[&object], ""));
    let strip = |bytes: &[u8]| llvm::convert("llvm-strip-22", bytes);
    let (found, expected) = (edit(&strip(&old), &edits), strip(&new));
    assert_eq!(found[section(&found, ".text")], expected[section(&expected, ".text")]);
    assert_eq!(found[section(&found, ".dynsym")], expected[section(&expected, ".dynsym")]);
}

/// The instruction that a branch reaches, through any unconditional ones.
fn destination(bytes: &[u8], mut address: u64) -> u64 {
    loop {
        let offset = instruction_at(bytes, address).branch_offset().unwrap();
        address = (address + 4).wrapping_add_signed(offset.into());
        if instruction_at(bytes, address).operation() != Operation::Branch {
            return address;
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn far_branches_go_through_islands() {
    // 63 islands side by side would give the jump over them the offset 0x3f.
    for (target, targets) in [("gfx900", 2), ("gfx1010", 63)] {
        let mut body = String::from("top: s_mov_b32 s0, 0\n");
        body.extend((0..targets).map(|n| format!("from{n}: s_cbranch_scc0 to{n}\n")));
        body += "s_mov_b32 s0, 0\nmiddle: s_mov_b32 s0, 1\n";
        body.extend((0..targets).map(|n| format!("to{n}: s_mov_b32 s1, {n}\n")));
        body += "back: s_cbranch_vccz top\ns_endpgm";
        let old = llvm::assemble(target, &kernel(target, "k", &body));
        let mut edits = Edits::default();
        edits.insert_before(symbol(&old, "middle").start, vec![isa(&old).nop(1); 100_000]);
        let new = edit(&old, &edits);

        let label = |name: &str| symbol(&new, name).start;
        assert_eq!(destination(&new, label("back")), label("top"));
        for n in 0..targets {
            assert_eq!(destination(&new, label(&format!("from{n}"))), label(&format!("to{n}")));
        }
        let code = decode(&new, symbol(&new, "k"));
        let has_bad_offset = code.iter().any(|(_, it)| it.branch_offset() == Some(4 * 0x3f));
        assert!(target != "gfx1010" || !has_bad_offset);
        wavemend::verify(&old, &new, None).unwrap();
    }
}
