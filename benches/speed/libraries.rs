//! Whole libraries on two threads, and one small kernel.

use std::path::Path;

use crate::measure::{seconds, seconds_and_heap_mib, wavemend};

const DEBIAN: &str = "debian-unstable/root/usr/lib/x86_64-linux-gnu";
const JAX: &str = "vendor/jax_rocm10_pjrt-0.12.0-py3-none-manylinux_2_27_x86_64.whl";

pub(crate) fn print(cache: &Path) {
    let debian = cache.join(DEBIAN);
    let rocblas = vec![debian.join("rocblas"), debian.join("librocblas.so.4")];
    let rocsparse = || vec![cache.join("vendor/librocsparse0")];
    let rows = [
        ("librocblas4", "audit", rocblas),
        ("librocsparse0", "audit", rocsparse()),
        ("librocsparse0", "audit --rule counter,hazard", rocsparse()),
        ("librocsparse0", "sizes", rocsparse()),
        (
            "jax-rocm10-pjrt",
            "fix --force-nops 1 --target gfx942 -o forced.whl",
            vec![cache.join(JAX)],
        ),
    ];
    println!("\n| Package | Command | Time | Peak heap |\n|---|---|--:|--:|");
    for (name, args, paths) in rows {
        let (time, heap) = seconds_and_heap_mib(&mut wavemend(&format!("{args} --jobs 2"), paths));
        println!("| {name} | `{args}` | {time:.1} s | {heap} MiB |");
    }
    let small = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/saxpy.co");
    println!(
        "\naudit of a small kernel: {:.1} ms",
        1e3 * seconds(20, &mut wavemend("audit", [small]))
    );
}
