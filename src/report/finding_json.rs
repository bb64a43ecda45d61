//! Findings as JSON.

use serde::Serialize;

use crate::audit::{Finding, Line, Related};
use crate::code_object::Source;
use crate::rules::{Severity, Witness};

#[derive(Serialize)]
pub(crate) struct FindingJson<'a> {
    rule: &'static str,
    severity: Severity,
    function: &'a str,
    address: u64,
    offset: u64,
    instruction: &'a str,
    message: &'a str,
    later_consumers: &'a [u64],
    repair: Option<&'a str>,
    producer: Option<LineJson<'a>>,
    source: Option<&'a Source>,
    producer_source: Option<&'a Source>,
    register: Option<&'a str>,
    distance: Option<DistanceJson>,
    path: &'a [u64],
    related: &'a [Related],
    witness: Option<&'a Witness>,
}

#[derive(Serialize)]
struct LineJson<'a> {
    address: u64,
    instruction: &'a str,
}

#[derive(Serialize)]
struct DistanceJson {
    found: u32,
    needed: Option<u32>,
    unit: &'static str,
}

pub(crate) fn findings_json(findings: &[Finding]) -> Vec<FindingJson<'_>> {
    fn line(line: &Line) -> LineJson<'_> {
        LineJson { address: line.address, instruction: &line.instruction }
    }
    let views = findings.iter().map(|it| FindingJson {
        rule: it.rule.id(),
        severity: it.severity,
        function: &it.function,
        address: it.address,
        offset: it.offset,
        instruction: &it.instruction,
        message: &it.message,
        later_consumers: &it.later_consumers,
        repair: it.repair.as_deref(),
        producer: it.producer.as_ref().map(line),
        source: it.source.as_ref(),
        producer_source: it.producer_source.as_ref(),
        register: it.register.as_deref(),
        distance: it.distance.as_ref().map(|it| DistanceJson {
            found: it.found,
            needed: it.needed,
            unit: it.unit,
        }),
        path: &it.path,
        related: &it.related,
        witness: it.witness.as_deref(),
    });
    views.collect()
}
