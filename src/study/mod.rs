//! The typed model, its checks and its front ends.
//!
//! A front end turns a file into a [`tree::Term`], and `check` turns that into a [`Study`]. Both run
//! in a short-lived child, so that a runaway program meets a limit and leaves no heap behind.

mod check;
mod condition;
mod defaults;
mod derived;
mod engine;
mod evaluator;
mod execution;
mod field_kinds;
mod formula;
mod front;
#[cfg(test)]
mod generate;
pub mod goal;
mod limits;
mod measurement;
pub mod missing_metric;
mod model;
mod named;
mod other_names;
mod overrides;
mod params_readers;
mod problem;
mod question;
mod released;
mod restart;
mod schema;
mod secrets;
mod source;
pub mod suggest;
mod supervisor;
mod tree;
mod unanswerable;
mod unknown_field;

use std::path::{Path, PathBuf};

pub use condition::Condition;
pub use defaults::Defaults;
pub use derived::{Derived, gpu_hours};
pub use engine::*;
pub use evaluator::evaluator_main;
pub use execution::*;
pub use front::{DHALL_LIBRARY, NICKEL_LIBRARY};
pub use goal::{Goal, IMPLIED_ATTAINMENT};
pub use limits::Limits;
pub use measurement::*;
pub use model::*;
pub use named::{Naming, tidy};
pub use overrides::Overrides;
pub use question::*;
pub use released::upgrade_released_container;
pub use restart::restart_reason;
pub use secrets::replace_secrets;
pub use unanswerable::missing_after_first_run;

pub use check::{parse_choice, url_mistake};

use crate::record::Refuse;
use crate::refuse;

/// A study that has passed every check, with names filled in and defaults left out.
pub struct Loaded {
    pub study: Study,
    /// Absolute, with links followed.
    pub path: PathBuf,
    /// The absolute folder that relative paths start from.
    pub root: PathBuf,
    pub overrides: Overrides,
    /// The study's file and all that it imports, absolute.
    pub sources: Vec<PathBuf>,
}

/// Every failure is a refusal. Ctrl+C meanwhile ends the process with status 130.
pub fn load(
    named: &Path,
    overrides: &Overrides,
    defaults: Defaults,
    limits: &Limits,
) -> anyhow::Result<Loaded> {
    let path = locate(named)?;
    let Some(language) = front::Language::of(named).or_else(|| front::Language::of(&path)) else {
        refuse!("{}: {}", named.display(), front::Language::unknown(named))
    };
    let request = evaluator::Request {
        named: named.display().to_string(),
        path: path.clone(),
        language,
        overrides: overrides.clone(),
        defaults,
        limits: *limits,
    };
    let evaluator::Reply { mut study, sources } = supervisor::evaluate(&request).or_refuse()?;
    let root = path.parent().unwrap_or(&path).to_owned();
    study.note_servers_that_read_params(&root);
    Ok(Loaded { study, path, root, overrides: overrides.clone(), sources })
}

/// Applies the command line to a study that was evaluated earlier.
pub fn with_overrides(mut study: Study, overrides: &Overrides) -> anyhow::Result<Study> {
    if let Err(message) = overrides.apply(&mut study) {
        refuse!("{message}");
    }
    match check::too_large(&study, overrides) {
        Some(problem) => refuse!("{}", problem.message),
        None => Ok(study),
    }
}

fn locate(named: &Path) -> anyhow::Result<PathBuf> {
    let shown = named.display();
    let path = match named.canonicalize() {
        Ok(path) => path,
        Err(_) if named.is_symlink() => refuse!("{shown} is a link that leads to no file"),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            refuse!("no such study: {shown}{}", suggest::similar_file(named))
        }
        Err(error) => refuse!("cannot read {shown}: {error}"),
    };
    if path.join("manifest.json").is_file() {
        refuse!("{shown} is a run, not a study: go on with it by `llem resume {shown}`")
    }
    if path.is_dir() {
        refuse!("{shown} is a folder: name the study in it, such as {}", named.join("study.ncl").display())
    }
    if path.to_str().is_none() {
        refuse!("the path {} is not UTF-8, so a run could not record it: rename it", path.display())
    }
    Ok(path)
}
