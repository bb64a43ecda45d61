//! No command loses a file: not by its outputs, not beside another run, and not when it is stopped.
#![cfg(target_os = "linux")]

use std::fs;

use crate::support::{Scratch, repository};

/// Inputs of every kind, each with other names.
fn inputs() -> Scratch {
    let scratch = Scratch::new();
    for (name, sample) in [("in/k.co", "reduce"), ("in/sub/k.co", "saxpy"), ("outside.co", "saxpy")]
    {
        scratch.write(name, fs::read(repository(&format!("samples/{sample}.co"))).unwrap());
    }
    scratch
        .write("script", "[[edit]]\nfunction = '*'\nmatch = 's_endpgm'\ninsert_before = 's_nop 0'");
    let listing = scratch.wavemend("disasm in/k.co").exits(0).stdout;
    scratch.write("listing", listing.replace("s_endpgm", "s_nop 0\ns_endpgm"));
    let links = "set -e; for name in in/k.co script listing; do
            ln -s $name soft-${name#*/}; ln $name hard-${name#*/}
        done
        mkdir links empty; ln -s ../outside.co links/a.co; ln -s . here; ln -s in soft-in";
    scratch.shell(links).exits(0);
    scratch
}

/// Every name, and what each file holds.
fn state(scratch: &Scratch) -> String {
    scratch
        .shell("{ find . -printf '%p %y %i\\n'; find . -type f -exec cksum {} +; } | sort")
        .exits(0)
        .stdout
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let scratch = inputs();
    let before = state(&scratch);
    let mut commands = vec![];
    for prefix in ["", "soft-", "hard-", "here/"] {
        for (flag, file) in [("--script", "script"), ("--asm", "listing")] {
            commands.push(format!("patch in/k.co {flag} {file} -o {prefix}{file}"));
            commands.push(format!("patch in/k.co {flag} {file} -o new --map {prefix}{file}"));
        }
    }
    for name in ["in/k.co", "soft-k.co", "hard-k.co"] {
        for input in ["in", "in/k.co"] {
            commands.push(format!("fix {input} -o new --map {name}"));
            commands.push(format!("fix {input} --in-place --map {name}"));
            commands.push(format!("audit {input} --write-baseline {name}"));
            commands.push(format!("sizes {input} --write {name}"));
        }
    }
    let others = [
        "fix in/k.co -o soft-k.co",
        "fix in/k.co -o hard-k.co",
        "fix in -o soft-in",
        "fix links -o new --map outside.co",
        "fix in/k.co -o new --map here/new",
        "fix in -o empty --map empty/k.co",
        "extract in -o in/sub",
        "extract in/k.co -o in",
        "extract in -o soft-in",
    ];
    for command in commands.iter().map(String::as_str).chain(others) {
        scratch.wavemend(command).exits(2);
        assert_eq!(state(&scratch), before, "{command}");
    }
}

#[test]
fn outputs_may_lie_beside_inputs_and_update_themselves() {
    let scratch = inputs();
    for command in [
        "patch in/k.co --script script -o new --map map",
        "patch in/k.co --asm listing -o new --map map",
        "fix in -o empty --map empty/map.json",
        "sizes in --write in/sizes.toml",
        "sizes in --write in/sizes.toml",
        "audit in --write-baseline in/accepted.json",
        "audit in --baseline in/accepted.json --write-baseline in/accepted.json",
        "extract in -o objects/new",
        "extract in -o objects/new",
        "fix in/k.co -o ./in/k.co",
        "audit in/k.co",
    ] {
        scratch.wavemend(command).exits(0);
    }
    assert!(scratch.read("empty/k.co") == scratch.read("in/k.co"));
}

#[test]
fn a_directory_of_outputs_is_written_whole_or_not_at_all() {
    let scratch = inputs();
    scratch.shell("mkdir -p out/sub_k.co out/wavemend.1 twins; echo >twins/k.co; ln -s k.co twins/sub_k.co").exits(0);
    let before = state(&scratch);
    for command in ["extract in -o out", "extract in -o twins", "man -o out"] {
        scratch.wavemend(command).exits(2);
        assert_eq!(state(&scratch), before, "{command}");
    }
}

/// The command reads the record, and then waits for its input while the record changes.
#[test]
fn a_record_that_changed_meanwhile_is_not_replaced() {
    for command in ["sizes --write", "audit --write-baseline"] {
        let scratch = inputs();
        let script = format!(
            "mkfifo pipe; wavemend {command} record pipe & exec 3>pipe
             wavemend {command} record outside.co; cp record expected
             cat in/k.co >&3; exec 3>&-; wait $!"
        );
        let outcome = scratch.shell(&script).exits(2);
        assert!(outcome.stderr.contains("record: cannot be rewritten: another program changed it"));
        assert_eq!(scratch.read("record"), scratch.read("expected"));
    }
}

/// Starts a command that blocks on writing to a pipe, and signals it once it has unfinished files.
fn interrupt(scratch: &Scratch, launcher: &str, command: &str, signals: &str) -> String {
    let script = format!(
        "env --default-signal {launcher} wavemend {command} >/dev/null 2>&1 &
         until [ -n \"$(find . -name '.wavemend-partial-*')\" ] || ((SECONDS > 60)); do sleep .02; done
         for signal in {signals}; do kill -$signal $!; done
         wait $!; kill -l $?"
    );
    scratch.shell(&script).exits(0).stdout.trim().to_owned()
}

#[test]
fn a_signal_leaves_nothing_behind() {
    let scratch = Scratch::new();
    let faulty = fs::read(repository("samples/reduce.co")).unwrap();
    // More than can wait without a name.
    (0..140).for_each(|number| drop(scratch.write(&format!("in/{number}.co"), &faulty)));
    scratch.shell("mkdir objects; mkfifo pipe objects/99.co").exits(0);
    let before = state(&scratch);
    for (command, signal) in [
        ("fix in -o out --map pipe", "INT"),
        ("fix in -o out --map pipe", "HUP"),
        ("fix in --in-place --map pipe", "TERM"),
        ("extract in -o objects", "INT"),
    ] {
        assert_eq!(interrupt(&scratch, "", command, signal), signal);
        assert_eq!(state(&scratch), before, "{command}");
    }
    assert_eq!(interrupt(&scratch, "nohup", "fix in -o out --map pipe", "HUP TERM"), "TERM");
    assert_eq!(state(&scratch), before);
}
