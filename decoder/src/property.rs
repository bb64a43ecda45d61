//! The table of what each processor's hardware has.

use std::ops::RangeInclusive;

use crate::Family::{self, *};
use crate::Processor;

/// A bit for each processor.
type Processors = u128;

const _: () = assert!(Processor::COUNT <= Processors::BITS as usize);

/// The processors and generic targets of these families.
const fn families(range: RangeInclusive<Family>) -> Processors {
    let (mut set, mut index) = (0, 0);
    while index < Processor::COUNT {
        let family = Processor::at(index).family() as u8;
        if *range.start() as u8 <= family && family <= *range.end() as u8 {
            set |= 1 << index;
        }
        index += 1;
    }
    set
}

/// This family and every later one, including those that are yet to be added.
const fn since(first: Family) -> Processors {
    families(first..=Family::LATEST)
}

const fn up_to(last: Family) -> Processors {
    families(Gfx6..=last)
}

/// One processor, and the generic targets whose code may run on it.
const fn named(name: &str) -> Processors {
    let (mut set, mut index) = (0, 0);
    while index < Processor::COUNT {
        if Processor::at(index).is_or_includes(name) {
            set |= 1 << index;
        }
        index += 1;
    }
    assert!(set != 0, "no processor has this name");
    set
}

macro_rules! properties {
    ($($(#[$doc:meta])+ $name:ident = $processors:expr;)+) => {
        /// Something that a processor's hardware has or does. Ask with [`Processor::has`].
        #[derive(Copy, Clone, PartialEq, Eq, Hash, Debug)]
        #[non_exhaustive]
        pub enum Property {
            $($(#[$doc])+ $name,)+
        }

        impl Property {
            /// Every property.
            pub const ALL: &[Property] = &[$(Property::$name),+];

            #[inline(always)]
            const fn processors(self) -> Processors {
                match self {
                    $(Property::$name => const { $processors },)+
                }
            }
        }
    };
}

properties! {
    // Waves and workgroups.

    /// It can run waves of 32 lanes.
    Wave32 = since(Gfx101);
    /// It can run waves of 64 lanes.
    Wave64 = up_to(Gfx120) | since(Gfx13);
    /// Compute units have two SIMDs each and come in pairs, over which a workgroup may spread.
    WorkgroupProcessors = families(Gfx101..=Gfx120) | since(Gfx13);
    /// A workgroup that spreads over two compute units can address the LDS of both.
    PooledLds = since(Gfx13);
    /// A kernel finds all three work-item IDs in `v0`.
    PackedWorkItemIds = families(Gfx90a..=Gfx950) | since(Gfx110);
    /// A kernel that preloads its arguments has a second entry, 256 bytes after the first.
    KernargPreloadEntry = families(Gfx90a..=Gfx950);
    /// A kernel finds its workgroup's ID in `ttmp7` and `ttmp9`, and its wave's number in `ttmp8`.
    ArchitectedSgprs = since(Gfx120);
    /// The hardware sets up a wave's flat scratch, and gives it no descriptor or offset for that.
    ArchitectedFlatScratch = families(Gfx942..=Gfx950) | since(Gfx110);
    /// A kernel may have 32 user SGPRs, not 16.
    ManyUserSgprs = since(Gfx125);
    /// Workgroups may form clusters.
    Clusters = since(Gfx125);
    /// A wave can leave a barrier to handle a memory fault.
    BackOffBarrier = since(Gfx90a);

    // Registers.

    /// A kernel says how many SGPRs it needs, VCC included. Elsewhere every wave has them all.
    AllocatedSgprs = up_to(Gfx950);
    /// A SIMD has 512 SGPRs to allocate, not 800.
    SmallSgprFile = up_to(Gfx7);
    /// SGPRs are allocated 16 at a time, though a descriptor counts them in eights.
    LargeSgprGranule = families(Gfx8..=Gfx950);
    /// `flat_scratch` takes two of a kernel's SGPRs.
    FlatScratchSgprs = families(Gfx7..=Gfx950);
    /// `xnack_mask` takes two of a kernel's SGPRs.
    XnackMaskSgprs = families(Gfx8..=Gfx950);
    /// It has accumulation registers.
    Agprs = families(Gfx908..=Gfx950);
    /// VGPRs and AGPRs come out of one allocation.
    UnifiedVgprs = families(Gfx90a..=Gfx950);
    /// A run of VGPRs must start at an even number.
    AlignedVgprs = families(Gfx90a..=Gfx950) | families(Gfx125..=Gfx125);
    /// It has 1,024 VGPRs in four banks, which `s_set_vgpr_msb` selects.
    VgprBanks = families(Gfx125..=Gfx125);
    /// Each 16-bit half of a VGPR is a register of its own.
    True16 = since(Gfx110);
    /// A 16-bit result clears the high half of its VGPR, unless the instruction has `op_sel`.
    HalfResultsClearHighHalf = up_to(Gfx950);
    /// `src_shared_base` and the like give the apertures. Elsewhere code loads them from the queue.
    ApertureRegisters = since(Gfx9);
    /// Writing one half of VCC updates VCCZ.
    PartialVccWritesUpdateVccz = since(Gfx101);

    // Instructions and modes.

    /// It has `global_*` and `scratch_*` instructions beside `flat_*`.
    GlobalInstructions = since(Gfx9);
    /// A load straight to LDS can move 16 bytes for each lane, not just 4.
    WideLdsDma = families(Gfx950..=Gfx950);
    /// A literal may have 64 bits.
    Literal64 = since(Gfx125);
    /// A VALU instruction may read two SGPRs or literals, not just one.
    WideConstantBus = since(Gfx101);
    /// The second source of a DPP instruction may be an SGPR or a constant.
    DppScalarSrc1 = since(Gfx115);
    /// Its 8-bit floats are those of the Open Compute Project. On gfx942 they are FNUZ.
    OcpFp8 = families(Gfx950..=Gfx950) | since(Gfx117);
    /// 16-bit image data takes a register for each component.
    UnpackedD16 = named("gfx801") | named("gfx802") | named("gfx803") | named("gfx805");
    /// `s_sendmsg` has `MSG_GS_DONE`.
    GsDoneMessage = up_to(Gfx103);
    /// `s_sendmsg` has `MSG_DEALLOC_VGPRS`.
    DeallocVgprsMessage = since(Gfx110);
    /// MODE has the VSKIP bit, which skips vector instructions.
    Vskip = up_to(Gfx950);
    /// With EXEC 0, a vector memory instruction may be skipped if its vector counter is 0 too.
    SkipsWithoutLanes = since(Gfx110);
    /// It has the expert scheduling mode, in which code waits for VALU results itself.
    ExpertScheduling = since(Gfx120);

    // Wait counters and the order of results.

    /// Vector stores have a counter of their own, `vscnt` or `storecnt`.
    StoreCounter = since(Gfx101);
    /// Samples, ray intersections, LDS and scalar memory each have a counter, and each counter has
    /// its own wait instruction.
    ExtendedWaitCounts = since(Gfx120);
    /// `xcnt` counts the accesses whose addresses are still being translated.
    TranslationCounter = families(Gfx125..=Gfx125);
    /// Cache invalidations and write-backs are documented to raise a counter.
    CountedCacheControl = since(Gfx120);
    /// A vector store raises `expcnt` until it has read its data.
    StoresRaiseExpcnt = up_to(Gfx6);
    /// Each half of a flat access keeps its order with the other operations on its counter.
    FlatCountsInOrder = since(Gfx101);
    /// Vector loads of one type write their VGPRs in order.
    VmemWritesVgprsInOrder = up_to(Gfx117);
    /// A kernel's descriptor says whether samples keep their order with loads.
    MemoryOrderedMode = since(Gfx101);
    /// A sample may be carried out as a plain load, and so overtake another sample.
    PointSampleAcceleration = named("gfx1150") | named("gfx1151") | named("gfx1152");
    /// A WMMA with a wide result may finish behind every earlier VALU. Compilers differ on this.
    OrderedWideWmma = families(Gfx125..=Gfx125);

    // Caches.

    /// An access's cache policy bits do not say whether it reaches past the workgroup's caches.
    ImplicitScope = up_to(Gfx90a);
    /// Memory instructions have a `scope` field in place of `glc` and `slc`.
    ScopeField = since(Gfx120);
    /// The whole device shares one L2, so only a write-back at system scope has work to do.
    DeviceWideL2 = families(Gfx120..=Gfx120);
    /// A line of the instruction cache has 128 bytes, not 64.
    LongInstructionCacheLines = since(Gfx110);
    /// A kernel's descriptor says how much code to prefetch, in `inst_pref_size`.
    InstructionPrefetch = since(Gfx110);
    /// `inst_pref_size` has eight bits, not six.
    LongInstructionPrefetch = since(Gfx120);

    // Hardware bugs.

    /// Every kernel must allocate 96 SGPRs.
    SgprInitBug = named("gfx802") | named("gfx805");
    /// A scalar load in flight may leave VCCZ wrong.
    ReadVcczBug = up_to(Gfx7);
    /// A 64-bit shift goes wrong if its amount is in the last VGPR of an allocation block.
    Shift64HighRegBug = families(Gfx90a..=Gfx90a);
    /// A branch whose offset is 0x3f goes wrong.
    Offset3fBug = families(Gfx101..=Gfx101);
    /// A wave32 kernel must start with at least 16 user and system SGPRs.
    UserSgprInit16Bug = named("gfx1100") | named("gfx1102");
    /// In privileged mode `s_trap 2` does nothing.
    Trap2NopBug = families(Gfx110..=Gfx110);
    /// `image_msaa_load` ignores the channel selects of its resource.
    MsaaLoadDstSelBug = families(Gfx110..=Gfx110);
    /// Every store must set `sc0` and `sc1`.
    ForcedStoreScope = named("gfx940") | named("gfx941");
    /// Any write of a constant to MODE also loads the VGPR banks.
    SetregClobbersVgprBanks = named("gfx1250") | named("gfx1250-strict");
    /// A clause of more than 32 instructions may go wrong.
    LongClauseBug = families(Gfx110..=Gfx120) | families(Gfx13..=Gfx13);
    /// It is the first stepping of gfx1250, which lacks some of its forms and has more bugs.
    Gfx1250Strict = named("gfx1250-strict");
}

impl Processor {
    /// Whether its hardware has the property. This is one bit test.
    ///
    /// A generic target has the properties of its [family](Self::family), and those that single
    /// out any of its members.
    ///
    /// ```
    /// use wavemend_decoder::{Processor, Property};
    ///
    /// assert!("gfx90a".parse::<Processor>()?.has(Property::UnifiedVgprs));
    /// assert!(!"gfx908".parse::<Processor>()?.has(Property::UnifiedVgprs));
    /// assert!("gfx11-generic".parse::<Processor>()?.has(Property::PointSampleAcceleration));
    /// # Ok::<(), wavemend_decoder::TargetError>(())
    /// ```
    #[inline(always)]
    pub const fn has(self, property: Property) -> bool {
        property.processors() >> self.index() & 1 != 0
    }
}
