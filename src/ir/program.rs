//! Where each function of a code object lies. `lift` finds that out, and decodes them.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use index_vec::IndexVec;
use wavemend_decoder::{Isa, WaveSize};

use super::{Function, FunctionId, RegSet};
use crate::code_object::{CodeObject, KernelDescriptor};
use crate::text::NameFilter;

/// The functions of a code object. Each is decoded when it is asked for, so that memory follows the
/// largest function and not the object.
pub struct Program<'a> {
    pub(crate) object: &'a CodeObject<'a>,
    /// Disjoint and sorted by address. What lies between them is padding or data.
    pub(crate) extents: IndexVec<FunctionId, Extent<'a>>,
    /// Functions that the analysis of a caller has looked into.
    pub(crate) callees: IndexVec<FunctionId, OnceLock<Box<Function>>>,
    /// Worked out for all functions at once, when liveness first meets a return.
    pub(crate) callers: OnceLock<IndexVec<FunctionId, Callers>>,
}

/// What the callers of a function go on to read when it has returned.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub(crate) struct Callers {
    /// Scalar registers, and vector ones in the lanes that are on at the call.
    pub active: RegSet,
    /// Vector registers, in any lane.
    pub any_lane: RegSet,
    /// Whether code that cannot be seen may lead to it too.
    pub are_incomplete: bool,
}

/// The bytes of one function. Symbols with the same address share it.
#[derive(Clone)]
pub(crate) struct Extent<'a> {
    pub name: Cow<'a, str>,
    /// The address of the symbol, which in code object v2 lies before the first instruction.
    pub symbol: u64,
    pub start: u64,
    pub end: u64,
    pub bytes: &'a [u8],
    pub kind: FunctionKind,
    /// Whether a symbol gave the end. Otherwise it is where the padding before the next one starts.
    pub is_sized: bool,
    pub wave_size: WaveSize,
    /// Whether `wave_size` is only the processor's default.
    pub is_wave_size_assumed: bool,
    /// Whether the symbol's size reaches into the next function.
    pub is_cut_short: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum FunctionKind {
    Kernel(KernelDescriptor),
    /// A kernel or a shader that has no descriptor.
    EntryPoint,
    Callee,
    /// Code that no symbol covers and nothing refers to.
    Orphan,
}

impl FunctionKind {
    pub(super) fn is_entry_point(self) -> bool {
        matches!(self, Self::Kernel(_) | Self::EntryPoint)
    }
}

impl Extent<'_> {
    pub(crate) fn is_kernel(&self) -> bool {
        matches!(self.kind, FunctionKind::Kernel(_))
    }

    pub(crate) fn is_entry_point(&self) -> bool {
        self.kind.is_entry_point()
    }

    /// Whether it is a kernel with a second entry, for when its arguments were preloaded.
    pub(crate) fn has_preload_entry(&self) -> bool {
        matches!(self.kind, FunctionKind::Kernel(kernel) if kernel.has_preload_entry())
    }
}

impl<'a> Program<'a> {
    /// The code object that it was made from.
    pub fn object(&self) -> &'a CodeObject<'a> {
        self.object
    }

    /// Every function that has code, by address.
    pub fn function_ids(&self) -> impl ExactSizeIterator<Item = FunctionId> + use<> {
        (0..self.extents.len()).map(FunctionId::new)
    }

    /// A function's symbol, or `sub_` and its address if it has none.
    pub fn name(&self, function: FunctionId) -> &str {
        &self.extents[function].name
    }

    /// The first function whose name matches a glob, mangled or demangled.
    pub fn find(&self, glob: &str) -> Option<FunctionId> {
        let filter = NameFilter::new([glob]);
        self.extents.position(|extent| self.is_selected(extent, &filter))
    }

    /// The function whose code holds `address`.
    pub fn function_at(&self, address: u64) -> Option<FunctionId> {
        let after = self.extents.raw.partition_point(|extent| extent.start <= address);
        let function = FunctionId::new(after.checked_sub(1)?);
        (address < self.extents[function].end).then_some(function)
    }

    pub(crate) fn extents(&self) -> &[Extent<'a>] {
        &self.extents.raw
    }

    pub(crate) fn extent_at(&self, address: u64) -> Option<&Extent<'a>> {
        self.function_at(address).map(|function| &self.extents[function])
    }

    /// Whether the filter takes the function by any of its names.
    pub(crate) fn is_selected(&self, extent: &Extent<'_>, functions: &NameFilter) -> bool {
        self.names(extent).any(|name| functions.matches(name))
    }

    /// Its own name, and those of the other symbols for it.
    pub(crate) fn names<'e>(&'e self, extent: &'e Extent<'_>) -> impl Iterator<Item = &'e str> {
        let symbols = self.object.function_symbols_at(extent.symbol).iter();
        let aliases =
            symbols.filter(|it| (it.size > 0) == extent.is_sized && it.name != extent.name);
        std::iter::once(&*extent.name).chain(aliases.map(|alias| &*alias.name))
    }

    pub(crate) fn isa(&self, wave_size: WaveSize) -> Isa {
        Isa::new(self.object.target().processor, wave_size)
    }
}

impl fmt::Debug for Program<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.extents.iter().map(|extent| &extent.name).collect();
        f.debug_struct("Program").field("object", self.object).field("functions", &names).finish()
    }
}
