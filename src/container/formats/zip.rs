//! A zip file, such as a Python wheel.

use std::io::{Cursor, Write};

use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::container::buffer::{Buffer, Spool};
use crate::container::compression::{Checksum, Compressed, Method};
use crate::container::error::Cause;
use crate::container::fields::range_in;
use crate::container::limits;
use crate::container::part::{Changed, Part, Role, reject_overlaps};

pub(super) const MAGIC: &[u8] = b"PK\x03\x04";

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

fn damaged(error: ZipError) -> Cause {
    Cause::damaged("zip file", error)
}

fn open(bytes: &[u8]) -> Result<Archive<'_>, Cause> {
    let archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    limits::check_member_count(archive.len() as u64)?;
    Ok(archive)
}

/// One part for each entry, in the directory's order.
pub(super) fn parts(bytes: &[u8]) -> Result<Vec<Part>, Cause> {
    let mut archive = open(bytes)?;
    let names: Vec<_> =
        archive.file_names_raw().map(|it| String::from_utf8_lossy(it).into_owned()).collect();
    let mut parts = Vec::new();
    for (index, name) in names.iter().enumerate() {
        parts.push(
            entry(bytes, &mut archive, index, name)
                .unwrap_or_else(|cause| Part::unreadable(name, cause)),
        );
    }
    reject_overlaps(&mut parts, 0);
    Ok(parts)
}

fn entry(bytes: &[u8], archive: &mut Archive<'_>, index: usize, name: &str) -> Result<Part, Cause> {
    let file = archive.by_index_raw(index).map_err(damaged)?;
    if file.encrypted() {
        return Err(Cause::Unsupported("the zip entry is encrypted".into()));
    }
    let compressed = match file.compression() {
        CompressionMethod::STORE => None,
        CompressionMethod::DEFLATE => Some(Method::Deflate),
        CompressionMethod::ZSTD => Some(Method::Zstd),
        CompressionMethod::XZ => Some(Method::Xz),
        other => {
            return Err(Cause::Unsupported(format!("the zip entry is compressed with {other}")));
        }
    };
    let start = file.data_start().unwrap_or(u64::MAX);
    let range = range_in(bytes, start, file.compressed_size(), "the zip entry");
    let role = if file.is_dir() && file.size() == 0 { Role::Foreign } else { Role::File };
    Ok(Part {
        compressed: compressed.map(|method| Compressed { method, size: file.size() }),
        checksum: Checksum::Crc32(file.crc32()),
        ..Part::new(name, role, range)
    })
}

/// Unchanged entries are copied without being expanded.
pub(super) fn rebuild(changed: &Changed<'_>) -> Result<Buffer, Cause> {
    let failed = |error| match error {
        ZipError::Io(error) => Cause::from(error),
        other => Cause::refused(other.to_string()),
    };
    let mut archive = open(changed.bytes)?;
    let mut writer = ZipWriter::new(Spool::expecting(changed.bytes.len() as u64)?);
    writer.set_raw_comment(archive.comment().into()).map_err(failed)?;
    for (index, content) in changed.contents.iter().enumerate() {
        let entry = archive.by_index_raw(index).map_err(damaged)?;
        let Some(content) = content else {
            writer.raw_copy_file(entry).map_err(failed)?;
            continue;
        };
        let method = match entry.compression() {
            CompressionMethod::STORE => CompressionMethod::STORE,
            _ => CompressionMethod::DEFLATE,
        };
        let options = entry
            .options()
            .compression_method(method)
            .large_file(content.len() > i32::MAX as usize);
        writer.start_file(entry.name().map_err(damaged)?, options).map_err(failed)?;
        writer.write_all(content)?;
    }
    Ok(writer.finish().map_err(failed)?.finish()?)
}
