//! What a command line says about where its engine will run.

const CONTAINER_CLIENTS: [&str; 3] = ["docker", "podman", "nerdctl"];
/// Their containers are ordinary descendants, with a file system of their own.
const IN_TREE_CONTAINERS: [&str; 2] = ["apptainer", "singularity"];
const REMOTE_CLIENTS: [&str; 2] = ["ssh", "kubectl"];
const OTHER_CLIENTS: [&str; 2] = ["srun", "systemd-run"];

fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// Whether this program asks a daemon to do the work, instead of doing it in a child.
pub fn is_client(program: &str) -> bool {
    [&CONTAINER_CLIENTS[..], &REMOTE_CLIENTS, &OTHER_CLIENTS].iter().any(|clients| clients.contains(&program))
}

/// Whether one of the programs is told to run something: a folder of the same name does not count.
fn runs(words: &[String], programs: &[&str]) -> bool {
    let mut rest = words.iter().skip_while(|word| !programs.contains(&program_name(word)));
    rest.any(|word| matches!(word.as_str(), "run" | "exec" | "start" | "up"))
}

pub fn leaves_tree(words: &[String]) -> bool {
    runs(words, &CONTAINER_CLIENTS) || words.first().is_some_and(|word| is_client(program_name(word)))
}

pub fn leaves_host(words: &[String]) -> bool {
    words.first().is_some_and(|word| REMOTE_CLIENTS.contains(&program_name(word)))
}

/// Whether the engine sees neither our files nor our variables.
pub fn is_container(launcher: &[String]) -> bool {
    runs(launcher, &CONTAINER_CLIENTS) || runs(launcher, &IN_TREE_CONTAINERS)
}

/// A published port leads to the container's own interface, which loopback inside it is not.
pub fn listen_address(launcher: &[String]) -> &'static str {
    let publishes = |word: &String| word.starts_with("--publish") || word == "-p" || word.starts_with("-p=");
    let on_host_network = |(flag, value): (&String, &String)| {
        flag.starts_with("--net") && (flag.ends_with("=host") || value == "host")
    };
    let has_own_network = runs(launcher, &CONTAINER_CLIENTS)
        && !launcher.iter().zip(launcher.iter().skip(1)).any(on_host_network);
    if has_own_network && launcher.iter().any(publishes) { "0.0.0.0" } else { "127.0.0.1" }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(String::from).collect()
    }

    #[test]
    fn only_a_daemons_work_leaves_the_tree() {
        for line in ["docker run img", "sudo /usr/bin/podman --remote run img", "srun vllm serve m"] {
            assert!(leaves_tree(&words(line)), "{line}");
        }
        for line in ["uv run vllm", "apptainer exec --nv a.sif vllm", "llama-server --path web/docker"] {
            assert!(!leaves_tree(&words(line)), "{line}");
        }
    }

    #[test]
    fn only_a_container_with_a_published_port_listens_beyond_loopback() {
        assert_eq!(listen_address(&words("docker run -p 127.0.0.1:{port}:{port} img")), "0.0.0.0");
        assert_eq!(
            listen_address(&words("docker run --network host img micromamba run -p env")),
            "127.0.0.1"
        );
        assert_eq!(listen_address(&words("micromamba run -p env")), "127.0.0.1");
    }
}
