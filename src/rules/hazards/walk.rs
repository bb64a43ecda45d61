//! Walks forward from a producer along every path, until its hazard has passed.

use rustc_hash::FxHashMap;
use wavemend_decoder::{Access, Class, Counters, Half, Registers, Role};

use super::index::{Ends, Index};
use super::row::{Clock, Hazard, Pair, Side, exactly};
use crate::ir::{BlockId, Exit, Function, Inst, InstId, InstRange, Program, RegFilter};
use crate::rules::targets::Targets;
use crate::rules::violation::{InstRef, Trail};
use crate::rules::{Distance, Query, Remedy, Severity, Violation};

/// A hazard that one producer has opened.
#[derive(Clone, Copy)]
pub(super) struct Open {
    /// The hazard's position in the index.
    pub row: usize,
    pub producer: InstRef,
    pub operand: Option<Access>,
}

/// How far a hazard has come along one path.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    elapsed: u8,
    is_marked: bool,
    /// Whether it has been through a callee and back.
    has_returned: bool,
    /// One bit for each of the operand's registers that no later producer has taken over.
    own: u64,
    /// One bit for each of them that an SALU has rewritten.
    rewritten: u64,
    stalls: Stalls,
}

impl Progress {
    pub(super) const START: Self = Self {
        elapsed: 0,
        is_marked: false,
        has_returned: false,
        own: u64::MAX,
        rewritten: 0,
        stalls: Stalls { total: 0, busy_until: 0 },
    };

    /// The highest severity that the instructions in between leave a finding with, and why.
    fn excuse(
        &self,
        row: &Hazard,
        open: &Open,
        pair: &Pair<'_>,
        needed: u8,
    ) -> Option<(Severity, &'static str)> {
        if self.stalls.total > 0 && self.elapsed.saturating_add(self.stalls.total) >= needed {
            return Some((Severity::Warning, "the passes of the MFMAs in between may cover it"));
        }
        let (severity, produced) = (row.after_salu_write?, open.operand?.registers);
        let consumed = pair.operands.map_or(produced, |(_, consumed)| consumed.registers);
        let from_producer = bits_of(consumed, produced) & self.own & !self.rewritten;
        (from_producer == 0).then_some((severity, "an SALU has rewritten it since"))
    }
}

/// The time that MFMAs after the producer spend waiting for the matrix unit, in wait states.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stalls {
    total: u8,
    /// When the last of them frees the unit, counted from the instruction after the producer.
    busy_until: u8,
}

impl Stalls {
    /// The pair's consumer starts once the unit is free, and holds it for its own passes.
    fn after(self, pair: &Pair<'_>) -> Self {
        let free = self.busy_until.max(pair.producer.passes.saturating_sub(1));
        let start = free.max(pair.found.saturating_add(self.total));
        Self { total: start - pair.found, busy_until: start.saturating_add(pair.consumer.passes) }
    }
}

/// A function, with the hazards that each of its instructions may produce or consume.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub function: &'a Function,
    /// Empty for a callee, of which a walk sees only a few instructions.
    pub ends: &'a [Ends],
    /// For a callee, its address and the instruction that calls it.
    pub called: Option<(u64, InstId)>,
}

/// What a walk knew at the start of a block.
#[derive(PartialEq, Eq, Hash)]
struct Visit {
    row: usize,
    called: Option<(u64, InstId)>,
    block: BlockId,
    registers: Option<Registers>,
    /// The producer's counters, since a wait on them may end the hazard.
    counters: Counters,
    is_marked: bool,
    has_returned: bool,
    own: u64,
    rewritten: u64,
    stalls: Stalls,
}

/// The least distance at which each visit was made.
type Visits = FxHashMap<Visit, u8>;

pub(super) struct Walker<'a> {
    pub program: &'a Program<'a>,
    pub index: &'a Index,
    pub query: &'a Query<'a>,
    pub violations: Vec<Violation>,
    /// Hazards still open at a return.
    pub returned: Vec<(Open, Progress)>,
    /// If only those matter, the fewest wait states from a call to a return. A hazard that is over
    /// by then need not be followed into the callee.
    pub wait_states_to_return: Option<usize>,
    /// The visits of the current walk.
    visits: Visits,
    /// Hazards that no distance ends share their visits, since a similar producer would find the
    /// same consumers.
    endless_visits: Visits,
    pending: Vec<(Frame<'a>, BlockId, Progress)>,
}

impl<'a> Walker<'a> {
    pub(super) fn new(program: &'a Program<'a>, index: &'a Index, query: &'a Query<'a>) -> Self {
        let (violations, returned, visits, endless_visits, pending) = Default::default();
        Self {
            program,
            index,
            query,
            violations,
            returned,
            wait_states_to_return: None,
            visits,
            endless_visits,
            pending,
        }
    }

    /// Opens each instance of the hazard `row` that instruction `producer` starts, and follows it.
    pub(super) fn walk_from(
        &mut self,
        code: Frame<'a>,
        block: BlockId,
        producer: InstId,
        row: usize,
    ) {
        let (side, is_linked) = (&self.index.rows[row].producer, self.index.rows[row].is_linked);
        let inst = &code.function[producer];
        if side.when.is_some_and(|when| !when(inst)) {
            return;
        }
        let mut walk = |operand| {
            let open = Open { row, producer: InstRef::here(producer), operand };
            self.walk(open, inst, code, block, producer + 1, Progress::START);
        };
        let Some(wanted) = side.operands else { return walk(None) };
        let operands = code.function.accesses(inst).iter().filter(|access| wanted.includes(access));
        operands
            .take(if is_linked { usize::MAX } else { 1 })
            .for_each(|operand| walk(Some(*operand)));
    }

    /// Follows a hazard from instruction `first`, which may be just past the end of `block`.
    pub(super) fn walk(
        &mut self,
        open: Open,
        producer: &Inst,
        root: Frame<'a>,
        block: BlockId,
        first: InstId,
        progress: Progress,
    ) {
        let (row, first_violation) = (self.index.rows[open.row], self.violations.len());
        let Some(progress) = self.scan(
            &open,
            producer,
            root,
            InstRange::new(first, root.function.cfg[block].insts.end),
            progress,
        ) else {
            return;
        };
        self.visits.clear();
        self.leave(open, root, root, block, progress);
        while let Some((code, block, progress)) = self.pending.pop() {
            let registers = open.operand.filter(|_| row.is_linked).map(|operand| operand.registers);
            let Progress { is_marked, has_returned, own, rewritten, stalls, .. } = progress;
            let (called, counters) = (code.called, producer.counters);
            let visit = Visit {
                row: open.row,
                called,
                block,
                registers,
                counters,
                is_marked,
                has_returned,
                own,
                rewritten,
                stalls,
            };
            let visits = match row.clock {
                Clock::Stopped => &mut self.endless_visits,
                _ => &mut self.visits,
            };
            let earliest = visits.entry(visit).or_insert(u8::MAX);
            if progress.elapsed >= *earliest {
                continue;
            }
            *earliest = progress.elapsed;
            if let Some(progress) =
                self.scan(&open, producer, code, code.function.cfg[block].insts, progress)
            {
                self.leave(open, root, code, block, progress);
            }
        }
        // A violation that stays unrepaired must not hide that of another producer.
        if self.violations[first_violation..].iter().any(self.query.is_unrepaired) {
            self.endless_visits = Visits::default();
        }
    }

    /// Follows the hazard out of a block of `code`, which is `root` or a function that `root`
    /// calls. Compilers pad nothing across a call, so one that we cannot resolve ends every hazard.
    fn leave(
        &mut self,
        open: Open,
        root: Frame<'a>,
        code: Frame<'a>,
        block: BlockId,
        progress: Progress,
    ) {
        let ending = &code.function.cfg[block];
        let &Hazard { outlasts_calls, clock, reach, .. } = self.index.rows[open.row];
        let is_over_by = |states: usize| {
            clock == Clock::WaitStates
                && usize::from(progress.elapsed) + states >= usize::from(reach)
        };
        if ending.exit == Exit::Local || outlasts_calls {
            self.enter(code, code.function.cfg.successors(block), progress);
        }
        match (ending.exit, code.called) {
            _ if self.query.level > Severity::Warning => {}
            (Exit::Call(_), None) if self.wait_states_to_return.is_some_and(is_over_by) => {}
            (Exit::Call(Some(address)), None) | (Exit::TailCall(Some(address)), _) => {
                let Some(function) = self.program.callee(address) else { return };
                let call = code.called.map_or(ending.insts.end - 1, |(_, call)| call);
                let callee = Frame { function, ends: &[], called: Some((address, call)) };
                self.enter(callee, &function.cfg.entries, progress);
            }
            (Exit::Return, called) => {
                let caller = called.map(|(_, call)| root.function.cfg.block_of(call));
                match caller.filter(|&it| matches!(root.function.cfg[it].exit, Exit::Call(_))) {
                    Some(_) if outlasts_calls => {}
                    Some(caller) => {
                        let progress = Progress { has_returned: true, ..progress };
                        self.enter(root, root.function.cfg.successors(caller), progress);
                    }
                    None if open.producer.callee.is_none() => self.returned.push((open, progress)),
                    None => {}
                }
            }
            _ => {}
        }
    }

    fn enter(&mut self, code: Frame<'a>, blocks: &[BlockId], progress: Progress) {
        self.pending.extend(blocks.iter().map(|&block| (code, block, progress)));
    }

    /// Returns the progress after `insts`, unless the hazard is over by then.
    fn scan(
        &mut self,
        open: &Open,
        producer: &Inst,
        code: Frame<'_>,
        insts: InstRange,
        mut progress: Progress,
    ) -> Option<Progress> {
        let row = self.index.rows[open.row];
        let all =
            open.operand.map_or(u64::MAX, |operand| bits_of(operand.registers, operand.registers));
        let linked = open.operand.filter(|_| row.is_linked);
        let filter = linked.map(|operand| RegFilter::from_iter([operand.registers]));
        for (position, inst) in code.function.enumerate(insts) {
            let ends = match code.ends.get(position.index()) {
                _ if filter.is_some_and(|filter| !inst.filter.meets(filter)) => Ends::default(),
                Some(&ends) => ends,
                None => self.index.ends(inst),
            };
            let pair = pair(producer, inst, progress, self.query.targets);
            if ends.consumes >> open.row & 1 != 0
                && self.consume(open, code, position, &pair, progress)
            {
                return None;
            }
            if row.ended_by.is_some_and(|ended_by| ended_by(&pair)) {
                return None;
            }
            if ends.produces >> open.row & 1 != 0 {
                progress.own &= !taken_over(row, open, code.function, &pair);
            }
            if row.after_salu_write.is_some() {
                progress.rewritten |= rewritten_by_salu(open, code.function, inst);
            }
            if row.stalls.is_some_and(|stalls| stalls(&pair)) {
                progress.stalls = progress.stalls.after(&pair);
            }
            progress.is_marked |= row.is_marked_by(inst);
            progress.elapsed = progress.elapsed.saturating_add(row.clock.ticks(inst));
            if progress.elapsed >= row.reach || progress.own & all == 0 {
                return None;
            }
        }
        Some(progress)
    }

    /// Reports the instruction if it comes too early. Returns whether its repair will end the
    /// hazard.
    fn consume(
        &mut self,
        open: &Open,
        code: Frame<'_>,
        position: InstId,
        pair: &Pair<'_>,
        progress: Progress,
    ) -> bool {
        let row = self.index.rows[open.row];
        if !(row.between.is_empty() || pair.is_marked)
            || row.consumer.when.is_some_and(|when| !when(pair.consumer))
        {
            return false;
        }
        let Some(wanted) = row.consumer.operands else {
            return self.judge(open, code, position, pair, progress);
        };
        let mut operands =
            code.function.accesses(pair.consumer).iter().filter(|access| wanted.includes(access));
        let Some(produced) = open.operand.filter(|_| row.is_linked) else {
            return operands.next().is_some() && self.judge(open, code, position, pair, progress);
        };
        let overlaps = |consumed: &&Access| {
            bits_of(consumed.registers, produced.registers) & progress.own != 0
                && (produced.half == Half::Whole
                    || consumed.half == Half::Whole
                    || produced.half == consumed.half)
        };
        let judge = |consumed: &Access| {
            self.judge(
                open,
                code,
                position,
                &Pair { operands: Some((produced, *consumed)), ..*pair },
                progress,
            )
        };
        operands.filter(overlaps).map(judge).fold(false, |ended, ends| ended | ends)
    }

    fn judge(
        &mut self,
        open: &Open,
        code: Frame<'_>,
        position: InstId,
        pair: &Pair<'_>,
        progress: Progress,
    ) -> bool {
        let row = self.index.rows[open.row];
        let needed = row.needed.map_or(exactly(row.reach), |needed| needed(pair));
        let crosses_call =
            code.called.is_some() || open.producer.callee.is_some() || progress.has_returned;
        let severity = row.severity.min(if crosses_call {
            row.across_calls
        } else if pair.found < needed.least {
            Severity::Error
        } else {
            Severity::Warning
        });
        let excuse = progress.excuse(row, open, pair, needed.least).filter(|it| it.0 < severity);
        let severity = excuse.map_or(severity, |it| it.0);
        if pair.found >= needed.most || severity < self.query.level {
            return false;
        }
        let remedy = match (row.remedy, row.clock) {
            (Some(remedy), _) => remedy(pair),
            (None, Clock::Valus) => Remedy::VectorNops(needed.most - pair.found),
            (None, _) => Remedy::Nops(needed.most - pair.found),
        };
        let distance = Distance {
            needed: Some(needed.most.into()),
            found: pair.found.into(),
            unit: row.clock.unit(),
        };
        let shared = pair.operands.and_then(|(a, b)| a.registers.intersection(b.registers));
        let violation = Violation {
            consumer: code
                .called
                .map(|(address, _)| InstRef { callee: Some(address), inst: position }),
            producer: Some(open.producer),
            registers: shared.or(open.operand.map(|operand| operand.registers)),
            distance: (row.clock != Clock::Stopped).then_some(distance),
            remark: excuse.map(|it| it.1).or_else(|| row.remark?(pair)).map(Into::into),
            trail: Trail::Hazard {
                wait_states: (row.clock == Clock::WaitStates).then_some(needed.most),
            },
            ..Violation::new(
                row.rule,
                severity,
                code.called.map_or(position, |(_, call)| call),
                remedy,
            )
        };
        let will_end = severity == row.severity && !(self.query.is_unrepaired)(&violation);
        self.violations.push(violation);
        will_end
    }
}

fn pair<'a>(
    producer: &'a Inst,
    consumer: &'a Inst,
    progress: Progress,
    targets: Targets,
) -> Pair<'a> {
    Pair {
        producer,
        consumer,
        operands: None,
        is_marked: progress.is_marked,
        found: progress.elapsed,
        targets,
    }
}

/// Which of the registers of `whole` are in `part`, as bits.
fn bits_of(part: Registers, whole: Registers) -> u64 {
    part.intersection(whole).map_or(0, |shared| {
        (u64::MAX >> (64 - shared.count().min(64))) << (shared.first() - whole.first()).min(63)
    })
}

/// The registers of the hazard's operand that `inst`, if it is an SALU, is sure to write whole.
fn rewritten_by_salu(open: &Open, function: &Function, inst: &Inst) -> u64 {
    let Some(produced) = open.operand else { return 0 };
    if !inst.is(Class::SALU)
        || inst.may_be_relative()
        || function.accesses(inst).iter().any(|access| access.role == Role::Kept)
    {
        return 0;
    }
    function.writes(inst).fold(0, |bits, it| bits | bits_of(it.registers, produced.registers))
}

/// The registers whose hazard the pair's consumer, which is another producer, takes over from here
/// on. An MFMA that overwrites a result decides when that is ready, but a WMMA keeps running beside
/// the next one. For a hazard that no distance ends, one walk is enough.
fn taken_over(row: &Hazard, open: &Open, function: &Function, pair: &Pair<'_>) -> u64 {
    let inst = pair.consumer;
    let Side { when, operands, .. } = row.producer;
    let is_endless =
        row.clock == Clock::Stopped && !row.has_marker() && inst.counters == pair.producer.counters;
    let is_overwritten = row.is_linked && row.clock == Clock::WaitStates && !row.has_marker();
    if when.is_some_and(|when| !when(inst)) {
        return 0;
    }
    match (operands, open.operand) {
        (Some(wanted), Some(produced)) if is_endless || is_overwritten && wanted.are_results() => {
            let same = |access: &&Access| {
                wanted.includes(access)
                    && (access.half == Half::Whole || access.half == produced.half)
            };
            function
                .accesses(inst)
                .iter()
                .filter(same)
                .fold(0, |bits, access| bits | bits_of(access.registers, produced.registers))
        }
        (None, _) if is_endless => u64::MAX,
        _ => 0,
    }
}
