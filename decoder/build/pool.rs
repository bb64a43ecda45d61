//! Arrays in which equal entries are stored once.

use std::collections::HashMap;
use std::hash::Hash;

/// Rust expressions, each with an index.
#[derive(Default)]
pub(crate) struct Pool {
    entries: Vec<String>,
    indices: HashMap<String, u16>,
}

impl Pool {
    pub(crate) fn add(&mut self, entry: String) -> u16 {
        *self.indices.entry(entry).or_insert_with_key(|entry| {
            self.entries.push(entry.clone());
            narrow(self.entries.len() - 1)
        })
    }

    pub(crate) fn to_static(&self, name: &str, element: &str) -> String {
        format!(
            "static {name}: [{element}; {}] = [\n{}];\n",
            self.entries.len(),
            self.entries.join(",\n")
        )
    }
}

/// Lists laid end to end.
pub(crate) struct Lists<T> {
    pub(crate) elements: Vec<T>,
    starts: HashMap<Vec<T>, usize>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Lists { elements: Vec::new(), starts: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Lists<T> {
    /// Makes later lists new even if they equal earlier ones.
    pub(crate) fn forget(&mut self) {
        self.starts.clear();
    }

    /// Where the list starts and ends.
    pub(crate) fn add(&mut self, list: Vec<T>) -> [u16; 2] {
        let length = list.len();
        let start = *self.starts.entry(list).or_insert_with_key(|list| {
            self.elements.extend_from_slice(list);
            self.elements.len() - length
        });
        [narrow(start), narrow(start + length)]
    }
}

pub(crate) fn narrow(index: usize) -> u16 {
    u16::try_from(index).expect("an array has outgrown its 16-bit index")
}
