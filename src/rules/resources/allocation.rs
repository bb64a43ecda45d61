//! The registers that a kernel and its callees name, against those that its descriptor allocates.

use wavemend_decoder::Registers;

use super::{Kernel, first_inst};
use crate::analysis::usage::Usage;
use crate::code_object::RegisterCounts;
use crate::ir::{InstId, RegSet};
use crate::rules::registry::{UNALLOCATED_REGISTER, VGPR_AGPR_OVERLAP};
use crate::rules::{Remedy, Rule, Severity, Violation};

pub(super) fn vector_registers(kernel: &Kernel<'_>) -> Option<Violation> {
    let descriptor = kernel.descriptor;
    let vgprs = descriptor.usable_vgprs()?;
    let agprs = vgprs.saturating_sub(descriptor.accumulation_offset().unwrap_or(0));
    let outside = [from(Registers::VGPRS, vgprs), from(Registers::AGPRS, agprs)];
    if !outside.iter().any(|&run| kernel.may_name(run)) {
        return None;
    }
    let found = kernel.first_use(&outside)?;

    let used = kernel.usage().counts;
    let remedy = Remedy::Allocate(RegisterCounts::new(used.vgprs, used.agprs, 0));
    let remark = match found.registers.overlaps(Registers::AGPRS) {
        true => format!("the kernel has {agprs} AGPRs"),
        false => format!("the kernel has {vgprs} VGPRs"),
    };
    Some(found.violation(UNALLOCATED_REGISTER, Severity::Error, remedy, remark))
}

/// VCC, `xnack_mask` and `flat_scratch` take the top of the allocation, in that order downwards.
pub(super) fn scalar_registers(kernel: &Kernel<'_>) -> Option<Violation> {
    /// All three pairs.
    const MAX_RESERVED: u16 = 6;
    let processor = kernel.descriptor.processor();
    let allocated = kernel.descriptor.usable_sgprs()?;
    let numbered = Registers::scalar(0, processor.numbered_sgprs());
    if !kernel.may_name(from(numbered, allocated - MAX_RESERVED)) {
        return None;
    }

    // By register number, the pairs lie in the same order below the end of VCC.
    let top = Registers::VCC.indices().end as u16;
    let pair = |size: u16| Registers::scalar(top - size, 2);
    let mut sizes = [MAX_RESERVED, 4, 2].into_iter().filter(|&size| {
        !numbered.overlaps(pair(size))
            && kernel.may_name(pair(size))
            && kernel.may_name(from(numbered, allocated - size))
    });
    let reserved = sizes.find(|&size| kernel.first_use(&[pair(size)]).is_some()).unwrap_or(0);
    let taken = from(numbered, allocated - reserved);
    let found = kernel.may_name(taken).then(|| kernel.first_use(&[taken]))??;

    let used = kernel.usage().counts.sgprs;
    let (found, severity, remark) = match kernel.first_use(&[from(numbered, allocated)]) {
        Some(found) => (found, Severity::Error, format!("the kernel has {allocated} SGPRs")),
        None => {
            let owners = if reserved == 2 { "VCC takes" } else { "VCC and its like take" };
            let remark = format!("{owners} the last {reserved} of the kernel's {allocated} SGPRs");
            (found, Severity::Warning, remark)
        }
    };
    let remedy = Remedy::Allocate(RegisterCounts::new(0, 0, used));
    Some(found.violation(UNALLOCATED_REGISTER, severity, remedy, remark))
}

/// Code may mean to reach a register under both names, so nothing is moved.
pub(super) fn overlap(kernel: &Kernel<'_>) -> Option<Violation> {
    let offset = kernel.descriptor.accumulation_offset()?;
    if !(kernel.may_name(from(Registers::VGPRS, offset)) && kernel.may_name(Registers::AGPRS)) {
        return None;
    }
    let function = kernel.function;
    let accesses = function.reachable_insts().flat_map(|(_, inst)| function.accesses(inst));
    let mut named: RegSet = accesses.map(|access| access.registers).collect();
    kernel.calls.iter().for_each(|(_, callee)| named |= callee.named);

    let vgpr = *named.vgprs_named_as_agprs(offset).first()?;
    let found = kernel.first_use(&[Registers::vector(vgpr, 1)])?;
    let remark = format!("with accum_offset {offset} it is also a{}", vgpr - offset);
    Some(found.violation(VGPR_AGPR_OVERLAP, Severity::Warning, Remedy::Manual, remark))
}

/// The registers of a file from its `first` on.
fn from(file: Registers, first: u16) -> Registers {
    Registers::new(file.first() + first, file.count().saturating_sub(first))
}

/// An instruction that names some registers, or a call of code that does.
struct Use {
    inst: InstId,
    registers: Registers,
    is_in_callee: bool,
}

impl Use {
    fn violation(
        self,
        rule: &'static Rule,
        severity: Severity,
        remedy: Remedy,
        remark: String,
    ) -> Violation {
        let remark =
            if self.is_in_callee { format!("a callee uses it, and {remark}") } else { remark };
        Violation::new(rule, severity, self.inst, remedy).through(self.registers).remarking(remark)
    }
}

impl Kernel<'_> {
    fn first_use(&self, runs: &[Registers]) -> Option<Use> {
        let among = |named: Registers| runs.iter().find_map(|run| run.intersection(named));
        let own = first_inst(self.function, |inst| {
            self.function.accesses(inst).iter().find_map(|access| among(access.registers))
        });
        let own = own.map(|(inst, registers)| Use { inst, registers, is_in_callee: false });
        own.or_else(|| {
            self.calls.iter().find_map(|&(inst, callee)| {
                let registers = (callee.named & runs.iter().copied().collect()).iter().next()?;
                Some(Use { inst, registers, is_in_callee: true })
            })
        })
    }

    /// Its own, and that of the callees that are known.
    fn usage(&self) -> Usage {
        let mut usage = Usage::of(self.program, self.function);
        self.calls.iter().for_each(|it| usage.include(&it.1.usage));
        usage
    }
}
