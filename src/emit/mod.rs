//! Lays out edited code, and rewrites everything that stores an address.

mod error;

pub use self::error::RewriteError;
