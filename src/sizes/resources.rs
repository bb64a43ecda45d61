//! What kernels use, from their declarations and from the code that they can run.

use rayon::prelude::*;

use super::SizeOptions;
use crate::analysis::usage::Usages;
use crate::code_object::{CodeObject, FunctionSymbol, Kernel, KernelDescriptor};
use crate::ir::{FunctionId, Program};

/// What the functions that a kernel calls may add to its spills. No note records that.
#[derive(Clone, Debug, Default)]
pub(super) enum CalleeSpills {
    #[default]
    None,
    /// An upper bound, and the function that may spill the most.
    AtMost(u64, String),
    Unknown,
}

/// The kernels that `options` select. Where the note does not fit the descriptor, the code says
/// how many registers are in use.
pub(crate) fn kernels(object: &CodeObject<'_>, options: &SizeOptions) -> Vec<Kernel> {
    let all = object.kernels().into_iter().zip(object.kernel_symbols());
    let mut kernels: Vec<_> =
        all.filter(|(kernel, _)| options.functions.matches(&kernel.name)).collect();
    for (kernel, (_, descriptor)) in &mut kernels {
        kernel.add_launch(descriptor, options.workgroup, options.dynamic_lds);
    }
    if kernels.iter().any(|(kernel, _)| !kernel.is_note_consistent) {
        let program = Program::new(object);
        let usages = Usages::new(&program);
        let doubtful = kernels.par_iter_mut().filter(|(kernel, _)| !kernel.is_note_consistent);
        doubtful.for_each(|(kernel, (symbol, descriptor))| {
            count_registers(&usages, &usages.run_by(symbol), descriptor, kernel);
        });
    }
    kernels.into_iter().map(|(kernel, _)| kernel).collect()
}

/// For checking a budget, which does not trust the note.
pub(super) fn measure(
    usages: &Usages<'_>,
    symbol: &FunctionSymbol<'_>,
    descriptor: &KernelDescriptor,
    kernel: &mut Kernel,
) -> CalleeSpills {
    let reached = usages.run_by(symbol);
    count_registers(usages, &reached, descriptor, kernel);

    // Unread code in the kernel itself is covered by its note.
    let is_unknown = |&function: &FunctionId| {
        let usage = usages.of(function);
        usage.runs_unread_code && (usage.calls.has_indirect_call || !usages.is_kernel(function))
    };
    if reached.iter().any(is_unknown) {
        return CalleeSpills::Unknown;
    }
    let callees = reached.iter().filter(|&&function| !usages.is_kernel(function));
    let spills = callees.map(|&function| (u64::from(usages.of(function).max_spills), function));
    match spills.clone().max() {
        Some((1.., worst)) => {
            let name = usages.program.extents[worst].name.to_string();
            CalleeSpills::AtMost(spills.map(|it| it.0).sum(), name)
        }
        _ => CalleeSpills::None,
    }
}

fn count_registers(
    usages: &Usages<'_>,
    reached: &[FunctionId],
    descriptor: &KernelDescriptor,
    kernel: &mut Kernel,
) {
    let usage = usages.total(reached);
    let declared = match descriptor.accumulation_offset() {
        _ if kernel.is_note_consistent || !usage.may_hide_agprs() => kernel.noted_agprs,
        // gfx908 allocates as many AGPRs as VGPRs.
        None if descriptor.has_agprs() => kernel.vgprs,
        _ => kernel.agprs,
    };
    kernel.agprs = declared.max(usage.counts.agprs.into());
    kernel.vgprs = kernel.vgprs.max(descriptor.vgprs_for(usage.counts.vgprs.into(), kernel.agprs));
    let sgprs = u32::from(usage.counts.sgprs) + 2 * u32::from(usage.uses_vcc);
    kernel.sgprs = kernel.sgprs.map(|declared| declared.max(sgprs));
}
