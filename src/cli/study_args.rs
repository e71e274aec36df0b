//! The arguments of every command that reads a study.

use std::path::{Path, PathBuf};

use super::values::positive;
use crate::refuse;
use crate::study::{self, Defaults, Limits, Loaded, Order, Overrides};

const DEFAULT_STUDIES: [&str; 2] = ["study.ncl", "study.dhall"];

#[derive(clap::Args)]
pub struct StudyArgs {
    /// A .ncl, .dhall or .json file [default: study.ncl, else study.dhall]
    #[arg(value_hint = clap::ValueHint::FilePath)]
    study: Option<PathBuf>,
    /// Run each experiment this many times, whatever the study says
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cycles: Option<u32>,
    /// Run in this order: interleave, sequential, reverse, shuffle or latin_square
    #[arg(long, value_parser = |word: &str| study::parse_choice::<Order>("execution.order", word))]
    order: Option<Order>,
    /// Shuffle with this seed
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Keep only experiments with this name or these params (tool=xz,level=6); * matches any text.
    /// Repeat it to keep more
    #[arg(long, value_name = "NAME|PARAM=VALUE")]
    only: Vec<String>,
    #[command(flatten)]
    evaluation: EvaluationArgs,
}

impl StudyArgs {
    pub fn load(&self) -> anyhow::Result<Loaded> {
        let default = || DEFAULT_STUDIES.into_iter().map(Path::new).find(|path| path.exists());
        let Some(path) = self.path().or_else(default) else {
            refuse!("no study.ncl or study.dhall in this folder: name a study, or write one with `llem init`")
        };
        study::load(path, &self.overrides(), Defaults::CURRENT, &self.limits())
    }

    pub fn limits(&self) -> Limits {
        self.evaluation.limits()
    }

    /// The study as the user named it.
    pub fn path(&self) -> Option<&Path> {
        self.study.as_deref()
    }

    pub fn has_overrides(&self) -> bool {
        self.overrides() != Overrides::default()
    }

    pub fn overrides(&self) -> Overrides {
        Overrides { cycles: self.cycles, order: self.order, seed: self.seed, only: self.only.clone() }
    }
}

#[derive(clap::Args)]
pub struct EvaluationArgs {
    /// Give up on a study that takes longer than this to evaluate
    #[arg(long, value_name = "SECONDS", value_parser = positive, default_value_t = Limits::default().seconds)]
    eval_seconds: f64,
    /// Give up on a study that takes more memory than this to evaluate
    #[arg(long, value_name = "GIB", value_parser = positive, default_value_t = Limits::default().gibibytes)]
    eval_gib: f64,
}

impl EvaluationArgs {
    pub fn limits(&self) -> Limits {
        Limits { seconds: self.eval_seconds, gibibytes: self.eval_gib }
    }
}
