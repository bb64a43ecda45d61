//! Prints the code of every object.

use std::convert::Infallible;
use std::io::{self, Write};

use super::error::unreadable;
use super::visit::unopened;
use super::{Job, JobError};
use crate::asm::listing::{ListingFormat, Printer};
use crate::code_object::CodeObject;
use crate::container::{Buffer, Location, Member};
use crate::report::skipped::Skipped;
use crate::text::{SCHEMA, to_json};

/// The text of a larger object is not held in memory while it waits for its turn.
const MAX_BYTES_PRINTED_AHEAD: usize = 512 << 10;

enum Prepared {
    Printed(Vec<String>),
    /// The object's bytes.
    Deferred(Buffer),
}

impl Job {
    /// Writes the selected functions as `printer` would. `leave_out` is told of each member that
    /// cannot be opened, and why.
    pub fn disassemble(
        &self,
        printer: &Printer,
        out: &mut dyn Write,
        mut leave_out: impl FnMut(&Location, &str),
    ) -> Result<(), JobError> {
        let functions = &self.selection.functions;
        let printer = Printer { functions: functions.clone(), ..printer.clone() };
        let prepare = |member: &Member<'_>, object: &CodeObject<'_>| {
            if object.code_size() > MAX_BYTES_PRINTED_AHEAD
                && functions.is_unrestricted()
                && let Some(bytes) = member.shared_bytes()
            {
                return Prepared::Deferred(bytes);
            }
            let mut pieces = Vec::new();
            let Ok(()) = printer.print(object, member.location.member.as_deref(), |piece| {
                pieces.push(piece);
                Ok::<_, Infallible>(())
            });
            Prepared::Printed(pieces)
        };

        let names_objects =
            printer.format == ListingFormat::Text && self.inputs.len() + self.unopened.len() > 1;
        let mut envelope =
            JsonEnvelope { is_json: printer.format == ListingFormat::Json, objects: 0 };
        let mut has_matched = false;
        let visited = self.visit(&mut Skipped::default(), prepare, |location, prepared| {
            let is_empty = matches!(&prepared, Ok(Prepared::Printed(pieces)) if pieces.is_empty());
            if is_empty && !functions.is_unrestricted() {
                return Ok(());
            }
            has_matched = true;
            envelope.open_object(out, &location)?;
            if names_objects {
                writeln!(out, "// {}\n", location.with_target())?;
            }
            let write = |piece: String| out.write_all(piece.as_bytes());
            let mut left_out = None;
            match prepared {
                Ok(Prepared::Printed(pieces)) => pieces.into_iter().try_for_each(write)?,
                Ok(Prepared::Deferred(bytes)) => {
                    let object = CodeObject::parse(&bytes)
                        .map_err(|error| unreadable(location.clone(), error.to_string()))?;
                    printer.print(&object, location.member.as_deref(), write)?;
                }
                Err(reason) => leave_out(&location, left_out.insert(reason)),
            }
            envelope.close_object(out, left_out)?;
            Ok(out.flush()?)
        });
        envelope.close(out)?;
        visited?;
        self.require_functions(has_matched)
    }
}

/// Writes the JSON that encloses the functions of each object. For other formats it does nothing.
struct JsonEnvelope {
    is_json: bool,
    objects: usize,
}

impl JsonEnvelope {
    fn open_object(&mut self, out: &mut dyn Write, location: &Location) -> io::Result<()> {
        if !self.is_json {
            return Ok(());
        }
        match self.objects {
            0 => writeln!(out, "{{\"schema\":{SCHEMA},\"objects\":[")?,
            _ => writeln!(out, ",")?,
        }
        self.objects += 1;
        let location = to_json(location)?;
        write!(out, "{},\"functions\":[", location.strip_suffix('}').unwrap_or(&location))
    }

    fn close_object(&self, out: &mut dyn Write, reason: Option<String>) -> io::Result<()> {
        match reason.map(unopened) {
            _ if !self.is_json => Ok(()),
            Some(code) => write!(out, "],\"unanalysed\":{}}}", to_json(&[code])?),
            None => write!(out, "]}}"),
        }
    }

    fn close(self, out: &mut dyn Write) -> io::Result<()> {
        if self.objects > 0 { writeln!(out, "\n]}}") } else { Ok(()) }
    }
}
