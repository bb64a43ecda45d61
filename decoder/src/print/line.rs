//! A line of text on the stack. Copies of a fixed size make it several times faster than a `String`.

/// More than the longest text, which is a scaled WMMA with every modifier.
const CAPACITY: usize = 512;
/// The longest copy that may run past the end of the text.
const SLACK: usize = 64;

pub(super) struct Line {
    bytes: [u8; CAPACITY + SLACK],
    length: usize,
}

/// The digits of each number that a register can have, and how many they are.
static SMALL_NUMBERS: [([u8; 4], u8); 1024] = {
    let mut all = [([0; 4], 1); 1024];
    let mut number = 0;
    while number < all.len() {
        let (digits, count) = &mut all[number];
        *count += (number >= 10) as u8 + (number >= 100) as u8 + (number >= 1000) as u8;
        let (mut index, mut rest) = (*count as usize, number);
        while index > 0 {
            index -= 1;
            digits[index] = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
        number += 1;
    }
    all
};

impl Line {
    #[inline]
    pub(super) fn new() -> Line {
        Line { bytes: [0; CAPACITY + SLACK], length: 0 }
    }

    #[inline]
    pub(super) fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length]).expect("the tables are ASCII")
    }

    /// Appends the first `count` of the bytes.
    #[inline]
    pub(super) fn prefix<const N: usize>(&mut self, bytes: &[u8; N], count: usize) -> &mut Line {
        self.bytes[self.length % CAPACITY..][..N].copy_from_slice(bytes);
        self.length += count;
        self
    }

    #[inline]
    pub(super) fn text(&mut self, text: &str) -> &mut Line {
        self.bytes[self.length..][..text.len()].copy_from_slice(text.as_bytes());
        self.length += text.len();
        self
    }

    #[inline]
    pub(super) fn text_if(&mut self, is_wanted: bool, text: &str) -> &mut Line {
        if is_wanted { self.text(text) } else { self }
    }

    #[inline]
    pub(super) fn decimal(&mut self, number: impl Into<i64>) -> &mut Line {
        let number = number.into();
        match usize::try_from(number).ok().and_then(|number| SMALL_NUMBERS.get(number)) {
            Some((digits, count)) => self.prefix(digits, usize::from(*count)),
            None => self.text_if(number < 0, "-").digits::<10>(number.unsigned_abs()),
        }
    }

    pub(super) fn hex(&mut self, number: impl Into<u64>) -> &mut Line {
        self.text("0x").digits::<16>(number.into())
    }

    fn digits<const RADIX: u64>(&mut self, mut number: u64) -> &mut Line {
        let count = number.max(1).ilog(RADIX) as usize + 1;
        for digit in self.bytes[self.length..][..count].iter_mut().rev() {
            *digit = b"0123456789abcdef"[(number % RADIX) as usize];
            number /= RADIX;
        }
        self.length += count;
        self
    }

    /// `[1,2,3]`.
    pub(super) fn list(&mut self, numbers: impl Iterator<Item = u32>) -> &mut Line {
        for (index, number) in numbers.enumerate() {
            self.text(if index == 0 { "[" } else { "," }).decimal(number);
        }
        self.text("]")
    }
}
