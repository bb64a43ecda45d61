//! Tests that need no LLVM. Those that compare with it are in `tablegen/tests`.

mod assembler;
mod builder;
mod meanings;
mod properties;
mod waits;

use wavemend_decoder::{Instruction, Isa, Processor};

fn isa(name: &str) -> Isa {
    let processor: Processor = name.parse().unwrap();
    Isa::new(processor, processor.default_wave_size())
}

#[track_caller]
fn assemble(processor: &str, line: &str) -> Instruction {
    isa(processor).assemble(line).unwrap_or_else(|error| panic!("{line}: {error}"))
}
