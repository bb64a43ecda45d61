//! The tree of an input, opened one level at a time. Visiting and rewriting both walk it.

use std::path::{MAIN_SEPARATOR, Path};
use std::sync::Arc;

use wavemend_decoder::Target;

use super::buffer::Buffer;
use super::directory::{EntryKind, TreeEntry};
use super::error::{Cause, ContainerError};
use super::formats::{self, Identity, Removal};
use super::input::{self, Input, InputKind};
use super::limits::Budget;
use super::location::Location;
use super::member::{Member, Tally};
use super::neighbours;
use super::part::{Format, Part, Role, Storage};
use super::selection::Selection;
use super::span::Span;
use crate::code_object::CodeObject;
use crate::timing::Phase;

/// A file or a part of one, not yet read or expanded.
pub(super) enum Node {
    File { location: Location, source: Source, span: Span, is_removable: bool },
    Part { container: Arc<Container>, index: usize },
}

pub(super) enum Source {
    Disk,
    /// A file on disk that a link leads to from the directory being read.
    Outside,
    Memory(Buffer),
    Unreadable(Cause),
}

/// What a node turned out to be.
pub(super) enum Opened {
    Leaf(Leaf),
    Container(Arc<Container>),
    /// No selected code. The tally says whether it was filtered out or skipped.
    Nothing(Tally),
}

pub(super) struct Leaf {
    location: Location,
    span: Span,
    holder: Holder,
    pub(super) bytes: Result<Buffer, Cause>,
}

/// What the container or directory around a node says of it, and allows.
#[derive(Copy, Clone, Default)]
struct Holder {
    is_bundle: bool,
    can_remove: bool,
    listed_target: Option<Target>,
    room: Option<usize>,
}

pub(super) struct Container {
    pub(super) location: Location,
    pub(super) format: Format,
    pub(super) bytes: Buffer,
    pub(super) parts: Vec<Part>,
    pub(super) is_removable: bool,
    /// Whether it cannot grow.
    is_pinned: bool,
    budget: Budget,
    span: Span,
}

impl Node {
    /// The node of an input that is not a directory.
    pub(super) fn of_input(input: &Input) -> Self {
        let source = match &input.kind {
            InputKind::Bytes(bytes) => Source::Memory(bytes.clone()),
            InputKind::File | InputKind::Directory => Source::Disk,
        };
        Self::File {
            location: Location::of_file(input.path()),
            source,
            span: Span::WHOLE,
            is_removable: false,
        }
    }

    /// The node of a directory's entry, if it is one to read.
    pub(super) fn of_entry(root: &Path, entries: &[TreeEntry], index: usize) -> Option<Self> {
        let entry = &entries[index];
        let source = match &entry.kind {
            EntryKind::File => Source::Disk,
            EntryKind::LinkToOutside => Source::Outside,
            EntryKind::Unreadable(cause) => Source::Unreadable(cause.clone()),
            EntryKind::LinkToOutsideDirectory => Source::Unreadable(Cause::Unsupported(
                "it links to a directory outside this one; name that directory too".into(),
            )),
            _ => return None,
        };
        let member = Some(entry.path.to_string_lossy().replace(MAIN_SEPARATOR, "/"));
        let location =
            Location { path: root.to_owned(), file: root.join(&entry.path), member, target: None };
        let span = Span::WHOLE.part(entry.bytes.clone(), entries.last()?.bytes.end);
        Some(Self::File { location, source, span, is_removable: entry.kind == EntryKind::File })
    }

    pub(super) fn location(&self) -> Location {
        match self {
            Self::File { location, .. } => location.clone(),
            Self::Part { container, index } => container.location_of(*index),
        }
    }

    /// Why it cannot be changed, whatever it holds.
    pub(super) fn veto(&self) -> Option<ContainerError> {
        let reason = "it links to a file outside the directory; name that file instead";
        matches!(self, Self::File { source: Source::Outside, .. })
            .then(|| ContainerError::new(self.location(), Cause::refused(reason)))
    }

    /// Fails only for a whole input. A member that cannot be opened becomes a leaf that says why.
    pub(super) fn open(&self, selection: &Selection) -> Result<Opened, ContainerError> {
        let _timed = Phase::Unpack.enter();
        let location = self.location();
        let (role, span) = match self {
            Self::File { span, .. } => (Role::File, *span),
            Self::Part { container, index } => {
                let range = container.parts[*index].range.clone().unwrap_or_default();
                let span = container
                    .span
                    .part(range.start as u64..range.end as u64, container.bytes.len() as u64);
                (container.parts[*index].role, span)
            }
        };
        let filtered_out = Ok(Opened::Nothing(Tally { filtered_out: 1, ..Tally::default() }));
        if role == Role::Foreign {
            return Ok(Opened::Nothing(Tally::default()));
        }
        if !selection.may_have_member_inside(&location) {
            return filtered_out;
        }
        let is_input = matches!(self, Self::File { .. }) && location.member.is_none();
        let opened = self.read().and_then(|(bytes, budget)| {
            if is_input && bytes.is_empty() {
                return Err(Cause::Empty);
            }
            self.open_bytes(&location, role, span, bytes, budget)
        });
        let leaf = match opened {
            Ok(Opened::Leaf(leaf)) => leaf,
            Ok(other) => return Ok(other),
            Err(cause) if is_input => return Err(ContainerError::new(location, cause)),
            Err(cause) => Leaf {
                location: Location { target: role.target(), ..location },
                span,
                holder: self.holder(),
                bytes: Err(cause),
            },
        };
        // A container that would not open may hold members with other names than its own.
        let may_hold_more = leaf.bytes.is_err() && !matches!(role, Role::Code(_));
        if selection.has_leaf(leaf.location.target, leaf.bytes.as_deref().ok(), self.part())
            && (may_hold_more || selection.has_member(&leaf.location))
        {
            Ok(Opened::Leaf(leaf))
        } else {
            filtered_out
        }
    }

    fn holder(&self) -> Holder {
        match self {
            Self::File { is_removable, .. } => {
                Holder { can_remove: *is_removable, ..Holder::default() }
            }
            Self::Part { container, index } => Holder {
                is_bundle: container.format == Format::Bundle,
                can_remove: match container.removal(*index) {
                    Removal::Alone | Removal::AloneOrLast => true,
                    Removal::Together => container.is_removable,
                    Removal::Never => false,
                },
                listed_target: container.parts[*index].role.target(),
                room: formats::room(
                    container.format,
                    &container.bytes,
                    &container.parts[*index],
                    container.is_pinned,
                ),
            },
        }
    }

    fn part(&self) -> Option<&Part> {
        match self {
            Self::File { .. } => None,
            Self::Part { container, index } => Some(&container.parts[*index]),
        }
    }

    pub(super) fn read(&self) -> Result<(Buffer, Budget), Cause> {
        let bytes = match self {
            Self::Part { container, index } => return container.read_part(*index),
            Self::File { source: Source::Unreadable(cause), .. } => return Err(cause.clone()),
            Self::File { source: Source::Memory(bytes), .. } => bytes.clone(),
            Self::File { source: Source::Disk | Source::Outside, location, .. } => {
                input::load(&location.file)?
            }
        };
        let budget = Budget::for_file(bytes.len());
        Ok((bytes, budget))
    }

    fn open_bytes(
        &self,
        location: &Location,
        role: Role,
        span: Span,
        bytes: Buffer,
        budget: Budget,
    ) -> Result<Opened, Cause> {
        let (location, holder) = (location.clone(), self.holder());
        let format = match formats::identify(&bytes, role)? {
            Identity::Container(format) => format,
            Identity::CodeObject => {
                let target = CodeObject::peek_target(&bytes).or(role.target());
                let location = Location { target, ..location };
                return Ok(Opened::Leaf(Leaf { location, span, holder, bytes: Ok(bytes) }));
            }
        };
        let mut parts = match formats::parts(format, &bytes) {
            Err(_) if location.member.is_some() && formats::cannot_hold_code(format, &bytes) => {
                Vec::new()
            }
            parts => parts?,
        };
        let is_on_disk = matches!(self, Self::File { source: Source::Disk | Source::Outside, .. });
        neighbours::resolve(format, &bytes, &mut parts, is_on_disk.then_some(&location));
        if parts.is_empty() {
            let skipped_files = usize::from(role == Role::File);
            return Ok(Opened::Nothing(Tally { skipped_files, ..Tally::default() }));
        }
        let budget = budget.after_entering()?;
        let (is_removable, is_pinned) = (holder.can_remove, holder.room.is_some());
        let container =
            Container { location, format, bytes, parts, is_removable, is_pinned, budget, span };
        Ok(Opened::Container(Arc::new(container)))
    }
}

impl Container {
    pub(super) fn children(self: &Arc<Self>) -> impl Iterator<Item = Node> {
        (0..self.parts.len()).map(|index| Node::Part { container: Arc::clone(self), index })
    }

    pub(super) fn removal(&self, index: usize) -> Removal {
        formats::removal(self.format, &self.bytes, &self.parts, index)
    }

    pub(super) fn location_of(&self, index: usize) -> Location {
        let name = &self.parts[index].name;
        let member = match (&self.location.member, self.format) {
            (outer, _) if name.is_empty() => outer.clone(),
            (Some(number), Format::Bundle | Format::OffloadBinary) => {
                Some(format!("{number}#{name}"))
            }
            (Some(outer), _) => Some(format!("{outer}!{name}")),
            (None, _) => Some(name.clone()),
        };
        Location {
            path: self.location.path.clone(),
            file: self.location.file.clone(),
            member,
            target: None,
        }
    }

    fn read_part(&self, index: usize) -> Result<(Buffer, Budget), Cause> {
        let part = &self.parts[index];
        let stored = part.range.clone()?.len();
        let budget = self.budget.share(self.parts.len(), stored, self.bytes.len());
        part.compressed.and_then(|it| it.size).map(|it| budget.after_expanding(it)).transpose()?;
        let content = part.content(&self.bytes, budget.max_expanded_size())?;
        let budget = match (&part.storage, part.compressed) {
            (Storage::File(_), _) => Budget::for_file(content.len()),
            (_, Some(_)) => budget.after_expanding(content.len() as u64)?,
            (_, None) => budget,
        };
        Ok((content, budget))
    }
}

impl Drop for Leaf {
    fn drop(&mut self) {
        self.bytes.iter().for_each(Buffer::release_pages);
    }
}

impl Leaf {
    pub(super) fn member(&self) -> Member<'_> {
        Member {
            location: self.location.clone(),
            bytes: self.bytes.as_deref(),
            progress: self.span.start,
            is_in_bundle: self.holder.is_bundle,
            is_removable: self.holder.can_remove,
            listed_target: self.holder.listed_target,
            room: self.holder.room,
            buffer: self.bytes.as_ref().ok(),
        }
    }

    pub(super) fn tally(&self) -> Tally {
        let objects = usize::from(self.bytes.is_ok());
        Tally { objects, unreadable: 1 - objects, ..Tally::default() }
    }
}
