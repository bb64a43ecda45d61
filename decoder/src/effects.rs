//! What an instruction reads, writes and counts.

use std::fmt;

use crate::slot::Content;
use crate::table::{Slot, Width};
use crate::{
    Access, Class, Counter, Counters, Field, Half, Instruction, Processor, Property, Registers,
    Role,
};

/// An image instruction may have 13 addresses, data that it reads and writes, two descriptors and EXEC.
/// `Effects::add` needs one spare element.
const MAX_ACCESSES: usize = 19;

/// Every register that an instruction reads and writes, with its class and the counters that it raises.
///
/// ```
/// use wavemend_decoder::{Counter, Isa, Registers, WaveSize};
///
/// let isa = Isa::new("gfx1100".parse()?, WaveSize::Wave32);
/// let effects = isa.assemble("global_load_b64 v[2:3], v0, s[4:5]")?.effects();
/// let written: Vec<_> = effects.writes().map(|access| access.registers).collect();
/// assert_eq!(written, [Registers::vector(2, 2)]);
/// assert!(effects.reads().any(|access| access.registers.overlaps(Registers::EXEC)));
/// assert!(effects.counters().contains(Counter::Vm));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Copy, Clone)]
pub struct Effects {
    class: Class,
    accesses: [Access; MAX_ACCESSES],
    count: u8,
    passes: u8,
    processor: Processor,
    raises: Option<Counter>,
}

const UNUSED: Access = Access {
    registers: Registers::new(0, 0),
    role: Role::Dst,
    is_write: false,
    half: Half::Whole,
    bank: 0,
};

impl Default for Access {
    /// An access to no register.
    fn default() -> Access {
        UNUSED
    }
}

impl Instruction {
    /// Works out its effects. VGPRs are those of its [banks](Self::vgpr_banks).
    #[inline(always)]
    pub fn effects(&self) -> Effects {
        let semantics = self.row.semantics();
        let mut effects = Effects {
            class: self.class(),
            accesses: [UNUSED; MAX_ACCESSES],
            count: 0,
            passes: semantics.passes,
            processor: self.isa.processor(),
            raises: semantics.raises,
        };
        for slot in self.form().slots() {
            if !slot.is_plain {
                effects.add_dependent(self, slot);
            } else if let Content::Registers(registers, half) = self.plain_content(slot) {
                effects.add(slot, registers, half);
            }
        }
        if self.vgpr_banks != 0 {
            effects.move_to_banks(self.vgpr_banks);
        }
        effects
    }
}

impl Effects {
    #[inline]
    fn push(&mut self, access: Access) {
        self.accesses[usize::from(self.count)] = access;
        self.count += 1;
    }

    /// Always stores a write and a read, but counts only those that exist. That avoids branches.
    #[inline(always)]
    fn add(&mut self, slot: &Slot, registers: Registers, half: Half) {
        for (role, is_write) in [(slot.write, true), (slot.read, false)] {
            let access = Access {
                registers,
                role: role.unwrap_or(Role::Dst),
                is_write,
                half,
                bank: slot.bank,
            };
            self.accesses[usize::from(self.count)] = access;
            self.count += u8::from(role.is_some());
        }
    }

    /// Adds an operand whose registers depend on other fields.
    fn add_dependent(&mut self, instruction: &Instruction, slot: &Slot) {
        let access = |registers, role, is_write, half| Access {
            registers,
            role,
            is_write,
            half,
            bank: slot.bank,
        };
        if let Width::ImageAddress(address) = slot.width {
            for (part, registers) in instruction.image_address(slot, address).enumerate() {
                self.add(slot, registers, Half::Whole);
                if address.overwrites(part) {
                    self.push(access(registers, Role::CarryOut, true, Half::Whole));
                }
            }
            return;
        }
        let Content::Registers(registers, half) = instruction.content(slot) else { return };
        let is_result = matches!(slot.width, Width::ImageData { .. }) && slot.read.is_none();
        if is_result && instruction.has_unnamed_status() {
            return self.add(slot, Registers::new(registers.first(), registers.count() + 1), half);
        }
        if slot.half != Half::Whole {
            let other = if half == Half::Low { Half::High } else { Half::Low };
            let [written, kept] =
                if registers.count() == 1 { [half, other] } else { [Half::Whole; 2] };
            self.push(access(registers, Role::Dst, true, written));
            self.push(access(registers, Role::Kept, false, kept));
            return;
        }
        self.add(slot, registers, half);
        if slot.read.is_none() && instruction.words.has(slot.keeps) {
            self.push(access(registers, Role::Kept, false, half));
        }
        if slot.read == Some(Role::Src0) && matches!(slot.width, Width::MatrixFormat(_)) {
            let is_8_bit = |field| instruction.field(field).is_some_and(|format| format < 2);
            self.passes <<= u8::from(is_8_bit(Field::Cbsz) || is_8_bit(Field::Blgp));
        }
    }

    /// The instruction's kind and properties.
    #[inline]
    pub fn class(&self) -> Class {
        self.class
    }

    /// The accesses in the order of the operands, with the implicit ones last.
    #[inline]
    pub fn accesses(&self) -> &[Access] {
        &self.accesses[..self.count.into()]
    }

    /// The reads among the accesses.
    #[inline]
    pub fn reads(&self) -> impl Iterator<Item = Access> {
        self.accesses().iter().copied().filter(|access| !access.is_write)
    }

    /// The writes among the accesses.
    #[inline]
    pub fn writes(&self) -> impl Iterator<Item = Access> {
        self.accesses().iter().copied().filter(|access| access.is_write)
    }

    /// The memory counters that it raises, without [`Counter::X`] and the dependency counters.
    ///
    /// A cache invalidation has the load counter, though only gfx12 documents that it raises it.
    #[inline]
    pub fn counters(&self) -> Counters {
        if self.class.intersects(Class::VALU) { Counters::EMPTY } else { self.memory_counters() }
    }

    fn memory_counters(&self) -> Counters {
        let is = |class| self.class.intersects(class);
        let is_split = self.processor.has(Property::ExtendedWaitCounts);
        let counters: &[Counter] = if is(Class::TENSOR) {
            &[Counter::Tensor]
        } else if is(Class::ASYNC) {
            &[Counter::Async]
        } else if is(Class::PREFETCH) {
            &[]
        } else if is(Class::SMEM | Class::MESSAGE) {
            &[if is_split { Counter::Km } else { Counter::Lgkm }]
        } else if is(Class::GDS) {
            &[Counter::Lgkm, Counter::Exp]
        } else if is(Class::DS) {
            &[Counter::Lgkm]
        } else if is(Class::EXPORT | Class::LDS_DIRECT) {
            &[Counter::Exp]
        } else if is(Class::FLAT) {
            &[self.vector_memory_counter(), Counter::Lgkm]
        } else if is(Class::VMEM)
            && is(Class::STORE)
            && self.processor.has(Property::StoresRaiseExpcnt)
        {
            &[Counter::Vm, Counter::Exp]
        } else if is(Class::VMEM) {
            &[self.vector_memory_counter()]
        } else {
            self.raises.as_slice()
        };
        Counters::of(counters)
    }

    fn vector_memory_counter(&self) -> Counter {
        let is = |class| self.class.intersects(class);
        let is_split = self.processor.has(Property::ExtendedWaitCounts);
        if is(Class::STORE | Class::WRITEBACK)
            && !is(Class::LOAD)
            && self.processor.has(Property::StoreCounter)
        {
            Counter::Store
        } else if is_split && is(Class::SAMPLER) {
            Counter::Sample
        } else if is_split && is(Class::BVH) {
            Counter::Bvh
        } else {
            Counter::Vm
        }
    }

    /// How many passes an MFMA takes; 0 for any other instruction.
    #[inline]
    pub fn passes(&self) -> u8 {
        self.passes
    }

    /// The effects under `s_set_vgpr_msb msb`, which supplies bits 9:8 of VGPR numbers on gfx12.5.
    /// These banks replace the instruction's own.
    #[must_use]
    pub fn with_vgpr_banks(mut self, msb: u8) -> Effects {
        self.move_to_banks(msb);
        self
    }

    fn move_to_banks(&mut self, msb: u8) {
        for access in &mut self.accesses[..self.count.into()] {
            access.registers = access.registers.in_bank(access.bank, msb);
        }
    }
}

impl fmt::Debug for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Effects")
            .field("class", &self.class)
            .field("accesses", &self.accesses())
            .finish_non_exhaustive()
    }
}
