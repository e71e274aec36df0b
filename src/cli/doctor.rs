//! `llem doctor`.

use super::output;
use crate::meter::{self, Finding, Survey};
use crate::record::{Exit, text};

/// Show what can be measured on this machine, what cannot, and the fix.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  llem doctor")]
pub struct Args {
    /// Print the findings as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let survey = meter::survey()?;
    if args.json {
        output::json(&survey)?;
    } else {
        output::stream(|out| {
            lines(&survey).iter().try_for_each(|line| writeln!(out, "{}", text::printable(line)))
        })?;
    }
    Ok(Exit::SUCCESS)
}

fn lines(survey: &Survey) -> Vec<String> {
    let width = survey.findings.iter().map(|finding| finding.subject.len()).max().unwrap_or(0);
    let mut lines = vec![survey.machine.describe(), String::new()];
    for finding in &survey.findings {
        let verdict = if finding.available { "yes" } else { "no" };
        lines.push(format!(
            "{:width$}  {verdict:3}  {}{}",
            finding.subject,
            finding.detail,
            readings(finding)
        ));
        lines.extend(finding.fix.iter().map(|fix| format!("{:width$}       fix: {fix}", "")));
    }
    lines.push(String::new());
    lines.push(match survey.scope.as_slice() {
        [] => "Studies run here without energy, unless `measurement.meters` gives them an outside meter."
            .to_owned(),
        scope => format!("The default scope of energy_joules is {}.", scope.join(" + ")),
    });
    lines
}

fn readings(finding: &Finding) -> String {
    let watts = finding.watts.map(|watts| format!("{watts:.1} W"));
    let now: Vec<_> =
        watts.into_iter().chain(finding.celsius.map(|celsius| format!("{celsius:.0} °C"))).collect();
    if now.is_empty() { String::new() } else { format!(" (now {})", now.join(", ")) }
}
