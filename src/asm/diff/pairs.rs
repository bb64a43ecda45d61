//! Pairs the functions of one object with those of the other.

use std::collections::HashMap;

use rayon::prelude::*;

use super::code;
use super::matching::Matching;
use crate::code_object::FunctionSymbol;
use crate::ir::{Extent, Program};

/// A function or a kernel by one of its names.
#[derive(Clone, Copy)]
pub(super) struct Named<'a> {
    pub name: &'a str,
    pub address: u64,
    /// `None` for an empty kernel.
    pub extent: Option<&'a Extent<'a>>,
}

impl Named<'_> {
    pub(super) fn size(&self) -> u64 {
        self.extent.map_or(0, |extent| extent.end - extent.symbol)
    }

    /// Whether its code goes by another name, or it has none.
    pub(super) fn is_alias(&self) -> bool {
        self.extent.is_none_or(|extent| extent.name != self.name)
    }
}

pub(super) type Pair<'a> = (Option<Named<'a>>, Option<Named<'a>>);

/// One of the two objects.
pub(super) struct Version<'a> {
    pub program: &'a Program<'a>,
    /// By extent: the position of its pair.
    identities: Vec<usize>,
}

impl Version<'_> {
    /// A number that the function at `address` has in both objects, and the offset in it.
    pub(super) fn locate(&self, address: u64) -> Option<(usize, u64)> {
        let position = self.program.function_at(address)?;
        Some((self.identities[position.index()], address - self.program.extents[position].start))
    }
}

/// The pairs are in the order of `new`, followed by the functions that it has lost.
pub(super) fn pair<'a>(programs: [&'a Program<'a>; 2]) -> ([Version<'a>; 2], Vec<Pair<'a>>) {
    let functions = programs.map(functions);
    let names = [0, 1].map(|side| -> Vec<&str> {
        functions[side].iter().map(|it| symbol_name(programs[side], it)).collect()
    });

    // Local functions may share a name, and their order is that of the reference.
    let mut counts: HashMap<&str, [usize; 2]> = HashMap::new();
    for (side, names) in names.iter().enumerate() {
        names.iter().for_each(|name| counts.entry(name).or_default()[side] += 1);
    }
    let fingerprints = [0, 1].map(|side| -> Vec<Option<u64>> {
        let all = functions[side].par_iter().zip(&names[side]);
        all.map(|(function, name)| {
            let extent = function.extent.filter(|_| counts[name].iter().any(|&it| it > 1))?;
            Some(code::fingerprint(programs[side], extent))
        })
        .collect()
    });
    let mut matching = Matching::new(functions.each_ref().map(Vec::len));
    matching.join_equal(|side, at| (names[side][at], fingerprints[side][at]));
    matching.join_equal(|side, at| names[side][at]);

    let mut versions =
        programs.map(|program| Version { program, identities: vec![0; program.extents().len()] });
    let mut pairs = Vec::new();
    for (identity, positions) in matching.pairs().enumerate() {
        for (version, position) in versions.iter_mut().zip(positions) {
            if let Some(slot) = position.and_then(|at| version.identities.get_mut(at)) {
                *slot = identity;
            }
        }
        pairs.push((
            positions[0].map(|at| functions[0][at]),
            positions[1].map(|at| functions[1][at]),
        ));
    }
    (versions, pairs)
}

/// Each extent, and then the kernels that no extent is named after.
fn functions<'a>(program: &'a Program<'a>) -> Vec<Named<'a>> {
    let extents = program.extents().iter();
    let extents = extents.map(|it| Named { name: &it.name, address: it.symbol, extent: Some(it) });
    let kernel = |symbol: &'a FunctionSymbol<'a>| {
        let extent = program.extent_at(symbol.entry).filter(|it| symbol.size > 0 || !it.is_sized);
        Named { name: &symbol.name, address: symbol.address, extent }
    };
    let kernels = program.object().kernel_symbols().map(|(symbol, _)| kernel(symbol));
    extents.chain(kernels.filter(Named::is_alias)).collect()
}

/// Code without a symbol is named after its address, which may change, so it has the empty name.
fn symbol_name<'a>(program: &Program<'_>, function: &Named<'a>) -> &'a str {
    if program.object().function_symbols_at(function.address).is_empty() {
        ""
    } else {
        function.name
    }
}
