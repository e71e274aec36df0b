//! `llem submit`, against stand-ins for Slurm's tools and against a real two-node Slurm.

#[path = "../support/mod.rs"]
mod support;

mod notify;
mod real;
mod sites;
mod stand_in;
