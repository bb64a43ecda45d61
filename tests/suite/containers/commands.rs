//! The binary on containers: extracting, and being stopped while it writes.
#![cfg(unix)]

use std::fs;

use super::build::{self, GFX900, GFX906};
use super::{members_at, output::listing};
use crate::support::{Scratch, repository};

fn sample() -> Vec<u8> {
    fs::read(repository("samples/saxpy.co")).unwrap()
}

#[test]
fn extract_writes_each_member_and_reports_the_rest() {
    let (scratch, sample) = (Scratch::new(), sample());
    let bundle = build::bundle(&[(GFX900, &sample), (GFX906, b"BC\xc0\xde")], 1);
    scratch.write("in/k.whl", build::zip(&[("../../escape.co", &sample), ("b", &bundle)]));
    let report = scratch.wavemend("extract in/k.whl -o out/co --format json").exits(3).json();
    let objects = report["objects"].as_array().unwrap();
    assert_eq!(objects[0]["file"], "out/co/k.whl_.._.._escape.co");
    assert_eq!(objects[1]["member"], format!("b!0#{GFX900}"));
    assert!(objects[..2].iter().all(|it| scratch.read(it["file"].as_str().unwrap()) == sample));
    assert!(objects[2]["file"].is_null() && objects[2]["unanalysed"][0]["reason"].is_string());

    scratch.write("text", "text");
    for refused in ["text", "missing", "in/k.whl --member nothing"] {
        scratch.wavemend(&format!("extract {refused} -o other")).exits(2);
        assert!(!scratch.path("other").exists());
    }
}

#[test]
fn a_pipe_is_read_and_written() {
    let scratch = Scratch::new();
    scratch.write("bundle", build::bundle(&[(GFX900, &sample())], 1));
    let wavemend = env!("CARGO_BIN_EXE_wavemend");
    let script =
        format!("cat bundle | {wavemend} fix /dev/stdin -o /dev/fd/3 3>&1 >/dev/null | cat >piped");
    scratch.run("sh", ["-c", &script]).exits(0);
    scratch.wavemend("fix bundle -o fixed").exits(0);
    assert!(scratch.read("piped") == scratch.read("fixed"));
}

/// A limit on file size stops a write half way: with a fatal signal, or with an error if that is
/// ignored.
#[test]
#[cfg(target_os = "linux")]
fn a_kill_or_a_full_disk_changes_nothing() {
    let scratch = Scratch::new();
    scratch.write("tree/a-small.co", sample());
    scratch.write("tree/large", build::bundle(&[(GFX900, &sample())], 1 << 20));
    scratch.write("old-output", "precious");
    let (files, members) = (listing(&scratch, "."), members_at(scratch.root()));
    let wavemend = env!("CARGO_BIN_EXE_wavemend");
    for (trap, code) in [("trap '' XFSZ;", Some(2)), ("", None)] {
        for paths in [
            "tree/large -o new",
            "tree/large -o old-output",
            "tree/large --in-place",
            "tree --in-place",
            "tree -o new",
        ] {
            let script = format!(
                "{trap} ulimit -c 0; ulimit -f 500; exec {wavemend} fix --force-nops 1 {paths}"
            );
            let outcome = scratch.run("sh", ["-c", &script]);
            assert_eq!(outcome.code, code, "{outcome:?}");
            assert_eq!(outcome.stderr.contains("File too large"), code.is_some(), "{outcome:?}");
            let mut left = listing(&scratch, ".");
            if code.is_none() && paths == "tree -o new" {
                // The unfinished copy stays hidden. The first line is the folder itself, which
                // counts it as a link.
                left.retain(|line| !line.starts_with(".wavemend-partial-"));
                left[0].clone_from(&files[0]);
            }
            assert_eq!(left, files, "{script}");
            assert!(
                members_at(scratch.root()) == members && scratch.read("old-output") == b"precious"
            );
        }
    }
}
