//! The report of `info`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::Serialize;

use super::finding::FindingPrinter;
use super::json::JsonStream;
use super::kernel::KernelDetails;
use super::skipped::Skipped;
use super::style::Palette;
use super::table::{self, Column};
use super::{Format, Reporter, counted, readable};
use crate::audit::Unanalysed;
use crate::code_object::{CodeObject, Kernel};
use crate::container::Location;
use crate::sizes::{self, SizeOptions};

pub(crate) struct InfoReport<'a, 'r> {
    /// Each has a stream unless it takes text.
    reporters: Vec<(&'a mut Reporter<'r>, Option<JsonStream>)>,
    /// Whether only some functions are asked for. Text then leaves out the objects with none.
    is_filtered: bool,
    pub summary: Summary,
}

#[derive(Default, Serialize)]
pub(crate) struct Summary {
    pub objects: usize,
    pub functions: usize,
    kernels: usize,
    pub unanalysed: usize,
    #[serde(flatten)]
    skipped: Skipped,
    targets: BTreeSet<String>,
}

#[derive(Serialize)]
struct ObjectJson<'a> {
    #[serde(flatten)]
    location: &'a Location,
    #[serde(flatten)]
    description: &'a Description,
    unanalysed: &'a [Unanalysed],
}

impl<'a, 'r> InfoReport<'a, 'r> {
    pub(crate) fn new(reporters: &'a mut [Reporter<'r>], is_filtered: bool) -> Self {
        let reporters = reporters.iter_mut().map(|to| {
            let json = (to.format == Format::Json).then(JsonStream::of_objects);
            (to, json)
        });
        Self { reporters: reporters.collect(), is_filtered, summary: Summary::default() }
    }

    /// Whether any reporter gives descriptor fields and arguments.
    pub(crate) fn has_details(&self) -> bool {
        self.is_filtered || self.reporters.iter().any(|(to, json)| to.shows_all || json.is_some())
    }

    pub(crate) fn add(
        &mut self,
        location: &Location,
        described: Result<Description, Unanalysed>,
    ) -> io::Result<()> {
        let (description, unanalysed) = match described {
            Ok(description) => (description, Vec::new()),
            Err(unopened) => (Description::default(), vec![unopened]),
        };
        let summary = &mut self.summary;
        summary.objects += 1;
        summary.functions += description.functions;
        summary.kernels += description.kernels.len();
        summary.unanalysed += unanalysed.len();
        summary.targets.extend(location.target.map(|target| target.to_string()));
        for (to, json) in &mut self.reporters {
            if let Some(json) = json {
                let (description, unanalysed) = (&description, &unanalysed[..]);
                json.push(to.out, &ObjectJson { location, description, unanalysed })?;
            } else if !self.is_filtered || description.functions + unanalysed.len() > 0 {
                description.write(
                    to.out,
                    to.palette,
                    location,
                    to.shows_all || self.is_filtered,
                )?;
                FindingPrinter::new(to.palette, true).unanalysed(to.out, &unanalysed)?;
            }
            to.out.flush()?;
        }
        Ok(())
    }

    pub(crate) fn finish(self, skipped: Skipped) -> io::Result<()> {
        let summary = Summary { skipped, ..self.summary };
        self.reporters.into_iter().try_for_each(|(to, json)| match json {
            Some(json) => json.finish_with_summary(to.out, &summary),
            None if self.is_filtered && summary.functions + summary.unanalysed == 0 => Ok(()),
            None => summary.write(to.out),
        })
    }
}

impl Summary {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (objects, kernels) =
            (counted(self.objects, "code object"), counted(self.kernels, "kernel"));
        let targets: Vec<&str> = self.targets.iter().map(String::as_str).collect();
        let targets =
            if targets.is_empty() { "no known target".to_owned() } else { targets.join(", ") };
        writeln!(out, "Found {objects} with {kernels}, for {targets}")?;
        self.skipped.write(out)
    }
}

/// What one code object holds.
#[derive(Default, Serialize)]
pub(crate) struct Description {
    /// `None` for a member that cannot be opened.
    version: Option<u8>,
    relocatable: bool,
    bytes: usize,
    code_bytes: usize,
    functions: usize,
    kernels: Vec<KernelDetails>,
}

impl Description {
    pub(crate) fn of(object: &CodeObject<'_>, options: &SizeOptions, has_details: bool) -> Self {
        let functions =
            object.function_symbols().iter().filter(|it| options.functions.matches(&it.name));
        let describe = |kernel| KernelDetails::of(object, kernel, has_details);
        Self {
            version: Some(object.version()),
            relocatable: object.is_relocatable(),
            bytes: object.bytes().len(),
            code_bytes: object.code_size(),
            functions: functions.count(),
            kernels: sizes::kernels(object, options).into_iter().map(describe).collect(),
        }
    }

    fn write(
        &self,
        out: &mut dyn Write,
        palette: Palette,
        location: &Location,
        has_details: bool,
    ) -> io::Result<()> {
        writeln!(out, "{}", palette.strong(location.with_target()))?;
        let Some(version) = self.version else { return Ok(()) };
        writeln!(
            out,
            "Code object v{version}{}: {} of which {} are code, {}, {}",
            if self.relocatable { ", relocatable" } else { "" },
            counted(self.bytes, "byte"),
            super::grouped(self.code_bytes as u64),
            counted(self.kernels.len(), "kernel"),
            counted(self.functions - self.kernels.len(), "other function"),
        )?;
        if !self.kernels.is_empty() {
            let numbers =
                ["VGPRS", "AGPRS", "SGPRS", "LDS", "SCRATCH", "SPILLS", "WAVE", "OCCUPANCY"];
            let columns: Vec<_> =
                numbers.map(Column::Number).into_iter().chain([Column::Text("KERNEL")]).collect();
            table::write(
                out,
                palette,
                &columns,
                &self.kernels.iter().map(|it| row(&it.kernel)).collect::<Vec<_>>(),
            )?;
            self.kernels
                .iter()
                .filter(|_| has_details)
                .try_for_each(|it| it.write(out, palette))?;
        }
        writeln!(out)
    }
}

fn row(kernel: &Kernel) -> Vec<String> {
    let known = |number: Option<u32>| number.map_or("-".to_owned(), |it| it.to_string());
    let spills = kernel.vgpr_spills.zip(kernel.sgpr_spills).map(|(v, s)| v.saturating_add(s));
    vec![
        kernel.vgprs.to_string(),
        kernel.agprs.to_string(),
        known(kernel.sgprs),
        kernel.lds_bytes.to_string(),
        format!("{}{}", kernel.scratch_bytes, if kernel.dynamic_stack { "+" } else { "" }),
        known(spills),
        kernel.wave_size.to_string(),
        kernel.occupancy.to_string(),
        readable(&kernel.name),
    ]
}
