//! Processors, their families and target IDs.

use std::fmt;
use std::str::FromStr;

use crate::{Counter, Property};

/// Processors that share an instruction table, oldest first.
#[derive(Copy, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
#[non_exhaustive]
#[repr(u8)]
pub enum Family {
    /// GCN 1.
    Gfx6,
    /// GCN 2.
    Gfx7,
    /// GCN 3 and 4.
    Gfx8,
    /// GCN 5: gfx900 to gfx906, gfx909 and gfx90c.
    Gfx9,
    /// CDNA 1.
    Gfx908,
    /// CDNA 2.
    Gfx90a,
    /// CDNA 3: gfx940, gfx941 and gfx942.
    Gfx942,
    /// CDNA 4.
    Gfx950,
    /// RDNA 1.
    Gfx101,
    /// RDNA 2.
    Gfx103,
    /// RDNA 3.
    Gfx110,
    /// RDNA 3.5.
    Gfx115,
    /// gfx1170 to gfx1172: gfx11 with the matrix and 8-bit float instructions of RDNA 4.
    Gfx117,
    /// RDNA 4.
    Gfx120,
    /// gfx1250, gfx1250-strict and gfx1251.
    Gfx125,
    /// gfx1310.
    Gfx13,
}

impl Family {
    /// The newest family that this version knows.
    pub const LATEST: Family = Family::Gfx13;
    pub(crate) const COUNT: usize = Family::LATEST as usize + 1;
}

/// The number of lanes in a wave.
#[derive(Copy, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum WaveSize {
    /// A lane mask is one register.
    Wave32,
    /// A lane mask is a pair of registers.
    Wave64,
}

/// A row of `tables/processors.txt`.
struct Description {
    name: &'static str,
    mach: u8,
    family: Family,
    xnack: bool,
    sramecc: bool,
    waves: u8,
    /// The VGPRs in a SIMD. This and the granule are for wave64.
    vgprs: u16,
    vgpr_granule: u8,
    lds_kib: u16,
    /// Its index among its family's processors.
    index_in_family: u8,
    members: &'static [u8],
}

static PROCESSORS: &[Description] = include!(concat!(env!("OUT_DIR"), "/processors.rs"));

/// A GPU such as gfx90a, or a generic target such as gfx11-generic.
///
/// ```
/// use wavemend_decoder::{Family, Processor};
///
/// let processor: Processor = "gfx941".parse()?;
/// assert_eq!(processor.family(), Family::Gfx942);
/// assert_eq!(Processor::from_elf_mach(0x4b), Some(processor));
/// # Ok::<(), wavemend_decoder::TargetError>(())
/// ```
#[derive(Copy, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Processor(u8);

impl Processor {
    pub(crate) const COUNT: usize = PROCESSORS.len();

    /// The processor in this row of `tables/processors.txt`.
    pub(crate) const fn at(index: usize) -> Processor {
        Processor(index as u8)
    }

    #[inline(always)]
    pub(crate) const fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    const fn description(self) -> &'static Description {
        &PROCESSORS[self.index()]
    }

    /// Whether it has this name, or is a generic target with a member that has.
    pub(crate) const fn is_or_includes(self, name: &str) -> bool {
        let mut members = self.description().members;
        while let [first, rest @ ..] = members {
            if Processor(*first).is_or_includes(name) {
                return true;
            }
            members = rest;
        }
        // `==` on strings is not `const`.
        let mut names = (self.description().name.as_bytes(), name.as_bytes());
        while let ([a, own @ ..], [b, other @ ..]) = names
            && *a == *b
        {
            names = (own, other);
        }
        names.0.is_empty() && names.1.is_empty()
    }

    /// Every processor, oldest first, and then the generic targets.
    pub fn all() -> impl Iterator<Item = Processor> {
        (0..PROCESSORS.len() as u8).map(Processor)
    }

    /// The processor that the `EF_AMDGPU_MACH` bits of an ELF header's flags name.
    pub fn from_elf_mach(mach: u8) -> Option<Processor> {
        Processor::all().find(|processor| processor.description().mach == mach)
    }

    /// Its number in the `EF_AMDGPU_MACH` bits of an ELF header's flags.
    pub fn elf_mach(self) -> u8 {
        self.description().mach
    }

    /// Whether it stands for several processors, as gfx11-generic does.
    pub fn is_generic(self) -> bool {
        !self.description().members.is_empty()
    }

    /// The name that LLVM gives it.
    pub fn name(self) -> &'static str {
        self.description().name
    }

    /// Its family; for a generic target, that of its lowest member.
    #[inline]
    pub const fn family(self) -> Family {
        self.description().family
    }

    /// A generic target's processors; otherwise just itself.
    pub fn members(self) -> impl Iterator<Item = Processor> {
        let members = self.description().members;
        members.iter().copied().map(Processor).chain(members.is_empty().then_some(self))
    }

    /// How many registers are called `s`*n*.
    pub fn numbered_sgprs(self) -> u16 {
        crate::codes::sgpr_count(self.family())
    }

    /// How many SGPRs every kernel must allocate, where a hardware bug fixes that number.
    pub fn fixed_sgprs(self) -> Option<u16> {
        self.has(Property::SgprInitBug).then_some(96)
    }

    /// The most waves that one SIMD holds.
    pub fn max_waves(self) -> u32 {
        self.description().waves.into()
    }

    /// How many waves fit on one SIMD if each allocates `vgprs` vector registers.
    pub fn waves_with_vgprs(self, vgprs: u32, wave_size: WaveSize) -> u32 {
        let &Description { vgprs: file, vgpr_granule, .. } = self.description();
        let scale = if wave_size == WaveSize::Wave32 { 2 } else { 1 };
        let granules = vgprs.div_ceil(scale * u32::from(vgpr_granule)).max(1);
        self.max_waves().min(u32::from(file) / u32::from(vgpr_granule) / granules)
    }

    /// The bytes of LDS in one compute unit.
    pub fn lds_bytes(self) -> u32 {
        u32::from(self.description().lds_kib) * 1024
    }

    /// The most bytes of LDS that one workgroup can have.
    pub fn max_workgroup_lds_bytes(self) -> u32 {
        self.lds_bytes() << u8::from(self.has(Property::PooledLds))
    }

    /// The SGPRs that hold `flat_scratch`, on gfx7 to gfx9. Flat and scratch accesses read them.
    pub fn flat_scratch(self) -> Option<crate::Registers> {
        let pair = crate::codes::specials(self.family()).find(|it| it.name == "flat_scratch")?;
        Some(crate::Registers::new(pair.code, 2))
    }

    /// Whether it can replay memory accesses after a page fault.
    pub fn supports_xnack(self) -> bool {
        self.description().xnack
    }

    /// Whether it can protect its registers with error correction.
    pub fn supports_sramecc(self) -> bool {
        self.description().sramecc
    }

    pub(crate) fn index_in_family(self) -> u8 {
        self.description().index_in_family
    }

    /// The wave size that compilers use unless told otherwise.
    pub fn default_wave_size(self) -> WaveSize {
        if self.has(Property::Wave32) { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }

    /// The all-ones value of the counter's field, or `None` if the processor lacks the counter.
    pub fn counter_max(self, counter: Counter) -> Option<u8> {
        counter.all_ones(self.family())
    }

    /// The most wait states that one `s_nop` gives.
    pub fn longest_nop(self) -> u8 {
        match self.family() {
            Family::Gfx6 | Family::Gfx7 => 8,
            family if family < Family::Gfx120 => 16,
            _ => 128,
        }
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Processor {
    type Err = TargetError;

    fn from_str(name: &str) -> Result<Processor, TargetError> {
        Processor::all()
            .find(|p| p.name() == name)
            .ok_or_else(|| TargetError::UnknownProcessor(name.to_owned()))
    }
}

/// Why a processor's name or a target ID was refused.
#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TargetError {
    /// No processor has this name.
    #[error("unknown processor `{0}`")]
    UnknownProcessor(String),
    /// The text after a colon is not a feature setting, or repeats one.
    #[error("bad feature `{0}`: expected xnack+ or xnack-, and sramecc+ or sramecc-, once each")]
    BadFeature(String),
    /// The processor cannot switch this feature.
    #[error("{0} has no {1} feature")]
    UnsupportedFeature(Processor, &'static str),
}

/// The setting of xnack or sramecc that code was built for.
#[derive(Copy, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Feature {
    /// The processor lacks the feature.
    Unsupported,
    /// The code runs either way.
    Any,
    /// The code needs it off.
    Off,
    /// The code needs it on.
    On,
}

/// A processor with its feature settings, written as a target ID.
///
/// ```
/// use wavemend_decoder::Target;
///
/// let built_for: Target = "gfx906:xnack-:sramecc+".parse()?;
/// assert_eq!(built_for.to_string(), "gfx906:sramecc+:xnack-");
/// assert!("gfx906".parse::<Target>()?.selects(built_for));
/// assert!(!"gfx906:xnack+".parse::<Target>()?.selects(built_for));
/// # Ok::<(), wavemend_decoder::TargetError>(())
/// ```
#[derive(Copy, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
#[non_exhaustive]
pub struct Target {
    /// The processor.
    pub processor: Processor,
    /// Error correction for registers.
    pub sramecc: Feature,
    /// Replay of memory accesses.
    pub xnack: Feature,
}

impl Target {
    /// A target. A feature that the processor lacks becomes [`Feature::Unsupported`].
    pub fn new(processor: Processor, sramecc: Feature, xnack: Feature) -> Target {
        let setting = |supported, feature| if supported { feature } else { Feature::Unsupported };
        Target {
            processor,
            sramecc: setting(processor.supports_sramecc(), sramecc),
            xnack: setting(processor.supports_xnack(), xnack),
        }
    }

    /// Whether `other` has this processor and every feature setting that this target names.
    pub fn selects(self, other: Target) -> bool {
        let agrees = |wanted, found| {
            matches!(wanted, Feature::Unsupported | Feature::Any) || wanted == found
        };
        self.processor == other.processor
            && agrees(self.sramecc, other.sramecc)
            && agrees(self.xnack, other.xnack)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut id = self.processor.name().to_owned();
        for (name, feature) in [(":sramecc", self.sramecc), (":xnack", self.xnack)] {
            match feature {
                Feature::On => id.extend([name, "+"]),
                Feature::Off => id.extend([name, "-"]),
                Feature::Any | Feature::Unsupported => {}
            }
        }
        f.pad(&id)
    }
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(id: &str) -> Result<Target, TargetError> {
        let mut parts = id.split(':');
        let processor = parts.next().unwrap_or_default().parse()?;
        let mut target = Target::new(processor, Feature::Any, Feature::Any);
        for part in parts {
            let (name, feature) = match part {
                "xnack+" | "xnack-" => ("xnack", &mut target.xnack),
                "sramecc+" | "sramecc-" => ("sramecc", &mut target.sramecc),
                _ => return Err(TargetError::BadFeature(part.to_owned())),
            };
            *feature = match *feature {
                Feature::Unsupported => {
                    return Err(TargetError::UnsupportedFeature(processor, name));
                }
                Feature::On | Feature::Off => return Err(TargetError::BadFeature(part.to_owned())),
                Feature::Any if part.ends_with('+') => Feature::On,
                Feature::Any => Feature::Off,
            };
        }
        Ok(target)
    }
}
