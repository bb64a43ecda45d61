//! The resources that a kernel uses, and how many of its waves fit on a SIMD.

use wavemend_decoder::{Family, WaveSize};

use super::descriptor::{BitField, KernelDescriptor};
use super::metadata::{Metadata, Property};

/// A kernel and its resources. Counts come from the metadata note, or else from the descriptor,
/// which rounds them up.
#[derive(Clone, PartialEq, Eq, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Kernel {
    /// Its symbol.
    pub name: String,
    /// The address of its symbol.
    pub address: u64,
    /// Vector registers for each lane. From gfx90a to gfx950 this includes the AGPRs.
    pub vgprs: u32,
    /// Accumulation registers for each lane.
    pub agprs: u32,
    /// Scalar registers, VCC and its like included. From gfx10 only the metadata records them.
    pub sgprs: Option<u32>,
    /// Bytes of LDS for each workgroup, without what a launch adds.
    pub lds_bytes: u32,
    /// Bytes of private memory for each lane.
    pub scratch_bytes: u32,
    /// How many vector registers the compiler spilled, if it says.
    pub vgpr_spills: Option<u32>,
    /// How many scalar registers the compiler spilled, if it says.
    pub sgpr_spills: Option<u32>,
    /// Lanes in a wave: 32 or 64.
    pub wave_size: u32,
    /// The most work-items in a workgroup, if the metadata says.
    pub max_workgroup_size: Option<u32>,
    /// The most waves on one SIMD that its registers and LDS allow.
    pub occupancy: u32,
}

impl Kernel {
    pub(super) fn new(
        name: &str,
        address: u64,
        descriptor: &KernelDescriptor,
        metadata: &Metadata,
    ) -> Self {
        let get = |property| metadata.get(name, property);
        let in_header = |field| descriptor.is_v2().then(|| descriptor.field(field));
        let allocated = u32::from(descriptor.allocated_vgprs());
        let above = |offset: u16| allocated.saturating_sub(offset.into());
        let sgprs = get(Property::SGPRS).or(in_header(BitField::V2_SGPRS));
        let sgprs = sgprs.or(descriptor.allocated_sgprs().map(u32::from));
        let max_workgroup_size = get(Property::MAX_WORKGROUP_SIZE);
        let by_lds = max_workgroup_size.and_then(|size| waves_by_lds(descriptor, size));
        let by_sgprs = sgprs.and_then(|sgprs| waves_by_sgprs(descriptor, sgprs));
        let limits = [by_lds, by_sgprs].into_iter().flatten();
        Self {
            name: name.to_owned(),
            address,
            vgprs: get(Property::VGPRS).or(in_header(BitField::V2_VGPRS)).unwrap_or(allocated),
            agprs: get(Property::AGPRS)
                .or(descriptor.accumulation_offset().map(above))
                .unwrap_or(0),
            sgprs,
            lds_bytes: descriptor.lds_bytes(),
            scratch_bytes: descriptor.scratch_bytes(),
            vgpr_spills: get(Property::VGPR_SPILLS),
            sgpr_spills: get(Property::SGPR_SPILLS),
            wave_size: lanes(descriptor),
            max_workgroup_size,
            occupancy: limits.fold(waves_by_vgprs(descriptor), u32::min),
        }
    }
}

/// The processors whose register file is half as large again.
const LARGE_REGISTER_FILE: [&str; 5] = ["gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"];

fn lanes(descriptor: &KernelDescriptor) -> u32 {
    if descriptor.wave_size() == WaveSize::Wave32 { 32 } else { 64 }
}

/// How many SIMDs the waves of one workgroup are spread over.
fn simds(descriptor: &KernelDescriptor) -> u32 {
    let is_rdna = (Family::Gfx101..Family::Gfx125).contains(&descriptor.processor().family());
    if is_rdna && !descriptor.spans_two_compute_units() { 2 } else { 4 }
}

fn waves_by_vgprs(descriptor: &KernelDescriptor) -> u32 {
    let processor = descriptor.processor();
    let halves = 64 / lanes(descriptor);
    let (most_waves, file, block) = match processor.family() {
        Family::Gfx90a | Family::Gfx942 | Family::Gfx950 => (8, 512, 8),
        family if family < Family::Gfx101 => (10, 256, 4),
        Family::Gfx101 => (20, 512 * halves, 4 * halves),
        _ if LARGE_REGISTER_FILE.contains(&processor.name()) => (16, 768 * halves, 12 * halves),
        _ => (16, 512 * halves, 8 * halves),
    };
    // The descriptor's own rounding never crosses one of these blocks: each is a multiple of it.
    most_waves.min(file / u32::from(descriptor.allocated_vgprs()).next_multiple_of(block))
}

fn waves_by_sgprs(descriptor: &KernelDescriptor, sgprs: u32) -> Option<u32> {
    // The most SGPRs with which 10 waves fit, then 9, and so on.
    let limits: &[u32] = match descriptor.processor().family() {
        Family::Gfx6 | Family::Gfx7 => &[48, 56, 64, 72, 80],
        family if family < Family::Gfx101 => &[80, 88, 100],
        _ => return None,
    };
    Some(10 - limits.partition_point(|&limit| limit < sgprs) as u32)
}

fn waves_by_lds(descriptor: &KernelDescriptor, workgroup_size: u32) -> Option<u32> {
    let kibibytes = match descriptor.processor().family() {
        Family::Gfx950 => 160,
        Family::Gfx125 => 320,
        _ if descriptor.spans_two_compute_units() => 128,
        _ => 64,
    };
    let workgroups = (kibibytes * 1024u32).checked_div(descriptor.lds_bytes())?;
    let waves = workgroups.saturating_mul(workgroup_size.div_ceil(lanes(descriptor)));
    Some(waves.div_ceil(simds(descriptor)).max(1))
}

/// Whether all the waves of a workgroup find their registers at once, as a launch requires.
pub(crate) fn workgroup_fits(descriptor: &KernelDescriptor, workgroup_size: u32) -> bool {
    workgroup_size.div_ceil(lanes(descriptor)) <= waves_by_vgprs(descriptor) * simds(descriptor)
}
