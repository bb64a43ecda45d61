//! Runs instructions on symbolic scalar registers.

use rustc_hash::FxHashMap;
use wavemend_decoder::{Class, Operand, Operation, Registers, Role};

use super::semantics::{self, Comparison, Meaning, Order, Scc};
use super::terms::{BinaryOp, Slot, Term, TermId, Terms};
use crate::code_object::CodeObject;
use crate::ir::{Function, Inst, InstId, LITERAL_OFFSET};

pub(crate) const SCC: Slot = 128;
/// What `s_set_gpr_idx_on` adds to VGPR numbers: the low byte of M0.
pub(crate) const INDEX: Slot = 129;
pub(crate) const SLOTS: usize = 130;
const M0: Slot = Registers::M0.first() as Slot;
const EXEC: Slot = Registers::EXEC.first() as Slot;
/// A trap handler may change these at any time.
const TRAP_TEMPORARIES: Registers = Registers::scalar(108, 16);

/// A deeper term counts as unknown, which bounds the work on each.
const MAX_DEPTH: u8 = 8;

/// What each slot holds.
pub(crate) type State = [TermId; SLOTS];

/// The low and the high word of an operand, where they are known.
type Words = [Option<TermId>; 2];

/// What an instruction writes, where that is followed.
#[derive(Default)]
struct Results {
    dst: Words,
    scc: Option<TermId>,
    exec: Words,
    index: Option<TermId>,
}

pub(crate) struct Executor<'a> {
    object: Option<&'a CodeObject<'a>>,
    function: &'a Function,
    pub terms: Terms,
    meanings: FxHashMap<&'static str, Option<Meaning>>,
}

impl<'a> Executor<'a> {
    pub(super) fn new(object: Option<&'a CodeObject<'a>>, function: &'a Function) -> Self {
        Self { object, function, terms: Terms::default(), meanings: FxHashMap::default() }
    }

    #[inline]
    pub(super) fn execute(&mut self, id: InstId, state: &mut State) {
        let groups = self.function[id].groups;
        if groups.may_write(Registers::SCALARS) || groups.may_write(Registers::SCC) {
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
        let results =
            inst.is(Class::SALU).then(|| self.results(inst, state)).flatten().unwrap_or_default();
        let mut writes_m0 = false;
        for write in function.writes(inst) {
            let first = write.registers.first();
            let (slots, words) = match write.registers.intersection(Registers::SCALARS) {
                _ if write.registers == Registers::SCC => (SCC..SCC + 1, [results.scc, None]),
                None => continue,
                Some(_) if inst.is_relative(write.role, write.registers) => {
                    (0..SCC, Words::default())
                }
                Some(run) => {
                    let words = match write.role {
                        Role::Dst => results.dst,
                        Role::Implicit if first == u16::from(EXEC) => results.exec,
                        _ => Words::default(),
                    };
                    (first as Slot..(first + run.count()) as Slot, words)
                }
            };
            writes_m0 |= slots.contains(&M0);
            for (word, slot) in slots.enumerate() {
                state[usize::from(slot)] =
                    self.or_unknown(words.get(word).copied().flatten(), id, slot);
            }
        }
        if writes_m0 {
            let index = self.low_byte(state[usize::from(M0)]);
            state[usize::from(INDEX)] = self.or_unknown(results.index.or(Some(index)), id, INDEX);
        }
    }

    fn or_unknown(&mut self, term: Option<TermId>, writer: InstId, slot: Slot) -> TermId {
        let known = term.filter(|&term| self.terms.depth(term) <= MAX_DEPTH);
        known.unwrap_or_else(|| self.terms.intern(Term::Written(writer, slot)))
    }

    fn results(&mut self, inst: &Inst, state: &State) -> Option<Results> {
        let mut results = Results::default();
        if matches!(inst.operation, Operation::GetPc | Operation::Call | Operation::SwapPc) {
            results.dst[0] = Some(self.terms.intern(Term::Address(inst.end() as u32)));
            return Some(results);
        }
        let mnemonic = inst.instruction.mnemonic();
        let meaning =
            (*self.meanings.entry(mnemonic).or_insert_with(|| semantics::meaning(mnemonic)))?;
        let width = if mnemonic.ends_with("64") { 2 } else { 1 };
        // `s_addk` and `s_mulk` read their destination.
        let second =
            if inst.instruction.operand(Role::Src1).is_some() { Role::Src1 } else { Role::Src2 };
        let (a, b) = (self.source(inst, Role::Src0, state), self.source(inst, second, state));
        match meaning {
            Meaning::Move => results.dst = a,
            Meaning::Select => {
                let scc = state[usize::from(SCC)];
                results.dst = [0, 1].map(|word| Some(self.terms.select(scc, a[word]?, b[word]?)));
            }
            Meaning::Arithmetic(op, scc) => {
                let (a, b) = (a[0]?, b[0]?);
                let result = self.terms.binary(op, a, b);
                results.dst[0] = Some(result);
                results.scc = match scc {
                    Scc::Other => None,
                    Scc::Carry => {
                        let constant_last = if self.terms.as_constant(a).is_some() { a } else { b };
                        Some(self.terms.binary(BinaryOp::Less, result, constant_last))
                    }
                    Scc::Borrow => Some(self.terms.binary(BinaryOp::Less, a, b)),
                    Scc::Nonzero => Some(self.terms.is_nonzero(result)),
                };
            }
            Meaning::Logic(op, inverts) => {
                let mask = self.terms.constant(if inverts { u32::MAX } else { 0 });
                let b = b.map(|word| Some(self.terms.binary(BinaryOp::Xor, word?, mask)));
                results.dst = self.each_word(op, a, b);
                results.scc = self.has_any_bit(results.dst, width);
            }
            Meaning::SaveExec(op) => {
                results.dst = [EXEC, EXEC + 1].map(|slot| Some(state[usize::from(slot)]));
                results.exec = self.each_word(op, a, results.dst);
                results.scc = self.has_any_bit(results.exec, width);
            }
            Meaning::Minimum(order) | Meaning::Maximum(order) => {
                let (a, b) = (a[0]?, b[0]?);
                let is_less = self.is_less(a, b, order);
                let (if_less, otherwise) =
                    if matches!(meaning, Meaning::Minimum(_)) { (a, b) } else { (b, a) };
                results.dst[0] = Some(self.terms.select(is_less, if_less, otherwise));
            }
            Meaning::Compare(comparison, order) => {
                results.scc = self.compare(comparison, order, [a, b], width)
            }
            Meaning::TestBit(is_set) => {
                let one = self.terms.constant(1);
                let bit = self.terms.binary(BinaryOp::ShiftLeft, one, b[0]?);
                let masked = self.terms.binary(BinaryOp::And, a[0]?, bit);
                results.scc = Some(if is_set {
                    self.terms.is_nonzero(masked)
                } else {
                    self.terms.is_zero(masked)
                });
            }
            Meaning::SetIndex => results.index = Some(self.low_byte(a[0]?)),
        }
        Some(results)
    }

    fn source(&mut self, inst: &Inst, role: Role, state: &State) -> Words {
        match inst.instruction.operand(role) {
            Some(Operand::Registers(run)) if run.overlaps(TRAP_TEMPORARIES) => Words::default(),
            Some(Operand::Registers(Registers::SCC)) => [Some(state[usize::from(SCC)]), None],
            Some(Operand::Registers(run)) if Registers::SCALARS.intersection(run) == Some(run) => {
                let mut slots = run.indices();
                [slots.next(), slots.next()].map(|slot| Some(state[slot?]))
            }
            Some(Operand::Constant(value)) => {
                let has_literal = inst.instruction.literal().is_some();
                if has_literal
                    && self
                        .object
                        .is_some_and(|it| it.relocation_at(inst.address + LITERAL_OFFSET).is_some())
                {
                    return Words::default();
                }
                // Processors differ in how they extend a literal whose top bit is set.
                let is_high_known = !has_literal || value as i32 >= 0;
                [
                    Some(self.terms.constant(value as u32)),
                    is_high_known.then(|| self.terms.constant((value >> 32) as u32)),
                ]
            }
            _ => Words::default(),
        }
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

    fn is_less(&mut self, a: TermId, b: TermId, order: Order) -> TermId {
        let bias = if matches!(order, Order::Signed) { 1 << 31 } else { 0 };
        let (a, b) = (self.terms.plus(a, bias), self.terms.plus(b, bias));
        self.terms.binary(BinaryOp::Less, a, b)
    }

    fn compare(
        &mut self,
        comparison: Comparison,
        order: Order,
        [a, b]: [Words; 2],
        width: usize,
    ) -> Option<TermId> {
        use Comparison::*;
        let holds = match comparison {
            Eq | Ne if width == 2 => {
                let differences = self.each_word(BinaryOp::Xor, a, b);
                let differs = self.has_any_bit(differences, width)?;
                self.terms.is_zero(differs)
            }
            _ if width == 2 => return None,
            Eq | Ne => self.terms.binary(BinaryOp::Equal, a[0]?, b[0]?),
            Lt | Ge => self.is_less(a[0]?, b[0]?, order),
            Gt | Le => self.is_less(b[0]?, a[0]?, order),
        };
        Some(if matches!(comparison, Ne | Ge | Le) { self.terms.is_zero(holds) } else { holds })
    }
}
