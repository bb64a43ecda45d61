//! The instructions at which M0 or EXEC holds the same constant on every path.

use rustc_hash::FxHashMap;
use wavemend_decoder::{Class, Operation, Registers, Role, WaveSize};

use super::execute::{INDEX, State};
use super::scalars::ScalarValues;
use super::terms::Terms;
use crate::code_object::CodeObject;
use crate::ir::{Function, Inst, InstId};

/// These take an index from each half of M0.
const TWO_INDEXES: [&str; 3] = ["s_movrelsd_2_b32", "v_movrelsd_2_b32", "v_swaprel_b32"];

/// What is added to the relative operands of each instruction, where that is known.
pub(crate) fn register_indexes(
    object: &CodeObject<'_>,
    function: &Function,
) -> FxHashMap<InstId, u32> {
    let index = |inst: &Inst, state: &State, terms: &Terms| {
        let slot = match (inst.is(Class::MOVREL), inst.mode.indexed) {
            (true, 0)
                if !TWO_INDEXES.iter().any(|it| inst.instruction.mnemonic().starts_with(it)) =>
            {
                Registers::M0.first().into()
            }
            (false, _) => usize::from(INDEX),
            _ => return None,
        };
        terms.as_constant(state[slot])
    };
    read_at(Some(object), function, Inst::may_be_relative, index).into_iter().collect()
}

/// The flat accesses that run with no active lane.
pub(crate) fn flat_accesses_without_lanes(function: &Function) -> Vec<InstId> {
    // Nearly all code masks lanes in other ways, and need not be looked at.
    let clears_exec = |inst: &Inst| {
        inst.operation == Operation::Move
            && inst.constant(Role::Src0) == Some(0)
            && function.overwrites(inst, Registers::EXEC)
    };
    if !(function.classes.contains(Class::FLAT) && function.insts.iter().any(clears_exec)) {
        return Vec::new();
    }
    let words = if function.isa.wave_size() == WaveSize::Wave32 { 1 } else { 2 };
    let has_no_lanes = |_: &Inst, state: &State, terms: &Terms| {
        state[Registers::EXEC.indices()][..words]
            .iter()
            .all(|&it| terms.as_constant(it) == Some(0))
            .then_some(())
    };
    read_at(None, function, |inst| inst.is(Class::FLAT), has_no_lanes)
        .into_iter()
        .map(|it| it.0)
        .collect()
}

fn read_at<T>(
    object: Option<&CodeObject<'_>>,
    function: &Function,
    is_wanted: impl Fn(&Inst) -> bool,
    read: impl Fn(&Inst, &State, &Terms) -> Option<T>,
) -> Vec<(InstId, T)> {
    let mut found = Vec::new();
    let Some(mut values) = ScalarValues::new(object, function) else { return found };
    for &block in function
        .cfg
        .order
        .iter()
        .filter(|&&it| function[function.cfg[it].insts].iter().any(&is_wanted))
    {
        values.visit(block, |id, state, terms| {
            if is_wanted(&function[id]) {
                found.extend(read(&function[id], state, terms).map(|value| (id, value)));
            }
        });
    }
    found
}
