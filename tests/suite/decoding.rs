//! The decoder and the assembler on compiled and shipped code.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use wavemend::container::{self, Input, Selection};
use wavemend_decoder::{Instruction, Isa, Processor, WaveSize};

use crate::support::{libclc, llvm, vendor};

/// The bytes of each function. One without a size reaches to the next, or to the end of its section.
fn functions(elf: &[u8]) -> Vec<&[u8]> {
    let file = object::File::parse(elf).unwrap();
    let Some(text) = file.section_by_name(".text") else { return Vec::new() };
    let code = text.data().unwrap();
    let mut sizes = BTreeMap::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        if symbol.kind() == SymbolKind::Text && symbol.section_index() == Some(text.index()) {
            let size = sizes.entry((symbol.address() - text.address()) as usize).or_default();
            *size = usize::max(*size, symbol.size() as usize);
        }
    }
    let limits = sizes.keys().skip(1).copied().chain([code.len()]);
    let bytes =
        |((&start, &size), limit)| &code[start..if size == 0 { limit } else { start + size }];
    sizes.iter().zip(limits).map(bytes).collect()
}

fn decode(isa: Isa, mut code: &[u8]) -> Result<Vec<Instruction>, String> {
    let mut instructions = Vec::new();
    while !code.is_empty() {
        let instruction = isa
            .decode(code)
            .map_err(|error| format!("{error}: {:02x?}", &code[..code.len().min(12)]))?;
        code = &code[instruction.size()..];
        instructions.push(instruction);
    }
    Ok(instructions)
}

#[test]
#[ignore = "needs LLVM 22 and libclc"]
fn llvm_assembles_our_text_for_gfx6_and_gfx7_to_the_same_bytes() {
    for name in ["gfx600", "gfx700"] {
        let isa = Isa::new(name.parse().unwrap(), WaveSize::Wave64);
        let code = functions(&llvm::assemble(name, &libclc::assembly(name, "-O2"))).concat();
        let instructions = decode(isa, &code).unwrap();
        assert!(instructions.len() > 1000);
        let text: String =
            instructions.iter().map(|instruction| format!("{instruction}\n")).collect();
        assert!(
            functions(&llvm::assemble(name, &llvm::function("all", &text))) == [&code],
            "{name}"
        );
        assert!(isa.assemble_lines(&text).unwrap() == instructions, "{name}");
        println!("{name}: {} instructions", instructions.len());
    }
}

/// Returns how many instructions the object has. The first of each mnemonic must assemble again.
fn check_shipped(processor: Processor, elf: &[u8]) -> Result<usize, String> {
    let isa = Isa::new(processor, processor.default_wave_size());
    let (mut count, mut seen) = (0, HashSet::new());
    for code in functions(elf) {
        let instructions = decode(isa, code)?;
        count += instructions.len();
        for instruction in
            instructions.iter().filter(|instruction| seen.insert(instruction.mnemonic().as_ptr()))
        {
            let text = instruction.to_string();
            let again = isa.assemble(&text).map_err(|error| format!("{text}: {error}"))?;
            if again.to_string() != text || again.size() != instruction.size() {
                return Err(format!("{instruction:?} became {again:?}"));
            }
        }
    }
    Ok(count)
}

#[test]
#[ignore = "needs vendor packages"]
fn every_shipped_function_decodes() {
    let mut faults = Vec::new();
    for name in vendor::names() {
        let (mut objects, mut instructions) = (0, 0);
        let check = |member: &container::Member| {
            let checked =
                check_shipped(member.location.target.unwrap().processor, member.bytes.unwrap());
            checked.map_err(|fault| format!("{fault} in {}", member.location))
        };
        let tally = |checked: Result<usize, String>| {
            objects += 1;
            instructions += checked.map_err(|fault| faults.push(fault)).unwrap_or(0);
            Ok::<_, Infallible>(())
        };
        let Ok(_) = container::visit(
            &[Input::open(vendor::package(name)).unwrap()],
            &Selection::default(),
            check,
            tally,
        );
        println!("{name}: {instructions} instructions in {objects} objects");
        assert!(instructions > 10_000, "{name}");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
