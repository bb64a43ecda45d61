//! The report of `fix --format patch`: the diff on stdout, and all else on stderr.

use std::env;
use std::path::Path;

use anyhow::{Context, Result};

use super::Terminal;
use crate::asm::source::{MacroEdit, SourcePatch, SourceRepair};
use crate::container::Location;
use crate::report::readable;
use crate::rules::Severity;

/// The repairs of every code object, as one patch.
pub(super) struct Report {
    patch: SourcePatch,
    in_macros: Vec<MacroEdit>,
    /// What the patch leaves, each with the severity of its finding.
    left: Vec<(Severity, String)>,
}

impl Report {
    pub(super) fn new(mut repairs: Vec<(Location, SourceRepair)>) -> Result<Self> {
        repairs.sort_by(|a, b| a.0.member.cmp(&b.0.member));
        let (mut patch, mut in_macros, mut left) = (SourcePatch::default(), Vec::new(), Vec::new());
        for (location, repair) in repairs {
            patch.merge(repair.patch)?;
            in_macros.extend(repair.in_macros);
            left.extend(repair.remaining.iter().map(|finding| {
                let (function, rule) = (readable(&finding.function), finding.rule.id());
                let (instruction, message) = (&finding.instruction, &finding.message);
                let advice = finding.repair.as_ref().map(|it| format!("; by hand, {it}"));
                let text = format!(
                    "{location}: the patch leaves {rule} in {function} at `{instruction}`: {message}{}",
                    advice.unwrap_or_default()
                );
                (finding.severity, text)
            }));
        }
        in_macros.sort();
        in_macros.dedup();
        Ok(Self { patch, in_macros, left })
    }

    pub(super) fn leaves(&self, level: Severity) -> bool {
        self.left.iter().any(|(severity, _)| *severity >= level)
    }

    pub(super) fn print(&self, terminal: &mut Terminal) -> Result<()> {
        let here =
            env::current_dir().and_then(|it| it.canonicalize()).context("no current directory")?;
        // `git apply` takes no path that leads upwards.
        let holds_all = |directory: &&Path| self.patch.files().all(|it| it.starts_with(directory));
        let root = here.ancestors().find(holds_all).context("the sources are on another drive")?;
        self.patch.write_diff(terminal, root)?;
        if root != here {
            let message = format!("apply the patch in {}", root.display());
            terminal.print_message(Severity::Note, message);
        }
        for MacroEdit { file, line, name, code } in &self.in_macros {
            let file = file.strip_prefix(root).unwrap_or(file).display();
            let change = if code.is_empty() { "a deletion".into() } else { code.join("; ") };
            let message =
                format!("{file}:{line}: inside macro {name}, for every expansion: {change}");
            terminal.print_message(Severity::Note, message);
        }
        self.left.iter().for_each(|(severity, text)| terminal.print_message(*severity, text));
        Ok(())
    }
}
