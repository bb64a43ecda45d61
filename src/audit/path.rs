//! Retraces a path on which a violation occurs. The engines keep none, since few are ever needed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use crate::analysis::in_flight::{Retirement, WaitEvents};
use crate::analysis::paths::Route;
use crate::ir::{BlockId, Exit, Function, InstId, InstRange};

/// A search gives up after this many instructions, and the finding goes without a path.
const MAX_INSTS: usize = 20_000;

/// A block that a path enters, and the arrival that it came from.
struct Arrival {
    block: BlockId,
    first_inst: InstId,
    later: u8,
    from: Option<usize>,
}

/// The shortest path from `producer` to `consumer` on which nothing retires the producer.
pub(super) fn shortest(
    function: &Function,
    producer: InstId,
    consumer: InstId,
    retirement: Option<Retirement>,
) -> Option<Route> {
    let (events, block) = (WaitEvents::of(function), function.cfg.block_of(producer));
    if retirement.is_none() && producer < consumer && function.cfg[block].insts.contains(consumer) {
        let instructions = consumer.raw() - producer.raw() - 1;
        return Some(Route { producer, blocks: vec![block], instructions });
    }
    let mut arrivals = vec![Arrival { block, first_inst: producer + 1, later: 0, from: None }];
    let mut queue = BinaryHeap::from([Reverse((0, 0, 0))]);
    let mut fewest_later = FxHashMap::default();
    let mut budget = MAX_INSTS;
    'arrivals: while let Some(Reverse((mut states, mut instructions, arrival))) = queue.pop() {
        let Arrival { block, first_inst, mut later, .. } = arrivals[arrival];
        for index in InstRange::new(first_inst, function.cfg[block].insts.end) {
            if index == consumer {
                let trail = std::iter::successors(Some(arrival), |&arrival| arrivals[arrival].from);
                let mut blocks: Vec<BlockId> =
                    trail.map(|arrival| arrivals[arrival].block).collect();
                blocks.reverse();
                return Some(Route { producer, blocks, instructions });
            }
            budget = budget.checked_sub(1)?;
            let inst = &function[index];
            match retirement.map_or(Some(0), |retirement| retirement.advance(events, later, inst)) {
                Some(count) => later = count,
                None => continue 'arrivals,
            }
            states += u32::from(inst.wait_states);
            instructions += 1;
        }
        if function.cfg[block].exit != Exit::Local {
            continue;
        }
        for &next in function.cfg.successors(block) {
            let fewest = fewest_later.entry(next).or_insert(u8::MAX);
            if later < *fewest {
                *fewest = later;
                queue.push(Reverse((states, instructions, arrivals.len())));
                arrivals.push(Arrival {
                    block: next,
                    first_inst: function.cfg[next].insts.start,
                    later,
                    from: Some(arrival),
                });
            }
        }
    }
    None
}
