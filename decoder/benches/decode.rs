//! Times the decoder on one thread.
//!
//!     llvm-objcopy-22 -O binary --only-section=.text kernels.co code.bin
//!     cargo bench -p wavemend-decoder -- gfx90a "$PWD/code.bin"

use std::hint::black_box;
use std::time::Instant;

use wavemend_decoder::{Instruction, Isa, Processor};

const RUNS: usize = 15;

/// Millions of instructions a second in the run that other work disturbed least.
fn rate(isa: Isa, code: &[u8], mut work: impl FnMut(&Instruction)) -> f64 {
    let run = |_| {
        let start = Instant::now();
        let (mut rest, mut count) = (code, 0);
        while rest.len() >= 4 {
            let size = isa.decode(rest).map_or(4, |instruction| {
                work(&instruction);
                count += 1;
                instruction.size()
            });
            rest = &rest[size..];
        }
        f64::from(count) / start.elapsed().as_secs_f64() / 1e6
    };
    (0..RUNS).map(run).fold(0.0, f64::max)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let [processor, path] = &arguments[..] else {
        println!("usage: cargo bench -p wavemend-decoder -- PROCESSOR FILE_OF_MACHINE_CODE");
        return Ok(());
    };
    let processor: Processor = processor.parse()?;
    let (isa, code) = (Isa::new(processor, processor.default_wave_size()), std::fs::read(path)?);
    let mut text = String::new();
    let decode = rate(isa, &code, |instruction| _ = black_box(instruction));
    let effects = rate(isa, &code, |instruction| {
        _ = black_box((&instruction.effects(), instruction.operation()))
    });
    let print = rate(isa, &code, |instruction| {
        text.clear();
        instruction.write_text(black_box(&mut text));
    });
    println!(
        "{processor}: million instructions a second: {decode:.0} decoded, {effects:.0} with effects, {print:.0} with text"
    );
    Ok(())
}
