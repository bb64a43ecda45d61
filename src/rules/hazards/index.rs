//! Finds the hazards that an instruction could produce or consume, without testing each one.

use std::cell::RefCell;
use std::sync::Arc;

use wavemend_decoder::{Access, Class};

use super::row::{Clock, Hazard, ROLES, Side};
use super::tables;
use crate::ir::{Function, Inst, RegFilter, RegGroups};
use crate::rules::Query;

/// One bit for each hazard of an [`Index`].
pub(super) type HazardMask = u64;

/// The hazards that an instruction may produce, and those that it may consume.
#[derive(Clone, Copy, Default)]
pub(super) struct Ends {
    pub produces: HazardMask,
    pub consumes: HazardMask,
}

impl Ends {
    fn add(&mut self, row: usize, sides: [&Side; 2], test: impl Fn(&Side) -> bool) {
        self.produces |= HazardMask::from(test(sides[0])) << row;
        self.consumes |= HazardMask::from(test(sides[1])) << row;
    }

    fn and(self, other: Self) -> Self {
        Self { produces: self.produces & other.produces, consumes: self.consumes & other.consumes }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self { produces: self.produces | other.produces, consumes: self.consumes | other.consumes }
    }
}

/// The hazards of one target.
pub(super) struct Index {
    pub rows: Vec<&'static Hazard>,
    /// For each bit of [`Class`]: the hazards that require it, and those that exclude it.
    by_class: Vec<[Ends; 2]>,
    /// Indexed by [`RegGroups::halves`].
    by_touches: [Vec<Ends>; 2],
    /// For each number of wait states since the producer, the wait-state hazards that are still
    /// open.
    open_after: Vec<HazardMask>,
    /// The wait-state hazards whose two sides must share a register.
    linked: HazardMask,
    /// By whether an operand is written, and then by its role.
    by_role: [[Ends; ROLES]; 2],
}

impl Index {
    /// The objects of a library mostly follow each other by target, and many are small.
    pub(super) fn shared(query: &Query<'_>) -> Arc<Self> {
        thread_local! {
            static LAST: RefCell<Option<Arc<Index>>> = const { RefCell::new(None) };
        }
        let is_wanted =
            |row: &&Hazard| row.targets.meets(query.targets) && query.wants(row.rule, row.severity);
        let rows: Vec<&Hazard> = tables::all().filter(is_wanted).collect();
        let place = |row: &&'static Hazard| std::ptr::from_ref(*row);
        LAST.with_borrow_mut(|last| {
            last.take_if(|it| !it.rows.iter().map(place).eq(rows.iter().map(place)));
            last.get_or_insert_with(|| Self::new(rows).into()).clone()
        })
    }

    fn new(rows: Vec<&'static Hazard>) -> Self {
        assert!(
            rows.len() <= HazardMask::BITS as usize,
            "a target has more rows than a mask has bits"
        );

        let mut by_class =
            vec![[Ends::default(); 2]; (u128::BITS - Class::all().bits().leading_zeros()) as usize];
        let mut by_touches = [(); 2].map(|()| vec![Ends::default(); RegGroups::HALF_LIMIT]);
        let (mut open_after, mut linked) = (Vec::new(), 0);
        let mut by_role = [[Ends::default(); ROLES]; 2];
        for (position, row) in rows.iter().enumerate() {
            let sides = [&row.producer, &row.consumer];
            for (bit, [asked, forbidden]) in by_class.iter_mut().enumerate() {
                asked.add(position, sides, |side| side.any.bits() >> bit & 1 != 0);
                forbidden.add(position, sides, |side| side.none.bits() >> bit & 1 != 0);
            }
            for (half, table) in by_touches.iter_mut().enumerate() {
                for (bits, ends) in table.iter_mut().enumerate() {
                    let touches = RegGroups::from_half(half, bits);
                    ends.add(position, sides, |side| {
                        side.operands.is_none_or(|it| it.may_be_in(touches))
                    });
                }
            }
            for (table, is_write) in by_role.iter_mut().zip([false, true]) {
                for (role, ends) in table.iter_mut().enumerate() {
                    ends.add(position, sides, |side| {
                        side.operands.is_some_and(|it| it.has_role(role, is_write))
                    });
                }
            }
            if row.clock == Clock::WaitStates {
                linked |= HazardMask::from(row.is_linked) << position;
                open_after.resize(open_after.len().max(row.reach.into()), 0);
                open_after[..row.reach.into()].iter_mut().for_each(|open| *open |= 1 << position);
            }
        }
        Self { rows, by_class, by_touches, open_after, linked, by_role }
    }

    /// The most wait states that any hazard needs.
    pub(super) fn reach(&self) -> usize {
        self.open_after.len()
    }

    /// The hazards that need no particular instruction between producer and consumer, or need one
    /// of `classes`.
    pub(super) fn possible_among(&self, classes: Class) -> HazardMask {
        let is_possible = |row: &Hazard| row.between.is_empty() || row.between.intersects(classes);
        self.rows.iter().rev().fold(0, |rows, row| rows << 1 | HazardMask::from(is_possible(row)))
    }

    pub(super) fn ends(&self, inst: &Inst) -> Ends {
        self.of_class(inst.class).and(self.of_touches(inst.groups))
    }

    /// [`Self::ends`] of each instruction. A function has few classes, so each is looked up once.
    pub(super) fn ends_of_all(&self, insts: &[Inst]) -> Vec<Ends> {
        const SLOT_BITS: u32 = 6;
        let mut known = [(Class::empty(), Ends::default()); 1 << SLOT_BITS];
        let ends = |inst: &Inst| {
            let folded = inst.class.bits() as u64 ^ (inst.class.bits() >> 57) as u64;
            let hash = folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS);
            let slot = &mut known[hash as usize];
            if slot.0 != inst.class {
                *slot = (inst.class, self.of_class(inst.class));
            }
            slot.1.and(self.of_touches(inst.groups))
        };
        insts.iter().map(ends).collect()
    }

    fn of_class(&self, class: Class) -> Ends {
        let (mut asked, mut forbidden) = (Ends::default(), Ends::default());
        let mut bits = class.bits();
        while bits != 0 {
            let [asks, forbids] = self.by_class[bits.trailing_zeros() as usize];
            (asked, forbidden) = (asked.or(asks), forbidden.or(forbids));
            bits &= bits - 1;
        }
        asked.and(Ends { produces: !forbidden.produces, consumes: !forbidden.consumes })
    }

    fn of_touches(&self, touches: RegGroups) -> Ends {
        let [reads, writes] = touches.halves();
        self.by_touches[0][reads].or(self.by_touches[1][writes])
    }

    /// Of the hazards that are open before `insts`, those that may find a consumer. `insts` runs to
    /// the end of a block, and `beyond` has the hazards that may find one after that.
    #[inline]
    pub(super) fn worth_walking(
        &self,
        opened: HazardMask,
        insts: &[Inst],
        ends: &[Ends],
        beyond: HazardMask,
    ) -> HazardMask {
        let open_after =
            |elapsed: usize| opened & self.open_after.get(elapsed).copied().unwrap_or(0);
        let mut worth = opened & !open_after(0);
        let mut elapsed = 0;
        for (inst, ends) in insts.iter().zip(ends) {
            let open = open_after(elapsed);
            if open & !worth == 0 {
                return worth;
            }
            worth |= open & ends.consumes;
            elapsed += usize::from(inst.wait_states);
        }
        worth | open_after(elapsed) & beyond
    }

    /// Narrows what [`worth_walking`](Self::worth_walking) gave for the instructions after
    /// `producer`, by the registers that they share with it. In matrix code nearly every
    /// instruction is of a kind that could be a consumer.
    #[inline]
    pub(super) fn sharing_registers(
        &self,
        rows: HazardMask,
        function: &Function,
        producer: &Inst,
        (insts, ends): (&[Inst], &[Ends]),
        beyond: HazardMask,
    ) -> HazardMask {
        let mut worth = rows & !self.linked;
        if worth == rows {
            return rows;
        }
        let of_role = |it: &Access| self.by_role[usize::from(it.is_write)][it.role as usize];
        for operand in function.accesses(producer) {
            let mut groups = RegGroups::default();
            groups.add(operand);
            let mut open = rows & !worth & of_role(operand).and(self.of_touches(groups)).produces;
            let (filter, mut elapsed) = (RegFilter::from_iter([operand.registers]), 0);
            for (inst, ends) in insts.iter().zip(ends) {
                if open == 0 {
                    break;
                }
                if (open & ends.consumes != 0) & inst.filter.meets(filter) {
                    let accesses = function.accesses(inst).iter();
                    let shared = accesses.filter(|it| it.registers.overlaps(operand.registers));
                    shared.for_each(|it| worth |= open & ends.consumes & of_role(it).consumes);
                }
                elapsed += usize::from(inst.wait_states);
                open &= !worth & self.open_after.get(elapsed).copied().unwrap_or(0);
            }
            worth |= open & beyond;
        }
        worth
    }
}

#[cfg(test)]
mod tests {
    use wavemend_decoder::{Feature, Processor, Target};

    use super::*;
    use crate::rules::Severity;

    #[test]
    fn every_target_fits_in_a_mask() {
        for processor in Processor::all() {
            let target = Target::new(processor, Feature::Any, Feature::Any);
            assert!(!Index::shared(&Query::new(target, Severity::Note, &[])).rows.is_empty());
        }
    }
}
