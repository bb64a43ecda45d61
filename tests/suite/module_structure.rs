//! The rules that keep `src/` in order.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

const SRC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

struct SourceFile {
    path: PathBuf,
    /// The top-level module that it belongs to.
    module: String,
    /// Its text without comment lines, since documentation may link to anything.
    code: String,
}

impl SourceFile {
    /// What follows each `crate::`: the first name, and the text after that.
    fn crate_paths(&self) -> impl Iterator<Item = (&str, &str)> {
        self.code.split("crate::").skip(1).map(|path| {
            path.split_at(path.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap())
        })
    }
}

/// The Rust files of every top-level module.
fn source_files() -> Vec<SourceFile> {
    let paths = WalkDir::new(SRC).min_depth(2).into_iter().map(|it| it.unwrap().into_path());
    let read = |path: PathBuf| {
        let module = path.strip_prefix(SRC).unwrap().iter().next().unwrap();
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.split_inclusive('\n').filter(|it| !it.trim_start().starts_with("//"));
        SourceFile { module: module.to_str().unwrap().to_owned(), code: lines.collect(), path }
    };
    paths.filter(|path| path.extension().is_some_and(|it| it == "rs")).map(read).collect()
}

#[test]
fn only_the_crate_roots_are_loose_files() {
    let entries = fs::read_dir(SRC).unwrap().map(Result::unwrap);
    let mut files: Vec<_> =
        entries.filter(|it| it.path().is_file()).map(|it| it.file_name()).collect();
    files.sort();
    assert_eq!(files, ["lib.rs", "main.rs"]);
}

#[test]
fn nothing_is_imported_through_the_crate_root() {
    for file in source_files() {
        for (name, rest) in file.crate_paths() {
            // `crate::audit(..)` calls the re-exported function that shares the module's name.
            let is_module = !name.is_empty() && Path::new(SRC).join(name).is_dir();
            assert!(
                is_module && !rest.starts_with('('),
                "{}: name the module that defines `crate::{name}`",
                file.path.display()
            );
        }
    }
}

#[test]
fn top_level_modules_form_no_cycle() {
    let files = source_files();
    let mut imports: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for file in &files {
        let others = file.crate_paths().map(|(name, _)| name).filter(|&it| it != file.module);
        imports.entry(&file.module).or_default().extend(others);
    }
    assert!(imports["cli"].contains("container"), "imports are not being found");

    // Remove modules that import none of the remaining ones. Only a cycle can stop that.
    while let Some((&leaf, _)) =
        imports.iter().find(|(_, used)| used.iter().all(|it| !imports.contains_key(it)))
    {
        imports.remove(leaf);
    }
    assert!(imports.is_empty(), "there is a cycle among these modules: {imports:#?}");
}

#[test]
fn only_the_command_line_knows_of_its_feature() {
    for file in source_files().iter().filter(|file| file.module != "cli") {
        assert!(!file.code.contains("feature = \"cli\""), "{}", file.path.display());
    }
}
