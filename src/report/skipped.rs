//! The files in which no GPU code was found.

use std::io::{self, Write};

use serde::Serialize;

use super::counted;
use crate::container::Location;

#[derive(Default, Serialize)]
pub(crate) struct Skipped {
    #[serde(rename = "skipped_files")]
    pub count: usize,
    /// With `--list-skipped`.
    #[serde(rename = "skipped", skip_serializing_if = "Option::is_none")]
    pub names: Option<Vec<Location>>,
}

impl Skipped {
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.count > 0 {
            writeln!(
                out,
                "Skipped {} in which no GPU code was found",
                counted(self.count, "file")
            )?;
        }
        self.names.iter().flatten().try_for_each(|location| writeln!(out, "  {location}"))
    }
}
