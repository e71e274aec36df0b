//! The typed model, its checks and its front ends.

mod engine;
mod model;

use std::path::{Path, PathBuf};

pub use engine::*;
pub use model::*;

use crate::record::Refuse;

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Overrides {
    pub cycles: Option<u32>,
    pub order: Option<Order>,
    pub seed: Option<u64>,
    pub only: Vec<String>,
}

pub struct Limits {
    pub seconds: f64,
    pub gibibytes: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { seconds: 60.0, gibibytes: 4.0 }
    }
}

pub struct Loaded {
    pub study: Study,
    pub path: PathBuf,
    pub root: PathBuf,
    pub overrides: Overrides,
}

pub fn parse_order(word: &str) -> Result<Order, String> {
    serde_json::from_value(word.into()).map_err(|error| error.to_string())
}

pub fn load(path: &Path, overrides: &Overrides, _: &Limits) -> anyhow::Result<Loaded> {
    let path = path.canonicalize().or_refuse()?;
    let study = serde_json::from_slice(&std::fs::read(&path).or_refuse()?).or_refuse()?;
    let root = path.parent().unwrap_or(&path).to_owned();
    Ok(Loaded { study, path, root, overrides: overrides.clone() })
}

pub fn evaluator_main(_: &[String]) -> anyhow::Result<crate::record::Exit> {
    anyhow::bail!("not built yet")
}
