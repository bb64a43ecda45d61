//! The sizes and resources of functions: measured, checked against the code, and checked against
//! a manifest.

mod check;
mod consistency;
mod manifest;
mod matching;
mod problem;
#[cfg(test)]
mod tests;
mod update;

use std::collections::HashMap;
use std::fmt;

use serde::Serialize;
use wavemend_decoder::Target;

pub use self::check::Check;
pub use self::manifest::Manifest;
pub use self::problem::{Problem, ProblemKind};
pub use self::update::Update;
use crate::NameFilter;
use crate::code_object::{CodeObject, Kernel, Source};
use crate::lift::Program;

/// What to measure.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SizeOptions {
    /// Globs over functions.
    pub functions: NameFilter,
    /// Whether to read each kernel's registers and memory from the metadata.
    pub resources: bool,
    /// Whether to look up where each function starts in its source.
    pub sources: bool,
}

/// The functions of one code object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ObjectSizes {
    /// Where the object lies in its container. [`measure`] leaves it for the caller to fill in.
    pub member: Option<String>,
    /// What the object was built for.
    pub target: Target,
    /// By address.
    pub symbols: Vec<Symbol>,
    /// Sizes that disagree with the object itself.
    pub problems: Vec<Problem>,
}

/// A function symbol.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Symbol {
    /// As stored.
    pub name: String,
    /// The symbol's value.
    pub address: u64,
    /// In bytes. Where the symbol says 0, this is the extent of its code.
    pub size: u64,
    /// Whether it has a kernel descriptor.
    #[serde(rename = "kernel")]
    pub is_kernel: bool,
    /// What a kernel uses, if that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Box<Kernel>>,
    /// The source line of its first instruction, if that was asked for.
    #[serde(skip)]
    pub source: Option<Box<Source>>,
}

/// What a manifest can limit.
#[derive(Copy, Clone, PartialEq, Eq, Hash, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Quantity {
    /// Bytes of code.
    Size,
    /// Vector registers.
    Vgprs,
    /// Accumulation registers.
    Agprs,
    /// Scalar registers.
    Sgprs,
    /// Bytes of LDS for each workgroup.
    Lds,
    /// Bytes of scratch for each work-item.
    Scratch,
    /// Spilled registers, vector and scalar together.
    Spills,
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Size => "size",
            Self::Vgprs => "VGPR count",
            Self::Agprs => "AGPR count",
            Self::Sgprs => "SGPR count",
            Self::Lds => "LDS size",
            Self::Scratch => "scratch size",
            Self::Spills => "spill count",
        })
    }
}

impl Symbol {
    /// `None` for a resource that the object does not record, or that was not measured.
    pub(crate) fn amount(&self, quantity: Quantity) -> Option<u64> {
        let kernel = self.resources.as_deref();
        match quantity {
            Quantity::Size => Some(self.size),
            Quantity::Vgprs => Some(kernel?.vgprs.into()),
            Quantity::Agprs => Some(kernel?.agprs.into()),
            Quantity::Sgprs => kernel?.sgprs.map(u64::from),
            Quantity::Lds => Some(kernel?.lds_bytes.into()),
            Quantity::Scratch => Some(kernel?.scratch_bytes.into()),
            Quantity::Spills => {
                let counts = [kernel?.vgpr_spills, kernel?.sgpr_spills].into_iter().flatten();
                counts.map(u64::from).reduce(|sum, count| sum + count)
            }
        }
    }
}

/// Measures every function symbol, and checks its size against the code.
pub fn measure(object: &CodeObject<'_>, options: &SizeOptions) -> ObjectSizes {
    let program = Program::new(object);
    let kernels = if options.resources { object.kernels() } else { Vec::new() };
    let kernels: HashMap<&str, &Kernel> = kernels.iter().map(|it| (&*it.name, it)).collect();
    let (mut symbols, mut problems) = (Vec::new(), Vec::new());
    for stored in object.function_symbols().iter().filter(|it| options.functions.matches(&it.name))
    {
        let symbol = Symbol {
            name: stored.name.to_string(),
            address: stored.address,
            size: consistency::size_of(&program, stored),
            is_kernel: stored.descriptor.is_some(),
            resources: kernels.get(&*stored.name).map(|&kernel| Box::new(kernel.clone())),
            source: options
                .sources
                .then(|| object.source_line(stored.entry))
                .flatten()
                .map(Box::new),
        };
        let faults = consistency::faults(&program, stored);
        problems.extend(faults.map(|fault| fault.into_problem(object.target(), &symbol)));
        symbols.push(symbol);
    }
    ObjectSizes { member: None, target: object.target(), symbols, problems }
}

/// The symbols whose size disagrees with their code or with their other table, each with the size
/// that it should have.
pub(crate) fn corrections<'a>(program: &Program<'a>) -> Vec<(&'a str, u64, u64)> {
    let symbols = program.object().function_symbols().iter();
    symbols
        .filter_map(|it| Some((&*it.name, it.address, consistency::corrected_size(program, it)?)))
        .collect()
}
