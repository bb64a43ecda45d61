//! The instructions of one function, and the registers that they use.

use std::fmt;
use std::ops::{Index, Range};

use index_vec::IndexVec;
use wavemend_decoder::{Access, Class, Instruction, Isa, Registers, Role};

use super::{Inst, InstId, InstRange, Obstacle, Operations, Reference, RegSet};

/// The decoded instructions of a function, without its control flow. Indexed by [`InstId`] and by
/// [`InstRange`].
///
/// Registers are those that the hardware uses: on gfx12.5, under the VGPR banks in force.
#[derive(Clone)]
pub struct Code {
    pub(crate) isa: Isa,
    /// By address. Data and undecodable words leave holes.
    pub(crate) insts: IndexVec<InstId, Inst>,
    /// Every flag that one of the instructions has, or had before an edit.
    pub(crate) classes: Class,
    pub(crate) operations: Operations,
    pub(crate) references: Vec<Reference>,
    pub(crate) obstacles: Vec<Obstacle>,
    /// Words that are neither instructions nor declared data.
    pub(crate) undecodable: Vec<Range<u64>>,
    /// The register accesses of all instructions. Each instruction knows its own range.
    accesses: Vec<Access>,
}

impl Code {
    pub(crate) fn new(isa: Isa, insts: Vec<Inst>, accesses: Vec<Access>) -> Self {
        let (mut classes, mut operations) = (Class::empty(), Operations::default());
        for inst in &insts {
            classes |= inst.class;
            operations.add(inst.operation);
        }
        let (references, obstacles, undecodable) = Default::default();
        let insts = IndexVec::from_vec(insts);
        Self { isa, insts, classes, operations, references, obstacles, undecodable, accesses }
    }

    /// Its processor and wave size, with which new instructions for it are assembled.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// Every instruction, reachable or not.
    pub fn inst_ids(&self) -> InstRange {
        InstRange::new(InstId::new(0), self.insts.next_idx())
    }

    /// The instruction that starts at `address`.
    pub fn inst_at(&self, address: u64) -> Option<InstId> {
        self.insts.binary_search_by_key(&address, |inst| inst.address).ok()
    }

    /// The addresses that it computes from the program counter. Branches are not among them.
    pub fn references(&self) -> &[Reference] {
        &self.references
    }

    /// The places that could not be decoded or followed, by address. With any, an analysis of the
    /// function may be incomplete.
    pub fn obstacles(&self) -> &[Obstacle] {
        &self.obstacles
    }

    /// Whether every address that the code holds is known, so that its instructions can move apart.
    pub(crate) fn can_be_resized(&self) -> bool {
        !self.obstacles.iter().any(|obstacle| obstacle.reason.hides_address())
    }

    /// The reads and writes of `inst`, which must be one of this code's instructions.
    #[inline]
    pub fn accesses(&self, inst: &Inst) -> &[Access] {
        &self.accesses[inst.access_range()]
    }

    /// Those of every instruction, and of any that an edit has replaced.
    pub(crate) fn all_accesses(&self) -> &[Access] {
        &self.accesses
    }

    /// The registers that an instruction reads.
    pub fn uses(&self, inst: InstId) -> RegSet {
        self.reads(&self[inst]).map(|read| read.registers).collect()
    }

    /// The registers that an instruction writes, in whole or in part.
    pub fn defs(&self, inst: InstId) -> RegSet {
        self.writes(&self[inst]).map(|write| write.registers).collect()
    }

    #[inline]
    pub(crate) fn reads(&self, inst: &Inst) -> impl Iterator<Item = &Access> + use<'_> {
        self.accesses(inst).iter().filter(|access| !access.is_write)
    }

    #[inline]
    pub(crate) fn writes(&self, inst: &Inst) -> impl Iterator<Item = &Access> + use<'_> {
        self.accesses(inst).iter().filter(|access| access.is_write)
    }

    pub(crate) fn overwrites(&self, inst: &Inst, registers: Registers) -> bool {
        self.writes(inst).any(|write| write.registers.overlaps(registers))
    }

    /// The registers of the first operand in `role`.
    pub(crate) fn registers(&self, inst: &Inst, role: Role) -> Option<Registers> {
        self.accesses(inst).iter().find(|access| access.role == role).map(|found| found.registers)
    }

    /// The instructions of a range, with their IDs.
    #[inline]
    pub(crate) fn enumerate(
        &self,
        range: InstRange,
    ) -> impl DoubleEndedIterator<Item = (InstId, &Inst)> {
        range.iter().zip(&self[range])
    }

    /// The instructions at lower addresses than `inst`.
    pub(crate) fn above(&self, inst: InstId) -> &[Inst] {
        &self.insts.raw[..inst.index()]
    }

    /// The instructions at higher addresses than `inst`.
    pub(crate) fn below(&self, inst: InstId) -> &[Inst] {
        &self.insts.raw[inst.index() + 1..]
    }

    /// Puts another instruction in the place of one. It must not change the control flow.
    pub(crate) fn replace(&mut self, id: InstId, instruction: Instruction) {
        let old = self[id];
        let mut new = self.inst_like(&old, instruction);
        if old.is_inserted() {
            new.edit_state = old.edit_state;
        }
        self.insts[id] = new;
    }

    /// Lets an instruction stand for others that use these registers.
    pub(crate) fn add_accesses(&mut self, id: InstId, more: &[Access]) {
        let first = self.accesses.len();
        self.accesses.extend_from_within(self[id].access_range());
        self.accesses.extend_from_slice(more);
        self.insts[id].set_accesses(first, &self.accesses[first..]);
    }

    /// Makes an instruction do nothing. [`replace`](Self::replace) brings it back.
    pub(crate) fn remove(&mut self, id: InstId) {
        self.insts[id] = self[id].removed();
    }

    /// `instruction` at the address and in the mode of `model`.
    pub(crate) fn inst_like(&mut self, model: &Inst, instruction: Instruction) -> Inst {
        let instruction = instruction.with_vgpr_banks(model.mode.vgpr_banks);
        let effects = instruction.effects();
        let mut inst = Inst::new(instruction, &effects, model.address, &mut self.accesses);
        inst.mode = model.mode;
        self.classes |= inst.class;
        inst
    }
}

impl Index<InstId> for Code {
    type Output = Inst;

    #[inline]
    fn index(&self, inst: InstId) -> &Inst {
        &self.insts[inst]
    }
}

impl Index<InstRange> for Code {
    type Output = [Inst];

    #[inline]
    fn index(&self, range: InstRange) -> &[Inst] {
        &self.insts.raw[range.indices()]
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Code")
            .field("insts", &self.insts)
            .field("references", &self.references)
            .field("obstacles", &self.obstacles)
            .finish_non_exhaustive()
    }
}
