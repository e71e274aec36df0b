//! The rules that tie an experiment's fields together, and its one normal form.

use std::collections::HashMap;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::conform::Found;
use super::workload;
use crate::record::secrets;
use crate::record::text::shell_words;
use crate::study::problem::Problem;
use crate::study::source::shorten;
use crate::study::tree::FieldPath;
use crate::study::{Container, ContainerTool, Defaults, Engine, EngineKind, Experiment, describe_params};

const LONGEST_MADE_NAME: usize = 48;
const DEFAULT_READY_PATH: &str = "/v1/models";

/// A field, by its path from the experiment, and what is wrong with it.
pub type Mistake = (String, String);

pub fn mistakes(experiment: &Experiment, path: &FieldPath, defaults: Defaults) -> Vec<Problem> {
    let mut found: Vec<Mistake> = Vec::new();
    let mut add = |field: &str, message: &str| found.push((field.into(), message.into()));
    match (experiment.command.is_empty(), &experiment.engine) {
        (true, None) => add("command", "missing or empty; an experiment needs a `command` or an `engine`"),
        (false, Some(_)) => add("command", "an experiment has a `command` or an `engine`, not both"),
        (false, None) if experiment.workload.is_some() => {
            add("workload", "a workload needs an `engine` to send it to")
        }
        _ => {}
    }
    found.extend(experiment.engine.iter().flat_map(|engine| engine_mistakes(engine)));
    let engine = experiment.engine.as_deref();
    found.extend(experiment.workload.iter().flat_map(|load| workload::mistakes(load, engine, defaults)));
    found.extend(literal_param(experiment));
    found.extend(experiment.container.iter().flat_map(|container| container_mistakes(container, engine)));
    found.into_iter().map(|(field, message)| Problem::about(path.clone().field(&field), message)).collect()
}

/// Nickel leaves `${p.level}` as it is, and the whole sweep would then measure one thing.
fn literal_param(experiment: &Experiment) -> Option<Mistake> {
    let Experiment { command, prepare, score, env, engine, params, .. } = experiment;
    let own = [("command", command), ("prepare", prepare), ("score", score)];
    let own = own.into_iter().flat_map(|(field, words)| words.iter().map(move |word| (field, word)));
    let of_engine =
        engine.iter().flat_map(|it| it.launcher.iter().chain(&it.command).chain(&it.args).chain(&it.model));
    own.chain(of_engine.map(|word| ("engine", word)))
        .chain(env.values().map(|value| ("env", value)))
        .find_map(|(field, word)| {
            let mut braced = word.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
            let inner = braced
                .find(|inner| inner.split_once('.').is_some_and(|(_, name)| params.contains_key(name)))?;
            Some((
                field.into(),
                format!("holds the literal text ${{{inner}}}; Nickel interpolates with %{{{inner}}}"),
            ))
        })
}

fn engine_mistakes(engine: &Engine) -> Vec<Mistake> {
    let mut found = Vec::new();
    let mut rule = |broken: bool, field: &str, message: &str| {
        found.extend(broken.then(|| (format!("engine.{field}"), message.to_owned())));
    };
    let (has_command, has_url) = (!engine.command.is_empty(), engine.url.is_some());
    if engine.kind == EngineKind::Openai {
        let neither =
            "missing; kind openai needs the `url` of a running server, or a `command` that starts one";
        rule(!has_command && !has_url, "url", neither);
        rule(has_command && has_url, "url", "give a `url` or a `command`, not both");
        let not_started = "has no effect, as llem does not start the server at a `url`";
        rule(has_url && !has_command && !engine.args.is_empty(), "args", not_started);
        rule(has_url && !has_command && !engine.launcher.is_empty(), "launcher", not_started);
    } else {
        rule(
            engine.model.is_none() && !has_url,
            "model",
            "missing; this engine needs a model's name or path",
        );
        rule(has_url, "url", "only for kind openai, which reaches a running server of any engine");
        rule(has_command, "command", "only for kind openai; a preset takes `args` and `launcher`");
        rule(engine.ready_path.is_some(), "ready_path", "only for kind openai; a preset knows its own");
    }
    let bad_url =
        engine.url.as_ref().and_then(|url| url_mistake(url, "http://localhost:8000", "use `api_key_env`"));
    rule(bad_url.is_some(), "url", &bad_url.unwrap_or_default());
    let relative = engine.ready_path.as_ref().is_some_and(|path| !path.starts_with('/'));
    rule(relative, "ready_path", "expected a path that starts with /, such as \"/health\"");
    let is_variable = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let not_a_name = "expected the name of the variable that holds the key, such as \"OPENAI_API_KEY\"";
    rule(!engine.api_key_env.iter().all(is_variable), "api_key_env", not_a_name);
    found
}

fn holds_credential(url: &reqwest::Url) -> bool {
    !url.username().is_empty() || url.password().is_some() || !secrets::find(url.as_str()).is_empty()
}

fn container_mistakes(container: &Container, engine: Option<&Engine>) -> Vec<Mistake> {
    let remote = engine.is_some_and(|engine| engine.url.is_some());
    let remote = remote
        .then(|| ("container".into(), "has no effect, as llem does not start the server at a `url`".into()));
    let option = container.image.starts_with('-').then(|| {
        ("container.image".into(), "expected an image, found an option; options go in `args`".into())
    });
    let taken = container.args.iter().find(|word| names_or_detaches(word));
    let taken = taken.filter(|_| container.tool != ContainerTool::Apptainer).map(|word| {
        let message = format!("leave {word} out: llem names the container, waits for it and removes it");
        ("container.args".into(), message)
    });
    remote.into_iter().chain(option).chain(taken).collect()
}

/// `-d` may stand among other flags that take no value, as in `-itd`.
fn names_or_detaches(word: &str) -> bool {
    match word.split_once('=').unwrap_or((word, "true")) {
        ("--name", _) => true,
        ("--detach", value) => value != "false",
        (flags, _) => flags
            .strip_prefix('-')
            .is_some_and(|all| all.contains('d') && all.chars().all(|c| "ditPq".contains(c))),
    }
}

/// What is wrong with the address of a server, if anything.
pub fn url_mistake(url: &str, example: &str, instead: &str) -> Option<String> {
    match reqwest::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")) {
        None => Some(format!("expected a URL such as {example:?}, found {:?}", shorten(url, 60))),
        Some(url) => holds_credential(&url)
            .then(|| format!("holds a credential, which the run would record; {instead}")),
    }
}

/// Names the experiment and drops what equals a default, so that one meaning has one ID.
pub fn normalise(experiment: &mut Experiment) {
    if experiment.name.is_empty() {
        experiment.name = made_name(experiment);
    }
    experiment.cwd.take_if(|cwd| cwd == Path::new("."));
    if let Some(engine) = &mut experiment.engine {
        engine.ready_path.take_if(|path| path == DEFAULT_READY_PATH);
        workload::normalise(experiment.workload.get_or_insert_default(), engine);
    }
}

fn made_name(experiment: &Experiment) -> String {
    if !experiment.params.is_empty() {
        return describe_params(&experiment.params);
    }
    let whole = match &experiment.engine {
        None => shell_words(&experiment.command),
        Some(engine) => {
            let served = engine.model.clone().or(engine.url.clone());
            format!("{} {}", engine.kind.name(), served.unwrap_or_else(|| shell_words(&engine.command)))
        }
    };
    let short = shorten(&whole.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_MADE_NAME);
    if short == whole {
        return whole;
    }
    // Two long commands often differ only at the end.
    format!("{short} {:.8x}", Sha256::digest(&whole))
}

pub fn duplicates(experiments: &[Found]) -> Vec<Problem> {
    let mut first_of = HashMap::with_capacity(experiments.len());
    let sound = experiments.iter().filter(|found| !found.flawed);
    let repeated = sound.filter_map(|Found { experiment, path, .. }| {
        let first: &FieldPath = first_of.entry((&experiment.name, &experiment.params)).or_insert(path);
        let label = || shorten(&experiment.label(), 80);
        (first != path).then(|| {
            let message =
                format!("duplicate experiment, found the same name and params ({}) at {first}", label());
            Problem::about(path.clone(), message)
                .hint("give each its own `name` or `params`; to repeat one, set `execution.cycles`")
        })
    });
    repeated.collect()
}
