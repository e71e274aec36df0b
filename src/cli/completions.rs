//! `llem completions`: a script that teaches a shell llem's commands and flags.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, output};
use crate::record::Exit;

/// Print completions for a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    echo 'source <(llem completions bash)' >> ~/.bashrc\n  \
    llem completions fish > ~/.config/fish/completions/llem.fish")]
pub struct Args {
    /// The shell to write them for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    // The generator panics if it cannot write, so it is not given standard output.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "llem", &mut script);
    output::stream(|out| out.write_all(&script))?;
    Ok(Exit::SUCCESS)
}
