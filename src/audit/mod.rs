//! Checks every function of a code object against the rules.

pub(crate) mod baseline;
mod batches;
mod cache;
mod checked;
mod coverage;
mod describe;
mod examples;
mod finding;
mod labels;
mod path;
mod related;
mod triage;

use std::cell::LazyCell;
use std::sync::OnceLock;

use rayon::prelude::*;

pub use self::baseline::{Baseline, audit_for_baseline};
use self::batches::Batches;
pub use self::cache::AuditCache;
use self::cache::ObjectCache;
use self::checked::Checked;
pub use self::coverage::LdsCoverage;
use self::coverage::Tally;
pub(crate) use self::describe::Describer;
use self::examples::Examples;
pub use self::finding::{Finding, Line, Related, Relation, Unanalysed};
pub use self::triage::{Occurrences, Pattern, Triage};
use crate::code_object::CodeObject;
use crate::ir::{FunctionId, Program};
use crate::rules::counters::shared_waits;
use crate::rules::{LaunchSettings, Rule, Rules, Severity, Xnack, left_out};
use crate::text::NameFilter;
use crate::timing::Phase;

/// What [`audit`] looks for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AuditOptions {
    /// The least severity to report. The default is [`Severity::Warning`].
    pub level: Severity,
    /// The functions to check; by default, all.
    pub functions: NameFilter,
    /// The rules to check; by default, all.
    pub rules: Option<Vec<&'static Rule>>,
    /// Rules to leave out.
    pub allowed: Vec<&'static Rule>,
    /// The machine's setting, for code that was built for either. The default is [`Xnack::On`].
    pub xnack: Xnack,
    /// The X, Y and Z of the workgroup that every kernel is launched with. By default the race check
    /// takes a kernel's required size, or else tries every plausible one.
    pub workgroup: Option<[u32; 3]>,
    /// The bytes of LDS that a launch adds. By default that is any amount, unless OpenCL rules it out.
    pub dynamic_lds: Option<u32>,
    /// Whether to fill in [`Audit::masked`], as by default. Without a baseline, turning it off
    /// saves time on faulty code.
    pub lists_masked: bool,
    /// Also reports what only an impossible path can reach, as a compiler's own checks would.
    pub every_path: bool,
    /// Lists only the examples that a [`Triage`] would keep of each pattern, and counts the rest in
    /// [`Finding::omitted`]. That saves time on faulty code, but a [`Baseline`] needs them all.
    pub only_examples: bool,
    /// With the same options, or clones of them, a function that comes again is not checked again.
    pub cache: AuditCache,
}

impl Default for AuditOptions {
    fn default() -> Self {
        Self {
            level: Severity::Warning,
            functions: NameFilter::default(),
            rules: None,
            allowed: Vec::new(),
            xnack: Xnack::On,
            workgroup: None,
            dynamic_lds: None,
            lists_masked: true,
            every_path: false,
            only_examples: false,
            cache: AuditCache::default(),
        }
    }
}

impl AuditOptions {
    fn rules_for<'a>(&self, program: &'a Program<'a>) -> Rules<'a> {
        Rules::new(program, self.level, &left_out(self.rules.as_deref(), &self.allowed))
            .with_xnack(self.xnack)
            .with_launch(LaunchSettings {
                workgroup: self.workgroup,
                dynamic_lds: self.dynamic_lds,
            })
            .on_every_path(self.every_path)
    }
}

/// What [`audit`] found. The code is clean only if both lists are empty.
#[derive(Clone, Default, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Audit {
    /// How many functions were checked.
    pub functions: usize,
    /// How many instructions they hold.
    pub instructions: usize,
    /// By function, in the order of their addresses.
    pub findings: Vec<Finding>,
    /// Further violations that the repairs of `findings` would cure too: one for each producer that no
    /// finding names. A [`Baseline`](crate::audit::Baseline) counts them, since what it accepts is never
    /// repaired.
    pub masked: Vec<Finding>,
    /// In the same order.
    pub unanalysed: Vec<Unanalysed>,
    /// How far the race check got. All 0 if its rules are left out.
    pub lds_accesses: LdsCoverage,
}

impl Audit {
    fn followed_by(mut self, next: Self) -> Self {
        self.functions += next.functions;
        self.instructions += next.instructions;
        self.findings.extend(next.findings);
        self.masked.extend(next.masked);
        self.unanalysed.extend(next.unanalysed);
        self
    }
}

/// Finds missing waits, hazards, races and resource faults. Functions are checked in parallel, on rayon's current pool.
pub fn audit(object: &CodeObject<'_>, options: &AuditOptions) -> Audit {
    let mut program = Program::new(object);
    let (examples, digest) = (options.only_examples.then(Examples::default), OnceLock::new());
    let (mut results, mut summaries) = (Vec::new(), None);
    let mut batches = Batches::new(&program, &options.functions);
    while let Some(batch) = batches.next(&program) {
        let rules = options.rules_for(&program).knowing(summaries);
        let cache = ObjectCache::new(&options.cache, &rules, options.lists_masked, &digest);
        let check =
            |&id: &FunctionId| (id, audit_function(&rules, &cache, examples.as_ref(), options, id));
        results.par_extend(batch.par_iter().map(check));
        summaries = Some(rules.into_summaries());
        program.release(&batch);
    }
    results.sort_unstable_by_key(|it| it.0);
    let (audit, tally) = results.into_iter().fold(<(Audit, Tally)>::default(), |all, (_, next)| {
        (all.0.followed_by(next.0), all.1.followed_by(next.1))
    });
    let findings = examples.map_or(audit.findings, Examples::finish);
    Audit { findings, lds_accesses: tally.finish(), ..audit }
}

fn audit_function(
    rules: &Rules<'_>,
    cache: &ObjectCache<'_>,
    examples: Option<&Examples>,
    options: &AuditOptions,
    id: FunctionId,
) -> (Audit, Tally) {
    let program = rules.program();
    let extent = &program.extents[id];
    let function = LazyCell::new(|| program.kept_or_lifted(id));
    let checked = cache.get_or_check(extent, || {
        (&**function, Checked::new(rules, &function, options.lists_masked))
    });
    let mut audit = Audit { functions: 1, instructions: checked.instructions, ..Audit::default() };
    if !checked.is_clean {
        let describer = Describer::new(program, &function);
        let _timed = Phase::Describe.enter();
        let [violations, masked] = checked.violations_in(&function);
        let groups = shared_waits::group(&function, &violations);
        match examples {
            Some(examples) => examples.add(extent.start, &describer, &groups),
            None => audit.findings.extend(groups.iter().map(|it| describer.shared_finding(it))),
        }
        if options.lists_masked {
            let later = groups.iter().flat_map(|group| group.later.iter().copied());
            audit.masked.extend(later.chain(&*masked).map(|it| describer.finding(it)));
        }
        audit.unanalysed = describer.unanalysed();
    }
    (audit, checked.coverage.clone())
}
