//! Keeps the second entry of a kernel with preloaded arguments where the hardware expects it.

use wavemend_decoder::{Class, Isa};

use super::item::{Content, Item, ItemOrigin, Order, Stretch};
use crate::code_object::KernelDescriptor;
use crate::ir::Extent;
use crate::rewrite::RewriteError;
use crate::verify::map::Position;

/// The code before the second entry ends in padding, which shrinks or grows to keep the entry in
/// place.
pub(super) fn keep_second_entry(
    extent: &Extent<'_>,
    isa: Isa,
    stretch: &mut Stretch<'_>,
) -> Result<(), RewriteError> {
    let entry = extent.start + KernelDescriptor::PRELOAD_ENTRY;
    if !extent.has_preload_entry() || entry >= extent.end {
        return Ok(());
    }
    let end = stretch.items.partition_point(|item| item.order < Order::before(entry));
    let mut size: u64 = stretch.items[..end].iter().map(Item::size).sum();

    let mut kept = end;
    while size > KernelDescriptor::PRELOAD_ENTRY {
        let item = &stretch.items[kept - 1];
        if !item
            .instruction()
            .is_some_and(|it| it.class().intersects(Class::NOP) || it.words() == [0])
        {
            let cause = "the code before the kernel's preload entry would outgrow its 256 bytes";
            return Err(stretch.refuse(extent.start, cause));
        }
        stretch.deleted.extend(item.old().map(|old| old.start));
        size -= item.size();
        kept -= 1;
    }

    let nop = isa.nop(1);
    let padding = |_| match stretch.items[..kept].last() {
        Some(last) => last.following_instruction(nop, ItemOrigin::Added),
        None => {
            let (position, origin) = (Position::Before, ItemOrigin::Added);
            let content = Content::New { instruction: nop, position, origin };
            Item::new(Order::before(extent.start), extent.start, content)
        }
    };
    let padding: Vec<_> = (size..KernelDescriptor::PRELOAD_ENTRY).step_by(4).map(padding).collect();
    stretch.items.splice(kept..end, padding);
    Ok(())
}
