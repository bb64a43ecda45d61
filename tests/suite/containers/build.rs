//! Builds containers from their published layouts, without LLVM and without the code under test.

use std::io::{Cursor, Write};

use md5::{Digest, Md5};
use rmpv::Value;

pub(super) const GFX900: &str = "hipv4-amdgcn-amd-amdhsa--gfx900";
pub(super) const GFX906: &str = "hipv4-amdgcn-amd-amdhsa--gfx906:xnack-";

/// Bytes that do not compress.
pub(super) fn noise(size: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(size as u64);
    (0..size).map(|_| random.u8(1..)).collect()
}

/// The shell of a code object for gfx900: a header, `content`, and a section table with only the
/// names.
pub(super) fn object(content: &[u8]) -> Vec<u8> {
    let mut bytes = [&[0; 64], content, &[0; 128]].concat();
    let mut put =
        |offset: usize, field: &[u8]| bytes[offset..][..field.len()].copy_from_slice(field);
    put(0, b"\x7fELF\x02\x01\x01\x40\x02");
    put(16, &[3, 0, 224, 0, 1]);
    put(40, &(64 + content.len() as u64).to_le_bytes());
    put(48, &[0x2c, 1, 0, 0, 64, 0, 56, 0, 0, 0, 64, 0, 2, 0, 1]);
    let names = 128 + content.len();
    put(names + 4, &[3]);
    put(names + 24, &[15, 0, 0, 0, 0, 0, 0, 0, 1]);
    bytes
}

/// An x86-64 object file with `data` in one section.
pub(super) fn host(section: &str, data: &[u8]) -> Vec<u8> {
    let names = format!("\0{section}\0");
    let header = |name: usize, kind: usize, offset: usize, size: usize| {
        [name | kind << 32, 0, 0, offset, size, 0, 1, 0].map(usize::to_le_bytes).concat()
    };
    let mut bytes = [&object(b"")[..64], data, names.as_bytes()].concat();
    let table = bytes.len();
    bytes[16..20].copy_from_slice(&[1, 0, 62, 0]);
    bytes[40..48].copy_from_slice(&table.to_le_bytes());
    bytes[60] = 3;
    let names = header(0, 3, 64 + data.len(), names.len());
    [bytes, vec![0; 64], names, header(1, 1, 64, data.len())].concat()
}

/// A change that adds `size` bytes to a code object, which stays valid.
pub(super) fn grow(size: usize) -> impl Fn(&[u8]) -> Vec<u8> + Sync {
    move |bytes| [bytes, &noise(size)].concat()
}

/// A bundle with an empty host entry, and `entries` at multiples of `alignment`.
pub(crate) fn bundle(entries: &[(&str, &[u8])], alignment: usize) -> Vec<u8> {
    let entries = [&[("host-x86_64-unknown-linux--", &[][..])], entries].concat();
    let header_size = 32 + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    let mut header = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &entries.len().to_le_bytes()].concat();
    let mut bytes = vec![0; header_size];
    for (id, content) in entries {
        bytes.resize(bytes.len().next_multiple_of(alignment), 0);
        header.extend([bytes.len(), content.len(), id.len()].map(usize::to_le_bytes).concat());
        header.extend(id.bytes());
        bytes.extend(content);
    }
    bytes[..header_size].copy_from_slice(&header);
    bytes
}

pub(super) fn two_entries(alignment: usize) -> Vec<u8> {
    bundle(&[(GFX900, &object(&noise(300))), (GFX906, &object(&noise(500)))], alignment)
}

pub(super) const ZLIB: u8 = 0;
pub(super) const ZSTD: u8 = 1;

pub(super) fn compressed(plain: &[u8], version: u8, method: u8) -> Vec<u8> {
    let stream = if method == ZSTD {
        zstd::bulk::compress(plain, 1).unwrap()
    } else {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    };
    let sizes = match version {
        1 => words(&[plain.len()]),
        2 => words(&[24 + stream.len(), plain.len()]),
        _ => [32 + stream.len(), plain.len()].map(usize::to_le_bytes).concat(),
    };
    [b"CCOB", &[version, 0, method, 0][..], &sizes, &Md5::digest(plain)[..8], &stream].concat()
}

fn words(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|&value| (value as u32).to_le_bytes()).collect()
}

/// An offload binary with one HIP image for gfx900.
pub(super) fn offload_binary(image: &[u8], version: u8) -> Vec<u8> {
    const STRINGS: &[u8; 40] = b"triple\0amdgcn-amd-amdhsa\0arch\0gfx900\0\0\0\0";
    let fields =
        |values: &[usize]| values.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>();
    let (entries, pairs) = match version {
        1 => (40, fields(&[104, 111, 129, 134])),
        _ => (1, fields(&[120, 127, 17, 145, 150, 6])),
    };
    let start = 72 + pairs.len() + STRINGS.len();
    let size = (start + image.len()).next_multiple_of(8);
    let header =
        [&[0x10, 0xff, 0x10, 0xad, version, 0, 0, 0][..], &fields(&[size, 32, entries])].concat();
    let entry = [&[1, 0, 4, 0, 0, 0, 0, 0][..], &fields(&[72, 2, start, image.len()])].concat();
    let mut bytes = [&header, &entry, &pairs, &STRINGS[..], image].concat();
    bytes.resize(size, 0);
    bytes
}

pub(super) fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = b"!<arch>\n".to_vec();
    for (name, content) in files {
        let (name, size) = (format!("{name}/"), content.len());
        writeln!(bytes, "{name:16}{:<12}{:<6}{:<6}{:<8}{size:<10}`", 0, 0, 0, 644).unwrap();
        bytes.extend([content, &b"\n"[..size % 2]].concat());
    }
    bytes
}

pub(super) fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        writer
            .start_file(name, zip::write::SimpleFileOptions::default().unix_permissions(0o755))
            .unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub(super) fn aks2(images: &[(&str, &[u8])]) -> Vec<u8> {
    let (mut directory, mut contents) = (Vec::new(), Vec::new());
    for (name, image) in images {
        directory.extend(words(&[0, 256, contents.len(), image.len(), name.len() + 1]));
        directory.extend(name.bytes().chain([0]));
        contents.extend(*image);
    }
    let sizes = words(&[directory.len() + contents.len(), images.len(), directory.len()]);
    let header = [b"AKS2", &sizes[..]].concat();
    let mut encoder =
        lzma_rust2::XzWriter::new(header, lzma_rust2::XzOptions::with_preset(0)).unwrap();
    encoder.write_all(&[directory, contents].concat()).unwrap();
    encoder.finish().unwrap()
}

/// A kpack archive with each image under its own host file.
pub(super) fn kpack(images: &[(&str, &[u8])], is_compressed: bool) -> Vec<u8> {
    let map = |pairs: Vec<(&str, Value)>| {
        Value::Map(pairs.into_iter().map(|(key, it)| (key.into(), it)).collect())
    };
    let mut bytes = b"KPAK\x01".to_vec();
    bytes.resize(64, 0);
    let (mut toc, mut blobs) = (Vec::new(), Vec::new());
    bytes.extend(if is_compressed { words(&[images.len()]) } else { Vec::new() });
    for (ordinal, (binary, image)) in images.iter().enumerate() {
        let entry = map(vec![("ordinal", ordinal.into()), ("original_size", image.len().into())]);
        let target = wavemend::CodeObject::peek_target(image).map(|it| it.processor.name());
        toc.push((*binary, map(vec![(target.unwrap_or("gfx900"), entry)])));
        if is_compressed {
            let frame = zstd::bulk::compress(image, 1).unwrap();
            bytes.extend([words(&[frame.len()]), frame].concat());
        } else {
            blobs.push(map(vec![("offset", bytes.len().into()), ("size", image.len().into())]));
            bytes.extend(*image);
        }
    }
    let size = bytes.len();
    let mut table = vec![("toc", map(toc))];
    table.extend(match is_compressed {
        true => vec![
            ("compression_scheme", "zstd-per-kernel".into()),
            ("zstd_offset", 64.into()),
            ("zstd_size", (size - 64).into()),
        ],
        false => vec![("compression_scheme", "none".into()), ("blobs", Value::Array(blobs))],
    });
    bytes[8..16].copy_from_slice(&size.to_le_bytes());
    rmpv::encode::write_value(&mut bytes, &map(table)).unwrap();
    bytes
}

pub(super) fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, name, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

/// `content` as a gzip, an xz, a zstd and a bzip2 file.
pub(super) fn streams(content: &[u8]) -> [Vec<u8>; 4] {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut xz =
        lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    for encoder in [&mut gzip as &mut dyn Write, &mut xz, &mut bzip2] {
        encoder.write_all(content).unwrap();
    }
    [gzip.finish(), xz.finish(), zstd::bulk::compress(content, 1), bzip2.finish()]
        .map(Result::unwrap)
}

/// An RPM package with empty headers, whose payload is not compressed.
pub(super) fn rpm(name: &str, content: &[u8]) -> Vec<u8> {
    let header = [&b"\x8e\xad\xe8\x01"[..], &[0; 12]].concat();
    let mut bytes = [&b"\xed\xab\xee\xdb"[..], &[0; 92], &header, &header].concat();
    for (name, content) in [(name, content), ("TRAILER!!!", b"")] {
        let (size, name_size) = (content.len(), name.len() + 1);
        write!(bytes, "070701{:048}{size:08x}{:032}{name_size:08x}{:08}{name}\0", 0, 0, 0).unwrap();
        for piece in [content, b""] {
            bytes.resize(bytes.len().next_multiple_of(4), 0);
            bytes.extend(piece);
        }
    }
    bytes
}

pub(super) const MIOPEN_SCHEMA: &str = "
    CREATE TABLE kern_db (id INTEGER PRIMARY KEY ASC, kernel_name TEXT NOT NULL,
        kernel_args TEXT NOT NULL, kernel_blob BLOB NOT NULL, kernel_hash TEXT NOT NULL,
        uncompressed_size INT NOT NULL);
    CREATE UNIQUE INDEX idx_kern_db ON kern_db(kernel_name, kernel_args, kernel_hash, uncompressed_size);";
pub(super) const ROCFFT_SCHEMA: &str = "
    CREATE TABLE cache_v1 (kernel_name TEXT NOT NULL, arch TEXT NOT NULL,
        hip_version INTEGER NOT NULL, generator_sum BLOB NOT NULL, code BLOB NOT NULL,
        timestamp INTEGER NOT NULL, PRIMARY KEY (kernel_name, arch, hip_version, generator_sum));";

/// A database with `code` in rocFFT's table, and compressed in MIOpen's.
fn database(code: &[u8]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let database = rusqlite::Connection::open(file.path()).unwrap();
    let settings = "PRAGMA page_size = 512; PRAGMA synchronous = OFF;";
    database.execute_batch(&[settings, MIOPEN_SCHEMA, ROCFFT_SCHEMA].concat()).unwrap();
    let hash: String = Md5::digest(code).iter().map(|byte| format!("{byte:02x}")).collect();
    let row = (&streams(code)[3], hash, code.len() as i64);
    database.execute("INSERT INTO kern_db VALUES (7, 'conv.o', '', ?, ?, ?)", row).unwrap();
    database
        .execute("INSERT INTO cache_v1 VALUES ('fft', 'gfx900', 6, x'01', ?, 0)", [code])
        .unwrap();
    std::fs::read(file.path()).unwrap()
}

/// A file of each format that needs no compiler, with the names of its members.
pub(super) fn every_format() -> Vec<(Vec<u8>, Vec<String>)> {
    let (one, other) = (object(&noise(301)), object(&noise(77)));
    let entries = |prefix: &str| vec![format!("{prefix}#{GFX900}"), format!("{prefix}#{GFX906}")];
    let list = |names: &[&str]| names.iter().map(ToString::to_string).collect::<Vec<_>>();
    let mut files = vec![
        (one.clone(), list(&[""])),
        (two_entries(1), entries("0")),
        (two_entries(4096), entries("0")),
    ];
    for (version, method) in [1, 2, 3].into_iter().flat_map(|it| [(it, ZLIB), (it, ZSTD)]) {
        let sequence = [compressed(&two_entries(8), version, method), vec![0; 3], two_entries(1)];
        files.push((sequence.concat(), [entries("0"), entries("1")].concat()));
    }
    let images = list(&["0#hip-amdgcn-amd-amdhsa--gfx900", "1#hip-amdgcn-amd-amdhsa--gfx900"]);
    files.push(([offload_binary(&one, 1), offload_binary(&other, 2)].concat(), images));
    let library = archive(&[("a.co", &one), ("notes", b"odd"), ("b.hipfb", &two_entries(1))]);
    files.push((
        zip(&[("README", b"text"), ("p/lib.a", &library)]),
        [list(&["p/lib.a!a.co"]), entries("p/lib.a!b.hipfb!0")].concat(),
    ));
    files.push((library, [list(&["a.co"]), entries("b.hipfb!0")].concat()));
    let long_name = "long/".repeat(30) + "a.co";
    let tarball = tar(&[(&long_name, &one), ("notes", b"text"), ("b.co", &other)]);
    for bytes in streams(&tarball).into_iter().chain([tarball]) {
        files.push((bytes, list(&[&long_name, "b.co"])));
    }
    files.push((database(&one), list(&["fft#gfx900", "conv.o#7"])));
    files.push((aks2(&[("fwd", &one), ("failed", b""), ("bwd", &other)]), list(&["fwd", "bwd"])));
    for is_compressed in [false, true] {
        let archive = kpack(&[("lib/a.so", &one), ("bin/b", &other)], is_compressed);
        files.push((archive, list(&["lib/a.so#gfx900", "bin/b#gfx900"])));
    }
    files
}
