//! What every command has in common: exit codes, errors, reports and terminal manners.

use std::fs;

use serde_json::json;

use crate::support::llvm::{self, function, kernel};
use crate::support::{Scratch, vendor};

const FAULT: &str = "ds_read_b32 v1, v0\nv_not_b32 v2, v1\n";

fn object(body: &str) -> Vec<u8> {
    llvm::assemble("gfx900", &kernel("gfx900", "_Z1kPf", &format!("{body}\ns_endpgm")))
}

/// A folder with `clean.co`, `faulty.co` and `opaque.co`, which cannot be followed.
fn with_objects() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("clean.co", object(""));
    scratch.write("faulty.co", object(FAULT));
    scratch.write("opaque.co", object("s_setpc_b64 s[0:1]"));
    scratch
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_worst_status_wins() {
    let scratch = with_objects();
    for (command, status) in [
        ("audit clean.co", 0),
        ("audit clean.co opaque.co", 3),
        ("audit opaque.co faulty.co", 1),
        ("audit faulty.co missing.co", 2),
        ("audit faulty.co --allow load-raw", 0),
        ("audit faulty.co --allow load-rwa", 2),
        ("audit faulty.co --function k", 1),
        ("audit faulty.co --function other", 2),
        ("audit faulty.co --target gfx942", 2),
        ("audit faulty.co --member other", 2),
        ("fix faulty.co --dry-run", 0),
        ("fix faulty.co --dry-run --function other", 2),
        ("fix faulty.co --dry-run --target gfx942", 2),
        ("fix faulty.co", 2),
        ("fix opaque.co -o written.co", 3),
        ("audit opaque.co --write-baseline accepted.json", 0),
        ("audit opaque.co --baseline accepted.json", 0),
        ("audit opaque.co faulty.co --baseline accepted.json", 1),
        ("audit opaque.co opaque.co --baseline accepted.json", 3),
        ("info clean.co --function other", 2),
        ("sizes clean.co --function other", 2),
    ] {
        scratch.wavemend(command).exits(status);
    }
    assert_eq!(scratch.read("written.co"), scratch.read("opaque.co"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn bad_input_gets_one_line_and_nothing_is_written() {
    let scratch = Scratch::new();
    let whole = object("");
    scratch.write("empty", "");
    scratch.write("cut", &whole[..whole.len() / 2]);
    scratch.write("header", &whole[..30]);
    scratch.write("text", "int main() {}\n");
    scratch.write("host", llvm::convert("clang-22 -c -xc", b"int f() { return 1; }"));
    for (name, cause) in [
        ("missing", "No such file"),
        ("empty", "is empty"),
        ("cut", "cut off"),
        ("header", "cut off"),
        ("text", "no AMD GPU code"),
        ("host", "no AMD GPU code"),
    ] {
        for command in [
            "audit --write-baseline out",
            "audit --format json",
            "audit --format sarif",
            "fix -o out --map map",
            "sizes --write out",
            "info",
        ] {
            let outcome = scratch.wavemend(&format!("{command} {name}")).exits(2);
            let message = outcome.stderr.strip_prefix(&format!("error: {name}: "));
            assert!(
                message.is_some_and(|it| it.contains(cause) && it.lines().count() == 1),
                "{outcome:?}"
            );
            assert_eq!((&*outcome.stdout, fs::read_dir(scratch.root()).unwrap().count()), ("", 5));
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_damaged_member_is_unanalysed() {
    let (scratch, whole) = (Scratch::new(), object(FAULT));
    scratch.write("in/cut.co", &whole[..whole.len() / 2]);
    scratch.write("in/faulty.co", whole);
    scratch.write("in/notes.txt", "no code");
    scratch.wavemend("fix in -o out").exits(3);
    let report = scratch.wavemend("audit out --format json").exits(3).json();
    assert_eq!(report["objects"][0]["member"], "cut.co");
    assert_eq!(
        (&report["summary"]["unanalysed"], &report["summary"]["skipped_files"]),
        (&json!(1), &json!(1))
    );
    scratch.wavemend("sizes out").exits(3);
    scratch.wavemend("info out").exits(3);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_finding_has_the_documented_fields() {
    let report = with_objects().wavemend("audit faulty.co --format json").exits(1).json();
    let object = &report["objects"][0];
    let finding = &object["findings"][0];
    let address = finding["address"].as_u64().unwrap();
    for (actual, expected) in [
        (&report["schema"], json!(1)),
        (&object["path"], json!("faulty.co")),
        (&object["member"], json!(null)),
        (&object["target"], json!("gfx900")),
        (&object["functions"], json!(1)),
        (&object["instructions"], json!(3)),
        (&object["unanalysed"], json!([])),
        (&finding["rule"], json!("load-raw")),
        (&finding["severity"], json!("error")),
        (&finding["function"], json!("_Z1kPf")),
        (&finding["offset"], json!(8)),
        (&finding["instruction"], json!("v_not_b32_e32 v2, v1")),
        (&finding["register"], json!("v1")),
        (
            &finding["producer"],
            json!({"address": address - 8, "instruction": "ds_read_b32 v1, v0"}),
        ),
    ] {
        assert_eq!(*actual, expected);
    }
    assert!(finding["repair"].as_str().unwrap().contains("lgkmcnt(0)"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn repeats_are_grouped_and_still_counted() {
    let scratch = Scratch::new();
    scratch.write("k.co", object(&FAULT.repeat(30)));
    let grouped = scratch.wavemend("audit k.co").exits(1).stdout;
    assert_eq!(grouped.matches("<- consumer").count(), 1, "{grouped}");
    for part in [
        "in: k(float*)+0x8",
        "<- producer",
        "ds_read_b32 -> v_not_b32, 30 findings",
        "also: k(float*)+0x14",
        "and 26 others",
        "load-raw  30 errors",
    ] {
        assert!(grouped.contains(part), "{part}: {grouped}");
    }
    let all = scratch.wavemend("audit k.co --all").exits(1).stdout;
    assert_eq!(all.matches("<- consumer").count(), 30);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_baseline_accepts_only_as_many_as_it_counted() {
    let scratch = with_objects();
    scratch.wavemend("audit faulty.co --write-baseline accepted.json").exits(0);
    scratch.write("twice.co", object(&FAULT.repeat(2)));
    let report = scratch.wavemend("audit twice.co --baseline accepted.json").exits(1).stdout;
    assert!(report.contains(": 1 error") && report.contains("accepts 1 like it"), "{report}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn fix_writes_where_it_is_told() {
    let scratch = with_objects();
    let faulty = scratch.read("faulty.co");
    let dry = scratch
        .wavemend("fix faulty.co -o out.co --map map.json --dry-run --format json")
        .exits(0)
        .json();
    assert_eq!((&dry["summary"]["repaired"], &dry["output"]), (&json!(1), &json!(null)));
    scratch.wavemend("fix faulty.co -o out.co --map faulty.co").exits(2);
    scratch.wavemend("fix faulty.co -o out.co --map no/such/folder").exits(2);
    assert!(!scratch.path("out.co").exists() && !scratch.path("map.json").exists());
    assert_eq!(scratch.read("faulty.co"), faulty);

    scratch.wavemend("fix faulty.co -o out.co --map map.json").exits(0);
    scratch.wavemend("audit out.co").exits(0);
    assert!(scratch.read("map.json").starts_with(br#"{"schema":1,"objects":[{"member":null"#));
    scratch.wavemend("fix faulty.co --in-place").exits(0);
    assert_eq!(scratch.read("faulty.co"), scratch.read("out.co"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn control_characters_in_names_are_escaped_everywhere() {
    let (placeholder, name) = ("a_placeholder", "\x1b[31m\r\n\x7f\u{9b}\u{202e}");
    assert_eq!(placeholder.len(), name.len());
    let body = format!("{FAULT}s_endpgm");
    let mut object = llvm::assemble(
        "gfx900",
        &(kernel("gfx900", placeholder, &body) + &function("g", "s_endpgm")),
    );
    while let Some(at) = memchr::memmem::find(&object, placeholder.as_bytes()) {
        object[at..at + name.len()].copy_from_slice(name.as_bytes());
    }
    let scratch = Scratch::new();
    scratch.write(&format!("in/{name}.co"), object);
    scratch.write("other.toml", "[[symbol]]\nname = 'g'\nsize = 4");
    let output = scratch.shell(
        "for format in text json sarif; do
           wavemend audit in --format $format --write-baseline accepted.json
           wavemend sizes in --format $format --check other.toml
         done
         for format in text json; do
           for command in info sizes 'fix --dry-run'; do wavemend $command in --format $format; done
         done
         wavemend sizes in --write sizes.toml && cat sizes.toml accepted.json &&
         wavemend sizes in --check sizes.toml && wavemend audit in --baseline accepted.json",
    );
    let output = output.exits(0);
    assert_eq!(output.stderr, "");
    assert!(
        !output
            .stdout
            .contains(|it: char| it != '\n' && name.contains(it) && !it.is_ascii_graphic())
    );
    assert!(output.stdout.lines().all(|line| !line.ends_with("[31m\\r")));
}

#[test]
#[ignore = "needs vendor packages"]
fn the_output_is_the_same_for_any_number_of_threads() {
    let (scratch, folder) = (Scratch::new(), vendor::package("libhsa-runtime64-1"));
    for command in
        ["audit --level note --all", "audit --format sarif", "sizes", "info --format json"]
    {
        let with = |jobs| {
            let words = command.split(' ').chain([folder.to_str().unwrap(), "--jobs", jobs]);
            let outcome = scratch.wavemend_with(words);
            assert_eq!(outcome.stderr, "");
            outcome.stdout
        };
        assert!(with("1") == with("7"), "{command}");
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_is_no_success() {
    for command in ["explain", "man", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut process = std::process::Command::new(env!("CARGO_BIN_EXE_wavemend"));
        let output = process.args(command.split(' ')).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(141), &b""[..]), "{command}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let stderr = Scratch::new().shell("wavemend explain > /dev/full").exits(2).stderr;
    assert!(stderr.contains("cannot write the output"), "{stderr}");
}

#[test]
#[ignore = "needs script, from util-linux"]
fn colour_needs_a_terminal_and_consent() {
    let has_colour = |script: &str| {
        let script = format!("export TERM=xterm NO_COLOR=\n{script}");
        Scratch::new().shell(&script).exits(0).stdout.contains('\x1b')
    };
    assert!(has_colour("script -qec 'wavemend explain' log"));
    assert!(!has_colour("NO_COLOR=1 script -qec 'wavemend explain' log"));
    assert!(!has_colour("wavemend explain"));
    assert!(has_colour("CLICOLOR_FORCE=1 wavemend explain"));
}

#[test]
#[ignore = "needs script, from util-linux"]
fn a_terminal_is_shown_the_faulty_line_with_control_characters_escaped() {
    let scratch = Scratch::new();
    scratch.write("sizes.toml", "[[symbol]]\nname = 'a\u{202e}'\n\tsiez = 4\n");
    let command = "NO_COLOR=1 script -qec 'wavemend sizes any.co --check sizes.toml' log";
    let shown = scratch.shell(command).exits(2).stdout.replace('\r', "");
    assert!(shown.starts_with("error: sizes.toml: line 3: unknown field `siez`"), "{shown}");
    assert!(
        shown.contains("2 | name = 'a\\u{202e}'\n3 |     siez = 4\n  |     ^^^^^^^^"),
        "{shown}"
    );
}

#[test]
fn explain_knows_every_rule_and_suggests_the_nearest() {
    let scratch = Scratch::new();
    let all = scratch.wavemend("explain --format json").exits(0).json();
    assert_eq!(all["rules"].as_array().unwrap().len(), wavemend::Rule::all().len());
    let page = scratch.wavemend("explain load-raw").exits(0).stdout;
    assert!(["Targets:", "Bad (", "Good:", "Source:"].iter().all(|it| page.contains(it)), "{page}");
    assert!(
        scratch.wavemend("explain load-rwa").exits(2).stderr.contains("did you mean load-raw?")
    );
    let lists = |target| {
        scratch.wavemend(&format!("explain --target {target}")).stdout.contains("valu-sgpr-smem")
    };
    assert!(lists("gfx600") && !lists("gfx700"));
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let scratch = Scratch::new();
    scratch.shell("source <(wavemend completions bash) && complete -p wavemend").exits(0);
    scratch.wavemend("man -o man1").exits(0);
    let page = String::from_utf8(scratch.read("man1/wavemend-audit.1")).unwrap();
    assert!(page.contains(r"\-\-write\-baseline"), "{page}");
}

#[test]
fn a_dash_is_standard_input_or_output() {
    let scratch = Scratch::new();
    scratch.copy_in("samples");
    let piped = scratch.shell(
        "set -e
         wavemend fix samples/tile.co -o fixed.co > /dev/null
         cat samples/tile.co | wavemend fix - -o - > piped.co
         cmp fixed.co piped.co
         wavemend disasm piped.co | wavemend patch piped.co --asm - -o - | wavemend audit -
         test ! -e ./-",
    );
    let piped = piped.exits(0);
    assert!(piped.stdout.contains("no findings") && piped.stderr.contains("Wrote -"));
    for refused in [
        "fix samples -o -",
        "fix fixed.co -o x.co --map -",
        "sizes fixed.co --write -",
        "extract fixed.co -o -",
        "man -o -",
    ] {
        assert_eq!(scratch.wavemend(refused).exits(2).stdout, "", "{refused}");
    }
}

#[test]
fn a_summary_names_what_grew_and_what_is_gone_whatever_the_files_are_called() {
    let scratch = Scratch::new();
    scratch.copy_in("samples");
    let steps = "mkdir old new && cp samples/tile.co old/k-1.co && cp samples/saxpy.co old \
                 && wavemend fix samples/tile.co -o k.co && wavemend fix k.co --force-nops 1 -o new/k-2.co";
    scratch.shell(steps).exits(0);
    let stat = &scratch.wavemend("diff old new --stat --format json").exits(1).json()["stat"];
    assert_eq!(stat["sizes"][0]["function"], "tile");
    assert!(stat["sizes"][0]["new"].as_u64() > stat["sizes"][0]["old"].as_u64());
    assert_eq!(stat["targets"].as_array().unwrap().len(), 2);
    for list in ["new_findings", "added", "removed"] {
        assert_eq!(stat[list], serde_json::json!([]), "{list}");
    }
    scratch.wavemend("diff new new --stat").exits(0);

    let text = scratch.wavemend("diff new old --format markdown").exits(1).stdout;
    assert!(text.contains("### New findings") && text.contains("| `gfx942` | `tile` |"), "{text}");
    let text = scratch.wavemend("audit old/k-1.co --format markdown").exits(1).stdout;
    assert!(text.starts_with("Audited 1 code object") && text.contains("| `tile+0x"), "{text}");
    let text = scratch.wavemend("sizes new --format markdown").exits(0).stdout;
    assert!(text.contains("| `gfx942` | `tile` |"), "{text}");
}
