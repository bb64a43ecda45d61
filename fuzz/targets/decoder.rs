//! Decodes any words for any processor. What decodes must print, have effects, and encode to the
//! same bytes.
#![no_main]

use libfuzzer_sys::fuzz_target;

mod isa;

fuzz_target!(|bytes: &[u8]| {
    let Some((isa, words)) = isa::split(bytes) else { return };
    let Ok(instruction) = isa.decode(words) else { return };
    assert!(instruction.to_string().starts_with(instruction.mnemonic()));
    instruction.effects().with_vgpr_banks(0xff).accesses();
    let mut encoded = Vec::new();
    instruction.encode(&mut encoded);
    assert_eq!(encoded, words[..instruction.size()]);
});
