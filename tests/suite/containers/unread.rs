//! GPU code that cannot be read is reported, and only what the user left out is not.

use serde_json::json;

use super::build::{self, GFX900};
use super::commands::sample;
use super::{host, members_at, names};
use crate::support::Scratch;

/// A folder whose directory `in` has one sound object.
fn beside_a_sound_object(scratch: Scratch) -> Scratch {
    scratch.write("in/good.co", sample());
    scratch
}

#[test]
#[ignore = "needs LLVM 22"]
fn bitcode_for_the_gpu_is_unanalysed_wherever_it_is() {
    let scratch = beside_a_sound_object(host::hip_objects());
    scratch.write("k.c", "int f() { return 1; }");
    scratch.write("k.ll", "target triple = \"amdgcn-amd-amdhsa\"");
    let hip = "clang-22 -x hip -nogpuinc -nogpulib --offload-arch=gfx900 -c kernel.hip";
    let windows = "--target=x86_64-pc-windows-msvc";
    let array = "od -An -v -tu1 in/good.co | tr -s ' \\n' , | sed 's/^,/char a[] = {/; s/$/};/'";
    for command in [
        "clang-22 --target=amdgcn-amd-amdhsa -nogpulib -flto -c k.c -o in/file".into(),
        "llvm-as-22 k.ll -o in/file".into(),
        "llvm-as-22 k.ll; ld -r -b binary k.bc -o in/file".into(),
        "llvm-as-22 k.ll; llvm-ar-22 rc in/file main.o k.bc".into(),
        format!("{hip} -flto -o in/file"),
        format!("{hip} -flto=thin --offload-compress -o in/file"),
        format!("{hip} -flto -fgpu-rdc --offload-new-driver -o in/file"),
        format!("{hip} {windows} -fgpu-rdc -o in/file"),
        format!("{hip} {windows} -fgpu-rdc --offload-new-driver -o in/file"),
        format!("{array} | clang-22 -x c -flto -c - -o in/file"),
    ] {
        scratch.shell(&format!("set -e; rm -f in/file; {command}")).exits(0);
        let report = scratch.wavemend("audit in");
        assert!(report.code == Some(3) && report.stdout.contains("LLVM bitcode"), "{command}");
    }
    scratch.tool("clang-22 -flto -c k.c -o in/file");
    scratch.tool("clang-22 -flto -ffat-lto-objects -c k.c -o in/fat");
    scratch.wavemend("audit in").exits(0);
}

#[test]
#[ignore = "needs lz4, xz and tar"]
fn what_cannot_be_expanded_is_unanalysed() {
    let scratch = beside_a_sound_object(Scratch::new());
    for (command, reason) in [
        ("lz4 <in/good.co", "LZ4"),
        ("xz --format=lzma <in/good.co", "LZMA"),
        ("gzip <in/good.co | head -c 99", "damaged compressed data"),
        ("tar -c in/good.co | head -c 5632", "the tar file is cut off"),
        ("cp in/good.co holes; truncate -s 1M holes; tar -Sc holes", "sparse"),
        ("tar --format=pax -Sc holes", "sparse"),
    ] {
        scratch.shell(&format!("({command}) >in/file")).exits(0);
        assert!(scratch.wavemend("audit in").exits(3).stdout.contains(reason), "{command}");
    }
}

#[test]
#[ignore = "needs zstd, xz, bzip2, tar and ld"]
fn code_that_is_compressed_inside_other_data_is_unanalysed() {
    let scratch = beside_a_sound_object(Scratch::new());
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::Write::write_all(&mut zlib, &sample()).unwrap();
    scratch.write("good.zlib", zlib.finish().unwrap());
    for (command, method) in [
        ("zstd <in/good.co", "zstd"),
        ("gzip <in/good.co", "gzip"),
        ("xz <in/good.co", "xz"),
        ("bzip2 <in/good.co", "bzip2"),
        ("cat good.zlib", "zlib"),
        ("tar -cz in/good.co", "gzip"),
    ] {
        scratch.shell(&format!("(echo header; {command}; echo end) >blob")).exits(0);
        for wrapper in ["cp blob in/file", "ld -r -b binary blob -o in/file"] {
            scratch.shell(wrapper).exits(0);
            let report = scratch.wavemend("audit in").exits(3).stdout;
            assert!(report.contains(&format!("GPU code in {method} data")), "{command}: {report}");
        }
    }
    for harmless in ["echo header; seq 9999 | zstd", r"printf 'PACK\0\0\0\2'; cat good.zlib"] {
        scratch.shell(&format!("({harmless}) >in/file")).exits(0);
        scratch.wavemend("audit in").exits(0);
    }
    scratch.write("in/file", b"-\x78\x9c\x03".repeat(1 << 20));
    assert!(scratch.wavemend("audit in").exits(3).stdout.contains("looks like compressed data"));
}

#[test]
#[cfg(unix)]
fn a_link_to_a_directory_is_reported_unless_that_is_read_anyway() {
    let scratch = beside_a_sound_object(Scratch::new());
    scratch
        .shell("mkdir in/lib outside; ln -s lib in/lib64; ln -s .. in/lib/up; ln -s gone in/dead")
        .exits(0);
    scratch.wavemend("audit in").exits(0);
    scratch.tool("ln -s ../outside in/more");
    let report = scratch.wavemend("audit in --format json").exits(3).json();
    assert_eq!(report["objects"][1]["member"], "more");
    scratch.wavemend("fix in -o out").exits(3);
    assert_eq!(scratch.tool("readlink out/more"), "../outside\n");
}

#[test]
fn skipped_files_are_listed_on_request() {
    let scratch = beside_a_sound_object(Scratch::new());
    scratch.write("in/a.txt", "text");
    scratch.write("in/b.tgz", &build::streams(&build::tar(&[("c\n", b"text")]))[0]);
    for command in ["audit", "info"] {
        let text = scratch.wavemend(&format!("{command} in --list-skipped")).exits(0).stdout;
        assert!(text.ends_with("was found\n  in!a.txt\n  in!b.tgz!c\\n\n"), "{text}");
        let report = scratch.wavemend(&format!("{command} in --list-skipped --format json")).json();
        assert_eq!(report["summary"]["skipped"][1]["member"], "b.tgz!c\n");
        let report = scratch.wavemend(&format!("{command} in --format json")).json();
        let summary = &report["summary"];
        assert_eq!((&summary["skipped_files"], summary.get("skipped")), (&json!(2), None));
    }
}

#[test]
fn a_target_excludes_processors_that_we_do_not_know() {
    const FLAGS: usize = 48;
    let scratch = beside_a_sound_object(Scratch::new());
    let mut unknown = sample();
    unknown[FLAGS] = 0xfe;
    scratch.write("in/unknown.co", &unknown);
    let entries =
        [("hipv4-amdgcn-amd-amdhsa--gfx9999:xnack-", &b"BC\xc0\xde"[..]), (GFX900, &unknown)];
    scratch.write("in/bundle", build::bundle(&entries, 1));
    let target = wavemend::CodeObject::peek_target(&sample()).unwrap();
    let audit = || scratch.wavemend(&format!("audit in --target {target},gfx900"));
    scratch.wavemend("audit in").exits(3);
    audit().exits(0);
    // The runtime compiles this for any processor.
    scratch.write(
        "in/spirv",
        build::bundle(&[("hip-spirv64-amd-amdhsa--amdgcnspirv", b"\x03\x02\x23\x07")], 1),
    );
    audit().exits(3);
}

#[test]
#[ignore = "needs LLVM 22"]
fn what_the_kpack_splitter_leaves_behind_is_ignored() {
    let scratch = host::hip_objects();
    host::link(&scratch, "-shared first.o second.o -o library");
    let mut split = scratch.read("library");
    let found = |bytes: &[u8], magic: &[u8]| memchr::memmem::find(bytes, magic).unwrap();
    let members = |bytes: &[u8]| names(&members_at(&scratch.write("in/library", bytes))).len();
    // While one record is live, every bundle counts.
    for count in [5, 1] {
        let record = found(&split, b"FPIH\x01\0\0\0");
        split[record..][..4].copy_from_slice(b"HIPK");
        assert_eq!(members(&split), count);
    }
    let start = found(&split, b"__CLANG_OFFLOAD_BUNDLE__");
    split[start..][..4096].fill(0);
    assert_eq!(members(&split), 1);
    // The splitter's last step leaves the section without bytes in the file, and its end in no section.
    let place = found(&split, &[start as u64; 2].map(u64::to_le_bytes).concat()[..]);
    let header = memchr::memmem::rfind(&split, &split[place..place + 16]).unwrap() - 16;
    split[header + 4] = 8;
    assert_eq!(members(&split), 1);
    scratch.write("in/faulty.co", super::commands::faulty());
    scratch.wavemend("fix in -o out").exits(3);
    assert!(scratch.read("out/library") == split);
}
