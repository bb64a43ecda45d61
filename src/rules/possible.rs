//! Tells the violations that a wave can meet from those that need an impossible path.
//!
//! The engines take every path of the graph. Only once they have found something are the paths to
//! it looked at, so clean code pays nothing. A violation is dropped only on proof.

use std::cell::RefCell;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use wavemend_decoder::Class;

use super::races::signals;
use super::violation::{InstRef, Trail, Violation};
use crate::analysis::in_flight::{self, Retirement, WaitEvents};
use crate::analysis::paths::{Clock, Paths, Reach};
use crate::code_object::CodeObject;
use crate::ir::{BlockId, Exit, Function, InstId};

pub(super) struct PossiblePaths<'a> {
    object: &'a CodeObject<'a>,
    function: &'a Function,
    workgroup_size: &'a dyn Fn() -> Option<u32>,
    /// The first that holds a consumer answers for it, so that no answer ever changes.
    regions: RefCell<Vec<Region<'a>>>,
}

/// The blocks that lead to some consumers. Those mostly lie early in a kernel, and its long epilogue
/// is then left alone.
struct Region<'a> {
    blocks: IndexVec<BlockId, bool>,
    /// `None` if nothing can be proved there.
    paths: Option<Paths<'a>>,
    /// The instructions that raise a counter, in order.
    issuers: Vec<InstId>,
    /// `None` where nothing could be proved.
    answers: FxHashMap<Question, Option<Answer>>,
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

impl<'a> PossiblePaths<'a> {
    /// `workgroup_size` gives the largest.
    pub(super) fn new(
        object: &'a CodeObject<'a>,
        function: &'a Function,
        workgroup_size: &'a dyn Fn() -> Option<u32>,
    ) -> Self {
        Self { object, function, workgroup_size, regions: RefCell::default() }
    }

    /// Looks at as much of the function as these need. A question about any other takes all of it.
    pub(super) fn prepare_for(&self, violations: &[Violation]) {
        let (cfg, mut regions) = (&self.function.cfg, self.regions.borrow_mut());
        let on_paths = violations.iter().filter(|it| Question::about(self.function, it).is_some());
        let blocks = on_paths.map(|it| cfg.block_of(it.inst));
        let new: Vec<_> = blocks.filter(|&it| !regions.iter().any(|all| all.blocks[it])).collect();
        if !new.is_empty() {
            let blocks = cfg.leading_to(new);
            // With most of the function in it, a second region would cost more than the first saves.
            let is_most = 2 * blocks.iter().filter(|&&it| it).count() > cfg.order.len();
            regions.push(self.region(if is_most { cfg.table(true) } else { blocks }));
        }
    }

    fn region(&self, blocks: IndexVec<BlockId, bool>) -> Region<'a> {
        let (function, cfg) = (self.function, &self.function.cfg);
        let insts = cfg.blocks().filter(|&it| blocks[it]).flat_map(|it| cfg[it].insts.iter());
        Region {
            paths: Paths::new(self.object, function, &blocks, self.workgroup_size),
            issuers: insts.filter(|&it| in_flight::issues_event(&function[it])).collect(),
            answers: FxHashMap::default(),
            blocks,
        }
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
        let (cfg, mut regions) = (&self.function.cfg, self.regions.borrow_mut());
        let block = cfg.block_of(violation.inst);
        let position = regions.iter().position(|it| it.blocks[block]).unwrap_or_else(|| {
            regions.push(self.region(cfg.table(true)));
            regions.len() - 1
        });
        let Region { paths, issuers, answers, .. } = &mut regions[position];
        let search = || self.search(paths.as_ref()?, issuers, question);
        let answer = answers.entry(question).or_insert_with(search).as_ref()?;
        // A search that missed the engine's own producer proves nothing.
        answer.producers.binary_search(&violation.producer?.inst).ok()?;
        read(&answer.reach)
    }

    fn search(&self, paths: &Paths<'_>, issuers: &[InstId], question: Question) -> Option<Answer> {
        let (function, events) = (self.function, WaitEvents::of(self.function));
        let (producers, trusts_counts) = match question {
            Question::Hazard(producer, _) | Question::Signal(producer, _) => {
                (vec![producer], false)
            }
            Question::Counter(retirement) => {
                (retirement.producers(function, events, issuers)?, retirement.trusts_counts(events))
            }
        };
        let clock = Dependency { function, events, question, producers: &producers, trusts_counts };
        let reach = paths.reach(&producers, &clock)?;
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
        let inst = &self.function[id];
        let is_counter = matches!(self.question, Question::Counter(_));
        if is_counter
            && inst.wait.is_none()
            && !inst.is(Class::BRANCH)
            && !in_flight::issues_event(inst)
        {
            return Some(reading);
        }
        // The paths from this producer are followed anyway, and reach at least as far.
        if self.producers.binary_search(&id).is_ok() {
            return None;
        }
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
