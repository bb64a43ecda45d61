//! What a baseline accepts must hide nothing else.

use wavemend::{AuditOptions, Baseline, CodeObject, Severity};

use crate::support::Scratch;

const RECORD: &str = "audit k.co --write-baseline accepted.json";
const CHECK: &str = "audit k.co --baseline accepted.json";
const FAULTY: &str = "global_load_dword v1, v0, s[0:1]; v_add_f32 v3, v1, v1; v_mul_f32 v4, v1, v1";

fn with_earlier_load() -> String {
    format!("global_load_dword v2, v0, s[2:3]; {FAULTY}; v_sub_f32 v5, v2, v2")
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_accepted_wait_does_not_answer_for_another_load() {
    let scratch = Scratch::new();
    scratch.write_kernel("k.co", "gfx900", FAULTY);
    assert!(scratch.wavemend(RECORD).exits(0).stdout.contains("accepts 1 finding"));
    scratch.wavemend(CHECK).exits(0);

    scratch.write_kernel("k.co", "gfx900", &with_earlier_load());
    let report = scratch.wavemend(&format!("{CHECK} --format json")).exits(1).json();
    let findings = report["objects"][0]["findings"].as_array().unwrap();
    assert_eq!(findings.len(), 1);
    assert_eq!(findings[0]["instruction"], "v_sub_f32_e32 v5, v2, v2");

    assert!(scratch.wavemend(RECORD).exits(0).stdout.contains("accepts 2 findings"));
    scratch.wavemend(CHECK).exits(0);
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_accepted_hazard_does_not_answer_for_another_producer() {
    let scratch = Scratch::new();
    let faulty = "v_readfirstlane_b32 s0, v1; global_store_dword v0, v0, s[0:1]";
    scratch.write_kernel("k.co", "gfx900 -xnack", faulty);
    scratch.wavemend(RECORD).exits(0);
    let worse = format!("v_readlane_b32 s2, v1, 0; {faulty}; global_store_byte v0, v0, s[2:3]");
    scratch.write_kernel("k.co", "gfx900 -xnack", &worse);
    assert!(scratch.wavemend(CHECK).exits(1).stdout.contains("global_store_byte"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_library_unmasks_by_default() {
    let scratch = Scratch::new();
    let audit = |body: &str| {
        scratch.write_kernel("k.co", "gfx900", body);
        let bytes = scratch.read("k.co");
        wavemend::audit(&CodeObject::parse(&bytes).unwrap(), &AuditOptions::default())
    };
    let mut baseline = Baseline::default();
    baseline.record(None, &audit(FAULTY));
    let mut later = audit(&with_earlier_load());
    assert_eq!(later.findings.len(), 1);
    assert_eq!(baseline.subtract(None, &mut later), 1);
    assert_eq!(later.findings[0].register.as_deref(), Some("v2"));
}

#[test]
fn the_gravest_findings_are_accepted_first() {
    use Severity::{Error, Note, Warning};
    let object = CodeObject::parse(include_bytes!("../../samples/tile.co")).unwrap();
    let sample = wavemend::audit(&object, &AuditOptions::default());
    let audit = |findings: &[Severity], masked: &[Severity]| {
        let alike = |&severity: &Severity| {
            let mut finding = sample.findings[0].clone();
            finding.severity = severity;
            finding
        };
        let mut audit = sample.clone();
        audit.findings = findings.iter().map(alike).collect();
        audit.masked = masked.iter().map(alike).collect();
        audit
    };
    let new = |accepted: &[Severity], findings: &[Severity], masked: &[Severity]| {
        let mut baseline = Baseline::default();
        baseline.record(None, &audit(accepted, &[]));
        let mut later = audit(findings, masked);
        Baseline::parse(&baseline.to_string()).unwrap().subtract(None, &mut later);
        later.findings.iter().map(|it| it.severity).collect::<Vec<_>>()
    };
    assert_eq!(new(&[Error], &[Warning, Error], &[]), [Warning]);
    assert_eq!(new(&[Error], &[Warning], &[Error]), [Warning]);
    assert_eq!(new(&[Error], &[Note, Warning], &[]), [Note]);
    assert_eq!(new(&[Warning], &[Note, Warning], &[]), [Note]);
    assert_eq!(new(&[Error, Warning], &[Note, Warning], &[]), []);
    assert_eq!(new(&[Warning], &[Error], &[]), [Error]);
}

#[test]
fn an_unreadable_file_is_accepted_by_its_name() {
    let scratch = Scratch::new();
    let whole = include_bytes!("../../samples/saxpy.co");
    scratch.write("build/whole.co", whole);
    let first = scratch.write("build/first.co", &whole[..200]);
    scratch.wavemend("audit build --write-baseline accepted.json").exits(0);
    std::fs::rename(scratch.path("build"), scratch.path("moved")).unwrap();
    scratch.wavemend("audit moved --baseline accepted.json").exits(0);

    std::fs::rename(scratch.path("moved"), scratch.path("build")).unwrap();
    std::fs::rename(first, scratch.path("build/second.co")).unwrap();
    let outcome = scratch.wavemend("audit build --baseline accepted.json").exits(3);
    assert!(outcome.stdout.contains("no longer applies: 1 x first.co"), "{outcome:?}");

    // An entry without a name still opens, and stands for no file.
    let stored = String::from_utf8(scratch.read("accepted.json")).unwrap();
    scratch.write("accepted.json", stored.replace(r#""member":"first.co","#, ""));
    let outcome = scratch.wavemend("audit build --baseline accepted.json").exits(3);
    assert!(outcome.stdout.contains("no longer applies: 1 x unanalysed code"), "{outcome:?}");
}
