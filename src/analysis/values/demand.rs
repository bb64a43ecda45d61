//! Picks the instructions that some scalar values depend on. Most scalar code only forms addresses,
//! and need not be run to know where a branch goes.

use fixedbitset::FixedBitSet;
use index_vec::IndexVec;
use wavemend_decoder::{Class, Registers, Source};

use super::execute::{assignments, writes_scalars};
use crate::analysis::dataflow;
use crate::ir::{BlockId, Function, Inst, RegSet};

/// By instruction of `region`, whether a value that is asked for may come from it. `ask` adds the
/// registers whose values are wanted just before an instruction.
pub(super) fn contributors(
    function: &Function,
    region: &IndexVec<BlockId, bool>,
    ask: impl Fn(&Inst, &mut RegSet),
) -> FixedBitSet {
    let mut found = FixedBitSet::with_capacity(function.insts.len());
    dataflow::backward(&function.cfg, &RegSet::EMPTY, |block, wanted| {
        if !region[block] {
            return;
        }
        for (id, inst) in function.enumerate(function.cfg[block].insts).rev() {
            if writes_scalars(inst) && gives(function, inst, wanted) {
                found.insert(id.index());
                function.writes(inst).for_each(|write| wanted.remove(write.registers));
                add_inputs(inst, wanted);
            }
            ask(inst, wanted);
        }
    });
    found
}

fn gives(function: &Function, inst: &Inst, wanted: &RegSet) -> bool {
    inst.may_be_relative() || function.writes(inst).any(|write| wanted.overlaps(write.registers))
}

fn add_inputs(inst: &Inst, wanted: &mut RegSet) {
    let assignments = inst.is(Class::SALU).then(|| assignments(inst.instruction));
    for input in assignments.iter().flat_map(|it| it.iter().flatten()).flat_map(|it| &it.inputs) {
        if let Source::Registers(run) = input.source
            && (run == Registers::SCC || run.overlaps(Registers::SCALARS))
        {
            wanted.insert(run);
        }
    }
}
