//! Parses a size manifest or a baseline, and checks a sample against it.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use wavemend::container::Selection;
use wavemend::sizes::{self, Manifest, ObjectSizes, SizeOptions};
use wavemend::{Baseline, CodeObject};

static SAMPLE: LazyLock<[ObjectSizes; 1]> = LazyLock::new(|| {
    let object = CodeObject::parse(include_bytes!("../../samples/saxpy.co")).unwrap();
    let mut options = SizeOptions::default();
    options.resources = true;
    [sizes::measure(&object, &options)]
});

fuzz_target!(|text: &str| {
    if let Ok(baseline) = Baseline::parse(text) {
        baseline.total();
    }
    if let Ok(manifest) = Manifest::parse(text) {
        manifest.check(&*SAMPLE, &Selection::default());
        _ = manifest.update(&*SAMPLE, &Selection::default());
    }
});
