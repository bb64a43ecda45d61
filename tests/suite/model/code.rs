//! The model's view of a code object: functions as lists of steps, and the paths through them.

use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;

use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};
use wavemend_decoder::{
    Access, Class, Counter, Family, Instruction, Isa, Operand, Operation, Processor, Registers,
    Role, WaveSize,
};

/// One instruction, with the mode that it runs in.
pub(crate) struct Step {
    pub address: u64,
    pub instruction: Instruction,
    pub family: Family,
    pub class: Class,
    pub passes: u32,
    pub accesses: Vec<Access>,
    pub in_expert_mode: bool,
    pub is_return: bool,
    /// Where control may go: to the next step first, and then to a branch's target.
    pub successors: Vec<usize>,
}

impl Step {
    pub(crate) fn is(&self, any_of: Class) -> bool {
        self.class.intersects(any_of)
    }

    pub(crate) fn does(&self, operation: Operation) -> bool {
        self.instruction.operation() == operation
    }

    pub(crate) fn is_call(&self) -> bool {
        self.does(Operation::SwapPc) || self.does(Operation::Call)
    }

    /// The registers read in any of these roles.
    pub(crate) fn inputs(&self, roles: &[Role]) -> impl Iterator<Item = Registers> {
        let wanted = |it: &&Access| !it.is_write && roles.contains(&it.role);
        self.accesses.iter().filter(wanted).map(|it| it.registers)
    }

    /// Everything read, but for the part of a destination that is only kept.
    pub(crate) fn sources(&self) -> impl Iterator<Item = Registers> {
        let wanted = |it: &&Access| !it.is_write && it.role != Role::Kept;
        self.accesses.iter().filter(wanted).map(|it| it.registers)
    }

    /// Everything read, but for EXEC, M0 and SCC where the text does not name them.
    pub(crate) fn operands(&self) -> impl Iterator<Item = Registers> {
        let wanted = |it: &&Access| !it.is_write && it.role != Role::Implicit;
        self.accesses.iter().filter(wanted).map(|it| it.registers)
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = Registers> {
        self.accesses.iter().filter(|it| it.is_write).map(|it| it.registers)
    }

    pub(crate) fn reads(&self, registers: Registers) -> bool {
        self.sources().any(|it| it.overlaps(registers))
    }

    pub(crate) fn writes(&self, registers: Registers) -> bool {
        self.results().any(|it| it.overlaps(registers))
    }

    /// Whether it writes any of these registers that lie in `file`.
    pub(crate) fn writes_any(
        &self,
        mut these: impl Iterator<Item = Registers>,
        file: Registers,
    ) -> bool {
        these.any(|it| it.overlaps(file) && self.writes(it))
    }

    pub(crate) fn limit(&self, counter: Counter) -> Option<u8> {
        self.instruction.wait()?.limit(counter)
    }

    pub(crate) fn drains(&self, counter: Counter) -> bool {
        self.limit(counter) == Some(0)
    }

    pub(crate) fn hardware_register(&self) -> Option<u16> {
        self.instruction
            .immediate()
            .filter(|_| self.is(Class::SETREG | Class::GETREG))
            .map(|it| it & 63)
    }
}

/// VGPRs and AGPRs.
pub(crate) const VECTORS: Registers = Registers::new(256, 1280);

pub(crate) struct Function {
    pub name: String,
    pub processor: Processor,
    pub is_kernel: bool,
    pub is_wave64: bool,
    pub may_replay: bool,
    pub steps: Vec<Step>,
}

impl Function {
    /// The functions of a linked object of version 4 or later that have a size, by address.
    pub(crate) fn all(object: &[u8]) -> Vec<Self> {
        Self::named(object, |_| true)
    }

    pub(crate) fn named(object: &[u8], is_wanted: impl Fn(&str) -> bool) -> Vec<Self> {
        let elf = ElfFile64::<LittleEndian>::parse(object).unwrap();
        let flags: u32 = elf.elf_header().e_flags(LittleEndian).0;
        let processor = Processor::from_elf_mach(flags as u8).unwrap();
        let (mut code, mut descriptors) = (BTreeMap::new(), BTreeMap::new());
        for symbol in elf.symbols().filter(|symbol| symbol.size() > 0) {
            let Some(section) = symbol.section_index() else { continue };
            let section = elf.section_by_index(section).unwrap();
            let Ok(Some(bytes)) = section.data_range(symbol.address(), symbol.size()) else {
                continue;
            };
            let name = symbol.name().unwrap();
            if let Some(kernel) = name.strip_suffix(".kd") {
                descriptors.insert(kernel, bytes);
            } else if symbol.kind() == SymbolKind::Text {
                code.entry(symbol.address()).or_insert((name, bytes));
            }
        }
        let is_wave64 = match descriptors.values().next() {
            Some(descriptor) if processor.family() >= Family::Gfx101 => descriptor[57] & 4 == 0,
            _ => processor.default_wave_size() == WaveSize::Wave64,
        };
        let isa = Isa::new(processor, if is_wave64 { WaveSize::Wave64 } else { WaveSize::Wave32 });
        let function = |(address, (name, bytes)): (u64, (&str, &[u8]))| Self {
            name: name.to_owned(),
            processor,
            is_kernel: descriptors.contains_key(name),
            is_wave64,
            may_replay: flags & 0x100 != 0,
            steps: link(decode(isa, address, bytes)),
        };
        code.into_iter().filter(|(_, (name, _))| is_wanted(name)).map(function).collect()
    }

    /// Follows every path from `starts`. `visit` gives the state after a step, or ends the path.
    /// A path also ends where it comes to a step in a state that the step was seen in before.
    pub(crate) fn walk<S: Clone + Eq + Hash>(
        &self,
        starts: &[usize],
        state: S,
        mut visit: impl FnMut(usize, &Step, S) -> Option<S>,
    ) {
        let mut open: Vec<_> = starts.iter().map(|&at| (at, state.clone())).collect();
        let mut seen = HashSet::new();
        while let Some((at, state)) = open.pop() {
            let step = &self.steps[at];
            let Some(state) = visit(at, step, state) else { continue };
            for &next in &step.successors {
                if step.successors == [at + 1] || seen.insert((next, state.clone())) {
                    open.push((next, state.clone()));
                }
            }
        }
    }

    /// The steps that some path from the entry comes to.
    pub(crate) fn reachable(&self) -> Vec<(usize, &Step)> {
        let mut is_reached = vec![false; self.steps.len()];
        self.walk(&[0], (), |at, _, ()| {
            (!std::mem::replace(&mut is_reached[at], true)).then_some(())
        });
        self.steps.iter().enumerate().filter(|&(at, _)| is_reached[at]).collect()
    }

    pub(crate) fn instructions(&self) -> impl Iterator<Item = Instruction> {
        self.steps.iter().map(|step| step.instruction)
    }

    /// The code on one line, with addresses, for a complaint.
    pub(crate) fn text(&self) -> String {
        let line = |step: &Step| format!("{:x}: {}", step.address, step.instruction);
        self.steps.iter().map(line).collect::<Vec<_>>().join("; ")
    }
}

/// Modes are followed in the order of addresses, as compilers set them.
fn decode(isa: Isa, start: u64, bytes: &[u8]) -> Vec<Step> {
    const SCHED_MODE: u16 = 26;
    let (mut steps, mut offset, mut banks, mut in_expert_mode) = (Vec::new(), 0, 0, false);
    while offset < bytes.len() {
        let address = start + offset as u64;
        let instruction =
            isa.decode(&bytes[offset..]).unwrap_or_else(|it| panic!("{address:#x}: {it}"));
        let effects = instruction.effects().with_vgpr_banks(banks);
        let step = Step {
            address,
            instruction,
            family: isa.processor().family(),
            class: effects.class(),
            passes: effects.passes().into(),
            accesses: effects.accesses().to_vec(),
            in_expert_mode,
            is_return: false,
            successors: Vec::new(),
        };
        if step.does(Operation::SetVgprMsb) {
            banks = instruction.immediate().unwrap() as u8;
        }
        if step.is(Class::SETREG) && step.hardware_register() == Some(SCHED_MODE) {
            in_expert_mode = step.family >= Family::Gfx120 && instruction.literal() == Some(2);
        }
        offset += instruction.size();
        steps.push(step);
    }
    steps
}

/// Where a jump goes whose address is made just before it, from the program counter and a constant.
fn computed_target(before: &[Step], pair: Registers) -> Option<u64> {
    let mut makers = before.iter().rev().take(12).take_while(|it| !it.is(Class::BRANCH));
    let base = makers.find(|it| it.does(Operation::GetPc) && it.writes(pair))?;
    let mut later = before.iter().skip_while(|it| it.address <= base.address);
    match later
        .find(|it| it.does(Operation::Add) && it.writes(pair))?
        .instruction
        .operand(Role::Src1)?
    {
        Operand::Constant(addend) => (base.address + 4).checked_add_signed((addend as i32).into()),
        _ => None,
    }
}

fn link(mut steps: Vec<Step>) -> Vec<Step> {
    use Operation::{Branch, Call, End, ReturnFromTrap, SetPc};
    for at in 0..steps.len() {
        let step = &steps[at];
        let pair = step.operands().next().filter(|_| step.does(SetPc));
        let target = match step.instruction.immediate() {
            Some(words) if step.is(Class::BRANCH) && !step.does(Call) => {
                (step.address + 4).checked_add_signed(i64::from(words as i16) * 4)
            }
            _ => pair.and_then(|pair| computed_target(&steps[..at], pair)),
        };
        let goes_on = at + 1 < steps.len()
            && ![Branch, End, ReturnFromTrap, SetPc].iter().any(|&it| step.does(it));
        let inside = target.and_then(|to| steps.binary_search_by_key(&to, |it| it.address).ok());
        steps[at].is_return = target.is_none() && pair == Some(Registers::scalar(30, 2));
        steps[at].successors = goes_on.then_some(at + 1).into_iter().chain(inside).collect();
    }
    steps
}
