//! From a node of the plan to a keeper's job.

use std::path::Path;

use anyhow::Context;

use crate::engine::{self, Placeholders};
use crate::meter;
use crate::plan::Node;
use crate::process::{self, Job, Limits};
use crate::study::{Env, Experiment, Study};

pub struct Order<'a> {
    pub study: &'a Study,
    pub node: &'a Node,
    pub root: &'a Path,
    /// Absolute, like `dir`.
    pub run_dir: &'a Path,
    pub dir: &'a Path,
    pub token: &'a str,
}

#[derive(Clone, Copy, Default)]
pub struct Whereabouts {
    /// The work is done by processes that are not the command's descendants.
    pub outside_tree: bool,
    pub remote: bool,
    /// The command is llem's own load generator.
    pub is_harness: bool,
}

/// The node's own limits, where it has them, and else the study's.
pub fn limits(study: &Study, node: Option<&Node>) -> Limits {
    let of_experiment = node
        .and_then(|node| node.experiment(study))
        .map(|own| (own.timeout_seconds, own.stall_seconds, own.grace_seconds));
    let of_step = node
        .and_then(|node| node.step(study))
        .map(|own| (own.timeout_seconds, own.stall_seconds, own.grace_seconds));
    let ((timeout, stall, grace), execution) =
        (of_experiment.or(of_step).unwrap_or_default(), &study.execution);
    Limits {
        timeout_seconds: timeout.or(execution.timeout_seconds),
        stall_seconds: stall.or(execution.stall_seconds),
        grace_seconds: grace.unwrap_or(execution.grace_seconds),
        cleanup_timeout_seconds: execution.cleanup_timeout_seconds,
    }
}

impl Order<'_> {
    pub fn job(&self, lane: &meter::Lane) -> anyhow::Result<(Job, Whereabouts)> {
        if let Some(experiment) = self.node.experiment(self.study) {
            return self.experiment_job(experiment, lane);
        }
        let step = self.node.step(self.study).context("a gap has no command")?;
        let job = self.plain_job(step.env.clone(), step.cwd.as_deref(), "{}".into());
        Ok((Job { command: step.command.clone(), ..job }, Whereabouts::default()))
    }

    fn experiment_job(
        &self,
        experiment: &Experiment,
        lane: &meter::Lane,
    ) -> anyhow::Result<(Job, Whereabouts)> {
        let env = lane.environment().into_iter().chain(experiment.env.clone()).collect();
        let mut job = Job {
            prepare: experiment.prepare.clone(),
            command: experiment.command.clone(),
            score: experiment.score.clone(),
            ..self.plain_job(env, experiment.cwd.as_deref(), serde_json::to_string(&experiment.params)?)
        };
        if let Some(commands) = lane.gpu_commands(experiment)? {
            (job.apply, job.restore) = (commands.apply, commands.restore);
        }
        let mut whereabouts = Whereabouts::default();
        if experiment.engine.is_some() || !experiment.cleanup.is_empty() {
            let placeholders = Placeholders::new(&lane.gpu_uuids(experiment), self.token.to_owned());
            let placeholders = placeholders.context("cannot find a free loopback port")?;
            job.cleanup = placeholders.fill(&experiment.cleanup);
            if let (Some(engine), Some(workload)) = (&experiment.engine, &experiment.workload) {
                let lowered = engine::lower(engine, workload, &placeholders, self.root);
                job.command = lowered.command;
                whereabouts = Whereabouts {
                    outside_tree: lowered.outside_tree,
                    remote: lowered.remote,
                    is_harness: true,
                };
            }
        }
        Ok((job, whereabouts))
    }

    fn plain_job(&self, mut env: Env, cwd: Option<&Path>, params: String) -> Job {
        let cwd = cwd.map_or_else(|| self.root.to_owned(), |cwd| self.root.join(cwd));
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let variables = [
            ("LLEM_NODE", self.node.id.clone()),
            ("LLEM_CYCLE", self.node.cycle().unwrap_or(1).to_string()),
            ("LLEM_PARAMS", params),
            ("LLEM_RUN_DIR", text(self.run_dir)),
            ("LLEM_NODE_DIR", text(self.dir)),
            ("LLEM_METRICS", text(&self.dir.join(process::METRICS))),
            ("LLEM_MARKS", text(&self.dir.join(process::MARKS))),
            (process::TOKEN_VARIABLE, self.token.to_owned()),
            ("PWD", text(&cwd)),
        ];
        env.extend(variables.map(|(name, value)| (name.to_owned(), value)));
        Job {
            cwd,
            env,
            dir: self.dir.to_owned(),
            limits: limits(self.study, Some(self.node)),
            ..Job::default()
        }
    }
}
