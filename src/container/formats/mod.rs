//! The container formats. Each lists its parts, and rebuilds itself around changed ones.

mod aks2;
mod archive;
mod bitcode;
mod bundle;
mod coff;
mod compressed_bundle;
mod compressed_code;
mod cpio;
mod database;
mod elf;
mod embedded_streams;
mod host;
mod kpack;
mod offload_binary;
mod package;
mod rpm;
mod search;
mod sections;
mod stream;
mod tar;
mod unopened;
mod wheel;
mod zip;

use wavemend_decoder::{Processor, Target};

pub(super) use self::bundle::sibling_id;
pub(super) use self::database::mentions_kernels;
pub(super) use self::elf::machine_of;
pub(super) use self::package::require_rewritable;
use super::buffer::Buffer;
use super::error::Cause;
use super::fields::leading_zeros;
use super::layout::Layout;
use super::part::{Changed, Format, Part, Role, make_names_unique};
use super::spool::Spool;

const BITCODE_MAGICS: [&[u8]; 2] = [bitcode::MAGIC, bitcode::WRAPPER_MAGIC];
const SPIRV_MAGIC: &[u8] = b"\x03\x02\x23\x07";

pub(super) enum Identity {
    CodeObject,
    Container(Format),
}

/// Identifies `bytes` by their magic. Fails if the container says that they are machine code, and
/// they are not.
pub(super) fn identify(bytes: &[u8], role: Role) -> Result<Identity, Cause> {
    Ok(Identity::Container(match role {
        Role::Container(format) => format,
        Role::File if elf::is_code_object(bytes) && search::has_more_code(bytes) => Format::Opaque,
        _ if elf::is_code_object(bytes) => return Ok(Identity::CodeObject),
        _ if search::starts_sequence(bytes) => Format::Sequence,
        _ if bytes.starts_with(archive::MAGIC) => Format::Archive,
        Role::Code(_) if BITCODE_MAGICS.iter().any(|magic| bytes.starts_with(magic)) => {
            return Err(not_machine_code("LLVM bitcode"));
        }
        Role::Code(_) if bytes.starts_with(SPIRV_MAGIC) => return Err(not_machine_code("SPIR-V")),
        Role::Code(_) => return Err(Cause::damaged("entry", "it is not an AMD GPU code object")),
        _ if elf::is_cut_before_machine(bytes) => return Err(Cause::CutOff("the ELF file")),
        _ => format_of_file(bytes)?,
    }))
}

fn format_of_file(bytes: &[u8]) -> Result<Format, Cause> {
    // A tar file starts with a name, which may look like any magic.
    if tar::has_valid_header(bytes) {
        return Ok(Format::Tar);
    }
    unopened::check(bytes)?;
    if let Some(method) = stream::method_of(bytes) {
        return Ok(Format::Stream(method));
    }
    Ok(match bytes {
        _ if bytes.starts_with(elf::MAGIC) => Format::Host,
        _ if bytes.starts_with(zip::MAGIC) => Format::Zip,
        _ if bytes.starts_with(archive::THIN_MAGIC) => Format::ThinArchive,
        _ if bytes.starts_with(rpm::MAGIC) => Format::Rpm,
        _ if bytes.starts_with(database::MAGIC) => Format::Database,
        _ if tar::has_magic(bytes) => Format::Tar,
        _ if cpio::is_cpio(bytes) => Format::Cpio,
        _ if kpack::is_kpack(bytes) => Format::Kpack,
        _ if aks2::is_aks2(bytes) => Format::Aks2,
        _ if zip::end_record(bytes).is_some() => Format::Zip,
        _ if coff::is_coff(bytes) => Format::Coff,
        _ => Format::Opaque,
    })
}

fn not_machine_code(what: &str) -> Cause {
    Cause::Unsupported(format!("it holds {what}, not machine code"))
}

/// Whether a file is worth opening.
fn may_hold_code(bytes: &[u8]) -> bool {
    !matches!(identify(bytes, Role::File), Ok(Identity::Container(Format::Opaque)))
        || !search::opaque_parts(bytes).is_ok_and(|parts| parts.is_empty())
}

/// The name of an entry of a tar or cpio archive, which is the same however that was made.
fn member_name(path: &[u8]) -> String {
    let name = String::from_utf8_lossy(path.strip_prefix(b"./").unwrap_or(path));
    if name.is_empty() { ".".into() } else { name.into_owned() }
}

/// The parts of a container, in an order that rebuilding does not change.
pub(super) fn parts(format: Format, bytes: &[u8]) -> Result<Vec<Part>, Cause> {
    let mut parts = match format {
        Format::Sequence => search::sequence_parts(bytes),
        Format::Opaque => search::opaque_parts(bytes),
        Format::Host => host::parts(bytes),
        Format::Coff => coff::parts(bytes),
        Format::Archive | Format::ThinArchive => archive::parts(bytes),
        Format::Tar => tar::parts(bytes),
        Format::Cpio => cpio::parts(bytes),
        Format::Rpm => rpm::parts(bytes),
        Format::Database => database::parts(bytes),
        Format::Stream(method) => Ok(stream::parts(bytes, method)),
        Format::Zip => zip::parts(bytes),
        Format::Bundle => bundle::parts(bytes),
        Format::CompressedBundle => compressed_bundle::parts(bytes),
        Format::OffloadBinary => offload_binary::parts(bytes),
        Format::Kpack => kpack::parts(bytes),
        Format::Aks2 => aks2::parts(bytes),
        Format::Aks2Contents { entries, directory_size } => {
            aks2::content_parts(bytes, entries, directory_size)
        }
    }?;
    make_names_unique(&mut parts);
    Ok(parts)
}

/// How a part can be taken out of its container.
#[derive(Copy, Clone, PartialEq)]
pub(super) enum Removal {
    /// The container does without it, and stays even if it is left with nothing.
    Alone,
    /// The container does without it, and goes with its last part.
    AloneOrLast,
    /// Only together with the whole container.
    Together,
    Never,
}

pub(super) fn removal(format: Format, bytes: &[u8], parts: &[Part], index: usize) -> Removal {
    let part = &parts[index];
    let is_offload_binary = part.role == Role::Container(Format::OffloadBinary) && !part.is_pinned;
    match format {
        Format::Bundle | Format::Zip | Format::Archive => Removal::Alone,
        Format::Kpack => Removal::AloneOrLast,
        Format::Sequence if is_offload_binary => Removal::AloneOrLast,
        // Once the file is linked, a descriptor points to each image.
        Format::Host if is_offload_binary && elf::is_relocatable(bytes) => Removal::Alone,
        Format::OffloadBinary if parts.len() == 1 => Removal::Together,
        Format::Stream(_) | Format::Aks2 | Format::Aks2Contents { .. } => Removal::Together,
        _ => Removal::Never,
    }
}

/// The most bytes that a part can have, if it is pinned or the bundle around it is.
pub(super) fn room(format: Format, bytes: &[u8], part: &Part, is_pinned: bool) -> Option<usize> {
    let range = part.range.as_ref().ok().filter(|range| !range.is_empty())?;
    match format {
        _ if part.is_pinned => Some(range.len()),
        Format::Bundle | Format::OffloadBinary if is_pinned => {
            Some(range.len() + leading_zeros(&bytes[range.end..]))
        }
        _ => None,
    }
}

/// Whether the parts are named by their positions, which a removal changes.
pub(super) fn numbers_its_parts(format: Format) -> bool {
    matches!(format, Format::Sequence | Format::Host)
}

/// The container with its parts' new contents. A format may add changes that follow from them.
pub(super) fn rebuild(format: Format, changed: &mut Changed<'_>) -> Result<Buffer, Cause> {
    match format {
        Format::Sequence => search::rebuild_sequence(changed),
        Format::Opaque | Format::ThinArchive | Format::Cpio | Format::Rpm => {
            unreachable!("`require_rewritable` refuses these")
        }
        Format::Coff => coff::rebuild(changed),
        Format::Tar => tar::rebuild(changed),
        Format::Database => database::rebuild(changed),
        Format::Stream(method) => stream::rebuild(changed, method),
        Format::Host => host::rebuild(changed),
        Format::Archive => archive::rebuild(changed),
        Format::Zip => {
            wheel::update_record(changed)?;
            zip::rebuild(changed)
        }
        Format::Bundle => bundle::rebuild(changed),
        Format::CompressedBundle => compressed_bundle::rebuild(changed),
        Format::OffloadBinary => offload_binary::rebuild(changed),
        Format::Kpack => kpack::rebuild(changed),
        Format::Aks2 => aks2::rebuild(changed),
        Format::Aks2Contents { directory_size, .. } => {
            aks2::rebuild_contents(changed, directory_size)
        }
    }
}

/// Writes a layout, and then each part's new offset and size as two 64-bit fields at its `record`.
fn write_with_records(changed: &Changed<'_>, layout: &Layout<'_>) -> Result<Spool, Cause> {
    changed.require_whole_table()?;
    let mut output = layout.spooled()?;
    for (part, (old, _)) in changed.slots() {
        let new = layout.new_range(old);
        let fields = [new.start, new.len()].map(|field| (field as u64).to_le_bytes());
        output.overwrite(part.record, fields.as_flattened())?;
    }
    Ok(output)
}

/// Whether a container that failed to parse certainly holds no GPU code.
pub(super) fn cannot_hold_code(format: Format, bytes: &[u8]) -> bool {
    matches!(format, Format::Host | Format::Coff) && !sections::shows_signs_of_code(bytes)
}

/// The role of the entry with an ID such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
///
/// The content overrides the ID, so that a damaged ID cannot hide code.
fn role_of_entry(id: &str, content: Option<&[u8]>) -> Role {
    let is_amd = ["amdgcn", "amdhsa", "amdgpu", "gfx"].iter().any(|word| id.contains(word));
    match content {
        Some([]) if !is_amd => Role::Foreign,
        Some(bytes) if !is_amd && !elf::is_code_object(bytes) => Role::Foreign,
        None if id.starts_with("host-") => Role::Foreign,
        _ => Role::Code(target_in(id)),
    }
}

fn target_in(id: &str) -> Option<Target> {
    id[id.find("gfx")?..].parse().ok()
}

/// Whether an entry's ID ends with a processor that we do not know.
pub(super) fn names_unknown_processor(id: &str) -> bool {
    let name =
        id.rfind("-gfx").or(id.rfind("#gfx")).and_then(|it| id[it + 1..].split([':', '~']).next());
    name.is_some_and(|name| {
        name.as_bytes().get("gfx".len()).is_some_and(u8::is_ascii_digit)
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            && name.parse::<Processor>().is_err()
    })
}
