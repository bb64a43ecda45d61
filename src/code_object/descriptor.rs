//! Kernel descriptors, and the `amd_kernel_code_t` header that code object v2 has instead.

use wavemend_decoder::{Family, Processor, Property, WaveSize};

use super::elf::{read_number, write_number};

/// A run of bits: the byte offset of its 32-bit word, its lowest bit there, and its width.
#[derive(Clone, Copy)]
pub(crate) struct BitField(pub usize, pub u32, pub u32);

impl BitField {
    pub(crate) const VGPR_BLOCKS: Self = Self(48, 0, 6);
    pub(crate) const SGPR_BLOCKS: Self = Self(48, 6, 4);
    pub(crate) const ACCUMULATION_BLOCKS: Self = Self(44, 0, 6);
    pub(crate) const V2_SGPRS: Self = Self(84, 0, 16);
    pub(crate) const V2_VGPRS: Self = Self(84, 16, 16);
    const SHARED_VGPR_BLOCKS: Self = Self(44, 0, 4);
    const KERNARG_BYTES: Self = Self(8, 0, 32);
    const V2_KERNARG_BYTES: Self = Self(72, 0, 32);
    const LDS_BYTES: Self = Self(0, 0, 32);
    const SCRATCH_BYTES: Self = Self(4, 0, 32);
    const WORKGROUP_PROCESSOR_MODE: Self = Self(48, 29, 1);
    const MEMORY_ORDERED: Self = Self(48, 30, 1);
    pub(super) const PRIVATE_SEGMENT: Self = Self(52, 0, 1);
    const WAVE32: Self = Self(56, 10, 1);
    const DYNAMIC_STACK: Self = Self(56, 11, 1);
    pub(super) const PRELOAD_LENGTH: Self = Self(56, 16, 7);
    pub(super) const PRELOAD_OFFSET: Self = Self(56, 23, 9);
    const V2_DYNAMIC_STACK: Self = Self(56, 20, 1);
    const V2_SCRATCH_BYTES: Self = Self(60, 0, 32);
    const V2_LDS_BYTES: Self = Self(64, 0, 32);

    /// `inst_pref_size`, on the processors that have it.
    pub(crate) fn prefetch_lines(processor: Processor) -> Option<Self> {
        let width = if processor.has(Property::LongInstructionPrefetch) { 8 } else { 6 };
        processor.has(Property::InstructionPrefetch).then_some(Self(44, 4, width))
    }

    pub(crate) fn max(self) -> u32 {
        u32::MAX >> (32 - self.2)
    }

    pub(crate) fn get(self, descriptor: &[u8]) -> u32 {
        (read_number(&descriptor[self.0..][..4]) as u32 >> self.1) & self.max()
    }

    pub(crate) fn set(self, descriptor: &mut [u8], value: u32) {
        let word = &mut descriptor[self.0..][..4];
        let others = read_number(word) as u32 & !(self.max() << self.1);
        write_number(word, (others | (value & self.max()) << self.1).into());
    }
}

/// What the hardware is told about a kernel: the contents of its `.amdhsa_kernel` block, or of its
/// header in code object v2.
#[derive(Clone, Copy, Debug)]
pub struct KernelDescriptor {
    address: u64,
    processor: Processor,
    is_v2: bool,
    /// Every field that we use is in this many leading bytes.
    head: [u8; 88],
}

impl KernelDescriptor {
    pub(crate) const SIZE: usize = 64;
    pub(crate) const V2_SIZE: usize = 256;
    /// Where the distance from the descriptor to the kernel's entry is stored.
    pub(crate) const ENTRY_OFFSET: usize = 16;
    /// With kernarg preload, the hardware may start a kernel this many bytes in.
    pub(crate) const PRELOAD_ENTRY: u64 = 256;
    /// The unit of `inst_pref_size`.
    pub(crate) const PREFETCH_LINE: u64 = 128;

    /// All that it says of the kernel, apart from where that is.
    pub(crate) fn without_entry(&self) -> impl std::hash::Hash {
        let mut head = self.head;
        head[Self::ENTRY_OFFSET..][..size_of::<u64>()].fill(0);
        (self.is_v2, head)
    }

    /// `bytes` has [`Self::SIZE`] or [`Self::V2_SIZE`] bytes.
    pub(crate) fn new(address: u64, processor: Processor, bytes: &[u8]) -> Self {
        let head = std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
        Self { address, processor, is_v2: bytes.len() == Self::V2_SIZE, head }
    }

    /// Where it is stored.
    pub fn address(&self) -> u64 {
        self.address
    }

    pub(crate) fn size(&self) -> usize {
        if self.is_v2 { Self::V2_SIZE } else { Self::SIZE }
    }

    pub(crate) fn processor(&self) -> Processor {
        self.processor
    }

    pub(crate) fn is_v2(&self) -> bool {
        self.is_v2
    }

    /// Its bytes, with zeros past the last field that we use.
    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let mut bytes = self.head.to_vec();
        bytes.resize(self.size(), 0);
        bytes
    }

    pub(crate) fn field(&self, field: BitField) -> u32 {
        field.get(&self.head)
    }

    /// The entry that the descriptor itself gives; a relocation may override it.
    pub(super) fn stored_entry(&self) -> u64 {
        self.address.wrapping_add(read_number(&self.head[Self::ENTRY_OFFSET..][..8]))
    }

    pub(super) fn has(&self, property: Property) -> bool {
        self.processor.has(property)
    }

    pub(crate) fn has_agprs(&self) -> bool {
        self.has(Property::Agprs)
    }

    pub(crate) fn wave_size(&self) -> WaveSize {
        let is_wave32 = self.has(Property::Wave32) && self.field(BitField::WAVE32) == 1;
        if is_wave32 || !self.has(Property::Wave64) { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }

    pub(crate) fn lanes(&self) -> u32 {
        if self.wave_size() == WaveSize::Wave32 { 32 } else { 64 }
    }

    /// Whether there is a second entry, [`Self::PRELOAD_ENTRY`] bytes after the first.
    pub(crate) fn has_preload_entry(&self) -> bool {
        !self.is_v2
            && self.has(Property::KernargPreloadEntry)
            && self.field(BitField::PRELOAD_LENGTH) != 0
    }

    /// Whether loads and samples return in order. Only gfx10 and later can say that they do not.
    pub(crate) fn is_memory_ordered(&self) -> bool {
        !self.has(Property::MemoryOrderedMode) || self.field(BitField::MEMORY_ORDERED) == 1
    }

    /// Whether a workgroup may spread over the two compute units of a workgroup processor.
    pub(crate) fn spans_two_compute_units(&self) -> bool {
        self.has(Property::WorkgroupProcessors)
            && self.field(BitField::WORKGROUP_PROCESSOR_MODE) == 1
    }

    /// The unit of [`BitField::VGPR_BLOCKS`].
    pub(crate) fn vgpr_block(&self) -> u16 {
        match self.wave_size() {
            _ if self.has(Property::VgprBanks) => 16,
            WaveSize::Wave64 if !self.has(Property::UnifiedVgprs) => 4,
            _ => 8,
        }
    }

    /// From gfx90a to gfx950 this includes the AGPRs.
    pub(crate) fn allocated_vgprs(&self) -> u16 {
        (self.field(BitField::VGPR_BLOCKS) as u16 + 1) * self.vgpr_block()
    }

    /// With the shared VGPRs of wave64. `None` if the code allocates its own, with `s_alloc_vgpr`.
    pub(crate) fn usable_vgprs(&self) -> Option<u16> {
        let (shared, dynamic) = match self.processor.family() {
            _ if self.is_v2 => (None, None),
            family if (Family::Gfx101..=Family::Gfx117).contains(&family) => {
                (Some(BitField::SHARED_VGPR_BLOCKS), None)
            }
            Family::Gfx120 => (None, Some(BitField(52, 6, 1))),
            family => (None, (family >= Family::Gfx125).then_some(BitField(44, 17, 1))),
        };
        let value = |field: Option<BitField>| field.map_or(0, |it| self.field(it) as u16);
        (value(dynamic) == 0).then(|| self.allocated_vgprs() + 8 * value(shared))
    }

    /// `None` from gfx10, where every wave has them all.
    pub(crate) fn allocated_sgprs(&self) -> Option<u16> {
        self.has(Property::AllocatedSgprs)
            .then(|| (self.field(BitField::SGPR_BLOCKS) as u16 + 1) * 8)
    }

    /// [`Self::allocated_sgprs`], rounded up as the hardware allocates them.
    pub(crate) fn usable_sgprs(&self) -> Option<u16> {
        let granule = if self.has(Property::LargeSgprGranule) { 16 } else { 8 };
        Some(self.allocated_sgprs()?.next_multiple_of(granule))
    }

    /// Where the AGPRs start in the allocation, from gfx90a to gfx950.
    pub(crate) fn accumulation_offset(&self) -> Option<u16> {
        let blocks = self.field(BitField::ACCUMULATION_BLOCKS) as u16 + 1;
        (self.has(Property::UnifiedVgprs) && !self.is_v2).then_some(blocks * 4)
    }

    /// How many vector registers must be allocated for code that uses so many of each kind.
    pub(crate) fn vgprs_for(&self, vgprs: u32, agprs: u32) -> u32 {
        let offset = self.accumulation_offset().filter(|_| agprs > 0).map_or(0, u32::from);
        vgprs.max(agprs.saturating_add(offset))
    }

    /// Whether the kernel needs a stack of unknown size beyond [`Self::scratch_bytes`].
    pub(crate) fn uses_dynamic_stack(&self) -> bool {
        let field = if self.is_v2 { BitField::V2_DYNAMIC_STACK } else { BitField::DYNAMIC_STACK };
        self.field(field) == 1
    }

    pub(crate) fn lds_bytes(&self) -> u32 {
        self.field(if self.is_v2 { BitField::V2_LDS_BYTES } else { BitField::LDS_BYTES })
    }

    pub(crate) fn scratch_bytes(&self) -> u32 {
        self.field(if self.is_v2 { BitField::V2_SCRATCH_BYTES } else { BitField::SCRATCH_BYTES })
    }

    pub(crate) fn has_private_segment(&self) -> bool {
        self.field(BitField::PRIVATE_SEGMENT) == 1
    }

    /// 0 if it does not say.
    pub(crate) fn kernarg_bytes(&self) -> u32 {
        self.field(if self.is_v2 { BitField::V2_KERNARG_BYTES } else { BitField::KERNARG_BYTES })
    }

    /// How much code is fetched before the kernel starts; 0 before gfx11.
    pub(crate) fn instruction_prefetch_bytes(&self) -> u64 {
        let field = BitField::prefetch_lines(self.processor).filter(|_| !self.is_v2);
        field.map_or(0, |field| u64::from(self.field(field)) * Self::PREFETCH_LINE)
    }
}
