//! The addresses of variables in DWARF expressions.

use std::ops::Range;

use gimli::{Encoding, LittleEndian, Operation};

use super::splice::{Reader, Result, Splicer};
use crate::rewrite::emit::addresses::AddressMap;

/// Reading stops at the first operation that gimli does not know, such as one of LLVM's. Those
/// qualify an address that has come before, and are kept as they are.
#[inline]
pub(super) fn rewrite(
    splicer: &mut Splicer<'_>,
    bytes: Range<usize>,
    encoding: Encoding,
    addresses: &AddressMap<'_>,
) -> Result<()> {
    let expression = splicer.cursor(bytes.start).take(bytes.len() as u64)?;
    // Most are too short to hold an address.
    if expression.len() <= usize::from(encoding.address_size)
        || !expression.contains(&gimli::DW_OP_addr.0)
    {
        return Ok(());
    }
    let mut rest = Reader::new(expression, LittleEndian);
    while let Ok(operation) = Operation::parse(&mut rest, encoding) {
        if let Operation::Address { address } = operation {
            let width = usize::from(encoding.address_size);
            let field = splicer.cursor(bytes.end - rest.len() - width).fixed(width)?;
            splicer.set(&field, addresses.address(address))?;
        }
    }
    Ok(())
}
