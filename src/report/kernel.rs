//! One kernel of `info`, with its descriptor fields and its arguments.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::readable;
use super::style::Palette;
use super::table::{self, Column};
use crate::code_object::descriptor_edit::MAX_WORKGROUP_SIZE;
use crate::code_object::{CodeObject, Kernel, KernelArgument, KernelDescriptor};
use crate::text::printable;

#[derive(Serialize)]
pub(super) struct KernelDetails {
    #[serde(flatten)]
    pub kernel: Kernel,
    /// `None` if the details were not asked for.
    #[serde(serialize_with = "fields")]
    descriptor: Option<KernelDescriptor>,
    arguments: Option<Vec<KernelArgument>>,
}

fn fields<S: Serializer>(descriptor: &Option<KernelDescriptor>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(descriptor.iter().flat_map(KernelDescriptor::fields))
}

impl KernelDetails {
    pub(super) fn of(object: &CodeObject<'_>, kernel: Kernel, has_details: bool) -> Self {
        let descriptor = has_details.then(|| object.kernel_descriptor(&kernel)).flatten();
        let arguments = descriptor.and_then(|_| object.kernel_arguments(&kernel.name));
        Self { descriptor, arguments: arguments.map(<[_]>::to_vec), kernel }
    }

    /// The fields are named as `[[kernel]]` takes them.
    pub(super) fn write(&self, out: &mut dyn Write, palette: Palette) -> io::Result<()> {
        let Some(descriptor) = self.descriptor else { return Ok(()) };
        writeln!(out, "\n{}", palette.strong(readable(&self.kernel.name)))?;
        let workgroup = self.kernel.max_workgroup_size.map(|size| (MAX_WORKGROUP_SIZE, size));
        let fields = descriptor.fields().chain(workgroup);
        let rows: Vec<_> =
            fields.map(|(name, value)| vec![name.into(), value.to_string()]).collect();
        table::write(out, palette, &[Column::Text("FIELD"), Column::Number("VALUE")], &rows)?;

        let row = |KernelArgument { offset, size, kind, name }: &KernelArgument| {
            let name = name.iter().map(|name| format!(" {name}")).collect::<String>();
            vec![offset.to_string(), size.to_string(), printable(&format!("{kind}{name}")).into()]
        };
        let columns = [Column::Number("OFFSET"), Column::Number("BYTES"), Column::Text("ARGUMENT")];
        match self.arguments.as_deref() {
            None => writeln!(out, "The metadata does not give its arguments"),
            Some([]) => writeln!(out, "It has no arguments"),
            Some(all) => table::write(out, palette, &columns, &Vec::from_iter(all.iter().map(row))),
        }
    }
}
