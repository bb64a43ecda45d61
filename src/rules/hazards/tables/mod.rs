//! The hazards, as rows.

mod cdna;
mod gcn;
mod mfma;
mod rdna;
mod wmma;

use super::row::Hazard;

pub(super) fn all() -> impl Iterator<Item = &'static Hazard> {
    [gcn::ROWS, cdna::ROWS, mfma::ROWS, rdna::ROWS, wmma::ROWS].into_iter().flatten()
}

/// The names that the tables share.
mod terms {
    pub(super) use wavemend_decoder::Role::*;
    pub(super) use wavemend_decoder::{Class, Operation, Registers};

    pub(super) use super::super::row::*;
    pub(super) use crate::ir::Inst;
    pub(super) use crate::rules::registry::*;
    pub(super) use crate::rules::targets::*;

    pub(super) const SCALARS: Registers = Registers::SCALARS;
    pub(super) const VGPRS: Registers = Registers::VGPRS;
    pub(super) const VCC: Registers = Registers::VCC;
    pub(super) const EXEC: Registers = Registers::EXEC;

    pub(super) const SALU: Side = any(Class::SALU);
    pub(super) const VALU: Side = any(Class::VALU);
    pub(super) const SMEM: Side = any(Class::SMEM);
    pub(super) const VMEM: Side = any(Class::VMEM);
    pub(super) const VMEM_OR_DS: Side = any_of(&[Class::VMEM, Class::DS]);
    /// Everything outside the VALU that has vector operands.
    pub(super) const MEMORY: Side = any_of(&[Class::VMEM, Class::DS, Class::EXPORT]);
    pub(super) const LANE_READ: Side = any_of(&[Class::READLANE, Class::READFIRSTLANE]);
}
