//! The CI gate on a compiled HIP library: manifests, budgets, baselines, SARIF and CMake.

use serde_json::{Value, json};

use crate::support::{Outcome, Scratch, llvm};

const KERNELS: &str = include_str!("../../examples/cmake/kernels.hip");
const CHECK: &str = "sizes lib.so --check sizes.toml";
const AUDIT: &str = "audit lib.so --baseline accepted.json";

/// A kernel that reads a register while a load into it is in flight.
fn faulty(name: &str) -> String {
    format!(
        r#"__global__ void {name}(int *out) {{
  int value;
  asm volatile("ds_read_b32 v9, %1\n v_not_b32 %0, v9\n s_waitcnt lgkmcnt(0)" : "=v"(value) : "v"(0) : "v9");
  *out = value;
}}
"#
    )
}

fn grown(source: &str) -> String {
    source.replace("*sum = partial[0];", "*sum = partial[0] * partial[1] + 3;")
}

fn build(scratch: &Scratch, source: &str) {
    scratch.write("lib.so", llvm::hip_library(source));
}

fn record(scratch: &Scratch) {
    scratch.wavemend("sizes lib.so --write sizes.toml").exits(0);
    scratch.wavemend("audit lib.so --write-baseline accepted.json").exits(0);
}

fn passes(scratch: &Scratch) {
    scratch.wavemend(CHECK).exits(0);
    scratch.wavemend(AUDIT).exits(0);
}

/// A recorded library with one old fault.
fn recorded() -> (Scratch, String) {
    let (scratch, source) = (Scratch::new(), format!("{KERNELS}{}", faulty("old")));
    build(&scratch, &source);
    record(&scratch);
    (scratch, source)
}

/// The `key` of each item in the `list` of each object.
fn column(outcome: &Outcome, list: &str, key: &str) -> Vec<Value> {
    let report = outcome.json();
    let items =
        report["objects"].as_array().unwrap().iter().flat_map(|it| it[list].as_array().unwrap());
    items.map(|item| item[key].clone()).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_team_records_drifts_and_updates() {
    let (scratch, source) = recorded();
    scratch.wavemend("audit lib.so").exits(1);
    let first = (scratch.read("sizes.toml"), scratch.read("accepted.json"));
    build(&scratch, &source);
    passes(&scratch);
    record(&scratch);
    assert_eq!((scratch.read("sizes.toml"), scratch.read("accepted.json")), first);

    // One kernel grows. The old fault is still accepted.
    let source = grown(&source);
    build(&scratch, &source);
    let drift = scratch.wavemend(&format!("{CHECK} --format json")).exits(1);
    assert_eq!(column(&drift, "problems", "name"), ["reduce", "reduce"]);
    assert!(column(&drift, "problems", "difference").iter().all(|it| it.as_i64() > Some(0)));
    let text = scratch.wavemend(CHECK).exits(1).stdout;
    assert!(text.contains("error[size-mismatch]: reduce (gfx90a): size is"), "{text}");
    scratch.wavemend(AUDIT).exits(0);

    // A second fault comes before the old one, and moves it.
    let before = column(&scratch.wavemend("audit lib.so --format json"), "findings", "address");
    build(&scratch, &(grown(KERNELS) + &faulty("fresh") + &faulty("old")));
    let after = column(&scratch.wavemend("audit lib.so --format json"), "findings", "address");
    assert_ne!(before.last(), after.last());
    let audit = scratch.wavemend(&format!("{AUDIT} --format json")).exits(1);
    assert_eq!(column(&audit, "findings", "function"), ["_Z5freshPi", "_Z5freshPi"]);
    assert_eq!(audit.json()["summary"]["accepted"], 2);
    let text = scratch.wavemend(AUDIT).exits(1).stdout;
    assert!(text.contains("fresh(int*)+") && !text.contains("old("), "{text}");
    record(&scratch);
    passes(&scratch);

    // Both faults go. Their symbols are missed, and their entries are stale.
    build(&scratch, &grown(KERNELS));
    let vanished = scratch.wavemend(&format!("{CHECK} --format json")).exits(1).json();
    assert_eq!(vanished["vanished"].as_array().unwrap().len(), 4);
    assert_eq!(scratch.wavemend(AUDIT).exits(0).stdout.matches("no longer applies").count(), 4);
    let filtered = scratch.wavemend(&format!("{AUDIT} --target gfx90a")).exits(0).stdout;
    assert_eq!(filtered.matches("no longer applies").count(), 2);
    record(&scratch);
    passes(&scratch);
    assert!(!scratch.wavemend(AUDIT).stdout.contains("no longer applies"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_filtered_update_keeps_the_other_targets() {
    let (scratch, _) = recorded();
    scratch.wavemend("sizes lib.so --target gfx90a --write sizes.toml").exits(0);
    scratch.wavemend("audit lib.so --target gfx90a --write-baseline accepted.json").exits(0);
    scratch.wavemend("audit lib.so --member *gfx90a --write-baseline accepted.json").exits(0);
    passes(&scratch);
    assert!(!scratch.wavemend(AUDIT).stdout.contains("no longer applies"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn stored_files_mean_the_same_however_they_are_saved() {
    let (scratch, source) = recorded();
    build(&scratch, &(grown(&source) + &faulty("fresh")));
    let reversed_keys = |text: &str| {
        let reverse = |entry: &str| entry.lines().rev().collect::<Vec<_>>().join("\n") + "\n";
        text.split("[[symbol]]").map(reverse).collect::<Vec<_>>().join("[[symbol]]\n")
    };
    let sorted_keys = |text: &str| format!("{:#}", serde_json::from_str::<Value>(text).unwrap());
    type Reorder<'a> = &'a dyn Fn(&str) -> String;
    let cases: [(_, _, Reorder<'_>); 2] =
        [("sizes.toml", CHECK, &reversed_keys), ("accepted.json", AUDIT, &sorted_keys)];
    for (name, command, reorder) in cases {
        let without_lines = |outcome: Outcome| {
            let lines = outcome.stdout.lines().filter(|line| !line.contains("entry: "));
            lines.collect::<Vec<_>>().join("\n")
        };
        let expected = without_lines(scratch.wavemend(command).exits(1));
        let text = String::from_utf8(scratch.read(name)).unwrap();
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for variant in [windows.into_bytes(), utf16, reorder(&text).into_bytes()] {
            scratch.write(name, variant);
            assert_eq!(without_lines(scratch.wavemend(command).exits(1)), expected);
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_mistake_in_a_stored_file_never_passes() {
    let (scratch, _) = recorded();
    for (name, command, right, wrong, complaint) in [
        ("sizes.toml", CHECK, "size =", "sizes =", "unknown field `sizes`"),
        ("sizes.toml", CHECK, "complete", "compete", "unknown field `compete`"),
        ("sizes.toml", CHECK, "schema = 1", "schema = 2", "schema 2 is newer"),
        ("accepted.json", AUDIT, "\"producer\"", "\"produser\"", "unknown field `produser`"),
        ("accepted.json", AUDIT, "load-raw", "load-war", "unknown rule `load-war`"),
    ] {
        let text = String::from_utf8(scratch.read(name)).unwrap();
        scratch.write(name, text.replace(right, wrong));
        let stderr = scratch.wavemend(command).exits(2).stderr;
        assert!(stderr.contains(name) && stderr.contains(complaint), "{stderr}");
        scratch.write(name, text);
    }
    scratch.write("sizes.toml", "[[symbol]]\nname = 'redcue'\nmax = 1000");
    scratch.wavemend(CHECK).exits(1);
    scratch.wavemend(&format!("{CHECK} --function reduce")).exits(2);
    scratch.write("sizes.toml", "");
    scratch.wavemend(CHECK).exits(2);

    let library = scratch.read("lib.so");
    scratch.wavemend("sizes lib.so --write lib.so").exits(2);
    scratch.wavemend("audit lib.so --write-baseline lib.so").exits(2);
    assert_eq!(scratch.read("lib.so"), library);
}

#[test]
#[ignore = "needs LLVM 22"]
fn budgets_hold_at_what_info_shows() {
    let scratch = Scratch::new();
    let hungry = r#"extern "C" __global__ void hungry(int *out, int at) {
        __shared__ int shared[64];
        volatile int own[32];
        own[at] = shared[at] = *out;
        int v = out[at];
        asm volatile("" ::: "a7", "v20", "s30", "memory");
        *out = own[3] + shared[*out] + v;
    }"#;
    let gfx90a_only = format!(
        "{KERNELS}\n{}",
        hungry.replace("\"a7\", ", "\n#ifdef __gfx90a__\n\"a7\",\n#endif\n")
    );
    build(&scratch, &gfx90a_only);
    let info = scratch
        .wavemend("info lib.so --target gfx90a --function hungry --format json")
        .exits(0)
        .json();
    let kernel = &info["objects"][0]["kernels"][0];
    assert_eq!((&kernel["agprs"], &kernel["lds_bytes"]), (&json!(8), &json!(256)));

    let keys =
        [("vgprs", ""), ("agprs", ""), ("sgprs", ""), ("lds", "_bytes"), ("scratch", "_bytes")];
    for (key, unit) in keys {
        let used = kernel[format!("{key}{unit}")].as_u64().unwrap();
        let budget =
            |most| format!("[[symbol]]\nname = 'h*'\ntarget = 'gfx90a'\nmax_{key} = {most}\n");
        scratch.write("sizes.toml", budget(used));
        scratch.wavemend(CHECK).exits(0);

        // Recording the sizes neither raises the budget nor switches it off.
        scratch.write("sizes.toml", budget(used - 1));
        scratch.wavemend("sizes lib.so --write sizes.toml").exits(0);
        let check = scratch.wavemend(&format!("{CHECK} --format json")).exits(1);
        assert_eq!(column(&check, "problems", "quantity"), [key]);
        assert_eq!(column(&check, "problems", "difference"), [1]);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn sarif_points_at_source_lines() {
    let (scratch, source) = recorded();
    let results = |command: &str| {
        let log = scratch.wavemend(&format!("{command} --format sarif")).exits(1).json();
        let run = &log["runs"][0];
        for result in run["results"].as_array().unwrap() {
            let rule =
                &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
            assert_eq!(rule["id"], result["ruleId"]);
        }
        run["results"].clone()
    };
    let place = |location: &Value| {
        let place = &location["physicalLocation"];
        (place["artifactLocation"]["uri"].clone(), place["region"]["startLine"].clone())
    };
    let line_of = |text| json!(source.lines().position(|line| line.contains(text)).unwrap() + 1);

    let finding = &results("audit lib.so")[0];
    assert_eq!((&finding["ruleId"], &finding["level"]), (&json!("load-raw"), &json!("error")));
    assert_eq!(place(&finding["locations"][0]), (json!("kernels.hip"), line_of("ds_read_b32")));

    build(&scratch, &grown(&source));
    assert_eq!(results("audit lib.so")[0]["partialFingerprints"], finding["partialFingerprints"]);
    let problem = &results(CHECK)[0];
    let (file, line) = place(&problem["locations"][0]);
    let body = line_of("void reduce").as_u64()..line_of("*sum =").as_u64();
    assert!(file == "kernels.hip" && body.contains(&line.as_u64()), "{problem}");
    assert_eq!(place(&problem["relatedLocations"][0]).0, "sizes.toml");
}

#[test]
#[ignore = "needs LLVM 22 and CMake"]
fn the_cmake_example_gates_a_build() {
    let scratch = Scratch::new();
    scratch.copy_in("examples/cmake");
    scratch.shell("cmake -S cmake -B build -DCMAKE_CXX_COMPILER=clang++-22").exits(0);
    scratch.shell("cmake --build build && cmake --build build --target kernels-accept").exits(0);

    scratch.write("cmake/kernels.hip", grown(KERNELS));
    for _ in 0..2 {
        let failed = scratch.shell("! cmake --build build").exits(0).stdout;
        assert!(failed.contains("error[size-mismatch]: reduce"), "{failed}");
    }
    scratch.shell("cmake --build build --target kernels-accept && cmake --build build").exits(0);
}
