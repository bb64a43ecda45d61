//! Finds GPU code that is compressed inside data of an unknown layout. Whatever loads it keeps its
//! size somewhere that we cannot know, so it is reported and not opened.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::{elf, search};
use crate::container::compression::Method;
use crate::container::error::Cause;

#[rustfmt::skip]
const MAGICS: [(&[u8], Method, &str); 8] = [
    (b"\x28\xb5\x2f\xfd", Method::Zstd,  "zstd"),
    (b"\x1f\x8b\x08",     Method::Gzip,  "gzip"),
    (b"\xfd7zXZ\0",       Method::Xz,    "xz"),
    (b"1AY&SY",           Method::Bzip2, "bzip2"),
    (b"\x78\x01",         Method::Zlib,  "zlib"),
    (b"\x78\x5e",         Method::Zlib,  "zlib"),
    (b"\x78\x9c",         Method::Zlib,  "zlib"),
    (b"\x78\xda",         Method::Zlib,  "zlib"),
];
/// The magic of bzip2's first block, which is rarer than that of its stream, comes this far in.
const BZIP2_HEADER: usize = 4;

static FINDERS: LazyLock<[Finder<'static>; MAGICS.len()]> =
    LazyLock::new(|| MAGICS.map(|(magic, ..)| Finder::new(magic)));

/// Every magic is looked for in one window, while that is in the cache.
const WINDOW: usize = 1 << 17;
/// Where code starts in a stream: at once, or after the header of a tar file's first entry.
const CODE_OFFSETS: [usize; 2] = [0, 512];
const PEEK: usize = 512 + 64;
/// Git keeps each old version of a file in one of these, as a zlib stream.
const GIT_PACK: &[u8] = b"PACK\0\0\0\x02";

/// How much the decoders may read in all, beyond a multiple of the file's size.
const BASE_BUDGET: usize = 256 << 20;
const BUDGET_PER_BYTE: usize = 64;
/// What it costs to set up a decoder, in bytes read.
const ATTEMPT_COST: usize = 4096;

/// Looks through the stretches of one file.
#[derive(Default)]
pub(super) struct Scan {
    /// Why the file is not fully analysed, once that is so.
    pub(super) found: Option<Cause>,
    spent: usize,
}

impl Scan {
    /// Reads what starts in `stretch`, even if it runs on past that.
    pub(super) fn read(&mut self, bytes: &[u8], stretch: Range<usize>) {
        if self.found.is_none() && !bytes.starts_with(GIT_PACK) {
            self.found = candidates(bytes, stretch).find_map(|it| self.examine(bytes, it));
        }
    }

    fn examine(&mut self, bytes: &[u8], (start, method, name): Candidate) -> Option<Cause> {
        let mut rest = &bytes[start..];
        let content = method.start_of(&mut rest, PEEK);
        let is_code = |it: &[u8]| elf::is_code_object(it) || search::starts_sequence(it);
        if CODE_OFFSETS.iter().any(|&offset| content.get(offset..).is_some_and(is_code)) {
            return Some(Cause::Unsupported(format!(
                "it has GPU code in {name} data at offset {start:#x}; unpack that first"
            )));
        }
        self.spent += ATTEMPT_COST + (bytes.len() - start - rest.len());
        (self.spent > BASE_BUDGET + BUDGET_PER_BYTE * bytes.len())
            .then(|| Cause::PastLimit("too much of it looks like compressed data".into()))
    }
}

/// Where a stream may start, and its method with that method's name.
type Candidate = (usize, Method, &'static str);

fn candidates(bytes: &[u8], stretch: Range<usize>) -> impl Iterator<Item = Candidate> {
    stretch.clone().step_by(WINDOW).flat_map(move |window| {
        MAGICS.iter().zip(&*FINDERS).flat_map(move |(&(magic, method, name), finder)| {
            let end = stretch.end.min(window + WINDOW + magic.len() - 1);
            let header = if method == Method::Bzip2 { BZIP2_HEADER } else { 0 };
            let starts = finder.find_iter(&bytes[window..end]);
            starts
                .filter_map(move |offset| (window + offset).checked_sub(header))
                .filter(move |&start| method != Method::Zlib || is_coded(&bytes[start..]))
                .map(move |start| (start, method, name))
        })
    })
}

/// Whether the first block of a zlib stream has Huffman codes. The search sees into a stored block,
/// and this rules out most chance matches.
fn is_coded(stream: &[u8]) -> bool {
    stream.get(2).is_some_and(|header| matches!(header >> 1 & 3, 1 | 2))
}
