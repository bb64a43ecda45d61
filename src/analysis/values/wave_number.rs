//! Finds the branches that test the wave's number in its workgroup.
//!
//! Hand-written kernels give each wave its own work with a chain of such tests.

use wavemend_decoder::{Class, Operation, Property, Registers, Role};

use crate::ir::{BlockId, Exit, Function, InstId, InstRange};

/// A kernel works out its wave's number within this many instructions.
const MAX_PROLOGUE: usize = 512;
/// From gfx90a, v0 holds the work-item's Y and Z above these bits.
const WORK_ITEM_X: i64 = 0x3ff;

/// A block that ends by comparing the wave's number with a constant.
pub(crate) struct WaveTest {
    pub block: BlockId,
    constant: i64,
    is_taken_if_equal: bool,
}

impl WaveTest {
    pub(crate) fn is_taken_by(&self, wave: u32) -> bool {
        (self.constant == i64::from(wave)) == self.is_taken_if_equal
    }
}

/// An SGPR that is written once, with a work-item's number shifted right.
pub(crate) struct WaveNumber {
    register: Registers,
    writer: InstId,
    pub shift: u32,
}

impl WaveNumber {
    pub(crate) fn find(function: &Function) -> Option<Self> {
        let &[entry] = function.cfg.entries() else { return None };
        let is_simple_kernel = function.is_kernel()
            && function.obstacles.is_empty()
            && function.cfg.predecessors(entry).is_empty()
            && function.cfg.exits().all(|exit| exit == Exit::Local)
            && !function.insts.iter().any(|inst| inst.may_be_relative() || inst.mode.may_skip);
        if !is_simple_kernel {
            return None;
        }
        let prologue = function.cfg[entry].insts.iter().take(MAX_PROLOGUE);
        let mut with_all_lanes =
            prologue.take_while(|&it| !function.overwrites(&function[it], Registers::EXEC));
        with_all_lanes.find_map(|writer| Self::written_by(function, writer))
    }

    fn written_by(function: &Function, writer: InstId) -> Option<Self> {
        if !function[writer].is(Class::READFIRSTLANE) {
            return None;
        }
        let register = function.registers(&function[writer], Role::Dst)?;
        // The operand's register, and the instruction that last wrote it.
        let source = |reader: InstId, role| {
            if function[reader].is(Class::DPP | Class::SDWA) {
                return None;
            }
            let register =
                function.registers(&function[reader], role).filter(|it| it.count() == 1)?;
            Some((register, last_writer(function, function.earlier_in_block(reader), register)))
        };
        let constant_of = |inst: InstId, operation| {
            function[inst].constant(Role::Src0).filter(|_| function[inst].operation == operation)
        };

        let shifter = source(writer, Role::Src0)?.1?;
        let shift = constant_of(shifter, Operation::ShiftRightReversed)? as u32 % 32;
        let work_item = Some((Registers::vector(0, 1), None));
        let is_work_item = match source(shifter, Role::Src1)? {
            (_, Some(masker)) => {
                constant_of(masker, Operation::And) == Some(WORK_ITEM_X)
                    && source(masker, Role::Src1) == work_item
            }
            unmasked => {
                let processor = function.isa.processor();
                Some(unmasked) == work_item
                    && !processor.has(Property::PackedWorkItemIds)
                    && !processor.has(Property::Wave32)
            }
        };
        let writers = function.insts.iter().filter(|it| function.overwrites(it, register));
        (is_work_item && writers.count() == 1).then_some(Self { register, writer, shift })
    }

    /// The test that ends `block`, if it is of this number.
    pub(crate) fn test_in(&self, function: &Function, block: BlockId) -> Option<WaveTest> {
        let insts = function.cfg[block].insts;
        let is_taken_on_scc = match function.last_in(block).operation {
            Operation::BranchScc0 => false,
            Operation::BranchScc1 => true,
            _ => return None,
        };
        let id = last_writer(function, insts, Registers::SCC)?;
        let compare = &function[id];
        let is_too_early = insts.contains(self.writer) && id < self.writer;
        if is_too_early || function.registers(compare, Role::Src0) != Some(self.register) {
            return None;
        }
        let is_scc_if_equal = match compare.operation {
            Operation::CompareEqual => true,
            Operation::CompareNotEqual => false,
            _ => return None,
        };
        let constant = compare.constant(Role::Src1)?;
        Some(WaveTest { block, constant, is_taken_if_equal: is_taken_on_scc == is_scc_if_equal })
    }
}

fn last_writer(function: &Function, range: InstRange, registers: Registers) -> Option<InstId> {
    range.iter().rfind(|&it| function.overwrites(&function[it], registers))
}
