//! Sets the fields of a kernel descriptor by name.

use std::collections::BTreeMap;

use wavemend_decoder::Property;

use super::descriptor_fields::*;
use super::{BitField, KernelDescriptor, RegisterCounts};

/// By the names that [`KernelDescriptor::fields`] gives, or [`MAX_WORKGROUP_SIZE`].
pub(crate) type FieldValues = BTreeMap<String, u32>;

/// It is in the metadata note alone.
pub(crate) const MAX_WORKGROUP_SIZE: &str = "max_flat_workgroup_size";
const MOST_WORK_ITEMS: u32 = 1024;

/// Fields that follow from another, and the one to set instead.
const DERIVED: [(&str, &str); 7] = [
    (VGPR_BLOCKS, NEXT_FREE_VGPR),
    (V2_VGPRS, NEXT_FREE_VGPR),
    (SGPR_BLOCKS, NEXT_FREE_SGPR),
    (V2_SGPRS, NEXT_FREE_SGPR),
    ("reserve_vcc", NEXT_FREE_SGPR),
    ("reserve_flat_scratch", NEXT_FREE_SGPR),
    ("reserve_xnack_mask", NEXT_FREE_SGPR),
];

impl KernelDescriptor {
    /// Whether a field can be given this value, whatever the others are. The error is the cause.
    pub(crate) fn check_field(&self, name: &str, value: u32) -> Result<(), String> {
        if self.get(name) == Some(value) {
            return Ok(());
        }
        if let Some((_, other)) = DERIVED.iter().find(|row| row.0 == name) {
            return Err(format!("{name} follows from {other}; set that instead"));
        }
        let processor = self.processor();
        let limits = RegisterCounts::limits(processor);
        let stored = self.layout().find(|field| field.0 == name).map(|field| field.1);
        let (least, most) = match (name, stored) {
            (MAX_WORKGROUP_SIZE, _) => (1, MOST_WORK_ITEMS),
            (NEXT_FREE_VGPR, _) if self.accumulation_offset().is_some() => {
                (0, (limits.vgprs + limits.agprs).into())
            }
            (NEXT_FREE_VGPR, _) => (0, limits.vgprs.into()),
            (NEXT_FREE_SGPR, _) => (0, limits.sgprs.into()),
            (_, None) => return Err(format!("a descriptor for {processor} has no field {name}")),
            (LDS_BYTES, _) => (0, processor.max_workgroup_lds_bytes()),
            (ACCUM_OFFSET, _) if !value.is_multiple_of(4) => {
                return Err(format!("{name} must be a multiple of 4"));
            }
            (ACCUM_OFFSET, _) => (4, limits.vgprs.into()),
            (WORK_ITEM_IDS, _) => (0, 2),
            (WAVE32, _) if self.is_v2() || !processor.has(Property::Wave64) => {
                return Err("the wave size of this kernel cannot be changed".to_owned());
            }
            (PRELOAD_LENGTH | PRELOAD_OFFSET, _)
                if !processor.has(Property::KernargPreloadEntry)
                    && !processor.has(Property::ManyUserSgprs) =>
            {
                return Err(format!("{processor} cannot preload arguments"));
            }
            (PRELOAD_LENGTH, _)
                if processor.has(Property::KernargPreloadEntry) && !self.has_preload_entry() =>
            {
                return Err("the kernel has no entry for preloaded arguments".to_owned());
            }
            (_, Some(bits)) => (0, bits.max()),
        };
        match (least..=most).contains(&value) {
            true => Ok(()),
            false => Err(format!("{name} must be from {least} to {most} on {processor}")),
        }
    }

    /// The values to store for what was `asked`, with the fields that have to follow it, as an
    /// assembler would set them. Here `next_free_sgpr` includes VCC and its like. `vgprs` is how many
    /// the kernel has.
    pub(crate) fn complete(&self, asked: &FieldValues, vgprs: u32) -> Result<FieldValues, String> {
        asked.iter().try_for_each(|(name, &value)| self.check_field(name, value))?;
        let mut values = asked.clone();
        // These read back rounded up, so the value that was read must change nothing.
        values.retain(|name, &mut value| {
            let is_count = DERIVED.iter().any(|row| row.0 == name || row.1 == name);
            !is_count || self.get(name) != Some(value)
        });
        if let Some(sgprs) = values.get_mut(NEXT_FREE_SGPR) {
            let reserved = RegisterCounts::reserved_sgprs(self.processor());
            *sgprs = self.processor().fixed_sgprs().map_or(*sgprs + u32::from(reserved), u32::from);
        }

        let new = self.with(&values);
        let mut follow = |name: &str, value| _ = values.entry(name.to_owned()).or_insert(value);
        if new.vgpr_block() != self.vgpr_block() {
            follow(NEXT_FREE_VGPR, vgprs);
        }
        if new.scratch_bytes() > self.scratch_bytes()
            || new.uses_dynamic_stack() && !self.uses_dynamic_stack()
        {
            follow(PRIVATE_SEGMENT, 1);
        }
        let [had, needs] =
            [self, &new].map(|it| it.user_sgprs().map(|it| it.0.count()).sum::<u16>());
        if needs != had {
            // Some processors need the count padded.
            let count = self.user_sgpr_count();
            follow(USER_SGPR_COUNT, if count > had { needs.max(count) } else { needs }.into());
        }

        let most = if self.processor().has(Property::ManyUserSgprs) { 32 } else { 16 };
        let new = self.with(&values);
        let lacks_padding = |it: &Self| u32::from(it.user_sgpr_count()) < it.least_user_sgprs();
        let shares_in_wave32 =
            |it: &Self| it.get(WAVE32) == Some(1) && it.get("shared_vgpr_count") > Some(0);
        match values.get(USER_SGPR_COUNT) {
            Some(&count) if count < needs.into() => {
                Err(format!("{USER_SGPR_COUNT} is {count}, and the kernel asks for {needs}"))
            }
            Some(&count) if count > most => {
                Err(format!("it would have {count} user SGPRs, and the most is {most}"))
            }
            _ if lacks_padding(&new) && !lacks_padding(self) => Err(format!(
                "in wave32, {} needs a {USER_SGPR_COUNT} of {}",
                self.processor(),
                new.least_user_sgprs()
            )),
            _ if shares_in_wave32(&new) && !shares_in_wave32(self) => {
                Err("shared_vgpr_count needs wave64".to_owned())
            }
            _ => Ok(values),
        }
    }

    /// In wave32, some processors must be given 16 SGPRs, those with the workgroup's IDs included.
    pub(crate) fn least_user_sgprs(&self) -> u32 {
        const SYSTEM_SGPRS: [&str; 4] = [
            "system_sgpr_workgroup_id_x",
            "system_sgpr_workgroup_id_y",
            "system_sgpr_workgroup_id_z",
            "system_sgpr_workgroup_info",
        ];
        let system: u32 = SYSTEM_SGPRS.into_iter().filter_map(|it| self.get(it)).sum();
        let needs_padding = self.processor().has(Property::UserSgprInit16Bug) && self.lanes() == 32;
        if needs_padding { 16 - system } else { 0 }
    }

    /// Stores what [`complete`](Self::complete) gave in the descriptor's `bytes`.
    pub(crate) fn store(&self, values: &FieldValues, bytes: &mut [u8]) {
        for &(name, bits, _) in self.layout() {
            if let Some(&value) = values.get(name) {
                bits.set(bytes, if name == ACCUM_OFFSET { value / 4 - 1 } else { value });
            }
        }
        // The unit of VGPRs depends on the wave size, which may just have changed.
        let block = Self::new(self.address(), self.processor(), bytes).vgpr_block();
        let sgpr_block = self.allocated_sgprs().map(|_| 8);
        for (name, blocks, block, in_header) in [
            (NEXT_FREE_VGPR, BitField::VGPR_BLOCKS, Some(block), BitField::V2_VGPRS),
            (NEXT_FREE_SGPR, BitField::SGPR_BLOCKS, sgpr_block, BitField::V2_SGPRS),
        ] {
            let Some(&count) = values.get(name) else { continue };
            if let Some(block) = block {
                blocks.set(bytes, count.div_ceil(block.into()).saturating_sub(1));
            }
            if self.is_v2() {
                in_header.set(bytes, count);
            }
        }
    }

    /// The descriptor once `values` are stored.
    pub(crate) fn with(&self, values: &FieldValues) -> Self {
        let mut bytes = self.to_bytes();
        self.store(values, &mut bytes);
        Self::new(self.address(), self.processor(), &bytes)
    }
}
