//! Finds bundles, offload binaries and code objects where no table lists them, and numbers them.

use std::io::Write;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::{
    bitcode, bundle, compressed_bundle, compressed_code, elf, not_machine_code, offload_binary,
    stream,
};
use crate::container::buffer::Buffer;
use crate::container::error::Cause;
use crate::container::fields::leading_zeros;
use crate::container::layout::Shrink;
use crate::container::limits;
use crate::container::part::{Changed, Format, Part, Role};
use crate::container::spool::Spool;

/// Something that is recognised by its first bytes.
struct Signature {
    magic: &'static [u8],
    role: Role,
    /// Tells the real thing from a chance occurrence of the magic, in constant time.
    is_plausible: fn(&[u8]) -> bool,
    length: fn(&[u8]) -> Result<usize, Cause>,
}

static SIGNATURES: [Signature; 4] = [
    Signature {
        magic: bundle::MAGIC,
        role: Role::Container(Format::Bundle),
        is_plausible: bundle::is_plausible,
        length: bundle::length,
    },
    Signature {
        magic: compressed_bundle::MAGIC,
        role: Role::Container(Format::CompressedBundle),
        is_plausible: compressed_bundle::is_plausible,
        length: compressed_bundle::length,
    },
    Signature {
        magic: offload_binary::MAGIC,
        role: Role::Container(Format::OffloadBinary),
        is_plausible: offload_binary::is_plausible,
        length: offload_binary::length,
    },
    Signature {
        magic: elf::MAGIC,
        role: Role::Code(None),
        is_plausible: elf::is_plausible,
        length: elf::length,
    },
];

static FINDERS: LazyLock<[Finder<'static>; 4]> =
    LazyLock::new(|| SIGNATURES.each_ref().map(|signature| Finder::new(signature.magic)));

/// Each magic is looked for in one window after another, so that the bytes are fetched from memory
/// once. Windows start small and double, so that a near match is cheap to find.
const WINDOWS: Range<usize> = 256..1 << 17;

pub(super) fn starts_sequence(bytes: &[u8]) -> bool {
    bytes.starts_with(bundle::MAGIC)
        || bytes.starts_with(offload_binary::MAGIC)
        || compressed_bundle::has_version(bytes)
}

/// Whether other GPU code follows the code object that `bytes` start with.
pub(super) fn has_more_code(bytes: &[u8]) -> bool {
    elf::length(bytes).is_ok_and(|end| next(bytes, end, |_| true).is_some())
}

pub(super) fn sequence_parts(bytes: &[u8]) -> Result<Vec<Part>, Cause> {
    let mut search = Search::new(bytes);
    search.sequence(0..bytes.len(), 0)?;
    match &search.parts[..] {
        [Part { range: Err(cause), .. }] => Err(cause.clone()),
        _ => Ok(search.parts),
    }
}

pub(super) fn opaque_parts(bytes: &[u8]) -> Result<Vec<Part>, Cause> {
    let mut search = Search::new(bytes);
    let payload = stream::payload_of_script(bytes);
    search.anywhere(0..payload.unwrap_or(bytes.len()))?;
    search.parts.extend(payload.map(|it| Part::new("payload", Role::File, Ok(it..bytes.len()))));
    Ok(search.finish())
}

pub(super) fn rebuild_sequence(changed: &Changed<'_>) -> Result<Buffer, Cause> {
    if changed.parts.iter().any(|part| part.range == Err(missing_magic())) {
        return Err(Cause::refused("unknown data follows a bundle, and may be a signature"));
    }
    let shrink = if changed.is_pruned { Shrink::Packed } else { Shrink::Allowed };
    Ok(changed.layout(alignment_of(changed.parts), shrink).spooled()?.finish()?)
}

fn missing_magic() -> Cause {
    Cause::damaged("offload bundle", "its magic is missing")
}

/// The most padding that readers accept between these parts.
pub(super) fn alignment_of(parts: &[Part]) -> usize {
    let is_offload_binary = |part: &Part| part.role == Role::Container(Format::OffloadBinary);
    if parts.iter().any(is_offload_binary) { 1 } else { bundle::ALIGNMENT }
}

/// Replaces the changed parts that are pinned, each of which is known to fit its place.
pub(super) fn rebuild_pinned(changed: &Changed<'_>) -> Result<Buffer, Cause> {
    let pinned = changed.slots().filter(|(part, _)| part.is_pinned);
    let replacements: Vec<_> = pinned.filter_map(|(_, (range, new))| Some((range, new?))).collect();
    if replacements.is_empty() {
        return Ok(changed.bytes.clone());
    }
    let mut output = Spool::expecting(changed.bytes.len() as u64)?;
    output.write_all(changed.bytes)?;
    for (range, new) in replacements {
        output.overwrite(range.start, new)?;
        output.overwrite(range.start + new.len(), &vec![0; range.len() - new.len()])?;
    }
    Ok(output.finish()?)
}

/// The parts found in one file so far.
pub(super) struct Search<'a> {
    bytes: &'a [u8],
    pub(super) parts: Vec<Part>,
    damaged: usize,
    bitcode: bitcode::Scan,
    compressed: compressed_code::Scan,
}

impl<'a> Search<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        let (bitcode, compressed) = Default::default();
        Self { bytes, parts: Vec::new(), damaged: 0, bitcode, compressed }
    }

    /// The parts, and then one for all bitcode and one for all compressed code, so that they change
    /// no other's number.
    pub(super) fn finish(mut self) -> Vec<Part> {
        let bitcode = || Part::unreadable("bitcode", not_machine_code("LLVM bitcode"));
        self.parts.extend(self.bitcode.has_found_gpu_code.then(bitcode));
        // A damaged compressed bundle has been reported already.
        let compressed = self.compressed.found.filter(|_| self.damaged == 0);
        self.parts.extend(compressed.map(|cause| Part::unreadable("compressed", cause)));
        self.parts
    }

    /// Reads a region that should hold only bundles and padding, so that anything else is damage.
    pub(super) fn sequence(&mut self, region: Range<usize>, record: usize) -> Result<(), Cause> {
        let bytes = &self.bytes[..region.end];
        let mut position = region.start;
        loop {
            position += leading_zeros(&bytes[position..]);
            if position == region.end {
                return Ok(());
            }
            let signature = SIGNATURES.iter().find(|it| bytes[position..].starts_with(it.magic));
            let part = match signature.filter(|it| it.magic != elf::MAGIC) {
                Some(signature) => signature.measure(bytes, position),
                None => Part::unreadable("", missing_magic()),
            };
            let next_container = |from| next(bytes, from, |it| it.magic != elf::MAGIC);
            position = match &part.range {
                // What follows a bundle with a broken entry is that entry, and has been reported.
                Ok(range) if !has_broken_entry(&part, &bytes[range.clone()]) => range.end,
                Ok(range) => next_container(range.end).map_or(region.end, |(start, _)| start),
                Err(_) => next_container(position + 1).map_or(region.end, |(start, _)| start),
            };
            self.add(Part { record, ..part })?;
        }
    }

    /// Searches a region that may hold anything.
    pub(super) fn anywhere(&mut self, region: Range<usize>) -> Result<(), Cause> {
        let bytes = &self.bytes[..region.end];
        let mut position = region.start;
        while let Some((start, signature)) = next(bytes, position, |_| true) {
            self.read_between(bytes, position..start);
            let part = signature.measure(bytes, start);
            position = part.range.as_ref().map_or(start + 1, |range| range.end);
            self.add(Part { is_pinned: true, ..part })?;
        }
        self.read_between(bytes, position..region.end);
        Ok(())
    }

    /// Looks between the parts for GPU code that cannot be opened.
    fn read_between(&mut self, bytes: &[u8], stretch: Range<usize>) {
        self.bitcode.read(bytes, stretch.clone());
        self.compressed.read(bytes, stretch);
    }

    /// Adds a part under the next number. A name that it already has becomes its entry ID.
    pub(super) fn add(&mut self, mut part: Part) -> Result<(), Cause> {
        self.damaged += usize::from(part.range.is_err());
        if self.damaged > limits::MAX_DAMAGED_MATCHES {
            return Err(Cause::PastLimit(format!(
                "more than {} damaged members",
                limits::MAX_DAMAGED_MATCHES
            )));
        }
        let number = limits::check_member_count(self.parts.len() as u64 + 1)? - 1;
        let separator = if part.name.is_empty() { "" } else { "#" };
        part.name = format!("{number}{separator}{}", part.name);
        self.parts.push(part);
        Ok(())
    }
}

impl Signature {
    fn measure(&self, bytes: &[u8], start: usize) -> Part {
        let range = (self.length)(&bytes[start..]).map(|length| start..start + length);
        Part::new(if self.magic == elf::MAGIC { "embedded" } else { "" }, self.role, range)
    }
}

fn has_broken_entry(part: &Part, bytes: &[u8]) -> bool {
    let is_broken = |entry: &Part| entry.range.is_err() && entry.role != Role::Foreign;
    part.role == Role::Container(Format::Bundle)
        && bundle::parts(bytes).is_ok_and(|entries| entries.iter().any(is_broken))
}

/// The first plausible start of a wanted signature at or after `position`.
fn next(
    bytes: &[u8],
    mut position: usize,
    is_wanted: fn(&Signature) -> bool,
) -> Option<(usize, &'static Signature)> {
    let mut window = WINDOWS.start;
    while position < bytes.len() {
        let wanted = SIGNATURES.iter().zip(&*FINDERS).filter(|(signature, _)| is_wanted(signature));
        let finds = wanted.filter_map(|(signature, finder)| {
            let end = bytes.len().min(position + window + signature.magic.len() - 1);
            let mut starts =
                finder.find_iter(&bytes[position..end]).map(|offset| position + offset);
            Some((starts.find(|&start| (signature.is_plausible)(&bytes[start..]))?, signature))
        });
        if let Some(first) = finds.min_by_key(|&(start, _)| start) {
            return Some(first);
        }
        position += window;
        window = WINDOWS.end.min(window * 2);
    }
    None
}
