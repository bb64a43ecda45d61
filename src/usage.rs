//! The registers that code uses, in one function and in all that a kernel can reach.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use wavemend_decoder::{Class, Family, Registers, Role};

use crate::code_object::FunctionSymbol;
use crate::edits::RegisterCounts;
use crate::lift::{Exit, Function, Kind, Program, Step};

/// What a function itself uses and calls.
#[derive(Default)]
pub(crate) struct Usage {
    pub counts: RegisterCounts,
    /// VCC, `flat_scratch` and `xnack_mask`, a bit for each word. Before gfx10 they take SGPRs.
    pub special: u8,
    pub uses_vcc: bool,
    /// Whether it indexes vector registers, and so may use more than it names.
    pub is_indexed: bool,
    /// The most registers that it can have spilled: those that it stores where spills go.
    pub max_spills: u32,
    /// Positions among the extents, sorted.
    pub callees: Vec<usize>,
    /// Whether control may pass to a function that is not known.
    pub has_indirect_call: bool,
    /// Whether it may run code that was not read, in this object or another.
    pub runs_unread_code: bool,
}

/// Looks into each function when it is first asked about. Functions go by their position among the
/// extents.
pub(crate) struct CallGraph<'a> {
    pub program: &'a Program<'a>,
    usages: Vec<OnceLock<Usage>>,
}

impl<'a> CallGraph<'a> {
    pub(crate) fn new(program: &'a Program<'a>) -> Self {
        Self { program, usages: program.extents().iter().map(|_| OnceLock::new()).collect() }
    }

    pub(crate) fn is_kernel(&self, position: usize) -> bool {
        matches!(self.program.extents()[position].kind, Kind::Kernel(_))
    }

    pub(crate) fn all_callees(&self) -> impl Iterator<Item = usize> {
        (0..self.usages.len()).filter(|&position| !self.is_kernel(position))
    }

    pub(crate) fn usage(&self, position: usize) -> &Usage {
        self.usages[position].get_or_init(|| {
            Usage::of(self.program, &self.program.lift(&self.program.extents()[position]))
        })
    }

    /// `roots` and all that they may call. A call through a pointer may reach any callee.
    pub(crate) fn reach(&self, mut roots: Vec<usize>) -> Vec<usize> {
        let mut reached = BTreeSet::new();
        let mut has_all = false;
        while let Some(position) = roots.pop() {
            if reached.insert(position) {
                let usage = self.usage(position);
                roots.extend(&usage.callees);
                if usage.has_indirect_call && !std::mem::replace(&mut has_all, true) {
                    roots.extend(self.all_callees());
                }
            }
        }
        reached.into_iter().collect()
    }

    /// The functions that a kernel may run. An empty kernel may share an address, and runs none.
    pub(crate) fn run_by(&self, kernel: &FunctionSymbol<'_>) -> Vec<usize> {
        let is_its_code = |&at: &usize| kernel.size > 0 || !self.program.extents()[at].is_sized;
        self.reach(self.program.position_of(kernel.entry).into_iter().filter(is_its_code).collect())
    }

    /// The registers and flags of these functions together.
    pub(crate) fn total(&self, positions: &[usize]) -> Usage {
        let mut total = Usage::default();
        positions.iter().for_each(|&position| total.include(self.usage(position)));
        total
    }
}

impl Usage {
    fn of(program: &Program<'_>, function: &Function) -> Self {
        let mut usage =
            Self { runs_unread_code: !function.unanalysed.is_empty(), ..Self::default() };
        function.live_steps().for_each(|(_, step)| usage.add(function, step));
        for exit in
            function.order.iter().chain(&function.stranded).map(|&it| function.blocks[it].exit)
        {
            match exit {
                Exit::Local | Exit::Return => {}
                Exit::Call(Some(callee)) | Exit::TailCall(Some(callee)) => {
                    usage.callees.extend(program.position_of(callee))
                }
                Exit::ReturnOrTailCall => usage.has_indirect_call = true,
                _ => (usage.has_indirect_call, usage.runs_unread_code) = (true, true),
            }
        }
        usage.callees.sort_unstable();
        usage.callees.dedup();
        usage
    }

    fn add(&mut self, function: &Function, step: &Step) {
        let processor = function.isa.processor();
        let numbered = processor.numbered_sgprs();
        let has_special = processor.family() < Family::Gfx101;
        let special = if has_special { Registers::VCC.indices().end as u16 - numbered } else { 0 };
        for access in function.accesses(step) {
            let top = |file| count_up_to(access.registers, file);
            let used = RegisterCounts::new(
                top(Registers::VGPRS),
                top(Registers::AGPRS),
                top(Registers::scalar(0, numbered)),
            );
            self.counts = self.counts.max(used);
            self.special |= (1 << top(Registers::scalar(numbered, special))) >> 1;
            self.uses_vcc |= access.registers.overlaps(Registers::VCC);
        }
        self.is_indexed |= step.may_be_relative() && step.is(Class::VALU);
        self.max_spills += spillable_registers(function, step);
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
fn spillable_registers(function: &Function, step: &Step) -> u32 {
    /// The buffer descriptor of a callee's stack, where that is not flat scratch.
    const STACK: Registers = Registers::scalar(0, 4);
    if step.is(Class::WRITELANE | Class::ACC_WRITE) {
        return 1;
    }
    let is_to_stack = step.is(Class::STORE)
        && (step.is(Class::SCRATCH)
            || step.is(Class::BUFFER) && function.registers(step, Role::Base) == Some(STACK));
    if is_to_stack {
        function.registers(step, Role::Data).map_or(1, |it| it.count().into())
    } else {
        0
    }
}
