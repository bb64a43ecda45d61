//! Lets an experiment ask LLVM one question at a time, while the probe gets them in batches.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::Result;

use crate::llvm::{Answer, Probe};
use crate::source::formats::Format;

/// Follows every question, so that a literal has a value to recognise.
const LITERAL: u64 = 0x1abc_def0_1234_5678;

/// The bytes of an instruction of `format`, with a literal behind them.
pub(crate) fn bytes(format: &Format, words: u128) -> Vec<u8> {
    [&words.to_le_bytes()[..format.words * 4], &LITERAL.to_le_bytes()].concat()
}

/// The answers known so far.
pub(crate) struct Lab<'a> {
    pub(crate) format: &'a Format,
    answers: HashMap<u128, Option<Answer>>,
    open_questions: RefCell<Vec<u128>>,
}

impl<'a> Lab<'a> {
    /// Repeats `experiment` until it has had an answer to every question that it asks.
    pub(crate) fn run<T>(
        probe: &mut Probe,
        format: &'a Format,
        experiment: impl Fn(&Lab) -> T,
    ) -> Result<T> {
        let mut lab = Lab { format, answers: HashMap::new(), open_questions: RefCell::default() };
        loop {
            let result = experiment(&lab);
            let questions = lab.open_questions.take();
            if questions.is_empty() {
                return Ok(result);
            }
            let batch: Vec<_> = questions.iter().map(|&words| bytes(format, words)).collect();
            lab.answers.extend(questions.into_iter().zip(probe.ask(&batch)?));
        }
    }

    /// `None` if LLVM refuses the words, or has not been asked yet.
    pub(crate) fn ask(&self, words: u128) -> Option<&Answer> {
        let known = self.answers.get(&words);
        if known.is_none() {
            self.open_questions.borrow_mut().push(words);
        }
        known?.as_ref()
    }

    /// The operands and modifiers that LLVM prints for the words.
    pub(crate) fn tokens(&self, words: u128) -> Vec<&str> {
        self.ask(words).map(|answer| split(self.format, answer).1).unwrap_or_default()
    }
}

/// The mnemonic, and the operands and modifiers without their commas.
pub(crate) fn split<'a>(format: &Format, answer: &'a Answer) -> (&'a str, Vec<&'a str>) {
    let text = answer.text.split(" :: ").nth(format.half().unwrap_or(0)).unwrap_or_default();
    let (mut depth, mut previous) = (0, ' ');
    let is_gap = |c| {
        match (std::mem::replace(&mut previous, c), c) {
            (_, '(' | '[') | ('/', '*') => depth += 1,
            (_, ')' | ']') | ('*', '/') => depth -= 1,
            _ => {}
        }
        depth == 0 && matches!(c, ' ' | ',')
    };
    let mut tokens = text.split(is_gap).filter(|token| !token.is_empty());
    (tokens.next().unwrap_or_default(), tokens.collect())
}
