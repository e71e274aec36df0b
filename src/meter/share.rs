//! Each lane's share of the GPUs, and the part of it that an experiment is charged for.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::visibility::{CUDA_ORDER, CUDA_VISIBLE, GpuList, PCI_ORDER, Pick};
use crate::study::{Experiment, Study};

pub struct Share {
    pub gpus: Arc<GpuList>,
    /// Where `--lanes` or `measurement.gpus` has chosen them.
    chosen: Option<Vec<Pick>>,
    /// The lane's devices by name, where no driver knows them.
    unchecked: Vec<String>,
    pub environment: Vec<(String, String)>,
}

fn inherited(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn variables_of(experiment: &Experiment) -> impl Fn(&str) -> Option<String> {
    |name| experiment.env.get(name).cloned().or_else(|| inherited(name))
}

/// False where the driver need not even be loaded.
pub fn may_see_nvidia(study: &Study) -> bool {
    inherited(CUDA_VISIBLE).is_none_or(|list| !list.is_empty())
        || study.measurement.gpus.is_some()
        || study.experiments.iter().any(|experiment| experiment.env.contains_key(CUDA_VISIBLE))
}

impl Share {
    pub fn divide(gpus: GpuList, study: &Study, lanes: &[Vec<String>]) -> anyhow::Result<Vec<Self>> {
        let gpus = Arc::new(gpus);
        if lanes.is_empty() {
            return Ok(vec![Self::plain(gpus, study)?]);
        }
        for experiment in &study.experiments {
            if let Some(name) =
                gpus.vendor.variables().iter().find(|&&name| experiment.env.contains_key(name))
            {
                bail!(
                    "experiment {} sets {name}, which would take it out of its lane; remove that, or \
                     run without --lanes",
                    experiment.label()
                );
            }
        }
        let shares =
            lanes.iter().map(|words| Self::of_lane(&gpus, words)).collect::<anyhow::Result<Vec<_>>>()?;
        let mut taken = BTreeSet::new();
        for board in shares.iter().flat_map(|share| share.boards(study)) {
            let uuid = gpus.uuid_of(board);
            ensure!(
                taken.insert(board),
                "--lanes puts {uuid} in two lanes, but it has one meter; give each lane whole GPUs of its own"
            );
        }
        Ok(shares)
    }

    fn new(gpus: &Arc<GpuList>) -> Self {
        Self { gpus: Arc::clone(gpus), chosen: None, unchecked: Vec::new(), environment: Vec::new() }
    }

    fn plain(gpus: Arc<GpuList>, study: &Study) -> anyhow::Result<Self> {
        let mut share = Self::new(&gpus);
        if let Some(words) = study.measurement.gpus.as_ref().filter(|_| !gpus.slots.is_empty()) {
            let pick = |word: &String| {
                let known = GpuList::describe(&gpus.all());
                gpus.named(word).with_context(|| {
                    format!("measurement.gpus names {word:?}, which is no GPU here; there are: {known}")
                })
            };
            share.chosen = Some(words.iter().map(pick).collect::<anyhow::Result<_>>()?);
            return Ok(share);
        }
        for experiment in &study.experiments {
            if gpus.needs_pci_order(&variables_of(experiment))? {
                share.environment = vec![(CUDA_ORDER.into(), PCI_ORDER.into())];
            }
        }
        Ok(share)
    }

    fn of_lane(gpus: &Arc<GpuList>, words: &[String]) -> anyhow::Result<Self> {
        if gpus.slots.is_empty() {
            let list = inherited(CUDA_VISIBLE).unwrap_or_default();
            let visible: Vec<_> = list.split(',').map(str::trim).filter(|word| !word.is_empty()).collect();
            let name = |word: &String| match word.parse::<usize>() {
                Ok(index) if !visible.is_empty() => {
                    let name = visible.get(index).map(|name| name.to_string());
                    name.with_context(|| {
                        format!("--lanes names GPU {index}, but {CUDA_VISIBLE} holds only {list}")
                    })
                }
                _ => Ok(word.clone()),
            };
            let unchecked = words.iter().map(name).collect::<anyhow::Result<Vec<_>>>()?;
            return Ok(Self {
                environment: vec![(CUDA_VISIBLE.into(), unchecked.join(","))],
                unchecked,
                ..Self::new(gpus)
            });
        }
        let visible = gpus.visible(&inherited);
        let pick = |word: &String| {
            let pick = gpus
                .resolve(word, &visible)
                .filter(|pick| visible.iter().any(|seen| seen.board == pick.board));
            let known = || GpuList::describe(&visible);
            pick.with_context(|| {
                format!(
                    "--lanes names {word:?}, which is no visible GPU; counted from 0, these are: {}",
                    known()
                )
            })
        };
        let picks = words.iter().map(pick).collect::<anyhow::Result<Vec<_>>>()?;
        Ok(Self { environment: gpus.environment(&picks), chosen: Some(picks), ..Self::new(gpus) })
    }

    pub fn picks(&self, experiment: &Experiment) -> Vec<Pick> {
        self.chosen.clone().unwrap_or_else(|| self.gpus.visible(&variables_of(experiment)))
    }

    /// The GPUs that it sees, where it is charged for none of them.
    pub fn sees_only_others(&self, experiment: &Experiment) -> Option<Vec<Pick>> {
        // A server at a URL has chosen its own GPUs, and `{gpus}` hands over the charged ones.
        let ignores_variables = experiment.engine.as_ref().is_some_and(|engine| {
            engine.url.is_some()
                || engine.launcher.iter().chain(&engine.command).any(|word| word.contains("{gpus}"))
        });
        let (seen, charged) = (self.gpus.visible(&variables_of(experiment)), self.boards_of(experiment));
        let is_apart = !seen.is_empty() && seen.iter().all(|pick| !charged.contains(&pick.board));
        (is_apart && !charged.is_empty() && !ignores_variables).then_some(seen)
    }

    pub fn uuids(&self, experiment: &Experiment) -> Vec<String> {
        self.picks(experiment).into_iter().map(|pick| pick.id).chain(self.unchecked.iter().cloned()).collect()
    }

    fn boards_of(&self, experiment: &Experiment) -> BTreeSet<usize> {
        self.picks(experiment).iter().map(|pick| pick.board).collect()
    }

    /// Of whole boards, which is what a setting applies to.
    pub fn board_uuids(&self, experiment: &Experiment) -> Vec<String> {
        self.boards_of(experiment).into_iter().map(|board| self.gpus.uuid_of(board).to_owned()).collect()
    }

    /// Every board that some experiment is charged for.
    pub fn boards(&self, study: &Study) -> BTreeSet<usize> {
        match &self.chosen {
            Some(picks) => picks.iter().map(|pick| pick.board).collect(),
            None if self.gpus.slots.is_empty() => BTreeSet::new(),
            None => study.experiments.iter().flat_map(|experiment| self.boards_of(experiment)).collect(),
        }
    }

    pub fn sets_pci_order(&self) -> bool {
        self.environment.iter().any(|(name, _)| name == CUDA_ORDER)
    }
}
