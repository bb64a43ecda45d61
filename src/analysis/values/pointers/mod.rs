//! Follows the program counter from `s_getpc` to the addresses made of it.
//!
//! A linked object has no relocations for these, so this is the only way to find them. The same
//! analysis tells a return from a tail call from a long branch: all three are `s_setpc`, and
//! differ in where the value came from.

mod transfer;
mod value;

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use wavemend_decoder::Operation;

use self::transfer::Tracer;
use self::value::{Location, Value, Values, Word};
use crate::analysis::convention::RETURN_ADDRESS;
use crate::analysis::dataflow;
use crate::code_object::CodeObject;
use crate::ir::{BlockId, Function, Inst, InstId, PC_OPERATIONS, Reference};

/// What each indirect jump or call was found to do.
pub(crate) type Jumps = BTreeMap<InstId, Destination>;

/// What an indirect jump or call is given.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Destination {
    Addresses(Vec<u64>),
    /// A constant, such as null, or a function of another object.
    Constant,
    ReturnAddress,
    /// An unknown value, in the pair that usually holds the return address.
    ReturnRegister,
    /// A sum of unknown values, such as a table's address and a distance read from it.
    Computed,
    /// The jump stands behind a test of constants that never lets control through.
    Never,
    Unknown,
}

impl Destination {
    pub(crate) fn addresses(&self) -> &[u64] {
        match self {
            Self::Addresses(addresses) => addresses,
            _ => &[],
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Traced {
    pub references: Vec<Reference>,
    pub jumps: Jumps,
    /// Instructions that use a bare program counter in a way that we do not understand.
    pub escapes: Vec<u64>,
}

fn involves_pc(inst: &Inst) -> bool {
    PC_OPERATIONS.contains(&inst.operation)
}

pub(crate) fn trace(object: &CodeObject<'_>, function: &Function) -> Traced {
    let mut entry = Values::default();
    if function.descriptor().is_none() {
        for (register, word) in (RETURN_ADDRESS.first()..).zip([Word::Low, Word::High]) {
            entry.set(Location::of(register), Some(Value::ReturnAddress(word)));
        }
    }

    let uses_of_pc = function.enumerate(function.inst_ids()).filter(|it| involves_pc(it.1));
    let uses_of_pc: Vec<_> = uses_of_pc.map(|it| it.0).collect();
    let mut by_block = function.cfg.table(Traced::default());
    let mut run = |block: BlockId, values: &mut Values| {
        by_block[block] = Traced::default();
        let mut tracer = Tracer {
            object,
            function,
            uses_of_pc: &uses_of_pc,
            values,
            found: &mut by_block[block],
        };
        tracer.run(function.cfg[block].insts);
    };
    let states = dataflow::forward(&function.cfg, &entry, &mut run);

    // Dead code has addresses to keep right, and code behind a long branch looks dead at first.
    let mut values = Values::default();
    for (block, state) in states.iter_enumerated() {
        if state.is_none() {
            run(block, &mut values);
        }
        if state.is_some() || !function.cfg.successors(block).contains(&(block + 1)) {
            values = Values::default();
        }
    }

    let mut all = Traced::default();
    for found in by_block {
        all.references.extend(found.references);
        all.jumps.extend(found.jumps);
        all.escapes.extend(found.escapes);
    }
    let reads_pc = function.operations.has_any(&[Operation::GetPc]);
    if reads_pc && function.descriptor().is_none() && all.escapes.is_empty() {
        all.escapes = unused_reads(function, &all);
    }
    all
}

/// The reads of the program counter that lead to nothing here, and so may be for the caller.
fn unused_reads(function: &Function, traced: &Traced) -> Vec<u64> {
    let bases = traced.references.iter().map(|reference| reference.base);
    let targets = traced.jumps.values().flat_map(Destination::addresses).copied();
    let used: FxHashSet<u64> = bases.chain(targets).collect();
    let is_unused =
        |inst: &&Inst| inst.operation == Operation::GetPc && !used.contains(&inst.end());
    function
        .reachable_insts()
        .map(|(_, inst)| inst)
        .filter(is_unused)
        .map(|inst| inst.address)
        .collect()
}
