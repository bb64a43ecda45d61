//! What a call uses and writes, through all the functions that it is seen to reach.

use std::sync::OnceLock;

use index_vec::IndexVec;
use wavemend_decoder::{Operation, Processor, Registers, Role};

use super::scratch;
use crate::analysis::usage::Usage;
use crate::analysis::{convention, lanes};
use crate::ir::{Exit, Function, FunctionId, InstId, Program, RegSet};

#[derive(Clone, Default)]
pub(super) struct Footprint {
    pub usage: Usage,
    /// The registers that its instructions name.
    pub named: RegSet,
    /// The registers that they may write.
    pub written: RegSet,
    pub uses_scratch: bool,
    /// Whether it puts anything in M0 but the -1 that opens all of LDS. Callers count on that value.
    pub changes_m0: bool,
}

impl Footprint {
    fn of(program: &Program<'_>, function: &Function) -> Self {
        let mut own = Self { usage: Usage::of(program, function), ..Self::default() };
        own.usage.runs_unread_code |= own.usage.calls.has_indirect_call;
        if !function.cfg.stranded.is_empty() {
            // Data may have passed for code, so nothing is known.
            own.usage = Usage { runs_unread_code: true, ..Usage::default() };
            return own;
        }
        for (_, inst) in function.reachable_insts() {
            function.accesses(inst).iter().for_each(|it| own.named.insert(it.registers));
            function.writes(inst).for_each(|it| own.written.insert(lanes::reach(inst, it)));
            own.uses_scratch |= scratch::is_scratch_instruction(inst);
            let opens_lds =
                || inst.operation == Operation::Move && inst.constant(Role::Src0) == Some(-1);
            own.changes_m0 |= function.overwrites(inst, Registers::M0) && !opens_lds();
        }
        own
    }

    /// What a caller that keeps LLVM's convention cannot use afterwards.
    pub(super) fn clobbered(&self, processor: Processor) -> RegSet {
        let kept = if self.changes_m0 { RegSet::EMPTY } else { Registers::M0.into() };
        self.written & (convention::temporaries(processor) - kept)
    }

    fn include(&mut self, other: &Self) {
        self.usage.include(&other.usage);
        self.named |= other.named;
        self.written |= other.written;
        self.uses_scratch |= other.uses_scratch;
        self.changes_m0 |= other.changes_m0;
    }
}

/// Each is worked out once, when it is first asked for.
pub(in crate::rules) struct Footprints {
    own: IndexVec<FunctionId, OnceLock<Box<Footprint>>>,
    whole: IndexVec<FunctionId, OnceLock<Box<Footprint>>>,
}

impl Footprints {
    pub(in crate::rules) fn new(program: &Program<'_>) -> Self {
        let empty = || program.function_ids().map(|_| OnceLock::new()).collect();
        Self { own: empty(), whole: empty() }
    }
}

pub(super) struct Callees<'a> {
    pub program: &'a Program<'a>,
    pub footprints: Footprints,
}

impl Callees<'_> {
    /// Of the function at `address`, with all that it calls.
    pub(super) fn footprint(&self, address: u64) -> Option<&Footprint> {
        let Self { program, footprints: Footprints { own, whole: wholes } } = self;
        let add_up = || {
            let mut whole = Box::<Footprint>::default();
            for (address, function) in program.callees_from([address], Exit::callee) {
                let Some(id) = program.function_at(address) else { continue };
                whole.include(own[id].get_or_init(|| Footprint::of(program, function).into()));
            }
            whole
        };
        Some(wholes[program.function_at(address)?].get_or_init(add_up))
    }

    /// The calls of `function` whose callee is known, by address.
    pub(super) fn called_by(&self, function: &Function) -> Vec<(InstId, &Footprint)> {
        if !function.cfg.exits().any(Exit::may_call) {
            return Vec::new();
        }
        function
            .calls()
            .filter_map(|(call, callee)| Some((call, self.footprint(callee?)?)))
            .collect()
    }
}
