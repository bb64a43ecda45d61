//! Lets an input choose its instruction set.

use wavemend_decoder::{Isa, Processor, WaveSize};

/// The instruction set that the first byte names, and the rest.
pub fn split(bytes: &[u8]) -> Option<(Isa, &[u8])> {
    let (choice, rest) = bytes.split_first()?;
    let wave_size = if choice % 2 == 0 { WaveSize::Wave32 } else { WaveSize::Wave64 };
    Some((Isa::new(Processor::all().nth(usize::from(choice / 2))?, wave_size), rest))
}
