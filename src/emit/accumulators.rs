//! Divides a wave's vector registers into VGPRs and AGPRs, from gfx90a to gfx950.
//!
//! The hardware puts a0 at `accum_offset` in one allocation. Nothing stops code from naming VGPRs
//! beyond that, and then a0 is one of them.

use wavemend_decoder::Registers;

use crate::code_object::{FunctionSymbol, Kernel, KernelDescriptor};
use crate::edits::RegisterCounts;
use crate::map::Map;
use crate::usage::{CallGraph, count_up_to};

/// Of each kind.
const MAX_REGISTERS: u32 = 256;

/// Where a kernel's AGPRs are to start, and how many it needs.
pub(super) struct Split {
    pub offset: u32,
    pub agprs: u32,
}

/// The names by which code uses one register of the allocation.
#[derive(Clone, Copy, Default)]
struct Names {
    vgpr: bool,
    agpr: bool,
}

impl Names {
    fn are_both(self) -> bool {
        self.vgpr && self.agpr
    }
}

/// By register of the allocation.
struct Uses {
    /// By the code of the original object.
    old: Vec<Names>,
    all: Vec<Names>,
    /// Counted in dead code too, which the verifier cannot tell apart.
    agprs: u32,
}

/// `earlier` leads from the original object to the one in `graph`, if that is itself a rewrite.
pub(super) fn split(
    graph: &CallGraph<'_>,
    earlier: Option<&Map>,
    (symbol, kernel): (&FunctionSymbol<'_>, &Kernel),
    descriptor: &KernelDescriptor,
    wanted: RegisterCounts,
) -> Result<Option<Split>, String> {
    let offset =
        descriptor.accumulation_offset().filter(|&it| wanted.vgprs > it || wanted.agprs > 0);
    let Some(offset) = offset.map(u32::from) else { return Ok(None) };
    let reached = graph.run_by(symbol);
    let usage = graph.total(&reached);
    let uses = Uses::of(graph, &reached, earlier, offset as usize);

    let mut agprs = uses.agprs.max(kernel.noted_agprs).max(wanted.agprs.into());
    if usage.may_hide_agprs() {
        agprs = agprs.max(u32::from(descriptor.allocated_vgprs()).saturating_sub(offset));
    }
    let agprs = agprs.min(MAX_REGISTERS);

    // Code that uses a register under both names may rely on it, so its AGPRs cannot move.
    if uses.old.iter().any(|names| names.are_both()) {
        let is_clash = |&at: &usize| uses.all[at].are_both() && !uses.old[at].are_both();
        return match (0..uses.all.len()).find(is_clash) {
            Some(at) => Err(format!(
                "v{at} and a{} are one register, and its AGPRs cannot move, since it already uses \
                 some of them as VGPRs",
                at - offset as usize
            )),
            None => Ok(Some(Split { offset, agprs })),
        };
    }

    let mut vgprs = u32::from(wanted.vgprs);
    if agprs > 0 {
        vgprs = vgprs.max(usage.counts.vgprs.into());
        // With no AGPRs so far, an index may reach any register that the kernel declares.
        if usage.is_indexed && kernel.noted_agprs == 0 && !uses.old.iter().any(|it| it.agpr) {
            vgprs = vgprs.max(kernel.vgprs.min(MAX_REGISTERS));
        }
    }
    Ok(Some(Split { offset: offset.max(vgprs.next_multiple_of(4)), agprs }))
}

impl Uses {
    fn of(graph: &CallGraph<'_>, reached: &[usize], earlier: Option<&Map>, offset: usize) -> Self {
        let unused = vec![Names::default(); 2 * MAX_REGISTERS as usize];
        let mut uses = Self { old: unused.clone(), all: unused, agprs: 0 };
        for &position in reached {
            let function = graph.program.lift(&graph.program.extents()[position]);
            for access in function.steps.iter().flat_map(|step| function.accesses(step)) {
                uses.agprs = uses.agprs.max(count_up_to(access.registers, Registers::AGPRS).into());
            }
            for (_, step) in function.live_steps() {
                let is_old = earlier.is_none_or(|map| map.old_address(step.address).is_some());
                for access in function.accesses(step) {
                    mark(&mut uses.all, access.registers, offset);
                    if is_old {
                        mark(&mut uses.old, access.registers, offset);
                    }
                }
            }
        }
        uses
    }
}

fn mark(names: &mut [Names], registers: Registers, offset: usize) {
    let numbers = |file: Registers| {
        let used = registers.intersection(file).into_iter().flat_map(Registers::indices);
        used.map(move |index| index - usize::from(file.first()))
    };
    numbers(Registers::VGPRS).for_each(|number| names[number].vgpr = true);
    numbers(Registers::AGPRS).for_each(|number| names[offset + number].agpr = true);
}
