//! The compression methods that containers use.

use std::io::{self, BufRead, Read, Write};

use bzip2::bufread::{BzDecoder, BzEncoder};
use flate2::bufread::{
    DeflateDecoder, DeflateEncoder, GzDecoder, GzEncoder, ZlibDecoder, ZlibEncoder,
};
use lzma_rust2::{XzOptions, XzReader, XzWriter};
use md5::{Digest, Md5};

use super::buffer::Buffer;
use super::error::Cause;
use super::fields::leading_zeros;
use super::limits;
use super::spool::Spool;

#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Deflate,
    Zlib,
    Gzip,
    Bzip2,
    Zstd,
    Xz,
}

/// What a container records about the expanded bytes.
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub(super) enum Checksum {
    None,
    Crc32(u32),
    Md5([u8; 16]),
    Md5Prefix([u8; 8]),
}

impl Checksum {
    pub(super) fn check(self, bytes: &[u8]) -> Result<(), Cause> {
        let matches = match self {
            Self::None => true,
            Self::Crc32(expected) => crc32fast::hash(bytes) == expected,
            Self::Md5(expected) => Md5::digest(bytes) == expected,
            Self::Md5Prefix(expected) => md5_prefix(bytes) == expected,
        };
        if matches { Ok(()) } else { Err(Cause::damaged("data", "its checksum does not match")) }
    }
}

pub(super) fn md5_prefix(bytes: &[u8]) -> [u8; 8] {
    let digest = Md5::digest(bytes);
    std::array::from_fn(|index| digest[index])
}

/// How a part is compressed.
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub(super) struct Compressed {
    pub(super) method: Method,
    /// The expanded size that the container claims. A compressed file claims none.
    pub(super) size: Option<u64>,
}

impl Compressed {
    /// Memory grows with the bytes that are actually decompressed, never with the claimed size.
    /// Without a claim, they may be up to `limit`.
    pub(super) fn expand(self, mut stored: &[u8], limit: u64) -> Result<Buffer, Cause> {
        let mut expanded = Spool::expecting(self.size.unwrap_or(0))?;
        if let Some(size) = self.size {
            self.method.expand_exactly(stored, size, &mut expanded)?;
            return Ok(expanded.finish()?);
        }
        // Streams may follow each other, and a tape pads the last with zeros.
        let mut left = limit;
        for count in 1.. {
            limits::check_member_count(count)?;
            let size = self.method.expand_into(&mut stored, left, &mut expanded)?;
            let too_large = || Cause::PastLimit(format!("it expands to more than {limit} bytes"));
            left = left.checked_sub(size).ok_or_else(too_large)?;
            stored = &stored[leading_zeros(stored)..];
            if stored.is_empty() {
                break;
            }
        }
        Ok(expanded.finish()?)
    }
}

/// How hard to compress.
#[derive(Copy, Clone, PartialEq)]
pub(super) enum Effort {
    Default,
    /// The same, with a checksum in the stream, since no container has one for it.
    File,
    /// Many times slower, for a result that has to fit.
    Best,
}

impl Method {
    /// The length of the stream that `bytes` starts with, which expands to `size` bytes.
    pub(super) fn stored_length(self, bytes: &[u8], size: u64) -> Result<usize, Cause> {
        if self == Self::Zstd {
            return zstd::zstd_safe::find_frame_compressed_size(bytes)
                .map_err(|code| damaged(zstd::zstd_safe::get_error_name(code)));
        }
        let mut rest = bytes;
        self.expand_exactly(&mut rest, size, &mut io::sink())?;
        Ok(bytes.len() - rest.len())
    }

    /// The first `limit` bytes of a stream, or as many as there are before any damage.
    pub(super) fn start_of(self, stored: impl BufRead, limit: usize) -> Vec<u8> {
        let mut start = Vec::with_capacity(limit);
        let _ = self.decoder(stored).and_then(|it| it.take(limit as u64).read_to_end(&mut start));
        start
    }

    fn expand_exactly(
        self,
        stored: impl BufRead,
        size: u64,
        output: &mut impl Write,
    ) -> Result<(), Cause> {
        if self.expand_into(stored, size, output)? != size {
            return Err(damaged(format!("it does not expand to {size} bytes")));
        }
        Ok(())
    }

    /// Returns the expanded size, and stops once that is past `limit`.
    fn expand_into(
        self,
        stored: impl BufRead,
        limit: u64,
        output: &mut impl Write,
    ) -> Result<u64, Cause> {
        let mut decoder = self.decoder(stored)?.take(limit.saturating_add(1));
        let mut chunk = vec![0; limit.clamp(1, 1 << 17) as usize];
        let mut size = 0;
        loop {
            match decoder.read(&mut chunk).map_err(damaged)? {
                0 => return Ok(size),
                count => {
                    output.write_all(&chunk[..count])?;
                    size += count as u64;
                }
            }
        }
    }

    pub(super) fn compress(self, bytes: &[u8], effort: Effort) -> io::Result<Vec<u8>> {
        let mut stored = Vec::new();
        self.compress_into(bytes, effort, &mut stored).map(|()| stored)
    }

    pub(super) fn compress_into(
        self,
        bytes: &[u8],
        effort: Effort,
        output: &mut impl Write,
    ) -> io::Result<()> {
        let (flate_level, zstd_level) = match effort {
            Effort::Default | Effort::File => {
                (flate2::Compression::default(), zstd::DEFAULT_COMPRESSION_LEVEL)
            }
            Effort::Best => (flate2::Compression::best(), 19),
        };
        match self {
            Self::Deflate => {
                io::copy(&mut DeflateEncoder::new(bytes, flate_level), output).map(drop)
            }
            Self::Zlib => io::copy(&mut ZlibEncoder::new(bytes, flate_level), output).map(drop),
            Self::Gzip => io::copy(&mut GzEncoder::new(bytes, flate_level), output).map(drop),
            Self::Bzip2 => {
                io::copy(&mut BzEncoder::new(bytes, bzip2::Compression::best()), output).map(drop)
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(output, zstd_level)?;
                encoder.set_pledged_src_size(Some(bytes.len() as u64))?;
                encoder.include_checksum(effort == Effort::File)?;
                // As in LLVM: the entries of a bundle resemble each other across megabytes.
                encoder.long_distance_matching(true)?;
                encoder.write_all(bytes)?;
                encoder.finish().map(drop)
            }
            Self::Xz => {
                let mut encoder = XzWriter::new(output, XzOptions::default())?;
                encoder.write_all(bytes)?;
                encoder.finish().map(drop)
            }
        }
    }

    fn decoder<'a>(self, stored: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Deflate => Box::new(DeflateDecoder::new(stored)),
            Self::Zlib => Box::new(ZlibDecoder::new(stored)),
            Self::Gzip => Box::new(GzDecoder::new(stored)),
            Self::Bzip2 => Box::new(BzDecoder::new(stored)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(stored)?;
                decoder.window_log_max(limits::MAX_WINDOW_LOG)?;
                Box::new(decoder)
            }
            Self::Xz => {
                let kibibytes = 1 << (limits::MAX_WINDOW_LOG - 10);
                Box::new(XzReader::new_mem_limit(stored, false, kibibytes))
            }
        })
    }
}

fn damaged(detail: impl ToString) -> Cause {
    Cause::damaged("compressed data", detail)
}
