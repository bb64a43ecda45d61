//! What a register may hold on the way from `s_getpc` to an address.

use std::ops::Deref;
use std::rc::Rc;

use wavemend_decoder::{Access, Registers};

use crate::analysis::dataflow::Lattice;
use crate::ir::RegFilter;

/// Following a value takes time that grows with the square of the addresses that it may be.
const MAX_TARGETS: usize = 2048;

/// A register, or one lane of a VGPR, which is where compilers spill scalars.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Location {
    pub register: u16,
    pub lane: Option<u8>,
}

impl Location {
    pub(super) fn of(register: u16) -> Self {
        Self { register, lane: None }
    }

    pub(super) fn is_in(self, registers: Registers) -> bool {
        registers.indices().contains(&usize::from(self.register))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Word {
    Low,
    High,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Value {
    /// The result of an `s_getpc`, with nothing added yet.
    Pc {
        base: u64,
        word: Word,
    },
    /// The low word of a sum whose high word is still to come. In SCC, its carry.
    Sum(Sum),
    /// One of these addresses, sorted. With none, an address in another object.
    Address {
        targets: Targets,
        word: Word,
    },
    /// What the caller passed in the return-address pair.
    ReturnAddress(Word),
    Offset(Offset),
    /// A bare PC on one path and something else on another, or one of too many addresses. It has
    /// the PC's base if there is only one.
    Ambiguous(Option<u64>),
    /// In SCC, the known result of testing the sign of an offset.
    Decided(bool),
}

/// Copies share the list, which may hold the return address of every call.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Targets(pub Rc<Vec<u64>>);

impl Deref for Targets {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.0
    }
}

impl Targets {
    /// Returns whether any of `other` was new. The calls of a subroutine add one address each, so
    /// the list grows in place.
    fn include(&mut self, other: &Self) -> bool {
        let before = self.len();
        if Rc::ptr_eq(&self.0, &other.0) {
            return false;
        } else if let [address] = other[..] {
            if let Err(position) = self.binary_search(&address) {
                Rc::make_mut(&mut self.0).insert(position, address);
            }
        } else if is_subset(self, other) {
            self.0 = other.0.clone();
        } else if !is_subset(other, self) {
            let all = Rc::make_mut(&mut self.0);
            all.extend_from_slice(other);
            all.sort();
            all.dedup();
        }
        self.len() != before
    }
}

/// Both are sorted.
fn is_subset(part: &[u64], whole: &[u64]) -> bool {
    let mut rest = whole.iter();
    part.len() <= whole.len() && part.iter().all(|it| rest.find(|&other| other >= it) == Some(it))
}

impl Value {
    /// Whether an addend is still to come, so that an unknown use of it may hide one.
    pub(super) fn is_unfinished(&self) -> bool {
        matches!(self, Self::Pc { .. } | Self::Sum(_) | Self::Ambiguous(_))
    }

    /// Joins two words of addresses, and says whether this has changed. `None` for other values.
    fn include(&mut self, other: &Self) -> Option<bool> {
        let (Self::Address { targets, word }, Self::Address { targets: more, word: same }) =
            (&mut *self, other)
        else {
            return None;
        };
        let has_grown = (word == same).then(|| targets.include(more))?;
        if targets.len() > MAX_TARGETS {
            *self = Self::Ambiguous(None);
        }
        Some(has_grown)
    }

    fn pc_base(&self) -> Option<u64> {
        match *self {
            Self::Pc { base, .. } => Some(base),
            Self::Ambiguous(base) => base,
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Sum {
    pub base: u64,
    /// The address of the instruction that formed it.
    pub low: u64,
    pub operand: u32,
    pub is_subtracted: bool,
    pub temporary: Option<Offset>,
}

/// A constant in a scalar register, which may be about to be added to the PC.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Offset {
    pub value: u32,
    /// The address of the instruction whose literal it comes from.
    pub source: u64,
    pub is_negated: bool,
}

/// The locations that hold something of interest, sorted. There are rarely more than a few.
#[derive(Default)]
pub(super) struct Values(Vec<(Location, Value)>);

impl Clone for Values {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }

    fn clone_from(&mut self, source: &Self) {
        self.0.clone_from(&source.0);
    }
}

impl Values {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn footprint(&self) -> RegFilter {
        self.0.iter().map(|entry| Registers::new(entry.0.register, 1)).collect()
    }

    pub(super) fn are_among(&self, accesses: &[Access]) -> bool {
        accesses.iter().any(|access| self.0.iter().any(|entry| entry.0.is_in(access.registers)))
    }

    fn position(&self, location: Location) -> Result<usize, usize> {
        self.0.binary_search_by_key(&location, |entry| entry.0)
    }

    pub(super) fn get(&self, location: Location) -> Option<&Value> {
        self.position(location).ok().map(|position| &self.0[position].1)
    }

    pub(super) fn set(&mut self, location: Location, value: Option<Value>) {
        match (self.position(location), value) {
            (Ok(position), Some(value)) => self.0[position].1 = value,
            (Ok(position), None) => drop(self.0.remove(position)),
            (Err(position), Some(value)) => self.0.insert(position, (location, value)),
            (Err(_), None) => {}
        }
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(Location, &mut Value) -> bool) {
        self.0.retain_mut(|(location, value)| keep(*location, value));
    }

    pub(super) fn has_unfinished(&self, registers: Registers) -> bool {
        self.0.iter().any(|(location, value)| location.is_in(registers) && value.is_unfinished())
    }
}

impl Lattice for Values {
    fn join(&mut self, other: &Self) -> bool {
        if self.0 == other.0 {
            return false;
        }
        let mut has_changed = false;
        // Where only one side has a value, the join has one only if that is unfinished.
        let only_others =
            other.0.iter().filter(|it| it.1.is_unfinished() && self.get(it.0).is_none());
        let new: Vec<_> = only_others.map(|it| (it.0, join(None, Some(&it.1)))).collect();
        self.retain(|location, value| {
            let theirs = other.get(location);
            if let Some(has_grown) = theirs.and_then(|it| value.include(it)) {
                has_changed |= has_grown;
                return true;
            }
            let joined = join(Some(value), theirs);
            has_changed |= joined.as_ref() != Some(value);
            joined.map(|joined| *value = joined).is_some()
        });
        has_changed |= !new.is_empty();
        new.into_iter().for_each(|(location, value)| self.set(location, value));
        has_changed
    }
}

pub(super) fn join(a: Option<&Value>, b: Option<&Value>) -> Option<Value> {
    let mut joined = a.cloned();
    if a == b || joined.as_mut().zip(b).is_some_and(|(it, b)| it.include(b).is_some()) {
        return joined;
    }
    let bases = a.into_iter().chain(b).filter(|it| it.is_unfinished()).map(Value::pc_base);
    bases.reduce(|a, b| a.filter(|_| a == b)).map(Value::Ambiguous)
}
