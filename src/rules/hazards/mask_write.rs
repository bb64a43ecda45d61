//! On gfx11 in wave64, an SGPR that a VALU read as a lane mask is not interlocked when rewritten.

use wavemend_decoder::{Class, Counter, Registers, Role, WaveSize};

use super::scalars::{self, Scalars, Unsettled};
use crate::lift::dataflow::{self, Lattice};
use crate::lift::{Exit, Function};
use crate::rules::fault::Place;
use crate::rules::registry::MASK_WRITE;
use crate::rules::{Fault, Query, Remedy, Severity};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Masks {
    /// Read as a mask, and not written since.
    read: Scalars,
    /// Of those, the ones that no source lets go: no VALU has read another scalar since.
    fresh: Scalars,
    unsettled: Unsettled,
    /// The unsettled writes that all sources agree on: an SALU's, to a fresh mask.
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

pub(super) fn check(function: &Function, query: &Query<'_>, faults: &mut Vec<Fault>) {
    if function.isa.wave_size() == WaveSize::Wave64 && query.wants(MASK_WRITE, Severity::Error) {
        faults.extend(dataflow::collect(function, &Masks::default(), |block, masks, faults| {
            for index in function.blocks[block].steps.clone() {
                masks.advance(function, query, index, faults);
            }
            if matches!(function.blocks[block].exit, Exit::Call(_)) {
                *masks = Masks::default();
            }
        }));
    }
}

impl Masks {
    fn advance(
        &mut self,
        function: &Function,
        query: &Query<'_>,
        index: usize,
        faults: &mut Vec<Fault>,
    ) {
        let step = &function.steps[index];
        if let Some(wait) = step.wait {
            self.unsettled.wait(&wait);
        }
        if step.drains(Counter::SaSdst) {
            self.fresh = 0;
        }
        let [read, written] = scalars::used_by(function, step);
        if step.is(Class::SALU | Class::VALU) && self.unsettled.all() & read != 0 {
            self.report(function, query, index, read, faults);
        }
        self.certain &= self.unsettled.by_salu;

        if step.is(Class::VALU) {
            let is_named_scalar = |registers: Registers, role| {
                registers.overlaps(Registers::SCALARS) && role != Role::Implicit
            };
            if function.reads(step).any(|read| is_named_scalar(read.registers, read.role))
                || step.instruction.literal().is_some()
            {
                self.fresh = 0;
            }
            self.unsettled.by_valu |= written & self.read;
        } else if step.is(Class::SALU) {
            self.unsettled.by_salu |= written & self.read;
            self.certain |= written & self.fresh;
        }
        let mask = function.registers(step, Role::Mask).map_or(0, scalars::among);
        self.read = self.read & !written | mask;
        self.fresh = self.fresh & !written | mask;
    }

    fn report(
        &mut self,
        function: &Function,
        query: &Query<'_>,
        index: usize,
        read: Scalars,
        faults: &mut Vec<Fault>,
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
            let fault = Fault::new(MASK_WRITE, severity, index, Remedy::Wait(needed.remedy()));
            let producer = writer.map(|(writer, _)| Place::here(writer));
            let fault = Fault { producer, ..fault.through(scalars::first_run(needed.all())) };
            let stays = (query.stays)(&fault);
            faults.push(fault);
            if stays {
                return;
            }
        }
        // A warning may stay unrepaired, and so must not hide an error.
        let kept = if severity == Severity::Error { 0 } else { self.certain };
        self.unsettled.wait(&needed.remedy());
        self.unsettled.by_salu |= kept;
    }
}
