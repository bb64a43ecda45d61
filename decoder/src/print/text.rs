//! Appends text and numbers to a string, several times faster than `write!`.

pub(super) trait Text {
    fn text(&mut self, text: &str) -> &mut Self;
    fn digits<const RADIX: u64>(&mut self, number: u64) -> &mut Self;

    fn decimal(&mut self, number: impl Into<i64>) -> &mut Self {
        let number = number.into();
        self.text(if number < 0 { "-" } else { "" }).digits::<10>(number.unsigned_abs())
    }

    fn hex(&mut self, number: impl Into<u64>) -> &mut Self {
        self.text("0x").digits::<16>(number.into())
    }

    /// `[1,2,3]`.
    fn list(&mut self, numbers: impl Iterator<Item = u32>) -> &mut Self {
        for (index, number) in numbers.enumerate() {
            self.text(if index == 0 { "[" } else { "," }).decimal(number);
        }
        self.text("]")
    }
}

impl Text for String {
    #[inline]
    fn text(&mut self, text: &str) -> &mut Self {
        self.push_str(text);
        self
    }

    #[inline]
    fn digits<const RADIX: u64>(&mut self, number: u64) -> &mut Self {
        if number >= RADIX {
            self.digits::<RADIX>(number / RADIX);
        }
        self.push(char::from(b"0123456789abcdef"[(number % RADIX) as usize] & 0x7f));
        self
    }
}
