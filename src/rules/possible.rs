//! Tells the violations that a wave can meet from those that need an impossible path.
//!
//! The engines take every path of the graph. Only once they have found something are the paths to
//! it looked at, so clean code pays nothing. A violation is dropped only on proof.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use wavemend_decoder::Class;

use super::races::signals;
use super::violation::{InstRef, Trail, Violation};
use crate::analysis::in_flight::{self, Retirement, WaitEvents};
use crate::analysis::paths::{Clock, Paths, Reach};
use crate::ir::{Exit, Function, InstId};

pub(super) struct PossiblePaths<'a> {
    function: &'a Function,
    paths: Paths<'a>,
    /// The instructions that raise a counter, in order.
    issuers: Vec<InstId>,
    /// `None` where nothing could be proved.
    answers: RefCell<FxHashMap<Question, Option<Answer>>>,
}

struct Answer {
    /// Sorted.
    producers: Vec<InstId>,
    reach: Reach,
}

/// A dependency: where it starts, and what ends it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    /// The counter engine does not tell apart the operations of one kind on the same registers.
    Counter(Retirement),
    /// This producer, and as many wait states as are needed, if that is what ends it.
    Hazard(InstId, Option<u8>),
    /// This signal, and its barrier.
    Signal(InstId, u16),
}

impl Question {
    /// `None` if the violation takes no branch, or the engine does not name all its producers.
    fn about(function: &Function, violation: &Violation) -> Option<Self> {
        let producer = violation.producer.filter(|it| it.callee.is_none())?.inst;
        if function.earlier_in_block(violation.inst).contains(producer) {
            return None;
        }
        match violation.trail {
            Trail::Counter(retirement) => Some(Self::Counter(retirement)),
            Trail::Hazard { wait_states } => Some(Self::Hazard(producer, wait_states)),
            Trail::Signal(barrier) => Some(Self::Signal(producer, barrier)),
            Trail::Untraced => None,
        }
    }
}

/// Whether a look at the paths could rule the violation out.
pub(super) fn depends_on_path(function: &Function, violation: &Violation) -> bool {
    Question::about(function, violation).is_some()
}

impl<'a> PossiblePaths<'a> {
    pub(super) fn new(function: &'a Function, paths: Paths<'a>) -> Self {
        let issuers = function
            .inst_ids()
            .iter()
            .filter(|&it| in_flight::issues_event(&function[it]))
            .collect();
        Self { function, paths, issuers, answers: RefCell::default() }
    }

    pub(super) fn rule_out(&self, violation: &Violation) -> bool {
        self.ask(violation, |reach| Some(!reach.includes(self.function, violation.inst)))
            == Some(true)
    }

    /// Gives the violation a path that was not ruled out, and the producer of that path.
    pub(super) fn trace(&self, violation: &mut Violation) {
        // Where counts are not trusted, the search also takes paths on which the rules trust them.
        let is_exact = |it: Retirement| it.trusts_counts(WaitEvents::of(self.function));
        if violation.consumer.is_none()
            && violation.retirement().is_none_or(is_exact)
            && let Some(route) =
                self.ask(violation, |reach| reach.route_to(self.function, violation.inst))
        {
            violation.producer = Some(InstRef::here(route.producer));
            violation.route = Some(route.into());
        }
    }

    fn ask<T>(&self, violation: &Violation, read: impl FnOnce(&Reach) -> Option<T>) -> Option<T> {
        let question = Question::about(self.function, violation)?;
        let mut answers = self.answers.borrow_mut();
        let answer = answers.entry(question).or_insert_with(|| self.search(question)).as_ref()?;
        // A search that missed the engine's own producer proves nothing.
        answer.producers.binary_search(&violation.producer?.inst).ok()?;
        read(&answer.reach)
    }

    fn search(&self, question: Question) -> Option<Answer> {
        let (function, events) = (self.function, WaitEvents::of(self.function));
        let (producers, trusts_counts) = match question {
            Question::Hazard(producer, _) | Question::Signal(producer, _) => {
                (vec![producer], false)
            }
            Question::Counter(retirement) => (
                retirement.producers(function, events, &self.issuers)?,
                retirement.trusts_counts(events),
            ),
        };
        let clock = Dependency { function, events, question, producers: &producers, trusts_counts };
        let reach = self.paths.reach(&producers, &clock)?;
        Some(Answer { producers, reach })
    }
}

struct Dependency<'a> {
    function: &'a Function,
    events: WaitEvents,
    question: Question,
    /// Sorted.
    producers: &'a [InstId],
    trusts_counts: bool,
}

impl Dependency<'_> {
    fn calls(&self, id: InstId) -> bool {
        let cfg = &self.function.cfg;
        self.function[id].is(Class::BRANCH) && matches!(cfg[cfg.block_of(id)].exit, Exit::Call(_))
    }
}

impl Clock for Dependency<'_> {
    fn advance(&self, reading: u8, id: InstId) -> Option<u8> {
        // The paths from this producer are followed anyway, and reach at least as far.
        if self.producers.binary_search(&id).is_ok() {
            return None;
        }
        let inst = &self.function[id];
        match self.question {
            Question::Counter(retirement)
                if self.calls(id) && !self.events.outlasts_call(retirement.event) =>
            {
                None
            }
            Question::Counter(retirement) if self.trusts_counts => {
                retirement.advance(self.events, reading, inst)
            }
            Question::Counter(retirement) => retirement.advance(self.events, 0, inst).map(|_| 0),
            Question::Signal(_, barrier) => (!signals::waits_for(inst, barrier)).then_some(0),
            Question::Hazard(_, None) => Some(0),
            Question::Hazard(_, Some(needed)) => {
                Some(reading.saturating_add(inst.wait_states)).filter(|&elapsed| elapsed < needed)
            }
        }
    }
}
