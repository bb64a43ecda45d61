//! On gfx12, once a VALU has read a pair of SGPRs, writes to the pair are no longer interlocked.

use rustc_hash::FxHashSet;
use wavemend_decoder::{Class, Counter, Operation, Registers, WaveSize};

use super::scalars::{self, Scalars, Unsettled, VCC};
use crate::analysis::dataflow;
use crate::analysis::dataflow::Lattice;
use crate::ir::{Exit, Function, Inst, InstId, InstRange};
use crate::rules::registry::{SGPR_SALU_WRITE, SGPR_VALU_WRITE};
use crate::rules::violation::InstRef;
use crate::rules::{Query, Remedy, Severity, Violation};

const EVEN: Scalars = Scalars::MAX / 3;
/// ACO assumes that an SALU's write has finished after this many other SALUs, or one more if a VALU
/// reads it.
const SETTLING_SALUS: usize = 10;
/// The scalar registers whose VALU writes each dependency counter counts.
const GROUPS: [(Counter, Registers); 2] = [
    (Counter::VaSdst, Registers::scalar(0, Registers::VCC.first())),
    (Counter::VaVcc, Registers::VCC),
];

/// Both registers of each pair that a VALU may have read.
#[derive(Clone, Copy, Default)]
struct Marked(Scalars);

impl Lattice for Marked {
    fn join(&mut self, other: &Self) -> bool {
        let before = self.0;
        self.0 |= other.0;
        self.0 != before
    }
}

impl Marked {
    fn advance(&mut self, function: &Function, index: InstId, exit: Exit, read: Scalars) {
        let inst = &function[index];
        if inst.is(Class::VALU) {
            let pairs = (read | read >> 1) & EVEN;
            self.0 |= pairs | pairs << 1;
        } else if matches!(exit, Exit::Call(_)) {
            self.0 = Scalars::MAX;
        } else if inst.operation == Operation::DsNop && ends_flush(function, index) {
            self.0 = 0;
        }
    }
}

struct Marks {
    marked: Marked,
    unsettled: Unsettled,
}

/// A read of a marked register can also complete a write, so the marks are computed first.
pub(super) fn check(function: &Function, query: &Query<'_>, violations: &mut Vec<Violation>) {
    if ![SGPR_SALU_WRITE, SGPR_VALU_WRITE].iter().any(|rule| query.wants(rule, Severity::Error)) {
        return;
    }
    let entry = Marked(if function.is_entry_point() { 0 } else { Scalars::MAX });
    // What each block makes of no marks, and of all.
    let mut extremes = function.cfg.table([Marked(0), Marked(Scalars::MAX)]);
    for &block in &function.cfg.order {
        for (index, exit) in function.cfg.insts_with_exits(block) {
            let [read, _] = scalars::used_by(function, &function[index]);
            extremes[block].iter_mut().for_each(|it| it.advance(function, index, exit, read));
        }
    }
    let marked = dataflow::forward(&function.cfg, &entry, |block, marked| {
        let [Marked(added), Marked(kept)] = extremes[block];
        marked.0 = marked.0 & kept | added;
    });
    violations.extend(dataflow::collect(
        &function.cfg,
        &Unsettled::default(),
        |block, unsettled, violations| {
            let mut marks =
                Marks { marked: marked[block].unwrap_or_default(), unsettled: *unsettled };
            for (index, exit) in function.cfg.insts_with_exits(block) {
                marks.advance(function, query, index, exit, violations);
            }
            *unsettled = marks.unsettled;
        },
    ));
}

impl Marks {
    fn advance(
        &mut self,
        function: &Function,
        query: &Query<'_>,
        index: InstId,
        exit: Exit,
        violations: &mut Vec<Violation>,
    ) {
        let inst = &function[index];
        if inst.is(Class::SMEM | Class::BUFFER | Class::IMAGE) {
            self.unsettled = Unsettled::default();
        } else if let Some(wait) = inst.wait {
            self.unsettled.wait(&wait);
        }
        let [read, written] = scalars::used_by(function, inst);
        let is_alu = inst.is(Class::SALU | Class::VALU);
        if is_alu && self.unsettled.all() != 0 {
            // The next function knows nothing about this one's pending writes.
            let needed = if exit == Exit::Local { self.read(inst, read) } else { self.unsettled };
            if needed.all() != 0 {
                self.report(function, query, index, needed, violations);
            }
        }
        self.marked.advance(function, index, exit, read);

        let written = if is_alu { written & self.marked.0 } else { 0 };
        let Unsettled { by_salu, by_valu } = &mut self.unsettled;
        let (own, other) =
            if inst.is(Class::VALU) { (by_valu, by_salu) } else { (by_salu, by_valu) };
        *own |= written;
        if written & VCC != 0 {
            *own |= VCC;
            *other &= !VCC;
        }
    }

    /// The writes that must complete before `inst` reads these registers.
    fn read(&mut self, inst: &Inst, read: Scalars) -> Unsettled {
        let read = read & self.marked.0;
        if inst.is(Class::SALU) {
            // The SALU waits for every VALU write when it needs one.
            let waited = [VCC, !VCC].into_iter().filter(|group| read & group != 0);
            self.unsettled.by_valu &= !waited.fold(0, |all, group| all | group);
        }
        Unsettled { by_salu: self.unsettled.by_salu & read, by_valu: self.unsettled.by_valu & read }
    }

    fn report(
        &mut self,
        function: &Function,
        query: &Query<'_>,
        index: InstId,
        needed: Unsettled,
        violations: &mut Vec<Violation>,
    ) {
        let parts = [
            (SGPR_SALU_WRITE, Class::SALU, Unsettled { by_valu: 0, ..needed }),
            (SGPR_VALU_WRITE, Class::VALU, Unsettled { by_salu: 0, ..needed }),
        ];
        for (rule, unit, part) in parts.into_iter().filter(|part| part.2.all() != 0) {
            let writer = scalars::nearest_writer(function, index, unit, part.all());
            let settling = SETTLING_SALUS + usize::from(function[index].is(Class::VALU));
            let is_disputed = if unit == Class::SALU {
                writer.is_some_and(|(_, between)| between >= settling)
            } else {
                GROUPS.iter().all(|&group| is_interlocked(function, index, part.by_valu, group))
            };
            let severity = if is_disputed { Severity::Warning } else { Severity::Error };
            if query.wants(rule, severity) {
                let violation = Violation::new(rule, severity, index, Remedy::Wait(part.remedy()));
                let producer = writer.map(|(writer, _)| InstRef::here(writer));
                let violation =
                    Violation { producer, ..violation.through(scalars::first_run(part.all())) };
                let is_unrepaired = (query.is_unrepaired)(&violation);
                violations.push(violation);
                if is_unrepaired {
                    continue;
                }
            }
            if severity == Severity::Error && query.wants(rule, severity) {
                self.unsettled.wait(&part.remedy());
            } else {
                self.unsettled.by_salu &= !part.by_salu;
                self.unsettled.by_valu &= !part.by_valu;
            }
        }
    }
}

/// Whether on every path to `reader` something waits for the VALU writes of `written` that are in
/// the group. According to ACO, any vector memory access does, and so does any SALU that uses the
/// group.
fn is_interlocked(
    function: &Function,
    reader: InstId,
    written: Scalars,
    (counter, group): (Counter, Registers),
) -> bool {
    let written = written & if counter == Counter::VaVcc { VCC } else { !VCC };
    let mut pending: Vec<InstId> =
        function.cfg.insts_before(reader).filter(|_| written != 0).collect();
    let mut seen = FxHashSet::default();
    while let Some(index) = pending.pop() {
        let inst = &function[index];
        if inst.is(Class::VALU) && scalars::used_by(function, inst)[1] & written != 0 {
            return false;
        }
        let uses_group = function.accesses(inst).iter().any(|it| it.registers.overlaps(group));
        let waits = inst.drains(counter)
            || inst.is(Class::VMEM | Class::SMEM)
            || inst.is(Class::SALU) && uses_group;
        if !waits && seen.insert(index) {
            pending.extend(function.cfg.insts_before(index));
        }
    }
    true
}

/// Whether instruction `index` is the last of enough `ds_nop` in a row to clear the marks.
fn ends_flush(function: &Function, index: InstId) -> bool {
    let needed = if function.isa.wave_size() == WaveSize::Wave32 { 4 } else { 8 };
    let first = function.cfg[function.cfg.block_of(index)].insts.start;
    let run = function[InstRange::new(first, index + 1)]
        .iter()
        .rev()
        .take_while(|inst| inst.operation == Operation::DsNop);
    run.take(needed).count() == needed
}
