//! Damage is reported where it is, and hides nothing else.

use wavemend::container::{Destination, Input};

use super::build::{self, GFX900, GFX906, ZSTD, grow, object};
use super::{host, members_of, names, rewrite};
use crate::support::{is_full_campaign, random};

#[test]
fn one_damaged_bundle_leaves_the_others_and_their_numbers() {
    let good = build::compressed(&build::two_entries(1), 3, ZSTD);
    // The magic, the version, the total size, the hash, and the stream.
    for offset in [0, 4, 15, 24, 32, good.len() - 200] {
        let mut bad = good.clone();
        bad[offset] ^= 0x40;
        let members = members_of(&[&good[..], &bad, &good].concat()).unwrap();
        let entries = |number| [GFX900, GFX906].map(|id| format!("{number}#{id}"));
        assert_eq!(names(&members), [&entries(0)[..], &["1".into()], &entries(2)].concat());
        assert_eq!(
            members.iter().map(|it| it.1.is_ok()).collect::<Vec<_>>(),
            [true, true, false, true, true]
        );
    }
}

#[test]
fn a_damaged_file_in_a_wheel_is_reported_and_kept() {
    let mut wheel = build::zip(&[("a.co", &object(&build::noise(400))), ("b.co", &object(b""))]);
    wheel[300] ^= 1;
    let members = members_of(&wheel).unwrap();
    assert!(members[0].1.is_err() && members[1].1.is_ok(), "{members:?}");
    rewrite(&Input::from_bytes("wheel", wheel), Destination::Nowhere, grow(1)).unwrap();
}

#[test]
fn a_file_without_code_is_an_error_that_says_why() {
    let error = |bytes: &[u8]| members_of(bytes).unwrap_err().to_string();
    assert_eq!(error(b""), "input: the file is empty");
    for text in ["text", "CCOB is a magic", "KPAK is one", "AKS2 is another of them"] {
        assert_eq!(error(text.as_bytes()), "input: no AMD GPU code object found");
    }
    assert_eq!(error(&build::zip(&[("README", b"text")])), "input: no AMD GPU code object found");
    assert_eq!(error(b"\x7fELF\x02\x01\x01"), "input: the ELF file is cut off");
    assert_eq!(
        error(&build::two_entries(1)[..70]),
        "input: the offload bundle's header is cut off"
    );
}

/// Cuts and corrupts a file. Reading and rewriting must end without a panic, and a cut must not pass unnoticed.
fn mistreat(bytes: &[u8], rounds: usize) {
    let whole = members_of(bytes).unwrap();
    let mut random = random(bytes.len() as u64);
    let interesting: Vec<_> = (0..bytes.len())
        .filter(|&it| bytes[it.saturating_sub(7)..=it].iter().any(|&it| it != 0))
        .collect();
    for _ in 0..if is_full_campaign() { rounds * 20 } else { rounds } {
        let cut = members_of(&bytes[..random.usize(..bytes.len())]).unwrap_or_default();
        let is_noticed = cut.iter().any(|(_, it)| it.is_err());
        // A cut between two members leaves a valid file, and a bare object is for its own parser to judge.
        assert!(is_noticed || whole.starts_with(&cut) || names(&cut) == [""], "{:?}", names(&cut));

        let mut corrupt = bytes.to_vec();
        for _ in 0..random.usize(1..4) {
            // Headers and tables are near the ends.
            let reach = interesting.len().min(1 << random.usize(6..20));
            let index = random.usize(..reach);
            let offset =
                interesting[if random.bool() { index } else { interesting.len() - 1 - index }];
            let value = [0, 1, 0x7f, 0xff, random.u8(..)][random.usize(..5)];
            corrupt[offset..]
                .iter_mut()
                .take([1, 1, 4, 8][random.usize(..4)])
                .for_each(|it| *it = value);
        }
        if let Err(error) =
            rewrite(&Input::from_bytes("input", corrupt), Destination::Nowhere, grow(5000))
        {
            assert_eq!(error.to_string().lines().count(), 1);
        }
    }
}

#[test]
fn every_format_survives_cuts_and_corruption() {
    build::every_format().iter().for_each(|(bytes, _)| mistreat(bytes, 100));
}

#[test]
#[ignore = "needs LLVM 22"]
fn host_files_survive_cuts_and_corruption() {
    let scratch = host::hip_objects();
    host::link(&scratch, "-no-pie main.o first.o second.o -o program");
    host::link(&scratch, "-fuse-ld=lld-22 -shared first.o second.o -o library");
    scratch.tool("llvm-ar-22 rcs archive first.o second.o");
    for file in ["first.o", "program", "library", "archive"] {
        mistreat(&scratch.read(file), 500);
    }
}
