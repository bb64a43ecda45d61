//! The shapes of the static data that the build script makes from `tables/`.

use crate::{Class, Counter, Field, Half, Operation, Role};

/// The longest instruction is an image operation with three words of extra addresses.
pub(crate) const MAX_WORDS: usize = 5;

/// An instruction's words. Those past its end are zero.
#[derive(Copy, Clone, PartialEq, Eq, Hash, Default)]
pub(crate) struct Words(pub(crate) [u32; MAX_WORDS]);

impl Words {
    /// The first `length` words of `bytes`.
    #[inline(always)]
    pub(crate) fn read(bytes: &[u8], length: u8) -> Words {
        /// For each length, a mask that clears the words after it.
        static KEPT_BITS: [[u32; MAX_WORDS]; 8] = {
            let mut masks = [[u32::MAX; MAX_WORDS]; 8];
            let mut length = MAX_WORDS;
            while length > 0 {
                length -= 1;
                masks[length] = masks[length + 1];
                masks[length][length] = 0;
            }
            masks
        };
        let (words, kept) = (bytes.as_chunks().0, &KEPT_BITS[usize::from(length % 8)]);
        let words = match words.first_chunk::<MAX_WORDS>() {
            Some(window) => *window,
            None => std::array::from_fn(|index| words.get(index).copied().unwrap_or_default()),
        };
        Words(std::array::from_fn(|index| u32::from_le_bytes(words[index]) & kept[index]))
    }

    /// Words `2 * index` and `2 * index + 1`.
    #[inline]
    pub(crate) fn pair(&self, index: usize) -> u64 {
        u64::from(self.0[2 * index]) | u64::from(self.0[2 * index + 1]) << 32
    }

    #[inline]
    pub(crate) fn get(&self, run: BitRange) -> u32 {
        self.0[usize::from(run.low / 32)] >> (run.low % 32) & run.all_ones()
    }

    pub(crate) fn set(&mut self, run: BitRange, value: u32) {
        let (word, shift) = (&mut self.0[usize::from(run.low / 32)], run.low % 32);
        *word = *word & !(run.all_ones() << shift) | (value & run.all_ones()) << shift;
    }

    /// Whether there is such a bit, and it is set.
    #[inline]
    pub(crate) fn has(&self, bit: Option<u8>) -> bool {
        bit.is_some_and(|low| self.get(BitRange { low, count: 1 }) != 0)
    }

    pub(crate) fn set_bit(&mut self, low: u8, is_set: bool) {
        self.set(BitRange { low, count: 1 }, is_set.into());
    }
}

/// Adjacent bits of one word.
#[derive(Copy, Clone, PartialEq, Eq)]
pub(crate) struct BitRange {
    pub(crate) low: u8,
    pub(crate) count: u8,
}

pub(crate) const NO_BITS: BitRange = BitRange { low: 0, count: 0 };

impl BitRange {
    #[inline]
    pub(crate) fn all_ones(self) -> u32 {
        ((1u64 << self.count) - 1) as u32
    }

    #[inline]
    pub(crate) fn contains(self, bit: u8) -> bool {
        bit.wrapping_sub(self.low) < self.count
    }
}

/// A field made of runs, the least significant first.
#[derive(Copy, Clone)]
pub(crate) struct Bits(pub(crate) [BitRange; 3]);

impl Bits {
    pub(crate) fn count(self) -> u8 {
        self.0.iter().map(|run| run.count).sum()
    }

    pub(crate) fn all_ones(self) -> u32 {
        BitRange { low: 0, count: self.count() }.all_ones()
    }

    #[inline(always)]
    pub(crate) fn get(self, words: &Words) -> u32 {
        if self.0[1].count == 0 {
            return words.get(self.0[0]);
        }
        self.0.iter().rev().fold(0, |high, &run| high << run.count | u64::from(words.get(run)))
            as u32
    }

    pub(crate) fn set(self, words: &mut Words, value: u32) {
        let mut rest = u64::from(value);
        for run in self.0 {
            words.set(run, rest as u32);
            rest >>= run.count;
        }
    }
}

/// The layout that some opcodes share.
pub(crate) struct Form {
    /// The bits of the third and fourth words that select this form, and their value.
    pub(super) upper_mask: u64,
    pub(super) upper_value: u64,
    /// Unused bits that assemblers set.
    pub(super) fill: [u32; 4],
    /// Only part of the destination is written unless these bits have `whole_value`.
    pub(crate) partial_mask: u64,
    pub(crate) whole_value: u64,
    /// The length without a literal and extra address words.
    pub(crate) words: u8,
    pub(crate) extra_words: BitRange,
    /// The length of a literal that is always there.
    pub(crate) literal_words: u8,
    pub(crate) takes_literal: bool,
    /// The low half of the first word is [`Field::Immediate`].
    pub(crate) has_immediate: bool,
    pub(super) items: [u16; 2],
    pub(super) slots: [u16; 2],
}

/// What an opcode does, as far as analyses need to know.
pub(crate) struct Semantics {
    pub(crate) class: Class,
    pub(crate) operation: Operation,
    pub(crate) passes: u8,
    /// A counter that it raises although its class does not say so.
    pub(crate) raises: Option<Counter>,
    /// The counters that it can wait on, with the fields of their limits.
    pub(crate) waits: &'static [(Counter, Bits)],
}

/// A piece of an instruction's text.
pub(crate) enum Item {
    /// The index of a [`Slot`].
    Slot(u16),
    Value(Value),
    /// A constant that always follows the instruction.
    Literal(Constants, Role),
    /// An operand whose text is fixed, such as `off`.
    Word(&'static str),
    /// The mnemonic of the second half of a dual instruction.
    Second(&'static str),
}

/// How an operand reads inline constants and literals.
#[derive(Copy, Clone, PartialEq, Eq)]
pub(crate) enum Constants {
    B32,
    I64,
    F64,
    I16,
    F16,
    Bf16,
    PkI16,
    PkF16,
    PkBf16,
    /// Two halves, of which an inline constant fills both.
    SplatF16,
}

/// An operand that can name registers. Each `Option<u8>` is the position of a bit in the words.
pub(crate) struct Slot {
    /// Its operand code is `base + (field << shift)`.
    pub(crate) field: BitRange,
    pub(crate) shift: u8,
    pub(crate) base: u16,
    /// How many registers it has in wave32 and in wave64, before `width` applies.
    pub(crate) count: [u8; 2],
    pub(crate) width: Width,
    pub(crate) read: Option<Role>,
    pub(crate) write: Option<Role>,
    pub(crate) half: Half,
    /// Which field of `s_set_vgpr_msb` extends it; 4 for none.
    pub(crate) bank: u8,
    pub(crate) constants: Option<Constants>,
    pub(crate) takes_vgpr: bool,
    pub(crate) takes_sgpr: bool,
    pub(crate) is_agpr: bool,
    /// A 32-bit literal is sign-extended.
    pub(crate) is_signed: bool,
    /// A run need not be even-aligned, even on processors that align others.
    pub(crate) may_be_odd: bool,
    /// No bit outside `field` changes which registers it uses.
    pub(crate) is_plain: bool,
    /// The bits `neg`, `abs` and `sext` together.
    pub(crate) modifier_mask: u64,
    pub(crate) neg: Option<u8>,
    pub(crate) abs: Option<u8>,
    pub(crate) sext: Option<u8>,
    /// Picks the high half of a VGPR.
    pub(crate) high: Option<u8>,
    /// Picks an AGPR.
    pub(crate) acc: Option<u8>,
    /// Makes a VGPR field hold a scalar code.
    pub(crate) scalar: Option<u8>,
    /// The operand is `off` unless this bit is set.
    pub(crate) enable: Option<u8>,
    /// Part of the old destination survives if this bit is set.
    pub(crate) keeps: Option<u8>,
    /// The register's lowest bit is the opposite of this one.
    pub(crate) opposite: Option<u8>,
}

/// How other fields change the number of an operand's registers.
pub(crate) enum Width {
    Fixed,
    /// One more for each of these bits that is set.
    Plus(&'static [u8]),
    /// Fewer for the matrix formats of 6 and 4 bits.
    MatrixFormat(Bits),
    /// As many components as `dmask` has bits, unless their number is given.
    ImageData {
        components: Option<u8>,
    },
    ImageAddress(&'static ImageAddress),
}

/// What an image address holds, from gfx10.
pub(crate) struct ImageAddress {
    /// The fields of the second and later registers, when they are listed one by one.
    pub(crate) more: &'static [u8],
    /// How many of texel offset, bias and comparison value there are.
    pub(crate) extras: u8,
    pub(crate) gradients: bool,
    pub(crate) g16: bool,
    /// A level of detail, a clamp or a mip level.
    pub(crate) level: bool,
    pub(crate) no_coordinates: bool,
    /// The sizes of the parts of a ray, which replaces all of the above.
    pub(crate) ray: &'static [u8],
    /// The ray's origin and direction are overwritten.
    pub(crate) returns_ray: bool,
}

impl ImageAddress {
    /// Whether the instruction writes this element of the address list.
    pub(crate) fn overwrites(&self, part: usize) -> bool {
        self.returns_ray && matches!(part, 2 | 3)
    }
}

/// An immediate operand, or a modifier.
pub(crate) struct Value {
    /// A modifier's name; empty if its text has none.
    pub(crate) label: &'static str,
    pub(crate) style: Style,
    pub(crate) bits: Bits,
    /// What it holds when the text leaves it out. For a list, what each element holds.
    pub(crate) default: u32,
    /// The bytes in one step of an offset.
    pub(crate) unit: u16,
    pub(crate) is_operand: bool,
    pub(crate) is_always_shown: bool,
    pub(crate) is_signed: bool,
    pub(crate) role: Option<Role>,
    pub(crate) field: Option<Field>,
}

impl Value {
    pub(crate) fn number(&self, words: &Words) -> i64 {
        let spare = if self.is_signed { 64 - self.bits.count() } else { 0 };
        i64::from(self.bits.get(words)) << spare >> spare
    }

    pub(crate) fn range(&self) -> std::ops::RangeInclusive<i64> {
        let ones = i64::from(self.bits.all_ones());
        if self.is_signed { -(ones / 2) - 1..=ones / 2 } else { 0..=ones }
    }
}

/// How a value is written.
#[derive(Copy, Clone, PartialEq, Eq)]
pub(crate) enum Style {
    Flag,
    Decimal,
    Signed,
    Hex,
    SignedHex,
    /// Decimal if an inline constant could hold it.
    Small,
    /// A truth table: decimal up to 10.
    Table,
    Names(&'static [&'static str]),
    /// The bit behind each element.
    List(&'static [Option<u8>]),
    Lanes,
    Dpp,
    Swizzle,
    Dimension,
    Hint,
    Attribute,
    BufferFormat,
    ExportTarget,
    Waitcnt,
    Depctr,
    Delay,
    Hwreg,
    Message,
    IndexMode,
    Version,
}

/// The names that a family's assembly language has.
pub(crate) struct Vocabulary {
    pub(super) by_name: [usize; 2],
    /// Lines of an alias and its mnemonic.
    pub(super) aliases: &'static str,
    pub(crate) hwreg: Symbols,
    pub(crate) message: Symbols,
    pub(crate) version: Symbols,
    pub(crate) buffer_format: Symbols,
    pub(crate) export_target: Symbols,
}

/// Lines of a number and its name.
pub(crate) struct Symbols(pub(super) &'static str);

impl Symbols {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &'static str)> + use<> {
        self.0.lines().filter_map(|line| {
            let (number, name) = line.split_once(' ')?;
            Some((number.parse().ok()?, name))
        })
    }

    pub(crate) fn name(&self, number: u32) -> Option<&'static str> {
        self.iter().find(|symbol| symbol.0 == number).map(|symbol| symbol.1)
    }

    pub(crate) fn number(&self, name: &str) -> Option<u32> {
        self.iter().find(|symbol| symbol.1 == name).map(|symbol| symbol.0)
    }
}
