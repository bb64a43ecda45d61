//! What a call and a return do to registers.
//!
//! The calling convention is LLVM's. Where its releases differ, the safe side is taken: a register
//! that any release preserves is preserved.

use wavemend_decoder::Registers;

use super::lanes;
use crate::ir::{Exit, Program, RegSet};

/// Arguments and results, with the scratch descriptor, the return address and the stack pointers.
const PASSED: [Registers; 3] =
    [Registers::scalar(0, 35), Registers::vector(0, 32), Registers::EXEC];
const PRESERVED_SCALARS: [Registers; 2] = [Registers::scalar(0, 4), Registers::scalar(30, 76)];
const FIRST_PRESERVED_AGPR: u16 = 32;
/// From this VGPR on, runs of 8 are preserved and clobbered in turn.
const FIRST_PRESERVED_VGPR: u16 = 40;

fn passed() -> RegSet {
    RegSet::from_iter(PASSED)
}

/// What a callee must leave as it found it.
fn preserved() -> RegSet {
    let stripes = (FIRST_PRESERVED_VGPR..Registers::VGPRS.count()).step_by(16);
    let agprs = Registers::new(Registers::AGPRS.first() + FIRST_PRESERVED_AGPR, u16::MAX);
    let others = PRESERVED_SCALARS.into_iter().chain([agprs, Registers::EXEC]);
    stripes.map(|first| Registers::vector(first, 8)).chain(others).collect()
}

/// What the caller may read after a return.
pub(super) fn read_after_return() -> RegSet {
    passed() | preserved()
}

#[derive(Clone, Copy, Debug)]
pub(super) struct CallEffects {
    /// The registers whose values the callee may depend on.
    pub reads: RegSet,
    /// The registers whose values the caller cannot expect to survive.
    pub clobbers: RegSet,
}

impl CallEffects {
    /// A callee that can be seen reads and clobbers only what its code names, since compilers and
    /// people alike keep values in the registers that a known callee leaves alone.
    pub(super) fn of(program: &Program<'_>, callee: Option<u64>) -> Self {
        let (mut reads, mut writes) = (RegSet::EMPTY, RegSet::EMPTY);
        let mut is_known = callee.is_some_and(|address| program.callee(address).is_some());
        for (_, function) in program.callees_from(callee, Exit::callee) {
            is_known &=
                !function.cfg.exits().any(|exit| exit.may_call() && exit.callee().is_none());
            if !function.obstacles.is_empty() {
                reads = RegSet::ALL;
            }
            for (_, inst) in function.reachable_insts() {
                for access in function.accesses(inst) {
                    let set = if access.is_write { &mut writes } else { &mut reads };
                    set.insert(lanes::reach(inst, access));
                }
            }
        }
        if !is_known {
            (reads, writes) = (reads | passed(), RegSet::ALL);
        }
        Self { reads, clobbers: writes - preserved() }
    }
}
