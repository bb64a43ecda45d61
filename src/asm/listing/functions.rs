//! Decoded functions, for programs that work out their own edits.

use wavemend_decoder::{Instruction, Isa};

use crate::code_object::CodeObject;
use crate::ir::Program;
use crate::text::NameFilter;

/// A function and its instructions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DecodedFunction {
    /// Its symbol, or `sub_` and its address if it has none.
    pub name: String,
    /// The address of its symbol.
    pub address: u64,
    /// The bytes from there to the end of its code.
    pub size: u64,
    /// Its processor and wave size, with which new instructions for it are assembled.
    pub isa: Isa,
    /// Each with its address, in order. Words that are no instruction are left out.
    ///
    /// On gfx12.5 each carries the [VGPR banks](Instruction::vgpr_banks) in force, so its effects and
    /// operands name the registers that the hardware uses. Banks that differ between paths count as
    /// 0; [`Code::obstacles`](crate::ir::Code::obstacles) reports those places.
    pub instructions: Vec<(u64, Instruction)>,
}

/// The functions that `functions` matches, by address. Each is decoded when it is reached.
pub fn decode_functions<'a>(
    object: &'a CodeObject<'a>,
    functions: &'a NameFilter,
) -> impl Iterator<Item = DecodedFunction> + 'a {
    let program = Program::new(object);
    (0..program.extents().len()).filter_map(move |position| {
        let extent = &program.extents()[position];
        let code = program.is_selected(extent, functions).then(|| program.code_to_list(extent))?;
        Some(DecodedFunction {
            name: extent.name.to_string(),
            address: extent.symbol,
            size: extent.end - extent.symbol,
            isa: code.isa,
            instructions: code.insts.iter().map(|inst| (inst.address, inst.instruction)).collect(),
        })
    })
}
