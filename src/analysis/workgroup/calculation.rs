//! An instruction's assignments, in a form that is quick to run again and again.

use std::rc::Rc;

use wavemend_decoder::{Assignment, Formula, Input, Instruction, Part, Registers, Source, Spread};

use super::scalar::{ALWAYS_ZERO, NEVER_KNOWN, SHARED_BASE, SHARED_BASE_VALUE};
use crate::analysis::lanes::VECTORS;
use crate::analysis::remembered::Remembered;

/// The results of one instruction. Both read their inputs before either writes.
pub(super) struct Calculation {
    pub first: Expression,
    pub second: Option<Expression>,
    pub is_scalar: bool,
}

/// One result: an [`Assignment`], in few enough bytes to stay in the processor's caches.
pub(super) struct Expression {
    pub operands: [Operand; 3],
    pub dst: Registers,
    pub formula: Formula,
    pub spread: Spread,
    pub part: Part,
    pub keeps_rest: bool,
    pub sets_scc: bool,
    pub is_scalar: bool,
    /// Whether a lane's input or result has two words.
    pub is_wide: bool,
}

/// An [`Input`]. As a scalar it is `constant`, or else what its two slots hold.
pub(super) struct Operand {
    pub constant: u64,
    pub slots: [u8; 2],
    pub kind: Kind,
    pub is_modified: bool,
    pub part: Part,
    abs: bool,
    neg: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Constant,
    Scalar(Registers),
    Vector(Registers),
    /// As in [`Source`].
    LaneMask(Registers),
    LowerLanes(u8),
}

/// How much of an instruction is arithmetic that a run can follow.
struct Arithmetic {
    has_assignments: bool,
    /// Those whose inputs are supported.
    calculation: Option<Rc<Calculation>>,
}

pub(super) fn has_assignments(instruction: Instruction) -> bool {
    Arithmetic::read(instruction, |it| it.has_assignments)
}

impl Arithmetic {
    fn read<T>(instruction: Instruction, read: impl FnOnce(&Self) -> T) -> T {
        thread_local! {
            static KNOWN: Remembered<Arithmetic> = Remembered::default();
        }
        KNOWN.with(|known| known.read(instruction, || Self::new(&instruction.assignments()), read))
    }

    fn new(assignments: &[Option<Assignment>; 2]) -> Self {
        let mut sound = assignments.iter().flatten().filter_map(Expression::new);
        let calculation = sound.next().map(|first| {
            let second = sound.next();
            let is_scalar = second.iter().chain([&first]).all(|it| it.is_scalar);
            Rc::new(Calculation { first, second, is_scalar })
        });
        Self { has_assignments: assignments.iter().any(Option::is_some), calculation }
    }
}

impl Calculation {
    pub(super) fn of(instruction: Instruction) -> Option<Rc<Self>> {
        Arithmetic::read(instruction, |it| it.calculation.clone())
    }

    /// Whether it gives a value to all of a run that its instruction writes.
    pub(super) fn assigns(&self, registers: Registers) -> bool {
        let covers = |it: &Expression| {
            it.dst == registers
                || it.dst.count() < registers.count()
                    && it.dst.overlaps(registers)
                    && self.second.is_some()
                || it.sets_scc && registers == Registers::SCC
        };
        self.second.iter().chain([&self.first]).any(covers)
    }
}

impl Expression {
    fn new(assignment: &Assignment) -> Option<Self> {
        let Assignment { formula, ref inputs, dst, part, keeps_rest, sets_scc, is_scalar, .. } =
            *assignment;
        let is_pair = |input: &Input| match input.source {
            Source::Registers(run) => run.count() > 1 || run == SHARED_BASE,
            other => matches!(other, Source::Constant(value) if value >> 32 != 0),
        };
        let operand = |at: usize| Operand::new(&inputs[at], is_scalar);
        Some(Self {
            operands: [operand(0)?, operand(1)?, operand(2)?],
            dst,
            formula,
            spread: formula.spread(),
            part,
            keeps_rest,
            sets_scc,
            is_scalar,
            is_wide: inputs.iter().any(is_pair) || dst.count() > 1 && dst.overlaps(VECTORS),
        })
    }
}

impl Operand {
    /// `None` unless it has at most two words, and lies in one register file.
    fn new(input: &Input, is_scalar: bool) -> Option<Self> {
        let by_lane = |kind| (kind, [NEVER_KNOWN; 2], 0);
        let (kind, slots, constant) = match input.source {
            Source::Constant(value) => (Kind::Constant, [ALWAYS_ZERO; 2], value),
            Source::Registers(SHARED_BASE) => {
                (Kind::Scalar(SHARED_BASE), [ALWAYS_ZERO; 2], SHARED_BASE_VALUE)
            }
            Source::Registers(run)
                if run == Registers::LDS_DIRECT || !(1..=2).contains(&run.count()) =>
            {
                return None;
            }
            Source::Registers(run) if !run.overlaps(VECTORS) => {
                let low = run.first() as u8;
                (Kind::Scalar(run), [low, if run.count() > 1 { low + 1 } else { ALWAYS_ZERO }], 0)
            }
            Source::Registers(run) if !is_scalar => by_lane(Kind::Vector(run)),
            Source::LaneMask(run) if !run.overlaps(VECTORS) && run.count() > 0 => {
                by_lane(Kind::LaneMask(run))
            }
            Source::LowerLanes(half) => by_lane(Kind::LowerLanes(half)),
            _ => return None,
        };
        let is_modified = matches!(input.source, Source::Registers(_)) && !input.is_plain();
        let Input { part, abs, neg, .. } = *input;
        Some(Self { constant, slots, kind, is_modified, part, abs, neg })
    }

    /// For one that is modified, what applies the modifiers.
    #[inline]
    pub(super) fn input(&self) -> Input {
        let mut input = Input::plain(match self.kind {
            Kind::Scalar(run) | Kind::Vector(run) => Source::Registers(run),
            _ => Source::Constant(self.constant),
        });
        (input.part, input.abs, input.neg) = (self.part, self.abs, self.neg);
        input
    }
}
