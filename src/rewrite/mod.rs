//! Changes a code object: edits and repairs it in memory, lays it out, and verifies the result.

mod driver;
mod editor;
mod edits;
mod emit;
mod error;
mod fit;
mod guards;
mod intent;
mod notice;
mod options;
mod repair;
mod revision;
mod round;
mod undisturbed;

use std::borrow::Cow;

use wavemend_decoder::Target;

use self::driver::Driver;
pub use self::edits::{Edits, Label, Piece, Place};
pub(crate) use self::emit::{Contents, overwrite, resize, store_distance};
pub use self::error::RewriteError;
pub use self::notice::{Notice, NoticeKind};
pub use self::options::FixOptions;
pub use self::repair::{Forced, Recompute, Saved};
pub(crate) use self::repair::{for_each_padding, for_each_wait};
use crate::audit::{Finding, Unanalysed};
use crate::code_object::CodeObject;
use crate::ir::Program;
use crate::verify::Map;

/// A verified rewrite.
#[derive(Clone, Default, Debug)]
#[non_exhaustive]
pub struct Rewritten<'a> {
    /// The new code object; borrowed if nothing changed.
    pub bytes: Cow<'a, [u8]>,
    /// Old and new addresses, and the edits made.
    pub map: Map,
    /// The faults that were repaired, at their offsets before the repair.
    pub repaired: Vec<Finding>,
    /// Faults at or above the level that could not be repaired, at their new addresses.
    pub remaining: Vec<Finding>,
    /// Faults that were there before a patch or before forcing, and were left alone.
    pub older: Vec<Finding>,
    /// Code that is not known to be clean.
    pub unanalysed: Vec<Unanalysed>,
    /// What the author of the edits should know about them.
    pub notices: Vec<Notice>,
    /// What recomputing removed.
    pub saved: Saved,
    /// What forcing added.
    pub forced: Forced,
    /// How many times the object was laid out. A repair or a patch takes once, unless the audit of
    /// the result finds more to do.
    pub layouts: u32,
    /// The kernels that were replaced, by symbol.
    pub replaced: Vec<String>,
}

impl<'a> Rewritten<'a> {
    /// These bytes, with nothing to report.
    pub(crate) fn of(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { bytes: bytes.into(), ..Self::default() }
    }
}

/// Repairs a code object. With nothing to do, the result is the input.
pub fn fix<'a>(
    object: &CodeObject<'a>,
    options: &FixOptions,
) -> Result<Rewritten<'a>, RewriteError> {
    let is_experiment = options.force_waits || options.force_nops > 0;
    let program = Program::new(object);
    Driver::new(object.bytes(), &program, options, options.level, is_experiment).run(None)
}

/// Makes `edits`, and repairs the faults that they bring. Each kernel that reaches an edit is given
/// the registers that the edit needs. What the edits insert is kept as it is, unless `options` ask
/// to recompute.
///
/// # Errors
/// With [`RewriteError::Guard`] if an edit changes live state as a side effect, or state that belongs
/// to a caller, without [`Edits::allow_clobber`]; or if it needs a resource that the kernel lacks.
pub fn apply_and_repair<'a>(
    object: &CodeObject<'a>,
    edits: &Edits,
    options: &FixOptions,
) -> Result<Rewritten<'a>, RewriteError> {
    let (program, level) = (Program::new(object), options.level.min(options.edit_level));
    let edits = (!edits.is_empty()).then_some(edits);
    Driver::new(object.bytes(), &program, options, level, true).run(edits)
}

/// Like [`fix`], but the result names `target`, and is repaired under its rules. The caller has
/// checked that the code means the same there.
pub(crate) fn fix_for<'a>(
    object: &CodeObject<'a>,
    target: Target,
    options: &FixOptions,
) -> Result<Rewritten<'a>, RewriteError> {
    let program = Program::new(object);
    let driver = Driver::new(object.bytes(), &program, options, options.level, false);
    driver.for_target(target)?.run(None)
}
