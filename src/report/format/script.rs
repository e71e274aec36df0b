//! The winner as a POSIX shell script: its GPU settings, variables and command.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use crate::engine::{self, ByHand};
use crate::process::container::{self, Launcher};
use crate::record::text::{list, printable, shell_word};
use crate::record::{Refuse, metric, secrets};
use crate::refuse;
use crate::report::analysis::Group;
use crate::report::config::Config;
use crate::report::{Report, document};
use crate::study::{Env, Experiment, Params, replace_secrets};

const CUDA_VISIBLE: &str = "CUDA_VISIBLE_DEVICES";
const PORT: u16 = 8000;

/// The report's runs must be as they are stored, with their real paths. Secrets are left out here.
pub fn render(report: &Report) -> anyhow::Result<String> {
    let (group, config) = winner(report)?;
    let experiment = config.experiment;
    if experiment.engine.is_some() && experiment.own_engine().is_none() {
        refuse!(
            "the best is {}, but llem did not start its server, and so has no command for it",
            secrets::hide(&config.label)
        );
    }
    let run = config.trials.first().map_or(report.results.first, |trial| &report.results.runs[trial.source]);
    let root = run.definition.root.as_path();
    let cwd = experiment.cwd.as_ref().map_or(root.to_owned(), |cwd| root.join(cwd));
    let mut script = Script::new(experiment);
    let answer = document::group_answer(report, group).into_iter();
    answer.chain(report.caveats()).for_each(|sentence| script.comment(&sentence));
    if let Some(workload) = &experiment.workload {
        let load = [("concurrency", workload.concurrency.map(f64::from)), ("rate", workload.rate)];
        for (name, value) in load.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            script.comment(&format!(
                "That is at a {name} of {value}, which the clients set, and not this script."
            ));
        }
    }
    if !experiment.needs.is_empty() {
        script.comment(&format!("It needs what the study's setup made: {}.", list(&experiment.needs, 10)));
    }
    script.line("set -eu");
    script.require_secrets();
    script.command("cd", &[cwd.to_string_lossy().into_owned()]);

    let charged = config
        .mean(metric::CHARGED_GPUS)
        .map(|count| (0..count.round() as usize).map(|at| at.to_string()).collect());
    let named = experiment.env.get(CUDA_VISIBLE).map(|list| list.split(',').map(String::from).collect());
    let chosen: Option<Vec<String>> = run.study.measurement.gpus.clone().or(named);
    let sets_gpu = experiment.gpu != Default::default();
    let is_fixed = chosen.is_some() || experiment.container.is_some();
    let gpus = chosen.or(charged).or(sets_gpu.then(|| vec!["0".into()])).unwrap_or_default();
    let start = start(experiment, root, &cwd, &gpus).or_refuse()?;
    script.set_up_gpus(experiment, &gpus, is_fixed);
    script.start(experiment, start);
    Ok(script.text)
}

/// The one group, and its best.
fn winner<'r, 'a>(report: &'r Report<'a>) -> anyhow::Result<(&'r Group, &'r Config<'a>)> {
    match &report.answer.groups[..] {
        [group] => match group.best {
            Some(best) => Ok((group, &report.results.configs[best])),
            None => refuse!("no one experiment is best, so there is no script; `llem report` says why"),
        },
        groups => {
            let params = groups.iter().take(1).flat_map(|group| group.params.clone());
            let pairs = params.map(|pair| report.results.describe(&Params::from([pair])));
            let flags = Vec::from_iter(pairs.map(|pair| format!("--where {}", shell_word(&pair))));
            refuse!(
                "each group has its own best; choose one, as with {}, or give --by ''",
                secrets::hide(&flags.join(" "))
            )
        }
    }
}

/// The command or the engine, in its container.
fn start(experiment: &Experiment, root: &Path, cwd: &Path, gpus: &[String]) -> anyhow::Result<ByHand> {
    let (env, model) =
        (&experiment.env, experiment.engine.as_ref().and_then(|engine| engine.model.as_deref()));
    let launcher = |container| {
        Launcher::new(&container::Inputs { container, cwd, folders: &[root], model, env, gpus, gpu_env: &[] })
    };
    let launcher =
        experiment.container.as_deref().map(launcher).transpose()?.map(|it| it.unnamed()).unwrap_or_default();
    Ok(match &experiment.engine {
        Some(engine) => engine::by_hand(&engine::behind(launcher, engine), root),
        None => {
            let unread = ["LLEM_METRICS", "LLEM_MARKS"].map(|name| (name.into(), "/dev/null".into()));
            let words = [launcher, experiment.command.clone()].concat();
            ByHand { words, env: unread.into(), file: None, once_ready: None, served_as: None }
        }
    })
}

struct Script {
    text: String,
    /// Each secret, with the variable that stands for it and the field that holds it.
    secrets: BTreeMap<String, (String, String)>,
    /// Each placeholder that is filled from here on, with its variable.
    placeholders: Vec<(&'static str, &'static str)>,
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Script {
    fn new(experiment: &Experiment) -> Self {
        let mut secrets = BTreeMap::new();
        let Experiment { env, command, engine, container, prepare, .. } = experiment;
        let launch = engine.as_ref().map(|it| (&it.launcher, &it.command, &it.args, &it.model));
        let parts = [
            ("env", json!(env)),
            ("command", json!(command)),
            ("engine", json!(launch)),
            ("container", json!(container)),
            ("prepare", json!(prepare)),
        ];
        for (part, mut value) in parts {
            replace_secrets(part, &mut value, &mut |field, secret| {
                let is_whole =
                    |name: &&str| is_variable(name) && env.get(*name).is_some_and(|value| value == secret);
                let own = field.strip_prefix("env.").filter(is_whole).map(String::from);
                let variable = own.unwrap_or(format!("SECRET_{}", secrets.len() + 1));
                secrets.entry(secret.to_owned()).or_insert((variable, field.to_owned()));
                String::new()
            });
        }
        Self { text: "#!/bin/sh\n".into(), secrets, placeholders: Vec::new() }
    }

    fn line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
    }

    fn comment(&mut self, sentence: &str) {
        let hidden = self
            .secrets
            .keys()
            .rev()
            .fold(sentence.to_owned(), |text, secret| text.replace(secret, secrets::HIDDEN));
        self.line(&format!("# {}", printable(&secrets::hide(&hidden))));
    }

    fn require_secrets(&mut self) {
        for (variable, field) in self.secrets.clone().into_values() {
            self.comment(&format!("The study holds a secret in {field}"));
            self.line(&format!(": \"${{{variable}:?export it first}}\""));
        }
    }

    /// Text as one word, with a variable for each placeholder and secret in it.
    fn word(&self, text: &str) -> String {
        let secrets = self.secrets.iter().map(|(secret, (variable, _))| (secret.as_str(), variable.as_str()));
        let found = secrets.chain(self.placeholders.iter().copied()).filter(|(part, _)| !part.is_empty());
        let found = found.filter_map(|(part, variable)| Some((text.find(part)?, part, variable)));
        let Some((at, part, variable)) =
            found.min_by_key(|(at, part, _)| (*at, std::cmp::Reverse(part.len())))
        else {
            return shell_word(text).into_owned();
        };
        let [before, after] = [&text[..at], &text[at + part.len()..]]
            .map(|rest| if rest.is_empty() { String::new() } else { self.word(rest) });
        format!("{before}\"${variable}\"{after}")
    }

    fn words(&self, words: &[String]) -> String {
        words.iter().map(|word| self.word(word)).collect::<Vec<_>>().join(" ")
    }

    fn command(&mut self, first: &str, words: &[String]) {
        self.line(&format!("{first} {}", self.words(words)));
    }

    /// Unless they `are_fixed`, the caller's own choice of GPUs wins.
    fn set_up_gpus(&mut self, experiment: &Experiment, gpus: &[String], are_fixed: bool) {
        let list = shell_word(&gpus.join(",")).into_owned();
        let launch =
            experiment.engine.iter().flat_map(|engine| [&engine.launcher, &engine.command, &engine.args]);
        if gpus.is_empty() && launch.flatten().all(|word| !word.contains("{gpus}")) {
            return;
        }
        self.line(&if are_fixed {
            format!("llem_gpus={list}")
        } else {
            format!("llem_gpus=${{{CUDA_VISIBLE}:-{list}}}")
        });
        if !gpus.is_empty() && experiment.container.is_none() {
            self.line(&format!("export CUDA_DEVICE_ORDER=PCI_BUS_ID {CUDA_VISIBLE}=\"$llem_gpus\""));
        }
        let locked = |flag: &str, mhz: Option<u32>| mhz.map(|mhz| format!("{flag} {mhz},{mhz}"));
        let settings = [
            (
                experiment.gpu.power_limit_watts.map(|watts| format!("-pl {watts}")),
                "-pl with the earlier limit",
            ),
            (locked("-lgc", experiment.gpu.clock_mhz), "-rgc"),
            (locked("-lmc", experiment.gpu.memory_clock_mhz), "-rmc"),
        ];
        for (setting, undo) in settings.into_iter().filter_map(|(setting, undo)| Some((setting?, undo))) {
            self.line(&format!(
                "nvidia-smi -i \"$llem_gpus\" {setting}  # needs root, and lasts until nvidia-smi {undo}"
            ));
        }
    }

    fn start(&mut self, experiment: &Experiment, start: ByHand) {
        let reads_params = experiment.engine.is_none() || experiment.server_reads_params;
        let mut params = json!(experiment.params);
        replace_secrets("params", &mut params, &mut |_, _| secrets::HIDDEN.into());
        let mut env: Env =
            reads_params.then(|| ("LLEM_PARAMS".into(), params.to_string())).into_iter().collect();
        env.extend(experiment.container.iter().flat_map(|it| container::overriding(it, &experiment.env)));
        env.extend(experiment.env.clone());
        let (plain, odd): (Vec<_>, Vec<_>) = env.into_iter().partition(|(name, _)| is_variable(name));
        plain.iter().for_each(|(name, value)| self.line(&format!("export {name}={}", self.word(value))));
        // A shell cannot export these.
        let odd = Vec::from_iter(odd.iter().map(|(name, value)| format!("{name}={value}")));
        let with_odd = if odd.is_empty() { String::new() } else { format!(" env {}", self.words(&odd)) };
        if !experiment.prepare.is_empty() {
            self.command(&format!("command{with_odd}"), &experiment.prepare);
        }
        if experiment.engine.is_some() {
            self.line(&format!("llem_port=${{PORT:-{PORT}}} llem_name=llem-$$"));
            self.placeholders = vec![
                ("{port}", "llem_port"),
                ("{gpus}", "llem_gpus"),
                ("{attempt}", "llem_name"),
                (engine::BY_HAND_FILE, "llem_file"),
            ];
        }
        start.env.iter().for_each(|(name, value)| self.line(&format!("export {name}={}", self.word(value))));
        if let Some(content) = &start.file {
            // A container sees the working folder, and no other that can be written.
            self.line(if experiment.container.is_some() {
                "llem_file=$(mktemp \"$PWD/.llem.XXXXXX\")"
            } else {
                "llem_file=$(mktemp)"
            });
            self.line(&format!("printf '%s\\n' {} >\"$llem_file\"", self.word(content)));
        }
        start.served_as.iter().for_each(|name| self.comment(&format!("Ask for the model `{name}`.")));
        if let Some([check, then]) = &start.once_ready {
            let [check, then] = [check, then].map(|words| self.words(words));
            self.line(&format!("(until {check} >/dev/null 2>&1; do kill -0 $$; sleep 1; done; {then}) &"));
        }
        self.command(&format!("exec{with_odd}"), &start.words);
    }
}
