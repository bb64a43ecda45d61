//! Follows the program counter from `s_getpc` to the addresses made of it.
//!
//! A linked object has no relocations for these, so this is the only way to find them. The same
//! analysis tells a return from a tail call from a long branch: all three are `s_setpc`, and
//! differ in where the value came from.

mod transfer;
mod value;

use rustc_hash::FxHashSet;
use wavemend_decoder::{Operation, Registers};

use self::transfer::Tracer;
use self::value::{Location, Value, Values, Word};
use super::blocks::Jumps;
use super::{Function, Step, dataflow};
use crate::code_object::CodeObject;

/// Where the calling convention passes the return address.
const RETURN_PAIR: Registers = Registers::scalar(30, 2);

/// An address computed from the program counter: `target` is `base` plus the addend.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Reference {
    /// The address just after the instruction that reads the program counter.
    pub base: u64,
    pub target: u64,
    pub addend: Addend,
}

/// Where a reference stores its addend. Each `u64` is the address of an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Addend {
    /// An add and an add with carry, or the two subtractions; each has a literal or an inline
    /// constant.
    Pair { low: u64, high: u64, subtracted: bool },
    /// A temporary register, filled from the literal of `constant`. That literal changes by as
    /// much as the addend does, or by minus that if `negated`.
    Temporary { constant: u64, negated: bool },
    /// One 64-bit add, or `s_add_pc_i64`.
    Wide { add: u64 },
    /// The offset field of a scalar load or prefetch.
    MemoryOffset { access: u64 },
    /// A relocation. `target` equals `base` if its symbol is not defined in this object.
    Relocated { low: u64, high: Option<u64> },
}

/// What an indirect jump or call is given.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Destination {
    Addresses(Vec<u64>),
    /// A constant, such as null, or a function of another object.
    Constant,
    ReturnAddress,
    /// An unknown value, in the pair that usually holds the return address.
    ReturnRegister,
    /// A sum of unknown values, such as a table's address and a distance read from it.
    Computed,
    Unknown,
}

impl Destination {
    pub(super) fn addresses(&self) -> &[u64] {
        match self {
            Self::Addresses(addresses) => addresses,
            _ => &[],
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Traced {
    pub references: Vec<Reference>,
    pub jumps: Jumps,
    /// Instructions that use a bare program counter in a way that we do not understand.
    pub escapes: Vec<u64>,
}

/// A scalar instruction is one word, and its literal follows.
pub(crate) const LITERAL_OFFSET: u64 = 4;

pub(super) const PC_OPERATIONS: [Operation; 6] = {
    use Operation::*;
    [GetPc, SetPc, SwapPc, Call, AddPc, PrefetchPcRelative]
};

fn involves_pc(step: &Step) -> bool {
    PC_OPERATIONS.contains(&step.operation)
}

pub(super) fn trace(object: &CodeObject<'_>, function: &Function) -> Traced {
    let mut entry = Values::default();
    if function.descriptor().is_none() {
        for (register, word) in (RETURN_PAIR.first()..).zip([Word::Low, Word::High]) {
            entry.set(Location::of(register), Some(Value::ReturnAddress(word)));
        }
    }

    let mut by_block = vec![Traced::default(); function.blocks.len()];
    let mut run = |block: usize, values: &mut Values| {
        by_block[block] = Traced::default();
        let mut tracer = Tracer { object, function, values, found: &mut by_block[block] };
        tracer.run(function.blocks[block].steps.clone());
    };
    let states = dataflow::solve(function, &entry, &mut run);

    // Dead code has addresses to keep right, and code behind a long branch looks dead at first.
    let mut values = Values::default();
    for (block, state) in states.iter().enumerate() {
        if state.is_none() {
            run(block, &mut values);
        }
        if state.is_some() || !function.successors(block).contains(&(block + 1)) {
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
        |step: &&Step| step.operation == Operation::GetPc && !used.contains(&step.end());
    function.live_steps().map(|(_, step)| step).filter(is_unused).map(|step| step.address).collect()
}
