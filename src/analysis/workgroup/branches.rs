//! Decides which way a wave goes at a branch.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use wavemend_decoder::{Operation, Registers};

use super::Taint;
use super::routine::{Region, Routine};
use super::samples::Edge;
use super::scalar::Scalars;
use crate::ir::BlockId;

/// A loop whose count is sampled or unknown is left after this many trips. On a later visit, or if
/// it has no access that could be checked, it gets fewer.
const TRIPS: u32 = 4;
const LATER_TRIPS: u32 = 2;
/// A loop with an exact count runs out, unless that takes more instructions than this.
const MAX_LOOP_INSTS: usize = 8192;

#[derive(Default)]
struct Visits {
    trips: u32,
    has_run_before: bool,
}

/// Where a wave stands in one call of a function.
pub(super) struct Path<'r, 'a> {
    pub routine: &'r Routine<'a>,
    /// By header.
    visits: FxHashMap<BlockId, Visits>,
    /// Where local subroutines return to.
    returns: Vec<BlockId>,
    /// The region of a branch on data, which each wave may have taken its own way.
    pub divergence: Option<Rc<Region>>,
    /// The edge that the last branch passed by, if that was not exact, and what it rested on.
    pub fork: Option<(Edge, Taint)>,
}

/// What the way that a wave has come rests on.
#[derive(Clone, Copy, Default)]
pub(super) struct History {
    pub taint: Taint,
    pub is_forced: bool,
    /// Since its last barrier, the wave may have waited for another in a way that is not modelled.
    pub may_have_waited: bool,
    /// How many trips of loops it has begun since then.
    pub laps: u32,
    /// Steps that were spent on finding regions.
    pub work: usize,
}

impl<'r, 'a> Path<'r, 'a> {
    pub(super) fn new(routine: &'r Routine<'a>) -> Self {
        Self {
            routine,
            visits: FxHashMap::default(),
            returns: Vec::new(),
            divergence: None,
            fork: None,
        }
    }

    /// The block that follows `block`. A choice that no value makes goes to `goal`.
    pub(super) fn next(
        &mut self,
        block: BlockId,
        scalars: &mut Scalars,
        history: &mut History,
        goal: Option<Edge>,
    ) -> Option<BlockId> {
        let cfg = &self.routine.function.cfg;
        let last = self.routine.function.last_in(block);
        let next = match (last.operation, cfg.successors(block)) {
            (_, []) => return None,
            (Operation::Call | Operation::SwapPc, all) if all != [block + 1] => {
                self.returns.push(block + 1);
                history.is_forced |= all.len() > 1;
                all[0]
            }
            (Operation::SetPc, all) if self.returns.last().is_some_and(|it| all.contains(it)) => {
                self.returns.pop()?
            }
            (_, &[only]) => only,
            (_, &[taken, other]) => {
                let taint = scalars.get(last.branch_test(scalars.exec().count())?.0).taint();
                let next = self.decide(block, [taken, other], scalars, history, goal)?;
                let to = if next == taken { other } else { taken };
                let edge = Edge { callee: self.routine.address, from: block, to };
                self.fork = (taint != Taint::EXACT).then_some((edge, taint));
                next
            }
            _ => return None,
        };
        if self.routine.loop_sizes[next] > 0 {
            let visits = self.visits.entry(next).or_default();
            if self.routine.is_in_loop(block, next) {
                visits.trips += 1;
                history.laps += 1;
            } else {
                *visits = Visits { trips: 1, has_run_before: visits.trips > 0 };
            }
        }
        Some(next)
    }

    fn decide(
        &mut self,
        block: BlockId,
        [taken, other]: [BlockId; 2],
        scalars: &mut Scalars,
        history: &mut History,
        goal: Option<Edge>,
    ) -> Option<BlockId> {
        let routine = self.routine;
        let (registers, if_nonzero) =
            routine.function.last_in(block).branch_test(scalars.exec().count())?;
        let [zero, nonzero] = if if_nonzero { [other, taken] } else { [taken, other] };
        let taint = scalars.get(registers).taint();
        let natural = scalars.is_nonzero(registers).map(|it| if it { nonzero } else { zero });
        history.taint |= taint.known();

        // Lanes that are only perhaps active do no harm, so a branch on EXEC needs no guess.
        let is_guess = natural.is_none() && !registers.overlaps(Registers::EXEC);
        let region = (is_guess && self.divergence.is_none())
            .then(|| routine.region(block, &mut history.work));
        let join = region.as_ref().and_then(|it| it.join);
        match region {
            // Every wave gets to a barrier or none does, so they all go the same way.
            Some(region) if region.has_barrier => history.is_forced = true,
            Some(region) => self.divergence = Some(region),
            None => {}
        }

        let header = routine.loops.around(block).next().map(|it| it.header);
        let stays = |next| header.is_some_and(|header| routine.is_in_loop(next, header));
        let goal = goal.filter(|it| it.callee == routine.address);
        let Some(header) = header.filter(|_| stays(zero) != stays(nonzero)) else {
            return Some(match (natural, goal) {
                (Some(next), _) => next,
                _ if !is_guess => nonzero,
                (_, Some(goal)) if goal.from == block => goal.to,
                _ if !routine.runs[other] || Some(other) == join => taken,
                _ => other,
            });
        };

        let (inside, exit) = if stays(zero) { (zero, nonzero) } else { (nonzero, zero) };
        let visits = self.visits.entry(header).or_default();
        let is_unchecked = natural.is_none() && (!is_guess || self.divergence.is_some());
        // A loop that tests its count first has made one trip less.
        let is_at_top =
            u32::from(block == header && !routine.function.cfg.successors(block).contains(&header));
        let allowed = is_at_top
            + match taint {
                Taint::EXACT => TRIPS.max((MAX_LOOP_INSTS / routine.loop_sizes[header]) as u32),
                _ if visits.has_run_before || is_unchecked || !routine.loop_uses_lds[header] => {
                    LATER_TRIPS
                }
                _ => TRIPS,
            };
        history.may_have_waited |= natural.is_none() && taint.has(Taint::FROM_LDS);
        // An unrolled loop has several exits, each with its own epilogue.
        let is_other_exit = |it: Edge| it.from != block && stays(it.from) && !stays(it.to);
        let is_overdue = visits.trips >= allowed + u32::from(goal.is_some_and(is_other_exit));
        history.is_forced |= is_overdue && natural == Some(inside);
        Some(if is_overdue { exit } else { natural.unwrap_or(inside) })
    }
}
