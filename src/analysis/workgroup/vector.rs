//! A wave's vector registers, and the arithmetic on them.

use wavemend_decoder::{Formula, Part, Registers, Spread};

use super::Taint;
use super::addresses::Bases;
use super::calculation::{Expression, Kind, Operand};
use super::scalar::{Lanes, Pending, Scalar, Scalars};

pub(super) const MAX_LANES: usize = 64;
const FIRST: usize = Registers::VGPRS.first() as usize;

/// How much of a vector register is known.
#[derive(Clone, Copy)]
pub(super) struct Knowledge {
    pub unknown_lanes: u64,
    /// Bits that are unknown in the other lanes too, as beside a 16-bit result.
    pub unknown_bits: u32,
    pub taint: Taint,
}

impl Knowledge {
    const NONE: Self = Self { unknown_lanes: u64::MAX, unknown_bits: 0, taint: Taint::EXACT };
    const ALL: Self = Self { unknown_lanes: 0, ..Self::NONE };

    fn of_scalar(taint: Taint) -> Self {
        Self { unknown_lanes: if taint.is_known() { 0 } else { u64::MAX }, unknown_bits: 0, taint }
    }

    fn and(self, other: Self) -> Self {
        Self {
            unknown_lanes: self.unknown_lanes | other.unknown_lanes,
            unknown_bits: self.unknown_bits | other.unknown_bits,
            taint: self.taint | other.taint,
        }
    }

    /// The lanes of which every bit is known.
    pub(super) fn known_lanes(self) -> u64 {
        if self.unknown_bits == 0 { !self.unknown_lanes } else { 0 }
    }
}

/// One word in each lane.
pub(super) type Words = [u32; MAX_LANES];

const ZEROS: &Words = &[0; MAX_LANES];

#[derive(Clone, Copy)]
pub(super) struct Vector<W = Words> {
    pub words: W,
    pub known: Knowledge,
}

/// Where one result is worked out. Its words are swapped with a register's, and not copied.
pub(super) struct Results {
    /// The low and the high word.
    halves: [Vector<Box<Words>>; 2],
    /// For each half, the inputs that are not registers as they stand.
    inputs: Box<[[Words; 3]; 2]>,
}

impl Default for Results {
    fn default() -> Self {
        let half = || Vector { words: Box::new(*ZEROS), known: Knowledge::NONE };
        Self { halves: [half(), half()], inputs: Box::new([[*ZEROS; 3]; 2]) }
    }
}

impl Vector<&Words> {
    pub(super) fn copied(self) -> Vector {
        Vector { words: *self.words, known: self.known }
    }
}

impl Vector {
    pub(super) const UNKNOWN: Self = Self { words: [0; MAX_LANES], known: Knowledge::NONE };

    pub(super) fn splat(word: u32, taint: Taint) -> Self {
        Self { words: [word; MAX_LANES], known: Knowledge::of_scalar(taint) }
    }

    pub(super) fn exact(word: impl FnMut(usize) -> u32) -> Self {
        Self { words: std::array::from_fn(word), known: Knowledge::ALL }
    }

    pub(super) fn borrowed(&self) -> Vector<&Words> {
        Vector { words: &self.words, known: self.known }
    }
}

/// The numbers of the set bits, from the lowest.
pub(super) fn lanes_in(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[derive(Default)]
pub(super) struct Vectors {
    /// Up to the last that was written.
    registers: Vec<Register>,
    lanes: usize,
}

struct Register {
    /// `None` if it has never held a value.
    words: Option<Box<Words>>,
    known: Knowledge,
    /// Some lanes, if their words have been listed as the bases of LDS addresses.
    bases: Option<(u64, Bases)>,
}

impl Register {
    fn words_mut(&mut self) -> &mut Box<Words> {
        self.bases = None;
        self.words.get_or_insert_with(|| Box::new(*ZEROS))
    }
}

impl Vectors {
    pub(super) fn start(&mut self, lanes: u32) {
        self.registers.iter_mut().for_each(|register| register.known = Knowledge::NONE);
        self.lanes = lanes as usize;
    }

    fn every_lane(&self) -> u64 {
        u64::MAX >> (MAX_LANES - self.lanes)
    }

    #[inline]
    pub(super) fn get(&self, number: usize) -> Vector<&Words> {
        match self.registers.get(number - FIRST) {
            Some(it) => Vector { words: it.words.as_deref().unwrap_or(ZEROS), known: it.known },
            None => Vector { words: ZEROS, known: Knowledge::NONE },
        }
    }

    #[inline]
    fn get_mut(&mut self, number: usize) -> &mut Register {
        if self.registers.len() <= number - FIRST {
            let unknown = || Register { words: None, known: Knowledge::NONE, bases: None };
            self.registers.resize_with(number - FIRST + 1, unknown);
        }
        &mut self.registers[number - FIRST]
    }

    /// Writes every lane, whatever EXEC is.
    pub(super) fn set(&mut self, number: usize, value: &Vector) {
        let register = self.get_mut(number);
        **register.words_mut() = value.words;
        register.known = value.known;
    }

    /// What `list` made of these lanes of a register, which is asked again only after a write.
    #[inline]
    pub(super) fn bases(
        &mut self,
        number: usize,
        lanes: u64,
        list: impl FnOnce(&Words) -> Option<Bases>,
    ) -> Option<Bases> {
        let register = self.registers.get_mut(number - FIRST)?;
        if register.bases.is_none_or(|listed| listed.0 != lanes) {
            register.bases = Some((lanes, list(register.words.as_deref()?)?));
        }
        register.bases.map(|listed| listed.1)
    }

    pub(super) fn forget(&mut self, registers: Registers, lanes: u64, taint: Taint) {
        let every_lane = self.every_lane();
        for number in registers.indices() {
            // Only the mark of LDS matters in a register that was never known.
            if number - FIRST >= self.registers.len() && !taint.has(Taint::FROM_LDS) {
                break;
            }
            let known = &mut self.get_mut(number).known;
            known.unknown_lanes |= lanes;
            known.taint = if lanes == every_lane { taint } else { known.taint | taint };
        }
    }

    /// Writes the active lanes. One that is only perhaps active becomes unknown.
    pub(super) fn write(&mut self, number: usize, value: Vector<&Words>, active: Lanes) {
        if let Some(words) = self.write_unless_whole(number, value, active) {
            **words = *value.words;
        }
    }

    /// If no old lane is worth keeping, returns the register's words for the caller to replace.
    #[inline(always)]
    fn write_unless_whole(
        &mut self,
        number: usize,
        value: Vector<&Words>,
        active: Lanes,
    ) -> Option<&mut Box<Words>> {
        if value.known.unknown_lanes & active.surely == active.surely {
            self.forget(Registers::new(number as u16, 1), active.perhaps, value.known.taint);
            return None;
        }
        let every_lane = self.every_lane();
        let old = self.get_mut(number);
        let unknown_lanes = (old.known.unknown_lanes | active.perhaps) & !active.surely
            | value.known.unknown_lanes & active.surely;
        if !old.known.unknown_lanes & !active.perhaps & every_lane == 0 {
            old.known = Knowledge { unknown_lanes, ..value.known };
            return Some(old.words_mut());
        }
        let words = old.words_mut();
        lanes_in(active.surely).for_each(|lane| words[lane] = value.words[lane]);
        old.known = Knowledge { unknown_lanes, ..old.known.and(value.known) };
        None
    }

    /// How much of one word of an input is known, without a look at its value.
    #[inline(always)]
    fn knowledge(&self, operand: &Operand, word: usize, scalars: &mut Scalars) -> Knowledge {
        match operand.kind {
            Kind::Constant => Knowledge::ALL,
            Kind::Scalar(_) => Knowledge::of_scalar(scalars.input(operand).taints[word]),
            Kind::Vector(run) if word < usize::from(run.count()) => {
                let known = self.get(usize::from(run.first()) + word).known;
                match known.unknown_bits {
                    0 => known,
                    bits => Knowledge { unknown_bits: operand.part.of(bits), ..known },
                }
            }
            Kind::LaneMask(mask) if word == 0 => {
                let Lanes { surely, perhaps, taint } = scalars.lanes(mask);
                Knowledge { unknown_lanes: perhaps & !surely, unknown_bits: 0, taint }
            }
            _ => Knowledge::ALL,
        }
    }

    /// One word of an input. Unless a register holds it as it is, it is made in `room`.
    #[inline]
    fn words<'w>(
        &'w self,
        operand: &Operand,
        word: usize,
        scalars: &Scalars,
        room: &'w mut Words,
    ) -> &'w Words {
        let pick = |value: u64| (value >> (32 * word)) as u32;
        match operand.kind {
            Kind::Vector(run) => {
                if word >= usize::from(run.count()) {
                    return ZEROS;
                }
                let words = self.get(usize::from(run.first()) + word).words;
                if !operand.is_modified {
                    return words;
                }
                let (input, lanes) = (operand.input(), room.iter_mut().zip(words));
                if run.count() == 1 {
                    lanes.for_each(|(it, &raw)| *it = input.value(raw.into()) as u32);
                } else {
                    lanes.for_each(|(it, &raw)| {
                        *it = pick(input.value(u64::from(raw) << (32 * word)))
                    });
                }
            }
            Kind::LaneMask(_) if word > 0 => return ZEROS,
            Kind::LaneMask(mask) => spread_bits(scalars.get(mask).value, room),
            Kind::LowerLanes(half) => {
                *room = std::array::from_fn(|lane| (!(u64::MAX << lane) >> (32 * half)) as u32);
            }
            _ => match pick(scalars.input(operand).value) {
                0 => return ZEROS,
                value => room.fill(value),
            },
        }
        room
    }

    pub(super) fn evaluate(
        &self,
        expression: &Expression,
        scalars: &mut Scalars,
        Results { halves: into, inputs }: &mut Results,
    ) {
        let Expression { formula, operands, is_wide, .. } = expression;
        let a = self.knowledge(&operands[0], 0, scalars);
        let b = self.knowledge(&operands[1], 0, scalars);
        let c = self.knowledge(&operands[2], 0, scalars);
        let low = a.and(b).and(c);
        let mut high = Knowledge::ALL;
        if *is_wide {
            operands.iter().for_each(|it| high = high.and(self.knowledge(it, 1, scalars)));
        }
        [into[0].known, into[1].known] = match (expression.spread, operands[2].kind) {
            (Spread::Bitwise, Kind::LaneMask(mask)) if matches!(formula, Formula::Select) => {
                let mask = scalars.get(mask).value;
                let unknown_lanes =
                    c.unknown_lanes | mask & a.unknown_lanes | !mask & b.unknown_lanes;
                [Knowledge { unknown_lanes, ..low }, Knowledge::NONE]
            }
            (Spread::Bitwise, _) if matches!(formula, Formula::Select) => [Knowledge::NONE; 2],
            (Spread::Bitwise, _) => [low, high],
            (Spread::Upward, _) => [low, low.and(high)],
            (Spread::Any, _) => [low.and(high); 2],
        };
        let unknown_lanes =
            into[0].known.unknown_lanes & into[usize::from(*is_wide)].known.unknown_lanes;
        if !unknown_lanes & self.every_lane() == 0 {
            return;
        }
        if low.and(high).unknown_bits != 0 {
            into[0].known.unknown_bits = self.unknown_bits(expression, [a, b, c], scalars);
            into[1].known.unknown_bits = u32::MAX;
        }

        let [[low_a, low_b, low_c], [high_a, high_b, high_c]] = &mut **inputs;
        let words = |at: usize, word, room| self.words(&operands[at], word, scalars, room);
        let (a, b, c) = (words(0, 0, low_a), words(1, 0, low_b), words(2, 0, low_c));
        if !is_wide {
            return formula.apply_to_lanes(&mut into[0].words[..self.lanes], [a, b, c]);
        }
        let highs = [words(0, 1, high_a), words(1, 1, high_b), words(2, 1, high_c)];
        for lane in 0..self.lanes {
            let pair =
                |low: &Words, at: usize| u64::from(highs[at][lane]) << 32 | u64::from(low[lane]);
            let value = formula.apply(pair(a, 0), pair(b, 1), pair(c, 2));
            [into[0].words[lane], into[1].words[lane]] = [value as u32, (value >> 32) as u32];
        }
    }

    /// Which bits of a result come from unknown bits of its inputs.
    fn unknown_bits(
        &self,
        &Expression { formula, ref operands, .. }: &Expression,
        known: [Knowledge; 3],
        scalars: &Scalars,
    ) -> u32 {
        use Formula::*;
        let bits = known.map(|it| it.unknown_bits);
        let all = bits[0] | bits[1] | bits[2];
        let fixed = operands.each_ref().map(|operand| scalars.input(operand).known());
        let moved = |a: u32, b, c| formula.apply(a.into(), b, c) as u32;
        match (formula, fixed) {
            (And, [Some(mask), ..] | [_, Some(mask), _]) => all & mask as u32,
            (ShiftLeft, [_, Some(by), _]) if bits[2] == 0 => upward(moved(bits[0], by, 0)),
            (ShiftLeftOr, [_, Some(by), _]) => moved(bits[0], by, bits[2].into()),
            (ShiftRight | Extract | ExtractSigned, [_, Some(b), Some(c)]) => moved(bits[0], b, c),
            (Permute, [.., Some(c)]) => moved(bits[0], bits[1].into(), c) ^ moved(0, 0, c),
            (formula, _) if formula.spread() == Spread::Bitwise => all,
            (formula, _) if formula.spread() == Spread::Upward => upward(all),
            _ => u32::MAX,
        }
    }

    pub(super) fn assign(&mut self, expression: &Expression, results: &mut Results, active: Lanes) {
        let first = usize::from(expression.dst.first());
        if expression.part != Part::WHOLE {
            let zero = Vector { words: ZEROS, known: Knowledge::ALL };
            let rest = if expression.keeps_rest { self.get(first) } else { zero };
            merge(expression.part, &mut results.halves[0], rest, active.surely);
        }
        for (number, Vector { words, known }) in expression.dst.indices().zip(&mut results.halves) {
            let value = Vector { words: &**words, known: *known };
            if let Some(old) = self.write_unless_whole(number, value, active) {
                std::mem::swap(old, words);
            }
        }
    }
}

impl Results {
    /// The result of a comparison or a carry, as a mask of the active lanes.
    pub(super) fn lane_mask(&self, scalars: &mut Scalars) -> Pending {
        let bits = &self.halves[0];
        let (active, unknown) = (scalars.active(), !bits.known.known_lanes());
        let holds = match active.perhaps & !unknown {
            0 => 0,
            lanes => lanes & gathered_bits(&bits.words),
        };
        if active.taint.is_known() && unknown & active.surely == 0 {
            let taints = [bits.known.taint.known(); 2];
            return Pending::Plain(Scalar { value: holds & active.surely, taints });
        }
        let (exec, condition) = (scalars.outcomes(scalars.exec()), scalars.new_condition());
        let outcomes =
            std::array::from_fn(|guess| exec[guess] & (holds | unknown & condition[guess]));
        Pending::Outcomes(outcomes, bits.known.taint)
    }
}

/// Gives each lane its own bit of `mask`.
fn spread_bits(mask: u64, words: &mut Words) {
    for (half, words) in words.chunks_exact_mut(32).enumerate() {
        let mask = (mask >> (32 * half)) as u32;
        words.iter_mut().zip(BITS).for_each(|(word, bit)| *word = (mask & bit != 0).into());
    }
}

/// The lowest bit of each lane.
fn gathered_bits(words: &Words) -> u64 {
    let of_half = |words: &[u32]| {
        words.iter().zip(BITS).fold(0, |all, (word, bit)| all | bit & (word & 1).wrapping_neg())
    };
    u64::from(of_half(&words[32..])) << 32 | u64::from(of_half(&words[..32]))
}

/// With a table, and no shift by the lane's number, the compiler can treat several lanes at once.
const BITS: &[u32; 32] = &{
    let (mut bits, mut lane) = ([0; 32], 0);
    while lane < bits.len() {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// The lowest set bit, and all above it.
fn upward(bits: u32) -> u32 {
    bits | bits.wrapping_neg()
}

/// Moves `value` to `part` of a word, with `rest` around it.
fn merge(part: Part, value: &mut Vector<Box<Words>>, rest: Vector<&Words>, active: u64) {
    let unknown_bits =
        |it: Knowledge| if it.unknown_lanes & active == 0 { it.unknown_bits } else { u32::MAX };
    let merged = |value: u32, rest: u32| value << part.offset & part.mask() | rest & !part.mask();
    let unknown_bits = merged(unknown_bits(value.known), unknown_bits(rest.known));
    let unknown_lanes = if unknown_bits == u32::MAX { u64::MAX } else { 0 };
    value.words.iter_mut().zip(rest.words).for_each(|(it, &rest)| *it = merged(*it, rest));
    value.known =
        Knowledge { unknown_lanes, unknown_bits, taint: value.known.taint | rest.known.taint };
}
