//! Puts a nop before every barrier, in every code object of a library, wheel or other container.
//!
//! `cargo run --example pad_barriers -- libkernels.so padded.so`

use std::error::Error;
use std::path::PathBuf;

use wavemend::container::{self, Destination, Input, Member, Selection};
use wavemend::{CodeObject, Edits, FixOptions, NameFilter};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Returns the new code object, if it changed, and the number of barriers.
fn pad(member: &Member<'_>) -> Result<(Option<Vec<u8>>, usize)> {
    let object = CodeObject::parse(member.bytes.map_err(ToString::to_string)?)?;
    let (mut edits, mut barriers) = (Edits::default(), 0);
    for function in wavemend::decode_functions(&object, &NameFilter::default()) {
        for (address, instruction) in function.instructions {
            if instruction.mnemonic().starts_with("s_barrier") {
                edits.insert_before(address, [function.isa.assemble("s_nop 3")?]);
                barriers += 1;
            }
        }
    }
    let rewritten = wavemend::apply_and_repair(&object, &edits, &FixOptions::default())?;
    Ok(((barriers > 0).then(|| rewritten.bytes.into_owned()), barriers))
}

fn main() -> Result<()> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [input, output] = &paths[..] else { return Err("usage: pad_barriers INPUT OUTPUT".into()) };
    let input = Input::open(input)?;
    let staged = container::rewrite(&input, &Selection::default(), Destination::Path(output), pad)?;
    println!("padded {} barriers", staged.commit()?.iter().sum::<usize>());
    Ok(())
}
