//! The registers that code uses, in one function and in all that a kernel can reach.

use std::sync::OnceLock;

use index_vec::IndexVec;
use wavemend_decoder::{Class, Processor, Property, Registers, Role};

use super::call_graph::{self, Calls};
use super::convention::STACK_DESCRIPTOR;
use crate::code_object::{FunctionSymbol, RegisterCounts};
use crate::ir::{Exit, Function, FunctionId, Inst, Program, RegSet};

/// What a function itself uses and calls.
#[derive(Clone, Default)]
pub(crate) struct Usage {
    pub counts: RegisterCounts,
    /// VCC, `flat_scratch` and `xnack_mask`, a bit for each word. Before gfx10 they take SGPRs.
    pub special: u8,
    pub uses_vcc: bool,
    /// Whether it indexes vector registers, and so may use more than it names.
    pub is_indexed: bool,
    /// The most registers that it can have spilled: those that it stores where spills go.
    pub max_spills: u32,
    pub calls: Calls,
    /// Whether it may run code that was not read, in this object or another.
    pub runs_unread_code: bool,
}

/// The [`Usage`] of each function of a program. It decodes a function when it first needs to.
pub(crate) struct Usages<'a> {
    pub program: &'a Program<'a>,
    usages: IndexVec<FunctionId, OnceLock<Usage>>,
}

impl<'a> Usages<'a> {
    pub(crate) fn new(program: &'a Program<'a>) -> Self {
        Self { program, usages: program.function_ids().map(|_| OnceLock::new()).collect() }
    }

    /// Puts an edited version of a function in its place.
    pub(crate) fn replace(&mut self, function: FunctionId, usage: Usage) {
        self.usages[function] = usage.into();
    }

    pub(crate) fn is_kernel(&self, function: FunctionId) -> bool {
        self.program.extents[function].is_kernel()
    }

    pub(crate) fn of(&self, function: FunctionId) -> &Usage {
        self.usages[function]
            .get_or_init(|| Usage::of(self.program, &self.program.function(function)))
    }

    /// `roots` and every function that they may reach.
    pub(crate) fn reachable_from(
        &self,
        roots: impl IntoIterator<Item = FunctionId>,
    ) -> Vec<FunctionId> {
        call_graph::reachable(self.program, roots, |function| &self.of(function).calls)
    }

    /// The functions that a kernel may run. An empty kernel may share an address, and runs none.
    pub(crate) fn run_by(&self, kernel: &FunctionSymbol<'_>) -> Vec<FunctionId> {
        let is_its_code = |&id: &FunctionId| kernel.size > 0 || !self.program.extents[id].is_sized;
        self.reachable_from(self.program.function_at(kernel.entry).filter(is_its_code))
    }

    /// The registers and flags of these functions together.
    pub(crate) fn total(&self, functions: &[FunctionId]) -> Usage {
        let mut total = Usage::default();
        functions.iter().for_each(|&function| total.include(self.of(function)));
        total
    }
}

impl Usage {
    pub(crate) fn of(program: &Program<'_>, function: &Function) -> Self {
        let mut exits = function.cfg.order.iter().map(|&block| function.cfg[block].exit);
        let runs_unread_code = !function.obstacles.is_empty()
            || exits.any(|exit| {
                matches!(exit, Exit::Call(None) | Exit::TailCall(None) | Exit::Unknown)
            });
        let mut usage =
            Self { runs_unread_code, calls: Calls::of(program, function), ..Self::default() };
        let mut named = RegSet::EMPTY;
        for (_, inst) in function.reachable_insts() {
            function.accesses(inst).iter().for_each(|access| named.insert(access.registers));
            usage.is_indexed |= inst.may_be_relative() && inst.is(Class::VALU);
            usage.max_spills += spillable_registers(function, inst);
        }
        named.iter().for_each(|register| usage.add(function.isa.processor(), register));
        usage
    }

    fn add(&mut self, processor: Processor, registers: Registers) {
        let numbered = processor.numbered_sgprs();
        let has_special = processor.has(Property::AllocatedSgprs);
        let special = if has_special { Registers::VCC.indices().end as u16 - numbered } else { 0 };
        let top = |file| count_up_to(registers, file);
        let used = RegisterCounts::new(
            top(Registers::VGPRS),
            top(Registers::AGPRS),
            top(Registers::scalar(0, numbered)),
        );
        self.counts = self.counts.max(used);
        self.special |= (1 << top(Registers::scalar(numbered, special))) >> 1;
        self.uses_vcc |= registers.overlaps(Registers::VCC);
    }

    /// Adds the registers and flags of `other`.
    pub(crate) fn include(&mut self, other: &Self) {
        self.counts = self.counts.max(other.counts);
        self.special |= other.special;
        self.uses_vcc |= other.uses_vcc;
        self.is_indexed |= other.is_indexed;
        self.runs_unread_code |= other.runs_unread_code;
    }

    /// Whether it may use AGPRs that no instruction that was read names.
    pub(crate) fn may_hide_agprs(&self) -> bool {
        self.runs_unread_code || self.is_indexed && self.counts.agprs > 0
    }
}

/// How many registers of `file` there are up to the last of `used`, that one included.
pub(crate) fn count_up_to(used: Registers, file: Registers) -> u16 {
    used.intersection(file).map_or(0, |used| used.first() + used.count() - file.first())
}

/// LLVM spills SGPRs to lanes of a VGPR, and VGPRs to AGPRs or to the stack.
fn spillable_registers(function: &Function, inst: &Inst) -> u32 {
    if inst.is(Class::WRITELANE | Class::ACC_WRITE) {
        return 1;
    }
    if inst.is(Class::STORE) && is_stack_access(function, inst) {
        function.registers(inst, Role::Data).map_or(1, |it| it.count().into())
    } else {
        0
    }
}

pub(crate) fn is_stack_access(function: &Function, inst: &Inst) -> bool {
    inst.is(Class::SCRATCH)
        || inst.is(Class::BUFFER) && function.registers(inst, Role::Base) == Some(STACK_DESCRIPTOR)
}
