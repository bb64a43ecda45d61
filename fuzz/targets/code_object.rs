//! Parses, measures, audits and rewrites a code object.
#![no_main]

use libfuzzer_sys::fuzz_target;
use wavemend::sizes::{self, SizeOptions};
use wavemend::{AuditOptions, CodeObject, FixOptions, Severity};

fuzz_target!(|bytes: &[u8]| {
    let Ok(object) = CodeObject::parse(bytes) else { return };

    let mut sizes = SizeOptions::default();
    (sizes.resources, sizes.sources) = (true, true);
    sizes::measure(&object, &sizes);

    let mut audit = AuditOptions::default();
    audit.level = Severity::Note;
    wavemend::audit(&object, &audit);

    // A nop before every instruction moves every stored address.
    let mut fix = FixOptions::default();
    fix.force_nops = 1;
    if let Ok(rewritten) = wavemend::fix(&object, &fix) {
        CodeObject::parse(&rewritten.bytes).expect("a rewritten object parses");
    }
});
