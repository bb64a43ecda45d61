//! `wavemend explain`.

use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use wavemend_decoder::Target;

use super::options::Format;
use super::{Status, Terminal};
use crate::job::rule_named;
use crate::report::json::JsonStream;
use crate::rules::{Rule, Severity};

/// Explain a rule, or list them all
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend explain
  wavemend explain --target gfx942
  wavemend explain load-raw")]
pub(super) struct Explain {
    /// The name in a finding's brackets
    #[arg(value_parser = rule_named)]
    rule: Option<&'static Rule>,
    /// List only the rules of this target
    #[arg(long, value_name = "ID")]
    target: Option<Target>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Explain {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let applies = |rule: &&Rule| self.target.is_none_or(|it| rule.applies_to(it.processor));
        let rules: Vec<&Rule> = match self.rule {
            Some(rule) => vec![rule],
            None => Rule::all().iter().copied().filter(applies).collect(),
        };
        match (self.format, self.rule) {
            (Format::Text, Some(rule)) => page(terminal, rule)?,
            (Format::Text, None) => list(terminal, &rules)?,
            (Format::Json, _) => {
                let mut stream = JsonStream::of("rules");
                rules.iter().try_for_each(|rule| stream.push(terminal, &as_json(rule)))?;
                stream.finish(terminal, &())?;
            }
        }
        Ok(Status::Clean)
    }
}

fn list(out: &mut Terminal, rules: &[&Rule]) -> io::Result<()> {
    let width = rules.iter().map(|rule| rule.id().len()).max().unwrap_or(0);
    for rule in rules {
        let (id, targets) =
            (out.palette.strong(rule.id()), out.palette.faint(format!("({})", rule.targets())));
        writeln!(out, "{id:width$}  {:8}  {} {targets}", rule.group().name(), rule.summary())?;
    }
    Ok(())
}

fn page(out: &mut Terminal, rule: &Rule) -> io::Result<()> {
    let palette = out.palette;
    writeln!(out, "{}: {}", palette.strong(rule.id()), rule.summary())?;
    writeln!(out, "{} {}", palette.strong("Group:"), rule.group().name())?;
    writeln!(out, "{} {}", palette.strong("Targets:"), rule.targets())?;
    let Some(manual) = rule.manual() else { return Ok(()) };
    writeln!(out, "\n{}", manual.explanation.trim())?;

    let wave64 = if manual.example_is_wave64 { ", wave64" } else { "" };
    let callee = if manual.example_is_callee { ", in a function that is no kernel" } else { "" };
    let bad = format!("Bad ({}{wave64}{callee}):", manual.example_target);
    let titles =
        [palette.severity(Severity::Error, bad).to_string(), palette.good("Good:").to_string()];
    for (title, code) in titles.iter().zip([&manual.bad, &manual.good]) {
        writeln!(out, "\n{title}")?;
        code.trim_matches('\n').lines().try_for_each(|line| writeln!(out, "    {line}"))?;
    }
    writeln!(out, "\n{} {}", palette.strong("Source:"), manual.source.trim())
}

fn as_json(rule: &Rule) -> Value {
    let manual = rule.manual();
    json!({
        "id": rule.id(),
        "group": rule.group().name(),
        "summary": rule.summary(),
        "targets": rule.targets(),
        "explanation": manual.map(|it| it.explanation.trim()),
        "source": manual.map(|it| it.source.trim()),
        "example": manual.map(|it| json!({"target": it.example_target, "bad": it.bad, "good": it.good})),
    })
}
