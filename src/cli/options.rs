//! Options that several commands share.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use wavemend_decoder::Target;

use crate::container::Selection;
use crate::job::{self, Checks, SettingError, rule_named, rules_named, workgroup_of};
use crate::rules::{Rule, Severity, Xnack};
use crate::text::NameFilter;

/// Which code objects to work on.
#[derive(Args, Default)]
#[command(next_help_heading = "Filters")]
pub(super) struct ObjectFilter {
    /// Only this target; gfx90a also matches gfx90a:xnack- [may be repeated]
    #[arg(long = "target", value_name = "ID", value_delimiter = ',')]
    pub targets: Vec<Target>,
    /// Only the code objects whose member name matches [may be repeated]
    #[arg(long = "member", value_name = "GLOB")]
    pub members: Vec<String>,
}

/// Which code objects and functions to work on.
#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub(super) struct Filter {
    #[command(flatten)]
    objects: ObjectFilter,
    /// Only the functions whose name matches, mangled or demangled [may be repeated]
    #[arg(long = "function", value_name = "GLOB")]
    function_globs: Vec<String>,
}

impl ObjectFilter {
    pub(super) fn selection(&self) -> Selection {
        Selection {
            targets: self.targets.clone(),
            members: NameFilter::new(&self.members),
            ..Selection::default()
        }
    }
}

impl Filter {
    pub(super) fn selection(&self) -> Selection {
        Selection { functions: NameFilter::new(&self.function_globs), ..self.objects.selection() }
    }
}

/// Which rules apply.
#[derive(Args)]
pub(super) struct RuleChoice {
    /// Only this rule, or this group: counter, hazard, race or resource [may be repeated]
    #[arg(long = "rule", value_name = "RULE|GROUP", value_delimiter = ',', value_parser = parse_rules)]
    named: Vec<NamedRules>,
    /// Ignore this rule; `wavemend explain` lists them [may be repeated]
    #[arg(long = "allow", value_name = "RULE", value_delimiter = ',', value_parser = rule_named)]
    allowed: Vec<&'static Rule>,
    /// Whether the machine replays page faults, for code that was built for either setting
    #[arg(long, default_value = "on", ignore_case = true, value_parser = xnack_parser())]
    xnack: Xnack,
    /// The workgroup that kernels are launched with, for the race check [default: their required
    /// size, or every plausible one]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_workgroup)]
    workgroup: Option<[u32; 3]>,
    /// The LDS that a launch adds to a kernel's own; with it, accesses past the end are found
    #[arg(long, value_name = "BYTES")]
    dynamic_lds: Option<u32>,
}

impl RuleChoice {
    pub(super) fn checks(self, level: Option<Severity>) -> Checks {
        let Self { named, allowed, xnack, workgroup, dynamic_lds } = self;
        let rules = (!named.is_empty()).then(|| named.into_iter().flat_map(|it| it.0).collect());
        Checks { level, rules, allowed, xnack, workgroup, dynamic_lds }
    }
}

/// One rule, or those of one group.
#[derive(Clone)]
struct NamedRules(Vec<&'static Rule>);

fn parse_rules(name: &str) -> Result<NamedRules, SettingError> {
    rules_named(name).map(NamedRules)
}

fn parse_workgroup(text: &str) -> Result<[u32; 3], SettingError> {
    let sizes: Option<Vec<u32>> = text.split(',').map(|it| it.trim().parse().ok()).collect();
    workgroup_of(&sizes.unwrap_or_default())
}

fn xnack_parser() -> impl TypedValueParser<Value = Xnack> {
    PossibleValuesParser::new(["on", "off"])
        .map(|it| if it.eq_ignore_ascii_case("off") { Xnack::Off } else { Xnack::On })
}

pub(super) fn severity_parser() -> impl TypedValueParser<Value = Severity> {
    PossibleValuesParser::new(["error", "warning", "note"]).try_map(|it| it.parse::<Severity>())
}

#[derive(Clone, Copy, PartialEq, Eq, Default, ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

/// The formats of the commands that gate a build.
#[derive(Clone, Copy, PartialEq, Eq, Default, ValueEnum)]
pub(super) enum GateFormat {
    #[default]
    Text,
    Json,
    Sarif,
    Markdown,
}

impl From<Format> for job::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Text => Self::Text,
            Format::Json => Self::Json,
        }
    }
}

impl From<GateFormat> for job::Format {
    fn from(format: GateFormat) -> Self {
        match format {
            GateFormat::Text => Self::Text,
            GateFormat::Json => Self::Json,
            GateFormat::Sarif => Self::Sarif,
            GateFormat::Markdown => Self::Markdown,
        }
    }
}
