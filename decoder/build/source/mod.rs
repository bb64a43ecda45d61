//! Reads the hand-written tables. The build script and the table generator share this module.

pub(crate) mod processors;

/// The lines of a table that hold something, without their comments.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter_map(|line| line.split('#').next())
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
}

/// A decimal or `0x` number.
pub(crate) fn number(text: &str) -> u128 {
    let parsed = match text.strip_prefix("0x") {
        Some(digits) => u128::from_str_radix(digits, 16),
        None => text.parse(),
    };
    parsed.unwrap_or_else(|_| panic!("`{text}` is not a number"))
}
