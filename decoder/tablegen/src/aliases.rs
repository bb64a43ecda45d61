use crate::source::{processors::Processor, table::Table};
use std::collections::BTreeMap;
pub(crate) fn find(
    _: &Table,
    _: &BTreeMap<String, Table>,
    _: &Processor,
) -> anyhow::Result<BTreeMap<String, String>> {
    Ok(BTreeMap::new())
}
