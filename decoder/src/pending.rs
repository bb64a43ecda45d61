//! The shape of the assembler's API.
#![allow(missing_docs)]
use crate::*;
#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[error("{0}")]
pub struct AssembleError(String);
impl AssembleError {
    pub fn column(&self) -> usize {
        1
    }
}
impl Isa {
    pub fn assemble(self, _: &str) -> Result<Instruction, AssembleError> {
        Err(AssembleError("there is no assembler yet".to_owned()))
    }
}
