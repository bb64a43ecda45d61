//! Decode, print, assemble and encode AMD GPU instructions.

mod access;
mod class;
mod counter;
mod pending;
mod registers;
mod target;

pub use access::{Access, Field, Half, Operand, Role};
pub use class::{Class, Operation};
pub use counter::{Counter, Counters, Wait};
pub use pending::{AssembleError, DecodeError, Effects, Instruction, Isa};
pub use registers::Registers;
pub use target::{Family, Feature, Processor, Target, TargetError, WaveSize};
