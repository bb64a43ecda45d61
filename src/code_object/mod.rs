//! One AMDGPU ELF file: its target, symbols, kernel descriptors, metadata and source lines.

mod arguments;
pub(crate) mod debug;
mod descriptor;
pub(crate) mod descriptor_edit;
pub(crate) mod descriptor_fields;
pub(crate) mod document;
pub(crate) mod elf;
mod error;
mod initial_state;
mod kernel;
mod kernel_note;
pub(crate) mod metadata;
pub(crate) mod note_edit;
mod occupancy;
mod register_counts;
mod relocations;
mod source;
mod symbols;
mod target;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use wavemend_decoder::Target;

pub use self::arguments::KernelArgument;
pub(crate) use self::descriptor::BitField;
pub use self::descriptor::KernelDescriptor;
use self::document::Document;
use self::elf::Elf;
pub use self::error::ObjectError;
pub(crate) use self::initial_state::InitialValue;
pub use self::kernel::Kernel;
pub use self::kernel_note::KernelNote;
use self::metadata::Metadata;
pub(crate) use self::occupancy::largest_workgroup;
pub use self::register_counts::RegisterCounts;
pub(crate) use self::relocations::{Relocation, RelocationKind};
pub use self::source::Source;
use self::source::{AssemblyUnit, LineTable};
use self::symbols::Symbols;
pub(crate) use self::symbols::{FunctionSymbol, Label};
use crate::timing::Phase;

/// A code object of version 2 to 6, linked or relocatable. It borrows its bytes.
///
/// The sections of a relocatable object are given distinct addresses, with the first code at 0.
pub struct CodeObject<'a> {
    elf: Elf<'a>,
    target: Target,
    version: u8,
    code_sections: Vec<CodeSection<'a>>,
    symbols: Symbols<'a>,
    relocations: Vec<Relocation<'a>>,
    code_pointers: Vec<u64>,
    lines: OnceLock<LineTable>,
    metadata: OnceLock<Metadata>,
    notes: OnceLock<HashMap<String, KernelNote>>,
}

#[derive(Clone, Copy)]
pub(crate) struct CodeSection<'a> {
    /// Its index among all sections.
    pub index: usize,
    pub address: u64,
    pub bytes: &'a [u8],
}

/// A relocation in the code of a relocatable object.
#[derive(Clone, Copy)]
pub(crate) struct CodeRelocation {
    /// The symbol plus the addend, if the symbol is defined here.
    pub target: Option<u64>,
    pub is_got: bool,
}

impl<'a> CodeObject<'a> {
    /// Reads the headers, symbols and relocations. Metadata and debug data wait until they are used.
    ///
    /// # Errors
    /// If `bytes` is not a whole code object for a known processor.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ObjectError> {
        let _timed = Phase::Symbols.enter();
        let elf = Elf::parse(bytes)?;
        let version = target::version(&elf)?;
        let target = target::target(&elf)?;
        let relocations = relocations::read(&elf)?;
        let symbols = Symbols::read(&elf, &relocations, target.processor)?;
        let code_sections = (elf.loaded.iter().map(|&index| (index, &elf.sections[index])))
            .filter(|(_, section)| section.is_code() && section.size > 0)
            .map(|(index, it)| CodeSection { index, address: it.address, bytes: it.data })
            .collect();
        let mut object = Self {
            elf,
            target,
            version,
            code_sections,
            symbols,
            relocations,
            code_pointers: Vec::new(),
            lines: OnceLock::new(),
            metadata: OnceLock::new(),
            notes: OnceLock::new(),
        };
        object.code_pointers = object.find_code_pointers();
        Ok(object)
    }

    /// The target of the code object in `bytes`, without reading its symbols.
    pub fn peek_target(bytes: &[u8]) -> Option<Target> {
        target::target(&Elf::parse(bytes).ok()?).ok()
    }

    /// The bytes that it was read from.
    pub fn bytes(&self) -> &'a [u8] {
        self.elf.bytes
    }

    /// The processor and the features that it was built for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The code object version, from 2 to 6.
    pub fn version(&self) -> u8 {
        self.version
    }

    /// The version of its generic target; 0 for a single processor.
    pub(crate) fn generic_version(&self) -> u32 {
        self.elf.header.e_flags.get(elf::LE).0 >> 24
    }

    /// Whether it has yet to be linked.
    pub fn is_relocatable(&self) -> bool {
        self.elf.is_relocatable()
    }

    /// Its kernels, by address.
    pub fn kernels(&self) -> Vec<Kernel> {
        self.symbols.functions.iter().filter_map(|symbol| self.kernel(symbol)).collect()
    }

    /// `None` if the symbol has no descriptor.
    pub(crate) fn kernel(&self, symbol: &FunctionSymbol<'_>) -> Option<Kernel> {
        let metadata = self.metadata.get_or_init(|| Metadata::read(&self.elf));
        Some(Kernel::new(&symbol.name, symbol.address, symbol.descriptor.as_ref()?, metadata))
    }

    /// The descriptor of one of its [`kernels`](Self::kernels). An [`ir::Function`](crate::ir::Function)
    /// has its own at hand.
    pub fn kernel_descriptor(&self, kernel: &Kernel) -> Option<KernelDescriptor> {
        let symbols = self.function_symbols_at(kernel.address).iter();
        symbols.filter(|symbol| *symbol.name == *kernel.name).find_map(|symbol| symbol.descriptor)
    }

    /// The arguments of the kernel with this symbol, hidden ones included. The first call reads them
    /// for every kernel.
    ///
    /// `None` if the metadata does not describe the kernel, or describes several of that name that
    /// differ.
    ///
    /// ```
    /// # let bytes = include_bytes!("../../samples/tile.co");
    /// let object = wavemend::CodeObject::parse(bytes)?;
    /// for function in wavemend::ir::Program::new(&object).functions() {
    ///     for argument in object.kernel_arguments(function.name()).unwrap_or_default() {
    ///         println!("{:#x}: {} bytes, {}", argument.offset, argument.size, argument.kind);
    ///     }
    /// }
    /// # Ok::<(), wavemend::ObjectError>(())
    /// ```
    pub fn kernel_arguments(&self, name: &str) -> Option<&[KernelArgument]> {
        self.kernel_note(name)?.arguments.as_deref()
    }

    /// What the metadata says of the kernel with this symbol. The first call reads it for every
    /// kernel. `None` if it describes no such kernel, or several that differ.
    pub fn kernel_note(&self, name: &str) -> Option<&KernelNote> {
        self.notes.get_or_init(|| kernel_note::by_kernel(&Document::read(&self.elf))).get(name)
    }

    /// The symbol and the descriptor of each of [`Self::kernels`].
    pub(crate) fn kernel_symbols(
        &self,
    ) -> impl Iterator<Item = (&FunctionSymbol<'a>, KernelDescriptor)> {
        self.symbols.functions.iter().filter_map(|symbol| Some((symbol, symbol.descriptor?)))
    }

    /// Whether a function without a descriptor is sure to be no kernel or shader.
    pub(crate) fn describes_every_kernel(&self) -> bool {
        target::is_for_hsa(&self.elf)
    }

    pub(crate) fn elf(&self) -> &Elf<'a> {
        &self.elf
    }

    /// Sorted by address; none is empty.
    pub(crate) fn code_sections(&self) -> &[CodeSection<'a>] {
        &self.code_sections
    }

    pub(crate) fn is_code(&self, address: u64) -> bool {
        let section = self.elf.section_at(address).map(|index| &self.elf.sections[index]);
        section.is_some_and(|section| section.is_code() && address < section.end())
    }

    /// The total size of its executable sections, in bytes.
    pub fn code_size(&self) -> usize {
        self.code_sections().iter().map(|section| section.bytes.len()).sum()
    }

    pub(crate) fn function_symbols_at(&self, address: u64) -> &[FunctionSymbol<'a>] {
        let all = self.function_symbols();
        let rest = &all[all.partition_point(|it| it.address < address)..];
        &rest[..rest.partition_point(|it| it.address == address)]
    }

    pub(crate) fn has_data_in(&self, code: Range<u64>) -> bool {
        let data = self.data_in_code();
        let next = data.get(data.partition_point(|it| it.end <= code.start));
        next.is_some_and(|it| it.start < code.end)
    }

    /// Those of both symbol tables, each once, sorted by address and then by name.
    pub(crate) fn function_symbols(&self) -> &[FunctionSymbol<'a>] {
        &self.symbols.functions
    }

    /// The symbols without a type that lie in code, sorted by address.
    pub(crate) fn labels(&self) -> &[Label<'a>] {
        &self.symbols.labels
    }

    /// The symbols of variables and descriptors, sorted by address.
    pub(crate) fn data_symbols(&self) -> &[Label<'a>] {
        &self.symbols.data
    }

    /// Each descriptor with the entry that it leads to, sorted by its own address.
    pub(crate) fn descriptors(&self) -> &[(KernelDescriptor, u64)] {
        &self.symbols.descriptors
    }

    /// The name of the symbol or else the section that holds `address`, and the offset in it.
    pub(crate) fn symbol_at(&self, address: u64) -> Option<(&str, u64)> {
        let Symbols { functions, data, .. } = &self.symbols;
        let functions = &functions[..functions.partition_point(|it| it.address <= address)];
        let data = &data[..data.partition_point(|it| it.address <= address)];
        let functions = functions.iter().map(|it| (&*it.name, it.address, it.size));
        let data = data.iter().map(|it| (&*it.name, it.address, it.size));
        holder(functions, address).or_else(|| holder(data, address)).or_else(|| {
            let section = &self.elf.sections[self.elf.section_at(address)?];
            Some((&*section.name, address - section.address))
        })
    }

    /// What symbols declare to be data inside code sections; sorted and disjoint.
    pub(crate) fn data_in_code(&self) -> &[Range<u64>] {
        &self.symbols.data_in_code
    }

    /// The addresses of code that relocations put into data, sorted.
    pub(crate) fn code_pointers(&self) -> &[u64] {
        &self.code_pointers
    }

    /// The address that the loader will store at `address`, if nothing can change it afterwards.
    pub(crate) fn got_entry(&self, address: u64) -> Option<u64> {
        let relocation = self.relocation_at(address).filter(|it| it.kind.is_pointer())?;
        let section = &self.elf.sections[relocation.section];
        let is_constant = !section.has_flag(object::elf::SHF_WRITE)
            || [".got", ".data.rel.ro"].iter().any(|name| section.name.starts_with(name));
        relocation.target().filter(|_| is_constant)
    }

    /// What the linker has yet to fill in at `address`.
    pub(crate) fn code_relocation(&self, address: u64) -> Option<CodeRelocation> {
        let relocation = self.relocation_at(address).filter(|_| self.is_relocatable())?;
        Some(CodeRelocation { target: relocation.target(), is_got: relocation.kind.is_got() })
    }

    /// Sorted by section and offset.
    pub(crate) fn relocations(&self) -> &[Relocation<'a>] {
        &self.relocations
    }

    /// Those that a loader applies.
    pub(crate) fn dynamic_relocations(&self) -> impl Iterator<Item = &Relocation<'a>> {
        self.relocations.iter().filter(|it| self.elf.sections[it.table].is_loaded())
    }

    pub(crate) fn relocations_in(&self, section: usize) -> &[Relocation<'a>] {
        relocations::in_section(&self.relocations, section)
    }

    pub(crate) fn relocation_at(&self, address: u64) -> Option<&Relocation<'a>> {
        relocations::at(&self.elf, &self.relocations, address)
    }

    pub(crate) fn source_line(&self, address: u64) -> Option<Source> {
        self.line_table().find(address)
    }

    /// The line of assembly source for the instruction at `address`, if it was written as one.
    pub(crate) fn assembly_line(&self, address: u64) -> Option<Source> {
        self.line_table().find_statement(address)
    }

    pub(crate) fn assembly_units(&self) -> &[AssemblyUnit] {
        &self.line_table().assembly_units
    }

    fn line_table(&self) -> &LineTable {
        self.lines.get_or_init(|| LineTable::read(self))
    }

    fn find_code_pointers(&self) -> Vec<u64> {
        let mut pointers: Vec<u64> = (self.relocations.iter())
            .filter(|it| !it.kind.is_pc_relative() && self.elf.sections[it.section].is_loaded())
            .filter_map(Relocation::target)
            .filter(|&target| self.is_code(target))
            .collect();
        pointers.sort_unstable();
        pointers.dedup();
        pointers
    }
}

impl fmt::Debug for CodeObject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("CodeObject");
        fields.field("target", &self.target).field("version", &self.version).finish_non_exhaustive()
    }
}

/// Of sorted symbols (name, address, size) that start at or before `address`, the one that holds it.
fn holder<'s>(
    symbols: impl DoubleEndedIterator<Item = (&'s str, u64, u64)>,
    address: u64,
) -> Option<(&'s str, u64)> {
    let mut symbols = symbols.rev().peekable();
    let start = symbols.peek()?.1;
    let (name, _, size) = symbols.take_while(|it| it.1 == start).max_by_key(|it| it.2)?;
    (address - start < size.max(1)).then_some((name, address - start))
}
