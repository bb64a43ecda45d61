//! All of a wave's registers: what they start with, and what each step does to them.

use wavemend_decoder::{Class, Operand, Property, Registers, Role};

use super::calculation::{Calculation, Expression};
use super::launch::{DISPATCH_ADDRESS, KERNARG_ADDRESS, LDS_APERTURE};
use super::scalar::{Lanes, Pending, Scalar, Scalars};
use super::slice::Step;
use super::spills::Spill;
use super::vector::{MAX_LANES, Results, Vector, Vectors, lanes_in};
use super::{Launch, Taint};
use crate::analysis::lanes::VECTORS;
use crate::code_object::{InitialValue, KernelDescriptor};
use crate::ir::hardware_register::{Bits, CLUSTER_STATUS, MEMORY_BASES};
use crate::ir::{Function, Inst, RegSet};

/// In `ttmp8`, the wave's number starts at this bit.
const WAVE_NUMBER_BIT: u32 = 25;
/// On gfx12.5, `ttmp6` describes the workgroup's cluster.
const CLUSTER_INFO: Registers = Registers::scalar(114, 1);
const WORK_ITEM_ID_BITS: usize = 10;
const FIRST_VECTOR: u16 = VECTORS.first();

pub(super) struct RegisterFile<'r> {
    launch: &'r Launch,
    pub scalars: Scalars,
    pub vectors: Vectors,
    spilled: Vectors,
    /// VSKIP. `None` if it is not known.
    pub skips_vector_insts: Option<bool>,
    /// For each of an instruction's two assignments.
    results: [Results; 2],
}

/// The registers that a callee must leave as it found them.
pub(super) struct Saved(Scalars, Vec<(usize, Vector)>);

impl<'r> RegisterFile<'r> {
    pub(super) fn new(launch: &'r Launch) -> Self {
        Self {
            launch,
            scalars: Scalars::new(launch.lanes),
            vectors: Vectors::default(),
            spilled: Vectors::default(),
            skips_vector_insts: None,
            results: Default::default(),
        }
    }

    pub(super) fn start(&mut self, descriptor: KernelDescriptor, wave: u32) {
        let Launch { shape: [x, y, z], lanes, workgroup_id, .. } = *self.launch;
        let active = (x * y * z - wave * lanes).min(lanes);
        self.scalars.start(u64::MAX >> (u64::BITS - active));
        self.vectors.start(lanes);
        self.spilled.start(lanes);
        self.skips_vector_insts = Some(false);
        for (registers, initial) in descriptor.initial_sgprs() {
            let (value, taint) = match initial {
                InitialValue::KernargPointer => (KERNARG_ADDRESS, Taint::EXACT),
                InitialValue::DispatchPointer => (DISPATCH_ADDRESS, Taint::EXACT),
                InitialValue::WorkgroupId(0) => (workgroup_id.into(), Taint::WORKGROUP_ID),
                InitialValue::WorkgroupId(_) => (0, Taint::WORKGROUP_ID),
                InitialValue::WaveInfo => ((wave << WAVE_NUMBER_BIT).into(), Taint::EXACT),
                InitialValue::PreloadedArguments { offset } => {
                    self.load_scalars(registers, Some(KERNARG_ADDRESS + u64::from(offset)));
                    continue;
                }
                _ => continue,
            };
            self.scalars.set(registers, value, taint);
        }
        if descriptor.processor().has(Property::Clusters) {
            self.scalars.set(CLUSTER_INFO, 0, Taint::WORKGROUP_ID);
        }

        let mut ids = [Vector::exact(|_| 0); 3];
        let first = wave * lanes;
        let mut id = [first % x, first / x % y, first / (x * y)];
        for lane in 0..MAX_LANES {
            ids.iter_mut().zip(id).for_each(|(vector, id)| vector.words[lane] = id);
            id = match id {
                [a, b, c] if a + 1 < x => [a + 1, b, c],
                [_, b, c] if b + 1 < y => [0, b + 1, c],
                [.., c] => [0, 0, c + 1],
            };
        }
        let ids = ids.iter().take(descriptor.work_item_ids() as usize);
        if descriptor.processor().has(Property::PackedWorkItemIds) {
            let mut packed = Vector::exact(|_| 0);
            for (id, shift) in ids.zip((0..).step_by(WORK_ITEM_ID_BITS)) {
                packed.words.iter_mut().zip(id.words).for_each(|(all, id)| *all += id << shift);
            }
            self.vectors.set(FIRST_VECTOR.into(), &packed);
        } else {
            VECTORS.indices().zip(ids).for_each(|(number, id)| self.vectors.set(number, id));
        }
    }

    /// The lanes in which a vector instruction runs.
    #[inline]
    pub(super) fn active(&mut self) -> Lanes {
        let lanes = self.scalars.active();
        match self.skips_vector_insts {
            Some(false) => lanes,
            Some(true) => Lanes { surely: 0, perhaps: 0, ..lanes },
            None => Lanes { surely: 0, ..lanes },
        }
    }

    #[inline]
    pub(super) fn execute(&mut self, function: &Function, step: &Step) {
        match *step {
            Step::Assign(ref it) if it.is_scalar => self.scalars.calculate(it),
            Step::Assign(ref it) => self.calculate(it),
            Step::Forget { registers, is_any_lane, is_from_lds } => {
                let taint = if is_from_lds { Taint::FROM_LDS } else { Taint::EXACT };
                self.forget(registers, is_any_lane, taint);
            }
            Step::ForgetRelative(base) => {
                let is_vector = base.first() >= FIRST_VECTOR;
                let file =
                    if is_vector { VECTORS } else { Registers::scalar(0, Registers::M0.first()) };
                let written = match self.scalars.get(Registers::M0).known() {
                    Some(index) => {
                        Registers::new(base.first() + u16::from(index as u8), base.count())
                    }
                    None => Registers::new(base.first(), u16::MAX),
                };
                written.intersection(file).inspect(|&it| self.forget(it, false, Taint::EXACT));
            }
            Step::MoveLane(id) => self.move_lane(function, &function[id]),
            Step::Permute(id) => self.permute(function, &function[id]),
            Step::Spill(Spill { registers, slots, is_store }) => {
                let active = self.active();
                for (register, slot) in registers.indices().zip(slots.indices()) {
                    match is_store {
                        true => self.spilled.write(slot, self.vectors.get(register), active),
                        false => self.vectors.write(register, self.spilled.get(slot), active),
                    }
                }
            }
            Step::Load(id) => self.load(function, &function[id]),
            Step::ReadHardwareRegister(id) => self.read_hardware_register(function, &function[id]),
            Step::SetIndex(id) => {
                let index = self.scalar_operand(&function[id], Role::Src0);
                self.scalars.set(Registers::M0, index.value & 0xff, index.taint());
                if index.known().is_none() {
                    self.scalars.forget(Registers::M0, index.taint());
                }
            }
            Step::SetVskip(id) => {
                let [bits, bit] =
                    [Role::Src0, Role::Src1].map(|it| self.scalar_operand(&function[id], it));
                self.skips_vector_insts =
                    bits.known().zip(bit.known()).map(|(bits, bit)| bits >> (bit & 31) & 1 != 0);
            }
            _ => {}
        }
    }

    fn calculate(&mut self, Calculation { first, second, .. }: &Calculation) {
        let active = self.active();
        if self.skips_vector_insts == Some(true) {
            return;
        }
        let result = self.evaluate(first, 0);
        let Some(second) = second else { return self.assign(first, 0, result, active) };
        let other = self.evaluate(second, 1);
        self.assign(first, 0, result, active);
        self.assign(second, 1, other, active);
    }

    /// Returns a scalar result, and leaves a vector one in `results[at]`.
    #[inline]
    fn evaluate(&mut self, expression: &Expression, at: usize) -> Option<Pending> {
        if expression.is_scalar {
            return Some(self.scalars.evaluate(expression));
        }
        self.vectors.evaluate(expression, &mut self.scalars, &mut self.results[at]);
        let is_mask = expression.dst.first() < FIRST_VECTOR;
        is_mask.then(|| self.results[at].lane_mask(&mut self.scalars))
    }

    #[inline]
    fn assign(&mut self, it: &Expression, at: usize, scalar: Option<Pending>, active: Lanes) {
        match scalar {
            Some(result) => self.scalars.assign(it, result),
            None => self.vectors.assign(it, &mut self.results[at], active),
        }
    }

    fn forget(&mut self, registers: Registers, is_any_lane: bool, taint: Taint) {
        if registers.first() < FIRST_VECTOR {
            return self.scalars.forget(registers, taint);
        }
        let lanes = if is_any_lane { u64::MAX } else { self.active().perhaps };
        self.vectors.forget(registers, lanes, taint);
    }

    pub(super) fn forget_all(&mut self, registers: &RegSet) {
        registers.iter().for_each(|register| self.forget(register, true, Taint::EXACT));
    }

    /// A callee keeps these on its stack, where the run cannot see them.
    pub(super) fn save(&self, preserved: RegSet) -> Saved {
        let numbers = preserved.iter().map(|it| usize::from(it.first()));
        let vectors = numbers
            .filter(|&it| it >= usize::from(FIRST_VECTOR))
            .map(|it| (it, self.vectors.get(it)));
        let known = vectors.filter(|it| it.1.known.known_lanes() != 0);
        Saved(
            self.scalars.clone(),
            known.map(|(number, vector)| (number, vector.copied())).collect(),
        )
    }

    pub(super) fn restore(&mut self, preserved: RegSet, Saved(scalars, vectors): &Saved) {
        for register in (preserved & Registers::SCALARS.into()).iter() {
            self.scalars.restore(register.first().into(), scalars);
        }
        for (number, saved) in vectors {
            if saved.known.known_lanes() & !self.vectors.get(*number).known.known_lanes() != 0 {
                self.vectors.set(*number, saved);
            }
        }
    }

    /// An absent operand, `null` and `off` are 0.
    fn scalar_operand(&self, inst: &Inst, role: Role) -> Scalar {
        match inst.instruction.operand(role) {
            Some(Operand::Registers(run)) if run.first() < FIRST_VECTOR => self.scalars.get(run),
            Some(Operand::Registers(_)) => Scalar { value: 0, taints: [Taint::UNKNOWN; 2] },
            Some(Operand::Constant(value)) => Scalar { value: value as u64, ..Scalar::default() },
            _ => Scalar::default(),
        }
    }

    /// One word of a vector operand in one lane. A scalar is the same in all.
    fn in_lane(&self, registers: Registers, lane: usize) -> Scalar {
        if registers.first() < FIRST_VECTOR {
            return self.scalars.get(registers);
        }
        let mut scalar = Scalar::default();
        for (word, number) in registers.indices().take(2).enumerate() {
            let Vector { words, known } = self.vectors.get(number);
            let is_known = known.known_lanes() >> lane & 1 != 0;
            scalar.value |= u64::from(words[lane]) << (32 * word);
            scalar.taints[word] =
                if is_known { known.taint.known() } else { known.taint.unknown() };
        }
        scalar
    }

    fn move_lane(&mut self, function: &Function, inst: &Inst) {
        let Some(dst) = function.registers(inst, Role::Dst) else { return };
        let lane = if inst.is(Class::READFIRSTLANE) {
            let Lanes { surely, perhaps, .. } = self.scalars.active();
            let first = lanes_in(perhaps).next().unwrap_or(0);
            (surely.trailing_zeros() == perhaps.trailing_zeros()).then_some(first)
        } else {
            let number = self.scalar_operand(inst, Role::Src1).known();
            number.map(|it| it as usize % self.launch.lanes as usize)
        };
        match (lane, function.registers(inst, Role::Src0)) {
            (Some(lane), _) if inst.is(Class::WRITELANE) && dst.first() >= FIRST_VECTOR => {
                let scalar = self.scalar_operand(inst, Role::Src0);
                let only = Lanes { surely: 1 << lane, perhaps: 1 << lane, taint: Taint::EXACT };
                let value = Vector::splat(scalar.value as u32, scalar.taints[0]);
                self.vectors.write(dst.first().into(), value.borrowed(), only);
            }
            (Some(lane), Some(source)) if dst.first() < FIRST_VECTOR => {
                let scalar = self.in_lane(source, lane);
                self.scalars.set(dst, scalar.value, scalar.taints[0]);
            }
            _ => self.forget(dst, true, Taint::EXACT),
        }
    }

    fn permute(&mut self, function: &Function, inst: &Inst) {
        let roles = [Role::Dst, Role::Address, Role::Data];
        let [Some(dst), Some(address), Some(data)] =
            roles.map(|role| function.registers(inst, role))
        else {
            return;
        };
        // Where waves may have 32 lanes, processors differ on the reach of the others.
        if self.launch.lanes == 64 && function.isa.processor().has(Property::Wave32) {
            return self.forget(dst, false, Taint::EXACT);
        }
        let (active, offset) =
            (self.active(), inst.instruction.memory_offset().unwrap_or(0) as u32);
        let [address, data] = [address, data].map(|it| self.vectors.get(it.first().into()));
        let last_lane = self.launch.lanes - 1;
        let source = |lane: usize| (address.words[lane].wrapping_add(offset) / 4) & last_lane;
        if data.known.known_lanes() & active.surely == 0 || address.known.known_lanes() == 0 {
            let taint = address.known.taint | data.known.taint;
            return self.vectors.forget(Registers::new(dst.first(), 1), active.perhaps, taint);
        }
        let mut result = Vector::exact(|lane| data.words[source(lane) as usize]);
        let known = match data.known.known_lanes() & active.surely {
            u64::MAX => u64::MAX,
            sources => (0..MAX_LANES).map(|lane| (sources >> source(lane) & 1) << lane).sum(),
        };
        result.known.unknown_lanes = !(known & address.known.known_lanes());
        result.known.taint = address.known.taint | data.known.taint;
        self.vectors.write(dst.first().into(), result.borrowed(), active);
    }

    fn read_hardware_register(&mut self, function: &Function, inst: &Inst) {
        let Some(dst) = function.registers(inst, Role::Dst) else { return };
        let has_clusters = function.isa.processor().has(Property::Clusters);
        let value = Bits::named_by(inst).and_then(|bits| match bits.register {
            MEMORY_BASES => Some(bits.read_from(LDS_APERTURE)),
            CLUSTER_STATUS if has_clusters => Some(0),
            _ => None,
        });
        self.scalars.set(
            dst,
            value.unwrap_or(0).into(),
            value.map_or(Taint::UNKNOWN, |_| Taint::EXACT),
        );
    }

    fn load(&mut self, function: &Function, inst: &Inst) {
        let Some(dst) = function.writes(inst).next().map(|it| it.registers) else { return };
        let offset = i64::from(inst.instruction.memory_offset().unwrap_or(0)) as u64;
        let base = self
            .scalar_operand(inst, Role::Base)
            .known()
            .filter(|_| !inst.is(Class::SCALAR_BUFFER));
        let extra = self.scalar_operand(inst, Role::Offset).known();
        let address =
            base.zip(extra).map(|(base, extra)| base.wrapping_add(extra).wrapping_add(offset));
        if dst.first() < FIRST_VECTOR {
            self.load_scalars(dst, address.or(inst.is(Class::SCALAR_BUFFER).then_some(0)));
            if dst.count() == 1 {
                let loaded = self.scalars.get(dst);
                let value = narrowed(inst, address.unwrap_or(0), loaded.value as u32);
                self.scalars.set(dst, value.into(), loaded.taint());
            }
            return;
        }

        let active = self.active();
        let registers = function.registers(inst, Role::Address);
        let by_lane = |lane| self.in_lane(registers?, lane).known();
        let mut by_lane = lanes_in(active.perhaps).map(by_lane);
        let first = by_lane.next().flatten().filter(|&first| by_lane.all(|it| it == Some(first)));
        let address = address.zip(first).map(|(base, first)| base.wrapping_add(first));
        for (word, number) in (0..).zip(dst.indices()) {
            let loaded = address.and_then(|address| {
                let (value, taint) = self.launch.read(address.wrapping_add(4 * word))?;
                Some(Vector::splat(narrowed(inst, address, value), taint))
            });
            self.vectors.write(
                number,
                loaded.as_ref().unwrap_or(&Vector::UNKNOWN).borrowed(),
                active,
            );
        }
    }

    fn load_scalars(&mut self, dst: Registers, address: Option<u64>) {
        for (word, number) in (0..).zip(dst.indices()) {
            let read = |address: u64| {
                self.launch.read(address).unwrap_or_else(|| self.launch.loaded(address))
            };
            let address = address.map(|it| it.wrapping_add(4 * word));
            let (value, taint) = address.map_or((0, Taint::UNKNOWN), read);
            self.scalars.set(Registers::new(number as u16, 1), value.into(), taint);
        }
    }
}

/// What a load of a byte or a short takes from the word around its address.
fn narrowed(inst: &Inst, address: u64, word: u32) -> u32 {
    let shifted = word >> (8 * (address % 4));
    match inst.instruction.mnemonic().rsplit('_').next() {
        Some("u8" | "ubyte") => (shifted as u8).into(),
        Some("i8" | "sbyte") => shifted as i8 as u32,
        Some("u16" | "ushort") => (shifted as u16).into(),
        Some("i16" | "sshort") => shifted as i16 as u32,
        _ => word,
    }
}
