//! Gives each kernel the registers that edited code needs, be that its own or a callee's.

use std::collections::HashMap;
use std::sync::OnceLock;

use rayon::prelude::*;
use wavemend_decoder::{Class, Family, Registers};

use crate::edits::{Change, Edits, Piece, RegisterCounts};
use crate::lift::{Exit, Function, Kind, Program};

/// What a function itself uses and calls.
#[derive(Default)]
struct Needs {
    counts: RegisterCounts,
    /// VCC, `flat_scratch` and `xnack_mask`, a bit for each word. Before gfx10 they take SGPRs.
    special: u8,
    /// Positions among the extents, sorted.
    callees: Vec<usize>,
    has_indirect_call: bool,
}

/// Looks into each function when it is first asked about.
struct CallGraph<'a> {
    program: &'a Program<'a>,
    needs: Vec<OnceLock<Needs>>,
}

/// The raises that `edited` needs, which `edits` made of `original`.
pub(crate) fn raises(
    original: &Program<'_>,
    edits: &Edits,
    edited: &Program<'_>,
    old_address: &(impl Fn(u64) -> Option<u64> + Sync),
) -> Edits {
    let (old, new) = (CallGraph::new(original), CallGraph::new(edited));
    let changes = edits.changes();
    let old_position = |position: usize| {
        let extent = &edited.extents()[position];
        original.position_of((extent.start..extent.end).step_by(4).find_map(old_address)?)
    };
    let growth_of = |position: usize| {
        let before = match old_position(position) {
            Some(before) => {
                let extent = &original.extents()[before];
                changes.within(extent.start..extent.end).find(|&it| may_need_more(it))?;
                old.needs(before)
            }
            // Nothing of it was kept.
            None => &Needs::default(),
        };
        let after = new.needs(position);
        let mut growth = after.beyond(before);

        let is_new =
            |callee: &usize| old_position(*callee).is_none_or(|it| !before.callees.contains(&it));
        let mut callees: Vec<usize> = after.callees.iter().copied().filter(is_new).collect();
        if after.has_indirect_call && !before.has_indirect_call {
            callees.extend(new.all_callees());
        }
        new.reach(callees).into_iter().for_each(|callee| growth.include(new.needs(callee)));
        (growth.counts != RegisterCounts::default() || growth.special != 0)
            .then_some((position, growth))
    };
    let grown: HashMap<usize, Needs> =
        (0..edited.extents().len()).into_par_iter().filter_map(growth_of).collect();

    let is_callee_grown = grown.keys().any(|&position| !new.is_kernel(position));
    let kernels = (0..edited.extents().len()).into_par_iter().filter(|&it| new.is_kernel(it));
    let kernels = kernels.filter(|position| is_callee_grown || grown.contains_key(position));
    let wanted: Vec<(usize, RegisterCounts)> =
        kernels.map(|kernel| (kernel, new.wanted_by(kernel, &grown))).collect();

    let mut raises = Edits::default();
    for (kernel, counts) in wanted.into_iter().filter(|it| it.1 != RegisterCounts::default()) {
        let extent = &edited.extents()[kernel];
        let aliases = edited.object().function_symbols_at(extent.symbol).iter();
        // An empty kernel may share the address, and runs none of this code.
        for symbol in
            aliases.filter(|it| it.descriptor.is_some() && (it.size > 0 || !extent.is_sized))
        {
            raises.raise_registers(&symbol.name, counts);
        }
    }
    raises
}

/// Added waits and nops need nothing. Anything else may use a register, change which ones the
/// old code uses, or make dead code live.
fn may_need_more(change: Change<'_>) -> bool {
    let needs_nothing = |piece: &Piece| {
        matches!(piece, Piece::Instruction(new)
            if new.class().intersects(Class::WAIT | Class::DEPCTR | Class::NOP) && new.effects().accesses().is_empty())
    };
    change.is_replacing() || !change.pieces().all(needs_nothing)
}

impl<'a> CallGraph<'a> {
    fn new(program: &'a Program<'a>) -> Self {
        Self { program, needs: program.extents().iter().map(|_| OnceLock::new()).collect() }
    }

    fn is_kernel(&self, position: usize) -> bool {
        matches!(self.program.extents()[position].kind, Kind::Kernel(_))
    }

    fn all_callees(&self) -> impl Iterator<Item = usize> {
        (0..self.needs.len()).filter(|&position| !self.is_kernel(position))
    }

    fn needs(&self, position: usize) -> &Needs {
        self.needs[position].get_or_init(|| {
            let function = self.program.lift(&self.program.extents()[position]);
            let mut needs = Needs::of_registers(&function);
            for block in &function.blocks {
                match block.exit {
                    Exit::Local | Exit::Return => {}
                    Exit::Call(Some(callee)) | Exit::TailCall(Some(callee)) => {
                        needs.callees.extend(self.program.position_of(callee))
                    }
                    _ => needs.has_indirect_call = true,
                }
            }
            needs.callees.sort_unstable();
            needs.callees.dedup();
            needs
        })
    }

    /// `roots` and all that they may call. A call through a pointer may reach any callee.
    fn reach(&self, mut roots: Vec<usize>) -> Vec<usize> {
        let mut reached = std::collections::BTreeSet::new();
        let mut has_all = false;
        while let Some(position) = roots.pop() {
            if reached.insert(position) {
                let needs = self.needs(position);
                roots.extend(&needs.callees);
                if needs.has_indirect_call && !std::mem::replace(&mut has_all, true) {
                    roots.extend(self.all_callees());
                }
            }
        }
        reached.into_iter().collect()
    }

    fn wanted_by(&self, kernel: usize, grown: &HashMap<usize, Needs>) -> RegisterCounts {
        let reached = self.reach(vec![kernel]);
        let mut wanted = Needs::default();
        reached.iter().filter_map(|position| grown.get(position)).for_each(|it| wanted.include(it));
        if wanted.special != 0 {
            // They sit above the highest numbered register of the whole wave.
            let numbered = reached.iter().map(|&position| self.needs(position).counts.sgprs);
            wanted.counts.sgprs = numbered.max().unwrap_or(0).max(1);
        }
        wanted.counts
    }
}

impl Needs {
    fn of_registers(function: &Function) -> Self {
        let family = function.isa.processor().family();
        let numbered = function.isa.processor().numbered_sgprs();
        let special = if family < Family::Gfx101 {
            Registers::VCC.indices().end as u16 - numbered
        } else {
            0
        };
        let mut needs = Self::default();
        for access in function.live_steps().flat_map(|(_, step)| function.accesses(step)) {
            let top = |file: Registers| {
                access
                    .registers
                    .intersection(file)
                    .map_or(0, |used| used.first() + used.count() - file.first())
            };
            let used = RegisterCounts::new(
                top(Registers::VGPRS),
                top(Registers::AGPRS),
                top(Registers::scalar(0, numbered)),
            );
            needs.counts = needs.counts.max(used);
            needs.special |= (1 << top(Registers::scalar(numbered, special))) >> 1;
        }
        needs
    }

    /// The counts that are higher than they were, with 0 for the others.
    fn beyond(&self, before: &Self) -> Self {
        let grown = |count: fn(RegisterCounts) -> u16| {
            if count(self.counts) > count(before.counts) { count(self.counts) } else { 0 }
        };
        Self {
            counts: RegisterCounts::new(
                grown(|it| it.vgprs),
                grown(|it| it.agprs),
                grown(|it| it.sgprs),
            ),
            special: self.special & !before.special,
            ..Self::default()
        }
    }

    fn include(&mut self, other: &Self) {
        self.counts = self.counts.max(other.counts);
        self.special |= other.special;
    }
}
