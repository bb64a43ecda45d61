//! The sizes and resources of functions: measured, checked against the code, and checked against
//! a manifest.

pub(crate) mod builds;
mod check;
mod consistency;
mod manifest;
mod matching;
mod problem;
mod resources;
#[cfg(test)]
mod tests;
mod update;

use std::collections::HashMap;
use std::fmt;

use rayon::prelude::*;
use serde::Serialize;
use wavemend_decoder::Target;

pub use self::check::{Check, Totals};
pub use self::manifest::Manifest;
pub use self::problem::{Problem, ProblemKind};
use self::resources::CalleeSpills;
pub(crate) use self::resources::kernels;
pub use self::update::Update;
use crate::analysis::usage::Usages;
use crate::code_object::{CodeObject, Kernel, Source};
use crate::ir::Program;
use crate::text::NameFilter;

/// What to measure.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SizeOptions {
    /// Globs over functions.
    pub functions: NameFilter,
    /// Whether to find each kernel's registers and memory, in its declarations and its code.
    pub resources: bool,
    /// Whether to look up where each function starts in its source.
    pub sources: bool,
    /// The X, Y and Z of the workgroup that every kernel is launched with, for its occupancy.
    pub workgroup: Option<[u32; 3]>,
    /// The bytes of LDS that a launch adds to every kernel's own.
    pub dynamic_lds: Option<u32>,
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
    #[serde(skip)]
    callee_spills: CalleeSpills,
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
    /// The most waves on one SIMD.
    Occupancy,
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
            Self::Occupancy => "occupancy",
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
            Quantity::Occupancy => Some(kernel?.occupancy.into()),
            Quantity::Spills => {
                Some(u64::from(kernel?.vgpr_spills?) + u64::from(kernel?.sgpr_spills?))
            }
        }
    }

    /// Why a kernel may use more than `budget`, although its [amount](Self::amount) is no more.
    fn doubt(&self, quantity: Quantity, budget: u64) -> Option<String> {
        let Some(kernel) = &self.resources else {
            let is_needed = self.is_kernel && quantity != Quantity::Size;
            return is_needed.then(|| "its resources were not measured".to_owned());
        };
        let Some(amount) = self.amount(quantity) else {
            return Some("the code object does not record it".to_owned());
        };
        match (quantity, &self.callee_spills) {
            (Quantity::Scratch, _) if kernel.dynamic_stack => {
                Some(format!("it has a dynamic stack beyond its fixed {amount} bytes"))
            }
            (Quantity::Spills, CalleeSpills::Unknown) => {
                Some("it may call code that could not be followed".to_owned())
            }
            (Quantity::Spills, CalleeSpills::AtMost(most, callee)) if amount + most > budget => {
                let callee = crate::text::demangle(callee);
                Some(format!("its callees, such as {callee}, may add up to {most} to its {amount}"))
            }
            _ => None,
        }
    }
}

/// Measures every function symbol, and checks its size against the code.
pub fn measure(object: &CodeObject<'_>, options: &SizeOptions) -> ObjectSizes {
    let program = Program::new(object);
    let mut kernels =
        if options.resources { measure_kernels(&program, options) } else { HashMap::new() };
    let (mut symbols, mut problems) = (Vec::new(), Vec::new());
    for stored in object.function_symbols().iter().filter(|it| options.functions.matches(&it.name))
    {
        let (resources, callee_spills) = kernels.remove(&(stored.address, &*stored.name)).unzip();
        let symbol = Symbol {
            name: stored.name.to_string(),
            address: stored.address,
            size: consistency::size_of(&program, stored),
            is_kernel: stored.descriptor.is_some(),
            resources: resources.map(Box::new),
            callee_spills: callee_spills.unwrap_or_default(),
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

/// By address and name.
fn measure_kernels<'a>(
    program: &Program<'a>,
    options: &SizeOptions,
) -> HashMap<(u64, &'a str), (Kernel, CalleeSpills)> {
    let (object, usages) = (program.object(), Usages::new(program));
    let kernels: Vec<_> = object.kernels().into_iter().zip(object.kernel_symbols()).collect();
    (kernels.into_par_iter())
        .filter(|(kernel, _)| options.functions.matches(&kernel.name))
        .map(|(mut kernel, (symbol, descriptor))| {
            kernel.add_launch(&descriptor, options.workgroup, options.dynamic_lds);
            let spills = resources::measure(&usages, symbol, &descriptor, &mut kernel);
            ((symbol.address, &*symbol.name), (kernel, spills))
        })
        .collect()
}

/// The symbols whose size disagrees with their code or with their other table, each with the size
/// that it should have.
pub(crate) fn corrections<'a>(program: &Program<'a>) -> Vec<(&'a str, u64, u64)> {
    let symbols = program.object().function_symbols().iter();
    symbols
        .filter_map(|it| Some((&*it.name, it.address, consistency::corrected_size(program, it)?)))
        .collect()
}
