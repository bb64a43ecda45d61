//! Parses a patch script or an edited listing, and applies it to a sample.
#![no_main]

use libfuzzer_sys::fuzz_target;
use wavemend::{CodeObject, FixOptions, Patch};

fuzz_target!(|text: &str| {
    let object = CodeObject::parse(include_bytes!("../../samples/saxpy.co")).unwrap();
    for patch in [Patch::from_script(text), Patch::from_listing(text)].into_iter().flatten() {
        if let Ok(edits) = patch.edits(&object) {
            _ = wavemend::apply_and_repair(&object, &edits, &FixOptions::default());
        }
    }
});
