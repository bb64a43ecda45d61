//! On gfx11 in wave64, a VALU may get stale lanes when it reads two fresh results that were
//! written on either side of a change of EXEC.

use rustc_hash::FxHashSet;
use wavemend_decoder::{Class, Counter, Registers, Role, WaveSize};

use super::row::{KEEPING_LANES, drain};
use crate::ir::{Function, Inst, InstId};
use crate::rules::registry::PARTIAL_FORWARD;
use crate::rules::{Query, Severity, Violation};

/// The most VALUs between the two writes, and between the second and the reader.
const BETWEEN_WRITES: u8 = 2;
const AFTER_WRITES: u8 = 4;

/// How much of the sequence a backward walk from the reader has seen.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Stage {
    Reader,
    SecondWrite,
    ExecWrite,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Search {
    stage: Stage,
    /// Counted from the reader, and then from the second write.
    valus: u8,
    /// One bit for each of the reader's sources whose write has been seen.
    met: u64,
}

/// Which source's description of the hazard a search follows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reading {
    /// An operand counts once, and the second write is the last before the reader.
    Llvm,
    /// Each VGPR of an operand counts, and any write may be the second.
    Aco,
}

impl Reading {
    fn severity(self) -> Severity {
        if self == Self::Llvm { Severity::Error } else { Severity::Warning }
    }
}

pub(super) fn check(function: &Function, query: &Query<'_>, violations: &mut Vec<Violation>) {
    if function.isa.wave_size() != WaveSize::Wave64
        || !query.wants(PARTIAL_FORWARD, Severity::Error)
    {
        return;
    }
    for &block in &function.cfg.order {
        // The block may begin just after a change of EXEC.
        let mut valus_since_exec = 0_u8;
        for index in function.cfg[block].insts {
            let inst = &function[index];
            if inst.is(Class::VALU) {
                if valus_since_exec <= BETWEEN_WRITES + 1 + AFTER_WRITES {
                    let mut readings = [Reading::Llvm, Reading::Aco]
                        .into_iter()
                        .filter(|reading| reading.severity() >= query.level);
                    violations
                        .extend(readings.find_map(|reading| search(function, index, reading)));
                }
                valus_since_exec = valus_since_exec.saturating_add(1);
            } else if writes_exec(inst) {
                valus_since_exec = 0;
            }
        }
    }
}

fn writes_exec(inst: &Inst) -> bool {
    inst.is(Class::SALU) && inst.groups.may_write(Registers::EXEC)
}

fn sources(function: &Function, inst: &Inst, reading: Reading) -> Vec<Registers> {
    let reads = function.reads(inst).filter(|it| it.role != Role::Kept || inst.is(KEEPING_LANES));
    let mut sources: Vec<Registers> =
        reads.filter_map(|read| read.registers.intersection(Registers::VGPRS)).collect();
    if reading == Reading::Aco {
        let numbers = sources.into_iter().flat_map(Registers::indices);
        sources = numbers.map(|number| Registers::new(number as u16, 1)).collect();
    }
    sources.sort_unstable_by_key(|source| source.first());
    sources.dedup();
    sources
}

fn search(function: &Function, reader: InstId, reading: Reading) -> Option<Violation> {
    let sources = sources(function, &function[reader], reading);
    if sources.len() < 2 {
        return None;
    }

    let start = Search { stage: Stage::Reader, valus: 0, met: 0 };
    let mut pending: Vec<_> =
        function.cfg.insts_before(reader).map(|index| (index, start)).collect();
    let mut seen = FxHashSet::default();
    while let Some((index, mut search)) = pending.pop() {
        let inst = &function[index];
        if inst.awaits_valu_results() || !seen.insert((index, search)) {
            continue;
        }
        if inst.is(Class::VALU) {
            let written = sources
                .iter()
                .enumerate()
                .filter(|(_, source)| function.overwrites(inst, **source));
            let new = written.fold(0, |bits, (position, _)| bits | 1 << position) & !search.met;
            match search.stage {
                Stage::ExecWrite if new != 0 => {
                    let violation = Violation::new(
                        PARTIAL_FORWARD,
                        reading.severity(),
                        reader,
                        drain(Counter::VaVdst),
                    );
                    return Some(
                        violation.after(index).through(sources[new.trailing_zeros() as usize]),
                    );
                }
                Stage::Reader if new != 0 => {
                    if reading == Reading::Aco && search.valus < AFTER_WRITES {
                        let passed =
                            Search { valus: search.valus + 1, met: search.met | new, ..search };
                        pending.extend(function.cfg.insts_before(index).map(|it| (it, passed)));
                    }
                    (search.stage, search.valus) = (Stage::SecondWrite, 0);
                }
                _ => search.valus += 1,
            }
            search.met |= new;
        } else if search.stage == Stage::SecondWrite && writes_exec(inst) {
            search.stage = Stage::ExecWrite;
        }
        if search.valus <= if search.stage == Stage::Reader { AFTER_WRITES } else { BETWEEN_WRITES }
        {
            pending.extend(function.cfg.insts_before(index).map(|earlier| (earlier, search)));
        }
    }
    None
}
