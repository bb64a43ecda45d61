//! How many waves of a kernel fit on a SIMD, counted as LLVM 23 does.

use wavemend_decoder::{Family, Property};

use super::KernelDescriptor;

#[derive(Clone, Copy)]
pub(super) struct Workgroup {
    /// In work-items.
    pub size: u32,
    /// Otherwise a launch may use a smaller one.
    pub is_required: bool,
    pub lds_bytes: u32,
}

pub(super) fn waves(descriptor: &KernelDescriptor, workgroup: Option<Workgroup>) -> u32 {
    let by_workgroups = workgroup.and_then(|it| waves_by_workgroups(descriptor, it));
    let limits = [by_workgroups, waves_by_sgprs(descriptor)].into_iter().flatten();
    limits.fold(waves_by_vgprs(descriptor), u32::min)
}

/// The most work-items whose waves all find their vector registers at once, as a launch requires.
pub(crate) fn largest_workgroup(descriptor: &KernelDescriptor) -> u32 {
    waves_by_vgprs(descriptor) * simds(descriptor) * descriptor.lanes()
}

/// How many compute units the waves of one workgroup are spread over.
fn compute_units(descriptor: &KernelDescriptor) -> u32 {
    if descriptor.spans_two_compute_units() { 2 } else { 1 }
}

fn simds(descriptor: &KernelDescriptor) -> u32 {
    let per_unit = if descriptor.processor().has(Property::WorkgroupProcessors) { 2 } else { 4 };
    compute_units(descriptor) * per_unit
}

fn waves_by_vgprs(descriptor: &KernelDescriptor) -> u32 {
    let allocated = descriptor.allocated_vgprs().into();
    descriptor.processor().waves_with_vgprs(allocated, descriptor.wave_size())
}

/// LLVM 22 leaves out the granule and the trap handler, and so counts too many.
fn waves_by_sgprs(descriptor: &KernelDescriptor) -> Option<u32> {
    const TRAP_HANDLER_SGPRS: u16 = 16;
    let file = if descriptor.processor().has(Property::SmallSgprFile) { 512 } else { 800 };
    Some(file / u32::from(descriptor.usable_sgprs()? + TRAP_HANDLER_SGPRS))
}

/// Wave slots, barriers and LDS go to whole workgroups.
fn waves_by_workgroups(descriptor: &KernelDescriptor, workgroup: Workgroup) -> Option<u32> {
    const BARRIERS_PER_UNIT: u32 = 16;
    let processor = descriptor.processor();
    let (units, simds) = (compute_units(descriptor), simds(descriptor));
    let waves = workgroup.size.div_ceil(descriptor.lanes()).max(1);

    let by_lds = (units * processor.lds_bytes()).checked_div(workgroup.lds_bytes);
    // Before gfx10.3 the default maximum of 1,024 leaves slots empty that a smaller launch fills.
    let is_full_size = workgroup.is_required || processor.family() >= Family::Gfx103;
    let by_slots = is_full_size.then(|| simds * processor.max_waves() / waves);
    let by_barriers = (workgroup.is_required && waves > 1).then_some(units * BARRIERS_PER_UNIT);
    let workgroups = [by_lds, by_slots, by_barriers].into_iter().flatten().min()?;
    Some(workgroups.saturating_mul(waves).div_ceil(simds).max(1))
}
