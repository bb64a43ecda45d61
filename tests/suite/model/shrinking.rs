//! Reports faults in random programs, and shrinks the first.
//!
//! Programs are checked in batches, so that LLVM runs once for many. Only a program that has failed
//! goes to proptest, which checks it alone with fewer and fewer of its lines.

use proptest::prelude::*;
use proptest::test_runner::{Config, TestError, TestRunner};

use super::Function;
use crate::support::snippets::{self, Snippet, assert_none};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Complaint {
    /// The function's length, so that the shortest come first.
    length: usize,
    /// Its position in its batch, if it is a snippet.
    position: Option<usize>,
    text: String,
}

/// What a test has found wrong so far.
#[derive(Default)]
pub(crate) struct Complaints {
    list: Vec<Complaint>,
    shrunk: Option<String>,
}

impl Complaints {
    pub(crate) fn add(&mut self, function: &Function, text: String) {
        let position = snippets::position(&function.name);
        self.list.push(Complaint { length: function.steps.len(), position, text });
    }

    /// Call this after each batch. If it is the first to fail, its shortest failing program is shrunk.
    pub(crate) fn shrink(&mut self, batch: &[Snippet], check: impl Fn(&[Snippet]) -> Self) {
        if self.shrunk.is_some() {
            return;
        }
        let Some(position) = self.list.iter().min().and_then(|it| it.position) else { return };
        let fault = |program: &Snippet| {
            check(std::slice::from_ref(program)).list.into_iter().min().map(|it| it.text)
        };
        self.shrunk = Some(match shrink(&batch[position], fault) {
            Some((program, fault)) => format!("shrunk to `{program}`: {fault}"),
            None => format!("passes alone, but not in its batch: `{}`", batch[position]),
        });
    }

    #[track_caller]
    pub(crate) fn assert_none(mut self) {
        self.list.sort();
        let texts = self.list.into_iter().map(|it| it.text);
        assert_none(&self.shrunk.into_iter().chain(texts).collect::<Vec<_>>());
    }
}

/// The lines that are marked, the last line, and the labels that those branch to.
fn keeping(program: &Snippet, marks: &[bool]) -> Snippet {
    let marked = || program.lines.iter().zip(marks.iter().chain([&true]));
    let is_target = |label| {
        marked().any(|(line, &is_kept)| is_kept && line.split(' ').next_back() == Some(label))
    };
    let kept =
        marked().filter(|&(line, &is_kept)| line.strip_suffix(':').map_or(is_kept, is_target));
    Snippet { lines: kept.map(|(line, _)| line.clone()).collect(), is_callee: program.is_callee }
}

/// A part of `program` that has a fault and loses it with any further line, and that fault.
fn shrink(
    program: &Snippet,
    fault: impl Fn(&Snippet) -> Option<String>,
) -> Option<(Snippet, String)> {
    // Each mark starts as true, and shrinks to false.
    let marks = vec![prop::bool::weighted(1.0); program.lines.len() - 1];
    let parts = marks.prop_map(|marks| keeping(program, &marks));
    let config =
        Config { cases: 1, max_shrink_iters: 1000, failure_persistence: None, ..Config::default() };
    let test = |part| fault(&part).map_or(Ok(()), |it| Err(TestCaseError::fail(it)));
    match TestRunner::new(config).run(&parts, test).err()? {
        TestError::Fail(reason, part) if part == *program => Some((part, reason.to_string())),
        // Losing a later line can make an earlier one needless.
        TestError::Fail(_, part) => shrink(&part, fault),
        TestError::Abort(reason) => panic!("{reason}"),
    }
}

#[test]
fn a_failing_program_shrinks_to_the_lines_that_matter() {
    let parse = |code: &str| Snippet::new(code.split("; "), false);
    let program = parse("a; .L0:; load; b; branch .L1; .L1:; c; branch .L0; use; d");
    let fault = |it: &Snippet| {
        let has = |line: &str| it.lines.iter().any(|it| it == line);
        (has("load") && has("use") && has("branch .L0") && (has("a") || !has("d")))
            .then(|| format!("{} lines", it.lines.len()))
    };
    let shrunk = parse(".L0:; load; branch .L0; use");
    assert_eq!(shrink(&program, fault), Some((shrunk, "5 lines".into())));
    assert_eq!(shrink(&parse("a; load"), fault), None);
}
