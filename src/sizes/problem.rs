//! What a size check reports.

use serde::{Serialize, Serializer};
use wavemend_decoder::Target;

use super::{Quantity, Symbol};
use crate::code_object::Source;
use crate::rules::Severity;

/// A disagreement between a symbol and its code, or between a symbol and a manifest.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// Which check failed.
    #[serde(rename = "rule")]
    pub kind: ProblemKind,
    /// Only an error fails the check.
    pub severity: Severity,
    /// The symbol's name, or that of an entry that matches none.
    pub name: String,
    /// The symbol's target, or the entry's.
    #[serde(serialize_with = "crate::text::target_id")]
    pub target: Option<Target>,
    /// The symbol's address.
    pub address: Option<u64>,
    /// What `expected` and `actual` count.
    pub quantity: Quantity,
    /// The nearest value that would pass.
    pub expected: Option<u64>,
    /// The value found.
    pub actual: Option<u64>,
    /// `actual` less `expected`.
    pub difference: Option<i64>,
    /// The line of the manifest's entry.
    pub line: Option<usize>,
    /// What is wrong, as a clause about the symbol.
    pub message: String,
    /// The source line of the function's first instruction.
    pub source: Option<Source>,
}

/// The checks of sizes.
#[derive(Copy, Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`summary` describes each")]
pub enum ProblemKind {
    SizeMismatch,
    OverBudget,
    Vanished,
    Unlisted,
    CutsInstruction,
    OverlapsNextFunction,
    LeavesCodeOutside,
    PastSection,
    ZeroSize,
    TablesDisagree,
    PrefetchPastCode,
    Unchecked,
}

#[rustfmt::skip]
const KINDS: [(ProblemKind, &str, &str); 12] = {
    use ProblemKind::*;
    [
        (SizeMismatch,         "size-mismatch",            "A symbol's size is not the one in the manifest"),
        (OverBudget,           "over-budget",              "A symbol exceeds a budget in the manifest"),
        (Vanished,             "symbol-vanished",          "An entry of the manifest matches no symbol"),
        (Unlisted,             "symbol-unlisted",          "The manifest has no entry for a symbol"),
        (CutsInstruction,      "size-cuts-instruction",    "A symbol ends inside an instruction"),
        (OverlapsNextFunction, "size-overlaps-next",       "A symbol covers the start of the next function"),
        (LeavesCodeOutside,    "size-leaves-code-outside", "Execution continues past the end of a symbol"),
        (PastSection,          "size-past-section",        "A symbol ends beyond its section"),
        (ZeroSize,             "size-zero",                "A function has code, but its symbol has size 0"),
        (TablesDisagree,       "size-tables-disagree",     "`.symtab` and `.dynsym` give different sizes"),
        (PrefetchPastCode,     "prefetch-past-code",       "A kernel's `inst_pref_size` reaches past its code"),
        (Unchecked,            "budget-unchecked",         "A kernel cannot be shown to keep a budget in the manifest"),
    ]
};

impl ProblemKind {
    /// Its name in reports.
    pub fn id(self) -> &'static str {
        KINDS[self as usize].1
    }

    /// One sentence, without a full stop.
    pub fn summary(self) -> &'static str {
        KINDS[self as usize].2
    }
}

const _: () = {
    let mut row = 0;
    while row < KINDS.len() {
        assert!(KINDS[row].0 as usize == row, "the rows follow the order of the variants");
        row += 1;
    }
};

impl Serialize for ProblemKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id())
    }
}

impl Problem {
    /// An error about a name alone.
    pub(super) fn new(kind: ProblemKind, name: &str, message: String) -> Self {
        Self {
            kind,
            severity: Severity::Error,
            name: name.to_owned(),
            target: None,
            address: None,
            quantity: Quantity::Size,
            expected: None,
            actual: None,
            difference: None,
            line: None,
            message,
            source: None,
        }
    }

    /// An error about a symbol that exists.
    pub(super) fn about(
        kind: ProblemKind,
        target: Target,
        symbol: &Symbol,
        message: String,
    ) -> Self {
        Self {
            target: Some(target),
            address: Some(symbol.address),
            actual: Some(symbol.size),
            source: symbol.source.as_deref().cloned(),
            ..Self::new(kind, &symbol.name, message)
        }
    }

    pub(super) fn comparing(self, expected: u64, actual: u64) -> Self {
        let difference = Some(actual.wrapping_sub(expected).cast_signed());
        Self { expected: Some(expected), actual: Some(actual), difference, ..self }
    }
}
