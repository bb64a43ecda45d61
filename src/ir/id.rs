//! Typed indices.

index_vec::define_index_type! {
    /// An instruction of one function. IDs count from 0, in the order of the addresses.
    pub struct InstId = u32;
    DEBUG_FORMAT = "inst{}";
    DISABLE_MAX_INDEX_CHECK = true;
}

index_vec::define_index_type! {
    /// A basic block of one function. IDs count from 0, in the order of the addresses.
    pub struct BlockId = u32;
    DEBUG_FORMAT = "block{}";
    DISABLE_MAX_INDEX_CHECK = true;
}

index_vec::define_index_type! {
    /// A function of one program. IDs count from 0, in the order of the addresses.
    pub struct FunctionId = u32;
    DEBUG_FORMAT = "function{}";
    DISABLE_MAX_INDEX_CHECK = true;
}

/// Consecutive instructions, from `start` up to but not including `end`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct InstRange {
    /// The first.
    pub start: InstId,
    /// One past the last.
    pub end: InstId,
}

impl InstRange {
    /// From `start` up to but not including `end`.
    pub fn new(start: InstId, end: InstId) -> Self {
        Self { start, end }
    }

    /// The last instruction of a range that is not empty.
    pub fn last(self) -> InstId {
        self.end - 1
    }

    /// Whether `inst` is one of them.
    pub fn contains(self, inst: InstId) -> bool {
        (self.start..self.end).contains(&inst)
    }

    /// The IDs, in order.
    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = InstId> + ExactSizeIterator + Clone {
        (self.start.raw()..self.end.raw()).map(InstId::from_raw)
    }

    #[inline]
    pub(crate) fn indices(self) -> std::ops::Range<usize> {
        self.start.index()..self.end.index()
    }
}

impl IntoIterator for InstRange {
    type Item = InstId;
    type IntoIter = std::iter::Map<std::ops::Range<u32>, fn(u32) -> InstId>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        (self.start.raw()..self.end.raw()).map(InstId::from_raw)
    }
}
