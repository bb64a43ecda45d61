//! Names addresses by the labels that an object keeps.

use crate::code_object::CodeObject;
use crate::ir::{Function, Inst};

/// The labels inside one function.
#[derive(Clone, Copy)]
pub(super) struct Labels<'a> {
    pub object: &'a CodeObject<'a>,
    pub function: &'a Function,
}

impl<'a> Labels<'a> {
    /// The label at exactly this address.
    pub(super) fn at(self, address: u64) -> Option<&'a str> {
        self.nearest(address).filter(|&(_, offset)| offset == 0).map(|(name, _)| name)
    }

    /// The last label up to this address, with the distance from it, as in `loop+0x10`.
    pub(super) fn name(self, address: u64) -> Option<String> {
        self.nearest(address).map(|(name, offset)| match offset {
            0 => name.to_owned(),
            _ => format!("{name}+{offset:#x}"),
        })
    }

    /// An instruction's text, with a label in the place of a branch's offset.
    pub(super) fn text(self, inst: &Inst) -> String {
        let text = inst.text();
        match (inst.branch_target().and_then(|target| self.at(target)), text.rsplit_once(' ')) {
            (Some(label), Some((start, _offset))) => format!("{start} {label}"),
            _ => text,
        }
    }

    fn nearest(self, address: u64) -> Option<(&'a str, u64)> {
        let labels = self.object.labels();
        let last = labels[..labels.partition_point(|it| it.address <= address)].last()?;
        // Of several at one address, a listing shows the first.
        let label = &labels[labels.partition_point(|it| it.address < last.address)];
        let is_inside =
            label.address >= self.function.address() && address < self.function.insts.last()?.end();
        (is_inside && !label.name.is_empty()).then(|| (&*label.name, address - label.address))
    }
}
