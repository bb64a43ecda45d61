//! What the commands take from the JSON that Triton's cache keeps beside a kernel.

use super::{READ_OTHER, WRITE, kernel_for};
use crate::support::Scratch;

#[test]
#[ignore = "needs LLVM 22"]
fn the_json_beside_a_triton_kernel_gives_its_shape() {
    let scratch = Scratch::new();
    scratch.write("cache/k.hsaco", kernel_for("gfx942", "", &format!("{WRITE}; {READ_OTHER}")));
    let counts = |json: &str| {
        scratch.write("cache/k.json", json);
        let report = scratch.wavemend("audit cache --rule race --format json").json();
        ["errors", "warnings"].map(|key| report["summary"][key].as_u64().unwrap())
    };
    assert_eq!(counts(r#"{"name": "k", "num_warps": 4, "shared": 1024}"#), [1, 0]);
    assert_eq!(counts(r#"{"name": "k", "num_warps": 1}"#), [0, 0]);
    assert_eq!(counts(r#"{"name": "other", "num_warps": 1}"#), [0, 1]);
    assert_eq!(counts("[]"), [0, 1]);
}

/// A kernel whose four waves use 1,024 bytes of LDS, and are given `shared`.
fn cache(shared: u32) -> Scratch {
    let scratch = Scratch::new();
    let body = format!("{WRITE}; s_barrier; {READ_OTHER}");
    scratch.write("k.hsaco", kernel_for("gfx942", "", &body));
    scratch.write("k.json", format!(r#"{{"name": "k", "num_warps": 4, "shared": {shared}}}"#));
    scratch
}

#[test]
#[ignore = "needs LLVM 22"]
fn its_shared_memory_bounds_lds_unless_an_option_does() {
    assert_eq!(cache(1024).wavemend("audit k.hsaco").code, Some(0));
    let short = cache(512);
    let report = short.wavemend("audit k.hsaco --format json").json();
    assert_eq!(report["summary"]["rules"]["lds-out-of-bounds"]["errors"], 1);
    assert_eq!(short.wavemend("fix k.hsaco --dry-run").code, Some(1));
    assert_eq!(short.wavemend("audit k.hsaco --dynamic-lds 1024").code, Some(0));
}

#[test]
#[ignore = "needs LLVM 22"]
fn its_shared_memory_counts_in_info_and_in_budgets() {
    let scratch = cache(32768);
    let kernel = &scratch.wavemend("info k.hsaco --format json").json()["objects"][0]["kernels"][0];
    assert_eq!(["lds_bytes", "dynamic_lds_bytes"].map(|key| &kernel[key]), [32768, 32768]);
    // Two workgroups of four waves fit in the 64 KiB of four SIMDs.
    assert_eq!(kernel["occupancy"], 2);
    for (budget, status) in [(32767, 1), (32768, 0)] {
        scratch.write("sizes.toml", format!("[[symbol]]\nname = 'k'\nmax_lds = {budget}"));
        assert_eq!(scratch.wavemend("sizes k.hsaco --check sizes.toml").code, Some(status));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_patch_that_opens_a_race_in_the_known_shape_fails() {
    let scratch = cache(1024);
    scratch.write("edit.toml", "[[edit]]\nfunction = 'k'\nmatch = 's_barrier'\ndelete = true");
    let outcome = scratch.wavemend("patch k.hsaco --script edit.toml --dry-run --format json");
    let finding = &outcome.json()["objects"][0]["remaining"][0];
    assert_eq!([&finding["rule"], &finding["severity"]], ["lds-race", "error"]);
}
