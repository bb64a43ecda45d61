//! The committed tables are what the generator makes.

use anyhow::Result;

use crate::is_full_campaign;

/// One table from each way of making one: by the stand-in disassembler, as a difference, and with aliases.
const SLICE: [&str; 3] = ["gfx6", "gfx950", "gfx120"];

/// Making these takes LLVM 23, which no test may need.
const FROM_LLVM_23: [&str; 4] = ["gfx115", "gfx117", "gfx125", "gfx13"];

#[test]
#[ignore = "needs LLVM 22"]
fn tables_are_up_to_date() -> Result<()> {
    let files = wavemend_tablegen::generate(|family| {
        SLICE.contains(&family) || is_full_campaign() && !FROM_LLVM_23.contains(&family)
    })?;
    assert!(files.len() >= SLICE.len());
    for (name, text) in files {
        let committed = std::fs::read_to_string(wavemend_tablegen::tables_directory().join(&name))?;
        let first_difference = text.lines().zip(committed.lines()).find(|(new, old)| new != old);
        assert!(
            text == committed,
            "{name} differs, so run `cargo run -p wavemend-tablegen`: {first_difference:?}"
        );
    }
    Ok(())
}
