//! Times wavemend beside `llvm-objdump-22 -d` on the same shipped code. `scripts/bench` runs it.
//!
//! Arguments choose among the parts: `samples`, `libraries` and `scaling`.

mod libraries;
mod measure;
mod samples;
mod scaling;

use std::path::Path;

type Part = (&'static str, fn(&Path));

const PARTS: [Part; 3] =
    [("samples", samples::print), ("libraries", libraries::print), ("scaling", scaling::print)];

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    for name in &chosen {
        assert!(PARTS.iter().any(|part| part.0 == name), "there is no part called {name}");
    }
    let cache = Path::new(env!("CARGO_MANIFEST_DIR")).join(".cache");
    for (name, print) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            let folder = tempfile::tempdir().unwrap();
            std::env::set_current_dir(&folder).unwrap();
            print(&cache);
        }
    }
}
