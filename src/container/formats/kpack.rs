//! A ROCm kpack archive: a header, the code objects, and a MessagePack table of contents.
//!
//! The table maps a host file's path and an architecture to an ordinal. Under the scheme `none` that indexes the
//! table's `blobs`. Under `zstd-per-kernel` it indexes a counted list of zstd frames, each after its 32-bit size.

use std::ops::Range;

use rmpv::Value;

use super::target_in;
use crate::container::compression::{Compressed, Method};
use crate::container::error::Cause;
use crate::container::fields::{Fields, range_in};
use crate::container::limits;
use crate::container::part::{Part, Role, reject_overlaps};

const MAGIC: &[u8] = b"KPAK";
const HEADER_SIZE: usize = 16;
const WHAT: &str = "the kpack archive";
const DEEPEST_VALUE: usize = 32;
const LONGEST_NAME: usize = 4096;

/// Whether the magic is followed by a small version number, and not by more text.
pub(super) fn is_kpack(bytes: &[u8]) -> bool {
    matches!(bytes.strip_prefix(MAGIC), Some([_, 0, 0, 0, ..]))
}

fn damaged(detail: impl ToString) -> Cause {
    Cause::damaged("kpack archive", detail)
}

fn number(map: &Value, key: &str) -> Result<u64, Cause> {
    map[key].as_u64().ok_or_else(|| damaged(format!("`{key}` is missing")))
}

fn entries(map: &Value) -> Result<&[(Value, Value)], Cause> {
    map.as_map().map(Vec::as_slice).ok_or_else(|| damaged("its table of contents is no map"))
}

struct Archive {
    table: Value,
    is_compressed: bool,
    /// Where each ordinal is stored.
    blobs: Vec<Result<Range<usize>, Cause>>,
}

impl Archive {
    fn parse(bytes: &[u8]) -> Result<Self, Cause> {
        let mut header = Fields::at(bytes, MAGIC.len() as u64, WHAT);
        let (version, table_offset) = (header.u32()?, header.u64()?);
        if version != 1 {
            return Err(Cause::Unsupported(format!("{WHAT} has unknown version {version}")));
        }
        let (data, mut table) = bytes.split_at(range_in(bytes, table_offset, 1, WHAT)?.start);
        limits::check_table_size(table.len() as u64)?;
        let table =
            rmpv::decode::read_value_with_max_depth(&mut table, DEEPEST_VALUE).map_err(damaged)?;
        let (is_compressed, blobs) = match table["compression_scheme"].as_str() {
            None | Some("none") => {
                let blobs =
                    table["blobs"].as_array().ok_or_else(|| damaged("`blobs` is missing"))?;
                limits::check_member_count(blobs.len() as u64)?;
                let place =
                    |blob| range_in(data, number(blob, "offset")?, number(blob, "size")?, WHAT);
                (false, blobs.iter().map(place).collect())
            }
            Some("zstd-per-kernel") => {
                let mut frames = Fields::at(data, number(&table, "zstd_offset")?, WHAT);
                let count = limits::check_member_count(frames.u32()?.into())?;
                let next = |_| frames.u32().and_then(|size| frames.range(size.into())).map(Ok);
                (true, (0..count).map(next).collect::<Result<_, _>>()?)
            }
            Some(other) => {
                return Err(Cause::Unsupported(format!("{WHAT} is compressed with {other}")));
            }
        };
        Ok(Self { table, is_compressed, blobs })
    }
}

/// One part for each ordinal, named after the first entry of the table that uses it.
pub(super) fn parts(bytes: &[u8]) -> Result<Vec<Part>, Cause> {
    let archive = Archive::parse(bytes)?;
    let mut described = vec![None; archive.blobs.len()];
    for (binary, architectures) in entries(&archive.table["toc"])? {
        for (architecture, entry) in entries(architectures)? {
            let slot = described.get_mut(number(entry, "ordinal")? as usize);
            let names = binary.as_str().zip(architecture.as_str());
            let names = names.filter(|(binary, it)| binary.len() + it.len() <= LONGEST_NAME);
            slot.ok_or_else(|| damaged("an ordinal is out of range"))?
                .get_or_insert((names.ok_or_else(|| damaged("a name is unreadable"))?, entry));
        }
    }
    let mut parts = Vec::new();
    for (ordinal, (range, description)) in archive.blobs.iter().zip(described).enumerate() {
        let (name, target, size) = match description {
            Some(((binary, architecture), entry)) => (
                format!("{binary}#{architecture}"),
                target_in(architecture),
                entry["original_size"].as_u64(),
            ),
            None => (format!("{ordinal}#unlisted"), None, None),
        };
        let mut part = Part::new(name, Role::Code(target), range.clone());
        if let (true, Ok(range)) = (archive.is_compressed, range) {
            let in_frame =
                zstd::zstd_safe::get_frame_content_size(&bytes[range.clone()]).ok().flatten();
            match size.or(in_frame) {
                Some(size) => part.compressed = Some(Compressed { method: Method::Zstd, size }),
                None => part.range = Err(damaged("a frame does not state its size")),
            }
        }
        parts.push(part);
    }
    reject_overlaps(&mut parts, HEADER_SIZE);
    Ok(parts)
}
