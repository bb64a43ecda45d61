//! How time and memory grow with ten times the code, in several shapes.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{WAVEMEND, command, peak_heap_mib, seconds};

/// Lacks a wait and a nop, so that `fix` has work in proportion to the size.
const WORK: &str = "global_load_dword v1, v0, s[0:1]\nds_read_b32 v2, v0\nv_add_u32 v3, v1, v3\n\
    v_mov_b32_dpp v4, v3 row_shr:1\ns_add_u32 s2, s2, 1\n";

fn function(name: usize, body: &str) -> String {
    format!(
        ".type f{name},@function\nf{name}:\ns_waitcnt 0\n{body}s_endpgm\n.size f{name}, .-f{name}\n"
    )
}

fn repeated(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

type Shape = (&'static str, usize, fn(usize) -> String);

const SHAPES: [Shape; 4] = [
    ("functions", 2000, |count| repeated(count, |name| function(name, WORK))),
    ("a straight function", 2000, |count| function(0, &WORK.repeat(count))),
    ("a branching function", 2000, |count| {
        function(0, &repeated(count, |at| format!("s_cbranch_execz .L{at}\n{WORK}.L{at}:\n")))
    }),
    // A short branch reaches no further than this many.
    ("nested loops", 200, |count| {
        let heads = repeated(count, |at| format!(".L{at}:\n{WORK}"));
        function(
            0,
            &(heads + &repeated(count, |at| format!("s_cbranch_scc0 .L{}\n", count - 1 - at))),
        )
    }),
];

fn build(source: &str, folder: &Path) -> PathBuf {
    let [text, object, linked] = ["shape.s", "shape.o", "shape.co"].map(|name| folder.join(name));
    fs::write(&text, source).unwrap();
    let options =
        format!("-triple=amdgcn-amd-amdhsa -mcpu=gfx900 -filetype=obj -o {}", object.display());
    seconds(1, command("llvm-mc-22", &options, &text));
    seconds(1, command("ld.lld-22", &format!("-shared -o {}", linked.display()), &object));
    linked
}

pub(crate) fn print(folder: &Path) {
    let jobs = [
        "audit --jobs 1".to_owned(),
        format!("fix --jobs 1 -o {}", folder.join("fixed").display()),
    ];
    println!("\n| Ten times | audit | fix |\n|---|---|---|");
    for (name, count, source) in SHAPES {
        let [small, large] = [count, 10 * count].map(|count| {
            let object = build(&source(count), folder);
            jobs.each_ref().map(|job| {
                (
                    seconds(3, command(WAVEMEND, job, &object)),
                    peak_heap_mib(command(WAVEMEND, job, &object)),
                )
            })
        });
        let cell = |job: usize| {
            let [(time, heap), (more_time, more_heap)] = [small[job], large[job]];
            format!("{:.0} to {:.0} ms, {heap} to {more_heap} MiB", 1e3 * time, 1e3 * more_time)
        };
        println!("| {name}, from {count} | {} | {} |", cell(0), cell(1));
    }
}
