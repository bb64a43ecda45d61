//! Runs the commands that the README and the pages in docs/ show.
//!
//! Each page gets a scratch folder with `samples/`, `examples/` and a `libkernels.so` built from
//! the CMake example. A block opened with `file=NAME` is saved under that name. Each line of an
//! `sh` block is a command. In a `console` block a command follows `$ `, and the lines after it
//! are its output, in which `...` stands for any number of lines.

use std::fs;
use std::path::Path;

use crate::support::{Scratch, llvm, repository};

/// These build or install the project, which `scripts/check-packages` tests.
const BUILD_TOOLS: [&str; 4] = ["cargo", "pip", "git", "cd"];

struct Block<'a> {
    header: &'a str,
    lines: Vec<&'a str>,
}

fn blocks(page: &str) -> Vec<Block<'_>> {
    let mut lines = page.lines();
    let mut blocks = Vec::new();
    while let Some(header) = lines.find_map(|line| line.trim_start().strip_prefix("```")) {
        let lines = lines.by_ref().take_while(|line| line.trim() != "```").collect();
        blocks.push(Block { header, lines });
    }
    blocks
}

fn matches(expected: &[&str], actual: &[&str]) -> bool {
    match expected.split_first() {
        None => actual.is_empty(),
        Some((line, rest)) if line.trim() == "..." => {
            (0..=actual.len()).any(|skipped| matches(rest, &actual[skipped..]))
        }
        Some((line, rest)) => {
            actual.first().is_some_and(|it| it.trim_end() == line.trim_end())
                && matches(rest, &actual[1..])
        }
    }
}

/// Returns what the command printed, if it was run.
fn run(scratch: &Scratch, command: &str) -> Option<String> {
    let command = match command.strip_prefix("cargo run").and_then(|it| it.split_once(" -- ")) {
        Some((_, arguments)) => format!("wavemend {arguments}"),
        None => command.to_owned(),
    };
    let program = command.split_whitespace().find(|word| !word.contains('='))?;
    if program.starts_with("scripts/") || program.starts_with(".ci/") {
        assert!(repository(program).is_file(), "there is no {program}");
        return None;
    }
    if program.starts_with('#') || BUILD_TOOLS.contains(&program) {
        return None;
    }
    let outcome = scratch.shell(&format!("exec 2>&1\n{command}"));
    let shows_an_error = outcome.code == Some(2) && command.contains("# exit 2");
    let may_report = program == "wavemend" && matches!(outcome.code, Some(1 | 3));
    assert!(outcome.code == Some(0) || may_report || shows_an_error, "{outcome:#?}");
    Some(outcome.stdout)
}

/// Returns how many commands were run.
fn run_page(path: &Path, library: &[u8]) -> usize {
    let scratch = Scratch::new();
    scratch.write("libkernels.so", library);
    scratch.copy_in("samples");
    scratch.copy_in("examples");

    let mut count = 0;
    for Block { header, lines } in blocks(&fs::read_to_string(path).unwrap()) {
        if let Some((_, name)) = header.split_once("file=") {
            scratch.write(name.trim(), lines.join("\n") + "\n");
        } else if ["sh", "bash", "shell"].contains(&header) {
            let script = lines.join("\n").replace("\\\n", " ");
            count += script.lines().filter_map(|line| run(&scratch, line)).count();
        } else if header == "console" {
            for exchange in lines.chunk_by(|_, next| !next.starts_with("$ ")) {
                let command = exchange[0].strip_prefix("$ ").expect("a command after `$ `");
                let Some(output) = run(&scratch, command) else { continue };
                let is_shown = matches(&exchange[1..], &output.lines().collect::<Vec<_>>());
                assert!(is_shown, "{}: `{command}` prints:\n{output}", path.display());
                count += 1;
            }
        } else {
            let command = lines.iter().find(|line| line.starts_with("$ wavemend"));
            assert_eq!(command, None, "{}: the block must be marked `console`", path.display());
        }
    }
    count
}

#[test]
#[ignore = "needs LLVM 22"]
fn every_command_in_the_manual_works_as_shown() {
    let library = llvm::hip_library(include_str!("../../examples/cmake/kernels.hip"));
    let pages = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let in_docs: usize = pages.map(|page| run_page(&page, &library)).sum();
    assert!(in_docs > 0 && run_page(&repository("README.md"), &library) > 0);
}

#[test]
fn dots_stand_for_any_lines_and_nothing_else_does() {
    assert!(matches(&["a", "...", "d"], &["a", "b", "c", "d"]));
    assert!(matches(&["...", "a"], &["a"]));
    assert!(!matches(&["a", "...", "c"], &["a", "c", "d"]));
    assert!(!matches(&["a"], &["a", "b"]));
}
