//! What an audit reports.

use std::sync::Arc;

use wavemend_decoder::Registers;

use crate::code_object::Source;
use crate::rules::{Distance, Remedy, Rule, Severity, Witness};

/// One place where a rule is broken.
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// The rule.
    pub rule: &'static Rule,
    /// How sure it is.
    pub severity: Severity,
    /// The symbol of the function that holds the consumer.
    pub function: String,
    /// The address of the consumer: the instruction that comes too early.
    pub address: u64,
    /// The consumer's distance from the function's symbol, in bytes.
    pub offset: u64,
    /// The consumer's text.
    pub instruction: String,
    /// What is wrong, in one line.
    pub message: String,
    /// The addresses of further consumers that lack the same wait. The repair cures them too.
    pub later_consumers: Vec<u64>,
    /// A change that cures it, if `fix` knows one. `fix` may find a cheaper place for it.
    pub repair: Option<String>,
    /// The same as a value.
    pub remedy: Remedy,
    /// The instruction that the remedy applies to. It is nearly always the consumer.
    pub remedy_address: u64,
    /// The instruction that the consumer depends on.
    pub producer: Option<Line>,
    /// The consumer's source line, if the object has debug data.
    pub source: Option<Source>,
    /// The producer's, likewise.
    pub producer_source: Option<Source>,
    /// The registers that carry the dependency.
    pub register: Option<String>,
    /// The same as a value.
    pub registers: Option<Registers>,
    /// How far apart the two are.
    pub distance: Option<Distance>,
    /// The address of each block on a faulty path from producer to consumer.
    pub path: Vec<u64>,
    /// The branches on that path and their compares, in the order in which they run. For a race, the
    /// barriers of its witness.
    pub related: Arc<[Related]>,
    /// For a race or an LDS overrun, the launch in which it occurs.
    pub witness: Option<Arc<Witness>>,
    /// The code around both, by address. A branch names its label, if the object has one.
    pub excerpt: Vec<Line>,
    /// With [`only_examples`](super::AuditOptions::only_examples), one finding of each pattern has
    /// the number of those that are not listed. Otherwise it is 0.
    pub omitted: usize,
}

impl Finding {
    /// For one whose usual repair cannot be made.
    pub(crate) fn without_repair(self) -> Self {
        Self { repair: None, remedy: Remedy::Manual, ..self }
    }

    /// For one whose repair went before the loop that starts at `header`.
    pub(crate) fn repair_before_loop(&mut self, header: u64) {
        self.remedy_address = header;
        self.repair = self.repair.take().map(|it| format!("before the loop at {header:#x}, {it}"));
    }
}

/// One instruction.
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Line {
    /// Its address.
    pub address: u64,
    /// Its length in bytes.
    pub size: u64,
    /// Its text.
    pub instruction: String,
    /// In an excerpt, the object's label for it. The first line of a stretch may have one with an
    /// offset, such as `loop+0x10`.
    pub label: Option<String>,
}

/// An instruction that helps to explain a finding.
#[derive(Clone, PartialEq, Eq, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Related {
    /// Its address.
    pub address: u64,
    /// Its text.
    pub instruction: String,
    /// What it has to do with the finding.
    pub role: Relation,
    /// Where a branch leads if it is taken.
    pub target: Option<u64>,
    /// The same by a label of the object, such as `loop` or `loop+0x10`.
    pub label: Option<String>,
}

/// What an instruction does on the path from producer to consumer.
#[derive(Clone, Copy, PartialEq, Eq, Debug, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Relation {
    /// It writes what the next branch tests.
    Compare,
    /// A conditional branch that is taken.
    Taken,
    /// A conditional branch that falls through.
    NotTaken,
    /// An unconditional branch.
    Jump,
    /// It calls a local subroutine.
    Call,
    /// It returns from one.
    Return,
    /// A barrier that fails to order a race.
    Barrier,
}

/// Code that could not be decoded or followed, and so is not known to be clean.
#[derive(Clone, PartialEq, Eq, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Unanalysed {
    /// The function, unless a whole code object is meant.
    pub function: Option<String>,
    /// Where the analysis stopped.
    pub address: Option<u64>,
    /// Why.
    pub reason: String,
    /// What could not be opened, where a whole file or code object is meant.
    #[serde(skip)]
    pub member: Option<String>,
}
