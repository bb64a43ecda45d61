//! Keeps each `s_clause` covering the instructions that it covered.
//!
//! A clause may hold memory instructions of one kind, and nops. It grows over those, and ends where
//! anything else was inserted. Clauses only help the caches, so a shorter one is always right.

use wavemend_decoder::{Class, Instruction};

use super::item::{Content, Item, ItemOrigin, Order, Stretch};
use crate::ir::Code;

const LENGTH_BITS: u16 = 0x3f;
/// gfx12 allows no more, and older code is rarely longer.
const LONGEST: u16 = 32;

pub(super) fn adjust(code: &Code, stretch: &mut Stretch<'_>) {
    let mut gone = Vec::new();
    let mut next = 0;
    while let Some(item) = stretch.items.get(next) {
        let at = next;
        next += 1;
        let Content::Kept(clause, _) = item.content else { continue };
        let Some(old_length) = clause.clause_length() else { continue };
        let address = item.anchor;
        let Some(first) = code.inst_at(address).map(|id| id.index() + 1) else { continue };
        let members = &code.insts.raw[first..code.insts.raw.len().min(first + old_length as usize)];
        let is_untouched = members
            .iter()
            .zip(&stretch.items[next..])
            .all(|(member, item)| item.old().is_some_and(|old| old.start == member.address))
            && members.len() <= stretch.items.len() - next;
        let Some(last) = members.last().filter(|_| !is_untouched) else { continue };

        let inside = stretch.items[next..].iter().take_while(|item| {
            item.anchor < last.address || item.order == Order::before(last.address)
        });
        let inside = &stretch.items[next..next + inside.count()];
        let (skipped, length) = cover(inside, kind(members[0].class), old_length);
        let immediate = clause.immediate().unwrap_or(0) & !LENGTH_BITS | length.saturating_sub(1);
        let Some(adjusted) = clause.with_immediate(immediate).filter(|_| length >= 2) else {
            stretch.deleted.push(address);
            gone.push(at);
            continue;
        };
        if skipped == 0 {
            stretch.items[at].set_instruction(adjusted);
            continue;
        }
        // The first instruction gives a clause its kind, so the `s_clause` moves down to just
        // before it.
        stretch.deleted.push(address);
        let slid =
            stretch.items[at + skipped].following_instruction(adjusted, ItemOrigin::Moved(address));
        stretch.items[at] = slid;
        stretch.items[at..=at + skipped].rotate_left(1);
    }

    if gone.is_empty() {
        return;
    }
    let (mut gone, mut index) = (gone.into_iter().peekable(), 0..);
    stretch.items.retain(|_| gone.next_if_eq(&index.next().unwrap_or(0)).is_none());
}

fn kind(class: Class) -> Class {
    let units = Class::VMEM | Class::SMEM | Class::DS | Class::VALU;
    class & (units | Class::LOAD | Class::STORE | Class::SAMPLER | Class::BVH)
}

/// How many items come before the first member, and how many instructions the clause then has.
fn cover(items: &[Item], wanted: Class, old_length: u16) -> (usize, u16) {
    let is_nop = |instruction: &Instruction| instruction.class().intersects(Class::NOP);
    let is_member = |item: &Item| match &item.content {
        Content::Kept(instruction, _) => !is_nop(instruction),
        Content::New { instruction, .. } => {
            // gfx10.1 forbids the longer image instructions in a clause.
            !wanted.is_empty()
                && kind(instruction.class()) == wanted
                && !instruction.class().intersects(Class::NSA)
        }
        Content::Copy(_) | Content::Label(..) => false,
    };
    let skipped = items.iter().position(is_member).unwrap_or(items.len());
    let mut length = 0;
    for (item, count) in items[skipped..].iter().zip(1..=old_length.max(LONGEST)) {
        if is_member(item) {
            length = count;
        } else if !item.instruction().is_some_and(|instruction| is_nop(&instruction)) {
            break;
        }
    }
    (skipped, length)
}
