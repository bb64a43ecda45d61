//! Reads a text file, however it was saved.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const LARGEST: u64 = 1 << 30;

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

/// The text of a file, without a byte order mark and with every line ending in `\n`.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, TextFileError> {
    let file = File::open(path)?;
    if file.metadata()?.len() > LARGEST {
        return Err(TextFileError::TooLarge);
    }
    // A pipe has no length to check beforehand.
    let mut bytes = Vec::new();
    if file.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 > LARGEST {
        return Err(TextFileError::TooLarge);
    }
    decode(&bytes)
}

fn decode(bytes: &[u8]) -> Result<String, TextFileError> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        // What is no UTF-8 is most likely Latin-1, in a comment.
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            rest.utf8_chunks().fold(String::new(), |mut text, chunk| {
                text.push_str(chunk.valid());
                text.extend(chunk.invalid().iter().copied().map(char::from));
                text
            })
        }
    };
    if text.contains('\0') {
        return Err(TextFileError::NotText);
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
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
    fn latin_1_keeps_its_letters() {
        assert_eq!(decode(b"# Gr\xf6\xdfe, gr\xc3\xb6\xc3\x9fer").unwrap(), "# Größe, größer");
    }
}
