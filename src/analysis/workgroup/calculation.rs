//! An instruction's assignments, in a form that is quick to run again and again.

use std::rc::Rc;

use wavemend_decoder::{Assignment, Input, Instruction, Registers, Source, Spread};

use super::scalar::{ALWAYS_ZERO, NEVER_KNOWN, SHARED_BASE, SHARED_BASE_VALUE};
use crate::analysis::lanes::VECTORS;
use crate::analysis::remembered::Remembered;

/// The results of one instruction. Both read their inputs before either writes.
pub(super) struct Calculation {
    pub first: Expression,
    pub second: Option<Expression>,
    pub is_scalar: bool,
}

/// One result.
pub(super) struct Expression {
    pub assignment: Assignment,
    pub operands: [Operand; 3],
    pub spread: Spread,
    /// Whether a lane's input or result has two words.
    pub is_wide: bool,
}

/// An input. As a scalar it is `constant`, or else what its two slots hold.
pub(super) struct Operand {
    pub input: Input,
    pub slots: [u8; 2],
    pub constant: u64,
    pub is_modified: bool,
    /// Whether it is the same in every lane.
    pub is_uniform: bool,
}

/// How much of an instruction is arithmetic that a run can follow.
#[derive(Clone)]
pub(super) struct Arithmetic {
    pub has_assignments: bool,
    /// Those whose inputs are supported.
    pub calculation: Option<Rc<Calculation>>,
}

impl Arithmetic {
    pub(super) fn of(instruction: Instruction) -> Self {
        thread_local! {
            static KNOWN: Remembered<Arithmetic> = Remembered::default();
        }
        KNOWN.with(|known| known.get(instruction, || Self::new(instruction.assignments())))
    }

    fn new(assignments: [Option<Assignment>; 2]) -> Self {
        let is_sound = |it: &Assignment| {
            it.inputs.iter().all(|input| is_supported(input.source, it.is_scalar))
        };
        let mut sound = assignments.into_iter().flatten().filter(is_sound).map(Expression::new);
        let calculation = sound.next().map(|first| {
            let second = sound.next();
            let is_scalar = second.iter().chain([&first]).all(|it| it.assignment.is_scalar);
            Rc::new(Calculation { first, second, is_scalar })
        });
        Self { has_assignments: assignments != [None; 2], calculation }
    }
}

impl Calculation {
    /// Whether it gives a value to all of a run that its instruction writes.
    pub(super) fn assigns(&self, registers: Registers) -> bool {
        let covers = |Expression { assignment: it, .. }: &Expression| {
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
    fn new(assignment: Assignment) -> Self {
        let Assignment { formula, inputs, dst, .. } = assignment;
        let is_pair = |input: &Input| match input.source {
            Source::Registers(run) => run.count() > 1 || run == SHARED_BASE,
            other => matches!(other, Source::Constant(value) if value >> 32 != 0),
        };
        let is_wide = inputs.iter().any(is_pair) || dst.count() > 1 && dst.overlaps(VECTORS);
        Self { assignment, operands: inputs.map(Operand::new), spread: formula.spread(), is_wide }
    }
}

impl Operand {
    fn new(input: Input) -> Self {
        let (slots, constant) = match input.source {
            Source::Registers(SHARED_BASE) => ([ALWAYS_ZERO; 2], SHARED_BASE_VALUE),
            Source::Registers(run) if !run.overlaps(VECTORS) => {
                let low = run.first() as u8;
                ([low, if run.count() > 1 { low.wrapping_add(1) } else { ALWAYS_ZERO }], 0)
            }
            Source::Constant(value) => ([ALWAYS_ZERO; 2], value),
            _ => ([NEVER_KNOWN; 2], 0),
        };
        let is_modified = matches!(input.source, Source::Registers(_)) && !input.is_plain();
        Self { input, slots, constant, is_modified, is_uniform: slots[0] != NEVER_KNOWN }
    }
}

/// An input has at most two words, and lies in one register file.
fn is_supported(source: Source, is_scalar: bool) -> bool {
    match source {
        Source::Registers(Registers::LDS_DIRECT) => false,
        Source::Registers(run) if run.overlaps(VECTORS) => run.count() <= 2 && !is_scalar,
        Source::Registers(run) => (1..=2).contains(&run.count()),
        Source::LaneMask(run) => !run.overlaps(VECTORS) && run.count() > 0,
        _ => true,
    }
}
