//! Natural loops.

use index_vec::IndexVec;

use super::Dominators;
use crate::ir::{BlockId, Cfg};

/// The natural loops of a function. A cycle that can be entered at several blocks is not one.
#[derive(Clone, Debug)]
pub struct Loops {
    /// An inner loop comes before the one around it.
    loops: Vec<Loop>,
    /// The position in `loops` of each block's innermost loop.
    innermost: IndexVec<BlockId, Option<usize>>,
}

/// A block that dominates the source of a back edge to it, and all blocks on the way round.
#[derive(Clone, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Loop {
    /// Where every trip starts.
    pub header: BlockId,
    /// The blocks that branch back to the header.
    pub latches: Vec<BlockId>,
    /// The header of the loop around this one.
    pub parent: Option<BlockId>,
}

impl Loops {
    /// Finds them.
    pub fn new(cfg: &Cfg, dominators: &Dominators) -> Self {
        let mut found = Self { loops: Vec::new(), innermost: cfg.table(None) };
        for &header in cfg.order.iter().rev() {
            let predecessors = cfg.predecessors(header).iter().copied();
            let latches: Vec<_> =
                predecessors.filter(|&it| dominators.dominates(header, it)).collect();
            if !latches.is_empty() {
                found.add(cfg, Loop { header, latches, parent: None });
            }
        }
        found
    }

    /// Walks back from the latches to the header, and steps over inner loops.
    fn add(&mut self, cfg: &Cfg, new: Loop) {
        let (position, header) = (self.loops.len(), new.header);
        let mut pending = new.latches.clone();
        self.loops.push(new);
        self.innermost[header] = Some(position);
        while let Some(block) = pending.pop() {
            match self.positions_around(block).last() {
                None => {
                    self.innermost[block] = Some(position);
                    pending.extend(cfg.predecessors(block));
                }
                Some(inner) if inner != position => {
                    self.loops[inner].parent = Some(header);
                    pending.extend(cfg.predecessors(self.loops[inner].header));
                }
                Some(_) => {}
            }
        }
    }

    fn positions_around(&self, block: BlockId) -> impl Iterator<Item = usize> {
        std::iter::successors(self.innermost[block], |&it| self.innermost[self.loops[it].parent?])
    }

    /// Every loop, inner ones first.
    pub fn iter(&self) -> impl Iterator<Item = &Loop> {
        self.loops.iter()
    }

    /// Whether the function has no loop.
    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// The loops that hold `block`, from the innermost out.
    pub fn around(&self, block: BlockId) -> impl Iterator<Item = &Loop> {
        self.positions_around(block).map(|position| &self.loops[position])
    }

    /// How many loops hold `block`.
    pub fn depth(&self, block: BlockId) -> usize {
        self.around(block).count()
    }
}
