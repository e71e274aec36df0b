//! A file per format. Each keeps users' text as text.

pub mod csv;
pub mod json;
pub mod latex;
pub mod markdown;
pub mod terminal;
