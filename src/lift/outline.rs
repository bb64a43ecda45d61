//! A function's instructions and the addresses that they hold, without effects or control flow.
//!
//! That is all that listings and layout need, and for most functions it takes no analysis.

use wavemend_decoder::{Class, Family, Instruction, Isa, Operation};

use super::obstacle::LARGEST_FUNCTION;
use super::{Extent, Function, Obstacle, Program, Reference, pointers};

pub(crate) struct Outline {
    pub isa: Isa,
    /// By address. Data and undecodable words leave holes.
    pub instructions: Vec<Placed>,
    pub references: Vec<Reference>,
    /// What may hold an address that we cannot see.
    pub hidden: Vec<Obstacle>,
    /// One bit for each [`Operation`] that it has.
    operations: u128,
}

#[derive(Clone, Copy)]
pub(crate) struct Placed {
    pub address: u64,
    pub instruction: Instruction,
    pub operation: Operation,
    pub is_branch: bool,
    pub is_setreg: bool,
    pub vgpr_banks: u8,
}

impl Placed {
    #[inline(always)]
    fn new(address: u64, instruction: Instruction, vgpr_banks: u8) -> Self {
        let class = instruction.class();
        Self {
            address,
            instruction,
            operation: instruction.operation(),
            is_branch: class.intersects(Class::BRANCH),
            is_setreg: class.intersects(Class::SETREG),
            vgpr_banks,
        }
    }

    pub(crate) fn end(&self) -> u64 {
        self.address + self.instruction.size() as u64
    }

    /// Where a branch or `s_call` leads.
    #[inline]
    pub(crate) fn branch_target(&self) -> Option<u64> {
        let offset = self.is_branch.then(|| self.instruction.branch_offset())??;
        Some(self.end().wrapping_add_signed(offset.into()))
    }
}

impl Program<'_> {
    pub(crate) fn outline(&self, extent: &Extent<'_>) -> Outline {
        let is_plain = !self.object.has_data_in(extent.start..extent.end)
            && !extent.has_preload_entry()
            && extent.end - extent.start <= LARGEST_FUNCTION;
        let scanned = is_plain.then(|| Outline::scan(extent, self.isa(extent.wave_size)));
        scanned.flatten().unwrap_or_else(|| Outline::of(self.lift(extent)))
    }
}

impl Outline {
    /// `None` if the function needs analysis after all.
    fn scan(extent: &Extent<'_>, isa: Isa) -> Option<Self> {
        let mut instructions = Vec::with_capacity(extent.bytes.len() / 4);
        let (mut offset, mut operations) = (0, 0);
        while offset < extent.bytes.len() {
            let instruction = isa.decode(&extent.bytes[offset..]).ok()?;
            let placed = Placed::new(extent.start + offset as u64, instruction, 0);
            offset += instruction.size();
            operations |= 1 << placed.operation as u8;
            instructions.push(placed);
        }
        let outline = Self { isa, instructions, references: vec![], hidden: vec![], operations };
        let needs_analysis = outline.has_any(&pointers::PC_OPERATIONS)
            || outline.has_any(&[Operation::ForkJoin, Operation::SetVgprMsb])
            || isa.processor().family() == Family::Gfx125
                && outline.instructions.iter().any(|it| it.is_setreg);
        (!needs_analysis).then_some(outline)
    }

    fn of(function: Function) -> Self {
        let Function { isa, steps, references, unanalysed: mut hidden, .. } = function;
        let steps =
            steps.iter().map(|it| Placed::new(it.address, it.instruction, it.mode.vgpr_banks));
        let instructions: Vec<Placed> = steps.collect();
        let operations = instructions.iter().fold(0, |all, it| all | 1 << it.operation as u8);
        hidden.retain(|obstacle| obstacle.reason.hides_address());
        Self { isa, instructions, references, hidden, operations }
    }

    pub(crate) fn has_any(&self, operations: &[Operation]) -> bool {
        operations.iter().any(|&operation| self.operations >> operation as u8 & 1 != 0)
    }

    pub(crate) fn position_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |it| it.address).ok()
    }
}
