//! Keeps each `s_delay_alu` pointing at the instructions that it pointed at.
//!
//! It holds two delays. The first is for the next instruction, and the second for one up to five
//! further on. Each names the producer to wait for, by counting back over vector instructions.
//! They are hints to the scheduler, so one that can no longer be expressed is dropped.

use std::ops::RangeInclusive;

use wavemend_decoder::{Class, Operation};

use super::item::{Content, Item, Stretch};
use crate::ir::{Code, Inst};

const FIRST_SHIFT: u16 = 0;
const SKIP_SHIFT: u16 = 4;
const SECOND_SHIFT: u16 = 7;
const USED_BITS: u16 = 0x7ff;
const LONGEST_SKIP: usize = 5;
const NO_DELAY: u16 = 0;

/// The delays that count back, and whether the vector instructions counted are transcendental.
const COUNTED: [(RangeInclusive<u16>, bool); 2] = [(1..=4, false), (5..=7, true)];

/// A producer further back than this many instructions has long finished.
const HORIZON: usize = 32;

pub(super) fn adjust(code: &Code, stretch: &mut Stretch<'_>) {
    let is_vector = |class: Class| class.intersects(Class::VALU);
    let adds_vector = |item: &Item| matches!(item.content, Content::New { instruction, .. } if is_vector(instruction.class()));
    let was_vector = |&old: &u64| code.inst_at(old).is_some_and(|id| is_vector(code[id].class));
    let must_recount =
        stretch.items.iter().any(adds_vector) || stretch.deleted.iter().any(was_vector);

    let mut old_code = code.insts.raw.iter().enumerate();
    for at in 0..stretch.items.len() {
        let Content::Kept(hint, _) = stretch.items[at].content else { continue };
        let old = hint.immediate().filter(|_| hint.operation() == Operation::DelayAlu);
        let Some(old) = old else { continue };
        let address = stretch.items[at].anchor;
        let Some((index, _)) = old_code.find(|(_, inst)| inst.address == address) else {
            return;
        };

        let follow = |delay: u16, skip: usize| {
            let consumer = index + 1 + skip;
            let anchor = code.insts.raw.get(consumer)?.address;
            let later = stretch.items[at + 1..].iter().take_while(|item| item.anchor <= anchor);
            let distance = later.into_iter().position(|item| is(item, anchor))?;
            let (earlier, items) =
                (&code.insts.raw[..consumer], &stretch.items[..at + 1 + distance]);
            let delay = if must_recount { recount(delay, earlier, items) } else { delay };
            let between = items[at + 1..].iter().filter(|item| item.instruction().is_some());
            Some((delay, between.count()))
        };
        // The first delay counts back from the hint. If new code now comes before its consumer, it
        // applies to that code, which is early enough.
        let mut first = old >> FIRST_SHIFT & 15;
        if must_recount {
            first = recount(first, &code.insts.raw[..=index], &stretch.items[..=at]);
        }
        let second = match old >> SECOND_SHIFT & 15 {
            NO_DELAY => Some((NO_DELAY, usize::from(old >> SKIP_SHIFT & 7))),
            delay => follow(delay, usize::from(old >> SKIP_SHIFT & 7))
                .filter(|&(delay, skip)| delay != NO_DELAY && skip <= LONGEST_SKIP),
        };
        let (second, skip) = second.unwrap_or((NO_DELAY, 0));
        let new = first << FIRST_SHIFT | (skip as u16) << SKIP_SHIFT | second << SECOND_SHIFT;
        if let Some(adjusted) = hint.with_immediate(old & !USED_BITS | new) {
            stretch.items[at].set_instruction(adjusted);
        }
    }
}

fn is(item: &Item, old_address: u64) -> bool {
    item.old().is_some_and(|old| old.start == old_address)
}

/// `delay` for a consumer that came after `old_code` and now comes after `items`.
fn recount(delay: u16, old_code: &[Inst], items: &[Item]) -> u16 {
    let Some((delays, is_trans)) = COUNTED.iter().find(|kind| kind.0.contains(&delay)) else {
        return delay;
    };
    let counts =
        |class: Class| class.intersects(Class::VALU) && class.intersects(Class::TRANS) == *is_trans;
    let mut earlier = old_code.iter().rev().take(HORIZON).filter(|inst| counts(inst.class));
    let Some(producer) = earlier.nth(usize::from(delay - delays.start())) else { return delay };
    let counted = |item: &&Item| item.instruction().is_some_and(|it| counts(it.class()));
    let earlier = items.iter().rev().take(2 * HORIZON).filter(counted);
    let mut candidates = earlier.zip(delays.clone());
    candidates.find(|(item, _)| is(item, producer.address)).map_or(NO_DELAY, |found| found.1)
}
