//! Options that several commands share.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use wavemend_decoder::Target;

use crate::container::Selection;
use crate::rules::{Rule, Severity};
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
    pub objects: ObjectFilter,
    /// Only the functions whose name matches, mangled or demangled [may be repeated]
    #[arg(long = "function", value_name = "GLOB")]
    pub function_globs: Vec<String>,
}

impl Filter {
    pub(super) fn functions(&self) -> NameFilter {
        NameFilter::new(&self.function_globs)
    }

    pub(super) fn selection(&self) -> Selection {
        Selection { functions: self.functions(), ..self.objects.selection() }
    }

    /// A misspelt `--function` must not look like a clean result.
    pub(super) fn require_match(&self, has_matched: bool) -> Result<()> {
        let globs = self.function_globs.join(" or ");
        anyhow::ensure!(
            has_matched || self.function_globs.is_empty(),
            "no function matches {globs}"
        );
        Ok(())
    }
}

/// The rules to leave out.
#[derive(Args)]
pub(super) struct Allow {
    /// Ignore this rule; `wavemend explain` lists them [may be repeated]
    #[arg(long = "allow", value_name = "RULE", value_delimiter = ',', value_parser = parse_rule)]
    pub rules: Vec<&'static Rule>,
}

pub(super) fn severity_parser() -> impl TypedValueParser<Value = Severity> {
    PossibleValuesParser::new(["error", "warning", "note"]).try_map(|it| it.parse::<Severity>())
}

pub(super) fn parse_rule(id: &str) -> Result<&'static Rule, String> {
    Rule::find(id).ok_or_else(|| {
        let ids = Rule::all().iter().map(|rule| (strsim::jaro(id, rule.id()), rule.id()));
        match ids.filter(|&(likeness, _)| likeness > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, nearest)) => format!("no such rule; did you mean {nearest}?"),
            None => "no such rule; `wavemend explain` lists them".to_owned(),
        }
    })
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
}
