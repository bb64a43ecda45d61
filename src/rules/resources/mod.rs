//! Checks code against its kernel descriptor, and follows values that nothing defines.
//!
//! These rules run on every kernel and almost never find anything, so each starts with a cheap test.

mod allocation;
mod arguments;
mod callees;
mod declarations;
mod ending;
mod exec_restore;
mod scratch;
mod undefined;
mod uses;
mod wave_size;
mod work_items;

use wavemend_decoder::Registers;

pub(super) use self::callees::Footprints;
use self::callees::{Callees, Footprint};
use super::registry::*;
use super::{Query, Rule, Severity, Violation};
use crate::code_object::{KernelDescriptor, KernelNote};
use crate::ir::{Function, Inst, InstId, Program};

/// A function with a descriptor, as the checks see it.
struct Kernel<'a> {
    program: &'a Program<'a>,
    function: &'a Function,
    descriptor: KernelDescriptor,
    note: Option<&'a KernelNote>,
    /// The calls whose callee is known, by address.
    calls: Vec<(InstId, &'a Footprint)>,
    /// 1 just past the last register of each operand, in unreachable code too.
    operand_ends: [u8; Registers::LIMIT + 1],
}

impl<'a> Kernel<'a> {
    fn new(resources: &'a Resources<'a>, function: &'a Function) -> Option<Self> {
        let (program, descriptor) = (resources.program, function.descriptor()?);
        let mut operand_ends = [0; Registers::LIMIT + 1];
        function.all_accesses().iter().for_each(|it| operand_ends[it.registers.indices().end] = 1);
        let note = program.object().kernel_note(function.name());
        let calls = resources.callees.called_by(function);
        Some(Self { program, function, descriptor, note, calls, operand_ends })
    }

    /// A quick test, for a run past whose end no operand reaches.
    fn may_name(&self, run: Registers) -> bool {
        self.operand_ends[1..][run.indices()].contains(&1)
            || self.calls.iter().any(|(_, callee)| callee.named.overlaps(run))
    }
}

/// Each finds the first place where a kernel breaks a rule, since one change usually cures them all.
type Check = fn(&Kernel<'_>) -> Option<Violation>;

const CHECKS: &[(&Rule, Check)] = &[
    (UNALLOCATED_REGISTER, allocation::vector_registers),
    (UNALLOCATED_REGISTER, allocation::scalar_registers),
    (VGPR_AGPR_OVERLAP, allocation::overlap),
    (UNALLOCATED_SCRATCH, scratch::check),
    (KERNARG_OUT_OF_BOUNDS, arguments::check),
    (WAVE_SIZE, wave_size::check),
    (WORK_ITEM_ID, work_items::check),
    (DESCRIPTOR_MISMATCH, declarations::user_sgprs),
    (DESCRIPTOR_MISMATCH, declarations::note),
    (MISSING_ENDPGM, ending::runs_off),
];

pub(super) struct Resources<'a> {
    program: &'a Program<'a>,
    callees: Callees<'a>,
}

impl<'a> Resources<'a> {
    pub(super) fn new(program: &'a Program<'a>, footprints: Footprints) -> Self {
        Self { program, callees: Callees { program, footprints } }
    }

    pub(super) fn into_footprints(self) -> Footprints {
        self.callees.footprints
    }

    pub(super) fn check(&self, function: &Function, query: &Query<'_>) -> Vec<Violation> {
        let mut violations = Vec::new();
        // Where paths were lost, data may pass for code. Such a function is reported as unanalysed.
        if function.cfg.entries.is_empty() || !function.cfg.stranded.is_empty() {
            return violations;
        }
        let mut wanted = CHECKS.iter().filter(|row| query.wants(row.0, Severity::Error)).peekable();
        if let Some(kernel) = wanted.peek().and_then(|_| Kernel::new(self, function)) {
            violations.extend(wanted.filter_map(|(_, check)| check(&kernel)));
        }
        if query.wants(VGPR_AFTER_DEALLOC, Severity::Error) {
            violations.extend(ending::use_after_dealloc(function));
        }
        if query.wants(LATE_EXEC_RESTORE, Severity::Warning) {
            violations.extend(exec_restore::check(function));
        }
        if query.wants(UNDEFINED_VALUE, Severity::Warning) {
            violations.extend(undefined::check(function, &self.callees));
        }
        violations
    }
}

/// The reachable instruction with the lowest address for which `find` gives something.
fn first_inst<T>(
    function: &Function,
    mut find: impl FnMut(&Inst) -> Option<T>,
) -> Option<(InstId, T)> {
    let blocks = function.cfg.reachable_blocks().into_iter();
    let mut insts = blocks.flat_map(|block| function.enumerate(function.cfg[block].insts));
    insts.find_map(|(id, inst)| Some((id, find(inst)?)))
}
