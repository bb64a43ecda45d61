//! Names that both the printer and the assembler know.

use crate::{Class, Counter, Family};

pub(crate) const DIMENSION_PREFIX: &str = "SQ_RSRC_IMG_";
pub(crate) const CHANNELS: [&str; 4] = [".x", ".y", ".z", ".w"];
pub(crate) const INDEX_MODES: [&str; 4] = ["SRC0", "SRC1", "SRC2", "DST"];

pub(crate) const VERSION_FLAGS: [(&str, u32); 3] = [
    ("UC_VERSION_W64_BIT", 0x2000),
    ("UC_VERSION_W32_BIT", 0x4000),
    ("UC_VERSION_MDP_BIT", 0x8000),
];

const DELAY_CAUSES: &[&str] = &[
    "NO_DEP",
    "VALU_DEP_1",
    "VALU_DEP_2",
    "VALU_DEP_3",
    "VALU_DEP_4",
    "TRANS32_DEP_1",
    "TRANS32_DEP_2",
    "TRANS32_DEP_3",
    "FMA_ACCUM_CYCLE_1",
    "SALU_CYCLE_1",
    "SALU_CYCLE_2",
    "SALU_CYCLE_3",
];

/// The fields of `s_delay_alu`: name, shift, mask and the names of the values.
pub(crate) const DELAY_FIELDS: [(&str, u32, u32, &[&str]); 3] = [
    ("instid0", 0, 15, DELAY_CAUSES),
    ("instskip", 4, 7, &["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"]),
    ("instid1", 7, 15, DELAY_CAUSES),
];

/// A DPP control other than `quad_perm`.
pub(crate) struct DppControl {
    pub(crate) name: &'static str,
    /// The code of its first argument.
    pub(crate) code: u32,
    /// Its first and last argument, if it takes one.
    pub(crate) arguments: Option<(u32, u32)>,
    families: std::ops::RangeInclusive<Family>,
}

pub(crate) fn dpp_controls(family: Family) -> impl Iterator<Item = DppControl> {
    use Family::*;
    let (all, gcn, rdna) = (|| Gfx8..=Family::LATEST, || Gfx8..=Gfx950, || Gfx101..=Family::LATEST);
    let controls = [
        ("row_shl", 0x101, Some((1, 15)), all()),
        ("row_shr", 0x111, Some((1, 15)), all()),
        ("row_ror", 0x121, Some((1, 15)), all()),
        ("wave_shl", 0x130, Some((1, 1)), gcn()),
        ("wave_rol", 0x134, Some((1, 1)), gcn()),
        ("wave_shr", 0x138, Some((1, 1)), gcn()),
        ("wave_ror", 0x13c, Some((1, 1)), gcn()),
        ("row_mirror", 0x140, None, all()),
        ("row_half_mirror", 0x141, None, all()),
        ("row_bcast", 0x142, Some((15, 15)), gcn()),
        ("row_bcast", 0x143, Some((31, 31)), gcn()),
        ("row_newbcast", 0x150, Some((0, 15)), Gfx90a..=Gfx950),
        ("row_share", 0x150, Some((0, 15)), rdna()),
        ("row_xmask", 0x160, Some((0, 15)), rdna()),
    ];
    let controls = controls.into_iter().map(|(name, code, arguments, families)| DppControl {
        name,
        code,
        arguments,
        families,
    });
    controls.filter(move |control| control.families.contains(&family))
}

/// What `s_waitcnt` calls a counter, on gfx12 too.
pub(crate) fn waitcnt_name(counter: Counter) -> &'static str {
    match counter {
        Counter::Vm => "vmcnt",
        Counter::Exp => "expcnt",
        _ => "lgkmcnt",
    }
}

/// The name of a temporal hint, as a prefix and the rest.
pub(crate) fn hint_name(class: Class, scope: u32, hint: u32) -> Option<[&'static str; 2]> {
    const DEVICE: u32 = 2;
    const SYSTEM: u32 = 3;
    let (prefix, names) = if class.contains(Class::ATOMIC) {
        let [cascade, cascade_nt] =
            if scope >= DEVICE { ["CASCADE_RT", "CASCADE_NT"] } else { [""; 2] };
        ("TH_ATOMIC_", ["RT", "RETURN", "NT", "NT_RETURN", cascade, "", cascade_nt, ""])
    } else if class.contains(Class::STORE) {
        let third = if scope == SYSTEM { "BYPASS" } else { "WB" };
        ("TH_STORE_", ["RT", "NT", "HT", third, "NT_RT", "RT_NT", "NT_HT", "NT_WB"])
    } else {
        let third = if scope == SYSTEM { "BYPASS" } else { "LU" };
        ("TH_LOAD_", ["RT", "NT", "HT", third, "NT_RT", "RT_NT", "NT_HT", ""])
    };
    names.get(hint as usize).filter(|name| !name.is_empty()).map(|name| [prefix, name])
}
