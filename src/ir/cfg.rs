//! The control-flow graph of one function.

use std::ops::{Index, Range};
use std::sync::OnceLock;

use index_vec::{IndexVec, index_vec};

use super::{BlockId, InstId, InstRange};

/// The basic blocks of a function, and the edges between them. Indexed by [`BlockId`].
#[derive(Clone, Default, Debug)]
pub struct Cfg {
    pub(crate) blocks: IndexVec<BlockId, Block>,
    pub(crate) entries: Vec<BlockId>,
    /// Blocks that only a jump which could not be followed may lead to.
    pub(crate) stranded: Vec<BlockId>,
    pub(crate) order: Vec<BlockId>,
    edges: Vec<BlockId>,
    /// Where those of each block start, and then all of them.
    predecessors: OnceLock<(Vec<u32>, Vec<BlockId>)>,
}

/// Instructions that run one after the other. A call ends its block.
#[derive(Clone, Debug)]
pub struct Block {
    /// Never empty.
    pub insts: InstRange,
    /// Where control goes after the last.
    pub exit: Exit,
    edges: Range<u32>,
}

/// How control leaves a block. A callee is given by its address, or `None` if that is not known.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Exit {
    /// To the block's successors. With none, the wave ends or the code does.
    Local,
    /// To a function, and then to the block's successor.
    Call(Option<u64>),
    /// To a function, which returns to this one's caller.
    TailCall(Option<u64>),
    /// To the caller.
    Return,
    /// A return or a tail call; the code does not show which.
    ReturnOrTailCall,
    /// To an address that could not be worked out.
    Unknown,
}

impl Exit {
    /// The function that it calls or jumps to, if that is known.
    pub fn callee(self) -> Option<u64> {
        match self {
            Self::Call(address) | Self::TailCall(address) => address,
            _ => None,
        }
    }

    /// Whether it may lead into another function, known or not.
    pub fn may_call(self) -> bool {
        !matches!(self, Self::Local | Self::Return)
    }

    pub(crate) fn tail_callee(self) -> Option<u64> {
        self.callee().filter(|_| matches!(self, Self::TailCall(_)))
    }
}

impl Cfg {
    /// Every block, reachable or not, by address. Together they hold every instruction.
    pub fn blocks(&self) -> impl ExactSizeIterator<Item = BlockId> + use<> {
        (0..self.blocks.len()).map(BlockId::new)
    }

    /// The blocks where execution can begin. A kernel with preloaded arguments has two.
    pub fn entries(&self) -> &[BlockId] {
        &self.entries
    }

    /// The reachable blocks, each before its successors except along a back edge.
    pub fn reverse_postorder(&self) -> &[BlockId] {
        &self.order
    }

    /// The reachable blocks, by address.
    pub fn reachable_blocks(&self) -> Vec<BlockId> {
        let mut is_reachable = self.table(false);
        self.order.iter().for_each(|&block| is_reachable[block] = true);
        self.blocks().filter(|&block| is_reachable[block]).collect()
    }

    /// The target of a conditional branch comes before the block that it falls through to.
    #[inline]
    pub fn successors(&self, block: BlockId) -> &[BlockId] {
        let Range { start, end } = self.blocks[block].edges;
        &self.edges[start as usize..end as usize]
    }

    /// Leaves out unreachable blocks.
    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        let (starts, all) = self.predecessors.get_or_init(|| self.find_predecessors());
        &all[starts[block.index()] as usize..starts[block.index() + 1] as usize]
    }

    fn find_predecessors(&self) -> (Vec<u32>, Vec<BlockId>) {
        let mut bounds = vec![0; self.blocks.len() + 1];
        let successors = self.order.iter().flat_map(|&block| self.successors(block));
        successors.for_each(|next| bounds[next.index()] += 1);
        (1..bounds.len()).for_each(|at| bounds[at] += bounds[at - 1]);
        // Filling each list from its end leaves the bound at its start.
        let mut all = vec![BlockId::new(0); bounds[self.blocks.len()] as usize];
        for &block in self.order.iter().rev() {
            for next in self.successors(block) {
                bounds[next.index()] -= 1;
                all[bounds[next.index()] as usize] = block;
            }
        }
        (bounds, all)
    }

    /// For each block, whether it is one of `goals` or a reachable one that leads to any.
    pub(crate) fn leading_to(
        &self,
        goals: impl IntoIterator<Item = BlockId>,
    ) -> IndexVec<BlockId, bool> {
        let (mut leads, mut pending) = (self.table(false), Vec::from_iter(goals));
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut leads[block], true) {
                pending.extend(self.predecessors(block));
            }
        }
        leads
    }

    /// The block that holds an instruction.
    pub fn block_of(&self, inst: InstId) -> BlockId {
        BlockId::new(self.blocks.raw.partition_point(|block| block.insts.end <= inst))
    }

    /// The instructions that may run just before `inst`, with no call in between.
    pub fn insts_before(&self, inst: InstId) -> impl Iterator<Item = InstId> {
        let block = self.block_of(inst);
        let is_first = self[block].insts.start == inst;
        let blocks = if is_first { self.predecessors(block) } else { &[] };
        let local = blocks.iter().map(|&block| &self[block]).filter(|it| it.exit == Exit::Local);
        local.map(|block| block.insts.last()).chain((!is_first).then(|| inst - 1))
    }

    /// The instructions that may run just after `inst`, with no call in between.
    pub fn insts_after(&self, inst: InstId) -> impl Iterator<Item = InstId> {
        let block = self.block_of(inst);
        let is_last = self[block].insts.last() == inst;
        let is_local = is_last && self[block].exit == Exit::Local;
        let blocks = if is_local { self.successors(block) } else { &[] };
        blocks.iter().map(|&block| self[block].insts.start).chain((!is_last).then_some(inst + 1))
    }

    /// A block's instructions, each with how control leaves it. Only the last can leave the
    /// function.
    pub(crate) fn insts_with_exits(
        &self,
        block: BlockId,
    ) -> impl Iterator<Item = (InstId, Exit)> + use<> {
        let Block { insts, exit, .. } = self[block];
        insts.iter().map(move |id| (id, if id == insts.last() { exit } else { Exit::Local }))
    }

    /// How each block is left, reachable or not.
    pub(crate) fn exits(&self) -> impl Iterator<Item = Exit> {
        self.blocks.iter().map(|block| block.exit)
    }

    /// A side table with `value` for each block.
    pub(crate) fn table<T: Clone>(&self, value: T) -> IndexVec<BlockId, T> {
        index_vec![value; self.blocks.len()]
    }

    /// Each reachable block's position in reverse postorder.
    pub(crate) fn ranks(&self) -> IndexVec<BlockId, usize> {
        let mut ranks = self.table(0);
        self.order.iter().enumerate().for_each(|(rank, &block)| ranks[block] = rank);
        ranks
    }

    pub(crate) fn with_capacity(blocks: usize) -> Self {
        let (blocks, edges) = (IndexVec::with_capacity(blocks), Vec::with_capacity(2 * blocks));
        Self { blocks, edges, ..Self::default() }
    }

    /// Appends the next block by address.
    pub(crate) fn add_block(&mut self, insts: InstRange, exit: Exit, successors: &[BlockId]) {
        let first = self.edges.len() as u32;
        self.edges.extend_from_slice(successors);
        self.blocks.push(Block { insts, exit, edges: first..self.edges.len() as u32 });
    }

    /// Makes so many first instructions of each of these blocks, which are in order, a block of their
    /// own. The block above falls through to it, and every other edge skips it.
    pub(crate) fn with_heads_split_off(&self, heads: &[(BlockId, usize)]) -> Self {
        let moved = |block: BlockId| block + heads.partition_point(|head| head.0 <= block);
        let head_of =
            |block| heads.binary_search_by_key(&block, |head| head.0).ok().map(|at| heads[at].1);
        let mut new = Self::with_capacity(self.blocks.len() + heads.len());
        for block in self.blocks() {
            let Block { mut insts, exit, .. } = self[block];
            if let Some(count) = head_of(block) {
                let head = InstRange::new(insts.start, insts.start + count);
                new.add_block(head, Exit::Local, &[moved(block)]);
                insts.start = head.end;
            }
            let target = |&next: &BlockId| {
                moved(next) - usize::from(next == block + 1 && head_of(next).is_some())
            };
            let successors: Vec<_> = self.successors(block).iter().map(target).collect();
            new.add_block(insts, exit, &successors);
        }
        new.entries = self.entries.iter().copied().map(moved).collect();
        new.stranded = self.stranded.iter().copied().map(moved).collect();
        new.find_order();
        new
    }

    /// The same blocks, where each that `only` gives a successor has no other.
    pub(crate) fn with_successors(&self, only: impl Fn(BlockId) -> Option<BlockId>) -> Self {
        let mut new = Self::with_capacity(self.blocks.len());
        for block in self.blocks() {
            let only = only(block);
            let successors = if only.is_some() { only.as_slice() } else { self.successors(block) };
            new.add_block(self[block].insts, self[block].exit, successors);
        }
        (new.entries, new.stranded) = (self.entries.clone(), self.stranded.clone());
        new.find_order();
        new
    }

    /// Finds the reachable blocks and their order, once `entries` and the edges are final.
    /// Returns which blocks are reachable.
    pub(crate) fn find_order(&mut self) -> IndexVec<BlockId, bool> {
        let (mut seen, mut order) = (self.table(false), Vec::with_capacity(self.blocks.len()));
        for &root in self.entries.iter().chain(&self.stranded) {
            self.append_postorder(root, &mut seen, &mut order);
        }
        order.reverse();
        (self.order, self.predecessors) = (order, OnceLock::new());
        seen
    }

    /// Makes every block reachable, which must be assumed after a jump to an unknown address.
    pub(crate) fn strand_unreachable_blocks(&mut self) {
        let mut seen = self.find_order();
        for block in self.blocks() {
            if !seen[block] {
                self.stranded.push(block);
                self.append_postorder(block, &mut seen, &mut Vec::new());
            }
        }
        self.find_order();
    }

    fn append_postorder(
        &self,
        root: BlockId,
        seen: &mut IndexVec<BlockId, bool>,
        order: &mut Vec<BlockId>,
    ) {
        if std::mem::replace(&mut seen[root], true) {
            return;
        }
        let mut stack = vec![(root, self.successors(root).iter())];
        while let Some((block, successors)) = stack.last_mut() {
            match successors.find(|&&successor| !seen[successor]) {
                Some(&next) => {
                    seen[next] = true;
                    stack.push((next, self.successors(next).iter()));
                }
                None => {
                    order.push(*block);
                    stack.pop();
                }
            }
        }
    }
}

impl Index<BlockId> for Cfg {
    type Output = Block;

    #[inline]
    fn index(&self, block: BlockId) -> &Block {
        &self.blocks[block]
    }
}
