//! Builds the control-flow graph.
//!
//! Where an indirect jump leads depends on the graph, and the graph on the jump, so the two are
//! refined together until they agree. Compiled code takes one round.

use rustc_hash::FxHashSet;
use wavemend_decoder::Operation;

use crate::analysis::values::pointers::{self, Destination, Jumps};
use crate::code_object::KernelDescriptor;
use crate::ir::{
    BlockId, Cfg, Exit, Extent, Form, Function, FunctionKind, Inst, InstId, InstRange, Obstacle,
    PC_OPERATIONS, Program, Reason,
};

/// Each round follows one more level of local subroutines.
const MAX_ROUNDS: usize = 32;

pub(super) fn connect(program: &Program<'_>, extent: &Extent<'_>, function: &mut Function) {
    if function.insts.is_empty() {
        let reason = Reason::Undecodable { bytes: extent.end - extent.start };
        let has_words = !function.undecodable.is_empty();
        function.obstacles.extend(has_words.then_some(Obstacle { address: extent.start, reason }));
        return;
    }
    let has_holes =
        !function.undecodable.is_empty() || program.object().has_data_in(extent.start..extent.end);
    let mut builder = Builder {
        program,
        extent,
        plain_leaders: plain_leaders(function, has_holes),
        jumps: Jumps::new(),
        may_jump_inside: false,
    };
    let mut obstacles = builder.build(function, Stage::Resolving);
    if function.operations.has_any(&PC_OPERATIONS) {
        let mut traced = pointers::trace(program.object(), function);
        for round in 0.. {
            let before = builder.local_edges();
            builder.jumps = traced.jumps.clone();
            if builder.local_edges() == before {
                break;
            }
            if round == MAX_ROUNDS {
                builder.jumps.values_mut().for_each(|jump| *jump = Destination::Unknown);
                break;
            }
            builder.build(function, Stage::Resolving);
            traced = pointers::trace(program.object(), function);
        }
        function.references = traced.references;
        builder.may_jump_inside = !traced.escapes.is_empty() || builder.has_taken_address(function);
        obstacles = builder.build(function, Stage::Final);
        if !builder.may_jump_inside && (may_have_jump_table(function) || has_lost_return(function))
        {
            builder.may_jump_inside = true;
            obstacles = builder.build(function, Stage::Final);
        }
        let escape = |address| Obstacle { address, reason: Reason::EscapedPc };
        obstacles.extend(traced.escapes.into_iter().map(escape));
    }
    if matches!(extent.kind, FunctionKind::Orphan) {
        obstacles.push(Obstacle { address: extent.start, reason: Reason::Orphan });
    }
    function.obstacles = obstacles;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Jumps are still being resolved: an unknown one is no obstacle yet, and a local subroutine
    /// is assumed to return, so that one round finds all the calls that follow.
    Resolving,
    Final,
}

struct Builder<'a> {
    program: &'a Program<'a>,
    extent: &'a Extent<'a>,
    plain_leaders: Vec<InstId>,
    jumps: Jumps,
    /// Whether a computed address could point into this function.
    may_jump_inside: bool,
}

/// Where control goes after one instruction.
struct Flow {
    exit: Exit,
    falls_through: bool,
    problem: Option<Reason>,
}

impl Flow {
    const NEXT: Self = Self { exit: Exit::Local, falls_through: true, problem: None };

    fn leave(exit: Exit) -> Self {
        Self { exit, falls_through: matches!(exit, Exit::Call(_)), problem: None }
    }

    fn lost(reason: Reason) -> Self {
        Self { exit: Exit::Unknown, falls_through: false, problem: Some(reason) }
    }
}

impl Builder<'_> {
    fn contains(&self, address: u64) -> bool {
        (self.extent.start..self.extent.end).contains(&address)
    }

    fn local_edges(&self) -> Vec<(InstId, u64)> {
        let edges = self
            .jumps
            .iter()
            .flat_map(|(&inst, jump)| jump.addresses().iter().map(move |&address| (inst, address)));
        edges.filter(|&(_, address)| self.contains(address)).collect()
    }

    /// Whether an address inside the function is taken for more than a jump that we resolved.
    fn has_taken_address(&self, function: &Function) -> bool {
        let resolved: FxHashSet<u64> = self
            .distinct_targets()
            .into_iter()
            .flatten()
            .copied()
            .filter(|&it| self.contains(it))
            .collect();
        let pointers = self.program.object().code_pointers();
        let next = pointers.partition_point(|&pointer| pointer <= self.extent.start);
        // A reference to another object, which the linker has yet to fill in, points at its own base.
        let known = function
            .references
            .iter()
            .filter(|it| it.target != it.base || it.form != Form::Relocation);
        let targets = known.map(|reference| reference.target);
        let mut taken = targets.filter(|target| !resolved.contains(target));
        pointers.get(next).is_some_and(|&pointer| self.contains(pointer))
            || taken.any(|target| target != self.extent.start && self.contains(target))
    }

    /// Replaces the function's blocks, and returns what stood in the way.
    fn build(&self, function: &mut Function, stage: Stage) -> Vec<Obstacle> {
        let mut entries = vec![self.extent.start];
        if self.extent.has_preload_entry() {
            entries.push(self.extent.start + KernelDescriptor::PRELOAD_ENTRY);
        }
        let leaders = self.leaders(function, &entries);
        let word = |address: u64| address.wrapping_sub(self.extent.start) as usize / 4;
        // By word, one more than the number of the block that starts there.
        let mut blocks = vec![0u32; word(self.extent.end) + 1];
        (1..).zip(&leaders).for_each(|(after, &inst)| blocks[word(function[inst].address)] = after);
        let block_at = |address: u64| {
            let block = BlockId::from_raw(blocks.get(word(address))?.checked_sub(1)?);
            (function[leaders[block.index()]].address == address).then_some(block)
        };

        let mut cfg = Cfg::with_capacity(leaders.len());
        let (mut problems, mut targets, mut successors) = (Vec::new(), Vec::new(), Vec::new());
        for (position, &first) in leaders.iter().enumerate() {
            let block = BlockId::new(position);
            let end = leaders.get(position + 1).copied().unwrap_or(function.insts.next_idx());
            let last = &function[end - 1];
            targets.clear();
            successors.clear();
            let mut flow = self.flow(last, end - 1, stage, &mut targets);
            for &target in &targets {
                match block_at(target) {
                    Some(successor) => successors.push(successor),
                    // Past the last instruction the function just ends, as it does when run into.
                    None if target == self.extent.end => {}
                    None => flow.problem = Some(Reason::StrayJump { target }),
                }
            }
            if flow.falls_through {
                match function.insts.get(end).filter(|next| next.address == last.end()) {
                    Some(_) if successors.contains(&(block + 1)) => {}
                    Some(_) => successors.push(block + 1),
                    None => flow.problem = flow.problem.or(self.run_off(function, last.end())),
                }
            }
            problems.extend(flow.problem.map(|reason| (block, reason)));
            cfg.add_block(InstRange::new(first, end), flow.exit, &successors);
        }

        let mut obstacles = Vec::new();
        for address in entries {
            match block_at(address) {
                Some(block) => cfg.entries.push(block),
                None => obstacles.extend(self.bad_entry(function, address)),
            }
        }
        function.cfg = cfg;
        self.find_reachable_blocks(function, &problems, obstacles)
    }

    /// The returns of a function's subroutines mostly have the same long list.
    fn distinct_targets(&self) -> FxHashSet<&[u64]> {
        self.jumps.values().map(Destination::addresses).collect()
    }

    /// The first instruction of each block, in order.
    fn leaders(&self, function: &Function, entries: &[u64]) -> Vec<InstId> {
        let mut leaders = self.plain_leaders.clone();
        let jump_targets = self.distinct_targets().into_iter().flatten();
        leaders.extend(jump_targets.chain(entries).filter_map(|&target| function.inst_at(target)));
        // A stable sort only merges what was added.
        leaders.sort();
        leaders.dedup();
        leaders
    }

    /// Appends the addresses inside this function that `inst` may jump to.
    fn flow(&self, inst: &Inst, index: InstId, stage: Stage, targets: &mut Vec<u64>) -> Flow {
        use Operation::*;
        let direct = inst.branch_target();
        let jump = self.jumps.get(&index).unwrap_or(&Destination::Unknown);
        match inst.operation {
            End | CodeEnd | ReturnFromTrap => Flow::leave(Exit::Local),
            ForkJoin => Flow::lost(Reason::ComputedJump),
            Call => self.call(direct.as_slice(), stage, targets),
            SwapPc => match jump {
                Destination::Unknown if self.may_jump_inside => Flow::lost(Reason::ComputedJump),
                Destination::Computed if stage == Stage::Final => Flow::lost(Reason::ComputedJump),
                _ => self.call(jump.addresses(), stage, targets),
            },
            Branch => self.jump(direct.as_slice(), targets),
            SetPc | AddPc => match jump {
                Destination::Addresses(addresses) => self.jump(addresses, targets),
                Destination::Constant => Flow::leave(Exit::TailCall(None)),
                Destination::Never => Flow::leave(Exit::Local),
                _ if stage == Stage::Resolving => Flow::leave(Exit::Local),
                _ if matches!(self.extent.kind, FunctionKind::Kernel(_)) => {
                    Flow::lost(Reason::ComputedJump)
                }
                Destination::ReturnAddress => Flow::leave(Exit::Return),
                _ if self.may_jump_inside || inst.operation == AddPc => {
                    Flow::lost(Reason::ComputedJump)
                }
                Destination::Computed => Flow::lost(Reason::ComputedJump),
                Destination::ReturnRegister => Flow::leave(Exit::Return),
                Destination::Unknown => Flow::leave(Exit::ReturnOrTailCall),
            },
            _ => {
                targets.extend(direct);
                Flow::NEXT
            }
        }
    }

    fn is_callee(&self, address: u64) -> bool {
        self.program.extent_at(address).is_some_and(|extent| {
            extent.start == address && matches!(extent.kind, FunctionKind::Callee)
        })
    }

    /// A function with no instructions has a symbol but no extent. Calling it is not our problem.
    fn is_empty_function(&self, address: u64) -> bool {
        let is_another = |extent: &Extent<'_>| extent.symbol == address && extent.is_sized;
        self.program.object().function_symbols_at(address).iter().any(|it| it.size == 0)
            && self.program.extent_at(address).is_none_or(is_another)
    }

    /// Control passes to another function, at one of `addresses`.
    fn leave_for(&self, addresses: &[u64], exit: fn(Option<u64>) -> Exit) -> Flow {
        let is_stray =
            |&&address: &&u64| !self.is_callee(address) && !self.is_empty_function(address);
        let known = match *addresses {
            [only] if self.is_callee(only) => Some(only),
            _ => None,
        };
        let problem = addresses.iter().find(is_stray).map(|&target| Reason::StrayJump { target });
        Flow { problem, ..Flow::leave(exit(known)) }
    }

    fn jump(&self, addresses: &[u64], targets: &mut Vec<u64>) -> Flow {
        let is_local = |&address: &u64| {
            self.contains(address) || address == self.extent.end && !self.is_callee(address)
        };
        if !addresses.iter().any(is_local) {
            let flow = self.leave_for(addresses, Exit::TailCall);
            // With an address inside this function for a return address, it is a call after all.
            let may_return = self.may_jump_inside.then_some(Reason::ComputedJump);
            return Flow { problem: flow.problem.or(may_return), ..flow };
        }
        targets.extend(addresses);
        Flow::leave(Exit::Local)
    }

    /// A local subroutine follows no calling convention, so it is a jump there and another back.
    fn call(&self, addresses: &[u64], stage: Stage, targets: &mut Vec<u64>) -> Flow {
        if !addresses.iter().any(|&address| self.contains(address) && !self.is_callee(address)) {
            return self.leave_for(addresses, Exit::Call);
        }
        targets.extend(addresses);
        Flow { falls_through: stage == Stage::Resolving, ..Flow::NEXT }
    }

    /// Execution reaches `address`, where there is no instruction.
    fn run_off(&self, function: &Function, address: u64) -> Option<Reason> {
        if address >= self.extent.end {
            // A function may end with no terminator.
            return self.extent.is_cut_short.then_some(Reason::OverlapsNextFunction);
        }
        let run = function.undecodable.binary_search_by_key(&address, |run| run.start);
        Some(run.map_or(Reason::RunsIntoData, |run| Reason::Undecodable {
            bytes: function.undecodable[run].end - address,
        }))
    }

    fn bad_entry(&self, function: &Function, address: u64) -> Option<Obstacle> {
        Some(Obstacle { address, reason: self.run_off(function, address)? })
    }

    /// A problem in an unreachable block is no obstacle. But after any obstacle, every block must be
    /// taken to be reachable.
    fn find_reachable_blocks(
        &self,
        function: &mut Function,
        problems: &[(BlockId, Reason)],
        mut obstacles: Vec<Obstacle>,
    ) -> Vec<Obstacle> {
        let is_reachable = function.cfg.find_order();
        for &(block, reason) in problems.iter().filter(|problem| is_reachable[problem.0]) {
            let last = function.last_in(block);
            let is_after = matches!(reason, Reason::Undecodable { .. } | Reason::RunsIntoData);
            let address = if is_after { last.end() } else { last.address };
            obstacles.push(Obstacle { address, reason });
        }
        let is_lost = !obstacles.is_empty();

        // Data after a size-0 kernel is usual. Inside a symbol's size it is likelier to be code.
        for run in function.undecodable.iter().filter(|_| is_lost || self.extent.is_sized) {
            let offset = |address: u64| (address - self.extent.start) as usize;
            if self.extent.bytes[offset(run.start)..offset(run.end)].iter().any(|&byte| byte != 0) {
                let reason = Reason::Undecodable { bytes: run.end - run.start };
                obstacles.push(Obstacle { address: run.start, reason });
            }
        }

        if is_lost {
            function.cfg.strand_unreachable_blocks();
        }
        obstacles
    }
}

/// Whether the function jumps to an unknown address, and has code that nothing else leads to.
fn may_have_jump_table(function: &Function) -> bool {
    let is_work = |inst: &&Inst| !inst.is_idle() && inst.operation != Operation::CodeEnd;
    function.cfg.order.iter().any(|&block| function.cfg[block].exit == Exit::ReturnOrTailCall)
        && function.reachable_insts().map(|(_, inst)| inst).filter(is_work).count()
            < function.insts.iter().filter(is_work).count()
}

/// Whether a local subroutine is called, and nothing is seen to return from it.
fn has_lost_return(function: &Function) -> bool {
    let reachable = function.cfg.reachable_blocks();
    reachable.iter().any(|&block| {
        matches!(function.last_in(block).operation, Operation::Call | Operation::SwapPc)
            && function.cfg[block].exit == Exit::Local
            && reachable.binary_search(&(block + 1)).is_err()
    })
}

/// The instructions that start a block wherever indirect jumps may lead, in order.
fn plain_leaders(function: &Function, has_holes: bool) -> Vec<InstId> {
    let insts = &function.insts.raw;
    let start = insts[0].address;
    let word = |address: u64| address.wrapping_sub(start) as usize / 4;
    let mut is_leader = vec![false; word(insts[insts.len() - 1].address) + 1];
    let mut mark = |address| is_leader.get_mut(word(address)).into_iter().for_each(|it| *it = true);
    mark(start);
    for inst in insts.iter().filter(|inst| inst.is_terminator()) {
        mark(inst.end());
        inst.branch_target().into_iter().for_each(&mut mark);
    }
    if has_holes {
        insts
            .chunk_by(|last, next| last.end() == next.address)
            .for_each(|run| mark(run[0].address));
    }
    // Each instruction is written down, and kept only if it is a leader, which is faster than branching.
    let (mut leaders, mut count) = (vec![InstId::new(0); insts.len()], 0);
    for (index, inst) in insts.iter().enumerate() {
        leaders[count] = InstId::new(index);
        count += usize::from(is_leader[word(inst.address)]);
    }
    leaders.truncate(count);
    leaders
}
