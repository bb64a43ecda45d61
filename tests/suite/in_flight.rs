//! More accesses in flight than the rules on addresses follow one by one.

use wavemend::Severity;

use crate::support::snippets::{self, Snippet};

/// Scalar loads return in any order, so all are in flight at the store to `offset`.
fn store_after_many_loads(offset: usize) -> Vec<u8> {
    let start = ["v_mov_b32 v1, 0", "s_load_dwordx2 s[4:5], s[0:1], 0", "s_waitcnt lgkmcnt(0)"];
    let mut lines = Vec::from(start.map(String::from));
    lines.extend((0..300).map(|at| format!("s_load_dword null, s[4:5], {}", 4 * at)));
    lines.push(format!("global_store_dword v1, v2, s[4:5] offset:{offset}"));
    snippets::build("gfx1030", [&Snippet::new(lines, false)])
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_store_waits_for_the_one_load_that_it_overlaps() {
    for offset in [0, 512, 800, 1196] {
        let object = store_after_many_loads(offset);
        let found = snippets::findings(&object, Severity::Warning);
        let rules: Vec<_> = found.iter().map(|it| it.rule.id()).collect();
        assert_eq!(rules, ["smem-load-vmem-store"], "{offset}");
        let repaired = snippets::repair(&object, Severity::Warning).bytes;
        assert_eq!(snippets::findings(&repaired, Severity::Note), [], "{offset}");
    }
    assert_eq!(snippets::findings(&store_after_many_loads(1200), Severity::Note), []);
}
