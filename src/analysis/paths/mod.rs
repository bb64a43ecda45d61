//! Which paths through a function can run.
//!
//! Each branch says something of the scalar terms that it tests, and a path that needs a term to be
//! two things at once is impossible. A local subroutine returns only to the address that its call
//! left. Everything here errs towards calling a path possible.
//!
//! One search from the entries finds what is known at each block. A question about a dependency
//! starts from there, at its producers, and follows only the paths on which it is still open. So
//! what those paths have in common is not lost where they join the others.

mod edges;
mod facts;
mod search;

use std::cell::Cell;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use self::edges::{Context, Edges};
use self::facts::Facts;
use self::search::{Search, Visit, VisitId};
use super::values::intervals::Intervals;
use super::values::scalars::ScalarValues;
use super::values::terms::Term;
use super::values::wave_number;
use crate::code_object::CodeObject;
use crate::ir::{BlockId, Function, InstId};

/// How many steps a search may take: so many, and so many more for each block.
const STEPS: (usize, usize) = (10_000, 50);
/// All the questions about one function may together take as long as this many searches.
const MAX_FULL_SEARCHES: usize = 20;

/// Measures a dependency along a path, in whatever unit suits it. It starts at 0.
pub(crate) trait Clock {
    /// The reading after `inst`, or `None` if the dependency ends there.
    fn advance(&self, reading: u8, inst: InstId) -> Option<u8>;
}

struct Endless;

impl Clock for Endless {
    fn advance(&self, _: u8, _: InstId) -> Option<u8> {
        Some(0)
    }
}

pub(crate) struct Paths<'a> {
    function: &'a Function,
    edges: Edges<'a>,
    ranks: IndexVec<BlockId, usize>,
    /// Each path from an entry to the start of a block fits one of these.
    at_start: IndexVec<BlockId, Vec<(Context, Facts)>>,
    steps_left: Cell<usize>,
}

/// Where the possible paths from some producers lead while their dependency is open.
pub(crate) struct Reach {
    visits: IndexVec<VisitId, Visit>,
    by_block: FxHashMap<BlockId, Vec<VisitId>>,
    producers: FxHashMap<VisitId, InstId>,
    shortest: IndexVec<VisitId, Option<(u32, Option<VisitId>)>>,
}

/// The shortest path from a producer to a consumer that was not ruled out.
#[derive(Clone, PartialEq, Eq, Debug)]
pub(crate) struct Route {
    pub producer: InstId,
    /// From the producer's to the consumer's.
    pub blocks: Vec<BlockId>,
    /// How many instructions lie between the two.
    pub instructions: u32,
}

impl<'a> Paths<'a> {
    /// Within `region`, which must hold every block that leads into it. `None` if nothing can be
    /// proved there. `workgroup_size` gives the largest.
    pub(crate) fn new(
        object: &'a CodeObject<'a>,
        function: &'a Function,
        region: &IndexVec<BlockId, bool>,
        workgroup_size: impl FnOnce() -> Option<u32>,
    ) -> Option<Self> {
        let values = ScalarValues::within(object, function, region, |inst, tested| {
            edges::add_tested(function, inst, tested)
        })?;
        let reads = wave_number::reads_of_work_item(function);
        let last_work_item =
            (!reads.is_empty()).then(workgroup_size).flatten().and_then(|size| size.checked_sub(1));
        let bounds = |term| {
            let Term::Written(writer, _) = term else { return None };
            let (_, shift) = reads.iter().find(|read| read.0 == writer)?;
            Some(Intervals::range(0, last_work_item? >> shift))
        };
        let (cfg, edges) = (&function.cfg, Edges::new(function, region, values, bounds));
        let ranks = cfg.ranks();

        let mut search = Search::new(function, &edges, &ranks, &Endless);
        for &entry in cfg.entries.iter().filter(|&&entry| region[entry]) {
            search.start(entry, cfg[entry].insts.start, Context::new(), Facts::default());
        }
        let at_start = match search.finish(&mut steps_for(function)) {
            Some(visits) => {
                let mut at_start = cfg.table(Vec::new());
                for Visit { block, context, cases, .. } in visits {
                    at_start[block].extend(cases.into_iter().map(|case| (context.clone(), case.0)));
                }
                at_start
            }
            None => cfg.table(vec![Default::default()]),
        };
        let steps_left = Cell::new(MAX_FULL_SEARCHES * steps_for(function));
        Some(Self { function, edges, ranks, at_start, steps_left })
    }

    /// Follows the paths from just after each of `producers` until `clock` stops. `None` if that
    /// takes too long, and so proves nothing.
    pub(crate) fn reach(&self, producers: &[InstId], clock: &dyn Clock) -> Option<Reach> {
        let mut search = Search::new(self.function, &self.edges, &self.ranks, clock);
        let mut starts = FxHashMap::default();
        for &producer in producers {
            let block = self.function.cfg.block_of(producer);
            for (context, facts) in &self.at_start[block] {
                starts.insert(
                    search.start(block, producer + 1, context.clone(), facts.clone()),
                    producer,
                );
            }
        }
        let granted = self.steps_left.get().min(steps_for(self.function));
        let mut left = granted;
        let visits = search.finish(&mut left);
        self.steps_left.set(self.steps_left.get() - (granted - left));
        let visits = visits?;

        let mut by_block: FxHashMap<_, Vec<_>> = FxHashMap::default();
        visits
            .iter_enumerated()
            .for_each(|(id, visit)| by_block.entry(visit.block).or_default().push(id));
        let shortest = search::shortest_paths(&visits, starts.keys().copied());
        Some(Reach { visits, by_block, producers: starts, shortest })
    }
}

fn steps_for(function: &Function) -> usize {
    STEPS.0 + STEPS.1 * function.cfg.order.len()
}

impl Reach {
    fn visits_of(&self, function: &Function, inst: InstId) -> impl Iterator<Item = VisitId> {
        let in_block = self.by_block.get(&function.cfg.block_of(inst)).into_iter().flatten();
        in_block.copied().filter(move |&visit| self.visits[visit].reached.contains(inst))
    }

    pub(crate) fn includes(&self, function: &Function, consumer: InstId) -> bool {
        self.visits_of(function, consumer).next().is_some()
    }

    pub(crate) fn route_to(&self, function: &Function, consumer: InstId) -> Option<Route> {
        let length = |visit: VisitId| {
            let within = consumer.raw() - self.visits[visit].reached.start.raw();
            Some((self.shortest[visit]?.0 + within, visit))
        };
        let (instructions, last) = self.visits_of(function, consumer).filter_map(length).min()?;
        let mut trail: Vec<VisitId> =
            std::iter::successors(Some(last), |&it| self.shortest[it]?.1).collect();
        trail.reverse();
        let blocks = trail.iter().map(|&visit| self.visits[visit].block).collect();
        Some(Route { producer: *self.producers.get(&trail[0])?, blocks, instructions })
    }
}
