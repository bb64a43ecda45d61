//! Prints how many registers each function has in use at its fullest, and where.
//!
//! `cargo run --example register_pressure -- samples/tile.co`

use std::error::Error;

use wavemend::CodeObject;
use wavemend::analysis::Analyses;
use wavemend::decoder::Registers;
use wavemend::ir::{Function, Program};

const FILES: [(&str, Registers); 3] = [
    ("VGPRs", Registers::VGPRS),
    ("AGPRs", Registers::AGPRS),
    ("SGPRs", Registers::scalar(0, 106)),
];

fn print_pressure(program: &Program<'_>, function: &Function) {
    let analyses = Analyses::new(program, function);
    let blocks = function.cfg().reachable_blocks().into_iter();
    let live: Vec<_> = blocks.flat_map(|block| analyses.liveness().in_block(block)).collect();

    println!("{}", wavemend::demangle(function.name()).escape_debug());
    for (name, file) in FILES {
        let counts = live.iter().rev().map(|(inst, set)| (set.count_in(file), *inst));
        if let Some((count @ 1.., inst)) = counts.max_by_key(|&(count, _)| count) {
            let depth = analyses.loops().depth(function.cfg().block_of(inst));
            let inst = &function[inst];
            println!("{count:5} {name} at {:#x}, loop depth {depth}: {inst}", inst.address);
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: register_pressure CODE_OBJECT")?;
    let bytes = std::fs::read(path)?;
    let object = CodeObject::parse(&bytes)?;
    let program = Program::new(&object);
    program.functions().for_each(|function| print_pressure(&program, &function));
    Ok(())
}
