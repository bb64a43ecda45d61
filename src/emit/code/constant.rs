//! Stores a number in the instruction that holds a distance.

use std::ops::RangeInclusive;

use wavemend_decoder::{Class, Instruction, Operand, Role};

use crate::edits::Part;

const INLINE: RangeInclusive<i64> = -16..=64;
/// The source codes of the inline constants 0 and -1, and of a literal.
const ZERO: u32 = 128;
const MINUS_ONE: u32 = 193;
const LITERAL: u32 = 255;

/// `instruction` holding `value`, with the same size.
pub(super) fn store(instruction: Instruction, part: Part, value: i64) -> Option<Instruction> {
    if part == Part::MemoryOffset {
        return instruction.with_memory_offset(value.try_into().ok()?);
    }
    if instruction.literal().is_none() {
        if instruction.immediate().is_some() {
            return instruction.with_immediate(i16::try_from(value).ok()? as u16);
        }
        let code =
            if value < 0 { MINUS_ONE + !value as u8 as u32 } else { ZERO + value as u8 as u32 };
        return with_source(instruction, INLINE.contains(&value).then_some(code)?);
    }
    if part != Part::Whole {
        return instruction.with_literal((value as u32).into());
    }
    // A 64-bit operation may extend a 32-bit literal either way, so ask what it makes of it.
    let forms = [value as u64, (value as u32).into()].map(|bits| instruction.with_literal(bits));
    forms.into_iter().flatten().find(|it| constant_source(it).is_some_and(|it| it.1 == value))
}

/// The form with a literal, if `instruction` has an inline constant that cannot hold `value`.
pub(super) fn widened(instruction: Instruction, value: Option<i64>) -> Option<Instruction> {
    let is_inline = instruction.class().intersects(Class::SALU)
        && instruction.literal().is_none()
        && instruction.immediate().is_none();
    let fits = value.is_some_and(|value| INLINE.contains(&value));
    (is_inline && !fits).then(|| with_source(instruction, LITERAL))?
}

/// The lowest bit of the constant source's field in a scalar instruction, and its value.
fn constant_source(instruction: &Instruction) -> Option<(u32, i64)> {
    [(0, Role::Src0), (8, Role::Src1)].into_iter().find_map(|(shift, role)| {
        match instruction.operand(role)? {
            Operand::Constant(value) => Some((shift, value)),
            _ => None,
        }
    })
}

fn with_source(instruction: Instruction, code: u32) -> Option<Instruction> {
    let (shift, _) = constant_source(&instruction)?;
    let word = instruction.words()[0] & !(0xff << shift) | code << shift;
    instruction.isa().decode(&u64::from(word).to_le_bytes()).ok()
}
