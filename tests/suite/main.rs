//! The integration tests. They share one binary, so that they are linked once.

mod cases;
mod code_object;
#[allow(dead_code)]
mod support;
