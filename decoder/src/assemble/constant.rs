//! Reads constants, and makes them inline where it can.

use super::cursor::{Number, Parsed};
use super::parser::Parser;
use crate::codes::{FIRST_FLOAT, FLOATS, INVERSE_TWO_PI, LITERAL, LITERAL64};
use crate::table::Constants;
use crate::{Family, Property};

/// `lit(..)` and `lit64(..)` force a literal of that size.
#[derive(Copy, Clone, PartialEq)]
enum Wrapper {
    None,
    Lit,
    Lit64,
}

impl Parser<'_> {
    /// Returns the constant's operand code.
    pub(super) fn constant(&mut self, constants: Constants, is_signed: bool) -> Parsed<u16> {
        let start = self.cursor.at;
        let (number, wrapper) = self.wrapped_number()?;
        let inline = inline_code(number, constants, self.isa.family);
        if let (Some(code), Wrapper::None) = (inline, wrapper) {
            return Ok(code);
        }
        let form = self.row.form();
        if !form.takes_literal {
            let text = self.cursor.since(start);
            return self.cursor.error_at(
                start,
                format!("{text} is no inline constant, and this encoding takes no literal"),
            );
        }
        if form.literal_words == 2 {
            self.cursor.at = start;
            return self.fixed_literal(constants).map(|()| LITERAL64);
        }
        if self.set_literal(number, constants, wrapper, start)? == 2 {
            return Ok(LITERAL64);
        }
        let is_negative = matches!(number, Number::Integer(-0x8000_0000..0));
        if is_negative && constants.is_64_bit() && !(is_signed && constants == Constants::I64) {
            let text = self.cursor.since(start);
            let cause = format!("{text} would change: this operand does not sign-extend a literal");
            return self.cursor.error_at(start, cause);
        }
        Ok(LITERAL)
    }

    pub(super) fn fixed_literal(&mut self, constants: Constants) -> Parsed<()> {
        let start = self.cursor.at;
        let number = match self.wrapped_number()? {
            (Number::Integer(high @ 0..=0xffff_ffff), Wrapper::None)
                if constants == Constants::F64 =>
            {
                Number::Integer(high << 32)
            }
            (number, _) => number,
        };
        let wrapper = if constants.is_64_bit() { Wrapper::Lit64 } else { Wrapper::Lit };
        self.set_literal(number, constants, wrapper, start).map(drop)
    }

    fn wrapped_number(&mut self) -> Parsed<(Number, Wrapper)> {
        let wrappers = [("lit", Wrapper::Lit), ("lit64", Wrapper::Lit64)];
        let Some((_, wrapper)) =
            wrappers.into_iter().find(|(name, _)| self.cursor.eat_all(&[name, "("]))
        else {
            return Ok((self.cursor.number()?, Wrapper::None));
        };
        let number = self.cursor.number()?;
        self.cursor.require(")").map(|()| (number, wrapper))
    }

    /// Returns the literal's length in words.
    fn set_literal(
        &mut self,
        number: Number,
        constants: Constants,
        wrapper: Wrapper,
        start: usize,
    ) -> Parsed<u8> {
        let has_long = self.isa.processor().has(Property::Literal64)
            && (self.row.form().words == 1 || wrapper == Wrapper::Lit64);
        let short = short_literal(number, constants).map(|literal| (u64::from(literal), 1));
        let long = match number {
            Number::Integer(value) => Some((value as u64, 2)),
            Number::Float(value) => (constants == Constants::F64).then_some((value.to_bits(), 2)),
        };
        // Operations differ in how they extend bit 31, so use a 64-bit literal if one is allowed.
        let is_ambiguous =
            constants == Constants::I64 && short.is_some_and(|(literal, _)| literal >> 31 != 0);
        let literal = match wrapper {
            Wrapper::Lit64 => {
                long.filter(|_| has_long && (constants.is_64_bit() || short.is_some()))
            }
            Wrapper::None
                if has_long && constants.is_64_bit() && (short.is_none() || is_ambiguous) =>
            {
                long
            }
            _ => short,
        };
        let text = self.cursor.since(start);
        match literal {
            None => self.cursor.error_at(start, format!("{text} does not fit this operand")),
            Some(new) if self.literal.is_some_and(|old| old != new) => self.cursor.error_at(
                start,
                format!("{text} is a second literal, but an instruction holds one"),
            ),
            Some(new) => Ok(self.literal.insert(new).1),
        }
    }
}

/// The value as a field of `bits` bits, if it fits as a signed or an unsigned number.
fn truncate(value: i64, bits: u32) -> Option<u32> {
    (-(1 << (bits - 1))..1 << bits).contains(&value).then_some((value & ((1 << bits) - 1)) as u32)
}

fn short_literal(number: Number, constants: Constants) -> Option<u32> {
    use Constants::*;
    match (number, constants) {
        (Number::Integer(value), I16 | F16 | Bf16) => truncate(value, 16).map(|_| value as u32),
        (Number::Integer(value), F64) => {
            truncate(value, 32).or((value as u32 == 0).then_some((value >> 32) as u32))
        }
        (Number::Integer(value), _) => truncate(value, 32),
        (Number::Float(_), I64) => None,
        (Number::Float(value), F64) => {
            (value.to_bits() as u32 == 0).then_some((value.to_bits() >> 32) as u32)
        }
        (Number::Float(value), F16 | PkF16 | SplatF16) => round_float(value, 5, 10),
        (Number::Float(value), Bf16 | PkBf16) => round_float(value, 8, 7),
        (Number::Float(_), I16) => None,
        (Number::Float(value), B32 | PkI16) => round_float(value, 8, 23),
    }
}

/// The bits of the nearest float of a narrower format, unless it overflows or vanishes.
fn round_float(value: f64, exponent_bits: i32, fraction_bits: i32) -> Option<u32> {
    let bias = (1 << (exponent_bits - 1)) - 1;
    let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(1 - bias, bias);
    let significand = (value.abs() * 2f64.powi(fraction_bits - exponent)).round_ties_even() as u32;
    let magnitude = (((exponent + bias - 1) as u32) << fraction_bits).checked_add(significand)?;
    let is_finite = magnitude >> fraction_bits < (1 << exponent_bits) - 1;
    let sign = u32::from(value.is_sign_negative()) << (exponent_bits + fraction_bits);
    (is_finite && (magnitude != 0 || value == 0.0)).then_some(sign | magnitude)
}

fn inline_code(number: Number, constants: Constants, family: Family) -> Option<u16> {
    let value = match number {
        Number::Integer(high @ 65..=0xffff_ffff) if constants == Constants::F64 => high << 32,
        Number::Integer(value) if constants.is_64_bit() => value,
        Number::Float(value) if constants.is_64_bit() => value.to_bits() as i64,
        // A bf16 rounds the text of 1/(2 pi) to the neighbour of the inline constant.
        Number::Float(value)
            if FLOATS[usize::from(INVERSE_TWO_PI - FIRST_FLOAT)].0.parse() == Ok(value) =>
        {
            constants.inline_value(INVERSE_TWO_PI)?
        }
        Number::Float(_) if constants == Constants::I16 => {
            return inline_code(number, Constants::B32, family);
        }
        Number::Float(_) if constants == Constants::SplatF16 => {
            return inline_code(number, Constants::F16, family);
        }
        _ => (short_literal(number, constants)? as i32).into(),
    };
    constants.inline_code(value, family)
}
