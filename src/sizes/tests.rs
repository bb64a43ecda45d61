//! Manifests against made-up measurements. The suite tests them on compiled code.

use super::ProblemKind::*;
use super::*;
use crate::container::Selection;

fn object(target: &str, symbols: &[(&str, u64)]) -> ObjectSizes {
    let symbol = |&(name, size): &(&str, u64)| Symbol {
        name: name.to_owned(),
        address: 0,
        size,
        is_kernel: false,
        resources: None,
        source: None,
        callee_spills: CalleeSpills::None,
    };
    let symbols = symbols.iter().map(symbol).collect();
    ObjectSizes { member: None, target: target.parse().unwrap(), symbols, problems: Vec::new() }
}

/// The errors of a check.
fn check_in(selection: &Selection, manifest: &str, objects: &[ObjectSizes]) -> Vec<ProblemKind> {
    let check = Manifest::parse(manifest).unwrap().check(objects, selection);
    let problems = check.by_object.iter().flatten().chain(&check.vanished);
    problems.filter(|it| it.severity == crate::rules::Severity::Error).map(|it| it.kind).collect()
}

fn check(manifest: &str, objects: &[ObjectSizes]) -> Vec<ProblemKind> {
    check_in(&Selection::default(), manifest, objects)
}

/// Also checks that the result passes, and that a second update changes nothing.
fn update(manifest: &str, objects: &[ObjectSizes]) -> String {
    let once =
        |text| Manifest::parse(text).unwrap().update(objects, &Selection::default()).unwrap().text;
    let text = once(manifest);
    assert_eq!(check(&text, objects), [], "{text}");
    assert_eq!(once(&text), text);
    text
}

#[test]
fn limits_hold_up_to_their_boundary() {
    for (limit, passing, failing, kind) in [
        ("size = 100", 100, 96, SizeMismatch),
        ("size = [100, 200]", 200, 104, SizeMismatch),
        ("size = 200, tolerance = '2%'", 204, 205, SizeMismatch),
        ("size = 200, tolerance = '2%'", 196, 195, SizeMismatch),
        ("size = 200, tolerance = 8", 208, 209, SizeMismatch),
        ("max = 320", 320, 321, OverBudget),
    ] {
        let manifest = format!("symbol = [{{ name = 'f', {limit} }}]");
        assert_eq!(check(&manifest, &[object("gfx900", &[("f", passing)])]), [], "{limit}");
        assert_eq!(check(&manifest, &[object("gfx900", &[("f", failing)])]), [kind], "{limit}");
    }
}

#[test]
fn every_copy_must_pass() {
    let objects = [object("gfx900", &[("f", 8)]), object("gfx900", &[("f", 12)])];
    assert_eq!(check("symbol = [{ name = 'f', size = 8 }]", &objects), [SizeMismatch]);
    assert!(update("", &objects).contains("size = [8, 12]"));
}

#[test]
fn an_exact_name_overrides_globs() {
    let manifest = "symbol = [{ name = '*', max = 10 }, { name = 'ns::big', max = 100 }]";
    assert_eq!(check(manifest, &[object("gfx900", &[("_ZN2ns3bigEv", 100), ("f", 8)])]), []);
    assert_eq!(
        check(manifest, &[object("gfx900", &[("_ZN2ns3bigEv", 100), ("f", 12)])]),
        [OverBudget]
    );
}

#[test]
fn a_recorded_size_switches_off_no_budget() {
    let objects = [object("gfx900", &[("big", 100), ("small", 8)])];
    let with_budget =
        |most| format!("{}\n[[symbol]]\nname = '*'\nmax = {most}", update("", &objects));
    assert_eq!(check(&with_budget(100), &objects), []);
    assert_eq!(check(&with_budget(99), &objects), [OverBudget]);
}

#[test]
fn each_variant_of_a_target_has_its_own_size() {
    let any = object("gfx90a", &[("f", 8)]);
    let text = update("", std::slice::from_ref(&any));
    let text = update(&text, &[any, object("gfx90a:xnack+", &[("f", 12)])]);
    let swapped = [object("gfx90a", &[("f", 12)]), object("gfx90a:xnack+", &[("f", 8)])];
    assert_eq!(check(&text, &swapped), [SizeMismatch, SizeMismatch]);
}

#[test]
fn an_unlisted_symbol_fails_only_a_complete_manifest() {
    let (entry, objects) =
        ("symbol = [{ name = 'f', size = 8 }]", [object("gfx900", &[("f", 8), ("g", 4)])]);
    assert_eq!(check(entry, &objects), []);
    assert_eq!(check(&format!("complete = true\n{entry}"), &objects), [Unlisted]);
}

#[test]
fn an_entry_that_matches_nothing_fails_unless_it_is_filtered_out() {
    let manifest =
        "symbol = [{ name = 'f', size = 8 }, { name = 'f', target = 'gfx942', size = 4 }]";
    let objects = [object("gfx900", &[("f", 8)])];
    assert_eq!(check(manifest, &objects), [Vanished]);
    let selection = Selection { targets: vec!["gfx900".parse().unwrap()], ..Selection::default() };
    assert_eq!(check_in(&selection, manifest, &objects), []);
    let updated = Manifest::parse(manifest).unwrap().update(&objects, &selection).unwrap();
    assert!(updated.text.contains("\ntarget = 'gfx942'"), "{}", updated.text);
}

#[test]
fn a_budget_that_nothing_is_measured_against_fails() {
    let manifest = "symbol = [{ name = 'f', max_vgprs = 8 }]";
    let mut objects = [object("gfx900", &[("f", 8)])];
    assert_eq!(check(manifest, &objects), [Vanished]);
    let selection = Selection { functions: NameFilter::new(["f"]), ..Selection::default() };
    assert_eq!(check_in(&selection, manifest, &objects), [Vanished]);
    objects[0].symbols[0].is_kernel = true;
    assert_eq!(check(manifest, &objects), [Unchecked]);
}

#[test]
fn mistakes_are_refused_with_their_line() {
    for (entry, complaint) in [
        ("sise = 4", "line 3: unknown field `sise`"),
        ("", "line 1: the entry for `f` has no `size`"),
        ("size = -4", "line 3: invalid value"),
        ("size = []", "line 3: invalid length"),
        ("max = 4\ntolerance = '2%'", "`tolerance` needs a `size`"),
        ("size = 4\ntolerance = 'some'", "expected a number of bytes"),
        ("size = 4\ntarget = 'gfx9000'", "unknown processor `gfx9000`"),
    ] {
        let error = Manifest::parse(&format!("[[symbol]]\nname = 'f'\n{entry}\n")).unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

#[test]
fn an_update_keeps_what_the_owner_wrote() {
    let before = "\
# Our kernels.

# The hot loop.
[[symbol]]
name = 'z'
size = 8 # measured
tolerance = '2%'
max = 64

[[symbol]]
name = 'gone'
size = 4

[[symbol]]
name = 'missed'
max = 4

[[symbol]]
name = 'helper_*'
max = 100
";
    let after = "\
# Our kernels.
schema = 1
complete = true

[[symbol]]
name = \"a\\u000a\"
target = \"gfx900\"
size = 4

[[symbol]]
name = 'helper_*'
max = 100

# The hot loop.
[[symbol]]
name = 'z'
size = 16 # measured
tolerance = '2%'
max = 64

# No symbol matches this entry any more:
# [[symbol]]
# name = 'missed'
# max = 4
";
    assert_eq!(
        update(before, &[object("gfx900", &[("z", 16), ("helper_1", 40), ("a\n", 4)])]),
        after
    );
}

#[test]
fn an_update_of_one_target_keeps_entries_that_may_be_for_others() {
    let selection = Selection { targets: vec!["gfx942".parse().unwrap()], ..Selection::default() };
    let manifest = Manifest::parse("[[symbol]]\nname = 'elsewhere'\nsize = 4").unwrap();
    let objects = [object("gfx942", &[("here", 8)])];
    assert_eq!(manifest.update(&objects, &selection).unwrap().removed, 0);
    assert_eq!(manifest.update(&objects, &Selection::default()).unwrap().removed, 1);
}
