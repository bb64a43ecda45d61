//! The compression methods that containers use.

use std::io::{self, BufRead, Read, Write};

use flate2::bufread::{DeflateDecoder, DeflateEncoder, ZlibDecoder, ZlibEncoder};
use lzma_rust2::{XzOptions, XzReader, XzWriter};
use md5::{Digest, Md5};

use super::buffer::Buffer;
use super::error::Cause;
use super::limits;
use super::spool::Spool;

#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Deflate,
    Zlib,
    Zstd,
    Xz,
}

/// What a container records about the expanded bytes.
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub(super) enum Checksum {
    None,
    Crc32(u32),
    Md5Prefix([u8; 8]),
}

impl Checksum {
    pub(super) fn check(self, bytes: &[u8]) -> Result<(), Cause> {
        let matches = match self {
            Self::None => true,
            Self::Crc32(expected) => {
                let mut crc = flate2::Crc::new();
                crc.update(bytes);
                crc.sum() == expected
            }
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
    /// The expanded size that the container claims.
    pub(super) size: u64,
}

impl Compressed {
    /// Memory grows with the bytes that are actually decompressed, never with the claimed size.
    pub(super) fn expand(self, stored: &[u8]) -> Result<Buffer, Cause> {
        let mut expanded = Spool::expecting(self.size)?;
        self.expand_into(stored, &mut expanded)?;
        Ok(expanded.finish()?)
    }

    /// The length of the stream that `bytes` starts with.
    pub(super) fn stored_length(self, bytes: &[u8]) -> Result<usize, Cause> {
        if self.method == Method::Zstd {
            return zstd::zstd_safe::find_frame_compressed_size(bytes)
                .map_err(|code| damaged(zstd::zstd_safe::get_error_name(code)));
        }
        let mut rest = bytes;
        self.expand_into(&mut rest, &mut io::sink())?;
        Ok(bytes.len() - rest.len())
    }

    fn expand_into(self, stored: impl BufRead, output: &mut impl Write) -> Result<(), Cause> {
        let mut decoder = self.method.decoder(stored)?.take(self.size.saturating_add(1));
        let mut chunk = vec![0; self.size.clamp(1, 1 << 17) as usize];
        let mut size = 0;
        loop {
            match decoder.read(&mut chunk).map_err(damaged)? {
                0 if size == self.size => return Ok(()),
                0 => return Err(damaged(format!("it does not expand to {} bytes", self.size))),
                count => {
                    output.write_all(&chunk[..count])?;
                    size += count as u64;
                }
            }
        }
    }
}

/// How hard to compress.
#[derive(Copy, Clone, PartialEq)]
pub(super) enum Effort {
    Default,
    /// Many times slower, for a result that has to fit.
    Best,
}

impl Method {
    pub(super) fn compress(self, bytes: &[u8], effort: Effort) -> io::Result<Vec<u8>> {
        let (flate_level, zstd_level) = match effort {
            Effort::Default => (flate2::Compression::default(), zstd::DEFAULT_COMPRESSION_LEVEL),
            Effort::Best => (flate2::Compression::best(), 19),
        };
        let mut stored = Vec::new();
        match self {
            Self::Deflate => {
                DeflateEncoder::new(bytes, flate_level).read_to_end(&mut stored)?;
            }
            Self::Zlib => {
                ZlibEncoder::new(bytes, flate_level).read_to_end(&mut stored)?;
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(&mut stored, zstd_level)?;
                encoder.set_pledged_src_size(Some(bytes.len() as u64))?;
                // As in LLVM: the entries of a bundle resemble each other across megabytes.
                encoder.long_distance_matching(true)?;
                encoder.write_all(bytes)?;
                encoder.finish()?;
            }
            Self::Xz => {
                let mut encoder = XzWriter::new(&mut stored, XzOptions::default())?;
                encoder.write_all(bytes)?;
                encoder.finish()?;
            }
        }
        Ok(stored)
    }

    fn decoder<'a>(self, stored: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Deflate => Box::new(DeflateDecoder::new(stored)),
            Self::Zlib => Box::new(ZlibDecoder::new(stored)),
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
