//! How time and memory grow with ten times the input, in several shapes.

use std::fs::{self, File};
use std::path::Path;

use crate::measure::{command, seconds, seconds_and_heap_mib, wavemend};

/// Lacks a wait and a nop, so that there are findings and repairs in proportion to the size.
const FAULTY: &str = "global_load_dword v1, v0, s[0:1]\nds_read_b32 v2, v0\nv_add_u32 v3, v1, v3\n\
    v_mov_b32_dpp v4, v3 row_shr:1\ns_add_u32 s2, s2, 1\n";
const AUDIT: &str = "audit --format json in.co";
const FIX: &str = "fix in.co -o out.co";
const BY_SCRIPT: &str = "patch in.co --script script.toml -o out.co";

/// What grows, how much of it there is at first, what writes the input, and the commands to time.
type Shape = (&'static str, usize, fn(usize), &'static [&'static str]);

const SHAPES: [Shape; 12] = [
    ("Functions", 2000, many_functions, &[AUDIT, FIX]),
    (
        "Findings in a straight function",
        4000,
        |it| one_function(&FAULTY.repeat(it / 2)),
        &[AUDIT, FIX],
    ),
    ("Branches in a function", 2000, branches, &[AUDIT, FIX]),
    // A short branch reaches no further than ten times this many.
    ("Depth of nested loops", 200, nested_loops, &[AUDIT, FIX]),
    ("Calls of a subroutine", 200, subroutine_calls, &[AUDIT, FIX]),
    ("LDS accesses of a kernel", 2000, lds_accesses, &[AUDIT]),
    ("Edits, each for its own function", 1500, |it| edits_by_name(it, ""), &[BY_SCRIPT]),
    ("The same with globs", 1500, |it| edits_by_name(it, "*"), &[BY_SCRIPT]),
    ("Edits of one function, by offset", 1500, |it| edits_of_one(it, false), &[BY_SCRIPT]),
    ("The same by their text", 1500, |it| edits_of_one(it, true), &[BY_SCRIPT]),
    (
        "Lines of a listing, a third of them changed",
        6000,
        listing,
        &["patch in.co --asm edited.s -o out.co", "diff in.co changed.co"],
    ),
    ("Globs in a manifest", 1500, manifest, &["sizes in.co --check sizes.toml"]),
];

fn repeated(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

fn function(name: &str, body: &str) -> String {
    format!(
        ".text\n.p2align 8\n.globl {name}\n.protected {name}\n.type {name},@function\n{name}:\ns_waitcnt 0\n{body}s_endpgm\n.size {name}, .-{name}\n"
    )
}

fn build(source: &str, linked: &str) {
    fs::write("in.s", source).unwrap();
    let options = "-triple=amdgcn-amd-amdhsa -mcpu=gfx900 -filetype=obj -o in.o";
    seconds(1, &mut command("llvm-mc-22", options, ["in.s"]));
    seconds(1, &mut command("ld.lld-22", "-shared in.o -o", [linked]));
    assert!(fs::remove_file("in.o").is_ok(), "llvm-mc has refused the source");
}

fn one_function(body: &str) {
    build(&function("f", body), "in.co");
}

/// No two are alike, so that each must be checked.
fn many_functions(count: usize) {
    let body = |at| format!("{FAULTY}s_mov_b32 s3, {at}\n");
    build(&repeated(count, |at| function(&format!("f{at}_"), &body(at))), "in.co");
}

fn branches(count: usize) {
    one_function(&repeated(count, |at| format!("s_cbranch_execz .L{at}\n{FAULTY}.L{at}:\n")));
}

fn nested_loops(count: usize) {
    let heads = repeated(count, |at| format!(".L{at}:\n{FAULTY}"));
    one_function(
        &(heads + &repeated(count, |at| format!("s_cbranch_scc0 .L{}\n", count - 1 - at))),
    );
}

fn subroutine_calls(count: usize) {
    let call = format!("{FAULTY}s_call_b64 s[10:11], .Lsubroutine\n");
    let subroutine = "s_endpgm\n.Lsubroutine:\nv_mov_b32 v5, v6\ns_setpc_b64 s[10:11]\n";
    one_function(&(call.repeat(count) + subroutine));
}

fn lds_accesses(count: usize) {
    let exchange = |at: usize| {
        let offset = at % 32 * 1024;
        format!(
            "ds_write_b32 v1, v0 offset:{offset}\ns_waitcnt 0\ns_barrier\n\
             ds_read_b32 v3, v2 offset:{offset}\ns_waitcnt 0\n"
        )
    };
    let body = "v_lshlrev_b32 v1, 2, v0\nv_xor_b32 v2, 256, v1\n".to_owned()
        + &repeated(count / 2, exchange);
    let descriptor = ".rodata\n.p2align 6\n.amdhsa_kernel f\n.amdhsa_next_free_vgpr 4\n\
        .amdhsa_next_free_sgpr 8\n.amdhsa_group_segment_fixed_size 32768\n.end_amdhsa_kernel\n";
    build(&(function("f", &body) + descriptor), "in.co");
}

fn edit(function: &str, site: &str) -> String {
    format!("[[edit]]\nfunction = '{function}'\n{site}\ninsert_before = 's_nop 0'\n")
}

fn edits_by_name(count: usize, wildcard: &str) {
    many_functions(count);
    let script = repeated(count, |at| edit(&format!("{wildcard}f{at}_"), "match = 's_endpgm'"));
    fs::write("script.toml", script).unwrap();
}

fn edits_of_one(count: usize, by_text: bool) {
    let text = |at| format!("s_mov_b32 s3, {:#x}", 0x100 + at);
    one_function(&repeated(count, |at| text(at) + "\n"));
    let site = |at| {
        if by_text { format!("match = '{}'", text(at)) } else { format!("at = {}", 4 + 8 * at) }
    };
    fs::write("script.toml", repeated(count, |at| edit("f", &site(at)))).unwrap();
}

/// The listing has no addresses, so its lines must be told by their text, which repeats itself.
fn listing(count: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut line =
        move || format!("v_add_u32_e32 v{}, v{}, v0\n", random.u8(1..16), random.u8(1..16));
    let old: Vec<String> = (0..count).map(|_| line()).collect();
    let new =
        old.iter().enumerate().map(|(at, old)| if at % 3 == 0 { line() } else { old.clone() });
    let new: String = new.collect();
    build(&function("f", &new), "changed.co");
    one_function(&old.concat());
    seconds(1, wavemend("disasm", ["in.co"]).stdout(File::create("edited.s").unwrap()));
    let listed = fs::read_to_string("edited.s").unwrap();
    let directives: Vec<_> = listed.lines().filter(|it| it.starts_with('.')).collect();
    let (header, end) = (directives[0], directives[directives.len() - 1]);
    fs::write("edited.s", format!("{header}\ns_waitcnt 0\n{new}s_endpgm\n{end}\n")).unwrap();
}

fn manifest(count: usize) {
    many_functions(count);
    let entry = |at| format!("[[symbol]]\nname = '*f{at}_*'\nmax = 1000\n");
    fs::write("sizes.toml", repeated(count, entry)).unwrap();
}

pub(crate) fn print(_: &Path) {
    println!("\n| Ten times | From | Command | Time | Heap |\n|---|--:|---|--:|--:|");
    for (name, count, prepare, jobs) in SHAPES {
        let [small, large] = [count, 10 * count].map(|count| {
            prepare(count);
            let measure = |args: &&str| {
                let mut job = wavemend(args, ["--jobs=1"]);
                (seconds(3, &mut job), seconds_and_heap_mib(&mut job).1)
            };
            jobs.iter().map(measure).collect::<Vec<_>>()
        });
        for (job, ((time, heap), (more_time, more_heap))) in
            jobs.iter().zip(small.into_iter().zip(large))
        {
            let verb = job.split(' ').next().unwrap();
            let times =
                format!("{:.0} to {:.0} ms, {:.1}×", 1e3 * time, 1e3 * more_time, more_time / time);
            println!("| {name} | {count} | `{verb}` | {times} | {heap} to {more_heap} MiB |");
        }
    }
}
