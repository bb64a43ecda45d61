//! `wavemend extract`.

use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;

use super::options::{Format, ObjectFilter};
use super::overwrite::Protected;
use super::{Status, Terminal, inputs, output};
use crate::audit::Unanalysed;
use crate::container::{Location, Member};
use crate::job::visit;
use crate::report::counted;
use crate::report::json::JsonStream;
use crate::rules::Severity;

/// Leaves room for a number and an extension within the 255 bytes that file systems allow.
const MAX_STEM_LENGTH: usize = 200;

/// Write each code object to a file of its own
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend extract libkernels.so -o objects
  wavemend extract kernels.whl -o objects --target gfx942 --format json")]
pub(super) struct Extract {
    /// A bundle, host binary, archive, wheel or directory
    path: PathBuf,
    /// The directory to write to, created if need be
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    filter: ObjectFilter,
}

#[derive(Serialize)]
struct ObjectJson<'a> {
    #[serde(flatten)]
    location: &'a Location,
    file: Option<&'a str>,
    unanalysed: &'a [Unanalysed],
}

impl Extract {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let job = inputs::job(terminal, &[&self.path], self.filter.selection());
        let protected = Protected::new(&self.path);
        protected.check(&self.output, "--output")?;

        let (mut names, mut batch) = (FileNames::default(), output::batch_in(&self.output)?);
        let mut extracted = Vec::new();
        let copy = |member: &Member<'_>| {
            // An object too damaged to audit is still worth having; a bare one would only be
            // copied.
            let bytes = match member.location.member {
                Some(_) => member.bytes.map_err(ToString::to_string),
                None => visit::open(member).map(|object| object.bytes()),
            };
            (member.location.clone(), bytes.map(<[u8]>::to_vec))
        };
        let save = |(location, bytes): (Location, Result<Vec<u8>, String>)| {
            let (file, unopened) = match bytes {
                Ok(bytes) => {
                    let path = self.output.join(names.unique(&location.relative_name()));
                    protected.check(&path, "an extracted object")?;
                    batch.add(&path, bytes, None)?;
                    (Some(output::printable_path(&path)), None)
                }
                Err(reason) => {
                    ensure!(location.member.is_some(), "{location}: {reason}");
                    terminal.print_message(Severity::Warning, format_args!("{location}: {reason}"));
                    (None, Some(visit::unopened(reason)))
                }
            };
            extracted.push((location, file, unopened));
            Ok(())
        };
        let tally = job.visit_members(copy, save)?;
        batch.commit()?;

        match self.format {
            Format::Json => {
                let mut stream = JsonStream::of_objects();
                for (location, file, unopened) in &extracted {
                    let (file, unanalysed) = (file.as_deref(), unopened.as_slice());
                    stream.push(terminal, &ObjectJson { location, file, unanalysed })?;
                }
                let summary =
                    serde_json::json!({"objects": tally.objects, "unanalysed": tally.unreadable});
                stream.finish_with_summary(terminal, &summary)?;
            }
            Format::Text => {
                for file in extracted.iter().filter_map(|(_, file, _)| file.as_ref()) {
                    writeln!(terminal, "{file}")?;
                }
                writeln!(terminal, "Extracted {}", counted(tally.objects, "code object"))?
            }
        }
        Ok(Status::of(false, tally.unreadable > 0))
    }
}

/// Turns members into distinct file names that cannot leave the output directory.
#[derive(Default)]
struct FileNames {
    /// In lower case, since some file systems ignore case.
    taken: HashSet<String>,
}

impl FileNames {
    fn unique(&mut self, name: &str) -> String {
        let plain =
            name.replace(|it: char| !it.is_ascii_alphanumeric() && !"._+-".contains(it), "_");
        let (stem, extension) = match plain.rsplit_once('.') {
            Some((stem, extension @ ("co" | "hsaco"))) => (stem, extension),
            _ => (&*plain, "co"),
        };
        let stem =
            stem[stem.len().saturating_sub(MAX_STEM_LENGTH)..].trim_start_matches(['.', '-']);
        let mut name = format!("{stem}.{extension}");
        if !self.taken.insert(name.to_ascii_lowercase()) {
            // No stem has a tilde, and the count only rises.
            name = format!("{stem}~{}.{extension}", self.taken.len() + 1);
            self.taken.insert(name.to_ascii_lowercase());
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_distinct_and_stay_in_the_directory() {
        let mut names = FileNames::default();
        assert_eq!(names.unique("lib.so!0#hip--gfx90a:xnack-"), "lib.so_0_hip--gfx90a_xnack-.co");
        assert_eq!(names.unique("../../a.hsaco"), "_.._a.hsaco");
        assert_eq!(names.unique("../../A.hsaco"), "_.._A~3.hsaco");
        assert_eq!(names.unique(&"é".repeat(900)).len(), MAX_STEM_LENGTH + 3);
    }
}
