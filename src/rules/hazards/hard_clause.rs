//! What may stand in the clause that `s_clause` starts.

use wavemend_decoder::{Class, Operation, Property};

use crate::ir::{Function, Inst, InstId, union};
use crate::rules::Severity::{Error, Warning};
use crate::rules::registry::{CLAUSE_MEMBER, NSA_CLAUSE};
use crate::rules::violation::InstRef;
use crate::rules::{Query, Remedy, Rule, Severity, Violation};

/// A clause holds instructions of one of these kinds.
const KINDS: [Class; 4] = [Class::VMEM.union(Class::TENSOR), Class::SMEM, Class::DS, Class::VALU];
const NEVER_MEMBERS: Class = union(&[Class::GDS, Class::INTERP]);
const LONGEST_WITH_BUG: usize = 32;

struct Member<'a> {
    inst: &'a Inst,
    /// How many members come before it.
    place: usize,
    /// That of the first member that has one.
    kind: Option<Class>,
}

type MemberRule = (&'static Rule, Severity, fn(&Member<'_>) -> bool);

/// The gravest first, since a clause gets one finding.
const ROWS: [MemberRule; 3] = [
    (NSA_CLAUSE, Error, |it| it.inst.is(Class::NSA)),
    (CLAUSE_MEMBER, Error, |it| {
        !is_internal(it.inst) && kind(it.inst).is_none_or(|own| Some(own) != it.kind)
    }),
    (CLAUSE_MEMBER, Warning, |it| {
        it.place >= LONGEST_WITH_BUG && it.inst.isa().processor().has(Property::LongClauseBug)
    }),
];

fn kind(inst: &Inst) -> Option<Class> {
    KINDS.into_iter().find(|&kind| inst.is(kind) && !inst.is(NEVER_MEMBERS))
}

/// These go to no unit, and may stand in a clause of any kind.
fn is_internal(inst: &Inst) -> bool {
    inst.is(Class::NOP | Class::WAIT | Class::DEPCTR)
        || matches!(inst.operation, Operation::DelayAlu | Operation::SetVgprMsb)
}

/// Layout ends an old clause where something was inserted, so only its old members count.
fn members(function: &Function, clause: InstId) -> impl Iterator<Item = (InstId, &Inst)> {
    let length = function[clause].instruction.clause_length().unwrap_or(0);
    let is_new = function[clause].is_inserted();
    let below = function.below(clause).iter().enumerate();
    below
        .filter(move |(_, it)| if is_new { !it.is_removed() } else { !it.is_inserted() })
        .take(length.into())
        .filter(|(_, it)| !it.is_removed())
        .map(move |(place, it)| (clause + 1 + place, it))
}

pub(super) fn check(function: &Function, query: &Query<'_>, violations: &mut Vec<Violation>) {
    if !function.operations.has_any(&[Operation::Clause]) {
        return;
    }
    let rows = ROWS.map(|row| query.wants(row.0, row.1).then_some(row));
    for (clause, _) in function.reachable_insts().filter(|it| it.1.operation == Operation::Clause) {
        let kind = members(function, clause).find_map(|it| kind(it.1));
        violations.extend(rows.iter().flatten().find_map(|&(rule, severity, is_broken)| {
            let (_, (member, _)) = members(function, clause)
                .enumerate()
                .find(|&(place, (_, inst))| is_broken(&Member { inst, place, kind }))?;
            // A clause is only a hint, so the repair drops it.
            let remedy = Remedy::Replace(function.isa.nop(1));
            let violation = Violation::new(rule, severity, clause, remedy).after(clause);
            Some(Violation { consumer: Some(InstRef::here(member)), ..violation })
        }));
    }
}
