//! Indexes rows by their first word, for decoding, and by their mnemonic, for assembling.
//!
//! These arrays are long, so they are written as bytes, which cost the compiler no time.
//! `src/table/mod.rs` reads them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::pool::{Lists, narrow};
use crate::rows::Row;

/// The top nine bits of the first word pick a format, and its opcode picks a bucket of rows.
const TOP_SHIFT: u32 = 23;
const TOP_VALUES: u32 = 512;
/// The longest that a mnemonic may be. This many spaces follow the last, for fixed-size copies.
pub(crate) const MNEMONIC_PADDING: usize = 48;

#[derive(Default)]
pub(crate) struct Index<'a> {
    rows: Lists<&'a Row>,
    buckets: Vec<u16>,
    dispatch: Vec<u8>,
    by_name: Vec<u16>,
    /// The rows whose length cannot be told from the top bits alone.
    unusual: HashSet<&'a Row>,
}

impl<'a> Index<'a> {
    /// Adds the next family, and returns its range in the list of rows sorted by mnemonic.
    pub(crate) fn add(&mut self, rows: &'a [Row]) -> [usize; 2] {
        let first_row = self.rows.elements.len();
        self.rows.forget();
        let mut first_buckets = BTreeMap::new();
        for top in 0..TOP_VALUES {
            let is_possible = |row: &&Row| {
                ((top << TOP_SHIFT ^ row.value as u32) & row.mask as u32) >> TOP_SHIFT == 0
            };
            let mut possible: Vec<_> = rows.iter().filter(is_possible).collect();
            // Try the plain form first: it is by far the commonest, and rejects DPP and SDWA codes.
            possible.sort_by_key(|row| (row.is_extension, Reverse(row.precedence)));
            let usual_length =
                possible.iter().filter_map(|row| row.simple_length).min().unwrap_or(0);
            self.unusual
                .extend(possible.iter().filter(|row| row.simple_length != Some(usual_length)));
            let (shift, mask) = key(&possible);
            let mut buckets = vec![Vec::new(); mask as usize + 1];
            for row in possible {
                buckets[(row.value as u32 >> shift & mask) as usize].push(row);
            }
            let buckets: Vec<_> =
                buckets.into_iter().flat_map(|bucket| self.rows.add(bucket)).collect();
            let first = *first_buckets.entry(buckets).or_insert_with_key(|buckets| {
                self.buckets.extend(buckets);
                narrow((self.buckets.len() - buckets.len()) / 2)
            });
            self.dispatch.extend(
                first
                    .to_le_bytes()
                    .into_iter()
                    .chain([shift as u8 | (usual_length as u8) << 5, mask as u8]),
            );
        }

        let mut by_name: Vec<_> = (first_row..self.rows.elements.len()).collect();
        by_name.sort_by_key(|&index| {
            (&self.rows.elements[index].mnemonic, self.rows.elements[index].precedence)
        });
        self.by_name.extend(by_name.iter().map(|&index| narrow(index)));
        [self.by_name.len() - by_name.len(), self.by_name.len()]
    }

    /// Each file's name and content.
    pub(crate) fn files(&self) -> [(&'static str, Vec<u8>); 5] {
        let mnemonics: BTreeSet<_> = self.rows.elements.iter().map(|row| &*row.mnemonic).collect();
        let mut text = String::new();
        let mut starts = BTreeMap::new();
        for mnemonic in mnemonics {
            starts.insert(mnemonic, text.len() as u32);
            text += mnemonic;
            assert!(mnemonic.len() <= MNEMONIC_PADDING, "{mnemonic} is too long");
        }
        text += &" ".repeat(MNEMONIC_PADDING);
        let mut rows = Vec::new();
        for row in &self.rows.elements {
            rows.extend([row.mask, row.value].into_iter().flat_map(u64::to_le_bytes));
            rows.extend((starts[&*row.mnemonic] << 8 | row.mnemonic.len() as u32).to_le_bytes());
            rows.extend(
                [
                    row.form,
                    row.semantics,
                    row.processors | u16::from(!self.unusual.contains(row)) << 15,
                ]
                .into_iter()
                .flat_map(u16::to_le_bytes),
            );
            rows.extend(row.sources.iter().flat_map(|&(shift, mask)| [shift, (mask >> 1) as u8]));
        }
        let bytes =
            |numbers: &[u16]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
        [
            ("mnemonics", text.into_bytes()),
            ("rows", rows),
            ("buckets", bytes(&self.buckets)),
            ("dispatch", self.dispatch.clone()),
            ("by-name", bytes(&self.by_name)),
        ]
    }
}

/// The shift and mask of the longest run, up to eight bits, that every row fixes below the top bits.
fn key(rows: &[&Row]) -> (u32, u32) {
    let Some(common) = rows.iter().map(|row| row.mask as u32).reduce(|all, mask| all & mask) else {
        return (0, 0);
    };
    let length = |shift: u32| ((common & ((1 << TOP_SHIFT) - 1)) >> shift).trailing_ones().min(8);
    let shift = (0..TOP_SHIFT).max_by_key(|&shift| length(shift)).unwrap_or(0);
    (shift, (1 << length(shift)) - 1)
}
