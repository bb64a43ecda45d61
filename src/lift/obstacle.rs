//! Why part of a function could not be followed.

use std::fmt;

/// A decoded function takes about 25 times the room of its code. The largest shipped has 0.6 MiB.
pub(super) const LARGEST_FUNCTION: u64 = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Obstacle {
    pub address: u64,
    pub reason: Reason,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Reason {
    Undecodable {
        bytes: u64,
    },
    /// The target is neither an instruction of this function nor the start of a callee.
    StrayJump {
        target: u64,
    },
    ComputedJump,
    /// The program counter is read, and used in a way that is no known idiom.
    EscapedPc,
    RunsIntoData,
    /// Its symbol covers the start of the next function, and execution runs on into that.
    OverlapsNextFunction,
    Orphan,
    TooLarge,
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
                LARGEST_FUNCTION >> 20
            ),
            Self::Orphan => f.write_str("code that no symbol covers and nothing refers to"),
            Self::UnknownVgprBanks => f.write_str("the VGPR banks in force are not known"),
        }
    }
}
