//! Why some bytes are not a code object that we can read.

/// Why a code object could not be read.
#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ObjectError {
    /// It does not begin as an ELF file does.
    #[error("not an ELF file")]
    NotElf,
    /// It is an ELF file for another machine.
    #[error("an ELF file, but not for an AMD GPU")]
    OtherMachine,
    /// It ends before the part named.
    #[error("the code object is cut off: it ends before the end of {0}")]
    Truncated(String),
    /// Its parts contradict each other.
    #[error("the code object is damaged: {0}")]
    Damaged(String),
    /// It is sound, but of a kind that this version does not know.
    #[error("unsupported code object: {0}")]
    Unsupported(String),
}

impl ObjectError {
    pub(crate) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}
