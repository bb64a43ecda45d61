//! Says which function of one object is which of the other.

use std::collections::HashMap;

use crate::lift::{Extent, Program};

/// A function's symbol, and how many before it have the same. Code without a symbol is named after
/// its address, which may change, so it has the empty name here.
pub(super) type Identity<'a> = (&'a str, usize);

type Pair<'a> = (Option<&'a Extent<'a>>, Option<&'a Extent<'a>>);

/// One of the two objects.
pub(super) struct Version<'a> {
    pub program: &'a Program<'a>,
    /// By extent.
    identities: Vec<Identity<'a>>,
}

impl<'a> Version<'a> {
    pub(super) fn new(program: &'a Program<'a>) -> Self {
        let symbols = program.object().function_symbols();
        let mut seen = HashMap::new();
        let identify = |extent: &'a Extent<'a>| {
            let has_symbol = symbols.binary_search_by_key(&extent.symbol, |it| it.address).is_ok();
            let name = if has_symbol { &*extent.name } else { "" };
            (name, *seen.entry(name).and_modify(|count| *count += 1).or_insert(0))
        };
        Self { program, identities: program.extents().iter().map(identify).collect() }
    }

    /// The function that holds `address`, and the offset in it.
    pub(super) fn locate(&self, address: u64) -> Option<(Identity<'a>, u64)> {
        let start = self.program.extent_at(address)?.start;
        let position = self.program.extents().partition_point(|extent| extent.start < start);
        Some((self.identities[position], address - start))
    }

    /// In the order of `new`, followed by the functions that it has lost.
    pub(super) fn pair_with(&self, new: &Self) -> Vec<Pair<'a>> {
        let mut unpaired: HashMap<_, _> = self.functions().collect();
        let mut pairs: Vec<Pair<'a>> =
            new.functions().map(|(identity, it)| (unpaired.remove(&identity), Some(it))).collect();
        pairs.extend(
            self.functions().filter(|it| unpaired.contains_key(&it.0)).map(|it| (Some(it.1), None)),
        );
        pairs
    }

    fn functions(&self) -> impl Iterator<Item = (Identity<'a>, &'a Extent<'a>)> {
        self.identities.iter().copied().zip(self.program.extents())
    }
}
