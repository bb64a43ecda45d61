//! Input past a limit is refused at once, and input near one is read.

use super::build::{self, GFX900, ZSTD, object};
use super::members_of;

/// The first complaint about a file, whether it concerns the whole or a member.
#[track_caller]
fn complaint(bytes: &[u8]) -> String {
    match members_of(bytes) {
        Ok(members) => members.into_iter().find_map(|(_, it)| it.err()).expect("a complaint"),
        Err(error) => error.cause.to_string(),
    }
}

fn with_word(mut bytes: Vec<u8>, offset: usize, word: u64) -> Vec<u8> {
    bytes[offset..][..8].copy_from_slice(&word.to_le_bytes());
    bytes
}

#[test]
fn nesting() {
    let nested = |depth| (0..depth).fold(object(b""), |inner, _| build::archive(&[("a", &inner)]));
    assert!(members_of(&nested(16)).unwrap()[0].1.is_ok());
    assert_eq!(complaint(&nested(17)), "past a limit: containers nest more than 16 deep");
}

#[test]
fn member_count() {
    let claiming = |count| with_word(build::two_entries(1), 24, count);
    assert_eq!(complaint(&claiming(1_000_001)), "past a limit: 1000001 members, more than 1000000");
    assert!(complaint(&claiming(1_000_000)).starts_with("damaged offload bundle"));
}

#[test]
fn claimed_size() {
    let claiming = |size| with_word(build::compressed(&build::two_entries(1), 3, ZSTD), 16, size);
    for size in [1 << 30, 1 << 40, u64::MAX] {
        assert!(complaint(&claiming(size)).starts_with("past a limit: expanded, it takes"));
    }
    for size in [0, 100, 1 << 28] {
        assert!(complaint(&claiming(size)).ends_with(&format!("does not expand to {size} bytes")));
    }
}

#[test]
fn members_share_their_file_s_expansion() {
    let large = with_word(build::compressed(&build::two_entries(1), 3, ZSTD), 16, 100 << 20);
    assert!(complaint(&large).starts_with("damaged"));
    assert!(complaint(&large.repeat(10)).starts_with("past a limit"));
}

#[test]
fn an_object_that_is_nearly_all_zeros_is_ordinary() {
    let sparse = build::bundle(&[(GFX900, &object(&vec![0; 20 << 20]))], 1);
    assert!(members_of(&build::compressed(&sparse, 3, ZSTD)).unwrap()[0].1.is_ok());
}

#[test]
fn entries_cannot_share_bytes() {
    let entries = [(GFX900, &object(&[1; 99])[..]), (build::GFX906, &object(b""))];
    let bundle = build::bundle(&entries, 4096);
    let record = memchr::memmem::find(&bundle, build::GFX906.as_bytes()).unwrap() - 24;
    let overlapping = with_word(bundle, record, 4096);
    assert_eq!(complaint(&overlapping), "damaged entry: it overlaps another or the header");
}

#[test]
fn damaged_finds() {
    let cut_off = with_word(object(b""), 40, 1 << 40);
    let file = |count| [vec![1], cut_off.repeat(count)].concat();
    assert_eq!(members_of(&file(64)).unwrap().len(), 64);
    assert_eq!(complaint(&file(65)), "past a limit: more than 64 damaged members");
}
