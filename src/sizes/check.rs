//! Compares measured symbols with a manifest.

use super::manifest::{Entry, Limit, Manifest};
use super::matching::Matcher;
use super::{ObjectSizes, Problem, ProblemKind, Quantity, Symbol};
use crate::{Scope, Severity};

/// The outcome of [`Manifest::check`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Check {
    /// For each object given, where its symbols differ from the manifest.
    pub by_object: Vec<Vec<Problem>>,
    /// Entries that limit no symbol.
    pub vanished: Vec<Problem>,
    /// How many symbols some entry matches.
    pub matched: usize,
}

impl Manifest {
    /// Checks every copy of every symbol. An entry that `scope` excludes is not missed.
    pub fn check(&self, objects: &[ObjectSizes], scope: &Scope) -> Check {
        let matcher = Matcher::new(self, objects);
        let mut check = Check::default();
        let mut uses = vec![Use::None; self.entries.len()];
        for object in objects {
            let mut problems = Vec::new();
            for symbol in &object.symbols {
                let matching = matcher.entries(object, symbol);
                for &index in &matching {
                    uses[index] = uses[index].max(Use::of(&self.entries[index], symbol));
                }
                if matching.is_empty() {
                    problems.push(self.unlisted(object, symbol));
                } else {
                    check.matched += 1;
                }
                for (index, limit) in matcher.binding_limits(&matching) {
                    problems.extend(violation(&self.entries[index], limit, object, symbol));
                }
            }
            check.by_object.push(problems);
        }
        let unused = self.entries.iter().zip(uses).filter(|(entry, usage)| match usage {
            Use::None => entry.is_in(scope),
            Use::Partial => scope.functions.is_unrestricted() && entry.is_in(scope),
            Use::Full => false,
        });
        check.vanished = unused.map(|(entry, usage)| vanished(entry, usage)).collect();
        check
    }

    fn unlisted(&self, object: &ObjectSizes, symbol: &Symbol) -> Problem {
        let message = format!("new symbol of size {}, not in the manifest", symbol.size);
        let severity = if self.is_complete { Severity::Error } else { Severity::Warning };
        Problem {
            severity,
            ..Problem::about(ProblemKind::Unlisted, object.target, symbol, message)
        }
    }
}

impl Entry {
    pub(super) fn is_in(&self, scope: &Scope) -> bool {
        scope.covers(self.target, self.member.as_deref(), Some(&self.name))
    }
}

/// How much of an entry some symbol puts to the test.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    None,
    /// It limits a resource that no matching symbol records.
    Partial,
    Full,
}

impl Use {
    fn of(entry: &Entry, symbol: &Symbol) -> Self {
        let is_measured = |limit: &Limit| symbol.amount(limit.quantity()).is_some();
        if entry.limits.iter().all(is_measured) { Self::Full } else { Self::Partial }
    }
}

fn violation(
    entry: &Entry,
    limit: &Limit,
    object: &ObjectSizes,
    symbol: &Symbol,
) -> Option<Problem> {
    let quantity = limit.quantity();
    let actual = symbol.amount(quantity).filter(|&actual| !limit.allows(actual))?;
    let expected = limit.nearest(actual);
    let kind = match limit {
        Limit::Size(..) => ProblemKind::SizeMismatch,
        Limit::AtMost(..) => ProblemKind::OverBudget,
    };
    let difference = i128::from(actual) - i128::from(expected);
    let message = format!("{quantity} is {actual}, expected {limit} ({difference:+})");
    let problem = Problem::about(kind, object.target, symbol, message).comparing(expected, actual);
    Some(Problem { quantity, line: Some(entry.line), ..problem })
}

fn vanished(entry: &Entry, usage: Use) -> Problem {
    let size = entry.limits.iter().find(|limit| limit.quantity() == Quantity::Size);
    let message = match (usage, size) {
        (Use::Partial, _) => {
            "no kernel that this entry matches records the resource it limits".to_owned()
        }
        (_, Some(size)) => format!("vanished: no symbol matches this entry (size {size})"),
        (_, None) => "vanished: no symbol matches this entry".to_owned(),
    };
    Problem {
        target: entry.target,
        expected: size.map(|size| size.nearest(0)),
        line: Some(entry.line),
        ..Problem::new(ProblemKind::Vanished, &entry.name, message)
    }
}
