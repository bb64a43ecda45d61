//! The files that users keep still open whole and work. Those in `tests/stored/0.1.0` are from the
//! first release, and are never refreshed.

use crate::support::Scratch;

fn released() -> Scratch {
    let scratch = Scratch::new();
    scratch.copy_in("tests/stored/0.1.0/.");
    scratch
}

fn text(scratch: &Scratch, name: &str) -> String {
    String::from_utf8(scratch.read(name)).unwrap()
}

#[test]
fn a_released_manifest_passes_and_each_of_its_sizes_binds() {
    let scratch = released();
    scratch.wavemend("sizes objects --check sizes.toml").exits(0);
    scratch.wavemend("sizes objects --check budgets.toml").exits(0);

    let manifest = text(&scratch, "sizes.toml");
    scratch.write("wrong.toml", manifest.replace("size = ", "size = 1"));
    let report = scratch.wavemend("sizes objects --check wrong.toml --format json").exits(1).json();
    assert_eq!(report["summary"]["errors"], manifest.matches("[[symbol]]").count());

    scratch.wavemend("sizes objects --write sizes.toml").exits(0);
    assert_eq!(text(&scratch, "sizes.toml"), manifest);
}

#[test]
fn a_released_budget_catches_a_kernel_that_grew() {
    let scratch = released();
    scratch.write("objects/reduce.co", scratch.read("scripted.co"));
    let report =
        scratch.wavemend("sizes objects --check budgets.toml --format json").exits(1).json();
    let objects = report["objects"].as_array().unwrap().iter();
    let problems = objects.flat_map(|it| it["problems"].as_array().unwrap());
    let mut quantities: Vec<_> = problems.map(|it| it["quantity"].as_str().unwrap()).collect();
    quantities.sort();
    quantities.dedup();
    assert_eq!(quantities, ["size", "vgprs"]);
}

#[test]
fn a_released_baseline_accepts_its_findings_and_none_is_stale() {
    let scratch = released();
    let plain = scratch.wavemend("audit objects --format json").exits(1).json();
    let report = scratch.wavemend("audit objects --baseline accepted.json --format json");
    let report = report.exits(0).json();
    assert_eq!(report["summary"]["accepted"], plain["summary"]["errors"]);
    assert_eq!(report["stale"], serde_json::json!({"findings": [], "unanalysed": []}));
}

#[test]
fn a_released_script_gives_the_same_bytes() {
    let scratch = released();
    scratch.wavemend("patch objects/reduce.co --script script.toml -o new.co").exits(0);
    assert!(scratch.read("new.co") == scratch.read("scripted.co"));
}

#[test]
fn a_released_listing_gives_the_same_bytes() {
    let scratch = released();
    scratch.wavemend("patch objects/saxpy.co --asm saxpy.s -o new.co").exits(0);
    assert!(scratch.read("new.co") == scratch.read("listed.co"));
}

#[test]
fn a_released_map_explains_its_patch() {
    let scratch = released();
    scratch.wavemend("verify objects/reduce.co scripted.co").exits(1);
    scratch.wavemend("verify objects/reduce.co scripted.co --map scripted.map.json").exits(0);
}
