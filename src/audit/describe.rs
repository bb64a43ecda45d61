//! Turns a violation, which speaks of instructions, into a finding that a person can act on.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavemend_decoder::{Instruction, Isa, Wait};

use super::baseline::without_encoding;
use super::labels::Labels;
use super::triage::{Key, PathLength};
use super::{Finding, Line, Related, Unanalysed, path, related};
use crate::analysis::paths::Route;
use crate::ir::{BlockId, Function, Inst, Obstacle, Program, nops};
use crate::rules::counters::shared_waits::SharedWait;
use crate::rules::{Distance, InstRef, Remedy, Violation};

/// How many instructions an excerpt shows on each side of the producer and of the consumer.
const CONTEXT: usize = 2;

pub(crate) struct Describer<'a> {
    program: &'a Program<'a>,
    function: &'a Function,
    /// Many findings have the same path, and share its description.
    related: RefCell<FxHashMap<Vec<BlockId>, Arc<[Related]>>>,
}

impl<'a> Describer<'a> {
    pub(crate) fn new(program: &'a Program<'a>, function: &'a Function) -> Self {
        Self { program, function, related: RefCell::default() }
    }

    pub(crate) fn unanalysed(&self) -> Vec<Unanalysed> {
        let describe = |obstacle: &Obstacle| Unanalysed {
            function: Some(self.function.name().to_owned()),
            address: Some(obstacle.address),
            reason: obstacle.reason.to_string(),
            member: None,
        };
        self.function.obstacles.iter().map(describe).collect()
    }

    pub(crate) fn finding(&self, violation: &Violation) -> Finding {
        let place = violation.consumer();
        let holder = self.holder(place);
        let consumer = &holder[place.inst];
        let producer = violation.producer.map(|place| &self.holder(place)[place.inst]);
        let path = self.route(violation);
        let between = path.as_ref().map(|path| Distance {
            needed: None,
            found: path.instructions,
            unit: "instructions",
        });
        let register = violation
            .registers
            .map(|registers| self.function.isa.register_name(registers).to_string());
        Finding {
            rule: violation.rule,
            severity: violation.severity,
            function: holder.name().to_owned(),
            address: consumer.address,
            offset: consumer.address - holder.address(),
            instruction: consumer.text(),
            message: message(violation, register.as_deref(), producer),
            later_consumers: Vec::new(),
            repair: self.repair(violation, consumer),
            producer: producer.map(|inst| line(inst, inst.text(), None)),
            source: self.program.object().source_line(consumer.address),
            producer_source: producer.and_then(|it| self.program.object().source_line(it.address)),
            register,
            registers: violation.registers,
            remedy: violation.remedy.clone(),
            remedy_address: self.function[violation.inst].address,
            distance: violation.distance.or(between),
            related: match &violation.witness {
                Some(witness) => related::barriers_of(witness),
                None => self.related(path.as_ref().map_or(&[], |path| &path.blocks)),
            },
            witness: violation.witness.clone(),
            path: path.map_or(Vec::new(), |path| {
                path.blocks.iter().map(|&block| self.function.block_address(block)).collect()
            }),
            excerpt: self.excerpt(violation.producer.into_iter().chain([place])),
            omitted: 0,
        }
    }

    /// That of the finding, without making one.
    pub(super) fn pattern(&self, violation: &Violation) -> Key<&'static str> {
        let name = |it: InstRef| without_encoding(self.holder(it)[it.inst].instruction.mnemonic());
        let Violation { rule, severity, producer, .. } = *violation;
        (rule.id(), severity, producer.map(name), name(violation.consumer()))
    }

    /// Likewise.
    pub(super) fn path_length(&self, violation: &Violation) -> PathLength {
        let route = self.route(violation);
        let branches = match (&violation.witness, &route) {
            (Some(witness), _) => related::barriers_of(witness).len(),
            (None, Some(route)) => related::branches_along(self.function, &route.blocks),
            (None, None) => 0,
        };
        let found =
            violation.distance.map(|it| it.found).or(route.as_ref().map(|it| it.instructions));
        (violation.producer.is_some() && route.is_none(), branches, found.unwrap_or(0))
    }

    fn route<'v>(&self, violation: &'v Violation) -> Option<Cow<'v, Route>> {
        let (producer, consumer) = (violation.producer?, violation.consumer());
        if producer.callee.or(consumer.callee).is_some() || violation.witness.is_some() {
            return None;
        }
        violation.route.as_deref().map(Cow::Borrowed).or_else(|| {
            path::shortest(self.function, producer.inst, consumer.inst, violation.retirement())
                .map(Cow::Owned)
        })
    }

    /// One finding for all the consumers that lack one wait.
    pub(crate) fn shared_finding(&self, shared: &SharedWait<'_>) -> Finding {
        let mut finding = self.finding(&shared.first);
        finding.later_consumers =
            shared.later.iter().map(|it| self.function[it.inst].address).collect();
        match shared.later.len() {
            0 => {}
            1 => finding.message += "; 1 later instruction lacks the same wait",
            count => finding.message += &format!("; {count} later instructions lack the same wait"),
        }
        finding
    }

    fn holder(&self, place: InstRef) -> &'a Function {
        place.function(self.program, self.function)
    }

    fn labels(&self, function: &'a Function) -> Labels<'a> {
        Labels { object: self.program.object(), function }
    }

    fn related(&self, blocks: &[BlockId]) -> Arc<[Related]> {
        if blocks.len() < 2 {
            return Arc::default();
        }
        let describe = || related::along(self.labels(self.function), blocks);
        self.related.borrow_mut().entry(blocks.to_vec()).or_insert_with(describe).clone()
    }

    fn excerpt(&self, places: impl Iterator<Item = InstRef>) -> Vec<Line> {
        let around = |place: InstRef| {
            let (holder, at) = (self.holder(place), place.inst.index());
            let insts = holder.insts.iter().take(at + 1 + CONTEXT).skip(at.saturating_sub(CONTEXT));
            insts.map(move |inst| (inst.address, (holder, inst)))
        };
        let insts: BTreeMap<u64, (&Function, &Inst)> = places.flat_map(around).collect();
        let mut expected = None;
        let describe = |(holder, inst): (&'a Function, &Inst)| {
            let labels = self.labels(holder);
            let label = match expected.replace(inst.end()) == Some(inst.address) {
                true => labels.at(inst.address).map(str::to_owned),
                false => labels.name(inst.address),
            };
            line(inst, labels.text(inst), label)
        };
        insts.into_values().map(describe).collect()
    }

    fn repair(&self, violation: &Violation, consumer: &Inst) -> Option<String> {
        let isa = self.function.isa;
        let text = match &violation.remedy {
            Remedy::Wait(wait) => format!("insert {}", listed(isa, *wait, &[])),
            Remedy::Insert(wait, code) => format!("insert {}", listed(isa, *wait, code)),
            Remedy::Nops(states) => {
                format!("insert {}", listed(isa, Wait::NONE, &nops(isa, (*states).into())))
            }
            Remedy::VectorNops(1) => "insert v_nop".to_owned(),
            Remedy::VectorNops(count) => format!("insert v_nop {count} times"),
            Remedy::Append(code) => format!("follow it with {}", listed(isa, Wait::NONE, code)),
            Remedy::Replace(instruction) => format!("write {instruction}"),
            Remedy::Allocate(counts) => {
                let kinds =
                    [(counts.vgprs, "VGPRs"), (counts.agprs, "AGPRs"), (counts.sgprs, "SGPRs")];
                let wanted = kinds
                    .iter()
                    .filter(|it| it.0 > 0)
                    .map(|(count, kind)| format!("{count} {kind}"));
                format!("allocate {} or more", wanted.collect::<Vec<_>>().join(" and "))
            }
            Remedy::Manual => return None,
        };
        let site = self.function[violation.inst].address;
        Some(if site == consumer.address { text } else { format!("at {site:#x}, {text}") })
    }
}

fn line(inst: &Inst, instruction: String, label: Option<String>) -> Line {
    Line { address: inst.address, size: inst.end() - inst.address, instruction, label }
}

fn listed(isa: Isa, wait: Wait, code: &[Instruction]) -> String {
    let texts: Vec<String> =
        isa.waits(wait).chain(code.iter().copied()).map(|it| it.to_string()).collect();
    texts.join("; ")
}

fn message(violation: &Violation, register: Option<&str>, producer: Option<&Inst>) -> String {
    let summary = violation.rule.summary();
    let message = match (register, producer.map(|inst| inst.instruction.mnemonic())) {
        (Some(register), Some(producer)) => format!("{summary} ({register}, after {producer})"),
        (Some(register), None) => format!("{summary} ({register})"),
        (None, Some(producer)) => format!("{summary} (after {producer})"),
        (None, None) => summary.to_owned(),
    };
    let message =
        message + &violation.remark.as_ref().map_or(String::new(), |it| format!("; {it}"));
    if violation.is_wave64_only { message + ", if the function runs as wave64" } else { message }
}
