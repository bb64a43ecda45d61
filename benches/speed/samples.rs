//! Seeded samples of five kinds of code, on one thread, beside llvm-objdump.

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};

use wavemend::container::{self, Input, Member, Selection};
use wavemend::ir::Program;
use wavemend::{CodeObject, NameFilter};

use crate::measure::{command, seconds, wavemend};

struct Kind {
    name: &'static str,
    /// In the cache.
    path: &'static str,
    /// A glob for each stratum. Each gets an equal share of the sample.
    members: &'static [&'static str],
}

#[rustfmt::skip]
const KINDS: [Kind; 5] = [
    Kind { name: "Compiled HIP", path: "vendor/cupy-rocm-5-0/cupy/cuda/thrust.cpython-311-x86_64-linux-gnu.so", members: &["*gfx9*", "*gfx1*"] },
    Kind { name: "RCCL", path: "debian-unstable/root/usr/lib/x86_64-linux-gnu/librccl.so.1.0", members: &["*gfx9*", "*gfx11*"] },
    Kind { name: "rocBLAS", path: "debian-unstable/root/usr/lib/x86_64-linux-gnu/rocblas", members: &["*gfx9*.co", "*gfx1*.co"] },
    Kind { name: "hipBLASLt", path: "debian-unstable/root/usr/lib/x86_64-linux-gnu/hipblaslt", members: &["*Tensile*gfx9*", "*Tensile*gfx1*"] },
    Kind { name: "aiter", path: "vendor/amd-aiter", members: &["*gfx942*", "*gfx950*"] },
];

const SEED: u64 = 1;
/// Code objects are drawn until a sample has this much code. So a large one weighs more, as it
/// does in its library.
const SAMPLE_BYTES: usize = 20 << 20;
const ROUNDS: usize = 3;
/// It moves the code and the debug data of every function.
const SCRIPT: &str = "[[edit]]\nfunction = '*'\nmatch = 's_endpgm'\ninsert_before = 's_nop 0'\n";

fn map_objects<T: Send>(
    path: &Path,
    glob: &str,
    work: impl Fn(String, &CodeObject<'_>) -> T + Sync,
) -> Vec<T> {
    let input = Input::open(path).unwrap_or_else(|error| panic!("{error}; run scripts/bench"));
    let mut selection = Selection::default();
    selection.members = NameFilter::new([glob]);
    let open = |it: &Member<'_>| {
        work(it.location.to_string(), &CodeObject::parse(it.bytes.unwrap()).unwrap())
    };
    let mut results = Vec::new();
    let keep = |result| {
        results.push(result);
        Ok::<_, Infallible>(())
    };
    container::visit(&[input], &selection, open, keep).unwrap().remove(0).unwrap();
    results
}

/// Writes the sample's code objects to `folder`. Returns them, and how many instructions they have.
fn draw(kind: &Kind, cache: &Path, folder: &Path) -> (Vec<PathBuf>, usize) {
    let (path, mut drawn) = (cache.join(kind.path), Vec::new());
    for (stratum, glob) in kind.members.iter().enumerate() {
        let mut all = map_objects(&path, glob, |name, object| (name, object.code_size()));
        fastrand::Rng::with_seed(SEED).shuffle(&mut all);
        let mut wanted = SAMPLE_BYTES / kind.members.len();
        all.retain(|it| {
            let left = wanted.saturating_sub(it.1);
            std::mem::replace(&mut wanted, left) > 0
        });
        let save = |name: String, object: &CodeObject<'_>| {
            let file =
                folder.join(format!("{stratum}-{}.co", all.iter().position(|it| it.0 == name)?));
            fs::write(&file, object.bytes()).unwrap();
            Some((
                file,
                Program::new(object)
                    .functions()
                    .map(|it| it.inst_ids().iter().len())
                    .sum::<usize>(),
            ))
        };
        drawn.extend(map_objects(&path, glob, save).into_iter().flatten());
    }
    let instructions = drawn.iter().map(|it| it.1).sum();
    (drawn.into_iter().map(|it| it.0).collect(), instructions)
}

pub(crate) fn print(cache: &Path) {
    fs::write("nop.toml", SCRIPT).unwrap();
    println!(
        "\n| Code | Objects | Instructions | llvm-objdump | Counter and hazard rules | Every rule | \
         `disasm` | Verified `patch` |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    for kind in &KINDS {
        let folder = tempfile::tempdir().unwrap();
        let (objects, instructions) = draw(kind, cache, folder.path());
        let jobs = [
            "audit --rule counter,hazard",
            "audit",
            "disasm",
            "patch --script nop.toml -o patched",
        ];
        let mut jobs =
            jobs.map(|args| (wavemend(&format!("{args} --jobs 1"), [folder.path()]), f64::MAX));
        let (mut objdump, mut baseline) = (command("llvm-objdump-22", "-d", &objects), f64::MAX);
        // Taking turns lets every program meet the machine's good moments.
        for _ in 0..ROUNDS {
            baseline = baseline.min(seconds(1, &mut objdump));
            for (job, time) in &mut jobs {
                *time = time.min(seconds(1, job));
                _ = fs::remove_dir_all("patched");
            }
        }
        let cells =
            jobs.map(|(_, time)| format!("{time:.2} s, {:.1}×", baseline / time)).join(" | ");
        let (name, count, millions) = (kind.name, objects.len(), instructions as f64 / 1e6);
        println!("| {name} | {count} | {millions:.1} M | {baseline:.1} s | {cells} |");
    }
}
