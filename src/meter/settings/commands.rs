//! `llem __gpu UUID:FIELD=VALUE...`, by which a keeper changes a GPU's settings and puts them back.

use anyhow::{Context, ensure};

use super::change::Change;
use crate::meter::sources::nvidia::driver::{self, with_driver};
use crate::record::Exit;
use crate::sys;

/// Command lines for the keeper, which knows no meter.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuCommands {
    pub apply: Vec<String>,
    pub restore: Vec<String>,
}

pub fn commands(uuids: Vec<String>, changes: Vec<Change>) -> anyhow::Result<GpuCommands> {
    with_driver(move || {
        let start = vec![sys::SELF_EXE.to_owned(), "__gpu".to_owned()];
        let mut commands = GpuCommands { apply: start.clone(), restore: start };
        for uuid in uuids {
            let gpu = driver::handle(&uuid)?;
            for change in &changes {
                let undo =
                    change.undoing(&gpu).with_context(|| format!("cannot read the power limit of {uuid}"))?;
                commands.apply.push(format!("{uuid}:{change}"));
                commands.restore.push(format!("{uuid}:{undo}"));
            }
        }
        Ok(commands)
    })
}

pub(super) fn parse(word: &str) -> Option<(&str, Change)> {
    let (uuid, change) = word.split_once(':')?;
    Some((uuid, Change::parse(change)?))
}

/// One change that fails does not keep the others from being made.
pub fn gpu_settings_main(words: &[String]) -> anyhow::Result<Exit> {
    let make = |word: String| {
        let (uuid, change) =
            parse(&word).with_context(|| format!("expected UUID:FIELD=VALUE, found {word:?}"))?;
        let mut gpu = driver::handle(uuid)?;
        // A limit that is already right needs no privilege, so a restore that was done by hand counts.
        if matches!(change, Change::PowerMilliwatts(_)) && change.undoing(&gpu).is_ok_and(|now| now == change)
        {
            return Ok(());
        }
        change.make(&mut gpu).with_context(|| format!("cannot set {change} on {uuid}"))
    };
    let failures = words.iter().cloned().filter_map(|word| with_driver(move || make(word)).err());
    let failures: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(Exit::SUCCESS)
}
