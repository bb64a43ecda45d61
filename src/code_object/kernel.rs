//! The resources that a kernel declares in its descriptor and in the metadata note.

use super::descriptor::{BitField, KernelDescriptor};
use super::metadata::{Key, Metadata};
use super::occupancy;

/// A kernel and its resources. Register counts come from the metadata note where it accounts for
/// what the descriptor allocates, and otherwise from the descriptor, which rounds them up.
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
    /// Bytes of LDS for each workgroup, with `dynamic_lds_bytes`.
    pub lds_bytes: u32,
    /// The bytes of LDS that a launch adds, if the launch is known. The object does not record them.
    pub dynamic_lds_bytes: Option<u32>,
    /// Bytes of private memory for each lane, without a dynamic stack.
    pub scratch_bytes: u32,
    /// Whether it also needs a stack whose size the compiler could not bound.
    pub dynamic_stack: bool,
    /// How many vector registers the compiler spilled in the kernel itself, if it says.
    pub vgpr_spills: Option<u32>,
    /// How many scalar registers the compiler spilled in the kernel itself, if it says.
    pub sgpr_spills: Option<u32>,
    /// Lanes in a wave: 32 or 64.
    pub wave_size: u32,
    /// The most work-items in a workgroup, if the metadata says.
    pub max_workgroup_size: Option<u32>,
    /// The most waves on one SIMD that its registers, LDS and workgroup size allow.
    pub occupancy: u32,
    /// The AGPRs that the note claims, where `agprs` may be only the room for them.
    #[serde(skip)]
    pub(crate) noted_agprs: u32,
    /// Whether the note gives the counts of vector registers, and they fit the descriptor.
    #[serde(skip)]
    pub(crate) is_note_consistent: bool,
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
        // YAML leaves out a count of 0.
        let no_spills = get(Key::VGPRS).filter(|_| descriptor.is_v2()).map(|_| 0);
        let sgpr_spills = get(Key::SGPR_SPILLS).or(no_spills);

        let noted_agprs = get(Key::AGPRS);
        let lacks_agprs = descriptor.has_agprs() && noted_agprs.is_none();
        let noted_vgprs = get(Key::VGPRS).or(in_header(BitField::V2_VGPRS));
        let noted_vgprs = noted_vgprs.filter(|&count| accounts_for(descriptor, count, lacks_agprs));
        let vgprs = noted_vgprs.unwrap_or(descriptor.allocated_vgprs().into());
        let above =
            descriptor.accumulation_offset().map_or(0, |it| vgprs.saturating_sub(it.into()));
        let noted_agprs = noted_agprs.unwrap_or(0);

        // A compiler may allocate more SGPRs than it notes, and it always notes its spills.
        let allocated_sgprs = descriptor.allocated_sgprs().map(u32::from);
        let is_whole = |&count: &u32| {
            sgpr_spills.is_some() || allocated_sgprs.is_none_or(|all| all.saturating_sub(count) < 8)
        };
        let noted_sgprs = get(Key::SGPRS).or(in_header(BitField::V2_SGPRS));
        let sgprs = noted_sgprs.filter(is_whole).or(allocated_sgprs);

        // The loader reads these sizes from the descriptor, and a runtime may read the note.
        let lds_bytes = descriptor.lds_bytes().max(get(Key::LDS_BYTES).unwrap_or(0));
        let scratch_bytes = descriptor.scratch_bytes().max(get(Key::SCRATCH_BYTES).unwrap_or(0));

        let max_workgroup_size = get(Key::MAX_WORKGROUP_SIZE);
        let required_size = get(Key::REQUIRED_WORKGROUP_SIZE).filter(|&size| size > 0);
        let workgroup = required_size.or(max_workgroup_size).map(|size| occupancy::Workgroup {
            size,
            is_required: required_size.is_some(),
            lds_bytes,
        });
        Self {
            name: name.to_owned(),
            address,
            vgprs,
            agprs: noted_agprs.max(above),
            sgprs,
            lds_bytes,
            dynamic_lds_bytes: None,
            scratch_bytes,
            dynamic_stack: descriptor.uses_dynamic_stack() || get(Key::DYNAMIC_STACK) == Some(1),
            vgpr_spills: get(Key::VGPR_SPILLS).or(no_spills),
            sgpr_spills,
            wave_size: descriptor.lanes(),
            max_workgroup_size,
            occupancy: occupancy::waves(descriptor, workgroup),
            noted_agprs,
            is_note_consistent: noted_vgprs.is_some() && !lacks_agprs && noted_agprs >= above,
        }
    }

    /// Counts in what is known of its launch.
    pub(crate) fn add_launch(
        &mut self,
        descriptor: &KernelDescriptor,
        workgroup: Option<[u32; 3]>,
        dynamic_lds: Option<u32>,
    ) {
        self.dynamic_lds_bytes = dynamic_lds;
        self.lds_bytes = self.lds_bytes.saturating_add(dynamic_lds.unwrap_or(0));
        let stated = workgroup.map(|shape| shape.into_iter().fold(1, u32::saturating_mul));
        let workgroup = stated.or(dynamic_lds.and(self.max_workgroup_size)).map(|size| {
            occupancy::Workgroup { size, is_required: stated.is_some(), lds_bytes: self.lds_bytes }
        });
        if workgroup.is_some() {
            self.occupancy = occupancy::waves(descriptor, workgroup);
        }
    }
}

/// Whether a count of vector registers explains the allocation. Where something else limits
/// occupancy, LLVM pads the allocation to the smallest that allows no more waves.
fn accounts_for(descriptor: &KernelDescriptor, count: u32, lacks_agprs: bool) -> bool {
    let allocated = u32::from(descriptor.allocated_vgprs());
    let smaller = allocated - u32::from(descriptor.vgpr_block());
    let waves = |vgprs| descriptor.processor().waves_with_vgprs(vgprs, descriptor.wave_size());
    let may_be_padded = !lacks_agprs && waves(smaller) > waves(allocated);
    count <= allocated && (count.max(1) > smaller || may_be_padded)
}
