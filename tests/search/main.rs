//! Searches through the real binary, on commands whose true results are known.

#[path = "../support/mod.rs"]
mod support;

mod answers;
mod faults;
mod going_on;
mod rig;
