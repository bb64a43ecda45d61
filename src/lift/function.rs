//! A decoded function: its instructions and its control-flow graph.

use std::ops::Range;
use std::sync::OnceLock;

use wavemend_decoder::{Access, Class, Instruction, Isa, Registers, Role, WaveSize};

use super::memo::Memo;
use super::summary::Operations;
use super::{Extent, Kind, Obstacle, Reference, Step};
use crate::code_object::{CodeObject, KernelDescriptor};

#[derive(Clone)]
pub(crate) struct Function {
    pub isa: Isa,
    pub kind: Kind,
    /// It is read as wave32, but may run as wave64.
    pub may_be_wave64: bool,
    /// By address. Data and undecodable words leave holes.
    pub steps: Vec<Step>,
    /// Every flag that one of its steps has.
    pub classes: Class,
    /// Those that it had when it was decoded.
    pub operations: Operations,
    /// By address; together they hold every step.
    pub blocks: Vec<Block>,
    /// Blocks where execution can begin.
    pub entries: Vec<usize>,
    /// Blocks that only something we could not follow leads to.
    pub stranded: Vec<usize>,
    /// The blocks that can run, in reverse postorder.
    pub order: Vec<usize>,
    pub references: Vec<Reference>,
    pub unanalysed: Vec<Obstacle>,
    /// Words that are neither instructions nor declared data.
    pub(super) undecodable: Vec<Range<u64>>,
    pub(super) edges: Vec<usize>,
    pub(super) predecessors: OnceLock<Vec<Vec<usize>>>,
    accesses: Vec<Access>,
}

#[derive(Clone)]
pub(crate) struct Block {
    /// Never empty.
    pub steps: Range<usize>,
    pub exit: Exit,
    pub(super) edges: Range<usize>,
}

/// How control leaves a block. A call's address is `None` where it is not known.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Exit {
    /// To the block's successors; with none, the wave ends or the code does.
    Local,
    /// To a function, and then to the block's successor.
    Call(Option<u64>),
    TailCall(Option<u64>),
    Return,
    /// A return or a tail call, and nothing says which.
    ReturnOrTailCall,
    /// To somewhere that we could not follow.
    Lost,
}

impl Exit {
    /// The function that it calls or jumps to, if that is known.
    pub(crate) fn callee(self) -> Option<u64> {
        match self {
            Self::Call(address) | Self::TailCall(address) => address,
            _ => None,
        }
    }

    pub(crate) fn tail_callee(self) -> Option<u64> {
        self.callee().filter(|_| matches!(self, Self::TailCall(_)))
    }
}

impl Function {
    /// Decodes the extent from its first word to its last. The blocks are left to the caller.
    pub(super) fn decode(object: &CodeObject<'_>, extent: &Extent<'_>, isa: Isa) -> Self {
        let code = extent.bytes;
        let mut steps = Vec::with_capacity(code.len() / 4);
        let mut accesses = Vec::with_capacity(code.len());
        let mut undecodable: Vec<Range<u64>> = Vec::new();
        let data = object.data_in_code();
        let mut data = data[data.partition_point(|data| data.end <= extent.start)..].iter();
        let mut address = extent.start;
        Memo::with(isa, |memo| {
            while address < extent.end {
                let next_data = data.next().cloned().unwrap_or(extent.end..extent.end);
                let stop = next_data.start.clamp(address, extent.end);
                while address < stop {
                    let rest =
                        &code[(address - extent.start) as usize..(stop - extent.start) as usize];
                    if let Some(size) = memo.decode(rest, address, &mut steps, &mut accesses) {
                        address += u64::from(size);
                        continue;
                    }
                    let end = stop.min(address + 4);
                    match undecodable.last_mut() {
                        Some(run) if run.end == address => run.end = end,
                        _ => undecodable.push(address..end),
                    }
                    address = end;
                }
                address = address.max(next_data.end.min(extent.end).next_multiple_of(4));
            }
        });
        let (mut classes, mut operations) = (Class::empty(), Operations::default());
        for step in &steps {
            classes |= step.class;
            operations.add(step.operation);
        }
        Self {
            isa,
            kind: extent.kind,
            may_be_wave64: false,
            classes,
            operations,
            steps,
            blocks: Vec::new(),
            entries: Vec::new(),
            stranded: Vec::new(),
            order: Vec::new(),
            references: Vec::new(),
            unanalysed: Vec::new(),
            undecodable,
            edges: Vec::new(),
            predecessors: OnceLock::new(),
            accesses,
        }
    }

    pub(crate) fn descriptor(&self) -> Option<KernelDescriptor> {
        match self.kind {
            Kind::Kernel(descriptor) => Some(descriptor),
            Kind::EntryPoint | Kind::Callee | Kind::Orphan => None,
        }
    }

    /// Whether the hardware starts it, so that nothing ran before it.
    pub(crate) fn is_entry_point(&self) -> bool {
        matches!(self.kind, Kind::Kernel(_) | Kind::EntryPoint)
    }

    /// Whether every address that the code holds is known, so that its instructions can move apart.
    pub(crate) fn can_be_resized(&self) -> bool {
        !self.unanalysed.iter().any(|obstacle| obstacle.reason.hides_address())
    }

    /// Whether the step lies before a kernel's second entry, which must stay where it is.
    pub(crate) fn is_in_preload_header(&self, step: &Step) -> bool {
        self.descriptor().is_some_and(|kernel| kernel.has_preload_entry())
            && step.address < self.steps[0].address + KernelDescriptor::PRELOAD_ENTRY
    }

    pub(crate) fn accesses(&self, step: &Step) -> &[Access] {
        &self.accesses[step.access_range()]
    }

    pub(crate) fn reads(&self, step: &Step) -> impl Iterator<Item = &Access> + use<'_> {
        self.accesses(step).iter().filter(|access| !access.is_write)
    }

    pub(crate) fn writes(&self, step: &Step) -> impl Iterator<Item = &Access> + use<'_> {
        self.accesses(step).iter().filter(|access| access.is_write)
    }

    pub(crate) fn overwrites(&self, step: &Step, registers: Registers) -> bool {
        self.writes(step).any(|write| write.registers.overlaps(registers))
    }

    /// The registers of the first operand in `role`.
    pub(crate) fn registers(&self, step: &Step, role: Role) -> Option<Registers> {
        self.accesses(step).iter().find(|access| access.role == role).map(|found| found.registers)
    }

    pub(crate) fn step_at(&self, address: u64) -> Option<usize> {
        self.steps.binary_search_by_key(&address, |step| step.address).ok()
    }

    pub(crate) fn block_of(&self, step: usize) -> usize {
        self.blocks.partition_point(|block| block.steps.end <= step)
    }

    pub(crate) fn address_of(&self, block: usize) -> u64 {
        self.steps[self.blocks[block].steps.start].address
    }

    pub(crate) fn successors(&self, block: usize) -> &[usize] {
        &self.edges[self.blocks[block].edges.clone()]
    }

    /// Leaves out blocks that cannot run.
    pub(crate) fn predecessors(&self, block: usize) -> &[usize] {
        let all = self.predecessors.get_or_init(|| {
            let mut all = vec![Vec::new(); self.blocks.len()];
            for &block in &self.order {
                for &successor in self.successors(block) {
                    all[successor].push(block);
                }
            }
            all
        });
        &all[block]
    }

    /// The blocks that can run, by address.
    pub(crate) fn live_blocks(&self) -> Vec<usize> {
        let mut is_live = vec![false; self.blocks.len()];
        self.order.iter().for_each(|&block| is_live[block] = true);
        (0..self.blocks.len()).filter(|&block| is_live[block]).collect()
    }

    /// A block's steps, each with how control leaves it: only the last can leave the function.
    pub(crate) fn steps_of(&self, block: usize) -> impl Iterator<Item = (usize, Exit)> + use<> {
        let Block { steps, exit, .. } = self.blocks[block].clone();
        let last = steps.end - 1;
        steps.map(move |index| (index, if index == last { exit } else { Exit::Local }))
    }

    /// The steps that can run, with their indices, in no particular order.
    pub(crate) fn live_steps(&self) -> impl Iterator<Item = (usize, &Step)> {
        let ranges = self.order.iter().map(|&block| &self.blocks[block].steps);
        ranges.flat_map(|range| range.clone().zip(&self.steps[range.clone()]))
    }

    /// The steps that may run just before step `index`, with no call in between.
    pub(crate) fn steps_before(&self, index: usize) -> impl Iterator<Item = usize> {
        let block = self.block_of(index);
        let is_first = self.blocks[block].steps.start == index;
        let blocks = if is_first { self.predecessors(block) } else { &[] };
        let local =
            blocks.iter().map(|&block| &self.blocks[block]).filter(|it| it.exit == Exit::Local);
        local.map(|block| block.steps.end - 1).chain((!is_first).then(|| index - 1))
    }

    /// Whether step `index` was added by [`insert`](Self::insert).
    pub(crate) fn is_inserted(&self, index: usize) -> bool {
        self.steps.get(index + 1).is_some_and(|next| next.address == self.steps[index].address)
    }

    /// Puts another instruction in a step's place, or none. It must not change the control flow.
    pub(crate) fn replace(&mut self, index: usize, instruction: Option<Instruction>) {
        let old = self.steps[index];
        self.steps[index] = match instruction {
            Some(instruction) => self.step_like(&old, instruction),
            None => old.removed(),
        };
    }

    /// Inserts instructions before the steps given, which are in order. A branch to such a step
    /// lands on what was inserted.
    pub(crate) fn insert(&mut self, insertions: &[(usize, Instruction)]) {
        let old = std::mem::take(&mut self.steps);
        self.steps.reserve(old.len() + insertions.len());
        let mut copied = 0;
        for &(index, instruction) in insertions {
            self.steps.extend_from_slice(&old[copied..index]);
            copied = index;
            let step = self.step_like(&old[index], instruction);
            self.steps.push(step);
        }
        self.steps.extend_from_slice(&old[copied..]);
        let moved = |index: usize| index + insertions.partition_point(|&(at, _)| at < index);
        for block in &mut self.blocks {
            block.steps = moved(block.steps.start)..moved(block.steps.end);
        }
    }

    /// The same code with lane masks of 64 bits.
    pub(crate) fn as_wave64(&self) -> Self {
        let isa = Isa::new(self.isa.processor(), WaveSize::Wave64);
        let mut copy = Self { isa, may_be_wave64: false, ..self.clone() };
        let mut bytes = Vec::new();
        for (index, step) in self.steps.iter().enumerate().filter(|it| !it.1.is_removed()) {
            bytes.clear();
            step.instruction.encode(&mut bytes);
            copy.replace(index, Some(isa.decode(&bytes).unwrap_or(step.instruction)));
        }
        copy
    }

    /// The steps that may run just after step `index`, with no call in between.
    pub(crate) fn steps_after(&self, index: usize) -> impl Iterator<Item = usize> {
        let block = self.block_of(index);
        let is_last = self.blocks[block].steps.end == index + 1;
        let is_local = is_last && self.blocks[block].exit == Exit::Local;
        let blocks = if is_local { self.successors(block) } else { &[] };
        let starts = blocks.iter().map(|&block| self.blocks[block].steps.start);
        starts.chain((!is_last).then_some(index + 1))
    }

    /// A step for `instruction` at the address and in the mode of `model`.
    pub(super) fn step_like(&mut self, model: &Step, instruction: Instruction) -> Step {
        let effects = instruction.effects().with_vgpr_banks(model.mode.vgpr_banks);
        let mut step = Step::new(instruction, &effects, model.address, &mut self.accesses);
        step.mode = model.mode;
        self.classes |= step.class;
        step
    }
}
