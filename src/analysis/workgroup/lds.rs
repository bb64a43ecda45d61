//! Works out which bytes an LDS instruction touches.

use wavemend_decoder::{Class, Operand, Property, Registers, Role};

use super::Taint;
use super::addresses::{Addresses, BaseLists, Bases, MAX_ADDRESS, Summary};
use super::launch::LDS_APERTURE;
use super::scalar::Scalars;
use super::vector::{Vectors, lanes_in};
use crate::analysis::in_flight::WaitEvent;
use crate::analysis::remembered::Remembered;
use crate::ir::{Function, Inst, RegSet};

/// How an instruction makes its addresses.
#[derive(Clone, Copy)]
enum Addressing {
    /// From a VGPR.
    Vector(Registers),
    /// From a pair of VGPRs, in those lanes whose address lies in the aperture.
    Flat(Registers),
    /// From these bits of M0, and so many bytes further for each lane.
    ByLane {
        base_mask: u32,
        stride: u32,
    },
    /// From the groups of a tensor descriptor.
    Tensor([Option<Registers>; 4]),
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct LdsOperation {
    addressing: Addressing,
    offset: u32,
    second_offset: Option<u32>,
    width: u32,
    pub event: WaitEvent,
    pub is_write: bool,
}

/// What is known of one execution.
#[derive(Default)]
pub(super) struct Footprint {
    /// `None` if no lane has a known address in LDS.
    pub addresses: Option<(Addresses, Summary)>,
    pub width: u32,
    pub taint: Taint,
    /// Whether an active lane has an address that is not known.
    pub is_partial: bool,
}

/// The lanes and the stride of the last access by lane, with their bases.
pub(super) type Strided = Option<((u64, u32), Bases)>;

impl LdsOperation {
    pub(super) fn of(function: &Function, inst: &Inst) -> Self {
        thread_local! {
            static KNOWN: Remembered<LdsOperation> = Remembered::default();
        }
        KNOWN.with(|known| known.read(inst.instruction, || Self::new(function, inst), |&it| it))
    }

    fn new(function: &Function, inst: &Inst) -> Self {
        let (instruction, is_copy) = (&inst.instruction, inst.is(Class::LDS_DMA | Class::TENSOR));
        // A direct load extends a narrow value to a word.
        let least = if is_copy && !inst.is(Class::ASYNC) { 4 } else { 1 };
        let width = instruction.bytes_per_lane().map(|bytes| u32::from(bytes).max(least));
        let first = |role| function.registers(inst, role).map(|it| Registers::new(it.first(), 1));
        let addressing = match width {
            _ if inst.is(Class::TENSOR) => Some(Addressing::Tensor(tensor_groups(inst))),
            None => None,
            // The LDS address comes first in a load, and stands for the data in a store.
            Some(_) if inst.is(Class::ASYNC) => {
                first(if inst.is(Class::LOAD) { Role::Address } else { Role::Data })
                    .map(Addressing::Vector)
            }
            Some(width) if is_copy || inst.is(Class::ADDTID) => {
                let is_wide = function.isa.processor().has(Property::WideLdsDma) && is_copy;
                let base_mask = if is_wide { 0x3_ffff } else { 0xffff };
                Some(Addressing::ByLane { base_mask, stride: width.next_power_of_two() })
            }
            Some(_) if inst.is(Class::FLAT) => function
                .registers(inst, Role::Address)
                .filter(|it| it.count() == 2)
                .map(Addressing::Flat),
            Some(_) => first(Role::Address).map(Addressing::Vector),
        };
        let event = match () {
            _ if inst.is(Class::TENSOR) => WaitEvent::Tensor,
            _ if inst.is(Class::ASYNC) && inst.is(Class::LOAD) => WaitEvent::AsyncLoad,
            _ if inst.is(Class::ASYNC) => WaitEvent::AsyncStore,
            _ if is_copy => WaitEvent::VectorLoad,
            _ => WaitEvent::Lds,
        };
        Self {
            addressing: addressing.unwrap_or(Addressing::Unknown),
            offset: instruction.memory_offset().unwrap_or(0) as u32,
            second_offset: instruction.second_memory_offset().map(|it| it as u32),
            width: width.unwrap_or(0),
            event,
            is_write: inst.is(if is_copy { Class::LOAD } else { Class::STORE }),
        }
    }

    /// The registers that its addresses come from.
    fn operands(self) -> impl Iterator<Item = Registers> {
        let all = match self.addressing {
            Addressing::Vector(registers) | Addressing::Flat(registers) => {
                [Some(registers), None, None, None]
            }
            Addressing::ByLane { .. } => [Some(Registers::M0), None, None, None],
            Addressing::Tensor(groups) => groups,
            Addressing::Unknown => [None; 4],
        };
        all.into_iter().flatten()
    }

    /// A tensor copy runs once for the wave, whatever EXEC is.
    pub(super) fn ignores_exec(&self) -> bool {
        matches!(self.addressing, Addressing::Tensor(_))
    }

    #[inline]
    pub(super) fn footprint(
        &self,
        lanes: u64,
        scalars: &Scalars,
        vectors: &mut Vectors,
        lists: &mut BaseLists,
        strided: &mut Strided,
    ) -> Footprint {
        let unknown = Footprint { is_partial: true, ..Footprint::default() };
        let (bases, start, known_lanes, taint) = match self.addressing {
            Addressing::Vector(register) | Addressing::Flat(register) => {
                let number = usize::from(register.first());
                let low = vectors.get(number).known;
                let (mut known, mut in_lds) = (low.known_lanes(), lanes);
                if let Addressing::Flat(_) = self.addressing {
                    let high = vectors.get(number + 1);
                    known &= high.known.known_lanes();
                    let elsewhere =
                        lanes_in(lanes & known).filter(|&it| high.words[it] != LDS_APERTURE);
                    elsewhere.for_each(|lane| in_lds &= !(1 << lane));
                }
                if low.taint.has(Taint::SAMPLED_MEMORY) {
                    return unknown;
                }
                let lanes = in_lds & known;
                let bases =
                    vectors.bases(number, lanes, |words| lists.add_lanes(lanes, |it| words[it]));
                (bases, 0, known, low.taint.known())
            }
            Addressing::ByLane { base_mask, stride } => {
                let m0 = scalars.get(Registers::M0);
                let Some(base) = m0.known().filter(|_| !m0.taint().has(Taint::SAMPLED_MEMORY))
                else {
                    return unknown;
                };
                if strided.is_none_or(|last| last.0 != (lanes, stride)) {
                    let bases = lists.add_lanes(lanes, |lane| lane as u32 * stride);
                    *strided = bases.map(|bases| ((lanes, stride), bases));
                }
                (strided.map(|last| last.1), base as u32 & base_mask, lanes, m0.taint())
            }
            Addressing::Tensor(groups) => return tile(groups, scalars, lists).unwrap_or(unknown),
            Addressing::Unknown => return unknown,
        };
        let second_offset = self.second_offset.map(|it| it.wrapping_add(start));
        let addresses = bases
            .and_then(|it| lists.offset_by(it, self.offset.wrapping_add(start), second_offset));
        Footprint { addresses, width: self.width, taint, is_partial: lanes & !known_lanes != 0 }
    }
}

/// Adds the registers that the addresses of an LDS access come from.
pub(super) fn add_address_registers(function: &Function, inst: &Inst, all: &mut RegSet) {
    let is_plain = inst.is(Class::DS) && !inst.is(Class::ASYNC | Class::ADDTID);
    let address = is_plain.then(|| function.registers(inst, Role::Address)).flatten();
    // Most have the address of their neighbour, which spares a closer look.
    if !address.is_some_and(|it| all.contains(it)) {
        LdsOperation::of(function, inst).operands().for_each(|registers| all.insert(registers));
    }
}

fn tensor_groups(inst: &Inst) -> [Option<Registers>; 4] {
    let operands = inst.instruction.operands();
    std::array::from_fn(|group| match operands.get(group)?.value {
        Operand::Registers(registers) => Some(registers),
        _ => None,
    })
}

/// A field of a tensor descriptor: its group, word, lowest bit and width.
type TensorField = (usize, u16, u32, u32);

const IS_ENABLED: TensorField = (0, 0, 0, 2);
const GATHERS: TensorField = (0, 0, 31, 1);
const LDS_ADDRESS: TensorField = (0, 1, 0, 32);
const ELEMENT_BYTES_LOG: TensorField = (1, 0, 16, 2);
const SIGNALS_A_BARRIER: TensorField = (1, 0, 18, 1);
const ITERATES: TensorField = (1, 0, 19, 1);
const PADS: TensorField = (1, 0, 20, 1);
const PAD_INTERVAL: TensorField = (1, 0, 22, 3);
const PAD_AMOUNT: TensorField = (1, 0, 25, 7);
const TILE_DIMENSIONS: [TensorField; 5] =
    [(1, 3, 16, 16), (1, 4, 0, 16), (1, 4, 16, 16), (2, 3, 16, 16), (3, 2, 16, 16)];

/// The stretches of LDS that a tensor copy fills or reads, with the padding between them left out.
fn tile(
    groups: [Option<Registers>; 4],
    scalars: &Scalars,
    lists: &mut BaseLists,
) -> Option<Footprint> {
    let mut taint = Taint::EXACT;
    let mut field = |(group, word, low, width): TensorField| {
        let Some(group) = groups[group].filter(|it| word < it.count()) else { return Some(0) };
        let scalar = scalars.get(Registers::new(group.first() + word, 1));
        taint |= scalar.taint();
        Some((scalar.known()? >> low & ((1 << width) - 1)) as u32)
    };
    if field(IS_ENABLED)? == 0 {
        return Some(Footprint::default());
    }
    if field(GATHERS)? | field(SIGNALS_A_BARRIER)? | field(ITERATES)? != 0 {
        return None;
    }
    let mut bytes = field(TILE_DIMENSIONS[0])? << field(ELEMENT_BYTES_LOG)?;
    for dimension in &TILE_DIMENSIONS[1..] {
        bytes = bytes.checked_mul(field(*dimension)?.max(1)).filter(|&it| it < MAX_ADDRESS)?;
    }
    let (start, interval) = (field(LDS_ADDRESS)?, 8 << field(PAD_INTERVAL)?);
    let (width, padding) = match field(PADS)? {
        1 if bytes > interval => (interval, 4 * (field(PAD_AMOUNT)? + 1)),
        _ => (bytes, 0),
    };
    if taint.has(Taint::SAMPLED_MEMORY) || start >= MAX_ADDRESS {
        return None;
    }
    let starts =
        (0..bytes.checked_div(width).unwrap_or(0)).map(|row| start + row * (width + padding));
    let bases = lists.add(starts.take_while(|&address| address < MAX_ADDRESS));
    let addresses = bases.and_then(|it| lists.offset_by(it, 0, None));
    Some(Footprint { addresses, width, taint, is_partial: false })
}
