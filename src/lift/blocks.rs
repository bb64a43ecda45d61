//! Builds the control-flow graph.
//!
//! Where an indirect jump leads depends on the graph, and the graph on the jump, so the two are
//! refined together until they agree. Compiled code takes one round.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use wavemend_decoder::{Class, Operation};

use super::pointers::{self, Destination};
use super::{Block, Exit, Extent, Function, Kind, Obstacle, Program, Reason, Step};
use crate::code_object::KernelDescriptor;

/// Each round follows one more level of local subroutines.
const MOST_ROUNDS: usize = 32;

/// What each indirect jump or call was found to do, by step.
pub(super) type Jumps = BTreeMap<usize, Destination>;

pub(super) fn connect(program: &Program<'_>, extent: &Extent<'_>, function: &mut Function) {
    if function.steps.is_empty() {
        let reason = Reason::Undecodable { bytes: extent.end - extent.start };
        let has_words = !function.undecodable.is_empty();
        function.unanalysed.extend(has_words.then_some(Obstacle { address: extent.start, reason }));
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
    if function.operations.has_any(&pointers::PC_OPERATIONS) {
        let mut traced = pointers::trace(program.object(), function);
        for round in 0.. {
            let before = builder.local_edges();
            builder.jumps = traced.jumps.clone();
            if builder.local_edges() == before {
                break;
            }
            if round == MOST_ROUNDS {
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
    if matches!(extent.kind, Kind::Orphan) {
        obstacles.push(Obstacle { address: extent.start, reason: Reason::Orphan });
    }
    function.unanalysed = obstacles;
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
    plain_leaders: Vec<usize>,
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
        Self { exit: Exit::Lost, falls_through: false, problem: Some(reason) }
    }
}

impl Builder<'_> {
    fn contains(&self, address: u64) -> bool {
        (self.extent.start..self.extent.end).contains(&address)
    }

    fn local_edges(&self) -> Vec<(usize, u64)> {
        let edges = self
            .jumps
            .iter()
            .flat_map(|(&step, jump)| jump.addresses().iter().map(move |&address| (step, address)));
        edges.filter(|&(_, address)| self.contains(address)).collect()
    }

    /// Whether an address inside the function is taken for more than a jump that we resolved.
    fn has_taken_address(&self, function: &Function) -> bool {
        let mut resolved: Vec<u64> = self.local_edges().iter().map(|edge| edge.1).collect();
        resolved.sort_unstable();
        let pointers = self.program.object().code_pointers();
        let next = pointers.partition_point(|&pointer| pointer <= self.extent.start);
        // A reference to another object, which the linker has yet to fill in, points at its own base.
        let known = function.references.iter().filter(|it| {
            it.target != it.base || !matches!(it.addend, pointers::Addend::Relocated { .. })
        });
        let targets = known.map(|reference| reference.target);
        let mut taken = targets.filter(|target| resolved.binary_search(target).is_err());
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
        let starts: Vec<u64> = leaders.iter().map(|&step| function.steps[step].address).collect();
        let block_at = |address| starts.binary_search(&address).ok();

        let (mut blocks, mut edges) =
            (Vec::with_capacity(leaders.len()), Vec::with_capacity(2 * leaders.len()));
        let mut problems = Vec::new();
        let mut targets = Vec::new();
        for (block, &first) in leaders.iter().enumerate() {
            let end = leaders.get(block + 1).copied().unwrap_or(function.steps.len());
            let last = &function.steps[end - 1];
            let first_edge = edges.len();
            targets.clear();
            let mut flow = self.flow(last, end - 1, stage, &mut targets);
            for &target in &targets {
                match block_at(target) {
                    Some(successor) => edges.push(successor),
                    // Past the last instruction the function just ends, as it does when run into.
                    None if target == self.extent.end => {}
                    None => flow.problem = Some(Reason::StrayJump { target }),
                }
            }
            if flow.falls_through {
                match function.steps.get(end).filter(|next| next.address == last.end()) {
                    Some(_) if edges[first_edge..].contains(&(block + 1)) => {}
                    Some(_) => edges.push(block + 1),
                    None => flow.problem = flow.problem.or(self.run_off(function, last.end())),
                }
            }
            problems.extend(flow.problem.map(|reason| (block, reason)));
            blocks.push(Block {
                steps: first..end,
                exit: flow.exit,
                edges: first_edge..edges.len(),
            });
        }

        let mut obstacles = Vec::new();
        function.entries.clear();
        for address in entries {
            match block_at(address) {
                Some(block) => function.entries.push(block),
                None => obstacles.extend(self.bad_entry(function, address)),
            }
        }
        (function.blocks, function.edges, function.predecessors) = (blocks, edges, OnceLock::new());
        self.find_live_blocks(function, &problems, obstacles)
    }

    /// The first step of each block, in order.
    fn leaders(&self, function: &Function, entries: &[u64]) -> Vec<usize> {
        let mut leaders = self.plain_leaders.clone();
        let jump_targets = self.jumps.values().flat_map(Destination::addresses);
        leaders.extend(jump_targets.chain(entries).filter_map(|&target| function.step_at(target)));
        // A stable sort only merges what was added.
        leaders.sort();
        leaders.dedup();
        leaders
    }

    /// Appends the addresses inside this function that `step` may jump to.
    fn flow(&self, step: &Step, index: usize, stage: Stage, targets: &mut Vec<u64>) -> Flow {
        use Operation::*;
        let direct = step.branch_target();
        let jump = self.jumps.get(&index).unwrap_or(&Destination::Unknown);
        match step.operation {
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
                _ if stage == Stage::Resolving => Flow::leave(Exit::Local),
                _ if matches!(self.extent.kind, Kind::Kernel(_)) => {
                    Flow::lost(Reason::ComputedJump)
                }
                Destination::ReturnAddress => Flow::leave(Exit::Return),
                _ if self.may_jump_inside || step.operation == AddPc => {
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
        self.program
            .extent_at(address)
            .is_some_and(|extent| extent.start == address && matches!(extent.kind, Kind::Callee))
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

    /// Orders the blocks that can run. A problem in a block that cannot is no obstacle, but once
    /// the trail is lost, any block may run.
    fn find_live_blocks(
        &self,
        function: &mut Function,
        problems: &[(usize, Reason)],
        mut obstacles: Vec<Obstacle>,
    ) -> Vec<Obstacle> {
        let mut is_live = vec![false; function.blocks.len()];
        let mut order = Vec::with_capacity(function.blocks.len());
        for &entry in &function.entries {
            append_postorder(function, entry, &mut is_live, &mut order);
        }
        for &(block, reason) in problems.iter().filter(|problem| is_live[problem.0]) {
            let last = &function.steps[function.blocks[block].steps.end - 1];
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

        function.stranded.clear();
        for block in (0..function.blocks.len()).filter(|_| is_lost) {
            if !is_live[block] {
                function.stranded.push(block);
                append_postorder(function, block, &mut is_live, &mut order);
            }
        }
        order.reverse();
        function.order = order;
        obstacles
    }
}

impl Function {
    /// A copy in which each of these blocks always takes its branch, or never does.
    pub(crate) fn with_branches_decided(
        &self,
        choices: impl Iterator<Item = (usize, bool)>,
    ) -> Self {
        let mut copy = self.clone();
        for (block, is_taken) in choices {
            // The edge to the target comes first. With one edge there is no choice.
            let edges = &mut copy.blocks[block].edges;
            if edges.len() == 2 {
                let chosen = edges.start + usize::from(!is_taken);
                *edges = chosen..chosen + 1;
            }
        }
        let (mut is_live, mut order) = (vec![false; copy.blocks.len()], Vec::new());
        for &root in copy.entries.iter().chain(&copy.stranded) {
            append_postorder(&copy, root, &mut is_live, &mut order);
        }
        order.reverse();
        (copy.order, copy.predecessors) = (order, OnceLock::new());
        copy
    }
}

/// Whether the function jumps to an unknown address, and has code that nothing else leads to.
fn may_have_jump_table(function: &Function) -> bool {
    let is_work = |step: &&Step| !step.is_idle() && step.operation != Operation::CodeEnd;
    function.order.iter().any(|&block| function.blocks[block].exit == Exit::ReturnOrTailCall)
        && function.live_steps().map(|(_, step)| step).filter(is_work).count()
            < function.steps.iter().filter(is_work).count()
}

/// Whether a local subroutine is called, and nothing is seen to return from it.
fn has_lost_return(function: &Function) -> bool {
    let live = function.live_blocks();
    live.iter().any(|&block| {
        let Block { steps, exit, .. } = &function.blocks[block];
        matches!(function.steps[steps.end - 1].operation, Operation::Call | Operation::SwapPc)
            && *exit == Exit::Local
            && live.binary_search(&(block + 1)).is_err()
    })
}

/// The steps that start a block wherever indirect jumps may lead, in order.
fn plain_leaders(function: &Function, has_holes: bool) -> Vec<usize> {
    let steps = &function.steps;
    let start = steps[0].address;
    let word = |address: u64| address.wrapping_sub(start) as usize / 4;
    let mut is_leader = vec![false; word(steps[steps.len() - 1].address) + 1];
    let mut mark = |address| is_leader.get_mut(word(address)).into_iter().for_each(|it| *it = true);
    mark(start);
    for step in steps.iter().filter(|step| ends_block(step)) {
        mark(step.end());
        step.branch_target().into_iter().for_each(&mut mark);
    }
    if has_holes {
        steps
            .chunk_by(|last, next| last.end() == next.address)
            .for_each(|run| mark(run[0].address));
    }
    // Each step is written down, and kept only if it is a leader, which is faster than branching.
    let (mut leaders, mut count) = (vec![0; steps.len()], 0);
    for (index, step) in steps.iter().enumerate() {
        leaders[count] = index;
        count += usize::from(is_leader[word(step.address)]);
    }
    leaders.truncate(count);
    leaders
}

fn ends_block(step: &Step) -> bool {
    use Operation::*;
    step.is(Class::BRANCH)
        | matches!(step.operation, End | CodeEnd | ReturnFromTrap | ForkJoin | AddPc)
}

fn append_postorder(function: &Function, root: usize, seen: &mut [bool], order: &mut Vec<usize>) {
    if std::mem::replace(&mut seen[root], true) {
        return;
    }
    let mut stack = vec![(root, function.successors(root).iter())];
    while let Some((block, successors)) = stack.last_mut() {
        match successors.find(|&&successor| !seen[successor]) {
            Some(&next) => {
                seen[next] = true;
                stack.push((next, function.successors(next).iter()));
            }
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
}
