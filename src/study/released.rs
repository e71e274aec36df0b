//! Reads the experiments that `llem.docker`, `llem.podman` and `llem.apptainer` made before there
//! was a `container` field, so that a replan keeps their results.

use super::{Container, ContainerTool, Experiment, Study};

/// The same experiment, written with the `container` that `now` has for it. None for any other.
///
/// The old launcher does not show where mounts end and `args` begin, so the study's containers are tried.
pub fn upgrade_released_container(old: &Experiment, now: &Study) -> Option<Experiment> {
    let launcher: Vec<&str> = old.engine.as_ref()?.launcher.iter().map(String::as_str).collect();
    let ["sh", "-c", script, "sh", "{gpus}", cache, tool, _verb, rest @ ..] = &launcher[..] else {
        return None;
    };
    let inside = rest.iter().position(|word| word.starts_with("[ ! -x /app/llama-server ]"));
    let inside = inside.filter(|_| script.starts_with("gpus=$1 cache="))?;
    let (given, own_launcher) = (rest.get(..inside.checked_sub(2)?)?, rest.get(inside + 2..)?);
    let mut containers = now.experiments.iter().filter_map(|experiment| experiment.container.as_ref());
    let container =
        containers.find(|container| container.cache == *cache && wrote(container, tool, given))?;

    let mut new = Experiment { container: Some(container.clone()), ..old.clone() };
    new.engine.as_mut()?.launcher = own_launcher.iter().map(|&word| word.to_owned()).collect();
    let removal = match &old.cleanup[..] {
        [first, .., last] if first == tool && last == "{attempt}" => old.cleanup.len(),
        [_, _, script, _, ..] if script.starts_with(&format!("command {tool} rm --force")) => 4,
        _ => 0,
    };
    new.cleanup.drain(..removal);
    Some(new)
}

/// Whether `given`, the words from the tool's verb to the image, came from this container.
fn wrote(container: &Container, tool: &str, given: &[&str]) -> bool {
    const FLAGS: [&str; 9] =
        ["--rm", "--name", "{attempt}", "--network", "host", "--ipc", "host", "--entrypoint", ""];
    let (name, mount, flags) = match container.tool {
        ContainerTool::Docker => ("docker", "--volume", FLAGS.to_vec()),
        ContainerTool::Podman => {
            ("podman", "--volume", [&["--security-opt", "label=disable"], &FLAGS[..]].concat())
        }
        ContainerTool::Apptainer => ("apptainer", "--bind", Vec::new()),
    };
    let mounts = container.mounts.iter().flat_map(|path| [mount.to_owned(), format!("{path}:{path}")]);
    let own: Vec<String> = mounts.chain(container.args.clone()).chain([container.image.clone()]).collect();
    let own: Vec<&str> = own.iter().map(String::as_str).collect();
    let variables = given.strip_prefix(&flags[..]).and_then(|rest| rest.strip_suffix(&own[..]));
    let passes_by_name = |pair: &[&str]| matches!(pair, ["--env", variable] if !variable.contains('='));
    tool == name && variables.is_some_and(|words| words.chunks(2).all(passes_by_name))
}
