//! A function's instructions and the addresses that they hold, without effects or control flow.
//!
//! That is all that listings and layout need, and for most functions it takes no analysis.

use std::sync::{MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use wavemend_decoder::{Class, Family, Instruction, Isa, Operation, Shape};

use super::obstacle::LARGEST_FUNCTION;
use super::summary::Operations;
use super::{Extent, Function, Obstacle, Program, Reference, Step};

pub(crate) struct Outline {
    pub isa: Isa,
    /// By address. Data and undecodable words leave holes.
    pub instructions: Vec<Placed>,
    pub references: Vec<Reference>,
    /// What may hold an address that we cannot see.
    pub hidden: Vec<Obstacle>,
    pub operations: Operations,
}

#[derive(Clone, Copy)]
pub(crate) struct Placed {
    pub address: u64,
    pub shape: Shape,
    pub operation: Operation,
    pub is_branch: bool,
    pub is_setreg: bool,
    pub vgpr_banks: u8,
}

impl Placed {
    #[inline(always)]
    fn new(address: u64, shape: Shape) -> Self {
        let class = shape.class();
        Self {
            address,
            shape,
            operation: shape.operation(),
            is_branch: class.intersects(Class::BRANCH),
            is_setreg: class.intersects(Class::SETREG),
            vgpr_banks: 0,
        }
    }

    /// `extent` must be that of its function.
    #[inline]
    pub(crate) fn instruction(&self, extent: &Extent<'_>) -> Instruction {
        self.shape.instruction(&extent.bytes[(self.address - extent.start) as usize..])
    }

    pub(crate) fn end(&self) -> u64 {
        self.address + self.shape.size() as u64
    }

    /// Where a branch or `s_call` leads.
    #[inline]
    pub(crate) fn branch_target(&self) -> Option<u64> {
        let offset = self.is_branch.then(|| self.shape.branch_offset())??;
        Some(self.end().wrapping_add_signed(offset.into()))
    }
}

/// These start a PC-relative reference.
pub(crate) const READING_PC: [Operation; 3] = {
    use Operation::*;
    [GetPc, AddPc, PrefetchPcRelative]
};
/// These may lead to an address that we cannot see.
const JUMPS: [Operation; 4] = {
    use Operation::*;
    [SetPc, SwapPc, Call, ForkJoin]
};

impl Program<'_> {
    /// An outline to show. Its `hidden` may be incomplete.
    pub(crate) fn outline(&self, extent: &Extent<'_>) -> Outline {
        self.scan(extent, &[]).unwrap_or_else(|| Outline::of(&self.lift(extent)))
    }

    /// Spares [`outline_to_edit`](Self::outline_to_edit) the decoding of a function.
    pub(crate) fn keep_outline(&self, extent: &Extent<'_>, function: &Function) {
        let outline = Outline::of(function);
        self.outlines().insert(extent.start, outline);
    }

    fn outlines(&self) -> MutexGuard<'_, FxHashMap<u64, Outline>> {
        self.outlines.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn outline_to_edit(&self, extent: &Extent<'_>) -> Outline {
        if let Some(kept) = self.outlines().remove(&extent.start) {
            return kept;
        }
        let is_plain = !extent.has_preload_entry() && extent.end - extent.start <= LARGEST_FUNCTION;
        let scanned = is_plain.then(|| self.scan(extent, &JUMPS)).flatten();
        scanned.unwrap_or_else(|| Outline::of(&self.lift(extent)))
    }

    /// `None` if the function needs analysis, as it does with any of `unwanted`.
    fn scan(&self, extent: &Extent<'_>, unwanted: &[Operation]) -> Option<Outline> {
        if self.object.has_data_in(extent.start..extent.end) {
            return None;
        }
        let isa = self.isa(extent.wave_size);
        let has_banks = isa.processor().family() == Family::Gfx125;
        let mut instructions = Vec::with_capacity(extent.bytes.len() / 4);
        let (mut rest, mut address) = (extent.bytes, extent.start);
        let (mut operations, mut has_setreg) = (Operations::default(), false);
        while !rest.is_empty() {
            let placed = Placed::new(address, isa.skim(rest).ok()?);
            operations.add(placed.operation);
            has_setreg |= placed.is_setreg;
            (rest, address) = (&rest[placed.shape.size()..], placed.end());
            instructions.push(placed);
        }
        let needs_analysis = [&READING_PC, &[Operation::SetVgprMsb][..], unwanted]
            .into_iter()
            .any(|stops| operations.has_any(stops))
            || has_banks && has_setreg;
        let (references, hidden) = (vec![], vec![]);
        (!needs_analysis).then_some(Outline { isa, instructions, references, hidden, operations })
    }
}

impl Outline {
    fn of(function: &Function) -> Self {
        let placed = |it: &Step| Placed {
            address: it.address,
            shape: it.instruction.shape(),
            operation: it.operation,
            is_branch: it.is(Class::BRANCH),
            is_setreg: it.is(Class::SETREG),
            vgpr_banks: it.mode.vgpr_banks,
        };
        let hidden = function.unanalysed.iter().filter(|obstacle| obstacle.reason.hides_address());
        Self {
            isa: function.isa,
            instructions: function.steps.iter().map(placed).collect(),
            references: function.references.clone(),
            hidden: hidden.copied().collect(),
            operations: function.operations,
        }
    }

    pub(crate) fn position_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |it| it.address).ok()
    }
}
