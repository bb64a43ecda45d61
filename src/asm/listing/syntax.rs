//! The spelling of what a listing adds to LLVM's syntax, for both writing and reading it.

use std::fmt::Write as _;
use std::ops::Range;

use crate::text::quoted;

/// Opens a function.
pub(crate) const FUNCTION: &str = ".function";
/// Address 0, for what has no name. A bare number would read as the offset of a branch.
pub(crate) const ORIGIN: &str = ".origin";
/// Closes a function, so that a listing that was cut off does not read as a deletion.
pub(crate) const END: &str = ".end_function";

pub(crate) fn is_identifier_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '$')
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(is_identifier_character)
}

/// Appends `name` or `name+0x10`, with the name in quotes if it needs them.
pub(crate) fn write_symbol(name: &str, offset: i64, out: &mut String) {
    if is_identifier(name) {
        out.push_str(name);
    } else {
        out.push_str(&quoted(name));
    }
    if offset != 0 {
        let sign = if offset < 0 { '-' } else { '+' };
        _ = write!(out, "{sign}{:#x}", offset.unsigned_abs());
    }
}

/// Where the distance stands in the text of an instruction other than a branch. It is the literal,
/// or else the first number.
pub(super) fn distance_operand(text: &str) -> Option<Range<usize>> {
    let mut start = 0;
    let words = text.split(' ').map(|word| {
        let range = start..start + word.trim_end_matches(',').len();
        start += word.len() + 1;
        match word.strip_prefix("offset:") {
            Some(number) => range.start + word.len() - number.len()..range.end,
            None => range,
        }
    });
    let is_number =
        |word: &str| word.starts_with(|first: char| first.is_ascii_digit() || first == '-');
    let is_literal = |word: &str| word.starts_with("lit") || word.contains("0x");
    let numbers =
        words.skip(1).filter(|it| is_number(&text[it.clone()]) || is_literal(&text[it.clone()]));
    numbers.min_by_key(|range| !is_literal(&text[range.clone()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_distance_is_found_among_other_operands() {
        for (text, distance) in [
            ("s_add_u32 s4, 0xffffe000, s4", "0xffffe000"),
            ("s_addc_u32 s5, s5, -1", "-1"),
            ("s_addc_u32 s5, s5, lit(0x0)", "lit(0x0)"),
            ("s_add_i32 s6, 4, 0x1234", "0x1234"),
            ("s_prefetch_inst s[0:1], 0x100, null, 31", "0x100"),
            ("s_load_b32 s0, s[0:1], s2 offset:-0x10 nv", "-0x10"),
        ] {
            assert_eq!(&text[distance_operand(text).unwrap()], distance);
        }
    }
}
