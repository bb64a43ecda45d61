//! Decode, print, assemble and encode AMD GPU instructions.

mod access;
mod assemble;
mod class;
mod codes;
mod construct;
mod counter;
mod effects;
mod image;
mod instruction;
mod isa;
mod place;
mod print;
mod registers;
mod syntax;
mod table;
mod target;
mod waits;

pub use access::{Access, Field, Half, Operand, Role};
pub use assemble::AssembleError;
pub use class::{Class, Operation};
pub use counter::{Counter, Counters, Wait};
pub use effects::Effects;
pub use instruction::Instruction;
pub use isa::{DecodeError, Isa};
pub use registers::Registers;
pub use target::{Family, Feature, Processor, Target, TargetError, WaveSize};
