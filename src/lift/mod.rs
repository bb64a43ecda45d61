//! Turns a code object into the [`ir`](crate::ir): finds its functions, decodes them, builds their
//! blocks and follows their PC-relative references.

mod blocks;
mod decode;
mod extents;
mod memo;
mod wave_size;

use std::borrow::Cow;
use std::sync::OnceLock;

use rustc_hash::FxHashSet;
use wavemend_decoder::{Class, Operation, Property};

use crate::analysis::modes;
use crate::code_object::CodeObject;
use crate::ir::{
    Cfg, Code, Exit, Extent, Function, FunctionId, MAX_FUNCTION_BYTES, Obstacle, Program,
    READING_PC, Reason,
};
use crate::timing::Phase;

/// These may lead to an address that we cannot see.
const INDIRECT_JUMPS: [Operation; 4] = {
    use Operation::*;
    [SetPc, SwapPc, Call, ForkJoin]
};

impl<'a> Program<'a> {
    /// Finds the functions of `object`.
    pub fn new(object: &'a CodeObject<'a>) -> Self {
        let _timed = Phase::Symbols.enter();
        let extents = extents::from_symbols(object).into();
        let (callees, callers) = Default::default();
        let mut program = Self { object, extents, callees, callers };
        program.extents = extents::split_orphans(&program).into();
        wave_size::assign(&mut program);
        extents::find_entry_points(&mut program);
        program.callees = program.extents.iter().map(|_| OnceLock::new()).collect();
        program
    }

    /// Decodes a function and builds its blocks.
    pub fn function(&self, function: FunctionId) -> Function {
        self.lift(&self.extents[function])
    }

    /// Every function, by address. Each is decoded when it is reached.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Function> {
        self.extents.iter().map(|extent| self.lift(extent))
    }

    /// The function that starts at `address`. It is decoded once, and kept as long as the program.
    pub fn callee(&self, address: u64) -> Option<&Function> {
        let id = self.function_at(address).filter(|&id| self.extents[id].start == address)?;
        // A clone has no spare capacity.
        Some(self.callees[id].get_or_init(|| Box::new(self.function(id).clone())))
    }

    /// Like [`function`](Self::function), but spares the work if [`callee`](Self::callee) has done it.
    pub(crate) fn kept_or_lifted(&self, function: FunctionId) -> Cow<'_, Function> {
        let kept = self.callees[function].get().map(|it| Cow::Borrowed(&**it));
        kept.unwrap_or_else(|| Cow::Owned(self.function(function)))
    }

    pub(crate) fn keeps(&self, function: FunctionId) -> bool {
        self.callees[function].get().is_some()
    }

    /// Frees what [`callee`](Self::callee) has kept of these.
    pub(crate) fn release(&mut self, functions: &[FunctionId]) {
        functions.iter().for_each(|&it| _ = self.callees[it].take());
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
            pending.extend(function.cfg.exits().filter_map(follow));
            Some((address, function))
        })
    }

    pub(crate) fn lift(&self, extent: &Extent<'_>) -> Function {
        if is_too_large(extent) {
            let mut code = Code::new(self.isa(extent.wave_size), Vec::new(), Vec::new());
            code.obstacles.push(Obstacle { address: extent.start, reason: Reason::TooLarge });
            return self.connect(extent, code);
        }
        self.connect(extent, decode::decode(self, extent))
    }

    /// The code with its references and VGPR banks, which is all that a listing needs. For most
    /// functions that takes no control-flow analysis. Its obstacles may be incomplete.
    pub(crate) fn code_to_list(&self, extent: &Extent<'_>) -> Code {
        let code = decode::decode(self, extent);
        match self.needs_control_flow(extent, &code) {
            true if is_too_large(extent) => self.lift(extent).code,
            true => self.connect(extent, code).code,
            false => code,
        }
    }

    /// Like [`code_to_list`](Self::code_to_list), with every obstacle to moving the code.
    pub(crate) fn code_to_lay_out(&self, extent: &Extent<'_>) -> Code {
        if extent.has_preload_entry() || is_too_large(extent) {
            return self.lift(extent).code;
        }
        let code = decode::decode(self, extent);
        if self.needs_control_flow(extent, &code) || code.operations.has_any(&INDIRECT_JUMPS) {
            return self.connect(extent, code).code;
        }
        code
    }

    fn needs_control_flow(&self, extent: &Extent<'_>, code: &Code) -> bool {
        let has_banks = code.isa.processor().has(Property::VgprBanks);
        code.operations.has_any(&READING_PC)
            || code.operations.has_any(&[Operation::SetVgprMsb])
            || has_banks && code.classes.intersects(Class::SETREG)
            || !code.undecodable.is_empty()
            || self.object.has_data_in(extent.start..extent.end)
    }

    fn connect(&self, extent: &Extent<'_>, code: Code) -> Function {
        let _timed = Phase::ControlFlow.enter();
        let mut function = Function {
            name: (*extent.name).into(),
            symbol: extent.symbol,
            kind: extent.kind,
            may_be_wave64: false,
            code,
            cfg: Cfg::default(),
        };
        blocks::connect(self, extent, &mut function);
        modes::resolve(&mut function);
        function.obstacles.sort_by_key(|obstacle| obstacle.address);
        function.obstacles.dedup();
        function.may_be_wave64 = extent.is_wave_size_assumed && !wave_size::needs_wave32(&function);
        function
    }
}

fn is_too_large(extent: &Extent<'_>) -> bool {
    extent.end - extent.start > MAX_FUNCTION_BYTES
}
