//! One flat numbering of all registers.

use std::ops::Range;

/// A run of 32-bit registers, numbered so that an analysis can index an array with them.
///
/// | Numbers | Registers |
/// |---|---|
/// | 0..128 | the scalar file by hardware number, with M0 always at 124; `null` is never reported |
/// | 128..256 | pseudo-registers such as SCC |
/// | 256..1280 | v0 to v1023 |
/// | 1280..1536 | a0 to a255 |
///
/// ```
/// use wavemend_decoder::Registers;
///
/// let shared = Registers::vector(0, 4).intersection(Registers::vector(2, 4));
/// assert_eq!(shared, Some(Registers::vector(2, 2)));
/// assert!(Registers::SCALARS.overlaps(Registers::VCC));
/// ```
#[derive(Copy, Clone, PartialEq, Eq, Hash, Debug)]
pub struct Registers {
    first: u16,
    count: u16,
}

impl Registers {
    /// Every register's number is below this.
    pub const LIMIT: usize = 1536;
    /// Both halves of VCC. Wave32 instructions use the low half only.
    pub const VCC: Registers = Registers::new(106, 2);
    /// Both halves of EXEC. Wave32 instructions use the low half only.
    pub const EXEC: Registers = Registers::new(126, 2);
    /// M0, also on processors that encode it as 125.
    pub const M0: Registers = Registers::new(124, 1);
    /// The scalar condition code.
    pub const SCC: Registers = Registers::new(253, 1);
    /// `src_vccz`, when named as a source.
    pub const VCCZ: Registers = Registers::new(251, 1);
    /// `src_execz`, when named as a source.
    pub const EXECZ: Registers = Registers::new(252, 1);
    /// `src_lds_direct`, when named as a source.
    pub const LDS_DIRECT: Registers = Registers::new(254, 1);
    /// `src_flat_scratch_base_lo` and `src_flat_scratch_base_hi`.
    pub const SCRATCH_BASE: Registers = Registers::new(230, 2);
    /// The scalar file, VCC, M0 and EXEC included.
    pub const SCALARS: Registers = Registers::new(0, 128);
    /// All vector registers.
    pub const VGPRS: Registers = Registers::new(256, 1024);
    /// All accumulation registers.
    pub const AGPRS: Registers = Registers::new(1280, 256);
    /// Every register.
    pub const ALL: Registers = Registers::new(0, Registers::LIMIT as u16);

    /// `count` registers from number `first`, cut off at [`Registers::LIMIT`].
    #[inline]
    pub const fn new(first: u16, count: u16) -> Registers {
        const LIMIT: u16 = Registers::LIMIT as u16;
        let first = if first < LIMIT { first } else { LIMIT };
        Registers { first, count: if count < LIMIT - first { count } else { LIMIT - first } }
    }

    /// `count` scalar registers from s`n`.
    #[inline]
    pub const fn scalar(n: u16, count: u16) -> Registers {
        Registers::new(n, count)
    }

    /// `count` vector registers from v`n`.
    #[inline]
    pub const fn vector(n: u16, count: u16) -> Registers {
        Registers::new(Registers::VGPRS.first.saturating_add(n), count)
    }

    /// The number of the first register.
    #[inline]
    pub const fn first(self) -> u16 {
        self.first
    }

    /// How many registers there are.
    #[inline]
    pub const fn count(self) -> u16 {
        self.count
    }

    /// The registers' numbers, always inside `0..LIMIT`.
    #[inline]
    pub fn indices(self) -> Range<usize> {
        usize::from(self.first)..usize::from(self.end())
    }

    /// Whether a register is in both runs.
    #[inline]
    pub const fn overlaps(self, other: Registers) -> bool {
        self.first < other.end() && other.first < self.end() && self.count != 0 && other.count != 0
    }

    /// The registers that are in both runs.
    #[inline]
    pub fn intersection(self, other: Registers) -> Option<Registers> {
        let (first, end) = (self.first.max(other.first), self.end().min(other.end()));
        (first < end).then(|| Registers { first, count: end - first })
    }

    /// VGPRs moved to the bank that field `field` of `s_set_vgpr_msb msb` selects.
    #[inline]
    pub(crate) fn in_bank(self, field: u8, msb: u8) -> Registers {
        let bank = u16::from(msb) >> (2 * field) & 3;
        let is_in_first_bank = self.first < Registers::VGPRS.first + 256;
        if bank == 0 && is_in_first_bank || !self.overlaps(Registers::VGPRS) {
            return self;
        }
        let first = Registers::VGPRS.first + 256 * bank + self.first % 256;
        Registers { first, count: self.count.min(Registers::VGPRS.end() - first) }
    }

    #[inline]
    pub(crate) const fn end(self) -> u16 {
        self.first + self.count
    }
}
