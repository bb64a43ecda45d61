//! Turns the code of an object into functions, blocks, calls and PC-relative references.

mod blocks;
pub(crate) mod dataflow;
mod extents;
mod function;
pub(crate) mod hardware_register;
mod memo;
mod mode;
mod obstacle;
mod outline;
mod pointers;
mod step;
mod summary;
mod wave_size;

use std::sync::{Mutex, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};
use wavemend_decoder::{Isa, WaveSize};

pub(crate) use self::extents::{Extent, Kind};
pub(crate) use self::function::{Block, Exit, Function};
pub(crate) use self::obstacle::{Obstacle, Reason};
pub(crate) use self::outline::{Outline, Placed, READING_PC};
pub(crate) use self::pointers::{Addend, LITERAL_OFFSET, Reference};
pub(crate) use self::step::{Step, nops, union};
pub(crate) use self::summary::{Footprint, Touches};
use crate::code_object::CodeObject;
use crate::names::NameFilter;

/// The functions of a code object. Each is decoded when asked for, so that memory follows the
/// largest function and not the object.
pub(crate) struct Program<'a> {
    object: &'a CodeObject<'a>,
    extents: Vec<Extent<'a>>,
    /// By address: functions that are read as wave32 though nothing says so.
    may_be_wave64: FxHashSet<u64>,
    /// By extent: functions that a caller's analysis has looked into.
    callees: Vec<OnceLock<Box<Function>>>,
    /// By address: functions that were lifted to find edits, and have yet to be laid out.
    outlines: Mutex<FxHashMap<u64, Outline>>,
}

impl<'a> Program<'a> {
    pub(crate) fn new(object: &'a CodeObject<'a>) -> Self {
        let extents = extents::from_symbols(object);
        let mut program = Self {
            object,
            extents,
            may_be_wave64: FxHashSet::default(),
            callees: vec![],
            outlines: Mutex::default(),
        };
        program.extents = extents::split_orphans(&program);
        extents::find_entry_points(&mut program);
        wave_size::assign(&mut program);
        program.callees.resize_with(program.extents.len(), OnceLock::new);
        program
    }

    pub(crate) fn object(&self) -> &'a CodeObject<'a> {
        self.object
    }

    /// Disjoint and sorted by address. What lies between them is padding or data.
    pub(crate) fn extents(&self) -> &[Extent<'a>] {
        &self.extents
    }

    /// Whether the filter takes the function by any of its names.
    pub(crate) fn is_selected(&self, extent: &Extent<'_>, functions: &NameFilter) -> bool {
        if functions.matches(&extent.name) {
            return true;
        }
        let mut aliases = self.object.function_symbols_at(extent.symbol).iter();
        aliases.any(|alias| (alias.size > 0) == extent.is_sized && functions.matches(&alias.name))
    }

    pub(crate) fn extent_at(&self, address: u64) -> Option<&Extent<'a>> {
        self.position_of(address).map(|position| &self.extents[position])
    }

    pub(crate) fn position_of(&self, address: u64) -> Option<usize> {
        let position = self.extents.partition_point(|extent| extent.start <= address);
        position.checked_sub(1).filter(|&position| address < self.extents[position].end)
    }

    /// The function that starts at `address`, decoded once and kept.
    pub(crate) fn callee(&self, address: u64) -> Option<&Function> {
        let position = self.position_of(address).filter(|&at| self.extents[at].start == address)?;
        Some(self.callees[position].get_or_init(|| Box::new(self.lift(&self.extents[position]))))
    }

    /// The functions at `roots`, and all that they reach through the exits that `follow` takes.
    pub(crate) fn callees_from(
        &self,
        roots: impl IntoIterator<Item = u64>,
        follow: fn(Exit) -> Option<u64>,
    ) -> impl Iterator<Item = (u64, &Function)> {
        let (mut pending, mut seen) = (Vec::from_iter(roots), FxHashSet::default());
        std::iter::from_fn(move || {
            let mut unseen = std::iter::from_fn(|| pending.pop()).filter(|&it| seen.insert(it));
            let (address, function) = unseen.find_map(|it| Some((it, self.callee(it)?)))?;
            pending.extend(function.blocks.iter().filter_map(|block| follow(block.exit)));
            Some((address, function))
        })
    }

    pub(crate) fn lift(&self, extent: &Extent<'_>) -> Function {
        let isa = self.isa(extent.wave_size);
        if extent.end - extent.start > obstacle::LARGEST_FUNCTION {
            let nothing = Extent { end: extent.start, bytes: &[], ..extent.clone() };
            let mut function = Function::decode(self.object, &nothing, isa);
            function.unanalysed.push(Obstacle { address: extent.start, reason: Reason::TooLarge });
            return function;
        }
        let mut function = Function::decode(self.object, extent, isa);
        blocks::connect(self, extent, &mut function);
        mode::resolve(&mut function);
        function.unanalysed.sort_by_key(|obstacle| obstacle.address);
        function.unanalysed.dedup();
        function.may_be_wave64 =
            self.may_be_wave64.contains(&extent.start) && !wave_size::needs_wave32(&function);
        function
    }

    fn isa(&self, wave_size: WaveSize) -> Isa {
        Isa::new(self.object.target().processor, wave_size)
    }
}
