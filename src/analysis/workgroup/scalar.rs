//! A wave's scalar registers, and the arithmetic on them.

use wavemend_decoder::{Formula, Registers, Spread};

use super::Taint;
use super::calculation::{Calculation, Expression, Kind, Operand};
use super::launch::LDS_APERTURE;

/// What a lane mask is under each of several guesses at the unknown conditions. The first takes
/// them all to hold, and the second none. Where all guesses agree again, as when EXEC is restored
/// after an `if`, the mask is known.
pub(super) type Outcomes = [u64; 8];

/// The guesses under which a condition holds, for one condition after the other. No set holds
/// another, so any two conditions meet in all four ways.
const GUESSES: [u8; 20] = {
    let (mut all, mut found, mut bits) = ([0; 20], 0, 0u8);
    while found < all.len() {
        if bits.count_ones() == 3 {
            // Neighbours in counting order are alike, so they are set apart.
            all[found * 7 % 20] = bits << 2 | 1;
            found += 1;
        }
        bits += 1;
    }
    all
};

/// `src_shared_base`.
pub(super) const SHARED_BASE: Registers = Registers::new(235, 1);
pub(super) const SHARED_BASE_VALUE: u64 = (LDS_APERTURE as u64) << 32;
/// These numbers encode constants and name no register, so nothing writes their slots.
pub(super) const ALWAYS_ZERO: u8 = 128;
pub(super) const NEVER_KNOWN: u8 = 129;
const COUNT: usize = Registers::VGPRS.first() as usize;

/// One register or a pair, with a taint for each word.
#[derive(Clone, Copy, Default)]
pub(super) struct Scalar {
    pub value: u64,
    pub taints: [Taint; 2],
}

impl Scalar {
    pub(super) fn taint(self) -> Taint {
        self.taints[0] | self.taints[1]
    }

    pub(super) fn known(self) -> Option<u64> {
        self.taint().is_known().then_some(self.value)
    }
}

/// The lanes that a mask has.
#[derive(Clone, Copy)]
pub(super) struct Lanes {
    pub surely: u64,
    pub perhaps: u64,
    pub taint: Taint,
}

#[derive(Clone)]
pub(super) struct Scalars {
    words: [u32; COUNT],
    taints: [Taint; COUNT],
    /// For the words that are conditional.
    outcomes: Box<[[u32; 8]; COUNT]>,
    conditions: usize,
    /// The constant of the last comparison.
    pub compared: u32,
    /// EXEC at the start.
    all_lanes: u64,
    exec: Registers,
    /// What EXEC says, until it is written.
    active: Option<Lanes>,
}

impl Scalars {
    pub(super) fn new(lanes: u32) -> Self {
        let exec = Registers::new(Registers::EXEC.first(), lanes as u16 / 32);
        let (words, taints) = ([0; COUNT], [Taint::UNKNOWN; COUNT]);
        Self {
            words,
            taints,
            outcomes: Box::new([[0; 8]; COUNT]),
            conditions: 0,
            compared: 0,
            all_lanes: 0,
            exec,
            active: None,
        }
    }

    pub(super) fn start(&mut self, all_lanes: u64) {
        (self.taints, self.conditions, self.all_lanes) = ([Taint::UNKNOWN; COUNT], 0, all_lanes);
        self.taints[usize::from(ALWAYS_ZERO)] = Taint::EXACT;
        self.set(Registers::EXEC, all_lanes, Taint::EXACT);
    }

    #[inline]
    pub(super) fn get(&self, registers: Registers) -> Scalar {
        let at = usize::from(registers.first());
        match registers.count() {
            _ if registers == SHARED_BASE => {
                Scalar { value: SHARED_BASE_VALUE, ..Scalar::default() }
            }
            1 => Scalar { value: self.words[at].into(), taints: [self.taints[at], Taint::EXACT] },
            _ => Scalar {
                value: u64::from(self.words[at + 1]) << 32 | u64::from(self.words[at]),
                taints: [self.taints[at], self.taints[at + 1]],
            },
        }
    }

    #[inline]
    pub(super) fn set(&mut self, registers: Registers, value: u64, taint: Taint) {
        self.put(registers, Scalar { value, taints: [taint; 2] });
    }

    #[inline]
    fn put(&mut self, registers: Registers, scalar: Scalar) {
        self.begin_write(registers);
        let at = usize::from(registers.first());
        (self.words[at], self.taints[at]) = (scalar.value as u32, scalar.taints[0]);
        if registers.count() > 1 {
            (self.words[at + 1], self.taints[at + 1]) =
                ((scalar.value >> 32) as u32, scalar.taints[1]);
        }
    }

    pub(super) fn forget(&mut self, registers: Registers, taint: Taint) {
        self.begin_write(registers);
        self.taints[registers.indices()].fill(taint.unknown());
    }

    /// Takes a register's value from `earlier`, if it has none of its own.
    pub(super) fn restore(&mut self, at: usize, earlier: &Self) {
        if self.taints[at].has(Taint::UNKNOWN) {
            self.begin_write(Registers::new(at as u16, 1));
            (self.words[at], self.taints[at]) = (earlier.words[at], earlier.taints[at]);
            self.outcomes[at] = earlier.outcomes[at];
        }
    }

    /// All ones or all zeros under each guess, for a condition that is met for the first time.
    pub(super) fn new_condition(&mut self) -> Outcomes {
        self.conditions += 1;
        let holds = GUESSES[self.conditions % GUESSES.len()];
        std::array::from_fn(|guess| if holds >> guess & 1 != 0 { u64::MAX } else { 0 })
    }

    pub(super) fn outcomes(&mut self, registers: Registers) -> Outcomes {
        let Scalar { value, taints } = self.get(registers);
        let is_unknown = (taints[0] | taints[1]).has(Taint::UNKNOWN);
        let unknown = if is_unknown { self.new_condition() } else { [0; 8] };
        let word = |word: usize| match taints[word] {
            taint if taint.has(Taint::UNKNOWN) => unknown.map(|it| it as u32),
            taint if taint.has(Taint::CONDITIONAL) => {
                self.outcomes[usize::from(registers.first()) + word]
            }
            _ => [(value >> (32 * word)) as u32; 8],
        };
        let (low, high) = (word(0), word(1));
        let mut outcomes = [0; 8];
        for ((both, low), high) in outcomes.iter_mut().zip(low).zip(high) {
            *both = u64::from(high) << 32 | u64::from(low);
        }
        outcomes
    }

    pub(super) fn set_outcomes(&mut self, registers: Registers, outcomes: Outcomes, taint: Taint) {
        self.begin_write(registers);
        for (word, at) in registers.indices().enumerate() {
            let words = outcomes.map(|it| (it >> (32 * word)) as u32);
            let is_known = words.iter().fold(0, |bits, it| bits | it ^ words[0]) == 0;
            (self.words[at], self.outcomes[at]) = (words[0], words);
            self.taints[at] = if is_known { taint.known() } else { taint.conditional() };
        }
    }

    #[inline]
    pub(super) fn lanes(&mut self, mask: Registers) -> Lanes {
        let scalar = self.get(mask);
        let (surely, perhaps) = match scalar.known() {
            Some(value) => (value, value),
            None => self.outcomes(mask).iter().fold((!0, 0), |all, it| (all.0 & it, all.1 | it)),
        };
        Lanes { surely, perhaps, taint: scalar.taint() }
    }

    pub(super) fn exec(&self) -> Registers {
        self.exec
    }

    #[inline]
    pub(super) fn active(&mut self) -> Lanes {
        match self.active {
            Some(lanes) => lanes,
            None => self.read_exec(),
        }
    }

    #[cold]
    fn read_exec(&mut self) -> Lanes {
        let lanes = self.lanes(self.exec);
        self.active = Some(lanes);
        lanes
    }

    #[inline]
    fn begin_write(&mut self, registers: Registers) {
        if registers.overlaps(Registers::EXEC) {
            self.active = None;
        }
    }

    /// Whether a mask, or SCC, has a bit set. `None` if that is not known.
    pub(super) fn is_nonzero(&mut self, registers: Registers) -> Option<bool> {
        let lanes = self.lanes(registers);
        (lanes.surely != 0 || lanes.perhaps == 0).then_some(lanes.surely != 0)
    }

    #[inline(always)]
    pub(super) fn input(&self, operand: &Operand) -> Scalar {
        let (low, high) = (usize::from(operand.slots[0]), usize::from(operand.slots[1]));
        let value =
            operand.constant | u64::from(self.words[high]) << 32 | u64::from(self.words[low]);
        let (low, high) = (self.taints[low], self.taints[high]);
        if operand.is_modified {
            let taint = (low | high).known_or_unknown();
            return Scalar { value: operand.input().value(value), taints: [taint; 2] };
        }
        Scalar { value, taints: [low, high] }
    }

    #[inline]
    pub(super) fn calculate(&mut self, Calculation { first, second, .. }: &Calculation) {
        let result = self.evaluate(first);
        let Some(second) = second else { return self.assign(first, result) };
        let flag = self.evaluate(second);
        self.assign(first, result);
        self.assign(second, flag);
    }

    /// Works out a scalar result. It is written later, once its twin has read its inputs too.
    #[inline(always)]
    pub(super) fn evaluate(&mut self, expression: &Expression) -> Pending {
        let Expression { formula, operands, dst, .. } = expression;
        let [a, b, c] = operands;
        let (a, b, c) = (self.input(a), self.input(b), self.input(c));
        let (value, all) =
            (formula.apply(a.value, b.value, c.value), a.taint() | b.taint() | c.taint());
        if *dst == Registers::SCC {
            self.compared = if a.taint() == Taint::EXACT { a.value } else { b.value } as u32;
        }
        let is_exec = |operand: &Operand| operand.kind == Kind::Scalar(self.exec);
        let is_on_masks = || {
            all.has(Taint::CONDITIONAL) || dst.overlaps(self.exec) || operands.iter().any(is_exec)
        };
        let word = |at: usize| a.taints[at] | b.taints[at] | c.taints[at];
        let [low, high] = match expression.spread {
            Spread::Bitwise if !all.is_known() && is_on_masks() => {
                return Pending::Outcomes(self.on_masks(expression), all);
            }
            Spread::Bitwise if matches!(formula, Formula::Select) => {
                let [low, high] = if c.value != 0 { a.taints } else { b.taints };
                [low | c.taint(), high | c.taint()]
            }
            Spread::Bitwise => [word(0), word(1)],
            Spread::Upward => [word(0), all],
            Spread::Any => [all; 2],
        };
        Pending::Plain(Scalar { value, taints: [low.known_or_unknown(), high.known_or_unknown()] })
    }

    fn on_masks(&mut self, expression: &Expression) -> Outcomes {
        let mut outcomes = |operand: &Operand| match operand.kind {
            Kind::Scalar(registers) if self.get(registers).known().is_none() => {
                self.outcomes(registers)
            }
            _ => [self.input(operand).value; 8],
        };
        let [a, b, c] = &expression.operands;
        let (mut a, b, c) = (outcomes(a), outcomes(b), outcomes(c));
        let guesses = a.iter_mut().zip(b).zip(c);
        // Nearly all work on masks is one of these, which is done for several guesses at once.
        match expression.formula {
            Formula::Move => {}
            Formula::And => guesses.for_each(|((a, b), _)| *a &= b),
            Formula::Or => guesses.for_each(|((a, b), c)| *a |= b | c),
            other => guesses.for_each(|((a, b), c)| *a = other.apply(*a, b, c)),
        }
        a
    }

    #[inline(always)]
    pub(super) fn assign(&mut self, expression: &Expression, result: Pending) {
        let dst = expression.dst;
        match result {
            Pending::Plain(scalar) => self.put(dst, scalar),
            Pending::Outcomes(outcomes, taint) => self.set_outcomes(dst, outcomes, taint),
        }
        // Whatever masked the lanes, it no longer matters once all are back.
        let is_join = dst == self.exec && matches!(expression.formula, Formula::Or);
        if is_join && self.get(dst).known() == Some(self.all_lanes) {
            self.set(dst, self.all_lanes, Taint::EXACT);
        }
        if expression.sets_scc {
            let written = self.get(dst);
            match written.taint() {
                taint if taint.has(Taint::UNKNOWN) => self.forget(Registers::SCC, taint),
                taint if taint.has(Taint::CONDITIONAL) => {
                    let outcomes = self.outcomes(dst).map(|it| (it != 0).into());
                    self.set_outcomes(Registers::SCC, outcomes, taint);
                }
                taint => self.set(Registers::SCC, (written.value != 0).into(), taint),
            }
        }
    }
}

/// A scalar result that is yet to be written.
#[derive(Clone, Copy)]
pub(super) enum Pending {
    Plain(Scalar),
    Outcomes(Outcomes, Taint),
}
