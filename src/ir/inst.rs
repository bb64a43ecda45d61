//! One instruction, with the facts that every analysis asks for.

use std::fmt;
use std::ops::Range;

use wavemend_decoder::{
    Access, Class, Counter, Counters, Effects, Instruction, Isa, Operand, Operation, Registers,
    Role, Wait,
};

use super::{Mode, RegFilter, RegGroups};

/// An instruction at its place in a function. [`Code::accesses`](super::Code::accesses) has the
/// registers that it uses.
#[derive(Clone, Copy)]
pub struct Inst {
    /// Its encoding, text and operands, under the VGPR banks in force.
    pub instruction: Instruction,
    /// Its address.
    pub address: u64,
    /// Its unit and properties.
    pub class: Class,
    /// What it does, if that matters to an analysis.
    pub operation: Operation,
    /// The memory counters that it raises.
    pub counters: Counters,
    /// What it waits for before it starts.
    pub wait: Option<Wait>,
    /// The wait states that it provides between two other instructions.
    pub wait_states: u8,
    /// How many passes it takes, if it is an MFMA.
    pub passes: u8,
    /// The modes in force when it starts.
    pub mode: Mode,
    pub(crate) groups: RegGroups,
    pub(crate) filter: RegFilter,
    pub(crate) edit_state: EditState,
    /// In words.
    branch_offset: Option<i16>,
    first_access: u32,
    access_count: u8,
}

/// A larger value would be copied with a call to `memcpy`.
const _: () = assert!(size_of::<Inst>() <= 128);

/// What a repair in memory has done to an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum EditState {
    Present,
    /// It has no address of its own yet, and uses that of the instruction that it precedes.
    Inserted,
    /// The same, but a branch to that instruction skips it.
    OnFallThrough,
    /// It keeps its ID so that it can be put back, but has no effect and takes no time.
    Removed,
}

impl Inst {
    /// Appends the register accesses to `accesses`, the function's shared list.
    #[inline(always)]
    pub(crate) fn new(
        instruction: Instruction,
        effects: &Effects,
        address: u64,
        accesses: &mut Vec<Access>,
    ) -> Self {
        let first_access = accesses.len() as u32;
        let (mut groups, mut filter) = (RegGroups::default(), RegFilter::default());
        for access in effects.accesses() {
            accesses.push(*access);
            groups.add(access);
            filter.add(access.registers);
        }
        let class = effects.class();
        Self {
            instruction,
            address,
            class,
            operation: instruction.operation(),
            counters: effects.counters(),
            wait: instruction.wait(),
            branch_offset: instruction.branch_offset().map(|bytes| (bytes / 4) as i16),
            wait_states: if class.intersects(Class::NOP) { instruction.wait_states() } else { 1 },
            passes: effects.passes(),
            mode: Mode::default(),
            groups,
            filter,
            edit_state: EditState::Present,
            first_access,
            access_count: effects.accesses().len() as u8,
        }
    }

    /// Moves it to `address`, with its accesses from `first_access` on.
    pub(crate) fn place(&mut self, address: u64, first_access: usize) {
        (self.address, self.first_access) = (address, first_access as u32);
    }

    /// `accesses` are its own and some more, and start at `first` in the function's list.
    pub(super) fn set_accesses(&mut self, first: usize, accesses: &[Access]) {
        (self.first_access, self.access_count) = (first as u32, accesses.len() as u8);
        for access in accesses {
            self.groups.add(access);
            self.filter.add(access.registers);
        }
    }

    pub(super) fn removed(self) -> Self {
        Self {
            class: Class::empty(),
            operation: Operation::Other,
            counters: Counters::EMPTY,
            wait: None,
            wait_states: 0,
            groups: RegGroups::default(),
            edit_state: EditState::Removed,
            access_count: 0,
            ..self
        }
    }

    pub(crate) fn is_removed(&self) -> bool {
        self.edit_state == EditState::Removed
    }

    pub(crate) fn is_inserted(&self) -> bool {
        matches!(self.edit_state, EditState::Inserted | EditState::OnFallThrough)
    }

    pub(crate) fn is_on_fall_through(&self) -> bool {
        self.edit_state == EditState::OnFallThrough
    }

    /// Whether it has any of the flags in `class`.
    #[inline]
    pub fn is(&self, class: Class) -> bool {
        self.class.intersects(class)
    }

    /// Whether it only waits: a wait, a nop or a scheduling hint.
    pub fn is_idle(&self) -> bool {
        self.is(Class::WAIT | Class::DEPCTR | Class::NOP)
            || self.operation == Operation::DelayAlu
            || self.is_removed()
    }

    /// Whether it is the last of its block, wherever other branches lead.
    #[inline]
    pub(crate) fn is_terminator(&self) -> bool {
        use Operation::*;
        self.is(Class::BRANCH)
            | matches!(self.operation, End | CodeEnd | ReturnFromTrap | ForkJoin | AddPc)
    }

    /// As llvm-objdump prints it.
    pub(crate) fn text(&self) -> String {
        let mut text = String::new();
        self.instruction.write_text_with_banks(self.mode.vgpr_banks, &mut text);
        text
    }

    pub(crate) fn isa(&self) -> Isa {
        self.instruction.isa()
    }

    /// Whether it waits for `counter` to reach 0.
    pub fn drains(&self, counter: Counter) -> bool {
        self.wait.is_some_and(|wait| wait.limit(counter) == Some(0))
    }

    /// Whether every earlier VALU has written its VGPRs once this has started, on gfx11 and gfx12.
    pub(crate) fn awaits_valu_results(&self) -> bool {
        self.is(Class::VMEM | Class::DS | Class::EXPORT) || self.drains(Counter::VaVdst)
    }

    /// Whether it sends `MSG_DEALLOC_VGPRS`, on a processor that has that message.
    pub(crate) fn deallocates_vgprs(&self) -> bool {
        const MESSAGE_DEALLOC_VGPRS: u16 = 3;
        self.class.contains(Class::MESSAGE | Class::SOPP)
            && self.instruction.immediate() == Some(MESSAGE_DEALLOC_VGPRS)
    }

    /// The operand in `role`, if it is a constant.
    pub fn constant(&self, role: Role) -> Option<i64> {
        match self.instruction.operand(role)? {
            Operand::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// What a conditional branch tests, where a lane mask has so many words, and whether it is taken
    /// if that is not 0.
    #[inline]
    pub(crate) fn branch_test(&self, mask_words: u16) -> Option<(Registers, bool)> {
        use Operation::*;
        let registers = match self.operation {
            BranchScc0 | BranchScc1 => Registers::SCC,
            BranchVccz | BranchVccnz => Registers::new(Registers::VCC.first(), mask_words),
            BranchExecz | BranchExecnz => Registers::new(Registers::EXEC.first(), mask_words),
            _ => return None,
        };
        Some((registers, matches!(self.operation, BranchScc1 | BranchVccnz | BranchExecnz)))
    }

    /// The address just after it.
    #[inline]
    pub fn end(&self) -> u64 {
        self.address + self.instruction.size() as u64
    }

    /// Where a branch or `s_call` leads.
    #[inline]
    pub fn branch_target(&self) -> Option<u64> {
        Some(self.end().wrapping_add_signed(4 * i64::from(self.branch_offset?)))
    }

    #[inline]
    pub(crate) fn access_range(&self) -> Range<usize> {
        let first = self.first_access as usize;
        first..first + usize::from(self.access_count)
    }
}

/// As llvm-objdump prints it.
impl fmt::Display for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text())
    }
}

impl fmt::Debug for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}: {self}", self.address)?;
        match self.edit_state {
            EditState::Present => Ok(()),
            state => write!(f, " ({state:?})"),
        }
    }
}

/// For constants, which cannot use `|`.
pub(crate) const fn union(classes: &[Class]) -> Class {
    match classes {
        [] => Class::empty(),
        [first, rest @ ..] => first.union(union(rest)),
    }
}

/// The fewest nops that give this many wait states.
pub(crate) fn nops(isa: Isa, wait_states: usize) -> Vec<Instruction> {
    let longest = usize::from(isa.processor().longest_nop());
    (0..wait_states)
        .step_by(longest)
        .map(|done| isa.nop(longest.min(wait_states - done) as u8))
        .collect()
}
