//! `wavemend verify`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::options::{Format, ObjectFilter};
use super::user_file::load;
use super::{Status, Terminal, inputs};
use crate::code_object::CodeObject;
use crate::container::Location;
use crate::job::pairs::{self, Paired};
use crate::job::rewrite::MapFile;
use crate::job::visit::unopened;
use crate::report::verify::{self as report, Summary, Verdict};
use crate::text;
use crate::verify::VerifyError;

/// Check that a rewritten file means what the original does
///
/// Waits, nops and layout may differ. With --map, the edits that it lists are the differences, and
/// there must be no others.
#[derive(Args)]
#[command(after_help = "\
Examples:
  wavemend verify libkernels.so fixed.so
  wavemend verify kernel.co patched.co --map patched.map")]
pub(super) struct Verify {
    /// The original
    old: PathBuf,
    /// The rewritten file
    new: PathBuf,
    /// What `fix --map` or `patch --map` wrote
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    filter: ObjectFilter,
}

impl Verify {
    pub(super) fn run(self, terminal: &mut Terminal) -> Result<Status> {
        let file: Option<MapFile> =
            self.map.as_deref().map(|path| load(path, text::from_json)).transpose()?;
        let maps: HashMap<_, _> =
            file.iter().flat_map(|it| &it.objects).map(|it| (&it.member, &it.map)).collect();

        let check = |location: &Location, old: &CodeObject<'_>, new: &CodeObject<'_>| {
            crate::verify::verify(old.bytes(), new.bytes(), maps.get(&location.member).copied())
        };
        let jobs =
            [&self.old, &self.new].map(|it| inputs::job(terminal, &[it], self.filter.selection()));
        let pairs = pairs::compare(jobs.each_ref(), |_| true, check)?;

        let members: HashSet<_> = pairs.iter().map(|(location, _)| &location.member).collect();
        let is_unfiltered = self.filter.targets.is_empty() && self.filter.members.is_empty();
        if let Some(path) = self.map.as_ref().filter(|_| is_unfiltered)
            && maps.keys().any(|member| !members.contains(member))
        {
            bail!("{}: it is not a map of {}", path.display(), self.old.display());
        }

        let judge = |(location, paired): (Location, Paired<Result<(), VerifyError>>)| {
            let different = |cause: &str| Verdict::Different(cause.to_owned());
            let verdict = match paired {
                Paired::Identical if maps.contains_key(&location.member) => {
                    different("the map lists edits that were not made")
                }
                Paired::Identical => Verdict::Identical,
                Paired::Compared(Ok(())) => Verdict::Equivalent,
                Paired::Compared(Err(error)) => Verdict::Different(error.to_string()),
                Paired::OnlyOld => different("only the old file has this code object"),
                Paired::OnlyNew => different("only the new file has this code object"),
                Paired::Unopened(reason) => Verdict::Unanalysed(unopened(reason)),
            };
            (location, verdict)
        };
        let verdicts: Vec<_> = pairs.into_iter().map(judge).collect();
        let summary = Summary::of(&verdicts);
        match self.format {
            Format::Text => report::text(terminal, &verdicts, &summary)?,
            Format::Json => report::json(terminal, &verdicts, &summary)?,
        }
        Ok(Status::of(summary.different > 0, summary.unanalysed > 0))
    }
}
