//! The integration tests. They share one binary, so that they are linked once.

mod boundaries;
mod cases;
mod cli;
mod code_object;
mod control_flow;
mod gate;
mod manual;
mod patch;
mod quiet;
mod recompute;
mod differential;
mod gate;
mod manual;
mod quiet;
mod model;
mod mutation;
mod rule_pages;
mod sizes;
mod containers;
#[allow(dead_code)]
mod support;
