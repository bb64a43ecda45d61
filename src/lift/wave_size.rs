//! Finds each function's wave size. Only a kernel records its own.

use rayon::prelude::*;
use wavemend_decoder::{Class, Operation, Property, Registers, Role, WaveSize};

use super::extents;
use crate::ir::{Extent, Function, Inst, Program};

const EXEC_HI: Registers = Registers::new(Registers::EXEC.first() + 1, 1);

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

    fn union(self, other: Self) -> Self {
        Self { wave32: self.wave32 || other.wave32, wave64: self.wave64 || other.wave64 }
    }

    fn is_empty(self) -> bool {
        !self.wave32 && !self.wave64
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

/// What a function's own code says of its size.
#[derive(Clone, Copy, Default)]
struct Evidence {
    /// The widths in which it writes EXEC.
    sizes: Sizes,
    /// This is only a hint, since wave32 code may read all of EXEC too.
    reads_exec_hi: bool,
}

/// Sets the size of each function that is no kernel. Where nothing decides, or the evidence
/// conflicts, it is wave32 and marked as assumed, so that both sizes are checked.
pub(super) fn assign(program: &mut Program<'_>) {
    let processor = program.object.target().processor;
    if !(processor.has(Property::Wave32) && processor.has(Property::Wave64)) {
        return;
    }
    let extents = program.extents();
    if extents.iter().all(Extent::is_kernel) {
        return;
    }
    let evidence: Vec<_> = extents.par_iter().map(|it| evidence_in(program, it)).collect();
    let of_kernels: Sizes =
        extents.iter().filter(|it| it.is_kernel()).map(|kernel| kernel.wave_size).collect();
    let of_object = evidence.iter().fold(of_kernels, |all, it| all.union(it.sizes));
    // Following calls takes time, and changes nothing where all the code agrees.
    let is_mixed =
        of_object.wave32 && (of_object.wave64 || evidence.iter().any(|it| it.reads_exec_hi));
    let callers = match is_mixed {
        true => of_callers(program, &evidence),
        false => vec![Sizes::default(); extents.len()],
    };
    for ((extent, own), callers) in program.extents.iter_mut().zip(evidence).zip(callers) {
        if extent.is_kernel() {
            continue;
        }
        let sizes = if !callers.is_empty() {
            // Wave64 code may write only the low half, so that does not contradict a caller.
            callers.union(Sizes { wave32: false, ..own.sizes })
        } else if !own.sizes.is_empty() {
            of_kernels.only().map_or(own.sizes, |size| own.sizes.with(size))
        } else if own.reads_exec_hi && of_object.wave32 {
            of_object.with(WaveSize::Wave64)
        } else {
            of_object
        };
        extent.wave_size = sizes.only().unwrap_or(WaveSize::Wave32);
        extent.is_wave_size_assumed = sizes.only().is_none();
    }
}

/// The sizes in which each function is reached from a kernel, or from code that shows wave64.
fn of_callers(program: &Program<'_>, evidence: &[Evidence]) -> Vec<Sizes> {
    let extents = program.extents();
    let mut sizes = vec![Sizes::default(); extents.len()];
    let mut pending = Vec::new();
    for (position, (extent, own)) in extents.iter().zip(evidence).enumerate() {
        if extent.is_kernel() {
            pending.push((position, Sizes::default().with(extent.wave_size)));
        } else if own.sizes.wave64 {
            pending.push((position, own.sizes));
        }
    }
    while let Some((caller, passed)) = pending.pop() {
        let extent = &extents[caller];
        for target in extents::possible_callees(extent, &program.lift(extent)) {
            let target = program.object.got_entry(target).unwrap_or(target);
            let Some(callee) = program.function_at(target).map(|id| id.index()) else { continue };
            let joined = sizes[callee].union(passed);
            if callee != caller && !extents[callee].is_kernel() && sizes[callee] != joined {
                sizes[callee] = joined;
                pending.push((callee, passed));
            }
        }
    }
    sizes
}

/// Looks at every instruction that can name EXEC, since wave64 code may treat each half apart.
fn evidence_in(program: &Program<'_>, extent: &Extent<'_>) -> Evidence {
    let mut found = Evidence::default();
    if extent.is_kernel() {
        return found;
    }
    // In wave32 no implicit operand takes in the high half.
    let (isa, mut code) = (program.isa(WaveSize::Wave32), extent.bytes);
    while !code.is_empty() {
        let Ok(shape) = isa.skim(code) else {
            // Code may go on after data.
            code = code.get(4..).unwrap_or_default();
            continue;
        };
        if shape.class().intersects(Class::SALU | Class::READLANE | Class::READFIRSTLANE) {
            let is_scalar = shape.class().intersects(Class::SALU);
            let effects = shape.instruction(code).effects();
            for access in effects.accesses() {
                if access.registers.overlaps(EXEC_HI) {
                    found.sizes.wave64 |= access.is_write;
                    found.reads_exec_hi |= is_scalar && !access.is_write;
                } else if access.is_write && access.registers.overlaps(Registers::EXEC) {
                    // Compilers split a move of 64 bits in two.
                    found.sizes.wave32 |= is_scalar && shape.operation() != Operation::Move;
                }
            }
        }
        code = &code[shape.size()..];
    }
    found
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
