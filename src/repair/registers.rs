//! Gives each kernel the registers that edited code needs, be that its own or a callee's.

use std::collections::HashMap;

use rayon::prelude::*;
use wavemend_decoder::Class;

use crate::edits::{Change, Edits, Piece, RegisterCounts};
use crate::lift::{Kind, Program};
use crate::usage::{CallGraph, Usage};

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
                old.usage(before)
            }
            // Nothing of it was kept.
            None => &Usage::default(),
        };
        let after = new.usage(position);
        let mut growth = growth(before, after);

        let is_new =
            |callee: &usize| old_position(*callee).is_none_or(|it| !before.callees.contains(&it));
        let mut callees: Vec<usize> = after.callees.iter().copied().filter(is_new).collect();
        if after.has_indirect_call && !before.has_indirect_call {
            callees.extend(new.all_callees());
        }
        new.reach(callees).into_iter().for_each(|callee| growth.include(new.usage(callee)));
        (growth.counts != RegisterCounts::default() || growth.special != 0)
            .then_some((position, growth))
    };
    let grown: HashMap<usize, Usage> =
        (0..edited.extents().len()).into_par_iter().filter_map(growth_of).collect();

    let is_callee_grown = grown.keys().any(|&position| !new.is_kernel(position));
    let is_entry_point =
        |it: usize| matches!(edited.extents()[it].kind, Kind::Kernel(_) | Kind::EntryPoint);
    let kernels = (0..edited.extents().len()).into_par_iter().filter(|&it| is_entry_point(it));
    let kernels = kernels.filter(|position| is_callee_grown || grown.contains_key(position));
    let wanted: Vec<(usize, RegisterCounts)> =
        kernels.map(|kernel| (kernel, wanted_by(&new, kernel, &grown))).collect();

    let mut raises = Edits::default();
    for (kernel, counts) in wanted.into_iter().filter(|it| it.1 != RegisterCounts::default()) {
        let extent = &edited.extents()[kernel];
        if !new.is_kernel(kernel) {
            // It has no descriptor to raise, so layout refuses this.
            raises.raise_registers(&extent.name, counts);
        }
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

fn wanted_by(
    graph: &CallGraph<'_>,
    kernel: usize,
    grown: &HashMap<usize, Usage>,
) -> RegisterCounts {
    let reached = graph.reach(vec![kernel]);
    let mut wanted = Usage::default();
    reached.iter().filter_map(|position| grown.get(position)).for_each(|it| wanted.include(it));
    if wanted.special != 0 {
        // They sit above the highest numbered register of the whole wave.
        wanted.counts.sgprs = graph.total(&reached).counts.sgprs.max(1);
    }
    wanted.counts
}

/// The counts that are higher than they were, with 0 for the others.
fn growth(before: &Usage, after: &Usage) -> Usage {
    let grown = |count: fn(RegisterCounts) -> u16| {
        if count(after.counts) > count(before.counts) { count(after.counts) } else { 0 }
    };
    Usage {
        counts: RegisterCounts::new(
            grown(|it| it.vgprs),
            grown(|it| it.agprs),
            grown(|it| it.sgprs),
        ),
        special: after.special & !before.special,
        ..Usage::default()
    }
}
