//! Finds each function's wave size. Only a kernel records its own.

use rayon::prelude::*;
use wavemend_decoder::{Access, Class, Operation, Property, Registers, Role, WaveSize};

use super::extents;
use crate::ir::{Extent, Function, Inst, Program};

/// The sizes that a function is seen to run in.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Sizes {
    wave32: bool,
    wave64: bool,
}

impl Sizes {
    fn with(self, size: WaveSize) -> Self {
        Self {
            wave32: self.wave32 || size == WaveSize::Wave32,
            wave64: self.wave64 || size == WaveSize::Wave64,
        }
    }

    fn only(self) -> Option<WaveSize> {
        let size = if self.wave32 { WaveSize::Wave32 } else { WaveSize::Wave64 };
        (self.wave32 != self.wave64).then_some(size)
    }
}

impl FromIterator<WaveSize> for Sizes {
    fn from_iter<All: IntoIterator<Item = WaveSize>>(sizes: All) -> Self {
        sizes.into_iter().fold(Self::default(), Self::with)
    }
}

/// Sets the size of each function that is no kernel. Where nothing decides, it is wave32 and
/// marked as assumed.
pub(super) fn assign(program: &mut Program<'_>) {
    let processor = program.object.target().processor;
    if !(processor.has(Property::Wave32) && processor.has(Property::Wave64)) {
        return;
    }
    let kernels = program.extents.iter().filter(|it| it.is_kernel());
    let of_kernels: Sizes = kernels.map(|kernel| kernel.wave_size).collect();
    let sizes: Vec<Option<WaveSize>> = if let Some(size) = of_kernels.only() {
        vec![Some(size); program.extents.len()]
    } else if of_kernels == Sizes::default() {
        from_code(program)
    } else {
        from_callers(program)
    };
    for (extent, size) in program.extents.iter_mut().zip(sizes) {
        extent.wave_size = size.unwrap_or(WaveSize::Wave32);
        extent.is_wave_size_assumed = size.is_none();
    }
}

/// A function that does not show its size has that of the others, if they agree.
fn from_code(program: &Program<'_>) -> Vec<Option<WaveSize>> {
    let shown: Vec<_> = program.extents().par_iter().map(|it| shown_by_exec(program, it)).collect();
    let usual = shown.iter().flatten().copied().collect::<Sizes>().only();
    shown.into_iter().map(|size| size.or(usual)).collect()
}

/// For an object with kernels of both sizes.
fn from_callers(program: &Program<'_>) -> Vec<Option<WaveSize>> {
    let extents = program.extents();
    let mut sizes = vec![Sizes::default(); extents.len()];
    let mut pending = Vec::new();
    for (position, kernel) in extents.iter().enumerate().filter(|it| it.1.is_kernel()) {
        sizes[position] = sizes[position].with(kernel.wave_size);
        pending.push((position, kernel.wave_size));
    }
    if pending.len() == extents.len() {
        pending.clear();
    }
    while let Some((caller, size)) = pending.pop() {
        let extent = &extents[caller];
        for target in extents::possible_callees(extent, &program.lift(extent)) {
            let target = program.object.got_entry(target).unwrap_or(target);
            let Some(callee) = program.function_at(target).map(|id| id.index()) else { continue };
            if !extents[callee].is_kernel() && sizes[callee] != sizes[callee].with(size) {
                sizes[callee] = sizes[callee].with(size);
                pending.push((callee, size));
            }
        }
    }
    let decide = |(extent, sizes): (&Extent<'_>, Sizes)| match sizes == Sizes::default() {
        true => shown_by_exec(program, extent),
        false => sizes.only(),
    };
    extents.iter().zip(sizes).map(decide).collect()
}

/// The first scalar instruction that works on EXEC shows how wide that is.
fn shown_by_exec(program: &Program<'_>, extent: &Extent<'_>) -> Option<WaveSize> {
    let (isa, mut code) = (program.isa(extent.wave_size), extent.bytes);
    let is_exec = |it: &&Access| it.is_write && it.registers.first() == Registers::EXEC.first();
    loop {
        let shape = isa.skim(code).ok()?;
        if shape.class().intersects(Class::SALU) {
            let effects = shape.instruction(code).effects();
            match effects.accesses().iter().find(is_exec).map(|it| it.registers.count()) {
                Some(2) => return Some(WaveSize::Wave64),
                // Wave64 code may set each half apart.
                Some(_) if shape.operation() != Operation::Move => return Some(WaveSize::Wave32),
                _ => {}
            }
        }
        code = &code[shape.size()..];
    }
}

/// Whether the function, read as wave32, has an instruction that wave64 does not allow.
pub(super) fn needs_wave32(function: &Function) -> bool {
    let has_odd_mask = |inst: &Inst| {
        function.accesses(inst).iter().any(|access| {
            let is_mask = matches!(access.role, Role::Mask | Role::CarryOut)
                || inst.is(Class::VALU) && inst.is(Class::COMPARE) && access.role == Role::Dst;
            is_mask && access.registers.first() % 2 == 1
        })
    };
    function.reachable_insts().any(|(_, inst)| inst.is(Class::VOPD) || has_odd_mask(inst))
}
