//! `llem report` and `llem compare`.

#[path = "../support/mod.rs"]
mod support;

mod answer;
mod compare;
mod exports;
mod forge;
mod page;
mod peers;
mod pooling;
mod scenes;
mod table;
mod whole_runs;
