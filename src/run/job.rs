//! From a node of the plan to a keeper's job.

use std::path::Path;

use anyhow::Context;

use crate::engine::{self, ParentSettings, Placeholders, ServerAccess};
use crate::meter;
use crate::plan::{self, Node};
use crate::process::container::{self, Launcher};
use crate::process::{self, Job, Limits, ServerUse};
use crate::record::{METRICS, Removal};
use crate::study::{Engine, Env, Experiment, Study};

/// The folder of a server's keeper, within that of the first attempt to use it.
pub const SERVER_DIR: &str = "server";

/// Makes the jobs of one attempt.
pub struct JobBuilder<'a> {
    pub study: &'a Study,
    pub node: &'a Node,
    pub lane: &'a meter::Lane,
    pub root: &'a Path,
    /// Absolute, like `dir`.
    pub run_dir: &'a Path,
    pub dir: &'a Path,
    pub token: &'a str,
}

/// What decides which of a command's numbers count.
#[derive(Clone, Copy, Default)]
pub struct CommandKind {
    /// The work is done by processes that are not the command's descendants.
    pub outside_tree: bool,
    /// The command is llem's own load generator.
    pub is_harness: bool,
}

pub struct ServerJob {
    pub job: Job,
    /// They hold for every attempt that the server serves.
    pub placeholders: Placeholders,
}

/// The server that an attempt is to use.
pub struct ServerTerms<'a> {
    pub placeholders: &'a Placeholders,
    pub usage: ServerUse,
    /// No attempt has used it yet.
    pub is_new: bool,
    /// How long to idle after a start, for the meters.
    pub idle_seconds: f64,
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

impl JobBuilder<'_> {
    pub fn job(&self, server: Option<&ServerTerms>) -> anyhow::Result<(Job, CommandKind)> {
        if let Some(experiment) = self.node.experiment(self.study) {
            return self.experiment_job(experiment, server);
        }
        let step = self.node.step(self.study).context("a gap has no command")?;
        let job = self.plain_job(step.env.clone(), step.cwd.as_deref(), "{}".into());
        Ok((Job { command: step.command.clone(), ..job }, CommandKind::default()))
    }

    /// The job that holds the experiment's engine. None unless llem has an engine to start.
    pub fn server_job(&self) -> anyhow::Result<Option<ServerJob>> {
        let Some(experiment) = self.node.experiment(self.study) else { return Ok(None) };
        let Some(engine) = experiment.own_engine() else {
            return Ok(None);
        };
        let (mut job, placeholders) = (self.empty_job(experiment)?, self.placeholders(experiment)?);
        job.env.extend(self.engine_gpu_env(experiment));
        job.env.insert(
            "LLEM_PARAMS".into(),
            serde_json::to_string(&plan::server_params(self.study, experiment))?,
        );
        job.remove = self.removal(experiment);
        job.dir.push(SERVER_DIR);
        job.command = engine::parent_command(&ParentSettings {
            token: self.token.to_owned(),
            dir: job.dir.clone(),
            port: placeholders.port,
            api_key_env: engine.api_key_env.clone(),
            grace_seconds: job.limits.grace_seconds,
            remove: job.remove.clone(),
        })?;
        // Each attempt has its own limits on the time that it spends with the server.
        let limits = Limits { timeout_seconds: None, stall_seconds: None, ..job.limits };
        let job = Job { limits, is_server: true, ..job };
        Ok(Some(ServerJob { job, placeholders }))
    }

    fn experiment_job(
        &self,
        experiment: &Experiment,
        server: Option<&ServerTerms>,
    ) -> anyhow::Result<(Job, CommandKind)> {
        let mut job = Job {
            prepare: experiment.prepare.clone(),
            command: experiment.command.clone(),
            score: experiment.score.clone(),
            server: server.map(|server| server.usage),
            ..self.empty_job(experiment)?
        };
        if let Some(commands) = self.lane.gpu_commands(experiment)? {
            (job.apply, job.restore) = (commands.apply, commands.restore);
        }
        let mut kind = CommandKind::default();
        if experiment.engine.is_none() && experiment.container.is_none() && experiment.cleanup.is_empty() {
            return Ok((job, kind));
        }
        let placeholders =
            server.map_or_else(|| self.placeholders(experiment), |server| Ok(server.placeholders.clone()))?;
        job.cleanup = placeholders.fill(&experiment.cleanup);
        let launcher = self.launcher(experiment, &job)?;
        if let (Some(engine), Some(workload)) = (&experiment.engine, &experiment.workload) {
            let (engine, access) = match server {
                Some(server) => own_engine(engine, launcher.as_ref(), server),
                None => (Engine::clone(engine), None),
            };
            let mut workload = workload.under(self.study.defaults);
            if server.is_some_and(|server| server.usage.is_kept) {
                engine::salt_cache(&engine, &mut workload, self.token);
            }
            let (execution, formulas) = (&self.study.execution, self.study.metrics.iter());
            let formulas = formulas.filter(|own| own.formula.is_some());
            let lowered = engine::lower(engine::HarnessJob {
                engine,
                workload,
                placeholders,
                root: self.root.to_string_lossy().into_owned(),
                server: access,
                is_searched: execution.search.is_some(),
                probe: self.node.is_probe(),
                limits: engine::limits_on(experiment, self.study),
                cycles: execution.fixed_cycles(),
                own_names: formulas.map(|own| &own.name).chain(experiment.params.keys()).cloned().collect(),
                heat_up_seconds: execution.heat_up.map(|heat_up| heat_up.max_seconds),
            });
            (job.command, job.files) = (lowered.command, vec![lowered.job_file]);
            kind = CommandKind { outside_tree: lowered.outside_tree, is_harness: true };
        } else if let Some(launcher) = &launcher {
            job.command = [placeholders.fill(&launcher.named(self.token)), job.command].concat();
            job.remove = self.removal(experiment);
            kind.outside_tree = job.remove.is_some();
        }
        let starts_container = server.map_or(experiment.engine.is_none(), |server| server.is_new);
        job.check = launcher.filter(|_| starts_container).map(|launcher| launcher.check).unwrap_or_default();
        Ok((job, kind))
    }

    fn placeholders(&self, experiment: &Experiment) -> anyhow::Result<Placeholders> {
        Placeholders::new(&self.lane.gpu_uuids(experiment), self.token.to_owned())
            .context("cannot find a free loopback port")
    }

    fn launcher(&self, experiment: &Experiment, job: &Job) -> anyhow::Result<Option<Launcher>> {
        let launcher = |container| {
            Launcher::new(&container::Inputs {
                container,
                cwd: &job.cwd,
                folders: &[self.root, self.run_dir],
                model: experiment.engine.as_ref().and_then(|engine| engine.model.as_deref()),
                env: &job.env,
                gpus: &self.lane.nvidia_uuids(experiment),
                gpu_env: &self.engine_gpu_env(experiment),
            })
        };
        experiment.container.as_deref().map(launcher).transpose()
    }

    /// Some engines cannot parse a GPU's UUID, and so get the host's indices. Plain commands keep UUIDs.
    fn engine_gpu_env(&self, experiment: &Experiment) -> Vec<(String, String)> {
        let sees_host = experiment.engine.as_ref().is_some_and(|engine| !engine::runs_behind_client(engine));
        if sees_host { self.lane.engine_environment(experiment) } else { Vec::new() }
    }

    fn removal(&self, experiment: &Experiment) -> Option<Removal> {
        container::removal(experiment.container.as_ref()?, self.token)
    }

    /// The experiment's folder, variables and limits, without any command.
    fn empty_job(&self, experiment: &Experiment) -> anyhow::Result<Job> {
        let inside = experiment.container.iter().flat_map(|it| container::overriding(it, &experiment.env));
        let env = self.lane.environment().into_iter().chain(inside).chain(experiment.env.clone()).collect();
        Ok(self.plain_job(env, experiment.cwd.as_deref(), serde_json::to_string(&experiment.params)?))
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
            ("LLEM_METRICS", text(&self.dir.join(METRICS))),
            ("LLEM_MEASURED", text(&self.dir.join(process::MEASURED))),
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

/// The engine as it is started, in its container if it has one, and how the load reaches it.
fn own_engine(
    engine: &Engine,
    launcher: Option<&Launcher>,
    server: &ServerTerms,
) -> (Engine, Option<ServerAccess>) {
    let behind = |words: Option<Vec<String>>| engine::behind(words.unwrap_or_default(), engine);
    let access = ServerAccess {
        keeper: server.usage.keeper,
        is_kept: server.usage.is_kept,
        is_new: server.is_new,
        idle_seconds: server.idle_seconds,
        version_launcher: server.placeholders.fill(&behind(launcher.map(Launcher::unnamed)).launcher),
    };
    (behind(launcher.map(|launcher| launcher.named(&server.placeholders.attempt))), Some(access))
}
