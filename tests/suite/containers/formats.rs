//! Each format is read, rewritten, and accepted by its own tools afterwards.

use wavemend::NameFilter;
use wavemend::container::{Destination, Input, Selection};

use super::build::{self, GFX900, GFX906, ZLIB, ZSTD, grow, noise, object};
use super::{members_at, members_of, names, rewrite, rewrite_file, select};
use crate::support::{Scratch, llvm};

#[test]
fn members_are_named_and_survive_growing_and_shrinking() {
    let scratch = Scratch::new();
    for (bytes, expected) in build::every_format() {
        let (input, output) = (scratch.write("input", &bytes), scratch.path("output"));
        let members = members_at(&input);
        assert_eq!(names(&members), expected);
        assert!(members.iter().all(|(_, bytes)| bytes.is_ok()), "{members:?}");

        rewrite_file(&input, &output, <[u8]>::to_vec);
        assert!(scratch.read("output") == bytes, "{expected:?} changed unasked");
        for growth in [1, 9000] {
            rewrite_file(&input, &output, grow(growth));
        }
        rewrite_file(&output, &output, |_| object(b"small"));
    }
}

#[test]
fn embedded_code_is_found_and_rewritten_where_it_fits() {
    let scratch = Scratch::new();
    let text = b" __CLANG_OFFLOAD_BUNDLE__\0CCOB\0\x7fELF\x02\x01\x01 are only strings";
    let repetitive = object(&b"wavemend ".repeat(300));
    let compressed = build::compressed(&build::bundle(&[(GFX900, &repetitive)], 1), 2, ZLIB);
    let bytes =
        [&text[..], &object(&noise(9)), b"x", &build::two_entries(1), text, &compressed, text]
            .concat();
    let bytes = build::host(".rodata", &bytes);
    let (input, output) = (scratch.write("input", &bytes), scratch.path("output"));
    let expected =
        ["0#embedded".into(), format!("1#{GFX900}"), format!("1#{GFX906}"), format!("2#{GFX900}")];
    assert_eq!(names(&members_at(&input)), expected);

    rewrite_file(&input, &output, |old| object(&vec![7; old.len() - object(b"").len()]));
    let new = scratch.read("output");
    let last_text = memchr::memmem::rfind(&bytes, text).unwrap();
    assert!(new.len() == bytes.len() && new[..64 + text.len()] == bytes[..64 + text.len()]);
    assert!(new.ends_with(&bytes[last_text..]));

    let error = rewrite(&Input::open(&input).unwrap(), Destination::InPlace, grow(4)).unwrap_err();
    assert!(
        error.to_string().contains("!0#embedded: cannot be rewritten: it would grow by 4 bytes")
    );
    assert!(scratch.read("input") == bytes);
}

#[test]
fn embedded_code_is_found_at_any_offset() {
    for offset in (1..1100).chain(130_800..130_830) {
        let bytes = [vec![1; offset], build::bundle(&[(GFX900, &object(b""))], 1)].concat();
        assert_eq!(names(&members_of(&bytes).unwrap()), [format!("0#{GFX900}")], "at {offset}");
    }
}

#[test]
fn code_that_is_not_machine_code_is_reported_and_other_vendors_are_not() {
    let entries = [
        (GFX900, &b"BC\xc0\xde"[..]),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", b"\x03\x02\x23\x07"),
        ("cuda-nvptx64-nvidia-cuda--sm_80", b"\x7fELF"),
        ("hip-damaged-id", &object(b"")),
    ];
    let members = members_of(&build::bundle(&entries, 1)).unwrap();
    assert_eq!(members.len(), 3);
    assert_eq!(members[0].1, Err("it holds LLVM bitcode, not machine code".into()));
    assert_eq!(members[1].1, Err("it holds SPIR-V, not machine code".into()));
    assert_eq!(members[2].1, Ok(object(b"")));
}

#[test]
fn a_selection_keeps_what_may_hide_a_match() {
    let mut broken = build::compressed(&build::two_entries(1), 3, ZSTD);
    *broken.last_mut().unwrap() ^= 1;
    let bitcode = build::bundle(&[(GFX906, b"BC\xc0\xde")], 1);
    let wheel = build::zip(&[("a.co", &object(b"")), ("b", &broken), ("c", &bitcode)]);
    let selected = |targets: &[&str], globs: &[&str]| {
        let mut selection = Selection::default();
        selection.targets = targets.iter().map(|it| it.parse().unwrap()).collect();
        selection.members = NameFilter::new(globs);
        names(&select(Input::from_bytes("wheel", wheel.clone()), &selection).unwrap()).join(" ")
    };
    assert_eq!(selected(&["gfx900"], &[]), "a.co b!0");
    assert_eq!(selected(&["gfx906"], &[]), format!("b!0 c!0#{GFX906}"));
    assert_eq!(selected(&[], &["*.co"]), "a.co b!0");
    assert_eq!(selected(&[], &["a*"]), "a.co");
    assert_eq!(selected(&[], &["nothing"]), "");
}

fn kernel(target: &str) -> Vec<u8> {
    llvm::assemble(target, &llvm::kernel(target, "k", "s_endpgm"))
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_bundler_reads_every_version_and_method_back() {
    let scratch = Scratch::new();
    let object = kernel("gfx900");
    let plain = build::bundle(&[(GFX906, &object), (GFX900, &object)], 4096);
    // LLVM 22 no longer reads version 1.
    let variants = [(2, ZLIB), (2, ZSTD), (3, ZLIB), (3, ZSTD)];
    let compressed = variants.map(|(version, method)| build::compressed(&plain, version, method));
    for bytes in compressed.iter().chain([&plain]) {
        rewrite_file(&scratch.write("input", bytes), &scratch.path("output"), grow(5000));
        assert_eq!(scratch.read("output")[..8], bytes[..8]);
        let options = format!("--targets={GFX900} --input=output --output=object");
        scratch.tool(&format!("clang-offload-bundler-22 --unbundle --type=o {options}"));
        assert!(scratch.read("object") == grow(5000)(&object));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_reads_rewritten_offload_binaries() {
    let scratch = Scratch::new();
    let mut line = "llvm-offload-binary-22 -o input".to_owned();
    for target in ["gfx900", "gfx1100"] {
        scratch.write(&format!("{target}.o"), kernel(target));
        line +=
            &format!(" --image=file={target}.o,triple=amdgcn-amd-amdhsa,arch={target},kind=hip");
    }
    scratch.tool(&line);
    let expected = ["0#hip-amdgcn-amd-amdhsa--gfx900", "1#hip-amdgcn-amd-amdhsa--gfx1100"];
    assert_eq!(names(&members_at(&scratch.path("input"))), expected);
    rewrite_file(&scratch.path("input"), &scratch.path("output"), grow(13));
    scratch.tool("llvm-offload-binary-22 output --image=file=image,arch=gfx1100");
    assert!(scratch.read("image") == grow(13)(&scratch.read("gfx1100.o")));
}

#[test]
#[ignore = "needs pip"]
fn a_rewritten_wheel_has_a_true_record_and_installs() {
    const CHECK: &str = "import base64, csv, hashlib, io, sys, zipfile
wheel = zipfile.ZipFile(sys.argv[1])
assert wheel.getinfo('demo/k,1.co').external_attr >> 16 & 0o777 == 0o755
row = next(csv.reader(io.TextIOWrapper(wheel.open('demo-1.dist-info/RECORD'))))
data = wheel.read(row[0])
digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')
assert row[1:] == ['sha256=' + digest, str(len(data))], row";
    const NAME: &str = "demo-1-py3-none-any.whl";
    let scratch = Scratch::new();
    let kernel = object(&noise(99));
    let mut files = vec![
        ("demo/k,1.co", &kernel[..]),
        ("demo-1.dist-info/METADATA", b"Metadata-Version: 2.1\nName: demo\nVersion: 1\n"),
        (
            "demo-1.dist-info/WHEEL",
            b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        ),
        (
            "demo-1.dist-info/RECORD",
            b"\"demo/k,1.co\",sha256=old,227\r\ndemo-1.dist-info/RECORD,,\r\n",
        ),
    ];
    rewrite_file(&scratch.write("input", build::zip(&files)), &scratch.path(NAME), grow(10));
    scratch.run("python3", ["-c", CHECK, NAME]).exits(0);
    scratch.tool(&format!("python3 -m pip install --no-index --no-deps --target site {NAME}"));
    assert!(scratch.read("site/demo/k,1.co") == grow(10)(&kernel));

    files.push(("demo-1.dist-info/RECORD.jws", b"signature"));
    let signed = Input::from_bytes("signed", build::zip(&files));
    assert!(
        rewrite(&signed, Destination::Nowhere, grow(10))
            .unwrap_err()
            .to_string()
            .contains("is signed")
    );
}
