//! What an audit reports.

use wavemend_decoder::Registers;

use crate::code_object::Source;
use crate::rules::{Distance, Remedy, Rule, Severity};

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
    /// What `fix` would do, if it can do anything.
    pub repair: Option<String>,
    /// The same as a value.
    pub remedy: Remedy,
    /// The instruction that the remedy applies to. It is nearly always the consumer.
    pub remedy_address: u64,
    /// The instruction that the consumer depends on.
    pub producer: Option<Line>,
    /// The consumer's source line, if the object has debug data.
    pub source: Option<Source>,
    /// The registers that carry the dependency.
    pub register: Option<String>,
    /// The same as a value.
    pub registers: Option<Registers>,
    /// How far apart the two are.
    pub distance: Option<Distance>,
    /// The address of each block on a faulty path from producer to consumer.
    pub path: Vec<u64>,
    /// The code around both, by address.
    pub excerpt: Vec<Line>,
}

impl Finding {
    /// For one whose usual repair cannot be made.
    pub(crate) fn without_repair(self) -> Self {
        Self { repair: None, remedy: Remedy::Manual, ..self }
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
