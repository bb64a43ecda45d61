use wavemend::{CodeObject, NameFilter};

use super::{REDUCE, SAXPY, apply_script, with_samples};
use crate::support::llvm;

/// Each function that differs, and its changed lines with their signs.
fn changes(old: &[u8], new: &[u8]) -> Vec<String> {
    let [old, new] = [old, new].map(|it| CodeObject::parse(it).unwrap());
    let mut changes = Vec::new();
    for function in wavemend::diff(&old, &new, &NameFilter::default()) {
        changes.push(function.name);
        let lines =
            function.hunks.into_iter().flatten().filter(|it| it.old.is_none() || it.new.is_none());
        changes.extend(
            lines.map(|it| format!("{}{}", if it.old.is_none() { '+' } else { '-' }, it.text)),
        );
    }
    changes
}

const GROW: &str = "[[edit]]\nfunction = 'scale'\nmatch = 'v_fma*'\ninsert_before = 's_sleep 1'";

#[test]
fn code_that_only_moved_is_no_difference() {
    let many = GROW.replace("'s_sleep 1'", &format!("{:?}", ["s_sleep 1"; 100]));
    let changes = changes(SAXPY, &apply_script(SAXPY, &many).unwrap());
    assert_eq!(
        (changes[0].as_str(), &changes[1..]),
        ("scale", &vec!["+s_sleep 1".to_owned(); 100][..])
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_branch_differs_if_it_leads_elsewhere() {
    let build = |body: &str| {
        llvm::assemble("gfx900", &llvm::kernel("gfx900", "k", &body.replace("; ", "\n")))
    };
    let old = build("s_cbranch_scc0 .Lx; s_sleep 1; .Lx: s_sleep 2; s_endpgm");
    let longer =
        build("s_cbranch_scc0 .Lx; .Ly: s_sleep 1; s_cbranch_scc1 .Ly; .Lx: s_sleep 2; s_endpgm");
    let elsewhere = build("s_cbranch_scc0 .Lx; s_sleep 1; s_sleep 2; .Lx: s_endpgm");
    assert_eq!(changes(&old, &longer), ["k", "+s_cbranch_scc1 .L1"]);
    assert_eq!(changes(&old, &elsewhere), ["k", "-s_cbranch_scc0 .L1", "+s_cbranch_scc0 .L1"]);
}

#[test]
fn a_dry_run_shows_what_diff_would_and_writes_nothing() {
    let scratch = with_samples();
    scratch.write("p.toml", GROW);
    let dry = scratch
        .wavemend("patch samples/saxpy.co --script p.toml -o out.co --dry-run")
        .exits(0)
        .stdout;
    assert!(!scratch.path("out.co").exists());
    scratch.wavemend("patch samples/saxpy.co --script p.toml -o out.co").exits(0);
    let diff = scratch.wavemend("diff samples/saxpy.co out.co").exits(1).stdout;
    let function = diff.split("\n\n").nth(1).unwrap();
    assert!(
        function.starts_with("scale: 16 -> 20 bytes (+4)\n") && dry.contains(function),
        "{dry}{diff}"
    );
    scratch.wavemend("diff samples/saxpy.co out.co --function saxpy").exits(0);
    scratch.wavemend("diff samples/saxpy.co out.co --function saxpi").exits(2);
    scratch.wavemend("diff out.co out.co").exits(0);
}

#[test]
fn members_and_functions_that_come_or_go_are_differences() {
    let scratch = with_samples();
    for (path, object) in [("old/a", SAXPY), ("old/b", SAXPY), ("new/a", SAXPY), ("new/c", REDUCE)]
    {
        scratch.write(path, object);
    }
    let json = scratch.wavemend("diff old new --format json").exits(1).json();
    let objects = json["objects"].as_array().unwrap().iter();
    let states: Vec<_> =
        objects.map(|it| ["member", "state"].map(|key| it[key].as_str().unwrap())).collect();
    assert_eq!(states, [["a", "same"], ["c", "added"], ["b", "removed"]]);
    assert_eq!(changes(SAXPY, REDUCE), ["reduce", "scale", "saxpy"]);
    scratch.wavemend("diff old p.toml").exits(2);
}
