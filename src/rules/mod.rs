//! The rules, and the engines that check them, one for each group.

pub(crate) mod counters;
mod hazards;
mod known;
mod possible;
mod query;
mod races;
mod rank;
mod registry;
mod resources;
mod rule;
mod settings;
mod severity;
mod targets;
mod violation;

use std::cell::OnceCell;
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering};

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::hazards::BAD_BRANCH_OFFSET;
use self::hazards::Hazards;
pub(crate) use self::known::KnownViolations;
use self::possible::PossiblePaths;
use self::query::Query;
pub(crate) use self::query::Unrepaired;
pub use self::races::{Event, SampledArgument, Witness};
pub(crate) use self::races::{LaunchSettings, is_possible_workgroup, needs_run};
pub use self::rank::Rank;
pub(crate) use self::registry::BARRIER_MEMORY_WAIT;
use self::resources::{Footprints, Resources};
pub use self::rule::{Group, Manual, Rule};
pub use self::settings::Xnack;
pub(crate) use self::settings::left_out;
pub use self::severity::{Severity, UnknownSeverity};
pub use self::violation::{Distance, Remedy};
pub(crate) use self::violation::{InstRef, Violation};
use crate::analysis::workgroup::{Outcome, Place};
use crate::ir::{Function, Program};
use crate::timing::Phase;

/// The rules that apply to one code object.
pub(crate) struct Rules<'a> {
    program: &'a Program<'a>,
    level: Severity,
    allowed: Vec<&'static Rule>,
    xnack: Xnack,
    hazards: Hazards,
    resources: Resources<'a>,
    launch: LaunchSettings,
    takes_every_path: bool,
    guards_waits: bool,
    reads_notes: bool,
    wants_counters: bool,
    has_read_workgroup_sizes: AtomicBool,
}

/// What [`Rules`] have worked out of the functions that are called. It borrows no program.
pub(crate) struct CalleeSummaries(Hazards, Footprints);

#[derive(Clone, Copy)]
enum Engine {
    Counters,
    Races,
    Hazards,
    Resources,
}

impl Engine {
    fn phase(self) -> Phase {
        match self {
            Self::Counters => Phase::Counters,
            Self::Races => Phase::Races,
            Self::Hazards => Phase::Hazards,
            Self::Resources => Phase::Resources,
        }
    }
}

const ENGINES: &[Engine] = &[Engine::Counters, Engine::Races, Engine::Hazards, Engine::Resources];

/// One check of one function.
struct Check<'c> {
    function: &'c Function,
    is_unrepaired: Unrepaired<'c>,
    /// The runs of its workgroup, which are made when first needed.
    races: &'c OnceCell<races::Report>,
    is_folded: bool,
}

impl<'a> Rules<'a> {
    /// Looks for violations of `level` and above, but for those of the rules that are `allowed`.
    pub(crate) fn new(
        program: &'a Program<'a>,
        level: Severity,
        allowed: &[&'static Rule],
    ) -> Self {
        let query = Query::new(program.object().target(), level, allowed);
        let hazards = Hazards::new(&query);
        let mut on_notes = Group::Race.rules().chain(Group::Resource.rules());
        Self {
            program,
            level,
            allowed: allowed.to_vec(),
            xnack: Xnack::On,
            hazards,
            resources: Resources::new(program, Footprints::new(program)),
            launch: LaunchSettings::default(),
            takes_every_path: false,
            guards_waits: false,
            wants_counters: counters::is_wanted(&query),
            reads_notes: on_notes.any(|rule| query.wants(rule, Severity::Error)),
            has_read_workgroup_sizes: AtomicBool::new(false),
        }
    }

    pub(crate) fn with_xnack(self, xnack: Xnack) -> Self {
        Self { xnack, ..self }
    }

    pub(crate) fn with_launch(self, launch: LaunchSettings) -> Self {
        Self { launch, ..self }
    }

    /// Also notes whatever is in flight at a barrier or an LDS access, whether or not a race can be
    /// shown. A change to the code then cannot take a wait away unseen.
    pub(crate) fn guarding_waits(self, guards_waits: bool) -> Self {
        Self { guards_waits, ..self }
    }

    /// Also reports what only an impossible path can reach, as a compiler would.
    pub(crate) fn on_every_path(self, takes_every_path: bool) -> Self {
        Self { takes_every_path, ..self }
    }

    /// Goes on from where the same rules for the same code stopped.
    pub(crate) fn knowing(self, summaries: Option<CalleeSummaries>) -> Self {
        let Some(CalleeSummaries(hazards, footprints)) = summaries else { return self };
        Self { hazards, resources: Resources::new(self.program, footprints), ..self }
    }

    pub(crate) fn into_summaries(self) -> CalleeSummaries {
        CalleeSummaries(self.hazards, self.resources.into_footprints())
    }

    /// The same rules for the same code, but only those that are kept, and from this level up.
    pub(crate) fn narrowed(&self, level: Severity, is_kept: impl Fn(&Rule) -> bool) -> Self {
        let others = Rule::all().iter().copied().filter(|rule| !is_kept(rule));
        let allowed: Vec<_> = self.allowed.iter().copied().chain(others).collect();
        Self::new(self.program, level, &allowed)
            .with_xnack(self.xnack)
            .with_launch(self.launch)
            .guarding_waits(self.guards_waits)
            .on_every_path(self.takes_every_path)
    }

    pub(crate) fn program(&self) -> &'a Program<'a> {
        self.program
    }

    /// All that decides what they find, apart from the code object's contents.
    pub(crate) fn settings(&self) -> impl Hash {
        let Self { level, ref allowed, xnack, launch, takes_every_path, guards_waits, .. } = *self;
        let allowed: Vec<_> = allowed.iter().map(|rule| rule.id()).collect();
        let target = self.program.object().target();
        (target, level, allowed, xnack, launch, takes_every_path, guards_waits)
    }

    /// Whether any of them looks at a kernel's note, beyond [`workgroup_size`](Self::workgroup_size).
    pub(crate) fn reads_notes(&self) -> bool {
        self.reads_notes
    }

    /// Every violation, in the order of the instructions.
    pub(crate) fn check(&self, function: &Function) -> Vec<Violation> {
        self.check_leaving(function, &|_| false)
    }

    pub(crate) fn check_leaving(
        &self,
        function: &Function,
        is_unrepaired: Unrepaired<'_>,
    ) -> Vec<Violation> {
        self.run(function, ENGINES, is_unrepaired)
    }

    /// With what became of each LDS access that the race check reached, if that is on.
    pub(crate) fn check_with_coverage(
        &self,
        function: &Function,
    ) -> (Vec<Violation>, Option<FxHashMap<Place, Outcome>>) {
        let races = OnceCell::new();
        let violations = self.run_engines(
            &Check { function, is_unrepaired: &|_| false, races: &races, is_folded: false },
            ENGINES,
        );
        (
            violations,
            races::is_wanted(&self.query())
                .then(|| races.into_inner().unwrap_or_default().outcomes),
        )
    }

    /// The violations that the repairs of `reported` would cure too, and that `check` therefore leaves
    /// out: one for each further producer.
    pub(crate) fn masked_by(&self, function: &Function, reported: &[Violation]) -> Vec<Violation> {
        let cause = |violation: &Violation| match (violation.producer, violation.retirement()) {
            (Some(producer), Some(_)) => (Some(producer), None),
            (None, _) if violation.is_inherited() => (None, None),
            (producer, _) => (producer.or(Some(violation.consumer())), Some(violation.rule.id())),
        };
        let mut gravest = FxHashMap::default();
        let mut is_new = |violation: &Violation| {
            let known = gravest.entry(cause(violation)).or_insert(None);
            std::mem::replace(known, Some(violation.severity).max(*known))
                < Some(violation.severity)
        };
        reported.iter().for_each(|violation| _ = is_new(violation));
        let mut all = self.check_leaving(function, &|_| true);
        all.retain(is_new);
        all
    }

    /// The most wait states that any hazard of the target needs.
    pub(crate) fn longest_hazard(&self) -> usize {
        self.hazards.reach()
    }

    /// Whether a callee drains the counters on entry and before it returns.
    pub(crate) fn keeps_convention(&self, callee: &Function) -> bool {
        let is_breach = |violation: &Violation| {
            [registry::CALLEE_ENTRY_WAIT, registry::RETURN_WAIT].contains(&violation.rule)
        };
        !self.check_counters(callee, &|_| false).iter().any(is_breach)
    }

    pub(crate) fn check_counters(
        &self,
        function: &Function,
        is_unrepaired: Unrepaired<'_>,
    ) -> Vec<Violation> {
        self.run(function, &[Engine::Counters], is_unrepaired)
    }

    pub(crate) fn check_races(
        &self,
        function: &Function,
        is_unrepaired: Unrepaired<'_>,
    ) -> Vec<Violation> {
        self.run(function, &[Engine::Races], is_unrepaired)
    }

    pub(crate) fn check_hazards(
        &self,
        function: &Function,
        is_unrepaired: Unrepaired<'_>,
    ) -> Vec<Violation> {
        self.run(function, &[Engine::Hazards], is_unrepaired)
    }

    pub(crate) fn check_resources(
        &self,
        function: &Function,
        is_unrepaired: Unrepaired<'_>,
    ) -> Vec<Violation> {
        self.run(function, &[Engine::Resources], is_unrepaired)
    }

    fn query(&self) -> Query<'_> {
        let target = self.xnack.applied_to(self.program.object().target());
        Query::new(target, self.level, &self.allowed).guarding_waits(self.guards_waits)
    }

    fn run(
        &self,
        function: &Function,
        engines: &[Engine],
        is_unrepaired: Unrepaired<'_>,
    ) -> Vec<Violation> {
        self.run_engines(
            &Check { function, is_unrepaired, races: &OnceCell::new(), is_folded: false },
            engines,
        )
    }

    fn run_engines(&self, check: &Check<'_>, engines: &[Engine]) -> Vec<Violation> {
        let function = check.function;
        let mut violations = self.on_possible_paths(check, engines);
        if function.may_be_wave64 {
            let identity = |it: &Violation| (it.consumer(), it.producer, it.rule.id(), it.severity);
            let in_wave32: FxHashSet<_> = violations.iter().map(identity).collect();
            let as_wave64 = Check { function: &function.as_wave64(), ..*check };
            let in_wave64 = self.on_possible_paths(&as_wave64, engines).into_iter();
            let more = in_wave64.filter(|violation| !in_wave32.contains(&identity(violation)));
            violations
                .extend(more.map(|violation| Violation { is_wave64_only: true, ..violation }));
        }
        if engines.len() > 1 {
            violations.sort_by_key(|violation| violation.inst);
        }
        violations
    }

    fn on_possible_paths(&self, check: &Check<'_>, engines: &[Engine]) -> Vec<Violation> {
        let Check { function, is_unrepaired, .. } = *check;
        let workgroup_size = || self.workgroup_size(function.address());
        let paths = (!self.takes_every_path)
            .then(|| PossiblePaths::new(self.program.object(), function, &workgroup_size));
        // Where the run knew both addresses, a note that knows none adds nothing.
        let is_settled = |it: &Violation| {
            let is_blind = it.rule.group() == Group::Race && it.retirement().is_some();
            is_blind && !self.guards_waits && self.races(check).has_checked(function, it)
        };
        let is_dropped = |it: &Violation| {
            is_settled(it) || paths.as_ref().is_some_and(|paths| paths.rule_out(it))
        };
        let run = |&engine: &Engine| {
            if matches!(engine, Engine::Counters) && self.is_clean_without_subroutines(check) {
                return Vec::new();
            }
            let mut violations = self.on_all_paths(check, engine);
            let _timed = (!violations.is_empty()).then(|| Phase::Paths.enter());
            paths.iter().for_each(|paths| paths.prepare_for(&violations));
            // The engine went on as if each were repaired, so one that is dropped may have hidden others.
            if violations.iter().any(is_dropped) {
                let is_unrepaired = &|it: &Violation| is_unrepaired(it) || is_dropped(it);
                violations = self.on_all_paths(&Check { is_unrepaired, ..*check }, engine);
                violations.retain(|it| !is_dropped(it));
            }
            if let Some(paths) = &paths {
                violations.iter_mut().for_each(|violation| paths.trace(violation));
            }
            violations
        };
        engines.iter().flat_map(run).collect()
    }

    /// A quick proof that no counter rule is broken. It is rare for code to have no notes.
    fn is_clean_without_subroutines(&self, check: &Check<'_>) -> bool {
        let _timed = Phase::Counters.enter();
        let is_tried = self.wants_counters
            && self.level > Severity::Note
            && !self.takes_every_path
            && !check.is_folded;
        let folded = is_tried.then(|| counters::without_subroutines(check.function)).flatten();
        folded.as_ref().is_some_and(|function| {
            let check = Check { function, is_folded: true, races: &OnceCell::new(), ..*check };
            self.on_possible_paths(&check, &[Engine::Counters]).is_empty()
        })
    }

    fn races<'c>(&self, check: &Check<'c>) -> &'c races::Report {
        let _timed = Phase::Races.enter();
        check
            .races
            .get_or_init(|| races::check(self.program, check.function, &self.query(), self.launch))
    }

    fn on_all_paths(&self, check: &Check<'_>, engine: Engine) -> Vec<Violation> {
        let function = check.function;
        let query = self.query().leaving(check.is_unrepaired).hiding_values(check.is_folded);
        let _timed = engine.phase().enter();
        let mut violations = match engine {
            Engine::Counters if !self.wants_counters => Vec::new(),
            Engine::Counters => counters::check(self.program.object(), function, &query),
            Engine::Races => {
                [self.races(check).violations(&query), races::signals::check(function, &query)]
                    .concat()
            }
            Engine::Hazards => self.hazards.check(self.program, function, &query),
            Engine::Resources => self.resources.check(function, &query),
        };
        violations.retain(|violation| violation.severity >= self.level);
        violations
    }

    /// Kernels may share their code, and then the largest counts.
    pub(crate) fn workgroup_size(&self, address: u64) -> Option<u32> {
        self.has_read_workgroup_sizes.store(true, Ordering::Relaxed);
        let object = self.program.object();
        let sharing = object.function_symbols_at(address).iter().filter_map(|it| object.kernel(it));
        sharing.map(|it| it.max_workgroup_size).reduce(|a, b| Some(a?.max(b?)))?
    }

    pub(crate) fn has_read_workgroup_sizes(&self) -> bool {
        self.has_read_workgroup_sizes.load(Ordering::Relaxed)
    }
}
