//! The hazards: pairs of instructions that need distance, or something particular, between them.
//!
//! Most are rows of `tables`, which one walk serves. The few that involve more than two
//! instructions have a file each.

mod adjacent;
mod hard_clause;
mod index;
mod mask_write;
mod overlap;
mod partial_forward;
mod row;
mod scalar_marks;
mod scalars;
mod soft_clause;
mod strict;
mod tables;
mod walk;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use index_vec::IndexVec;

pub(crate) use self::adjacent::BAD_BRANCH_OFFSET;
use self::index::{Ends, HazardMask, Index};
use self::walk::{Frame, Open, Progress, Walker};
use super::violation::InstRef;
use super::{Query, Severity, Violation};
use crate::ir::{BlockId, Exit, Function, Program};

type Returned = Arc<[(Open, Progress)]>;

/// The hazard rules of one code object.
pub(super) struct Hazards {
    index: Index,
    /// The hazards that each callee leaves open when it returns, by the callee's address.
    returned: Mutex<HashMap<u64, Returned>>,
}

impl Hazards {
    pub(super) fn new(query: &Query<'_>) -> Self {
        Self { index: Index::new(query), returned: Mutex::default() }
    }

    pub(super) fn reach(&self) -> usize {
        self.index.reach()
    }

    pub(super) fn check(
        &self,
        program: &Program<'_>,
        function: &Function,
        query: &Query<'_>,
    ) -> Vec<Violation> {
        let ends = self.index.ends_of_all(&function.insts.raw);
        let code = Frame { function, ends: &ends, called: None };
        let mut walker = Walker::new(program, &self.index, query);
        self.walk_all(&mut walker, code, false);
        if query.level <= Severity::Warning {
            self.walk_from_returns(&mut walker, code);
        }

        let mut violations = walker.violations;
        for check in [
            adjacent::check,
            hard_clause::check,
            soft_clause::check,
            mask_write::check,
            partial_forward::check,
            scalar_marks::check,
        ] {
            check(function, query, &mut violations);
        }
        let staying: Vec<Violation> =
            violations.extract_if(.., |violation| (query.is_unrepaired)(violation)).collect();
        let mut violations = overlap::remove_overlap(function, violations);
        violations.extend(staying);
        violations
    }

    /// For each block, the hazards in `produced` that may find a consumer after it.
    fn consumed_beyond(
        &self,
        code: Frame<'_>,
        produced: HazardMask,
    ) -> IndexVec<BlockId, HazardMask> {
        let Frame { function, ends, .. } = code;
        // In postorder only the target of a back edge is still unknown, and it may consume
        // anything.
        let [mut from_start, mut beyond] = [(); 2].map(|()| function.cfg.table(HazardMask::MAX));
        for &block in function.cfg.order.iter().rev() {
            if function.cfg[block].exit == Exit::Local {
                let successors = function.cfg.successors(block).iter();
                beyond[block] = successors.fold(0, |all, &next| all | from_start[next]);
            }
            let insts = function.cfg[block].insts;
            let (insts, ends) = (&function[insts], &ends[insts.indices()]);
            from_start[block] = self.index.worth_walking(produced, insts, ends, beyond[block]);
        }
        beyond
    }

    /// `is_for_callers` if what is still open at a return is wanted.
    fn walk_all<'a>(&self, walker: &mut Walker<'a>, code: Frame<'a>, is_for_callers: bool) {
        let Frame { function, ends, .. } = code;
        let all = ends.iter().copied().fold(Ends::default(), Ends::or);
        // A hazard with no consumer in this function matters only if it can reach another function.
        let is_closed = !function.cfg.exits().any(|exit| match exit {
            Exit::Call(callee) | Exit::TailCall(callee) => callee.is_some(),
            _ => exit == Exit::Return && is_for_callers,
        });
        let breakable = all.consumes & self.index.possible_among(function.classes);
        let wanted = all.produces & if is_closed { breakable } else { HazardMask::MAX };
        if wanted == 0 {
            return;
        }
        let beyond = self.consumed_beyond(code, wanted);
        for &block in &function.cfg.order {
            let range = function.cfg[block].insts;
            let (insts, ends) = (&function[range], &ends[range.indices()]);
            let mut next = 0;
            while let Some(skipped) = ends[next..].iter().position(|it| it.produces & wanted != 0) {
                let producer = next + skipped;
                next = producer + 1;
                let produced = ends[producer].produces & wanted;
                let mut rows = self.index.worth_walking(
                    produced,
                    &insts[next..],
                    &ends[next..],
                    beyond[block],
                );
                while rows != 0 {
                    walker.walk_from(
                        code,
                        block,
                        range.start + producer,
                        rows.trailing_zeros() as usize,
                    );
                    rows &= rows - 1;
                }
            }
        }
    }

    fn walk_from_returns<'a>(&self, walker: &mut Walker<'a>, code: Frame<'a>) {
        for &block in &code.function.cfg.order {
            let Exit::Call(Some(address)) = code.function.cfg[block].exit else { continue };
            for (address, callee) in walker.program.callees_from([address], Exit::tail_callee) {
                for &(open, progress) in self.left_open(walker, address, callee).iter() {
                    let producer = InstRef { callee: Some(address), ..open.producer };
                    for &next in code.function.cfg.successors(block) {
                        let first = code.function.cfg[next].insts.start;
                        walker.walk(
                            Open { producer, ..open },
                            &callee[producer.inst],
                            code,
                            next,
                            first,
                            progress,
                        );
                    }
                }
            }
        }
    }

    fn left_open(&self, caller: &Walker<'_>, address: u64, function: &Function) -> Returned {
        let known = || self.returned.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(returned) = known().get(&address) {
            return returned.clone();
        }
        let ends = self.index.ends_of_all(&function.insts.raw);
        let query = caller.query.leaving(&|_| false);
        let mut walker = Walker::new(caller.program, &self.index, &query);
        self.walk_all(&mut walker, Frame { function, ends: &ends, called: None }, true);
        known().entry(address).or_insert(walker.returned.into()).clone()
    }
}
