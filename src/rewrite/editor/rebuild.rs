//! Builds the instructions and blocks of a function from the slots of its edited version.

use rustc_hash::FxHashMap;
use wavemend_decoder::Operation;

use super::Slot;
use crate::analysis::modes;
use crate::code_object::KernelDescriptor;
use crate::ir::{BlockId, Cfg, Exit, Function, Inst, InstId, InstRange, Mode, PC_OPERATIONS};
use crate::rewrite::edits::{Label, Piece, Place};

/// `None` if it takes addresses to tell where control goes.
pub(super) fn function(original: &Function, slots: &[Slot]) -> Option<Function> {
    if !has_plain_control_flow(original) || !slots.iter().all(|slot| is_plain(original, slot)) {
        return None;
    }
    let mut function = original.clone();
    function.references.clear();
    let mut builder =
        Builder { original, slots, first_insts: Vec::new(), labels: FxHashMap::default() };
    let mut insts: Vec<Inst> = Vec::with_capacity(slots.len());
    let mut model = *original.insts.first()?;
    model.mode = Mode::default();
    for slot in slots {
        builder.first_insts.push(InstId::new(insts.len()));
        if let Some(Piece::Label(label)) = slot.piece {
            builder.labels.insert(label, InstId::new(insts.len()));
            continue;
        }
        let old = slot.old_inst(original).map(|id| original[id]);
        let mut inst = match old.filter(|old| old.mode == Mode::default()) {
            Some(old) => old,
            None => function.inst_like(&model, slot.instruction(original)?),
        };
        inst.address = model.address;
        model.address = inst.end();
        function.operations.add(inst.operation);
        insts.push(inst);
    }
    builder.first_insts.push(InstId::new(insts.len()));
    function.insts = insts.into();
    function.cfg = builder.cfg(&function)?;
    modes::resolve(&mut function);
    Some(function)
}

/// No holes, nothing that could not be followed, and no local subroutine.
fn has_plain_control_flow(function: &Function) -> bool {
    let calls_subroutine = |block| {
        matches!(function.last_in(block).operation, Operation::Call | Operation::SwapPc)
            && function.cfg[block].exit == Exit::Local
    };
    function.obstacles.is_empty()
        && function.insts.raw.windows(2).all(|pair| pair[0].end() == pair[1].address)
        && !function.cfg.blocks().any(calls_subroutine)
}

/// New code may branch, but not work with the program counter.
fn is_plain(original: &Function, slot: &Slot) -> bool {
    let (new, has_target) = match slot.piece {
        None | Some(Piece::Label(_)) => return true,
        Some(Piece::Moved(address)) => return original.inst_at(address).is_some(),
        Some(Piece::Distance { .. }) => return false,
        Some(Piece::Instruction(new)) => (new, false),
        Some(Piece::Branch(new, _)) => (new, true),
    };
    new.isa() == original.isa
        && new.branch_offset().is_some() == has_target
        && !PC_OPERATIONS.contains(&new.operation())
        && new.operation() != Operation::ForkJoin
}

struct Builder<'a> {
    original: &'a Function,
    slots: &'a [Slot],
    /// For each slot and for the end, the first instruction from there on.
    first_insts: Vec<InstId>,
    labels: FxHashMap<Label, InstId>,
}

/// Where control goes after the last instruction of a block.
struct Terminator {
    exit: Exit,
    targets: Vec<InstId>,
    falls_through: bool,
}

impl Builder<'_> {
    fn cfg(&self, function: &Function) -> Option<Cfg> {
        let end = function.insts.next_idx();
        let mut entries = vec![InstId::new(0)];
        if function.descriptor().is_some_and(|kernel| kernel.has_preload_entry()) {
            let second = self.original.insts.raw[0].address + KernelDescriptor::PRELOAD_ENTRY;
            entries.extend(self.resolve(Place::Address(second)));
        }
        entries.retain(|&entry| entry < end);

        let mut terminators = FxHashMap::default();
        let mut leaders = entries.clone();
        let with_insts =
            self.slots.iter().filter(|slot| !matches!(slot.piece, Some(Piece::Label(_))));
        for (slot, (id, inst)) in with_insts.zip(function.enumerate(function.inst_ids())) {
            if inst.is_terminator() {
                let terminator = self.terminator(slot, inst)?;
                leaders.extend(terminator.targets.iter().copied().chain([id + 1]));
                terminators.insert(id, terminator);
            }
        }
        leaders.retain(|&leader| leader < end);
        leaders.sort_unstable();
        leaders.dedup();

        let block_at = |inst: &InstId| leaders.binary_search(inst).ok().map(BlockId::new);
        let straight = Terminator { exit: Exit::Local, targets: Vec::new(), falls_through: true };
        let mut cfg = Cfg::with_capacity(leaders.len());
        for (&first, &next) in leaders.iter().zip(leaders.iter().skip(1).chain([&end])) {
            let Terminator { exit, targets, falls_through } =
                terminators.get(&(next - 1)).unwrap_or(&straight);
            let falls_to = (*falls_through && !targets.contains(&next)).then_some(&next);
            let successors: Vec<_> = targets.iter().chain(falls_to).filter_map(block_at).collect();
            cfg.add_block(InstRange::new(first, next), *exit, &successors);
        }
        cfg.entries = entries.iter().filter_map(block_at).collect();
        cfg.find_order();
        (!cfg.entries.is_empty()).then_some(cfg)
    }

    fn terminator(&self, slot: &Slot, inst: &Inst) -> Option<Terminator> {
        let original = self.original;
        let is_conditional = inst.branch_target().is_some() && inst.operation != Operation::Branch;
        let Some(old) = slot.old_inst(original) else {
            let targets = match slot.piece {
                Some(Piece::Branch(_, place)) => vec![self.resolve(place)?],
                _ => Vec::new(),
            };
            return Some(Terminator { exit: Exit::Local, targets, falls_through: is_conditional });
        };
        let block = original.cfg.block_of(old);
        let exit = original.cfg[block].exit;
        let addresses: Vec<u64> = match (exit, original[old].branch_target()) {
            (Exit::Local, Some(target)) => vec![target],
            (Exit::Local, None) => original
                .cfg
                .successors(block)
                .iter()
                .map(|&it| original.block_address(it))
                .collect(),
            _ => Vec::new(),
        };
        let targets = addresses
            .into_iter()
            .map(|it| self.resolve(Place::Address(it)))
            .collect::<Option<_>>()?;
        let falls_through = matches!(exit, Exit::Call(_)) || is_conditional;
        Some(Terminator { exit, targets, falls_through })
    }

    /// The instruction that a branch to `place` lands on. `None` outside the function.
    fn resolve(&self, place: Place) -> Option<InstId> {
        let first_slot_of = |anchor| self.slots.partition_point(|slot| slot.anchor < anchor);
        let slot = match place {
            Place::Label(label) => return self.labels.get(&label).copied(),
            Place::Address(address) if address == self.original.insts.last()?.end() => {
                self.slots.len()
            }
            Place::Address(address) => first_slot_of(self.original.inst_at(address)?),
            Place::After(_) => return None,
        };
        Some(self.first_insts[slot])
    }
}
