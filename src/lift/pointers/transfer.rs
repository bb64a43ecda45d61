//! What each instruction does to the values that are being followed.

use std::ops::Range;
use std::rc::Rc;

use wavemend_decoder::{Access, Class, Operation, Registers, Role};

use super::value::{Location, Offset, Sum, Value, Values, Word};
use super::{Addend, Destination, LITERAL_OFFSET, RETURN_PAIR, Reference, Traced, involves_pc};
use crate::code_object::{CodeObject, CodeRelocation};
use crate::lift::{Function, Step};

pub(super) struct Tracer<'a> {
    pub object: &'a CodeObject<'a>,
    pub function: &'a Function,
    pub values: &'a mut Values,
    pub found: &'a mut Traced,
}

/// The low and high words that an instruction writes to its destination, where they matter.
type Words = [Option<Value>; 2];

fn pair(make: impl Fn(Word) -> Value) -> Words {
    [Some(make(Word::Low)), Some(make(Word::High))]
}

fn address_pair(targets: Rc<[u64]>) -> Words {
    pair(|word| Value::Address { targets: targets.clone(), word })
}

impl Tracer<'_> {
    pub(super) fn run(&mut self, steps: Range<usize>) {
        let function = self.function;
        // Only on the way to an address does a constant matter.
        let is_computing = self.values.has_unfinished(Registers::ALL)
            || function.operations.has_any(&[Operation::GetPc])
                && function.steps[steps.clone()]
                    .iter()
                    .any(|step| step.operation == Operation::GetPc);
        let mut followed = self.values.footprint();
        for index in steps {
            let step = &function.steps[index];
            if step.footprint.meets(followed)
                || involves_pc(step)
                || is_computing && step.is(Class::SALU)
            {
                self.step(index, step);
                followed = self.values.footprint();
            }
        }
        // An offset is used within a few instructions, and carrying it further only costs time.
        self.values.retain(|_, value| !matches!(value, Value::Offset(_)));
    }

    fn step(&mut self, index: usize, step: &Step) {
        if step.is(Class::WRITELANE) && self.write_lane(step).is_some() {
            return;
        }
        let mut carry = None;
        let words = self.evaluate(index, step, &mut carry);
        let mut reads = self.function.reads(step);
        let is_unfinished = |it: &Access| {
            it.registers != Registers::SCC && self.values.has_unfinished(it.registers)
        };
        if words.is_none() && (reads.any(is_unfinished) || self.offsets_code_address(step)) {
            self.found.escapes.push(step.address);
        }
        for write in self.function.writes(step) {
            self.values.retain(|location, _| !location.is_in(write.registers));
        }
        if let (Some(words), Some(written)) = (words, self.function.registers(step, Role::Dst)) {
            for (register, value) in written.indices().zip(words) {
                self.values.set(Location::of(register as u16), value);
            }
        }
        if carry.is_some() {
            self.values.set(Location::of(Registers::SCC.first()), carry);
        }
    }

    /// Whether it adds to the address of a function or a return. What that leads to may move apart.
    fn offsets_code_address(&self, step: &Step) -> bool {
        let roles: &[Role] = match step.operation {
            Operation::Add | Operation::Subtract => &[Role::Src0, Role::Src1, Role::Src2],
            _ if step.is(Class::PREFETCH) || !step.is(Class::LOAD) => &[],
            _ if step.instruction.memory_offset() == Some(0)
                && self.function.registers(step, Role::Offset).is_none() =>
            {
                &[]
            }
            _ => &[Role::Base],
        };
        let is_entered = |&target: &u64| {
            let call =
                self.function.step_at(target.wrapping_sub(4)).map(|it| &self.function.steps[it]);
            call.is_some_and(|it| matches!(it.operation, Operation::Call | Operation::SwapPc))
                || !self.object.function_symbols_at(target).is_empty()
        };
        roles.iter().any(|&role| {
            matches!(&self.source(step, role)[0], Some(Value::Address { targets, .. }) if targets.iter().any(is_entered))
        })
    }

    /// `None` if the instruction is no part of a known idiom.
    fn evaluate(&mut self, index: usize, step: &Step, carry: &mut Option<Value>) -> Option<Words> {
        use Operation::*;
        if step.is(Class::READLANE) {
            return Some([self.values.get(self.lane(step, Role::Src0)?).cloned(), None]);
        }
        if step.is(Class::SMEM) && step.operation != PrefetchPcRelative {
            return self.scalar_access(step);
        }
        if !step.is(Class::SALU | Class::SMEM) {
            return None;
        }
        match step.operation {
            GetPc => Some(pair(|word| Value::Pc { base: step.end(), word })),
            Call => Some(address_pair([step.end()].into())),
            SetPc | SwapPc => {
                let destination = self.destination(index, step);
                let is_known = !destination.addresses().is_empty();
                self.found.jumps.insert(index, destination);
                let is_clouded = !is_known && self.reads_unfinished(step);
                (!is_clouded).then(|| address_pair([step.end()].into()))
            }
            AddPc => {
                let offset = step.constant(Role::Src0)?;
                let target = self.refer(step.end(), offset, Addend::Wide { add: step.address });
                self.found.jumps.insert(index, Destination::Addresses(vec![target]));
                Some(Words::default())
            }
            PrefetchPcRelative => {
                let offset = step.instruction.memory_offset()?.into();
                self.refer(step.end(), offset, Addend::MemoryOffset { access: step.address });
                Some(Words::default())
            }
            Move => Some(match step.constant(Role::Src0) {
                Some(value) => [literal_offset(step, value), None],
                None => self.source(step, Role::Src0),
            }),
            // gfx12 leaves the top 16 bits of the PC zero, and code extends its sign.
            SignExtend16 => match self.source(step, Role::Src0) {
                [high @ Some(Value::Pc { word: Word::High, .. }), _] => Some([high, None]),
                _ => None,
            },
            Absolute => match self.source(step, Role::Src0) {
                [Some(Value::Offset(offset)), _] => {
                    let signed = offset.value as i32;
                    let is_negated = offset.is_negated != (signed < 0);
                    let absolute = Offset { value: signed.unsigned_abs(), is_negated, ..offset };
                    Some([Some(Value::Offset(absolute)), None])
                }
                _ => None,
            },
            Select => {
                let [mut chosen, other] =
                    [Role::Src0, Role::Src1].map(|role| self.source(step, role));
                for (word, other) in chosen.iter_mut().zip(&other) {
                    *word = super::value::join(word.as_ref(), other.as_ref());
                }
                Some(chosen)
            }
            Add | Subtract => {
                let words = self.add(step)?;
                *carry = words[0].clone().filter(|low| matches!(low, Value::Sum(_)));
                Some(words)
            }
            AddCarry | SubtractBorrow => self.add_carry(step),
            _ => None,
        }
    }

    fn reads_unfinished(&self, step: &Step) -> bool {
        self.function.reads(step).any(|read| self.values.has_unfinished(read.registers))
    }

    fn source(&self, step: &Step, role: Role) -> Words {
        let mut words = Words::default();
        let registers = self.function.registers(step, role).map_or(0..0, Registers::indices);
        for (word, register) in words.iter_mut().zip(registers) {
            *word = self.values.get(Location::of(register as u16)).cloned();
        }
        words
    }

    /// The lane of the VGPR in `role` that a lane instruction names by a constant.
    fn lane(&self, step: &Step, role: Role) -> Option<Location> {
        let lane = u8::try_from(step.constant(Role::Src1)?).ok()?;
        Some(Location { register: self.function.registers(step, role)?.first(), lane: Some(lane) })
    }

    fn write_lane(&mut self, step: &Step) -> Option<()> {
        let lane = self.lane(step, Role::Dst)?;
        let [value, _] = self.source(step, Role::Src0);
        self.values.set(lane, value);
        Some(())
    }

    fn destination(&self, index: usize, step: &Step) -> Destination {
        use Value::{Address, Pc, ReturnAddress};
        use Word::{High, Low};
        let Some(registers) = self.function.registers(step, Role::Src0) else {
            return Destination::Constant;
        };
        match self.source(step, Role::Src0) {
            [Some(Address { targets, word: Low }), Some(Address { targets: same, word: High })]
                if targets == same =>
            {
                if targets.is_empty() {
                    return Destination::Constant;
                }
                Destination::Addresses(targets.to_vec())
            }
            [Some(Pc { base, word: Low }), Some(Pc { word: High, .. })] => {
                Destination::Addresses(vec![base])
            }
            [Some(ReturnAddress(Low)), Some(ReturnAddress(High))] => Destination::ReturnAddress,
            _ if self.is_sum(index, registers) => Destination::Computed,
            _ if registers == RETURN_PAIR => Destination::ReturnRegister,
            _ => Destination::Unknown,
        }
    }

    /// Whether arithmetic in the block of step `index` gave the registers their value. Only where
    /// the function reads the program counter can that hide a distance within the object.
    fn is_sum(&self, index: usize, registers: Registers) -> bool {
        use Operation::*;
        let first = self.function.blocks[self.function.block_of(index)].steps.start;
        let writer = self.function.steps[first..index]
            .iter()
            .rfind(|step| self.function.overwrites(step, registers));
        self.function.operations.has_any(&[GetPc])
            && writer.is_some_and(|step| {
                matches!(step.operation, Add | AddCarry | Subtract | SubtractBorrow)
            })
    }

    /// A load or prefetch at an offset from the bare PC, or a load from the GOT.
    fn scalar_access(&mut self, step: &Step) -> Option<Words> {
        let offset = i64::from(step.instruction.memory_offset()?);
        let has_register_offset = self.function.registers(step, Role::Offset).is_some();
        match self.source(step, Role::Base) {
            // A prefetch that misses its mark costs time and no more.
            _ if has_register_offset && !step.is(Class::PREFETCH) => None,
            [Some(Value::Pc { base, word: Word::Low }), Some(Value::Pc { .. })] => {
                self.refer(base, offset, Addend::MemoryOffset { access: step.address });
                Some(Words::default())
            }
            [Some(Value::Address { targets, word: Word::Low }), Some(_)] if targets.len() == 1 => {
                let loaded = self.object.got_entry(targets[0].wrapping_add_signed(offset))?;
                Some(address_pair([loaded].into()))
            }
            _ => None,
        }
    }

    /// Of two addends, the role of the one that `is_wanted` and the role of the other.
    fn find_addend(
        &self,
        step: &Step,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Option<(Value, Role)> {
        let commutes = matches!(step.operation, Operation::Add | Operation::AddCarry);
        // The immediate of `s_addk` is its first source, and its register the third.
        let orders = [(Role::Src0, Role::Src1), (Role::Src1, Role::Src0), (Role::Src2, Role::Src0)];
        orders[..if commutes { 3 } else { 1 }].iter().find_map(|&(role, other)| {
            let [value, _] = self.source(step, role);
            Some((value.filter(&is_wanted)?, other))
        })
    }

    fn add(&mut self, step: &Step) -> Option<Words> {
        let is_subtracted = step.operation == Operation::Subtract;
        let is_low_pc = |value: &Value| matches!(value, Value::Pc { word: Word::Low, .. });
        let Some((Value::Pc { base, .. }, other)) = self.find_addend(step, is_low_pc) else {
            return self.add_constants(step).map(|sum| [Some(sum), None]);
        };
        if self.function.registers(step, Role::Dst)?.count() == 2 {
            let addend = step.constant(other).filter(|_| !is_subtracted)?;
            let targets = match self.relocation(step) {
                Some(relocation) => self.refer_relocated(base, step.address, None, relocation),
                None => [self.refer(base, addend, Addend::Wide { add: step.address })].into(),
            };
            return Some(self.worth_following(targets));
        }
        let (operand, temporary) = match (step.constant(other), self.source(step, other)) {
            (Some(value), _) => (value as u32, None),
            (None, [Some(Value::Offset(offset)), _]) => (offset.value, Some(offset)),
            _ => return None,
        };
        let sum = Sum { base, low: step.address, operand, is_subtracted, temporary };
        Some([Some(Value::Sum(sum)), None])
    }

    /// Tensile builds a branch offset as a literal plus 4.
    fn add_constants(&self, step: &Step) -> Option<Value> {
        let [a, b] = [Role::Src0, Role::Src1].map(|role| step.constant(role));
        let sum = a?.wrapping_add(b?);
        literal_offset(step, sum).filter(|_| step.operation == Operation::Add)
    }

    fn add_carry(&mut self, step: &Step) -> Option<Words> {
        let &Value::Sum(sum) = self.values.get(Location::of(Registers::SCC.first()))? else {
            return None;
        };
        let high_pc = Value::Pc { base: sum.base, word: Word::High };
        let (_, other) = self.find_addend(step, |value| *value == high_pc)?;
        let operand = step.constant(other)? << 32 | i64::from(sum.operand);
        if sum.is_subtracted != (step.operation == Operation::SubtractBorrow) {
            return None;
        }

        let low_step = &self.function.steps[self.function.step_at(sum.low)?];
        let targets = if let Some(relocation) = self.relocation(low_step) {
            self.refer_relocated(sum.base, sum.low, Some(step.address), relocation)
        } else {
            let addend = match sum.temporary {
                Some(offset) => Addend::Temporary {
                    constant: offset.source,
                    negated: offset.is_negated != sum.is_subtracted,
                },
                None => {
                    Addend::Pair { low: sum.low, high: step.address, subtracted: sum.is_subtracted }
                }
            };
            let distance = if sum.is_subtracted { operand.wrapping_neg() } else { operand };
            [self.refer(sum.base, distance, addend)].into()
        };

        let [low, high] = self.worth_following(targets);
        self.values.retain(|_, value| match (&*value, &low) {
            (Value::Sum(other), Some(low)) if *other == sum => {
                *value = low.clone();
                true
            }
            (Value::Sum(other), None) => *other != sum,
            _ => true,
        });
        Some([high, None])
    }

    /// The address of ordinary data leads to no jump, so it is dropped.
    fn worth_following(&self, targets: Rc<[u64]>) -> Words {
        let is_code = |target: u64| {
            let mut sections = self.object.code_sections().iter();
            sections.any(|it| (it.address..=it.address + it.bytes.len() as u64).contains(&target))
        };
        let leads_on = |&target: &u64| is_code(target) || self.object.got_entry(target).is_some();
        if targets.iter().all(leads_on) { address_pair(targets) } else { Words::default() }
    }

    fn relocation(&self, step: &Step) -> Option<CodeRelocation> {
        step.instruction.literal()?;
        self.object.code_relocation(step.address + LITERAL_OFFSET)
    }

    fn refer(&mut self, base: u64, distance: i64, addend: Addend) -> u64 {
        let target = base.wrapping_add_signed(distance);
        self.found.references.push(Reference { base, target, addend });
        target
    }

    /// The linker will store the symbol's distance from the literal, not from `base`.
    fn refer_relocated(
        &mut self,
        base: u64,
        low: u64,
        high: Option<u64>,
        relocation: CodeRelocation,
    ) -> Rc<[u64]> {
        let symbol = relocation.target.filter(|_| !relocation.is_got);
        let distance = symbol.map_or(0, |symbol| symbol.wrapping_sub(low + LITERAL_OFFSET) as i64);
        let target = self.refer(base, distance, Addend::Relocated { low, high });
        symbol.map(|_| target).into_iter().collect()
    }
}

/// Only a literal can be rewritten to another offset.
fn literal_offset(step: &Step, value: i64) -> Option<Value> {
    step.instruction.literal()?;
    Some(Value::Offset(Offset { value: value as u32, source: step.address, is_negated: false }))
}
