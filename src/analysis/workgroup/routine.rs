//! One function, with what a run needs to know of its control flow.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};
use wavemend_decoder::{Class, Registers};

use super::Place;
use super::slice::{Sharing, Slicer, Steps};
use super::spills::Spills;
use crate::analysis::convention::preserved;
use crate::analysis::{Dominators, Loops, post_dominators};
use crate::ir::{BlockId, Exit, Function, InstId, Program, RegSet};

pub(super) struct Routine<'a> {
    pub function: &'a Function,
    /// `None` for the kernel.
    pub address: Option<u64>,
    /// The number of its first instruction among those of the workgroup.
    pub first_number: usize,
    program: &'a Program<'a>,
    slicer: Slicer<'a>,
    /// The blocks that hold an LDS access, or a call that may lead to one.
    goals: Vec<BlockId>,
    /// The blocks that some wave has run.
    pub visited: RefCell<FixedBitSet>,
    /// Whether a block leads to an LDS access or a barrier. In a callee, every block does.
    pub runs: IndexVec<BlockId, bool>,
    /// Whether it holds a barrier, or a call that may lead to one.
    may_synchronise: IndexVec<BlockId, bool>,
    relevant: FixedBitSet,
    steps: IndexVec<BlockId, OnceCell<Steps>>,
    pub loops: Loops,
    /// For each header, how many instructions its loop has.
    pub loop_sizes: IndexVec<BlockId, usize>,
    /// For each header, whether its loop holds an LDS access or a barrier.
    pub loop_uses_lds: IndexVec<BlockId, bool>,
    joins: OnceCell<IndexVec<BlockId, Option<BlockId>>>,
    regions: RefCell<FxHashMap<BlockId, Rc<Region>>>,
    clobbers: RefCell<FxHashMap<u64, RegSet>>,
}

/// The blocks whose running a branch decides.
pub(super) struct Region {
    /// Where its paths meet again, if they do.
    pub join: Option<BlockId>,
    pub has_barrier: bool,
    pub written: RegSet,
}

impl<'a> Routine<'a> {
    pub(super) fn new(
        program: &'a Program<'a>,
        function: &'a Function,
        address: Option<u64>,
        sharing: Sharing,
        is_entered: &dyn Fn(u64) -> bool,
    ) -> Self {
        let (cfg, slicer) = (
            &function.cfg,
            Slicer { object: program.object(), function, sharing, spills: Spills::of(function) },
        );
        let mut may_synchronise = cfg.table(false);
        let (mut goals, mut pending) = (Vec::new(), Vec::new());
        for &block in &cfg.order {
            let mut has_access = cfg[block].exit.callee().is_some_and(is_entered);
            may_synchronise[block] = has_access;
            for inst in &function[cfg[block].insts] {
                may_synchronise[block] |= inst.is(Class::BARRIER);
                has_access |= slicer.is_access(inst);
            }
            goals.extend(has_access.then_some(block));
            pending.extend((has_access || may_synchronise[block]).then_some(block));
        }
        let loops = Loops::new(cfg, &Dominators::new(cfg));
        let mut loop_uses_lds = cfg.table(false);
        for &block in &pending {
            // It stops at the first loop that is marked already.
            _ = loops
                .around(block)
                .any(|it| std::mem::replace(&mut loop_uses_lds[it.header], true));
        }
        let runs = if address.is_some() { cfg.table(true) } else { cfg.leading_to(pending) };

        let mut loop_sizes = cfg.table(0);
        for &block in &cfg.order {
            if let Some(innermost) = loops.around(block).next() {
                loop_sizes[innermost.header] += cfg[block].insts.indices().len();
            }
        }
        for inner in loops.iter() {
            if let Some(parent) = inner.parent {
                loop_sizes[parent] += loop_sizes[inner.header];
            }
        }
        Self {
            function,
            address,
            first_number: 0,
            program,
            slicer,
            goals,
            visited: FixedBitSet::with_capacity(cfg.blocks.len()).into(),
            relevant: slicer.relevant_insts(&runs, is_entered),
            runs,
            may_synchronise,
            steps: cfg.blocks().map(|_| OnceCell::new()).collect(),
            loops,
            loop_sizes,
            loop_uses_lds,
            joins: OnceCell::new(),
            regions: RefCell::default(),
            clobbers: RefCell::default(),
        }
    }

    pub(super) fn place(&self, inst: InstId) -> Place {
        Place { callee: self.address, inst }
    }

    pub(super) fn steps(&self, block: BlockId) -> &Steps {
        self.steps[block].get_or_init(|| self.slicer.steps(block, &self.relevant))
    }

    /// The blocks from which a path of blocks that have not run leads to an access.
    pub(super) fn leading_to_new_accesses(&self) -> IndexVec<BlockId, bool> {
        let (cfg, visited) = (&self.function.cfg, self.visited.borrow());
        let (mut leads, mut pending) = (cfg.table(false), self.goals.clone());
        while let Some(block) = pending.pop() {
            if !visited.contains(block.index()) && !std::mem::replace(&mut leads[block], true) {
                pending.extend(cfg.predecessors(block));
            }
        }
        leads
    }

    pub(super) fn is_in_loop(&self, block: BlockId, header: BlockId) -> bool {
        self.loops.around(block).any(|it| it.header == header)
    }

    /// The region of the branch that ends `branch`. Finding it adds to `work`.
    pub(super) fn region(&self, branch: BlockId, work: &mut usize) -> Rc<Region> {
        let (function, cfg) = (self.function, &self.function.cfg);
        let find = || {
            let join = self.joins.get_or_init(|| post_dominators::immediate(cfg))[branch];
            let mut region = Region { join, has_barrier: false, written: RegSet::EMPTY };
            let (mut pending, mut seen) = (cfg.successors(branch).to_vec(), FxHashSet::default());
            while let Some(block) = pending.pop() {
                if Some(block) == join || !self.runs[block] || !seen.insert(block) {
                    continue;
                }
                if self.may_synchronise[block] {
                    region.has_barrier = true;
                    break;
                }
                *work += cfg[block].insts.indices().len();
                for inst in cfg[block].insts.iter().filter(|it| self.relevant.contains(it.index()))
                {
                    function
                        .writes(&function[inst])
                        .for_each(|it| region.written.insert(it.registers));
                }
                pending.extend(cfg.successors(block));
            }
            // Each side restores EXEC, so the side that ran speaks for both.
            region.written.remove(Registers::EXEC);
            Rc::new(region)
        };
        self.regions.borrow_mut().entry(branch).or_insert_with(find).clone()
    }

    /// What a call of the function at `address` may change.
    pub(super) fn clobbered_by(&self, address: u64) -> RegSet {
        *self.clobbers.borrow_mut().entry(address).or_insert_with(|| {
            let mut written = RegSet::EMPTY;
            for (_, callee) in self.program.callees_from([address], Exit::callee) {
                for inst in &callee.insts {
                    callee.writes(inst).for_each(|it| written.insert(it.registers));
                }
            }
            written - preserved(self.function.isa.processor())
        })
    }
}
