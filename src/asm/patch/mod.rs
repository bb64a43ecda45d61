//! Turns a script or an edited listing into [`Edits`].
//!
//! For each function that it touches, either one is merged with the listing into `MergedLines`, and
//! `resolve` turns those into edits.

mod compare;
mod directives;
mod edited;
mod merged;
mod resolve;
mod script;
mod sites;
mod statement;
mod symbols;
mod temporaries;

use self::edited::EditedListing;
use self::script::Script;
pub(crate) use self::statement::parse_number;
use self::symbols::Symbols;
use crate::code_object::CodeObject;
use crate::container::Selection;
use crate::ir::Program;
use crate::rewrite::Edits;
use crate::text::{FormatError, NameFilter};
use crate::timing::Phase;

/// A patch script or an edited listing.
#[derive(Clone, Debug)]
pub struct Patch(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Script(Box<Script>),
    Listing(EditedListing),
}

/// What a patch has matched in the objects so far, for [`Patch::confirm`].
#[derive(Clone, Debug, Default)]
pub struct Matches(Vec<Hit>);

/// A function that an edit of a script, or a function of a listing, names.
#[derive(Clone, Copy, Debug)]
struct Hit {
    /// The position of that edit or function in its file.
    item: usize,
    hash: u64,
    /// How many times it applied.
    sites: usize,
}

/// The object that a patch is being applied to.
struct PatchedObject<'a> {
    program: &'a Program<'a>,
    symbols: &'a Symbols<'a>,
    member: Option<&'a str>,
    functions: &'a NameFilter,
}

impl Patch {
    /// Reads a script of `[[edit]]` and `[[kernel]]` tables.
    pub fn from_script(text: &str) -> Result<Self, FormatError> {
        Ok(Self(Kind::Script(Script::parse(text)?.into())))
    }

    /// Reads what [`disassemble`](crate::asm::listing::disassemble) gave, with the user's changes.
    pub fn from_listing(text: &str) -> Result<Self, FormatError> {
        Ok(Self(Kind::Listing(EditedListing::parse(text)?)))
    }

    /// The edits to an object that stands alone. All of the patch must apply to it.
    pub fn edits(&self, object: &CodeObject<'_>) -> Result<Edits, FormatError> {
        let selection = Selection::default();
        let (edits, matches) = self.edits_of_member(object, None, &selection.functions)?;
        self.confirm(&matches, &selection).map(|()| edits)
    }

    /// The edits to one of several objects, in the functions that `functions` matches.
    /// Call [`confirm`](Self::confirm) after the last object.
    pub fn edits_of_member(
        &self,
        object: &CodeObject<'_>,
        member: Option<&str>,
        functions: &NameFilter,
    ) -> Result<(Edits, Matches), FormatError> {
        let _timed = Phase::Edits.enter();
        let program = Program::new(object);
        let site = PatchedObject {
            program: &program,
            symbols: &Symbols::new(&program),
            member,
            functions,
        };
        let by_function = match &self.0 {
            Kind::Script(script) => script.edits(&site),
            Kind::Listing(listing) => listing.edits(&site),
        };
        let (mut all, mut matches) = (Edits::default(), Matches::default());
        for function in by_function {
            let (edits, hits) = function?;
            all.merge(edits);
            matches.0.extend(hits);
        }
        Ok((all, matches))
    }

    /// Fails if a part of the patch applied nowhere, or an offset meant different things in
    /// different places. `selection` says which filters were in force.
    pub fn confirm(&self, matches: &Matches, selection: &Selection) -> Result<(), FormatError> {
        match &self.0 {
            Kind::Script(script) => script.confirm(&matches.0),
            Kind::Listing(listing) => listing.confirm(&matches.0, selection),
        }
    }
}

impl Matches {
    /// Adds what the patch matched in another object.
    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}
