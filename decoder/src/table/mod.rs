//! The instruction tables, and the ways to look a row up. `build/index.rs` writes the bytes read here.

mod layout;

pub(crate) use layout::*;

use crate::{Class, Counter, Family, Field, Half, Operation, Role};

include!(concat!(env!("OUT_DIR"), "/tables.rs"));

/// Declares a file's records as an array, whose address and length the compiler then knows.
macro_rules! records {
    ($name:ident, $size:literal, $file:literal) => {
        records!($name, $size, include_bytes!(concat!(env!("OUT_DIR"), "/", $file)), bytes);
    };
    ($name:ident, $size:literal, $bytes:expr, bytes) => {
        static $name: [[u8; $size]; $bytes.len() / $size] =
            *$bytes.as_chunks().0.first_chunk().expect("the length is theirs");
    };
}

static MNEMONICS: &str = include_str!(concat!(env!("OUT_DIR"), "/mnemonics"));
records!(ROWS, 32, "rows");
records!(BUCKETS, 4, "buckets");
records!(DISPATCH, 4, "dispatch");
records!(BY_NAME, 2, "by-name");

/// One encoding of one instruction.
#[derive(Copy, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Row(u16);

impl Row {
    /// The rows that may match a first word, in the order in which to try them, and their usual length.
    #[inline]
    pub(crate) fn candidates(family: Family, word: u32) -> (impl Iterator<Item = Row>, u8) {
        let [low, high, length_and_shift, mask] =
            DISPATCH[(family as usize) << 9 | word as usize >> 23];
        let opcode = word >> (length_and_shift % 32) & u32::from(mask);
        let bounds = u32::from_le_bytes(
            BUCKETS[usize::from(u16::from_le_bytes([low, high])) + opcode as usize],
        );
        ((bounds as u16..(bounds >> 16) as u16).map(Row), length_and_shift / 32)
    }

    /// Every row of a family, by mnemonic.
    pub(crate) fn all(family: Family) -> impl Iterator<Item = Row> {
        Row::by_name(family).iter().map(Row::from_bytes)
    }

    /// The rows that print this mnemonic, suffix included.
    pub(crate) fn named(family: Family, mnemonic: &str) -> impl Iterator<Item = Row> {
        let all = Row::by_name(family);
        let first = all.partition_point(|row| Row::from_bytes(row).mnemonic() < mnemonic);
        all[first..].iter().map(Row::from_bytes).take_while(move |row| row.mnemonic() == mnemonic)
    }

    fn by_name(family: Family) -> &'static [[u8; 2]] {
        let [start, end] = Vocabulary::of(family).by_name;
        &BY_NAME[start..end]
    }

    fn from_bytes(bytes: &[u8; 2]) -> Row {
        Row(u16::from_le_bytes(*bytes))
    }

    #[inline]
    fn bytes<const START: usize, const COUNT: usize>(self) -> [u8; COUNT] {
        let record = &ROWS[usize::from(self.0)];
        std::array::from_fn(|index| record[START + index])
    }

    #[inline]
    fn mask(self) -> u64 {
        u64::from_le_bytes(self.bytes::<0, 8>())
    }

    #[inline]
    fn value(self) -> u64 {
        u64::from_le_bytes(self.bytes::<8, 8>())
    }

    #[inline]
    pub(crate) fn mnemonic(self) -> &'static str {
        let (start, length) = self.mnemonic_span();
        &MNEMONICS[start..start + length]
    }

    /// Bytes that start with the mnemonic, and its length.
    #[inline]
    pub(crate) fn padded_mnemonic(self) -> (&'static [u8; MNEMONIC_PADDING], usize) {
        let (start, length) = self.mnemonic_span();
        (MNEMONICS.as_bytes()[start..].first_chunk().expect("padding follows the last"), length)
    }

    #[inline]
    fn mnemonic_span(self) -> (usize, usize) {
        let span = u32::from_le_bytes(self.bytes::<16, 4>()) as usize;
        (span >> 8, span & 0xff)
    }

    #[inline]
    pub(crate) fn form(self) -> &'static Form {
        &FORMS[usize::from(u16::from_le_bytes(self.bytes::<20, 2>()))]
    }

    #[inline]
    pub(crate) fn semantics(self) -> &'static Semantics {
        &SEMANTICS[usize::from(u16::from_le_bytes(self.bytes::<22, 2>()))]
    }

    /// Whether the processor with this index in its family has the instruction.
    #[inline]
    pub(crate) fn is_on(self, index: u8) -> bool {
        u16::from_le_bytes(self.bytes::<24, 2>()) >> index & 1 != 0
    }

    /// Whether decoding can take the fast path: the first two words select the row, and only a
    /// literal can make it longer than is usual for its format.
    #[inline]
    pub(crate) fn is_usual(self) -> bool {
        u16::from_le_bytes(self.bytes::<24, 2>()) >> 15 != 0
    }

    /// The codes in its three source fields. A missing field reads as 0 or 1, which needs no literal.
    #[inline(always)]
    pub(crate) fn operand_codes(self, first_words: u64) -> [usize; 3] {
        let fields = self.bytes::<26, 6>();
        std::array::from_fn(|index| {
            // Bit 0 of every mask is set, so only the upper eight bits are stored.
            let [shift, upper_mask] = fields.as_chunks().0[index];
            first_words.wrapping_shr(shift.into()) as usize & (usize::from(upper_mask) << 1 | 1)
        })
    }

    #[inline]
    pub(crate) fn matches(self, first_words: u64) -> bool {
        first_words & self.mask() == self.value()
    }

    /// Its words with every operand and modifier zero.
    pub(crate) fn blank(self) -> Words {
        let Form { upper_value, fill, .. } = self.form();
        let fixed = u128::from(*upper_value) << 64 | u128::from(self.value());
        Words(std::array::from_fn(|index| {
            fill.get(index).map_or(0, |fill| fill | (fixed >> (32 * index)) as u32)
        }))
    }
}

#[inline]
fn list([start, end]: [u16; 2]) -> &'static [u16] {
    &LISTS[usize::from(start)..usize::from(end)]
}

impl Form {
    pub(crate) fn matches(&self, third_and_fourth_words: u64) -> bool {
        third_and_fourth_words & self.upper_mask == self.upper_value
    }

    /// How many words of extra image addresses follow, given the instruction's first word.
    #[inline]
    pub(crate) fn address_words(&self, first_word: u32) -> u8 {
        (first_word >> self.extra_words.low & self.extra_words.all_ones()) as u8
    }

    /// The pieces of its text, in order.
    pub(crate) fn items(&self) -> impl Iterator<Item = &'static Item> + Clone + use<> {
        list(self.items).iter().map(|&index| &ITEMS[usize::from(index)])
    }

    /// Its register operands, and then its implicit registers.
    #[inline]
    pub(crate) fn slots(&self) -> impl Iterator<Item = &'static Slot> + use<> {
        list(self.slots).iter().map(|&index| Slot::at(index))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &'static Value> + use<> {
        self.items()
            .filter_map(|item| if let Item::Value(value) = item { Some(value) } else { None })
    }

    pub(crate) fn value(&self, field: Field) -> Option<&'static Value> {
        self.values().find(|value| value.field == Some(field))
    }
}

impl Slot {
    #[inline]
    pub(crate) fn at(index: u16) -> &'static Slot {
        &SLOTS[usize::from(index)]
    }

    pub(crate) fn may_be_off(&self) -> bool {
        self.enable.is_some() || self.count[0] == 0
    }
}

impl Vocabulary {
    pub(crate) fn of(family: Family) -> &'static Vocabulary {
        &VOCABULARIES[family as usize]
    }

    /// The mnemonic that another name stands for.
    pub(crate) fn resolve_alias(&self, alias: &str) -> Option<&'static str> {
        self.aliases.lines().find_map(|line| line.strip_prefix(alias)?.strip_prefix(' '))
    }
}
