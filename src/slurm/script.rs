//! The jobs of one submission: their scripts, and their `sbatch` arguments.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use super::commands;
use crate::plan::slug;
use crate::process::longest_ending_seconds;
use crate::record::text::{shell_word, shell_words};
use crate::refuse;
use crate::store::{Role, RunFolder, SlurmJob, layout};

/// Time to write the journal and call `scontrol`, beyond ending the attempt.
const SAVING_SECONDS: f64 = 20.0;

pub fn check_arguments(arguments: &[String]) -> anyhow::Result<()> {
    const OURS: [(&str, &str); 7] = [
        ("--signal", "llem asks for its own notice of the time limit; grace_seconds lengthens it"),
        ("--array", "--lanes makes the array"),
        ("--wrap", "llem writes the scripts"),
        ("--clusters", "submit from that cluster's own login node"),
        ("--no-requeue", "lanes requeue themselves at the time limit"),
        ("--wait", "watch the run with `llem status`"),
        ("--test-only", "use `llem submit --dry-run`"),
    ];
    for argument in arguments {
        let name = match argument.get(..2) {
            Some("-a") => "--array",
            Some("-M") => "--clusters",
            Some("-W") => "--wait",
            _ => argument.split('=').next().unwrap_or_default(),
        };
        if let Some((_, why)) = OURS.iter().find(|(ours, _)| *ours == name) {
            refuse!("leave {argument} out of sbatch's arguments: {why}");
        }
    }
    Ok(())
}

pub struct Submission<'a> {
    pub run: &'a RunFolder,
    pub lanes: usize,
    /// The token of the session that submits: a job of any other submission does nothing.
    pub token: &'a str,
    pub arguments: &'a [String],
}

struct Batch {
    name: &'static str,
    roles: Vec<Role>,
}

impl Submission<'_> {
    /// Each script, with the command that would submit it.
    pub fn show(&self) -> anyhow::Result<String> {
        let mut shown = String::new();
        let mut earlier = None;
        for batch in self.batches() {
            let mut words = self.sbatch_options(&batch, earlier.as_deref())?;
            words.push(self.script_path(&batch)?.to_string_lossy().into_owned());
            let command = shell_words(&words);
            shown +=
                &format!("# sbatch {}\n{}\n", crate::record::text::printable(&command), self.script(&batch)?);
            earlier = Some(format!("{}_JOB_ID", batch.name.to_uppercase()));
        }
        Ok(shown)
    }

    /// Submits every job, or none.
    pub fn send(&self) -> anyhow::Result<Vec<SlurmJob>> {
        let (mut ids, mut jobs): (Vec<String>, _) = (Vec::new(), Vec::new());
        for batch in self.batches() {
            let sent = self.send_one(&batch, ids.last().map(String::as_str));
            let id = sent.map_err(|error| match commands::cancel(&ids) {
                Ok(()) => error,
                Err(also) => {
                    anyhow!(
                        "{error:#}\n{also:#}; cancel job {} yourself (it would run nothing)",
                        ids.join(" and ")
                    )
                }
            })?;
            jobs.extend(batch.roles.into_iter().map(|role| match role {
                Role::Lane(lane) => SlurmJob { role, id: format!("{id}_{lane}") },
                _ => SlurmJob { role, id: id.clone() },
            }));
            ids.push(id);
        }
        Ok(jobs)
    }

    fn send_one(&self, batch: &Batch, after: Option<&str>) -> anyhow::Result<String> {
        let (path, script) = (self.script_path(batch)?, self.script(batch)?);
        let written =
            layout::create_dir(&self.dir()?.join(layout::SLURM)).and_then(|()| fs::write(&path, script));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        commands::sbatch(&self.sbatch_options(batch, after)?, &path.to_string_lossy())
    }

    fn batches(&self) -> Vec<Batch> {
        let needs_setup = self.run.has_setup_left();
        let batches = [
            Batch { name: "setup", roles: needs_setup.then_some(Role::Setup).into_iter().collect() },
            Batch { name: "lane", roles: (0..self.lanes).map(Role::Lane).collect() },
            // Also with no finish steps: it writes the manifest.
            Batch { name: "finish", roles: vec![Role::Finish] },
        ];
        batches.into_iter().filter(|batch| !batch.roles.is_empty()).collect()
    }

    fn dir(&self) -> anyhow::Result<PathBuf> {
        Ok(std::path::absolute(&self.run.dir)?)
    }

    fn script_path(&self, batch: &Batch) -> anyhow::Result<PathBuf> {
        Ok(self.dir()?.join(layout::SLURM).join(format!("{}.sh", batch.name)))
    }

    /// Users' text appears only in quoted words, never in a `#SBATCH` line.
    fn script(&self, batch: &Batch) -> anyhow::Result<String> {
        let llem = std::env::current_exe().context("cannot find llem's own file")?;
        let word = |path: &Path| shell_word(&path.to_string_lossy()).into_owned();
        let part = if batch.name == "lane" { "\"$SLURM_ARRAY_TASK_ID\"" } else { batch.name };
        Ok(format!(
            "#!/bin/sh\n\
             #SBATCH --job-name=llem-{name}-{kind}\n\
             #SBATCH --requeue\n\
             #SBATCH --open-mode=append\n\
             #SBATCH --signal=B:USR1@{notice}\n\
             # Slurm's notice of the time limit reaches only this process, so llem must replace it.\n\
             exec {llem} __job {dir} {token} {part}\n",
            name = slug(&self.run.study.name),
            kind = batch.name,
            notice = (longest_ending_seconds(&self.run.study) + SAVING_SECONDS).ceil() as u16,
            llem = word(&llem),
            dir = word(&self.dir()?),
            token = self.token,
        ))
    }

    /// The user's arguments may override the log's place, and nothing that follows them.
    fn sbatch_options(&self, batch: &Batch, after: Option<&str>) -> anyhow::Result<Vec<String>> {
        let logs = self.dir()?.join(layout::SLURM).to_string_lossy().into_owned();
        if logs.contains('\\') {
            refuse!("Slurm cannot write logs in {logs}, since it holds a backslash; choose another folder");
        }
        let is_array = batch.name == "lane";
        let log = if is_array { "lane-%a" } else { batch.name };
        let mut arguments = vec![format!("--output={}/{log}.log", logs.replace('%', "%%"))];
        arguments.extend_from_slice(self.arguments);
        arguments.push("--parsable".into());
        arguments.extend(is_array.then(|| format!("--array=0-{}", self.lanes - 1)));
        arguments.extend(after.map(|id| format!("--dependency=afterany:{id}")));
        Ok(arguments)
    }
}
