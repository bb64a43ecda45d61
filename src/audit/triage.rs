//! Groups the findings of many code objects, so that a person knows where to start.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::baseline::mnemonic;
use super::{Audit, Finding, Relation, Unanalysed};
use crate::rules::{Rule, Severity};

/// Findings by [`Pattern`], and unanalysed places by reason. It counts all of them and keeps a few,
/// so each [`Audit`] can be dropped once it is added.
#[derive(Clone, Default, Debug)]
pub struct Triage {
    patterns: BTreeMap<Key<String>, Pattern>,
    unanalysed: BTreeMap<String, Occurrences<Unanalysed>>,
}

/// The rule, the severity, and the mnemonics of producer and consumer.
pub(super) type Key<Text> = (&'static str, Severity, Option<Text>, Text);

/// Whether a finding's path is unknown, how many branches it has, and the distance along it.
pub(super) type PathLength = (bool, usize, u32);

/// Findings that probably have one cause, such as one line of a kernel generator.
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Pattern {
    /// The rule.
    pub rule: &'static Rule,
    /// How sure they are.
    pub severity: Severity,
    /// The producer's mnemonic, without `_e32` or `_e64`.
    pub producer: Option<String>,
    /// The consumer's, likewise.
    pub consumer: String,
    /// The examples are those with the fewest branches on their path, and then the shortest.
    pub findings: Occurrences<Finding>,
}

/// How often something occurs, and where.
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Occurrences<T> {
    /// How many there are in all.
    pub count: usize,
    /// Each code object that has any, with its count, in the order in which they were added.
    pub objects: Vec<(Arc<str>, usize)>,
    /// From one to [`Triage::MAX_EXAMPLES`], each with its code object. The best is first.
    pub examples: Vec<(Arc<str>, T)>,
}

impl Triage {
    /// How many examples a group keeps.
    pub const MAX_EXAMPLES: usize = 8;

    /// Adds the audit of one code object, under a name of the caller's choice.
    pub fn add(&mut self, object: &str, audit: &Audit) {
        let object = Arc::from(object);
        let mut groups: FxHashMap<Key<&str>, Vec<&Finding>> = FxHashMap::default();
        for finding in &audit.findings {
            let producer = finding.producer.as_ref().map(|it| mnemonic(&it.instruction));
            let consumer = mnemonic(&finding.instruction);
            let key = (finding.rule.id(), finding.severity, producer, consumer);
            groups.entry(key).or_default().push(finding);
        }
        for ((rule, severity, producer, consumer), findings) in groups {
            let key = (rule, severity, producer.map(str::to_owned), consumer.to_owned());
            let pattern = self.patterns.entry(key).or_insert_with_key(|key| Pattern {
                rule: findings[0].rule,
                severity,
                producer: key.2.clone(),
                consumer: key.3.clone(),
                findings: Occurrences::new(),
            });
            let omitted = findings.iter().map(|it| it.omitted).sum();
            pattern.findings.add(&object, &findings, omitted, path_length);
        }

        let mut groups: FxHashMap<String, Vec<&Unanalysed>> = FxHashMap::default();
        for code in &audit.unanalysed {
            groups.entry(without_numbers(&code.reason)).or_default().push(code);
        }
        for (reason, places) in groups {
            let group = self.unanalysed.entry(reason).or_insert_with(Occurrences::new);
            group.add(&object, &places, 0, |_| ());
        }
    }

    /// Gravest first: by severity, then by [rank](Rule::rank). Within a rule, the pattern with the
    /// straightest and shortest path comes first.
    pub fn patterns(&self) -> Vec<&Pattern> {
        let mut patterns: Vec<&Pattern> = self.patterns.values().collect();
        patterns.sort_by_cached_key(|it| {
            let rule = Rule::all().iter().position(|rule| rule.id() == it.rule.id());
            let path = path_length(&it.findings.examples[0].1);
            (Reverse(it.severity), it.rule.rank(), rule, path, Reverse(it.findings.count))
        });
        patterns
    }

    /// Places whose reasons differ only in their numbers, commonest first.
    pub fn unanalysed(&self) -> Vec<&Occurrences<Unanalysed>> {
        let mut groups: Vec<_> = self.unanalysed.values().collect();
        groups.sort_by_key(|group| Reverse(group.count));
        groups
    }
}

impl<T: Clone> Occurrences<T> {
    fn new() -> Self {
        Self { count: 0, objects: Vec::new(), examples: Vec::new() }
    }

    /// Keeps the examples of least `cost`, and of equal ones the earliest.
    fn add<C: Ord>(
        &mut self,
        object: &Arc<str>,
        items: &[&T],
        omitted: usize,
        cost: impl Fn(&T) -> C,
    ) {
        self.count += items.len() + omitted;
        self.objects.push((object.clone(), items.len() + omitted));
        for &item in items {
            let own = cost(item);
            let position = self.examples.partition_point(|(_, kept)| cost(kept) <= own);
            if position < Triage::MAX_EXAMPLES {
                self.examples.truncate(Triage::MAX_EXAMPLES - 1);
                self.examples.insert(position, (object.clone(), item.clone()));
            }
        }
    }
}

fn path_length(finding: &Finding) -> PathLength {
    (
        finding.producer.is_some() && finding.path.is_empty(),
        finding.related.iter().filter(|it| it.role != Relation::Compare).count(),
        finding.distance.map_or(0, |distance| distance.found),
    )
}

fn without_numbers(reason: &str) -> String {
    let words = reason.split_inclusive(' ');
    words.filter(|word| !word.starts_with(|it: char| it.is_ascii_digit())).collect()
}
