//! What a report comes to.

/// What a report comes to. Ordered so that `max` gives the one that wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Status {
    /// Clean, or rewritten as asked.
    Clean,
    /// Nothing was found, but some code was not analysed.
    Unanalysed,
    /// A finding, a mismatch or a difference.
    Failed,
}

impl Status {
    pub(crate) fn of(has_failed: bool, has_unanalysed: bool) -> Self {
        match (has_failed, has_unanalysed) {
            (true, _) => Self::Failed,
            (false, true) => Self::Unanalysed,
            (false, false) => Self::Clean,
        }
    }

    /// The exit status of the command. An error has 2.
    pub fn code(self) -> u8 {
        match self {
            Self::Clean => 0,
            Self::Failed => 1,
            Self::Unanalysed => 3,
        }
    }
}
