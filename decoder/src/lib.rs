//! Decode, print, assemble and encode AMD GPU instructions.
