//! Runs instructions on symbolic scalar registers.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use wavemend_decoder::{
    Assignment, Class, Formula, Input, Instruction, Operand, Operation, Part, Registers, Role,
    Source,
};

use super::terms::{BinaryOp, Slot, Term, TermId, Terms};
use crate::analysis::remembered::Remembered;
use crate::code_object::CodeObject;
use crate::ir::{Function, Inst, InstId, LITERAL_OFFSET};

pub(crate) const SCC: Slot = 128;
/// What `s_set_gpr_idx_on` adds to VGPR numbers: the low byte of M0.
pub(crate) const INDEX: Slot = 129;
pub(crate) const SLOTS: usize = 130;
const M0: Slot = Registers::M0.first() as Slot;
/// A trap handler may change these at any time.
const TRAP_TEMPORARIES: Registers = Registers::scalar(108, 16);

/// A deeper term counts as unknown, which bounds the work on each.
const MAX_DEPTH: u8 = 8;

/// What each slot holds.
pub(crate) type State = [TermId; SLOTS];

/// The low and the high word of an operand, where they are known.
type Words = [Option<TermId>; 2];

/// What an instruction writes, where that is followed: two results and SCC.
type Results = [Option<(Registers, Words)>; 3];

pub(super) fn assignments(instruction: Instruction) -> Rc<[Option<Assignment>; 2]> {
    thread_local! {
        static KNOWN: Remembered<Rc<[Option<Assignment>; 2]>> = Remembered::default();
    }
    KNOWN.with(|known| known.read(instruction, || instruction.assignments().into(), Rc::clone))
}

#[inline]
pub(super) fn writes_scalars(inst: &Inst) -> bool {
    inst.groups.may_write(Registers::SCALARS) || inst.groups.may_write(Registers::SCC)
}

pub(crate) struct Executor<'a> {
    object: Option<&'a CodeObject<'a>>,
    function: &'a Function,
    /// The instructions that are run, unless all are.
    only: Option<FixedBitSet>,
    pub terms: Terms,
}

impl<'a> Executor<'a> {
    pub(super) fn new(
        object: Option<&'a CodeObject<'a>>,
        function: &'a Function,
        only: Option<FixedBitSet>,
    ) -> Self {
        Self { object, function, only, terms: Terms::default() }
    }

    #[inline]
    pub(super) fn execute(&mut self, id: InstId, state: &mut State) {
        let is_run = match &self.only {
            Some(only) => only.contains(id.index()),
            None => writes_scalars(&self.function[id]),
        };
        if is_run {
            self.write(id, state);
        }
        // From gfx12, SCC is a field of a writable hardware register.
        if self.function[id].is(Class::SETREG) {
            state[usize::from(SCC)] = self.terms.intern(Term::Written(id, SCC));
        }
    }

    /// A callee may have changed anything.
    pub(super) fn return_from_call(&mut self, call: InstId, state: &mut State) {
        for (slot, term) in (0..).zip(state) {
            *term = self.terms.intern(Term::Written(call, slot));
        }
    }

    fn write(&mut self, id: InstId, state: &mut State) {
        let (function, inst) = (self.function, &self.function[id]);
        let results = if inst.is(Class::SALU) { self.results(inst, state) } else { [None; 3] };
        let index = self.index_set_by(inst, state);
        let mut writes_m0 = false;
        for write in function.writes(inst) {
            let slots = match write.registers.intersection(Registers::SCALARS) {
                _ if write.registers == Registers::SCC => SCC..SCC + 1,
                None => continue,
                Some(_) if inst.is_relative(write.role, write.registers) => 0..SCC,
                Some(run) => run.first() as Slot..(run.first() + run.count()) as Slot,
            };
            let result = results.iter().flatten().rfind(|it| it.0 == write.registers);
            let words = result.map_or(Words::default(), |it| it.1);
            writes_m0 |= slots.contains(&M0);
            for (word, slot) in slots.enumerate() {
                state[usize::from(slot)] =
                    self.or_unknown(words.get(word).copied().flatten(), id, slot);
            }
        }
        if writes_m0 {
            let index = self.low_byte(index.unwrap_or(state[usize::from(M0)]));
            state[usize::from(INDEX)] = self.or_unknown(Some(index), id, INDEX);
        }
    }

    /// The source of `s_set_gpr_idx_on` or `s_set_gpr_idx_idx`.
    fn index_set_by(&mut self, inst: &Inst, state: &State) -> Option<TermId> {
        if !matches!(inst.operation, Operation::IndexingOn | Operation::IndexingIndex) {
            return None;
        }
        let source = match inst.instruction.operand(Role::Src0)? {
            Operand::Registers(run) => Source::Registers(run),
            Operand::Constant(value) => Source::Constant(value as u64),
            _ => return None,
        };
        self.input(inst, &Input::plain(source), state)[0]
    }

    fn or_unknown(&mut self, term: Option<TermId>, writer: InstId, slot: Slot) -> TermId {
        let known = term.filter(|&term| self.terms.depth(term) <= MAX_DEPTH);
        known.unwrap_or_else(|| self.terms.intern(Term::Written(writer, slot)))
    }

    fn results(&mut self, inst: &Inst, state: &State) -> Results {
        if matches!(inst.operation, Operation::GetPc | Operation::Call | Operation::SwapPc) {
            let address = Some(self.terms.intern(Term::Address(inst.end() as u32)));
            let dst = self.function.registers(inst, Role::Dst);
            return [dst.map(|dst| (dst, [address, None])), None, None];
        }
        let mut results = [None; 3];
        for (position, it) in assignments(inst.instruction).iter().flatten().enumerate() {
            let words = self.evaluate(inst, it, state).unwrap_or_default();
            results[position] = Some((it.dst, words));
            if it.sets_scc {
                let scc = self.has_any_bit(words, it.dst.count().into());
                results[2] = Some((Registers::SCC, [scc, None]));
            }
        }
        results
    }

    /// Of a sum or a product in two words, only the low word is followed.
    fn evaluate(&mut self, inst: &Inst, assignment: &Assignment, state: &State) -> Option<Words> {
        use BinaryOp::*;
        let mut input = |at: usize| self.input(inst, &assignment.inputs[at], state);
        let (a, b, c) = (input(0), input(1), input(2));
        let is_pair = |it: &Input| match it.source {
            Source::Registers(run) => run.count() == 2,
            other => matches!(other, Source::Constant(value) if value >> 32 != 0),
        };
        let is_wide = assignment.inputs.iter().any(is_pair);
        let third = c[0].and_then(|it| self.terms.as_constant(it));
        let low = match (assignment.formula, third) {
            (Formula::Move, _) => return Some(a),
            (Formula::Select, _) => {
                return Some([0, 1].map(|word| Some(self.terms.select(c[0]?, a[word]?, b[word]?))));
            }
            (Formula::And, _) => return Some(self.each_word(And, a, b)),
            (Formula::AndNot, _) => {
                let ones = [Some(self.terms.constant(u32::MAX)); 2];
                let inverted = self.each_word(Xor, b, ones);
                return Some(self.each_word(And, a, inverted));
            }
            (Formula::Or, Some(0)) => return Some(self.each_word(Or, a, b)),
            (Formula::Xor, Some(0)) => return Some(self.each_word(Xor, a, b)),
            (Formula::Add, Some(0)) => self.terms.binary(Add, a[0]?, b[0]?),
            (Formula::Subtract, Some(0)) => self.terms.binary(Subtract, a[0]?, b[0]?),
            (Formula::Multiply, Some(0)) => self.terms.binary(Multiply, a[0]?, b[0]?),
            (Formula::Equal, Some(fails)) if is_wide => {
                let differences = self.each_word(Xor, a, b);
                let differs = self.has_any_bit(differences, 2)?;
                self.opposite_if(differs, fails == 0)
            }
            _ if is_wide || assignment.dst.count() > 1 => return None,
            (formula, _) => self.on_words(formula, [a[0]?, b[0]?, c[0]?], third)?,
        };
        Some([Some(low), None])
    }

    fn on_words(
        &mut self,
        formula: Formula,
        [a, b, c]: [TermId; 3],
        third: Option<u32>,
    ) -> Option<TermId> {
        use Formula::*;
        let has_sign = matches!(formula, LessSigned | MinimumSigned | MaximumSigned);
        let holds = match (formula, third) {
            (ShiftLeft, Some(0)) => return Some(self.terms.binary(BinaryOp::ShiftLeft, a, b)),
            (ShiftRight, _) => return Some(self.terms.binary(BinaryOp::ShiftRight, a, b)),
            (Minimum | MinimumSigned | Maximum | MaximumSigned, _) if b == c => {
                let is_less = self.is_less(a, b, has_sign);
                let (if_less, otherwise) =
                    if matches!(formula, Minimum | MinimumSigned) { (a, b) } else { (b, a) };
                return Some(self.terms.select(is_less, if_less, otherwise));
            }
            (Carry, Some(0)) => {
                let sum = self.terms.binary(BinaryOp::Add, a, b);
                let constant_last = if self.terms.as_constant(a).is_some() { a } else { b };
                self.is_less(sum, constant_last, false)
            }
            (Borrow, Some(0)) | (Less | LessSigned, Some(_)) => self.is_less(a, b, has_sign),
            (Equal, Some(_)) => self.terms.binary(BinaryOp::Equal, a, b),
            (TestBit, Some(_)) => {
                let one = self.terms.constant(1);
                let bit = self.terms.binary(BinaryOp::ShiftLeft, one, b);
                let masked = self.terms.binary(BinaryOp::And, a, bit);
                self.terms.is_nonzero(masked)
            }
            _ => {
                let [a, b, c] = [a, b, c].map(|it| self.terms.as_constant(it).map(u64::from));
                return Some(self.terms.constant(formula.apply(a?, b?, c?) as u32));
            }
        };
        Some(self.opposite_if(holds, third != Some(0)))
    }

    fn opposite_if(&mut self, test: TermId, is_opposite: bool) -> TermId {
        if is_opposite { self.terms.is_zero(test) } else { test }
    }

    fn input(&mut self, inst: &Inst, input: &Input, state: &State) -> Words {
        let words = match input.source {
            Source::Registers(run) if run.overlaps(TRAP_TEMPORARIES) => Words::default(),
            Source::Registers(Registers::SCC) => [Some(state[usize::from(SCC)]), None],
            Source::Registers(run) if Registers::SCALARS.intersection(run) == Some(run) => {
                let mut slots = run.indices();
                [slots.next(), slots.next()].map(|slot| Some(state[slot?]))
            }
            Source::Constant(value) => return self.constant(inst, value),
            _ => Words::default(),
        };
        match input.part {
            _ if input.is_plain() => words,
            Part { offset: 0, is_signed: false, .. } if !input.abs && !input.neg => {
                let mask = self.terms.constant(input.part.mask());
                [words[0].map(|word| self.terms.binary(BinaryOp::And, word, mask)), None]
            }
            _ => Words::default(),
        }
    }

    fn constant(&mut self, inst: &Inst, value: u64) -> Words {
        let has_literal = inst.instruction.literal().is_some();
        let is_filled_in =
            |it: &CodeObject<'_>| it.relocation_at(inst.address + LITERAL_OFFSET).is_some();
        if has_literal && self.object.is_some_and(is_filled_in) {
            return Words::default();
        }
        // Processors differ in how they extend a literal whose top bit is set.
        let is_high_known = !has_literal || value as i32 >= 0;
        [
            Some(self.terms.constant(value as u32)),
            is_high_known.then(|| self.terms.constant((value >> 32) as u32)),
        ]
    }

    fn each_word(&mut self, op: BinaryOp, a: Words, b: Words) -> Words {
        [0, 1].map(|word| Some(self.terms.binary(op, a[word]?, b[word]?)))
    }

    pub(super) fn has_any_bit(&mut self, [low, high]: Words, width: usize) -> Option<TermId> {
        let bits = if width == 2 { self.terms.binary(BinaryOp::Or, low?, high?) } else { low? };
        Some(self.terms.is_nonzero(bits))
    }

    fn low_byte(&mut self, term: TermId) -> TermId {
        let mask = self.terms.constant(0xff);
        self.terms.binary(BinaryOp::And, term, mask)
    }

    fn is_less(&mut self, a: TermId, b: TermId, has_sign: bool) -> TermId {
        let bias = u32::from(has_sign) << 31;
        let (a, b) = (self.terms.plus(a, bias), self.terms.plus(b, bias));
        self.terms.binary(BinaryOp::Less, a, b)
    }
}
