//! Tells the faults that some wave can meet from those that only an impossible path reaches.
//!
//! Hand-written kernels give each wave its own work with a chain of tests of the wave's number. The
//! path that fails them all is in the graph, but the size of the workgroup rules it out.

use rustc_hash::FxHashSet;
use wavemend_decoder::{Class, Family, Operation, Registers, Role};

use super::{Fault, Severity};
use crate::lift::{Exit, Function};

const MOST_WAVES: u32 = 32;
/// A kernel works out its wave's number within so many instructions.
const OPENING: usize = 512;
/// From gfx90a, v0 holds the second and third coordinates above these bits.
const FIRST_COORDINATE: i64 = 0x3ff;

/// A block that ends by comparing the wave's number with a constant.
struct Test {
    block: usize,
    constant: i64,
    is_taken_if_equal: bool,
}

/// An SGPR that is written once, with a work-item's number shifted right.
struct WaveNumber {
    register: Registers,
    writer: usize,
    shift: u32,
}

/// Runs `check`, and makes a note of each fault that no wave can meet.
pub(super) fn check(
    function: &Function,
    workgroup_size: impl FnOnce() -> Option<u32>,
    check: impl Fn(&Function) -> Vec<Fault>,
) -> Vec<Fault> {
    let faults = check(function);
    let spans_blocks = |fault: &Fault| {
        let producer = fault.producer.filter(|it| it.callee.is_none());
        producer.is_some_and(|it| function.block_of(it.step) != function.block_of(fault.step))
    };
    if !faults.iter().any(spans_blocks) {
        return faults;
    }
    let Some(number) = WaveNumber::find(function) else { return faults };
    let tests: Vec<Test> =
        function.order.iter().filter_map(|&it| number.test(function, it)).collect();
    let size = (!tests.is_empty()).then(workgroup_size).flatten();
    let waves = size.map(|size| size.div_ceil(1 << number.shift));
    let Some(waves @ 1..=MOST_WAVES) = waves else { return faults };

    let check_wave = |wave: u32| {
        let is_taken = |test: &Test| (test.constant == i64::from(wave)) == test.is_taken_if_equal;
        check(&function.with_branches_decided(tests.iter().map(|it| (it.block, is_taken(it)))))
    };
    merge(faults, (0..waves).flat_map(check_wave).collect())
}

/// An impossible error may have hidden a possible one, so the waves' own faults are what counts.
fn merge(on_any_path: Vec<Fault>, mut of_waves: Vec<Fault>) -> Vec<Fault> {
    let identity = |fault: &Fault| (fault.step, fault.rule.id(), fault.severity);
    let mut possible = FxHashSet::default();
    of_waves.retain(|fault| possible.insert(identity(fault)));
    let is_impossible = |fault: &Fault| !possible.contains(&identity(fault));
    if !on_any_path.iter().any(is_impossible) {
        return on_any_path;
    }
    let impossible = on_any_path.into_iter().filter(is_impossible);
    of_waves.extend(impossible.map(|fault| Fault { severity: Severity::Note, ..fault }));
    of_waves.sort_by_key(|fault| fault.step);
    of_waves
}

impl WaveNumber {
    fn find(function: &Function) -> Option<Self> {
        let &[entry] = &function.entries[..] else { return None };
        let is_plain = function.descriptor().is_some()
            && function.unanalysed.is_empty()
            && function.predecessors(entry).is_empty()
            && function.blocks.iter().all(|block| block.exit == Exit::Local)
            && !function.steps.iter().any(|step| step.may_be_relative() || step.mode.may_skip);
        let opening = function.blocks[entry].steps.clone().take(if is_plain { OPENING } else { 0 });
        let mut with_all_lanes =
            opening.take_while(|&it| !function.overwrites(&function.steps[it], Registers::EXEC));
        with_all_lanes.find_map(|writer| Self::written_by(function, entry, writer))
    }

    fn written_by(function: &Function, entry: usize, writer: usize) -> Option<Self> {
        let step = Some(&function.steps[writer]).filter(|it| it.is(Class::READFIRSTLANE))?;
        let register = function.registers(step, Role::Dst)?;
        let first = function.blocks[entry].steps.start;
        // The operand's registers, and the step that last wrote them.
        let source = |reader: usize, role| {
            let reading =
                Some(&function.steps[reader]).filter(|it| !it.is(Class::DPP | Class::SDWA))?;
            let registers = function.registers(reading, role).filter(|it| it.count() == 1)?;
            let writes_them = |&it: &usize| function.overwrites(&function.steps[it], registers);
            Some((registers, (first..reader).rfind(writes_them)))
        };
        let constant_of = |index: usize, operation| {
            Some(&function.steps[index])
                .filter(|it| it.operation == operation)?
                .constant(Role::Src0)
        };

        let shifter = source(writer, Role::Src0)?.1?;
        let shift = constant_of(shifter, Operation::ShiftRightReversed)? as u32 % 32;
        let work_item = Some((Registers::vector(0, 1), None));
        let is_work_item = match source(shifter, Role::Src1)? {
            (_, Some(masker)) => {
                constant_of(masker, Operation::And) == Some(FIRST_COORDINATE)
                    && source(masker, Role::Src1) == work_item
            }
            unmasked => {
                Some(unmasked) == work_item && function.isa.processor().family() < Family::Gfx90a
            }
        };
        let writers = function.steps.iter().filter(|it| function.overwrites(it, register));
        (is_work_item && writers.count() == 1).then_some(Self { register, writer, shift })
    }

    fn test(&self, function: &Function, block: usize) -> Option<Test> {
        let steps = function.blocks[block].steps.clone();
        let is_taken_on_scc = match function.steps[steps.end - 1].operation {
            Operation::BranchScc0 => false,
            Operation::BranchScc1 => true,
            _ => return None,
        };
        let writes_scc = |&it: &usize| function.overwrites(&function.steps[it], Registers::SCC);
        let index = steps.clone().rfind(writes_scc)?;
        let is_too_early = steps.contains(&self.writer) && index < self.writer;
        let compare = Some(&function.steps[index]).filter(|it| {
            !is_too_early && function.registers(it, Role::Src0) == Some(self.register)
        })?;
        let is_scc_if_equal = match compare.operation {
            Operation::CompareEqual => true,
            Operation::CompareNotEqual => false,
            _ => return None,
        };
        let constant = compare.constant(Role::Src1)?;
        Some(Test { block, constant, is_taken_if_equal: is_taken_on_scc == is_scc_if_equal })
    }
}
