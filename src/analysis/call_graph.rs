//! Which functions call which.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use index_vec::IndexVec;

use crate::ir::{Function, FunctionId, Program};

/// The calls and tail calls of a program. It decodes a function when it first needs to.
///
/// A call through a pointer that cannot be resolved may reach every function that is not a kernel.
#[derive(Debug)]
pub struct CallGraph<'a> {
    program: &'a Program<'a>,
    calls: IndexVec<FunctionId, OnceLock<Calls>>,
}

/// The calls that one function makes.
#[derive(Clone, Default, Debug)]
pub(crate) struct Calls {
    /// Sorted.
    pub callees: Vec<FunctionId>,
    pub has_indirect_call: bool,
}

impl Calls {
    pub(crate) fn of(program: &Program<'_>, function: &Function) -> Self {
        let mut calls = Self::default();
        for exit in function
            .cfg
            .order
            .iter()
            .map(|&block| function.cfg[block].exit)
            .filter(|exit| exit.may_call())
        {
            match exit.callee() {
                Some(address) => calls.callees.extend(program.function_at(address)),
                None => calls.has_indirect_call = true,
            }
        }
        calls.callees.sort_unstable();
        calls.callees.dedup();
        calls
    }
}

impl<'a> CallGraph<'a> {
    /// The graph of `program`.
    pub fn new(program: &'a Program<'a>) -> Self {
        Self { program, calls: program.function_ids().map(|_| OnceLock::new()).collect() }
    }

    fn calls(&self, function: FunctionId) -> &Calls {
        self.calls[function]
            .get_or_init(|| Calls::of(self.program, &self.program.function(function)))
    }

    /// The functions that `function` is seen to call, in order.
    pub fn callees(&self, function: FunctionId) -> &[FunctionId] {
        &self.calls(function).callees
    }

    /// Whether `function` calls or jumps through a pointer that could not be resolved.
    pub fn has_indirect_call(&self, function: FunctionId) -> bool {
        self.calls(function).has_indirect_call
    }

    /// The functions that are seen to call `function`, in order. This decodes them all.
    pub fn callers(&self, function: FunctionId) -> Vec<FunctionId> {
        let calls_it = |&caller: &FunctionId| self.callees(caller).binary_search(&function).is_ok();
        self.program.function_ids().filter(calls_it).collect()
    }

    /// `roots` and every function that they may reach, in order.
    pub fn reachable_from(&self, roots: impl IntoIterator<Item = FunctionId>) -> Vec<FunctionId> {
        reachable(self.program, roots, |function| self.calls(function))
    }
}

/// `roots` and every function that they may reach, in order, by the calls that `calls_of` gives.
pub(super) fn reachable<'c>(
    program: &Program<'_>,
    roots: impl IntoIterator<Item = FunctionId>,
    calls_of: impl Fn(FunctionId) -> &'c Calls,
) -> Vec<FunctionId> {
    let (mut pending, mut reached) = (Vec::from_iter(roots), BTreeSet::new());
    let mut has_met_pointer = false;
    while let Some(function) = pending.pop() {
        if reached.insert(function) {
            let calls = calls_of(function);
            pending.extend(&calls.callees);
            if calls.has_indirect_call && !std::mem::replace(&mut has_met_pointer, true) {
                pending.extend(pointer_targets(program));
            }
        }
    }
    reached.into_iter().collect()
}

/// The functions that a call through a pointer may reach.
pub(crate) fn pointer_targets(program: &Program<'_>) -> impl Iterator<Item = FunctionId> {
    program.function_ids().filter(|&id| !program.extents[id].is_kernel())
}
