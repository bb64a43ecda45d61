//! The settings that an audit and every repair share.

use crate::audit::AuditOptions;
use crate::rewrite::FixOptions;
use crate::rules::{Group, Rule, Severity, Xnack, is_possible_workgroup, left_out};

/// Which rules apply, to which machine and launch, and what fails. By default every rule applies.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checks {
    /// The least severity that is shown, is repaired and fails. By default warnings are shown and
    /// repaired too, and errors fail.
    pub level: Option<Severity>,
    /// As in [`AuditOptions::rules`].
    pub rules: Option<Vec<&'static Rule>>,
    /// As in [`AuditOptions::allowed`].
    pub allowed: Vec<&'static Rule>,
    /// As in [`AuditOptions::xnack`].
    pub xnack: Xnack,
    /// As in [`AuditOptions::workgroup`]. It overrides Triton's metadata.
    pub workgroup: Option<[u32; 3]>,
    /// As in [`AuditOptions::dynamic_lds`]. It overrides Triton's metadata.
    pub dynamic_lds: Option<u32>,
}

/// A setting that makes no sense.
#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(String);

impl Default for Checks {
    fn default() -> Self {
        let AuditOptions { rules, allowed, xnack, workgroup, dynamic_lds, .. } = Default::default();
        Self { level: None, rules, allowed, xnack, workgroup, dynamic_lds }
    }
}

impl Checks {
    /// The least severity that fails.
    pub fn fails_at(&self) -> Severity {
        self.level.unwrap_or(Severity::Error)
    }

    /// For a rewrite that repairs what these checks find.
    pub fn fix_options(&self) -> Result<FixOptions, SettingError> {
        let Self { level, rules, allowed, xnack, workgroup, dynamic_lds } = self.with_rules()?;
        let defaults = FixOptions::default();
        let (level, edit_level) =
            (level.unwrap_or(defaults.level), level.unwrap_or(defaults.edit_level));
        Ok(FixOptions {
            level,
            edit_level,
            rules,
            allowed,
            xnack,
            workgroup,
            dynamic_lds,
            ..defaults
        })
    }

    pub(super) fn audit_options(&self) -> Result<AuditOptions, SettingError> {
        let Self { rules, allowed, xnack, workgroup, dynamic_lds, .. } = self.with_rules()?;
        // Warnings are counted even where they do not fail the audit.
        let level = self.fails_at().min(Severity::Warning);
        let defaults = AuditOptions { lists_masked: false, ..AuditOptions::default() };
        Ok(AuditOptions { level, rules, allowed, xnack, workgroup, dynamic_lds, ..defaults })
    }

    /// A choice of no rule at all must not look like a clean result.
    fn with_rules(&self) -> Result<Self, SettingError> {
        let chosen = self.rules.as_deref();
        if chosen.is_some() && left_out(chosen, &self.allowed).len() >= Rule::all().len() {
            let message = "--rule names only empty groups, or rules that --allow leaves out";
            return Err(SettingError(message.to_owned()));
        }
        Ok(self.clone())
    }
}

/// The rule of this name. The error suggests the nearest.
pub fn rule_named(name: &str) -> Result<&'static Rule, SettingError> {
    Rule::find(name).ok_or_else(|| unknown("rule", name, std::iter::empty()))
}

/// The rule of this name, or the rules of this group.
pub fn rules_named(name: &str) -> Result<Vec<&'static Rule>, SettingError> {
    if let Some(group) = Group::ALL.iter().find(|group| group.name() == name) {
        return Ok(group.rules().collect());
    }
    let groups = Group::ALL.iter().map(|group| group.name());
    Ok(vec![Rule::find(name).ok_or_else(|| unknown("rule or group", name, groups))?])
}

/// Suggests the nearest of the rules and of `others`.
fn unknown(kind: &str, name: &str, others: impl Iterator<Item = &'static str>) -> SettingError {
    let known = Rule::all().iter().map(|rule| rule.id()).chain(others);
    let known = known.map(|it| (strsim::jaro(name, it), it));
    let nearest = known.filter(|&(likeness, _)| likeness > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    SettingError(match nearest {
        Some((_, nearest)) => format!("no such {kind}; did you mean {nearest}?"),
        None => format!("no such {kind}; `wavemend explain` lists them"),
    })
}

/// The X, Y and Z of a workgroup, from one to three sizes.
pub fn workgroup_of(sizes: &[u32]) -> Result<[u32; 3], SettingError> {
    let shape = std::array::from_fn(|dimension| sizes.get(dimension).copied().unwrap_or(1));
    let mistake = match sizes.len() {
        1..=3 if is_possible_workgroup(&shape) => return Ok(shape),
        1..=3 => "a workgroup has from 1 to 1,024 work-items",
        _ => "expected one to three numbers, such as 16,16",
    };
    Err(SettingError(mistake.to_owned()))
}
