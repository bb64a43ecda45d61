//! Runs one wave after the other: its control flow, its barriers and its operations in flight.

use std::collections::VecDeque;

use wavemend_decoder::Class;

use super::branches::{History, Path};
use super::lds::{LdsOperation, Strided};
use super::registers::RegisterFile;
use super::routine::Routine;
use super::samples::{Edge, Fork};
use super::slice::Step;
use super::trace::{Moment, QUEUES};
use super::{Launch, LdsAccess, Outcome, Outcomes, Trace, Workgroup};
use crate::analysis::convention::preserved;
use crate::analysis::in_flight::{WaitEvent, WaitEvents};
use crate::ir::{BlockId, Exit, InstId};

/// One wave takes at most so many steps, and so many more for each instruction.
const MAX_STEPS: (usize, usize) = (10_000, 32);
/// A run stops once it has made this many addresses.
const MAX_ADDRESSES: usize = 1 << 22;
const MAX_CALL_DEPTH: usize = 16;

/// The wave has ended, or cannot be followed further.
struct Stopped;

pub(super) struct Wave<'r, 'a> {
    workgroup: &'r Workgroup<'a>,
    launch: &'r Launch,
    trace: Trace,
    lists_accesses: bool,
    address_count: usize,
    strided: Strided,
    events: WaitEvents,
    /// How many operations each queue's counter holds.
    capacities: [u8; QUEUES.len()],
    registers: RegisterFile<'r>,
    state: State,
}

/// What starts afresh with each wave.
#[derive(Default)]
struct State {
    number: u32,
    history: History,
    steps_left: usize,
    passed_barriers: u32,
    barriers: Vec<Moment>,
    issued: [u32; QUEUES.len()],
    /// For each queue, its accesses in flight: their positions in the trace, and in the queue.
    in_flight: [VecDeque<(usize, u32)>; QUEUES.len()],
    /// The calls that are under way, from the kernel's on.
    calls: Vec<InstId>,
    /// Whether a branch on data, in this function or a caller, decides if the wave is here.
    has_diverged: bool,
}

impl<'r, 'a> Wave<'r, 'a> {
    pub(super) fn new(
        workgroup: &'r Workgroup<'a>,
        launch: &'r Launch,
        lists_accesses: bool,
    ) -> Self {
        let events = WaitEvents::of(workgroup.kernel.function);
        Self {
            workgroup,
            launch,
            trace: Trace::new(launch.clone(), Outcomes::with_capacity(workgroup.size)),
            lists_accesses,
            address_count: 0,
            strided: None,
            events,
            capacities: QUEUES.map(|queue| events.capacity(events.counter(queue))),
            registers: RegisterFile::new(launch),
            state: State::default(),
        }
    }

    pub(super) fn finish(mut self) -> Trace {
        self.trace.drop_unsound_accesses();
        self.trace
    }

    pub(super) fn run(&mut self, number: u32) {
        let allowed =
            self.workgroup.steps_left.get().min(MAX_STEPS.0 + MAX_STEPS.1 * self.workgroup.size);
        if number == 1 {
            // The other waves mostly do as the first did.
            let accesses = &mut self.trace.accesses;
            accesses.reserve(accesses.len() * (self.launch.waves() as usize - 1));
        }
        self.state = State { number, steps_left: allowed, ..State::default() };
        self.registers.start(self.workgroup.descriptor, number);
        _ = self.run_routine(self.workgroup.routine(None));
        // A wave ends only once its operations have. If it was cut short, that errs towards order.
        self.drain(|_| true);
        self.trace.is_cut_short |= self.state.steps_left == 0;
        self.trace.barriers.push(std::mem::take(&mut self.state.barriers));
        self.workgroup.steps_left.update(|left| left - (allowed - self.state.steps_left));
    }

    fn run_routine(&mut self, routine: &'r Routine<'a>) -> Result<(), Stopped> {
        let (cfg, mut path) = (&routine.function.cfg, Path::new(routine));
        let had_diverged = self.state.has_diverged;
        // With preloaded arguments, a kernel starts at its second entry.
        let mut block = cfg.entries.iter().copied().max().ok_or(Stopped)?;
        while routine.runs[block] {
            if let Some(region) = path.divergence.take_if(|it| it.join == Some(block)) {
                self.registers.forget_all(&region.written);
            }
            self.state.has_diverged = had_diverged || path.divergence.is_some();
            routine.visited.borrow_mut().insert(block.index());
            let steps = routine.steps(block);
            let work = 1 + steps.cost + std::mem::take(&mut self.state.history.work);
            let is_exhausted = self.state.steps_left < work;
            self.state.steps_left = self.state.steps_left.saturating_sub(work);
            if is_exhausted || self.address_count > MAX_ADDRESSES {
                return Err(Stopped);
            }
            steps.all.iter().for_each(|step| self.step(routine, step));

            match cfg[block].exit {
                Exit::Local => {}
                Exit::Call(callee) => self.call(routine, cfg[block].insts.last(), callee)?,
                Exit::TailCall(callee) => {
                    return self.call(routine, cfg[block].insts.last(), callee);
                }
                Exit::Return | Exit::ReturnOrTailCall => return Ok(()),
                Exit::Unknown => break,
            }
            let (scalars, history) = (&mut self.registers.scalars, &mut self.state.history);
            block = path.next(block, scalars, history, self.launch.sample.goal).ok_or(Stopped)?;
            if let Some((edge, taint)) = path.fork.take()
                && !self.trace.forks.contains_key(&edge)
            {
                let (wave, compared) = (self.state.number, scalars.compared);
                let ordering_edge =
                    self.only_orders(routine, block, edge.to).then_some(Edge { to: block, ..edge });
                let fork = Fork { wave, taint, compared, ordering_edge };
                self.trace.forks.insert(edge, fork);
            }
        }
        Err(Stopped)
    }

    /// Whether `block`, which a branch to `other` would go around, has no access of its own but
    /// orders those before it.
    fn only_orders(&self, routine: &Routine<'a>, block: BlockId, other: BlockId) -> bool {
        let cfg = &routine.function.cfg;
        let next = cfg.successors(block);
        let is_in_flight = |queue: usize| !self.state.in_flight[queue].is_empty();
        let orders = |step: &Step| match step {
            Step::Signal(_) | Step::PassBarrier => true,
            Step::Wait(limits) => {
                (0..QUEUES.len()).any(|it| is_in_flight(it) && limits[it].is_some())
            }
            _ => false,
        };
        next.len() == 1
            && (next == [other] || next == cfg.successors(other))
            && routine.runs[block]
            && routine.steps(block).all.iter().any(orders)
            && !routine.steps(block).all.iter().any(|step| matches!(step, Step::Lds(..)))
    }

    fn call(
        &mut self,
        caller: &Routine<'a>,
        call: InstId,
        callee: Option<u64>,
    ) -> Result<(), Stopped> {
        let address = callee.filter(|&it| self.workgroup.program.callee(it).is_some());
        let address = address.filter(|_| self.state.calls.len() < MAX_CALL_DEPTH).ok_or(Stopped)?;
        if !self.workgroup.callees.contains_key(&address) {
            let events = self.events;
            self.drain(|queue| !events.outlasts_call(queue));
            self.registers.forget_all(&caller.clobbered_by(address));
            return Ok(());
        }
        let preserved = preserved(caller.function.isa.processor());
        let saved = self.registers.save(preserved);
        self.state.calls.push(call);
        self.run_routine(self.workgroup.routine(Some(address)))?;
        self.state.calls.pop();
        self.registers.restore(preserved, &saved);
        Ok(())
    }

    #[inline]
    fn step(&mut self, routine: &Routine<'a>, step: &Step) {
        match *step {
            Step::Issue(queue) => self.issue(queue),
            Step::Wait(limits) => {
                for (queue, limit) in limits.into_iter().enumerate() {
                    limit.into_iter().for_each(|limit| self.retire(queue, limit));
                }
            }
            Step::Lds(inst, ref operation, queue) => {
                self.access(routine, inst, operation);
                queue.into_iter().for_each(|queue| self.issue(queue.into()));
            }
            Step::Signal(inst) => {
                let moment = self.moment(routine, inst);
                self.state.barriers.push(moment);
                let active = self.registers.scalars.active();
                self.state.history.is_forced |= active.surely == 0 && active.perhaps != 0;
            }
            Step::PassBarrier => {
                self.state.passed_barriers = self.state.barriers.len() as u32;
                (self.state.history.may_have_waited, self.state.history.laps) = (false, 0);
            }
            Step::OtherBarrier => {
                self.drain(|_| true);
                self.state.history.may_have_waited = true;
            }
            _ => self.registers.execute(routine.function, step),
        }
    }

    fn moment(&self, routine: &Routine<'a>, inst: InstId) -> Moment {
        let in_kernel = self.state.calls.first().copied().unwrap_or(inst);
        Moment { place: routine.place(inst), in_kernel, issued: self.state.issued }
    }

    fn issue(&mut self, queue: usize) {
        if self.registers.skips_vector_insts == Some(true) {
            return;
        }
        self.state.issued[queue] += 1;
        // A full counter stalls the wave until the oldest operation is done.
        self.retire(queue, self.capacities[queue]);
    }

    fn drain(&mut self, is_drained: impl Fn(WaitEvent) -> bool) {
        (0..QUEUES.len()).filter(|&it| is_drained(QUEUES[it])).for_each(|it| self.retire(it, 0));
    }

    /// Retires the accesses of a queue that at least `limit` operations follow.
    #[inline]
    fn retire(&mut self, queue: usize, limit: u8) {
        let (state, next) = (&mut self.state, self.trace.accesses.len());
        while let Some(&(position, ordinal)) = state.in_flight[queue].front()
            && state.issued[queue].saturating_sub(ordinal + 1) >= limit.into()
        {
            if let Some(access) = self.trace.accesses.get_mut(position) {
                (access.last_phase, access.retired_before) = (state.barriers.len() as u32, next);
            }
            state.in_flight[queue].pop_front();
        }
    }

    fn access(&mut self, routine: &Routine<'a>, id: InstId, operation: &LdsOperation) {
        let mut active = self.registers.active();
        if operation.ignores_exec() {
            (active.surely, active.perhaps) = (1, 1);
        }
        if active.perhaps == 0 {
            return;
        }
        let (inst, history) = (&routine.function[id], self.state.history);
        let mut note = |outcome| {
            // Few flat accesses are to LDS, so they are not counted.
            if !inst.is(Class::FLAT) {
                self.trace.outcomes.add(routine.first_number + id.index(), outcome);
            }
        };
        if active.surely == 0 || self.state.has_diverged || history.may_have_waited {
            return note(Outcome::Unchecked);
        }
        let footprint = operation.footprint(
            active.surely,
            &self.registers.scalars,
            &mut self.registers.vectors,
            &mut self.trace.bases,
            &mut self.strided,
        );
        let is_unknown = footprint.is_partial && footprint.addresses.is_none();
        note(if is_unknown { Outcome::Unchecked } else { Outcome::Checked });
        let Some((addresses, summary)) = footprint.addresses else { return };
        self.address_count += summary.count;
        let Some(queue) = QUEUES.iter().position(|&it| it == operation.event) else {
            return;
        };
        let ordinal = self.state.issued[queue];
        self.state.in_flight[queue].push_back((self.trace.accesses.len(), ordinal));
        if !self.lists_accesses {
            return;
        }
        let keeps_its_place =
            !inst.is(Class::FLAT) || self.events.keeps_its_place(inst, operation.event);
        let access = LdsAccess {
            address: inst.address,
            wave: self.state.number,
            width: footprint.width,
            is_write: operation.is_write,
            is_atomic: inst.is(Class::ATOMIC),
            is_copy: inst.is(Class::LDS_DMA | Class::TENSOR),
            moment: self.moment(routine, id),
            hull: summary.least..summary.most + footprint.width,
            alignment: 1 << (summary.low_bits | footprint.width).trailing_zeros(),
            first_phase: self.state.passed_barriers,
            signalled: self.state.barriers.len() as u32,
            last_phase: 0,
            retired_before: 0,
            laps: history.laps,
            is_forced: history.is_forced,
            taint: footprint.taint,
            path_taint: history.taint | active.taint.known(),
            addresses,
            queue: queue as u8,
            ordinal: keeps_its_place.then_some(ordinal),
            counter: self.events.counter(operation.event),
        };
        self.trace.accesses.push(access);
    }
}
