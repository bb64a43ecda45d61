//! The integration tests. They share one binary, so that they are linked once.

mod boundaries;
mod budgets;
mod cases;
mod cli;
mod code_object;
mod compiler_faults;
mod containers;
mod control_flow;
mod decoding;
mod differential;
mod entry_points;
mod gate;
mod in_flight;
mod manual;
mod model;
mod mutation;
mod operands;
mod overwriting;
mod patch;
mod quiet;
mod recompute;
mod rewriting;
mod rule_pages;
mod sizes;
mod support;
