//! What each instruction does to the values that are being followed.

use std::rc::Rc;

use wavemend_decoder::{Access, Class, Operation, Registers, Role};

use super::value::{Location, Offset, Sum, Targets, Value, Values, Word};
use super::{Destination, RETURN_ADDRESS, Traced, involves_pc};
use crate::code_object::{CodeObject, CodeRelocation};
use crate::ir::{Form, Function, Inst, InstId, InstRange, LITERAL_OFFSET, Part, Reference};

const SIGN_TEST: &str = "s_cmp_ge_i32";

pub(super) struct Tracer<'a> {
    pub object: &'a CodeObject<'a>,
    pub function: &'a Function,
    /// Every instruction that involves the program counter, in order.
    pub uses_of_pc: &'a [InstId],
    pub values: &'a mut Values,
    pub found: &'a mut Traced,
}

/// The low and high words that an instruction writes to its destination, where they matter.
type Words = [Option<Value>; 2];

fn pair(make: impl Fn(Word) -> Value) -> Words {
    [Some(make(Word::Low)), Some(make(Word::High))]
}

fn address_pair(targets: Vec<u64>) -> Words {
    let targets = Rc::new(targets);
    pair(|word| Value::Address { targets: Targets(targets.clone()), word })
}

impl Tracer<'_> {
    pub(super) fn run(&mut self, insts: InstRange) {
        let function = self.function;
        let later = &self.uses_of_pc[self.uses_of_pc.partition_point(|&it| it < insts.start)..];
        let uses = &later[..later.iter().take_while(|&&it| insts.contains(it)).count()];
        if uses.is_empty() && self.values.is_empty() {
            return;
        }
        if self.is_dead_arm(insts) {
            self.found.jumps.insert(insts.last(), Destination::Never);
            *self.values = Values::default();
            return;
        }
        // Only on the way to an address does a constant matter.
        let is_computing = self.values.has_unfinished(Registers::ALL)
            || uses.iter().any(|&it| function[it].operation == Operation::GetPc);
        let mut followed = self.values.footprint();
        for (index, inst) in function.enumerate(insts) {
            if inst.filter.meets(followed) && self.values.are_among(function.accesses(inst))
                || involves_pc(inst)
                || is_computing && inst.is(Class::SALU)
            {
                self.inst(index, inst);
                followed = self.values.footprint();
            }
        }
        // An offset is used within a few instructions, and carrying it further only costs time.
        if self.decided_branch(insts.last()).is_none() {
            self.values.retain(|_, value| !matches!(value, Value::Offset(_) | Value::Decided(_)));
        }
    }

    /// Whether the instruction is a branch that is always taken, or never.
    fn decided_branch(&self, branch: InstId) -> Option<bool> {
        let &Value::Decided(scc) = self.values.get(Location::of(Registers::SCC.first()))? else {
            return None;
        };
        match self.function[branch].operation {
            Operation::BranchScc0 => Some(!scc),
            Operation::BranchScc1 => Some(scc),
            _ => None,
        }
    }

    /// Tensile's long branch tests the sign of a constant offset, and has a jump for each sign.
    fn is_dead_arm(&self, insts: InstRange) -> bool {
        if self.function[insts.last()].operation != Operation::SetPc {
            return false;
        }
        let cfg = &self.function.cfg;
        let block = cfg.block_of(insts.start);
        let &[before] = cfg.predecessors(block) else { return false };
        let &[taken, _] = cfg.successors(before) else { return false };
        self.decided_branch(cfg[before].insts.last()) == Some(block != taken)
    }

    fn inst(&mut self, index: InstId, inst: &Inst) {
        if inst.is(Class::WRITELANE) && self.write_lane(inst).is_some() {
            return;
        }
        let mut carry = None;
        let words = self.evaluate(index, inst, &mut carry);
        let mut reads = self.function.reads(inst);
        let is_unfinished = |it: &Access| {
            it.registers != Registers::SCC && self.values.has_unfinished(it.registers)
        };
        if words.is_none() && (reads.any(is_unfinished) || self.offsets_code_address(inst)) {
            self.found.escapes.push(inst.address);
        }
        for write in self.function.writes(inst) {
            self.values.retain(|location, _| !location.is_in(write.registers));
        }
        if let (Some(words), Some(written)) = (words, self.function.registers(inst, Role::Dst)) {
            for (register, value) in written.indices().zip(words) {
                self.values.set(Location::of(register as u16), value);
            }
        }
        if carry.is_some() {
            self.values.set(Location::of(Registers::SCC.first()), carry);
        }
    }

    /// Whether it adds to the address of a function or a return. What that leads to may move apart.
    fn offsets_code_address(&self, inst: &Inst) -> bool {
        let roles: &[Role] = match inst.operation {
            Operation::Add | Operation::Subtract => &[Role::Src0, Role::Src1, Role::Src2],
            _ if inst.is(Class::PREFETCH) || !inst.is(Class::LOAD) => &[],
            _ if inst.instruction.memory_offset() == Some(0)
                && self.function.registers(inst, Role::Offset).is_none() =>
            {
                &[]
            }
            _ => &[Role::Base],
        };
        let is_entered = |&target: &u64| {
            let call = self.function.inst_at(target.wrapping_sub(4)).map(|it| &self.function[it]);
            call.is_some_and(|it| matches!(it.operation, Operation::Call | Operation::SwapPc))
                || !self.object.function_symbols_at(target).is_empty()
        };
        roles.iter().any(|&role| {
            matches!(&self.source(inst, role)[0], Some(Value::Address { targets, .. }) if targets.iter().any(is_entered))
        })
    }

    /// `None` if the instruction is no part of a known idiom.
    fn evaluate(&mut self, index: InstId, inst: &Inst, carry: &mut Option<Value>) -> Option<Words> {
        use Operation::*;
        if inst.is(Class::READLANE) {
            return Some([self.values.get(self.lane(inst, Role::Src0)?).cloned(), None]);
        }
        if inst.is(Class::SMEM) && inst.operation != PrefetchPcRelative {
            return self.scalar_access(inst);
        }
        if !inst.is(Class::SALU | Class::SMEM) {
            return None;
        }
        match inst.operation {
            GetPc => Some(pair(|word| Value::Pc { base: inst.end(), word })),
            Call => Some(address_pair(vec![inst.end()])),
            SetPc | SwapPc => {
                let destination = self.destination(index, inst);
                let is_known = !destination.addresses().is_empty();
                self.found.jumps.insert(index, destination);
                let is_ambiguous = !is_known && self.reads_unfinished(inst);
                (!is_ambiguous).then(|| address_pair(vec![inst.end()]))
            }
            AddPc => {
                let offset = inst.constant(Role::Src0)?;
                let target = self.refer(inst.end(), offset, inst.address, Part::Whole);
                self.found.jumps.insert(index, Destination::Addresses(vec![target]));
                Some(Words::default())
            }
            PrefetchPcRelative => {
                let offset = inst.instruction.memory_offset()?.into();
                self.refer(inst.end(), offset, inst.address, Part::MemoryOffset);
                Some(Words::default())
            }
            Move => Some(match inst.constant(Role::Src0) {
                Some(value) => [literal_offset(inst, value), None],
                None => self.source(inst, Role::Src0),
            }),
            // gfx12 leaves the top 16 bits of the PC zero, and code extends its sign.
            SignExtend16 => match self.source(inst, Role::Src0) {
                [high @ Some(Value::Pc { word: Word::High, .. }), _] => Some([high, None]),
                _ => None,
            },
            Absolute => match self.source(inst, Role::Src0) {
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
                    [Role::Src0, Role::Src1].map(|role| self.source(inst, role));
                for (word, other) in chosen.iter_mut().zip(&other) {
                    *word = super::value::join(word.as_ref(), other.as_ref());
                }
                Some(chosen)
            }
            Add | Subtract => {
                let words = self.add(inst)?;
                *carry = words[0].clone().filter(|low| matches!(low, Value::Sum(_)));
                Some(words)
            }
            AddCarry | SubtractBorrow => self.add_carry(inst),
            _ if inst.instruction.mnemonic() == SIGN_TEST
                && inst.constant(Role::Src1) == Some(0) =>
            {
                let [Some(Value::Offset(offset)), _] = self.source(inst, Role::Src0) else {
                    return None;
                };
                // The linker or a relative move may have put another value there.
                if self.object.relocation_at(offset.source + LITERAL_OFFSET).is_some()
                    || self.function.classes.contains(Class::MOVREL)
                {
                    return None;
                }
                *carry = Some(Value::Decided(offset.value as i32 >= 0));
                Some(Words::default())
            }
            _ => None,
        }
    }

    fn reads_unfinished(&self, inst: &Inst) -> bool {
        self.function.reads(inst).any(|read| self.values.has_unfinished(read.registers))
    }

    fn source(&self, inst: &Inst, role: Role) -> Words {
        let mut words = Words::default();
        let registers = self.function.registers(inst, role).map_or(0..0, Registers::indices);
        for (word, register) in words.iter_mut().zip(registers) {
            *word = self.values.get(Location::of(register as u16)).cloned();
        }
        words
    }

    /// The lane of the VGPR in `role` that a lane instruction names by a constant.
    fn lane(&self, inst: &Inst, role: Role) -> Option<Location> {
        let lane = u8::try_from(inst.constant(Role::Src1)?).ok()?;
        Some(Location { register: self.function.registers(inst, role)?.first(), lane: Some(lane) })
    }

    fn write_lane(&mut self, inst: &Inst) -> Option<()> {
        let lane = self.lane(inst, Role::Dst)?;
        let [value, _] = self.source(inst, Role::Src0);
        self.values.set(lane, value);
        Some(())
    }

    fn destination(&self, index: InstId, inst: &Inst) -> Destination {
        use Value::{Address, Pc, ReturnAddress};
        use Word::{High, Low};
        let Some(registers) = self.function.registers(inst, Role::Src0) else {
            return Destination::Constant;
        };
        match self.source(inst, Role::Src0) {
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
            _ if registers == RETURN_ADDRESS => Destination::ReturnRegister,
            _ => Destination::Unknown,
        }
    }

    /// Whether arithmetic in the block of instruction `index` gave the registers their value. Only where
    /// the function reads the program counter can that hide a distance within the object.
    fn is_sum(&self, index: InstId, registers: Registers) -> bool {
        use Operation::*;
        let earlier = &self.function[self.function.earlier_in_block(index)];
        let writer = earlier.iter().rfind(|inst| self.function.overwrites(inst, registers));
        self.function.operations.has_any(&[GetPc])
            && writer.is_some_and(|inst| {
                matches!(inst.operation, Add | AddCarry | Subtract | SubtractBorrow)
            })
    }

    /// A load or prefetch at an offset from the bare PC, or a load from the GOT.
    fn scalar_access(&mut self, inst: &Inst) -> Option<Words> {
        let offset = i64::from(inst.instruction.memory_offset()?);
        let has_register_offset = self.function.registers(inst, Role::Offset).is_some();
        match self.source(inst, Role::Base) {
            // A prefetch that misses its mark costs time and no more.
            _ if has_register_offset && !inst.is(Class::PREFETCH) => None,
            [Some(Value::Pc { base, word: Word::Low }), Some(Value::Pc { .. })] => {
                self.refer(base, offset, inst.address, Part::MemoryOffset);
                Some(Words::default())
            }
            [Some(Value::Ambiguous(base)), _] if inst.is(Class::PREFETCH) => {
                if let Some(base) = base {
                    self.refer(base, offset, inst.address, Part::MemoryOffset);
                }
                Some(Words::default())
            }
            [Some(Value::Address { targets, word: Word::Low }), Some(_)] if targets.len() == 1 => {
                let loaded = self.object.got_entry(targets[0].wrapping_add_signed(offset))?;
                Some(address_pair(vec![loaded]))
            }
            _ => None,
        }
    }

    /// Of two addends, the role of the one that `is_wanted` and the role of the other.
    fn find_addend(
        &self,
        inst: &Inst,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Option<(Value, Role)> {
        let commutes = matches!(inst.operation, Operation::Add | Operation::AddCarry);
        // The immediate of `s_addk` is its first source, and its register the third.
        let orders = [(Role::Src0, Role::Src1), (Role::Src1, Role::Src0), (Role::Src2, Role::Src0)];
        orders[..if commutes { 3 } else { 1 }].iter().find_map(|&(role, other)| {
            let [value, _] = self.source(inst, role);
            Some((value.filter(&is_wanted)?, other))
        })
    }

    fn add(&mut self, inst: &Inst) -> Option<Words> {
        let is_subtracted = inst.operation == Operation::Subtract;
        let is_low_pc = |value: &Value| matches!(value, Value::Pc { word: Word::Low, .. });
        let Some((Value::Pc { base, .. }, other)) = self.find_addend(inst, is_low_pc) else {
            return self.add_constants(inst).map(|sum| [Some(sum), None]);
        };
        if self.function.registers(inst, Role::Dst)?.count() == 2 {
            let addend = inst.constant(other).filter(|_| !is_subtracted)?;
            let targets = match self.relocation(inst) {
                Some(relocation) => self.refer_relocated(base, inst.address, None, relocation),
                None => [self.refer(base, addend, inst.address, Part::Whole)].into(),
            };
            return Some(self.worth_following(targets));
        }
        let (operand, temporary) = match (inst.constant(other), self.source(inst, other)) {
            (Some(value), _) => (value as u32, None),
            (None, [Some(Value::Offset(offset)), _]) => (offset.value, Some(offset)),
            _ => return None,
        };
        let sum = Sum { base, low: inst.address, operand, is_subtracted, temporary };
        Some([Some(Value::Sum(sum)), None])
    }

    /// Tensile builds a branch offset as a literal plus 4.
    fn add_constants(&self, inst: &Inst) -> Option<Value> {
        let [a, b] = [Role::Src0, Role::Src1].map(|role| inst.constant(role));
        let sum = a?.wrapping_add(b?);
        literal_offset(inst, sum).filter(|_| inst.operation == Operation::Add)
    }

    fn add_carry(&mut self, inst: &Inst) -> Option<Words> {
        let &Value::Sum(sum) = self.values.get(Location::of(Registers::SCC.first()))? else {
            return None;
        };
        let high_pc = Value::Pc { base: sum.base, word: Word::High };
        let (_, other) = self.find_addend(inst, |value| *value == high_pc)?;
        let operand = inst.constant(other)? << 32 | i64::from(sum.operand);
        if sum.is_subtracted != (inst.operation == Operation::SubtractBorrow) {
            return None;
        }

        let low_inst = &self.function[self.function.inst_at(sum.low)?];
        let targets = if let Some(relocation) = self.relocation(low_inst) {
            self.refer_relocated(sum.base, sum.low, Some(inst.address), relocation)
        } else {
            let distance = if sum.is_subtracted { operand.wrapping_neg() } else { operand };
            let target = sum.base.wrapping_add_signed(distance);
            match sum.temporary {
                Some(offset) => self.refer_through_temporary(sum, offset, target),
                None => self.refer_in_halves(sum, inst.address, target),
            }
            [target].into()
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
    fn worth_following(&self, targets: Vec<u64>) -> Words {
        let is_code = |target: u64| {
            let mut sections = self.object.code_sections().iter();
            sections.any(|it| (it.address..=it.address + it.bytes.len() as u64).contains(&target))
        };
        let leads_on = |&target: &u64| is_code(target) || self.object.got_entry(target).is_some();
        if targets.iter().all(leads_on) { address_pair(targets) } else { Words::default() }
    }

    fn relocation(&self, inst: &Inst) -> Option<CodeRelocation> {
        inst.instruction.literal()?;
        self.object.code_relocation(inst.address + LITERAL_OFFSET)
    }

    /// One instruction holds the whole distance. Returns the target.
    fn refer(&mut self, base: u64, distance: i64, holder: u64, part: Part) -> u64 {
        let target = base.wrapping_add_signed(distance);
        self.found.references.push(Reference::new(holder, Form::Distance(part), base, target));
        target
    }

    /// An add and an add with carry, or the two subtractions.
    fn refer_in_halves(&mut self, sum: Sum, high: u64, target: u64) {
        for (holder, other, part) in [(sum.low, high, Part::Low), (high, sum.low, Part::High)] {
            let negated = Form::Derived { part, is_negated: true, bias: 0 };
            let form = if sum.is_subtracted { negated } else { Form::Distance(part) };
            let reference = Reference::new(holder, form, sum.base, target);
            self.found.references.push(Reference { other_half: Some(other), ..reference });
        }
    }

    /// The addend is in a register, which a literal was put in.
    fn refer_through_temporary(&mut self, sum: Sum, offset: Offset, target: u64) {
        let is_negated = offset.is_negated != sum.is_subtracted;
        let form = |bias| Form::Derived { part: Part::Low, is_negated, bias };
        let holder = self.function.inst_at(offset.source).map(|id| &self.function[id]);
        let literal = holder.and_then(|inst| inst.instruction.literal()).unwrap_or(0);
        let unbiased = form(0).constant(sum.base, target);
        let bias = (literal as i64 - unbiased) as i32;
        self.found.references.push(Reference::new(offset.source, form(bias), sum.base, target));
    }

    /// The linker will store the symbol's distance from the literal, not from `base`.
    fn refer_relocated(
        &mut self,
        base: u64,
        low: u64,
        high: Option<u64>,
        relocation: CodeRelocation,
    ) -> Vec<u64> {
        let symbol = relocation.target.filter(|_| !relocation.is_got);
        let distance = symbol.map_or(0, |symbol| symbol.wrapping_sub(low + LITERAL_OFFSET) as i64);
        let target = base.wrapping_add_signed(distance);
        for (holder, other_half) in [(low, high)].into_iter().chain(high.map(|it| (it, Some(low))))
        {
            let reference = Reference::new(holder, Form::Relocation, base, target);
            self.found.references.push(Reference { other_half, ..reference });
        }
        symbol.map(|_| target).into_iter().collect()
    }
}

/// Only a literal can be rewritten to another offset.
fn literal_offset(inst: &Inst, value: i64) -> Option<Value> {
    inst.instruction.literal()?;
    Some(Value::Offset(Offset { value: value as u32, source: inst.address, is_negated: false }))
}
