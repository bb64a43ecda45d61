//! Reads the words and numbers of one line.

/// Why a line does not fit a row.
#[derive(Clone)]
pub(super) struct ParseError {
    /// The byte that it points to.
    pub(super) at: usize,
    /// How far parsing got. The error of the row that got furthest is the one reported.
    pub(super) progress: usize,
    pub(super) cause: String,
}

pub(super) type Parsed<T> = Result<T, ParseError>;

#[derive(Copy, Clone)]
pub(super) enum Number {
    Integer(i64),
    Float(f64),
}

/// A position in a line, always past any white space.
#[derive(Copy, Clone)]
pub(super) struct Cursor<'a> {
    line: &'a str,
    pub(super) at: usize,
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'a> Cursor<'a> {
    pub(super) fn new(line: &'a str) -> Self {
        let code =
            line.split(';').next().and_then(|code| code.split("//").next()).unwrap_or_default();
        let mut cursor = Cursor { line: code.trim_end(), at: 0 };
        cursor.advance(0);
        cursor
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.line[self.at..]
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.rest().is_empty()
    }

    /// The text from `start` up to here.
    pub(super) fn since(&self, start: usize) -> &'a str {
        self.line[start..self.at].trim_end()
    }

    pub(super) fn advance(&mut self, bytes: usize) {
        self.at = self.line.len() - self.rest()[bytes..].trim_start().len();
    }

    pub(super) fn error_at<T>(&self, at: usize, cause: impl Into<String>) -> Parsed<T> {
        Err(ParseError { at, progress: self.at, cause: cause.into() })
    }

    pub(super) fn expected<T>(&self, what: &str) -> Parsed<T> {
        const SHOWN: usize = 24;
        let next = self.rest().split([' ', '\t']).next().unwrap_or_default();
        let next: String =
            next.trim_end_matches(',').chars().take(SHOWN).flat_map(char::escape_debug).collect();
        match self.is_at_end() {
            true => self.error_at(self.at, format!("expected {what}")),
            false => self.error_at(self.at, format!("expected {what}, found `{next}`")),
        }
    }

    /// Takes `text` if it comes next and does not end inside a word.
    pub(super) fn eat(&mut self, text: &str) -> bool {
        let Some(after) = self.rest().strip_prefix(text) else { return false };
        let splits_word = text.ends_with(is_word_character) && after.starts_with(is_word_character);
        if !splits_word {
            self.advance(text.len());
        }
        !splits_word
    }

    /// Takes all of `texts`, or nothing.
    pub(super) fn eat_all(&mut self, texts: &[&str]) -> bool {
        self.attempt(|cursor| texts.iter().all(|text| cursor.eat(text)).then_some(())).is_some()
    }

    /// Moves only if `read` succeeds.
    pub(super) fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut copy = *self;
        read(&mut copy).inspect(|_| *self = copy)
    }

    pub(super) fn require(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { self.expected(&format!("`{text}`")) }
    }

    pub(super) fn peek_word(&self) -> &'a str {
        self.rest().split(|c| !is_word_character(c)).next().unwrap_or_default()
    }

    pub(super) fn word(&mut self) -> &'a str {
        let word = self.peek_word();
        self.advance(word.len());
        word
    }

    /// The index of the name that comes next.
    pub(super) fn one_of(&mut self, names: &[&str]) -> Parsed<u32> {
        match names.iter().position(|name| !name.is_empty() && self.eat(name)) {
            Some(index) => Ok(index as u32),
            None => {
                let names: Vec<_> = names.iter().copied().filter(|name| !name.is_empty()).collect();
                self.expected(&format!("one of {}", names.join(", ")))
            }
        }
    }

    pub(super) fn is_at_number(&self) -> bool {
        let digits = self.rest().trim_start_matches(['-', '+']).trim_start();
        digits.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit())
    }

    pub(super) fn number(&mut self) -> Parsed<Number> {
        let mut after = *self;
        let is_negative = !after.eat("+") && after.eat("-");
        let word = after.peek_word();
        let radix_and_digits = match word.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => (16, digits),
            Some(("0b" | "0B", digits)) => (2, digits),
            _ if word.contains(['e', 'E']) || after.rest()[word.len()..].starts_with('.') => {
                let Some(magnitude) = after.float() else { return self.expected("a number") };
                *self = after;
                return Ok(Number::Float(if is_negative { -magnitude } else { magnitude }));
            }
            _ if word.starts_with('0') => (8, word),
            _ => (10, word),
        };
        let magnitude = u64::from_str_radix(radix_and_digits.1, radix_and_digits.0).ok();
        let Some(magnitude) = magnitude.filter(|&it| !is_negative || it <= i64::MIN.unsigned_abs())
        else {
            return self.expected("a number");
        };
        after.advance(word.len());
        *self = after;
        Ok(Number::Integer(if is_negative { magnitude.wrapping_neg() } else { magnitude } as i64))
    }

    fn float(&mut self) -> Option<f64> {
        let mut previous = ' ';
        let is_part = |c: char| {
            let follows_exponent = matches!(std::mem::replace(&mut previous, c), 'e' | 'E');
            is_word_character(c) || c == '.' || follows_exponent && matches!(c, '+' | '-')
        };
        let length = self.rest().len() - self.rest().trim_start_matches(is_part).len();
        let number =
            self.rest()[..length].parse().ok().filter(|number: &f64| number.is_finite())?;
        self.advance(length);
        Some(number)
    }

    pub(super) fn integer(&mut self, least: i64, most: i64) -> Parsed<i64> {
        let start = self.at;
        match self.number()? {
            Number::Integer(value) if (least..=most).contains(&value) => Ok(value),
            _ => self.error_at(
                start,
                format!("{} is not a whole number from {least} to {most}", self.since(start)),
            ),
        }
    }

    pub(super) fn up_to(&mut self, most: u32) -> Parsed<u32> {
        Ok(self.integer(0, most.into())? as u32)
    }

    /// `[a, b, c]` with `count` elements of `bits` bits, packed with the first lowest.
    pub(super) fn packed_list(&mut self, count: u32, bits: u32) -> Parsed<u32> {
        let mut packed = 0;
        for index in 0..count {
            self.require(if index == 0 { "[" } else { "," })?;
            packed |= self.up_to((1 << bits) - 1)? << (index * bits);
        }
        self.require("]").map(|()| packed)
    }
}
