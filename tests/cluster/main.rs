//! `llem submit`, against stand-ins for Slurm's tools and against a real two-node Slurm.

#[path = "../support/mod.rs"]
mod support;

mod real;
mod stand_in;
