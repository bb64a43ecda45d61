//! Turns a fault, which speaks of steps, into a finding that a person can act on.

use std::collections::BTreeMap;

use wavemend_decoder::{Instruction, Isa, Wait};

use super::{Finding, Line, Unanalysed, path};
use crate::lift::{Extent, Function, Program, Step};
use crate::rules::{Distance, Fault, Place, Remedy};

/// How many instructions an excerpt shows on each side of the producer and of the consumer.
const CONTEXT: usize = 2;

pub(crate) struct Describer<'a> {
    program: &'a Program<'a>,
    extent: &'a Extent<'a>,
    function: &'a Function,
}

impl<'a> Describer<'a> {
    pub(crate) fn new(
        program: &'a Program<'a>,
        extent: &'a Extent<'a>,
        function: &'a Function,
    ) -> Self {
        Self { program, extent, function }
    }

    pub(crate) fn unanalysed(&self) -> Vec<Unanalysed> {
        let describe = |obstacle: &crate::lift::Obstacle| Unanalysed {
            function: Some(self.extent.name.to_string()),
            address: Some(obstacle.address),
            reason: obstacle.reason.to_string(),
            member: None,
        };
        self.function.unanalysed.iter().map(describe).collect()
    }

    pub(crate) fn finding(&self, fault: &Fault) -> Finding {
        let place = fault.consumer();
        let consumer = &self.steps(place)[place.step];
        let extent =
            place.callee.and_then(|address| self.program.extent_at(address)).unwrap_or(self.extent);
        let producer = fault.producer.map(|place| &self.steps(place)[place.step]);
        let path = fault.producer.filter(|producer| producer.callee.or(place.callee).is_none());
        let path = path.and_then(|producer| {
            path::shortest(self.function, producer.step, place.step, fault.retirement)
        });
        let between = path.as_ref().map(|path| Distance {
            needed: None,
            found: path.instructions,
            unit: "instructions",
        });
        let register =
            fault.registers.map(|registers| self.function.isa.register_name(registers).to_string());
        Finding {
            rule: fault.rule,
            severity: fault.severity,
            function: extent.name.to_string(),
            address: consumer.address,
            offset: consumer.address - extent.symbol,
            instruction: consumer.text(),
            message: message(fault, register.as_deref(), producer),
            repair: self.repair(fault, consumer),
            producer: producer.map(line),
            source: self.program.object().source_line(consumer.address),
            register,
            distance: fault.distance.or(between),
            path: path.map_or(Vec::new(), |path| {
                path.blocks.iter().map(|&block| self.function.address_of(block)).collect()
            }),
            excerpt: self.excerpt(fault.producer.into_iter().chain([place])),
        }
    }

    fn steps(&self, place: Place) -> &'a [Step] {
        &place.function(self.program, self.function).steps
    }

    fn excerpt(&self, places: impl Iterator<Item = Place>) -> Vec<Line> {
        let around = |place: Place| {
            let first = place.step.saturating_sub(CONTEXT);
            self.steps(place)[first..].iter().take(place.step - first + 1 + CONTEXT)
        };
        let steps: BTreeMap<u64, &Step> =
            places.flat_map(around).map(|step| (step.address, step)).collect();
        steps.into_values().map(line).collect()
    }

    fn repair(&self, fault: &Fault, consumer: &Step) -> Option<String> {
        let isa = self.function.isa;
        let text = match &fault.remedy {
            Remedy::Wait(wait) => format!("insert {}", listed(isa, *wait, &[])),
            Remedy::Insert(wait, code) => format!("insert {}", listed(isa, *wait, code)),
            Remedy::Nops(states) => format!(
                "insert {}",
                listed(isa, Wait::NONE, &crate::lift::nops(isa, (*states).into()))
            ),
            Remedy::VectorNops(1) => "insert v_nop".to_owned(),
            Remedy::VectorNops(count) => format!("insert v_nop {count} times"),
            Remedy::Append(code) => format!("follow it with {}", listed(isa, Wait::NONE, code)),
            Remedy::Replace(instruction) => format!("write {instruction}"),
            Remedy::Allocate(vgprs) => format!("allocate {vgprs} VGPRs or more"),
            Remedy::None => return None,
        };
        let site = self.function.steps[fault.step].address;
        Some(if site == consumer.address { text } else { format!("at {site:#x}, {text}") })
    }
}

fn line(step: &Step) -> Line {
    Line { address: step.address, size: step.end() - step.address, instruction: step.text() }
}

fn listed(isa: Isa, wait: Wait, code: &[Instruction]) -> String {
    let texts: Vec<String> =
        isa.waits(wait).chain(code.iter().copied()).map(|it| it.to_string()).collect();
    texts.join("; ")
}

fn message(fault: &Fault, register: Option<&str>, producer: Option<&Step>) -> String {
    let summary = fault.rule.summary();
    let message = match (register, producer.map(|step| step.instruction.mnemonic())) {
        (Some(register), Some(producer)) => format!("{summary} ({register}, after {producer})"),
        (Some(register), None) => format!("{summary} ({register})"),
        (None, Some(producer)) => format!("{summary} (after {producer})"),
        (None, None) => summary.to_owned(),
    };
    if fault.is_wave64_only { message + ", if the function runs as wave64" } else { message }
}
