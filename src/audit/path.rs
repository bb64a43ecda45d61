//! Retraces a path on which a fault occurs. The engines keep none, since few are ever needed.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use crate::lift::{Exit, Function};
use crate::rules::counters::{Queues, Retirement};

/// A search gives up after this many instructions, and the finding goes without a path.
const MOST_STEPS: usize = 20_000;

pub(super) struct Path {
    /// From the producer's to the consumer's.
    pub blocks: Vec<usize>,
    /// How many instructions lie between the two.
    pub instructions: u32,
}

/// A block that a path enters, and the arrival that it came from.
struct Arrival {
    block: usize,
    first_step: usize,
    later: u8,
    from: Option<usize>,
}

/// The shortest path from `producer` to `consumer` on which nothing retires the producer.
pub(super) fn shortest(
    function: &Function,
    producer: usize,
    consumer: usize,
    retirement: Option<Retirement>,
) -> Option<Path> {
    let queues = Queues::of(function);
    let mut arrivals = vec![Arrival {
        block: function.block_of(producer),
        first_step: producer + 1,
        later: 0,
        from: None,
    }];
    let mut queue = BinaryHeap::from([Reverse((0, 0, 0))]);
    let mut fewest_later = HashMap::new();
    let mut budget = MOST_STEPS;
    'arrivals: while let Some(Reverse((mut states, mut instructions, arrival))) = queue.pop() {
        let Arrival { block, first_step, mut later, .. } = arrivals[arrival];
        for index in first_step..function.blocks[block].steps.end {
            if index == consumer {
                let trail = std::iter::successors(Some(arrival), |&arrival| arrivals[arrival].from);
                let mut blocks: Vec<usize> = trail.map(|arrival| arrivals[arrival].block).collect();
                blocks.reverse();
                return Some(Path { blocks, instructions });
            }
            budget = budget.checked_sub(1)?;
            let step = &function.steps[index];
            match retirement.map_or(Some(0), |retirement| retirement.advance(queues, later, step)) {
                Some(count) => later = count,
                None => continue 'arrivals,
            }
            states += u32::from(step.wait_states);
            instructions += 1;
        }
        if function.blocks[block].exit != Exit::Local {
            continue;
        }
        for &next in function.successors(block) {
            let fewest = fewest_later.entry(next).or_insert(u8::MAX);
            if later < *fewest {
                *fewest = later;
                queue.push(Reverse((states, instructions, arrivals.len())));
                arrivals.push(Arrival {
                    block: next,
                    first_step: function.blocks[next].steps.start,
                    later,
                    from: Some(arrival),
                });
            }
        }
    }
    None
}
