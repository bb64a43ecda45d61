//! Checks the tables and the decoder against LLVM 22.
//!
//! `WAVEMEND_CAMPAIGN=full` widens each test from a seeded slice to everything, and
//! `WAVEMEND_PROCESSORS=gfx900,gfx1100` picks the processors.

mod differential;
mod effects;
mod regeneration;
mod words;

fn is_full_campaign() -> bool {
    std::env::var("WAVEMEND_CAMPAIGN").is_ok_and(|campaign| campaign == "full")
}
