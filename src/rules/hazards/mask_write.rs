//! On gfx11 in wave64, an SGPR that a VALU read as a lane mask is not interlocked when rewritten.

use wavemend_decoder::{Class, Counter, Registers, Role, WaveSize};

use super::scalars::{self, Scalars, Unsettled};
use crate::analysis::dataflow;
use crate::analysis::dataflow::Lattice;
use crate::ir::{Exit, Function, InstId};
use crate::rules::registry::MASK_WRITE;
use crate::rules::violation::InstRef;
use crate::rules::{Query, Remedy, Severity, Violation};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Masks {
    /// Read as a mask, and not written since.
    read: Scalars,
    /// The subset that every source considers hazardous: no VALU has read another scalar since.
    fresh: Scalars,
    unsettled: Unsettled,
    /// The pending writes that every source considers hazardous: those of an SALU to a fresh mask.
    certain: Scalars,
}

impl Lattice for Masks {
    fn join(&mut self, other: &Self) -> bool {
        let joined = Self {
            read: self.read | other.read,
            fresh: self.fresh | other.fresh,
            unsettled: self.unsettled.or(other.unsettled),
            certain: self.certain | other.certain,
        };
        std::mem::replace(self, joined) != joined
    }
}

pub(super) fn check(function: &Function, query: &Query<'_>, violations: &mut Vec<Violation>) {
    if function.isa.wave_size() == WaveSize::Wave64 && query.wants(MASK_WRITE, Severity::Error) {
        violations.extend(dataflow::collect(
            &function.cfg,
            &Masks::default(),
            |block, masks, violations| {
                for index in function.cfg[block].insts {
                    masks.advance(function, query, index, violations);
                }
                if matches!(function.cfg[block].exit, Exit::Call(_)) {
                    *masks = Masks::default();
                }
            },
        ));
    }
}

impl Masks {
    fn advance(
        &mut self,
        function: &Function,
        query: &Query<'_>,
        index: InstId,
        violations: &mut Vec<Violation>,
    ) {
        let inst = &function[index];
        if let Some(wait) = inst.wait {
            self.unsettled.wait(&wait);
        }
        if inst.drains(Counter::SaSdst) {
            self.fresh = 0;
        }
        let [read, written] = scalars::used_by(function, inst);
        if inst.is(Class::SALU | Class::VALU) && self.unsettled.all() & read != 0 {
            self.report(function, query, index, read, violations);
        }
        self.certain &= self.unsettled.by_salu;

        if inst.is(Class::VALU) {
            let is_named_scalar = |registers: Registers, role| {
                registers.overlaps(Registers::SCALARS) && role != Role::Implicit
            };
            if function.reads(inst).any(|read| is_named_scalar(read.registers, read.role))
                || inst.instruction.literal().is_some()
            {
                self.fresh = 0;
            }
            self.unsettled.by_valu |= written & self.read;
        } else if inst.is(Class::SALU) {
            self.unsettled.by_salu |= written & self.read;
            self.certain |= written & self.fresh;
        }
        let mask = function.registers(inst, Role::Mask).map_or(0, scalars::among);
        self.read = self.read & !written | mask;
        self.fresh = self.fresh & !written | mask;
    }

    fn report(
        &mut self,
        function: &Function,
        query: &Query<'_>,
        index: InstId,
        read: Scalars,
        violations: &mut Vec<Violation>,
    ) {
        let needed = Unsettled {
            by_salu: self.unsettled.by_salu & read,
            by_valu: self.unsettled.by_valu & read,
        };
        let severity =
            if needed.by_salu & self.certain != 0 { Severity::Error } else { Severity::Warning };
        if query.wants(MASK_WRITE, severity) {
            let writer =
                scalars::nearest_writer(function, index, Class::SALU | Class::VALU, needed.all());
            let violation =
                Violation::new(MASK_WRITE, severity, index, Remedy::Wait(needed.remedy()));
            let producer = writer.map(|(writer, _)| InstRef::here(writer));
            let violation =
                Violation { producer, ..violation.through(scalars::first_run(needed.all())) };
            let is_unrepaired = (query.is_unrepaired)(&violation);
            violations.push(violation);
            if is_unrepaired {
                return;
            }
        }
        // A warning may stay unrepaired, and so must not hide an error.
        let kept = if severity == Severity::Error { 0 } else { self.certain };
        self.unsettled.wait(&needed.remedy());
        self.unsettled.by_salu |= kept;
    }
}
