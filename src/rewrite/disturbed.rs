//! Tells the functions in which a rewrite can have brought any kind of fault from those that it has
//! only moved, or given more waits and nops. There it can have brought a hazard at most.

use fixedbitset::FixedBitSet;

use super::edits::is_wait_or_nop;
use crate::ir::{Exit, Function, FunctionId, Program};
use crate::verify::Map;

pub(super) struct Disturbed {
    functions: FixedBitSet,
    includes_callee: bool,
}

impl Disturbed {
    /// `map` leads from the input to `program`, unless they are the same.
    pub(super) fn new(input: &Program<'_>, program: &Program<'_>, map: Option<&Map>) -> Self {
        let mut functions = FixedBitSet::with_capacity(program.extents.len());
        let Some(map) = map else { return Self { functions, includes_callee: false } };
        let has_same_functions = input.extents.len() == program.extents.len();
        let has_same_setup = map.target.is_none()
            && map.fields.is_empty()
            && map.registers.is_empty()
            && map.sized.is_empty();
        if has_same_functions && has_same_setup {
            let added = map.inserted.iter().filter(|it| !is_wait_or_nop(it.instruction));
            let added = added.map(|it| program.function_at(it.address));
            let deleted = map.deleted.iter().map(|&address| input.function_at(address));
            for function in added.chain(deleted) {
                match function {
                    Some(function) => functions.insert(function.index()),
                    None => functions.insert_range(..),
                }
            }
        } else {
            functions.insert_range(..);
        }
        let is_callee = |at| !program.extents[FunctionId::new(at)].is_kernel();
        Self { includes_callee: functions.ones().any(is_callee), functions }
    }

    pub(super) fn contains(&self, id: FunctionId, function: &Function) -> bool {
        self.functions[id.index()]
            || self.includes_callee && function.cfg.exits().any(Exit::may_call)
    }
}
