//! Facts about a [`Function`]: dominators, loops, liveness, reaching definitions and operations in
//! flight; and about a program, its [`CallGraph`].
//!
//! [`Analyses`] works each out when it is first asked for. For an analysis of your own, implement
//! [`dataflow::Analysis`].
//!
//! ```
//! use wavemend::CodeObject;
//! use wavemend::analysis::Analyses;
//! use wavemend::decoder::Class;
//! use wavemend::ir::Program;
//!
//! let bytes = std::fs::read("samples/saxpy.co")?;
//! let object = CodeObject::parse(&bytes)?;
//! let program = Program::new(&object);
//! let function = program.function(program.find("saxpy").unwrap());
//! let analyses = Analyses::new(&program, &function);
//!
//! let (store, _) = function.reachable_insts().find(|it| it.1.is(Class::STORE)).unwrap();
//! let live = analyses.liveness().before(store);
//! assert!(live & function.uses(store) == function.uses(store));
//! assert!(analyses.loops().is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod call_effects;
pub(crate) mod call_graph;
pub(crate) mod callers;
pub(crate) mod convention;
pub mod dataflow;
mod dominators;
pub(crate) mod entry_lanes;
mod fans;
pub(crate) mod free_registers;
pub(crate) mod in_flight;
pub(crate) mod lanes;
mod liveness;
mod loops;
pub(crate) mod modes;
pub(crate) mod paths;
mod post_dominators;
mod reaching_defs;
pub(crate) mod remembered;
pub(crate) mod subroutines;
pub(crate) mod usage;
pub(crate) mod values;
pub mod workgroup;

use std::cell::OnceCell;

pub use self::call_graph::CallGraph;
pub use self::dominators::Dominators;
pub use self::free_registers::FreeRegisters;
pub use self::in_flight::{InFlight, Outstanding};
pub use self::liveness::Liveness;
pub use self::loops::{Loop, Loops};
pub use self::reaching_defs::{Def, ReachingDefs};
use crate::ir::{Function, Program};

/// The analyses of one function. Each is run once, when it is first asked for.
#[derive(Debug)]
pub struct Analyses<'a> {
    program: &'a Program<'a>,
    function: &'a Function,
    dominators: OnceCell<Dominators>,
    loops: OnceCell<Loops>,
    liveness: OnceCell<Liveness<'a>>,
    reaching_defs: OnceCell<ReachingDefs<'a>>,
    in_flight: OnceCell<InFlight<'a>>,
}

impl<'a> Analyses<'a> {
    /// `function` is one of `program`, where its callees are looked up.
    pub fn new(program: &'a Program<'a>, function: &'a Function) -> Self {
        let (dominators, loops, liveness, reaching_defs, in_flight) = Default::default();
        Self { program, function, dominators, loops, liveness, reaching_defs, in_flight }
    }

    /// Which blocks lie on every path to which.
    pub fn dominators(&self) -> &Dominators {
        self.dominators.get_or_init(|| Dominators::new(&self.function.cfg))
    }

    /// The natural loops.
    pub fn loops(&self) -> &Loops {
        self.loops.get_or_init(|| Loops::new(&self.function.cfg, self.dominators()))
    }

    /// The registers that are in use at each instruction.
    pub fn liveness(&self) -> &Liveness<'a> {
        let in_flight = || self.in_flight().clone();
        self.liveness.get_or_init(|| Liveness::new(self.program, self.function, in_flight()))
    }

    /// Where the value of a register may come from.
    pub fn reaching_defs(&self) -> &ReachingDefs<'a> {
        self.reaching_defs.get_or_init(|| ReachingDefs::new(self.function))
    }

    /// The memory operations that may not have finished at each instruction.
    pub fn in_flight(&self) -> &InFlight<'a> {
        self.in_flight.get_or_init(|| InFlight::new(self.function))
    }
}
