//! Lines up two versions of a function.

use std::collections::HashMap;

use gix_imara_diff::{Algorithm, Diff, Token};

/// Gives equal lines equal numbers, counted from 0.
#[derive(Default)]
pub(crate) struct Keys(HashMap<Vec<u8>, u32>);

impl Keys {
    pub(crate) fn find(&self, line: &[u8]) -> Option<u32> {
        self.0.get(line).copied()
    }

    pub(crate) fn add(&mut self, line: &[u8]) -> u32 {
        self.find(line).unwrap_or_else(|| {
            let key = self.0.len() as u32;
            self.0.insert(line.to_owned(), key);
            key
        })
    }
}

/// The positions in `old` and `new` of a long sequence of keys that both hold, in order.
pub(crate) fn common(old: &[u32], new: &[u32]) -> Vec<(usize, usize)> {
    if old == new {
        return (0..old.len()).zip(0..).collect();
    }
    // Renumbered, so that the work follows the lengths and not the largest key.
    let mut tokens = HashMap::new();
    let [old, new] = [old, new].map(|keys| {
        let token = |&key| {
            let next = Token(tokens.len() as u32);
            *tokens.entry(key).or_insert(next)
        };
        keys.iter().map(token).collect::<Vec<_>>()
    });
    let mut diff = Diff::default();
    diff.compute_with(Algorithm::Myers, &old, &new, tokens.len() as u32);
    let kept_old = (0..old.len()).filter(|&at| !diff.is_removed(at as u32));
    kept_old.zip((0..new.len()).filter(|&at| !diff.is_added(at as u32))).collect()
}
