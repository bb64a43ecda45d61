//! What registers hold.
//!
//! | Module | Follows | For |
//! |---|---|---|
//! | `pointers` | The program counter, forward | References, calls and returns |
//! | `ranges` | Constants and base-plus-offset values, back from a use | Whether two accesses overlap |
//! | `wave_number` | The wave's number, to the branches that test it | Paths that no wave takes |

pub(crate) mod pointers;
pub(crate) mod ranges;
pub(crate) mod wave_number;
