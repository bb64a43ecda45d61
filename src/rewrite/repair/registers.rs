//! Gives each kernel the registers that edited code needs, be that its own or a callee's.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::call_graph;
use crate::analysis::usage::{Usage, Usages};
use crate::code_object::RegisterCounts;
use crate::ir::{FunctionId, Program};
use crate::rewrite::edits::Edits;
use crate::rewrite::emit::EditedFunction;
use crate::verify::Map;

/// The raises that `program` needs once these functions are edited.
pub(crate) fn raises_in_memory(program: &Program<'_>, edited: &[EditedFunction]) -> Edits {
    let (old, mut new) = (Usages::new(program), Usages::new(program));
    edited.iter().for_each(|it| new.replace(it.id, it.usage.clone()));
    let ids: Vec<FunctionId> = edited.iter().map(|it| it.id).collect();
    raises(&old, &new, &ids, Some, |_, _| true)
}

/// The raises that `edited` still needs. It is the result of applying `edits` to `input`, as `map`
/// records.
pub(crate) fn raises_after_layout(
    input: &Program<'_>,
    edits: &Edits,
    edited: &Program<'_>,
    map: &Map,
) -> Edits {
    let in_input = |id: FunctionId| {
        let extent = &edited.extents[id];
        input.function_at((extent.start..extent.end).step_by(4).find_map(|it| map.old_address(it))?)
    };
    // Anything but waits and nops may use a register, or make unreachable code reachable.
    let changes = edits.changes();
    let may_need_more = |&id: &FunctionId| {
        in_input(id).map(|old| &input.extents[old]).is_none_or(|old| {
            !changes.within(old.start..old.end).all(|change| change.only_adds_waits_or_nops())
        })
    };
    let ids: Vec<FunctionId> = edited.function_ids().filter(may_need_more).collect();
    let is_lacking =
        |kernel: &str, counts| map.registers.get(kernel).is_none_or(|&had| had.max(counts) != had);
    raises(&Usages::new(input), &Usages::new(edited), &ids, in_input, is_lacking)
}

/// `edited` are functions of `new`, and `in_old` finds such a function in `old`.
fn raises(
    old: &Usages<'_>,
    new: &Usages<'_>,
    edited: &[FunctionId],
    in_old: impl Fn(FunctionId) -> Option<FunctionId> + Sync,
    is_lacking: impl Fn(&str, RegisterCounts) -> bool,
) -> Edits {
    let (program, nothing) = (new.program, Usage::default());
    let growth_of = |&function: &FunctionId| {
        let (before, after) =
            (in_old(function).map_or(&nothing, |it| old.of(it)), new.of(function));
        let mut growth = growth(before, after);

        let is_new = |&callee: &FunctionId| {
            in_old(callee).is_none_or(|it| !before.calls.callees.contains(&it))
        };
        let mut callees: Vec<_> = after.calls.callees.iter().copied().filter(is_new).collect();
        if after.calls.has_indirect_call && !before.calls.has_indirect_call {
            callees.extend(call_graph::pointer_targets(program));
        }
        growth.include(&new.total(&new.reachable_from(callees)));
        (growth.counts != RegisterCounts::default() || growth.special != 0)
            .then_some((function, growth))
    };
    let grown: FxHashMap<FunctionId, Usage> = edited.par_iter().filter_map(growth_of).collect();

    let is_callee_grown = grown.keys().any(|&function| !new.is_kernel(function));
    let may_need_more = |id: &FunctionId| {
        program.extents[*id].is_entry_point() && (is_callee_grown || grown.contains_key(id))
    };
    let kernels: Vec<FunctionId> = program.function_ids().filter(may_need_more).collect();
    let wanted: Vec<_> =
        kernels.into_par_iter().map(|kernel| (kernel, wanted_by(new, kernel, &grown))).collect();

    let mut raises = Edits::default();
    for (kernel, counts) in wanted.into_iter().filter(|it| it.1 != RegisterCounts::default()) {
        let extent = &program.extents[kernel];
        if !extent.is_kernel() {
            // It has no descriptor to raise, so layout refuses this.
            raises.raise_registers(&extent.name, counts);
        }
        for symbol in program.object().function_symbols_at(extent.symbol) {
            // An empty kernel may share the address, and runs none of this code.
            let runs_it = symbol.descriptor.is_some() && (symbol.size > 0 || !extent.is_sized);
            if runs_it && is_lacking(&symbol.name, counts) {
                raises.raise_registers(&symbol.name, counts);
            }
        }
    }
    raises
}

fn wanted_by(
    usages: &Usages<'_>,
    kernel: FunctionId,
    grown: &FxHashMap<FunctionId, Usage>,
) -> RegisterCounts {
    let reached = usages.reachable_from([kernel]);
    let mut wanted = Usage::default();
    reached.iter().filter_map(|function| grown.get(function)).for_each(|it| wanted.include(it));
    if wanted.special != 0 {
        // They sit above the highest numbered register of the whole wave.
        wanted.counts.sgprs = usages.total(&reached).counts.sgprs.max(1);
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
