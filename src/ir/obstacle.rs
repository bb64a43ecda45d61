//! Why part of a function could not be followed.

use std::fmt;

/// A decoded function takes about 25 times the memory of its code. The largest function in shipped
/// packages has 0.6 MiB of code.
pub(crate) const MAX_FUNCTION_BYTES: u64 = 32 << 20;

/// A place in a function that could not be decoded or followed.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Obstacle {
    /// Where it is.
    pub address: u64,
    /// What is in the way.
    pub reason: Reason,
}

/// Why part of a function could not be followed.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Reason {
    /// Words that do not decode as any known instruction.
    Undecodable {
        /// How long the run is.
        bytes: u64,
    },
    /// A jump to neither an instruction of this function nor the start of a callee.
    StrayJump {
        /// Where it leads.
        target: u64,
    },
    /// A jump to an address that is computed at run time.
    ComputedJump,
    /// The program counter is read, and used in a way that is no known idiom.
    EscapedPc,
    /// Execution runs on into what a symbol declares to be data.
    RunsIntoData,
    /// Its symbol covers the start of the next function, and execution runs on into that.
    OverlapsNextFunction,
    /// No symbol covers the code, and nothing refers to it.
    Orphan,
    /// The function is past the size limit, and was not decoded.
    TooLarge,
    /// The VGPR banks differ between paths, or come from a register.
    UnknownVgprBanks,
}

impl Reason {
    /// Whether the code may hold the distance to something outside it, and so cannot even move.
    pub(crate) fn pins_code(self) -> bool {
        matches!(self, Self::EscapedPc | Self::TooLarge)
    }

    /// Whether the code may hold an address that we cannot see, and so cannot update.
    pub(crate) fn hides_address(self) -> bool {
        matches!(
            self,
            Self::Undecodable { .. }
                | Self::EscapedPc
                | Self::RunsIntoData
                | Self::ComputedJump
                | Self::TooLarge
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Undecodable { bytes } => write!(f, "{bytes} bytes are no known instruction"),
            Self::StrayJump { target } => write!(
                f,
                "jump to {target:#x}, which is neither an instruction of this function nor the \
                 start of a callee"
            ),
            Self::ComputedJump => f.write_str("jump to a computed address"),
            Self::EscapedPc => f.write_str("the program counter is used in an unknown way"),
            Self::RunsIntoData => f.write_str("execution runs on into data"),
            Self::OverlapsNextFunction => f.write_str("the function runs on into the next one"),
            Self::TooLarge => write!(
                f,
                "past a limit: the function has more than {} MiB of code",
                MAX_FUNCTION_BYTES >> 20
            ),
            Self::Orphan => f.write_str("code that no symbol covers and nothing refers to"),
            Self::UnknownVgprBanks => f.write_str("the VGPR banks in force are not known"),
        }
    }
}
