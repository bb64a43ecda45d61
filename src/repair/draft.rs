//! A function on its way to being repaired.

use wavemend_decoder::Instruction;

use crate::edits::{Edits, RegisterCounts};
use crate::lift::{Extent, Function};

pub(crate) struct Draft<'a> {
    original: &'a Function,
    pub(super) function: Function,
    /// To be made when the round ends, so that its faults' step numbers stay right until then.
    insertions: Vec<(usize, Instruction)>,
    pub(super) vgprs: u16,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(original: &'a Function) -> Self {
        Self { original, function: original.clone(), insertions: Vec::new(), vgprs: 0 }
    }

    pub(super) fn insert_before(
        &mut self,
        step: usize,
        code: impl IntoIterator<Item = Instruction>,
    ) {
        self.insertions.extend(code.into_iter().map(|instruction| (step, instruction)));
    }

    /// Code to follow a step goes before the next one, so there must be one.
    pub(super) fn has_step_after(&self, step: usize) -> bool {
        let steps = &self.function.steps;
        self.function.is_inserted(step)
            || steps.get(step + 1).is_some_and(|next| next.address == steps[step].end())
    }

    pub(super) fn end_round(&mut self) {
        if !self.insertions.is_empty() {
            self.insertions.sort_by_key(|insertion| insertion.0);
            self.function.insert(&self.insertions);
            self.insertions.clear();
        }
    }

    pub(crate) fn into_edits(self, extent: &Extent<'_>) -> Edits {
        let mut edits = Edits::default();
        let groups = self.function.steps.chunk_by(|a, b| a.address == b.address);
        for (group, original) in groups.zip(&self.original.steps) {
            let Some((step, inserted)) = group.split_last() else { continue };
            if !inserted.is_empty() {
                edits.insert_before(step.address, inserted.iter().map(|step| step.instruction));
            }
            if step.is_removed() {
                edits.delete(step.address);
            } else if step.instruction != original.instruction {
                edits.replace(step.address, [step.instruction]);
            }
        }
        if self.vgprs > 0 {
            edits.raise_registers(&extent.name, RegisterCounts::new(self.vgprs, 0, 0));
        }
        edits
    }
}
