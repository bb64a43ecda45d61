//! Untouched compiler output must be fully analysed, and raise few alarms.

use std::collections::BTreeMap;
use std::path::PathBuf;

use wavemend::container::{ContainerError, Input, Selection, visit};
use wavemend::{Audit, AuditOptions, CodeObject, Severity, audit};

use crate::support::llvm::{FAMILIES, assemble};
use crate::support::{is_full_campaign, libclc, repository, vendor};

const HAND_WRITTEN: &str = "amd-aiter";
/// LLVM 22 and earlier omit this wait, as `compiler_faults` shows, so it is counted apart.
const OMITTED_BY_LLVM: &str = "writeback-wait";

#[derive(Default)]
struct Totals {
    objects: usize,
    instructions: usize,
    findings: BTreeMap<(Severity, &'static str), usize>,
}

impl Totals {
    fn add(&mut self, name: &str, audit: Audit) {
        assert_eq!(audit.unanalysed, [], "{name}");
        self.objects += 1;
        self.instructions += audit.instructions;
        for finding in audit.findings {
            *self.findings.entry((finding.severity, finding.rule.id())).or_default() += 1;
        }
    }

    fn of(path: PathBuf) -> Self {
        let mut totals = Self::default();
        let tallies = visit(
            &[Input::open(path).unwrap()],
            &Selection::default(),
            |member| (member.location.to_string(), audit_of(member.bytes.unwrap())),
            |(name, audit)| {
                totals.add(&name, audit);
                Ok::<(), ContainerError>(())
            },
        );
        assert_eq!(tallies.unwrap().remove(0).unwrap().unreadable, 0);
        totals
    }

    fn count(&self, severity: Severity) -> usize {
        let counts = |key: &(Severity, &str)| key.0 == severity && key.1 != OMITTED_BY_LLVM;
        self.findings.iter().filter(|(key, _)| counts(key)).map(|(_, count)| count).sum()
    }

    fn print(&self, name: &str) {
        let rules = self
            .findings
            .iter()
            .rev()
            .map(|((severity, rule), count)| format!("{count} {rule} ({severity})"));
        let (errors, warnings) = (self.count(Severity::Error), self.count(Severity::Warning));
        let rules = rules.collect::<Vec<_>>().join(", ");
        println!(
            "| {name} | {} | {} | {errors} | {warnings} | {rules} |",
            self.objects, self.instructions
        );
    }

    /// At most 10 errors and 200 warnings a million instructions. A small sample is allowed as
    /// many as a million instructions are.
    fn assert_quiet(&self, name: &str) {
        self.print(name);
        assert!(self.instructions > 0);
        let allowed = |rate: usize| rate * self.instructions.max(1_000_000) / 1_000_000;
        assert!(self.count(Severity::Error) <= allowed(10), "{name}");
        assert!(self.count(Severity::Warning) <= allowed(200), "{name}");
    }
}

fn audit_of(bytes: &[u8]) -> Audit {
    audit(&CodeObject::parse(bytes).unwrap(), &AuditOptions::default())
}

#[test]
#[ignore = "needs vendor packages"]
fn shipped_code_is_analysed_and_compiled_code_is_quiet() {
    for name in vendor::names() {
        let totals = Totals::of(vendor::package(name));
        if name == HAND_WRITTEN {
            totals.print(name);
            assert_eq!(totals.objects, 2613);
        } else {
            totals.assert_quiet(name);
        }
    }
    if is_full_campaign() {
        Totals::of(repository(".cache/triton")).assert_quiet("Triton");
    }
}

#[test]
#[ignore = "needs LLVM 22 and libclc"]
fn libclc_is_quiet_on_every_family() {
    for level in ["-O2", "-O0"] {
        let mut totals = Totals::default();
        for target in
            FAMILIES.into_iter().chain(["gfx1100 +wavefrontsize64", "gfx1200 +wavefrontsize64"])
        {
            totals.add(target, audit_of(&assemble(target, &libclc::assembly(target, level))));
        }
        totals.assert_quiet(&format!("libclc {level}"));
    }
}
