//! Follows constants and base-plus-offset values back from the instruction that uses them.

use rustc_hash::FxHashMap;
use wavemend_decoder::{Class, Operand, Operation, Registers, Role};

use crate::lift::{Exit, Function};

/// How many instructions deep a value is followed, and through how many blocks a definition.
const MOST_DEPTH: u8 = 16;
const MOST_BLOCKS: usize = 64;
/// A workgroup has at most 1,024 work-items, and a kernel finds its own number in v0.
const WORK_ITEM: Value = Value { root: None, low: 0, high: 1023 };

/// Where a register's value comes from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    Entry,
    Step(usize),
    /// Several definitions meet, at or before the start of this block.
    Join(usize),
}

/// A value that is not understood, but is the same wherever it is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Root {
    pub origin: Origin,
    pub register: u16,
}

/// The root, if any, plus something from `low` to `high`. Of a 64-bit value, the low word.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub root: Option<Root>,
    pub low: i64,
    pub high: i64,
}

impl Value {
    pub(super) fn constant(value: i64) -> Self {
        Self { root: None, low: value, high: value }
    }

    fn as_constant(self) -> Option<i64> {
        (self.root.is_none() && self.low == self.high).then_some(self.low)
    }

    pub(super) fn plus(self, other: Self) -> Option<Self> {
        let (low, high) = (self.low.checked_add(other.low)?, self.high.checked_add(other.high)?);
        (self.root.is_none() || other.root.is_none()).then_some(Self {
            root: self.root.or(other.root),
            low,
            high,
        })
    }

    fn times(self, factor: i64) -> Option<Self> {
        let (low, high) = (self.low.checked_mul(factor)?, self.high.checked_mul(factor)?);
        (self.root.is_none() && factor >= 0).then_some(Self { root: None, low, high })
    }
}

pub(super) struct Evaluator<'a> {
    function: &'a Function,
    /// By register, the steps that write it, in order.
    writers: Vec<Vec<u32>>,
    origins: FxHashMap<(usize, u16), Origin>,
    results: FxHashMap<(usize, u16), Value>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(function: &'a Function) -> Self {
        Self {
            function,
            writers: Vec::new(),
            origins: FxHashMap::default(),
            results: FxHashMap::default(),
        }
    }

    /// The value of an operand of step `index`; 0 if it has none in that role.
    pub(super) fn operand(&mut self, index: usize, role: Role) -> Value {
        self.operand_at(index, role, 0).unwrap_or(Value::constant(0))
    }

    pub(super) fn register(&mut self, index: usize, registers: Registers) -> Value {
        self.value(index, registers.first(), 0)
    }

    /// Whether, through copies and selections, `register` may hold what one of `sources` wrote.
    pub(super) fn may_come_from(&mut self, index: usize, register: u16, sources: &[usize]) -> bool {
        let mut pending = vec![(index, register)];
        for _ in 0..MOST_DEPTH {
            let Some((index, register)) = pending.pop() else { break };
            let Origin::Step(writer) = self.origin(index, register) else { continue };
            let step = &self.function.steps[writer];
            if sources.contains(&writer) {
                return true;
            }
            if let (Operation::Move | Operation::Select, Some(written)) =
                (step.operation, self.function.registers(step, Role::Dst))
            {
                let copied = [Role::Src0, Role::Src1]
                    .into_iter()
                    .filter_map(|role| self.function.registers(step, role));
                pending.extend(copied.map(|source| {
                    (writer, source.first() + register.saturating_sub(written.first()))
                }));
            }
        }
        false
    }

    fn operand_at(&mut self, index: usize, role: Role, depth: u8) -> Option<Value> {
        let step = &self.function.steps[index];
        if let Some(registers) = self.function.registers(step, role) {
            return Some(self.value(index, registers.first(), depth));
        }
        match step.instruction.operand(role)? {
            Operand::Constant(value) => Some(Value::constant((value as i32).into())),
            _ => None,
        }
    }

    /// What `register` holds just before step `index`.
    fn value(&mut self, index: usize, register: u16, depth: u8) -> Value {
        let origin = self.origin(index, register);
        let opaque = Value { root: Some(Root { origin, register }), low: 0, high: 0 };
        match origin {
            Origin::Entry
                if register == Registers::VGPRS.first() && self.function.descriptor().is_some() =>
            {
                WORK_ITEM
            }
            Origin::Step(writer) if depth < MOST_DEPTH => {
                if let Some(&known) = self.results.get(&(writer, register)) {
                    return known;
                }
                let value = self.result(writer, register, depth + 1).unwrap_or(opaque);
                self.results.insert((writer, register), value);
                value
            }
            _ => opaque,
        }
    }

    fn result(&mut self, index: usize, register: u16, depth: u8) -> Option<Value> {
        use Operation::*;
        let step = &self.function.steps[index];
        let is_low_word = self.function.registers(step, Role::Dst)?.first() == register;
        let is_copy = step.operation == Move || step.is(Class::READFIRSTLANE);
        if !is_low_word || step.may_be_relative() || step.operation == Other && !is_copy {
            return None;
        }
        let a = self.operand_at(index, Role::Src0, depth)?;
        if is_copy {
            return Some(a);
        }
        // `s_addk` and `s_mulk` read their destination.
        let second =
            if step.instruction.operand(Role::Src1).is_some() { Role::Src1 } else { Role::Src2 };
        let b = self.operand_at(index, second, depth)?;
        let power = |amount: Value| Some(1 << (amount.as_constant()? & 31));
        match step.operation {
            Add => a.plus(b),
            Subtract => a.plus(Value::constant(b.as_constant()?.checked_neg()?)),
            ShiftLeft => a.times(power(b)?),
            ShiftLeftReversed => b.times(power(a)?),
            Multiply => {
                b.as_constant().and_then(|b| a.times(b)).or_else(|| b.times(a.as_constant()?))
            }
            // Only a value known to reach 0 keeps the low bound a value that really occurs.
            And => [(a, b), (b, a)].into_iter().find_map(|(mask, other)| {
                let mask = mask.as_constant().filter(|&mask| mask >= 0)?;
                let known = other.as_constant().map(|other| Value::constant(other & mask));
                let from_zero = other.root.is_none() && other.low == 0;
                known.or(from_zero.then_some(Value { high: mask.min(other.high), ..other }))
            }),
            _ => None,
        }
    }

    fn origin(&mut self, index: usize, register: u16) -> Origin {
        let function = self.function;
        if self.writers.is_empty() {
            self.writers = vec![Vec::new(); Registers::LIMIT];
            for (index, step) in function.steps.iter().enumerate() {
                for register in function.writes(step).flat_map(|write| write.registers.indices()) {
                    self.writers[register].push(index as u32);
                }
            }
        }
        let block = function.block_of(index);
        if let Some(writer) = self.last_writer(register, function.blocks[block].steps.start..index)
        {
            return Origin::Step(writer);
        }
        if let Some(&known) = self.origins.get(&(block, register)) {
            return known;
        }
        let origin = self.only_origin(block, register).unwrap_or(Origin::Join(block));
        self.origins.insert((block, register), origin);
        origin
    }

    fn last_writer(&self, register: u16, steps: std::ops::Range<usize>) -> Option<usize> {
        let writers = self.writers.get(usize::from(register))?;
        let before = writers.partition_point(|&writer| (writer as usize) < steps.end);
        writers[..before]
            .last()
            .map(|&writer| writer as usize)
            .filter(|&writer| writer >= steps.start)
    }

    /// The one definition that reaches the start of `block`, if only one does.
    fn only_origin(&self, block: usize, register: u16) -> Option<Origin> {
        let mut found = None;
        let mut is_only = |origin| *found.get_or_insert(origin) == origin;
        let mut reached = vec![block];
        let mut next = 0;
        while let Some(&block) = reached.get(next) {
            next += 1;
            if next > MOST_BLOCKS
                || self.function.entries.contains(&block) && !is_only(Origin::Entry)
            {
                return None;
            }
            for &predecessor in self.function.predecessors(block) {
                let before = &self.function.blocks[predecessor];
                match self.last_writer(register, before.steps.clone()) {
                    _ if before.exit != Exit::Local => return None,
                    Some(writer) if !is_only(Origin::Step(writer)) => return None,
                    None if !reached.contains(&predecessor) => reached.push(predecessor),
                    _ => {}
                }
            }
        }
        found
    }
}
