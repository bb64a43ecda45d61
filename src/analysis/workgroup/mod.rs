//! Runs one workgroup of a kernel, lane by lane, to see which LDS bytes each wave touches and when.
//!
//! Only the integer slice runs: what LDS addresses, EXEC and branches depend on. Values are
//! concrete. Arguments and scalar loads are sampled, and all other data is unknown. Since nothing
//! that a wave reads from LDS is known, the waves run one after the other.
//!
//! ```no_run
//! use wavemend::analysis::workgroup::Workgroup;
//! use wavemend::ir::Program;
//!
//! let bytes = std::fs::read("transpose.co")?;
//! let object = wavemend::CodeObject::parse(&bytes)?;
//! let program = Program::new(&object);
//! let kernel = program.functions().find(|function| function.is_kernel()).unwrap();
//! let trace = Workgroup::new(&program, &kernel).unwrap().run([64, 1, 1], 1024);
//! for access in trace.accesses() {
//!     println!("wave {}: {:x?}", access.wave, trace.addresses(access).collect::<Vec<_>>());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod addresses;
mod branches;
mod calculation;
mod launch;
mod lds;
mod outcomes;
mod registers;
mod routine;
mod samples;
mod scalar;
mod slice;
mod spills;
mod taint;
mod trace;
mod vector;
mod wave;

use std::cell::{Cell, OnceCell};
use std::fmt;

use rustc_hash::FxHashMap;
use wavemend_decoder::Class;

pub(crate) use self::launch::Launch;
use self::launch::Sample;
pub(crate) use self::outcomes::{Outcome, Outcomes};
use self::routine::Routine;
pub(crate) use self::samples::{FILLS, Samples};
use self::slice::Sharing;
pub(crate) use self::slice::count_lds_accesses;
pub(crate) use self::taint::Taint;
pub use self::trace::{LdsAccess, Trace};
pub(crate) use self::trace::{Moment, Place};
use self::wave::Wave;
use crate::code_object::KernelDescriptor;
use crate::ir::{Exit, Function, InstId, Program, union};

/// All the runs of one kernel together take at most this many steps.
const MAX_STEPS: usize = 4_000_000;
/// A kernel with none of these, in itself or a callee, has nothing to run for.
const SHARING: Class = union(&[Class::DS, Class::LDS_DMA, Class::TENSOR]);

/// A kernel with its callees, ready to be run with any shape and any sample of its arguments.
pub struct Workgroup<'a> {
    program: &'a Program<'a>,
    descriptor: KernelDescriptor,
    kernel: Member<'a>,
    /// Those that lead to an LDS access or a barrier. A call of any other only clobbers registers.
    callees: FxHashMap<u64, Member<'a>>,
    sharing: Sharing,
    /// How many instructions they all have. Each member's are numbered from its `first_number`.
    size: usize,
    steps_left: Cell<usize>,
}

/// The kernel or a callee. Few callees of a large library are ever entered.
struct Member<'a> {
    function: &'a Function,
    first_number: usize,
    routine: OnceCell<Routine<'a>>,
    /// How many LDS accesses it has, flat ones aside.
    accesses: OnceCell<usize>,
}

impl<'a> Workgroup<'a> {
    /// `None` if `kernel` is no kernel, or cannot use LDS.
    pub fn new(program: &'a Program<'a>, kernel: &'a Function) -> Option<Self> {
        let descriptor = kernel.descriptor().filter(|_| !kernel.cfg.entries.is_empty())?;
        let below = |function: &Function| {
            let called: Vec<u64> = function.cfg.exits().filter_map(Exit::callee).collect();
            program.callees_from(called, Exit::callee)
        };
        let callees: Vec<_> = below(kernel).collect();
        let functions = || callees.iter().map(|it| it.1).chain([kernel]);
        let classes = functions().fold(Class::empty(), |all, it| all | it.classes);
        let follows_flat = classes.contains(Class::FLAT) && functions().any(slice::reads_aperture);
        if !classes.intersects(SHARING) && !follows_flat {
            return None;
        }
        let wanted =
            SHARING | Class::BARRIER | if follows_flat { Class::FLAT } else { Class::empty() };

        let mut entered: Vec<_> =
            callees.iter().map(|it| it.1.classes.intersects(wanted)).collect();
        let positions: FxHashMap<u64, usize> = callees.iter().map(|it| it.0).zip(0..).collect();
        let mut callers = vec![Vec::new(); callees.len()];
        for (caller, (_, function)) in callees.iter().enumerate() {
            for exit in function.cfg.exits().filter(|exit| exit.may_call()) {
                match exit.callee().and_then(|it| positions.get(&it)) {
                    Some(&callee) => callers[callee].push(caller),
                    // An unknown callee may hold a barrier, so the run must get to it and stop.
                    None => entered[caller] |= exit != Exit::ReturnOrTailCall,
                }
            }
        }
        let mut pending: Vec<usize> = (0..callees.len()).filter(|&it| entered[it]).collect();
        while let Some(callee) = pending.pop() {
            let callers = callers[callee].iter().copied();
            pending.extend(callers.filter(|&it| !std::mem::replace(&mut entered[it], true)));
        }

        let mut size = 0;
        let mut member = |function: &'a Function| {
            let (routine, accesses, first_number) = (OnceCell::new(), OnceCell::new(), size);
            size += function.insts.len();
            Member { function, first_number, routine, accesses }
        };
        let callees = callees.iter().zip(entered).filter(|it| it.1);
        let callees = callees.map(|(&(address, it), _)| (address, member(it))).collect();
        let (kernel, steps_left) = (member(kernel), Cell::new(MAX_STEPS));
        let has_copies = classes.intersects(Class::LDS_DMA | Class::TENSOR | Class::ASYNC);
        let sharing = Sharing { follows_flat, has_copies };
        Some(Self { program, descriptor, kernel, callees, sharing, size, steps_left })
    }

    /// Runs a workgroup of this X, Y and Z, with `value` in every argument that is a number. Once
    /// the kernel has used up its steps, the trace is cut short.
    pub fn run(&self, shape: [u32; 3], value: u32) -> Trace {
        self.run_waves(&self.launch(shape, Sample::filled(value)))
    }

    fn launch(&self, shape: [u32; 3], sample: Sample) -> Launch {
        let arguments = self.program.object().kernel_arguments(self.kernel.function.name());
        Launch::new(self.descriptor, arguments, shape, sample)
    }

    fn run_waves(&self, launch: &Launch) -> Trace {
        let mut wave = Wave::new(self, launch, true);
        (0..launch.waves()).for_each(|number| wave.run(number));
        wave.finish()
    }

    /// Shows where one wave gets to. The trace lists no accesses.
    fn try_wave(&self, launch: &Launch, number: u32) -> Trace {
        let mut wave = Wave::new(self, launch, false);
        wave.run(number);
        wave.finish()
    }

    pub(crate) fn by_place(&self, outcomes: &Outcomes) -> FxHashMap<Place, Outcome> {
        let mut routines: Vec<_> = self.entered_routines().collect();
        routines.sort_unstable_by_key(|routine| routine.first_number);
        let place = |number: usize| {
            let routine = routines[routines.partition_point(|it| it.first_number <= number) - 1];
            routine.place(InstId::new(number - routine.first_number))
        };
        let mut all = FxHashMap::default();
        all.reserve(outcomes.reached().count_ones(..));
        all.extend(outcomes.iter().map(|(number, outcome)| (place(number), outcome)));
        all
    }

    fn members(&self) -> impl Iterator<Item = &Member<'a>> {
        std::iter::once(&self.kernel).chain(self.callees.values())
    }

    fn entered_routines(&self) -> impl Iterator<Item = &Routine<'a>> {
        self.members().filter_map(|member| member.routine.get())
    }

    fn routine(&self, callee: Option<u64>) -> &Routine<'a> {
        let member = callee.map_or(&self.kernel, |address| &self.callees[&address]);
        member.routine.get_or_init(|| {
            let is_entered = |address| self.callees.contains_key(&address);
            let mut routine =
                Routine::new(self.program, member.function, callee, self.sharing, &is_entered);
            routine.first_number = member.first_number;
            routine
        })
    }

    fn has_more_accesses_than(&self, count: usize) -> bool {
        let accesses = |member: &Member<'_>| {
            *member.accesses.get_or_init(|| slice::count_lds_accesses(member.function))
        };
        self.members().map(accesses).try_fold(count, usize::checked_sub).is_none()
    }

    pub(crate) fn has_steps_left(&self) -> bool {
        self.steps_left.get() > 0
    }
}

impl fmt::Debug for Workgroup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.kernel.function.name();
        f.debug_struct("Workgroup").field("kernel", &name).finish_non_exhaustive()
    }
}
