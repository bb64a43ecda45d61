//! How many registers a kernel has, or code needs.

/// Numbers of registers, each the highest register used plus one. 0 asks for nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct RegisterCounts {
    /// Vector registers, without the accumulation registers.
    pub vgprs: u16,
    /// Accumulation registers.
    pub agprs: u16,
    /// Numbered scalar registers. Room for VCC and its like is added.
    pub sgprs: u16,
}

impl RegisterCounts {
    /// These numbers of vector, accumulation and scalar registers.
    pub fn new(vgprs: u16, agprs: u16, sgprs: u16) -> Self {
        Self { vgprs, agprs, sgprs }
    }

    /// The larger of each count.
    pub fn max(self, other: Self) -> Self {
        Self::new(
            self.vgprs.max(other.vgprs),
            self.agprs.max(other.agprs),
            self.sgprs.max(other.sgprs),
        )
    }
}
