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

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use wavemend_decoder::Class;

pub(crate) use self::adjacent::BAD_BRANCH_OFFSET;
use self::index::{Ends, HazardMask, Index};
use self::walk::{Frame, Open, Progress, Walker};
use super::violation::InstRef;
use super::{Query, Severity, Violation};
use crate::ir::{BlockId, Exit, Function, Program};

/// What the walks need to know of a function that is called.
#[derive(Clone)]
struct Callee {
    consumes: HazardMask,
    /// The hazards that have been followed to its returns.
    followed: HazardMask,
    /// Those of them that it leaves open, by row.
    left_open: Arc<[(Open, Progress)]>,
}

/// The hazard rules of one code object.
pub(super) struct Hazards {
    index: Arc<Index>,
    /// By address.
    callees: Mutex<FxHashMap<u64, Callee>>,
}

impl Hazards {
    pub(super) fn new(query: &Query<'_>) -> Self {
        Self { index: Index::shared(query), callees: Mutex::default() }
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
        let all = ends.iter().copied().fold(Ends::default(), Ends::or);
        let (mut consumed, mut classes) = (all.consumes, function.classes);
        let follows_calls = query.level <= Severity::Warning;
        let called = function.cfg.exits().filter_map(Exit::callee).filter(|_| follows_calls);
        for (address, callee) in program.callees_from(called, Exit::tail_callee) {
            consumed |= self.callee(address, callee).consumes;
            classes = Class::all();
        }
        let breakable = consumed & self.index.possible_among(classes);
        self.walk_all(&mut walker, code, all.produces & breakable);
        if follows_calls {
            self.walk_from_returns(&mut walker, code, breakable);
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

    fn walk_all<'a>(&self, walker: &mut Walker<'a>, code: Frame<'a>, wanted: HazardMask) {
        let Frame { function, ends, .. } = code;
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
                let (rest, beyond) = ((&insts[next..], &ends[next..]), beyond[block]);
                let rows = self.index.worth_walking(produced, rest.0, rest.1, beyond);
                let mut rows =
                    self.index.sharing_registers(rows, function, &insts[producer], rest, beyond);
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

    fn walk_from_returns<'a>(&self, walker: &mut Walker<'a>, code: Frame<'a>, wanted: HazardMask) {
        for &block in &code.function.cfg.order {
            let Exit::Call(Some(address)) = code.function.cfg[block].exit else { continue };
            for (address, callee) in walker.program.callees_from([address], Exit::tail_callee) {
                let left_open = self.left_open(walker, address, callee, wanted);
                for &(open, progress) in left_open.iter().filter(|it| wanted >> it.0.row & 1 != 0) {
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

    fn callees(&self) -> MutexGuard<'_, FxHashMap<u64, Callee>> {
        self.callees.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn callee(&self, address: u64, function: &Function) -> Callee {
        if let Some(known) = self.callees().get(&address) {
            return known.clone();
        }
        let ends = self.index.ends_of_all(&function.insts.raw);
        let consumes = ends.iter().fold(0, |all, it| all | it.consumes);
        let new = Callee { consumes, followed: 0, left_open: Arc::default() };
        self.callees().entry(address).or_insert(new).clone()
    }

    /// The hazards that a callee leaves open when it returns: those in `wanted`, and perhaps more.
    fn left_open(
        &self,
        caller: &Walker<'_>,
        address: u64,
        function: &Function,
        wanted: HazardMask,
    ) -> Arc<[(Open, Progress)]> {
        let mut callee = self.callee(address, function);
        if wanted & !callee.followed != 0 {
            let ends = self.index.ends_of_all(&function.insts.raw);
            let query = caller.query.leaving(&|_| false);
            let mut walker = Walker::new(caller.program, &self.index, &query);
            walker.wait_states_to_return = shortest_last_block(function);
            let code = Frame { function, ends: &ends, called: None };
            self.walk_all(&mut walker, code, wanted & !callee.followed);
            walker.returned.extend_from_slice(&callee.left_open);
            walker.returned.sort_by_key(|it| it.0.row);
            (callee.followed, callee.left_open) =
                (callee.followed | wanted, walker.returned.into());
            self.callees().insert(address, callee.clone());
        }
        callee.left_open
    }
}

/// The fewest wait states in a block that leaves for the caller.
fn shortest_last_block(function: &Function) -> Option<usize> {
    let blocks = function.cfg.blocks().map(|block| &function.cfg[block]);
    let last = blocks.filter(|block| matches!(block.exit, Exit::Return | Exit::TailCall(_)));
    last.map(|block| function[block.insts].iter().map(|it| usize::from(it.wait_states)).sum()).min()
}
