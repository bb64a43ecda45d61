//! Finds the address that a name in new code stands for.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::asm::listing::syntax::ORIGIN;
use crate::ir::Program;

/// The names of an object's functions, data, labels and sections. Most patches need none.
pub(super) struct Symbols<'a> {
    program: &'a Program<'a>,
    /// `None` for a name with several addresses.
    addresses: OnceLock<HashMap<&'a str, Option<u64>>>,
}

impl<'a> Symbols<'a> {
    pub(super) fn new(program: &'a Program<'a>) -> Self {
        Self { program, addresses: OnceLock::new() }
    }

    pub(super) fn address(&self, name: &str) -> Result<u64, String> {
        match self.addresses.get_or_init(|| self.collect()).get(name) {
            Some(&Some(address)) => Ok(address),
            Some(None) => Err(format!("several symbols are named {name}; write {ORIGIN}+ADDRESS")),
            None => Err(format!("no label or symbol is named {name}")),
        }
    }

    fn collect(&self) -> HashMap<&'a str, Option<u64>> {
        let object = self.program.object();
        let functions = object.function_symbols().iter().map(|it| (&*it.name, it.address));
        let extents = self.program.extents().iter().map(|it| (&*it.name, it.symbol));
        let others =
            object.data_symbols().iter().chain(object.labels()).map(|it| (&*it.name, it.address));
        let sections = object.elf().sections.iter().filter(|section| section.is_loaded());
        let sections = sections.map(|section| (&*section.name, section.address));

        let mut addresses = HashMap::from([(ORIGIN, Some(0))]);
        for (name, address) in functions.chain(extents).chain(others).chain(sections) {
            let known = addresses.entry(name).or_insert(Some(address));
            *known = known.filter(|&known| known == address);
        }
        addresses
    }
}
