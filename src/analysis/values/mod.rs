//! What registers hold.
//!
//! | Module | Follows | For |
//! |---|---|---|
//! | `scalars` | Every scalar register, as a symbolic term | Which paths can run |
//! | `constants` | M0 and EXEC, by those terms | Indexed moves and skipped accesses |
//! | `wave_number` | The work-item's number, into an SGPR | Bounds on that term |
//! | `pointers` | The program counter, while blocks are still being found | References, calls and returns |
//! | `ranges` | Base-plus-offset values of any register, back from a use | Whether two accesses overlap |

pub(crate) mod constants;
mod demand;
pub(crate) mod execute;
pub(crate) mod intervals;
pub(crate) mod pointers;
pub(crate) mod ranges;
pub(crate) mod scalars;
pub(crate) mod terms;
pub(crate) mod wave_number;
