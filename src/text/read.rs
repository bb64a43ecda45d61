//! Reads a text file, however it was saved.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_FILE_BYTES: u64 = 1 << 30;

/// Why a file could not be read as text. The caller adds the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TextFileError {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is larger than 1 GiB.
    #[error("larger than the limit of 1 GiB for a text file")]
    TooLarge,
    /// It holds a null character.
    #[error("not a text file in UTF-8, or in UTF-16 with a byte order mark")]
    NotText,
}

/// Reads a script, listing, manifest or baseline as the command line does.
///
/// The file is UTF-8, unless a byte order mark says UTF-16. Invalid bytes become U+FFFD, and every
/// line ending becomes `\n`.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, TextFileError> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(TextFileError::TooLarge);
    }
    read_text_from(file)
}

/// As [`read_text`], for all that `reader` gives.
pub fn read_text_from(reader: impl Read) -> Result<String, TextFileError> {
    let mut bytes = Vec::new();
    if reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(TextFileError::TooLarge);
    }
    decode(&bytes)
}

fn decode(bytes: &[u8]) -> Result<String, TextFileError> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(TextFileError::NotText);
    }
    Ok(if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.into_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let text = "a = 'é'\nb = 2\n";
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let old_mac = text.replace('\n', "\r");
        for bytes in [text.as_bytes(), windows.as_bytes(), &little, &big, old_mac.as_bytes()] {
            assert_eq!(decode(bytes).unwrap(), text);
        }
    }

    #[test]
    fn a_binary_file_is_refused() {
        assert!(matches!(decode(b"\x7fELF\x02\x01\x01\0"), Err(TextFileError::NotText)));
    }

    #[test]
    fn a_stray_byte_spoils_only_itself() {
        assert_eq!(decode(b"# caf\xe9\na = '\xc3\xa9'").unwrap(), "# caf\u{fffd}\na = 'é'");
    }
}
