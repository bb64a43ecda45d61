//! Finds PC-relative references by evaluating scalar arithmetic, straight down the code.
//!
//! The writer finds them by dataflow. Two methods are unlikely to overlook the same one.

use std::collections::BTreeMap;

use wavemend_decoder::{Class, Instruction, Operand, Operation, Role};

use super::units::Unit;

#[derive(Default)]
pub(super) struct References {
    /// By the address of the instruction that completes each.
    pub complete: BTreeMap<u64, Reference>,
    /// For each instruction that holds part of a distance, the address that it is added to.
    pub bases: BTreeMap<u64, u64>,
    /// An instruction that uses the program counter in some other way.
    pub escape: Option<u64>,
}

pub(super) struct Reference {
    pub target: u64,
    /// The instructions that hold the distance.
    pub holders: Vec<u64>,
}

#[derive(Clone, Copy)]
enum Value {
    /// The low or the high word of the address after an `s_getpc`.
    Pc { base: u64, is_high: bool },
    /// `holder` is the instruction that it came from.
    Constant { value: i64, holder: u64 },
}

/// An addition to the low word whose carry has not been used yet.
#[derive(Clone, Copy)]
struct Carry {
    base: u64,
    addend: u32,
    holder: u64,
}

struct Scanner {
    registers: BTreeMap<usize, Value>,
    carry: Option<Carry>,
    found: References,
    /// For each base, the first use of it that is not understood.
    strange_uses: BTreeMap<u64, u64>,
}

pub(super) fn find(units: &[Unit<'_>]) -> References {
    use Operation::{AddPc, GetPc, PrefetchPcRelative};
    let (registers, carry, found, strange_uses) = Default::default();
    let mut scanner = Scanner { registers, carry, found, strange_uses };
    if units.iter().any(|unit| matches!(unit.operation, GetPc | AddPc | PrefetchPcRelative)) {
        let mut resume = 0;
        for (position, unit) in units.iter().enumerate() {
            if unit.address >= resume {
                resume = scanner.end_of_dead_arm(&units[position..]).unwrap_or(0);
                scanner.step(unit);
            }
        }
    }
    // Another path may have reused the registers, so a PC value that did lead to an address is not
    // reported.
    let Scanner { mut found, mut strange_uses, .. } = scanner;
    found.bases.values().for_each(|base| _ = strange_uses.remove(base));
    found.escape = strange_uses.into_values().next();
    found
}

impl Scanner {
    /// Tensile's long branch tests the sign of its offset, and skips the arm that subtracts. If
    /// `units` start with such a test of an offset that is not negative, where that arm ends.
    fn end_of_dead_arm(&self, units: &[Unit<'_>]) -> Option<u64> {
        let [test, branch, arm @ ..] = units else { return None };
        if branch.operation != Operation::BranchScc1
            || test.instruction()?.mnemonic() != "s_cmp_ge_i32"
        {
            return None;
        }
        let [Some(Value::Constant { value, .. }), Some(Value::Constant { value: 0, .. })] =
            [Role::Src0, Role::Src1].map(|role| self.value(test, role, 0))
        else {
            return None;
        };
        let jump = arm.iter().find(|unit| unit.is_branch || unit.operation == Operation::SetPc)?;
        branch.branch_target().filter(|&end| {
            value as i32 >= 0 && jump.operation == Operation::SetPc && end == jump.end()
        })
    }

    fn step(&mut self, unit: &Unit<'_>) {
        let Some(instruction) = &unit.instruction() else { return };
        let holds_pc = self.registers.values().any(|value| matches!(value, Value::Pc { .. }));
        if !holds_pc && !instruction.class().intersects(Class::SALU | Class::SMEM) {
            return;
        }
        let result = self.evaluate(unit, instruction);
        let effects = instruction.effects();
        for read in effects.reads().filter(|_| result.is_none()) {
            for (_, value) in self.registers.range(read.registers.indices()) {
                if let Value::Pc { base, .. } = value {
                    self.strange_uses.entry(*base).or_insert(unit.address);
                }
            }
        }
        for write in effects.writes() {
            self.registers.retain(|register, _| !write.registers.indices().contains(register));
        }
        if let (Some(words), Some(Operand::Registers(written))) =
            (result, instruction.operand(Role::Dst))
        {
            self.registers
                .extend(written.indices().zip(words).filter_map(|(at, it)| Some((at, it?))));
        }
    }

    /// Word `word` of an operand.
    fn value(&self, unit: &Unit<'_>, role: Role, word: usize) -> Option<Value> {
        match unit.instruction()?.operand(role)? {
            Operand::Registers(registers) => {
                self.registers.get(&registers.indices().nth(word)?).copied()
            }
            Operand::Constant(value) if word == 0 => {
                Some(Value::Constant { value, holder: unit.address })
            }
            _ => None,
        }
    }

    fn add_reference(&mut self, unit: &Unit<'_>, base: u64, distance: i64, holders: Vec<u64>) {
        self.found.bases.extend(holders.iter().map(|&holder| (holder, base)));
        let target = base.wrapping_add_signed(distance);
        self.found.complete.insert(unit.address, Reference { target, holders });
    }

    /// The words of the result that are known, or `None` if the instruction is not understood.
    fn evaluate(
        &mut self,
        unit: &Unit<'_>,
        instruction: &Instruction,
    ) -> Option<[Option<Value>; 2]> {
        use Operation::*;
        let source = self.value(unit, Role::Src0, 0);
        if unit.is(Class::SMEM) || unit.operation == PrefetchPcRelative {
            let base = match self.value(unit, Role::Base, 0) {
                _ if unit.operation == PrefetchPcRelative => unit.end(),
                Some(Value::Pc { base, .. }) => base,
                _ => return None,
            };
            self.add_reference(unit, base, instruction.memory_offset()?.into(), vec![unit.address]);
            return Some([None; 2]);
        }
        if !unit.is(Class::SALU) {
            return None;
        }
        Some(match (unit.operation, source) {
            (GetPc, _) => {
                [false, true].map(|is_high| Some(Value::Pc { base: unit.end(), is_high }))
            }
            (SetPc | SwapPc, _) => [None; 2],
            (AddPc, Some(Value::Constant { value, holder })) => {
                self.add_reference(unit, unit.end(), value, vec![holder]);
                [None; 2]
            }
            (Move, _) | (SignExtend16, Some(Value::Pc { .. })) => {
                [source, self.value(unit, Role::Src0, 1)]
            }
            (Absolute, Some(Value::Constant { value, holder })) => [
                Some(Value::Constant { value: (value as i32).unsigned_abs().into(), holder }),
                None,
            ],
            (Add | Subtract | AddCarry | SubtractBorrow, _) => [self.add(unit, instruction)?, None],
            _ => return None,
        })
    }

    fn add(&mut self, unit: &Unit<'_>, instruction: &Instruction) -> Option<Option<Value>> {
        use Operation::{Add, AddCarry, Subtract, SubtractBorrow};
        use Value::{Constant, Pc};
        let second = self.value(unit, Role::Src1, 0).or(self.value(unit, Role::Src2, 0));
        let (base, is_high, value, holder) = match (self.value(unit, Role::Src0, 0)?, second?) {
            (Pc { base, is_high }, Constant { value, holder })
            | (Constant { value, holder }, Pc { base, is_high }) => (base, is_high, value, holder),
            (Constant { value: a, .. }, Constant { value: b, .. }) if unit.operation == Add => {
                return Some(Some(Constant { value: a.wrapping_add(b), holder: unit.address }));
            }
            _ => return None,
        };
        let is_wide = matches!(instruction.operand(Role::Dst), Some(Operand::Registers(it)) if it.count() == 2);
        match (unit.operation, is_high) {
            (Add, false) if is_wide => self.add_reference(unit, base, value, vec![holder]),
            (Add | Subtract, false) => {
                self.carry = Some(Carry { base, addend: value as u32, holder })
            }
            (AddCarry | SubtractBorrow, true) => {
                let carry = self.carry.take().filter(|carry| carry.base == base)?;
                let distance = value << 32 | i64::from(carry.addend);
                let distance =
                    if unit.operation == AddCarry { distance } else { distance.wrapping_neg() };
                self.add_reference(unit, base, distance, vec![carry.holder, holder]);
            }
            _ => return None,
        }
        Some(None)
    }
}

/// Whether two instructions differ in nothing but a constant or an offset.
pub(super) fn same_but_for_distance(old: &Instruction, new: &Instruction) -> bool {
    if let Some(offset) = new.memory_offset() {
        return old.with_memory_offset(offset).is_some_and(|it| it.words() == new.words());
    }
    let same = |role| match (old.operand(role), new.operand(role)) {
        (Some(Operand::Constant(_)), Some(Operand::Constant(_))) => true,
        (old, new) => old == new,
    };
    old.mnemonic() == new.mnemonic() && [Role::Dst, Role::Src0, Role::Src1].into_iter().all(same)
}
