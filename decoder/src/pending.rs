//! The shapes of the API that the instruction tables will fill.
#![allow(missing_docs, unused_variables, dead_code)]
use crate::*;
#[derive(Copy, Clone, PartialEq, Eq, Debug)]
pub struct Isa(Processor, WaveSize);
#[derive(Copy, Clone, PartialEq, Eq, Debug)]
pub struct Instruction(Isa);
#[derive(Copy, Clone, Debug)]
pub struct Effects(Isa);
#[derive(Copy, Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    #[error("the instruction is cut off")]
    Truncated,
    #[error("unknown instruction")]
    Unknown,
}
#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[error("{0}")]
pub struct AssembleError(String);
impl AssembleError {
    pub fn column(&self) -> usize {
        todo!()
    }
}
impl Isa {
    pub fn new(processor: Processor, wave_size: WaveSize) -> Isa {
        Isa(processor, wave_size)
    }
    pub fn processor(self) -> Processor {
        self.0
    }
    pub fn wave_size(self) -> WaveSize {
        self.1
    }
    pub fn decode(self, bytes: &[u8]) -> Result<Instruction, DecodeError> {
        Err(DecodeError::Unknown)
    }
    pub fn register_name(self, registers: Registers) -> impl std::fmt::Display {
        ""
    }
    pub fn nop(self, wait_states: u8) -> Instruction {
        todo!()
    }
    pub fn waits(self, wait: Wait) -> impl Iterator<Item = Instruction> {
        std::iter::empty()
    }
    pub fn branch(self, offset_words: i16) -> Instruction {
        todo!()
    }
    pub fn vector_nop(self) -> Instruction {
        todo!()
    }
    pub fn vector_move(self, vgpr: u16) -> Instruction {
        todo!()
    }
    pub fn scalar_move_to_null(self) -> Instruction {
        todo!()
    }
    pub fn scalar_writeback(self) -> Option<Instruction> {
        todo!()
    }
    pub fn assemble(self, line: &str) -> Result<Instruction, AssembleError> {
        todo!()
    }
    pub fn rewrite_vcc(self) -> Instruction {
        todo!()
    }
}
impl std::fmt::Display for Instruction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        todo!()
    }
}
impl Instruction {
    pub fn isa(&self) -> Isa {
        todo!()
    }
    pub fn size(&self) -> usize {
        todo!()
    }
    pub fn words(&self) -> &[u32] {
        todo!()
    }
    pub fn encode(&self, out: &mut Vec<u8>) {
        todo!()
    }
    pub fn mnemonic(&self) -> &'static str {
        todo!()
    }
    pub fn write_text(&self, out: &mut String) {
        todo!()
    }
    pub fn class(&self) -> Class {
        todo!()
    }
    pub fn operation(&self) -> Operation {
        todo!()
    }
    pub fn effects(&self) -> Effects {
        todo!()
    }
    pub fn operand(&self, role: Role) -> Option<Operand> {
        todo!()
    }
    pub fn immediate(&self) -> Option<u16> {
        todo!()
    }
    pub fn with_immediate(&self, value: u16) -> Option<Instruction> {
        todo!()
    }
    pub fn branch_offset(&self) -> Option<i32> {
        todo!()
    }
    pub fn literal(&self) -> Option<u64> {
        todo!()
    }
    pub fn with_literal(&self, value: u64) -> Option<Instruction> {
        todo!()
    }
    pub fn memory_offset(&self) -> Option<i32> {
        todo!()
    }
    pub fn with_memory_offset(&self, bytes: i32) -> Option<Instruction> {
        todo!()
    }
    pub fn second_memory_offset(&self) -> Option<i32> {
        todo!()
    }
    pub fn field(&self, field: Field) -> Option<u32> {
        todo!()
    }
    pub fn wait(&self) -> Option<Wait> {
        todo!()
    }
    pub fn with_wait(&self, wait: Wait) -> Option<Instruction> {
        todo!()
    }
    pub fn wait_states(&self) -> u8 {
        todo!()
    }
    pub fn write_text_with_banks(&self, msb: u8, out: &mut String) {
        todo!()
    }
}
impl Effects {
    pub fn class(&self) -> Class {
        todo!()
    }
    pub fn accesses(&self) -> &[Access] {
        todo!()
    }
    pub fn reads(&self) -> impl Iterator<Item = Access> {
        self.accesses().iter().copied()
    }
    pub fn writes(&self) -> impl Iterator<Item = Access> {
        self.accesses().iter().copied()
    }
    pub fn counters(&self) -> Counters {
        todo!()
    }
    pub fn passes(&self) -> u8 {
        todo!()
    }
    pub fn with_vgpr_banks(self, msb: u8) -> Effects {
        todo!()
    }
}
