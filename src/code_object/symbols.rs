//! The symbols of both tables, sorted into functions, labels and data.

use std::borrow::Cow;
use std::ops::Range;

use object::elf;
use wavemend_decoder::Processor;

use super::elf::{Elf, STT_AMDGPU_HSA_KERNEL, Section, Symbol};
use super::relocations::{self, Relocation};
use super::{KernelDescriptor, ObjectError};

#[derive(Clone)]
pub(crate) struct FunctionSymbol<'a> {
    pub name: Cow<'a, str>,
    pub address: u64,
    /// The first instruction. In code object v2 a kernel's header comes before it.
    pub entry: u64,
    /// From `.symtab`, if the symbol is there.
    pub size: u64,
    /// From `.dynsym`.
    pub dynamic_size: Option<u64>,
    pub descriptor: Option<KernelDescriptor>,
}

/// A symbol that is not a function's.
pub(crate) struct Label<'a> {
    pub name: Cow<'a, str>,
    pub address: u64,
    pub size: u64,
}

/// Each list is sorted by address.
#[derive(Default)]
pub(super) struct Symbols<'a> {
    pub functions: Vec<FunctionSymbol<'a>>,
    pub labels: Vec<Label<'a>>,
    pub data: Vec<Label<'a>>,
    pub data_in_code: Vec<Range<u64>>,
    /// Each descriptor once, with the entry that it leads to.
    pub descriptors: Vec<(KernelDescriptor, u64)>,
}

impl<'a> Symbols<'a> {
    pub(super) fn read(
        elf: &Elf<'a>,
        relocations: &[Relocation<'a>],
        processor: Processor,
    ) -> Result<Self, ObjectError> {
        let mut symbols = Self::default();
        for (table, count) in elf.symbol_tables() {
            let is_dynamic = elf.sections[table].kind() == elf::SHT_DYNSYM;
            for index in 1..count {
                symbols.add(elf, elf.symbol(table, index)?, is_dynamic, processor)?;
            }
        }
        for labels in [&mut symbols.labels, &mut symbols.data] {
            labels.sort_by(|a, b| (a.address, &a.name).cmp(&(b.address, &b.name)));
            labels.dedup_by(|a, b| a.address == b.address && a.name == b.name);
        }
        symbols.merge_functions();
        symbols.attach_descriptors(elf, relocations, processor)?;
        symbols.merge_data_in_code();
        Ok(symbols)
    }

    fn add(
        &mut self,
        elf: &Elf<'a>,
        symbol: Symbol<'a>,
        is_dynamic: bool,
        processor: Processor,
    ) -> Result<(), ObjectError> {
        let section = symbol.section.map(|index| &elf.sections[index]);
        let Some(section) = section.filter(|section| section.is_loaded()) else { return Ok(()) };
        let Symbol { address, size, .. } = symbol;
        // The lossy conversion alone is several times slower, and mangled names are long.
        let name = str::from_utf8(symbol.name)
            .map_or_else(|_| String::from_utf8_lossy(symbol.name), Cow::Borrowed);
        let damaged = |what| ObjectError::damaged(format!("{} {what}", name.escape_debug()));
        match symbol.kind {
            elf::STT_SECTION | elf::STT_FILE => {}
            elf::STT_FUNC | STT_AMDGPU_HSA_KERNEL if section.is_code() => {
                if !(section.address..=section.end()).contains(&address) {
                    return Err(damaged("lies outside its section"));
                }
                let (mut entry, mut descriptor) = (address, None);
                if symbol.kind == STT_AMDGPU_HSA_KERNEL {
                    let bytes = elf.read(address, KernelDescriptor::V2_SIZE);
                    let bytes = bytes.ok_or_else(|| damaged("has no room for its header"))?;
                    let header = KernelDescriptor::new(address, processor, bytes);
                    entry = header.stored_entry();
                    if !(address + bytes.len() as u64..=section.end()).contains(&entry) {
                        return Err(damaged("has its entry outside its code"));
                    }
                    self.data_in_code.push(address..entry);
                    self.descriptors.push((header, entry));
                    descriptor = Some(header);
                }
                let dynamic_size = is_dynamic.then_some(size);
                let function =
                    FunctionSymbol { name, address, entry, size, dynamic_size, descriptor };
                self.functions.push(function);
            }
            elf::STT_NOTYPE if section.is_code() => self.labels.push(Label { name, address, size }),
            _ => {
                if section.is_code() && size > 0 {
                    self.data_in_code.push(address..address + size);
                }
                self.data.push(Label { name, address, size });
            }
        }
        Ok(())
    }

    /// The sort is stable, so a symbol of `.symtab` stays ahead of its twin in `.dynsym`.
    fn merge_functions(&mut self) {
        self.functions.sort_by(|a, b| (a.address, &a.name).cmp(&(b.address, &b.name)));
        self.functions.dedup_by(|twin, kept| {
            let is_twin = twin.address == kept.address && twin.name == kept.name;
            if is_twin {
                kept.dynamic_size = kept.dynamic_size.or(twin.dynamic_size);
            }
            is_twin
        });
    }

    /// `NAME.kd` describes the function `NAME` at its entry. Failing that it describes whatever is
    /// there, which hand-written code may mark with a mere label, or not at all.
    fn attach_descriptors(
        &mut self,
        elf: &Elf<'a>,
        relocations: &[Relocation<'a>],
        processor: Processor,
    ) -> Result<(), ObjectError> {
        let mut unnamed = Vec::new();
        for symbol in &self.data {
            let Some(name) = symbol.name.strip_suffix(".kd") else { continue };
            let damaged = |what| {
                ObjectError::damaged(format!("the descriptor of {} {what}", name.escape_debug()))
            };
            let bytes = elf.read(symbol.address, KernelDescriptor::SIZE);
            let bytes = bytes.ok_or_else(|| damaged("is incomplete"))?;
            let descriptor = KernelDescriptor::new(symbol.address, processor, bytes);
            let Some(entry) = entry_of(elf, relocations, &descriptor) else { continue };
            // An empty kernel may be all that its section has, and then only a search finds that.
            let holds_entry =
                |it: &Section<'_>| it.is_code() && (it.address..=it.end()).contains(&entry);
            let likely = elf.section_at(entry).map(|index| &elf.sections[index]);
            if !likely.into_iter().chain(&elf.sections).any(holds_entry) {
                return Err(damaged("leads outside the code"));
            }
            self.descriptors.push((descriptor, entry));
            let by_name = |it: &FunctionSymbol<'_>| (it.address, &*it.name).cmp(&(entry, name));
            match self.functions.binary_search_by(by_name) {
                Ok(position) => self.functions[position].descriptor = Some(descriptor),
                Err(_) => unnamed.push((name.to_owned(), entry, descriptor)),
            }
        }

        let named = self.functions.len();
        for (name, entry, descriptor) in unnamed {
            let functions = &mut self.functions[..named];
            let first = functions.partition_point(|function| function.address < entry);
            let mut there = functions[first..].iter_mut().take_while(|it| it.address == entry);
            if let Some(function) = there.find(|function| function.descriptor.is_none()) {
                function.descriptor = Some(descriptor);
                continue;
            }
            let by_name = |it: &Label<'_>| (it.address, &*it.name).cmp(&(entry, &name));
            let size = self.labels.binary_search_by(by_name).map_or(0, |at| self.labels[at].size);
            self.functions.push(FunctionSymbol {
                name: name.into(),
                address: entry,
                entry,
                size,
                dynamic_size: None,
                descriptor: Some(descriptor),
            });
        }
        self.merge_functions();
        self.descriptors.sort_by_key(|(descriptor, _)| descriptor.address());
        self.descriptors.dedup_by_key(|(descriptor, _)| descriptor.address());
        Ok(())
    }

    fn merge_data_in_code(&mut self) {
        self.data_in_code.sort_by_key(|range| range.start);
        self.data_in_code.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
    }
}

/// `None` if the kernel is in another object.
fn entry_of(
    elf: &Elf<'_>,
    relocations: &[Relocation<'_>],
    descriptor: &KernelDescriptor,
) -> Option<u64> {
    let field = KernelDescriptor::ENTRY_OFFSET as u64;
    match relocations::at(elf, relocations, descriptor.address() + field) {
        // The relocation is relative to the field, and the entry to the whole descriptor.
        Some(relocation) => Some(relocation.target()?.wrapping_sub(field)),
        None => Some(descriptor.stored_entry()),
    }
}
