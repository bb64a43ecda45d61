//! Decode, print, assemble and encode AMD GPU instructions, from gfx6 to gfx13, with their exact effects.
//!
//! An [`Isa`] turns bytes or text into an [`Instruction`], a small `Copy` value that keeps its original words.
//! Its text is LLVM's, and its [`Effects`] list every register that it reads and writes. The tables are static
//! data: nothing is set up at run time, and decoding never allocates.
//!
//! [`Instruction::operands`] lists the explicit operands, [`Instruction::with_operand`] changes one, and
//! [`Isa::builder`] makes an instruction from values. [`Instruction::assignments`] says what an integer
//! instruction computes, and [`Processor::has`] what the hardware has.
//!
//! ```
//! use wavemend_decoder::{Counter, Isa, Registers, WaveSize};
//!
//! let isa = Isa::new("gfx942".parse()?, WaveSize::Wave64);
//! let mut code = Vec::new();
//! for instruction in isa.assemble_lines("s_load_dwordx2 s[0:1], s[4:5], 0x8 \n s_waitcnt lgkmcnt(0)")? {
//!     instruction.encode(&mut code);
//! }
//!
//! let load = isa.decode(&code)?;
//! assert_eq!(load.memory_offset(), Some(8));
//! assert_eq!(load.effects().writes().next().unwrap().registers, Registers::scalar(0, 2));
//! assert!(load.effects().counters().contains(Counter::Lgkm));
//!
//! let wait = isa.decode(&code[load.size()..])?;
//! assert_eq!(wait.wait().unwrap().limit(Counter::Lgkm), Some(0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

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
mod operands;
mod print;
mod property;
mod registers;
mod semantics;
mod shape;
mod slot;
mod syntax;
mod table;
mod target;
mod waits;
mod width;

pub use access::{Access, Field, Half, Operand, Role};
pub use assemble::{AssembleError, BuildError, InstructionBuilder};
pub use class::{Class, Operation};
pub use counter::{Counter, Counters, Wait};
pub use effects::Effects;
pub use instruction::Instruction;
pub use isa::{DecodeError, Isa};
pub use operands::ExplicitOperand;
pub use property::Property;
pub use registers::Registers;
pub use semantics::{Assignment, Formula, Input, Part, Source, Spread};
pub use shape::Shape;
pub use target::{Family, Feature, Processor, Target, TargetError, WaveSize};
