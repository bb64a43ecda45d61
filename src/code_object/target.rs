//! The code object version and the target that an object was built for.

use wavemend_decoder::{Feature, Processor, Target};

use super::ObjectError;
use super::elf::{Elf, LE, read_number};

const OS_NONE: u8 = 0;
const OS_HSA: u8 = 64;
const OS_PAL: u8 = 65;
const OS_MESA: u8 = 66;
const NEWEST_VERSION: u8 = 6;
const NT_AMD_HSA_ISA_VERSION: u32 = 3;

/// Code object v2 gave some settings of XNACK a version of their own: (version, processor, XNACK).
const V2_ALIASES: [([u64; 3], &str, Feature); 8] = [
    ([8, 0, 0], "gfx802", Feature::Off),
    ([8, 0, 1], "gfx801", Feature::On),
    ([8, 0, 4], "gfx803", Feature::Off),
    ([8, 1, 0], "gfx810", Feature::On),
    ([9, 0, 1], "gfx900", Feature::On),
    ([9, 0, 3], "gfx902", Feature::On),
    ([9, 0, 5], "gfx904", Feature::On),
    ([9, 0, 7], "gfx906", Feature::On),
];

pub(super) fn version(elf: &Elf<'_>) -> Result<u8, ObjectError> {
    let ident = &elf.header.e_ident;
    let version = ident.abi_version.saturating_add(2);
    Err(ObjectError::Unsupported(match ident.os_abi.0 {
        OS_HSA if version <= NEWEST_VERSION => return Ok(version),
        // Code for no particular system has the flags of v3.
        OS_NONE => return Ok(3),
        OS_HSA => format!("version {version} is newer than version {NEWEST_VERSION}"),
        // Nothing here tells a shader from a function, and their rules differ.
        OS_PAL => "it is for the PAL graphics driver, not for HSA".to_owned(),
        OS_MESA => "it is for the Mesa graphics driver, not for HSA".to_owned(),
        other => format!("unknown OS ABI {other}"),
    }))
}

/// Only for HSA does every kernel have a descriptor.
pub(super) fn is_for_hsa(elf: &Elf<'_>) -> bool {
    elf.header.e_ident.os_abi.0 == OS_HSA
}

pub(super) fn target(elf: &Elf<'_>) -> Result<Target, ObjectError> {
    let flags = elf.header.e_flags.get(LE).0;
    let mach = flags as u8;
    let Some(processor) = Processor::from_elf_mach(mach) else {
        let unknown = || ObjectError::Unsupported(format!("unknown processor {mach:#x}"));
        return from_isa_note(elf).filter(|_| mach == 0).ok_or_else(unknown);
    };
    let [xnack, sramecc] = if version(elf)? >= 4 {
        [8, 10].map(|shift| match flags >> shift & 3 {
            2 => Feature::Off,
            3 => Feature::On,
            _ => Feature::Any,
        })
    } else {
        [8, 9].map(|shift| if flags >> shift & 1 == 1 { Feature::On } else { Feature::Off })
    };
    Ok(Target::new(processor, sramecc, xnack))
}

fn from_isa_note(elf: &Elf<'_>) -> Option<Target> {
    let note = elf.notes().find(|it| it.owner == b"AMD" && it.kind == NT_AMD_HSA_ISA_VERSION)?;
    let numbers = note.data.get(4..16)?;
    let version @ [major, minor, stepping] = [0, 4, 8].map(|at| read_number(&numbers[at..at + 4]));
    let (processor, xnack) = match V2_ALIASES.iter().find(|alias| alias.0 == version) {
        Some(&(_, name, xnack)) => (name.parse(), xnack),
        None => (format!("gfx{major}{minor:x}{stepping:x}").parse(), Feature::Off),
    };
    Some(Target::new(processor.ok()?, Feature::Off, xnack))
}
