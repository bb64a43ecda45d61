//! What the branches along some paths say of the terms that they test.

use crate::analysis::values::intervals::Intervals;
use crate::analysis::values::terms::{BinaryOp, Term, TermId, Terms};

/// The values that some terms may have, sorted by term. Any other may have any value.
#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub(super) struct Facts(Vec<(TermId, Intervals)>);

/// What is known of terms on every path.
pub(super) struct Background<'a> {
    pub terms: &'a Terms,
    pub bounds: &'a Facts,
}

const BOOLEAN: Intervals = Intervals::range(0, 1);

fn truth(may_be_true: bool, may_be_false: bool) -> Intervals {
    Intervals::range((!may_be_false).into(), may_be_true.into()).intersection(&BOOLEAN)
}

impl Facts {
    fn get(&self, term: TermId) -> Option<&Intervals> {
        self.0.binary_search_by_key(&term, |fact| fact.0).ok().map(|position| &self.0[position].1)
    }

    pub(super) fn set(&mut self, term: TermId, values: Intervals) {
        match self.0.binary_search_by_key(&term, |fact| fact.0) {
            Ok(position) => self.0[position].1 = values,
            Err(position) if values != Intervals::ALL => self.0.insert(position, (term, values)),
            Err(_) => {}
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(TermId) -> bool) {
        self.0.retain(|fact| keep(fact.0));
    }

    /// The values that `term` may have.
    pub(super) fn values(&self, term: TermId, background: &Background<'_>) -> Intervals {
        let of = |operand| self.values(operand, background);
        let computed = match background.terms[term] {
            Term::Constant(number) => return Intervals::only(number),
            Term::Plus(base, addend) => return of(base).plus(addend),
            Term::Within(base, first, last) => {
                let (values, range) = (of(base), Intervals::range(first, last));
                return truth(!values.intersection(&range).is_empty(), !range.includes(&values));
            }
            Term::Select(condition, if_set, if_clear) => match of(condition) {
                Intervals::ZERO => of(if_clear),
                condition if !condition.contains(0) => of(if_set),
                _ => of(if_set).union(&of(if_clear)),
            },
            Term::Binary(op, a, b) => apply(op, of(a), of(b)),
            _ => *background.bounds.get(term).unwrap_or(&Intervals::ALL),
        };
        self.get(term).map_or(computed, |known| known.intersection(&computed))
    }

    /// Records that `term` is one of `allowed`, and what follows for its operands. Returns whether
    /// that is possible.
    pub(super) fn assume(
        &mut self,
        term: TermId,
        allowed: Intervals,
        background: &Background<'_>,
    ) -> bool {
        let before = self.values(term, background);
        let values = before.intersection(&allowed);
        if values.is_empty() || allowed.includes(&before) {
            return !values.is_empty();
        }
        match background.terms[term] {
            Term::Plus(base, addend) => {
                self.assume(base, values.plus(addend.wrapping_neg()), background)
            }
            Term::Within(base, first, last) => {
                let outside = Intervals::range(last.wrapping_add(1), first.wrapping_sub(1));
                let range =
                    if values.contains(1) { Intervals::range(first, last) } else { outside };
                self.assume(base, range, background)
            }
            Term::Select(condition, if_set, if_clear) => {
                self.set(term, values);
                let is_ruled_out =
                    |arm| self.values(arm, background).intersection(&values).is_empty();
                let (truth, arm) = match (is_ruled_out(if_set), is_ruled_out(if_clear)) {
                    (true, _) => (Intervals::ZERO, if_clear),
                    (_, true) => (Intervals::NONZERO, if_set),
                    _ => return true,
                };
                self.assume(condition, truth, background) && self.assume(arm, values, background)
            }
            Term::Binary(op, a, b) => {
                self.set(term, values);
                let [for_a, for_b] =
                    operands_for(op, values, [a, b].map(|it| self.values(it, background)));
                self.assume(a, for_a, background) && self.assume(b, for_b, background)
            }
            _ => {
                self.set(term, values);
                true
            }
        }
    }

    /// Whether every path that `other` describes is one of these too.
    pub(super) fn includes(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len()
            && self.beside(other).all(|(_, own, others)| others.is_some_and(|it| own.includes(it)))
    }

    /// On how many terms the two differ. With one, their union loses nothing.
    pub(super) fn distance(&self, other: &Self) -> usize {
        let (mut shared, mut equal) = (0, 0);
        for (_, own, others) in self.beside(other) {
            shared += usize::from(others.is_some());
            equal += usize::from(others == Some(own));
        }
        self.0.len() + other.0.len() - shared - equal
    }

    /// Each term with its values, and with those that `other` has for it.
    fn beside<'f>(
        &'f self,
        other: &'f Self,
    ) -> impl Iterator<Item = (TermId, &'f Intervals, Option<&'f Intervals>)> {
        let mut others = other.0.iter().peekable();
        self.0.iter().map(move |(term, values)| {
            while others.next_if(|it| it.0 < *term).is_some() {}
            (*term, values, others.next_if(|it| it.0 == *term).map(|it| &it.1))
        })
    }

    /// Keeps the terms that both know of, with `combine` of their values.
    pub(super) fn merged(
        &self,
        other: &Self,
        combine: fn(&Intervals, &Intervals) -> Intervals,
    ) -> Self {
        let both = self
            .beside(other)
            .filter_map(|(term, own, others)| Some((term, combine(own, others?))));
        Self(both.filter(|fact| fact.1 != Intervals::ALL).collect())
    }
}

/// The values that `op` may give.
fn apply(op: BinaryOp, a: Intervals, b: Intervals) -> Intervals {
    use BinaryOp::*;
    match (op, a.constant(), b.constant()) {
        _ if a.is_empty() || b.is_empty() => Intervals::EMPTY,
        (_, Some(a), Some(b)) => Intervals::only(op.apply(a, b)),
        (Add, Some(addend), _) => b.plus(addend),
        (Add, _, Some(addend)) => a.plus(addend),
        (Subtract, _, Some(number)) => a.plus(number.wrapping_neg()),
        (Multiply, Some(0), _) | (Multiply, _, Some(0)) => Intervals::ZERO,
        (Or | Xor, Some(0), _) | (And, Some(u32::MAX), _) | (Multiply, Some(1), _) => b,
        (Or | Xor, _, Some(0)) | (And, _, Some(u32::MAX)) | (Multiply, _, Some(1)) => a,
        (And, ..) => Intervals::range(0, a.max().min(b.max())),
        (Or, ..) => Intervals::range(a.min().max(b.min()), u32::MAX),
        (ShiftRight, _, Some(bits)) => a.shifted_right(bits % 32),
        (ShiftRight, ..) => Intervals::range(0, a.max()),
        (Equal, ..) => truth(!a.intersection(&b).is_empty(), true),
        (Less, ..) => truth(a.min() < b.max(), a.max() >= b.min()),
        _ => Intervals::ALL,
    }
}

/// What the operands must be among for `op` to give one of `results`.
fn operands_for(op: BinaryOp, results: Intervals, [a, b]: [Intervals; 2]) -> [Intervals; 2] {
    use BinaryOp::*;
    let any = Intervals::ALL;
    let other_than = |it: Intervals| {
        it.constant().map_or(any, |it| Intervals::range(it.wrapping_add(1), it.wrapping_sub(1)))
    };
    match (op, results.constant(), b.constant()) {
        (Equal, Some(1), _) => [b, a],
        (Equal, Some(0), _) => [other_than(b), other_than(a)],
        (Less, Some(1), _) => [
            Intervals::range(0, b.max().saturating_sub(1)),
            Intervals::range(a.min().saturating_add(1), u32::MAX),
        ],
        (Less, Some(0), _) => [Intervals::range(b.min(), u32::MAX), Intervals::range(0, a.max())],
        (ShiftRight, _, Some(bits)) => [results.before_right_shift(bits % 32), any],
        (Or, ..) => [Intervals::range(0, results.max()); 2],
        (And, ..) => [Intervals::range(results.min(), u32::MAX); 2],
        (Multiply, ..) if !results.contains(0) => [Intervals::NONZERO; 2],
        _ => [any; 2],
    }
}
