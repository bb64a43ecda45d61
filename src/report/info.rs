//! The report of `info`.

use std::io::{self, Write};

use serde::Serialize;

use super::style::Palette;
use super::table::{self, Column};
use super::{Origin, counted, readable};
use crate::NameFilter;
use crate::code_object::{CodeObject, Kernel};

/// What one code object holds.
#[derive(Default, Serialize)]
pub(crate) struct Description {
    /// `None` for a member that cannot be opened.
    version: Option<u8>,
    relocatable: bool,
    bytes: usize,
    code_bytes: usize,
    pub functions: usize,
    pub kernels: Vec<Kernel>,
}

impl Description {
    pub(crate) fn of(object: &CodeObject<'_>, filter: &NameFilter) -> Self {
        let mut names: Vec<&str> = object.function_symbols().iter().map(|it| &*it.name).collect();
        names.retain(|name| filter.matches(name));
        names.sort_unstable();
        let mut kernels = object.kernels();
        kernels.retain(|kernel| names.binary_search(&&*kernel.name).is_ok());
        Self {
            version: Some(object.version()),
            relocatable: object.is_relocatable(),
            bytes: object.bytes().len(),
            code_bytes: object.code_size(),
            functions: names.len(),
            kernels,
        }
    }

    pub(crate) fn write(
        &self,
        out: &mut dyn Write,
        palette: Palette,
        origin: &Origin,
    ) -> io::Result<()> {
        writeln!(out, "{}", palette.strong(origin))?;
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
                &self.kernels.iter().map(row).collect::<Vec<_>>(),
            )?;
        }
        writeln!(out)
    }
}

fn row(kernel: &Kernel) -> Vec<String> {
    let spills = [kernel.vgpr_spills, kernel.sgpr_spills].into_iter().flatten();
    let numbers = [
        Some(kernel.vgprs),
        Some(kernel.agprs),
        kernel.sgprs,
        Some(kernel.lds_bytes),
        Some(kernel.scratch_bytes),
        spills.reduce(u32::saturating_add),
        Some(kernel.wave_size),
        Some(kernel.occupancy),
    ];
    let numbers = numbers.map(|number| number.map_or("-".to_owned(), |it| it.to_string()));
    numbers.into_iter().chain([readable(&kernel.name)]).collect()
}
