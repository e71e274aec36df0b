//! The typed model, its checks and its front ends.

mod engine;
mod model;

pub use engine::*;
pub use model::*;

pub fn evaluator_main(_: &[String]) -> anyhow::Result<crate::record::Exit> {
    anyhow::bail!("not built yet")
}
