//! Compares what kernels ask of the hardware.

use std::collections::HashMap;

use serde::Serialize;

use crate::lift::Extent;
use crate::{CodeObject, Kernel};

/// One figure of a function that is not what it was.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize)]
#[non_exhaustive]
pub struct ResourceChange {
    /// The name of a field of [`Kernel`], or `symbol_size`.
    pub resource: &'static str,
    /// What it was.
    pub old: u64,
    /// What it is.
    pub new: u64,
}

#[derive(Serialize)]
pub(crate) struct KernelChange {
    pub kernel: String,
    pub changes: Vec<ResourceChange>,
}

const OCCUPANCY: &str = "occupancy";

fn figures(kernel: &Kernel) -> [(&'static str, Option<u32>); 8] {
    [
        ("vgprs", Some(kernel.vgprs)),
        ("agprs", Some(kernel.agprs)),
        ("sgprs", kernel.sgprs),
        ("lds_bytes", Some(kernel.lds_bytes)),
        ("scratch_bytes", Some(kernel.scratch_bytes)),
        ("wave_size", Some(kernel.wave_size)),
        ("max_workgroup_size", kernel.max_workgroup_size),
        (OCCUPANCY, Some(kernel.occupancy)),
    ]
}

impl ResourceChange {
    /// Whether fewer waves fit on a SIMD.
    pub fn is_occupancy_loss(&self) -> bool {
        self.resource == OCCUPANCY && self.new < self.old
    }
}

/// The kernels of both objects whose figures differ.
pub(crate) fn changes(old: &CodeObject<'_>, new: &CodeObject<'_>) -> Vec<KernelChange> {
    let old: HashMap<_, _> =
        old.kernels().into_iter().map(|it| (it.name.clone(), figures(&it))).collect();
    let compare = |kernel: Kernel| {
        let pairs = old.get(&kernel.name)?.iter().zip(figures(&kernel));
        let all = pairs.filter_map(|(&(resource, old), (_, new))| {
            Some(ResourceChange { resource, old: old?.into(), new: new?.into() })
        });
        let changes: Vec<ResourceChange> = all.filter(|it| it.old != it.new).collect();
        (!changes.is_empty()).then_some(KernelChange { kernel: kernel.name, changes })
    };
    new.kernels().into_iter().filter_map(compare).collect()
}

/// A symbol that gained or lost its size. Any other change of size is one of code.
pub(super) fn symbol_size(old: &Extent<'_>, new: &Extent<'_>) -> Option<ResourceChange> {
    let size = |extent: &Extent<'_>| if extent.is_sized { extent.end - extent.symbol } else { 0 };
    (old.is_sized != new.is_sized).then(|| ResourceChange {
        resource: "symbol_size",
        old: size(old),
        new: size(new),
    })
}
