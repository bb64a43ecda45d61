//! Assembles any text for any processor. What assembles must decode again, to the same text.
#![no_main]

use libfuzzer_sys::fuzz_target;

mod isa;

fuzz_target!(|bytes: &[u8]| {
    let Some((isa, text)) = isa::split(bytes) else { return };
    let Ok(instruction) = isa.assemble(&String::from_utf8_lossy(text)) else { return };
    let mut encoded = Vec::new();
    instruction.encode(&mut encoded);
    assert_eq!(isa.decode(&encoded).expect("it decodes").to_string(), instruction.to_string());
});
