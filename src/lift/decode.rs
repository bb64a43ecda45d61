//! Decodes a function from its first word to its last, around the data that symbols declare.

use std::ops::Range;

use super::memo::Memo;
use crate::ir::{Code, Extent, Program};
use crate::timing::Phase;

pub(super) fn decode(program: &Program<'_>, extent: &Extent<'_>) -> Code {
    let _timed = Phase::Decode.enter();
    let (isa, bytes) = (program.isa(extent.wave_size), extent.bytes);
    let mut insts = Vec::with_capacity(bytes.len() / 4);
    let mut accesses = Vec::with_capacity(bytes.len());
    let mut undecodable: Vec<Range<u64>> = Vec::new();
    let data = program.object().data_in_code();
    let mut data = data[data.partition_point(|data| data.end <= extent.start)..].iter();
    let mut address = extent.start;
    Memo::with(isa, |memo| {
        while address < extent.end {
            let next_data = data.next().cloned().unwrap_or(extent.end..extent.end);
            let stop = next_data.start.clamp(address, extent.end);
            let mut prefetched = address;
            while address < stop {
                let rest =
                    &bytes[(address - extent.start) as usize..(stop - extent.start) as usize];
                if address >= prefetched {
                    prefetched = address + memo.prefetch(rest) as u64;
                }
                if let Some(size) = memo.decode(rest, address, &mut insts, &mut accesses) {
                    address += u64::from(size);
                    continue;
                }
                let end = stop.min(address + 4);
                match undecodable.last_mut() {
                    Some(run) if run.end == address => run.end = end,
                    _ => undecodable.push(address..end),
                }
                address = end;
            }
            address = address.max(next_data.end.min(extent.end).next_multiple_of(4));
        }
    });
    let mut code = Code::new(isa, insts, accesses);
    code.undecodable = undecodable;
    code
}
