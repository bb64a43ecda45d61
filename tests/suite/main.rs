//! The integration tests. They share one binary, so that they are linked once.

mod cases;
mod cli;
mod code_object;
mod control_flow;
mod gate;
mod manual;
mod patch;
mod quiet;
mod recompute;
mod sizes;
mod containers;
#[allow(dead_code)]
mod support;
