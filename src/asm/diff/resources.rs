//! Compares what kernels ask of the hardware and the runtime.

use std::collections::HashMap;

use serde::Serialize;

use super::descriptor::{self, Stored};
use super::metadata::Notes;
use crate::code_object::{CodeObject, Kernel};
use crate::ir::Extent;
use crate::sizes::{self, SizeOptions};

/// A numeric property of a function that has changed.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize)]
#[non_exhaustive]
pub struct ResourceChange {
    /// The name of a field of [`Kernel`] or of the kernel descriptor, or `symbol_size`.
    pub resource: &'static str,
    /// What it was.
    pub old: u64,
    /// What it is.
    pub new: u64,
}

/// A change that is not numeric, such as one to a kernel's arguments.
#[derive(Clone, PartialEq, Eq, Debug, Serialize)]
#[non_exhaustive]
pub struct PropertyChange {
    /// A key of the metadata note, as in `.args[2]`; `kind`; or `descriptor+N`, for bits of no
    /// known field in the word at that offset.
    pub property: String,
    /// What it was; `None` if it is new.
    pub old: Option<String>,
    /// What it is; `None` if it is gone.
    pub new: Option<String>,
}

/// A kernel whose registers, memory or occupancy changed.
#[derive(Clone, PartialEq, Eq, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelChange {
    /// Its symbol.
    pub kernel: String,
    /// The figures that changed.
    pub changes: Vec<ResourceChange>,
}

const OCCUPANCY: &str = "occupancy";

/// A figure's name, its value, and the fields and keys that store it.
type Figure = (&'static str, fn(&Kernel) -> Option<u32>, &'static [&'static str]);

#[rustfmt::skip]
const FIGURES: [Figure; 8] = {
    use crate::code_object::descriptor_fields::*;
    [
        ("vgprs",              |it| Some(it.vgprs),         &[VGPR_BLOCKS, ACCUM_OFFSET, V2_VGPRS, ".vgpr_count", "NumVGPRs"]),
        ("agprs",              |it| Some(it.agprs),         &[".agpr_count"]),
        ("sgprs",              |it| it.sgprs,               &[SGPR_BLOCKS, V2_SGPRS, ".sgpr_count", "NumSGPRs"]),
        ("lds_bytes",          |it| Some(it.lds_bytes),     &[LDS_BYTES, ".group_segment_fixed_size", "GroupSegmentFixedSize"]),
        ("scratch_bytes",      |it| Some(it.scratch_bytes), &[SCRATCH_BYTES, ".private_segment_fixed_size", "PrivateSegmentFixedSize"]),
        ("wave_size",          |it| Some(it.wave_size),     &[WAVE32, ".wavefront_size", "WavefrontSize"]),
        ("max_workgroup_size", |it| it.max_workgroup_size,  &[".max_flat_workgroup_size", "MaxFlatWorkGroupSize"]),
        (OCCUPANCY,            |it| Some(it.occupancy),     &[]),
    ]
};

impl ResourceChange {
    /// Whether fewer waves fit on a SIMD.
    pub fn is_occupancy_loss(&self) -> bool {
        self.resource == OCCUPANCY && self.new < self.old
    }
}

impl PropertyChange {
    pub(super) fn between<T: PartialEq + ToString>(property: &str, old: T, new: T) -> Option<Self> {
        (old != new).then(|| Self {
            property: property.to_owned(),
            old: Some(old.to_string()),
            new: Some(new.to_string()),
        })
    }
}

fn figure_changes(old: &Kernel, new: &Kernel) -> Vec<ResourceChange> {
    let all = FIGURES.iter().filter_map(|&(resource, get, _)| {
        Some(ResourceChange { resource, old: get(old)?.into(), new: get(new)?.into() })
    });
    all.filter(|it| it.old != it.new).collect()
}

/// The kernels whose figures differ, between an object and its rewrite.
pub fn kernel_changes(old: &CodeObject<'_>, new: &CodeObject<'_>) -> Vec<KernelChange> {
    let [old, new] = [old, new].map(|it| sizes::kernels(it, &SizeOptions::default()));
    let mut namesakes: HashMap<&str, Vec<&Kernel>> = HashMap::new();
    old.iter().rev().for_each(|kernel| namesakes.entry(&kernel.name).or_default().push(kernel));
    let compare = |kernel: Kernel| {
        let changes = figure_changes(namesakes.get_mut(&*kernel.name)?.pop()?, &kernel);
        (!changes.is_empty()).then_some(KernelChange { kernel: kernel.name, changes })
    };
    new.into_iter().filter_map(compare).collect()
}

/// What the kernels of one object declare.
pub(super) struct Declarations<'a> {
    /// By address and name.
    kernels: HashMap<(u64, &'a str), (Kernel, Stored<'a>)>,
    notes: Notes<'a>,
}

impl<'a> Declarations<'a> {
    pub(super) fn read(object: &'a CodeObject<'a>) -> Self {
        let all = sizes::kernels(object, &SizeOptions::default());
        let kernels =
            all.into_iter().zip(object.kernel_symbols()).filter_map(|(kernel, (symbol, it))| {
                let bytes = object.elf().read(it.address(), it.size())?;
                Some(((symbol.address, &*symbol.name), (kernel, (it, bytes))))
            });
        Self { kernels: kernels.collect(), notes: Notes::read(object) }
    }

    /// Compares the function `name`, given its old and its new address.
    pub(super) fn compare(
        &self,
        new: &Self,
        name: &str,
        [old_address, new_address]: [u64; 2],
    ) -> (Vec<ResourceChange>, Vec<PropertyChange>) {
        let (before, after) =
            (self.kernels.get(&(old_address, name)), new.kernels.get(&(new_address, name)));
        let Some((before, after)) = before.zip(after) else {
            let [old, new] = [before, after].map(|it| it.map_or("function", |_| "kernel"));
            return (Vec::new(), PropertyChange::between("kind", old, new).into_iter().collect());
        };
        let mut resources = figure_changes(&before.0, &after.0);
        // If a figure changed, the fields and keys that store it are not listed as well.
        let changed =
            FIGURES.iter().filter(|figure| resources.iter().any(|it| it.resource == figure.0));
        let told: Vec<&str> = changed.flat_map(|figure| figure.2).copied().collect();
        let fields = descriptor::changes(before.1, after.1).into_iter();
        resources.extend(fields.filter(|it| !told.contains(&it.resource)));

        let mut properties = self.notes.kernel_changes(&new.notes, name);
        properties.retain(|it| !told.contains(&&*it.property));
        properties.extend(descriptor::other_changes(before.1, after.1));
        (resources, properties)
    }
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
