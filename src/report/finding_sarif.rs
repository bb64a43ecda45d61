//! Findings and unanalysed code as results of a SARIF log.

use super::readable;
use super::sarif::{self, Descriptor, Outcome};
use crate::audit::baseline::Kind;
use crate::audit::{Finding, Unanalysed};
use crate::container::Location;
use crate::rules::Severity;

pub(super) fn finding_outcome<'a>(location: &'a Location, finding: &Finding) -> Outcome<'a> {
    let object = location.with_target();
    let (rule, function) = (finding.rule, Some(finding.function.as_str()));
    let repair = finding.repair.as_ref().map(|repair| format!(" Repair: {repair}."));
    let related = finding.producer.as_ref().map(|producer| {
        let source = finding.producer_source.as_ref();
        let related = sarif::code_location(location, None, Some(producer.address), source);
        sarif::with_message(related, &format!("producer: {}", producer.instruction))
    });
    Outcome {
        rule: Descriptor {
            id: rule.id(),
            summary: rule.summary(),
            explanation: rule.manual().map(|manual| manual.explanation.as_str()),
        },
        severity: finding.severity,
        rank: Some(rule.rank()),
        message: format!(
            "{}: `{}` at {}+{:#x} in {object}.{}",
            finding.message,
            finding.instruction,
            readable(&finding.function),
            finding.offset,
            repair.unwrap_or_default(),
        ),
        location: sarif::code_location(
            location,
            function,
            Some(finding.address),
            finding.source.as_ref(),
        ),
        related,
        identity: sarif::identity(&Kind::of_finding(location.target, finding)),
        object: Some(location),
    }
}

pub(super) fn unanalysed_outcome<'a>(location: &'a Location, code: &Unanalysed) -> Outcome<'a> {
    let function = code.function.as_deref();
    let place = function.map(|name| format!("{} in ", readable(name))).unwrap_or_default();
    Outcome {
        rule: Descriptor::UNANALYSED,
        severity: Severity::Warning,
        rank: None,
        message: format!("{place}{}: {}.", location.with_target(), code.reason),
        location: sarif::code_location(location, function, code.address, None),
        related: None,
        identity: sarif::identity(&Kind::of_unanalysed(location.target, code)),
        object: Some(location),
    }
}
