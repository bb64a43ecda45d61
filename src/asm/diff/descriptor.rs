//! Compares kernel descriptors field by field.

use std::ops::RangeInclusive;

use wavemend_decoder::Family::{self, *};

use super::{PropertyChange, ResourceChange};
use crate::code_object::{BitField, KernelDescriptor};

/// A field, and the families that have it. Names are those of the `.amdhsa_` directives, where a
/// directive sets just that field.
type Field = (&'static str, BitField, RangeInclusive<Family>);

pub(super) const VGPR_BLOCKS: &str = "granulated_workitem_vgpr_count";
pub(super) const SGPR_BLOCKS: &str = "granulated_wavefront_sgpr_count";
pub(super) const ACCUM_OFFSET: &str = "accum_offset";
pub(super) const V2_VGPRS: &str = "workitem_vgpr_count";
pub(super) const V2_SGPRS: &str = "wavefront_sgpr_count";
pub(super) const LDS_BYTES: &str = "group_segment_fixed_size";
pub(super) const SCRATCH_BYTES: &str = "private_segment_fixed_size";
pub(super) const WAVE32: &str = "wavefront_size32";
pub(super) const PREFETCH_LINES: &str = "inst_pref_size";

const ALL: RangeInclusive<Family> = Gfx6..=Gfx125;

/// Those that the header of code object v2 has too.
#[rustfmt::skip]
const COMMON: &[Field] = &[
    (VGPR_BLOCKS,                        BitField::VGPR_BLOCKS, ALL),
    (SGPR_BLOCKS,                        BitField::SGPR_BLOCKS, ALL),
    ("float_round_mode_32",              BitField(48, 12, 2), ALL),
    ("float_round_mode_16_64",           BitField(48, 14, 2), ALL),
    ("float_denorm_mode_32",             BitField(48, 16, 2), ALL),
    ("float_denorm_mode_16_64",          BitField(48, 18, 2), ALL),
    ("dx10_clamp",                       BitField(48, 21, 1), Gfx6..=Gfx115),
    ("round_robin_scheduling",           BitField(48, 21, 1), Gfx120..=Gfx125),
    ("ieee_mode",                        BitField(48, 23, 1), Gfx6..=Gfx115),
    ("fp16_overflow",                    BitField(48, 26, 1), Gfx9..=Gfx125),
    ("workgroup_processor_mode",         BitField(48, 29, 1), Gfx101..=Gfx125),
    ("memory_ordered",                   BitField(48, 30, 1), Gfx101..=Gfx125),
    ("forward_progress",                 BitField(48, 31, 1), Gfx101..=Gfx125),
    ("enable_private_segment",           BitField(52, 0, 1),  ALL),
    ("user_sgpr_count",                  BitField(52, 1, 5),  Gfx6..=Gfx120),
    ("user_sgpr_count",                  BitField(52, 1, 6),  Gfx125..=Gfx125),
    ("system_sgpr_workgroup_id_x",       BitField(52, 7, 1),  ALL),
    ("system_sgpr_workgroup_id_y",       BitField(52, 8, 1),  ALL),
    ("system_sgpr_workgroup_id_z",       BitField(52, 9, 1),  ALL),
    ("system_sgpr_workgroup_info",       BitField(52, 10, 1), ALL),
    ("system_vgpr_workitem_id",          BitField(52, 11, 2), ALL),
    ("exception_fp_ieee_invalid_op",     BitField(52, 24, 1), ALL),
    ("exception_fp_denorm_src",          BitField(52, 25, 1), ALL),
    ("exception_fp_ieee_div_zero",       BitField(52, 26, 1), ALL),
    ("exception_fp_ieee_overflow",       BitField(52, 27, 1), ALL),
    ("exception_fp_ieee_underflow",      BitField(52, 28, 1), ALL),
    ("exception_fp_ieee_inexact",        BitField(52, 29, 1), ALL),
    ("exception_int_div_zero",           BitField(52, 30, 1), ALL),
    ("user_sgpr_private_segment_buffer", BitField(56, 0, 1),  ALL),
    ("user_sgpr_dispatch_ptr",           BitField(56, 1, 1),  ALL),
    ("user_sgpr_queue_ptr",              BitField(56, 2, 1),  ALL),
    ("user_sgpr_kernarg_segment_ptr",    BitField(56, 3, 1),  ALL),
    ("user_sgpr_dispatch_id",            BitField(56, 4, 1),  ALL),
    ("user_sgpr_flat_scratch_init",      BitField(56, 5, 1),  ALL),
    ("user_sgpr_private_segment_size",   BitField(56, 6, 1),  ALL),
    (WAVE32,                             BitField(56, 10, 1), Gfx101..=Gfx125),
];

#[rustfmt::skip]
const FROM_V3: &[Field] = &[
    (LDS_BYTES,                          BitField(0, 0, 32),  ALL),
    (SCRATCH_BYTES,                      BitField(4, 0, 32),  ALL),
    ("kernarg_size",                     BitField(8, 0, 32),  ALL),
    (ACCUM_OFFSET,                       BitField::ACCUMULATION_BLOCKS, Gfx90a..=Gfx950),
    ("tg_split",                         BitField(44, 16, 1), Gfx90a..=Gfx950),
    ("shared_vgpr_count",                BitField(44, 0, 4),  Gfx101..=Gfx115),
    (PREFETCH_LINES,                     BitField(44, 4, 6),  Gfx110..=Gfx115),
    (PREFETCH_LINES,                     BitField(44, 4, 8),  Gfx120..=Gfx125),
    ("named_barrier_count",              BitField(44, 14, 3), Gfx125..=Gfx125),
    ("uses_dynamic_stack",               BitField(56, 11, 1), ALL),
    ("user_sgpr_kernarg_preload_length", BitField(56, 16, 7), ALL),
    ("user_sgpr_kernarg_preload_offset", BitField(56, 23, 9), ALL),
];

#[rustfmt::skip]
const V2: &[Field] = &[
    ("uses_dynamic_stack",               BitField(56, 20, 1), ALL),
    (SCRATCH_BYTES,                      BitField(60, 0, 32), ALL),
    (LDS_BYTES,                          BitField(64, 0, 32), ALL),
    (V2_SGPRS,                           BitField::V2_SGPRS,  ALL),
    (V2_VGPRS,                           BitField::V2_VGPRS,  ALL),
];

/// A descriptor, and all of its bytes.
pub(super) type Stored<'a> = (KernelDescriptor, &'a [u8]);

fn fields(descriptor: &KernelDescriptor) -> impl Iterator<Item = &'static Field> + use<> {
    let family = descriptor.processor().family();
    let own = if descriptor.is_v2() { V2 } else { FROM_V3 };
    own.iter().chain(COMMON).filter(move |field| field.2.contains(&family))
}

/// The fields that both have, and that differ.
pub(super) fn changes(old: Stored<'_>, new: Stored<'_>) -> Vec<ResourceChange> {
    let compare = |&(resource, field, _): &Field| {
        let before = fields(&old.0).find(|it| it.0 == resource)?.1.get(old.1);
        let value = |bits: u32| if resource == ACCUM_OFFSET { 4 * (bits + 1) } else { bits }.into();
        Some(ResourceChange { resource, old: value(before), new: value(field.get(new.1)) })
    };
    fields(&new.0).filter_map(compare).filter(|it| it.old != it.new).collect()
}

/// The words that differ in bits of no known field. The entry's offset follows the layout.
pub(super) fn other_changes(old: Stored<'_>, new: Stored<'_>) -> Vec<PropertyChange> {
    let [old, new] = [old, new].map(|(descriptor, bytes)| {
        let mut rest = bytes.to_vec();
        fields(&descriptor).for_each(|field| field.1.set(&mut rest, 0));
        rest[KernelDescriptor::ENTRY_OFFSET..][..8].fill(0);
        rest
    });
    let words = (0..old.len().min(new.len())).step_by(4).map(|offset| BitField(offset, 0, 32));
    let change = |word: BitField| PropertyChange {
        property: format!("descriptor+{}", word.0),
        old: Some(format!("{:#x}", word.get(&old))),
        new: Some(format!("{:#x}", word.get(&new))),
    };
    words.filter(|word| word.get(&old) != word.get(&new)).map(change).collect()
}
