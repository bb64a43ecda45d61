//! The independent check of a rewrite.
//!
//! It reads both files with goblin, and works out for itself which code corresponds, by walking
//! down the two side by side. Every stored address is then held against that. It shares the decoder
//! with the writer, and nothing that decides where anything goes.

mod code;
mod debug;
mod fields;
mod image;
mod kernels;
pub(crate) mod map;
mod notes;
mod places;
mod references;
mod regions;
mod replacement;
mod structure;
mod symbols;
mod target;
mod units;

use std::collections::HashSet;
use std::ops::Range;

use rayon::prelude::*;
use wavemend_decoder::Isa;

use self::image::{Image, Symbol};
use self::kernels::Kernel;
pub use self::map::Map;
pub(crate) use self::map::Position;
use self::places::Places;
pub use self::replacement::verify_replacement;
pub(crate) use self::replacement::{verify_filled, verify_resized};
use crate::code_object::CodeObject;

/// The first difference in meaning between a code object and its rewrite.
#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[error("{0}")]
pub struct VerifyError(String);

type Result<T> = std::result::Result<T, VerifyError>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::verify::VerifyError(format!($($message)+)));
        }
    };
}
use crate::timing::Phase;
use ensure;

/// Checks that every instruction, branch target, reference, symbol, descriptor and piece of debug
/// data in `new` means what it did in `old`.
///
/// With the map of the rewrite, the edits that it lists are the only differences allowed. Without
/// one, waits, nops and layout may differ.
///
/// # Errors
/// With the first difference, or if either file cannot be read.
pub fn verify(old: &[u8], new: &[u8], map: Option<&Map>) -> std::result::Result<(), VerifyError> {
    let _timed = Phase::Verify.enter();
    if old == new && map.is_none_or(|map| *map == Map::default()) {
        return Ok(());
    }
    let files = Files::read(old, new, map)?;
    let spans = regions::find(&files)?;
    let walked = first_error(spans.par_iter().map(|spans| code::walk(&files, spans)))?;
    let places = Places::new(&files, &spans, &walked);

    let check_claims =
        |it: &code::Walked| it.claims.iter().try_for_each(|it| places.check_claim(it));
    first_error(walked.par_iter().map(check_claims))?;
    if let Some(escape) = walked.iter().find_map(|walked| walked.escape) {
        let place = || files.old.describe(escape);
        ensure!(
            !places.has_moved(),
            "code has moved, and {} uses the PC in an unknown way",
            place()
        );
    }
    first_error(files.kernels.par_iter().map(|kernel| kernels::check(&places, kernel)))?;
    let checks = [
        |places: &Places<'_, '_>| structure::check_layout(places.files),
        |places: &Places<'_, '_>| fields::check_kernels_exist(places.files),
        symbols::check_symbols,
        symbols::check_relocations,
        structure::check_data,
        structure::check_prefetch_guard,
        |places: &Places<'_, '_>| places.check_map(),
        debug::check,
    ];
    first_error(checks.par_iter().map(|check| check(&places))).map(drop)
}

/// Which error is reported does not depend on the threads.
fn first_error<T: Send>(results: impl ParallelIterator<Item = Result<T>>) -> Result<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}

struct Files<'a> {
    old: Image<'a>,
    new: Image<'a>,
    map: Option<&'a Map>,
    isa: Isa,
    kernels: Vec<Kernel<'a>>,
    /// The functions that the map says were given a size.
    sized: HashSet<&'a str>,
    /// The old addresses of functions.
    function_starts: HashSet<u64>,
    /// The old addresses in code that the linker has yet to fill in.
    unlinked: HashSet<u64>,
    /// The old addresses of the data that may change, since it has a check of its own; sorted.
    checked_apart: Vec<Range<u64>>,
}

impl<'a> Files<'a> {
    fn read(old: &'a [u8], new: &'a [u8], map: Option<&'a Map>) -> Result<Self> {
        let unknown = || VerifyError("the old file is not a code object".to_owned());
        let processor = CodeObject::peek_target(old).ok_or_else(unknown)?.processor;
        let (mut old, new) = (Image::read(old, "old")?, Image::read(new, "new")?);
        let processor = match map.and_then(|map| map.target.as_deref()) {
            Some(id) => target::adopt(&mut old, processor, &new, id)?,
            None => processor,
        };
        structure::check_same_parts(&old, &new)?;
        ensure!(
            map.is_none_or(
                |it| it.deleted.is_sorted() && it.inserted.is_sorted_by_key(|it| it.address)
            ),
            "the map is not in the order of its addresses"
        );

        let kernels = kernels::find(&old, &new);
        let functions = old.symbols.iter().filter(|it| it.is_function() && old.is_in_code(it));
        let function_starts =
            functions.map(|it| it.address).chain(kernels.iter().map(|it| it.starts[0])).collect();
        let in_code = old
            .relocations
            .iter()
            .filter(|it| old.is_relocatable() && old.sections[it.section].is_code());
        let unlinked = in_code.filter(|it| it.kind != 0).map(|it| it.place).collect();
        let pointers = old.relocations.iter().filter(|it| {
            !old.is_relocatable()
                && symbols::is_pointer(it)
                && old.sections[it.section].header.is_alloc()
        });
        let mut checked_apart: Vec<_> = (pointers.map(|it| (it.place, 8)))
            .chain(kernels.iter().map(|it| (it.descriptors[0], it.size as u64)))
            .map(|(start, size)| start..start.saturating_add(size))
            .collect();
        checked_apart.sort_unstable_by_key(|range| range.start);

        let isa = Isa::new(processor, processor.default_wave_size());
        let sized = map.iter().flat_map(|map| &map.sized).map(String::as_str).collect();
        Ok(Self { old, new, map, isa, kernels, sized, function_starts, unlinked, checked_apart })
    }

    fn starts_function(&self, old: u64) -> bool {
        self.function_starts.contains(&old)
    }

    fn is_resized(&self, function: &Symbol<'_>) -> bool {
        !self.sized.is_empty() && self.sized.contains(&*String::from_utf8_lossy(function.name))
    }

    fn is_unlinked(&self, old: u64) -> bool {
        self.unlinked.contains(&old)
    }

    /// Whether a descriptor has its entry offset at `old`.
    fn is_entry_field(&self, old: u64) -> bool {
        self.kernels.binary_search_by_key(&old.wrapping_sub(16), |it| it.descriptors[0]).is_ok()
    }

    /// Compares data that was at `address`.
    fn is_same_data(&self, address: u64, old: &[u8], new: &[u8]) -> bool {
        let is_checked_apart = |address: u64| {
            let before =
                &self.checked_apart[..self.checked_apart.partition_point(|it| it.start <= address)];
            before.last().is_some_and(|range| range.contains(&address))
        };
        let mut bytes = old.iter().zip(new).zip(address..);
        old == new
            || old.len() == new.len()
                && bytes.all(|((old, new), at)| old == new || is_checked_apart(at))
    }
}
