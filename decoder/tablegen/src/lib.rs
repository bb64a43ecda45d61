//! Makes `tables/gfx*.txt` by asking LLVM what each opcode does with each field of `tables/formats.txt`.

mod aliases;
mod form;
mod lab;
pub mod llvm;
mod render;
#[path = "../../build/source/mod.rs"]
#[allow(dead_code, reason = "the build script uses the rest")]
mod source;
mod survey;
mod symbols;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use source::Families;

/// The directory of the tables.
pub fn tables_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tables")
}

fn read(name: &str) -> Result<String> {
    fs::read_to_string(tables_directory().join(name)).with_context(|| format!("cannot read {name}"))
}

/// The release of LLVM that describes the processor.
pub fn llvm_release(name: &str) -> Result<u8> {
    let processors = source::processors::parse(&read("processors.txt")?);
    let processor = processors.iter().find(|it| it.name == name);
    Ok(processor.with_context(|| format!("there is no processor {name}"))?.llvm_release())
}

/// For each opcode of each format, bytes that LLVM accepts.
pub fn specimens(family: &str, probe: &mut llvm::Probe) -> Result<Vec<Vec<u8>>> {
    let families = Families::of(&source::processors::parse(&read("processors.txt")?));
    let formats = source::formats::parse(&read("formats.txt")?, &families, family);
    let mut specimens = Vec::new();
    for format in &formats {
        let valid = survey::valid_opcodes(probe, format, &formats)?;
        specimens.extend(valid.into_iter().map(|(_, words, _)| lab::bytes(format, words)));
    }
    Ok(specimens)
}

/// The text of the table of each wanted family, by file name. Other families are read from their files.
pub fn generate(is_wanted: impl Fn(&str) -> bool) -> Result<Vec<(String, String)>> {
    let processors = source::processors::parse(&read("processors.txt")?);
    let families = Families::of(&processors);
    let formats = read("formats.txt")?;
    let mut tables = std::collections::BTreeMap::<String, source::table::Table>::new();
    let mut files = Vec::new();
    let mut previous = None;
    for family in &families.0 {
        let file = format!("{family}.txt");
        let table = if is_wanted(family) {
            let formats = source::formats::parse(&formats, &families, family);
            let members: Vec<_> = processors.iter().filter(|it| it.family == *family).collect();
            let mut table = survey::family(&formats, &members).context(file.clone())?;
            for name in members.iter().filter_map(|it| it.value("borrows")) {
                let mut earlier = families.0.iter().rev().filter_map(|it| tables.get(it));
                let entries = earlier.find_map(|it| it.instructions.get(name));
                let entries = entries.with_context(|| format!("no earlier family has {name}"))?;
                table.instructions.insert(name.to_owned(), entries.clone());
            }
            table.symbols = symbols::find(&table, &formats, members[0])?;
            table.aliases = aliases::find(&table, &tables, members[0])?;
            let text = render::table(&table, previous.map(|name| (name, &tables[name])));
            // The next family must see what it would read from the file, inherited aliases included.
            let table = source::table::parse(&text, &tables);
            files.push((file, text));
            table
        } else {
            source::table::parse(&read(&file).unwrap_or_default(), &tables)
        };
        tables.insert(family.clone(), table);
        previous = Some(family.as_str());
    }
    Ok(files)
}
