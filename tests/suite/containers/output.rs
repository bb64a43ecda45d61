//! Directories, links and modes, and output that is whole or absent.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use wavemend::container::{self, ContainerError, Destination, Input, Member, Selection};

use super::build::{grow, object};
use super::{members_at, names, rewrite, rewrite_file};
use crate::support::Scratch;

/// A directory `tree` with one code object under four names, another under one, and things that are
/// not code.
fn tree() -> Scratch {
    let scratch = Scratch::new();
    let library = scratch.write("tree/lib/k.co.1", object(b"first"));
    scratch.write("tree/other.co", object(b"second"));
    scratch.write("tree/README", "text");
    scratch.write("tree/empty", "");
    fs::set_permissions(&library, Permissions::from_mode(0o551)).unwrap();
    fs::set_permissions(scratch.path("tree/lib"), Permissions::from_mode(0o750)).unwrap();
    fs::hard_link(&library, scratch.path("tree/same.co")).unwrap();
    for (target, link) in
        [("k.co.1", "lib/k.co"), ("lib", "lib64"), ("gone", "dangling"), (".", "loop")]
    {
        symlink(target, scratch.path(&format!("tree/{link}"))).unwrap();
    }
    scratch
}

pub(super) fn listing(scratch: &Scratch, folder: &str) -> Vec<String> {
    let found = scratch.run("find", [folder, "-printf", "%P %y %m %n %l\\n"]).exits(0).stdout;
    let mut lines: Vec<_> = found.lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn a_directory_keeps_its_links_and_modes() {
    let scratch = tree();
    let (path, before) = (scratch.path("tree"), listing(&scratch, "tree"));
    assert_eq!(names(&members_at(&path)), ["lib/k.co.1", "other.co"]);
    let untouched = fs::metadata(scratch.path("tree/README")).unwrap().ino();
    for output in ["copy", "tree"] {
        rewrite_file(&path, &scratch.path(output), grow(3));
        assert_eq!(listing(&scratch, output), before);
        assert_eq!(scratch.read(&format!("{output}/same.co")), grow(3)(&object(b"first")));
    }
    assert_eq!(fs::metadata(scratch.path("tree/README")).unwrap().ino(), untouched);
}

#[test]
fn a_directory_with_files_in_it_is_not_overwritten() {
    let scratch = tree();
    scratch.write("taken/precious", "text");
    let (input, before) = (Input::open(scratch.path("tree")).unwrap(), listing(&scratch, "."));
    let error = rewrite(&input, Destination::Path(&scratch.path("taken")), grow(3)).unwrap_err();
    assert!(error.to_string().ends_with("taken: directory not empty"), "{error}");
    assert_eq!(listing(&scratch, "."), before);
}

#[test]
fn a_link_out_of_the_directory_is_read_but_not_written_through() {
    let scratch = tree();
    symlink(scratch.write("outside.co", object(b"third")), scratch.path("tree/z.co")).unwrap();
    let (path, before) = (scratch.path("tree"), members_at(&scratch.path("tree")));
    assert_eq!(names(&before), ["lib/k.co.1", "other.co", "z.co"]);
    let error = rewrite(&Input::open(&path).unwrap(), Destination::InPlace, grow(3)).unwrap_err();
    assert!(error.to_string().contains("z.co: cannot be rewritten: it links to a file outside"));
    assert_eq!(members_at(&path), before);
}

#[test]
fn in_place_follows_a_link_and_keeps_the_mode() {
    let scratch = tree();
    rewrite_file(&scratch.path("tree/lib/k.co"), &scratch.path("tree/lib/k.co"), grow(3));
    assert!(scratch.path("tree/lib/k.co").is_symlink());
    assert_eq!(fs::metadata(scratch.path("tree/lib/k.co.1")).unwrap().mode() & 0o777, 0o551);
}

#[test]
fn more_files_than_descriptors_are_changed_in_place() {
    let scratch = Scratch::new();
    (0..200).for_each(|number| drop(scratch.write(&format!("many/{number}.co"), object(b""))));
    rewrite_file(&scratch.path("many"), &scratch.path("many"), grow(1));
    assert_eq!(listing(&scratch, "many").len(), 201);
}

#[test]
fn nothing_appears_before_the_commit() {
    let scratch = tree();
    let (before, members) = (listing(&scratch, "."), members_at(scratch.root()));
    let output = scratch.path("output");
    for input in ["tree", "tree/other.co"].map(|it| Input::open(scratch.path(it)).unwrap()) {
        for destination in [Destination::Path(&output), Destination::InPlace, Destination::Nowhere]
        {
            let work =
                |member: &Member<'_>| Ok::<_, ContainerError>((member.bytes.ok().map(grow(1)), ()));
            let staged =
                container::rewrite(&input, &Selection::default(), destination, work).unwrap();
            assert!(!output.exists() && members_at(scratch.root()) == members);
            drop(staged);
            assert_eq!(listing(&scratch, "."), before);
        }
    }
}

#[test]
fn a_file_that_changed_meanwhile_is_not_replaced() {
    let work = |member: &Member<'_>| Ok::<_, ContainerError>((member.bytes.ok().map(grow(1)), ()));
    let paths = ["tree", "tree/other.co"];
    for (slow, quick) in paths.into_iter().flat_map(|slow| paths.map(|quick| (slow, quick))) {
        let scratch = tree();
        let [slow, quick] = [slow, quick].map(|it| Input::open(scratch.path(it)).unwrap());
        let before = listing(&scratch, ".");
        let staged = container::rewrite(&slow, &Selection::default(), Destination::InPlace, work);
        rewrite(&quick, Destination::InPlace, grow(2)).unwrap();
        let members = members_at(scratch.root());
        let error = staged.unwrap().commit().unwrap_err().to_string();
        assert!(error.contains("changed it meanwhile"), "{error}");
        assert!(members_at(scratch.root()) == members);
        assert_eq!(listing(&scratch, "."), before);
    }
}

#[test]
fn of_commits_at_the_same_moment_one_succeeds() {
    const RUNS: usize = 8;
    let scratch = tree();
    let inputs = ["tree", "tree/other.co"].map(|it| Input::open(scratch.path(it)).unwrap());
    let barrier = std::sync::Barrier::new(RUNS);
    for _ in 0..20 {
        let before = scratch.read("tree/other.co");
        let run = |number: usize| {
            let work = |member: &Member<'_>| {
                Ok::<_, ContainerError>((member.bytes.ok().map(grow(number)), ()))
            };
            let input = &inputs[number % 2];
            let staged =
                container::rewrite(input, &Selection::default(), Destination::InPlace, work);
            barrier.wait();
            staged.unwrap().commit().is_ok().then_some(number)
        };
        let winners: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (1..=RUNS).map(|it| scope.spawn(move || run(it))).collect();
            threads.into_iter().filter_map(|it| it.join().unwrap()).collect()
        });
        assert_eq!(winners.len(), 1);
        assert!(scratch.read("tree/other.co") == grow(winners[0])(&before));
    }
}
